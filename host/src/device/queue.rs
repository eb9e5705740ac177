//! A GPU as a backend: what its streams do.

use std::mem::ManuallyDrop;
use std::ptr::null_mut;

use ferrokern_kernels::arch::TensorMap;
use ferrokern_kernels::scalar::VECTOR_BYTES;

use super::backend::{Backend, Mark, Stream};
use super::cuda_event::CudaEvent;
use super::driver::{self, BesideCaptures};
use super::gpu::Gpu;
use super::host_memory::HostMemory;
use super::launch::Launch;
use super::status::Status;
use super::{TensorLayout, interrupt, launch_config, lock};
use crate::Result;

/// The longest download that is staged. It holds a report that is not screened.
const STAGING_BYTES: usize = 16 << 10;

impl Backend for Gpu {
    fn gpu(&self) -> Option<&Gpu> {
        Some(self)
    }

    fn new_stream(&self) -> Result<Stream> {
        let (_bound, mut stream) = (self.bind()?, null_mut());
        // SAFETY: writes one handle.
        unsafe { driver::cuStreamCreate(&mut stream, driver::CU_STREAM_NON_BLOCKING) }
            .doing("create a stream")?;
        Ok(stream as Stream)
    }

    fn destroy_stream(&self, stream: Stream) {
        let (_bound, _) = (self.bind(), self.block(stream));
        // SAFETY: the stream is live, and not used again.
        unsafe { driver::cuStreamDestroy_v2(stream as _) };
    }

    fn side_stream(&self) -> Result<Stream> {
        let mut side = lock(&self.side_stream);
        Ok(*side.map_or_else(|| self.new_stream(), Ok).map(|stream| side.insert(stream))?)
    }

    fn allocate(&self, stream: Stream, bytes: usize) -> Result<u64> {
        let (_bound, _relaxed, mut address) = (self.bind()?, BesideCaptures::new(), 0);
        // The sanitizer counts a copy of part of a vector as a read of all of it, so a buffer ends on one.
        let rounded = bytes.checked_next_multiple_of(VECTOR_BYTES).unwrap_or(bytes);
        // SAFETY: the pool and the stream are live.
        unsafe { driver::cuMemAllocFromPoolAsync(&mut address, rounded, self.pool, stream as _) }
            .doing(format_args!("allocate {bytes} bytes on the GPU"))?;
        Ok(address)
    }

    fn free(&self, stream: Stream, address: u64) {
        let (_bound, _relaxed) = (self.bind(), BesideCaptures::new());
        // SAFETY: only the owner of an allocation frees it, once.
        unsafe { driver::cuMemFreeAsync(address, stream as _) };
    }

    fn memory_in_use(&self) -> Result<u64> {
        let (used, mut bytes) = (driver::CU_MEMPOOL_ATTR_USED_MEM_CURRENT, 0u64);
        // SAFETY: the pool lives as long as `self`, and this attribute is a `u64`.
        unsafe { driver::cuMemPoolGetAttribute(self.pool, used, (&raw mut bytes).cast()) }
            .doing("query the memory pool")?;
        Ok(bytes)
    }

    unsafe fn launch(&self, stream: Stream, launch: Launch) -> Result<()> {
        let _bound = self.bind()?;
        let function = self.kernels.function(launch.kernel)?;
        // SAFETY: the caller's contract.
        unsafe { launch_config::queue(launch, function, stream as _) }
    }

    unsafe fn queue_read(&self, stream: Stream, address: u64, target: *mut [u8]) -> Result<()> {
        let (_bound, _relaxed) = (self.bind()?, BesideCaptures::new());
        // SAFETY: the caller's contract.
        unsafe { driver::cuMemcpyDtoHAsync_v2(target.cast(), address, target.len(), stream as _) }
            .doing("copy from the GPU")
    }

    unsafe fn queue_write(&self, stream: Stream, address: u64, source: *const [u8]) -> Result<()> {
        let (_bound, _relaxed) = (self.bind()?, BesideCaptures::new());
        // SAFETY: the caller's contract.
        unsafe { driver::cuMemcpyHtoDAsync_v2(address, source.cast(), source.len(), stream as _) }
            .doing("copy to the GPU")
    }

