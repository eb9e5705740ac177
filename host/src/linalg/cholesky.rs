//! Cholesky's factors.

use ferrokern_kernels::linalg::cholesky::CholeskyParams;
use ferrokern_kernels::linalg::determinant::DeterminantParams;
use ferrokern_kernels::linalg::diagonal::Role;
use ferrokern_kernels::linalg::triangular::Triangle;

use super::factorization::Factorization;
use super::launch::{batches, launch_teams, launch_threads, smallest_holding};
use super::shapes::{check_inverse, square};
use super::status::Method;
use super::triangular::{self, between_conjugations, clear, diagnose, halve, part};
use crate::storage::Storage;
use crate::{Array, ConditionReport, Device, Error, Field, Gemm, Result, Strided, View, ViewMut};

const OPERATION: &str = "cholesky";

/// The order of the diagonal blocks of a matrix that does not fit on chip. Every card holds one.
const fn block<T>() -> usize {
    if size_of::<T>() > size_of::<f64>() { 64 } else { 128 }
}

/// Above this order, an update is halved to leave out most of what is above the diagonal.
const WHOLE_UPDATE: usize = 512;

/// A = L·Lᴴ for a symmetric or Hermitian positive definite matrix, or a batch of them.
///
/// Only the lower triangle of A has any bearing, and of its diagonal only the real part. For a real one that is held in its
/// upper triangle, pass `a.t()`.
/// No method but the [`report`](Self::report)'s waits for the device, and none fails for a member that is not
/// positive definite: all its results are NaN, and the report names its first failing minor.
///
/// ```
/// # let device = ferrokern::Device::simulator();
/// let cholesky = device.upload::<f64>(&[4.0, 2.0, 2.0, 5.0], [2, 2])?.cholesky()?;
/// assert!(cholesky.report().failures()?.is_empty());
/// assert_eq!(cholesky.factor().to_vec()?, [2.0, 0.0, 1.0, 2.0]);
/// assert_eq!(cholesky.solve(&device.upload(&[6.0, 7.0], [2])?)?.to_vec()?, [1.0, 1.0]);
/// # Ok::<(), ferrokern::Error>(())
/// ```
#[derive(Debug)]
pub struct Cholesky<T: Field> {
    factor: Array<T>,
    report: ConditionReport,
}

impl<T: Field> Cholesky<T> {
    /// Queues the factorisation of each matrix of `a`.
    pub fn new(a: View<'_, T>) -> Result<Self> {
        square(OPERATION, a.shape())?;
        let mut factor = Array::unwritten(a.device(), OPERATION, a.shape())?;
        Ok(Self { report: Self::factor_into(a, factor.view_mut())?, factor })
    }

    /// Queues only L, into an array of A's shape.
    pub fn factor_into(a: View<'_, T>, mut l: ViewMut<'_, T>) -> Result<ConditionReport> {
        check_inverse(OPERATION, a, &l)?;
        let (device, (batch, n)) = (a.device(), square(OPERATION, a.shape())?);
        let report =
            ConditionReport::unwritten::<T>(Method::Cholesky, device, OPERATION, batch, n)?;
        if a.is_empty() {
            return Ok(report);
        }
        if fits_on_chip::<T>(device, n) {
            // SAFETY: L is borrowed exclusively, and the report is new.
            unsafe { on_chip([a, a, l.view()], 0, report.address()) }?;
            return Ok(report);
        }
        device.compiling_together(|| {
            l.copy_from(a)?;
            factor_halves(l.view_mut())?;
            diagnose([l.view(), a], Role::Factor, &report)?;
            clear(l.view_mut(), (&report, batch), true)
        })?;
        Ok(report)
    }

    /// L, with zeros above its diagonal. It has A's shape.
    pub fn factor(&self) -> View<'_, T> {
        self.factor.view()
    }

    /// Whether each member is positive definite.
    pub fn report(&self) -> &ConditionReport {
        &self.report
    }

    /// The X of A·X = `b`, in a new array. The shapes are those of [`Solve`](crate::Solve).
    pub fn solve<'a>(&self, b: impl Into<View<'a, T>>) -> Result<Array<T>> {
        Factorization::solve(self, b.into())
    }

    /// Queues the solution of A·X = `b` into `x`.
    pub fn solve_into(&self, b: View<'_, T>, x: ViewMut<'_, T>) -> Result<()> {
        Factorization::solve_into(self, b, x)
    }

    /// The inverse of each member, in a new array. The report does not tell whether one overflows.
    pub fn inverse(&self) -> Result<Array<T>> {
        Array::written_by(self.factor.device(), "inverse", self.factor.shape(), |x| {
            self.inverse_into(x)
        })
    }

    /// Queues the inverse of each member into `x`, which has A's shape.
    pub fn inverse_into(&self, mut x: ViewMut<'_, T>) -> Result<()> {
        check_inverse("inverse", self.factor(), &x)?;
        if x.is_empty() {
            return Ok(());
        }
        let (device, (_, n)) = (self.factor.device(), square(OPERATION, x.shape())?);
        let identity = device.eye([n, n])?;
        let identities = identity.view().broadcast(x.shape())?;
        // As in LAPACK's `potri`, L⁻ᴴ·L⁻¹ is Hermitian. Its residual is small only if it is Lᵀ that is solved with.
        let mut half = Array::unwritten(device, "inverse", x.shape())?;
        device.compiling_together(|| {
            triangular::solve(
                self.factor().t(),
                Triangle::UPPER,
                Some(identities),
                half.view_mut(),
                None,
            )?;
            Gemm::new().conjugate_a(true).run(half.view(), half.view().t(), x.view_mut())
        })
    }

    /// The natural logarithm of each determinant, in an array of the batch's shape.
    pub fn log_determinant(&self) -> Result<Array<T::Real>> {
        let (device, (batch, n)) = (self.factor.device(), square(OPERATION, self.factor.shape())?);
        if self.factor.is_empty() {
            return device.zeros(batch);
        }
        Array::written_by(device, OPERATION, batch, |logarithms| {
            let params = DeterminantParams {
                n: n as u64,
                factors: self.factor.address(),
                pivots: 0,
                statuses: self.report.address(),
                len: logarithms.len() as u64,
                values: 0,
                logarithms: logarithms.address(),
            };
            // SAFETY: the factors and the result are dense, and of one batch.
            unsafe { launch_threads::<_, T>(device, params.len, &params) }
        })
    }

    /// Factors and solves, in one launch if that `may_fuse`: if B and X, which have been checked, have A's
    /// batch and few columns.
    pub(super) fn solve_once(
        a: View<'_, T>,
        b: View<'_, T>,
        mut x: ViewMut<'_, T>,
        may_fuse: bool,
    ) -> Result<ConditionReport> {
        let (device, (batch, n)) = (a.device(), square("solve", a.shape())?);
        if !may_fuse || x.is_empty() || !fits_on_chip::<T>(device, n) {
            return device.compiling_together(|| {
                let cholesky = Self::new(a)?;
                cholesky.solve_into(b, x.view_mut()).map(|()| cholesky.report)
            });
        }
        let report = ConditionReport::unwritten::<T>(Method::Cholesky, device, "solve", batch, n)?;
        // SAFETY: X is borrowed exclusively, and the report is new.
        unsafe { on_chip([a, b, x.view()], x.shape()[batch.len() + 1] as u32, report.address()) }?;
        Ok(report)
    }
}

