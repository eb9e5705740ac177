//! cust's streams and buffers, on a device.
//!
//! Whatever reaches cust's own calls is generic. So a program that does not use it has no need to link the driver.

use std::any::Any;
use std::ffi::c_int;
use std::ops::Range;
use std::panic::RefUnwindSafe;
use std::ptr::null_mut;
use std::sync::Arc;

use cust::stream::Stream;

use super::gpu::Gpu;
use super::{Device, driver};
use crate::error::require;
use crate::{Error, Result};

const CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL: u32 =
    cust::sys::CUpointer_attribute::CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL as u32;

/// A stream that devices are using. When the last is gone, it waits for their work.
struct KeptStream {
    device: Device,
    _stream: Arc<dyn Any + Send + Sync + RefUnwindSafe>,
}

impl Drop for KeptStream {
    fn drop(&mut self) {
        // A failure means that its work has ended too.
        _ = self.device.gpu().map(|gpu| gpu.block(self.device.stream));
    }
}

impl Device {
    /// The same GPU, with its kernels and its pool, on a stream of cust's. The result and its arrays keep the stream alive.
    ///
    /// The stream must belong to this GPU's primary context, as those of `cust::quick_init` and
    /// `cust::context::Context` do. Arrays of two streams cannot be mixed.
    pub fn with_cust_stream(&self, stream: impl Into<Arc<Stream>>) -> Result<Self> {
        const OPERATION: &str = "with_cust_stream";
        let (gpu, stream, mut context) = (self.gpu_for(OPERATION)?, stream.into(), null_mut());
        let (_bound, handle) = (gpu.bind()?, stream.as_inner().cast());
        // SAFETY: the stream is live, and one handle is written.
        unsafe { driver::cuStreamGetCtx(handle, &mut context) }.doing("query a stream")?;
        require!(context == gpu.context.handle, OPERATION, "the stream belongs to another context");
        // SAFETY: it is this context's, and `KeptStream` sees to the rest.
        let device = Self { _kept: None, ..unsafe { self.with_stream(handle) } };
        let kept = KeptStream { device: device.clone(), _stream: stream };
        Ok(Self { _kept: Some(Arc::new(kept)), ..device })
    }

    /// The device on CUDA's default stream, which waits for every stream of cust's and holds each back. It fails
    /// unless `address`, if there is one, lies on this GPU.
    pub(crate) fn beside_cust(&self, operation: &str, address: Option<u64>) -> Result<Self> {
        let gpu = self.gpu_for(operation)?;
        if let Some(address) = address {
            let (_bound, mut ordinal): (_, c_int) = (gpu.bind()?, -1);
            let attribute = CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL;
            // SAFETY: this attribute is an integer.
            unsafe { driver::cuPointerGetAttribute((&raw mut ordinal).cast(), attribute, address) }
                .doing("query a buffer")?;
            require!(ordinal == gpu.context.device, operation, "the buffer is on GPU {ordinal}");
        }
        // SAFETY: the default stream always exists.
        Ok(unsafe { self.with_stream(null_mut()) })
    }

    /// Says whether an array borrows this `memory`, which no graph may then use.
    pub(crate) fn set_borrowed(&self, memory: Range<u64>, is_borrowed: bool) {
        self.state.retention.set_borrowed(memory, is_borrowed);
    }

    fn gpu_for(&self, operation: &str) -> Result<&Gpu> {
        self.gpu().ok_or_else(|| Error::invalid(operation, "the simulator cannot work with cust"))
    }
}
