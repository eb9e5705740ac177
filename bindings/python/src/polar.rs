//! Gram matrices, polar factors and inverse roots.

use ferrokern::dynamic::{Gram, Iteration, NewtonSchulz};
use pyo3::prelude::*;

use crate::call::{Number, Request, write};
use crate::inverse::{Iterated, Steps, conclude};

#[pyfunction]
pub fn gram(request: Request, alpha: Number, beta: Number) -> PyResult<()> {
    write(request, Gram([alpha.0.to_f64(), beta.0.to_f64()]), Ok)
}

#[pyfunction]
pub fn newton_schulz(
    request: Request,
    steps: Steps,
    coefficients: Option<Vec<[f64; 3]>>,
    checks: bool,
    tolerance: Option<Number>,
    reports: bool,
) -> PyResult<Iterated> {
    let tolerance = tolerance.map(|Number(value)| value.to_f64());
    write(
        request,
        NewtonSchulz { steps: steps.0, coefficients, reports: checks || reports, tolerance },
        |report| {
            report.map_or(Ok(Iterated::default()), |report| conclude(&report, checks, reports))
        },
    )
}

#[pyfunction]
pub fn iterate(
    request: Request,
    is_root: bool,
    checks: bool,
    max_steps: Option<Steps>,
    tolerance: Option<Number>,
    reports: bool,
) -> PyResult<Iterated> {
    let tolerance = tolerance.map(|Number(value)| value.to_f64());
    let max_steps = max_steps.map(|Steps(count)| count);
    write(request, Iteration { is_root, tolerance, max_steps }, |report| {
        conclude(&report, checks, reports)
    })
}
