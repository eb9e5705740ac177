//! DLPack's capsules.
//!
//! A capsule is never marked as used here. Its producer then frees the tensor when the capsule goes, so
//! holding the capsule is what keeps an array alive.

use std::ffi::{CStr, c_void};
use std::ptr::null_mut;
use std::sync::Arc;

use ferrokern::internals;
use ferrokern_dynamic::{Dtype, Owned, Tensor};
use pyo3::exceptions::{PyBufferError, PyTypeError, PyValueError};
use pyo3::ffi;
use pyo3::prelude::*;

use crate::error::raise;

/// The kind of a device, and its index.
pub type Location = (i32, i32);

pub const CUDA: i32 = 2;
/// `kDLExtDev`, which is for trying out devices.
pub const SIMULATOR: i32 = 12;
const CUDA_MANAGED: i32 = 13;

/// CUDA also calls it 0.
pub const DEFAULT_STREAM: usize = 1;

const PLAIN: &CStr = c"dltensor";
const VERSIONED: &CStr = c"dltensor_versioned";
const READ_ONLY: u64 = 1;

/// Each type, with NumPy's name and DLPack's code for its kind.
const DTYPES: [(Dtype, &str, u8); 8] = [
    (Dtype::F32, "float32", 2),
    (Dtype::F64, "float64", 2),
    (Dtype::F16, "float16", 2),
    (Dtype::Bf16, "bfloat16", 4),
    (Dtype::I32, "int32", 0),
    (Dtype::I64, "int64", 0),
    (Dtype::I8, "int8", 0),
    (Dtype::U8, "uint8", 1),
];

#[derive(Default)]
#[repr(C)]
pub struct DlTensor {
    data: *mut c_void,
    device: [i32; 2],
    rank: i32,
    kind: u8,
    bits: u8,
    lanes: u16,
    shape: *const i64,
    strides: *const i64,
    byte_offset: u64,
}

#[repr(C)]
struct Managed {
    tensor: DlTensor,
    context: *mut c_void,
    deleter: unsafe extern "C" fn(*mut Self),
}

#[repr(C)]
struct Versioned {
    version: [u32; 2],
    context: *mut c_void,
    deleter: *const c_void,
    flags: u64,
    tensor: DlTensor,
}

pub fn dtype_named(name: &str) -> PyResult<Dtype> {
    let found = DTYPES.iter().find(|entry| entry.1 == name).map(|entry| entry.0);
    found.ok_or_else(|| PyTypeError::new_err(format!("there is no kernel for {name}")))
}

fn entry(dtype: Dtype) -> (Dtype, &'static str, u8) {
    DTYPES.into_iter().find(|entry| entry.0 == dtype).unwrap_or(DTYPES[0])
}

pub fn name_of(dtype: Dtype) -> &'static str {
    entry(dtype).1
}

/// The array in a capsule, which must be at `location`.
///
/// # Safety
/// The capsule must be held for as long as the result is in use.
pub unsafe fn import(
    capsule: &Bound<'_, PyAny>,
    location: Location,
    is_output: bool,
) -> PyResult<Tensor> {
    let (tensor, flags) = contents(capsule)?;
    if is_output && flags & READ_ONLY != 0 {
        return Err(PyValueError::new_err("the output is read-only"));
    }
    // SAFETY: the memory lives as long as the capsule.
    match unsafe { tensor.describe() }? {
        (tensor, found) if found == location => Ok(tensor),
        _ => Err(PyValueError::new_err("the arrays belong to different devices")),
    }
}

/// The tensor in a capsule, and its flags.
pub fn contents<'a>(capsule: &'a Bound<'_, PyAny>) -> PyResult<(&'a DlTensor, u64)> {
    // SAFETY: a capsule of either name points at a live struct of that kind.
    Ok(unsafe {
        let pointer = |name: &CStr| {
            let is_valid = ffi::PyCapsule_IsValid(capsule.as_ptr(), name.as_ptr()) != 0;
            is_valid.then(|| ffi::PyCapsule_GetPointer(capsule.as_ptr(), name.as_ptr()))
        };
        match (pointer(PLAIN), pointer(VERSIONED).map(<*mut _>::cast::<Versioned>)) {
            (Some(managed), _) => (&*managed.cast::<DlTensor>(), 0),
            (_, Some(managed)) if (*managed).version[0] == 1 => {
                (&(*managed).tensor, (*managed).flags)
            }
            _ => return Err(PyBufferError::new_err("expected an unused capsule of DLPack 0 or 1")),
        }
    })
}

