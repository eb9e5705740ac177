//! The Newton–Schulz iteration.

mod aligned;
mod convergence;
mod judging;
mod polar;
mod products;
mod root;
mod step_plan;
mod steps;

use ferrokern_kernels::kernel::Variant;
use ferrokern_kernels::linalg::TeamSpec;
use ferrokern_kernels::linalg::newton::{NewtonParams, PickParams};

pub use convergence::{Convergence, NewtonOutcome, NewtonReport};
pub(crate) use judging::check_tolerance;
use judging::{DEFAULT_MOST_STEPS, stopping};
pub use polar::{NewtonSchulz, Orthogonalize};
pub use root::InverseSqrt;

use super::Inverse;
use super::launch::{batches, cheapest, launch_teams, launch_threads};
use super::shapes::check_inverse;
use crate::device::Buffer;
use crate::error::require;
use crate::{Array, Device, Field, Result, View, ViewMut};

const OPERATION: &str = "newton";

/// Inverts a batch of matrices by repeating X ← 2X − X·A·X.
///
/// A step squares I − A·X, so from a good start a few steps suffice. By default each member starts
/// from Aᴴ/(‖A‖₁‖A‖∞) and stops by itself once rounding errors keep its residual from falling.
/// The output holds the last X of every member, converged or not: the report tells which did.
///
/// Matrices that fit on chip, up to order 128 on an H100, need no more than one launch. Larger ones take several,
/// and unless the steps are fixed the call then waits for the device every few steps.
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
pub struct Newton<'a, T: Field> {
    start: Option<View<'a, T>>,
    tolerance: Option<f64>,
    steps: u32,
    stops_early: bool,
    falls_back: bool,
}

impl<T: Field> Default for Newton<'_, T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<'a, T: Field> Newton<'a, T> {
    /// The cold start, and at most 128 steps toward the rounding floor.
    pub fn new() -> Self {
        Self {
            start: None,
            tolerance: None,
            steps: DEFAULT_MOST_STEPS,
            stops_early: true,
            falls_back: false,
        }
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
    /// It must also be below 1, which proves that A is regular.
    pub fn tolerance(self, tolerance: f64) -> Self {
        Self { tolerance: Some(tolerance), ..self }
    }

    /// Hands the members that do not converge to the direct [`Inverse`]. The call then waits for the
    /// iteration, to learn which they are.
    pub fn fall_back(self, falls_back: bool) -> Self {
        Self { falls_back, ..self }
    }

    /// Queues the inversion of each matrix of `a` into `x`, which has the same shape.
    pub fn run(&self, a: View<'_, T>, mut x: ViewMut<'_, T>) -> Result<NewtonReport> {
        self.check(a, &x)?;
        let stopping = stopping(OPERATION, self.tolerance, self.steps, self.stops_early)?;
        let (device, (batch, [n, _], _)) = (a.device(), a.layout().matrices());
        if a.is_empty() {
            return NewtonReport::of_empty_matrices(device, batch.len());
        }
        let start = self.start.map(|start| start.broadcast(a.shape())).transpose()?;
        let mut report = NewtonReport::unwritten(device, batch.len())?;
        let on_chip = on_chip_kernel::<T>(device, n, batch.len());
        let sizes = (T::DTYPE, n, batch.len() as u64);
        if let Some(plan) = step_plan::choose(device.card(), sizes, stopping, on_chip) {
            steps::iterate(plan, (a, start), x.view_mut(), stopping, &report)?;
        } else if let Some(variant) = on_chip {
            let params = NewtonParams {
                matrices: batches([a, start.unwrap_or(a), x.view()]),
                is_cold: start.is_none(),
                stopping,
                reports: report.address(),
            };
            // SAFETY: all are live batches of this shape, X is borrowed exclusively, and the report
            // has a record for each member.
            unsafe { launch_teams(device, variant, params.matrices.len, &params) }?;
        } else {
            products::iterate(a, start, x.view_mut(), stopping, &report)?;
        }
        if self.falls_back {
            invert_failures(a, x, &mut report)?;
        }
        Ok(report)
    }

    fn check(&self, a: View<'_, T>, x: &ViewMut<'_, T>) -> Result<()> {
        let shape = a.shape();
        check_inverse(OPERATION, a, x)?;
        x.device().check_same(OPERATION, self.start.iter().map(View::device))?;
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
        Ok(())
    }
}

/// The smallest kernel that takes order `n`. One that gives a thread several long rows pads less than the tensor cores, but takes longer
/// for one member. So it counts as a little smaller than it is if there are many `members`, and else as twice as large.
fn on_chip_kernel<T: Field>(
    device: &Device,
    n: usize,
    members: usize,
) -> Option<&'static Variant<NewtonParams>> {
    let each = members / device.card().multiprocessors as usize;
    cheapest::<NewtonParams, T, _>(device, |&TeamSpec { size, team, .. }| {
        let halves = match (size > 8.max(2 * team.size()), 3 * each >= (size * size) as usize) {
            (true, true) => 2 * size - 1,
            (true, false) => 4 * size,
            (false, _) => 2 * size,
        };
        (n <= size as usize).then_some(halves)
    })
}

/// Replaces the members of `x` that did not converge by direct inverses, and says so in the report.
fn invert_failures<T: Field>(
    a: View<'_, T>,
    x: ViewMut<'_, T>,
    report: &mut NewtonReport,
) -> Result<()> {
    let (device, failures) = (a.device(), report.failures()?);
    if failures.is_empty() {
        return Ok(());
    }
    let (_, [n, _], _) = a.layout().matrices();
    let indices: Vec<u64> = failures.iter().map(|&index| index as u64).collect();
    let indices = Buffer::holding(device, &indices)?;
    let pick = |batch: View<'_, T>, picked: &Array<T>, puts_back| {
        let params = PickParams {
            batch: batches([batch]),
            indices: indices.address(),
            len: failures.len() as u64,
            picked: picked.address(),
            puts_back,
        };
        // SAFETY: the indices are distinct members of the batch, and what is written is either a
        // new array or X, which is borrowed exclusively.
        unsafe { launch_threads::<_, T>(device, picked.len() as u64, &params) }
    };
    let new_batch = || Array::<T>::unwritten(device, OPERATION, &[failures.len(), n, n]);
    let (failed, mut inverses, mut unchanged) = (new_batch()?, new_batch()?, new_batch()?);
    pick(a, &failed, false)?;
    let conditions = Inverse::new().run(failed.view(), inverses.view_mut())?;
    pick(x.view(), &inverses, true)?;
    let measured =
        Newton::new().start(inverses.view()).steps(0).run(failed.view(), unchanged.view_mut())?;
    report.record_fallback(failures, &conditions, &measured)
}
