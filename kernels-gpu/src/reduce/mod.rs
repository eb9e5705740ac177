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

mod norm;
mod reductions;

use core::marker::PhantomData;

use cust_derive::DeviceCopyCore as DeviceCopy;

pub use norm::{Norm, ScaledNorm};
pub use reductions::{ArgMax, ArgMin, Dot, Fold, Mean, Reduction};

use crate::arch::{Global, Shared, WARP_SIZE, block_size, sync_block, thread_index};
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
    /// Elements along a single axis, in runs of [`ReduceSpec::long_run`].
    Stride,
    /// Elements along any axes.
    Axes,
    /// The partial results of an earlier launch.
    Partials,
}

/// Launch with enough blocks for all tiles, and the schedule's threads and slots.
#[derive(Clone, Copy, Debug, DeviceCopy)]
#[repr(C)]
pub struct ReduceParams {
    /// How the work is divided.
    pub schedule: Schedule,
    /// What the inputs hold.
    pub source: Source,
    /// Whether the output takes partial results: a dense row of all lines for each part.
    pub is_partial: bool,
    /// The first elements of the inputs. Most operations have only one.
    pub inputs: [u64; 2],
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
    /// Where each line starts in the inputs, and where its result goes.
    pub lines: Axes<3>,
    /// Where each element lies in its line.
    pub elements: Axes<2>,
}

/// What a planner knows of a reduction.
#[derive(Clone, Copy, Debug)]
pub struct ReduceSpec {
    /// The operation.
    pub op: ReduceOp,
    /// See [`Reduction::INPUTS`].
    pub inputs: usize,
    /// The types of an element and of a result.
    pub dtypes: [Dtype; 2],
    /// Bytes in a partial result.
    pub partial_bytes: u32,
    /// Elements in a run of [`Source::Stride`].
    pub long_run: u32,
}

impl Params for ReduceParams {
    type Spec = ReduceSpec;
}

/// The reduction `R` of elements of `T`.
pub struct Reduce<T, R>(PhantomData<(T, R)>);

impl<T: Scalar, R: Reduction<T>> Kernel for Reduce<T, R> {
    type Params = ReduceParams;
    const SPEC: ReduceSpec = ReduceSpec {
        op: R::OP,
        inputs: R::INPUTS,
        dtypes: [T::DTYPE, R::Output::DTYPE],
        partial_bytes: size_of::<R::Partial>() as u32,
        long_run: Self::LONG_RUN as u32,
    };
    const THREADS: u32 = 1024;
    const BLOCKS_PER_SM: u32 = 1;
    const WIDENS_TO_F64: bool = R::WIDENS_TO_F64;

