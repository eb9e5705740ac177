//! The eigenproblem of large tridiagonal matrices, by divide and conquer.
//!
//! The QR iteration is one long chain of rotations. Here it only sees the leaves of each matrix, which make a batch. Each
//! level then merges pairs of them, with a GEMM for their vectors.

use ferrokern_kernels::linalg::orthogonal::{Leaves, Merge};

use super::plan::launch;
use crate::linalg::launch::batches;
use crate::linalg::shapes::joined;
use crate::linalg::triangular::part;
use crate::{Array, Device, Eigh, Float, Result};

/// The largest order of a leaf. Smaller ones gain little, and can take much padding.
const LEAF: usize = 16;

/// Room for a batch of tridiagonal matrices that is not empty, as [`Leaves`] describes it.
pub struct Torn<'a, T: Float> {
    operation: &'a str,
    batch: &'a [usize],
    n: usize,
    leaves: Array<T>,
    joints: Array<T>,
    units: Array<T>,
}

impl<'a, T: Float> Torn<'a, T> {
    pub fn unwritten(
        device: &Device,
        operation: &'a str,
        batch: &'a [usize],
        n: usize,
    ) -> Result<Self> {
        let count = n.div_ceil(LEAF).next_power_of_two();
        let (order, new) =
            (n.div_ceil(count), |shape| Array::unwritten(device, operation, &joined(batch, shape)));
        Ok(Self {
            operation,
            batch,
            n,
            leaves: new([count * order, order])?,
            joints: new([count, 1])?,
            units: new([1, 1])?,
        })
    }

    pub fn params(&self) -> Leaves {
        let matrices = batches([self.leaves.view(), self.joints.view(), self.units.view()]);
        Leaves { matrices, count: self.joints.shape()[self.batch.len()] as u32 }
    }

    /// The ascending eigenvalues as one column, and a matrix that starts with the eigenvectors. The values of a member that
    /// fails are not finite.
    pub fn conquer(&self) -> Result<(Array<T>, Array<T>)> {
        let (device, len) = (self.leaves.device(), self.units.len());
        let (mut count, mut order) = (self.joints.len(), self.leaves.shape()[self.batch.len() + 1]);
        let (leaves, joints) = (
            self.leaves.view().reshape([count, order, order])?,
            self.joints.view().reshape([count, 1, 1])?,
        );
        let new = |shape: &[usize]| Array::<T>::unwritten(device, self.operation, shape);
        let (mut spectra, mut bases) = (new(&[count, order])?, new(leaves.shape())?);
        // A leaf that fails has eigenvalues of NaN, which the merges pass on.
        _ = Eigh::new().run(leaves, spectra.view_mut(), bases.view_mut())?;
        while count > len {
            let (pairs, step) = (count / 2, joints.len() / count);
            let (merged, mixing) =
                (new(&[pairs, 2 * order, 1])?, new(&[pairs, 2 * order, 2 * order])?);
            let matrices = batches([
                spectra.view().reshape(merged.shape())?,
                bases.view().reshape([pairs, 2 * order, order])?,
                joints.slice(0, step - 1..)?.step_by(0, 2 * step as isize)?,
                merged.view(),
                mixing.view(),
            ]);
            // SAFETY: all are live and of these shapes, and the results are new.
            unsafe { launch::<T, _>(device, self.operation, Merge { matrices }) }?;
            let halves = mixing.view().reshape([count, order, 2 * order])?;
            bases = bases.view().reshape([count, order, order])?.matmul(halves)?;
            (spectra, count, order) = (merged, pairs, 2 * order);
        }
        let spectra =
            part(spectra.view().reshape(joined(self.batch, [order, 1]))?, &(0..self.n), &(0..1))?;
        Ok((spectra.mul(&self.units)?, bases.reshape(joined(self.batch, [order; 2]))?))
    }
}
