//! A stand-in for `libcuda.so.1` that runs nothing, and fails in the way that `FAKE_DRIVER` names.
//!
//! Functions declare only the leading arguments that they use, which the C calling convention allows.

#![allow(non_snake_case)]

use std::ffi::c_char;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

const ILLEGAL_ADDRESS: u32 = 700;

static HAS_FAULTED: AtomicBool = AtomicBool::new(false);
static NEXT_STREAM: AtomicUsize = AtomicUsize::new(10);

/// The name of a failure, or the code to fail with at once.
static PART: LazyLock<String> = LazyLock::new(|| std::env::var("FAKE_DRIVER").unwrap());

fn plays(part: &str) -> bool {
    *PART == part
}

fn fails_as(part: &str, code: u32) -> u32 {
    if plays(part) { code } else { status() }
}

/// A fault is sticky.
fn status() -> u32 {
    if HAS_FAULTED.load(SeqCst) { ILLEGAL_ADDRESS } else { 0 }
}

fn give<T>(place: &mut T, value: T) -> u32 {
    *place = value;
    status()
}

/// Shows what is done to a stream.
fn trace(action: &str, stream: usize) -> u32 {
    if plays("trace") || plays("capturing") {
        println!("driver: {action} {stream}");
    }
    status()
}

/// The same for what only a capture cares about.
fn trace_in_capture(action: &str, stream: usize) -> u32 {
    if plays("capturing") { trace(action, stream) } else { status() }
}

macro_rules! functions {
    ($($($name:ident),+: $arguments:tt => $status:expr;)*) => {$($(
        #[unsafe(no_mangle)]
        extern "C" fn $name $arguments -> u32 {
            $status
        }
    )+)*};
}

functions! {
    cuInit: () => fails_as("no card", 100) + fails_as("half updated", 803) + fails_as("stub", 34)
        + PART.parse().unwrap_or(0);
    cuDriverGetVersion: (version: &mut i32) => give(version, if plays("old") { 11040 } else { 13000 });
    cuDeviceGetCount: (count: &mut i32) => give(count, 2);
    cuDeviceGet: (device: &mut i32, index: i32) => give(device, index);
    cuDeviceGetName: (name: &mut [u8; 5]) => give(name, *b"Fake\0");
    cuDeviceTotalMem_v2: (bytes: &mut usize) => give(bytes, 1 << 30);
    cuDeviceGetAttribute: (value: &mut i32, attribute: i32) => give(value, match attribute {
        16 => 132, // Multiprocessors.
        75 => if plays("old card") { 7 } else { 9 },
        97 => 227 << 10, // Shared memory.
        115 => (!plays("no pools")).into(),
        _ => 0,
    });
    cuGetErrorString: (_code: u32, text: &mut *const c_char) => { *text = c"it failed".as_ptr(); 0 };
    cuLibraryGetModule: () => fails_as("old compiler", 222) + fails_as("bad PTX", 218);
    cuModuleLoadDataEx: (_module: usize, _source: usize, _count: u32, _options: usize, log: &mut &mut [u8; 16])
        => { **log = *b"line 7: bad PTX\0"; 218 };
    cuLaunchKernelEx: (config: &[usize; 5]) => {
        trace_in_capture("launch on", config[4]);
        if HAS_FAULTED.swap(plays("fault"), SeqCst) { ILLEGAL_ADDRESS } else { 0 }
    };
    cuStreamGetCaptureInfo_v2: (stream: usize, is_active: &mut u32)
        => give(is_active, (plays("capturing") && stream == 20).into());
    cuMemAllocFromPoolAsync: (address: &mut usize, _bytes: usize, _pool: usize, stream: usize)
        => { *address = 1 << 20; trace_in_capture("allocate on", stream) };
    cuMemFreeAsync: (_address: usize, stream: usize) => trace_in_capture("free on", stream);
    cuStreamCreate: (stream: &mut usize) => give(stream, NEXT_STREAM.fetch_add(1, SeqCst));
    cuStreamGetCtx: (_stream: usize, context: &mut usize) => give(context, 1 << 20);
    cuPointerGetAttribute: (ordinal: &mut i32) => give(ordinal, 0);
    cuEventRecord: (_event: usize, stream: usize) => trace("record on", stream);
    cuStreamWaitEvent: (stream: usize) => trace("hold back", stream);
    cuStreamSynchronize: (stream: usize) => trace("wait for", stream);
    cuStreamDestroy_v2: (stream: usize) => trace("destroy", stream);
    cuMemAllocHost_v2: (start: &mut *mut u8, bytes: usize) => give(start, vec![0; bytes].leak().as_mut_ptr());
    cuStreamCreateWithPriority: (stream: &mut usize) => give(stream, 20);
    cuDevicePrimaryCtxRetain, cuCtxGetCurrent, cuMemPoolCreate, cuMemAlloc_v2,
    cuLibraryLoadData, cuModuleGetFunction, cuEventCreate: (handle: &mut usize) => give(handle, 1 << 20);
    cuDevicePrimaryCtxRelease_v2, cuCtxSetCurrent, cuMemPoolSetAttribute, cuMemPoolDestroy,
    cuMemFreeHost, cuMemFree_v2, cuMemcpyHtoDAsync_v2, cuMemcpyDtoHAsync_v2, cuLibraryUnload, cuFuncSetAttribute,
    cuTensorMapEncodeTiled, cuEventQuery, cuEventSynchronize, cuEventElapsedTime, cuEventDestroy_v2,
    cuUserObjectCreate, cuGraphRetainUserObject, cuLaunchKernel: () => status();
}
