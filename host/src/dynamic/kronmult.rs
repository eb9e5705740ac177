//! Kronecker products. Their inputs are the factors, and then x.

use std::borrow::Cow;
use std::sync::Mutex;

use super::operation::{arrays, common_type, on_home_stream, run_at_home};
use super::output::Output;
use super::{Dtype, DynArray, Input, Operation, Shape, Value};
use crate::device::lock;
use crate::kronmult::{Index, Indices, Problem, Structure, UntypedPlan};
use crate::{Device, Error, Result, View};

const NAME: &str = "kronmult";

/// A row for each item.
#[derive(Clone, Debug)]
pub enum Rows {
    /// In the host's memory.
    OnHost(Vec<usize>),
    /// An array of `i64`, on any stream of any device.
    OnDevice(Box<DynArray>),
}

impl Rows {
    fn view(array: &DynArray) -> Result<View<'_, i64>> {
        if array.dtype() != Dtype::I64 {
            return Err(Error::unsupported(NAME, format_args!("an index of {}", array.dtype())));
        }
        // SAFETY: it has that type, and is live.
        Ok(unsafe { array.untyped().typed() })
    }

    /// The length of a table that has them all.
    fn table_len(&self) -> Result<usize> {
        Ok(match self {
            Self::OnHost(rows) => rows.iter().max().map_or(0, |last| last.saturating_add(1)),
            Self::OnDevice(rows) if rows.bytes() == 0 => 0,
            Self::OnDevice(rows) => {
                usize::try_from(Self::view(rows)?.max()?).map_or(0, |last| last + 1)
            }
        })
    }

    /// The same where a plan on `device` can read them.
    fn within_reach(&self, device: &Device) -> Result<Cow<'_, Self>> {
        let moved = match self {
            Self::OnDevice(rows) if !device.shares_memory_with(rows.device()) => {
                device.upload(&Self::view(rows)?.to_vec()?, rows.shape())?.into()
            }
            Self::OnDevice(rows) if !device.is_same(rows.device()) => {
                // SAFETY: `on_home_stream` orders the copy with the array's own stream.
                let copy = || unsafe { rows.lent_to(device) }.cast(rows.dtype());
                on_home_stream(NAME, [device, rows.device()], copy)?
            }
            _ => return Ok(Cow::Borrowed(self)),
        };
        Ok(Cow::Owned(Self::OnDevice(Box::new(moved))))
    }

    fn index(&self) -> Result<Index<'_>> {
        match self {
            Self::OnHost(rows) => Ok(Index::OnHost(rows)),
            Self::OnDevice(rows) => Self::view(rows).map(Index::OnDevice),
        }
    }
}

/// How the inputs make up the operator, and which rows the items read and write. An operand with an index
/// is a table.
#[derive(Clone, Debug, Default)]
pub struct Routing {
    /// The kinds of the factors.
    pub structure: Structure,
    /// The indices of the first factors, or of all.
    pub factors: Vec<Option<Rows>>,
    /// That of x.
    pub input: Option<Rows>,
    /// That of y.
    pub output: Option<Rows>,
    /// Whether a new y is one vector, the sum of all items.
    pub sums_all_items: bool,
}

impl Routing {
    /// Those that it has, each with its position among x, y and the factors.
    fn rows(&self) -> impl Iterator<Item = (usize, &Rows)> {
        let all = [&self.input, &self.output].into_iter().chain(&self.factors).enumerate();
        all.filter_map(|(position, rows)| Some((position, rows.as_ref()?)))
    }

    fn plan(
        &self,
        device: &Device,
        inputs: &[Input],
        y: &[usize],
        reads_y: bool,
    ) -> Result<(UntypedPlan, Dtype)> {
        let rows = self.rows().map(|(position, rows)| Ok((position, rows.within_reach(device)?)));
        let rows = rows.collect::<Result<Vec<_>>>()?;
        let indices = indices(rows.iter().map(|(position, rows)| (*position, &**rows)))?;
        let (factors, x) = shapes(inputs)?;
        let dtype = common_type(NAME, inputs, Dtype::F64)?;
        Ok((
            UntypedPlan::new(
                device,
                dtype,
                (&factors, &self.structure),
                [x, y],
                &indices,
                reads_y,
            )?,
            dtype,
        ))
    }

