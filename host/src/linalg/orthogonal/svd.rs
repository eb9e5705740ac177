//! The singular value decomposition.

use ferrokern_kernels::linalg::orthogonal;

use super::plan::launch_perhaps_tiny;
use super::{as_column, large};
use crate::linalg::launch::mixed_batches;
use crate::linalg::shapes::{check_output, joined, rectangular};
use crate::linalg::status::Method;
use crate::storage::Storage;
use crate::{Array, ConditionReport, Field, Qr, Result, Strided, View, ViewMut};

const OPERATION: &str = "svd";

/// Up to this order the iteration is faster than divide and conquer, which works at twice the order.
const MOST_UNDIVIDED: usize = 96;

/// A = U·Σ·Vᴴ for an m × n matrix, or a batch of them. The singular values descend, and U and V are orthonormal at any
/// rank.
///
/// A member that is not finite or does not converge is named in the report, and its results are NaN.
///
/// ```
/// # let device = ferrokern::Device::simulator();
/// let a = device.upload::<f64>(&[0.0, 0.0, 0.0, 0.0, -3.0, 0.0], [2, 3])?;
/// let mut values = device.zeros([2])?;
/// let report = ferrokern::Svd::new().run_values(a.view(), values.view_mut())?;
/// assert!(report.failures()?.is_empty());
/// assert_eq!(values.to_vec()?, [3.0, 0.0]);
/// assert_eq!(a.svd()?.vt.shape(), [2, 3]);
/// # Ok::<(), ferrokern::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
#[must_use]
pub struct Svd {}

/// The results of [`Svd`], with k = min(m, n) of each.
#[derive(Debug)]
#[non_exhaustive]
pub struct SingularTriplets<T: Field> {
    /// The left singular vectors of each member, as columns.
    pub u: Array<T>,
    /// Its singular values, in descending order.
    pub values: Array<T::Real>,
    /// Vᴴ, whose rows are the conjugates of its right singular vectors.
    pub vt: Array<T>,
}

impl Svd {
    /// The decomposition, with a report on each member.
    pub fn new() -> Self {
        Self {}
    }

    /// Queues the k = min(m, n) singular `values` of each member, and its vectors. The matrices of `u` are m × k or
    /// m × m, and those of `vt` are k × n or n × n.
    pub fn run<T: Field>(
        &self,
        a: View<'_, T>,
        u: ViewMut<'_, T>,
        values: ViewMut<'_, T::Real>,
        vt: ViewMut<'_, T>,
    ) -> Result<ConditionReport> {
        let (batch, [m, n]) = rectangular(OPERATION, a.shape())?;
        for (name, vectors, side, reduced) in
            [("U", &u, m, [m, m.min(n)]), ("Vᵀ", &vt, n, [m.min(n), n])]
        {
            let shape = if vectors.shape().ends_with(&[side; 2]) { [side; 2] } else { reduced };
            check_output(OPERATION, name, a, vectors, &joined(batch, shape))?;
        }
        decompose(a, values, Some([u, vt.t()]))
    }

    /// Queues only the singular values.
    pub fn run_values<T: Field>(
        &self,
        a: View<'_, T>,
        values: ViewMut<'_, T::Real>,
    ) -> Result<ConditionReport> {
        decompose(a, values, None)
    }
}

/// The `vectors` are U and the transpose of Vᴴ, and have been checked.
fn decompose<T: Field>(
    a: View<'_, T>,
    mut values: ViewMut<'_, T::Real>,
    vectors: Option<[ViewMut<'_, T>; 2]>,
) -> Result<ConditionReport> {
    let (device, (batch, [m, n])) = (a.device(), rectangular(OPERATION, a.shape())?);
    check_output(OPERATION, "Σ", a, &values, &joined(batch, [m.min(n)]))?;
    let mut report =
        ConditionReport::unwritten::<T>(Method::Orthogonal, device, OPERATION, batch, m.min(n))?;
    // The kernel takes the transpose of a wide matrix, whose U and V change places.
    let (tall, mut vectors) =
        if m < n { (a.t(), vectors.map(|[u, v]| [v, u])) } else { (a, vectors) };
    if a.is_empty() {
        // Any basis will do, and that of no reflectors is the identity.
        vectors.map_or(Ok(()), |[u, _]| Qr::new(tall)?.q_into(u))?;
        return Ok(report);
    }
    if m.min(n) > MOST_UNDIVIDED {
        device.compiling_together(|| {
            let vectors = vectors.as_mut().map(|both| both.each_mut().map(ViewMut::view_mut));
            large::svd(tall, (values.view_mut(), vectors), &mut report)
        })?;
        return Ok(report);
    }
    let [u, v] = vectors.as_ref().map_or([tall; 2], |both| both.each_ref().map(ViewMut::view));
    let values = as_column(values.view())?;
    let matrices = mixed_batches([tall.untyped(), values.untyped(), u.untyped(), v.untyped()]);
    let job =
        orthogonal::Svd { matrices, statuses: report.address(), has_vectors: vectors.is_some() };
    // SAFETY: all are live and of these shapes, and the results are borrowed exclusively.
    unsafe { launch_perhaps_tiny::<T, _>((device, OPERATION), job, n, |size| [m, n] == [size; 2]) }
        .map(|()| report)
}

impl<T: Field, S: Storage> Strided<T, S> {
    /// The reduced singular value decomposition of each matrix: the short form of [`Svd`]. It waits for the device, and
    /// is an [error](crate::ErrorKind::Singular) if any member fails.
    pub fn svd(&self) -> Result<SingularTriplets<T>> {
        let (batch, [m, n]) = rectangular(OPERATION, self.shape())?;
        let new = |shape: &[usize]| Array::unwritten(self.device(), OPERATION, shape);
        let (mut u, mut vt) =
            (new(&joined(batch, [m, m.min(n)]))?, new(&joined(batch, [m.min(n), n]))?);
        let mut values = Array::unwritten(self.device(), OPERATION, &joined(batch, [m.min(n)]))?;
        let report = Svd::new().run(self.view(), u.view_mut(), values.view_mut(), vt.view_mut())?;
        report.require_regular(OPERATION).map(|()| SingularTriplets { u, values, vt })
    }

    /// The same, without the vectors.
    pub fn svdvals(&self) -> Result<Array<T::Real>> {
        let (batch, [m, n]) = rectangular(OPERATION, self.shape())?;
        Array::written_by(self.device(), OPERATION, &joined(batch, [m.min(n)]), |values| {
            Svd::new().run_values(self.view(), values)?.require_regular(OPERATION)
        })
    }
}
