//! The symmetric or Hermitian eigenproblem.

use ferrokern_kernels::linalg::orthogonal;

use super::plan::launch_perhaps_tiny;
use super::{as_column, large};
use crate::linalg::launch::mixed_batches;
use crate::linalg::shapes::{check_output, joined, rectangular, square};
use crate::linalg::status::Method;
use crate::storage::Storage;
use crate::{Array, ConditionReport, Field, Result, Strided, View, ViewMut};

const OPERATION: &str = "eigh";

/// Up to this order the iteration is faster than divide and conquer.
const fn most_undivided<T: Field>() -> usize {
    if size_of::<T::Real>() == size_of::<f32>() { 50 } else { 38 }
}

/// A = Z·Λ·Zᴴ for a symmetric or Hermitian matrix, or a batch of them. The eigenvalues ascend, and the columns of Z are orthonormal
/// eigenvectors.
///
/// Only the lower triangle of A has any bearing, and of its diagonal only the real part. For a real one that is held in its
/// upper triangle, pass `a.t()`. A member that
/// is not finite or does not converge is named in the report, and its results are NaN.
///
/// ```
/// # let device = ferrokern::Device::simulator();
/// let a = device.upload::<f64>(&[2.0, 0.0, 0.0, 1.0], [2, 2])?;
/// let (mut values, mut vectors) = (device.zeros([2])?, device.zeros([2, 2])?);
/// let report = ferrokern::Eigh::new().run(a.view(), values.view_mut(), vectors.view_mut())?;
/// assert!(report.failures()?.is_empty());
/// assert_eq!((values.to_vec()?, vectors.to_vec()?), (vec![1.0, 2.0], vec![0.0, 1.0, 1.0, 0.0]));
/// # Ok::<(), ferrokern::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
#[must_use]
pub struct Eigh {}

/// The results of [`Eigh`].
#[derive(Debug)]
#[non_exhaustive]
pub struct Eigenpairs<T: Field> {
    /// The eigenvalues of each member, in ascending order.
    pub values: Array<T::Real>,
    /// Its eigenvectors, as columns.
    pub vectors: Array<T>,
}

impl Eigh {
    /// The decomposition, with a report on each member.
    pub fn new() -> Self {
        Self {}
    }

    /// Queues the eigenvalues into `values`, which has A's shape without the last axis, and Z into `vectors`.
    pub fn run<T: Field>(
        &self,
        a: View<'_, T>,
        values: ViewMut<'_, T::Real>,
        vectors: ViewMut<'_, T>,
    ) -> Result<ConditionReport> {
        check_output(OPERATION, "Z", a, &vectors, a.shape())?;
        decompose(a, values, Some(vectors))
    }

    /// Queues only the eigenvalues, which have the same bits.
    pub fn run_values<T: Field>(
        &self,
        a: View<'_, T>,
        values: ViewMut<'_, T::Real>,
    ) -> Result<ConditionReport> {
        decompose(a, values, None)
    }
}

fn decompose<T: Field>(
    a: View<'_, T>,
    mut values: ViewMut<'_, T::Real>,
    mut vectors: Option<ViewMut<'_, T>>,
) -> Result<ConditionReport> {
    let (device, (batch, n)) = (a.device(), square(OPERATION, a.shape())?);
    rectangular(OPERATION, a.shape())?;
    check_output(OPERATION, "the spectrum", a, &values, &joined(batch, [n]))?;
    let mut report =
        ConditionReport::unwritten::<T>(Method::Orthogonal, device, OPERATION, batch, n)?;
    if a.is_empty() {
        return Ok(report);
    }
    if n > most_undivided::<T>() {
        device.compiling_together(|| {
            large::eigh(
                a,
                (values.view_mut(), vectors.as_mut().map(ViewMut::view_mut)),
                &mut report,
            )
        })?;
    } else {
        let (values, z) = (as_column(values.view())?, vectors.as_ref().map_or(a, ViewMut::view));
        let matrices = mixed_batches([a.untyped(), values.untyped(), z.untyped()]);
        let job = orthogonal::Eigh {
            matrices,
            statuses: report.address(),
            has_vectors: vectors.is_some(),
        };
        // SAFETY: all are live and of these shapes, and the results are borrowed exclusively.
        unsafe { launch_perhaps_tiny::<T, _>((device, OPERATION), job, n, |size| size == n) }?;
    }
    Ok(report)
}

impl<T: Field, S: Storage> Strided<T, S> {
    /// The eigenvalues and eigenvectors of each Hermitian matrix, from its lower triangle: the short form of [`Eigh`]. It
    /// waits for the device, and is an [error](crate::ErrorKind::Singular) if any member fails.
    pub fn eigh(&self) -> Result<Eigenpairs<T>> {
        let (device, (batch, n)) = (self.device(), square(OPERATION, self.shape())?);
        let mut values = Array::unwritten(device, OPERATION, &joined(batch, [n]))?;
        let vectors = Array::written_by(device, OPERATION, self.shape(), |vectors| {
            Eigh::new().run(self.view(), values.view_mut(), vectors)?.require_regular(OPERATION)
        })?;
        Ok(Eigenpairs { values, vectors })
    }

    /// The same, without the eigenvectors.
    pub fn eigvalsh(&self) -> Result<Array<T::Real>> {
        let (batch, n) = square(OPERATION, self.shape())?;
        Array::written_by(self.device(), OPERATION, &joined(batch, [n]), |values| {
            Eigh::new().run_values(self.view(), values)?.require_regular(OPERATION)
        })
    }
}
