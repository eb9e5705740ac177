//! Host memory that copies reach in the order of a stream, while the host goes on.

use std::fmt;
use std::marker::PhantomData;

use super::host_memory::HostMemory;
use super::{Device, Event};
use crate::error::host_vec;
use crate::{Element, Error, Result};

const OPERATION: &str = "page_locked";

/// Page-locked values on the host, for [`queue_upload`](crate::Strided::queue_upload) and
/// [`queue_download`](crate::Strided::queue_download). To look at them waits for the copies that are queued.
///
/// ```
/// # let device = ferrokern::Device::simulator();
/// let (mut values, mut x) = (device.page_locked::<f32>(3)?, device.zeros([3])?);
/// values.as_mut_slice()?.copy_from_slice(&[1.0, 2.0, 3.0]);
/// x.queue_upload(&mut values)?;
/// x.mul(&x)?.queue_download(&mut values)?;
/// assert_eq!(values.as_slice()?, [1.0, 4.0, 9.0]);
/// # Ok::<(), ferrokern::Error>(())
/// ```
pub struct PageLocked<T> {
    /// It is only taken by `drop`.
    memory: Option<Memory<T>>,
    start: usize,
    len: usize,
    last_copy: Option<Event>,
    device: Device,
    element: PhantomData<T>,
}

#[expect(dead_code, reason = "they are only held")]
enum Memory<T> {
    Locked(HostMemory),
    /// The simulator needs no lock.
    Plain(Vec<T>),
}

impl Device {
    /// This many zeros in page-locked memory, which is slow to allocate and is best reused.
    pub fn page_locked<T: Element>(&self, len: usize) -> Result<PageLocked<T>> {
        let (start, memory) = if let Some(gpu) = self.gpu() {
            let too_long = || Error::invalid(OPERATION, format_args!("{len} values are too many"));
            let (_bound, bytes) =
                (gpu.bind()?, len.checked_mul(size_of::<T>()).ok_or_else(too_long)?);
            let memory = HostMemory::new(bytes)?;
            // SAFETY: it has these bytes.
            unsafe { memory.start().write_bytes(0, bytes) };
            (memory.start() as usize, Memory::Locked(memory))
        } else {
            let mut values = host_vec(OPERATION, T::default(), len)?;
            (values.as_mut_ptr() as usize, Memory::Plain(values))
        };
        let (memory, device) = (Some(memory), self.clone());
        Ok(PageLocked { memory, start, len, last_copy: None, device, element: PhantomData })
    }
}

impl<T: Element> PageLocked<T> {
    /// The number of values.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Whether its copies are over, so that a look at it would not wait.
    pub fn is_ready(&self) -> bool {
        self.last_copy.as_ref().is_none_or(Event::is_reached)
    }

    /// Waits for its copies, and lends the values.
    pub fn as_slice(&self) -> Result<&[T]> {
        self.last_copy.as_ref().map_or(Ok(()), Event::wait)?;
        // SAFETY: they are initialised, and a new copy would need `&mut`.
        Ok(unsafe { std::slice::from_raw_parts(self.start as *const T, self.len) })
    }

    /// The same, to write to.
    pub fn as_mut_slice(&mut self) -> Result<&mut [T]> {
        self.as_slice()?;
        // SAFETY: as above.
        Ok(unsafe { std::slice::from_raw_parts_mut(self.start as *mut T, self.len) })
    }

    /// Queues a copy from `address` on a `device`, or to it if it `uploads`.
    ///
    /// # Safety
    /// The device must have as many values there, which for an upload nothing else may be using.
    pub(crate) unsafe fn queue_copy(
        &mut self,
        device: &Device,
        address: u64,
        uploads: bool,
    ) -> Result<()> {
        device.require_no_capture("a copy with page-locked memory")?;
        if self.is_empty() {
            return Ok(());
        }
        self.last_copy.as_ref().map_or(Ok(()), |earlier| device.wait_for(earlier))?;
        let bytes =
            std::ptr::slice_from_raw_parts_mut(self.start as *mut u8, self.len * size_of::<T>());
        // SAFETY: the caller's contract, and the event keeps the host away until the copy is over.
        unsafe {
            match uploads {
                true => device.backend().queue_write(device.stream, address, bytes),
                false => device.backend().queue_read(device.stream, address, bytes),
            }
        }?;
        self.last_copy = Some(device.record_event().inspect_err(|_| _ = device.synchronize())?);
        Ok(())
    }
}

impl<T> Drop for PageLocked<T> {
    fn drop(&mut self) {
        let _bound = self.device.gpu().map(|gpu| gpu.bind());
        let (memory, copy) = (self.memory.take(), self.last_copy.as_ref());
        if copy.is_some_and(|copy| copy.wait().is_err() && !copy.is_reached()) {
            // The wait was interrupted, and the copy is still to come.
            std::mem::forget(memory);
        }
    }
}

impl<T: Element> fmt::Debug for PageLocked<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} page-locked values of {}", self.len, T::DTYPE)
    }
}
