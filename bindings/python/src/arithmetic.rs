//! Reductions, elementwise operations and matrix products.

use ferrokern::dynamic::{Assign, Axpby, BinaryOp, Gemm, Reduce, UnaryOp};
use pyo3::prelude::*;

use crate::call::{Number, Request, write};
use crate::types::named;

/// The sum of two arrays is their dot product.
#[pyfunction]
pub fn reduce(request: Request, name: &str, axis: Option<usize>, keeps_axes: bool) -> PyResult<()> {
    write(request, Reduce { op: named(name)?, axis, keeps_axes }, Ok)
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
pub fn axpby(request: Request, a: Number, b: Number) -> PyResult<()> {
    write(request, Axpby([a.0, b.0]), Ok)
}

#[pyfunction]
pub fn copy(request: Request) -> PyResult<()> {
    write(request, Assign, Ok)
}

#[pyfunction]
pub fn matmul(request: Request, alpha: Number, beta: Number) -> PyResult<()> {
    write(request, Gemm([alpha.0, beta.0]), Ok)
}
