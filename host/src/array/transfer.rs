//! Copies between the host and an array.

use super::layout::Layout;
use super::storage::{Storage, Writable};
use super::{Array, Strided, ViewMut};
use crate::device::Buffer;
use crate::error::{host_vec, require};
use crate::{Device, Element, PageLocked, Result};

impl Device {
    /// Copies `values`, in row-major order, into a new array. It does not wait for the work that is queued.
    pub fn upload<T: Element>(&self, values: &[T], shape: impl AsRef<[usize]>) -> Result<Array<T>> {
        let constant = self.upload_once(values, shape.as_ref())?;
        // Each launch of a graph must start from these values, whatever it then does to the array.
        if self.is_captured() { constant.to_array() } else { Ok(constant) }
    }

    fn upload_once<T: Element>(&self, values: &[T], shape: &[usize]) -> Result<Array<T>> {
        let layout = Layout::row_major("upload", shape)?;
        check_len("upload", values.len(), shape)?;
        Ok(Array::owning(Buffer::holding(self, values)?, layout))
    }

    /// Has `write` queue a single value, and waits for it.
    pub(crate) fn scalar<T: Element>(
        &self,
        write: impl FnOnce(ViewMut<'_, T>) -> Result<()>,
    ) -> Result<T> {
        let mut value = T::default();
        // SAFETY: the address has room for one value, which nothing else uses until the wait is over.
        let fill = |address| write(unsafe { ViewMut::from_raw_parts(self, address, &[], &[]) }?);
        self.read_result(bytemuck::bytes_of_mut(&mut value), fill).map(|()| value)
    }
}

impl<T: Element, S: Storage> Strided<T, S> {
    /// Waits for the device, and copies the elements to the host in row-major order.
    pub fn to_vec(&self) -> Result<Vec<T>> {
        let mut values = host_vec("download", T::default(), self.len())?;
        self.download_into(&mut values).map(|()| values)
    }

    /// The same, into as many `values`.
    pub fn download_into(&self, values: &mut [T]) -> Result<()> {
        check_len("download", values.len(), self.shape())?;
        if !self.is_dense() {
            return self.to_array()?.download_into(values);
        }
        // SAFETY: the elements are dense, and lie in the storage.
        unsafe { self.device().read(self.address, bytemuck::cast_slice_mut(values)) }
    }

    /// Queues that copy, and returns at once.
    pub fn queue_download(&self, values: &mut PageLocked<T>) -> Result<()> {
        check_len("download", values.len(), self.shape())?;
        if !self.is_dense() {
            return self.to_array()?.queue_download(values);
        }
        // SAFETY: the elements are dense, and lie in the storage.
        unsafe { values.queue_copy(self.device(), self.address, false) }
    }

    fn is_dense(&self) -> bool {
        self.is_empty() || self.layout.flat_stride() == Some(1)
    }
}

impl<T: Element, S: Writable> Strided<T, S> {
    /// Sets the elements to as many `values`, in row-major order, after the work that is queued. It does not wait for that
    /// work, and so passes them through a new array.
    pub fn upload_from(&mut self, values: &[T]) -> Result<()> {
        let source = self.device().upload_once(values, self.shape())?;
        self.copy_from(&source)
    }

    /// Queues such a copy from page-locked memory, and returns at once. Only an array that is not dense takes a new one.
    pub fn queue_upload(&mut self, values: &mut PageLocked<T>) -> Result<()> {
        check_len("upload", values.len(), self.shape())?;
        if !self.is_dense() {
            let dense = Array::written_by(self.device(), "upload", self.shape(), |mut dense| {
                dense.queue_upload(values)
            })?;
            return self.copy_from(&dense);
        }
        // SAFETY: the elements are dense, lie in the storage, and are borrowed exclusively.
        unsafe { values.queue_copy(self.device(), self.address, true) }
    }
}

fn check_len(operation: &str, len: usize, shape: &[usize]) -> Result<()> {
    let fills = len == shape.iter().product::<usize>();
    require!(fills, operation, "{len} values do not fill shape {shape:?}");
    Ok(())
}
