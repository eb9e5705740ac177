//! What only complex arrays have, and what generic code does only for them.

use ferrokern_kernels::elementwise::MapOp;
use ferrokern_kernels::operations::UnaryOp;

use crate::elementwise::{Source, map};
use crate::storage::Storage;
use crate::{Arithmetic, Array, Complex, Field, Float, Result, Strided, Unary, View, ViewMut};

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

/// A view of the real parts, in any field.
pub(crate) fn real_parts<T: Field>(values: &Array<T>) -> View<'_, T::Real> {
    let whole = values.untyped();
    // SAFETY: they are reals, and lie within the array.
    unsafe { if T::DTYPE.is_complex() { whole.parts()[0] } else { whole }.typed() }
}

/// Conjugates the `values` in place. Real ones take no launch.
pub(crate) fn conjugate<T: Field>(values: ViewMut<'_, T>) -> Result<()> {
    if T::DTYPE.is_complex() { Unary::Conj.run_in_place(values) } else { Ok(()) }
}

/// Has `visit` look at the conjugates of some `values`. Real ones take no copy.
pub(crate) fn with_conjugates<T: Field, R>(
    values: View<'_, T>,
    visit: impl FnOnce(View<'_, T>) -> Result<R>,
) -> Result<R> {
    if T::DTYPE.is_complex() { visit(values.conj()?.view()) } else { visit(values) }
}