impl DlTensor {
    /// # Safety
    /// Its producer must have filled it in, and must keep its memory for as long as the result is in use.
    pub unsafe fn describe(&self) -> PyResult<(Tensor, Location)> {
        let [kind, index] = self.device;
        let location = (if kind == CUDA_MANAGED { CUDA } else { kind }, index);
        let fits = |(dtype, _, kind): &(Dtype, _, u8)| {
            (*kind, 8 * dtype.size(), 1) == (self.kind, self.bits.into(), self.lanes)
        };
        let (dtype, ..) = DTYPES.into_iter().find(fits).ok_or_else(|| {
        PyTypeError::new_err("an array on a device must hold float64, float32, float16, bfloat16, int64, int32, int8 or uint8")
    })?;
        // SAFETY: the shape, and the strides if there are any, have an entry for each axis.
        unsafe {
            let axes = |axes: *const i64| {
                (self.rank > 0 && !axes.is_null())
                    .then(|| std::slice::from_raw_parts(axes, self.rank as usize))
            };
            // CuPy 14 divides a negative stride in bytes as if it were unsigned. This undoes that, and
            // changes no stride that fits the address space.
            let size = dtype.size() as i64;
            let strides: Option<Vec<i64>> = axes(self.strides).map(|strides| {
                strides.iter().map(|stride| stride.wrapping_mul(size) / size).collect()
            });
            let address = self.data as u64 + self.byte_offset;
            Tensor::new(address, dtype, axes(self.shape).unwrap_or_default(), strides.as_deref())
                .map(|tensor| (tensor, location))
                .map_err(raise)
        }
    }
}

/// What a capsule of ours points at.
#[repr(C)]
struct Exported {
    managed: Managed,
    /// The shape, then the strides.
    axes: Vec<i64>,
    array: Arc<Owned>,
}

/// A capsule that keeps `array` alive.
pub fn export(
    py: Python<'_>,
    array: Arc<Owned>,
    (kind, index): Location,
) -> PyResult<Bound<'_, PyAny>> {
    /// # Safety
    /// Only the consumer of the capsule may call it, once.
    unsafe extern "C" fn delete(managed: *mut Managed) {
        // SAFETY: it is the first field of what was boxed below, and its consumer deletes it once.
        let exported = unsafe { Box::from_raw(managed.cast::<Exported>()) };
        // The consumer may still have work on it, in any stream.
        if internals::synchronize_all_streams(exported.array.device()).is_err() {
            std::mem::forget(exported);
        }
    }

    /// # Safety
    /// Only Python may call it, as the capsule goes.
    unsafe extern "C" fn delete_unless_used(capsule: *mut ffi::PyObject) {
        // SAFETY: a consumer that takes the tensor over renames the capsule.
        unsafe {
            if ffi::PyCapsule_IsValid(capsule, PLAIN.as_ptr()) != 0 {
                drop(Box::<Exported>::from_raw(
                    ffi::PyCapsule_GetPointer(capsule, PLAIN.as_ptr()).cast(),
                ));
            }
        }
    }

    let (shape, dtype) = (array.shape(), array.dtype());
    let strides = (0..shape.len()).map(|axis| shape[axis + 1..].iter().product());
    let axes: Vec<i64> = shape.iter().copied().chain(strides).map(|len| len as i64).collect();
    let tensor = DlTensor {
        data: array.address() as *mut c_void,
        device: [kind, index],
        rank: shape.len() as i32,
        kind: entry(dtype).2,
        bits: 8 * dtype.size() as u8,
        lanes: 1,
        shape: axes.as_ptr(),
        strides: axes[shape.len()..].as_ptr(),
        byte_offset: 0,
    };
    let exported = Box::new(Exported {
        managed: Managed { tensor, context: null_mut(), deleter: delete },
        axes,
        array,
    });
    // SAFETY: the name is static, and the destructor suits the pointer.
    unsafe {
        let capsule = ffi::PyCapsule_New(
            Box::into_raw(exported).cast(),
            PLAIN.as_ptr(),
            Some(delete_unless_used),
        );
        Bound::from_owned_ptr_or_err(py, capsule)
    }
}
