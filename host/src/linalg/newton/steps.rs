//! Newton's iteration in strips, with several blocks for a member.

use ferrokern_kernels::arch::WARP_SIZE;
use ferrokern_kernels::index::NarrowDivisor;
use ferrokern_kernels::linalg::newton::{
    JudgeStepParams, PackParams, PackedBatches, Squares, StepParams, Stopping,
};
use ferrokern_kernels::scalar::VECTOR_BYTES;

use super::NewtonReport;
use super::judging::Judge;
use super::products::begin;
use super::step_plan::{MOST_TASKS, StepPlan};
use crate::device::{Buffer, Card, Grid};
use crate::linalg::launch::{batches, launch_threads};
use crate::{Field, Result, View, ViewMut};

/// Queues the iteration into `x`, and fills the `report`. All batches have the shape of the `plan`.
pub fn iterate<T: Field>(
    plan: StepPlan,
    (a, start): (View<'_, T>, Option<View<'_, T>>),
    mut x: ViewMut<'_, T>,
    stopping: Stopping,
    report: &NewtonReport,
) -> Result<()> {
    let (device, StepPlan { variant, packing, members, .. }) = (a.device(), plan);
    let bytes = plan.batch_bytes();
    let [negated_a, even, odd] = [(); 3].map(|()| Buffer::new(device, bytes));
    let (negated_a, iterates) = (negated_a?, [even?, odd?]);
    let counters = Buffer::new(device, (members as usize + 1) * PackedBatches::COUNTER_BYTES)?;
    let squares =
        Buffer::new(device, 2 * (plan.tasks() * packing.down) as usize * size_of::<Squares>())?;
    let packed = PackedBatches {
        packing,
        members,
        negated_a: negated_a.address(),
        iterates: iterates.each_ref().map(Buffer::address),
        counters: counters.address(),
    };
    if start.is_none() {
        begin(a, None, x.view_mut())?;
    }
    // SAFETY: the packed batches are live and of this shape.
    unsafe { pack(packed, [a, start.unwrap_or(x.view())], None) }?;

    let is_one_launch =
        !stopping.early && u64::from(plan.tasks()) * (u64::from(stopping.steps) + 1) <= MOST_TASKS;
    let grid = grid(device.card(), &plan, is_one_launch && stopping.steps > 0);
    // Once the steps are over, the residuals that are in doubt are measured again in the place of A.
    let scratch = (packed.negated_a, packing.n.into());
    let judge = Judge::in_scratch((device, report), batches([a, x.view()]), scratch, stopping);
    for first in 0..=stopping.steps {
        let last = if is_one_launch { stopping.steps } else { first };
        let params = StepParams {
            packed,
            strips: NarrowDivisor::new(plan.strips()),
            members: NarrowDivisor::new(members),
            steps: [first, last],
            stopping,
            reports: report.address(),
            squares: squares.address(),
        };
        // SAFETY: all buffers are live and as large as the plan needs, only the first launch uses the counters, and a
        // report is written before it is read.
        unsafe { device.launch(variant, grid, &params) }?;
        if last >= stopping.first_judged() {
            let threads = u64::from(members) * u64::from(WARP_SIZE);
            // SAFETY: the same, and the steps have left their squares.
            unsafe { launch_threads::<_, T>(device, threads, &JudgeStepParams(params)) }?;
            if judge.is_over(last)? {
                break;
            }
        }
    }
    // SAFETY: every report has been written, X is borrowed exclusively, and a packed matrix is no smaller than a dense one.
    unsafe {
        pack(packed, [a, x.view()], Some(report))?;
        judge.confirm::<T>()
    }
}

/// Packs A and X, or with a `report` unpacks X.
///
/// # Safety
/// The `packed` batches must be live and of their shape. To unpack, X must be borrowed exclusively, and the report written.
unsafe fn pack<T: Field>(
    packed: PackedBatches,
    [a, x]: [View<'_, T>; 2],
    report: Option<&NewtonReport>,
) -> Result<()> {
    let params = PackParams {
        matrices: batches([a, x]),
        packed,
        down: NarrowDivisor::new(packed.packing.down),
        across: NarrowDivisor::new(packed.packing.across),
        reports: report.map_or(0, NewtonReport::address),
    };
    let warps = u64::from(packed.members) * packed.packing.tiles();
    // SAFETY: the caller's contract.
    unsafe { launch_threads::<_, T>(a.device(), warps * u64::from(WARP_SIZE), &params) }
}

/// The launch for one step, or for `several`.
fn grid(card: &Card, plan: &StepPlan, several: bool) -> Grid {
    let places = if several { card.multiprocessors * plan.resident } else { u32::MAX };
    let blocks = plan.tasks().min(places);
    // The blocks of a dependent launch go wherever room comes free first, and would pile up there. Shared memory keeps
    // a multiprocessor from taking more than its share of a few.
    let spreading = match blocks.div_ceil(card.multiprocessors) {
        share @ 1..=4 => card.shared_bytes_for(share + 1) + VECTOR_BYTES as u32,
        _ => 0,
    };
    let shared_bytes = plan.variant.spec.shared_bytes(plan.packing).max(spreading);
    Grid { blocks: blocks.into(), threads: plan.packing.down * WARP_SIZE, shared_bytes }
}
