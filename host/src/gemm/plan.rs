//! Chooses a kernel, the operands to repack for it and a split of k, by a model of the cycles that
//! the busiest multiprocessor spends. It is a pure function of the product and the card.

use std::fmt::{self, Display};

use ferrokern_kernels::gemm::{FEW_JOBS, Fetch, GemmParams, GemmSpec, WarpSpecializedParams};
use ferrokern_kernels::kernel::{Params, Variant};

use super::Product;
use crate::device::Card;
use crate::memo::Memo;

/// Filling the pipeline and writing the tile, which other resident blocks can hide.
const CYCLES_PER_BLOCK: f64 = 4000.0;
/// Writing the tile, in a block that has already loaded for its next job.
const CYCLES_PER_PERSISTENT_JOB: f64 = 1500.0;
/// A launch for a split-K reduction or a repacking.
const CYCLES_PER_LAUNCH: f64 = 5000.0;
/// Partial products are written to L2 and read back, at this share of the peak bandwidth of memory.
const PARTIALS_SHARE: f64 = 0.4725;
/// A repacked operand is read from memory and written back.
const REPACKING_SHARE: f64 = 0.3545;
/// A repacking that transposes goes through shared memory.
const TURNING_SLOWDOWN: f64 = 1.05;
/// What a product can draw from memory.
const READING_SHARE: f64 = 0.886;
/// Of the arithmetic and the wait for memory, the shorter hides behind the longer but for this much.
const UNHIDDEN_SHARE: f64 = 0.1;
/// What one multiprocessor can draw from L2.
const TILE_BYTES_PER_CYCLE: f64 = 40.0;
/// Copies of single elements at run-time strides take instructions from the arithmetic.
const ANY_STRIDES_SLOWDOWN: f64 = 1.15;
/// Rows of C that are not contiguous are written element by element, a sector each.
const SCATTERED_ELEMENTS_PER_CYCLE: f64 = 0.5;

/// Older drivers cannot compile a `wgmma` of `i8` with `u8`.
const CUDA_WITH_MIXED_WARPGROUPS: (u32, u32) = (12, 4);

