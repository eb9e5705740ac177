//! Triangular systems.

mod halves;

use ferrokern_kernels::arch::WARP_SIZE;
use ferrokern_kernels::index::WideDivisor;
use ferrokern_kernels::linalg::diagonal::{ClearParams, DiagnoseParams, InspectParams, Role};
use ferrokern_kernels::linalg::triangular::{SubstituteParams, Triangle};

pub(super) use halves::{halve, part, substitute, subtract_product};

use super::launch::{batches, launch_teams, launch_threads, smallest_holding};
use super::shapes::{as_systems, solution_shape, square, to_batch_of};
use super::status::Method;
use crate::array::layout::{Layout, merge_axes};
use crate::complex::conjugate;
use crate::storage::Storage;
use crate::{Array, ConditionReport, Field, Result, Strided, View, ViewMut};

const OPERATION: &str = "solve";

/// Solves A·X = B for a triangular A, with the shapes of [`Solve`](crate::Solve).
///
/// The other half of A has no bearing. To solve with Aᵀ, pass `a.t()` and name the opposite half. A member
/// is singular if its diagonal holds a zero, and not finite if its half holds a NaN or an infinity. The
/// solution of either is NaN.
///
/// ```
/// # let device = ferrokern::Device::simulator();
/// let a = device.upload::<f64>(&[2.0, 9.0, 1.0, 4.0], [2, 2])?;
/// let (b, mut x) = (device.upload(&[2.0, 9.0], [2])?, device.zeros([2])?);
/// let report = ferrokern::TriangularSolve::lower().run(a.view(), b.view(), x.view_mut())?;
/// assert!(report.failures()?.is_empty());
/// assert_eq!(x.to_vec()?, [1.0, 2.0]);
/// # Ok::<(), ferrokern::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct TriangularSolve {
    triangle: Triangle,
    is_conjugated: bool,
}

impl TriangularSolve {
    /// With the diagonal and what is below it.
    pub fn lower() -> Self {
        Self { triangle: Triangle::LOWER, is_conjugated: false }
    }

    /// With the diagonal and what is above it.
    pub fn upper() -> Self {
        Self { triangle: Triangle::UPPER, is_conjugated: false }
    }

    /// Sets whether the diagonal counts as ones, whatever A holds there.
    pub fn unit_diagonal(self, is_unit: bool) -> Self {
        Self { triangle: Triangle { is_unit, ..self.triangle }, ..self }
    }

    /// Sets whether A counts as its complex conjugate. With `a.t()` that gives Aᴴ.
    pub fn conjugate(self, is_conjugated: bool) -> Self {
        Self { is_conjugated, ..self }
    }

    /// Queues the solution into `x`. The report has a member for each of A's.
    pub fn run<T: Field>(
        &self,
        a: View<'_, T>,
        b: View<'_, T>,
        x: ViewMut<'_, T>,
    ) -> Result<ConditionReport> {
        let (b, mut x) = as_systems(a, b, x)?;
        let (device, (batch, n)) = (a.device(), square(OPERATION, a.shape())?);
        let report =
            ConditionReport::unwritten::<T>(Method::Substitution, device, OPERATION, batch, n)?;
        if a.is_empty() {
            return Ok(report);
        }
        if x.is_empty() {
            return self.judge(a, &report).map(|()| report);
        }
        let (systems, ..) = x.layout().matrices();
        let (matrices, triangle) = (to_batch_of(a, x.shape())?, self.triangle);
        let is_on_chip = smallest_holding::<SubstituteParams, T>(device, n).is_some();
        let solve = |mut x: ViewMut<'_, T>, report| {
            if !(self.is_conjugated && T::DTYPE.is_complex()) {
                return solve(matrices, triangle, Some(b), x, report);
            }
            x.copy_from(b)?;
            between_conjugations(true, x, |x| solve(matrices, triangle, None, x, report))
        };
        if is_on_chip && systems.shape() == batch {
            solve(x, Some(&report))?;
            return Ok(report);
        }
        device.compiling_together(|| {
            self.judge(a, &report)?;
            solve(x.view_mut(), None)?;
            if is_on_chip { Ok(()) } else { clear(x.view_mut(), (&report, batch), false) }
        })?;
        Ok(report)
    }

    /// Writes the `report` on `a`, which is not empty.
    fn judge<T: Field>(&self, a: View<'_, T>, report: &ConditionReport) -> Result<()> {
        let Triangle { is_lower, is_unit } = self.triangle;
        diagnose([a; 2], if is_unit { Role::UnitSystem } else { Role::System }, report)?;
        let (.., strides) = a.layout().matrices();
        let by_rows = strides.column.abs() <= strides.row.abs();
        let matrices = batches([if by_rows { a } else { a.t() }]);
        let params =
            InspectParams { matrices, are_lower: is_lower == by_rows, statuses: report.address() };
        let threads = matrices.len * matrices.rows * u64::from(WARP_SIZE);
        // SAFETY: the matrices are live and square, and the report has room for each.
        unsafe { launch_threads::<_, T>(a.device(), threads, &params) }
    }

    fn compute<T: Field>(&self, a: View<'_, T>, b: View<'_, T>) -> Result<Array<T>> {
        Array::written_by(a.device(), OPERATION, &solution_shape(a.shape(), b.shape())?, |x| {
            self.run(a, b, x)?.require_regular(OPERATION)
        })
    }
}

