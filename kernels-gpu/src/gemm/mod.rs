//! C = α·A·B + β·C, batched.
//!
//! | kernel | for | operands arrive by |
//! |---|---|---|
//! | [`Streamed`] | large products on Hopper | the copy engine, fed by a warp of its own |
//! | [`Gemm`] | the same on any card, and small or skinny ones | `cp.async` in every thread |
//! | [`Tiny`] | batches of small matrices | the team of each |
//! | [`Dots`] | matrix times vector | plain loads |
//!
//! Each is written once for all types. A long thin product is split along k into partial products,
//! which [`JoinSplits`] adds up in a fixed order.

mod dots;
mod engine;
mod epilogue;
mod fetch;
mod job;
mod join;
mod pipeline;
mod staging;
mod streamed;
mod tiny;
pub mod tuning;

use cust_derive::DeviceCopyCore as DeviceCopy;

pub use dots::Dots;
pub use engine::{BoxShape, Engine, Registers, Warpgroups};
pub use fetch::{Fetch, Layout, layouts};
pub use job::{FEW_JOBS, Tiles};
pub use join::{JoinSplits, JoinSplitsParams};
pub use pipeline::{Blocking, Gemm};
pub use staging::RESULT_BOX_ROWS;
pub use streamed::{Streamed, StreamedParams, StreamedSpec};
pub use tiny::Tiny;

use crate::index::{Axes, Items, Strides, WideDivisor};
use crate::kernel::Params;
use crate::scalar::Dtype;

/// An operand of a batch of products.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, DeviceCopy)]
#[repr(C)]
pub struct Matrices {
    /// Where each item starts. [`GemmParams::batch`] locates the matrices within an item.
    pub items: Items,
    /// The strides of a matrix.
    pub strides: Strides,
}

/// Launch with enough full blocks for all jobs, and the shared memory that the spec names. A job is
/// one tile of one split of one matrix. The operands must suit the spec's [`Fetch`]es.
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
    /// The tiles of C.
    pub tiles: Tiles,
    /// Jobs in all.
    pub jobs: u64,
    /// Matrices in an item.
    pub matrices_per_item: WideDivisor,
    /// Their strides in A, B and C.
    pub batch: Axes<3>,
    /// Parts that k is split into.
    pub splits: WideDivisor,
    /// The length of each part but the last: a multiple of the tile's depth.
    pub split_depth: u64,
    /// Elements from one part's C to the next one's.
    pub split_stride: i64,
    /// α.
    pub alpha: u64,
    /// β. If it is zero, C is not read.
    pub beta: u64,
    /// Whether C has the [narrow](crate::scalar::Operand::Narrow) type of A, instead of the sums'.
    pub narrows: bool,
}

/// What a planner knows of a GEMM kernel.
#[derive(Clone, Copy, Debug)]
pub struct GemmSpec {
    /// The element types of A, B and the sums.
    pub dtypes: [Dtype; 3],
    /// The m and n of a job's tile, and how far a stage goes along k.
    pub tile: [u32; 3],
    /// Jobs that a block takes.
    pub jobs_per_block: u32,
    /// The most rows and columns of C that it is meant for.
    pub most_extents: [u64; 2],
    /// Whether it fetches the next stages while it multiplies.
    pub is_pipelined: bool,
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
