//! What a warp-specialised grid demands.

use ferrokern_kernels::gemm::WarpSpecializedParams;
use ferrokern_kernels::kernel::Variant;
use ferrokern_kernels::warp::Major;

use super::Demand;
use crate::cost::overlapped;
use crate::device::Card;
use crate::gemm::Product;
use crate::gemm::model::Model;
use crate::gemm::plan::GemmPlan;
use crate::gemm::stack::CACHE_LINE_BYTES;

/// The costs in which consumers that use `wgmma` differ from those that load their operands into registers.
struct Consumers {
    /// How many times longer their arithmetic takes than its rate says.
    slowdown: f64,
    /// A byte that TMA fetches for them.
    fetched_byte: f64,
    /// The most bytes in a line of a box.
    line_bytes: u64,
    /// An element of C in a row of whole runs, in any other row, and in one that is not contiguous.
    elements: [f64; 3],
    /// What their way of writing C adds to a block.
    starting: f64,
    /// The share of its size that C takes besides, if it is written in pieces that straddle sectors.
    ragged_writing: f64,
    /// See [`Demand::unhidden`].
    unhidden: f64,
}

impl Model {
    pub(super) fn persistent(
        &self,
        card: &Card,
        product: &Product,
        plan: &GemmPlan,
        variant: &Variant<WarpSpecializedParams>,
    ) -> Demand {
        let (spec, [rows, columns, stages]) = (&variant.spec.common, Self::extents(product, plan));
        let (tile, cluster) = (spec.tile.map(f64::from), f64::from(variant.cluster));
        let consumers = self.consumers(card, product, plan, variant);
        let lines = [rows, if variant.spec.is_complex { columns / 2.0 } else { columns }];
        let jobs = plan.jobs.div_ceil((card.multiprocessors / variant.cluster).into()) as f64;
        // The share of its stages that a job's steps cover.
        let step = u64::from(variant.spec.step);
        let filled = plan.split_depth.min(product.sizes[2]).next_multiple_of(step) as f64
            / (stages * tile[2]);
        let rate = spec.rate.min(card.rates.multiply_adds(spec.dtypes[0]));
        let arithmetic =
            filled * tile[0] * tile[1] * tile[2] / f64::from(rate) * consumers.slowdown;
        let line_bytes = tile[2] * spec.dtypes[0].size() as f64;
        let wastes = [self.tma_straddled_line, self.tma_straddled_sector];
        let straddling = Self::straddling(product, plan, consumers.line_bytes, wastes);
        let by_words = [0, 1]
            .map(|side| plan.repacks[side].is_none() && plan.kernel.copies_words(product, side));
        let fetching = |side: usize| {
            let (lines, shape) = (lines[side], variant.spec.boxes[side]);
            let line_bytes = line_bytes * if shape.major == Major::Mn { filled } else { 1.0 };
            if by_words[side] {
                self.word_stage + line_bytes * lines * self.word_byte
            } else {
                let (whole, tiles) = (u64::from(plan.tile[side]), plan.tiles[side]);
                let last = (product.sizes[side] - (tiles - 1) * whole) as u32;
                let zeros = shape.fetched(last).saturating_sub(last);
                let missing = f64::from(zeros) / tiles as f64 * self.missing_byte;
                line_bytes * (lines * straddling[side] * consumers.fetched_byte + missing)
            }
        };
        let fetching = fetching(0) + fetching(1);
        let least =
            self.persistent_stage + self.stage_byte * line_bytes * (lines[0] / cluster + lines[1]);
        let stage = overlapped([arithmetic / cluster, fetching / cluster, least]);
        let element = Self::element_of_c(product, plan, 2, consumers.elements);
        let ending = self.persistent_job + tile[0] * tile[1] / cluster * element;
        let job = match variant.blocks_per_sm > 1 && jobs > 1.0 {
            true => stages * stage * self.paired_stage + ending * self.paired_ending,
            false => stages * stage + ending,
        };
        let starting = self.persistent_block
            + consumers.starting
            + if variant.blocks_per_sm == 1 { self.wide_block } else { 0.0 }
            + if by_words == [false; 2] { 0.0 } else { self.word_block }
            + (cluster - 1.0) * self.cluster;
        let reading = if by_words == [false; 2] { self.tma_reading } else { self.word_reading };
        Demand {
            exposed: self.persistent_start,
            busy: starting + jobs * job,
            latency: 0.0,
            waste: Self::waste(product, plan, reading, consumers.ragged_writing),
            unhidden: consumers.unhidden,
        }
    }

    fn consumers(
        &self,
        card: &Card,
        product: &Product,
        plan: &GemmPlan,
        variant: &Variant<WarpSpecializedParams>,
    ) -> Consumers {
        let written = if plan.splits > 1 { &product.into_partials(0) } else { product };
        let size = written.dtypes[2].size() as f64;
        if !variant.spec.common.stages_result {
            return Consumers {
                slowdown: self.persistent_rate,
                fetched_byte: self.padded_byte,
                line_bytes: u64::MAX,
                elements: [
                    size * self.unstaged_byte,
                    size * self.ragged_byte,
                    self.unstaged_scattered,
                ],
                starting: 0.0,
                ragged_writing: self.ragged_writing,
                unhidden: self.persistent_unhidden,
            };
        }
        let blocks = (plan.jobs * u64::from(variant.cluster)) as f64;
        let crowding = (blocks / f64::from(card.multiprocessors)).min(1.0);
        let plain_element = size * self.plain_byte + self.plain_row / f64::from(plan.tile[1]);
        let (element, starting, ragged_writing) = match written.may_stage_result() {
            true => (size * self.staged_byte, 0.0, self.ragged_writing),
            false => (plain_element, self.plain_block, self.plain_writing),
        };
        Consumers {
            slowdown: self.wgmma_rate,
            fetched_byte: self.tma_byte + crowding * self.crowded_byte,
            line_bytes: CACHE_LINE_BYTES,
            elements: [element, element, self.staged_scattered],
            starting,
            ragged_writing,
            unhidden: self.wgmma_unhidden,
        }
    }
}
