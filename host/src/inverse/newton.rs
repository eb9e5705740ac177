//! The Newton–Schulz iteration.

use ferrokern_kernels::inverse::{
    Batches, ColdStartParams, JudgeParams, NewtonParams, SWEEP_SHARED_BYTES, Stopping,
};
use ferrokern_kernels::kernel::Variant;
use ferrokern_kernels::scalar::Dtype;

use super::NewtonReport;
use crate::array::layout::merge_axes;
use crate::device::{Card, Grid};
use crate::error::require;
use crate::{Array, Error, Float, Gemm, Result, View, ViewMut};

const OPERATION: &str = "newton";

/// From the cold start a matrix with condition number κ needs about 2·log₂ κ steps, and a few more.
const DEFAULT_MOST_STEPS: u32 = 128;

/// How often the host asks whether every member of a batch of large matrices has stopped.
const STEPS_BETWEEN_CHECKS: u32 = 4;

/// Inverts a batch of matrices by repeating X ← 2X − X·A·X.
///
/// A step squares I − A·X, so from a good start a few steps suffice. By default each member starts
/// from Aᵀ/(‖A‖₁‖A‖∞) and stops by itself once rounding errors keep its residual from falling.
/// The output holds the last X of every member, converged or not: the report tells which did.
///
/// Up to order 64, all steps run in one launch. Larger matrices go through [`Gemm`], and unless the
/// number of steps is fixed the call then waits for the device every few steps.
///
/// ```
/// # let device = ferrokern::Device::simulator();
/// let batch = device.upload(&[2.0, 0.0, 0.0, 4.0, 1.0, 1.0, 1.0, 1.0], [2, 2, 2])?;
/// let mut inverses = device.zeros::<f64>([2, 2, 2])?;
/// let report = ferrokern::Newton::new().run(batch.view(), inverses.view_mut())?;
/// assert_eq!(report.failures()?, [1]); // the second is singular
/// assert!((inverses.to_vec()?[3] - 0.25).abs() < 1e-15);
/// # Ok::<(), ferrokern::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Newton<'a, T: Float> {
    start: Option<View<'a, T>>,
    tolerance: Option<f64>,
    steps: u32,
    stops_early: bool,
}