#[derive(Clone, Copy)]
pub enum Kernel {
    /// A grid that covers the jobs.
    Covering(&'static Variant<GemmParams>),
    /// A grid that fills the card, and works through them.
    WarpSpecialized(&'static Variant<WarpSpecializedParams>),
}

#[derive(Clone, Copy)]
pub struct GemmPlan {
    pub kernel: Kernel,
    pub spec: &'static GemmSpec,
    /// Whether it computes Cᵀ = Bᵀ·Aᵀ. All below is about the product that it computes.
    pub is_transposed: bool,
    /// Whether A and B are first copied into the layout that the kernel fetches.
    pub repacks: [bool; 2],
    pub tiles: [u64; 2],
    pub splits: u64,
    pub split_depth: u64,
    pub jobs: u64,
}

pub fn plan(card: &Card, product: &Product) -> Option<GemmPlan> {
    static KNOWN: Memo<(Card, Product), Option<GemmPlan>> = Memo::new();
    KNOWN.get((*card, product.outline()), |(card, outline)| {
        card.search(|card| search(card, outline))
    })
}

fn search(card: &Card, product: &Product) -> Option<GemmPlan> {
    let mut plans = Vec::new();
    for is_transposed in [false, true] {
        let product = if is_transposed { product.transposed() } else { *product };
        let bytes: f64 = (0..2).map(|side| product.operand(side).bytes()).sum();
        let memory_cycles = card.memory_cycles(bytes) / READING_SHARE;
        let planner = Planner { card, product: &product, is_transposed, memory_cycles };
        for variant in card.candidates::<GemmParams>() {
            plans.extend(planner.splits(Kernel::Covering(variant), variant, &variant.spec));
        }
        for variant in card.candidates::<WarpSpecializedParams>() {
            let spec = &variant.spec.common;
            plans.extend(planner.splits(Kernel::WarpSpecialized(variant), variant, spec));
        }
    }
    let mut plans = plans.concat();
    plans.sort_by(|a, b| a.0.total_cmp(&b.0));
    plans.get(card.plan_rank).map(|&(_, plan)| plan)
}

struct Planner<'a> {
    card: &'a Card,
    product: &'a Product,
    is_transposed: bool,
    /// The time to read A and B once.
    memory_cycles: f64,
}

impl Planner<'_> {
    fn splits<P: Params>(
        &self,
        kernel: Kernel,
        variant: &Variant<P>,
        spec: &'static GemmSpec,
    ) -> Option<Vec<(f64, GemmPlan)>> {
        let repacks = self
            .repacks_if_legal(kernel, spec)
            .filter(|_| variant.cluster <= self.card.multiprocessors)?;
        let ([m, n, k], [tile_m, tile_n, tile_k]) = (self.product.sizes, spec.tile.map(u64::from));
        let tiles = [m.div_ceil(tile_m), n.div_ceil(tile_n)];
        let unsplit = self.product.matrices() * tiles[0] * tiles[1];
        if matches!(kernel, Kernel::WarpSpecialized(_)) && unsplit > FEW_JOBS {
            return None;
        }
        let resident = variant.blocks_per_sm.min(self.card.blocks_fitting(spec.shared_bytes));
        let jobs_per_round =
            u64::from(self.card.multiprocessors / variant.cluster * spec.jobs_per_block);

        let rounds = 0..=if self.product.may_use_scratch { u64::from(resident) } else { 0 };
        let mut depths: Vec<_> = rounds
            .map(|rounds| (rounds * jobs_per_round / unsplit).max(1))
            .map(|wanted| k.div_ceil(wanted).max(1).next_multiple_of(tile_k))
            .collect();
        depths.dedup();
        let plans = depths.into_iter().map(|split_depth| {
            let splits = k.div_ceil(split_depth).max(1);
            let (is_transposed, jobs) = (self.is_transposed, unsplit * splits);
            let plan =
                GemmPlan { kernel, spec, is_transposed, repacks, tiles, splits, split_depth, jobs };
            let in_kernel =
                self.kernel_cycles(&plan, jobs.div_ceil(jobs_per_round), resident, variant.cluster);
            let in_memory = self.memory_cycles;
            let overlapped = in_kernel.max(in_memory) + UNHIDDEN_SHARE * in_kernel.min(in_memory);
            (overlapped + self.other_cycles(&plan), plan)
        });
        Some(plans.collect())
    }

    /// Which operands the kernel needs repacked, or `None` if it cannot take the product.
    fn repacks_if_legal(&self, kernel: Kernel, spec: &GemmSpec) -> Option<[bool; 2]> {
        let (product, uses_tma) = (self.product, matches!(kernel, Kernel::WarpSpecialized(_)));
        let [a, b, c] = product.dtypes;
        let is_legal = spec.dtypes == [a, b, product.sum_dtype()]
            && (c == a || c == spec.dtypes[2])
            && spec.shared_bytes <= self.card.shared_bytes
            && (0..2).all(|side| product.sizes[side] <= spec.most_extents[side])
            && (!uses_tma || product.is_one_stack())
            && (!uses_tma || a == b || self.card.cuda_version >= CUDA_WITH_MIXED_WARPGROUPS);
        if !is_legal {
            return None;
        }
        let repacks = [0, 1].map(|side| match spec.fetches[side] {
            Fetch::Vectors(major) if uses_tma => product.operand(side).tensor(major).is_none(),
            fetch => product.sizes[2] > 0 && !product.operand(side).suits(fetch),
        });
        (product.may_use_scratch || repacks == [false; 2]).then_some(repacks)
    }

