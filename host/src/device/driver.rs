//! Opens the driver at run time, so that one binary serves machines with and without it.
//!
//! cust expects to be linked to `libcuda`. Instead this module defines the symbols that Ferrokern
//! reaches through cust, hidden from other libraries, and forwards each to the driver. On the way
//! back it keeps the raw status: cust's enum dates from CUDA 11.4, and a newer code in it would be
//! undefined behaviour.

use std::cell::Cell;
use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::sync::{LazyLock, OnceLock};

use cust::sys::{self, CUresult};
use ferrokern_kernels::arch::TensorMap;
use libloading::Library;

use super::launch::LaunchConfig;
use crate::{Error, ErrorKind, Result};

const LIBRARY: &str = "libcuda.so.1";

const OUT_OF_MEMORY: u32 = 2;
const NOT_INITIALIZED: u32 = 3;
const STUB_LIBRARY: u32 = 34;
const DEVICE_UNAVAILABLE: u32 = 46;
const NO_DEVICE: u32 = 100;
const JIT_COMPILER_NOT_FOUND: u32 = 221;
const UNSUPPORTED_PTX_VERSION: u32 = 222;
const JIT_COMPILATION_DISABLED: u32 = 223;
const NOT_FOUND: u32 = 500;
const SYSTEM_NOT_READY: u32 = 802;
const DRIVER_MISMATCH: u32 = 803;
const COMPAT_NOT_SUPPORTED: u32 = 804;
const UNKNOWN: u32 = 999;

/// The faults after which the driver refuses all work in that context.
const STICKY: [u32; 13] = [226, 700, 702, 710, 714, 715, 716, 717, 718, 719, 721, 810, 911];

// SAFETY: NVIDIA's driver, whose initialisers ask nothing of the caller.
static DRIVER: LazyLock<Result<Library, libloading::Error>> =
    LazyLock::new(|| unsafe { Library::new(LIBRARY) });

thread_local! {
    static LAST_FAILURE: Cell<u32> = const { Cell::new(UNKNOWN) };
}

/// Fails if there is no driver.
pub fn load() -> Result<()> {
    DRIVER.as_ref().map(drop).map_err(|_| {
        Error::new(
            ErrorKind::NoDriver,
            format!("no NVIDIA driver was found ({LIBRARY} cannot be loaded): install driver 525 or newer"),
        )
    })
}

/// Makes a call that would otherwise spoil a graph that another stream is capturing.
pub fn beside_captures(call: impl FnOnce() -> CUresult) -> CUresult {
    let mut mode = sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED;
    // SAFETY: swaps the thread's mode with a live value.
    let mut exchange = || unsafe { sys::cuThreadExchangeStreamCaptureMode(&mut mode) };
    exchange();
    let status = call();
    exchange();
    status
}

/// What a call through cust returns.
pub trait Status<T> {
    /// On failure, an error that says what was being done and what the driver answered.
    fn doing(self, action: impl std::fmt::Display) -> Result<T>;
}

impl Status<()> for CUresult {
    fn doing(self, action: impl std::fmt::Display) -> Result<()> {
        if self == CUresult::CUDA_SUCCESS { Ok(()) } else { Err(last_failure(&action)) }
    }
}

impl<T> Status<T> for cust::error::CudaResult<T> {
    fn doing(self, action: impl std::fmt::Display) -> Result<T> {
        self.map_err(|_| last_failure(&action))
    }
}

/// What the functions that are newer than cust return.
impl Status<()> for u32 {
    fn doing(self, action: impl std::fmt::Display) -> Result<()> {
        if self == 0 { Ok(()) } else { Err(last_failure(&action)) }
    }
}

