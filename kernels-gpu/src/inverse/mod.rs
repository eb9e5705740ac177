//! Batched inverses by Newton–Schulz steps: R = I − A·X, then X ← X + X·R.
//!
//! [`Newton`] takes all steps with the matrices on chip. For larger ones the host multiplies with
//! GEMM and calls [`Judge`] in between. Both follow the rules of [`Progress`].

mod cold_start;
mod judge;
mod newton;
mod progress;

use cust_derive::DeviceCopyCore as DeviceCopy;

pub use cold_start::{ColdStart, ColdStartParams};
pub use judge::{Judge, JudgeParams};
pub use newton::{Newton, NewtonParams, NewtonSpec};
pub use progress::{Progress, Stopping, Verdict};

use crate::arch::{Global, WARP_SIZE};
use crate::index::{Axes, Strides, array_of};

/// Threads in a block of the kernels that sweep over a matrix in global memory.
const SWEEP_THREADS: u32 = 256;

/// Shared memory for those kernels: an `f64` from each warp, for up to three reductions.
pub const SWEEP_SHARED_BYTES: u32 = 3 * SWEEP_THREADS / WARP_SIZE * 8;

/// `N` batches of square matrices.
#[derive(Clone, Copy, Debug, DeviceCopy)]
#[repr(C)]
pub struct Batches<const N: usize> {
    /// The order of the matrices.
    pub n: u64,
    /// The first element of each batch.
    pub addresses: [u64; N],
    /// The strides of each batch's matrices.
    pub strides: [Strides; N],
    /// Where each member starts.
    pub members: Axes<N>,
}

impl<const N: usize> Batches<N> {
    /// Member `index` of each batch.
    fn member<T: Copy>(&self, index: u64) -> [Matrix<T>; N] {
        let offsets = self.members.offsets(index);
        array_of(|batch| Matrix {
            corner: Global::new(self.addresses[batch]).offset(offsets[batch]),
            strides: self.strides[batch],
        })
    }
}

/// A matrix in global memory.
#[derive(Clone, Copy)]
struct Matrix<T> {
    corner: Global<T>,
    strides: Strides,
}

impl<T: Copy> Matrix<T> {
    fn at(&self, row: impl Into<u64>, column: impl Into<u64>) -> Global<T> {
        self.corner.offset(self.strides.at(row.into(), column.into()))
    }
}
