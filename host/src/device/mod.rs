//! Devices: a GPU or the simulator, behind one interface.

mod buffer;
mod card;
mod choice;
mod context;
#[cfg(feature = "cust")]
mod cust;
mod driver;
mod event;
mod gpu;
mod interrupt;
mod kernels;
mod launch;
mod marker;
mod ptx;
mod queue;
mod rates;
mod rehearsal;
#[cfg(feature = "simulator")]
mod simulated;
mod staging;
mod status;
mod tensor_map;

use std::collections::BTreeMap;
use std::ffi::c_void;
use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use ferrokern_kernels::arch::TensorMap;
use ferrokern_kernels::kernel::{Params, Variant};

pub(crate) use buffer::Buffer;
pub use card::DeviceInfo;
#[cfg(feature = "simulator")]
pub(crate) use card::check_architecture;
pub(crate) use card::{Card, SECTOR_BYTES};
pub use choice::DeviceChoice;
use gpu::Gpu;
pub use interrupt::interruptible;
pub use marker::Marker;
use queue::Queue;
pub use rates::Datasheet;
#[cfg(feature = "simulator")]
pub(crate) use simulated::DEFAULT_CARD;
pub(crate) use tensor_map::TensorLayout;

use crate::Result;
use crate::error::require;

/// `CU_STREAM_LEGACY`, the name of CUDA's default stream that is not null.
pub const DEFAULT_STREAM: usize = 1;

/// A GPU or the simulator, with one stream of work and a pool of memory.
///
/// Clones are cheap and share both. Each [`open`](Self::open) makes a new stream, whose arrays
/// cannot be mixed with another's.
#[derive(Clone)]
pub struct Device {
    /// A stream of cust's that is kept alive. It goes first, since its work must end before the state does.
    #[cfg(feature = "cust")]
    _kept: Option<Arc<cust::KeptStream>>,
    state: Arc<State>,
    /// The handle of a GPU's stream.
    stream: usize,
    card: Card,
}

struct State {
    backend: Backend,
    info: DeviceInfo,
    usage: Mutex<Usage>,
}

#[derive(Default)]
struct Usage {
    launches: BTreeMap<&'static str, u64>,
    buffers: u64,
    bytes: u64,
}

enum Backend {
    Gpu(Gpu),
    #[cfg(feature = "simulator")]
    Simulated(Box<simulated::Simulated>),
}

/// Calls the same method on whichever backend a device has.
macro_rules! on_backend {
    ($device:expr, $($call:tt)+) => {
        match &$device.state.backend {
            Backend::Gpu(gpu) => Queue { gpu, stream: $device.stream as _ }.$($call)+,
            #[cfg(feature = "simulator")]
            Backend::Simulated(simulated) => simulated.$($call)+,
        }
    };
}

/// The shape of a launch.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Grid {
    pub blocks: u64,
    pub threads: u32,
    pub shared_bytes: u32,
}

impl Grid {
    /// Blocks with as many threads as `variant` allows.
    pub fn full<P: Params>(variant: &Variant<P>, blocks: u64, shared_bytes: u32) -> Self {
        Self { blocks, threads: variant.threads, shared_bytes }
    }
}

impl Device {
    /// Opens the GPU with this index, in its primary context. It never falls back to the simulator.
    pub fn open(index: usize) -> Result<Self> {
        let (gpu, info, card) = Gpu::open(index)?;
        Ok(Self::new(Backend::Gpu(gpu), info, card))
    }

    /// How many GPUs the driver sees.
    pub fn count() -> Result<usize> {
        gpu::count()
    }

    /// A device that runs the same kernels on one CPU core, slowly and with every access checked.
    #[cfg(feature = "simulator")]
    pub fn simulator() -> Self {
        Self::simulating(&DEFAULT_CARD, 0)
    }

    /// What the device is.
    pub fn info(&self) -> &DeviceInfo {
        &self.state.info
    }

    /// Waits for all queued work, and reports a failure in it.
    pub fn synchronize(&self) -> Result<()> {
        on_backend!(self, synchronize())
    }

    /// The `CUstream` that work is queued on, for other CUDA libraries. `None` on the simulator.
    pub fn raw_stream(&self) -> Option<*mut c_void> {
        (!self.info().is_simulator).then_some(self.stream as _)
    }

    /// The same GPU, with its kernels and its pool, on a `CUstream` of the caller's. Null is CUDA's default
    /// stream. It costs no call to the driver, and the simulator ignores it.
    ///
    /// Arrays of two streams cannot be mixed, since nothing would order their use.
    ///
    /// # Safety
    /// The stream must belong to this GPU's primary context, and outlive the result, its clones and its
    /// arrays. Work on it must be over before the last handle to the device is dropped. If it is
    /// `CU_STREAM_PER_THREAD`, none of those may leave the thread.
    pub unsafe fn with_stream(&self, stream: *mut c_void) -> Self {
        let stream =
            if self.info().is_simulator { 0 } else { (stream as usize).max(DEFAULT_STREAM) };
        Self { stream, ..self.clone() }
    }

    #[cfg(feature = "simulator")]
    pub(crate) fn simulating(sheet: &Datasheet, seed: u64) -> Self {
        let (simulated, info, card) = simulated::Simulated::new(sheet, seed);
        Self::new(Backend::Simulated(Box::new(simulated)), info, card)
    }

