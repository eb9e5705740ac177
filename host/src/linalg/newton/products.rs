//! Newton's iteration on matrices that do not fit on chip, with GEMM for its products.

use ferrokern_kernels::index::Strides;
use ferrokern_kernels::linalg::newton::{
    ColdStartParams, ConfirmParams, Iterates, JudgeParams, RemeasureParams, Stopping,
};
use ferrokern_kernels::scalar::VECTOR_BYTES;

use super::{NewtonReport, OPERATION};
use crate::linalg::launch::{batches, launch_blocks, launch_threads};
use crate::linalg::shapes::joined;
use crate::{Array, Binary, Field, Gemm, Operand, Result, View, ViewMut};

/// How often the host asks whether every member has stopped.
const STEPS_BETWEEN_CHECKS: u32 = 4;

/// From this many steps on, aligned rows repay the copies that make them.
const LEAST_STEPS_ALIGNED: u32 = 2;

/// Queues the iteration into `x`, and fills the `report`. All batches have one shape, and are not empty.
pub fn iterate<T: Field>(
    a: View<'_, T>,
    start: Option<View<'_, T>>,
    mut x: ViewMut<'_, T>,
    stopping: Stopping,
    report: &NewtonReport,
) -> Result<()> {
    if stopping.steps < LEAST_STEPS_ALIGNED || (is_aligned(a) && is_aligned(x.view())) {
        return iterate_in_place(a, start, x, stopping, report);
    }
    let (mut own_a, mut own_x) = (Aligned::like(a)?, Aligned::like(a)?);
    own_a.matrices()?.copy_from(a)?;
    iterate_in_place(own_a.matrices()?.view(), start, own_x.matrices()?, stopping, report)?;
    x.copy_from(own_x.matrices()?.view())
}

/// Square matrices whose rows start on vectors, which GEMM's fastest kernels need.
struct Aligned<T: Field>(Array<T>);

impl<T: Field> Aligned<T> {
    /// Room for a batch of the shape of `a`, with zeros after each row.
    fn like(a: View<'_, T>) -> Result<Self> {
        let (batch, [n, _], _) = a.layout().matrices();
        let shape = joined(batch.shape(), [n, n.next_multiple_of(VECTOR_BYTES / size_of::<T>())]);
        let mut padded = Array::unwritten(a.device(), OPERATION, &shape)?;
        padded.view_mut().slice(shape.len() - 1, n..)?.fill(T::default())?;
        Ok(Self(padded))
    }

    fn matrices(&mut self) -> Result<ViewMut<'_, T>> {
        let (batch, [n, _], _) = self.0.layout().matrices();
        self.0.view_mut().slice(batch.shape().len() + 1, ..n)
    }
}

/// Whether the rows or the columns of all `matrices` are contiguous, and start on vectors.
fn is_aligned<T: Field>(matrices: View<'_, T>) -> bool {
    let lanes = (VECTOR_BYTES / size_of::<T>()) as isize;
    let (batch, _, Strides { row, column }) = matrices.layout().matrices();
    let pitch = (row * column) as isize;
    matrices.address().is_multiple_of(VECTOR_BYTES as u64)
        && (row == 1 || column == 1)
        && batch.strides().iter().chain([&pitch]).all(|stride| stride % lanes == 0)
}

fn iterate_in_place<T: Field>(
    a: View<'_, T>,
    start: Option<View<'_, T>>,
    mut x: ViewMut<'_, T>,
    stopping: Stopping,
    report: &NewtonReport,
) -> Result<()> {
    let (device, matrices) = (a.device(), batches([a, x.view()]));
    let (mut residuals, mut previous) = (Aligned::like(a)?, Aligned::like(a)?);
    let mut previous = previous.matrices()?;
    // Of a fixed number of steps, only the last two residuals bear on the report.
    let unjudged = if stopping.early { 0 } else { stopping.steps.saturating_sub(1) };
    let mut turns = [x.view_mut(), previous.view_mut()];
    turns.rotate_left(unjudged as usize % 2);
    begin(a, start, turns[0].view_mut())?;
    for _ in 0..unjudged {
        let [current, next] = &mut turns;
        step_unjudged(a, current.view(), &mut residuals, next.view_mut())?;
        turns.reverse();
    }

    let mut residuals = residuals.matrices()?;
    let iterates = Iterates {
        matrices,
        residuals: residuals.address(),
        pitch: residuals.layout().matrices().2.row as u64,
        reports: report.address(),
        stopping,
    };
    for step in unjudged..=stopping.steps {
        Gemm::new().run(a, x.view(), residuals.view_mut())?;
        let judge = JudgeParams { iterates, step, is_first: step == unjudged };
        // SAFETY: the residuals are of this order and pitch, with a record for each.
        unsafe { launch_blocks::<_, T>(device, matrices.len, &judge) }?;
        // A graph cannot ask. It takes all steps, which leave a member that has stopped as it is.
        let asks =
            stopping.early && step.is_multiple_of(STEPS_BETWEEN_CHECKS) && !device.is_captured();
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

fn begin<T: Field>(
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
/// next step makes up for.
fn step_unjudged<T: Field>(
    a: View<'_, T>,
    x: View<'_, T>,
    scratch: &mut Aligned<T>,
    next: ViewMut<'_, T>,
) -> Result<()> {
    Gemm::new().alpha(T::MINUS_ONE).run(a, x, scratch.matrices()?)?;
    Binary::Add.run_in_place(scratch.matrices()?.diagonal()?, Operand::Scalar(T::TWO))?;
    Gemm::new().run(x, scratch.matrices()?.view(), next)
}
