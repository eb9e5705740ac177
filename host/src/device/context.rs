//! A GPU's primary context, which all CUDA libraries in a process share.

use std::ffi::c_int;
use std::ptr::null_mut;

use super::driver;
use crate::Result;

pub struct Context {
    pub handle: driver::CUcontext,
    pub device: c_int,
}

impl Context {
    pub fn retain(device: c_int) -> Result<Self> {
        let mut handle = null_mut();
        // SAFETY: writes one handle.
        unsafe { driver::cuDevicePrimaryCtxRetain(&mut handle, device) }
            .doing("open the GPU's primary context")?;
        Ok(Self { handle, device })
    }

    /// Makes it the thread's context for a while.
    pub fn bind(&self) -> Result<Binding> {
        let mut current = null_mut();
        // SAFETY: writes one handle.
        unsafe { driver::cuCtxGetCurrent(&mut current) };
        if current == self.handle {
            return Ok(Binding(None));
        }
        // SAFETY: the context lives as long as `self`.
        unsafe { driver::cuCtxSetCurrent(self.handle) }.doing("bind the GPU's context")?;
        Ok(Binding(Some(current)))
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        // SAFETY: this value retained it once.
        unsafe { driver::cuDevicePrimaryCtxRelease_v2(self.device) };
    }
}

/// Gives the thread back the context it had, or none, so that other CUDA libraries are not disturbed.
pub struct Binding(Option<driver::CUcontext>);

impl Drop for Binding {
    fn drop(&mut self) {
        if let Some(context) = self.0 {
            // SAFETY: the context was current on this thread a moment ago, or is null for none.
            unsafe { driver::cuCtxSetCurrent(context) };
        }
    }
}
