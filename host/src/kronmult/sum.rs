//! The last pass for items that all add into one output, which keeps the sum in registers.

use ferrokern_kernels::arch::WARP_SIZE;
use ferrokern_kernels::index::WideDivisor;
use ferrokern_kernels::kernel::Variant;
use ferrokern_kernels::kronmult::{SumPassParams, SumPassSpec};

use super::model::{H100, Model};
use super::problem::FactorShape;
use super::schedule::Task;
use super::stage::Launch;
use crate::Result;
use crate::cost::overlapped;
use crate::device::{Card, Grid};

/// How many times over the blocks may fill the card.
const MOST_WAVES: usize = 4;

#[derive(Clone, Copy)]
pub struct Tiling {
    pub variant: &'static Variant<SumPassParams>,
    /// Into how many splits it divides the items.
    pub splits: usize,
}

/// The best tiling and the cycles it takes, if any candidate can do a `task` that has no outer axis.
pub fn best(card: &Card, task: &Task) -> Option<(f64, Tiling)> {
    let sides = task.factors.iter().map(|factor| factor.rows.max(factor.columns));
    let is_pair = task.factors.len() == 2 && task.factors.iter().all(FactorShape::is_dense);
    let side = sides.max().filter(|_| is_pair)?;
    let variant = card.least_candidate(|spec: &SumPassSpec| {
        (spec.dtype == task.dtype && spec.size as usize >= side).then_some(spec.size)
    })?;
    let places = (card.multiprocessors * resident(card, variant)) as usize;
    let costed = |halves: usize| {
        let wanted = (halves * places / 2 / tiles(variant, task.inner)).max(1);
        let tiling = Tiling { variant, splits: task.items.div_ceil(task.items.div_ceil(wanted)) };
        (cycles(card, &H100, task, &tiling) * card.scatter(("sum", tiling.splits)), tiling)
    };
    (0..=2 * MOST_WAVES).map(costed).min_by(|a, b| a.0.total_cmp(&b.0))
}

/// As for the other passes, the busiest unit, the latency of a block and the bandwidth of memory add as a norm.
pub fn cycles(
    card: &Card,
    model: &Model,
    task: &Task,
    &Tiling { variant, splits }: &Tiling,
) -> f64 {
    let (size, element) = (f64::from(variant.spec.size), task.dtype.size() as f64);
    let (items, turns) = (task.items.div_ceil(splits) as f64, task.factors[0].columns as f64);
    let blocks = (splits * tiles(variant, task.inner)).div_ceil(card.multiprocessors as usize);
    let strip =
        model.sum_step * size / 4.0 + model.sum_byte * 2.0 * (size / 8.0).ceil() * size * element;
    let turn = model.sum_fetch + f64::from(variant.spec.strips) * strip;
    let busy = blocks as f64 * f64::from(variant.threads / WARP_SIZE) * items * turns * turn;
    let life = model.sum_block + items * (model.sum_item + turns * (model.sum_turn + turn));
    let latency = blocks.div_ceil(resident(card, variant) as usize) as f64 * life;

    let bytes = |side: fn(&FactorShape) -> usize| {
        task.factors.iter().map(side).product::<usize>() as f64 * task.inner as f64 * element
    };
    let (read, written) =
        (task.items as f64 * bytes(|of| of.columns), splits as f64 * bytes(|of| of.rows));
    let memory = card.memory_cycles(model.sum_memory * read + model.update_memory * written);
    let joining = model.join + model.partials * card.memory_cycles(written);
    model.sum_start + overlapped([busy, latency, memory]) + if splits > 1 { joining } else { 0.0 }
}

/// # Safety
/// As for [`Launch::queue`], with an x in scratch memory. The tiling must be the stage's.
pub unsafe fn queue(launch: &Launch, &Tiling { variant, .. }: &Tiling) -> Result<()> {
    let (groups, inner) = (launch.groups(1), launch.stage.inner);
    let tiles = tiles(variant, inner) as u64;
    let params = SumPassParams {
        x: launch.x.vectors.items,
        pitch: (inner + launch.x.padding) as i64,
        inner: inner as u64,
        tiles: WideDivisor::new(tiles),
        factors: [launch.factors[0], launch.factors[1]],
        shapes: [0, 1].map(|at| launch.shapes[at].sides()),
        groups,
        y: launch.y.vectors,
        alpha: launch.alpha,
        beta: launch.beta_of_sum(),
    };
    let grid = Grid::full(variant, groups.splits * tiles, variant.spec.shared_bytes);
    // SAFETY: the caller's contract, and the factors fit the variant.
    unsafe {
        launch.device.launch(variant, grid, &params)?;
        launch.join(groups)
    }
}

fn tiles(variant: &Variant<SumPassParams>, inner: usize) -> usize {
    inner.div_ceil(variant.spec.width as usize)
}

fn resident(card: &Card, variant: &Variant<SumPassParams>) -> u32 {
    card.blocks_resident(variant, variant.spec.shared_bytes)
}
