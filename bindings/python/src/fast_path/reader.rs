//! The quickest way to learn where an array of each library lies, and which stream is current.

use std::ffi::{c_int, c_void};
use std::ptr::null_mut;

use ferrokern::dynamic::Description;
use pyo3::exceptions::PyBufferError;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyCapsule};
use pyo3::{ffi, intern};

use crate::dlpack::{self, DlTensor, Location};

type Describe = unsafe extern "C" fn(object: *mut ffi::PyObject, tensor: *mut DlTensor) -> c_int;
type CurrentStream = unsafe extern "C" fn(kind: i32, index: i32, stream: *mut *mut c_void) -> c_int;

/// `DLPackExchangeAPI`. Its functions return 0, or set a Python exception.
#[repr(C)]
struct Table {
    version: [u32; 2],
    older: *const c_void,
    unused: [*const c_void; 3],
    describe: Option<Describe>,
    current_stream: CurrentStream,
}

pub enum Reader {
    /// From version 2.10 on, which has DLPack's table of C functions.
    Torch {
        describe: Describe,
        current_stream: CurrentStream,
        is_grad_enabled: Py<PyAny>,
        increment_versions: Py<PyAny>,
    },
    /// Functions from an array to its capsule, and from a GPU's index to its current stream.
    Cupy { export: Py<PyAny>, current_stream: Py<PyAny> },
}

impl Reader {
    pub fn of_torch(
        table: &Bound<'_, PyCapsule>,
        is_grad_enabled: Py<PyAny>,
        increment_versions: Py<PyAny>,
    ) -> PyResult<Self> {
        let table = table.pointer_checked(Some(c"dlpack_exchange_api"))?.cast::<Table>().as_ptr();
        // SAFETY: every table starts with its version, and lives as long as the process.
        match unsafe { ((*table).version[0] == 1).then(|| &*table) } {
            Some(&Table { describe: Some(describe), current_stream, .. }) => {
                Ok(Self::Torch { describe, current_stream, is_grad_enabled, increment_versions })
            }
            _ => Err(PyBufferError::new_err("this table of DLPack is not known")),
        }
    }

    /// Whether the array means no more than its memory holds.
    pub fn is_plain(&self, array: &Bound<'_, PyAny>) -> bool {
        let (Self::Torch { is_grad_enabled, .. }, py) = (self, array.py()) else { return true };
        let is_false =
            |flag: PyResult<Bound<PyAny>>| flag.is_ok_and(|flag| flag.is(PyBool::new(py, false)));
        (is_false(array.getattr(intern!(py, "requires_grad")))
            || is_false(is_grad_enabled.bind(py).call0()))
            && is_false(array.call_method0(intern!(py, "is_neg")))
    }

    /// Whether a complex array may stand for the conjugate of what its memory holds.
    pub fn may_be_conjugated(&self, array: &Bound<'_, PyAny>) -> bool {
        let flag = || array.call_method0(intern!(array.py(), "is_conj"))?.is_truthy();
        matches!(self, Self::Torch { .. }) && flag().unwrap_or(true)
    }

    /// Tells the library that the array is about to change.
    pub fn note_write(&self, array: &Bound<'_, PyAny>) -> PyResult<()> {
        let Self::Torch { increment_versions, .. } = self else { return Ok(()) };
        increment_versions.bind(array.py()).call1(((array,),)).map(drop)
    }

    /// The size of the array that it is a view of, and keeps alive.
    pub fn base_bytes(&self, array: &Bound<'_, PyAny>) -> PyResult<usize> {
        let py = array.py();
        let base = array.getattr(match self {
            Self::Torch { .. } => intern!(py, "_base"),
            Self::Cupy { .. } => intern!(py, "base"),
        })?;
        if base.is_none() { Ok(0) } else { base.getattr(intern!(py, "nbytes"))?.extract() }
    }

    /// # Safety
    /// It must be an array of this library.
    pub unsafe fn describe(&self, array: &Bound<'_, PyAny>) -> PyResult<(Description, Location)> {
        let mut tensor = DlTensor::default();
        // SAFETY: the caller's contract. The shape is copied before any Python runs again.
        unsafe {
            match self {
                Self::Torch { describe, .. } if describe(array.as_ptr(), &mut tensor) == 0 => {
                    tensor.describe()
                }
                Self::Torch { .. } => Err(PyErr::fetch(array.py())),
                Self::Cupy { export, .. } => {
                    dlpack::contents(&export.bind(array.py()).call1((array,))?)?.0.describe()
                }
            }
        }
    }

    pub fn current_stream(&self, py: Python<'_>, gpu: i32) -> PyResult<usize> {
        let mut stream = null_mut();
        match self {
            Self::Torch { current_stream, .. } => {
                // SAFETY: it writes one handle.
                match unsafe { current_stream(dlpack::CUDA, gpu, &mut stream) } {
                    0 => Ok(stream as usize),
                    _ => Err(PyErr::fetch(py)),
                }
            }
            Self::Cupy { current_stream, .. } => {
                current_stream.bind(py).call1((gpu,))?.getattr(intern!(py, "ptr"))?.extract()
            }
        }
    }
}
