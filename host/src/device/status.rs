//! What the driver answers, and what to do about it.

use std::ffi::CStr;
use std::fmt::Display;

use super::driver::cuGetErrorString;
use crate::{Error, ErrorKind, Result};

const OUT_OF_MEMORY: u32 = 2;
const NOT_INITIALIZED: u32 = 3;
const STUB_LIBRARY: u32 = 34;
const DEVICE_UNAVAILABLE: u32 = 46;
const NO_DEVICE: u32 = 100;
const JIT_COMPILER_NOT_FOUND: u32 = 221;
const UNSUPPORTED_PTX_VERSION: u32 = 222;
const JIT_COMPILATION_DISABLED: u32 = 223;
const SYSTEM_NOT_READY: u32 = 802;
const DRIVER_MISMATCH: u32 = 803;
const COMPAT_NOT_SUPPORTED: u32 = 804;

/// The faults after which the driver refuses all work in that context.
const STICKY: [u32; 13] = [226, 700, 702, 710, 714, 715, 716, 717, 718, 719, 721, 810, 911];

/// A `CUresult`. It is no enum, since every driver adds codes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub struct Status(u32);

impl Status {
    pub const SUCCESS: Self = Self(0);
    pub const NOT_FOUND: Self = Self(500);
    pub const NOT_READY: Self = Self(600);
    pub const STREAM_CAPTURE_IMPLICIT: Self = Self(906);

    /// On failure, an error that says what was being done and what the driver answered.
    pub fn doing(self, action: impl Display) -> Result<()> {
        if self == Self::SUCCESS { Ok(()) } else { Err(failure(self.0, &action)) }
    }
}

fn failure(code: u32, action: &dyn Display) -> Error {
    let (kind, cure) = match code {
        OUT_OF_MEMORY => (ErrorKind::OutOfMemory, ""),
        STUB_LIBRARY => (ErrorKind::NoDriver, ": take the toolkit's stubs off LD_LIBRARY_PATH"),
        NO_DEVICE => (ErrorKind::NoDevice, ": check `nvidia-smi` and CUDA_VISIBLE_DEVICES"),
        UNSUPPORTED_PTX_VERSION => (ErrorKind::UnsupportedDevice, ": install a newer driver"),
        DRIVER_MISMATCH => (ErrorKind::Device, ": reboot, or install the driver again"),
        NOT_INITIALIZED => (
            ErrorKind::Device,
            ": CUDA cannot be used in the fork of a process that has used it, so spawn the process instead",
        ),
        DEVICE_UNAVAILABLE => (
            ErrorKind::Device,
            ": the GPU is in an exclusive or prohibited compute mode, so end the process that holds it or choose another",
        ),
        JIT_COMPILER_NOT_FOUND => (
            ErrorKind::Device,
            ": the driver's libnvidia-ptxjitcompiler.so is missing, so install it or mount it into the container",
        ),
        JIT_COMPILATION_DISABLED => (
            ErrorKind::Device,
            ": the kernels are PTX, so unset CUDA_DISABLE_PTX_JIT and CUDA_DISABLE_JIT",
        ),
        SYSTEM_NOT_READY => (
            ErrorKind::Device,
            ": on a machine with NVSwitch, start nvidia-fabricmanager in the driver's version",
        ),
        COMPAT_NOT_SUPPORTED => (
            ErrorKind::Device,
            ": this card cannot use CUDA's forward compatibility, so take its compat folder off the library path",
        ),
        _ if STICKY.contains(&code) => {
            (ErrorKind::Device, ": work on the GPU has failed, so restart the process")
        }
        _ => (ErrorKind::Device, ""),
    };
    let mut text = std::ptr::null();
    // SAFETY: on success `text` is a static C string.
    let text = unsafe {
        match cuGetErrorString(Status(code), &mut text) {
            Status::SUCCESS => CStr::from_ptr(text).to_string_lossy(),
            _ => "unknown error".into(),
        }
    };
    Error::new(kind, format!("cannot {action}: {text} (CUDA error {code}){cure}"))
        .with_driver_code(code)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_code_newer_than_cust_reaches_the_error() {
        let error = Status(912).doing("launch").unwrap_err();
        assert_eq!((error.kind(), error.driver_code()), (ErrorKind::Device, Some(912)));
        assert!(error.to_string().starts_with("cannot launch: "));
    }
}
