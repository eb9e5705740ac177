//! Devices, streams and memory.

use std::collections::HashMap;
use std::ffi::{CStr, CString, c_char, c_void};
use std::sync::{Mutex, MutexGuard, PoisonError};

use ferrokern::dynamic::{Input, Operation, raw};
use ferrokern::{Device, DeviceChoice};

use crate::arguments::{Named, borrow, check_slice, given, hand_over, slice, slice_mut, take_back};
use crate::status::{Failure, Result, ferrokern_status, status_of};

/// A GPU or the simulator. Any number of threads may use one at once.
pub struct ferrokern_device {
    pub(crate) home: Device,
    name: CString,
    /// The bytes at each address.
    allocations: Mutex<HashMap<u64, usize>>,
}

/// A `cudaStream_t` or `CUstream`. Null is CUDA's default stream.
pub type ferrokern_stream = *mut c_void;

impl ferrokern_device {
    fn allocations(&self) -> MutexGuard<'_, HashMap<u64, usize>> {
        self.allocations.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for ferrokern_device {
    fn drop(&mut self) {
        for (address, bytes) in self.allocations().drain() {
            unsafe { raw::free(&self.home, address, bytes) };
        }
    }
}

pub(crate) unsafe fn on_stream(
    device: *const ferrokern_device,
    stream: ferrokern_stream,
) -> Result<Device> {
    Ok(unsafe { given("device", device)?.home.with_stream(stream) })
}

/// Queues `operation` on the stream, with these arrays.
pub(crate) unsafe fn run<Op: Operation>(
    (device, stream): (*const ferrokern_device, ferrokern_stream),
    operation: Op,
    inputs: impl IntoIterator<Item = Named>,
    out: Named,
) -> Result<Op::Report> {
    let device = unsafe { on_stream(device, stream) }?;
    let borrow = |array| unsafe { borrow(&device, array) };
    let inputs = inputs.into_iter().map(|array| borrow(array).map(Input::Array));
    Ok(operation.run(&inputs.collect::<Result<Vec<_>>>()?, &borrow(out)?)?)
}

/// Opens "auto", "gpu", "gpu:N" or "sim". If `choice` is null, FERROKERN_DEVICE says which.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ferrokern_open(
    choice: *const c_char,
    device: *mut *mut ferrokern_device,
) -> ferrokern_status {
    status_of(|| unsafe {
        hand_over("device", device, || {
            let choice = if choice.is_null() {
                DeviceChoice::from_env()
            } else {
                CStr::from_ptr(choice).to_string_lossy().parse()
            };
            let home = choice?.open()?;
            let name = CString::new(home.info().name.clone()).unwrap_or_default();
            Ok(ferrokern_device { home, name, allocations: Mutex::default() })
        })
    })
}

/// Closes the device, and frees what `ferrokern_malloc` gave out. Its work on every stream must be over.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ferrokern_close(device: *mut ferrokern_device) {
    unsafe { take_back(device) }
}

/// The card's name, or "simulator". It lives as long as the device.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ferrokern_device_name(device: *const ferrokern_device) -> *const c_char {
    unsafe { device.as_ref() }.map_or(c"".as_ptr(), |device| device.name.as_ptr())
}

/// Waits for the stream, and reports a failure of its work.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ferrokern_synchronize(
    device: *const ferrokern_device,
    stream: ferrokern_stream,
) -> ferrokern_status {
    status_of(|| Ok(unsafe { on_stream(device, stream) }?.synchronize()?))
}

/// Allocates device memory in the order of the stream, like `cudaMallocAsync`. No bytes give null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ferrokern_malloc(
    device: *const ferrokern_device,
    stream: ferrokern_stream,
    bytes: usize,
    data: *mut *mut c_void,
) -> ferrokern_status {
    status_of(|| unsafe {
        check_slice("data", data, 1)?;
        data.write(std::ptr::null_mut());
        let queue = on_stream(device, stream)?;
        if bytes > 0 {
            let address = raw::allocate(&queue, bytes)?;
            given("device", device)?.allocations().insert(address, bytes);
            data.write(address as *mut c_void);
        }
        Ok(())
    })
}

/// Frees memory from `ferrokern_malloc`, after the work that is queued on the stream. Null is ignored.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ferrokern_free(
    device: *const ferrokern_device,
    stream: ferrokern_stream,
    data: *mut c_void,
) -> ferrokern_status {
    status_of(|| unsafe {
        if let Some(bytes) = given("device", device)?.allocations().remove(&(data as u64)) {
            raw::free(&on_stream(device, stream)?, data as u64, bytes);
        } else if !data.is_null() {
            return Err(Failure::invalid(format_args!(
                "{data:p} is not a live allocation of this device"
            )));
        }
        Ok(())
    })
}

/// Copies from the host to the device, after the stream's work, and waits for the copy.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ferrokern_upload(
    device: *const ferrokern_device,
    stream: ferrokern_stream,
    to: *mut c_void,
    from: *const c_void,
    bytes: usize,
) -> ferrokern_status {
    status_of(|| unsafe {
        check_slice("to", to.cast::<u8>(), bytes)?;
        Ok(raw::write(&on_stream(device, stream)?, to as u64, slice("from", from.cast(), bytes)?)?)
    })
}

/// Copies from the device to the host, after the stream's work, and waits for the copy.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ferrokern_download(
    device: *const ferrokern_device,
    stream: ferrokern_stream,
    to: *mut c_void,
    from: *const c_void,
    bytes: usize,
) -> ferrokern_status {
    status_of(|| unsafe {
        check_slice("from", from.cast::<u8>(), bytes)?;
        Ok(raw::read(&on_stream(device, stream)?, from as u64, slice_mut("to", to.cast(), bytes)?)?)
    })
}