    unsafe fn run(params: &ReduceParams, block: u64) {
        let schedule @ Schedule { across, along, threads, rounds, .. } = params.schedule;
        let (slots, shuffled) = (Shared::<R::Partial>::START, schedule.shuffled_levels());
        let tiles = (rounds * threads) >> (across + along);
        let locate =
            |tile: u32, column| schedule.locate(block * u64::from(tiles) + u64::from(tile), column);
        // An index into a block's runs or slots has the column in its lowest bits.
        let split = |index: u32| (index >> across, index & ((1 << across) - 1));

        for round in 0..rounds {
            let (row, column) = split(round * threads + thread_index());
            let (line, part) = locate(row >> along, column);
            let run = part << along | u64::from(row & ((1 << along) - 1));
            let partial = Self::join_lanes(Self::join_run(params, line, run), across, shuffled);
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

impl<T: Scalar, R: Reduction<T>> Reduce<T, R> {
    const LONG_RUN: usize = VECTORS / R::INPUTS * T::LANES;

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
    unsafe fn join_run(params: &ReduceParams, line: u64, run: u64) -> R::Partial {
        let len = if params.source == Source::Stride { Self::LONG_RUN } else { SHORT_RUN } as u64;
        let first = run * len;
        if line >= params.line_count || first >= params.len {
            return R::IDENTITY;
        }
        let exists = (params.len - first).min(len) as u32;
        if params.source == Source::Partials {
            let partials = Global::<R::Partial>::new(params.inputs[0]);
            return Self::tree(SHORT_RUN, |place| {
                let at =
                    partials.offset(((first + place as u64) * params.line_count + line) as i64);
                if (place as u32) < exists { at.load() } else { R::IDENTITY }
            });
        }

        let starts = params.lines.offsets(line);
        let input = |side: usize, offset: i64| {
            Global::<T>::new(params.inputs[side]).offset(starts[side] + offset)
        };
        let lift = |place: usize, values| R::lift(values, first | place as u64);
        if params.source == Source::Axes {
            return Self::guarded_tree(SHORT_RUN, exists, lift, |side, place| {
                input(side, params.elements.offsets(first + u64::from(place))[side])
            });
        }

        let strides = params.elements.strides[0];
        let runs: [_; 2] = array_of(|side| input(side, first as i64 * strides[side]));
        let is_dense = |side: usize| strides[side] == 1 && runs[side].is_aligned_for::<Vector<T>>();
        if exists < len as u32 || !is_dense(0) || !is_dense(R::INPUTS - 1) {
            return Self::guarded_tree(Self::LONG_RUN, exists, lift, |side, place| {
                runs[side].offset(i64::from(place) * strides[side])
            });
        }
        let vectors: [Vector<T>; VECTORS] = array_of(|index| {
            runs[index % R::INPUTS].cast().offset((index / R::INPUTS) as i64).load()
        });
        Self::tree(Self::LONG_RUN, |place| {
            let vector = place / T::LANES * R::INPUTS;
            lift(place, array_of(|side| vectors[vector + side % R::INPUTS][place % T::LANES]))
        })
    }

    /// The join of a run of `len`, of which the first `exists` are loaded one by one, all at once.
    ///
    /// # Safety
    /// `at` must give a live element for each input and each place that exists.
    unsafe fn guarded_tree(
        len: usize,
        exists: u32,
        lift: impl Fn(usize, [T; 2]) -> R::Partial,
        at: impl Fn(usize, u32) -> Global<T>,
    ) -> R::Partial {
        // A place that does not exist repeats the last. Behind branches the loads would wait for each other.
        Self::tree(len, |place| {
            let last = (place as u32).min(exists - 1);
            let partial = lift(place, array_of(|side| at(side % R::INPUTS, last).load()));
            if (place as u32) < exists { partial } else { R::IDENTITY }
        })
    }

    /// The join of `len` leaves, a power of two.
    fn tree(len: usize, leaf: impl Fn(usize) -> R::Partial) -> R::Partial {
        // The left halves that wait for their right, one on each level.
        let mut waiting = [R::IDENTITY; LONGEST_RUN.ilog2() as usize + 1];
        for place in 0..len {
            let (mut partial, levels) = (leaf(place), place.trailing_ones() as usize);
            for level in 0..waiting.len() {
                if level < levels {
                    partial = R::join(waiting[level], partial);
                } else if level == levels {
                    waiting[level] = partial;
                }
            }
        }
        waiting[len.ilog2() as usize]
    }

    /// # Safety
    /// The line and its part must exist.
    unsafe fn write(params: &ReduceParams, line: u64, part: u64, partial: R::Partial) {
        if params.is_partial {
            Global::new(params.output)
                .offset((part * params.line_count + line) as i64)
                .store(partial);
        } else {
            let result = R::finish(partial, params.total_len);
            Global::new(params.output).offset(params.lines.offsets(line)[2]).store(result);
        }
    }
}

/// The run of the narrowest type.
const LONGEST_RUN: usize = VECTORS * half::f16::LANES;

/// Deals the indices below `count` out to the block.
fn for_each_index(count: u32, visit: impl Fn(u32)) {
    let mut index = thread_index();
    while index < count {
        visit(index);
        index += block_size();
    }
}
