//! Launches one pass, or two together.

use ferrokern_kernels::arch::PREFETCH_BYTES;
use ferrokern_kernels::index::{Divisor, Items, WideDivisor};
use ferrokern_kernels::kronmult::mma::{self, MmaPassParams, MmaStep, Phase, Runs, Walk};
use ferrokern_kernels::kronmult::{Batch, Groups, Vectors};
use ferrokern_kernels::scalar::{Dtype, Raw, VECTOR_BYTES};

use super::layout::{count, places};
use super::tiling::{Overlap, Tiling};
use crate::array::Untyped;
use crate::array::layout::Layout;
use crate::device::{Buffer, Grid};
use crate::elementwise::fill;
use crate::kronmult::OPERATION;
use crate::kronmult::schedule::Method;
use crate::kronmult::stage::{Launch, Padded};
use crate::{Error, Result};

/// # Safety
/// As for [`Launch::queue`], and the tiling must be the stage's.
pub unsafe fn queue(launch: &Launch, tiling: &Tiling) -> Result<()> {
    let mut params = MmaPassParams::default();
    let (phase, items) = (&mut params.phases[1], launch.items.len());
    describe(phase, launch, tiling);
    let blocks = match phase.groups.splits {
        0 => share_jobs(phase, launch, tiling, items),
        splits => (splits * phase.tiles.get()) as u32,
    };
    phase.last_block = if launch.runs_backwards { blocks - 1 } else { 0 };
    // A walk by single elements comes back to each line of x.
    phase.is_streamed[0] = launch.stays_in_l2 && (phase.runs[0].len > 0 || phase.fetch.unit > 1);
    let grid =
        Grid { blocks: blocks.into(), threads: tiling.threads, shared_bytes: tiling.allot().bytes };
    // SAFETY: the caller's contract, and the tiling fits its variant and its shared memory.
    unsafe {
        launch.device.launch(tiling.variant, grid, &params)?;
        launch.join(params.phases[1].groups)
    }
}

/// # Safety
/// As for [`Launch::queue`]. The stages must have been planned together, and the `counters` made for them.
pub unsafe fn queue_both(
    launches: [Launch; 2],
    overlap: &Overlap,
    counters: &Buffer,
) -> Result<()> {
    let [Method::Mma(first), Method::Mma(second)] = launches.each_ref().map(|of| &of.stage.method)
    else {
        return Err(Error::invalid(OPERATION, "only passes on the tensor cores share a launch"));
    };
    let [(mut producing, producers), (mut consuming, consumers)] =
        [(&launches[0], first), (&launches[1], second)].map(|(launch, tiling)| {
            let mut phase = Phase::default();
            describe(&mut phase, launch, tiling);
            let blocks = share_jobs(&mut phase, launch, tiling, overlap.items);
            (phase, blocks)
        });
    // TMA would need a fence of its own to see what other blocks wrote.
    consuming.runs[0].len = 0;
    // The ring should have L2 to itself.
    (producing.is_streamed, consuming.is_streamed) = ([true, false], [false, true]);
    let (device, items) = (counters.device(), launches[0].items.len());
    let batches = items.div_ceil(overlap.items) as u32;
    let (period, lag) = (u64::from(producers + consumers), batches.min(overlap.lag as u32));
    let params = MmaPassParams {
        overlap: mma::Overlap {
            counters: counters.address(),
            items: overlap.items as u32,
            batches,
            lag,
            ring: WideDivisor::new(overlap.ring as u64),
            producers,
            period: WideDivisor::new(period),
        },
        phases: [producing, consuming],
    };
    let shared_bytes = first.allot().bytes.max(second.allot().bytes);
    let grid =
        Grid { blocks: u64::from(batches + lag) * period, threads: first.threads, shared_bytes };
    let layout = Layout::from_axes([(overlap.counters(items), 1)]);
    // SAFETY: the caller's contract, and both tilings fit the variant and this shared memory.
    unsafe {
        fill(
            Raw::ZERO,
            Untyped { device, dtype: Dtype::I32, address: counters.address(), layout },
        )?;
        device.launch(first.variant, grid, &params)
    }
}