fn last_failure(action: &dyn std::fmt::Display) -> Error {
    let code = LAST_FAILURE.get();
    let (kind, cure) = match code {
        OUT_OF_MEMORY => (ErrorKind::OutOfMemory, ""),
        STUB_LIBRARY => (ErrorKind::NoDriver, ": take the toolkit's stubs off LD_LIBRARY_PATH"),
        NO_DEVICE => (ErrorKind::NoDevice, ": check `nvidia-smi` and CUDA_VISIBLE_DEVICES"),
        UNSUPPORTED_PTX_VERSION => (ErrorKind::UnsupportedDevice, ": install a newer driver"),
        DRIVER_MISMATCH => (ErrorKind::Device, ": reboot, or install the driver again"),
        NOT_INITIALIZED => (
            ErrorKind::Device,
            ": CUDA cannot be used in the fork of a process that has used it, so spawn the process instead",
        ),
        DEVICE_UNAVAILABLE => (
            ErrorKind::Device,
            ": the GPU is in an exclusive or prohibited compute mode, so end the process that holds it or choose another",
        ),
        JIT_COMPILER_NOT_FOUND => (
            ErrorKind::Device,
            ": the driver's libnvidia-ptxjitcompiler.so is missing, so install it or mount it into the container",
        ),
        JIT_COMPILATION_DISABLED => (
            ErrorKind::Device,
            ": the kernels are PTX, so unset CUDA_DISABLE_PTX_JIT and CUDA_DISABLE_JIT",
        ),
        SYSTEM_NOT_READY => (
            ErrorKind::Device,
            ": on a machine with NVSwitch, start nvidia-fabricmanager in the driver's version",
        ),
        COMPAT_NOT_SUPPORTED => (
            ErrorKind::Device,
            ": this card cannot use CUDA's forward compatibility, so take its compat folder off the library path",
        ),
        _ if STICKY.contains(&code) => {
            (ErrorKind::Device, ": work on the GPU has failed, so restart the process")
        }
        _ => (ErrorKind::Device, ""),
    };
    let text = describe(code).unwrap_or_else(|| "unknown error".into());
    Error::new(kind, format!("cannot {action}: {text} (CUDA error {code}){cure}"))
        .with_driver_code(code)
}

fn describe(code: u32) -> Option<String> {
    let mut text = std::ptr::null();
    // SAFETY: the signature is that of cuda.h, and on success `text` is a static C string.
    unsafe {
        let get_string: unsafe extern "C" fn(u32, *mut *const c_char) -> u32 =
            symbol("cuGetErrorString")?;
        (get_string(code, &mut text) == 0)
            .then(|| CStr::from_ptr(text).to_string_lossy().into_owned())
    }
}

/// # Safety
/// `F` must be the type of the driver's function.
unsafe fn symbol<F: Copy>(name: &str) -> Option<F> {
    // SAFETY: the caller's contract. The library is never unloaded.
    unsafe { DRIVER.as_ref().ok()?.get(name) }.ok().map(|symbol| *symbol)
}

/// Keeps a failure's code, and returns one that cust's enum has.
fn record(code: u32) -> u32 {
    if code != 0 {
        LAST_FAILURE.set(code);
    }
    match code {
        0..=8
        | 100..=101
        | 200..=202
        | 205..=221
        | 300..=304
        | 400
        | 500
        | 600
        | 700..=705
        | 708..=719 => code,
        _ => UNKNOWN,
    }
}

#[cfg(target_arch = "x86_64")]
macro_rules! jump {
    () => {
        "jmp {}"
    };
}

#[cfg(target_arch = "aarch64")]
macro_rules! jump {
    () => {
        "b {}"
    };
}

/// Calls into the driver, which look their symbols up at first use.
macro_rules! functions {
    ($($visibility:vis $name:ident($($argument:ident: $type:ty),*);)*) => {$(
        /// # Safety
        /// As cuda.h says.
        #[allow(non_snake_case, clippy::too_many_arguments)]
        $visibility unsafe extern "C" fn $name($($argument: $type),*) -> u32 {
            static FUNCTION: OnceLock<Option<unsafe extern "C" fn($($type),*) -> u32>> = OnceLock::new();
            // SAFETY: the arguments are those of cuda.h.
            let function = FUNCTION.get_or_init(|| unsafe { symbol(stringify!($name)) });
            // SAFETY: the caller's contract.
            record(function.map_or(NOT_FOUND, |function| unsafe { function($($argument),*) }))
        }
    )*};
}

/// Those that cust links to. Rust cannot mark a symbol hidden, so each is a jump in assembly.
macro_rules! forward {
    ($($name:ident($($argument:ident: $type:ty),*);)*) => {$(
        functions!($name($($argument: $type),*););

        const _: unsafe extern "C" fn($($type),*) -> CUresult = sys::$name;

        std::arch::global_asm!(
            concat!(".globl ", stringify!($name)),
            concat!(".hidden ", stringify!($name)),
            concat!(stringify!($name), ":"),
            jump!(),
            sym $name,
        );
    )*};
}

