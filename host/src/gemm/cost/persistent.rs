//! What a warp-specialised grid demands.

use ferrokern_kernels::gemm::{MOST_PLAIN_WIDTH, WarpSpecializedParams};
use ferrokern_kernels::kernel::Variant;

use super::Demand;
use crate::cost::overlapped;
use crate::device::Card;
use crate::gemm::Product;
use crate::gemm::model::Model;
use crate::gemm::plan::GemmPlan;
use crate::gemm::stack::CACHE_LINE_BYTES;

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
        let crowding = (plan.jobs as f64 * cluster / f64::from(card.multiprocessors)).min(1.0);
        let [slowdown, tma_byte, scattered, unhidden] = match spec.stages_result {
            true => {
                let byte = self.tma_byte + crowding * self.crowded_byte;
                [self.wgmma_rate, byte, self.staged_scattered, self.wgmma_unhidden]
            }
            false => [
                self.persistent_rate,
                self.padded_byte,
                self.unstaged_scattered,
                self.persistent_unhidden,
            ],
        };
        let lines = [rows, if variant.spec.is_complex { columns / 2.0 } else { columns }];
        let jobs = plan.jobs.div_ceil((card.multiprocessors / variant.cluster).into()) as f64;
        let rate = spec.rate.min(card.rates.multiply_adds(spec.dtypes[0]));
        let arithmetic = tile[0] * tile[1] * tile[2] / f64::from(rate) * slowdown;
        let line_bytes = tile[2] * spec.dtypes[0].size() as f64;
        let most = if spec.stages_result { CACHE_LINE_BYTES } else { u64::MAX };
        let wastes = [self.tma_straddled_line, self.tma_straddled_sector];
        let straddling = Self::straddling(product, plan, most, wastes);
        let by_words = [0, 1]
            .map(|side| plan.repacks[side].is_none() && plan.kernel.copies_words(product, side));
        let fetching = |side: usize| {
            let lines = lines[side];
            if by_words[side] {
                self.word_stage + line_bytes * lines * self.word_byte
            } else {
                let (whole, tiles) = (u64::from(plan.tile[side]), plan.tiles[side]);
                let last = (product.sizes[side] - (tiles - 1) * whole) as u32;
                let zeros = variant.spec.boxes[side].fetched(last).saturating_sub(last);
                let missing = f64::from(zeros) / tiles as f64 * self.missing_byte;
                line_bytes * (lines * straddling[side] * tma_byte + missing)
            }
        };
        let fetching = fetching(0) + fetching(1);
        let least =
            self.persistent_stage + self.stage_byte * line_bytes * (lines[0] / cluster + lines[1]);
        let stage = overlapped([arithmetic / cluster, fetching / cluster, least]);
        let size =
            if plan.splits > 1 { product.sum_dtype() } else { product.dtypes[2] }.size() as f64;
        let elements = match spec.stages_result {
            true if plan.splits == 1 && product.may_stage_result() => [size * self.staged_byte; 2],
            true if plan.tile[1] <= MOST_PLAIN_WIDTH => {
                [self.plain_byte * size, self.plain_element]
            }
            true => [self.staged_element; 2],
            false => [size * self.unstaged_byte, size * self.ragged_byte],
        };
        let element = Self::element_of_c(product, plan, 2, [elements[0], elements[1], scattered]);
        let ending = self.persistent_job + tile[0] * tile[1] / cluster * element;
        let job = match variant.blocks_per_sm > 1 && jobs > 1.0 {
            true => stages * stage * self.paired_stage + ending * self.paired_ending,
            false => stages * stage + ending,
        };
        let second_group = if variant.blocks_per_sm == 1 { self.second_warpgroup } else { 0.0 };
        let busy =
            self.persistent_block + second_group + (cluster - 1.0) * self.cluster + jobs * job;
        let reading = if by_words == [false; 2] { self.tma_reading } else { self.word_reading };
        let waste = self.waste(product, plan, reading);
        Demand { exposed: self.persistent_start, busy, latency: 0.0, waste, unhidden }
    }
}
