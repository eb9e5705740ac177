//! Further streams of a device, and the events that order them.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::Device;
use super::backend::Mark;
use crate::Result;
use crate::error::require;

/// A point in a stream: it is reached when the work that was queued before it is over.
///
/// ```
/// # let device = ferrokern::Device::simulator();
/// let other = device.new_stream()?;
/// let ones = other.full(1f64, [1000])?;
/// other.record_event()?.wait()?;
/// assert_eq!(ones.into_stream(&device)?.sum()?, 1000.0);
/// # Ok::<(), ferrokern::Error>(())
/// ```
pub struct Event {
    mark: Mark,
    device: Device,
}

/// A stream that ends with the last device that uses it.
struct OwnStream(Device);

impl Drop for OwnStream {
    fn drop(&mut self) {
        self.0.backend().destroy_stream(self.0.stream);
    }
}

impl Device {
    /// The same GPU, with its kernels and its pool, on a new stream, whose work can overlap this one's.
    ///
    /// Arrays of two streams cannot be mixed: [`into_stream`](crate::Array::into_stream) hands one over. From now on the
    /// simulator runs the work of each stream as late as is legal, so that a missing wait shows.
    pub fn new_stream(&self) -> Result<Self> {
        let device = Self { _kept: None, stream: self.backend().new_stream()?, ..self.clone() };
        Ok(Self { _kept: Some(Arc::new(OwnStream(device.clone()))), ..device })
    }

    /// An event after all that is queued by now.
    pub fn record_event(&self) -> Result<Event> {
        self.record(false)
    }

    /// The same, for [`Event::elapsed_since`]. It takes the GPU a little longer.
    pub fn record_timed_event(&self) -> Result<Event> {
        self.record(true)
    }

    /// Holds this stream's later work back until an `event` is reached. The host does not wait, unless the event is
    /// of a device that was opened separately.
    pub fn wait_for(&self, event: &Event) -> Result<()> {
        self.require_no_capture("a wait for an event")?;
        match self.shares_memory_with(&event.device) {
            true => self.backend().hold_back(self.stream, &event.mark),
            false => event.wait(),
        }
    }

    /// Holds later work back until what `other` has queued by now is over.
    pub(crate) fn follow(&self, other: &Self) -> Result<()> {
        match self.stream == other.stream {
            true => Ok(()),
            // A graph can wait for nothing outside it, so the host does that once.
            false if self.is_captured_by_another() => other.wait_unless_captured(),
            false => self.wait_for(&other.record_event()?),
        }
    }

    /// The time that the work which `queue` queues takes on a GPU.
    pub(crate) fn time(&self, queue: impl FnOnce() -> Result<()>) -> Result<Option<Duration>> {
        let start = self.record_timed_event()?;
        queue()?;
        self.record_timed_event()?.elapsed_since(&start)
    }

    fn record(&self, is_timed: bool) -> Result<Event> {
        self.submit_deferred()?;
        Ok(Event { mark: self.mark(is_timed)?, device: self.clone() })
    }

    pub(super) fn mark(&self, is_timed: bool) -> Result<Mark> {
        self.require_no_foreign_capture("an event")?;
        let mark = self.backend().mark(self.stream, is_timed)?;
        // Another thread may have begun a capture meanwhile, and to query its event would spoil that.
        self.require_no_foreign_capture("an event").map(|()| mark)
    }
}

impl Event {
    /// Whether the work before it has ended, well or badly.
    pub fn is_reached(&self) -> bool {
        self.device.backend().is_reached(&self.mark)
    }

    /// Waits for the work before it, and reports a failure in it.
    pub fn wait(&self) -> Result<()> {
        self.device.backend().wait(&self.mark)
    }

    /// Waits for both events, and gives the GPU's time from an `earlier` one to this one. Both must be
    /// [timed](Device::record_timed_event). It is `None` on the simulator.
    pub fn elapsed_since(&self, earlier: &Self) -> Result<Option<Duration>> {
        const OPERATION: &str = "elapsed_since";
        let is_one_device = self.device.shares_memory_with(&earlier.device);
        require!(is_one_device, OPERATION, "the events belong to different devices");
        earlier.wait().and_then(|()| self.wait())?;
        let (Some(gpu), Mark::Cuda(start), Mark::Cuda(end)) =
            (self.device.gpu(), &earlier.mark, &self.mark)
        else {
            return Ok(None);
        };
        require!(start.is_timed && end.is_timed, OPERATION, "an event is not timed");
        let _bound = gpu.bind()?;
        end.since(start).map(Some)
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        self.device.backend().recycle(std::mem::replace(&mut self.mark, Mark::Passed));
    }
}

impl fmt::Debug for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Event").field(&self.device).finish()
    }
}
