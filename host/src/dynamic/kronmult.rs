//! Kronecker products. Their inputs are the factors, and then x.

use std::sync::Mutex;

use super::operation::{arrays, common_type, run_at_home};
use super::output::Output;
use super::{Dtype, DynArray, Input, Operation, Shape, Value};
use crate::device::lock;
use crate::kronmult::{Indices, UntypedPlan, result_shape};
use crate::{Device, Error, Result};

const NAME: &str = "kronmult";

/// Which rows the items read and write. An operand with an index is a table.
#[derive(Clone, Debug, Default)]
pub struct Routing {
    /// The indices of the first factors, or of all.
    pub factors: Vec<Option<Vec<usize>>>,
    /// That of x.
    pub input: Option<Vec<usize>>,
    /// That of y.
    pub output: Option<Vec<usize>>,
    /// Whether a new y is one vector, the sum of all items.
    pub sums_all_items: bool,
}

impl Routing {
    fn plan(&self, device: &Device, inputs: &[Input], y: &[usize]) -> Result<(UntypedPlan, Dtype)> {
        let indexed = self.factors.iter().enumerate();
        let indices = Indices {
            factors: indexed.filter_map(|(at, index)| Some((at, index.as_deref()?))).collect(),
            input: self.input.as_deref(),
            output: self.output.as_deref(),
        };
        let (factors, x) = shapes(inputs)?;
        let dtype = common_type(NAME, inputs, Dtype::F64)?;
        Ok((UntypedPlan::new(device, dtype, &factors, [x, y], &indices)?, dtype))
    }

    fn result_shape(&self, inputs: &[Input]) -> Result<Shape> {
        let (factors, x) = shapes(inputs)?;
        let mut own = result_shape(&factors, x)?;
        let vector = own.pop();
        let rows = match (&self.output, self.factors.iter().flatten().chain(&self.input).next()) {
            _ if self.sums_all_items => None,
            (Some(output), _) => Some(output.iter().max().map_or(0, |last| last.saturating_add(1))),
            (None, Some(index)) => Some(index.len()),
            (None, None) => own.pop(),
        };
        Ok(rows.into_iter().chain(vector).collect())
    }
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
    let mut factors: Vec<_> = arrays(inputs).map(DynArray::untyped).collect();
    let x = factors.pop().ok_or_else(|| Error::invalid(NAME, "there is no x"))?;
    // SAFETY: the inputs are live and of the planned type, and `write` vouches for y.
    Output::new(NAME, inputs, y)
        .read_if(beta.to_f64() != 0.0)
        .write(given, |y| unsafe { plan.run(scales, &factors, x, y) })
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
        run(&mut self.routing.plan(y.device(), inputs, y.shape())?, self.scales, inputs, y)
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
        let plan = routing.plan(home, inputs, y)?.into();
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
