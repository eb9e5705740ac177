//! A stream of a GPU, as a backend.

use std::mem::ManuallyDrop;
use std::time::Duration;

use ferrokern_kernels::arch::TensorMap;
use ferrokern_kernels::kernel::{Params, Variant};
use ferrokern_kernels::scalar::VECTOR_BYTES;

use super::driver::{self, beside_captures};
use super::event::Event;
use super::gpu::Gpu;
use super::launch::launch;
use super::staging::Staging;
use super::status::Status;
use super::{Grid, TensorLayout, interrupt, lock, rehearsal};
use crate::Result;

#[derive(Clone, Copy)]
pub struct Queue<'a> {
    pub gpu: &'a Gpu,
    /// The GPU's own, or one that is borrowed for as long as this lives.
    pub stream: driver::CUstream,
}

impl Queue<'_> {
    pub fn allocate(&self, bytes: usize) -> Result<u64> {
        let (_bound, mut address) = (self.gpu.bind()?, 0);
        // The sanitizer counts a copy of part of a vector as a read of all of it, so a buffer ends on one.
        let rounded = bytes.checked_next_multiple_of(VECTOR_BYTES).unwrap_or(bytes);
        // SAFETY: the pool and the stream live as long as `self`.
        unsafe {
            driver::cuMemAllocFromPoolAsync(&mut address, rounded, self.gpu.pool, self.stream)
        }
        .doing(format_args!("allocate {bytes} bytes on the GPU"))?;
        Ok(address)
    }

    pub fn memory_in_use(&self) -> Result<u64> {
        let (used, mut bytes) = (driver::CU_MEMPOOL_ATTR_USED_MEM_CURRENT, 0u64);
        // SAFETY: the pool lives as long as `self`, and this attribute is a `u64`.
        unsafe { driver::cuMemPoolGetAttribute(self.gpu.pool, used, (&raw mut bytes).cast()) }
            .doing("query the memory pool")?;
        Ok(bytes)
    }

    /// A failure means that the device is lost, which its next call will report.
    pub fn free(&self, address: u64) {
        let _bound = self.gpu.bind();
        // SAFETY: only the owner of an allocation frees it, once.
        beside_captures(|| unsafe { driver::cuMemFreeAsync(address, self.stream) });
    }

    /// # Safety
    /// As for [`super::Device::read`].
    pub unsafe fn read(&self, address: u64, bytes: &mut [u8]) -> Result<()> {
        let _bound = self.gpu.bind()?;
        let len = bytes.len();
        // SAFETY: the caller's contract. Either target has room, and is left alone until the stream has been waited for.
        let copy_to = |target| unsafe {
            driver::cuMemcpyDtoHAsync_v2(target, address, len, self.stream)
                .doing("copy from the GPU")
        };
        if len > Staging::BYTES {
            self.poll()?;
            return copy_to(bytes.as_mut_ptr().cast()).and_then(|()| self.block());
        }
        let spare = lock(&self.gpu.spare_staging).pop();
        // After an interrupt the copy is still to come, so the memory can neither be reused nor be freed without a wait.
        let staging = ManuallyDrop::new(spare.map_or_else(Staging::new, Ok)?);
        copy_to(staging.start())?;
        self.poll().and_then(|()| self.block())?;
        // SAFETY: the copy has ended, and filled this many bytes.
        bytes.copy_from_slice(unsafe { std::slice::from_raw_parts(staging.start().cast(), len) });
        lock(&self.gpu.spare_staging).push(ManuallyDrop::into_inner(staging));
        Ok(())
    }

    /// # Safety
    /// As for [`super::Device::write`].
    pub unsafe fn write(&self, address: u64, bytes: &[u8]) -> Result<()> {
        let _bound = self.gpu.bind()?;
        self.poll()?;
        // SAFETY: the caller's contract, and the wait below ends the driver's use of `bytes`.
        unsafe {
            driver::cuMemcpyHtoDAsync_v2(address, bytes.as_ptr().cast(), bytes.len(), self.stream)
        }
        .doing("copy to the GPU")?;
        // The driver reads page-locked memory after the call returns, and `bytes` may be such.
        self.block()
    }

    /// # Safety
    /// As for [`super::Device::launch`].
    pub unsafe fn launch<P: Params>(
        &self,
        variant: &Variant<P>,
        grid: Grid,
        params: &P,
        first_block: u64,
    ) -> Result<()> {
        if rehearsal::skips(variant.name, || self.gpu.kernels.has(variant.name)) {
            return Ok(());
        }
        let _bound = self.gpu.bind()?;
        let function = self.gpu.kernels.function(variant.name, variant.module)?;
        // SAFETY: the caller's contract, and the stream lives as long as `self`.
        unsafe { launch((variant, function), self.stream, grid, params, first_block) }
    }

    pub fn tensor_map(&self, tensor: &TensorLayout) -> Result<TensorMap> {
        let _bound = self.gpu.bind()?;
        tensor.encode()
    }

    pub fn synchronize(&self) -> Result<()> {
        let _bound = self.gpu.bind()?;
        self.poll().and_then(|()| self.block())
    }

    /// Waits for the stream if the call can be interrupted, since the driver's own waits cannot be.
    fn poll(&self) -> Result<()> {
        // SAFETY: the stream lives as long as `self`.
        let query = || unsafe { driver::cuStreamQuery(self.stream) };
        interrupt::poll_until(|| query() != Status::NOT_READY)
    }

    fn block(&self) -> Result<()> {
        // SAFETY: the stream lives as long as `self`.
        unsafe { driver::cuStreamSynchronize(self.stream) }.doing("finish the GPU's work")
    }

    pub fn synchronize_all_streams(&self) -> Result<()> {
        let _bound = self.gpu.bind()?;
        // SAFETY: it only waits.
        unsafe { driver::cuCtxSynchronize() }.doing("finish the GPU's work")
    }

    pub fn time(&self, queue: impl FnOnce() -> Result<()>) -> Result<Option<Duration>> {
        let _bound = self.gpu.bind()?;
        let (start, end) = (Event::timed()?, Event::timed()?);
        start.record(self.stream)?;
        queue()?;
        end.record(self.stream)?;
        self.synchronize()?;
        end.since(&start).map(Some)
    }

    /// An event after all that is queued by now.
    pub fn mark(&self) -> Result<Option<Event>> {
        let _bound = self.gpu.bind()?;
        let spare = lock(&self.gpu.spare_events).pop();
        let event = spare.map_or_else(Event::untimed, Ok)?;
        event.record(self.stream)?;
        Ok(Some(event))
    }

    /// Holds all later work back until `event`.
    pub fn wait_for(&self, event: &Event) -> Result<()> {
        let _bound = self.gpu.bind()?;
        event.hold_back(self.stream)
    }
}
