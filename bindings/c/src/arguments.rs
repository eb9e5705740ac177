//! Arrays as C describes them, and checks of pointers and codes.

use std::ffi::{c_int, c_void};

use ferrokern::Device;
use ferrokern::dynamic::{Description, Dtype, DynArray, Section};

use crate::status::{Failure, Result};

/// An element type.
pub type ferrokern_dtype = c_int;

/// `double`.
pub const FERROKERN_F64: ferrokern_dtype = 0;
/// `float`.
pub const FERROKERN_F32: ferrokern_dtype = 1;
/// IEEE half precision.
pub const FERROKERN_F16: ferrokern_dtype = 2;
/// bfloat16.
pub const FERROKERN_BF16: ferrokern_dtype = 3;
/// `int64_t`.
pub const FERROKERN_I64: ferrokern_dtype = 4;
/// `int32_t`.
pub const FERROKERN_I32: ferrokern_dtype = 5;
/// `int8_t`.
pub const FERROKERN_I8: ferrokern_dtype = 6;
/// `uint8_t`.
pub const FERROKERN_U8: ferrokern_dtype = 7;
/// `float _Complex`.
pub const FERROKERN_C64: ferrokern_dtype = 8;
/// `double _Complex`, aligned to 16 bytes.
pub const FERROKERN_C128: ferrokern_dtype = 9;

/// The most axes that an array has.
pub const FERROKERN_MAX_RANK: usize = 8;

/// An array on a device. Leading axes are the batch.
#[repr(C)]
pub struct ferrokern_array {
    /// The device address of the first element.
    pub data: *mut c_void,
    /// The type of the elements.
    pub dtype: ferrokern_dtype,
    /// How many axes there are.
    pub rank: c_int,
    /// The length of each axis.
    pub shape: [i64; FERROKERN_MAX_RANK],
    /// The distance between neighbours along each axis, in elements. It may be negative, or zero in an input.
    pub strides: [i64; FERROKERN_MAX_RANK],
}

/// Describes a dense row-major array. If `rank` or `shape` is bad, calls refuse the result.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ferrokern_dense(
    data: *mut c_void,
    dtype: ferrokern_dtype,
    rank: c_int,
    shape: *const i64,
) -> ferrokern_array {
    let mut array = ferrokern_array { data, dtype, rank, shape: [-1; _], strides: [0; _] };
    let shape = usize::try_from(rank)
        .ok()
        .filter(|&rank| rank <= FERROKERN_MAX_RANK)
        .map(|rank| unsafe { slice("shape", shape, rank) });
    let mut stride = 1i64;
    for (axis, &extent) in shape.and_then(Result::ok).unwrap_or_default().iter().enumerate().rev() {
        (array.shape[axis], array.strides[axis]) = (extent, stride);
        stride = stride.saturating_mul(extent);
    }
    array
}

pub(crate) fn dtype(code: ferrokern_dtype) -> Result<Dtype> {
    use Dtype::*;
    let index = usize::try_from(code).ok();
    (index.and_then(|index| [F64, F32, F16, Bf16, I64, I32, I8, U8, C64, C128].get(index).copied()))
        .ok_or_else(|| unknown("type", code))
}

/// The operation that has this code in the table.
pub(crate) fn coded<Op: Section>(what: &str, code: c_int) -> Result<Op> {
    Op::find(|entry| entry.code == code).ok_or_else(|| unknown(what, code))
}

pub(crate) fn unknown(what: &str, code: c_int) -> Failure {
    Failure::invalid(format_args!("{code} is not the code of any {what}"))
}

fn null(name: &str) -> Failure {
    Failure::invalid(format_args!("`{name}` is null"))
}

pub(crate) unsafe fn given<'a, T>(name: &str, pointer: *const T) -> Result<&'a T> {
    unsafe { pointer.as_ref() }.ok_or_else(|| null(name))
}

/// Fails for a null pointer, or for more than could exist. Without elements any pointer will do.
pub(crate) fn check_slice<T>(name: &str, pointer: *const T, len: usize) -> Result<()> {
    match len {
        0 => Ok(()),
        _ if pointer.is_null() => Err(null(name)),
        _ if len > isize::MAX as usize / size_of::<T>() => {
            Err(Failure::invalid(format_args!("`{name}` cannot have {len} elements")))
        }
        _ => Ok(()),
    }
}

pub(crate) unsafe fn slice<'a, T>(name: &str, pointer: *const T, len: usize) -> Result<&'a [T]> {
    check_slice(name, pointer, len)?;
    Ok(if len == 0 { &[] } else { unsafe { std::slice::from_raw_parts(pointer, len) } })
}

pub(crate) unsafe fn slice_mut<'a, T>(
    name: &str,
    pointer: *mut T,
    len: usize,
) -> Result<&'a mut [T]> {
    check_slice(name, pointer, len)?;
    Ok(if len == 0 { &mut [] } else { unsafe { std::slice::from_raw_parts_mut(pointer, len) } })
}

/// An argument's name, and the array that it points at.
pub(crate) type Named = (&'static str, *const ferrokern_array);

pub(crate) unsafe fn borrow(device: &Device, (name, array): Named) -> Result<DynArray> {
    let array = unsafe { given(name, array) }?;
    let shape = usize::try_from(array.rank).ok().and_then(|rank| array.shape.get(..rank));
    let shape = shape.ok_or_else(|| {
        Failure::invalid(format_args!("`{name}` has rank {}, not 0 to 8", array.rank))
    })?;
    let description =
        Description::new(array.data as u64, dtype(array.dtype)?, shape, Some(&array.strides))?;
    Ok(unsafe { DynArray::borrowing(device, description) })
}

/// Hands what `create` makes to the caller, who gets null if it fails.
pub(crate) unsafe fn hand_over<T>(
    name: &str,
    target: *mut *mut T,
    create: impl FnOnce() -> Result<T>,
) -> Result<()> {
    check_slice(name, target, 1)?;
    unsafe { target.write(std::ptr::null_mut()) };
    unsafe { target.write(Box::into_raw(Box::new(create()?))) };
    Ok(())
}

/// Drops what was handed over. Null is ignored.
pub(crate) unsafe fn take_back<T>(handle: *mut T) {
    if !handle.is_null() {
        _ = crate::status::contained(|| {
            drop(unsafe { Box::from_raw(handle) });
            Ok(())
        });
    }
}

/// An option for which 0 stands for the default.
pub(crate) fn unless_zero<T: Default + PartialEq>(value: T) -> Option<T> {
    (value != T::default()).then_some(value)
}
