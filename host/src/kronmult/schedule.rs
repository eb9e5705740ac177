//! Divides the factors into stages, orders them, and bounds the scratch memory between them.

use std::ops::Range;
use std::sync::Arc;

use ferrokern_kernels::kronmult::MAX_FACTORS;
use ferrokern_kernels::scalar::Dtype;

use super::cost;
use super::tiling::{self, FactorShape, Task, Tiling};
use crate::device::Card;
use crate::memo::Memo;

/// The least share of scratch memory that is left for partial sums.
const PARTIALS_GET_ONE_IN: usize = 16;

/// A line of the caches.
const ALIGNMENT_BYTES: usize = 128;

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
    /// Elements that it leaves free in scratch memory after each tile, if it has no inner axis and its
    /// tiles are the next stage's inner axis. This aligns the rows that the next stage reads.
    pub padding: usize,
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
    /// Into how many splits the last stage may divide a chunk whose items share outputs.
    pub most_splits: usize,
}

impl Schedule {
    /// The schedule for factors and a batch in which no size is zero.
    pub fn cached(
        card: &Card,
        dtype: Dtype,
        factors: Vec<FactorShape>,
        items: usize,
        sums: bool,
    ) -> Option<Arc<Self>> {
        type Key = (Card, Dtype, Vec<FactorShape>, usize, bool);
        static KNOWN: Memo<Key, Option<Arc<Schedule>>> = Memo::new();
        KNOWN.get((*card, dtype, factors, items, sums), |key| {
            Self::search(card, dtype, &key.2, items, sums).map(Arc::new)
        })
    }

    fn search(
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
                padding: 0,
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
                padding: 0,
                tiling: Some(tiling),
            });
        }

        let budget = card.scratch_bytes / dtype.size();
        align_first_result(&mut stages, dtype, budget);
        let intermediate_len =
            stages.iter().rev().skip(1).map(Stage::padded_len).max().unwrap_or(0);
        let per_item = (stages.len() - 1).min(2) * intermediate_len;
        let for_intermediates = if sums { budget - budget / PARTIALS_GET_ONE_IN } else { budget };
        let most_items = for_intermediates.checked_div(per_item).unwrap_or(items).max(1);
        let chunk = items.div_ceil(items.div_ceil(most_items));
        let most_splits =
            (budget.saturating_sub(chunk * per_item) / stages.last()?.partial_pitch(dtype)).max(1);
        Some(Self { stages, chunk, intermediate_len, most_splits })
    }
}

impl Stage {
    /// The room for a partial sum of its results, which starts on a line of the caches.
    pub fn partial_pitch(&self, dtype: Dtype) -> usize {
        self.result_len.next_multiple_of(ALIGNMENT_BYTES / dtype.size())
    }

    /// The room that a vector which it writes takes in scratch memory.
    pub fn padded_len(&self) -> usize {
        self.result_len + self.outer * self.padding
    }
}

/// Sets the first stage's [`Stage::padding`], if that is possible and costs little.
fn align_first_result(stages: &mut [Stage], dtype: Dtype, budget: usize) {
    let [first, second, ..] = stages else { return };
    let tile = first.result_len / first.outer;
    let padding = tile.next_multiple_of(ALIGNMENT_BYTES / dtype.size()) - tile;
    let are_passes = first.tiling.is_some() && second.tiling.is_some();
    if are_passes
        && first.inner == 1
        && second.inner == tile
        && 16 * padding <= tile
        && 4 * first.result_len <= budget
    {
        first.padding = padding;
    }
}

/// The cheapest division of the factors into runs of neighbours, from the last run to the first.
fn partition(card: &Card, task: &Task) -> Vec<Range<usize>> {
    let factors = task.factors;
    // An axis counts with its longer side, so that a run fits whichever stages come before it.
    let span = |axes: &[FactorShape]| {
        axes.iter().fold(1usize, |len, f| len.saturating_mul(f.rows.max(f.columns))).min(1 << 30)
    };

    let cycles = |run: Range<usize>| {
        let (outer, inner) = (span(&factors[..run.start]), span(&factors[run.end..]));
        let pass = tiling::best(
            card,
            &Task { factors: &factors[run.clone()], outer, inner, sums: false, ..*task },
        );
        let gemm = cost::of_gemm(card, (span(factors) * task.dtype.size()) as f64, task.items);
        pass.map(|(cycles, _)| cycles).or((run.len() == 1).then_some(gemm))
    };

    // For each number of leading factors: their least cost, and where their last run starts.
    let mut best = vec![(0.0, 0)];
    for end in 1..=factors.len() {
        let starts = end.saturating_sub(MAX_FACTORS)..end;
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
