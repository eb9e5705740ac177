//! A pass on the f64 tensor cores, for factors of up to 128 rows.
//!
//! ```text
//!  a tile, in place in shared memory               a task of a step
//!
//!  [depth, axis of factor 1, .., width]            16 or 32 fibres × n  ·  the factor's transpose
//!     |                            |               (the A operand)         (B, in fragments)
//!     of the outer axis            of the inner axis
//! ```
//!
//! A *job* is one tile of one item. A block takes its jobs one after another: it fetches the tile, by [runs](Runs) or by a [walk](Walk),
//! perhaps while it works on the last, takes a [step](MmaStep) for each factor, and writes the tile out. Each axis has
//! room for the longer side of its factor, so a warp overwrites the fibres that it has read and needs no
//! other's. The host pads the axes' strides against bank conflicts.
//!
//! If outputs are shared, a block takes one tile of each item of a [split](super::Groups), and adds them up
//! in shared memory. If not, one launch can [overlap](Overlap) two passes.

mod block;
mod pair;
mod runs;
mod step;
mod walk;
mod wide_pair;

use cust_derive::DeviceCopyCore as DeviceCopy;

pub use block::MmaPass;
pub use pair::PAIRED_PLANES;
pub use step::held_turns;

use super::{Groups, RowMap};
use crate::gemm::Matrices;
use crate::index::{Divisor, Items, WideDivisor, array_of};
use crate::kernel::Params;
use crate::scalar::{Dtype, Raw};

/// The most axes that a tile has, with its depth and its width.
pub const TILE_RANK: usize = 5;

/// The rows and columns of a factor that one instruction takes, with an element in each lane.
pub const FRAGMENT: [u32; 2] = [8, 4];

/// Maps a flat index over all but one of a tile's axes to its place.
#[derive(Clone, Copy, Debug, Default, DeviceCopy)]
#[repr(C)]
pub struct Places {
    /// The stride of the fastest axis.
    pub stride: u32,
    /// What slower axes skip besides, up to the first gap of zero.
    pub gaps: [RowMap; TILE_RANK - 2],
}

impl Places {
    /// The place of `index`.
    pub fn of(&self, index: u32) -> u32 {
        self.of_each([index])[0]
    }

    /// The places of these `indices`.
    pub fn of_each<const N: usize>(&self, indices: [u32; N]) -> [u32; N] {
        let mut places = array_of(|at| indices[at] * self.stride);
        for level in 0..TILE_RANK - 2 {
            let RowMap { len, gap } = self.gaps[level];
            if gap == 0 {
                break;
            }
            places = array_of(|at| places[at] + len.div_rem(indices[at]).0 * gap);
        }
        places
    }
}

/// How the threads move a tile, seen as lines along its slowest axis. A thread finds its place in a line
/// once, and from there walks down the lines at constant strides.
#[derive(Clone, Copy, Debug, Default, DeviceCopy)]
#[repr(C)]
pub struct Walk {
    /// Elements that move together: one, or a vector.
    pub unit: u32,
    /// Units in a line.
    pub units: Divisor,
    /// Lines in the tile, or zero if they are the job's depth.
    pub lines: u32,
    /// Lines from one of a thread's units to the next.
    pub leap: u32,
    /// `units` × `leap`: the walks that the threads divide among them.
    pub starts: u32,
    /// The places within a line.
    pub places: Places,
    /// Elements from one line to the next in shared memory.
    pub pitch: u32,
    /// In bytes of global memory, the strides of the outer axis, of a line, of a row of the tile's width, and of an element.
    pub strides: [i64; 4],
}

/// How TMA moves a tile that has the whole inner axis: in runs, which are contiguous in both memories. The places of any two runs
/// differ by as much within a vector in the one as in the other.
#[derive(Clone, Copy, Debug, Default, DeviceCopy)]
#[repr(C)]
pub struct Runs {
    /// Elements in a run: at least two vectors' worth, or zero if the tile does not move so.
    pub len: u32,
    /// Runs for each index of the outer axis, which follow each other in global memory.
    pub count: Divisor,
    /// Where each starts in the tile.
    pub places: Places,
    /// The stride of the outer axis in global memory.
    pub stride: i64,
}

/// When a factor is fetched.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, DeviceCopy)]
#[repr(u8)]
pub enum Refetch {
    /// Once: it is common to all items.
    #[default]
    Never,
    /// With the first tile of each item.
    ForEachItem,
    /// With every tile, and into that tile's buffer.
    ForEachJob,
}

/// The application of one factor to every fibre of a tile.
#[derive(Clone, Copy, Debug, Default, DeviceCopy)]
#[repr(C)]
pub struct MmaStep {
    /// The factor.
    pub factor: Matrices,
    /// Its rows and columns.
    pub shape: [u32; 2],
    /// When it is fetched.
    pub refetch: Refetch,
    /// Where it goes, as [fragments](FRAGMENT) that are padded with zeros.
    pub fragments: u32,
    /// The stride of its axis.
    pub stride: u32,
    /// Whether it is taken together with the next. Its fibres are then the planes along both axes.
    pub is_paired: bool,
    /// Fibres for each index of the tile's depth.
    pub fibres: u32,
    /// Where each starts.
    pub places: Places,
    /// What each bit of a row of the instruction adds to the index of its fibre: the powers of two,
    /// in the order with the fewest bank conflicts.
    pub row_weights: [u32; 5],
}