    fn result_shape(&self, inputs: &[Input]) -> Result<Shape> {
        let (factors, x) = shapes(inputs)?;
        let problem = Problem::new((&factors, &self.structure), (x, None), &indices(self.rows())?)?;
        let rows = match &self.output {
            _ if self.sums_all_items => None,
            Some(output) => Some(output.table_len()?),
            None => return Ok(problem.result_shape()),
        };
        Ok(rows.into_iter().chain([problem.lens[1]]).collect())
    }
}

/// From rows as [`Routing::rows`] gives them.
fn indices<'a>(rows: impl Iterator<Item = (usize, &'a Rows)>) -> Result<Indices<'a>> {
    let mut indices = Indices::default();
    for (position, rows) in rows {
        let index = rows.index()?;
        match position {
            0 => indices.input = Some(index),
            1 => indices.output = Some(index),
            _ => _ = indices.factors.insert(position - 2, index),
        }
    }
    Ok(indices)
}

/// Those of the factors, and of x.
fn shapes(inputs: &[Input]) -> Result<(Vec<&[usize]>, &[usize])> {
    let mut factors: Vec<_> = arrays(inputs).map(|array| array.shape()).collect();
    let x = factors.pop().ok_or_else(|| Error::invalid(NAME, "there is no x"))?;
    Ok((factors, x))
}

fn run(
    (plan, dtype): &mut (UntypedPlan, Dtype),
    [alpha, beta]: [Value; 2],
    inputs: &[Input],
    y: &DynArray,
) -> Result<()> {
    let given = common_type(NAME, inputs, *dtype)?;
    if given != *dtype {
        return Err(Error::unsupported(NAME, format_args!("{dtype} with {given}")));
    }
    let scales = [alpha.raw(NAME, given)?, beta.raw(NAME, given)?];
    Output::new(NAME, inputs, y).read_if(!beta.is_zero()).write(given, |y| {
        let operands: Vec<_> = arrays(inputs).map(DynArray::untyped).chain([y]).collect();
        // SAFETY: the inputs are live and of the planned type, and `write` vouches for y.
        unsafe { plan.run(scales, &operands) }
    })
}

/// See [`crate::Kronmult`].
#[derive(Clone, Debug)]
pub struct Kronmult {
    /// α and β.
    pub scales: [Value; 2],
    /// How items reach their operands.
    pub routing: Routing,
}

impl Operation for Kronmult {
    type Report = ();

    fn shape(&self, inputs: &[Input]) -> Result<Shape> {
        self.routing.result_shape(inputs)
    }

    fn run(&self, inputs: &[Input], y: &DynArray) -> Result<()> {
        let reads_y = !self.scales[1].is_zero();
        run(&mut self.routing.plan(y.device(), inputs, y.shape(), reads_y)?, self.scales, inputs, y)
    }
}

/// See [`crate::KronmultPlan`]. It can be run from any stream of its device.
#[derive(Debug)]
pub struct KronmultPlan {
    home: Device,
    plan: Mutex<(UntypedPlan, Dtype)>,
    y_shape: Shape,
}

impl KronmultPlan {
    /// Plans for inputs like these, and for a y of this shape or a new one. Its memory belongs to the
    /// stream of `home`.
    pub fn new(
        home: &Device,
        routing: &Routing,
        inputs: &[Input],
        y: Option<&[usize]>,
    ) -> Result<Self> {
        let new = routing.result_shape(inputs)?;
        let y = y.unwrap_or(&new);
        let plan = routing.plan(home, inputs, y, false)?.into();
        Ok(Self { home: home.clone(), plan, y_shape: y.iter().copied().collect() })
    }

    /// The product with these α and β.
    pub fn scaled(&self, scales: [Value; 2]) -> impl Operation<Report = ()> {
        Scaled(self, scales)
    }
}

struct Scaled<'a>(&'a KronmultPlan, [Value; 2]);

impl Operation for Scaled<'_> {
    type Report = ();

    fn shape(&self, _: &[Input]) -> Result<Shape> {
        Ok(self.0.y_shape.clone())
    }

    fn run(&self, inputs: &[Input], y: &DynArray) -> Result<()> {
        let Self(KronmultPlan { home, plan, .. }, scales) = self;
        run_at_home(NAME, home, (inputs, y), |inputs, y| run(&mut lock(plan), *scales, inputs, y))
    }
}
