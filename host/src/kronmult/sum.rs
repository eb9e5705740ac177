//! The last pass for items that all add into one output, which keeps the sum in registers.

use ferrokern_kernels::arch::WARP_SIZE;
use ferrokern_kernels::index::WideDivisor;
use ferrokern_kernels::kernel::Variant;
use ferrokern_kernels::kronmult::{SumLayout, SumPassParams, SumPassSpec};

use super::model::{H100, Model};
use super::problem::FactorShape;
use super::schedule::Task;
use super::stage::Launch;
use crate::Result;
use crate::cost::overlapped;
use crate::device::{Card, Grid, SECTOR_BYTES};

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
    let variants = [false, true].into_iter().filter_map(|in_bands| {
        card.least_candidate(|spec: &SumPassSpec| {
            let suits = spec.dtype == task.dtype && (spec.layout == SumLayout::Bands) == in_bands;
            (suits && spec.size as usize >= side).then_some(spec.size)
        })
    });
    let costed = |(variant, quarters): (&'static Variant<SumPassParams>, usize)| {
        let places = (card.multiprocessors * resident(card, variant)) as usize;
        let wanted = (quarters * places / 4 / tiles(variant, task.inner)).max(1);
        let tiling = Tiling { variant, splits: task.items.div_ceil(task.items.div_ceil(wanted)) };
        let scatter = card.scatter(variant.name) * card.scatter(("sum", tiling.splits));
        (cycles(card, &H100, task, &tiling) * scatter, tiling)
    };
    (variants.filter(|variant| resident(card, variant) > 0))
        .flat_map(|variant| (0..=4 * MOST_WAVES).map(move |quarters| (variant, quarters)))
        .map(costed)
        .min_by(|a, b| a.0.total_cmp(&b.0))
}

/// What a pass asks of the busiest multiprocessor, and of memory.
struct Demand {
    blocks: f64,
    /// How many times over those fill it.
    waves: f64,
    /// The warps and the items of a block.
    warps: f64,
    items: f64,
    /// Bytes.
    read: f64,
    written: f64,
}

pub fn cycles(
    card: &Card,
    model: &Model,
    task: &Task,
    &Tiling { variant, splits }: &Tiling,
) -> f64 {
    let blocks = (splits * tiles(variant, task.inner)).div_ceil(card.multiprocessors as usize);
    let bytes = |side: fn(&FactorShape) -> usize| {
        let rows: usize = task.factors.iter().map(side).product();
        rows as f64 * task.inner as f64 * task.dtype.size() as f64
    };
    let demand = Demand {
        blocks: blocks as f64,
        waves: blocks.div_ceil(resident(card, variant) as usize) as f64,
        warps: (variant.threads / WARP_SIZE).into(),
        items: task.items.div_ceil(splits) as f64,
        read: task.items as f64 * bytes(|of| of.columns),
        written: splits as f64 * bytes(|of| of.rows),
    };
    let pass = match variant.spec.layout {
        SumLayout::Strips(strips) => demand.in_strips(card, model, task, &variant.spec, strips),
        SumLayout::Bands => demand.in_bands(card, model, task, &variant.spec),
    };
    let joining = model.join + model.partials * card.memory_cycles(demand.written);
    pass + if splits > 1 { joining } else { 0.0 }
}

impl Demand {
    /// As for the other passes, the busiest unit, the latency of a block and the bandwidth of memory add as a norm.
    fn in_strips(
        &self,
        card: &Card,
        model: &Model,
        task: &Task,
        spec: &SumPassSpec,
        strips: u32,
    ) -> f64 {
        let (size, element) = (f64::from(spec.size), task.dtype.size() as f64);
        let turns = task.factors[0].columns as f64;
        let strip = model.sum_step * (size / 4.0).ceil()
            + model.sum_byte * 2.0 * (size / 8.0).ceil() * size * element;
        let turn = model.sum_fetch + f64::from(strips) * strip;
        let busy = self.blocks * self.warps * self.items * turns * turn;
        let life =
            model.sum_block + self.items * (model.sum_item + turns * (model.sum_turn + turn));
        let bytes = model.sum_memory * self.read + model.update_memory * self.written;
        model.sum_start + overlapped([busy, self.waves * life, card.memory_cycles(bytes)])
    }

    /// The warps of a block meet after every turn, so its waits add to its work.
    fn in_bands(&self, card: &Card, model: &Model, task: &Task, spec: &SumPassSpec) -> f64 {
        let [[rows, columns], [rows_within, depth]] = [0, 1].map(|at| task.factors[at].sides());
        let (turns, steps) = (f64::from(columns.div_ceil(8)), spec.size / 4);
        let instructions = columns.div_ceil(4) * (2 * steps - u32::from(depth <= spec.size - 4));
        let moves = |len: u32| f64::from(len * spec.width) / f64::from(WARP_SIZE);
        let warp = model.bands_step * f64::from(instructions) + model.bands_turn * turns;
        let item = self.warps * warp + model.bands_fetch * moves(columns * depth);
        let busy = self.items * item + model.bands_update * moves(rows * rows_within);
        let waits = model.bands_block + self.items * turns * model.bands_wait;

        let sectors = f64::from(spec.width * task.dtype.size() as u32) / f64::from(SECTOR_BYTES);
        let bytes = (model.bands_memory * self.read + model.bands_update_memory * self.written)
            * (1.0 + model.bands_straddling / sectors);
        let work = self.blocks * busy + self.waves * waits;
        model.bands_start + overlapped([work, card.memory_cycles(bytes)])
    }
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
