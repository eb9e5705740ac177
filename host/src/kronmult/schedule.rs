//! Divides the factors into stages, orders them, and bounds the scratch memory between them.

use std::ops::Range;

use ferrokern_kernels::scalar::Dtype;

use super::tiling::{self, BYTES_PER_CYCLE, CYCLES_PER_LAUNCH, FactorShape, Task, Tiling, knob};
use crate::device::Card;

/// One launch, which applies some neighbouring factors to every vector of a chunk.
#[derive(Clone)]
pub struct Stage {
    pub factors: Range<usize>,
    /// The joint length of the axes before the factors'.
    pub outer: usize,
    /// The joint length of the axes after them.
    pub inner: usize,
    /// The length of the vectors that it writes.
    pub result_len: usize,
    /// `None` for one factor that is too large for a pass, and goes through GEMM.
    pub tiling: Option<Tiling>,
}

#[derive(Clone)]
pub struct Schedule {
    pub stages: Vec<Stage>,
    /// Items that go through all stages together.
    pub chunk: usize,
    /// The longest vector between two stages.
    pub intermediate_len: usize,
    /// Into how many parts the last stage may divide a chunk whose items share outputs.
    pub most_parts: usize,
}

impl Schedule {
    /// The schedule for a whole task, in which no size may be zero.
    pub fn new(
        card: &Card,
        dtype: Dtype,
        factors: &[FactorShape],
        items: usize,
        sums: bool,
    ) -> Option<Self> {
        let task = Task { dtype, factors, outer: 1, inner: 1, items, sums };
        let mut runs = partition(card, &task);
        // Shrinking first keeps every intermediate vector within the longer of x and y.
        let growth = |run: &Range<usize>| {
            factors[run.clone()].iter().map(|f| f.rows as f64 / f.columns as f64).product::<f64>()
        };
        runs.sort_by(|a, b| growth(a).total_cmp(&growth(b)));

        let mut extents: Vec<usize> = factors.iter().map(|factor| factor.columns).collect();
        let mut stages = Vec::new();
        for (position, run) in runs.iter().enumerate() {
            let (outer, inner) =
                (extents[..run.start].iter().product(), extents[run.end..].iter().product());
            run.clone().for_each(|axis| extents[axis] = factors[axis].rows);
            let sums = sums && position + 1 == runs.len();
            let tiling = tiling::best(
                card,
                &Task { factors: &factors[run.clone()], outer, inner, sums, ..task },
            );
            if tiling.is_none() && run.len() > 1 {
                return None;
            }
            stages.push(Stage {
                factors: run.clone(),
                outer,
                inner,
                result_len: extents.iter().product(),
                tiling: tiling.map(|(_, tiling)| tiling),
            });
        }
        let len = stages.last()?.result_len;
        if sums && stages.last()?.tiling.is_none() {
            // GEMM cannot add items up, so a pass with no factors does.
            let (_, tiling) = tiling::best(card, &Task { factors: &[], inner: len, ..task })?;
            stages.push(Stage {
                factors: 0..0,
                outer: 1,
                inner: len,
                result_len: len,
                tiling: Some(tiling),
            });
        }

        let intermediate_len =
            stages.iter().rev().skip(1).map(|stage| stage.result_len).max().unwrap_or(0);
        let per_item = (stages.len() - 1).min(2) * intermediate_len;
        let budget = card.scratch_bytes / dtype.size();
        let for_intermediates = if sums { budget / 4 * 3 } else { budget };
        let for_intermediates =
            for_intermediates.min(knob("K_CHUNK", 1e9) as usize * (1 << 20) / dtype.size());
        let most_items = for_intermediates.checked_div(per_item).unwrap_or(items).max(1);
        let chunk = items.div_ceil(items.div_ceil(most_items));
        let most_parts = 1 + budget.saturating_sub(chunk * per_item) / len;
        Some(Self { stages, chunk, intermediate_len, most_parts })
    }
}

/// The cheapest division of the factors into runs of neighbours, from the last run to the first.
fn partition(card: &Card, task: &Task) -> Vec<Range<usize>> {
    let factors = task.factors;
    // An axis counts with its longer side, so that a run fits whichever stages come before it.
    let span = |axes: &[FactorShape]| {
        axes.iter().fold(1usize, |len, f| len.saturating_mul(f.rows.max(f.columns))).min(1 << 30)
    };
    let split = knob("K_SPLIT", -1.0);
    let cycles = |run: Range<usize>| {
        if split >= 0.0 && ![0..split as usize, split as usize..factors.len()].contains(&run) {
            return None;
        }
        let (outer, inner) = (span(&factors[..run.start]), span(&factors[run.end..]));
        let pass = tiling::best(
            card,
            &Task { factors: &factors[run.clone()], outer, inner, sums: false, ..*task },
        );
        let bytes = 2.0 * span(factors) as f64 * task.items as f64 * task.dtype.size() as f64;
        let gemm = CYCLES_PER_LAUNCH + bytes / BYTES_PER_CYCLE / f64::from(card.multiprocessors);
        pass.map(|(cycles, _)| cycles).or((run.len() == 1).then_some(gemm))
    };

    // For each number of leading factors: their least cost, and where their last run starts.
    let mut best = vec![(0.0, 0)];
    for end in 1..=factors.len() {
        let starts = end.saturating_sub(ferrokern_kernels::kronmult::MAX_FACTORS)..end;
        let choices = starts.filter_map(|start| Some((best[start].0 + cycles(start..end)?, start)));
        best.push(
            choices
                .min_by(|a: &(f64, usize), b| a.0.total_cmp(&b.0))
                .unwrap_or((f64::INFINITY, end - 1)),
        );
    }
    let run_ending_at = |end: usize| (end > 0).then(|| best[end].1..end);
    std::iter::successors(run_ending_at(factors.len()), |run| run_ending_at(run.start)).collect()
}
