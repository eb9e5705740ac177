//! What a grid whose tile is chosen at run time demands.

use ferrokern_kernels::arch::{Target, WARP_SIZE};
use ferrokern_kernels::gemm::FlexibleParams;
use ferrokern_kernels::kernel::Variant;
use ferrokern_kernels::scalar::{Dtype, VECTOR_BYTES};

use super::Demand;
use crate::cost::overlapped;
use crate::device::Card;
use crate::gemm::Product;
use crate::gemm::flexible::Layout;
use crate::gemm::model::Model;
use crate::gemm::plan::GemmPlan;

impl Model {
    pub(super) fn flexible(
        &self,
        card: &Card,
        product: &Product,
        plan: &GemmPlan,
        (variant, layout): (&Variant<FlexibleParams>, &Layout),
    ) -> Demand {
        let spec = &variant.spec;
        let (geometry, [rows, columns, stages]) = (&layout.geometry, Self::extents(product, plan));
        let (task, depth) = (spec.task.map(f64::from), plan.split_depth as f64);
        let (size, group) = (spec.dtypes[0].size() as f64, f64::from(geometry.group));
        let (warps, rounds) = (f64::from(layout.threads / WARP_SIZE), f64::from(geometry.rounds));
        let along = |side: usize| {
            product.sizes[side].div_ceil(spec.task[side].into()) as f64 / plan.tiles[side] as f64
        };
        // All below counts for a warp.
        let lanes = f64::from(WARP_SIZE / spec.task_threads);
        let tasks = (group * along(0) * along(1) / lanes).max(1.0);
        let steps = (depth / task[2]).ceil();
        let sums = task[0] * task[1] / f64::from(spec.task_threads);
        let words =
            [0, 1].map(|side| if spec.task_threads == 1 { task[side] } else { task[side] / 8.0 });
        let widens = spec.multiplied != spec.dtypes[0];
        let packs = |side: usize| {
            let is_whole = geometry.lies_by_rows[side] && geometry.boxes[side].pitches[0] % 4 == 0;
            match (spec.task_threads, geometry.lies_by_rows[side]) {
                _ if size >= 4.0 => size / 4.0,
                (1, _) => 1.0,
                (_, true) if is_whole => 1.0,
                (_, true) => 2.0,
                (_, false) => 4.0 / size,
            }
        };

        let boxes = [0, 1, 2].map(|side| {
            let matrices = if side < 2 && geometry.is_common[side] { 1 } else { geometry.group };
            let [segments, vectors] = geometry.boxes[side].segments(matrices).map(f64::from);
            let times = if side < 2 { depth / f64::from(plan.tile[2]) } else { 1.0 };
            [segments * times, segments * vectors * times]
        });
        let [fetches, stores] =
            [boxes[0][1] + boxes[1][1], boxes[2][1]].map(|vectors| vectors / f64::from(WARP_SIZE));
        let (multiplies, tensor_step) = match (spec.task_threads, spec.multiplied) {
            (1, _) => (sums * self.per_multiply * spec.dtypes[2].size() as f64 / 4.0, 0.0),
            (_, multiplied) => {
                let slowdown = match (multiplied, variant.target) {
                    // Ampere's instruction runs at half the rate of its successor.
                    (Dtype::F64, Target::Sm80) if card.architecture >= 90 => 2.0 * self.f64_rate,
                    (Dtype::F64, _) => self.f64_rate,
                    _ => self.packed_rate,
                };
                let multiplying =
                    task[0] * task[1] * task[2] / f64::from(card.rates.multiply_adds(multiplied));
                let widening = if widens { (words[0] + words[1]) * self.widening } else { 0.0 };
                (sums / 4.0, overlapped([multiplying * slowdown, widening]))
            }
        };
        let per_task = if spec.task_threads == 1 {
            self.per_thread_task + steps * (self.per_thread_step + multiplies)
        } else {
            let per_word = self.per_word + if widens { self.per_widening } else { 0.0 };
            let loads = words[0] * packs(0) + words[1] * packs(1);
            let last_steps = (depth % (2.0 * task[2]) / task[2]).ceil();
            let last_loads = last_steps * (words[0] + words[1]) * (4.0 / size).max(1.0);
            let per_step = if size < 4.0 { self.per_narrow_step } else { self.per_step };
            let loading = (words[0] + words[1]) * per_word + loads * self.per_load;
            self.per_task
                + sums * self.per_sum
                + steps * (per_step + loading + multiplies)
                + last_loads * self.per_last_load
        };
        let ends = product.operand(2).straddling(VECTOR_BYTES as u64, VECTOR_BYTES as u64)
            / product.dtypes[2].size() as f64;
        let moving = fetches * self.per_fetch
            + stores * self.per_store
            + boxes[2][0] * ends * self.per_ragged_segment;
        let per_warp = self.per_warp + stages * self.per_stage;
        let issuing = (warps * per_warp + moving + tasks * per_task) * self.instruction;
        let loads: f64 =
            (0..2).map(|side| words[side] * packs(side) * f64::from(layout.conflicts[side])).sum();
        let wavefronts = tasks * (steps * loads + 2.0 * sums) + 4.0 * (fetches + stores);
        let bytes = [0, 1].map(|side| {
            [rows, columns][side]
                * depth
                * size
                * if geometry.is_common[side] { 1.0 } else { group }
        });
        let (read, segments) = (bytes[0] + bytes[1], boxes[0][0] + boxes[1][0]);
        let contended: f64 =
            (0..2).filter(|side| plan.tiles[1 - side] > 1).map(|side| boxes[side][0]).sum();
        let traffic = (read + segments * self.segment_bytes + contended * self.contended_bytes)
            * self.l2_byte;
        let block = overlapped([
            issuing,
            wavefronts * self.wavefront,
            tasks * steps * tensor_step,
            traffic,
        ]);

        // A warp has a quarter of the tensor cores.
        let stepping = per_task * self.lone_instruction + steps * loads * self.lone_wavefront;
        let working = rounds * overlapped([stepping, 4.0 * steps * tensor_step]);
        let own = (per_warp + moving / warps) * self.lone_instruction + working;
        let waiting = (stages - 1.0) * self.flexible_stage / f64::from(geometry.ahead);
        let alone = self.flexible_block + overlapped([own, block, waiting]);
        let blocks = plan.jobs.div_ceil(card.multiprocessors.into());
        let written = boxes[2][1] * VECTOR_BYTES as f64;
        let first = blocks.min(layout.resident.into()) as f64;
        Demand {
            exposed: self.flexible_start
                + first * (traffic * self.first_fetch + block * self.first_work) / stages,
            busy: blocks as f64 * block * (1.0 + self.flexible_phases / f64::from(layout.resident)),
            latency: blocks.div_ceil(layout.resident.into()) as f64 * alone,
            waste: [
                1.0 + segments * self.read_segment_bytes / read,
                1.0 + boxes[2][0] * self.written_segment_bytes / written,
            ],
            unhidden: self.flexible_unhidden / f64::from(layout.resident),
        }
    }
}
