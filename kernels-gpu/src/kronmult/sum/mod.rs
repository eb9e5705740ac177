//! The last pass for items that all add into one output: the two leading factors, with the sum in registers.
//!
//! A vector is [i, j, inner] here. A block has a tile of the inner axis, and takes it of each item of its split. Small factors go
//! [in strips](SumInStrips), and larger ones [in bands](SumInBands).

mod bands;
mod strips;

use cust_derive::DeviceCopyCore as DeviceCopy;

pub use bands::SumInBands;
pub use strips::SumInStrips;

use super::{Batch, Groups};
use crate::arch::Global;
use crate::gemm::Matrices;
use crate::index::{Items, WideDivisor};
use crate::kernel::Params;
use crate::scalar::{Dtype, Raw, Real};

/// Launch with a full block for each tile of each split, and the shared memory of the spec.
#[derive(Clone, Copy, Debug, DeviceCopy)]
#[repr(C)]
pub struct SumPassParams {
    /// The input, which has no table. Its rows follow each other through all items. It is scratch memory, which L2 may give up once it is read.
    pub x: Items,
    /// Elements from one of those to the next.
    pub pitch: i64,
    /// The length of the inner axis.
    pub inner: u64,
    /// Tiles along it.
    pub tiles: WideDivisor,
    /// The factors.
    pub factors: [Matrices; 2],
    /// Their rows and columns.
    pub shapes: [[u32; 2]; 2],
    /// Which items. Each split is a range of its own.
    pub groups: Groups,
    /// The output, which becomes α·(the sum) + β·y unless there are several splits.
    pub y: Batch,
    /// α.
    pub alpha: Raw,
    /// β. If it is zero, y is not read.
    pub beta: Raw,
}

impl SumPassParams {
    /// The vector that the sum of a `split` goes to, its stride, and what it is multiplied by first.
    fn destination<T: Real>(&self, split: u64) -> (Global<T>, i64, T) {
        let Self { y, groups, .. } = self;
        let partial = groups.partial(split);
        match groups.splits {
            1 => (y.items.at_row(0), y.stride, T::from_raw(self.beta)),
            _ => (partial, 1, T::ZERO),
        }
    }
}

/// How the warps of a block divide its tile.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SumLayout {
    /// Each has all rows, and this many strips of eight columns.
    Strips(u32),
    /// Each has a band of rows, and two columns.
    Bands,
}

/// What a planner knows of such a kernel.
#[derive(Clone, Copy, Debug)]
pub struct SumPassSpec {
    /// The element type.
    pub dtype: Dtype,
    /// The most rows and columns that a factor may have.
    pub size: u32,
    /// How its warps divide a tile.
    pub layout: SumLayout,
    /// Columns of the inner axis in a tile.
    pub width: u32,
    /// Shared memory for a block.
    pub shared_bytes: u32,
}

impl Params for SumPassParams {
    type Spec = SumPassSpec;
}
