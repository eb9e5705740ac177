//! A GPU's primary context, with a stream, a memory pool and lazily loaded modules.

use std::collections::BTreeSet;
use std::ffi::{CStr, c_int};
use std::ptr::null_mut;
use std::sync::Mutex;

use ferrokern_kernels::arch::Target;
use ferrokern_kernels::empty::EmptyParams;
use ferrokern_kernels::kernel::Listed;

use super::backend::{Backend, Stream};
use super::card::{CLUSTER_SIZES, check_architecture};
use super::context::{Binding, Context};
use super::cuda_event::CudaEvent;
use super::driver::{self, BesideCaptures};
use super::host_memory::HostMemory;
use super::kernels::Kernels;
use super::launch::KernelId;
use super::{Card, Datasheet, DeviceInfo, launch_config, lock};
use crate::{Error, ErrorKind, Result};

/// The first CUDA version that reads the packed PTX.
const OLDEST_CUDA: u32 = 12;

/// Freed memory that the pool keeps for reuse, as a share of the card's.
const POOL_KEEPS_ONE_IN: u64 = 16;

pub struct Gpu {
    pub(super) context: Context,
    /// Zero if `open` failed before it.
    pub(super) stream: Stream,
    pub(super) side_stream: Mutex<Option<Stream>>,
    pub(super) pool: driver::CUmemoryPool,
    /// Events that no mark is using.
    pub(super) spare_events: Mutex<Vec<CudaEvent>>,
    /// Page-locked memory that no download is using.
    pub(super) spare_staging: Mutex<Vec<HostMemory>>,
    pub(super) kernels: Kernels,
}

// SAFETY: the driver is thread-safe, and every method binds the context to the calling thread.
unsafe impl Send for Gpu {}
// SAFETY: as above.
unsafe impl Sync for Gpu {}

pub fn count() -> Result<usize> {
    driver::load()?;
    let mut count = 0;
    // SAFETY: it writes one integer.
    unsafe {
        driver::cuInit(0).doing("start the NVIDIA driver")?;
        driver::cuDeviceGetCount(&mut count).doing("count the GPUs")?;
    }
    Ok(count as usize)
}

impl Gpu {
    pub fn open(index: usize) -> Result<(Self, DeviceInfo, Card)> {
        match count()? {
            0 => {
                return Err(Error::new(
                    ErrorKind::NoDevice,
                    "the NVIDIA driver sees no GPU: check `nvidia-smi` and CUDA_VISIBLE_DEVICES",
                ));
            }
            count if index >= count => {
                return Err(Error::invalid(
                    "open",
                    format_args!("there is no GPU {index}: choose one from 0 to {}", count - 1),
                ));
            }
            _ => {}
        }
        let mut device = 0;
        // SAFETY: it writes one integer.
        unsafe { driver::cuDeviceGet(&mut device, index as c_int) }.doing("find the GPU")?;
        let (info, card) = describe(device)?;

        let context = Context::retain(device)?;
        let (_bound, _relaxed) = (context.bind()?, BesideCaptures::new());
        let mut gpu = Self {
            context,
            stream: 0,
            side_stream: Mutex::default(),
            pool: null_mut(),
            kernels: Kernels::new(&card),
            spare_events: Mutex::default(),
            spare_staging: Mutex::default(),
        };
        let properties = driver::PoolProperties {
            allocation_type: driver::CU_MEM_ALLOCATION_TYPE_PINNED,
            handle_types: driver::CU_MEM_HANDLE_TYPE_NONE,
            location_type: driver::CU_MEM_LOCATION_TYPE_DEVICE,
            device,
            reserved: [0; _],
        };
        let mut kept = info.memory_bytes.unwrap_or(0) / POOL_KEEPS_ONE_IN;
        gpu.stream = gpu.new_stream()?;
        // SAFETY: the context is current, and each pointer is to a live value of the expected type.
        unsafe {
            driver::cuMemPoolCreate(&mut gpu.pool, &properties).doing("create a memory pool")?;
            let threshold = driver::CU_MEMPOOL_ATTR_RELEASE_THRESHOLD;
            driver::cuMemPoolSetAttribute(gpu.pool, threshold, (&raw mut kept).cast())
                .doing("configure the memory pool")?;
        }
        let clusters = CLUSTER_SIZES.map(|size| gpu.count_clusters(size, &card).unwrap_or(0));
        Ok((gpu, info, Card { clusters, ..card }))
    }

