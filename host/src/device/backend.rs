//! What a device runs on: a GPU, the simulator, or nothing.

use std::panic::{RefUnwindSafe, UnwindSafe};

use ferrokern_kernels::arch::TensorMap;

use super::TensorLayout;
use super::cuda_event::CudaEvent;
use super::gpu::Gpu;
use super::launch::Launch;
use crate::Result;

/// A `CUstream`, or the simulator's number for a stream. One that is passed to a backend must be its own, and live.
pub type Stream = usize;

/// A point in a stream.
pub enum Mark {
    /// All work before it is over.
    Passed,
    Cuda(CudaEvent),
    /// It follows this many commands.
    #[cfg(feature = "simulator")]
    Simulated(Stream, u64),
}

/// The defaults suit a backend whose work is over once it is queued.
pub trait Backend: Send + Sync + UnwindSafe + RefUnwindSafe {
    fn gpu(&self) -> Option<&Gpu> {
        None
    }

    fn new_stream(&self) -> Result<Stream>;

    /// Waits for a stream from [`Self::new_stream`], and ends it.
    fn destroy_stream(&self, _: Stream) {}

    /// A stream with no long work and no capture, for what must not be held up by either.
    fn side_stream(&self) -> Result<Stream>;

    fn allocate(&self, stream: Stream, bytes: usize) -> Result<u64>;

    /// A failure means that the device is lost, which its next call will report.
    fn free(&self, stream: Stream, address: u64);

    fn memory_in_use(&self) -> Result<u64>;

    /// # Safety
    /// As for [`super::Device::launch`].
    unsafe fn launch(&self, stream: Stream, launch: Launch) -> Result<()>;

    /// # Safety
    /// The device must have as many bytes at `address`. The `target` must be left alone until the stream gets past the copy.
    unsafe fn queue_read(&self, stream: Stream, address: u64, target: *mut [u8]) -> Result<()>;

    /// # Safety
    /// The same, and nothing else may be using the device's bytes.
    unsafe fn queue_write(&self, stream: Stream, address: u64, source: *const [u8]) -> Result<()>;

    /// Like [`Self::queue_read`], but it is over when this returns.
    ///
    /// # Safety
    /// The device must have as many bytes at `address`.
    unsafe fn read(&self, stream: Stream, address: u64, bytes: &mut [u8]) -> Result<()> {
        // SAFETY: the caller's contract, and the wait ends the copy.
        unsafe { self.queue_read(stream, address, bytes) }.and_then(|()| self.synchronize(stream))
    }

    /// Like [`Self::queue_write`], but it is over when this returns.
    ///
    /// # Safety
    /// The device must have as many bytes at `address`, which nothing else may be using.
    unsafe fn write(&self, stream: Stream, address: u64, bytes: &[u8]) -> Result<()> {
        // SAFETY: the caller's contract, and the wait ends the copy.
        unsafe { self.queue_write(stream, address, bytes) }.and_then(|()| self.synchronize(stream))
    }

    fn tensor_map(&self, tensor: &TensorLayout) -> Result<TensorMap>;

    fn synchronize(&self, _: Stream) -> Result<()> {
        Ok(())
    }

    fn synchronize_all_streams(&self) -> Result<()> {
        Ok(())
    }

    /// The point after all that is queued by now.
    fn mark(&self, _: Stream, _is_timed: bool) -> Result<Mark> {
        Ok(Mark::Passed)
    }

    /// Holds the stream's later work back until the mark is reached.
    fn hold_back(&self, _: Stream, _: &Mark) -> Result<()> {
        Ok(())
    }

    /// Whether the work before a mark has ended, well or badly.
    fn is_reached(&self, _: &Mark) -> bool {
        true
    }

    fn wait(&self, _: &Mark) -> Result<()> {
        Ok(())
    }

    fn recycle(&self, _: Mark) {}
}
