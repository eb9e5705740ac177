//! The driver's events: points in a stream.

use std::ptr::null_mut;
use std::time::Duration;

use super::driver::{self, BesideCaptures};
use super::interrupt;
use super::status::Status;
use crate::Result;

/// Its context must be current, and its streams live.
pub struct CudaEvent {
    handle: driver::CUevent,
    pub is_timed: bool,
}

// SAFETY: the driver is thread-safe.
unsafe impl Send for CudaEvent {}
// SAFETY: as above.
unsafe impl Sync for CudaEvent {}

impl CudaEvent {
    pub fn new(is_timed: bool) -> Result<Self> {
        let flags =
            if is_timed { driver::CU_EVENT_DEFAULT } else { driver::CU_EVENT_DISABLE_TIMING };
        let mut handle = null_mut();
        // SAFETY: writes one handle.
        unsafe { driver::cuEventCreate(&mut handle, flags) }.doing("create an event")?;
        Ok(Self { handle, is_timed })
    }

    pub(super) fn record(&self, stream: driver::CUstream) -> Result<()> {
        // SAFETY: the event and the stream are live.
        unsafe { driver::cuEventRecord(self.handle, stream) }.doing("record an event")
    }

    pub(super) fn hold_back(&self, stream: driver::CUstream) -> Result<()> {
        // SAFETY: the event and the stream are live.
        unsafe { driver::cuStreamWaitEvent(stream, self.handle, 0) }.doing("order two streams")
    }

    /// Whether the work before it has ended, well or badly.
    pub fn is_over(&self) -> bool {
        let _relaxed = BesideCaptures::new();
        // SAFETY: the event is live.
        let status = unsafe { driver::cuEventQuery(self.handle) };
        status != Status::NOT_READY
    }

    pub fn wait(&self) -> Result<()> {
        interrupt::poll_until(|| self.is_over())?;
        let _relaxed = BesideCaptures::new();
        // SAFETY: the event is live.
        unsafe { driver::cuEventSynchronize(self.handle) }.doing("finish the GPU's work")
    }

    pub fn since(&self, start: &Self) -> Result<Duration> {
        let mut milliseconds = 0.0;
        // SAFETY: the events are live.
        unsafe { driver::cuEventElapsedTime(&mut milliseconds, start.handle, self.handle) }
            .doing("read a timer")?;
        Ok(Duration::from_secs_f32(milliseconds.max(0.0) / 1e3))
    }
}

impl Drop for CudaEvent {
    fn drop(&mut self) {
        // SAFETY: the handle is this value's own.
        unsafe { driver::cuEventDestroy_v2(self.handle) };
    }
}
