//! Newton's iteration on large or complex matrices, with GEMM for its products.

use ferrokern_kernels::linalg::newton::{ColdStartParams, Stopping};

use super::NewtonReport;
use super::aligned::{Aligned, is_aligned};
use super::judging::Judge;
use crate::linalg::launch::{batches, launch_blocks};
use crate::{Binary, Field, Gemm, Operand, Result, View, ViewMut};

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
    let (own_a, mut own_x) = (Aligned::copy_of(a)?, Aligned::like(a)?);
    iterate_in_place(own_a.view()?, start, own_x.view_mut()?, stopping, report)?;
    x.copy_from(own_x.view()?)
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
    let mut previous = previous.view_mut()?;
    let unjudged = stopping.first_judged();
    let mut turns = [x.view_mut(), previous.view_mut()];
    turns.rotate_left(unjudged as usize % 2);
    begin(a, start, turns[0].view_mut())?;
    for _ in 0..unjudged {
        let [current, next] = &mut turns;
        step_unjudged(a, current.view(), &mut residuals, next.view_mut())?;
        turns.reverse();
    }

    let judge = Judge::new((device, report), Some(matrices), &residuals, stopping)?;
    let mut residuals = residuals.view_mut()?;
    for step in unjudged..=stopping.steps {
        Gemm::new().run(a, x.view(), residuals.view_mut())?;
        // SAFETY: all of it outlives the judge.
        if unsafe { judge.ends_at::<T>(step, step == unjudged) }? {
            break;
        }
        previous.copy_from(&x)?;
        Gemm::new().beta(T::UNITY).run(previous.view(), residuals.view(), x.view_mut())?;
    }
    // SAFETY: as above, and every record has been written.
    unsafe { judge.confirm::<T>() }
}

/// Sets `x` to the `start`, or else to the cold one.
pub fn begin<T: Field>(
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
    Gemm::new().alpha(T::MINUS_ONE).run(a, x, scratch.view_mut()?)?;
    Binary::Add.run_in_place(scratch.view_mut()?.diagonal()?, Operand::Scalar(T::TWO))?;
    Gemm::new().run(x, scratch.view()?, next)
}
