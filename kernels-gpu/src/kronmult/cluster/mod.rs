//! Six factors of one order from 5 to 8 in one pass, for vectors that fit only the registers of a whole cluster.
//!
//! A vector is seen as a matrix, with a row for each index of its first two axes. The factors go in pairs.
//!
//! ```text
//!          x                  the producers of a block                the consumers of each block
//!  +---------------+        +-----------+-----------+               +-------+-------+-------+
//!  | a row         | -----> | factors   | factors   | ---- TMA ---> | factors 0 and 1, on   | -> y
//!  +---------------+        | 2 and 3   | 4 and 5   |               | their own columns     |
//!  | the next, for |        +-----------+-----------+               +-------+-------+-------+
//!  | another block |            in a stage of its own                  from a ring of rows
//! ```
//!
//! The blocks take *stages* of a few rows in turn, and meet after each *round*. A stage is loaded in one round, takes
//! a pair in each of the next two, and travels in the fourth, to be consumed as soon as it has arrived. So memory, arithmetic and the
//! links between blocks are all busy at once.
//!
//! The consumers keep the output in registers, and add up its items there, so memory sees each vector once. The blocks
//! of a cluster start together, so their waits for each other end whatever else runs on the card.
//!
//! For order 5 one block is enough, and [`BlockPass`] is simpler.

mod alone;
mod consume;
mod exchange;
mod pair;
mod produce;

use core::marker::PhantomData;

use cust_derive::DeviceCopyCore as DeviceCopy;

pub use self::alone::BlockPass;
use self::pair::{COPY_LEN, STRIP};
use super::{Batch, Groups};
use crate::arch::{
    Barrier, Shared, Target, WARP_SIZE, arrive_at_cluster, block_index, computed_here,
    fence_proxy_async, in_register, launch_dependents, uniform_warp_index, wait_for_copies,
};
use crate::gemm::Matrices;
use crate::kernel::{Kernel, Params};
use crate::scalar::{Dtype, Raw, Real, VECTOR_BYTES};

/// The rounds from a stage's load to its journey. It has a buffer in each of these but the first, and one more on its way.
pub const ROUNDS_BEFORE_SENDING: u32 = 3;

/// Strips that a consumer takes.
const STRIPS: usize = 2;

/// Launch with a cluster of full blocks for each split, and the spec's shared memory.
#[derive(Clone, Copy, Debug, Default, DeviceCopy)]
#[repr(C)]
pub struct ClusterPassParams {
    /// The input.
    pub x: Batch,
    /// The output, which becomes α·(the sum of its items' results) + β·y.
    pub y: Batch,
    /// α.
    pub alpha: Raw,
    /// β. If it is zero, y is not read.
    pub beta: Raw,
    /// Which items, into which outputs. A split is a range of `split_stride` items, even if none is shared.
    /// Their rows are fewer than 2³¹.
    pub groups: Groups,
    /// The factors.
    pub factors: [Matrices; 6],
    /// The stages that each cluster takes: those of its range of items. If all items add into partial sums, and an item's stages are all
    /// full, it may instead be those of any whole number of lines. A *line* has the rows for one index of axis 0.
    pub split_stages: u32,
    /// Whether to bring each item's y into L2 before it is read. It must then be the item's own, and contiguous.
    pub prefetches_y: bool,
}

/// What a planner knows of such a kernel.
#[derive(Clone, Copy, Debug)]
pub struct ClusterPassSpec {
    /// The element type.
    pub dtype: Dtype,
    /// The order of the factors.
    pub size: u32,
    /// Rows of x in a stage.
    pub rows: u32,
    /// Shared memory for a block.
    pub shared_bytes: u32,
}

impl Params for ClusterPassParams {
    type Spec = ClusterPassSpec;
}

/// The pass for factors of `N` × `N`, by clusters of `CLUSTER` blocks, with `ROWS` in a stage. If `PRODUCERS_START`, those start
/// the rounds of a sum too, which pays if the consumers are the slower.
pub struct ClusterPass<
    T,
    const N: usize,
    const CLUSTER: u32,
    const ROWS: u32,
    const PRODUCERS_START: bool,
>(PhantomData<T>);

/// A cluster's items, as one of its blocks sees them.
#[derive(Clone, Copy)]
struct Split {
    index: u64,
    first: u64,
    count: u32,
    /// The stages of the first item that an earlier split takes.
    skipped: u32,
    /// Its stages.
    len: u32,
    /// How many of those this block takes.
    stages: u32,
    /// How many the first block takes, which is the most.
    rounds: u32,
    /// The start of shared memory. In a cluster it is no constant, and would be found anew for every access.
    memory: Shared<u8>,
}

