//! Page-locked host memory for short downloads.
//!
//! A copy to ordinary memory blocks until the stream is idle, and only then starts. One to page-locked memory is
//! queued behind the kernels, which saves a round trip to the GPU.

use std::ffi::c_void;
use std::ptr::null_mut;

use super::driver::{self, beside_captures};
use crate::Result;

/// Its context must be current when it is made and dropped.
pub struct Staging(*mut c_void);

// SAFETY: the memory is this value's own.
unsafe impl Send for Staging {}

impl Staging {
    /// Its size, which holds a report that is not screened.
    pub const BYTES: usize = 16 << 10;

    pub fn new() -> Result<Self> {
        let mut start = null_mut();
        // SAFETY: writes one pointer.
        beside_captures(|| unsafe { driver::cuMemAllocHost_v2(&mut start, Self::BYTES) })
            .doing("allocate page-locked memory")?;
        Ok(Self(start))
    }

    pub fn start(&self) -> *mut c_void {
        self.0
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        // SAFETY: the memory is this value's own, and the driver first waits for any copy into it.
        beside_captures(|| unsafe { driver::cuMemFreeHost(self.0) });
    }
}
