//! Chooses the schedule of a launch: a pure function of the lines and the card.
//!
//! | lines | a tile | a block takes |
//! |---|---|---|
//! | short rows | one row | many rows |
//! | long rows, or a whole array | a part of a row | one part |
//! | columns | a part of many neighbouring columns | one or more such tiles |

use ferrokern_kernels::index::WideDivisor;
use ferrokern_kernels::reduce::Schedule;

use crate::device::{Card, Grid};

/// Four such blocks share a multiprocessor, so one that ends leaves the others at work.
const THREADS: u64 = 256;

/// With fewer blocks than this for each multiprocessor, the last of them leave the card half empty.
const LEAST_BLOCKS_PER_SM: u64 = 8;

/// On an H100, an f32 sum of 1 GiB takes 345 µs with these, and 348 with twice as many.
const MOST_ROUNDS: u64 = 4;

/// A block may have this many threads, and all its rounds, if that spares a launch to join its parts.
const MOST_THREADS: u64 = 1024;

/// Shared memory is taken from L1, which has to hold the loads in flight.
const MOST_SHARED_BYTES: u32 = 16 << 10;

/// How much of a row a tile of columns covers.
const ACROSS_BYTES: u64 = 256;

/// What a launch reads.
#[derive(Clone, Copy, Debug)]
pub struct Lines {
    pub count: u64,
    /// Runs in each.
    pub runs: u64,
    pub element_bytes: u32,
    pub partial_bytes: u32,
    /// Whether neighbouring lines lie closer than the elements of one.
    pub are_columns: bool,
    /// The base-2 logarithm of the most runs in a part.
    pub most_along: u32,
}

#[derive(Clone, Copy, Debug)]
pub struct ReducePlan {
    pub schedule: Schedule,
    /// Parts in a line. If there are several, another launch must join them.
    pub parts: u64,
    pub blocks: u64,
    pub shared_bytes: u32,
}

impl ReducePlan {
    pub fn grid(&self) -> Grid {
        Grid {
            blocks: self.blocks,
            threads: self.schedule.threads,
            shared_bytes: self.shared_bytes,
        }
    }
}

pub fn plan(card: &Card, lines: Lines) -> ReducePlan {
    let levels = |count: u64| count.next_power_of_two().ilog2();
    let widest = ACROSS_BYTES / u64::from(lines.element_bytes);
    let across = if lines.are_columns { levels(lines.count.min(widest)) } else { 0 };
    let plan = |threads: u64, rounds: u64| {
        let block_levels = levels(rounds * threads);
        let along = levels(lines.runs).min(block_levels - across).min(lines.most_along);
        let (groups, parts) =
            (lines.count.div_ceil(1 << across), lines.runs.div_ceil(1 << along).max(1));
        let (threads, rounds) = (threads as u32, rounds as u32);
        let schedule =
            Schedule { groups: WideDivisor::new(groups), across, along, threads, rounds };
        let blocks = (groups * parts).div_ceil(1 << (block_levels - across - along));
        ReducePlan { schedule, parts, blocks, shared_bytes: schedule.slots() * lines.partial_bytes }
    };
    let with_more_rounds = |threads| {
        let plans = (0..=MOST_ROUNDS.ilog2()).map(move |level| plan(threads, 1 << level));
        plans.filter(|plan| plan.shared_bytes <= MOST_SHARED_BYTES)
    };

    let enough = u64::from(card.multiprocessors) * LEAST_BLOCKS_PER_SM;
    if let Some(filling) = with_more_rounds(THREADS).rfind(|plan| plan.blocks >= enough) {
        return filling;
    }
    // Work that cannot fill the card takes as long as its waits for memory and its launches.
    let mut quickest = [plan(THREADS, 1)].into_iter().chain(with_more_rounds(MOST_THREADS));
    quickest.find(|plan| plan.parts == 1).unwrap_or_else(|| plan(THREADS, 1))
}

#[cfg(all(test, feature = "simulator"))]
mod tests {
    use super::*;
    use crate::device::{DEFAULT_CARD, Datasheet};

    #[test]
    fn every_kind_of_line_fills_the_card() {
        let sheet = Datasheet { multiprocessors: 132, ..DEFAULT_CARD };
        let card = Card::new(&sheet, 227 << 10);
        for (count, len, are_columns) in [
            (1, 1 << 28, false),
            (1 << 14, 1 << 14, false),
            (1 << 24, 16, false),
            (1 << 14, 1 << 14, true),
            (3, 1 << 26, true),
        ] {
            let lines = Lines {
                count,
                runs: len / 16,
                element_bytes: 4,
                partial_bytes: 4,
                are_columns,
                most_along: u32::MAX,
            };
            let plan = plan(&card, lines);
            assert!(plan.blocks >= 132 * LEAST_BLOCKS_PER_SM, "{lines:?}: {plan:?}");
            assert!(plan.parts == 1 || plan.parts * 256 <= len, "{lines:?}: {plan:?}");
        }
    }
}
