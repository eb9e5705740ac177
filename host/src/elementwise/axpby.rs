//! Linear combinations of two arrays.

use ferrokern_kernels::elementwise::{MapOp, MapSpec};
use ferrokern_kernels::operations::BinaryOp;
use ferrokern_kernels::scalar::Raw;

use super::launch::{Map, Source, map};
use crate::array::Untyped;
use crate::array::layout::broadcast_together;
use crate::{Arithmetic, Array, Result, View, ViewMut};

const OPERATION: &str = "axpby";

/// a·x + b·y, in one pass over memory.
///
/// The products and the sum are each rounded, as in NumPy. `f16` and `bf16` do that in `f32`, and
/// round once more at the end. With b = 0, y is not read.
///
/// ```
/// # let device = ferrokern::Device::simulator();
/// let (x, mut y) = (device.full(1.0, [2])?, device.upload(&[1.0, 2.0], [2])?);
/// ferrokern::Axpby::new(0.5, 2.0).run_in_place(x.view(), y.view_mut())?;
/// assert_eq!(y.to_vec()?, [2.5, 4.5]);
/// # Ok::<(), ferrokern::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Axpby<T> {
    a: T,
    b: T,
}

impl<T: Arithmetic> Axpby<T> {
    /// The combination with these coefficients.
    pub fn new(a: T, b: T) -> Self {
        Self { a, b }
    }

    /// out = a·x + b·y, with both broadcast to the output's shape.
    pub fn run(&self, x: View<'_, T>, y: View<'_, T>, out: ViewMut<'_, T>) -> Result<()> {
        self.launch(x, y, &out)
    }

    /// y = a·x + b·y.
    pub fn run_in_place(&self, x: View<'_, T>, y: ViewMut<'_, T>) -> Result<()> {
        self.launch(x, y.view(), &y)
    }

    /// a·x + b·y in a new array, with both broadcast together.
    pub fn compute(&self, x: View<'_, T>, y: View<'_, T>) -> Result<Array<T>> {
        let shape = broadcast_together(OPERATION, x.shape(), y.shape())?;
        Array::written_by(x.device(), OPERATION, &shape, |out| self.run(x, y, out))
    }

    fn launch(&self, x: View<'_, T>, y: View<'_, T>, out: &ViewMut<'_, T>) -> Result<()> {
        // SAFETY: all are live views, and `out` is borrowed exclusively, or is y itself.
        unsafe { axpby([self.a.raw(), self.b.raw()], [x.untyped(), y.untyped()], out.untyped()) }
    }
}

/// # Safety
/// As for [`Map::launch`], and all must have the type of the output.
pub(crate) unsafe fn axpby(
    coefficients @ [a, b]: [Raw; 2],
    inputs @ [x, _]: [Untyped; 2],
    out: Untyped,
) -> Result<()> {
    let spec = MapSpec { dtypes: [out.dtype; 2], op: MapOp::Axpby };
    let both = <Map>::with_scalars(spec, &inputs.map(Source::Array), coefficients, out)?;
    // SAFETY: the caller's contract.
    unsafe {
        if b.is_zero(out.dtype) {
            map(MapOp::Binary(BinaryOp::Mul), &[Source::Scalar(a), Source::Array(x)], out)
        } else {
            both.launch(out.device)
        }
    }
}
