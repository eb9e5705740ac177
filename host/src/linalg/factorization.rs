//! What all factorisations share.

use super::shapes::{as_systems, solution_shape, to_batch_of};
use crate::{Array, Field, Result, View, ViewMut};

/// The factors of a batch, whose members each have a [`Condition`](super::Condition). One method
/// says how they solve a system; the shapes, the broadcasting and the allocation are common.
pub trait Factorization<T: Field> {
    /// The factors, packed in the shape of A.
    fn packed(&self) -> View<'_, T>;

    /// Queues X = A⁻¹·B, which is NaN for a member with no result. B and X are batches of matrices of
    /// one shape that is not empty, and `packed` is broadcast to their batch.
    fn substitute(&self, packed: View<'_, T>, b: View<'_, T>, x: ViewMut<'_, T>) -> Result<()>;

    /// Queues the solution of A·X = `b` into `x`, with the shapes of NumPy's `linalg.solve`.
    fn solve_into(&self, b: View<'_, T>, x: ViewMut<'_, T>) -> Result<()> {
        let (b, mut x) = as_systems(self.packed(), b, x)?;
        if x.is_empty() {
            return Ok(());
        }
        let packed = to_batch_of(self.packed(), x.shape())?;
        packed.device().compiling_together(|| self.substitute(packed, b, x.view_mut()))
    }

    /// The same, in a new array.
    fn solve(&self, b: View<'_, T>) -> Result<Array<T>> {
        let packed = self.packed();
        let shape = solution_shape(packed.shape(), b.shape())?;
        Array::written_by(packed.device(), "solve", &shape, |x| self.solve_into(b, x))
    }
}
