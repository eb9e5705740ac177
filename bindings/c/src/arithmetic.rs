//! Reductions, elementwise operations and matrix products.

use std::ffi::c_int;

use ferrokern::Precision;
use ferrokern::dynamic::{
    Assign, Axpby, BinaryOp, Gemm, Input, Operation, Reduce, ReduceOp, UnaryOp, Value,
};

use crate::arguments::{borrow, coded, ferrokern_array};
use crate::device::{ferrokern_device, ferrokern_stream, on_stream, run};
use crate::status::{Failure, Result, ferrokern_status, status_of};

/// A reduction of one array.
pub type ferrokern_reduction = c_int;

/// An operation on one number.
pub type ferrokern_unary_operation = c_int;

/// An operation on two numbers.
pub type ferrokern_binary_operation = c_int;

/// The `axis` that stands for all elements.
pub const FERROKERN_ALL_AXES: c_int = -1;

pub(crate) fn along(op: ReduceOp, axis: c_int) -> Result<Reduce> {
    let axis = match axis {
        FERROKERN_ALL_AXES => None,
        0.. => Some(axis as usize),
        _ => return Err(Failure::invalid(format_args!("there is no axis {axis}"))),
    };
    Ok(Reduce { op, axis, keeps_axes: false })
}

/// Reduces `x` along one axis, or all, into `out`, which has its shape without those.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ferrokern_reduce(
    device: *const ferrokern_device,
    stream: ferrokern_stream,
    reduction: ferrokern_reduction,
    x: *const ferrokern_array,
    axis: c_int,
    out: *const ferrokern_array,
) -> ferrokern_status {
    status_of(|| unsafe {
        run(
            (device, stream),
            along(coded("reduction", reduction)?, axis)?,
            [("x", x)],
            ("out", out),
        )
    })
}

/// Sums the products of `x` and `y`, broadcast together, along one axis or all.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ferrokern_dot(
    device: *const ferrokern_device,
    stream: ferrokern_stream,
    x: *const ferrokern_array,
    y: *const ferrokern_array,
    axis: c_int,
    out: *const ferrokern_array,
) -> ferrokern_status {
    status_of(|| unsafe {
        run((device, stream), along(ReduceOp::Sum, axis)?, [("x", x), ("y", y)], ("out", out))
    })
}

/// out = f(x).
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ferrokern_unary(
    device: *const ferrokern_device,
    stream: ferrokern_stream,
    operation: ferrokern_unary_operation,
    x: *const ferrokern_array,
    out: *const ferrokern_array,
) -> ferrokern_status {
    status_of(|| unsafe {
        let operation: UnaryOp = coded("unary operation", operation)?;
        run((device, stream), operation, [("x", x)], ("out", out))
    })
}

/// out = f(a, b), with both broadcast to the shape of `out`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ferrokern_binary(
    device: *const ferrokern_device,
    stream: ferrokern_stream,
    operation: ferrokern_binary_operation,
    a: *const ferrokern_array,
    b: *const ferrokern_array,
    out: *const ferrokern_array,
) -> ferrokern_status {
    status_of(|| unsafe {
        let operation: BinaryOp = coded("binary operation", operation)?;
        run((device, stream), operation, [("a", a), ("b", b)], ("out", out))
    })
}

/// out = f(a, b), with the same b everywhere.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ferrokern_binary_scalar(
    device: *const ferrokern_device,
    stream: ferrokern_stream,
    operation: ferrokern_binary_operation,
    a: *const ferrokern_array,
    b: f64,
    out: *const ferrokern_array,
) -> ferrokern_status {
    status_of(|| unsafe { with_scalar((device, stream), operation, (a, Value::Float(b)), out) })
}

pub(crate) unsafe fn with_scalar(
    (device, stream): (*const ferrokern_device, ferrokern_stream),
    operation: ferrokern_binary_operation,
    (a, b): (*const ferrokern_array, Value),
    out: *const ferrokern_array,
) -> Result<()> {
    let operation: BinaryOp = coded("binary operation", operation)?;
    unsafe {
        let device = on_stream(device, stream)?;
        let inputs = [borrow(&device, ("a", a))?.into(), Input::Scalar(b)];
        Ok(operation.run(&inputs, &borrow(&device, ("out", out))?)?)
    }
}

/// out = a * x + b * y. If b = 0, y is not read.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ferrokern_axpby(
    device: *const ferrokern_device,
    stream: ferrokern_stream,
    a: f64,
    x: *const ferrokern_array,
    b: f64,
    y: *const ferrokern_array,
    out: *const ferrokern_array,
) -> ferrokern_status {
    status_of(|| unsafe {
        run((device, stream), Axpby([a, b].map(Value::Float)), [("x", x), ("y", y)], ("out", out))
    })
}

/// Sets every element of `out`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ferrokern_fill(
    device: *const ferrokern_device,
    stream: ferrokern_stream,
    value: f64,
    out: *const ferrokern_array,
) -> ferrokern_status {
    status_of(|| unsafe { fill((device, stream), Value::Float(value), out) })
}

pub(crate) unsafe fn fill(
    (device, stream): (*const ferrokern_device, ferrokern_stream),
    value: Value,
    out: *const ferrokern_array,
) -> Result<()> {
    let out = unsafe { borrow(&on_stream(device, stream)?, ("out", out)) }?;
    Ok(Assign.run(&[Input::Scalar(value)], &out)?)
}

/// Copies `x`, broadcast to the shape of `out` and converted to its type.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ferrokern_copy(
    device: *const ferrokern_device,
    stream: ferrokern_stream,
    x: *const ferrokern_array,
    out: *const ferrokern_array,
) -> ferrokern_status {
    status_of(|| unsafe { run((device, stream), Assign, [("x", x)], ("out", out)) })
}

/// C = alpha * A * B + beta * C, with the shapes of NumPy's `matmul`. Swap strides to transpose.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ferrokern_gemm(
    device: *const ferrokern_device,
    stream: ferrokern_stream,
    alpha: f64,
    a: *const ferrokern_array,
    b: *const ferrokern_array,
    beta: f64,
    c: *const ferrokern_array,
) -> ferrokern_status {
    status_of(|| unsafe {
        run(
            (device, stream),
            Gemm::new([alpha, beta].map(Value::Float)),
            [("a", a), ("b", b)],
            ("c", c),
        )
    })
}

/// How a product of `FERROKERN_F32` is computed. It has no bearing on other types.
pub type ferrokern_precision = c_int;

/// With products in `float`, or wider.
pub const FERROKERN_PLAIN: ferrokern_precision = 0;
/// From a few products of 16-bit floats where that is faster, with the same bound on the error of each element.
pub const FERROKERN_SPLIT: ferrokern_precision = 1;

/// Like `ferrokern_gemm`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ferrokern_gemm_with_precision(
    device: *const ferrokern_device,
    stream: ferrokern_stream,
    precision: ferrokern_precision,
    alpha: f64,
    a: *const ferrokern_array,
    b: *const ferrokern_array,
    beta: f64,
    c: *const ferrokern_array,
) -> ferrokern_status {
    status_of(|| {
        let precision = match precision {
            FERROKERN_PLAIN => Precision::Plain,
            FERROKERN_SPLIT => Precision::Split,
            other => return Err(Failure::invalid(format_args!("{other} is no precision"))),
        };
        let gemm = Gemm { precision, ..Gemm::new([alpha, beta].map(Value::Float)) };
        unsafe { run((device, stream), gemm, [("a", a), ("b", b)], ("c", c)) }
    })
}
