//! Decompositions by orthogonal transformations. The kernels' module explains the methods.

mod blocked;
mod eigh;
mod least_squares;
mod plan;
mod qr;
mod svd;

pub use eigh::{Eigenpairs, Eigh};
pub use least_squares::LeastSquares;
pub use qr::Qr;
pub use svd::{SingularTriplets, Svd};

use crate::{Float, Result, View};

/// A batch of vectors, as matrices of one column.
fn as_column<T: Float>(vectors: View<'_, T>) -> Result<View<'_, T>> {
    vectors.insert_axis(vectors.shape().len())
}
