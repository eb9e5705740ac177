//! Batches of matrices, as kernels reach them.

use cust_derive::DeviceCopyCore as DeviceCopy;

use crate::arch::Global;
use crate::index::{Axes, Strides, array_of};
use crate::matrix::Matrix;

/// `N` batches of matrices with the same number of rows. They need not be square.
#[derive(Clone, Copy, Debug, DeviceCopy)]
#[repr(C)]
pub struct Batches<const N: usize> {
    /// Rows in a matrix.
    pub rows: u64,
    /// Columns in the matrices of each batch.
    pub columns: [u64; N],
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
    /// The rows and columns of the first batch's matrices, if they are below 2³².
    pub(super) fn shape(&self) -> [u32; 2] {
        [self.rows as u32, self.columns[0] as u32]
    }

    /// Member `index` of each batch.
    pub(super) fn member<T: Copy>(&self, index: u64) -> [Matrix<T>; N] {
        let offsets = self.members.offsets(index);
        array_of(|batch| Matrix {
            corner: Global::new(self.addresses[batch]).offset(offsets[batch]),
            strides: self.strides[batch],
        })
    }
}
