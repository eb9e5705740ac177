//! The condition of matrices that do not fit on chip. The kernels' module explains the method.

use ferrokern_kernels::arch::WARP_SIZE;
use ferrokern_kernels::linalg::lu::{
    AssessParams, Factors, Phase, RowMeansParams, TRANSPOSED_TRIANGLES, TRIANGLES,
};

use crate::array::layout::Shape;
use crate::linalg::launch::{batches, launch_blocks, launch_threads};
use crate::linalg::triangular::substitute;
use crate::{Array, Device, Field, Result, View, ViewMut};

/// Conditions that so far only tell singular and non-finite members from the rest.
pub struct Assessment<'a, T: Field> {
    device: &'a Device,
    factors: Factors,
    means: Array<T>,
    vectors: Array<T>,
}

impl<'a, T: Field> Assessment<'a, T> {
    /// Copies `a` into `matrices`, has `factor` turn them into factors there, and takes the `first` phase.
    ///
    /// # Safety
    /// `factors` must describe `matrices`, and live for `'a`, with conditions that may be written.
    pub unsafe fn of_factoring(
        a: View<'_, T>,
        (device, factors): (&'a Device, Factors),
        (mut matrices, first): (ViewMut<'_, T>, Phase),
        factor: impl FnOnce(ViewMut<'_, T>) -> Result<()>,
    ) -> Result<Self> {
        let rows = &a.shape()[..a.shape().len() - 1];
        let shape: Shape = rows.iter().copied().chain([1]).collect();
        let columns = || Array::unwritten(device, "lu", &shape);
        let mut assessment = Self { device, factors, means: columns()?, vectors: columns()? };
        if a.strides().last() == Some(&1) {
            row_means(a, &mut assessment.means, Some(matrices.view_mut()))?;
        } else {
            matrices.copy_from(a)?;
            row_means(matrices.view(), &mut assessment.means, None)?;
        }
        factor(matrices)?;
        assessment.advance(first)?;
        Ok(assessment)
    }

    /// Completes them by an estimate from the factored `matrices`.
    pub fn estimate(mut self, matrices: View<'_, T>) -> Result<()> {
        // The permutation only reorders the columns of the inverse, which leaves its norm alone.
        substitute(matrices.t(), &TRANSPOSED_TRIANGLES, self.vectors.view_mut())?;
        self.advance(Phase::Signs)?;
        substitute(matrices, &TRIANGLES, self.vectors.view_mut())?;
        self.advance(Phase::Row)?;
        substitute(matrices.t(), &TRANSPOSED_TRIANGLES, self.vectors.view_mut())?;
        self.advance(Phase::Estimate)
    }

    /// Completes them from the `inverses`, which have A's shape.
    pub fn measure(mut self, inverses: View<'_, T>) -> Result<()> {
        row_means(inverses, &mut self.vectors, None)?;
        self.advance(Phase::Measure)
    }

    fn advance(&mut self, phase: Phase) -> Result<()> {
        let (means, vectors) = (self.means.address(), self.vectors.address());
        let params = AssessParams { factors: self.factors, means, vectors, phase };
        let members = self.means.len() as u64 / self.factors.n;
        // SAFETY: the contract of `of_factoring`, and both arrays have a value for each row.
        unsafe { launch_blocks::<_, T>(self.device, members, &params) }
    }
}

/// The `copies` must be dense.
fn row_means<T: Field>(
    matrices: View<'_, T>,
    means: &mut Array<T>,
    copies: Option<ViewMut<'_, T>>,
) -> Result<()> {
    let copies = copies.map_or(0, |copies| copies.address());
    let params = RowMeansParams { matrices: batches([matrices]), means: means.address(), copies };
    let threads = means.len() as u64 * u64::from(WARP_SIZE);
    // SAFETY: the matrices are live and square, and there is a mean for each of their rows.
    unsafe { launch_threads::<_, T>(matrices.device(), threads, &params) }
}
