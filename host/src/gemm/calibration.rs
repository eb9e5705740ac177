//! The plans of a product, for the bench to fit the cost model to their times.

use ferrokern_kernels::index::{Axes, Strides};
use ferrokern_kernels::scalar::Dtype;

use super::Product;
pub use super::model::COSTS as GEMM_COSTS;
use super::model::Model;
use super::plan::for_each_plan;
use crate::cost::CostedPlan;
use crate::device::{Card, Datasheet};

/// A batch of products of dense matrices.
#[derive(Clone, Copy, Debug)]
pub struct DenseProduct {
    /// The types of A, B and C.
    pub dtypes: [Dtype; 3],
    /// m, n, k and the batch.
    pub sizes: [u64; 4],
    /// Whether A and B are stored as their transposes.
    pub transposed: [bool; 2],
}

impl DenseProduct {
    /// Every legal plan, on a card whose blocks can have this much shared memory.
    pub fn plans(&self, sheet: &Datasheet, shared_bytes: u32) -> Vec<CostedPlan> {
        let [m, n, k, batch] = self.sizes.map(|size| size as i64);
        let dense = |[rows, columns]: [i64; 2], by_columns| {
            let [row, column] = if by_columns { [1, rows] } else { [columns, 1] };
            Strides { row, column }
        };
        let strides = [
            dense([m, k], self.transposed[0]),
            dense([n, k], !self.transposed[1]),
            dense([m, n], false),
        ];
        let product = Product {
            batch: Axes::new((batch > 1).then_some((batch as u64, [m * k, n * k, m * n]))),
            ..Product::placeholder(self.dtypes, [m, n, k].map(|size| size as u64), strides)
        };
        let (card, mut plans) = (Card::new(sheet, shared_bytes), Vec::new());
        for_each_plan(&card, &product, &mut |&product, plan| {
            let description = plan.to_string();
            let cycles = move |costs: &[f64]| Model::new(costs).cycles(&card, &product, &plan);
            plans.push(CostedPlan { description, cycles: Box::new(cycles) });
        });
        plans
    }
}
