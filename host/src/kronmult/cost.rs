//! A model of the cycles that a stage takes, good enough to compare ways of doing it.

use super::tiling::{Task, Tiling};
use crate::device::{Card, SECTOR_BYTES};

/// The share of the peak bandwidth of memory that a stage gets.
const MEMORY_SHARE: f64 = 0.975;
/// Thread instructions per cycle that a multiprocessor sustains in these kernels.
const INSTRUCTIONS_PER_CYCLE: f64 = 80.0;
/// The start and the tail of a launch.
const CYCLES_PER_LAUNCH: f64 = 5000.0;

/// A stage that goes through GEMM is taken to run at the speed of memory.
pub fn of_gemm(card: &Card, vector_bytes: f64, items: usize) -> f64 {
    CYCLES_PER_LAUNCH + card.memory_cycles(2.0 * vector_bytes * items as f64) / MEMORY_SHARE
}

/// A pass costs its instructions and its bytes, as far as they do not overlap.
pub fn of_pass(card: &Card, task: &Task, tiling: &Tiling) -> f64 {
    let (spec, element) = (&tiling.variant.spec, task.dtype.size() as f64);
    let (size, width) = (f64::from(spec.size), f64::from(tiling.tiles.width.get()));
    let teams = f64::from(tiling.teams.count);
    // The teams of a summing block read and write their output once between them.
    let writes = if task.sums { 2.0 / teams } else { 1.0 };
    let moved = (f64::from(tiling.rows[0]) + writes * f64::from(tiling.rows[1])) * width;
    let own_factors = task.factors.iter().filter(|factor| !factor.is_common).count() as f64;

    let shapes = tiling.steps.iter().map(|step| match step.paired {
        true => (f64::from(spec.planes) * size * size, 2.0),
        false => (f64::from(spec.lines) * size, 1.0),
    });
    let multiply_adds: f64 = shapes.clone().map(|(held, factors)| held * factors * size).sum();
    let per_thread = shapes.map(|(held, factors)| {
        // Loading a factor's element costs as much as several multiply-adds.
        80.0 + held * (factors * size * element / 4.0 + element)
            + factors * size * size * element / 4.0
    });
    let per_tile = (150.0 + per_thread.sum::<f64>()) * f64::from(tiling.threads) / teams
        + 6.0 * moved
        + 16.0 * own_factors * size * size;
    let at_peak = multiply_adds * f64::from(tiling.threads)
        / teams
        / f64::from(card.rates.multiply_adds(task.dtype));
    let arithmetic = (per_tile / INSTRUCTIONS_PER_CYCLE).max(at_peak);
    let row_bytes = if task.inner as f64 > width { width * element } else { f64::INFINITY };
    let bytes =
        (moved + own_factors * size * size) * element * (1.0 + f64::from(SECTOR_BYTES) / row_bytes);
    let memory = card.memory_cycles(bytes * f64::from(card.multiprocessors)) / MEMORY_SHARE;

    // Blocks on one multiprocessor hide each other's waits.
    let per_tile = arithmetic.max(memory)
        + arithmetic.min(memory) / f64::from(tiling.resident)
        + 0.1 * arithmetic;
    let multiprocessors = card.multiprocessors as usize;
    let (tiles, teams) = (tiling.tiles.count as usize, tiling.teams.count as usize);
    let blocks_in_turn = if task.sums {
        let splits = tiling.splits(card, task.items);
        (splits * tiles).div_ceil(multiprocessors) * task.items.div_ceil(splits * teams)
    } else {
        task.items.saturating_mul(tiles).div_ceil(teams * multiprocessors)
    };
    CYCLES_PER_LAUNCH + blocks_in_turn as f64 * teams as f64 * per_tile
}
