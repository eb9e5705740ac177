//! C = α·A·B + β·C, batched.
//!
//! [`Gemm`] is one pipeline for every type: a [`Blocking`] names the warp tile that multiplies, and
//! a [`Layout`] says how the operands are fetched. A long thin product is split along k into partial
//! products, which [`JoinSplits`] adds up in a fixed order.

mod epilogue;
mod fetch;
mod join;
mod pipeline;
pub mod tuning;

use cust_derive::DeviceCopyCore as DeviceCopy;

pub use fetch::{Fetch, Layout, layouts};
pub use join::{JoinSplits, JoinSplitsParams};
pub use pipeline::{Blocking, Gemm};

use crate::index::{Axes, Items, Strides};
use crate::kernel::Params;
use crate::scalar::Dtype;

/// An operand of a batch of products.
#[derive(Clone, Copy, Debug, Default, DeviceCopy)]
#[repr(C)]
pub struct Matrices {
    /// Where each item starts. [`GemmParams::batch`] locates the matrices within an item.
    pub items: Items,
    /// The strides of a matrix.
    pub strides: Strides,
}

/// Launch with a full block for each tile of each split of each matrix, and the shared memory that
/// the spec names. The operands must suit the spec's [`Fetch`]es.
#[derive(Clone, Copy, Debug, DeviceCopy)]
#[repr(C)]
pub struct GemmParams {
    /// A, m × k.
    pub a: Matrices,
    /// The transpose of B, n × k.
    pub b_transposed: Matrices,
    /// C, m × n.
    pub c: Matrices,
    /// Rows of C.
    pub m: u64,
    /// Columns of C.
    pub n: u64,
    /// The length of the sums.
    pub k: u64,
    /// Matrices in an item.
    pub matrices_per_item: u64,
    /// Their strides in A, B and C.
    pub batch: Axes<3>,
    /// Parts that k is split into.
    pub splits: u64,
    /// The length of each part but the last: a multiple of the tile's depth.
    pub split_depth: u64,
    /// Elements from one part's C to the next one's.
    pub split_stride: i64,
    /// α.
    pub alpha: u64,
    /// β. If it is zero, C is not read.
    pub beta: u64,
}

/// What a planner knows of a GEMM kernel.
#[derive(Clone, Copy, Debug)]
pub struct GemmSpec {
    /// The element types of A, B and C.
    pub dtypes: [Dtype; 3],
    /// The m, n and k of a block's tile.
    pub tile: [u32; 3],
    /// How A and B are fetched.
    pub fetches: [Fetch; 2],
    /// Shared memory for a block.
    pub shared_bytes: u32,
    /// Multiply-adds per cycle that a multiprocessor full of these blocks sustains.
    pub rate: u32,
}

impl Params for GemmParams {
    type Spec = GemmSpec;
}
