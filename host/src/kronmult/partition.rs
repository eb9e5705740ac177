//! Divides the dense factors into runs of neighbours, one for each stage, and orders those.

use std::ops::Range;

use ferrokern_kernels::kronmult::MAX_FACTORS;

use super::mma;
use super::problem::FactorShape;
use super::schedule::{Method, Stage, Task, span};
use crate::device::Card;

/// The cheapest stages for the dense factors with a launch each, and their cycles.
pub fn one_by_one(card: &Card, whole: &Task) -> Option<(f64, Vec<Stage>)> {
    let (mut cycles, mut stages) = (0.0, Vec::new());
    for (run, task) in in_order(whole, partition(card, whole)) {
        let (own, method) = Method::best(card, &task)?;
        stages.push(Stage::new(run, &task, method));
        cycles += own;
    }
    Some((cycles, stages))
}

/// The cheapest division of the dense factors into runs of neighbours, from the last run to the first.
fn partition(card: &Card, whole: &Task) -> Vec<Range<usize>> {
    let factors = whole.factors;
    let cycles = |run: Range<usize>| {
        // An axis counts with its longer side, so that a run fits whichever stages come before it.
        let around = [span(&factors[..run.start]), span(&factors[run.end..])];
        let is_last = !factors[..run.start].iter().any(FactorShape::is_dense);
        let task = whole.part(run.clone(), around, is_last);
        factors[run.start].is_dense().then(|| Method::best(card, &task)).flatten().map(|of| of.0)
    };

    // For each number of leading factors: their least cost, and the last of their runs.
    let mut best = vec![(0.0, 0..0)];
    for end in 1..=factors.len() {
        let starts = end.saturating_sub(MAX_FACTORS)..end;
        let choices =
            starts.filter_map(|start| Some((best[start].0 + cycles(start..end)?, start..end)));
        best.push(match factors[end - 1].is_dense() {
            true => {
                choices.min_by(|a, b| a.0.total_cmp(&b.0)).unwrap_or((f64::INFINITY, end - 1..end))
            }
            false => best[end - 1].clone(),
        });
    }
    let last_run = |end: usize| Some(best[end].1.clone()).filter(|run| !run.is_empty());
    std::iter::successors(last_run(factors.len()), |run| last_run(run.start)).collect()
}

/// The runs and their tasks. Shrinking first keeps every intermediate vector within the longer of x and y.
fn in_order<'a>(whole: &Task<'a>, mut runs: Vec<Range<usize>>) -> Vec<(Range<usize>, Task<'a>)> {
    let factors = whole.factors;
    let growth =
        |run: &Range<usize>| factors[run.clone()].iter().map(FactorShape::growth).product::<f64>();
    runs.sort_by(|a, b| growth(a).total_cmp(&growth(b)));
    let mut extents: Vec<usize> = factors.iter().map(|factor| factor.columns).collect();
    let task = |(position, run): (usize, &Range<usize>)| {
        let around = [&extents[..run.start], &extents[run.end..]].map(|axes| axes.iter().product());
        run.clone().for_each(|axis| extents[axis] = factors[axis].rows);
        (run.clone(), whole.part(run.clone(), around, position + 1 == runs.len()))
    };
    runs.iter().enumerate().map(task).collect()
}

/// The cheapest way to apply all dense factors as two passes in one launch, and its cycles.
pub fn in_one_launch(card: &Card, whole: &Task) -> Option<(f64, Vec<Stage>, mma::Overlap)> {
    let dense: Vec<_> =
        (0..whole.factors.len()).filter(|&at| whole.factors[at].is_dense()).collect();
    let with_cut = |pair: &[usize]| {
        let tasks = in_order(whole, vec![pair[1]..dense.last()? + 1, dense[0]..pair[0] + 1]);
        let (cycles, tilings, overlap) = mma::best_overlap(card, [&tasks[0].1, &tasks[1].1])?;
        let stages = (tasks.into_iter().zip(tilings))
            .map(|((run, task), tiling)| Stage::new(run, &task, Method::Mma(tiling.into())));
        Some((cycles * card.scatter(pair).powi(2), stages.collect(), overlap))
    };
    dense.windows(2).filter_map(with_cut).min_by(|a, b| a.0.total_cmp(&b.0))
}
