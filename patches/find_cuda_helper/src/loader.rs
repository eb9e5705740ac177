//! The driver's functions, each of which calls its namesake in `libcuda.so.1` and returns its status as it is.
//!
//! This is no module of the crate. `include_cuda` compiles it.

use std::ffi::{c_char, c_int, c_void};
use std::sync::atomic::{AtomicPtr, Ordering};

const RTLD_NOW: c_int = 2;
const CUDA_ERROR_NO_DEVICE: u32 = 100;
const CUDA_ERROR_NOT_FOUND: u32 = 500;

extern "C" {
    fn dlopen(name: *const c_char, flags: c_int) -> *mut c_void;
    fn dlsym(library: *mut c_void, name: *const c_char) -> *mut c_void;
}

/// The function of this name, which is `known` after the first call, or else the status to fail with.
unsafe fn find(known: &AtomicPtr<c_void>, name: &str) -> Result<*mut c_void, u32> {
    let mut function = known.load(Ordering::Acquire);
    if function.is_null() {
        let library = dlopen(c"libcuda.so.1".as_ptr(), RTLD_NOW);
        if library.is_null() {
            return Err(CUDA_ERROR_NO_DEVICE);
        }
        function = dlsym(library, name.as_ptr().cast());
        known.store(function, Ordering::Release);
    }
    if function.is_null() { Err(CUDA_ERROR_NOT_FOUND) } else { Ok(function) }
}

macro_rules! forward {
    // cust panics if it cannot print an error.
    (pub fn cuGetErrorString($error:ident: $code:ty, $text:ident: $place:ty) -> CUresult;) => {
        forward!(cuGetErrorString($error: u32, $text: $place) or |_| {
            *$text = c"no NVIDIA driver was found".as_ptr();
            0
        });
    };
    (pub fn $name:ident($($argument:ident: $type:ty),* $(,)?) -> CUresult;) => {
        forward!($name($($argument: $type),*) or |status| status);
    };
    ($name:ident($($argument:ident: $type:ty),*) or $fail:expr) => {
        #[no_mangle]
        unsafe extern "C" fn $name($($argument: $type),*) -> u32 {
            static KNOWN: std::sync::atomic::AtomicPtr<std::ffi::c_void> =
                std::sync::atomic::AtomicPtr::new(std::ptr::null_mut());
            crate::find(&KNOWN, concat!(stringify!($name), "\0")).map_or_else($fail, |function| {
                std::mem::transmute::<_, unsafe extern "C" fn($($type),*) -> u32>(function)($($argument),*)
            })
        }
    };
}

mod forwards;
