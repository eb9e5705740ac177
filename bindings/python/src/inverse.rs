//! Inverses, solutions and factors.

use ferrokern::dynamic::{
    self, Cholesky, Inverse, Member, Newton, Report, Solve, Transposition, Verdict,
};
use ferrokern::{Regularity, Result};
use pyo3::exceptions::PyOverflowError;
use pyo3::prelude::*;

use crate::call::{Number, Request, read, write};
use crate::gate::detached;

/// For each member that failed: its index, the cause, and whether it has no result.
pub type Failures = Vec<(usize, String, bool)>;

/// Waits for the report, if the call `checks` it.
pub fn failures(report: &impl Report, checks: bool) -> Result<Failures> {
    let failure = |(index, member): (usize, Member)| {
        let has_no_result = match member.verdict {
            Verdict::Irregular(how) => !matches!(
                how,
                Regularity::NearlySingular | Regularity::Unstable | Regularity::NotFinite
            ),
            _ => true,
        };
        (index, member.to_string(), has_no_result)
    };
    Ok(if checks { report.bad()?.into_iter().map(failure).collect() } else { Vec::new() })
}

/// A number of steps.
pub struct Steps(pub u32);

impl FromPyObject<'_, '_> for Steps {
    type Error = PyErr;

    fn extract(steps: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        steps.extract().map(Self).map_err(|error: PyErr| {
            if !error.is_instance_of::<PyOverflowError>(steps.py()) {
                return error;
            }
            let (most, given) = (u32::MAX, &*steps);
            PyOverflowError::new_err(format!("the steps must number 0 to {most}, not {given}"))
        })
    }
}

/// The failures of an iteration, and perhaps each member's steps and residual.
pub type Iterated = (Failures, Vec<(u32, f64)>);

pub fn conclude(report: &impl Report, checks: bool, reports: bool) -> Result<Iterated> {
    let members = reports.then(|| report.each()).transpose()?.into_iter().flatten();
    Ok((failures(report, checks)?, members.map(|one| (one.steps, one.residual)).collect()))
}

/// That of SciPy's `trans`.
pub fn transposition(trans: u8) -> Transposition {
    match trans {
        0 => Transposition::None,
        1 => Transposition::Transpose,
        _ => Transposition::Adjoint,
    }
}

#[pyfunction]
pub fn inverse(request: Request, checks: bool) -> PyResult<Failures> {
    write(request, Inverse, |report| failures(&report, checks))
}

#[pyfunction]
pub fn solve(request: Request, checks: bool, is_definite: bool) -> PyResult<Failures> {
    let general = if checks { Solve::General } else { Solve::Unreported };
    let solve = if is_definite { Solve::PositiveDefinite } else { general };
    write(request, solve, |report| failures(&report, checks))
}

#[pyfunction]
pub fn solve_triangular(
    request: Request,
    checks: bool,
    is_lower: bool,
    is_unit: bool,
    trans: u8,
) -> PyResult<Failures> {
    let solve = Solve::Triangular { is_lower, is_unit, transposition: transposition(trans) };
    write(request, solve, |report| failures(&report, checks))
}

#[pyfunction]
pub fn cholesky(request: Request, checks: bool, is_upper: bool) -> PyResult<Failures> {
    write(request, Cholesky { is_upper }, |report| failures(&report, checks))
}

#[pyfunction]
pub fn newton(
    request: Request,
    checks: bool,
    steps: Option<Steps>,
    max_steps: Option<Steps>,
    tolerance: Option<Number>,
    fall_back: bool,
    reports: bool,
) -> PyResult<Iterated> {
    let tolerance = tolerance.map(|Number(value)| value.to_f64());
    let [steps, max_steps] = [steps, max_steps].map(|given| given.map(|Steps(count)| count));
    let newton = Newton { steps, max_steps, tolerance, fall_back };
    write(request, newton, |report| conclude(&report, checks, reports))
}

/// The LU factors of a batch.
#[pyclass(frozen, module = "ferrokern._native")]
pub struct Factors(dynamic::LuFactors);

#[pymethods]
impl Factors {
    #[new]
    fn new(request: Request, measures: bool) -> PyResult<Self> {
        let factor =
            if measures { dynamic::LuFactors::new } else { dynamic::LuFactors::without_condition };
        read(request, |call| factor(&call.home, &call.inputs)).map(Self)
    }

    fn failures(&self, py: Python<'_>) -> PyResult<Failures> {
        detached(py, || failures(self.0.report(), true))
    }

    fn reciprocal_conditions(&self, py: Python<'_>) -> PyResult<Vec<f64>> {
        detached(py, || Ok(self.0.report().each()?.map(|one| one.reciprocal_condition).collect()))
    }

    fn solve(&self, request: Request, trans: u8) -> PyResult<()> {
        write(request, self.0.solve(transposition(trans)), Ok)
    }

    fn inverse(&self, request: Request) -> PyResult<()> {
        write(request, self.0.inverse(), Ok)
    }

    fn determinant(&self, request: Request) -> PyResult<()> {
        write(request, self.0.determinant(), Ok)
    }

    /// Writes the signs, and returns the logarithms.
    fn log_determinant(&self, request: Request) -> PyResult<Kept> {
        write(request, self.0.log_determinant(), Ok).map(Kept)
    }

    fn packed(&self, request: Request) -> PyResult<()> {
        write(request, self.0.packed(), Ok)
    }

    fn pivots(&self, request: Request) -> PyResult<()> {
        write(request, self.0.pivots(), Ok)
    }
}

/// Cholesky's factors of a batch.
#[pyclass(frozen, module = "ferrokern._native")]
pub struct CholeskyFactors(dynamic::CholeskyFactors);

#[pymethods]
impl CholeskyFactors {
    #[new]
    fn new(request: Request, is_upper: bool) -> PyResult<Self> {
        read(request, |call| dynamic::CholeskyFactors::new(&call.home, &call.inputs, is_upper))
            .map(Self)
    }

    fn failures(&self, py: Python<'_>) -> PyResult<Failures> {
        detached(py, || failures(self.0.report(), true))
    }

    fn solve(&self, request: Request) -> PyResult<()> {
        write(request, self.0.solve(), Ok)
    }

    fn inverse(&self, request: Request) -> PyResult<()> {
        write(request, self.0.inverse(), Ok)
    }

    fn log_determinant(&self, request: Request) -> PyResult<()> {
        write(request, self.0.log_determinant(), Ok)
    }

    fn triangle(&self, request: Request, is_upper: bool) -> PyResult<()> {
        write(request, self.0.triangle(is_upper), Ok)
    }
}

/// A further result of an operation.
#[pyclass(frozen, module = "ferrokern._native")]
pub struct Kept(pub dynamic::Kept);

#[pymethods]
impl Kept {
    fn write(&self, request: Request) -> PyResult<()> {
        write(request, self.0.clone(), Ok)
    }
}
