//! What a grid with a fixed tile and a block for each job demands.

use ferrokern_kernels::arch::Target;
use ferrokern_kernels::gemm::{Fetch, GemmParams};
use ferrokern_kernels::kernel::Variant;
use ferrokern_kernels::scalar::Dtype;

use super::Demand;
use crate::cost::overlapped;
use crate::device::Card;
use crate::gemm::Product;
use crate::gemm::model::Model;
use crate::gemm::plan::GemmPlan;

impl Model {
    pub(super) fn gathered(
        &self,
        card: &Card,
        product: &Product,
        plan: &GemmPlan,
        variant: &Variant<GemmParams>,
    ) -> Demand {
        let (tile, [rows, columns, stages]) =
            (plan.tile.map(f64::from), Self::extents(product, plan));
        let depth = plan.split_depth.min(product.sizes[2]) as f64;
        let elements = [self.gathered_store, self.gathered_store, self.staged_scattered];
        let element = Self::element_of_c(product, plan, 2, elements);
        let loading = |side: usize| match product.operand(side).lines() {
            Some((true, _)) => self.gathered_load,
            _ => self.gathered_across,
        };
        let block = self.gathered_setup
            + stages * (tile[0] + tile[1]) * tile[2] * self.gathered_element
            + (rows * loading(0) + columns * loading(1)) * depth
            + tile[0] * columns * element;
        let blocks = plan.jobs.div_ceil(card.multiprocessors.into());
        let alone = self.gathered_block + stages * self.gathered_stage + block;
        Demand {
            exposed: self.gathered_start,
            busy: blocks as f64 * block,
            latency: blocks.div_ceil(variant.blocks_per_sm.into()) as f64 * alone,
            waste: Self::waste(product, plan, self.pipeline_reading, self.ragged_writing),
            unhidden: self.pipeline_unhidden / f64::from(variant.blocks_per_sm),
        }
    }

    pub(super) fn covering(
        &self,
        card: &Card,
        product: &Product,
        plan: &GemmPlan,
        variant: &Variant<GemmParams>,
    ) -> Demand {
        let (spec, [rows, columns, stages]) = (&variant.spec, Self::extents(product, plan));
        let (tile, jobs) = (spec.tile.map(f64::from), f64::from(spec.jobs_per_block));
        let blocks = plan.jobs.div_ceil(u64::from(card.multiprocessors * spec.jobs_per_block));
        let resident = card.blocks_resident(variant, spec.shared_bytes);
        let size = spec.dtypes[0].size() as f64;
        let rate = spec.rate.min(card.rates.multiply_adds(spec.dtypes[0]));
        let slowdown = match (spec.is_pipelined, spec.stages_result, variant.widens_to_f64) {
            (false, ..) => self.tiny_rate,
            (_, true, _) => self.sliced_rate,
            (_, _, true) => self.widened_rate,
            _ => self.pipeline_rate,
        };
        let fetching = |side: usize| match spec.fetches[side] {
            Fetch::AnyStrides if !spec.is_pipelined && size < 4.0 => tile[side] * self.tiny_narrow,
            Fetch::AnyStrides if spec.is_pipelined => tile[side] * self.strided_element,
            Fetch::Elements(_) if variant.target != Target::Sm80 => {
                tile[side] * self.unaligned_element
            }
            Fetch::Elements(_) => tile[side] * self.fetched_element,
            _ => 0.0,
        };
        let arithmetic = tile[0] * tile[1] / f64::from(rate) * slowdown + fetching(0) + fetching(1);
        let wastes = [self.straddled_line, self.straddled_sector];
        let [of_a, of_b] = Self::straddling(product, plan, u64::MAX, wastes);
        // A vector stays in L1.
        let lines = rows * of_a + if columns > 1.0 { columns * of_b } else { 0.0 };
        let looping = overlapped([
            arithmetic * stages * tile[2],
            lines * size * self.l2_byte * plan.split_depth as f64,
        ]);
        let has_long_runs = spec.dtypes[0] == Dtype::F32 && !variant.widens_to_f64;
        let elements = match (spec.is_pipelined, spec.stages_result) {
            (false, _) => [self.tiny_element, self.tiny_element, self.tiny_scattered],
            (_, true) => [self.sliced_element, self.sliced_element, self.staged_scattered],
            _ if has_long_runs => {
                [self.stored_element, self.ragged_run_element, self.scattered_run_element]
            }
            _ => [self.stored_element, self.ragged_element, self.scattered_element],
        };
        let element =
            Self::element_of_c(product, plan, if has_long_runs { 4 } else { 2 }, elements);
        let storing = rows * columns * element;
        let block = jobs * (looping + storing);
        let (blocks, rounds) = (blocks as f64, blocks.div_ceil(resident.into()) as f64);
        if !spec.is_pipelined {
            return Demand {
                exposed: self.tiny_start,
                busy: blocks * (block + stages * self.tiny_block),
                latency: rounds * (block + stages * self.tiny_round),
                waste: Self::waste(product, plan, 0.0, self.ragged_writing),
                unhidden: self.tiny_unhidden,
            };
        }
        let slowdown = if variant.threads > 128 { self.large_alone } else { self.pipeline_alone };
        let ring = f64::from(spec.shared_bytes) / ((tile[0] + tile[1]) * tile[2] * size);
        let waiting = (stages - 1.0) * self.pipeline_stage / (ring - 1.0);
        Demand {
            exposed: self.pipeline_start,
            busy: blocks * (block + self.pipeline_setup),
            latency: rounds
                * (self.pipeline_block + storing + overlapped([looping * slowdown, waiting])),
            waste: Self::waste(product, plan, self.pipeline_reading, self.ragged_writing),
            unhidden: self.pipeline_unhidden / f64::from(resident).powi(2),
        }
    }
}
