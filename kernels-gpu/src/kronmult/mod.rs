//! Batched Kronecker products, several factors per pass over memory.
//!
//! A vector is a tensor with an axis for each factor. A [`Pass`] applies the factors of a few
//! neighbouring axes, and sees each vector as [outer, rows, inner] around them.
//!
//! ```text
//!  one vector                 one block                          items that share outputs
//!
//!         inner               shared memory                      | split 0       | split 1    |
//!       +-----+-----+         +----------+----------+---------+  | round | round | round | .. |
//!  rows |tile |tile |  fetch  | buffer of| buffer of| factors |  | 0   1 | 2   3 | 4   5 | 6  |
//!       +-----+-----+  -----> | team 0   | team 1   |         |    ^ one item for each team
//!  rows |tile |tile |  <----- +----------+----------+---------+
//!       +-----+-----+  update   steps of one or two factors
//!        width
//! ```
//!
//! - A *tile* has one outer index, every row, and `width` of the inner axis.
//! - A *team* of threads fetches one tile into its buffer, applies the factors there in [`Step`]s,
//!   and writes the tile out.
//! - Items that add into the same output follow each other, and are divided into *splits* as k is
//!   in split-K. A block takes one tile of each item of one split.
//! - In a *round*, each team of the block does that for one item.
//!
//! Items of one block are summed there. A block that continues another's output writes a partial sum
//! instead, and [`Join`] adds these. If all items share one output every block does, so that none
//! has to wait for y.
//!
//! The [`mma`] pass does the same on the tensor cores, [`Short`] for short vectors, and the [`cluster`] pass
//! for long ones of six axes. [`Planes`] takes the last two axes through registers. [`SumInStrips`] and [`SumInBands`] end a sum into one output, and
//! [`Assembled`] takes a whole sum of short vectors.
//! [`Scale`] applies diagonal factors, and [`Sort`] and [`Table`] group the items of a plan whose indices lie on the device.

mod assembled;
pub mod cluster;
mod diagonal;
mod join;
pub mod mma;
mod pass;
mod planes;
mod short;
mod sort;
mod step;
mod sum;
mod tables;
mod transfer;

use cust_derive::DeviceCopyCore as DeviceCopy;

pub use assembled::{Assembled, AssembledParams, AssembledSpec};
pub use diagonal::{Batch, Diagonal, Scale, ScaleParams};
pub use join::{Join, JoinParams};
pub use pass::Pass;
pub use planes::{Planes, PlanesParams, PlanesSpec};
pub use short::{Short, ShortParams, ShortStep, Staging};
pub use sort::{Sort, SortParams};
pub use sum::{SumInBands, SumInStrips, SumLayout, SumPassParams, SumPassSpec};
pub use tables::{Entry, Table, TableParams};

use crate::arch::{Global, Shared};
use crate::index::{Divisor, Items};
use crate::kernel::Params;
use crate::scalar::{Dtype, Number, Raw, VECTOR_BYTES};

/// The most factors that one pass applies.
pub const MAX_FACTORS: usize = 12;

/// Maps an index to a place in a buffer, where rows of a given length lie a pitch apart.
#[derive(Clone, Copy, Debug, Default, DeviceCopy)]
#[repr(C)]
pub struct RowMap {
    /// Indices in a row.
    pub len: Divisor,
    /// Elements skipped after each row.
    pub gap: u32,
}

impl RowMap {
    /// The place of `index`.
    pub fn place(self, index: u32) -> u32 {
        index + self.len.div_rem(index).0 * self.gap
    }
}

/// Where a step finds its input in a buffer, or leaves its output.
#[derive(Clone, Copy, Debug, Default, DeviceCopy)]
#[repr(C)]
pub struct Placement {
    /// Where each fibre starts.
    pub fibres: RowMap,
    /// The strides of the step's two axes.
    pub strides: [u32; 2],
}

/// The application of one factor, or of two neighbours, to every *fibre* of a tile. A fibre is the
/// line or plane along the step's axes.
#[derive(Clone, Copy, Debug, Default, DeviceCopy)]
#[repr(C)]
pub struct Step {
    /// The input.
    pub from: Placement,
    /// The output, which may overlap the input.
    pub to: Placement,
    /// Fibres in a tile: no more than a team holds.
    pub fibres: u32,
    /// The rows and columns of each factor, none above the kernel's size.
    pub shapes: [[u32; 2]; 2],
    /// The factors.
    pub factors: [Copies; 2],
    /// Whether there is a second factor.
    pub paired: bool,
    /// Whether every factor has exactly the kernel's size.
    pub exact: bool,
}

