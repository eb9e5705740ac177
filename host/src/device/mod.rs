//! Devices: a GPU or the simulator, behind one interface.

mod backend;
mod buffer;
mod capture;
mod card;
mod choice;
mod context;
mod cuda_event;
mod cuda_graph;
#[cfg(feature = "cust")]
mod cust;
mod deferral;
mod driver;
mod dry_run;
mod event;
mod gpu;
mod graph;
mod host_memory;
mod interrupt;
mod kernels;
mod launch;
mod launch_config;
mod page_locked;
mod ptx;
mod queue;
mod rates;
mod retention;
#[cfg(feature = "simulator")]
mod simulated;
mod spares;
mod status;
mod tensor_map;

use std::any::Any;
use std::collections::BTreeMap;
use std::ffi::c_void;
use std::fmt;
use std::panic::RefUnwindSafe;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use ferrokern_kernels::arch::TensorMap;
use ferrokern_kernels::kernel::{Params, Variant};

use backend::{Backend, Stream};
pub(crate) use buffer::Buffer;
pub(crate) use card::Card;
pub use card::DeviceInfo;
#[cfg(feature = "simulator")]
pub(crate) use card::check_architecture;
pub use choice::DeviceChoice;
pub use event::Event;
pub(crate) use ferrokern_kernels::arch::SECTOR_BYTES;
use gpu::Gpu;
pub use graph::Graph;
pub use interrupt::interruptible;
pub(crate) use launch::Grid;
use launch::Launch;
pub use page_locked::PageLocked;
pub use rates::Datasheet;
use retention::Retention;
#[cfg(feature = "simulator")]
pub(crate) use simulated::DEFAULT_CARD;
use spares::Spares;
pub(crate) use tensor_map::TensorLayout;

use crate::Result;
use crate::error::require;

/// `CU_STREAM_LEGACY`, the name of CUDA's default stream that is not null.
pub const DEFAULT_STREAM: usize = 1;

/// What a capture refuses most often.
pub const HANDING_OVER: &str =
    "a call that hands a value to the host, as any check of a report does,";

/// A GPU or the simulator, with one stream of work and a pool of memory.
///
/// Clones are cheap and share both. Each [`open`](Self::open) makes a new stream, whose arrays
/// cannot be mixed with another's.
#[derive(Clone)]
pub struct Device {
    /// What keeps its stream alive, unless that is the first. It goes first, since its work must end before the state does.
    _kept: Option<Arc<dyn Any + Send + Sync + RefUnwindSafe>>,
    state: Arc<State>,
    stream: Stream,
    /// What a test or the bench has put in the place of the state's. Every array holds a device, so that stays small.
    other_card: Option<Arc<Card>>,
}

struct State {
    backend: Box<dyn Backend>,
    first_stream: Stream,
    info: DeviceInfo,
    card: Card,
    usage: Mutex<Usage>,
    retention: Retention,
    spares: Spares,
}

impl Drop for State {
    fn drop(&mut self) {
        let _bound = self.backend.gpu().map(Gpu::bind);
        let spares = self.spares.take_all(self.first_stream).map(|(_, address)| address);
        for address in self.retention.take_all().into_iter().chain(spares) {
            self.backend.free(self.first_stream, address);
        }
    }
}

#[derive(Default)]
struct Usage {
    launches: BTreeMap<&'static str, u64>,
    buffers: u64,
    bytes: u64,
    /// A test's limit on `buffers`, as if memory ran out there.
    most_buffers: Option<u64>,
}

impl Device {
    /// Opens the GPU with this index, in its primary context. It never falls back to the simulator.
    pub fn open(index: usize) -> Result<Self> {
        let (gpu, info, card) = Gpu::open(index)?;
        let stream = gpu.stream;
        Ok(Self::new(Box::new(gpu), stream, info, card))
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
        self.require_no_capture("a wait for the device")?;
        self.backend().synchronize(self.stream)
    }

    /// The `CUstream` that work is queued on, for other CUDA libraries. `None` on the simulator.
    pub fn raw_stream(&self) -> Option<*mut c_void> {
        self.gpu().map(|_| self.stream as _)
    }

    /// The same GPU, with its kernels and its pool, on a `CUstream` of the caller's. Null is CUDA's default
    /// stream. It costs no call to the driver, and the simulator ignores it.
    ///
    /// Arrays of two streams cannot be mixed, since nothing would order their use. If the stream is being captured, the
    /// graph keeps the scratch memory of its calls, and you must keep their arrays, factors and plans.
    ///
    /// # Safety
    /// The stream must belong to this GPU's primary context, and outlive the result, its clones and its
    /// arrays. Work on it must be over before the last handle to the device is dropped. If it is
    /// `CU_STREAM_PER_THREAD`, none of those may leave the thread.
    pub unsafe fn with_stream(&self, stream: *mut c_void) -> Self {
        let stream = self.gpu().map_or(self.stream, |_| (stream as usize).max(DEFAULT_STREAM));
        Self { stream, ..self.clone() }
    }

