//! What is done to the single factors of a Kronecker system.

use super::OPERATION;
use crate::linalg::shapes::{joined, square};
use crate::linalg::status::epsilon;
use crate::{Array, Eigh, Float, Reduce, Result, View};

/// The eigenvalues of each matrix, as one column, and its eigenvectors. The values of one that is not symmetric are NaN.
pub fn eigenpairs<T: Float>(a: View<'_, T>) -> Result<(Array<T>, Array<T>)> {
    let (batch, n) = square(OPERATION, a.shape())?;
    let mut values = Array::unwritten(a.device(), OPERATION, &joined(batch, [n, 1]))?;
    // A member that fails has values of NaN, which every later report shows.
    let vectors = Array::written_by(a.device(), OPERATION, a.shape(), |vectors| {
        Eigh::new().run(a, values.view_mut().select(batch.len() + 1, 0)?, vectors).map(drop)
    })?;
    // A product of n terms may differ from its mirror image by this much.
    let allowed = greatest(a)?.mul((4 + n) as f64 * epsilon::<T>())?;
    let zero_or_nan = allowed.sub(&greatest(a.sub(a.t())?.view())?)?.sqrt()?.mul(0.0)?;
    Ok((values.add(&zero_or_nan.cast()?)?, vectors))
}

/// The greatest magnitude in each of some `matrices`, as a matrix of one element.
pub fn greatest<T: Float>(matrices: View<'_, T>) -> Result<Array<f64>> {
    let (batch, member) = matrices.shape().split_at(matrices.shape().len() - 2);
    if matrices.is_empty() {
        return matrices.device().zeros(joined(batch, [1, 1]));
    }
    let entries = matrices.abs()?.reshape(joined(batch, [member[0] * member[1]]))?;
    Reduce::max().axis(batch.len()).compute(entries.view())?.cast()?.reshape(joined(batch, [1, 1]))
}
