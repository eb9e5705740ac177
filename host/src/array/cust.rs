//! cust's buffers as arrays.

use std::marker::PhantomData;
use std::ops::Range;

use cust::memory::{DeviceBuffer, DeviceCopy};

use super::layout::Layout;
use super::storage::sealed::Sealed;
use super::storage::{Storage, Writable};
use crate::error::require;
use crate::{Device, Element, Result, Strided};

const OPERATION: &str = "borrow_cust";

/// The storage of an array that borrows a buffer of cust's, through the reference `B`.
#[derive(Debug)]
pub struct Cust<B> {
    device: Device,
    default_stream: Device,
    memory: Range<u64>,
    buffer: PhantomData<B>,
}

impl<B> Sealed for Cust<B> {
    fn device(&self) -> &Device {
        &self.device
    }
}

impl<B> Storage for Cust<B> {}
impl<T: DeviceCopy> Writable for Cust<&mut DeviceBuffer<T>> {}

impl<B> Drop for Cust<B> {
    fn drop(&mut self) {
        // A failure means that the device is lost, which cust's next call will report.
        _ = self.default_stream.follow(&self.device);
        self.device.set_borrowed(self.memory.clone(), false);
    }
}

impl Device {
    /// A buffer of cust's as a dense, row-major array to read from. Nothing is copied, and the host does not wait.
    ///
    /// Work on the array starts after all that cust has queued by now. Once the array is dropped, all that cust queues
    /// starts after that work.
    pub fn borrow_cust<'a, T: Element + DeviceCopy>(
        &self,
        buffer: &'a DeviceBuffer<T>,
        shape: impl AsRef<[usize]>,
    ) -> Result<Strided<T, Cust<&'a DeviceBuffer<T>>>> {
        self.borrow(buffer, shape.as_ref())
    }

    /// Like [`borrow_cust`](Self::borrow_cust), to write to as well.
    pub fn borrow_cust_mut<'a, T: Element + DeviceCopy>(
        &self,
        buffer: &'a mut DeviceBuffer<T>,
        shape: impl AsRef<[usize]>,
    ) -> Result<Strided<T, Cust<&'a mut DeviceBuffer<T>>>> {
        self.borrow(buffer, shape.as_ref())
    }

    fn borrow<T: Element + DeviceCopy, B>(
        &self,
        buffer: &DeviceBuffer<T>,
        shape: &[usize],
    ) -> Result<Strided<T, Cust<B>>> {
        let (layout, len) = (Layout::row_major(OPERATION, shape)?, buffer.len());
        require!(layout.len() == len, OPERATION, "{len} values do not fill shape {shape:?}");
        let address = buffer.as_device_ptr().as_raw();
        let default_stream = self.beside_cust(OPERATION, (len > 0).then_some(address))?;
        self.follow(&default_stream)?;
        let memory = address..address + (len * size_of::<T>()) as u64;
        self.set_borrowed(memory.clone(), true);
        let storage = Cust { device: self.clone(), default_stream, memory, buffer: PhantomData };
        Ok(Strided { address, layout, storage, element: PhantomData })
    }
}
