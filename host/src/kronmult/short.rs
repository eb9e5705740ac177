//! Plans and launches the kernel for short vectors.

use std::fmt::{self, Display};

use arrayvec::ArrayVec;
use ferrokern_kernels::arch::WARP_SIZE;
use ferrokern_kernels::index::{Divisor, Items};
use ferrokern_kernels::kernel::Variant;
use ferrokern_kernels::kronmult::{Batch, MAX_FACTORS, ShortParams, ShortStep, Staging};
use ferrokern_kernels::scalar::Raw;

use super::mma::leap;
use super::model::{H100, Model};
use super::problem::FactorShape;
use super::schedule::Task;
use super::stage::Launch;
use crate::Result;
use crate::cost::overlapped;
use crate::device::{Card, Grid};

/// The sizes to aim at for a bundle, in bytes for each thread.
const BYTES_PER_THREAD: [u32; 5] = [48, 72, 110, 160, 240];

/// A longer side is better left to the tensor cores, or to GEMM. The elements of a factor must also stay
/// within the range of a [`Divisor`].
const MOST_SIDE: usize = 48;

/// Room to skew the columns of a factor by, so that they start in different banks.
const SKEW: u32 = 32;

#[derive(Clone)]
pub struct Tiling {
    variant: &'static Variant<ShortParams>,
    threads: u32,
    /// How many blocks a multiprocessor holds.
    resident: u32,
    bundle: u32,
    /// Each step, after the position of its factor. The pitch of the factor's columns is not yet skewed.
    steps: ArrayVec<(usize, ShortStep), MAX_FACTORS>,
    /// Where y is staged.
    old: u32,
    shared_bytes: u32,
}

/// The best tiling and the cycles it takes, if the kernel is a candidate and can do the task.
pub fn best(card: &Card, task: &Task) -> Option<(f64, Tiling)> {
    let variant =
        card.least_candidate::<ShortParams, _>(|dtype| (*dtype == task.dtype).then_some(0))?;
    let longest = task.tile_rows().filter(|&len| len <= variant.threads as usize)? as u32;
    if !task.is_regular
        || task.outer * task.inner > 1
        || task.factors.iter().any(|of| of.is_dense() && of.rows.max(of.columns) > MOST_SIDE)
        || !(1..=MAX_FACTORS).contains(&task.factors.len())
    {
        return None;
    }
    let own = task.factors.iter().filter(|factor| !factor.is_common);
    let item_len =
        own.map(|factor| (factor.rows * factor.columns) as u32).sum::<u32>() + 2 * longest;
    let threads = (2..=variant.threads / WARP_SIZE)
        .map(|warps| warps * WARP_SIZE)
        .filter(|&threads| threads >= longest);
    let tilings = threads.flat_map(|threads| {
        BYTES_PER_THREAD.into_iter().filter_map(move |bytes| {
            let (wanted, leap) =
                (bytes * threads / task.dtype.size() as u32 / item_len, threads / longest);
            // Whole turns of every thread's walk.
            let grain = if wanted >= 3 * leap { 4 * leap } else { leap.min(wanted).max(1) };
            let bundle = ((wanted + grain / 2) / grain).max(1) * grain;
            let tiling =
                lay_out(card, task, variant, [threads, task.items.min(bundle as usize) as u32])?;
            let cycles = cycles(card, &H100, task, &tiling);
            Some((cycles * card.scatter(threads) * card.scatter(bytes), tiling))
        })
    });
    tilings.min_by(|a, b| a.0.total_cmp(&b.0))
}

