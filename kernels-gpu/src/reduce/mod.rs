//! Reduces each line of an array to one value.
//!
//! The elements of a line always meet in the same order: neighbours first, then neighbouring pairs,
//! and so on up a binary tree. So a sum is exactly a pairwise sum, and its bits depend on neither the
//! array's layout, nor the card, nor the [`Schedule`], which only says who takes which levels:
//!
//! 1. a thread joins a short run of elements in its registers;
//! 2. a warp joins its runs by shuffles;
//! 3. a block joins its warps and its rounds in shared memory;
//! 4. if a line is longer than a block's part of it, another launch joins the parts in the same way.
//!
//! [`Reduce`] loads straight into registers, and takes any layout. [`ReduceBoxes`] goes through shared
//! memory, which suits short and misaligned rows.

mod boxes;
mod leaves;
mod norm;
mod reductions;

use core::marker::PhantomData;

use cust_derive::DeviceCopyCore as DeviceCopy;

pub use boxes::{BOX_RUNS, ReduceBoxes, ReduceBoxesParams, slots};
pub use leaves::{Elements, Leaves, Mapped};
pub use norm::{ComplexNorm, Norm, ScaledNorm};
use reductions::tree;
pub use reductions::{ArgMax, ArgMin, Dot, Fold, InnerProduct, Mean, Reduction, RunShape};

use crate::arch::{Global, Shared, WARP_SIZE, sync_block, thread_index, unlikely};
use crate::block::for_each_index;
use crate::index::{Axes, WideDivisor, array_of};
use crate::kernel::{Kernel, Params};
use crate::operations::ReduceOp;
use crate::scalar::{Dtype, Scalar, Vector};
use crate::warp::Shuffled;

/// Elements in a run, unless they are [`Source::Stride`] apart.
pub const SHORT_RUN: usize = 4;

/// Vectors that a thread keeps in flight.
const VECTORS: usize = 4;

/// How the threads of a launch, round after round, are dealt out to runs.
///
/// They fill one tile after another: `1 << across` lines side by side, each with `1 << along` runs. A
/// tile fits in a block. Rows have one line in a tile, and columns as many as make a wide access.
#[derive(Clone, Copy, Debug, Default, DeviceCopy)]
#[repr(C)]
pub struct Schedule {
    /// Tiles side by side that cover all lines. The next as many take the next part of each line.
    pub groups: WideDivisor,
    /// The base-2 logarithm of the lines in a tile.
    pub across: u32,
    /// The base-2 logarithm of the runs in a tile's part of a line.
    pub along: u32,
    /// Threads in a block: a power of two, and at least a warp.
    pub threads: u32,
    /// Runs for each thread: a power of two.
    pub rounds: u32,
}

impl Schedule {
    /// Levels of the tree whose runs lie in one warp.
    pub fn shuffled_levels(&self) -> u32 {
        self.along.min(WARP_SIZE.ilog2().saturating_sub(self.across))
    }

    /// Partial results that a block keeps in shared memory.
    pub fn slots(&self) -> u32 {
        (self.rounds * self.threads) >> self.shuffled_levels()
    }

    /// The line and the part that a column of a tile stands for.
    fn locate(&self, tile: u64, column: u32) -> (u64, u64) {
        let (part, group) = self.groups.div_rem(tile);
        (group << self.across | u64::from(column), part)
    }
}

/// What a line is made of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, DeviceCopy)]
#[repr(u32)]
pub enum Source {
    /// Elements in runs of [`ReduceSpec::long_run`], which cross the end of their fastest axis once at most.
    Stride,
    /// Elements along any axes.
    Axes,
    /// The partial results of an earlier launch.
    Partials,
}

