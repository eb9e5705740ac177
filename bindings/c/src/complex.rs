//! The calls that take complex scalars, or conjugate.

use std::ffi::{c_int, c_void};

use ferrokern::Complex;
use ferrokern::dynamic::{Axpby, Gemm, ReduceOp, Value};

use crate::arguments::{ferrokern_array, given};
use crate::arithmetic::{along, ferrokern_binary_operation, fill, with_scalar};
use crate::device::{ferrokern_device, ferrokern_stream, run};
use crate::kronmult::{ferrokern_kronmult_structure, structured};
use crate::status::{Result, ferrokern_status, status_of};

/// A complex scalar on the host: two `double`s, as in a `double _Complex`. It goes only with complex arrays.
pub type ferrokern_complex = *const c_void;

unsafe fn scalar(name: &str, parts: ferrokern_complex) -> Result<Value> {
    let &[re, im] = unsafe { given(name, parts.cast::<[f64; 2]>()) }?;
    Ok(Value::Complex(Complex::new(re, im)))
}

/// Like `ferrokern_dot`, with `x` conjugated.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ferrokern_vdot(
    device: *const ferrokern_device,
    stream: ferrokern_stream,
    x: *const ferrokern_array,
    y: *const ferrokern_array,
    axis: c_int,
    out: *const ferrokern_array,
) -> ferrokern_status {
    status_of(|| unsafe {
        run((device, stream), along(ReduceOp::Norm, axis)?, [("x", x), ("y", y)], ("out", out))
    })
}

/// Like `ferrokern_binary_scalar`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ferrokern_binary_scalar_complex(
    device: *const ferrokern_device,
    stream: ferrokern_stream,
    operation: ferrokern_binary_operation,
    a: *const ferrokern_array,
    b: ferrokern_complex,
    out: *const ferrokern_array,
) -> ferrokern_status {
    status_of(|| unsafe { with_scalar((device, stream), operation, (a, scalar("b", b)?), out) })
}

/// Like `ferrokern_axpby`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ferrokern_axpby_complex(
    device: *const ferrokern_device,
    stream: ferrokern_stream,
    a: ferrokern_complex,
    x: *const ferrokern_array,
    b: ferrokern_complex,
    y: *const ferrokern_array,
    out: *const ferrokern_array,
) -> ferrokern_status {
    status_of(|| unsafe {
        run(
            (device, stream),
            Axpby([scalar("a", a)?, scalar("b", b)?]),
            [("x", x), ("y", y)],
            ("out", out),
        )
    })
}

/// Like `ferrokern_fill`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ferrokern_fill_complex(
    device: *const ferrokern_device,
    stream: ferrokern_stream,
    value: ferrokern_complex,
    out: *const ferrokern_array,
) -> ferrokern_status {
    status_of(|| unsafe { fill((device, stream), scalar("value", value)?, out) })
}

/// Like `ferrokern_gemm`. A or B may count as its conjugate, at no cost.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ferrokern_gemm_complex(
    device: *const ferrokern_device,
    stream: ferrokern_stream,
    alpha: ferrokern_complex,
    conjugates_a: bool,
    a: *const ferrokern_array,
    conjugates_b: bool,
    b: *const ferrokern_array,
    beta: ferrokern_complex,
    c: *const ferrokern_array,
) -> ferrokern_status {
    status_of(|| unsafe {
        let scales = [scalar("alpha", alpha)?, scalar("beta", beta)?];
        let gemm = Gemm {
            scales,
            conjugates: [conjugates_a, conjugates_b],
            precision: Default::default(),
        };
        run((device, stream), gemm, [("a", a), ("b", b)], ("c", c))
    })
}

/// Like `ferrokern_kronmult_structured`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ferrokern_kronmult_complex(
    device: *const ferrokern_device,
    stream: ferrokern_stream,
    alpha: ferrokern_complex,
    structure: *const ferrokern_kronmult_structure,
    factors: *const ferrokern_array,
    x: *const ferrokern_array,
    beta: ferrokern_complex,
    y: *const ferrokern_array,
) -> ferrokern_status {
    status_of(|| unsafe {
        let scales = [scalar("alpha", alpha)?, scalar("beta", beta)?];
        structured((device, stream), scales, (structure, factors), [x, y])
    })
}
