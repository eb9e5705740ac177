//! The kernels that the driver has compiled for a GPU. Every method needs its context.

use std::collections::HashMap;
use std::ffi::{CStr, CString, c_void};
use std::ptr::null_mut;
use std::sync::{Arc, Mutex};

use ferrokern_kernels::arch::Target;
use foldhash::fast::FixedState;

use super::driver::{self, BesideCaptures, cuLibraryGetModule, cuLibraryLoadData, cuLibraryUnload};
use super::launch::KernelId;
use super::status::Status;
use super::{Card, lock, ptx};
use crate::{Error, ErrorKind, Result};

const LOG_BYTES: usize = 4096;

pub struct Kernels {
    /// The most shared memory that a block may ask for.
    shared_bytes: u32,
    has_clusters: bool,
    compiled: Mutex<HashMap<Key, Compiled, FixedState>>,
}

/// A kernel's name, and where its module lies if that is a user's.
type Key = (&'static str, Option<*const str>);

struct Compiled {
    /// All kernels of a user's module share one.
    library: Arc<Library>,
    function: driver::CUfunction,
}

impl Kernels {
    pub fn new(card: &Card) -> Self {
        let has_clusters = Target::Sm90.runs_on(card.architecture);
        Self { shared_bytes: card.shared_bytes, has_clusters, compiled: Mutex::default() }
    }

    pub fn has(&self, (name, module): KernelId) -> bool {
        lock(&self.compiled).contains_key(&(name, module.map(std::ptr::from_ref)))
    }

    /// The kernel of this name, in a user's `module` or else in the packs. It is compiled at its first use, and
    /// other threads go on meanwhile.
    pub fn function(&self, (name, module): KernelId) -> Result<driver::CUfunction> {
        let key = (name, module.map(std::ptr::from_ref));
        if let Some(known) = lock(&self.compiled).get(&key) {
            return Ok(known.function);
        }
        let _relaxed = BesideCaptures::new();
        let sibling = (lock(&self.compiled).iter())
            .find(|((_, own), _)| own.is_some() && *own == key.1)
            .map(|(_, known)| Arc::clone(&known.library));
        let library = sibling.map_or_else(|| compile(name, module).map(Arc::new), Ok)?;
        let function = self.find(name, &library)?;
        Ok(lock(&self.compiled).entry(key).or_insert(Compiled { library, function }).function)
    }

    /// # Safety
    /// No kernel may be running, or be launched later.
    pub unsafe fn unload(&mut self) {
        lock(&self.compiled).clear();
    }

    fn find(&self, name: &str, library: &Library) -> Result<driver::CUfunction> {
        let (mut function, symbol) = (null_mut(), CString::new(name).unwrap_or_default());
        let most_shared = driver::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
        // SAFETY: the handles are live, and the name ends in a zero.
        unsafe {
            driver::cuModuleGetFunction(&mut function, library.module, symbol.as_ptr())
                .doing(format_args!("find {name}"))?;
            driver::cuFuncSetAttribute(function, most_shared, self.shared_bytes as i32)
                .doing(format_args!("give {name} its shared memory"))?;
            if self.has_clusters {
                driver::cuFuncSetAttribute(
                    function,
                    driver::CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED,
                    1,
                )
                .doing(format_args!("allow {name} large clusters"))?;
            }
        }
        Ok(function)
    }
}

/// The driver compiles libraries side by side, but modules only one at a time.
struct Library {
    handle: driver::CUlibrary,
    module: driver::CUmodule,
}

// SAFETY: the driver is thread-safe.
unsafe impl Send for Library {}
// SAFETY: as above.
unsafe impl Sync for Library {}

impl Drop for Library {
    fn drop(&mut self) {
        // SAFETY: one whose function was handed out is dropped only by `Kernels::unload`.
        unsafe { cuLibraryUnload(self.handle) };
    }
}

fn compile(name: &str, module: Option<&str>) -> Result<Library> {
    let source = match module {
        Some(text) => {
            CString::new(text).map_err(|_| Error::invalid(name, "its PTX holds a zero byte"))?
        }
        None => ptx::unpack(name).ok_or_else(|| {
            Error::new(ErrorKind::Device, format!("no PTX for {name}: run `cargo xtask build-ptx`"))
        })?,
    };
    load(name, &source).map_err(|error| match compile_log(&source) {
        log if log.is_empty() => error,
        log => error.followed_by(format_args!("The driver's compiler says: {log}")),
    })
}

fn load(name: &str, source: &CStr) -> Result<Library> {
    let (mut handle, code) = (null_mut(), source.as_ptr().cast());
    let (no_options, no_values) = (null_mut(), null_mut());
    // SAFETY: the driver copies the source, which ends in a zero.
    unsafe {
        cuLibraryLoadData(&mut handle, code, no_options, no_values, 0, no_options, no_values, 0)
            .doing(format_args!("compile {name}"))?;
        let mut library = Library { handle, module: null_mut() };
        cuLibraryGetModule(&mut library.module, handle).doing(format_args!("compile {name}"))?;
        Ok(library)
    }
}

/// Compiles `source` again for the errors. A library would keep the log's buffer for later contexts.
fn compile_log(source: &CStr) -> String {
    let (mut log, mut module) = (vec![0u8; LOG_BYTES], null_mut());
    let mut options = [driver::CU_JIT_ERROR_LOG_BUFFER, driver::CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES];
    let mut values = [log.as_mut_ptr().cast(), (LOG_BYTES - 1) as *mut c_void];
    // SAFETY: the source ends in a zero, the log has that size, and the module is never used.
    unsafe {
        let (code, options) = (source.as_ptr().cast(), options.as_mut_ptr());
        if driver::cuModuleLoadDataEx(&mut module, code, 2, options, values.as_mut_ptr())
            == Status::SUCCESS
        {
            driver::cuModuleUnload(module);
        }
    }
    CStr::from_bytes_until_nul(&log).unwrap_or_default().to_string_lossy().trim().to_owned()
}
