//! QR, eigh, the SVD, least squares and Kronecker systems.

use ferrokern::Result;
use ferrokern::dynamic::{self, Decomposed, Eigh, KronSystem, LeastSquares, Report, Svd};
use pyo3::prelude::*;

use crate::call::{Number, Request, read, write};
use crate::gate::detached;
use crate::inverse::{Failures, Kept, failures, transposition};

/// The QR factors of a batch.
#[pyclass(frozen, module = "ferrokern._native")]
pub struct QrFactors(dynamic::QrFactors);

#[pymethods]
impl QrFactors {
    #[new]
    fn new(request: Request) -> PyResult<Self> {
        read(request, |call| dynamic::QrFactors::new(&call.home, &call.inputs)).map(Self)
    }

    fn failures(&self, py: Python<'_>) -> PyResult<Failures> {
        detached(py, || failures(self.0.report(), true))
    }

    fn q(&self, request: Request, is_complete: bool) -> PyResult<()> {
        write(request, self.0.q(is_complete), Ok)
    }

    fn r(&self, request: Request, is_complete: bool) -> PyResult<()> {
        write(request, self.0.r(is_complete), Ok)
    }

    fn apply(&self, request: Request, trans: u8) -> PyResult<()> {
        write(request, self.0.apply(transposition(trans)), Ok)
    }
}

fn conclude((report, vectors): Decomposed, checks: bool) -> Result<(Failures, Vec<Kept>)> {
    Ok((failures(&report, checks)?, vectors.into_iter().map(Kept).collect()))
}

#[pyfunction]
pub fn eigh(
    request: Request,
    checks: bool,
    is_upper: bool,
    has_vectors: bool,
) -> PyResult<(Failures, Vec<Kept>)> {
    write(request, Eigh { is_upper, has_vectors }, |found| conclude(found, checks))
}

#[pyfunction]
pub fn svd(
    request: Request,
    checks: bool,
    has_vectors: bool,
    is_complete: bool,
) -> PyResult<(Failures, Vec<Kept>)> {
    write(request, Svd { has_vectors, is_complete }, |found| conclude(found, checks))
}

/// Returns the failures, and each member's rank if it `counts`.
#[pyfunction]
pub fn least_squares(
    request: Request,
    checks: bool,
    cutoff: Option<Number>,
    counts: bool,
) -> PyResult<(Failures, Vec<usize>)> {
    write(request, LeastSquares { cutoff: cutoff.map(|Number(value)| value.to_f64()) }, |report| {
        let members = counts.then(|| report.each()).transpose()?.into_iter().flatten();
        Ok((failures(&report, checks)?, members.map(|member| member.rank.unwrap_or(0)).collect()))
    })
}

/// The decompositions of the factors of a Kronecker system.
#[pyclass(frozen, module = "ferrokern._native")]
pub struct KronFactors(dynamic::KronFactors);

#[pymethods]
impl KronFactors {
    #[new]
    fn new(request: Request, is_symmetric: bool, is_sum: bool) -> PyResult<Self> {
        let system = KronSystem::new(is_symmetric, is_sum);
        read(request, |call| dynamic::KronFactors::new(&call.home, &call.inputs, system)).map(Self)
    }

    fn solve(&self, request: Request, checks: bool, shift: Number) -> PyResult<Failures> {
        write(request, self.0.solve(shift.0.to_f64()), |report| failures(&report, checks))
    }

    /// Writes the signs, and returns the logarithms.
    fn log_determinant(&self, request: Request, shift: Number) -> PyResult<Kept> {
        write(request, self.0.log_determinant(shift.0.to_f64()), Ok).map(Kept)
    }
}
