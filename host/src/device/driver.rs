//! The part of cuda.h that is in use, from a driver that is opened at run time. So one binary serves machines
//! with and without it, and links beside any other CUDA crate.
//!
//! These calls do not go through cust. Its status is an enum from CUDA 11.4, in which a newer code would be
//! undefined behaviour, and with a toolkit it would keep a program from starting where there is no driver.

use std::ffi::{c_char, c_int, c_void};
use std::sync::{LazyLock, OnceLock};

use ferrokern_kernels::arch::TensorMap;
use libloading::Library;

use super::launch_config::LaunchConfig;
use super::status::Status;
use crate::{Error, ErrorKind, Result};

const LIBRARY: &str = "libcuda.so.1";

// SAFETY: NVIDIA's driver, whose initialisers ask nothing of the caller.
static DRIVER: LazyLock<Result<Library, libloading::Error>> =
    LazyLock::new(|| unsafe { Library::new(LIBRARY) });

/// Fails if there is no driver.
pub fn load() -> Result<()> {
    DRIVER.as_ref().map(drop).map_err(|_| {
        Error::new(
            ErrorKind::NoDriver,
            format!("no NVIDIA driver was found ({LIBRARY} cannot be loaded): install driver 525 or newer"),
        )
    })
}

/// While it lives, the thread may make calls that would otherwise spoil a graph which another stream is capturing.
pub struct BesideCaptures(u32);

impl BesideCaptures {
    pub fn new() -> Self {
        let mut guard = Self(CU_STREAM_CAPTURE_MODE_RELAXED);
        guard.exchange();
        guard
    }

    fn exchange(&mut self) {
        // SAFETY: swaps the thread's mode with a live value.
        unsafe { cuThreadExchangeStreamCaptureMode(&mut self.0) };
    }
}

impl Drop for BesideCaptures {
    fn drop(&mut self) {
        self.exchange();
    }
}

pub type CUcontext = *mut c_void;
pub type CUevent = *mut c_void;
pub type CUfunction = *mut c_void;
pub type CUgraph = *mut c_void;
pub type CUgraphExec = *mut c_void;
pub type CUlibrary = *mut c_void;
pub type CUmemoryPool = *mut c_void;
pub type CUmodule = *mut c_void;
pub type CUstream = *mut c_void;
pub type CUuserObject = *mut c_void;

/// `CUmemPoolProps`.
#[repr(C)]
pub struct PoolProperties {
    pub allocation_type: u32,
    pub handle_types: u32,
    pub location_type: u32,
    pub device: c_int,
    pub reserved: [u64; 9],
}

/// Newer than cust's bindings.
pub const CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED: u32 = 14;

/// Values of cuda.h's enums, which a test compares with cust's.
macro_rules! constants {
    ($($enum:ident { $($name:ident = $value:literal),+ $(,)? })*) => {
        $($(pub const $name: u32 = $value;)+)*

        #[cfg(feature = "cust")]
        #[test]
        fn the_constants_are_those_of_cuda_h() {
            $($(assert_eq!($name, cust::sys::$enum::$name as u32, stringify!($name));)+)*
            assert_eq!(size_of::<PoolProperties>(), size_of::<cust::sys::CUmemPoolProps>());
        }
    };
}

constants! {
    CUdevice_attribute {
        CU_DEVICE_ATTRIBUTE_CLOCK_RATE = 13,
        CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT = 16,
        CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE = 36,
        CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH = 37,
        CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR = 75,
        CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR = 76,
        CU_DEVICE_ATTRIBUTE_SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO = 87,
        CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN = 97,
        CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED = 115,
    }
    CUevent_flags { CU_EVENT_DEFAULT = 0, CU_EVENT_DISABLE_TIMING = 2 }
    CUfunction_attribute { CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES = 8 }
    CUjit_option { CU_JIT_ERROR_LOG_BUFFER = 5, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES = 6 }
    CUmemAllocationHandleType { CU_MEM_HANDLE_TYPE_NONE = 0 }
    CUmemAllocationType { CU_MEM_ALLOCATION_TYPE_PINNED = 1 }
    CUmemLocationType { CU_MEM_LOCATION_TYPE_DEVICE = 1 }
    CUmemPool_attribute { CU_MEMPOOL_ATTR_RELEASE_THRESHOLD = 4, CU_MEMPOOL_ATTR_USED_MEM_CURRENT = 7 }
    CUstreamCaptureMode { CU_STREAM_CAPTURE_MODE_RELAXED = 2 }
    CUstreamCaptureStatus { CU_STREAM_CAPTURE_STATUS_NONE = 0, CU_STREAM_CAPTURE_STATUS_ACTIVE = 1 }
    CUuserObjectRetain_flags { CU_GRAPH_USER_OBJECT_MOVE = 1 }
    CUuserObject_flags { CU_USER_OBJECT_NO_DESTRUCTOR_SYNC = 1 }
    CUstream_flags { CU_STREAM_NON_BLOCKING = 1 }
}

