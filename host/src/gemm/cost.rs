//! A model of the cycles that a plan takes.
//!
//! Three things bound a kernel: the busiest unit of the busiest multiprocessor, the latency of its
//! blocks, and the bandwidth of memory. They overlap, but not perfectly, so they add as a 4-norm.

use ferrokern_kernels::arch::{Target, WARP_SIZE};
use ferrokern_kernels::gemm::{
    Fetch, FlexibleParams, GemmParams, GemmSpec, MOST_PLAIN_WIDTH, WarpSpecializedParams,
};
use ferrokern_kernels::kernel::Variant;
use ferrokern_kernels::scalar::{Dtype, VECTOR_BYTES};

use super::Product;
use super::flexible::Layout;
use super::model::Model;
use super::plan::{GemmPlan, Kernel};
use super::stack::CACHE_LINE_BYTES;
use crate::cost::overlapped;
use crate::device::{Card, SECTOR_BYTES};

/// What a kernel asks of the busiest multiprocessor, and of memory.
struct Demand {
    /// The time that nothing else hides.
    exposed: f64,
    /// The time of its busiest unit.
    busy: f64,
    /// The time that its blocks would take if they never had to wait for each other.
    latency: f64,
    /// How many times their size A and B, and C, take of memory.
    waste: [f64; 2],
}

impl Model {
    /// The cycles that `plan` takes for the `product` that it computes.
    pub fn cycles(&self, card: &Card, product: &Product, plan: &GemmPlan) -> f64 {
        let Demand { exposed, busy, latency, waste } = match &plan.kernel {
            Kernel::Covering(variant)
                if variant.spec.stages_result && !variant.spec.is_pipelined =>
            {
                self.gathered(card, product, plan, variant)
            }
            Kernel::Covering(variant) => self.covering(card, product, plan, variant),
            Kernel::WarpSpecialized(variant) => self.persistent(card, product, plan, variant),
            Kernel::Flexible(variant, layout) => {
                self.flexible(card, product, plan, (variant, layout))
            }
        };
        let [a, b, c] = [0, 1, 2].map(|side| product.operand(side).bytes());
        let memory =
            card.memory_cycles((a + b) * waste[0] * self.reading + c * waste[1] * self.writing);
        exposed + overlapped([busy, latency, memory]) + self.other_launches(card, product, plan)
    }

    fn other_launches(&self, card: &Card, product: &Product, plan: &GemmPlan) -> f64 {
        let (mut cycles, mut realigns) = (0.0, false);
        for (side, fetch) in plan.repacks.into_iter().enumerate() {
            let (operand, Some(fetch)) = (product.operand(side), fetch) else { continue };
            let moving = card.memory_cycles(operand.repacked_bytes(fetch));
            if operand.may_realign(fetch) {
                (cycles, realigns) = (cycles + moving * self.realigning, true);
            } else {
                cycles += self.repacking + moving * self.turning;
            }
        }
        if plan.splits > 1 {
            let [m, n, _] = product.sizes;
            let len = plan.splits as f64 * (product.matrices() * m * n) as f64;
            cycles += self.reduction
                + plan.splits as f64 * self.reduction_split
                + card.memory_cycles(len * product.sum_dtype().size() as f64) * self.partials;
            if product.c.strides.column != 1 && n > 1 {
                let elements = len / plan.splits as f64 / f64::from(card.multiprocessors);
                cycles += elements * self.reduction_scattered;
            }
        }
        cycles + if realigns { self.realignment } else { 0.0 }
    }

    /// The rows and columns that a tile has on average, and the stages of a job.
    fn extents(product: &Product, plan: &GemmPlan) -> [f64; 3] {
        let [rows, columns] =
            [0, 1].map(|side| product.sizes[side] as f64 / plan.tiles[side] as f64);
        [rows, columns, plan.split_depth.div_ceil(plan.tile[2].into()) as f64]
    }

    /// How many times their size the pieces of A and of B take to fetch, if those that lie along m or n
    /// have at most `most` bytes, and straddling a cache line and a sector `wastes` so many.
    fn straddling(product: &Product, plan: &GemmPlan, most: u64, wastes: [f64; 2]) -> [f64; 2] {
        [0, 1].map(|side| {
            let operand = product.operand(side);
            let (Some((by_rows, _)), None) = (operand.lines(), plan.repacks[side]) else {
                return 1.0;
            };
            let bytes = |axis: usize| u64::from(plan.tile[axis]) * operand.dtype.size() as u64;
            let len = if by_rows { bytes(2) } else { bytes(side).min(most) };
            let shares =
                [CACHE_LINE_BYTES, SECTOR_BYTES.into()].map(|unit| operand.straddling(unit, len));
            1.0 + (shares[0] * wastes[0] + shares[1] * wastes[1]) / len as f64
        })
    }

    /// What an element of C takes, if one in an aligned row takes `usual`, and in any other row `ragged`.
    fn element_of_c(
        &self,
        product: &Product,
        plan: &GemmPlan,
        [usual, ragged]: [f64; 2],
        scattered: f64,
    ) -> f64 {
        let (c, n) = (product.c.strides, product.sizes[1]);
        match plan.splits {
            1 if c.column != 1 && n > 1 => scattered,
            1 if c.row % 2 != 0 => ragged,
            _ if n % 2 != 0 => ragged,
            _ => usual,
        }
    }

