//! When the members of an iteration stop.

use ferrokern_kernels::linalg::Batches;
use ferrokern_kernels::linalg::newton::{
    ConfirmParams, Iterates, JudgeParams, RemeasureParams, Stopping,
};

use super::NewtonReport;
use super::aligned::Aligned;
use crate::error::require;
use crate::linalg::launch::{batches, launch_blocks, launch_threads};
use crate::{Device, Field, Result};

/// From the cold start a matrix with condition number κ needs about 2·log₂ κ steps, and a few more.
pub const DEFAULT_MOST_STEPS: u32 = 128;

/// How often the host asks whether every member has stopped.
const STEPS_BETWEEN_CHECKS: u32 = 4;

/// With no `tolerance`, the goal is the rounding floor.
pub fn stopping(
    operation: &str,
    tolerance: Option<f64>,
    steps: u32,
    early: bool,
) -> Result<Stopping> {
    check_tolerance(operation, tolerance)?;
    Ok(Stopping { tolerance: tolerance.unwrap_or(-1.0), steps, early })
}

pub fn check_tolerance(operation: &str, tolerance: Option<f64>) -> Result<()> {
    let given = tolerance.unwrap_or(0.0);
    require!(
        given >= 0.0 && given.is_finite(),
        operation,
        "the tolerance {given} is negative or not finite"
    );
    Ok(())
}

/// The judge of an iteration in global memory.
pub struct Judge<'a> {
    iterates: Iterates,
    device: &'a Device,
    report: &'a NewtonReport,
}

impl<'a> Judge<'a> {
    /// For `residuals` whose rounding errors go with the norms of these `factors`. With none it doubts no verdict.
    pub fn new<T: Field>(
        (device, report): (&'a Device, &'a NewtonReport),
        factors: Option<Batches<2>>,
        residuals: &Aligned<T>,
        stopping: Stopping,
    ) -> Result<Self> {
        let own = residuals.view()?;
        let matrices = factors.unwrap_or_else(|| batches([own; 2]));
        let pitch = own.layout().matrices().2.row as u64;
        Ok(Self::in_scratch((device, report), matrices, (own.address(), pitch), stopping))
    }

    /// The same for residuals at this address, whose rows have this pitch.
    pub fn in_scratch(
        (device, report): (&'a Device, &'a NewtonReport),
        matrices: Batches<2>,
        (residuals, pitch): (u64, u64),
        stopping: Stopping,
    ) -> Self {
        let iterates = Iterates { matrices, residuals, pitch, reports: report.address(), stopping };
        Self { iterates, device, report }
    }

    /// Turns a product that should be the identity into its residual, which is zero for a member that stops. Tells
    /// whether the iteration is over.
    ///
    /// # Safety
    /// The residuals and the factors must be live and of `T`, with a record for each. A `step` that is not the first
    /// must follow one that was judged.
    pub unsafe fn ends_at<T: Field>(&self, step: u32, is_first: bool) -> Result<bool> {
        let Self { iterates, device, .. } = *self;
        let params = JudgeParams { iterates, step, is_first };
        // SAFETY: the caller's contract.
        unsafe { launch_blocks::<_, T>(device, iterates.matrices.len, &params) }?;
        self.is_over(step)
    }

    /// Whether the iteration is over, once this `step` has been judged.
    pub fn is_over(&self, step: u32) -> Result<bool> {
        let Stopping { steps, early, .. } = self.iterates.stopping;
        // A graph cannot ask. It takes all steps, which leave a member that has stopped as it is.
        let asks = early && step.is_multiple_of(STEPS_BETWEEN_CHECKS) && !self.device.is_captured();
        Ok(step == steps || (asks && !self.report.has_running_members()?))
    }

    /// Measures the doubtful residuals of an inverse again, in the place of the residuals.
    ///
    /// # Safety
    /// As for [`Self::ends_at`], once the iteration is over.
    pub unsafe fn confirm<T: Field>(&self) -> Result<()> {
        let (iterates, Batches { rows, len, .. }) = (self.iterates, self.iterates.matrices);
        // SAFETY: the caller's contract.
        unsafe {
            launch_threads::<_, T>(self.device, len * rows * rows, &RemeasureParams(iterates))?;
            launch_blocks::<_, T>(self.device, len, &ConfirmParams(iterates))
        }
    }
}
