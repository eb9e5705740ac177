//! Both factors on the tensor cores, for orders whose sums no single warp could hold.
//!
//! A block has a tile of the inner axis, and a warp has two of its columns and a *band* of 16 rows of the second factor. The block takes
//! a *turn* for every eight i of each item of its split. In each half of a turn:
//!
//! 1. The band is applied along j, with four i of both columns as the B operand.
//! 2. For each column, that result is laid out as an A operand whose k is i. Times the first factor's transpose, it is added to the sums.
//!
//! So nothing returns to shared memory before the last item has passed.

use core::marker::PhantomData;

use super::{SumLayout, SumPassParams, SumPassSpec};
use crate::arch::{
    Eviction, F64Sm90, Global, Mma, Shared, Target, WARP_SIZE, commit_copies, computed_here,
    copy_async_or_zero, grid_dependency_wait, lane_index, opaque, sync_block, thread_index,
    uniform_warp_index, wait_for_copies,
};
use crate::gemm::Matrices;
use crate::index::array_of;
use crate::kernel::Kernel;
use crate::scalar::Real;

/// Rows in a band.
const BAND: u32 = 16;
/// The k of an instruction.
const STEP: u32 = 4;
/// The i of a turn.
const TURN: u32 = 2 * STEP;
/// Turns that a block has room for.
const STAGES: u32 = 3;
/// The most steps along j, and the most elements that a thread moves of a slab.
const MOST_STEPS: usize = 10;
const MOST_COPIES: usize = 8;

/// The pass for factors of up to 8·`ACROSS` rows and columns, in tiles of this `WIDTH`, with this many `BLOCKS` on a multiprocessor.
/// If it `HOLDS` a band, that stays in registers for all turns of an item.
pub struct SumInBands<
    T,
    const ACROSS: usize,
    const WIDTH: u32,
    const BLOCKS: u32,
    const HOLDS: bool,
>(PhantomData<T>);

/// An instruction's result, of which lane 4g + t has the rows g and g + 8 and the columns 2t and 2t + 1.
type Accumulator = [[f64; 2]; 2];

/// For each of a warp's columns, its band by every eight rows of the first factor. Of those a lane has t and t + 4.
type Sums<const ACROSS: usize> = [[Accumulator; ACROSS]; 2];

/// The next turn to fetch.
struct Ahead<T> {
    /// This thread's first element.
    source: Global<T>,
    /// The turn's item, counted from the first of the split.
    item: u32,
    /// Its first i.
    top: u32,
    stage: u32,
}

/// A block's work, as one of its warps sees it.
struct Job {
    split: u64,
    first: u64,
    items: u32,
    /// The tile's first column.
    left: u64,
    /// How many of its columns exist.
    columns: u32,
    /// The warp's band, and its pair of columns.
    band: u32,
    pair: u32,
}

impl<T: Real, const ACROSS: usize, const WIDTH: u32, const BLOCKS: u32, const HOLDS: bool> Kernel
    for SumInBands<T, ACROSS, WIDTH, BLOCKS, HOLDS>
{
    type Params = SumPassParams;
    const SPEC: SumPassSpec = SumPassSpec {
        dtype: T::DTYPE,
        size: Self::SIZE,
        layout: SumLayout::Bands,
        width: WIDTH,
        shared_bytes: STAGES * (Self::STAGE + Self::SECOND) * size_of::<T>() as u32,
    };
    const THREADS: u32 = Self::BANDS * Self::PAIRS * WARP_SIZE;
    const BLOCKS_PER_SM: u32 = BLOCKS;
    const TARGET: Target = Target::Sm90;
    const DEPENDENT_LAUNCH: bool = true;
    const WIDENS_TO_F64: bool = size_of::<T>() < size_of::<f64>();

    unsafe fn run(params: &SumPassParams, block: u64) {
        const {
            assert!(Self::STEPS <= MOST_STEPS && Self::COPIES <= MOST_COPIES);
            assert!(2 * ACROSS as u32 <= Self::BANDS * Self::PAIRS);
            assert!(ACROSS as u32 * Self::SLAB <= STAGES * (Self::STAGE + Self::SECOND));
        }
        grid_dependency_wait();
        let (job, memory) = (Job::new(params, block, WIDTH), Shared::<T>::START.in_register());
        let mut ahead = Self::first_turn(params, &job);
        for _ in 0..opaque(STAGES - 1) {
            Self::fetch(params, &job, &mut ahead, memory);
        }
        wait_for_copies(STAGES - 2);
        sync_block();

        let (mut sums, mut item) = ([[[[0.0; 2]; 2]; ACROSS]; 2], 0);
        while item < job.items {
            if item + 1 == job.items {
                Self::prefetch_output(params, &job);
            }
            let fragments = Self::band_of(&job, memory, item);
            let fragment = |step: usize| -> [f64; 2] {
                array_of(|half| {
                    fragments.offset((2 * step + half) as u32 * WARP_SIZE).load().into()
                })
            };
            let held: [_; MOST_STEPS] =
                array_of(
                    |step| if HOLDS && step < Self::STEPS { fragment(step) } else { [0.0; 2] },
                );
            let band = |step: usize| if HOLDS { held[step] } else { fragment(step) };
            let mut rows = params.shapes[0][1] as i32;
            while rows > 0 {
                // The oldest stage follows the one that is filled next.
                let stage = memory.offset((ahead.stage + 1) % STAGES * Self::STAGE);
                let halfway = match rows > STEP as i32 {
                    true => Self::apply_second((params, &job), band, stage, 2),
                    false => Self::apply_second((params, &job), band, stage, 1),
                };
                // Here the warps are out of step, so others keep the tensor cores busy.
                Self::fetch(params, &job, &mut ahead, memory);
                Self::apply_first(&mut sums, halfway, stage, rows as u32);
                wait_for_copies(STAGES - 2);
                sync_block();
                rows = opaque((rows - TURN as i32) as u32) as i32;
            }
            item = opaque(item + 1);
        }
        Self::store_as_slabs(&job, sums, memory);
        sync_block();
        Self::write(params, &job, memory);
    }
}

