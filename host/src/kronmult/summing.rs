//! Schedules for items that all add into one output, with a last stage that keeps the sum in registers.

use ferrokern_kernels::kronmult::SumPassParams;

use super::contraction::Contraction;
use super::model::H100;
use super::partition::one_by_one;
use super::problem::FactorShape;
use super::schedule::{Method, Stage, Task, align_first_result, span};
use super::sum;
use crate::device::Card;

/// The fewest items that scratch memory must have room for, twice over.
const LEAST_CHUNK: usize = 4;

/// The cheapest such stages for the dense factors, if they take less than so many `cycles`.
pub fn cheapest(card: &Card, whole: &Task, cycles: f64) -> Option<Vec<Stage>> {
    let (counts, most) = match card.forced {
        Some(_) => card.forces::<SumPassParams>().then_some((2..=2, f64::INFINITY))?,
        None => (1..=2, cycles),
    };
    // Every vector is written and read once more, which a short product cannot repay. And a chunk must have several.
    let bytes = span(whole.factors) * whole.dtype.size();
    let least = card.memory_cycles(2.0 * whole.items as f64 * bytes as f64) + 2.0 * H100.start;
    (least < most && LEAST_CHUNK * 2 * bytes <= card.scratch_bytes).then_some(())?;
    let choices = counts.filter_map(|count| ending_with(card, whole, count));
    let (cycles, stages) = choices.min_by(|a, b| a.0.total_cmp(&b.0))?;
    (cycles < most).then_some(stages)
}

/// The stages that leave the first `count` factors to the last, and their cycles.
fn ending_with(card: &Card, whole: &Task, count: usize) -> Option<(f64, Vec<Stage>)> {
    let (leading, others) = whole.factors.split_at_checked(count)?;
    let growth = |factors: &[FactorShape]| factors.iter().map(FactorShape::growth).product::<f64>();
    // What lies between the stages must stay within the longer of x and y.
    let is_bounded = growth(leading) >= 1.0 || growth(others) <= 1.0;
    (is_bounded && others.iter().any(FactorShape::is_dense)).then_some(())?;
    let task = whole.part(0..count, [1, others.iter().map(|factor| factor.rows).product()], true);
    let (mut last, method) = match Contraction::new(&task) {
        Some(contraction) => (0.0, Method::Contraction(contraction)),
        None => sum::best(card, &task).map(|(cycles, tiling)| (cycles, Method::Sum(tiling)))?,
    };

    let waiting = leading.iter().map(|factor| FactorShape::identity(factor.columns));
    let factors: Vec<_> = waiting.chain(others.iter().copied()).collect();
    let (before, mut stages) =
        one_by_one(card, &Task { factors: &factors, sums: false, ..*whole })?;
    stages.push(Stage::new(0..count, &task, method.clone()));
    if let Method::Contraction(contraction) = method {
        // Its cost depends on the alignment of its rows.
        let mut padded = stages.clone();
        align_first_result(&mut padded, whole.dtype, card.scratch_bytes / whole.dtype.size());
        last = contraction.cost(card, &H100, [whole.items, padded[padded.len() - 2].padding])?.0;
    }
    Some(((before + last) * card.scatter(("summing", count)).powi(2), stages))
}
