//! Matrices whose rows start on vectors, which GEMM's fastest kernels need.

use ferrokern_kernels::index::Strides;
use ferrokern_kernels::scalar::VECTOR_BYTES;

use crate::linalg::shapes::joined;
use crate::{Array, Device, Element, Result, View, ViewMut};

/// Room for such a batch, with zeros to fill up the last vector of each row.
pub struct Aligned<T: Element> {
    padded: Array<T>,
    columns: usize,
}

impl<T: Element> Aligned<T> {
    pub fn new(device: &Device, batch: &[usize], [rows, columns]: [usize; 2]) -> Result<Self> {
        let shape = joined(batch, [rows, columns.next_multiple_of(VECTOR_BYTES / size_of::<T>())]);
        let mut padded = Array::unwritten(device, super::OPERATION, &shape)?;
        padded.view_mut().slice(shape.len() - 1, columns..)?.fill(T::default())?;
        Ok(Self { padded, columns })
    }

    /// One of the shape of some `matrices`.
    pub fn like(matrices: View<'_, T>) -> Result<Self> {
        let (batch, extents, _) = matrices.layout().matrices();
        Self::new(matrices.device(), batch.shape(), extents)
    }

    /// One that holds them.
    pub fn copy_of(matrices: View<'_, T>) -> Result<Self> {
        let mut copy = Self::like(matrices)?;
        copy.view_mut()?.copy_from(matrices).map(|()| copy)
    }

    pub fn view(&self) -> Result<View<'_, T>> {
        self.padded.view().slice(self.padded.shape().len() - 1, ..self.columns)
    }

    pub fn view_mut(&mut self) -> Result<ViewMut<'_, T>> {
        let last = self.padded.shape().len() - 1;
        self.padded.view_mut().slice(last, ..self.columns)
    }
}

/// Whether the rows or the columns of all `matrices` are contiguous, and start on vectors.
pub fn is_aligned<T: Element>(matrices: View<'_, T>) -> bool {
    let lanes = (VECTOR_BYTES / size_of::<T>()) as isize;
    let (batch, _, Strides { row, column }) = matrices.layout().matrices();
    let pitch = (row * column) as isize;
    matrices.address().is_multiple_of(VECTOR_BYTES as u64)
        && (row == 1 || column == 1)
        && batch.strides().iter().chain([&pitch]).all(|stride| stride % lanes == 0)
}
