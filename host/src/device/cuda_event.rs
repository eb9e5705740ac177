//! The driver's events: points in a stream.

use std::ptr::null_mut;
use std::time::Duration;

use super::driver::{self, beside_captures};
use super::interrupt;
use super::status::Status;
use crate::Result;

/// Its context must be current, and its streams live.
pub struct Event(driver::CUevent);

// SAFETY: the driver is thread-safe.
unsafe impl Send for Event {}
// SAFETY: as above.
unsafe impl Sync for Event {}

impl Event {
    pub fn timed() -> Result<Self> {
        Self::new(driver::CU_EVENT_DEFAULT)
    }

    pub fn untimed() -> Result<Self> {
        Self::new(driver::CU_EVENT_DISABLE_TIMING)
    }

    pub(super) fn record(&self, stream: driver::CUstream) -> Result<()> {
        // SAFETY: the event and the stream are live.
        unsafe { driver::cuEventRecord(self.0, stream) }.doing("record an event")
    }

    pub(super) fn hold_back(&self, stream: driver::CUstream) -> Result<()> {
        // SAFETY: the event and the stream are live.
        unsafe { driver::cuStreamWaitEvent(stream, self.0, 0) }.doing("order two streams")
    }

    /// Whether the work before it has ended, well or badly.
    pub fn is_over(&self) -> bool {
        // SAFETY: the event is live.
        let status = beside_captures(|| unsafe { driver::cuEventQuery(self.0) });
        status != Status::NOT_READY
    }

    pub fn wait(&self) -> Result<()> {
        interrupt::poll_until(|| self.is_over())?;
        // SAFETY: the event is live.
        unsafe { driver::cuEventSynchronize(self.0) }.doing("finish the GPU's work")
    }

    pub fn since(&self, start: &Self) -> Result<Duration> {
        let mut milliseconds = 0.0;
        // SAFETY: the events are live.
        unsafe { driver::cuEventElapsedTime(&mut milliseconds, start.0, self.0) }
            .doing("read a timer")?;
        Ok(Duration::from_secs_f32(milliseconds.max(0.0) / 1e3))
    }

    fn new(flags: u32) -> Result<Self> {
        let mut event = null_mut();
        // SAFETY: writes one handle.
        unsafe { driver::cuEventCreate(&mut event, flags) }.doing("create an event")?;
        Ok(Self(event))
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        // SAFETY: the handle is this value's own.
        unsafe { driver::cuEventDestroy_v2(self.0) };
    }
}
