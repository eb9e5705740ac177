//! The driver's events: points in a stream.

use std::ptr::null_mut;
use std::time::Duration;

use cust::sys::{self, CUevent_flags};

use super::driver::{Status, beside_captures};
use super::interrupt;
use crate::Result;

/// Its context must be current, and its streams live.
pub struct Event(sys::CUevent);

// SAFETY: the driver is thread-safe.
unsafe impl Send for Event {}
// SAFETY: as above.
unsafe impl Sync for Event {}

impl Event {
    pub fn timed() -> Result<Self> {
        Self::new(CUevent_flags::CU_EVENT_DEFAULT)
    }

    pub fn untimed() -> Result<Self> {
        Self::new(CUevent_flags::CU_EVENT_DISABLE_TIMING)
    }

    pub(super) fn record(&self, stream: sys::CUstream) -> Result<()> {
        // SAFETY: the event and the stream are live.
        unsafe { sys::cuEventRecord(self.0, stream) }.doing("record an event")
    }

    pub(super) fn hold_back(&self, stream: sys::CUstream) -> Result<()> {
        // SAFETY: the event and the stream are live.
        unsafe { sys::cuStreamWaitEvent(stream, self.0, 0) }.doing("order two streams")
    }

    /// Whether the work before it has ended, well or badly.
    pub fn is_over(&self) -> bool {
        // SAFETY: the event is live.
        let status = beside_captures(|| unsafe { sys::cuEventQuery(self.0) });
        status != sys::CUresult::CUDA_ERROR_NOT_READY
    }

    pub fn wait(&self) -> Result<()> {
        interrupt::poll_until(|| self.is_over())?;
        // SAFETY: the event is live.
        unsafe { sys::cuEventSynchronize(self.0) }.doing("finish the GPU's work")
    }

    pub fn since(&self, start: &Self) -> Result<Duration> {
        let mut milliseconds = 0.0;
        // SAFETY: the events are live.
        unsafe { sys::cuEventElapsedTime(&mut milliseconds, start.0, self.0) }
            .doing("read a timer")?;
        Ok(Duration::from_secs_f32(milliseconds.max(0.0) / 1e3))
    }

    fn new(flags: CUevent_flags) -> Result<Self> {
        let mut event = null_mut();
        // SAFETY: writes one handle.
        unsafe { sys::cuEventCreate(&mut event, flags as u32) }.doing("create an event")?;
        Ok(Self(event))
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        // SAFETY: the handle is this value's own.
        unsafe { sys::cuEventDestroy_v2(self.0) };
    }
}
