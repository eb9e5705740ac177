//! A program that calls the driver through cust and cudarc, beside Ferrokern. `install.sh` runs it on a driver
//! that fails to start with code 803.

use std::ptr::null_mut;

fn main() {
    assert_eq!(ferrokern::Device::count().unwrap_err().driver_code(), Some(803));
    // SAFETY: the stand-in for the driver reads none of the arguments.
    unsafe {
        assert_eq!(cust::sys::cuInit(0) as u32, 803);
        assert_eq!(cudarc::driver::sys::cuInit(0) as u32, 803);
        let (function, stream, none) = (null_mut(), null_mut(), null_mut());
        assert_eq!(cust::sys::cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, stream, none, none) as u32, 0);
    }
}
