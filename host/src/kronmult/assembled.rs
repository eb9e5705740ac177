//! Plans and launches the kernel that gives each item of a sum to a warp.

use ferrokern_kernels::arch::WARP_SIZE;
use ferrokern_kernels::gemm::Matrices;
use ferrokern_kernels::kernel::Variant;
use ferrokern_kernels::kronmult::{AssembledParams, AssembledSpec};

use super::grouping::Sharing;
use super::model::{H100, Model};
use super::problem::FactorShape;
use super::schedule::Task;
use super::stage::Launch;
use crate::Result;
use crate::cost::overlapped;
use crate::device::{Card, Grid};

pub type Kernel = &'static Variant<AssembledParams>;

/// The kernel and the cycles it takes, if a candidate can do the task.
pub fn best(card: &Card, task: &Task) -> Option<(f64, Kernel)> {
    let kernel = card.least_candidate(|spec: &AssembledSpec| {
        let fits =
            |of: &FactorShape| of.is_dense() && of.rows.max(of.columns) <= spec.size as usize;
        let suits = task.factors.len() == 2 * spec.factors && task.factors.iter().all(fits);
        (spec.dtype == task.dtype && task.sums && task.outer * task.inner == 1 && suits)
            .then_some(0)
    })?;
    // If it is forced, it must also beat two passes of other kernels.
    let weight = if card.forces::<AssembledParams>() { 0.0 } else { 1.0 };
    Some((cycles(card, &H100, task, kernel) * weight, kernel))
}

pub fn cycles(card: &Card, model: &Model, task: &Task, kernel: Kernel) -> f64 {
    let turns = task.items.div_ceil(splits(card, kernel, false)) as f64;
    let own = task.factors.iter().filter(|factor| !factor.is_common);
    let len = own.map(|factor| factor.rows * factor.columns).sum::<usize>()
        + task.factors.iter().map(|factor| factor.columns).product::<usize>();
    let memory = card.memory_cycles(task.items as f64 * (len * task.dtype.size()) as f64);
    let turn =
        if kernel.spec.factors == 1 { model.assembled_turn } else { model.assembled_paired_turn };
    model.assembled_start + overlapped([turns * turn, model.assembled_memory * memory])
}

/// As many splits as run at once. One that has the only output takes a whole block.
pub fn splits(card: &Card, kernel: Kernel, has_one_output: bool) -> usize {
    let blocks = card.multiprocessors * card.blocks_resident(kernel, kernel.spec.shared_bytes);
    (blocks * if has_one_output { 1 } else { kernel.threads / WARP_SIZE }) as usize
}

/// # Safety
/// As for [`Launch::queue`], and the kernel must be the stage's.
pub unsafe fn queue(launch: &Launch, kernel: Kernel) -> Result<()> {
    let (warps, count) = (u64::from(kernel.threads / WARP_SIZE), kernel.spec.factors);
    let has_one_output = launch.summation.is_some_and(|of| of.sharing == Sharing::All);
    let groups = launch.groups(if has_one_output { warps } else { 1 });
    let (mut factors, mut shapes) = ([[Matrices::default(); 2]; 2], [[[1; 2]; 2]; 2]);
    for (position, (&factor, shape)) in launch.factors.iter().zip(launch.shapes).enumerate() {
        factors[position / count][position % count] = factor;
        shapes[position / count][position % count] = shape.sides();
    }
    let (x, y) = (launch.x.vectors, launch.y.vectors);
    let params =
        AssembledParams { x, y, alpha: launch.alpha, beta: launch.beta, groups, factors, shapes };
    let blocks = if has_one_output { groups.splits } else { groups.splits.div_ceil(warps) };
    // SAFETY: the caller's contract, and the factors fit the kernel.
    unsafe {
        launch.device.launch(
            kernel,
            Grid::full(kernel, blocks, kernel.spec.shared_bytes),
            &params,
        )?;
        launch.join(groups)
    }
}
