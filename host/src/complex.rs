//! What only complex arrays have.

use ferrokern_kernels::elementwise::MapOp;
use ferrokern_kernels::operations::UnaryOp;

use crate::elementwise::{Source, map};
use crate::storage::Storage;
use crate::{Arithmetic, Array, Complex, Float, Result, Strided, View, ViewMut};

impl<R: Float, S: Storage> Strided<Complex<R>, S>
where
    Complex<R>: Arithmetic,
{
    /// A view of the real parts.
    pub fn real(&self) -> View<'_, R> {
        // SAFETY: they are reals, and lie within this array.
        unsafe { self.untyped().parts()[0].typed() }
    }

    /// A view of the imaginary parts.
    pub fn imag(&self) -> View<'_, R> {
        // SAFETY: as above.
        unsafe { self.untyped().parts()[1].typed() }
    }

    /// The absolute values, in a new array. One overflows or underflows only if it is itself out of range.
    pub fn magnitude(&self) -> Result<Array<R>> {
        Array::written_by(self.device(), "abs", self.shape(), |out| self.magnitude_into(out))
    }

    /// Queues the absolute values into `out`, whose shape they are broadcast to.
    pub fn magnitude_into(&self, out: ViewMut<'_, R>) -> Result<()> {
        // SAFETY: both are live views, and `out` is borrowed exclusively.
        unsafe { map(MapOp::Unary(UnaryOp::Abs), &[Source::Array(self.untyped())], out.untyped()) }
    }
}