impl<T: Float> Default for Newton<'_, T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<'a, T: Float> Newton<'a, T> {
    /// The cold start, and at most 128 steps toward the rounding floor.
    pub fn new() -> Self {
        Self { start: None, tolerance: None, steps: DEFAULT_MOST_STEPS, stops_early: true }
    }

    /// Starts from these matrices, which are broadcast over the batch.
    pub fn start(self, start: View<'a, T>) -> Self {
        Self { start: Some(start), ..self }
    }

    /// Takes exactly this many steps for every member. Replaces [`max_steps`](Self::max_steps).
    pub fn steps(self, steps: u32) -> Self {
        Self { steps, stops_early: false, ..self }
    }

    /// Lets each member stop by itself, after this many steps at the latest. Replaces
    /// [`steps`](Self::steps).
    pub fn max_steps(self, steps: u32) -> Self {
        Self { steps, stops_early: true, ..self }
    }

    /// Counts a member as converged once ‖I − A·X‖, in the Frobenius norm, is no more than this.
    pub fn tolerance(self, tolerance: f64) -> Self {
        Self { tolerance: Some(tolerance), ..self }
    }

    /// Queues the inversion of each matrix of `a` into `x`, which has the same shape.
    pub fn run(&self, a: View<'_, T>, mut x: ViewMut<'_, T>) -> Result<NewtonReport> {
        self.check(a, &x)?;
        let device = x.device().clone();
        let start = self.start.map(|start| start.broadcast(a.shape())).transpose()?;
        let (batch, [n, _], _) = a.layout().matrices();
        if a.is_empty() {
            return NewtonReport::of_empty_matrices(&device, batch.len());
        }
        let report = NewtonReport::unwritten(&device, batch.len())?;
        let members = batch.len() as u64;

        if start.is_none() {
            let variant = device
                .card()
                .variant(T::DTYPE)
                .ok_or_else(|| Error::unsupported(OPERATION, T::DTYPE))?;
            let params = ColdStartParams { matrices: batches([a, x.view()]) };
            // SAFETY: both are live batches of this shape, and X is borrowed exclusively.
            unsafe {
                device.launch(variant, Grid::full(variant, members, SWEEP_SHARED_BYTES), &params)
            }?;
        }
        if let Some((variant, shared_bytes)) = on_chip(device.card(), T::DTYPE, n) {
            let matrices = batches([a, start.unwrap_or(x.view()), x.view()]);
            let params =
                NewtonParams { matrices, stopping: self.stopping(), reports: report.address() };
            // SAFETY: as above, and the report has a record for each member.
            unsafe { device.launch(variant, Grid::full(variant, members, shared_bytes), &params) }?;
        } else {
            if let Some(start) = start {
                x.copy_from(start)?;
            }
            self.iterate_with_gemm(a, x, &report)?;
        }
        Ok(report)
    }

    fn check(&self, a: View<'_, T>, x: &ViewMut<'_, T>) -> Result<()> {
        let shape = a.shape();
        x.device().check_same(OPERATION, self.start.iter().chain([&a]).map(View::device))?;
        require!(
            matches!(shape, [.., rows, columns] if rows == columns),
            OPERATION,
            "shape {shape:?} is not a square matrix or a batch of them"
        );
        require!(
            x.shape() == shape,
            OPERATION,
            "A has shape {shape:?}, but the output has shape {:?}",
            x.shape()
        );
        if let Some(start) = &self.start {
            let fits = start.shape().ends_with(&shape[shape.len() - 2..])
                && start.broadcast(shape).is_ok();
            require!(
                fits,
                OPERATION,
                "A has shape {shape:?}, which a start of shape {:?} does not fit",
                start.shape()
            );
        }
        let tolerance = self.tolerance.unwrap_or(0.0);
        require!(
            tolerance >= 0.0 && tolerance.is_finite(),
            OPERATION,
            "the tolerance {tolerance} is negative or not finite"
        );
        Ok(())
    }

    fn stopping(&self) -> Stopping {
        Stopping {
            tolerance: self.tolerance.unwrap_or(-1.0),
            steps: self.steps,
            early: self.stops_early,
        }
    }

    fn iterate_with_gemm(
        &self,
        a: View<'_, T>,
        mut x: ViewMut<'_, T>,
        report: &NewtonReport,
    ) -> Result<()> {
        let device = x.device().clone();
        let (batch, [n, _], _) = a.layout().matrices();
        let judge = device
            .card()
            .variant(T::DTYPE)
            .ok_or_else(|| Error::unsupported(OPERATION, T::DTYPE))?;
        let grid = Grid::full(judge, batch.len() as u64, SWEEP_SHARED_BYTES);
        let mut residuals = Array::<T>::written_by(&device, OPERATION, a.shape(), |_| Ok(()))?;
        let mut previous = Array::<T>::written_by(&device, OPERATION, a.shape(), |_| Ok(()))?;

        for step in 0..=self.steps {
            Gemm::new().run(a, x.view(), residuals.view_mut())?;
            let params = JudgeParams {
                products: residuals.address(),
                n: n as u64,
                reports: report.address(),
                stopping: self.stopping(),
                step,
            };
            // SAFETY: the products are dense and of this order, with a record for each.
            unsafe { device.launch(judge, grid, &params) }?;
            let asks = self.stops_early && step.is_multiple_of(STEPS_BETWEEN_CHECKS);
            if step == self.steps || (asks && !report.has_running_members()?) {
                break;
            }
            previous.copy_from(&x)?;
            Gemm::new().beta(T::UNITY).run(previous.view(), residuals.view(), x.view_mut())?;
        }
        Ok(())
    }
}

/// The smallest kernel that holds matrices of order `n`, and the shared memory it needs.
fn on_chip(card: &Card, dtype: Dtype, n: usize) -> Option<(&'static Variant<NewtonParams>, u32)> {
    let best = card.cheapest(|variant: &Variant<NewtonParams>| {
        let spec = &variant.spec;
        let shared_bytes = (spec.dtype == dtype && n <= spec.size as usize)
            .then(|| spec.shared_bytes(n as u32))?;
        // Of two kernels of a size, the one for the newer architecture is the faster.
        let cost = f64::from(spec.size) / f64::from(variant.target as u32);
        (shared_bytes <= card.shared_bytes).then_some((cost, (variant, shared_bytes)))
    });
    best.map(|(_, choice)| choice)
}

/// Describes views of one shape, a batch of square matrices.
fn batches<T: Float, const N: usize>(views: [View<'_, T>; N]) -> Batches<N> {
    let parts = views.map(|view| view.layout().matrices());
    Batches {
        n: parts[0].1[0] as u64,
        addresses: views.map(|view| view.address()),
        strides: parts.map(|(_, _, strides)| strides),
        members: merge_axes(parts.each_ref().map(|(batch, ..)| batch)),
    }
}
