//! A model of the cycles that a plan takes.
//!
//! Three things bound a kernel: the busiest unit of the busiest multiprocessor, the latency of its
//! blocks, and the bandwidth of memory. They overlap, but not perfectly, so they add as a 4-norm.

mod covering;
mod flexible;
mod persistent;

use super::Product;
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
    /// The share of the shorter of its own time and memory's that is not hidden.
    unhidden: f64,
}

impl Model {
    /// The cycles that `plan` takes for the `product` that it computes.
    pub fn cycles(&self, card: &Card, product: &Product, plan: &GemmPlan) -> f64 {
        let Demand { exposed, busy, latency, waste, unhidden } = match &plan.kernel {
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
        let own = exposed + overlapped([busy, latency, memory]) + unhidden * busy.min(memory);
        own + self.other_launches(card, product, plan)
    }

    fn other_launches(&self, card: &Card, product: &Product, plan: &GemmPlan) -> f64 {
        let (mut cycles, mut realigns) = (0.0, false);
        for (side, fetch) in plan.repacks.into_iter().enumerate() {
            let (operand, Some(fetch)) = (product.operand(side), fetch) else { continue };
            let moving = card.memory_cycles(operand.repacked_bytes(fetch));
            if operand.may_realign(fetch) {
                cycles += self.realigned_operand + moving * self.realigning;
                realigns = true;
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

    /// What an element of C takes, if one in a row of whole aligned `run`s takes `usual`, and in any other row `ragged`.
    fn element_of_c(
        product: &Product,
        plan: &GemmPlan,
        run: u64,
        [usual, ragged, scattered]: [f64; 3],
    ) -> f64 {
        let (c, n) = (product.c.strides, product.sizes[1]);
        match plan.splits {
            1 if c.column != 1 && n > 1 => scattered,
            1 if c.row % run as i64 != 0 => ragged,
            _ if n % run != 0 => ragged,
            _ => usual,
        }
    }

    /// The [waste](Demand::waste) of a kernel with a fixed tile. A piece of A or B that straddles a cache line adds so many
    /// `bytes`. A piece of C that straddles a sector adds a `share` of its size.
    fn waste(product: &Product, plan: &GemmPlan, bytes: f64, share: f64) -> [f64; 2] {
        let straddling = Self::straddling(product, plan, u64::MAX, [bytes, 0.0]);
        let [a, b] = [0, 1].map(|side| product.operand(side).bytes());
        let piece = u64::from(plan.tile[1]) * product.dtypes[2].size() as u64;
        let ragged = product.operand(2).straddling(SECTOR_BYTES.into(), piece);
        [(a * straddling[0] + b * straddling[1]) / (a + b).max(1.0), 1.0 + share * ragged]
    }
}
