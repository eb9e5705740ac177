//! C = α·A·B + β·C, batched.
//!
//! | kernel | for | operands arrive by |
//! |---|---|---|
//! | [`WarpSpecialized`] | large products on Hopper | TMA or `cp.async`, issued by a producer |
//! | [`Gemm`] | the same on any card, and small or skinny ones | multistage `cp.async` in every thread |
//! | [`Flexible`] | batches, odd sizes and misaligned operands | `cp.async` of boxes of any shape |
//! | [`Gathered`] | misaligned 16-bit operands with a short k | plain loads of single elements |
//! | [`Tiny`] | batches of small matrices | the team of each |
//! | [`Gemv`] | matrix times vector | plain loads |
//!
//! Each is written once for all types. A long thin product uses split-K: each split of k gives a
//! partial product, and [`SplitKReduction`] adds these in a fixed order. [`Realign`] copies operands
//! whose lines do not start on vectors.

mod blocking;
mod consumer;
mod epilogue;
mod fetch;
mod flexible;
mod four_products;
mod gathered;
mod gemv;
mod job;
mod limb_products;
pub mod limbs;
mod pipeline;
mod realign;
mod scheduler;
mod split_k;
mod task;
mod tiny;
pub mod tuning;
mod warp_specialized;

use cust_derive::DeviceCopyCore as DeviceCopy;

pub use blocking::Blocking;
pub use consumer::{BoxShape, Consumer, InRegisters, Wgmma};
pub use fetch::{Fetch, Layout, layouts};
pub use flexible::{Flexible, FlexibleParams, FlexibleSpec, Geometry};
pub use four_products::FourProducts;
pub use gathered::Gathered;
pub use gemv::Gemv;
pub use limb_products::{SixProducts, ThreeProducts};
pub use pipeline::Gemm;
pub use realign::{Realign, RealignParams, Realignment};
pub use scheduler::{FEW_JOBS, Partition, TileScheduler};
pub use split_k::{SplitKParams, SplitKReduction};
pub use task::{Part, Task, ThreadTask, WarpTask};
pub use tiny::Tiny;
pub use warp_specialized::{
    Epilogue, RESULT_BOX_ROWS, Ring, WORD_BYTES, WarpSpecialized, WarpSpecializedParams,
    WarpSpecializedSpec,
};

use crate::arch::{Global, launch_dependents};
use crate::index::{Axes, Items, Strides, Tiles, WideDivisor};
use crate::kernel::Params;
use crate::scalar::{Dtype, Raw};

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
///
/// What a block reads before its first fetch comes first, so that it takes few lines of the constant cache.
#[derive(Clone, Copy, Debug, DeviceCopy)]
#[repr(C)]
pub struct GemmParams {
    /// The order of the jobs, if they are few.
    pub scheduler: TileScheduler,
    /// Whether the next kernel may start beside this one. That is a split-K reduction, or one whose work lies mostly elsewhere. Any
    /// other's blocks would pile up on the multiprocessors that have room now, and run there at a fraction of their speed.
    pub launches_dependents: bool,
    /// Whether every item is a single matrix, and no operand has a table. Such matrices are much quicker to find.
    pub is_stack: bool,
    /// Whether C has the [narrow](crate::scalar::Widen::Narrow) type of A, instead of the accumulators'.
    pub narrows: bool,
    /// Whether A and B are conjugated.
    pub conjugates: [bool; 2],
    /// A, m × k.
    pub a: Matrices,
    /// The transpose of B, n × k.
    pub b_transposed: Matrices,
    /// C, m × n.
    pub c: Matrices,
    /// Elements from one split's C to the next one's.
    pub split_stride: i64,
    /// α.
    pub alpha: Raw,
    /// β. If it is zero, C is not read.
    pub beta: Raw,
    /// The strides in A, B and C of the matrices in an item.
    pub batch: Axes<3>,
    /// How many those are.
    pub matrices_per_item: WideDivisor,
    /// Rows of C.
    pub m: u64,
    /// Columns of C.
    pub n: u64,
    /// Columns of A, and rows of B.
    pub k: u64,
    /// The tiles of C.
    pub tiles: Tiles,
    /// Jobs in all.
    pub jobs: u64,
    /// Splits of k.
    pub splits: WideDivisor,
    /// The length of each split but the last: a multiple of the tile's depth.
    pub split_depth: u64,
}

impl GemmParams {
    /// Whether to conjugate A, and whether the sums. Those two make up for any conjugation of B.
    fn conjugations(&self) -> [bool; 2] {
        let [a, b] = self.conjugates;
        [a != b, b]
    }

    /// Lets the next kernel start, if it [may](Self::launches_dependents).
    fn launch_dependents(&self) {
        if self.launches_dependents {
            launch_dependents();
        }
    }
}

/// A condition on a launch, which only the device knows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, DeviceCopy)]
#[repr(C)]
pub struct Guard {
    /// The address of a `u32`, or zero if there is no condition.
    pub flag: u64,
    /// The value for which the kernel runs.
    pub wanted: u32,
}

impl Guard {
    /// # Safety
    /// The flag must have been written.
    unsafe fn skips(&self) -> bool {
        self.flag != 0 && Global::<u32>::new(self.flag).load() != self.wanted
    }
}

/// What a planner knows of a GEMM kernel.
#[derive(Clone, Copy, Debug)]
pub struct GemmSpec {
    /// The element types of A, B and the accumulators.
    pub dtypes: [Dtype; 3],
    /// The m and n of a job's tile, and how far a stage goes along k.
    pub tile: [u32; 3],
    /// Jobs that a block takes.
    pub jobs_per_block: u32,
    /// The most rows and columns of C that it is meant for.
    pub most_extents: [u64; 2],
    /// Whether it fetches the next stages while it multiplies.
    pub is_pipelined: bool,
    /// Whether C leaves through shared memory, so that a warp writes along one row at a time.
    pub stages_result: bool,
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