    /// What an element of C takes in a row that is not contiguous.
    fn scattered(&self, spec: &GemmSpec) -> f64 {
        if spec.stages_result { self.staged_scattered } else { self.scattered_element }
    }

    /// The [waste](Demand::waste) of a kernel with a fixed tile.
    fn waste(&self, product: &Product, plan: &GemmPlan) -> [f64; 2] {
        let piece = u64::from(plan.tile[1]) * product.dtypes[2].size() as u64;
        [1.0, 1.0 + self.ragged_writing * product.operand(2).straddling(SECTOR_BYTES.into(), piece)]
    }

    fn gathered(
        &self,
        card: &Card,
        product: &Product,
        plan: &GemmPlan,
        variant: &Variant<GemmParams>,
    ) -> Demand {
        let (tile, [rows, columns, stages]) =
            (plan.tile.map(f64::from), Self::extents(product, plan));
        let depth = plan.split_depth.min(product.sizes[2]) as f64;
        let element =
            self.element_of_c(product, plan, [self.gathered_store; 2], self.staged_scattered);
        let block = self.gathered_setup
            + stages * (tile[0] + tile[1]) * tile[2] * self.gathered_element
            + (rows + columns) * depth * self.gathered_load
            + tile[0] * columns * element;
        let blocks = plan.jobs.div_ceil(card.multiprocessors.into());
        let alone = self.gathered_block + stages * self.gathered_stage + block;
        Demand {
            exposed: self.gathered_start,
            busy: blocks as f64 * block,
            latency: blocks.div_ceil(variant.blocks_per_sm.into()) as f64 * alone,
            waste: self.waste(product, plan),
        }
    }

    fn covering(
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
        let slowdown = if spec.stages_result { self.sliced_rate } else { self.pipeline_rate };
        let fetching = |side: usize| match spec.fetches[side] {
            Fetch::AnyStrides if !spec.is_pipelined && size < 4.0 => tile[side] * self.tiny_narrow,
            Fetch::AnyStrides if spec.is_pipelined => tile[side] * self.strided_element,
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
        let element = self.element_of_c(
            product,
            plan,
            [self.stored_element, self.ragged_element],
            self.scattered(spec),
        );
        let storing = rows * columns * element;
        let block = jobs * (looping + storing);
        let (block, alone) = if spec.is_pipelined {
            let slowdown =
                if variant.threads > 128 { self.large_alone } else { self.pipeline_alone };
            let ring = f64::from(spec.shared_bytes) / ((tile[0] + tile[1]) * tile[2] * size);
            let waiting = (stages - 1.0) * self.pipeline_stage / (ring - 1.0);
            (
                block + self.pipeline_setup,
                self.pipeline_block + storing + overlapped([looping * slowdown, waiting]),
            )
        } else {
            (block + stages * self.tiny_block, block + stages * self.tiny_round)
        };
        Demand {
            exposed: if spec.is_pipelined { self.pipeline_start } else { self.tiny_start },
            busy: blocks as f64 * block,
            latency: blocks.div_ceil(resident.into()) as f64 * alone,
            waste: self.waste(product, plan),
        }
    }

    fn persistent(
        &self,
        card: &Card,
        product: &Product,
        plan: &GemmPlan,
        variant: &Variant<WarpSpecializedParams>,
    ) -> Demand {
        let (spec, [rows, columns, stages]) = (&variant.spec.common, Self::extents(product, plan));
        let (tile, cluster) = (spec.tile.map(f64::from), f64::from(variant.cluster));
        let slowdown = if spec.stages_result { self.wgmma_rate } else { self.persistent_rate };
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
            let lines = [rows, columns][side];
            if by_words[side] {
                self.word_stage + line_bytes * lines * self.word_byte
            } else {
                let (whole, tiles) = (u64::from(plan.tile[side]), plan.tiles[side]);
                let last = (product.sizes[side] - (tiles - 1) * whole) as u32;
                let zeros = variant.spec.boxes[side].fetched(last).saturating_sub(last);
                let missing = f64::from(zeros) / tiles as f64 * self.missing_byte;
                line_bytes * (lines * straddling[side] * self.tma_byte + missing)
            }
        };
        let fetching = fetching(0) + fetching(1);
        let least =
            self.persistent_stage + self.stage_byte * line_bytes * (rows / cluster + columns);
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
        let element = self.element_of_c(product, plan, elements, self.scattered(spec));
        let job = self.persistent_job + stages * stage + tile[0] * tile[1] / cluster * element;
        let busy = self.persistent_block + (cluster - 1.0) * self.cluster + jobs * job;
        Demand {
            exposed: self.persistent_start,
            busy,
            latency: 0.0,
            waste: self.waste(product, plan),
        }
    }

    fn flexible(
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
                (_, true) => {
                    if is_whole {
                        1.0
                    } else {
                        2.0
                    }
                }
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
            self.per_task
                + sums * self.per_sum
                + steps * ((words[0] + words[1]) * per_word + loads * self.per_load + multiplies)
                + last_loads * self.per_last_load
        };
        let moving = fetches * self.per_fetch + stores * self.per_store;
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
            busy: blocks as f64 * block,
            latency: blocks.div_ceil(layout.resident.into()) as f64 * alone,
            waste: [
                1.0 + segments * self.read_segment_bytes / read,
                1.0 + boxes[2][0] * self.written_segment_bytes / written,
            ],
        }
    }
}