impl<T: Real, const N: usize, const CLUSTER: u32, const ROWS: u32, const PRODUCERS_START: bool>
    Kernel for ClusterPass<T, N, CLUSTER, ROWS, PRODUCERS_START>
{
    type Params = ClusterPassParams;
    const SPEC: ClusterPassSpec = ClusterPassSpec {
        dtype: T::DTYPE,
        size: N as u32,
        rows: ROWS,
        shared_bytes: Self::END * size_of::<T>() as u32,
    };
    const THREADS: u32 = (Self::PRODUCERS + Self::CONSUMERS) * WARP_SIZE;
    const CLUSTER: u32 = CLUSTER;
    const TARGET: Target = Target::Sm90;
    const WIDENS_TO_F64: bool = size_of::<T>() < size_of::<f64>();

    unsafe fn run(params: &ClusterPassParams, block: u64) {
        let (groups, index) = (&params.groups, block / u64::from(CLUSTER));
        let (before, per_item) =
            (index * u64::from(params.split_stages), u64::from(Self::ITEM_STAGES));
        let (first, skipped) = (groups.first + before / per_item, (before % per_item) as u32);
        let len = in_register(
            ((groups.end - groups.first) * per_item - before).min(params.split_stages.into())
                as u32,
        );
        let count = (skipped + len).div_ceil(Self::ITEM_STAGES);
        let stages_of = |rank: u32| (len + CLUSTER - 1 - rank) / CLUSTER;
        let (stages, rounds) = (stages_of(Self::rank()), stages_of(0));
        let (memory, warp) = (Shared::START.in_register(), uniform_warp_index());
        let split = Split { index, first, count, skipped, len, stages, rounds, memory };
        launch_dependents();
        // If the first of the four schedulers has a warp more, it gets a producer fewer.
        let role = warp.checked_sub(1).unwrap_or(Self::PRODUCERS + Self::CONSUMERS - 1);
        match role.checked_sub(Self::PRODUCERS) {
            None => Self::produce(params, split, role),
            Some(consumer) => Self::consume(params, split, consumer),
        }
    }
}

/// The layout of shared memory. There a row is a square, with a line for each index of axes 2 and 3.
impl<T: Real, const N: usize, const CLUSTER: u32, const ROWS: u32, const PRODUCERS_START: bool>
    ClusterPass<T, N, CLUSTER, ROWS, PRODUCERS_START>
{
    const SIDE: u32 = (N * N) as u32;
    /// Four more than a multiple of eight, so that a strip is free of bank conflicts along either side.
    const PITCH: u32 = (Self::SIDE + 4).next_multiple_of(8) - 4;
    const ROW_LEN: u32 = Self::SIDE * Self::PITCH;

    const ITEM_STAGES: u32 = Self::SIDE.div_ceil(ROWS);

    /// Warps that take a strip of each stage.
    const PRODUCERS: u32 = (ROWS * Self::SIDE).div_ceil(STRIP);
    /// A consumer has this *segment* of every row.
    const SEGMENT: u32 = STRIPS as u32 * STRIP;
    /// What segments cover of a line: its gap too, unless they can end where that starts.
    const COVERED: u32 =
        if Self::SIDE.is_multiple_of(Self::SEGMENT) { Self::SIDE } else { Self::PITCH };
    const CONSUMERS: u32 = (Self::SIDE * Self::COVERED).div_ceil(CLUSTER * Self::SEGMENT);
    /// A block's *part* of a row, gaps included.
    const PART: u32 = Self::segment_start(Self::CONSUMERS);

    /// The ring holds the rows that are arriving, those of the round before, and those that were too few to use then.
    const RING_ROWS: u32 = (2 * CLUSTER * ROWS + N as u32 - 1).next_multiple_of(ROWS);
    /// An odd multiple of 32 bytes, against bank conflicts.
    const RING_PITCH: u32 = {
        let sector = 2 * (VECTOR_BYTES / size_of::<T>()) as u32;
        (Self::PART + sector).next_multiple_of(2 * sector) - sector
    };

    /// The barrier that the rows of a round report to.
    const ARRIVAL: Barrier = Barrier(Shared::START);
    /// Where the copies of the producers' two pairs start, and then those of each consumer's one. All have two, used in turn.
    const COPIES: u32 = T::LANES as u32;
    const STAGES: u32 = Self::COPIES + 4 * (2 + Self::CONSUMERS) * COPY_LEN;
    const RING: u32 = Self::STAGES + ROUNDS_BEFORE_SENDING * ROWS * Self::ROW_LEN;
    const END: u32 = Self::RING + Self::RING_ROWS * Self::RING_PITCH;

    /// The place in a part of the segment with this `index`.
    const fn segment_start(index: u32) -> u32 {
        let covered = index * Self::SEGMENT;
        covered + covered / Self::COVERED * (Self::PITCH - Self::COVERED)
    }

    /// The copies of the `pair` of that number, for an even or an odd `turn`.
    fn copies(split: Split, pair: u32, turn: u32) -> Shared<T> {
        split.memory.cast().offset(Self::COPIES + (2 * pair + turn % 2) * 2 * COPY_LEN)
    }

    /// The buffer of the stage that is loaded in this `round`.
    fn stage(split: Split, round: u32) -> Shared<T> {
        split
            .memory
            .cast()
            .offset(Self::STAGES + round % ROUNDS_BEFORE_SENDING * ROWS * Self::ROW_LEN)
    }

    fn rank() -> u32 {
        block_index() % CLUSTER
    }

    /// Whether this block loads a stage in a `round`, which may have wrapped below zero.
    fn has_stage(split: Split, round: u32) -> bool {
        round < split.stages
    }

    /// The item whose stage this block loads in a `round`, and which of its stages that is.
    fn stage_of(split: Split, round: u32) -> (u64, u32) {
        let index = round * CLUSTER + Self::rank() + split.skipped;
        (split.first + u64::from(index / Self::ITEM_STAGES), index % Self::ITEM_STAGES)
    }

    /// What a warp does until it waits for the others overlaps the time that the barrier takes.
    ///
    /// # Safety
    /// As for [`arrive_at_cluster`].
    unsafe fn end_round() {
        wait_for_copies(0);
        fence_proxy_async();
        arrive_at_cluster();
    }
}

/// Calls `access` with the `stride`, which is a constant if it is 1. Its offsets then take no instructions.
fn with_stride<R>(stride: i64, mut access: impl FnMut(i64) -> R) -> R {
    if stride == 1 { access(1) } else { access(computed_here(stride)) }
}