/// Launch with enough blocks for all tiles, and the schedule's threads and slots.
///
/// It has room for `N` inputs, and `ARRAYS` is one more.
#[derive(Clone, Copy, Debug, DeviceCopy)]
#[repr(C)]
pub struct ReduceParams<const N: usize = 2, const ARRAYS: usize = 3, Scalars = ()> {
    /// How the work is divided.
    pub schedule: Schedule,
    /// What the inputs hold.
    pub source: Source,
    /// Whether the output takes partial results: a dense row of all lines for each part.
    pub is_partial: bool,
    /// Whether there is one line of [`Source::Stride`], which is a row of vectors in every input.
    pub is_flat: bool,
    /// The first elements of the inputs. Most operations have only one.
    pub inputs: [u64; N],
    /// The first result.
    pub output: u64,
    /// How many lines there are.
    pub line_count: u64,
    /// Parts in a line.
    pub parts: u64,
    /// Elements, or partial results, in a line.
    pub len: u64,
    /// Elements that a result stands for.
    pub total_len: u64,
    /// If this is not zero there is really one line, whose rows of this many elements are dealt out as
    /// lines are. A row has the parts that start in it, and their partial results keep their order.
    pub row_len: u64,
    /// Where each line starts in the inputs, and where its result goes.
    pub lines: Axes<ARRAYS>,
    /// Where each element lies in its line.
    pub elements: Axes<N>,
    /// Those of a function that the elements pass through.
    pub scalars: Scalars,
}

/// What a planner knows of a reduction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ReduceSpec {
    /// The operation.
    pub op: ReduceOp,
    /// See [`Leaves::INPUTS`].
    pub inputs: usize,
    /// The types of an element and of a result.
    pub dtypes: [Dtype; 2],
    /// Bytes in a partial result.
    pub partial_bytes: u32,
    /// Elements in a run of [`Source::Stride`].
    pub long_run: u32,
}

impl<const N: usize, const ARRAYS: usize, S: Copy + 'static> Params for ReduceParams<N, ARRAYS, S> {
    type Spec = ReduceSpec;
}

/// The reduction `R` of the leaves that `L` makes of elements of `T`.
pub struct Reduce<T, R, L = Elements<R>, const N: usize = 2, const ARRAYS: usize = 3>(
    PhantomData<(T, R, L)>,
);

impl<T: Scalar, R: Reduction<L::Leaf>, L: Leaves<T, N>, const N: usize, const ARRAYS: usize> Kernel
    for Reduce<T, R, L, N, ARRAYS>
{
    type Params = ReduceParams<N, ARRAYS, L::Scalars>;
    const SPEC: ReduceSpec = ReduceSpec {
        op: R::OP,
        inputs: L::INPUTS,
        dtypes: [T::DTYPE, R::Output::DTYPE],
        partial_bytes: size_of::<R::Partial>() as u32,
        long_run: Self::LONG_RUN as u32,
    };
    const THREADS: u32 = 1024;
    const BLOCKS_PER_SM: u32 = 1;
    const WIDENS_TO_F64: bool = R::WIDENS_TO_F64;

    unsafe fn run(params: &Self::Params, block: u64) {
        let schedule @ Schedule { across, along, threads, rounds, .. } = params.schedule;
        let (slots, shuffled) = (Shared::<R::Partial>::START, schedule.shuffled_levels());
        let tiles = (rounds * threads) >> (across + along);
        let locate =
            |tile: u32, column| schedule.locate(block * u64::from(tiles) + u64::from(tile), column);
        // An index into a block's runs or slots has the column in its lowest bits.
        let split = |index: u32| (index >> across, index & ((1 << across) - 1));

        for round in 0..rounds {
            let (row, column) = split(round * threads + thread_index());
            // A small reduction spends most of its time on the way to its loads, and a flat one has a short way.
            let first =
                (block * u64::from(rounds * threads) + u64::from(row)) * Self::LONG_RUN as u64;
            let is_whole = first + Self::LONG_RUN as u64 <= params.len;
            let partial = if unlikely(!params.is_flat | (!is_whole & (first < params.len))) {
                let (line, part) = locate(row >> along, column);
                Self::join_run(params, line, part << along | u64::from(row & ((1 << along) - 1)))
            } else if is_whole {
                let runs = array_of(|side| Global::new(params.inputs[side]).offset(first as i64));
                Self::join_vectors(params, runs, first)
            } else {
                R::IDENTITY
            };
            let partial = Self::join_lanes(partial, across, shuffled);
            if row & ((1 << shuffled) - 1) == 0 {
                slots.offset(row >> shuffled << across | column).store(partial);
            }
        }
        sync_block();

        let levels = along - shuffled;
        let mut level = 0;
        while level < levels {
            // A thread joins a pair of slots, and its warp as many more levels as it spans.
            let (pairs, more) = (schedule.slots() >> (level + 1), shuffled.min(levels - level - 1));
            for_each_index(pairs.next_multiple_of(WARP_SIZE), |index| {
                let (pair, column) = split(index);
                let first = slots.offset(pair << (level + 1 + across) | column);
                let mut partial = R::IDENTITY;
                if index < pairs {
                    partial = R::join(first.load(), first.offset(1 << (level + across)).load());
                }
                partial = Self::join_lanes(partial, across, more);
                if index < pairs && pair & ((1 << more) - 1) == 0 {
                    first.store(partial);
                }
            });
            sync_block();
            level += 1 + more;
        }

        for_each_index(tiles << across, |index| {
            let (tile, column) = split(index);
            let (line, part) = locate(tile, column);
            if line < params.line_count && part < params.parts {
                Self::write(
                    params,
                    line,
                    part,
                    slots.offset(tile << (levels + across) | column).load(),
                );
            }
        });
    }
}

