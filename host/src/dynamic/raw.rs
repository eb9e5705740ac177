//! Streams and bare memory, for interfaces that share a device with other libraries.

use std::time::Duration;

use crate::device::HANDING_OVER;
pub use crate::device::{DEFAULT_STREAM, interruptible};
use crate::{Device, Result};

/// Whether another library is capturing the device's stream in a graph.
pub fn is_captured(device: &Device) -> bool {
    device.is_captured_by_another()
}

/// Runs `work`. If the stream is being captured, the graph keeps every buffer of the device that the work uses.
pub fn joining_capture<R>(device: &Device, work: impl FnOnce() -> Result<R>) -> Result<R> {
    device.joining_capture(work)
}

/// Fails if the stream is being captured, so that no report of its work could be read.
pub fn require_no_capture(device: &Device) -> Result<()> {
    device.require_no_capture(HANDING_OVER)
}

/// Holds the later work of `device` back until what `other` has queued by now is over.
pub fn follow(device: &Device, other: &Device) -> Result<()> {
    device.follow(other)
}

/// Waits for the work of every stream on the GPU, other libraries' too.
pub fn synchronize_all_streams(device: &Device) -> Result<()> {
    device.synchronize_all_streams()
}

/// Whether two handles are of one opened device, and name the same `CUstream`.
pub fn share_stream(a: &Device, b: &Device) -> bool {
    a.shares_stream_with(b)
}

/// The time that the work which `queue` queues takes on a GPU. `None` on the simulator.
pub fn time(device: &Device, queue: impl FnOnce() -> Result<()>) -> Result<Option<Duration>> {
    device.time(queue)
}

/// The names of the kernels that the device can run.
pub fn variants(device: &Device) -> Vec<&'static str> {
    let all = ferrokern_kernels::variants::all();
    all.filter(|(_, target)| target.runs_on(device.card().architecture))
        .map(|(name, _)| name)
        .collect()
}

/// Memory from the device's pool, in the order of its stream.
pub fn allocate(device: &Device, bytes: usize) -> Result<u64> {
    device.allocate(bytes)
}

/// Gives memory back, in the order of the device's stream.
///
/// # Safety
/// It must come from [`allocate`] on this device with these `bytes`, and must not be used or freed again.
pub unsafe fn free(device: &Device, address: u64, bytes: usize) {
    device.free(address, bytes);
}

/// Copies to the host, once the queued work is done.
///
/// # Safety
/// The device must have as many bytes at `address`.
pub unsafe fn read(device: &Device, address: u64, bytes: &mut [u8]) -> Result<()> {
    // SAFETY: the caller's contract.
    unsafe { device.read(address, bytes) }
}

/// Copies from the host, once the queued work is done.
///
/// # Safety
/// The device must have as many bytes at `address`, which nothing else may be using.
pub unsafe fn write(device: &Device, address: u64, bytes: &[u8]) -> Result<()> {
    // SAFETY: the caller's contract.
    unsafe { device.write(address, bytes) }
}