/// Divides the jobs of this many `items` among blocks, and returns their number.
fn share_jobs(phase: &mut Phase, launch: &Launch, tiling: &Tiling, items: usize) -> u32 {
    let (jobs, blocks) =
        (tiling.tiles(items) as u32, tiling.blocks(launch.device.card(), items) as u32);
    (phase.rounds, phase.longer_blocks) = (jobs / blocks, jobs % blocks);
    blocks
}

/// Fills an empty `phase`. It is too large to be returned by value in every call.
fn describe(phase: &mut Phase, launch: &Launch, tiling: &Tiling) {
    let (layout, allotment) = (&tiling.layout, tiling.allot());
    let rows = |side: usize| count(&layout.extents(side)) / tiling.tile[0] / tiling.tile[1];
    let dense = Padded { vectors: Batch { items: Items::default(), stride: 1 }, padding: 0 };
    let [mut x, mut y, partial] =
        [(launch.x, 0), (launch.y, 1), (dense, 1)].map(|(of, side)| launch.vectors(of, rows(side)));
    let (mut groups, mut extents, mut items) = (launch.groups(1), tiling.extents, 1);
    if tiling.folds_items {
        for vectors in [&mut x, &mut y] {
            vectors.items = vectors.items.skip(groups.first, launch.dtype.size());
            vectors.strides[0] = vectors.items.stride;
        }
        (items, groups) = (launch.items.len(), Groups { end: 1, ..Groups::default() });
        extents[0] = items;
    }
    let by_widest = |vectors: &Vectors, side| {
        let unit = if moves_by_vectors(tiling, vectors, side) { tiling.lanes() } else { 1 };
        walk(tiling, vectors, side, unit)
    };
    let prefetches = launch.beta != Raw::ZERO && launch.summation.is_none() && y.strides[2] == 1;
    (phase.x, phase.y, phase.groups) = (x.items, y.items, groups);
    (phase.alpha, phase.beta) = (launch.alpha, launch.beta);
    phase.extents = extents.map(|extent| extent as u64);
    (phase.depth, phase.width) = (tiling.tile[0], Divisor::new(tiling.tile[1]));
    phase.tiles = WideDivisor::new(tiling.tiles(items) as u64);
    phase.across = WideDivisor::new(extents[1].div_ceil(tiling.tile[1] as usize) as u64);
    phase.second_buffer = (tiling.buffers - 1) * allotment.buffer_len;
    phase.running_sum = allotment.running_sum;
    phase.tile_vectors = tiling.tile_len() / tiling.lanes();
    phase.step_count = layout.steps.len() as u32;
    (phase.fetch, phase.updates[0]) = (by_widest(&x, 0), by_widest(&y, 1));
    if launch.summation.is_some() {
        phase.updates[1] = by_widest(&partial, 1);
    }
    let overwrites = (launch.alpha, launch.beta) == (Raw::one(launch.dtype), Raw::ZERO);
    if overwrites && launch.summation.is_none() {
        phase.runs[1] = runs(tiling, &y, 1).unwrap_or_default();
    }
    // Only elements can be taken from a tile that is shifted.
    let takes_vectors = phase.updates.iter().any(|walk| walk.unit > 1) || tiling.has_running_sum;
    if !takes_vectors || starts_on_vectors(tiling, &x) {
        (phase.runs[0], phase.barrier) =
            (runs(tiling, &x, 0).unwrap_or_default(), allotment.barrier);
    }
    // If it is alone on its multiprocessor, no other block works while it waits for a tile.
    let is_contiguous = extents[1] == 1
        && x.strides[1] == 1
        && (tiling.tile[0] == 1 || x.strides[0] == x.rows.into());
    if tiling.resident == 1 && is_contiguous {
        phase.next_len = x.rows;
    }
    if prefetches {
        phase.prefetch = walk(tiling, &y, 1, PREFETCH_BYTES / launch.dtype.size() as u32);
    }
    for (step, sweep) in
        layout.sweeps().flat_map(|sweep| sweep.clone().map(move |step| (step, sweep.clone())))
    {
        let (axis, fibres) = (&layout.axes[layout.steps[step]], layout.fibres(&sweep));
        phase.refetches[tiling.factors[step].0 as usize] = true;
        phase.steps[step] = MmaStep {
            factor: launch.factors[axis.factor.unwrap_or(0)],
            shape: [axis.extents[1], axis.extents[0]],
            refetch: tiling.factors[step].0,
            fragments: allotment.fragments[step],
            stride: axis.stride,
            is_paired: sweep.len() == 2,
            fibres: count(&fibres) / tiling.tile[0],
            places: places(&fibres),
            row_weights: tiling.row_weights[step],
        };
    }
}