impl Job {
    /// # Safety
    /// Every lane must reach this same call.
    unsafe fn new(params: &SumPassParams, block: u64, width: u32) -> Self {
        let ((split, tile), warp) = (params.tiles.div_rem(block), uniform_warp_index());
        let (band, pair) = (warp / (width / 2), warp % (width / 2));
        let ([first, end], left) = (params.groups.items_of(split), tile * u64::from(width));
        let columns = (params.inner - left).min(width.into()) as u32;
        Self { split, first, items: (end - first) as u32, left, columns, band, pair }
    }
}

impl<T: Real, const ACROSS: usize, const WIDTH: u32, const BLOCKS: u32, const HOLDS: bool>
    SumInBands<T, ACROSS, WIDTH, BLOCKS, HOLDS>
{
    const SIZE: u32 = 8 * ACROSS as u32;
    const STEPS: usize = 2 * ACROSS;
    const BANDS: u32 = Self::SIZE.div_ceil(BAND);
    const PAIRS: u32 = WIDTH / 2;

    /// A *slab* is a turn's elements as [j, i, column]. With these pitches of j and i, neither copies nor fragments meet in a bank.
    const PITCHES: [u32; 2] =
        if WIDTH == 8 { [TURN * WIDTH + 2, WIDTH] } else { [TURN * (WIDTH + 2) + 4, WIDTH + 2] };
    const SLAB: u32 = Self::SIZE * Self::PITCHES[0];
    /// A thread moves one i and one column of a slab, at every so many j.
    const LEAP: u32 = 2 * Self::BANDS;
    const COPIES: usize = Self::SIZE.div_ceil(Self::LEAP) as usize;

    /// A stage has a slab, and then the turn's columns of the first factor, in fragments.
    const STAGE: u32 = Self::SLAB + TURN * Self::SIZE;
    /// After all stages come the second factors of as many items, in fragments.
    const SECOND: u32 = Self::BANDS * BAND * Self::SIZE;

    /// The j, the i and the column of this thread's first element in a slab.
    fn own() -> [u32; 3] {
        let thread = opaque(thread_index());
        [thread / WIDTH / TURN, thread / WIDTH % TURN, thread % WIDTH]
    }

    fn place([j, i, column]: [u32; 3]) -> u32 {
        j * Self::PITCHES[0] + i * Self::PITCHES[1] + column
    }

    /// This lane's first entry of its warp's band of an `item`'s second factor.
    fn band_of(job: &Job, memory: Shared<T>, item: u32) -> Shared<T> {
        let band = job.band * BAND * Self::SIZE;
        memory.offset(STAGES * Self::STAGE + item % STAGES * Self::SECOND + band + lane_index())
    }

    /// # Safety
    /// The job must be the block's.
    unsafe fn first_turn(params: &SumPassParams, job: &Job) -> Ahead<T> {
        let [j, i, column] = Self::own();
        let row = i64::from(i * params.shapes[1][1] + j) * params.pitch;
        let source = params.x.at_row(job.first).offset(row + job.left as i64 + i64::from(column));
        Ahead { source, item: 0, top: 0, stage: 0 }
    }

    /// Starts the copies of the turn `ahead`, if there is one, as a group.
    ///
    /// # Safety
    /// Every thread must call this, with a barrier since the stage was read.
    unsafe fn fetch(params: &SumPassParams, job: &Job, ahead: &mut Ahead<T>, memory: Shared<T>) {
        if ahead.item < job.items {
            let ([[_, rows], [_, depth]], item) =
                (params.shapes, job.first + u64::from(ahead.item));
            let (stage, own @ [j, i, column]) =
                (memory.offset(ahead.stage * Self::STAGE), Self::own());
            // What an i or a column that does not exist yields is never used.
            if (ahead.top + i < rows) & (column < job.columns) {
                let (mut source, target) = (ahead.source, stage.offset(Self::place(own)));
                let leap = computed_here(i64::from(Self::LEAP) * params.pitch);
                for down in (0..Self::COPIES as u32).map(|copy| copy * Self::LEAP) {
                    if down + Self::LEAP <= Self::SIZE || j + down < Self::SIZE {
                        let target = target.offset(down * Self::PITCHES[0]);
                        Eviction::new(true).copy_async_or_zero(target, source, j + down < depth);
                    }
                    source = source.offset(leap).computed_here();
                }
            }
            Self::fetch_first(params, (job, item), ahead.top, stage.offset(Self::SLAB));
            if ahead.top == 0 {
                Self::fetch_second(params, (job, item), Self::band_of(job, memory, ahead.item));
            }
            let taken = (rows - ahead.top).min(TURN);
            ahead.source = ahead.source.offset(i64::from(taken * depth) * params.pitch);
            ahead.top += taken;
            if ahead.top == rows {
                (ahead.item, ahead.top) = (ahead.item + 1, 0);
            }
        }
        ahead.stage = (ahead.stage + 1) % STAGES;
        commit_copies();
    }

    /// Starts to copy a turn's columns of an `item`'s first factor, padded with zeros. Each warp takes one of the `fragments`.
    ///
    /// # Safety
    /// As for [`Self::fetch`], and the item must exist.
    unsafe fn fetch_first(
        params: &SumPassParams,
        (job, item): (&Job, u64),
        top: u32,
        fragments: Shared<T>,
    ) {
        let (Matrices { items, strides }, [rows, columns]) = (params.factors[0], params.shapes[0]);
        let (warp, lane) = (job.band * Self::PAIRS + job.pair, opaque(lane_index()));
        if warp < 2 * ACROSS as u32 {
            let (g, t) = (lane / 4, lane % 4);
            let (row, column) = (warp / 2 * 8 + g / 2 + g % 2 * 4, top + warp % 2 * STEP + t);
            copy_async_or_zero(
                fragments.offset(warp * WARP_SIZE + lane),
                items.locate(item).offset(strides.at(row.into(), column.into())),
                (row < rows) & (column < columns),
            );
        }
    }

    /// Starts to copy a `band` of an `item`'s second factor, padded with zeros. The warps that share it take turns.
    ///
    /// # Safety
    /// As for [`Self::fetch`], and the item must exist.
    unsafe fn fetch_second(params: &SumPassParams, (job, item): (&Job, u64), band: Shared<T>) {
        const { assert!(Self::SIZE.is_multiple_of(Self::PAIRS / 2 * STEP)) }
        let (Matrices { items, strides }, [rows, columns]) = (params.factors[1], params.shapes[1]);
        let (pair, lane) = (job.pair, opaque(lane_index()));
        let (row, column) = (job.band * BAND + pair % 2 * 8 + lane / 4, pair / 2 * STEP + lane % 4);
        let mut source = items.locate(item).offset(strides.at(row.into(), column.into()));
        for round in 0..Self::SIZE / (Self::PAIRS / 2 * STEP) {
            let skipped = Self::PAIRS / 2 * STEP;
            let target = band.offset((round * Self::PAIRS + pair) * WARP_SIZE);
            copy_async_or_zero(target, source, (row < rows) & (column + round * skipped < columns));
            source = source.offset(i64::from(skipped) * strides.column).computed_here();
        }
    }

    /// The `band` times this many `halves` of the slab in a `stage`. In each, a lane has i = t of both columns.
    ///
    /// # Safety
    /// Every lane must reach this same call, with the stage settled.
    unsafe fn apply_second(
        (params, job): (&SumPassParams, &Job),
        band: impl Fn(usize) -> [f64; 2],
        stage: Shared<T>,
        halves: usize,
    ) -> [Accumulator; 2] {
        let (g, t, mut halfway) = (lane_index() / 4, lane_index() % 4, [[[0.0; 2]; 2]; 2]);
        let own = stage.offset(Self::place([t, g / 2, 2 * job.pair + g % 2]));
        for step in 0..Self::STEPS {
            if step + 1 < Self::STEPS || params.shapes[1][1] > Self::SIZE - STEP {
                let fragment = band(step);
                for half in 0..halves {
                    let element =
                        own.offset(Self::place([step as u32 * STEP, half as u32 * STEP, 0]));
                    F64Sm90::multiply_add(fragment, element.load().into(), &mut halfway[half]);
                }
            }
        }
        halfway
    }

    /// Adds the `halfway` result times the first factor's columns in a `stage` to the `sums`. That many `rows` of i are left.
    ///
    /// # Safety
    /// As for [`Self::apply_second`].
    unsafe fn apply_first(
        sums: &mut Sums<ACROSS>,
        halfway: [Accumulator; 2],
        stage: Shared<T>,
        rows: u32,
    ) {
        let fragments = stage.offset(Self::SLAB + lane_index());
        for half in 0..2 {
            if half == 0 || rows > STEP {
                // Padding is zero on both sides, so it never meets an infinity.
                let exists = half as u32 * STEP + lane_index() % 4 < rows;
                let operands: [[f64; 2]; 2] = array_of(|column| {
                    array_of(|row| if exists { halfway[half][row][column] } else { 0.0 })
                });
                for across in 0..ACROSS {
                    let entry = fragments.offset((2 * across + half) as u32 * WARP_SIZE).load();
                    for column in 0..2 {
                        F64Sm90::multiply_add(
                            operands[column],
                            entry.into(),
                            &mut sums[column][across],
                        );
                    }
                }
            }
        }
    }

    /// Asks for the tile of the output to be brought into L2, if it will be read. All blocks end together, and would then only wait for it.
    ///
    /// # Safety
    /// The job must be the block's.
    unsafe fn prefetch_output(params: &SumPassParams, job: &Job) {
        let (vector, stride, beta) = params.destination::<T>(job.split);
        let rows = if beta == T::ZERO { 0 } else { params.shapes[0][0] * params.shapes[1][0] };
        let mut row = opaque(thread_index());
        while row < rows {
            vector.offset((u64::from(row) * params.inner + job.left) as i64 * stride).prefetch();
            row = opaque(row + Self::THREADS);
        }
    }

    /// Lays the `sums` out as a slab for every eight rows of the first factor, so that whole rows of the tile can leave together.
    ///
    /// # Safety
    /// Nothing may be using the `memory`.
    unsafe fn store_as_slabs(job: &Job, sums: Sums<ACROSS>, memory: Shared<T>) {
        let lane = opaque(lane_index());
        for half in 0..2 {
            let row = job.band * BAND + 8 * half as u32 + lane / 4;
            if Self::SIZE.is_multiple_of(BAND) || row < Self::SIZE {
                let own = memory.offset(Self::place([row, lane % 4, 2 * job.pair]));
                for index in 0..4 * ACROSS {
                    let (across, lower, column) = (index / 4, index / 2 % 2, index % 2);
                    let place = Self::place([0, 4 * lower as u32, column as u32]);
                    let sum = T::nearest(sums[column][across][half][lower]);
                    own.offset(across as u32 * Self::SLAB + place).store(sum);
                }
            }
        }
    }

    /// Puts the slabs in `memory` in the output, or in the partial sum of the `job`'s split.
    ///
    /// # Safety
    /// The job must be the block's, and the slabs settled.
    unsafe fn write(params: &SumPassParams, job: &Job, memory: Shared<T>) {
        let ([[rows, _], [rows_within, _]], own @ [j, i, column]) = (params.shapes, Self::own());
        let (vector, stride, beta) = params.destination::<T>(job.split);
        let pitch = params.inner as i64 * stride;
        let corner =
            i64::from(i * rows_within + j) * pitch + (job.left + u64::from(column)) as i64 * stride;
        let leaps = [TURN * rows_within, Self::LEAP].map(|rows| i64::from(rows) * pitch);
        let rows = if column < job.columns { rows } else { 0 };
        let for_each_element = |visit: &mut dyn FnMut([usize; 2], Global<T>)| {
            let mut start = vector.offset(corner).computed_here();
            for across in 0..ACROSS {
                let mut at = start;
                for copy in 0..Self::COPIES {
                    if (i + across as u32 * TURN < rows)
                        & (j + copy as u32 * Self::LEAP < rows_within)
                    {
                        visit([across, copy], at);
                    }
                    at = at.offset(leaps[1]).computed_here();
                }
                start = start.offset(leaps[0]).computed_here();
            }
        };
        // All loads are in flight together.
        let mut olds = [[T::ZERO; MOST_COPIES]; ACROSS];
        if beta != T::ZERO {
            for_each_element(&mut |[across, copy], at| olds[across][copy] = at.load());
        }
        let (slabs, alpha) = (memory.offset(Self::place(own)), T::from_raw(params.alpha));
        for_each_element(&mut |[across, copy], at| {
            let place = across as u32 * Self::SLAB + Self::place([copy as u32 * Self::LEAP, 0, 0]);
            at.store(olds[across][copy].mul_add(beta, slabs.offset(place).load().times(alpha)));
        });
    }
}
