//! A backend that runs nothing and notes its kernels, so that a GPU can compile them ahead of their use.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use ferrokern_kernels::arch::TensorMap;

use super::backend::{Backend, Stream};
use super::launch::{KernelId, Launch};
use super::{Device, TensorLayout, lock};
use crate::{Error, Result};

/// That of a GPU's buffers, which plans depend on.
const ALIGNMENT_BYTES: u64 = 256;

#[derive(Default)]
struct DryRun {
    kernels: Arc<Mutex<BTreeSet<KernelId>>>,
    allocated: AtomicU64,
}

impl Device {
    /// Compiles the kernels that some `work` takes, side by side, so that its first real run does not wait for them.
    ///
    /// The work gets a stand-in for the device, on which it makes its own arrays. They take no memory, and nothing runs.
    /// So a call that hands a value to the host fails there: use the full forms. Other shapes, strides and types may take
    /// other kernels.
    ///
    /// ```
    /// # let device = ferrokern::Device::simulator();
    /// device.preload(|dry| dry.zeros::<f64>([10_000, 200, 200])?.lu().map(drop))?;
    /// # Ok::<(), ferrokern::Error>(())
    /// ```
    pub fn preload(&self, work: impl FnOnce(&Self) -> Result<()>) -> Result<()> {
        let dry = DryRun::default();
        let kernels = Arc::clone(&dry.kernels);
        let outcome = work(&Self::new(Box::new(dry), 0, self.info().clone(), *self.card()));
        if let Some(gpu) = self.gpu() {
            gpu.compile_all(std::mem::take(&mut *lock(&kernels)));
        }
        outcome
    }
}

impl Backend for DryRun {
    fn new_stream(&self) -> Result<Stream> {
        Ok(0)
    }

    fn side_stream(&self) -> Result<Stream> {
        Ok(0)
    }

    fn allocate(&self, _: Stream, bytes: usize) -> Result<u64> {
        let bytes = (bytes as u64).next_multiple_of(ALIGNMENT_BYTES);
        Ok(self.allocated.fetch_add(bytes, Relaxed) % (1 << 62) + ALIGNMENT_BYTES)
    }

    fn free(&self, _: Stream, _: u64) {}

    fn memory_in_use(&self) -> Result<u64> {
        Ok(0)
    }

    unsafe fn launch(&self, _: Stream, launch: Launch) -> Result<()> {
        lock(&self.kernels).insert(launch.kernel);
        Ok(())
    }

    unsafe fn queue_read(&self, _: Stream, _: u64, _: *mut [u8]) -> Result<()> {
        Err(Error::invalid("preload", "nothing runs, so no value can be handed to the host"))
    }

    unsafe fn queue_write(&self, _: Stream, _: u64, _: *const [u8]) -> Result<()> {
        Ok(())
    }

    fn tensor_map(&self, _: &TensorLayout) -> Result<TensorMap> {
        Ok(TensorMap::default())
    }
}