    /// See [`Card::clusters`]. A driver that cannot load a kernel is left for the first launch to report.
    fn count_clusters(&self, size: u32, card: &Card) -> Result<u32> {
        if !Target::Sm90.runs_on(card.architecture) {
            return Ok(0);
        }
        let function = self.kernels.function((EmptyParams::variants()[0].name, None))?;
        launch_config::resident_clusters(function, size, card.shared_bytes)
    }

    /// Has the driver compile these kernels, each on a thread of its own.
    pub(super) fn compile_all(&self, kernels: impl IntoIterator<Item = KernelId>) {
        let missing = kernels.into_iter().filter(|&kernel| !self.kernels.has(kernel));
        std::thread::scope(|scope| {
            for kernel in missing.collect::<BTreeSet<_>>() {
                // Whatever fails here is tried again by the launch, which can report it.
                let compile =
                    move || self.bind().and_then(|_bound| self.kernels.function(kernel).map(drop));
                _ = std::thread::Builder::new().spawn_scoped(scope, compile);
            }
        });
    }

    pub(super) fn bind(&self) -> Result<Binding> {
        self.context.bind()
    }
}

impl Drop for Gpu {
    fn drop(&mut self) {
        let _bound = self.bind();
        lock(&self.spare_events).clear();
        lock(&self.spare_staging).clear();
        let side = lock(&self.side_stream).take();
        for stream in side.into_iter().chain([self.stream]).filter(|&stream| stream != 0) {
            self.destroy_stream(stream);
        }
        // SAFETY: the handles are this value's own, and the waits have ended their use. Errors are ignored:
        // a null handle is left by a failed `open`, and a lost device has nothing to free.
        unsafe {
            if !self.pool.is_null() {
                driver::cuMemPoolDestroy(self.pool);
            }
            self.kernels.unload();
        }
    }
}

fn describe(device: c_int) -> Result<(DeviceInfo, Card)> {
    use driver::*;
    let attribute = |which| {
        let mut value = 0;
        // SAFETY: writes one integer.
        let status = unsafe { cuDeviceGetAttribute(&mut value, which, device) };
        status.doing("query the GPU").map(|()| value as u32)
    };
    let (mut name, mut memory_bytes, mut version) = ([0u8; 256], 0, 0);
    // SAFETY: each writes one value, and the name is shorter than its buffer.
    unsafe {
        cuDeviceGetName(name.as_mut_ptr().cast(), 255, device).doing("query the GPU")?;
        cuDeviceTotalMem_v2(&mut memory_bytes, device).doing("query the GPU")?;
        cuDriverGetVersion(&mut version).doing("query the driver")?;
    }
    let name = CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into_owned();
    let compute_capability = (
        attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?,
        attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?,
    );
    let architecture = 10 * compute_capability.0 + compute_capability.1;
    check_architecture(&name, architecture)?;

    let (major, minor) = (version as u32 / 1000, version as u32 % 1000 / 10);
    if major < OLDEST_CUDA {
        let message = format!(
            "the NVIDIA driver supports CUDA {major}.{minor}, and Ferrokern needs {OLDEST_CUDA}.0: install driver 525 or newer"
        );
        return Err(Error::new(ErrorKind::UnsupportedDevice, message));
    }

    if attribute(CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED)? == 0 {
        let message = format!(
            "{name} has no memory pools, which Ferrokern allocates from: use a GPU that supports `cuMemAllocAsync`"
        );
        return Err(Error::new(ErrorKind::UnsupportedDevice, message));
    }

    let shared_bytes = attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)?;
    let multiprocessors = attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?;
    let info = DeviceInfo {
        name,
        is_simulator: false,
        compute_capability,
        multiprocessors,
        memory_bytes: Some(memory_bytes as u64),
        cuda_version: Some((major, minor)),
    };
    // Memory moves its width twice in each cycle.
    let kilobits = 2
        * u64::from(attribute(CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE)?)
        * u64::from(attribute(CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH)?);
    let sheet = Datasheet {
        name: &info.name,
        architecture,
        multiprocessors,
        megahertz: attribute(CU_DEVICE_ATTRIBUTE_CLOCK_RATE)? / 1000,
        gigabytes_per_second: (kilobits / 8_000_000) as u32,
        f64_slowdown: attribute(CU_DEVICE_ATTRIBUTE_SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO)?,
    };
    let card = Card::new(&sheet, shared_bytes);
    Ok((info, Card { cuda_version: (major, minor), ..card }))
}
