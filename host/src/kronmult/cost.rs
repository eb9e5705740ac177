//! A model of the cycles that a stage takes, good enough to compare ways of doing it.

use super::tiling::{SECTOR_BYTES, Task, Tiling};
use crate::device::Card;

/// Bytes per cycle that memory gives each multiprocessor.
const BYTES_PER_CYCLE: f64 = 12.5;
/// Thread instructions per cycle that a multiprocessor sustains in these kernels.
const INSTRUCTIONS_PER_CYCLE: f64 = 80.0;
/// The start and the tail of a launch.
const CYCLES_PER_LAUNCH: f64 = 5000.0;

/// A stage that goes through GEMM is taken to run at the speed of memory.
pub fn of_gemm(card: &Card, vector_bytes: f64, items: usize) -> f64 {
    CYCLES_PER_LAUNCH
        + 2.0 * vector_bytes * items as f64 / BYTES_PER_CYCLE / f64::from(card.multiprocessors)
}

/// A pass costs its instructions and its bytes, as far as they do not overlap.
pub fn of_pass(card: &Card, task: &Task, tiling: &Tiling) -> f64 {
    let (spec, element) = (&tiling.variant.spec, task.dtype.size() as f64);
    let (size, width) = (f64::from(spec.size), f64::from(tiling.pieces.width.get()));
    let slots = f64::from(tiling.teams.slots);
    // The slots of a summing block read and write their output once between them.
    let writes = if task.sums { 2.0 / slots } else { 1.0 };
    let moved = (f64::from(tiling.rows[0]) + writes * f64::from(tiling.rows[1])) * width;
    let own_factors = task.factors.iter().filter(|factor| !factor.is_common).count() as f64;

    let per_thread = tiling.steps.iter().map(|step| {
        let (held, factors) = if step.paired {
            (f64::from(spec.planes) * size * size, 2.0)
        } else {
            (f64::from(spec.lines) * size, 1.0)
        };
        // Loading a factor's element costs as much as several multiply-adds.
        80.0 + held * (factors * size * element / 4.0 + element)
            + factors * size * size * element / 4.0
    });
    let per_piece = (150.0 + per_thread.sum::<f64>()) * f64::from(tiling.threads) / slots
        + 6.0 * moved
        + 16.0 * own_factors * size * size;
    let arithmetic = per_piece / INSTRUCTIONS_PER_CYCLE;
    let stretch = if task.inner as f64 > width { width * element } else { f64::INFINITY };
    let bytes =
        (moved + own_factors * size * size) * element * (1.0 + f64::from(SECTOR_BYTES) / stretch);
    let memory = bytes / BYTES_PER_CYCLE;

    // Blocks on one multiprocessor hide each other's waits.
    let per_piece = arithmetic.max(memory)
        + arithmetic.min(memory) / f64::from(tiling.resident)
        + 0.1 * arithmetic;
    let multiprocessors = card.multiprocessors as usize;
    let (pieces, slots) = (tiling.pieces.count as usize, tiling.teams.slots as usize);
    let blocks_in_turn = if task.sums {
        let parts = tiling.parts(card, task.items);
        (parts * pieces).div_ceil(multiprocessors) * task.items.div_ceil(parts * slots)
    } else {
        task.items.saturating_mul(pieces).div_ceil(slots * multiprocessors)
    };
    CYCLES_PER_LAUNCH + blocks_in_turn as f64 * slots as f64 * per_piece
}