fn lay_out(
    card: &Card,
    task: &Task,
    variant: &'static Variant<ShortParams>,
    [threads, bundle]: [u32; 2],
) -> Option<Tiling> {
    let factors = task.factors;
    let mut order: ArrayVec<_, MAX_FACTORS> =
        (0..factors.len()).filter(|&at| factors[at].is_dense()).collect();
    // Shrinking first keeps every vector within the longer of x and y.
    order.sort_by(|&a, &b| factors[a].growth().total_cmp(&factors[b].growth()));
    let mut extents: ArrayVec<_, MAX_FACTORS> =
        factors.iter().map(|factor| factor.columns as u32).collect();
    let result_len = factors.iter().map(|factor| factor.rows as u32).product::<u32>();
    let buffer_len = bundle * result_len.max(extents.iter().product());
    let mut end = buffer_len * order.len().min(2) as u32;

    let step = |(turn, &position): (u32, &usize)| {
        let FactorShape { rows, columns, is_common, .. } = factors[position];
        let ([rows, columns], len) =
            ([rows as u32, columns as u32], extents.iter().product::<u32>());
        extents[position] = rows;
        let (new_len, factor) = (len / columns * rows, end);
        let pitches = if is_common { [0, rows] } else { [rows, bundle * rows] };
        end += columns * (pitches[1] + SKEW);
        let step = ShortStep {
            places: [turn, turn + 1].map(|turn| turn % 2 * buffer_len),
            len,
            new_len: Divisor::new(new_len),
            leap: threads / new_len,
            inner: Divisor::new(extents[position + 1..].iter().product()),
            rows: Divisor::new(rows),
            columns,
            factor,
            pitches,
        };
        (position, step)
    };
    let steps = (0..).zip(&order).map(step).collect();
    let len = if task.sums { end.max(threads) } else { end + bundle * result_len };
    let shared_bytes = len * task.dtype.size() as u32;
    let resident =
        (variant.threads * variant.blocks_per_sm / threads).min(card.blocks_fitting(shared_bytes));
    (resident > 0).then_some(Tiling {
        variant,
        threads,
        resident,
        bundle,
        steps,
        old: end,
        shared_bytes,
    })
}

pub fn cycles(card: &Card, model: &Model, task: &Task, tiling: &Tiling) -> f64 {
    let (size, warps) = (task.dtype.size() as f64, f64::from(tiling.threads / WARP_SIZE));
    // All below counts for a block's warps.
    let (mut turns, mut terms, mut moved, mut fetches) = (0.0, 0.0, 0.0, 0.0);
    let mut fetch = |len: u32, items: u32| {
        let leap = leap([len, items], tiling.threads);
        fetches += f64::from((len * leap).div_ceil(WARP_SIZE) * (1 + items.div_ceil(4 * leap)));
        moved += f64::from(len * items) * size;
    };
    for (_, step) in &tiling.steps {
        let own = f64::from(
            (step.leap * step.new_len.get()).div_ceil(WARP_SIZE)
                * tiling.bundle.div_ceil(4 * step.leap),
        );
        (turns, terms) = (turns + own, terms + own * f64::from(step.columns));
        fetch(step.rows.get() * step.columns, if step.pitches[0] == 0 { 1 } else { tiling.bundle });
    }
    let lens = [tiling.steps[0].1.len, tiling.steps[tiling.steps.len() - 1].1.new_len.get()];
    let moves = [lens[0], lens[1], lens[1]].into_iter();
    let moves = moves.take(if task.sums { 1 } else { 2 + usize::from(task.updates) });
    moves.for_each(|len| fetch(len, tiling.bundle));

    let (bundles, steps) =
        (task.items.div_ceil(tiling.bundle as usize) as f64, tiling.steps.len() as f64);
    let rounds = (bundles / f64::from(card.multiprocessors)).ceil();
    let instructions = warps * (model.short_per_warp + model.short_per_step * steps)
        + model.short_per_fetch * fetches
        + model.short_per_turn * turns
        + model.short_per_term * terms;
    let shared = model.short_wavefront * size / 4.0 * (8.0 * terms + 4.0 * turns)
        + model.short_copy * moved / 128.0;
    let busy = rounds * overlapped([model.short_instruction * instructions, shared]);
    let latency = (rounds / f64::from(tiling.resident)).ceil()
        * (model.short_block + model.short_lone * instructions / warps);
    let memory = model.short_memory * card.memory_cycles(bundles * moved);
    let joining = if task.sums { model.short_join } else { 0.0 };
    model.short_start + joining + overlapped([busy, latency, memory])
}

