//! What the interfaces need of an operation.

use arrayvec::ArrayVec;

use super::{Dtype, DynArray, Shape, Value};
use crate::array::layout::broadcast_together;
use crate::{Device, Error, Result};

/// An input of an operation.
#[derive(Clone, Debug)]
pub enum Input {
    /// An array.
    Array(DynArray),
    /// The same value everywhere.
    Scalar(Value),
}

impl Input {
    /// The array, unless it is a scalar.
    pub fn array(&self) -> Option<&DynArray> {
        if let Self::Array(array) = self { Some(array) } else { None }
    }
}

impl From<DynArray> for Input {
    fn from(array: DynArray) -> Self {
        Self::Array(array)
    }
}

/// An operation with its options set.
pub trait Operation {
    /// What it has to say besides its result.
    type Report;

    /// The shape of its result.
    fn shape(&self, inputs: &[Input]) -> Result<Shape>;

    /// Queues it. All arrays must belong to one stream. `out` may overlap the inputs, and a result of
    /// another type is converted to it.
    fn run(&self, inputs: &[Input], out: &DynArray) -> Result<Self::Report>;

    /// The same, into a new array.
    fn compute(
        &self,
        device: &Device,
        inputs: &[Input],
        dtype: Dtype,
    ) -> Result<(DynArray, Self::Report)> {
        let out = DynArray::new(device, dtype, &self.shape(inputs)?)?;
        self.run(inputs, &out).map(|report| (out, report))
    }
}

/// The inputs, if they are exactly this many arrays.
pub(super) fn exactly<'a, const N: usize>(
    operation: &str,
    inputs: &'a [Input],
) -> Result<[&'a DynArray; N]> {
    let found: ArrayVec<_, N> = arrays(inputs).take(N).collect();
    (found.into_inner().ok().filter(|_| inputs.len() == N))
        .ok_or_else(|| Error::invalid(operation, format_args!("expected {N} arrays")))
}

pub(super) fn arrays(inputs: &[Input]) -> impl Iterator<Item = &DynArray> {
    inputs.iter().filter_map(Input::array)
}

/// The shape that the arrays are broadcast to.
pub(super) fn common_shape(operation: &str, inputs: &[Input]) -> Result<Shape> {
    arrays(inputs)
        .try_fold(Shape::new(), |shape, array| broadcast_together(operation, &shape, array.shape()))
}

/// The one type of the arrays, or else `fallback` if there are none.
pub(super) fn common_type(operation: &str, inputs: &[Input], fallback: Dtype) -> Result<Dtype> {
    let mut dtypes = arrays(inputs).map(|array| array.dtype());
    let first = dtypes.next().unwrap_or(fallback);
    match dtypes.find(|&other| other != first) {
        Some(other) => Err(Error::unsupported(operation, format_args!("{first} with {other}"))),
        None => Ok(first),
    }
}

/// Runs `work` on the stream of `home`, in the order of the `caller`'s stream. This is how factors and
/// plans, which belong to one stream, serve any other.
pub(super) fn on_home_stream<R>(
    operation: &str,
    [home, caller]: [&Device; 2],
    work: impl FnOnce() -> Result<R>,
) -> Result<R> {
    if !home.shares_memory_with(caller) {
        return Err(Error::invalid(operation, "the arrays belong to different devices"));
    }
    if caller.is_captured_by_another() {
        // The work goes to the caller's stream instead, since `home` may be one that cannot join a capture.
        return caller.follow(home).and_then(|()| caller.joining_capture(work));
    }
    home.follow(caller)?;
    let outcome = work();
    caller.follow(home).and(outcome)
}

/// The same, with the arrays of a call lent to `home`. `work` must not keep them.
pub(super) fn run_at_home<R>(
    operation: &str,
    home: &Device,
    (inputs, out): (&[Input], &DynArray),
    work: impl FnOnce(&[Input], &DynArray) -> Result<R>,
) -> Result<R> {
    out.device().check_same(operation, arrays(inputs).map(DynArray::device))?;
    if home.is_same(out.device()) {
        return home.joining_capture(|| work(inputs, out));
    }
    // SAFETY: `on_home_stream` orders the work with the one stream that they all belong to.
    let lend = |array: &DynArray| unsafe { array.lent_to(home) };
    on_home_stream(operation, [home, out.device()], || {
        let lent =
            |input: &Input| input.array().map_or_else(|| input.clone(), |of| lend(of).into());
        work(&inputs.iter().map(lent).collect::<Vec<_>>(), &lend(out))
    })
}
