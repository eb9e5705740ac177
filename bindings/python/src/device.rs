//! Devices, and arrays that Ferrokern owns.

use std::ffi::c_void;

use ferrokern::dynamic::{DynArray, raw};
use ferrokern::{DeviceChoice, ErrorKind};
use pyo3::buffer::PyBuffer;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use crate::dlpack::{self, Location};
use crate::error::raise;
use crate::gate::detached;
use crate::types::{dtype_named, name_of};

/// How many GPUs the driver sees: 0 if there is none.
#[pyfunction]
pub fn gpu_count(py: Python<'_>) -> PyResult<usize> {
    detached(py, || match ferrokern::Device::count() {
        Err(error) if matches!(error.kind(), ErrorKind::NoDriver | ErrorKind::NoDevice) => Ok(0),
        count => count,
    })
}

/// A GPU or the simulator.
#[pyclass(frozen, module = "ferrokern")]
pub struct Device {
    pub home: ferrokern::Device,
    /// As DLPack names it.
    #[pyo3(get)]
    pub location: Location,
}

impl Device {
    /// # Safety
    /// A stream must be a live one of this device, as DLPack numbers them.
    pub unsafe fn on(&self, stream: Option<usize>) -> ferrokern::Device {
        // SAFETY: the caller's contract. DLPack's numbers are CUDA's handles.
        stream.map_or_else(
            || self.home.clone(),
            |stream| unsafe { self.home.with_stream(stream as *mut c_void) },
        )
    }
}

#[pymethods]
impl Device {
    #[new]
    fn open(py: Python<'_>, choice: &str) -> PyResult<Self> {
        let choice: DeviceChoice = choice.parse().map_err(raise)?;
        let home = detached(py, || choice.open())?;
        let location = match choice {
            _ if home.info().is_simulator => (dlpack::SIMULATOR, 0),
            DeviceChoice::Gpu(index) => (dlpack::CUDA, index as i32),
            _ => (dlpack::CUDA, 0),
        };
        Ok(Self { home, location })
    }

    /// The card's name, or "simulator".
    #[getter]
    fn name(&self) -> &str {
        &self.home.info().name
    }

    /// The handle of its own stream. The simulator has none.
    #[getter]
    pub fn stream(&self) -> Option<usize> {
        self.home.raw_stream().map(|stream| stream as usize)
    }

    #[pyo3(name = "_synchronize")]
    fn synchronize(&self, py: Python<'_>) -> PyResult<()> {
        detached(py, || self.home.synchronize())
    }

    /// Raises if a stream of this device, as DLPack numbers it, is being captured.
    #[pyo3(name = "_require_no_capture")]
    fn require_no_capture(&self, stream: Option<usize>) -> PyResult<()> {
        // SAFETY: the package passes the current stream of an array's library.
        raw::require_no_capture(&unsafe { self.on(stream) }).map_err(raise)
    }

    fn __repr__(&self) -> String {
        format!("<ferrokern device {}: {}>", self.location.1, self.name())
    }
}

/// The elements of a `DeviceArray`.
#[pyclass(frozen, module = "ferrokern._native")]
pub struct OwnArray {
    pub array: DynArray,
    /// The device that holds it.
    #[pyo3(get)]
    device: Py<Device>,
}

#[pymethods]
impl OwnArray {
    /// A copy of the bytes of `source`, or else an array that holds whatever its memory held.
    #[new]
    #[pyo3(signature = (device, dtype, shape, source = None))]
    fn new(
        py: Python<'_>,
        device: Py<Device>,
        dtype: &str,
        shape: Vec<usize>,
        source: Option<PyBuffer<u8>>,
    ) -> PyResult<Self> {
        let (dtype, home) = (dtype_named(dtype)?, &device.get().home);
        // SAFETY: the buffer is held, and has these bytes.
        let bytes = source
            .as_ref()
            .map(|source| dense(source).map(|bytes| unsafe { &*bytes }))
            .transpose()?;
        let array = detached(py, || match bytes {
            Some(bytes) => DynArray::upload(home, dtype, &shape, bytes),
            None => DynArray::new(home, dtype, &shape),
        });
        Ok(Self { array: array?, device })
    }

    /// Some of its elements. The offset and the strides count elements.
    fn view(
        &self,
        py: Python<'_>,
        offset: i64,
        shape: Vec<i64>,
        strides: Vec<i64>,
    ) -> PyResult<Self> {
        let array = self.array.view(offset, &shape, &strides).map_err(raise)?;
        Ok(Self { array, device: self.device.clone_ref(py) })
    }

    fn download(&self, py: Python<'_>, target: PyBuffer<u8>) -> PyResult<()> {
        if target.readonly() {
            return Err(PyValueError::new_err("the output is read-only"));
        }
        // SAFETY: the buffer is held, is writable, and has these bytes.
        let bytes = unsafe { &mut *dense(&target)? };
        detached(py, || self.array.download_into(bytes))
    }

    /// The length of each axis.
    #[getter]
    fn shape<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, self.array.shape())
    }

    /// The distance between neighbours along each axis, in elements.
    #[getter]
    fn strides(&self) -> Vec<isize> {
        self.array.strides().to_vec()
    }

    /// NumPy's name for the type of the elements.
    #[getter]
    fn dtype(&self) -> String {
        name_of(self.array.dtype())
    }

    /// A capsule with no version, which every consumer reads, for work on DLPack's `stream`.
    fn export<'py>(&self, py: Python<'py>, stream: Option<isize>) -> PyResult<Bound<'py, PyAny>> {
        let device = self.device.get();
        // A negative stream asks for no ordering.
        if let Ok(stream) = usize::try_from(stream.unwrap_or(0)) {
            // SAFETY: DLPack's contract.
            raw::follow(&unsafe { device.on(Some(stream)) }, &device.home).map_err(raise)?;
        }
        dlpack::export(py, self.array.clone(), device.location)
    }
}

fn dense(buffer: &PyBuffer<u8>) -> PyResult<*mut [u8]> {
    if !buffer.is_c_contiguous() {
        return Err(PyValueError::new_err("the buffer is not contiguous"));
    }
    let start =
        if buffer.len_bytes() == 0 { std::ptr::dangling_mut() } else { buffer.buf_ptr().cast() };
    Ok(std::ptr::slice_from_raw_parts_mut(start, buffer.len_bytes()))
}
