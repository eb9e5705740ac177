//! Hooks for Ferrokern's own binary, bindings, tests and bench. Not part of the supported API.

use std::collections::BTreeMap;
use std::time::Duration;

pub use ferrokern_kernels::cast::rounded_to_odd;
use ferrokern_kernels::empty::EmptyParams;
use ferrokern_kernels::kernel::Listed;

use crate::device::Grid;
pub use crate::device::{Marker, interruptible};
use crate::{Array, Device, Element, Error, Result, View, ViewMut};
pub use ferrokern_kernels::index::MAX_RANK;
pub use ferrokern_kernels::scalar::Dtype;

/// Changes to what a device's planners see.
#[derive(Clone, Copy, Debug, Default)]
pub struct Overrides {
    /// A variant to choose wherever it is legal, whatever it costs.
    pub variant: Option<&'static str>,
    /// A lower limit on scratch memory, so that small batches are split as large ones are.
    pub scratch_bytes: Option<usize>,
    /// A lower limit on the blocks of one launch.
    pub blocks_per_launch: Option<u32>,
}

/// The same device, for arrays whose operations are planned with `overrides`.
pub fn with_overrides(device: &Device, overrides: Overrides) -> Device {
    device.with_card(|card| {
        card.preferred = overrides.variant;
        card.scratch_bytes = overrides.scratch_bytes.unwrap_or(card.scratch_bytes);
        card.blocks_per_launch = overrides.blocks_per_launch.unwrap_or(card.blocks_per_launch);
    })
}

/// A simulator that poses as an architecture (86 for sm_86), with its threads ordered by `seed`.
#[cfg(feature = "simulator")]
pub fn simulator(architecture: u32, seed: u64) -> Result<Device> {
    crate::device::check_architecture("the simulated card", architecture)?;
    Ok(Device::simulating(architecture, seed))
}

/// The names of the variants that the device can run.
pub fn variants(device: &Device) -> Vec<&'static str> {
    let all = ferrokern_kernels::variants::all();
    all.filter(|(_, target)| target.runs_on(device.card().architecture))
        .map(|(name, _)| name)
        .collect()
}

/// How often each variant has been launched since the last call.
pub fn take_launches(device: &Device) -> BTreeMap<&'static str, u64> {
    device.take_launches()
}

/// How many buffers the device has allocated so far, and their bytes.
pub fn allocations(device: &Device) -> (u64, u64) {
    device.allocations()
}

/// The bytes that the device's pool has lent out.
pub fn memory_in_use(device: &Device) -> Result<u64> {
    device.memory_in_use()
}

/// The time that the work which `queue` queues takes on a GPU. `None` on the simulator.
pub fn time(device: &Device, queue: impl FnOnce() -> Result<()>) -> Result<Option<Duration>> {
    device.time(queue)
}

/// Queues a kernel that does nothing.
pub fn launch_empty(device: &Device) -> Result<()> {
    let variant = &EmptyParams::VARIANTS[0];
    // SAFETY: it touches no memory.
    unsafe { device.launch(variant, Grid::full(variant, 1, 0), &EmptyParams(0)) }
}

/// The shape that [`matmul`](crate::Strided::matmul) returns.
pub fn product_shape(a: &[usize], b: &[usize]) -> Result<Vec<usize>> {
    crate::gemm::product_shape(a, b).map(|(shape, _)| shape.to_vec())
}

/// The shape that [`solve`](crate::Strided::solve) returns.
pub fn solution_shape(a: &[usize], b: &[usize]) -> Result<Vec<usize>> {
    crate::linalg::solution_shape(a, b).map(|shape| shape.to_vec())
}

/// The shape that [`kronmult`](crate::Strided::kronmult) returns.
pub fn kronmult_shape(factors: &[&[usize]], x: &[usize]) -> Result<Vec<usize>> {
    crate::kronmult::result_shape(factors, x).map(|shape| shape.to_vec())
}

/// The shape that two are broadcast to.
pub fn broadcast_shape(operation: &str, a: &[usize], b: &[usize]) -> Result<Vec<usize>> {
    crate::array::layout::broadcast_together(operation, a, b).map(|shape| shape.to_vec())
}

/// An error about the arguments of `operation`.
pub fn invalid(operation: &str, cause: impl std::fmt::Display) -> Error {
    Error::invalid(operation, cause)
}

/// The error that `operation` has no kernel for `types`.
pub fn unsupported(operation: &str, types: impl std::fmt::Display) -> Error {
    Error::unsupported(operation, types)
}

/// The name of an element type at run time.
pub fn dtype<T: Element>() -> Dtype {
    T::DTYPE
}

/// A new array that holds whatever its memory held.
pub fn unwritten<T: Element>(device: &Device, shape: &[usize]) -> Result<Array<T>> {
    Array::unwritten(device, "allocate", shape)
}

/// The same elements, to write to.
///
/// # Safety
/// Those that are written must be writable, and lie apart from each other and from every input.
pub unsafe fn assume_exclusive<T: Element>(view: View<'_, T>) -> ViewMut<'_, T> {
    // SAFETY: the caller's contract.
    unsafe { view.assume_exclusive() }
}

/// The point that the device's stream has been filled to.
pub fn mark(device: &Device) -> Result<Marker> {
    device.mark()
}

/// Holds the later work of `device` back until what `other` has queued by now is over.
pub fn follow(device: &Device, other: &Device) -> Result<()> {
    device.follow(other)
}

/// Waits for the work of every stream on the GPU, other libraries' too.
pub fn synchronize_all_streams(device: &Device) -> Result<()> {
    device.synchronize_all_streams()
}

/// Whether two handles are of one opened device, whatever their streams.
pub fn share_memory(a: &Device, b: &Device) -> bool {
    a.shares_memory_with(b)
}

/// Whether two handles are of one opened device, and name the same `CUstream`.
pub fn share_stream(a: &Device, b: &Device) -> bool {
    a.shares_memory_with(b) && a.raw_stream() == b.raw_stream()
}

/// Memory from the device's pool, in the order of its stream.
pub fn allocate(device: &Device, bytes: usize) -> Result<u64> {
    device.allocate(bytes)
}

/// Gives memory back to the pool, in the order of the device's stream.
///
/// # Safety
/// It must come from [`allocate`] on this device, and must not be used or freed again.
pub unsafe fn free(device: &Device, address: u64) {
    device.free(address);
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
