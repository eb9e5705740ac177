//! Decompositions by orthogonal transformations. The kernels' module explains the methods.

mod blocked;
mod conquer;
mod eigh;
mod large;
mod least_squares;
mod plan;
mod qr;
mod svd;
mod tall;

pub use eigh::{Eigenpairs, Eigh};
pub use least_squares::LeastSquares;
pub use qr::Qr;
pub use svd::{SingularTriplets, Svd};

use super::shapes::joined;
use crate::complex::real_parts;
use crate::{Binary, ConditionReport, Field, Reduce, Result, View};

/// A batch of vectors, as matrices of one column.
fn as_column<T: Field>(vectors: View<'_, T>) -> Result<View<'_, T>> {
    vectors.insert_axis(vectors.shape().len())
}

/// Writes the `report` on a batch that is not empty, from whether its `results` are finite.
fn report_flaws<T: Field>(results: View<'_, T>, report: &mut ConditionReport) -> Result<()> {
    let (batch, [rows, columns], _) = results.layout().matrices();
    // A plain sum could overflow. Times zero, only an infinity or a NaN leaves a trace.
    let zeros_or_nans =
        results.mul(T::default())?.reshape(joined(batch.shape(), [rows * columns]))?;
    let flaws = Reduce::sum().axis(batch.shape().len()).compute(zeros_or_nans.view())?;
    let flaws = real_parts(&flaws).cast::<f64>()?;
    report.statuses_mut().map_or(Ok(()), |statuses| Binary::Add.run(flaws.view(), 1.0, statuses))
}