impl<T: Scalar, R: Reduction<L::Leaf>, L: Leaves<T, N>, const N: usize, const ARRAYS: usize>
    Reduce<T, R, L, N, ARRAYS>
{
    const LONG_RUN: usize = VECTORS / L::INPUTS * T::LANES;

    /// Goes up `levels` of the tree, between lanes that are `1 << across` apart. The first has the result.
    ///
    /// # Safety
    /// Every lane of the warp must reach this same call.
    unsafe fn join_lanes(mut partial: R::Partial, across: u32, levels: u32) -> R::Partial {
        for level in 0..WARP_SIZE.ilog2() {
            if level < levels {
                partial = R::join(partial, partial.shuffle_xor(1 << (across + level)));
            }
        }
        partial
    }

    /// The join of one run of a line. Either may lie beyond the end.
    ///
    /// # Safety
    /// The inputs must be as `params` describes them.
    unsafe fn join_run(params: &<Self as Kernel>::Params, line: u64, run: u64) -> R::Partial {
        let len = if params.source == Source::Stride { Self::LONG_RUN } else { SHORT_RUN } as u64;
        let first = Self::first_part(params, line) * (len << params.schedule.along) + run * len;
        if line >= params.line_count || first >= params.len {
            return R::IDENTITY;
        }
        let exists = (params.len - first).min(len) as u32;
        if params.source == Source::Partials {
            let partials = Global::<R::Partial>::new(params.inputs[0]);
            return tree::<L::Leaf, R>(SHORT_RUN, |place| {
                let at =
                    partials.offset(((first + place as u64) * params.line_count + line) as i64);
                if (place as u32) < exists { at.load() } else { R::IDENTITY }
            });
        }

        let starts = params.lines.offsets(line);
        let input = |side: usize, offset: i64| {
            Global::<T>::new(params.inputs[side]).offset(starts[side] + offset)
        };
        if params.source == Source::Axes {
            return Self::join_guarded(params, SHORT_RUN, exists, first, |side, place| {
                input(side, params.elements.offsets(first + u64::from(place))[side])
            });
        }

        let (row, strides) = (params.elements.extents[0], params.elements.strides[0]);
        let in_row = if params.elements.rank == 1 { len } else { row.get() - row.div_rem(first).1 };
        let offsets = params.elements.offsets(first);
        let runs: [_; N] = array_of(|side| input(side, offsets[side]));
        if in_row < len || exists < len as u32 {
            let next = params.elements.offsets((first + in_row).min(params.len - 1));
            let in_row = in_row.min(len) as u32;
            return Self::join_guarded(params, Self::LONG_RUN, exists, first, |side, place| {
                let (row, along) = if place < in_row {
                    (runs[side], place)
                } else {
                    (input(side, next[side]), place - in_row)
                };
                row.offset(i64::from(along) * strides[side])
            });
        }
        let is_dense = |side: usize| strides[side] == 1 && runs[side].is_aligned_for::<Vector<T>>();
        if !(0..L::INPUTS).all(is_dense) {
            let at = |side: usize, place: usize| runs[side].offset(place as i64 * strides[side]);
            let whole = RunShape { len: Self::LONG_RUN, exists: None, first, key: 0 };
            return R::join_run(whole, |place| {
                L::leaf(array_of(|side| at(side % L::INPUTS, place).load()), &params.scalars)
            });
        }
        Self::join_vectors(params, runs, first)
    }

    /// The join of a whole long run, from element `first` of its line on.
    ///
    /// # Safety
    /// It must lie in the vectors at which the `runs` of the inputs start.
    unsafe fn join_vectors(
        params: &<Self as Kernel>::Params,
        runs: [Global<T>; N],
        first: u64,
    ) -> R::Partial {
        let vectors: [Vector<T>; VECTORS] = array_of(|index| {
            // Three inputs leave one vector unused.
            let index = index % (VECTORS / L::INPUTS * L::INPUTS);
            runs[index % L::INPUTS].cast().offset((index / L::INPUTS) as i64).load()
        });
        R::join_run(RunShape { len: Self::LONG_RUN, exists: None, first, key: 0 }, |place| {
            let vector = place / T::LANES * L::INPUTS;
            L::leaf(
                array_of(|side| vectors[vector + side % L::INPUTS][place % T::LANES]),
                &params.scalars,
            )
        })
    }

    /// The join of a run of `len`, of which the first `exists` are loaded one by one, all at once.
    ///
    /// # Safety
    /// `at` must give a live element for each input and each place that exists.
    unsafe fn join_guarded(
        params: &<Self as Kernel>::Params,
        len: usize,
        exists: u32,
        first: u64,
        at: impl Fn(usize, u32) -> Global<T>,
    ) -> R::Partial {
        // A place that does not exist repeats the last. Behind branches the loads would wait for each other.
        R::join_run(RunShape { len, exists: Some(exists), first, key: 0 }, |place| {
            let place = (place as u32).min(exists - 1);
            L::leaf(array_of(|side| at(side % L::INPUTS, place).load()), &params.scalars)
        })
    }

    /// How many parts start before this line, if it is a [row](ReduceParams::row_len).
    fn first_part(params: &<Self as Kernel>::Params, line: u64) -> u64 {
        let levels = params.schedule.along + Self::LONG_RUN.ilog2();
        (line * params.row_len + (1 << levels) - 1) >> levels
    }

    /// # Safety
    /// The line and its part must exist.
    unsafe fn write(params: &<Self as Kernel>::Params, line: u64, part: u64, partial: R::Partial) {
        if unlikely(params.row_len > 0) {
            let part = Self::first_part(params, line) + part;
            if part < Self::first_part(params, line + 1) {
                Global::new(params.output).offset(part as i64).store(partial);
            }
        } else if params.is_partial {
            Global::new(params.output)
                .offset((part * params.line_count + line) as i64)
                .store(partial);
        } else {
            let result = R::finish(partial, params.total_len);
            Global::new(params.output).offset(params.lines.offsets(line)[N]).store(result);
        }
    }
}