    /// The time of a multiprocessor that gets `blocks`, of which `resident` fit on it at once.
    fn kernel_cycles(&self, plan: &GemmPlan, blocks: u64, resident: u32, cluster: u32) -> f64 {
        let (spec, blocks, resident) = (plan.spec, blocks as f64, f64::from(resident));
        let (tile, jobs) =
            (spec.tile.map(f64::from), f64::from(spec.jobs_per_block) / f64::from(cluster));
        let [rows, columns] = [0, 1].map(|side| tile[side].min(self.product.sizes[side] as f64));
        let slowdown =
            if spec.fetches.contains(&Fetch::AnyStrides) { ANY_STRIDES_SLOWDOWN } else { 1.0 };
        let rate = spec.rate.min(self.card.rates.multiply_adds(spec.dtypes[0]));
        let arithmetic = tile[0] * tile[1] / f64::from(rate) * slowdown;
        let lines = match plan.kernel {
            // A vector stays in L1.
            Kernel::Covering(_) => rows + if columns > 1.0 { columns } else { 0.0 },
            // TMA takes twice as long over a line that does not exist.
            Kernel::WarpSpecialized(_) => 2.0 * (tile[0] + tile[1]) - rows - columns,
        };
        let traffic = lines * spec.dtypes[0].size() as f64 / TILE_BYTES_PER_CYCLE;
        let is_scattered = plan.splits == 1 && self.product.c.strides.column != 1 && columns > 1.0;
        let scatter =
            if is_scattered { rows * columns / SCATTERED_ELEMENTS_PER_CYCLE } else { 0.0 };
        let per_block = jobs * (arithmetic.max(traffic) * plan.split_depth as f64 + scatter);
        match plan.kernel {
            Kernel::WarpSpecialized(_) => {
                CYCLES_PER_BLOCK + blocks * (per_block + CYCLES_PER_PERSISTENT_JOB)
            }
            // A multiprocessor with few warps cannot hide its latencies.
            Kernel::Covering(_) => {
                let waits = if spec.is_pipelined { 1.0 } else { plan.split_depth as f64 / tile[2] };
                blocks.max(0.5 + resident / 4.0) * per_block
                    + (blocks / resident).ceil() * waits * CYCLES_PER_BLOCK
            }
        }
    }

    fn other_cycles(&self, plan: &GemmPlan) -> f64 {
        let (product, [m, n, _]) = (self.product, self.product.sizes);
        let repacking = (0..2).filter(|&side| plan.repacks[side]).map(|side| {
            let operand = product.operand(side);
            let turns =
                plan.spec.fetches[side].major().is_some_and(|major| !operand.is_contiguous(major));
            CYCLES_PER_LAUNCH
                + self.card.memory_cycles(operand.bytes()) / REPACKING_SHARE
                    * if turns { TURNING_SLOWDOWN } else { 1.0 }
        });
        let partials = plan.splits as f64 * (product.matrices() * m * n) as f64;
        let reduction = CYCLES_PER_LAUNCH
            + self.card.memory_cycles(partials * product.sum_dtype().size() as f64)
                / PARTIALS_SHARE;
        repacking.sum::<f64>() + if plan.splits > 1 { reduction } else { 0.0 }
    }
}

impl Display for GemmPlan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = match self.kernel {
            Kernel::Covering(variant) => variant.name,
            Kernel::WarpSpecialized(variant) => variant.name,
        };
        let [rows, columns, _] = self.spec.tile;
        write!(f, "{name} on {} tiles of {rows}x{columns}", self.jobs / self.splits)?;
        if self.is_transposed {
            write!(f, " of the transposed product")?;
        }
        if self.splits > 1 {
            write!(f, ", with k split {} ways", self.splits)?;
        }
        let names = if self.is_transposed { ["B", "A"] } else { ["A", "B"] };
        (0..2)
            .filter(|&side| self.repacks[side])
            .try_for_each(|side| write!(f, ", {} repacked", names[side]))
    }
}
