//! Row-major f64 matrices. A failure leaves NaN in the output.

use std::ffi::c_int;
use std::io::Write;

use ferrokern::dynamic::{BinaryOp, Dtype, DynArray, Gemm, Input, Operation, Value};

use super::{device, download, reported, sizes, upload};
use crate::arguments::slice_mut;
use crate::status::{FERROKERN_OK, Result};

/// Prints the device.
#[unsafe(no_mangle)]
pub extern "C" fn cuda_device_info() {
    reported("cuda_device_info", || {
        let info = device()?.info();
        let (major, minor) = info.compute_capability;
        let memory =
            info.memory_bytes.map_or(String::new(), |bytes| format!(", {} MiB", bytes >> 20));
        let count = info.multiprocessors;
        _ = writeln!(
            std::io::stdout(),
            "{}: compute capability {major}.{minor}, {count} multiprocessors{memory}",
            info.name
        );
        Ok(())
    });
}

/// c = a·b, for a of m × n and b of n × k.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuda_matmul(
    a: *const f64,
    b: *const f64,
    c: *mut f64,
    m: c_int,
    n: c_int,
    k: c_int,
) {
    unsafe {
        write_result("cuda_matmul", c, [m, k], |out| {
            let [m, n, k] = sizes([m, n, k])?;
            let (a, b) = (
                upload("a", a.cast(), Dtype::F64, [m, n])?,
                upload("b", b.cast(), Dtype::F64, [n, k])?,
            );
            Ok(Gemm::new([1, 0].map(Value::Integer)).run(&[a.into(), b.into()], out)?)
        });
    }
}

/// c = a + b.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuda_matsum(
    a: *const f64,
    b: *const f64,
    c: *mut f64,
    m: c_int,
    n: c_int,
) {
    unsafe { with_matrix("cuda_matsum", BinaryOp::Add, [a, b], c, [m, n]) }
}

/// c = a × b, element by element.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuda_matprod(
    a: *const f64,
    b: *const f64,
    c: *mut f64,
    m: c_int,
    n: c_int,
) {
    unsafe { with_matrix("cuda_matprod", BinaryOp::Mul, [a, b], c, [m, n]) }
}

/// c = a + scalar.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuda_sum(a: *const f64, scalar: f64, c: *mut f64, m: c_int, n: c_int) {
    unsafe { with_scalar("cuda_sum", BinaryOp::Add, a, scalar, c, [m, n]) }
}

/// c = a × scalar.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuda_prod(a: *const f64, scalar: f64, c: *mut f64, m: c_int, n: c_int) {
    unsafe { with_scalar("cuda_prod", BinaryOp::Mul, a, scalar, c, [m, n]) }
}

/// c = the greater of a and the scalar.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuda_maximum(a: *const f64, scalar: f64, c: *mut f64, m: c_int, n: c_int) {
    unsafe { with_scalar("cuda_maximum", BinaryOp::Max, a, scalar, c, [m, n]) }
}

unsafe fn with_matrix(
    name: &str,
    binary: BinaryOp,
    [a, b]: [*const f64; 2],
    c: *mut f64,
    shape: [c_int; 2],
) {
    unsafe {
        write_result(name, c, shape, |out| {
            let b = upload("b", b.cast(), Dtype::F64, sizes(shape)?)?;
            combine(binary, a, b.into(), shape, out)
        });
    }
}

unsafe fn with_scalar(
    name: &str,
    binary: BinaryOp,
    a: *const f64,
    scalar: f64,
    c: *mut f64,
    shape: [c_int; 2],
) {
    unsafe {
        write_result(name, c, shape, |out| {
            combine(binary, a, Input::Scalar(Value::Float(scalar)), shape, out)
        })
    }
}

unsafe fn combine(
    binary: BinaryOp,
    a: *const f64,
    b: Input,
    shape: [c_int; 2],
    out: &DynArray,
) -> Result<()> {
    let a = unsafe { upload("a", a.cast(), Dtype::F64, sizes(shape)?) }?;
    Ok(binary.run(&[a.into(), b], out)?)
}

/// Has `compute` fill an array on the device, and copies that to `c`.
unsafe fn write_result(
    name: &str,
    c: *mut f64,
    shape: [c_int; 2],
    compute: impl FnOnce(&DynArray) -> Result<()>,
) {
    let status = reported(name, || {
        let out = DynArray::new(device()?, Dtype::F64, &sizes(shape)?)?;
        compute(&out)?;
        unsafe { download(&out, c.cast()) }
    });
    if status != FERROKERN_OK
        && let Ok(c) =
            sizes(shape).and_then(|[rows, columns]| unsafe { slice_mut("c", c, rows * columns) })
    {
        c.fill(f64::NAN);
    }
}
