//! The plans of a product, for the bench to fit the cost models to their times.

use std::collections::BTreeMap;

use ferrokern_kernels::scalar::Dtype;

pub use super::model::COSTS as KRONMULT_COSTS;
use super::model::Model;
use super::problem::{FactorKind, FactorShape};
use super::schedule::{Method, Request, Schedule, Stage};
use super::{assembled, cluster, fma, mma, planes, short, sum};
use crate::cost::CostedPlan;
use crate::device::{Card, Datasheet};

/// A batch of products whose factors all have one shape.
#[derive(Clone, Copy, Debug)]
pub struct DenseKronmult {
    /// The element type.
    pub dtype: Dtype,
    /// How many factors there are, their rows and columns, and the batch.
    pub sizes: [usize; 4],
    /// Whether all items have the same factors.
    pub are_common: bool,
    /// Whether they add into one output.
    pub sums: bool,
    /// Whether β differs from zero.
    pub reads_y: bool,
}

impl DenseKronmult {
    /// The plans for this many [`ranks`](crate::internals::Overrides::plan_rank), on a card whose blocks
    /// can have this much shared memory, and which holds this many `clusters` of 8 blocks and of 16.
    pub fn plans(
        &self,
        sheet: &Datasheet,
        shared_bytes: u32,
        clusters: [u32; 2],
        ranks: usize,
    ) -> Vec<CostedPlan> {
        let Self { dtype, sizes: [count, rows, columns, items], are_common, sums, reads_y } = *self;
        let factor = FactorShape { rows, columns, is_common: are_common, kind: FactorKind::Dense };
        let factors = vec![factor; count];
        let request = Request {
            dtype,
            factors,
            items,
            most_items: items,
            sums,
            has_one_output: sums,
            reads_y,
            has_tables: false,
        };
        let card = Card { clusters, ..Card::new(sheet, shared_bytes) };
        let schedules: BTreeMap<_, _> = (0..ranks)
            .filter_map(|plan_rank| Schedule::search(&Card { plan_rank, ..card }, &request))
            .filter(|schedule| {
                schedule.stages.iter().all(|stage| !matches!(stage.method, Method::Gemm))
            })
            .map(|schedule| (schedule.to_string(), schedule))
            .collect();
        let costed = |(description, schedule)| CostedPlan {
            description,
            cycles: Box::new(move |costs| cycles(&card, &Model::new(costs), &schedule)),
        };
        schedules.into_iter().map(costed).collect()
    }
}

fn cycles(card: &Card, model: &Model, schedule: &Schedule) -> f64 {
    let (whole, mut demands, mut cycles) = (schedule.request.task(), Vec::new(), 0.0);
    for (position, Stage { factors, outer, inner, method, .. }) in
        schedule.stages.iter().enumerate()
    {
        let task =
            whole.part(factors.clone(), [*outer, *inner], position + 1 == schedule.stages.len());
        match method {
            Method::Fma(tiling) => cycles += fma::cycles(card, model, &task, tiling),
            Method::Short(tiling) => cycles += short::cycles(card, model, &task, tiling),
            Method::Cluster(tiling) => cycles += cluster::cycles(card, model, &task, tiling),
            Method::Planes(tiling) => cycles += planes::cycles(card, model, &task, tiling),
            Method::Assembled(kernel) => cycles += assembled::cycles(card, model, &task, kernel),
            Method::Mma(tiling) => demands.push(mma::Demand::new(card, &task, tiling)),
            Method::Sum(tiling) => cycles += sum::cycles(card, model, &task, tiling),
            Method::Contraction(contraction) => {
                let sizes = [task.items, schedule.stages[position - 1].padding];
                cycles += contraction.cost(card, model, sizes).map_or(0.0, |(cycles, _)| cycles);
            }
            Method::Gemm | Method::Scale => {}
        }
    }
    match &schedule.overlap {
        Some(overlap) => mma::together(card, model, &demands, Some(overlap)),
        None => cycles + demands.iter().map(|demand| demand.cycles(card, model)).sum::<f64>(),
    }
}
