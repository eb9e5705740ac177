//! Batched inverses, by [`newton`]'s iteration or by [`lu`] factors.

pub mod lu;

pub mod newton;

use cust_derive::DeviceCopyCore as DeviceCopy;

use crate::arch::Global;
use crate::block::Team;
use crate::index::{Axes, Strides, array_of};
use crate::matrix::Matrix;
use crate::scalar::Dtype;

/// The team of the kernels that sweep over a member in global memory.
const SWEEPERS: Team = Team::of(256);

/// What a planner knows of a kernel that gives each member a [`Team`].
#[derive(Clone, Copy, Debug)]
pub struct TeamSpec {
    /// The element type.
    pub dtype: Dtype,
    /// The largest order it takes.
    pub size: u32,
    /// The threads for a member.
    pub team: Team,
    /// Shared memory for a block.
    pub shared_bytes: u32,
}

/// `N` batches of matrices with the same number of rows.
#[derive(Clone, Copy, Debug, DeviceCopy)]
#[repr(C)]
pub struct Batches<const N: usize> {
    /// Rows in a matrix.
    pub n: u64,
    /// Members in a batch.
    pub len: u64,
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
