//! Two older ctypes interfaces on host arrays, under their own names. `FERROKERN_DEVICE` picks the device.

mod instance;
mod matrices;

use std::ffi::{c_int, c_void};
use std::io::Write;
use std::sync::OnceLock;

use ferrokern::dynamic::{Dtype, DynArray};
use ferrokern::{Device, DeviceChoice};

use crate::arguments::{slice, slice_mut};
use crate::status::{FERROKERN_OK, Failure, Result, contained, ferrokern_status};

fn device() -> Result<&'static Device> {
    static DEVICE: OnceLock<ferrokern::Result<Device>> = OnceLock::new();
    Ok(DEVICE.get_or_init(|| DeviceChoice::from_env()?.open()).as_ref().map_err(Clone::clone)?)
}

/// The status of `call`. These callers cannot ask for a message, so it goes to standard error.
fn reported(name: &str, call: impl FnOnce() -> Result<()>) -> ferrokern_status {
    let Err(Failure { status, message }) = contained(call) else { return FERROKERN_OK };
    _ = writeln!(std::io::stderr(), "ferrokern: {name}: {message}");
    status
}

fn sizes<const N: usize>(sizes: [c_int; N]) -> Result<[usize; N]> {
    if sizes.iter().any(|&size| size < 0) {
        return Err(Failure::invalid(format_args!("the sizes {sizes:?} must not be negative")));
    }
    Ok(sizes.map(|size| size as usize))
}

unsafe fn upload(
    name: &str,
    data: *const c_void,
    dtype: Dtype,
    shape: [usize; 2],
) -> Result<DynArray> {
    let bytes = shape[0].saturating_mul(shape[1]).saturating_mul(dtype.size());
    Ok(DynArray::upload(device()?, dtype, &shape, unsafe { slice(name, data.cast(), bytes) }?)?)
}

unsafe fn download(array: &DynArray, data: *mut c_void) -> Result<()> {
    Ok(array.download_into(unsafe { slice_mut("c", data.cast(), array.bytes()) }?)?)
}
