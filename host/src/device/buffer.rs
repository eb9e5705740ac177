//! Device memory from the pool.

use super::Device;
use crate::Result;

/// Bytes on a device. Dropping it frees them in stream order, so queued work may still use them.
#[derive(Debug)]
pub(crate) struct Buffer {
    device: Device,
    address: u64,
}

impl Buffer {
    /// Uninitialised bytes, aligned for any access. An empty buffer has address zero.
    pub fn new(device: &Device, bytes: usize) -> Result<Self> {
        let address = if bytes == 0 { 0 } else { device.allocate(bytes)? };
        Ok(Self { device: device.clone(), address })
    }

    pub fn holding<T: bytemuck::Pod>(device: &Device, values: &[T]) -> Result<Self> {
        let buffer = Self::new(device, size_of_val(values))?;
        // SAFETY: just allocated, with this size.
        unsafe { device.write(buffer.address, bytemuck::cast_slice(values)) }?;
        Ok(buffer)
    }

    pub fn address(&self) -> u64 {
        self.address
    }

    pub fn device(&self) -> &Device {
        &self.device
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        if self.address != 0 {
            self.device.free(self.address);
        }
    }
}