/// One pass. Shared memory holds the buffers first.
#[derive(Clone, Copy, Debug, Default, DeviceCopy)]
#[repr(C)]
pub struct Phase {
    /// The vectors of the input.
    pub x: Items,
    /// Those of the output, which become α·(the sum of their items' results) + β·y.
    pub y: Items,
    /// α.
    pub alpha: Raw,
    /// β. If it is zero, y is not read.
    pub beta: Raw,
    /// Which items, into which outputs. Each split is a range of its own.
    pub groups: Groups,
    /// The lengths of the outer and the inner axis.
    pub extents: [u64; 2],
    /// How far a tile goes along the outer axis.
    pub depth: u32,
    /// How far it goes along the inner axis.
    pub width: Divisor,
    /// Tiles in a vector. All jobs of a launch are at most [`FEW_JOBS`](crate::gemm::FEW_JOBS).
    pub tiles: WideDivisor,
    /// Tiles along the inner axis.
    pub across: WideDivisor,
    /// Jobs for a block, if no outputs are shared.
    pub rounds: u32,
    /// How many of the first blocks take one more.
    pub longer_blocks: u32,
    /// If not zero, blocks count down from this number instead of up to it.
    pub last_block: u32,
    /// Where the second buffer starts, or zero if there is only one.
    pub second_buffer: u32,
    /// Where the sum of a block's jobs lies, or zero if each is added in global memory.
    pub running_sum: u32,
    /// Vectors that a tile takes, gaps included.
    pub tile_vectors: u32,
    /// Whether L2 should give up the lines of x, and of y, before others.
    pub is_streamed: [bool; 2],
    /// The runs of x, and those of y, which take α = 1, β = 0 and no shared outputs. With the first, a tile may start anywhere in the
    /// first vector of its buffer, unless all of x starts on vectors.
    pub runs: [Runs; 2],
    /// Where the barrier for the first lies, in bytes.
    pub barrier: u32,
    /// The fetch of x, if it has no runs.
    pub fetch: Walk,
    /// The update of y, and that of a partial sum.
    pub updates: [Walk; 2],
    /// A walk that meets every cache line of y, or has no starts.
    pub prefetch: Walk,
    /// The elements for each index of the outer axis, if a tile of x is contiguous and the next is to be brought into L2 during the steps.
    pub next_len: u32,
    /// Whether any factor is fetched in each [way](Refetch).
    pub refetches: [bool; 3],
    /// How many of the steps are in use.
    pub step_count: u32,
    /// The steps.
    pub steps: [MmaStep; TILE_RANK],
}

/// Two passes in one launch, so that the second finds the result of the first in L2.
///
/// The items go in *batches*. Blocks draw tickets as they start, and each period of tickets has the first
/// pass of one batch and the second of an earlier one. Between them the batches lie in a ring, which is
/// overwritten before L2 has to write it back. A block waits only for lower tickets, whose blocks are
/// running or done, so no other work on the card can make it wait for ever.
#[derive(Clone, Copy, Debug, Default, DeviceCopy)]
#[repr(C)]
pub struct Overlap {
    /// Counters that start at zero: the tickets, and each batch's finished blocks of each pass.
    /// With no address there is only the second pass.
    pub counters: u64,
    /// Items in a batch.
    pub items: u32,
    /// How many batches there are.
    pub batches: u32,
    /// How many the second pass is behind.
    pub lag: u32,
    /// How many the ring holds: more than that.
    pub ring: WideDivisor,
    /// Blocks of the first pass in a period.
    pub producers: u32,
    /// Blocks of both.
    pub period: WideDivisor,
}

/// Launch with a block for each ticket, for each tile of each split, or for each share of the jobs.
#[derive(Clone, Copy, Debug, Default, DeviceCopy)]
#[repr(C)]
pub struct MmaPassParams {
    /// Whether and how there are two passes.
    pub overlap: Overlap,
    /// The passes.
    pub phases: [Phase; 2],
}

/// What a planner knows of such a kernel.
#[derive(Clone, Copy, Debug)]
pub struct MmaPassSpec {
    /// The element type.
    pub dtype: Dtype,
    /// The most rows that a factor may have.
    pub rows: u32,
    /// Fibres in a warp's task.
    pub fibres: u32,
    /// Whether it keeps [some](held_turns) factors in registers for all tasks of a step.
    pub holds: bool,
    /// Planes in the task of a pair of steps, or zero if it has none. Both factors must have more than `rows` / 2 columns,
    /// and at most `rows`.
    pub planes: u32,
}

impl MmaPassSpec {
    /// Whether it pairs factors of 9 to 16 columns.
    pub fn has_wide_pairs(&self) -> bool {
        self.planes > 0 && self.rows > FRAGMENT[0]
    }
}

impl Params for MmaPassParams {
    type Spec = MmaPassSpec;
}
