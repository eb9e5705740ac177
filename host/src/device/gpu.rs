//! A GPU's primary context, with a stream, a memory pool and lazily loaded modules.

use std::collections::BTreeSet;
use std::ptr::null_mut;
use std::sync::Mutex;

use cust::context::Context;
use cust::sys;

use super::card::check_architecture;
use super::driver::{self, Status};
use super::event::Event;
use super::kernels::Kernels;
use super::{Card, Datasheet, DeviceInfo, lock};
use crate::{Error, ErrorKind, Result};

/// The first CUDA version that reads the packed PTX.
const OLDEST_CUDA: u32 = 12;

/// Freed memory that the pool keeps for reuse, as a share of the card's.
const POOL_KEEPS_ONE_IN: u64 = 16;

pub struct Gpu {
    context: Context,
    pub(super) stream: sys::CUstream,
    pub(super) pool: sys::CUmemoryPool,
    /// Events that no marker is using.
    pub(super) spare_events: Mutex<Vec<Event>>,
    pub(super) kernels: Kernels,
}

// SAFETY: the driver is thread-safe, and every method binds the context to the calling thread.
unsafe impl Send for Gpu {}
// SAFETY: as above.
unsafe impl Sync for Gpu {}

pub fn count() -> Result<usize> {
    driver::load()?;
    cust::init(cust::CudaFlags::empty()).doing("start the NVIDIA driver")?;
    Ok(cust::device::Device::num_devices().doing("count the GPUs")? as usize)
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
        let device = cust::device::Device::get_device(index as u32).doing("find the GPU")?;
        let (info, card) = describe(device)?;

        let _previous = Binding::remember();
        let context = Context::new(device).doing("open the GPU's primary context")?;
        let mut gpu = Self {
            context,
            stream: null_mut(),
            pool: null_mut(),
            kernels: Kernels::new(card.shared_bytes),
            spare_events: Mutex::default(),
        };
        let properties = sys::CUmemPoolProps {
            allocType: sys::CUmemAllocationType::CU_MEM_ALLOCATION_TYPE_PINNED,
            handleTypes: sys::CUmemAllocationHandleType::CU_MEM_HANDLE_TYPE_NONE,
            location: sys::CUmemLocation {
                type_: sys::CUmemLocationType::CU_MEM_LOCATION_TYPE_DEVICE,
                id: device.as_raw(),
            },
            win32SecurityAttributes: null_mut(),
            reserved: [0; _],
        };
        let mut kept = info.memory_bytes.unwrap_or(0) / POOL_KEEPS_ONE_IN;
        // SAFETY: the context is current, and each pointer is to a live value of the expected type.
        unsafe {
            let non_blocking = sys::CUstream_flags::CU_STREAM_NON_BLOCKING as u32;
            sys::cuStreamCreate(&mut gpu.stream, non_blocking).doing("create a stream")?;
            sys::cuMemPoolCreate(&mut gpu.pool, &properties).doing("create a memory pool")?;
            let threshold = sys::CUmemPool_attribute::CU_MEMPOOL_ATTR_RELEASE_THRESHOLD;
            sys::cuMemPoolSetAttribute(gpu.pool, threshold, (&raw mut kept).cast())
                .doing("configure the memory pool")?;
        }
        Ok((gpu, info, card))
    }

    /// Has the driver compile these kernels, each on a thread of its own.
    pub(super) fn compile_all(&self, names: BTreeSet<&'static str>) {
        std::thread::scope(|scope| {
            for name in names {
                // Whatever fails here is tried again by the launch, which can report it.
                let compile =
                    move || self.bind().and_then(|_bound| self.kernels.function(name).map(drop));
                _ = std::thread::Builder::new().spawn_scoped(scope, compile);
            }
        });
    }

    pub(super) fn bind(&self) -> Result<Binding> {
        let mut previous = Binding::remember();
        if previous.0.take_if(|context| *context == self.context.as_raw()).is_some() {
            return Ok(previous);
        }
        // SAFETY: the context lives as long as `self`.
        unsafe { sys::cuCtxSetCurrent(self.context.as_raw()) }.doing("bind the GPU's context")?;
        Ok(previous)
    }
}

impl Drop for Gpu {
    fn drop(&mut self) {
        let _bound = self.bind();
        lock(&self.spare_events).clear();
        // SAFETY: the handles are this value's own, and the wait ends their use. Errors are ignored:
        // a null handle is left by a failed `open`, and a lost device has nothing to free.
        unsafe {
            if !self.stream.is_null() {
                sys::cuStreamSynchronize(self.stream);
                sys::cuStreamDestroy_v2(self.stream);
            }
            if !self.pool.is_null() {
                sys::cuMemPoolDestroy(self.pool);
            }
            self.kernels.unload();
        }
    }
}

fn describe(device: cust::device::Device) -> Result<(DeviceInfo, Card)> {
    use sys::CUdevice_attribute::*;
    let attribute = |which| {
        let mut value = 0;
        // SAFETY: writes one integer.
        let status = unsafe { sys::cuDeviceGetAttribute(&mut value, which, device.as_raw()) };
        status.doing("query the GPU").map(|()| value as u32)
    };
    let name = device.name().doing("query the GPU")?;
    let compute_capability = (
        attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?,
        attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?,
    );
    let architecture = 10 * compute_capability.0 + compute_capability.1;
    check_architecture(&name, architecture)?;

    let version = cust::CudaApiVersion::get().doing("query the driver")?;
    let (major, minor) = (version.major() as u32, version.minor() as u32);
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
        memory_bytes: Some(device.total_memory().doing("query the GPU")? as u64),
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

/// Gives the thread back the context it had, or none, so that other CUDA libraries are not disturbed.
pub(super) struct Binding(Option<sys::CUcontext>);

impl Binding {
    fn remember() -> Self {
        let mut current = null_mut();
        // SAFETY: writes one handle.
        unsafe { sys::cuCtxGetCurrent(&mut current) };
        Self(Some(current))
    }
}

impl Drop for Binding {
    fn drop(&mut self) {
        if let Some(context) = self.0 {
            // SAFETY: the context was current on this thread a moment ago, or is null for none.
            unsafe { sys::cuCtxSetCurrent(context) };
        }
    }
}
