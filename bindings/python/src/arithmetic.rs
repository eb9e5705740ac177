//! Reductions, elementwise operations and matrix products.

use ferrokern::Precision;
use ferrokern::dynamic::{Assign, Axpby, BinaryOp, Gemm, Part, Reduce, ReduceAxes, UnaryOp};
use pyo3::prelude::*;

use crate::call::{Request, Scalar, write};
use crate::types::named;

/// The sum of two arrays is their dot product, and their norm is that with the first conjugated.
#[pyfunction]
pub fn reduce(request: Request, name: &str, axis: Option<usize>, keeps_axes: bool) -> PyResult<()> {
    write(request, Reduce { op: named(name)?, axis, keeps_axes }, Ok)
}

#[pyfunction]
pub fn reduce_axes(
    request: Request,
    name: &str,
    axes: Vec<usize>,
    keeps_axes: bool,
) -> PyResult<()> {
    write(request, ReduceAxes { op: named(name)?, axes, keeps_axes }, Ok)
}

#[pyfunction]
pub fn unary(request: Request, name: &str) -> PyResult<()> {
    write(request, named::<UnaryOp>(name)?, Ok)
}

#[pyfunction]
pub fn binary(request: Request, name: &str) -> PyResult<()> {
    write(request, named::<BinaryOp>(name)?, Ok)
}

#[pyfunction]
pub fn axpby(request: Request, a: Scalar, b: Scalar) -> PyResult<()> {
    write(request, Axpby([a.0, b.0]), Ok)
}

#[pyfunction]
pub fn part(request: Request, is_imaginary: bool) -> PyResult<()> {
    write(request, Part { is_imaginary }, Ok)
}

#[pyfunction]
pub fn copy(request: Request) -> PyResult<()> {
    write(request, Assign, Ok)
}

/// The flags tell whether each operand is conjugated, and whether the precision is split.
#[pyfunction]
pub fn matmul(
    request: Request,
    alpha: Scalar,
    beta: Scalar,
    of_a: bool,
    of_b: bool,
    splits: bool,
) -> PyResult<()> {
    let precision = if splits { Precision::Split } else { Precision::Plain };
    write(request, Gemm { scales: [alpha.0, beta.0], conjugates: [of_a, of_b], precision }, Ok)
}
