//! Launches a pass.

use ferrokern_kernels::kronmult::{Factor, Fetch, Groups, PassParams, RunningSum};
use ferrokern_kernels::scalar::{Raw, VECTOR_BYTES};

use super::tiling::Tiling;
use crate::Result;
use crate::device::Grid;
use crate::kronmult::grouping::Sharing;
use crate::kronmult::stage::Launch;

/// # Safety
/// As for [`Launch::queue`], and the tiling must be the stage's.
pub unsafe fn queue(launch: &Launch, tiling: &Tiling) -> Result<()> {
    let (items, teams) = (launch.items.len() as u64, u64::from(tiling.teams.count));
    let (mut groups, mut running_sum) = (launch.groups(teams), RunningSum::default());
    if launch.summation.is_some_and(|summation| summation.sharing == Sharing::All) {
        // Several teams have little left to write once they are added together.
        if teams == 1 && groups.split_stride > 1 {
            running_sum = tiling.running_sum(launch.device.card());
        }
        groups = Groups {
            split_stride: teams,
            split_span: items,
            round_stride: groups.splits * teams,
            ..groups
        };
    }
    let blocks = match groups.splits {
        0 => (items * tiling.tiles.count).div_ceil(teams),
        splits => splits * tiling.tiles.count,
    };
    let last_block = if launch.runs_backwards { blocks - 1 } else { 0 };
    let params = PassParams { last_block, running_sum, ..params(launch, tiling, groups) };
    let shared_bytes = tiling.shared_bytes + running_sum.vectors * VECTOR_BYTES as u32;
    let grid = Grid { blocks, threads: tiling.threads, shared_bytes };
    // SAFETY: the caller's contract, and the tiling fits its variant and its shared memory.
    unsafe {
        launch.device.launch(tiling.variant, grid, &params)?;
        launch.join(groups)
    }
}

fn params(launch: &Launch, tiling: &Tiling, groups: Groups) -> PassParams {
    let fetch = fetch(launch, tiling);
    let mut params = PassParams {
        x: launch.vectors(launch.x, tiling.rows[0]),
        y: launch.vectors(launch.y, tiling.rows[1]),
        alpha: launch.alpha,
        beta: launch.beta,
        last_block: 0,
        groups,
        tiles: tiling.tiles,
        teams: tiling.teams,
        running_sum: RunningSum::default(),
        fetch,
        // Measured on an H100, prefetching pays only for tiles that are not aligned.
        prefetches: (launch.beta != Raw::ZERO || launch.summation.is_some())
            && fetch != Fetch::Vectors,
        result: tiling.result,
        own_factors: 0,
        common_factors: 0,
        step_count: tiling.steps.len() as u32,
        factors: Default::default(),
        steps: Default::default(),
    };
    params.steps[..tiling.steps.len()].copy_from_slice(&tiling.steps);
    let copies = tiling.steps.iter().flat_map(|step| {
        step.factors.into_iter().zip([true, false]).take(1 + usize::from(step.paired))
    });
    let pitch = tiling.variant.spec.factor_pitch();
    for ((matrices, shape), (copies, is_transposed)) in
        launch.factors.iter().zip(launch.shapes).zip(copies)
    {
        let mut factor = Factor {
            items: matrices.items,
            strides: [matrices.strides.row, matrices.strides.column],
            shape: [shape.rows as u32, shape.columns as u32],
            copies,
            copy_strides: if is_transposed { [1, pitch] } else { [pitch, 1] },
        };
        // Neighbouring threads take the lines that lie closest in memory.
        if factor.strides[1].abs() < factor.strides[0].abs() {
            factor.strides.reverse();
            factor.shape.reverse();
            factor.copy_strides.reverse();
        }
        let count = (params.own_factors + params.common_factors) as usize;
        params.factors[count] = factor;
        if copies.pitch == 0 {
            params.common_factors += 1;
        } else {
            params.factors.swap(params.own_factors as usize, count);
            params.own_factors += 1;
        }
    }
    params
}

fn fetch(launch: &Launch, tiling: &Tiling) -> Fetch {
    if fetches_vectors(launch, tiling) {
        Fetch::Vectors
    } else if launch.x.vectors.stride == 1 && tiling.may_shift {
        Fetch::Shifted
    } else {
        Fetch::Elements
    }
}

/// Whether every contiguous range of x that a team fetches is a whole number of aligned vectors. A tile
/// with no inner axis is one contiguous range, and the last along an inner axis may run into its padding.
fn fetches_vectors(launch: &Launch, tiling: &Tiling) -> bool {
    let lanes = (VECTOR_BYTES / launch.dtype.size()) as u64;
    let (inner, width) = (tiling.tiles.inner, u64::from(tiling.tiles.width.get()));
    let ranges = if inner == 1 {
        [tiling.rows[0].into(); 2]
    } else {
        [inner + launch.x.padding as u64, width]
    };
    launch.x.vectors.stride == 1
        && launch.x.vectors.items.address.is_multiple_of(VECTOR_BYTES as u64)
        && ranges
            .into_iter()
            .chain([launch.x.vectors.items.stride.unsigned_abs()])
            .all(|len| len.is_multiple_of(lanes))
}