/// Whether every line of every tile is whole vectors, in global and in shared memory.
fn moves_by_vectors(tiling: &Tiling, vectors: &Vectors, side: usize) -> bool {
    let ([_, row, element], lanes) = (vectors.strides, i64::from(tiling.lanes()));
    let [inner, width] = [tiling.extents[1] as i64, tiling.tile[1].into()];
    // The last vector of a row may reach into padding, which only scratch memory has.
    let are_rows_whole = (width == inner && row == inner) || (width | row) % lanes == 0;
    tiling.layout.has_vectors(side, tiling.lanes())
        && element == 1
        && are_rows_whole
        && starts_on_vectors(tiling, vectors)
}

/// Whether every index of the outer axis of every item does.
fn starts_on_vectors(tiling: &Tiling, vectors: &Vectors) -> bool {
    (vectors.strides[0] | vectors.items.stride) % i64::from(tiling.lanes()) == 0
        && vectors.items.address.is_multiple_of(VECTOR_BYTES as u64)
}

/// The runs of a tile before the pass, for a `side` of 0, or after it, if the `vectors` lie as those need.
fn runs(tiling: &Tiling, vectors: &Vectors, side: usize) -> Option<Runs> {
    let ([outer, row, element], layout) = (vectors.strides, &tiling.layout);
    let is_dense = element == 1 && row == tiling.extents[1] as i64;
    let keeps_phase = !layout.has_depth
        || (outer - i64::from(layout.axes[0].stride)) % i64::from(tiling.lanes()) == 0;
    (tiling.in_runs[side] && is_dense && keeps_phase).then_some(())?;
    let (len, axes) = layout.runs(side, tiling.lanes())?;
    Some(Runs {
        len,
        count: Divisor::new(count(&axes) / tiling.tile[0]),
        places: places(&axes),
        stride: outer,
    })
}

/// The walk over a tile before the pass, for a `side` of 0, or after it.
fn walk(tiling: &Tiling, vectors: &Vectors, side: usize, unit: u32) -> Walk {
    let (extents, [outer, row, element]) = (tiling.layout.extents(side), vectors.strides);
    let ((lines, pitch), len) = (extents[0], count(&extents[1..]));
    let (units, has_depth) = (len.div_ceil(unit), tiling.tile[0] > 1);
    let leap = leap([units, lines], tiling.threads);
    Walk {
        unit,
        units: Divisor::new(units),
        lines: if has_depth { 0 } else { lines },
        leap,
        starts: units * leap,
        places: places(&extents[1..]),
        pitch,
        strides: [
            outer,
            if has_depth { outer } else { i64::from(len / tiling.tile[1]) * row },
            row,
            element,
        ]
        .map(|stride| stride.wrapping_mul(tiling.variant.spec.dtype.size() as i64)),
    }
}

/// Among how many threads to divide the walk down the `lines`, for each of their `units`.
pub fn leap([units, lines]: [u32; 2], threads: u32) -> u32 {
    // Starting a walk costs about as much as a turn of four lines.
    let turns = |leap: u32| (units * leap).div_ceil(threads) * (1 + lines.div_ceil(4 * leap));
    let fitting = (1..=4).map(|rounds| (rounds * threads / units).clamp(1, lines));
    fitting.chain([1]).min_by_key(|&leap| turns(leap)).unwrap_or(1)
}
