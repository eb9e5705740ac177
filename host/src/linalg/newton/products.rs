//! Newton's iteration on matrices that do not fit on chip, with GEMM for its products.

use ferrokern_kernels::linalg::newton::{
    ColdStartParams, ConfirmParams, Iterates, JudgeParams, RemeasureParams, Stopping,
};
use ferrokern_kernels::scalar::Dtype;

use super::{NewtonReport, OPERATION};
use crate::linalg::launch::{batches, launch_blocks, launch_threads};
use crate::{Array, Binary, Float, Gemm, Operand, Result, View, ViewMut};

/// How often the host asks whether every member has stopped.
const STEPS_BETWEEN_CHECKS: u32 = 4;

/// Queues the iteration into `x`, and fills the `report`. All batches have one shape, and are not empty.
pub fn iterate<T: Float>(
    a: View<'_, T>,
    start: Option<View<'_, T>>,
    mut x: ViewMut<'_, T>,
    stopping: Stopping,
    report: &NewtonReport,
) -> Result<()> {
    let (device, matrices) = (a.device(), batches([a, x.view()]));
    let mut residuals = Array::<T>::unwritten(device, OPERATION, a.shape())?;
    let mut previous = Array::<T>::unwritten(device, OPERATION, a.shape())?;
    // Of a fixed number of steps, only the last two residuals bear on the report.
    let unjudged = if stopping.early { 0 } else { stopping.steps.saturating_sub(1) };
    let mut turns = [x.view_mut(), previous.view_mut()];
    turns.rotate_left(unjudged as usize % 2);
    begin(a, start, turns[0].view_mut())?;
    for _ in 0..unjudged {
        let [current, next] = &mut turns;
        step_unjudged(a, current.view(), residuals.view_mut(), next.view_mut())?;
        turns.reverse();
    }

    let iterates =
        Iterates { matrices, residuals: residuals.address(), reports: report.address(), stopping };
    for step in unjudged..=stopping.steps {
        Gemm::new().run(a, x.view(), residuals.view_mut())?;
        let judge = JudgeParams { iterates, step, is_first: step == unjudged };
        // SAFETY: the residuals are dense and of this order, with a record for each.
        unsafe { launch_blocks::<_, T>(device, matrices.len, &judge) }?;
        let asks = stopping.early && step.is_multiple_of(STEPS_BETWEEN_CHECKS);
        if step == stopping.steps || (asks && !report.has_running_members()?) {
            break;
        }
        previous.copy_from(&x)?;
        Gemm::new().beta(T::UNITY).run(previous.view(), residuals.view(), x.view_mut())?;
    }
    // SAFETY: as above, and every record has been written.
    unsafe {
        launch_threads::<_, T>(device, a.len() as u64, &RemeasureParams(iterates))?;
        launch_blocks::<_, T>(device, matrices.len, &ConfirmParams(iterates))
    }
}

fn begin<T: Float>(
    a: View<'_, T>,
    start: Option<View<'_, T>>,
    mut x: ViewMut<'_, T>,
) -> Result<()> {
    if let Some(start) = start {
        return x.copy_from(start);
    }
    let matrices = batches([a, x.view()]);
    // SAFETY: both are live batches of this shape, and X is borrowed exclusively.
    unsafe { launch_blocks::<_, T>(a.device(), matrices.len, &ColdStartParams { matrices }) }
}

/// `next` = X·(2I − A·X), with no pass over memory but the two products. It rounds more than X + X·R does, which the
/// next step makes up for. The `scratch` is dense.
fn step_unjudged<T: Float>(
    a: View<'_, T>,
    x: View<'_, T>,
    mut scratch: ViewMut<'_, T>,
    next: ViewMut<'_, T>,
) -> Result<()> {
    let (batch, [n, _], _) = a.layout().matrices();
    Gemm::new().alpha(T::MINUS_ONE).run(a, x, scratch.view_mut())?;
    let diagonals = scratch.view_mut().reshape([batch.len(), n * n])?.step_by(1, n as isize + 1)?;
    let two = if T::DTYPE == Dtype::F32 { bytemuck::cast(2f32) } else { bytemuck::cast(2f64) };
    Binary::Add.run_in_place(diagonals, Operand::Scalar(two))?;
    Gemm::new().run(x, scratch.view(), next)
}
