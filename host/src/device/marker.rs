//! Points in a device's stream, for callers that share arrays with other libraries.

use super::event::Event;
use super::gpu::Gpu;
use super::{Device, lock};
use crate::Result;

/// The point that a device's stream had been filled to.
pub struct Marker {
    /// `None` on the simulator, where work is over once it is queued.
    pub(super) event: Option<Event>,
    pub(super) device: Device,
}

impl Marker {
    /// Whether the work before it has ended, well or badly.
    pub fn is_reached(&self) -> bool {
        let _bound = self.device.gpu().map(Gpu::bind);
        self.event.as_ref().is_none_or(Event::is_over)
    }

    /// Waits for the work before it.
    pub fn wait(&self) -> Result<()> {
        let _bound = self.device.gpu().map(Gpu::bind).transpose()?;
        self.event.as_ref().map_or(Ok(()), Event::wait)
    }
}

impl Drop for Marker {
    fn drop(&mut self) {
        if let (Some(event), Some(gpu)) = (self.event.take(), self.device.gpu()) {
            lock(&gpu.spare_events).push(event);
        }
    }
}
