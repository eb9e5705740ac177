//! Chooses a GEMM kernel and a split of k, by a model of the cycles that the busiest multiprocessor
//! spends.

use ferrokern_kernels::gemm::{Fetch, GemmParams, Matrices};
use ferrokern_kernels::kernel::Variant;
use ferrokern_kernels::scalar::VECTOR_BYTES;
use ferrokern_kernels::warp::Major;

use super::Product;
use crate::device::{Card, Grid};

/// Filling the pipeline and writing the tile, which other resident blocks can hide.
const CYCLES_PER_BLOCK: f64 = 4000.0;
/// A second launch.
const CYCLES_PER_JOIN: f64 = 5000.0;
/// Partial products are written to L2 and read back.
const PARTIAL_BYTES_PER_CYCLE: f64 = 800.0;
/// Copies of single elements at run-time strides take instructions from the arithmetic.
const ANY_STRIDES_SLOWDOWN: f64 = 1.15;

#[derive(Clone, Copy)]
pub struct Plan {
    pub variant: &'static Variant<GemmParams>,
    pub grid: Grid,
    pub splits: u64,
    pub split_depth: u64,
}

pub fn plan(card: &Card, product: &Product) -> Option<Plan> {
    let best = card.cheapest(|variant: &Variant<GemmParams>| {
        let spec = &variant.spec;
        let is_legal = spec.dtypes == product.dtypes
            && spec.shared_bytes <= card.shared_bytes
            && suits(spec.fetches[0], product, &product.a, 0)
            && suits(spec.fetches[1], product, &product.b_transposed, 1);
        is_legal.then(|| best_split(card, product, variant))?
    });
    best.map(|(_, plan)| plan)
}

/// Whether a kernel can fetch operand number `side` this way.
fn suits(fetch: Fetch, product: &Product, operand: &Matrices, side: usize) -> bool {
    let along_and_across = |major| match major {
        Major::Depth => (operand.strides.column, operand.strides.row),
        Major::Outer => (operand.strides.row, operand.strides.column),
    };
    match fetch {
        Fetch::AnyStrides => true,
        Fetch::Transposing(major) => along_and_across(major).0 == 1,
        Fetch::Vectors(major) => {
            let (along, across) = along_and_across(major);
            let lanes = (VECTOR_BYTES / product.dtypes[side].size()) as i64;
            let batch = product.batch.strides.iter().map(|strides| strides[side]);
            along == 1
                && operand.items.address.is_multiple_of(VECTOR_BYTES as u64)
                && batch.chain([across, operand.items.stride]).all(|stride| stride % lanes == 0)
        }
    }
}

fn best_split(
    card: &Card,
    product: &Product,
    variant: &'static Variant<GemmParams>,
) -> Option<(f64, Plan)> {
    let spec = &variant.spec;
    let ([m, n, k], [tile_m, tile_n, tile_k]) = (product.sizes, spec.tile.map(u64::from));
    let matrices = product.items * product.matrices_per_item();
    let tiles = matrices * m.div_ceil(tile_m) * n.div_ceil(tile_n);
    let multiprocessors = u64::from(card.multiprocessors);
    let resident = u64::from(variant.blocks_per_sm.min(card.blocks_fitting(spec.shared_bytes)));
    let slowdown =
        if spec.fetches.contains(&Fetch::AnyStrides) { ANY_STRIDES_SLOWDOWN } else { 1.0 };

    let most_blocks = if product.may_split { resident } else { 0 };
    let plans = (0..=most_blocks).map(|blocks_per_sm| {
        let wanted = (blocks_per_sm * multiprocessors / tiles).max(1);
        let split_depth = k.div_ceil(wanted).max(1).next_multiple_of(tile_k);
        let splits = k.div_ceil(split_depth).max(1);

        let per_sm = (tiles * splits).div_ceil(multiprocessors);
        // A multiprocessor with few warps cannot hide its latencies.
        let busy = (per_sm as f64).max(0.5 + resident as f64 / 4.0);
        let arithmetic =
            busy * (tile_m * tile_n) as f64 * split_depth as f64 / f64::from(spec.rate) * slowdown;
        let partial_bytes = (splits * matrices * m * n) as f64 * spec.dtypes[2].size() as f64;
        let join = if splits > 1 {
            CYCLES_PER_JOIN + partial_bytes / PARTIAL_BYTES_PER_CYCLE
        } else {
            0.0
        };
        let cost = arithmetic + per_sm.div_ceil(resident) as f64 * CYCLES_PER_BLOCK + join;
        (
            cost,
            Plan {
                variant,
                grid: Grid::full(variant, tiles * splits, spec.shared_bytes),
                splits,
                split_depth,
            },
        )
    });
    plans.min_by(|a, b| a.0.total_cmp(&b.0))
}