impl<T: Field> Factorization<T> for Cholesky<T> {
    fn packed(&self) -> View<'_, T> {
        self.factor()
    }

    fn substitute(&self, l: View<'_, T>, b: View<'_, T>, mut x: ViewMut<'_, T>) -> Result<()> {
        triangular::solve(l, Triangle::LOWER, Some(b), x.view_mut(), None)?;
        between_conjugations(true, x, |x| triangular::solve(l.t(), Triangle::UPPER, None, x, None))
    }
}

impl<T: Field, S: Storage> Strided<T, S> {
    /// The factor of each matrix, from its lower triangle: the short form of [`Cholesky::new`].
    pub fn cholesky(&self) -> Result<Cholesky<T>> {
        Cholesky::new(self.view())
    }
}

fn fits_on_chip<T: Field>(device: &Device, n: usize) -> bool {
    smallest_holding::<CholeskyParams, T>(device, n).is_some()
}

/// # Safety
/// The arguments must be as [`CholeskyParams`] describes them, with the last batch and the statuses free to be written.
unsafe fn on_chip<T: Field>(operands: [View<'_, T>; 3], columns: u32, statuses: u64) -> Result<()> {
    let (device, params) =
        (operands[0].device(), CholeskyParams { matrices: batches(operands), columns, statuses });
    let variant = smallest_holding::<_, T>(device, params.matrices.rows as usize)
        .ok_or_else(|| Error::unsupported(OPERATION, "this order on this card"))?;
    // SAFETY: the caller's contract.
    unsafe { launch_teams(device, variant, params.matrices.len, &params) }
}

/// Factors the lower triangles in place, and leaves what is above them undefined.
fn factor_halves<T: Field>(matrices: ViewMut<'_, T>) -> Result<()> {
    let (matrices, (_, [n, _], _)) = (matrices.view(), matrices.layout().matrices());
    if n <= block::<T>() {
        // SAFETY: the matrices are borrowed exclusively.
        return unsafe { on_chip([matrices; 3], 0, 0) };
    }
    let (upper, lower) = halve(0..n, block::<T>());
    let (a11, a21, a22) = (
        part(matrices, &upper, &upper)?,
        part(matrices, &lower, &upper)?,
        part(matrices, &lower, &lower)?,
    );
    // SAFETY: the three parts do not overlap, and the matrices are borrowed exclusively.
    unsafe {
        factor_halves(a11.assume_exclusive())?;
        between_conjugations(true, a21.t().assume_exclusive(), |x| {
            triangular::solve(a11, Triangle::LOWER, None, x, None)
        })?;
        subtract_square(a21, a22.assume_exclusive())?;
        factor_halves(a22.assume_exclusive())
    }
}

/// HERK: C ← C − A·Aᴴ in the lower triangles. What is above them may change too.
fn subtract_square<T: Field>(a: View<'_, T>, c: ViewMut<'_, T>) -> Result<()> {
    let (_, [n, k], _) = a.layout().matrices();
    let subtract = Gemm::new().alpha(T::MINUS_ONE).beta(T::UNITY).conjugate_b(true);
    if n <= WHOLE_UPDATE {
        return subtract.run(a, a.t(), c);
    }
    let (upper, lower) = halve(0..n, block::<T>());
    let (a1, a2, c) = (part(a, &upper, &(0..k))?, part(a, &lower, &(0..k))?, c.view());
    // SAFETY: the three parts do not overlap, and C is borrowed exclusively.
    unsafe {
        subtract_square(a1, part(c, &upper, &upper)?.assume_exclusive())?;
        subtract.run(a2, a1.t(), part(c, &lower, &upper)?.assume_exclusive())?;
        subtract_square(a2, part(c, &lower, &lower)?.assume_exclusive())
    }
}
