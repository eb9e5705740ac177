//! The kernels that the driver has compiled for a GPU. Every method needs its context.

use std::collections::HashMap;
use std::ffi::{CStr, CString, c_void};
use std::ptr::null_mut;
use std::sync::Mutex;

use cust::sys;
use foldhash::fast::FixedState;

use super::driver::{Status, cuLibraryGetModule, cuLibraryLoadData, cuLibraryUnload};
use super::{lock, ptx};
use crate::{Error, ErrorKind, Result};

const LOG_BYTES: usize = 4096;

pub struct Kernels {
    /// The most shared memory that a block may ask for.
    shared_bytes: u32,
    compiled: Mutex<HashMap<&'static str, Compiled, FixedState>>,
}

/// The driver compiles libraries side by side, but modules only one at a time.
struct Compiled {
    _library: Library,
    function: sys::CUfunction,
}

impl Kernels {
    pub fn new(shared_bytes: u32) -> Self {
        Self { shared_bytes, compiled: Mutex::default() }
    }

    pub fn has(&self, name: &str) -> bool {
        lock(&self.compiled).contains_key(name)
    }

    /// The kernel of this name, which is compiled at its first use. Other threads go on meanwhile.
    pub fn function(&self, name: &'static str) -> Result<sys::CUfunction> {
        if let Some(known) = lock(&self.compiled).get(name) {
            return Ok(known.function);
        }
        let compiled = self.compile(name)?;
        Ok(lock(&self.compiled).entry(name).or_insert(compiled).function)
    }

    /// # Safety
    /// No kernel may be running, or be launched later.
    pub unsafe fn unload(&mut self) {
        lock(&self.compiled).clear();
    }

    fn compile(&self, name: &str) -> Result<Compiled> {
        let stale = || {
            Error::new(ErrorKind::Device, format!("no PTX for {name}: run `cargo xtask build-ptx`"))
        };
        let (source, symbol) = ptx::unpack(name).zip(CString::new(name).ok()).ok_or_else(stale)?;
        let (library, module) =
            load(name, &source).map_err(|error| match compile_log(&source) {
                log if log.is_empty() => error,
                log => error.followed_by(format_args!("The driver's compiler says: {log}")),
            })?;
        let mut function = null_mut();
        let most_shared =
            sys::CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
        // SAFETY: the handles are live, and the name ends in a zero.
        unsafe {
            sys::cuModuleGetFunction(&mut function, module, symbol.as_ptr())
                .doing(format_args!("find {name}"))?;
            sys::cuFuncSetAttribute(function, most_shared, self.shared_bytes as i32)
                .doing(format_args!("give {name} its shared memory"))?;
        }
        Ok(Compiled { _library: library, function })
    }
}

struct Library(*mut c_void);

impl Drop for Library {
    fn drop(&mut self) {
        // SAFETY: one whose function was handed out is dropped only by `Kernels::unload`.
        unsafe { cuLibraryUnload(self.0) };
    }
}

fn load(name: &str, source: &CStr) -> Result<(Library, sys::CUmodule)> {
    let (mut handle, mut module, code) = (null_mut(), null_mut(), source.as_ptr().cast());
    let (no_options, no_values) = (null_mut(), null_mut());
    // SAFETY: the driver copies the source, which ends in a zero.
    unsafe {
        cuLibraryLoadData(&mut handle, code, no_options, no_values, 0, no_options, no_values, 0)
            .doing(format_args!("compile {name}"))?;
        let library = Library(handle);
        cuLibraryGetModule(&mut module, handle).doing(format_args!("compile {name}"))?;
        Ok((library, module))
    }
}

/// Compiles `source` again for the errors. A library would keep the log's buffer for later contexts.
fn compile_log(source: &CStr) -> String {
    use sys::CUjit_option::*;
    let (mut log, mut module) = (vec![0u8; LOG_BYTES], null_mut());
    let mut options = [CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES];
    let mut values = [log.as_mut_ptr().cast(), (LOG_BYTES - 1) as *mut c_void];
    // SAFETY: the source ends in a zero, the log has that size, and the module is never used.
    unsafe {
        let (code, options) = (source.as_ptr().cast(), options.as_mut_ptr());
        if sys::cuModuleLoadDataEx(&mut module, code, 2, options, values.as_mut_ptr())
            == sys::CUresult::CUDA_SUCCESS
        {
            sys::cuModuleUnload(module);
        }
    }
    CStr::from_bytes_until_nul(&log).unwrap_or_default().to_string_lossy().trim().to_owned()
}
