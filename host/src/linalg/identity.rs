//! Identity matrices, and ones on a diagonal.

use super::shapes::joined;
use crate::{Array, Device, Field, Result, ViewMut};

/// The first columns of an identity matrix.
pub fn identity<T: Field>(device: &Device, shape: [usize; 2]) -> Result<Array<T>> {
    let mut identity = device.zeros(shape)?;
    fill_diagonal(identity.view_mut()).map(|()| identity)
}

/// Puts ones on the diagonals of some dense `matrices`, which are not wide.
pub fn fill_diagonal<T: Field>(matrices: ViewMut<'_, T>) -> Result<()> {
    let (batch, [m, n], _) = matrices.layout().matrices();
    let (shape, along) = (joined(batch.shape(), [m * n]), batch.shape().len());
    matrices.reshape(shape)?.slice(along, ..n * n)?.step_by(along, n as isize + 1)?.fill(T::UNITY)
}
