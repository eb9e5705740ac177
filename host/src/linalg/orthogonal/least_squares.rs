//! Least squares, and the pseudo-inverse.

use ferrokern_kernels::linalg::orthogonal::{self, FullRank};

use super::plan::{launch, launch_perhaps_tiny};
use super::tall::shorten;
use crate::error::require;
use crate::linalg::launch::batches;
use crate::linalg::shapes::{as_matrices, check_output, joined, least_squares_shape, rectangular};
use crate::linalg::status::{Method, epsilon};
use crate::storage::Storage;
use crate::{Array, ConditionReport, Field, Result, Strided, View, ViewMut};

const OPERATION: &str = "lstsq";

/// The kernel for members of full rank takes one right-hand side after another, so it is for no more than this many.
const MOST_SUBSTITUTED: u64 = 16;

/// The X of least norm among those that make ‖A·X − B‖ least, for an m × n matrix A of any rank.
///
/// B has m rows and X has n. Otherwise the shapes are those of [`Solve`](crate::Solve). The report has a member for each
/// system, with the [rank](crate::Condition::rank) of its A. One whose A, B or X is not finite is named there.
///
/// ```
/// # let device = ferrokern::Device::simulator();
/// let a = device.upload::<f64>(&[2.0, 0.0, 0.0, 0.0, 0.0, 0.0], [3, 2])?;
/// let (b, mut x) = (device.upload(&[4.0, 5.0, 6.0], [3])?, device.zeros([2])?);
/// let report = ferrokern::LeastSquares::new().run(a.view(), b.view(), x.view_mut())?;
/// assert_eq!((x.to_vec()?, report.members()?[0].rank), (vec![2.0, 0.0], Some(1)));
/// # Ok::<(), ferrokern::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default)]
#[must_use]
pub struct LeastSquares {
    cutoff: Option<f64>,
}

impl LeastSquares {
    /// With a cutoff of max(m, n) times the type's ε.
    pub fn new() -> Self {
        Self::default()
    }

    /// Singular values up to this many times the greatest count as zero. It is NumPy's `rcond`. Those
    /// below about 8·ε times the greatest are mere rounding, and may count as zero too.
    pub fn cutoff(self, cutoff: f64) -> Self {
        Self { cutoff: Some(cutoff) }
    }

    /// Queues the solution into `x`.
    pub fn run<T: Field>(
        &self,
        a: View<'_, T>,
        b: View<'_, T>,
        x: ViewMut<'_, T>,
    ) -> Result<ConditionReport> {
        x.device().check_same(OPERATION, [b.device()])?;
        check_output(
            OPERATION,
            "the solution",
            a,
            &x,
            &least_squares_shape(a.shape(), b.shape())?,
        )?;
        let (b, x) = as_matrices(b, x)?;
        self.solve(OPERATION, a, Some(b), x)
    }

    /// Queues the pseudo-inverse of each matrix into `x`, which has the shape of `a.t()`.
    pub fn run_pseudo_inverse<T: Field>(
        &self,
        a: View<'_, T>,
        x: ViewMut<'_, T>,
    ) -> Result<ConditionReport> {
        let (_, [m, n]) = rectangular("pinv", a.shape())?;
        check_output("pinv", "the pseudo-inverse", a, &x, a.t().shape())?;
        // The identity on the shorter side is the smaller.
        if m > n { self.solve("pinv", a.t(), None, x.t()) } else { self.solve("pinv", a, None, x) }
    }

    /// With no `b` it takes the identity. Else that has the batch of `x`, which A's broadcasts to.
    fn solve<T: Field>(
        &self,
        operation: &str,
        a: View<'_, T>,
        b: Option<View<'_, T>>,
        mut x: ViewMut<'_, T>,
    ) -> Result<ConditionReport> {
        let ((systems, _), (_, [m, n])) =
            (rectangular(operation, x.shape())?, rectangular(operation, a.shape())?);
        let cutoff = self.cutoff.unwrap_or(m.max(n) as f64 * epsilon::<T>());
        require!(cutoff >= 0.0, operation, "the cutoff must be zero or more, not {cutoff}");
        let (device, a) = (a.device(), a.broadcast(joined(systems, [m, n]))?);
        let report = ConditionReport::unwritten::<T>(
            Method::LeastSquares,
            device,
            operation,
            systems,
            m.min(n),
        )?;
        if a.is_empty() {
            return x.fill(T::default()).map(|()| report);
        }
        device.compiling_together(|| {
            let shortened =
                b.filter(|_| !x.is_empty()).map(|b| shorten(a, b)).transpose()?.flatten();
            let (a, b) = match &shortened {
                Some(both) => (
                    both.view().slice(systems.len() + 1, ..n)?,
                    Some(both.view().slice(systems.len() + 1, n..)?),
                ),
                None => (a, b),
            };
            let (matrices, statuses) = (batches([a, b.unwrap_or(a), x.view()]), report.address());
            let is_triangular =
                shortened.is_some() && matrices.rows <= matrices.columns[0] + matrices.columns[2];
            let (cutoff, is_identity) = (cutoff.min(1.0), b.is_none());
            let is_second =
                m >= n && !is_identity && (1..=MOST_SUBSTITUTED).contains(&matrices.columns[2]);
            let job =
                orthogonal::LeastSquares { matrices, statuses, cutoff, is_identity, is_second };
            // SAFETY: all are live and of one batch, and X is borrowed exclusively.
            unsafe {
                if is_second {
                    let first = FullRank { problem: job, is_triangular };
                    let size = n.max((matrices.rows as usize).div_ceil(2));
                    let has_one_side = |_| matrices.columns[2] == 1;
                    launch_perhaps_tiny::<T, _>((device, operation), first, size, has_one_side)?;
                }
                launch::<T, _>(device, operation, job)
            }
        })?;
        Ok(report)
    }
}

impl<T: Field, S: Storage> Strided<T, S> {
    /// The least-squares solution of `self`·X = `b`, in a new array: the short form of [`LeastSquares`]. It waits for the
    /// device, and is an [error](crate::ErrorKind::Singular) if any member fails.
    pub fn lstsq<'a>(&self, b: impl Into<View<'a, T>>) -> Result<Array<T>> {
        let b = b.into();
        Array::written_by(
            self.device(),
            OPERATION,
            &least_squares_shape(self.shape(), b.shape())?,
            |x| LeastSquares::new().run(self.view(), b, x)?.require_regular(OPERATION),
        )
    }

    /// The same for the pseudo-inverse of each matrix.
    pub fn pinv(&self) -> Result<Array<T>> {
        Array::written_by(self.device(), "pinv", self.view().t().shape(), |x| {
            LeastSquares::new().run_pseudo_inverse(self.view(), x)?.require_regular("pinv")
        })
    }
}
