//! A model of the cycles that a pass on register tiles takes.

use super::tiling::Tiling;
use crate::cost::overlapped;
use crate::device::{Card, SECTOR_BYTES};
use crate::kronmult::model::Model;
use crate::kronmult::schedule::Task;

/// A pass costs its instructions and its bytes, as far as they do not overlap.
pub fn cycles(card: &Card, model: &Model, task: &Task, tiling: &Tiling) -> f64 {
    let (spec, element) = (&tiling.variant.spec, task.dtype.size() as f64);
    let (size, width) = (f64::from(spec.size), f64::from(tiling.tiles.width.get()));
    let (teams, threads) = (f64::from(tiling.teams.count), f64::from(tiling.threads));
    let (words, resident) = (element / 4.0, f64::from(tiling.resident));

    // All below counts for one round of a block.
    let [read, written] = tiling.rows.map(|rows| f64::from(rows) * width);
    let own_factors = task.factors.iter().filter(|factor| !factor.is_common).count() as f64;
    let fetched = teams * own_factors * size * size;
    let (mut multiply_adds, mut per_thread) = (0.0, model.fma_per_tile);
    for step in &tiling.steps {
        let (held, factors) = match step.paired {
            true => (f64::from(spec.planes) * size * size, 2.0),
            false => (f64::from(spec.lines) * size, 1.0),
        };
        multiply_adds += held * factors * size;
        per_thread += model.fma_per_step
            + model.fma_per_held * held * element
            + model.fma_per_load * factors * size * size * words;
    }
    let moved = teams * read + if task.sums { 2.0 } else { teams } * written;
    // A complex one is four real ones, on twice the words.
    let per_multiply_add = if task.dtype.is_complex() { 2.0 * words } else { words };
    let instructions = threads * (per_thread + multiply_adds * per_multiply_add)
        + model.fma_per_move * moved
        + model.fma_per_fetch * fetched;
    let at_peak = multiply_adds * threads / f64::from(card.rates.multiply_adds(task.dtype));
    let arithmetic = (model.fma_instruction * instructions).max(at_peak);

    let is_cut = task.inner as f64 > width;
    let wasted = if is_cut { f64::from(SECTOR_BYTES) / (width * element) } else { 0.0 };
    let outputs = match (task.sums, task.updates) {
        (true, _) => model.fma_sum_memory,
        (_, true) => model.fma_update_memory * teams,
        _ => model.fma_write_memory * teams,
    };
    let vectors = (model.fma_memory * teams * read + outputs * written)
        * (1.0 + model.fma_straddling * wasted);
    let bytes = (vectors + model.fma_factor_memory * fetched) * element;
    let memory = card.memory_cycles(bytes * f64::from(card.multiprocessors));

    // Blocks on one multiprocessor hide each other's waits.
    let busy = arithmetic.max(memory)
        + model.fma_unhidden * arithmetic.min(memory) / resident
        + model.fma_exposed * arithmetic;
    let latency = (model.fma_block
        + model.fma_step * tiling.steps.len() as f64
        + model.fma_lone * instructions / threads)
        / resident;
    let multiprocessors = card.multiprocessors as usize;
    let (tiles, teams) = (tiling.tiles.count as usize, tiling.teams.count as usize);
    let (rounds, joining) = if task.sums {
        let splits = tiling.splits(card, task.items);
        let blocks = (splits * tiles).div_ceil(multiprocessors);
        (
            blocks * task.items.div_ceil(splits * teams),
            if splits > 1 { model.fma_join } else { 0.0 },
        )
    } else {
        (task.items.saturating_mul(tiles).div_ceil(teams * multiprocessors), 0.0)
    };
    model.fma_start + joining + rounds as f64 * overlapped([busy, latency])
}
