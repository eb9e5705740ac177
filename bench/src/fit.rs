//! Fits the cost models of GEMM and kronmult to the times of plans, by Levenberg and Marquardt's least squares.
//!
//! The unknowns are the logarithms of the costs, and the residuals those of predicted over measured times.
//! A planner only has to rank the fast plans of one case. So those weigh most, an error that all plans of a
//! case share weighs little, and the time that the predicted choice would lose is a residual too.

use std::array;
use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;

use anyhow::{Result, ensure};
use ferrokern::dynamic::Dtype;
use ferrokern::internals::{
    CostedPlan, Datasheet, DenseKronmult, DenseProduct, GEMM_COSTS, KRONMULT_COSTS,
};

use crate::kronmult::MOST_PLANS;
use crate::numbers;
use crate::results::Results;

const CARD: Datasheet = Datasheet {
    name: "NVIDIA H100 80GB HBM3",
    architecture: 90,
    multiprocessors: 132,
    megahertz: 1980,
    gigabytes_per_second: 3352,
    f64_slowdown: 2,
};
const SHARED_BYTES: u32 = 227 << 10;
/// Of 8 blocks and of 16. They are fewer than 132 multiprocessors would make, since a cluster lies within one group of multiprocessors.
const CLUSTERS: [u32; 2] = [15, 7];
const LAUNCH_MICROSECONDS: f64 = 2.9;

const TYPES: [Dtype; 5] = [Dtype::F64, Dtype::F32, Dtype::F16, Dtype::Bf16, Dtype::I8];

const STEPS: usize = 12;
/// The share that is forgiven of an error that all plans of a case have.
const FORGIVEN: f64 = 0.6;
/// Plans whose predictions differ by this share count as likely choices, which keeps the loss smooth.
const SOFTNESS: f64 = 0.025;
/// The weights of the lost time, and of a cost's distance from its present value.
const LOSS_WEIGHT: f64 = 1.6;
const CHANGE_WEIGHT: f64 = 0.2;

struct Sample {
    plan: CostedPlan,
    microseconds: f64,
    /// The logarithm of its time over the best of its case.
    loss: f64,
    /// Those of a case add up to 1.
    weight: f64,
}

/// Prints the fitted costs, as each family's `model.rs` has them.
pub fn print(files: &[PathBuf]) -> Result<()> {
    let mut times = BTreeMap::<String, HashMap<String, f64>>::new();
    for file in files {
        let results = Results::load(file)?;
        ensure!(results.device == CARD.name, "{} is not from an {}", file.display(), CARD.name);
        for row in results.rows.into_iter().filter(|row| !row.plans.is_empty()) {
            times.entry(row.case).or_default().extend(row.plans);
        }
    }
    ensure!(!times.is_empty(), "no plan was timed: run the bench with --plans");
    for (family, costs) in [("gemm/", GEMM_COSTS), ("kronmult/", KRONMULT_COSTS)] {
        let own = times.iter().filter(|(case, _)| case.starts_with(family));
        let timed: usize = own.clone().map(|(_, times)| times.len()).sum();
        let cases: Vec<_> = own.filter_map(|(case, times)| samples(plans(case)?, times)).collect();
        if !cases.is_empty() {
            print_family(costs, &cases)?;
            let used: usize = cases.iter().map(Vec::len).sum();
            println!(
                "It took {used} of the {timed} timed plans: those that the planner offers today and that the model covers"
            );
        }
    }
    Ok(())
}

fn print_family(named: &[(&str, f64)], cases: &[Vec<Sample>]) -> Result<()> {
    let present: Vec<_> = named.iter().map(|(_, cost)| cost.ln()).collect();
    let costs = |logarithms: &[f64]| logarithms.iter().map(|of| of.exp()).collect::<Vec<_>>();
    let fitted = costs(&least_squares(present.clone(), |logarithms| {
        let (costs, mut residuals) = (costs(logarithms), Vec::new());
        cases.iter().for_each(|case| push_residuals(case, &costs, &mut residuals));
        residuals
            .extend(logarithms.iter().zip(&present).map(|(new, old)| CHANGE_WEIGHT * (new - old)));
        residuals
    }));
    for ((name, _), cost) in named.iter().zip(&fitted) {
        println!("{name} = {:?};", format!("{cost:.2e}").parse::<f64>()?);
    }
    let loss = |case: &Vec<Sample>| {
        let cycles = |sample: &Sample| (sample.plan.cycles)(&fitted);
        let chosen = case.iter().min_by(|a, b| cycles(a).total_cmp(&cycles(b)));
        chosen.map_or(0.0, |chosen| chosen.loss.exp_m1())
    };
    let mean = 100.0 * cases.iter().map(loss).sum::<f64>() / cases.len() as f64;
    println!(
        "On these {} cases, its choice is {mean:.1}% slower than the best on average",
        cases.len()
    );
    Ok(())
}