impl Tiling {
    /// Into how many splits it divides `items` that share an output: as many as run at once.
    pub fn splits(&self, card: &Card, items: usize) -> usize {
        items.div_ceil(self.bundle as usize).min((card.multiprocessors * self.resident) as usize)
    }
}

impl Display for Tiling {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, {} threads for {} items", self.variant.name, self.threads, self.bundle)
    }
}

/// # Safety
/// As for [`Launch::queue`], and the tiling must be the stage's.
pub unsafe fn queue(launch: &Launch, tiling: &Tiling) -> Result<()> {
    let (size, groups) = (launch.dtype.size(), launch.groups(tiling.bundle.into()));
    let from_first = |items: Items| items.skip(groups.first, size);
    let items = launch.items.len() as u64;
    let blocks = if groups.splits > 0 {
        groups.splits
    } else {
        items.div_ceil(tiling.bundle.into()).min(i32::MAX as u64)
    };
    let mut params = ShortParams {
        y: Batch { items: from_first(launch.y.vectors.items), ..launch.y.vectors },
        alpha: launch.alpha,
        beta: launch.beta,
        items,
        bundle: tiling.bundle,
        blocks: blocks as u32,
        sums: groups.splits > 0,
        old: tiling.old,
        step_count: tiling.steps.len() as u32,
        ..ShortParams::default()
    };
    // Each axis is an extent, a stride in global memory and one in shared memory, the lines' first.
    let mut operands = ArrayVec::<_, { MAX_FACTORS + 2 }>::new();
    let mut stage = |items: Items, [place, pitch]: [u32; 2], axes: [(u32, i64, u32); 2]| {
        let len = axes[0].0 * axes[1].0;
        operands.push(Staging {
            address: from_first(items).address,
            strides: [items.stride, axes[0].1, axes[1].1]
                .map(|stride| stride.wrapping_mul(size as i64)),
            place,
            pitches: [pitch, axes[0].2, axes[1].2],
            len: Divisor::new(len),
            line: Divisor::new(axes[1].0),
            leap: leap([len, if pitch == 0 { 1 } else { tiling.bundle }], tiling.threads),
        });
    };
    for (target, &(position, mut step)) in params.steps.iter_mut().zip(&tiling.steps) {
        let (factor, rows) = (launch.factors[position], step.rows.get());
        let by_columns = factor.strides.row.abs() <= factor.strides.column.abs();
        // The columns that a warp writes at once start in different banks.
        let of_a_column = rows * (WARP_SIZE / (rows * step.columns)).max(1);
        let wanted = if by_columns { of_a_column } else { (WARP_SIZE / step.columns) | 1 };
        step.pitches[1] += wanted.wrapping_sub(step.pitches[1]) % SKEW;
        let [down, across] =
            [(rows, factor.strides.row, 1), (step.columns, factor.strides.column, step.pitches[1])];
        stage(
            factor.items,
            [step.factor, step.pitches[0]],
            if by_columns { [across, down] } else { [down, across] },
        );
        *target = step;
    }
    let mut stage_vectors = |of: Batch, place: u32, len: u32| {
        stage(of.items, [place, len], [(1, 0, 0), (len, of.stride, 1)])
    };
    stage_vectors(launch.x.vectors, 0, tiling.steps[0].1.len);
    if groups.splits > 1 {
        let items =
            Items { address: groups.partials, stride: groups.partial_pitch as i64, table: 0 };
        (params.y, params.beta) = (Batch { items, stride: 1 }, Raw::ZERO);
    } else if params.sums && groups.first > 0 {
        params.beta = Raw::one(launch.dtype);
    } else if !params.sums && !launch.beta.is_zero(launch.dtype) {
        stage_vectors(launch.y.vectors, tiling.old, launch.stage.result_len as u32);
    }
    params.operands[..operands.len()].copy_from_slice(&operands);
    params.operand_count = operands.len() as u32;
    let grid = Grid { blocks, threads: tiling.threads, shared_bytes: tiling.shared_bytes };
    // SAFETY: the caller's contract, and the tiling fits its variant and its shared memory.
    unsafe {
        launch.device.launch(tiling.variant, grid, &params)?;
        launch.join(groups)
    }
}
