//! Inverses and solutions in one call.

use ferrokern_kernels::linalg::lu::{
    BlockedInvertParams, BlockedParams, Factors, InvertParams, TiledParams,
};

use super::{Lu, PanelKernel, TiledKernel, factor_on_chip, outgrows_l2};
use crate::linalg::launch::{batches, fastest_holding, launch_teams};
use crate::linalg::shapes::{as_systems, check_inverse, solution_shape, square};
use crate::linalg::status::Method;
use crate::storage::Storage;
use crate::{Array, Cholesky, ConditionReport, Field, Result, Strided, View, ViewMut};

/// The kernel that factors a member solves for one column after another. More than this many are
/// better spread over the card, from stored factors.
const MOST_FUSED_COLUMNS: usize = 4;

/// From this order on, shared memory beats the registers on a batch of inverses that the card holds at once.
const LEAST_TILED_ORDER: u64 = 33;

/// Inverts a batch of matrices by elimination with partial pivoting.
///
/// A member that fails is named in the report, and spoils no other. Matrices of an order up to 512, on an
/// H100, take one launch. Larger ones go through [`Lu`], with two copies of the batch.
///
/// ```
/// # let device = ferrokern::Device::simulator();
/// let batch = device.upload::<f64>(&[1.0, 1.0, 1.0, 1.0, 0.0, 2.0, 4.0, 0.0], [2, 2, 2])?;
/// let mut inverses = device.zeros([2, 2, 2])?;
/// let report = ferrokern::Inverse::new().run(batch.view(), inverses.view_mut())?;
/// assert_eq!(report.failures()?, [0]);
/// assert_eq!(inverses.to_vec()?[4..], [0.0, 0.25, 0.5, 0.0]);
/// # Ok::<(), ferrokern::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
#[must_use]
pub struct Inverse {}

impl Inverse {
    /// The inverse, with a report of each member's condition.
    pub fn new() -> Self {
        Self {}
    }

    /// Queues the inversion of each matrix of `a` into `x`, which has the same shape.
    pub fn run<T: Field>(&self, a: View<'_, T>, x: ViewMut<'_, T>) -> Result<ConditionReport> {
        check_inverse("inverse", a, &x)?;
        let (device, (_, n)) = (a.device(), square("inverse", a.shape())?);
        if a.is_empty() {
            return Lu::invert_once(a, x);
        }
        let members = (a.len() / n / n) as u64;
        let in_registers = fastest_holding::<InvertParams, T>(device, n, members);
        let (card, sizes) = (device.card(), [n as u64, 0, members]);
        if let Some(kernel) =
            TiledKernel::choose::<T>(card, sizes, in_registers.is_some(), LEAST_TILED_ORDER)
        {
            let (job, report) = inversion(a, &x)?;
            let params = TiledParams { job, layout: kernel.layout };
            // SAFETY: both are live batches of this shape, X is borrowed exclusively, and the report has
            // room for each member.
            return unsafe { kernel.launch(device, &params) }.map(|()| report);
        }
        if let Some(variant) = in_registers.filter(|_| !card.forces::<BlockedInvertParams>()) {
            let (params, report) = inversion(a, &x)?;
            // SAFETY: both are live batches of this shape, X is borrowed exclusively, and the report has
            // room for each member.
            return unsafe { launch_teams(device, variant, params.matrices.len, &params) }
                .map(|()| report);
        }
        match PanelKernel::holding::<T>(card, n) {
            Some(kernel) => invert_blocked(&kernel, a, x),
            None => Lu::invert_once(a, x),
        }
    }
}

/// The parameters of a kernel that inverts `a` into `x`, and the report that it fills.
fn inversion<T: Field>(
    a: View<'_, T>,
    x: &ViewMut<'_, T>,
) -> Result<(InvertParams, ConditionReport)> {
    let (batch, n) = square("inverse", a.shape())?;
    let report =
        ConditionReport::unwritten::<T>(Method::Elimination, a.device(), "inverse", batch, n)?;
    Ok((InvertParams { matrices: batches([a, x.view()]), conditions: report.address() }, report))
}

