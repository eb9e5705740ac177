//! Device memory from the pool.

use super::Device;
use super::backend::Stream;
use super::capture::Route;
use super::lock;
use super::retention::GraphId;
use crate::{Error, ErrorKind, Result};

/// Few enough to stay in the host's cache.
const PIECE_LEN: usize = 1 << 15;

/// Bytes on a device. Dropping it frees them in stream order, so queued work may still use them.
#[derive(Debug)]
pub(crate) struct Buffer {
    device: Device,
    address: u64,
    bytes: usize,
}

impl Buffer {
    /// Uninitialised bytes, aligned for any access. An empty buffer has address zero.
    pub fn new(device: &Device, bytes: usize) -> Result<Self> {
        let address = if bytes == 0 { 0 } else { device.allocate(bytes)? };
        Ok(Self { device: device.clone(), address, bytes })
    }

    /// A copy of `values`, which is made at once, beside the stream's work. So a graph does not make it again.
    pub fn holding<T: bytemuck::Pod>(device: &Device, values: &[T]) -> Result<Self> {
        let buffer = Self::beside_stream(device, size_of_val(values))?;
        // SAFETY: just allocated, with this size.
        unsafe { buffer.write_beside_stream(0, bytemuck::cast_slice(values)) }?;
        Ok(buffer)
    }

    /// The same for the first `len` of `values`, which pass through the host in pieces instead of all at once.
    pub fn collecting<T: bytemuck::Pod>(
        device: &Device,
        len: usize,
        values: impl Iterator<Item = T>,
    ) -> Result<Self> {
        let buffer = Self::beside_stream(device, len * size_of::<T>())?;
        let (mut values, mut piece) = (values.take(len), Vec::new());
        for offset in (0..len * size_of::<T>()).step_by(PIECE_LEN * size_of::<T>()) {
            piece.clear();
            piece.extend(values.by_ref().take(PIECE_LEN));
            // SAFETY: just allocated, with room for all pieces.
            unsafe { buffer.write_beside_stream(offset, bytemuck::cast_slice(&piece)) }?;
        }
        Ok(buffer)
    }

    /// Its address, for work that is about to use it.
    pub fn address(&self) -> u64 {
        self.device.note_use(self.address);
        self.address
    }

    pub fn is_empty(&self) -> bool {
        self.bytes == 0
    }

    pub fn device(&self) -> &Device {
        &self.device
    }

    /// Makes it another stream's, whose later work waits for this one's.
    pub fn move_to(&mut self, device: &Device) -> Result<()> {
        device.follow(&self.device)?;
        self.device = device.clone();
        Ok(())
    }

    /// Memory that every stream can use from now on.
    fn beside_stream(device: &Device, bytes: usize) -> Result<Self> {
        let address = if bytes == 0 { 0 } else { device.allocate_beside_stream(bytes)? };
        Ok(Self { device: device.clone(), address, bytes })
    }

    /// # Safety
    /// It must have room, and no stream may have used it yet.
    unsafe fn write_beside_stream(&self, offset: usize, bytes: &[u8]) -> Result<()> {
        if bytes.is_empty() {
            return Ok(());
        }
        let backend = self.device.backend();
        // SAFETY: the caller's contract.
        unsafe { backend.write(backend.side_stream()?, self.address + offset as u64, bytes) }
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        if self.address != 0 {
            self.device.free(self.address, self.bytes);
        }
    }
}

impl Device {
    pub(crate) fn allocate(&self, bytes: usize) -> Result<u64> {
        self.bound_deferred()?;
        let Route { stream, graph } = self.route()?;
        let Some(graph) = graph else { return self.allocate_on(stream, bytes) };
        let retention = &self.state.retention;
        if let Some(address) = retention.reuse(graph, stream, bytes) {
            return Ok(address);
        }
        let address = match graph {
            GraphId::Own(_) => self.allocate_on(stream, bytes),
            GraphId::Foreign(_) => self.allocate_beside_stream(bytes),
        }?;
        retention.note_scratch(graph, address, bytes);
        Ok(address)
    }

    pub(crate) fn free(&self, address: u64, bytes: usize) {
        // Without a route the memory cannot be freed safely.
        let Ok(route) = self.route() else { return };
        if !self.retains(route, address, bytes)
            && !self.defers_free(route.stream, address, bytes)
            && let Some(address) = self.keep_spare(route.stream, address, bytes)
        {
            self.backend().free(route.stream, address);
        }
    }

    pub(crate) fn memory_in_use(&self) -> Result<u64> {
        self.release_retained();
        for (stream, address) in self.state.spares.take_all(self.state.first_stream) {
            self.backend().free(stream, address);
        }
        self.backend().memory_in_use()
    }

    fn allocate_beside_stream(&self, bytes: usize) -> Result<u64> {
        let side = self.backend().side_stream()?;
        let address = self.allocate_on(side, bytes)?;
        let outcome = self.backend().synchronize(side);
        outcome.inspect_err(|_| self.backend().free(side, address)).map(|()| address)
    }

    fn allocate_on(&self, stream: Stream, bytes: usize) -> Result<u64> {
        self.release_retained();
        let allocate = || self.backend().allocate(stream, bytes);
        let address = match self.take_spare(stream, bytes) {
            Some(address) => address,
            // What is deferred may free enough.
            None => allocate().or_else(|_| self.submit_deferred().and_then(|()| allocate()))?,
        };
        let mut usage = lock(&self.state.usage);
        if usage.most_buffers == Some(usage.buffers) {
            self.backend().free(stream, address);
            return Err(Error::new(ErrorKind::OutOfMemory, "a test has limited the allocations"));
        }
        (usage.buffers, usage.bytes) = (usage.buffers + 1, usage.bytes + bytes as u64);
        Ok(address)
    }
}

#[cfg(all(test, feature = "simulator"))]
mod tests {
    use super::*;

    #[test]
    fn pieces_arrive_in_order() {
        let (device, mut found) = (Device::simulator(), vec![0u32; 2 * PIECE_LEN + 5]);
        let buffer = Buffer::collecting(&device, found.len(), 1u32..).unwrap();
        // SAFETY: it has as many bytes.
        unsafe { device.read(buffer.address(), bytemuck::cast_slice_mut(&mut found)) }.unwrap();
        assert!(found.into_iter().zip(1..).all(|(found, expected)| found == expected));
    }
}