/// Where the copies of a factor are in shared memory. Each is a square of the kernel's size, padded
/// with zeros. The first factor of a step is transposed; the second is not.
#[derive(Clone, Copy, Debug, Default, DeviceCopy)]
#[repr(C)]
pub struct Copies {
    /// Team 0's copy: a multiple of a vector.
    pub first: u32,
    /// From one team's copy to the next one's: zero if all share one.
    pub pitch: u32,
}

impl Copies {
    fn of<T: Copy>(self, team: u32) -> Shared<T> {
        Shared::START.offset(self.first + team * self.pitch)
    }
}

/// How a factor is fetched: a thread for each *line*, which is a row or a column. Each pair of
/// numbers here is first across the lines, then along them.
#[derive(Clone, Copy, Debug, Default, DeviceCopy)]
#[repr(C)]
pub struct Factor {
    /// Where each item's factor starts.
    pub items: Items,
    /// Its strides.
    pub strides: [i64; 2],
    /// Its extents.
    pub shape: [u32; 2],
    /// Where it goes.
    pub copies: Copies,
    /// The strides of a copy.
    pub copy_strides: [u32; 2],
}

/// The vectors that a pass reads or writes, each seen as [outer, rows, inner].
#[derive(Clone, Copy, Debug, Default, DeviceCopy)]
#[repr(C)]
pub struct Vectors {
    /// Where each item's vector starts.
    pub items: Items,
    /// The strides of those three axes.
    pub strides: [i64; 3],
    /// The joint length of the axes that the pass works on.
    pub rows: u32,
}

/// How items share outputs, and which of them a launch covers.
#[derive(Clone, Copy, Debug, Default, DeviceCopy)]
#[repr(C)]
pub struct Groups {
    /// The first item of the launch.
    pub first: u64,
    /// The end of its items.
    pub end: u64,
    /// How many splits the items are divided into, each for one block; or zero if no output is shared.
    pub splits: u64,
    /// Items from the start of one split to that of the next: a multiple of a block's teams.
    pub split_stride: u64,
    /// Items from the start of a split to its end, at most.
    pub split_span: u64,
    /// Items from one of a split's rounds to the next. In a [`Pass`] with one output for all, the splits
    /// take turns, round by round; else each is a range of its own.
    pub round_stride: u64,
    /// If outputs come from a table, which must be sorted: for each item, the first that has its output
    /// and the first after those, as two `u64`s. Without a table, items that share anything all share row 0.
    pub ranges: u64,
    /// Room for a dense output vector for each split, if there are several.
    pub partials: u64,
    /// Elements from one of those to the next.
    pub partial_pitch: u64,
}

/// Where a split puts its sum for one output.
#[derive(Clone, Copy)]
struct Output<T> {
    vector: Global<T>,
    stride: i64,
    /// What the vector is multiplied by first.
    beta: T,
    /// The end of the split's items that add into it.
    end: u64,
}

impl Groups {
    /// The first item of a `split` that is a range of its own, and its end.
    fn items_of(&self, split: u64) -> [u64; 2] {
        let first = self.first + split * self.split_stride;
        [first, self.end.min(first + self.split_stride)]
    }

    /// The partial sum of a `split`.
    fn partial<T: Number>(&self, split: u64) -> Global<T> {
        Global::new(self.partials).offset((split * self.partial_pitch) as i64)
    }

    /// That of the `item`, which is the first of it in this `split`. The split must be a range of its own.
    ///
    /// # Safety
    /// The tables must cover `item`.
    unsafe fn output<T: Number>(&self, y: &Batch, beta: T, split: u64, item: u64) -> Output<T> {
        if self.splits == 0 {
            return Output { vector: y.items.locate(item), stride: y.stride, beta, end: item + 1 };
        }
        let ((row, start, end), first) =
            (self.of(&y.items, item), self.first + split * self.split_stride);
        let end = end.min(first + self.split_stride);
        if self.writes_partial(&y.items, split, start) {
            return Output { vector: self.partial(split), stride: 1, beta: T::ZERO, end };
        }
        let beta = if start < first { T::ONE } else { beta };
        Output { vector: y.items.at_row(row), stride: y.stride, beta, end }
    }

    /// Whether `split` writes a partial sum for the output whose first item is `start`.
    fn writes_partial(&self, outputs: &Items, split: u64, start: u64) -> bool {
        if outputs.table == 0 {
            self.splits > 1
        } else {
            split > 0 && start < self.first + split * self.split_stride
        }
    }