/// Calls into the driver, which look their symbols up at first use.
macro_rules! functions {
    ($($(#[$attribute:meta])* $name:ident($($argument:ident: $type:ty),*);)*) => {$(
        /// # Safety
        /// As cuda.h says.
        $(#[$attribute])*
        #[allow(non_snake_case, clippy::too_many_arguments)]
        pub unsafe fn $name($($argument: $type),*) -> Status {
            static FUNCTION: OnceLock<Option<unsafe extern "C" fn($($type),*) -> Status>> = OnceLock::new();
            // SAFETY: the arguments are those of cuda.h, and the library is never unloaded.
            let find = || unsafe { DRIVER.as_ref().ok()?.get(stringify!($name)) }.ok().map(|symbol| *symbol);
            // SAFETY: the caller's contract.
            FUNCTION.get_or_init(find).map_or(Status::NOT_FOUND, |function| unsafe { function($($argument),*) })
        }
    )*};
}

functions! {
    cuGetErrorString(status: Status, text: *mut *const c_char);
    cuInit(flags: u32);
    cuDriverGetVersion(version: *mut c_int);
    cuDeviceGetCount(count: *mut c_int);
    cuDeviceGet(device: *mut c_int, ordinal: c_int);
    cuDeviceGetName(name: *mut c_char, len: c_int, device: c_int);
    cuDeviceTotalMem_v2(bytes: *mut usize, device: c_int);
    cuDeviceGetAttribute(value: *mut c_int, attribute: u32, device: c_int);
    cuDevicePrimaryCtxRetain(context: *mut CUcontext, device: c_int);
    cuDevicePrimaryCtxRelease_v2(device: c_int);
    cuCtxGetCurrent(context: *mut CUcontext);
    cuCtxSetCurrent(context: CUcontext);
    cuCtxSynchronize();
    cuThreadExchangeStreamCaptureMode(mode: *mut u32);
    cuStreamCreate(stream: *mut CUstream, flags: u32);
    cuStreamQuery(stream: CUstream);
    cuStreamSynchronize(stream: CUstream);
    cuStreamDestroy_v2(stream: CUstream);
    cuStreamBeginCapture_v2(stream: CUstream, mode: u32);
    cuStreamEndCapture(stream: CUstream, graph: *mut CUgraph);
    cuStreamGetCaptureInfo_v2(stream: CUstream, status: *mut u32, id: *mut u64, graph: *mut CUgraph,
        dependencies: *mut c_void, count: *mut usize);
    cuGraphDestroy(graph: CUgraph);
    cuGraphInstantiateWithFlags(executable: *mut CUgraphExec, graph: CUgraph, flags: u64);
    cuGraphLaunch(executable: CUgraphExec, stream: CUstream);
    cuGraphExecDestroy(executable: CUgraphExec);
    cuUserObjectCreate(object: *mut CUuserObject, value: *mut c_void,
        destroy: unsafe extern "C" fn(*mut c_void), count: u32, flags: u32);
    cuGraphRetainUserObject(graph: CUgraph, object: CUuserObject, count: u32, flags: u32);
    cuMemPoolCreate(pool: *mut CUmemoryPool, properties: *const PoolProperties);
    cuMemPoolSetAttribute(pool: CUmemoryPool, attribute: u32, value: *mut c_void);
    cuMemPoolGetAttribute(pool: CUmemoryPool, attribute: u32, value: *mut c_void);
    cuMemPoolDestroy(pool: CUmemoryPool);
    cuMemAllocFromPoolAsync(address: *mut u64, bytes: usize, pool: CUmemoryPool, stream: CUstream);
    cuMemFreeAsync(address: u64, stream: CUstream);
    cuMemAllocHost_v2(start: *mut *mut c_void, bytes: usize);
    cuMemFreeHost(start: *mut c_void);
    cuMemcpyHtoDAsync_v2(target: u64, source: *const c_void, bytes: usize, stream: CUstream);
    cuMemcpyDtoHAsync_v2(target: *mut c_void, source: u64, bytes: usize, stream: CUstream);
    cuModuleLoadDataEx(module: *mut CUmodule, image: *const c_void, count: u32,
        options: *mut u32, values: *mut *mut c_void);
    cuModuleUnload(module: CUmodule);
    cuModuleGetFunction(function: *mut CUfunction, module: CUmodule, name: *const c_char);
    cuFuncSetAttribute(function: CUfunction, attribute: u32, value: c_int);
    cuEventCreate(event: *mut CUevent, flags: u32);
    cuEventRecord(event: CUevent, stream: CUstream);
    cuEventElapsedTime(milliseconds: *mut f32, start: CUevent, end: CUevent);
    cuEventQuery(event: CUevent);
    cuEventSynchronize(event: CUevent);
    cuStreamWaitEvent(stream: CUstream, event: CUevent, flags: u32);
    cuEventDestroy_v2(event: CUevent);
    cuLibraryLoadData(library: *mut CUlibrary, code: *const c_void,
        jit_options: *mut u32, jit_values: *mut *mut c_void, jit_count: u32,
        options: *mut u32, values: *mut *mut c_void, count: u32);
    cuLibraryGetModule(module: *mut CUmodule, library: CUlibrary);
    cuLibraryUnload(library: CUlibrary);
    cuOccupancyMaxActiveClusters(count: *mut c_int, function: CUfunction, config: *const LaunchConfig);
    cuLaunchKernelEx(config: *const LaunchConfig, function: CUfunction,
        arguments: *mut *mut c_void, extra: *mut *mut c_void);
    cuTensorMapEncodeTiled(map: *mut TensorMap, dtype: u32, rank: u32, address: *mut c_void,
        extents: *const u64, strides: *const u64, box_extents: *const u32, element_strides: *const u32,
        interleave: u32, swizzle: u32, l2_promotion: u32, fill: u32);
    #[cfg(feature = "cust")]
    cuStreamGetCtx(stream: CUstream, context: *mut CUcontext);
    #[cfg(feature = "cust")]
    cuPointerGetAttribute(value: *mut c_void, attribute: u32, address: u64);
}