/// The plans that the planner offers for a case today.
fn plans(case: &str) -> Option<Vec<CostedPlan>> {
    let [family, dtype, shape] = case.splitn(3, '/').collect::<Vec<_>>()[..] else { return None };
    let dtype = TYPES.into_iter().find(|own| own.to_string() == dtype)?;
    let (sizes, last) = (numbers(shape), shape.rsplit('/').next()?);
    if family == "kronmult" {
        let (&[count, rows @ columns, items] | &[count, rows, columns, items]) = &sizes[..] else {
            return None;
        };
        let sizes = [count, rows, columns, items];
        let product = DenseKronmult {
            dtype,
            sizes,
            are_common: last == "common",
            sums: last == "shared",
            reads_y: last != "common",
        };
        return Some(product.plans(&CARD, SHARED_BYTES, CLUSTERS, MOST_PLANS));
    }
    let product = DenseProduct {
        dtypes: [dtype, dtype, if dtype == Dtype::I8 { Dtype::I32 } else { dtype }],
        sizes: array::from_fn(|axis| sizes.get(axis).map_or(1, |&size| size as u64)),
        transposed: [last.starts_with('t'), last.ends_with('t')],
    };
    Some(product.plans(&CARD, SHARED_BYTES))
}

/// Those of a case's `plans` that were timed, if there are any.
fn samples(plans: Vec<CostedPlan>, times: &HashMap<String, f64>) -> Option<Vec<Sample>> {
    let timed: Vec<_> =
        plans.into_iter().filter_map(|plan| Some((*times.get(&plan.description)?, plan))).collect();
    let best = timed.iter().map(|(time, _)| *time).min_by(f64::total_cmp)?;

    // A kernel with hundreds of plans must not drown one with few.
    let kernel = |plan: &CostedPlan| {
        plan.description.split(' ').filter(|word| word.contains('_')).collect::<String>()
    };
    let mut counts = HashMap::<String, f64>::new();
    timed.iter().for_each(|(_, plan)| *counts.entry(kernel(plan)).or_default() += 1.0);
    let sample = |(microseconds, plan): (f64, CostedPlan)| {
        let weight = (best / microseconds).powi(2) / counts[&kernel(&plan)].powf(0.7);
        Sample { plan, microseconds, loss: (microseconds / best).ln(), weight }
    };
    let mut samples: Vec<_> = timed.into_iter().map(sample).collect();
    let total: f64 = samples.iter().map(|sample| sample.weight).sum();
    samples.iter_mut().for_each(|sample| sample.weight /= total);
    Some(samples)
}

fn push_residuals(case: &[Sample], costs: &[f64], residuals: &mut Vec<f64>) {
    let error = |sample: &Sample| {
        let predicted =
            LAUNCH_MICROSECONDS + (sample.plan.cycles)(costs) / f64::from(CARD.megahertz);
        (predicted / sample.microseconds).ln()
    };
    let errors: Vec<_> = case.iter().map(|sample| (sample, error(sample))).collect();
    let common: f64 = errors.iter().map(|(sample, error)| sample.weight * error).sum();
    residuals.extend(
        errors.iter().map(|(sample, error)| sample.weight.sqrt() * (error - FORGIVEN * common)),
    );

    let least = errors.iter().map(|(sample, error)| sample.loss + error).fold(f64::MAX, f64::min);
    let (mut likelihoods, mut losses) = (0.0, 0.0);
    for (sample, error) in errors {
        let likelihood = ((least - sample.loss - error) / SOFTNESS).exp();
        (likelihoods, losses) = (likelihoods + likelihood, losses + likelihood * sample.loss);
    }
    // Squared, this counts small losses nearly in proportion, and large ones more.
    let loss = losses / likelihoods;
    residuals.push(LOSS_WEIGHT * (loss * loss + 0.08 * loss + 1e-4).sqrt());
}

fn least_squares(mut x: Vec<f64>, residuals: impl Fn(&[f64]) -> Vec<f64>) -> Vec<f64> {
    const NUDGE: f64 = 1e-4;
    let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
    let mut damping = 0.05;
    for _ in 0..STEPS {
        let here = residuals(&x);
        let slope = |index: usize| -> Vec<f64> {
            let mut nudged = x.clone();
            nudged[index] += NUDGE;
            residuals(&nudged)
                .iter()
                .zip(&here)
                .map(|(there, here)| (there - here) / NUDGE)
                .collect()
        };
        let slopes: Vec<_> = (0..x.len()).map(slope).collect();
        let equation =
            |a: &Vec<f64>| slopes.iter().map(|b| dot(a, b)).chain([-dot(a, &here)]).collect();
        let normal_equations: Vec<_> = slopes.iter().map(equation).collect();
        for _ in 0..STEPS {
            let step = solve_damped(normal_equations.clone(), damping);
            let next: Vec<_> =
                x.iter().zip(step).map(|(x, step)| x + step.clamp(-1.0, 1.0)).collect();
            let there = residuals(&next);
            if dot(&there, &there) < dot(&here, &here) {
                (x, damping) = (next, damping / 3.0);
                break;
            }
            damping *= 5.0;
        }
    }
    x
}

/// Solves (A + `damping`·I)·x = b, given the `rows` of (A b). A is positive definite, so it needs no pivoting.
fn solve_damped(mut rows: Vec<Vec<f64>>, damping: f64) -> Vec<f64> {
    let n = rows.len();
    (0..n).for_each(|index| rows[index][index] += damping);
    for pivot in 0..n {
        let pivot_row = rows[pivot].clone();
        for row in (0..n).filter(|&row| row != pivot) {
            let factor = rows[row][pivot] / pivot_row[pivot];
            rows[row].iter_mut().zip(&pivot_row).for_each(|(own, of)| *own -= factor * of);
        }
    }
    (0..n).map(|index| rows[index][n] / rows[index][index]).collect()
}