fn invert_blocked<T: Field>(
    kernel: &PanelKernel<BlockedInvertParams>,
    a: View<'_, T>,
    mut x: ViewMut<'_, T>,
) -> Result<ConditionReport> {
    let (.., strides) = x.layout().matrices();
    if strides.column != 1 || u32::try_from(strides.row * size_of::<T>() as i64).is_err() {
        let mut dense = Array::unwritten(a.device(), "inverse", a.shape())?;
        let report = invert_blocked(kernel, a, dense.view_mut())?;
        return x.copy_from(&dense).map(|()| report);
    }
    let (job, report) = inversion(a, &x)?;
    let params = BlockedParams { job, outgrows_l2: outgrows_l2(a) };
    // SAFETY: both are live batches of this shape, X is borrowed exclusively and lies as the kernel needs, and the report
    // has room for each member.
    unsafe { kernel.launch(a.device(), job.matrices.len, &params) }.map(|()| report)
}

/// Solves A·X = B by elimination with partial pivoting, with the shapes of NumPy's `linalg.solve`.
///
/// B is one vector if it has one axis, and otherwise a matrix or a batch of them. The batches of A
/// and B are broadcast together, and the report has a member for each of A's. To solve with the same
/// A again later, keep its [`Lu`].
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
#[must_use]
pub struct Solve {
    is_positive_definite: bool,
    skips_condition: bool,
}

impl Solve {
    /// The solution, with a report of each member's condition.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets whether A is taken to be Hermitian and positive definite. It is then solved, and reported on, as
    /// by [`Cholesky`], from its lower triangle.
    pub fn positive_definite(self, is_positive_definite: bool) -> Self {
        Self { is_positive_definite, ..self }
    }

    /// Sets whether an elimination measures the condition, as it does at first. See [`Lu::without_condition`].
    pub fn condition(self, is_measured: bool) -> Self {
        Self { skips_condition: !is_measured, ..self }
    }

    /// Queues the solution into `x`.
    pub fn run<T: Field>(
        &self,
        a: View<'_, T>,
        b: View<'_, T>,
        x: ViewMut<'_, T>,
    ) -> Result<ConditionReport> {
        let (b, mut x) = as_systems(a, b, x)?;
        let (device, (batch, n)) = (a.device(), square("solve", a.shape())?);
        let (systems, [_, columns], _) = x.layout().matrices();
        let is_fused = n > 0 && columns <= MOST_FUSED_COLUMNS && systems.shape() == batch;
        if self.is_positive_definite {
            return Cholesky::solve_once(a, b, x, is_fused);
        }
        let measures = !self.skips_condition;
        if is_fused {
            let report = ConditionReport::unwritten::<T>(
                Method::elimination(measures),
                device,
                "solve",
                batch,
                n,
            )?;
            let factors = Factors { conditions: report.address(), ..Factors::default() };
            // SAFETY: as for an inverse, and no factors are kept.
            if unsafe { factor_on_chip([a, b, x.view()], columns as u32, factors, measures) }? {
                return Ok(report);
            }
        }
        device.compiling_together(|| {
            let lu = Lu::factor(a, measures)?;
            lu.solve_into(b, x.view_mut())?;
            Ok(lu.into_report())
        })
    }
}

impl<T: Field, S: Storage> Strided<T, S> {
    /// The inverse of each matrix, in a new array: the short form of [`Inverse`]. It waits for the
    /// device, and is an [error](crate::ErrorKind::Singular) unless every member is regular.
    pub fn inverse(&self) -> Result<Array<T>> {
        square("inverse", self.shape())?;
        Array::written_by(self.device(), "inverse", self.shape(), |x| {
            Inverse::new().run(self.view(), x)?.require_regular("inverse")
        })
    }

    /// The X of `self`·X = `b`, in a new array: the short form of [`Solve`]. It waits for the device,
    /// and is an [error](crate::ErrorKind::Singular) unless every member is regular.
    pub fn solve<'a>(&self, b: impl Into<View<'a, T>>) -> Result<Array<T>> {
        let b = b.into();
        Array::written_by(self.device(), "solve", &solution_shape(self.shape(), b.shape())?, |x| {
            Solve::new().run(self.view(), b, x)?.require_regular("solve")
        })
    }

    /// The factors of each matrix: the short form of [`Lu::new`].
    pub fn lu(&self) -> Result<Lu<T>> {
        Lu::new(self.view())
    }
}