    unsafe fn read(&self, stream: Stream, address: u64, bytes: &mut [u8]) -> Result<()> {
        let len = bytes.len();
        // SAFETY: the caller's contract. Either target has room, and is left alone until the stream has been waited for.
        let copy_to = |start| unsafe {
            self.queue_read(stream, address, std::ptr::slice_from_raw_parts_mut(start, len))
        };
        if len <= STAGING_BYTES {
            return self.read_staged(stream, bytes, copy_to);
        }
        self.poll(stream)?;
        copy_to(bytes.as_mut_ptr()).and_then(|()| self.block(stream))
    }

    unsafe fn write(&self, stream: Stream, address: u64, bytes: &[u8]) -> Result<()> {
        self.poll(stream)?;
        // SAFETY: the caller's contract, and no interrupt ends the wait while the driver may still read `bytes`.
        unsafe { self.queue_write(stream, address, bytes) }.and_then(|()| self.block(stream))
    }

    fn tensor_map(&self, tensor: &TensorLayout) -> Result<TensorMap> {
        let _bound = self.bind()?;
        tensor.encode()
    }

    fn synchronize(&self, stream: Stream) -> Result<()> {
        if self.poll(stream)? { Ok(()) } else { self.block(stream) }
    }

    fn synchronize_all_streams(&self) -> Result<()> {
        let _bound = self.bind()?;
        // SAFETY: it only waits.
        unsafe { driver::cuCtxSynchronize() }.doing("finish the GPU's work")
    }

    fn mark(&self, stream: Stream, is_timed: bool) -> Result<Mark> {
        let _bound = self.bind()?;
        let spare = lock(&self.spare_events).pop_if(|_| !is_timed);
        let event = spare.map_or_else(|| CudaEvent::new(is_timed), Ok)?;
        event.record(stream as _).map(|()| Mark::Cuda(event))
    }

    fn hold_back(&self, stream: Stream, mark: &Mark) -> Result<()> {
        let (_bound, Mark::Cuda(event)) = (self.bind()?, mark) else { return Ok(()) };
        event.hold_back(stream as _)
    }

    fn is_reached(&self, mark: &Mark) -> bool {
        let (_bound, Mark::Cuda(event)) = (self.bind(), mark) else { return true };
        event.is_over()
    }

    fn wait(&self, mark: &Mark) -> Result<()> {
        let (_bound, Mark::Cuda(event)) = (self.bind()?, mark) else { return Ok(()) };
        event.wait()
    }

    fn recycle(&self, mark: Mark) {
        match mark {
            Mark::Cuda(event) if !event.is_timed => lock(&self.spare_events).push(event),
            mark => {
                let _bound = self.bind();
                drop(mark);
            }
        }
    }
}

impl Gpu {
    /// Has a copy or a kernel `fill` page-locked memory with a few `bytes`, and waits for them. A copy to ordinary memory
    /// would only start once the stream is idle, which takes one more round trip to the GPU.
    pub(super) fn read_staged(
        &self,
        stream: Stream,
        bytes: &mut [u8],
        fill: impl FnOnce(*mut u8) -> Result<()>,
    ) -> Result<()> {
        assert!(bytes.len() <= STAGING_BYTES);
        let (_bound, spare) = (self.bind()?, lock(&self.spare_staging).pop());
        // After an interrupt the write is still to come, so the memory can neither be reused nor be freed without a wait.
        let staging = ManuallyDrop::new(spare.map_or_else(|| HostMemory::new(STAGING_BYTES), Ok)?);
        let outcome = fill(staging.start());
        if outcome.is_ok() {
            self.synchronize(stream)?;
            // SAFETY: the write has ended, and filled this many bytes.
            unsafe { bytes.as_mut_ptr().copy_from_nonoverlapping(staging.start(), bytes.len()) };
        }
        lock(&self.spare_staging).push(ManuallyDrop::into_inner(staging));
        outcome
    }

    /// Waits for the stream if the call can be interrupted, since the driver's own waits cannot be. Tells whether it
    /// has seen the work end well.
    fn poll(&self, stream: Stream) -> Result<bool> {
        let (_bound, _relaxed, mut status) =
            (self.bind()?, BesideCaptures::new(), Status::NOT_READY);
        interrupt::poll_until(|| {
            // SAFETY: the stream is live.
            status = unsafe { driver::cuStreamQuery(stream as _) };
            status != Status::NOT_READY
        })?;
        Ok(status == Status::SUCCESS)
    }

    pub(super) fn block(&self, stream: Stream) -> Result<()> {
        let (_bound, _relaxed) = (self.bind()?, BesideCaptures::new());
        // SAFETY: the stream is live.
        unsafe { driver::cuStreamSynchronize(stream as _) }.doing("finish the GPU's work")
    }
}
