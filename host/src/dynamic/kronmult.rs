//! Kronecker products. Their inputs are the factors, and then x.

use std::borrow::Cow;
use std::sync::Mutex;

use super::operation::{arrays, common_type, on_home_stream, run_at_home};
use super::output::Output;
use super::{Dtype, DynArray, Input, Operation, Shape, Value};
use crate::array::layout::{checked_len, common_shape};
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
        let Structure { kinds, is_sum } = &self.structure;
        let is_plain =
            kinds.is_empty() && !is_sum && !self.sums_all_items && self.rows().next().is_none();
        if is_plain && let Some(shape) = plain_result_shape(inputs) {
            return Ok(shape);
        }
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

/// The shape of y for dense factors and no index, which is quicker to find than a [`Problem`]. If there is none, that words the error.
fn plain_result_shape(inputs: &[Input]) -> Option<Shape> {
    let (x, factors) = inputs.split_last().filter(|(_, factors)| !factors.is_empty())?;
    let (&len, batch) = x.array()?.shape().split_last()?;
    let (mut shape, mut rows, mut columns) = (Shape::try_from(batch).ok()?, 1, 1);
    for factor in factors {
        let (batch, &[m, n]) = factor.array()?.shape().split_last_chunk()?;
        (rows, columns) = (checked_len([rows, m])?, checked_len([columns, n])?);
        if !batch.is_empty() {
            shape = common_shape(&shape, batch)?;
        }
    }
    shape.push(rows);
    (columns == len && checked_len(shape.iter().copied()).is_some()).then_some(shape)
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

/// The plan of the last product that had no routing and set no memory aside. Planning takes a tenth of a small call, and a
/// loop repeats its shapes. It holds on to the device, so the stream must last.
#[derive(Debug, Default)]
pub struct LastKronmult(Mutex<Option<Box<(UntypedPlan, Dtype)>>>);

impl LastKronmult {
    /// Such a product with this α.
    pub fn scaled(&self, alpha: Value) -> impl Operation<Report = ()> {
        Repeated(self, alpha)
    }
}

struct Repeated<'a>(&'a LastKronmult, Value);

impl Operation for Repeated<'_> {
    type Report = ();

    fn shape(&self, inputs: &[Input]) -> Result<Shape> {
        Routing::default().result_shape(inputs)
    }

    fn run(&self, inputs: &[Input], y: &DynArray) -> Result<()> {
        let (&Self(LastKronmult(last), alpha), dtype) =
            (self, common_type(NAME, inputs, Dtype::F64)?);
        let shapes = arrays(inputs).chain([y]).map(|array| array.shape());
        // It is taken out, so that no thread waits for another's launch.
        let known = lock(last).take().filter(|of| of.1 == dtype && of.0.is_for(y.device(), shapes));
        let new = || Routing::default().plan(y.device(), inputs, y.shape(), false).map(Box::new);
        let mut plan = known.map_or_else(new, Ok)?;
        let outcome = run(&mut plan, [alpha, Value::Integer(0)], inputs, y);
        if !plan.0.has_scratch() {
            *lock(last) = Some(plan);
        }
        outcome
    }
}
