//! The simulator as a backend. Work runs at once, under a lock that stands in for the stream.

use std::sync::{Mutex, MutexGuard, TryLockError};
use std::time::Duration;

use ferrokern_kernels::arch::TensorMap;
use ferrokern_kernels::kernel::{Params, Variant};
use ferrokern_simulator::{FaultKind, Simulator, hopper};

use super::event::Event;
use super::{Card, Datasheet, DeviceInfo, Grid, TensorLayout, interrupt, lock};
use crate::{Error, ErrorKind, Result};

/// A slice of an H100, so small that small problems already take the paths that fill a card.
pub const DEFAULT_CARD: Datasheet = Datasheet {
    name: "simulator",
    architecture: 90,
    multiprocessors: 4,
    megahertz: 1980,
    gigabytes_per_second: 102,
    f64_slowdown: 2,
};

pub struct Simulated {
    simulator: Mutex<Simulator>,
    /// Buffers to free once the simulator is idle. As on a GPU, a drop does not wait for a kernel.
    freed: Mutex<Vec<u64>>,
    shared_bytes: u32,
}

impl Simulated {
    pub fn new(sheet: &Datasheet, seed: u64) -> (Self, DeviceInfo, Card) {
        let architecture = sheet.architecture;
        let shared_bytes = match architecture {
            80 | 87 => 163 << 10,
            90..120 => 227 << 10,
            _ => 99 << 10,
        };
        let info = DeviceInfo {
            name: "simulator".into(),
            is_simulator: true,
            compute_capability: (architecture / 10, architecture % 10),
            multiprocessors: sheet.multiprocessors,
            memory_bytes: None,
            cuda_version: None,
        };
        let simulator =
            Simulator::new(architecture, seed).interrupted_by(interrupt::is_interrupted);
        (
            Self { simulator: simulator.into(), freed: Mutex::default(), shared_bytes },
            info,
            Card::new(sheet, shared_bytes),
        )
    }

    pub fn allocate(&self, bytes: usize) -> Result<u64> {
        let message = || format!("the simulator cannot allocate {bytes} bytes");
        self.idle()?.allocate(bytes).ok_or_else(|| Error::new(ErrorKind::OutOfMemory, message()))
    }

    pub fn memory_in_use(&self) -> Result<u64> {
        Ok(self.idle()?.memory_in_use() as u64)
    }

    pub fn free(&self, address: u64) {
        match self.simulator.try_lock() {
            Ok(mut simulator) => simulator.free(address),
            Err(_) => lock(&self.freed).push(address),
        }
    }

    pub fn read(&self, address: u64, bytes: &mut [u8]) -> Result<()> {
        let mut simulator = self.idle()?;
        bytes.copy_from_slice(
            simulator.bytes(address, bytes.len()).map_err(|kind| fault("a download", kind))?,
        );
        Ok(())
    }

    pub fn write(&self, address: u64, bytes: &[u8]) -> Result<()> {
        let mut simulator = self.idle()?;
        simulator
            .bytes(address, bytes.len())
            .map_err(|kind| fault("an upload", kind))?
            .copy_from_slice(bytes);
        Ok(())
    }

    /// # Safety
    /// As for [`super::Device::launch`].
    pub unsafe fn launch<P: Params>(
        &self,
        variant: &Variant<P>,
        grid: Grid,
        params: &P,
        first_block: u64,
    ) -> Result<()> {
        let Grid { blocks, threads, shared_bytes } = grid;
        if threads > variant.threads || shared_bytes > self.shared_bytes {
            return Err(fault(
                variant.name,
                format_args!("{grid:?} exceeds the limits of a block"),
            ));
        }
        let grid = ferrokern_simulator::Grid {
            blocks: blocks as u32,
            threads,
            shared_bytes,
            cluster: variant.cluster,
        };
        // SAFETY: the caller's contract.
        let kernel = || unsafe { (variant.entry)(params, first_block) };
        self.idle()?.launch(grid, &kernel).map_err(|cause| match cause.kind {
            FaultKind::Interrupted => interrupt::interrupted(),
            FaultKind::OutOfMemory => Error::new(
                ErrorKind::OutOfMemory,
                format!("the simulator is out of memory in {}: {}", variant.name, cause.kind),
            ),
            _ => fault(variant.name, cause),
        })
    }

    /// The simulator's map simply holds the description.
    pub fn tensor_map(&self, tensor: &TensorLayout) -> Result<TensorMap> {
        let TensorLayout { address, element_bytes, extents, strides, box_extents, is_swizzled } =
            *tensor;
        let tensor = hopper::TensorLayout {
            address,
            element_bytes,
            extents,
            strides,
            box_extents,
            is_swizzled,
        };
        if !tensor.is_valid() {
            return Err(fault("a tensor map", format_args!("the driver would refuse {tensor:?}")));
        }
        Ok(TensorMap(tensor.to_words()))
    }

    pub fn synchronize(&self) -> Result<()> {
        Ok(())
    }

    pub fn synchronize_all_streams(&self) -> Result<()> {
        Ok(())
    }

    pub fn mark(&self) -> Result<Option<Event>> {
        Ok(None)
    }

    pub fn wait_for(&self, _: &Event) -> Result<()> {
        Ok(())
    }

    pub fn time(&self, queue: impl FnOnce() -> Result<()>) -> Result<Option<Duration>> {
        queue().map(|()| None)
    }

    /// Waits until no other thread is using the simulator.
    fn idle(&self) -> Result<MutexGuard<'_, Simulator>> {
        let is_busy = || matches!(self.simulator.try_lock(), Err(TryLockError::WouldBlock));
        if interrupt::is_nested() && is_busy() {
            return Err(Error::invalid(
                "simulator",
                "a signal handler cannot use it during a call",
            ));
        }
        interrupt::poll_until(|| !is_busy())?;
        let mut simulator = lock(&self.simulator);
        lock(&self.freed).drain(..).for_each(|address| simulator.free(address));
        Ok(simulator)
    }
}

fn fault(place: &str, cause: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Device, format!("the simulator found a fault in {place}: {cause}"))
}
