//! DLPack's capsules.
//!
//! A capsule is never marked as used here. Its producer then frees the tensor when the capsule goes, so
//! holding the capsule is what keeps an array alive.

use std::borrow::Cow;
use std::ffi::{CStr, c_void};
use std::ptr::null_mut;

use ferrokern::dynamic::{Description, Dtype, DynArray, Kind, NumpyType, raw};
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

const PLAIN: &CStr = c"dltensor";
const VERSIONED: &CStr = c"dltensor_versioned";
const READ_ONLY: u64 = 1;

/// DLPack's code for each kind of number.
const KINDS: [(Kind, u8); 6] = [
    (Kind::Float, 2),
    (Kind::Signed, 0),
    (Kind::Bfloat, 4),
    (Kind::Unsigned, 1),
    (Kind::Bool, 6),
    (Kind::Complex, 5),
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

/// The array in a capsule, which must be at `location`. Its memory lives as long as the capsule.
pub fn import(
    capsule: &Bound<'_, PyAny>,
    location: Location,
    is_output: bool,
) -> PyResult<Description> {
    let (tensor, flags) = contents(capsule)?;
    if is_output && flags & READ_ONLY != 0 {
        return Err(PyValueError::new_err("the output is read-only"));
    }
    // SAFETY: the producer of a capsule has filled its tensor in.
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
    /// Its producer must have filled it in.
    pub unsafe fn describe(&self) -> PyResult<(Description, Location)> {
        let [kind, index] = self.device;
        let location = (if kind == CUDA_MANAGED { CUDA } else { kind }, index);
        let dtype = self.dtype().ok_or_else(|| {
            PyTypeError::new_err(
                "an array on a device must hold float64, float32, float16, bfloat16, int64, int32, \
                 int8, uint8, complex64 or complex128",
            )
        })?;
        // SAFETY: the shape, and the strides if there are any, have an entry for each axis.
        unsafe {
            let axes = |axes: *const i64| {
                (self.rank > 0 && !axes.is_null())
                    .then(|| std::slice::from_raw_parts(axes, self.rank as usize))
            };
            // CuPy 14 divides a negative stride in bytes as if it were unsigned. This undoes that, and
            // changes no stride that fits the address space.
            let shift = dtype.size().ilog2();
            let mend = |stride: &i64| stride << shift >> shift;
            let strides = axes(self.strides).map(|given| {
                match given.iter().all(|stride| mend(stride) == *stride) {
                    true => Cow::Borrowed(given),
                    false => given.iter().map(mend).collect(),
                }
            });
            let address = self.data as u64 + self.byte_offset;
            Description::new(
                address,
                dtype,
                axes(self.shape).unwrap_or_default(),
                strides.as_deref(),
            )
            .map(|tensor| (tensor, location))
            .map_err(raise)
        }
    }

    fn dtype(&self) -> Option<Dtype> {
        let is_plain = self.lanes == 1 && self.bits.is_multiple_of(8);
        let (kind, _) = KINDS.into_iter().find(|&(_, code)| code == self.kind && is_plain)?;
        NumpyType { kind, bytes: usize::from(self.bits / 8) }.dtype()
    }
}

/// What a capsule of ours points at.
#[repr(C)]
struct Exported {
    managed: Managed,
    /// The shape, then the strides.
    axes: Vec<i64>,
    array: DynArray,
}

/// A capsule that keeps `array` alive.
pub fn export(
    py: Python<'_>,
    array: DynArray,
    (kind, index): Location,
) -> PyResult<Bound<'_, PyAny>> {
    /// # Safety
    /// Only the consumer of the capsule may call it, once.
    unsafe extern "C" fn delete(managed: *mut Managed) {
        // SAFETY: it is the first field of what was boxed below, and its consumer deletes it once.
        let exported = unsafe { Box::from_raw(managed.cast::<Exported>()) };
        // The consumer may still have work on it, in any stream.
        if raw::synchronize_all_streams(exported.array.device()).is_err() {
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
    let strides = array.strides().iter().map(|&stride| stride as i64);
    let axes: Vec<i64> = shape.iter().map(|&extent| extent as i64).chain(strides).collect();
    let code = KINDS.into_iter().find(|&(kind, _)| kind == NumpyType::from(dtype).kind);
    let tensor = DlTensor {
        data: array.address() as *mut c_void,
        device: [kind, index],
        rank: shape.len() as i32,
        kind: code.map_or(u8::MAX, |(_, code)| code),
        bits: (8 * dtype.size()) as u8,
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