    fn new(backend: Backend, info: DeviceInfo, card: Card) -> Self {
        let stream = match &backend {
            Backend::Gpu(gpu) => gpu.stream as usize,
            #[cfg(feature = "simulator")]
            Backend::Simulated(_) => 0,
        };
        let state = State { backend, info, usage: Mutex::default() };
        Self {
            #[cfg(feature = "cust")]
            _kept: None,
            state: Arc::new(state),
            stream,
            card,
        }
    }

    fn gpu(&self) -> Option<&Gpu> {
        match &self.state.backend {
            Backend::Gpu(gpu) => Some(gpu),
            #[cfg(feature = "simulator")]
            Backend::Simulated(_) => None,
        }
    }

    pub(crate) fn card(&self) -> &Card {
        &self.card
    }

    pub(crate) fn with_card(&self, change: impl FnOnce(&mut Card)) -> Self {
        let mut device = self.clone();
        change(&mut device.card);
        device
    }

    /// Whether work is the same on either.
    pub(crate) fn is_same(&self, other: &Self) -> bool {
        self.shares_memory_with(other) && self.stream == other.stream && self.card == other.card
    }

    /// Fails unless all of `others` are this device.
    pub(crate) fn check_same<'a>(
        &self,
        operation: &str,
        others: impl IntoIterator<Item = &'a Self>,
    ) -> Result<()> {
        for other in others {
            require!(
                self.shares_memory_with(other),
                operation,
                "the arrays belong to different devices"
            );
            require!(
                self.stream == other.stream,
                operation,
                "the arrays belong to different streams"
            );
        }
        Ok(())
    }

    pub(crate) fn shares_memory_with(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.state, &other.state)
    }

    pub(crate) fn synchronize_all_streams(&self) -> Result<()> {
        on_backend!(self, synchronize_all_streams())
    }

    pub(crate) fn mark(&self) -> Result<Marker> {
        Ok(Marker { event: on_backend!(self, mark())?, device: self.clone() })
    }

    /// Holds later work back until what `other` has queued by now is over.
    pub(crate) fn follow(&self, other: &Self) -> Result<()> {
        if self.stream == other.stream {
            return Ok(());
        }
        other.mark()?.event.as_ref().map_or(Ok(()), |event| on_backend!(self, wait_for(event)))
    }

    /// Queues a kernel.
    ///
    /// # Safety
    /// `grid` and `params` must keep the contract that `P` states, and the memory they name must
    /// not be freed before this returns.
    pub(crate) unsafe fn launch<P: Params>(
        &self,
        variant: &Variant<P>,
        grid: Grid,
        params: &P,
    ) -> Result<()> {
        let limit =
            u64::from((self.card.blocks_per_launch / variant.cluster).max(1) * variant.cluster);
        for first_block in (0..grid.blocks).step_by(limit as usize) {
            let grid = Grid { blocks: limit.min(grid.blocks - first_block), ..grid };
            // SAFETY: the caller's contract.
            unsafe { on_backend!(self, launch(variant, grid, params, first_block)) }?;
            *lock(&self.state.usage).launches.entry(variant.name).or_default() += 1;
        }
        Ok(())
    }

    /// Copies to the host, once the queued work is done.
    ///
    /// # Safety
    /// The device must have as many bytes at `address`.
    pub(crate) unsafe fn read(&self, address: u64, bytes: &mut [u8]) -> Result<()> {
        if bytes.is_empty() {
            return Ok(());
        }
        // SAFETY: the caller's contract.
        unsafe { on_backend!(self, read(address, bytes)) }
    }

    /// Copies from the host, once the queued work is done.
    ///
    /// # Safety
    /// The device must have as many bytes at `address`, which nothing else may be using.
    pub(crate) unsafe fn write(&self, address: u64, bytes: &[u8]) -> Result<()> {
        if bytes.is_empty() {
            return Ok(());
        }
        // SAFETY: the caller's contract.
        unsafe { on_backend!(self, write(address, bytes)) }
    }

    pub(crate) fn tensor_map(&self, tensor: &TensorLayout) -> Result<TensorMap> {
        on_backend!(self, tensor_map(tensor))
    }

    pub(crate) fn allocate(&self, bytes: usize) -> Result<u64> {
        let address = on_backend!(self, allocate(bytes))?;
        let mut usage = lock(&self.state.usage);
        (usage.buffers, usage.bytes) = (usage.buffers + 1, usage.bytes + bytes as u64);
        Ok(address)
    }

    pub(crate) fn free(&self, address: u64) {
        on_backend!(self, free(address));
    }

    pub(crate) fn memory_in_use(&self) -> Result<u64> {
        on_backend!(self, memory_in_use())
    }

    pub(crate) fn take_launches(&self) -> BTreeMap<&'static str, u64> {
        std::mem::take(&mut lock(&self.state.usage).launches)
    }

    pub(crate) fn allocations(&self) -> (u64, u64) {
        let usage = lock(&self.state.usage);
        (usage.buffers, usage.bytes)
    }

    pub(crate) fn time(&self, queue: impl FnOnce() -> Result<()>) -> Result<Option<Duration>> {
        on_backend!(self, time(queue))
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Device").field(&self.info().name).finish()
    }
}

/// Nothing behind these locks is left half changed by a panic, and `Drop` must not panic in turn.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