    /// The output row of `item`, and the range of items that add into it.
    ///
    /// # Safety
    /// Outputs must be shared, and the tables must cover `item`.
    unsafe fn of(&self, outputs: &Items, item: u64) -> (u64, u64, u64) {
        if outputs.table == 0 {
            (0, 0, self.end)
        } else {
            let [start, end] = Global::<[u64; 2]>::new(self.ranges).offset(item as i64).load();
            (outputs.row(item), start, end.min(self.end))
        }
    }
}

/// How a block's threads and shared memory are divided.
#[derive(Clone, Copy, Debug, Default, DeviceCopy)]
#[repr(C)]
pub struct Teams {
    /// Threads in a team: a multiple of the tiles' width.
    pub size: Divisor,
    /// Teams in a block. Threads beyond them idle.
    pub count: u32,
    /// Elements from one team's buffer to the next.
    pub pitch: u32,
}

/// Where a block adds up its rounds, as far as shared memory has room. It is laid out like the result
/// in a buffer. The rest of the tile is added to global memory in every round.
#[derive(Clone, Copy, Debug, Default, DeviceCopy)]
#[repr(C)]
pub struct RunningSum {
    /// Its place in shared memory: a multiple of a vector.
    pub first: u32,
    /// How many of the tile's leading elements it holds: zero unless all items share one output, and
    /// a block has one team.
    pub len: u32,
    /// The vectors that those take, gaps included.
    pub vectors: u32,
}

/// How a vector is cut: a tile has one outer index, every row, and `width` of the inner axis.
#[derive(Clone, Copy, Debug, Default, DeviceCopy)]
#[repr(C)]
pub struct Tiles {
    /// Tiles in a vector.
    pub count: u64,
    /// The length of the inner axis.
    pub inner: u64,
    /// Tiles along the inner axis.
    pub across: u64,
    /// The width of a tile.
    pub width: Divisor,
}

/// How a tile of x gets into its buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, DeviceCopy)]
#[repr(u8)]
pub enum Fetch {
    /// Element by element.
    Elements,
    /// Every contiguous range of it is a whole number of aligned vectors.
    Vectors,
    /// It is contiguous, and goes as far into its buffer as it starts into a vector. All but its ends then
    /// move as vectors. There must be a step, and a thread in the team for each element of the ends.
    Shifted,
}

/// If outputs are shared, launch a block for each tile of each split. If not, launch a team for each
/// tile of each item. Shared memory must hold the buffers, the factors and the running sum.
#[derive(Clone, Copy, Debug, DeviceCopy)]
#[repr(C)]
pub struct PassParams {
    /// The input.
    pub x: Vectors,
    /// The output, which becomes α·(the sum of its items' results) + β·y.
    pub y: Vectors,
    /// α.
    pub alpha: Raw,
    /// β. If it is zero, y is not read.
    pub beta: Raw,
    /// If not zero, blocks count down from this number instead of up to it.
    pub last_block: u64,
    /// Which items, into which outputs.
    pub groups: Groups,
    /// How vectors are cut.
    pub tiles: Tiles,
    /// How blocks are divided.
    pub teams: Teams,
    /// The sum of a block's rounds.
    pub running_sum: RunningSum,
    /// How tiles of x move.
    pub fetch: Fetch,
    /// Whether to bring into L2, during the steps, what is read next: the next round's x if outputs
    /// are shared, and y if not.
    pub prefetches: bool,
    /// Where the last step leaves the elements of a tile.
    pub result: RowMap,
    /// How many of the factors differ from item to item. They come first.
    pub own_factors: u32,
    /// How many are common to all items.
    pub common_factors: u32,
    /// How many of the steps are in use.
    pub step_count: u32,
    /// The factors.
    pub factors: [Factor; MAX_FACTORS],
    /// The steps.
    pub steps: [Step; MAX_FACTORS],
}

/// What a planner knows of a pass kernel.
#[derive(Clone, Copy, Debug)]
pub struct PassSpec {
    /// The element type.
    pub dtype: Dtype,
    /// The most rows and columns that a factor may have.
    pub size: u32,
    /// Fibres that a thread holds in a step of two factors: zero if it takes no such steps.
    pub planes: u32,
    /// Fibres that a thread holds in a step of one factor.
    pub lines: u32,
}

impl PassSpec {
    /// Elements in a row of a factor's copy, which is padded to whole vectors.
    pub const fn factor_pitch(&self) -> u32 {
        self.size.next_multiple_of((VECTOR_BYTES / self.dtype.size()) as u32)
    }
}

impl Params for PassParams {
    type Spec = PassSpec;
}
