//! Page-locked host memory, which a GPU reads and writes in the order of a stream.

use std::ptr::null_mut;

use super::driver::{self, BesideCaptures};
use crate::Result;

/// Its context must be current when it is made and dropped.
pub struct HostMemory(*mut u8);

// SAFETY: the memory is this value's own.
unsafe impl Send for HostMemory {}
// SAFETY: as above.
unsafe impl Sync for HostMemory {}

impl HostMemory {
    /// Uninitialised bytes, aligned for any access.
    pub fn new(bytes: usize) -> Result<Self> {
        let (_relaxed, mut start) = (BesideCaptures::new(), null_mut());
        // SAFETY: writes one pointer.
        unsafe { driver::cuMemAllocHost_v2(&mut start, bytes.max(1)) }
            .doing(format_args!("allocate {bytes} bytes of page-locked memory"))?;
        Ok(Self(start.cast()))
    }

    /// Its address, which kernels can use too.
    pub fn start(&self) -> *mut u8 {
        self.0
    }
}

impl Drop for HostMemory {
    fn drop(&mut self) {
        let _relaxed = BesideCaptures::new();
        // SAFETY: the memory is this value's own, and the driver first waits for any copy into it.
        unsafe { driver::cuMemFreeHost(self.0.cast()) };
    }
}
