//! How each family fares on drawn cases, and how good the planner's choices are.

use std::collections::BTreeMap;

use crate::draw::bytes_of;
use crate::numbers;
use crate::results::{Results, Timing};

/// A speed-up counts as this much at most, so that a few cases that the peer is bad at do not make
/// the mean.
const MOST_SPEED_UP: f64 = 10.0;

/// What an H100's arithmetic sustains, in multiply-adds per microsecond.
fn peak(dtype: &str) -> f64 {
    match dtype {
        "f64" => 32.5e6,
        "f32" => 31e6,
        "i8" => 750e6,
        _ => 400e6,
    }
}

/// A case's family, and the least time that its traffic and its arithmetic allow if that is known.
fn limit(results: &Results, case: &str) -> (&'static str, Option<f64>) {
    let least = |bytes: usize, arithmetic: f64| {
        Some(results.launch_us + (bytes as f64 / results.copy_gbps / 1e3).max(arithmetic))
    };
    let parts: Vec<_> = case.split('/').collect();
    match parts[..] {
        ["gemm", dtype, ref rest @ ..] => {
            let (sizes, size) = (numbers(&rest.join("/")), bytes_of(dtype));
            let ([m, n, k], count) = ([0, 1, 2].map(|at| sizes[at]), *sizes.get(3).unwrap_or(&1));
            let bytes = count * (size * (m + n) * k + if size == 1 { 4 } else { size } * m * n);
            let family = if sizes.len() > 3 { "batched" } else { "gemm" };
            (family, least(bytes, (count * m * n * k) as f64 / peak(dtype)))
        }
        ["inverse", ..] => ("inverse", None),
        ["linalg", ..] => ("linalg", None),
        [family @ ("reduce" | "elementwise"), operation, dtype, shape, twist] => {
            let (sides, size) = (numbers(shape), bytes_of(dtype));
            let len: usize = sides.iter().product();
            let reduced = numbers(twist).pop().filter(|_| family == "reduce");
            let outputs = len / reduced.map_or(1, |axis| sides[axis]);
            (
                "memory",
                least(len * size + outputs * if operation == "argmax" { 8 } else { size }, 0.0),
            )
        }
        _ => ("kronmult", None),
    }
}

/// Prints the geometric mean and the worst of each family.
pub fn print_families(results: &Results) {
    let mut scores = BTreeMap::<_, Vec<_>>::new();
    for Timing { case, us, peer_us, .. } in &results.rows {
        let (family, least) = limit(results, case);
        let speed_up = peer_us.map(|peer| (peer / us).min(MOST_SPEED_UP));
        for (measure, score) in [("speed-up", speed_up), ("of the limit", least.map(|t| t / us))] {
            if let Some(score) = score {
                scores.entry((family, measure)).or_default().push((score, case));
            }
        }
    }
    for ((family, measure), mut scores) in scores {
        scores.sort_by(|a, b| a.0.total_cmp(&b.0));
        let (count, (worst, case)) = (scores.len(), scores[0]);
        let mean = (scores.iter().map(|(score, _)| score.ln()).sum::<f64>() / count as f64).exp();
        println!(
            "{family:<9}{count:4} cases, {measure:<13} mean {mean:5.2}, worst {worst:4.2} ({case})"
        );
    }
}

/// Prints how much slower the chosen plans are than the best.
pub fn print_choices(results: &Results) {
    let mut excesses: Vec<_> = results.rows.iter().filter_map(Timing::excess).collect();
    excesses.sort_by(f64::total_cmp);
    let Some(worst) = excesses.last() else { return };
    let (count, bad) = (excesses.len(), excesses.iter().filter(|&&excess| excess > 0.25).count());
    println!(
        "The chosen plan is {:.1}% slower than the best on average, {:.0}% at worst, and over 25% in {bad} of {count} cases",
        100.0 * excesses.iter().sum::<f64>() / count as f64,
        100.0 * worst,
    );
}