forward! {
    cuInit(flags: c_uint);
    cuDriverGetVersion(version: *mut c_int);
    cuDeviceGetCount(count: *mut c_int);
    cuDeviceGet(device: *mut sys::CUdevice, ordinal: c_int);
    cuDeviceGetName(name: *mut c_char, len: c_int, device: sys::CUdevice);
    cuDeviceTotalMem_v2(bytes: *mut usize, device: sys::CUdevice);
    cuDeviceGetAttribute(value: *mut c_int, attribute: sys::CUdevice_attribute, device: sys::CUdevice);
    cuDevicePrimaryCtxRetain(context: *mut sys::CUcontext, device: sys::CUdevice);
    cuDevicePrimaryCtxRelease_v2(device: sys::CUdevice);
    cuCtxGetCurrent(context: *mut sys::CUcontext);
    cuCtxSetCurrent(context: sys::CUcontext);
    cuCtxSynchronize();
    cuThreadExchangeStreamCaptureMode(mode: *mut sys::CUstreamCaptureMode);
    cuStreamCreate(stream: *mut sys::CUstream, flags: c_uint);
    cuStreamQuery(stream: sys::CUstream);
    cuStreamSynchronize(stream: sys::CUstream);
    cuStreamDestroy_v2(stream: sys::CUstream);
    cuMemPoolCreate(pool: *mut sys::CUmemoryPool, properties: *const sys::CUmemPoolProps);
    cuMemPoolSetAttribute(pool: sys::CUmemoryPool, attribute: sys::CUmemPool_attribute, value: *mut c_void);
    cuMemPoolGetAttribute(pool: sys::CUmemoryPool, attribute: sys::CUmemPool_attribute, value: *mut c_void);
    cuMemPoolDestroy(pool: sys::CUmemoryPool);
    cuMemAllocFromPoolAsync(address: *mut sys::CUdeviceptr, bytes: usize, pool: sys::CUmemoryPool, stream: sys::CUstream);
    cuMemFreeAsync(address: sys::CUdeviceptr, stream: sys::CUstream);
    cuMemcpyHtoDAsync_v2(target: sys::CUdeviceptr, source: *const c_void, bytes: usize, stream: sys::CUstream);
    cuMemcpyDtoHAsync_v2(target: *mut c_void, source: sys::CUdeviceptr, bytes: usize, stream: sys::CUstream);
    cuModuleLoadDataEx(module: *mut sys::CUmodule, image: *const c_void, count: c_uint,
        options: *mut sys::CUjit_option, values: *mut *mut c_void);
    cuModuleUnload(module: sys::CUmodule);
    cuModuleGetFunction(function: *mut sys::CUfunction, module: sys::CUmodule, name: *const c_char);
    cuFuncSetAttribute(function: sys::CUfunction, attribute: sys::CUfunction_attribute, value: c_int);
    cuEventCreate(event: *mut sys::CUevent, flags: c_uint);
    cuEventRecord(event: sys::CUevent, stream: sys::CUstream);
    cuEventElapsedTime(milliseconds: *mut f32, start: sys::CUevent, end: sys::CUevent);
    cuEventQuery(event: sys::CUevent);
    cuEventSynchronize(event: sys::CUevent);
    cuStreamWaitEvent(stream: sys::CUstream, event: sys::CUevent, flags: c_uint);
    cuEventDestroy_v2(event: sys::CUevent);
}

// These came with CUDA 12.0, after cust.
functions! {
    pub cuLibraryLoadData(library: *mut *mut c_void, code: *const c_void,
        jit_options: *mut c_uint, jit_values: *mut *mut c_void, jit_count: c_uint,
        options: *mut c_uint, values: *mut *mut c_void, count: c_uint);
    pub cuLibraryGetModule(module: *mut sys::CUmodule, library: *mut c_void);
    pub cuLibraryUnload(library: *mut c_void);
    pub cuLaunchKernelEx(config: *const LaunchConfig, function: sys::CUfunction,
        arguments: *mut *mut c_void, extra: *mut *mut c_void);
    pub cuTensorMapEncodeTiled(map: *mut TensorMap, dtype: u32, rank: u32, address: *mut c_void,
        extents: *const u64, strides: *const u64, box_extents: *const u32, element_strides: *const u32,
        interleave: u32, swizzle: u32, l2_promotion: u32, fill: u32);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_code_newer_than_cust_reaches_the_error_but_not_the_enum() {
        assert_eq!(record(912), UNKNOWN);
        let error = CUresult::CUDA_ERROR_UNKNOWN.doing("launch").unwrap_err();
        assert_eq!((error.kind(), error.driver_code()), (ErrorKind::Device, Some(912)));
        assert!(error.to_string().starts_with("cannot launch: "));
    }
}