impl<T: Field, S: Storage> Strided<T, S> {
    /// The X of L·X = `b` for the lower triangle L of each matrix, in a new array: the short form of
    /// [`TriangularSolve`]. It waits for the device, and is an [error](crate::ErrorKind::Singular) unless every
    /// member is regular.
    pub fn solve_lower<'a>(&self, b: impl Into<View<'a, T>>) -> Result<Array<T>> {
        TriangularSolve::lower().compute(self.view(), b.into())
    }

    /// The same for the upper triangle.
    pub fn solve_upper<'a>(&self, b: impl Into<View<'a, T>>) -> Result<Array<T>> {
        TriangularSolve::upper().compute(self.view(), b.into())
    }
}

/// Sets `x` to T⁻¹·`b`, or with no `b` to T⁻¹·`x`. All batches have one shape, and are not empty. The
/// `report` must have that shape too, and is only written if the triangles fit on chip.
pub(super) fn solve<T: Field>(
    matrices: View<'_, T>,
    triangle: Triangle,
    b: Option<View<'_, T>>,
    mut x: ViewMut<'_, T>,
    report: Option<&ConditionReport>,
) -> Result<()> {
    let (device, (_, [n, columns], _)) = (matrices.device(), x.layout().matrices());
    let Some(variant) = smallest_holding::<SubstituteParams, T>(device, n) else {
        b.map_or(Ok(()), |b| x.copy_from(b))?;
        return substitute(matrices, &[triangle], x);
    };
    let strips = (columns as u64).div_ceil(variant.spec.team.size().into());
    let params = SubstituteParams {
        matrices: batches([matrices, b.unwrap_or(x.view()), x.view()]),
        triangle,
        strips: WideDivisor::new(strips),
        statuses: report.map_or(0, ConditionReport::address),
    };
    // SAFETY: all are live batches of these shapes, and X is borrowed exclusively.
    unsafe { launch_teams(device, variant, params.matrices.len * strips, &params) }
}

/// Turns a `solve` in place into that with the conjugate matrix, if that `is_wanted`.
pub(super) fn between_conjugations<T: Field>(
    is_wanted: bool,
    mut x: ViewMut<'_, T>,
    solve: impl FnOnce(ViewMut<'_, T>) -> Result<()>,
) -> Result<()> {
    if !is_wanted {
        return solve(x);
    }
    conjugate(x.view_mut())?;
    solve(x.view_mut())?;
    conjugate(x)
}

/// Writes the `report`, which was made for these `matrices`, from their diagonals.
pub(super) fn diagnose<T: Field>(
    matrices: [View<'_, T>; 2],
    role: Role,
    report: &ConditionReport,
) -> Result<()> {
    let params = DiagnoseParams { matrices: batches(matrices), role, statuses: report.address() };
    // SAFETY: both are live batches of square matrices, and the report has room for each member.
    unsafe {
        launch_threads::<_, T>(
            matrices[0].device(),
            params.matrices.len * u64::from(WARP_SIZE),
            &params,
        )
    }
}

/// Writes NaN to the `results` of the members that have none in a report on a `batch`, which is broadcast to
/// theirs. If they `are_lower` triangles, the others get their zeros.
pub(super) fn clear<T: Field>(
    results: ViewMut<'_, T>,
    (report, batch): (&ConditionReport, &[usize]),
    are_lower: bool,
) -> Result<()> {
    let reported = Layout::row_major(OPERATION, batch)?
        .broadcast(OPERATION, results.layout().matrices().0.shape())?;
    let params = ClearParams {
        matrices: batches([results.view()]),
        statuses: report.address(),
        reported: merge_axes([&reported]),
        are_lower,
    };
    let threads = params.matrices.len * params.matrices.rows * u64::from(WARP_SIZE);
    // SAFETY: the results are live and borrowed exclusively, and each has a status.
    unsafe { launch_threads::<_, T>(results.device(), threads, &params) }
}