    #[cfg(feature = "simulator")]
    pub(crate) fn simulating(sheet: &Datasheet, seed: u64) -> Self {
        let (simulated, info, card) = simulated::Simulated::new(sheet, seed);
        Self::new(Box::new(simulated), 0, info, card)
    }

    fn new(backend: Box<dyn Backend>, stream: Stream, info: DeviceInfo, card: Card) -> Self {
        let (usage, retention, spares) = Default::default();
        let state = State { backend, first_stream: stream, info, card, usage, retention, spares };
        Self { _kept: None, state: Arc::new(state), stream, other_card: None }
    }

    fn backend(&self) -> &dyn Backend {
        &*self.state.backend
    }

    fn gpu(&self) -> Option<&Gpu> {
        self.backend().gpu()
    }

    pub(crate) fn card(&self) -> &Card {
        self.other_card.as_deref().unwrap_or(&self.state.card)
    }

    pub(crate) fn with_card(&self, change: impl FnOnce(&mut Card)) -> Self {
        let mut card = *self.card();
        change(&mut card);
        Self { other_card: (card != self.state.card).then(|| card.into()), ..self.clone() }
    }

    /// Whether work is the same on either.
    pub(crate) fn is_same(&self, other: &Self) -> bool {
        self.shares_stream_with(other) && self.other_card == other.other_card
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

    pub(crate) fn shares_stream_with(&self, other: &Self) -> bool {
        self.shares_memory_with(other) && self.stream == other.stream
    }

    pub(crate) fn synchronize_all_streams(&self) -> Result<()> {
        self.backend().synchronize_all_streams()
    }

    pub(crate) fn compile_all(&self, names: impl Iterator<Item = &'static str>) {
        if let Some(gpu) = self.gpu() {
            gpu.compile_all(names.map(|name| (name, None)));
        }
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
            u64::from((self.card().blocks_per_launch / variant.cluster).max(1) * variant.cluster);
        let launch = Launch::new(variant, grid, params);
        let mut parts = (0..grid.blocks).step_by(limit as usize);
        // SAFETY: the caller's contract.
        parts.try_for_each(|first_block| unsafe { self.submit(launch.part(first_block, limit)) })
    }

    /// # Safety
    /// As for [`Self::launch`].
    unsafe fn submit(&self, launch: Launch) -> Result<()> {
        let stream = self.route_launch(launch)?;
        if !self.defers_launch(stream, launch) {
            // SAFETY: the caller's contract.
            unsafe { self.backend().launch(stream, launch) }?;
        }
        *lock(&self.state.usage).launches.entry(launch.kernel.0).or_default() += 1;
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
        self.require_no_capture(HANDING_OVER)?;
        // SAFETY: the caller's contract.
        unsafe { self.backend().read(self.stream, address, bytes) }
    }

    /// Has a kernel `fill` a few `bytes` at the address that it is given, and waits for them. A GPU writes them
    /// straight to the host.
    pub(crate) fn read_result(
        &self,
        bytes: &mut [u8],
        fill: impl FnOnce(u64) -> Result<()>,
    ) -> Result<()> {
        self.require_no_capture(HANDING_OVER)?;
        if let Some(gpu) = self.gpu() {
            let fill = |start: *mut u8| fill(start as u64).and_then(|()| self.submit_deferred());
            return gpu.read_staged(self.stream, bytes, fill);
        }
        let buffer = Buffer::new(self, bytes.len())?;
        // SAFETY: the buffer has as many bytes.
        fill(buffer.address()).and_then(|()| unsafe { self.read(buffer.address(), bytes) })
    }

    /// Copies from the host, once the queued work is done.
    ///
    /// # Safety
    /// The device must have as many bytes at `address`, which nothing else may be using.
    pub(crate) unsafe fn write(&self, address: u64, bytes: &[u8]) -> Result<()> {
        if bytes.is_empty() {
            return Ok(());
        }
        self.require_no_capture("an upload that waits")?;
        // SAFETY: the caller's contract.
        unsafe { self.backend().write(self.stream, address, bytes) }
    }

    pub(crate) fn tensor_map(&self, tensor: &TensorLayout) -> Result<TensorMap> {
        self.backend().tensor_map(tensor)
    }

    pub(crate) fn take_launches(&self) -> BTreeMap<&'static str, u64> {
        std::mem::take(&mut lock(&self.state.usage).launches)
    }

    pub(crate) fn limit_allocations(&self, further: Option<u64>) {
        let mut usage = lock(&self.state.usage);
        usage.most_buffers = further.map(|further| usage.buffers + further);
    }

    pub(crate) fn allocations(&self) -> (u64, u64) {
        let usage = lock(&self.state.usage);
        (usage.buffers, usage.bytes)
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
