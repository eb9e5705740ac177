//! Inverses, solutions and LU factors.

use ferrokern::internals::{invalid, solution_shape};
use ferrokern::{Condition, ConditionReport, Convergence, NewtonOutcome, Regularity, Result};
use ferrokern_dynamic::{self as dynamic, NewtonOptions};
use pyo3::prelude::*;

use crate::call::{Call, Number, Request, read, write};
use crate::error::raise;
use crate::gate::detached;

/// The cause of a member's failure, and whether it has no result.
type Failure = (String, bool);

/// Those, with the index of each member.
type Failures = Vec<(usize, Failure)>;

fn failures_among<M>(members: Vec<M>, failure: fn(M) -> Option<Failure>) -> Failures {
    members
        .into_iter()
        .enumerate()
        .filter_map(|(index, one)| Some((index, failure(one)?)))
        .collect()
}

fn of_elimination(Condition { regularity, .. }: Condition) -> Option<Failure> {
    (regularity != Regularity::Regular)
        .then(|| (format!("is {regularity}"), regularity == Regularity::Singular))
}

fn of_iteration(member: NewtonOutcome) -> Option<Failure> {
    let NewtonOutcome { residual, steps, .. } = member;
    match (member.fallback, member.convergence) {
        (Some(condition), _) => of_elimination(condition),
        (None, Convergence::Converged) => None,
        (None, _) => Some((format!("has a residual of {residual:.1e} after {steps} steps"), true)),
    }
}

/// Waits for the report, if the call `checks` it.
fn failures(report: &ConditionReport, checks: bool) -> Result<Failures> {
    Ok(failures_among(if checks { report.members()? } else { Vec::new() }, of_elimination))
}

fn first_shape(call: &Call) -> Result<Vec<usize>> {
    call.arrays()
        .first()
        .map(|a| a.shape().to_vec())
        .ok_or_else(|| invalid("inverse", "expected an array"))
}

#[pyfunction]
pub fn inverse(request: Request, checks: bool) -> PyResult<Failures> {
    write(request, first_shape, |call, out| {
        failures(&dynamic::inverse(&call.device, call.exactly::<1>()?[0], out)?, checks)
    })
}

#[pyfunction]
pub fn solve(request: Request, checks: bool) -> PyResult<Failures> {
    write(
        request,
        |call| call.exactly().and_then(|[a, b]| solution_shape(a.shape(), b.shape())),
        |call, out| failures(&dynamic::solve(&call.device, call.exactly()?, out)?, checks),
    )
}

#[pyfunction]
pub fn newton(
    request: Request,
    checks: bool,
    steps: Option<u32>,
    max_steps: Option<u32>,
    tolerance: Option<Number>,
    fall_back: bool,
) -> PyResult<Failures> {
    let tolerance = tolerance.map(|Number(value)| value.to("newton")).transpose().map_err(raise)?;
    write(request, first_shape, |call, out| {
        let (a, start) = match call.arrays()[..] {
            [a] => (a, None),
            [a, start] => (a, Some(start)),
            _ => return Err(invalid("newton", "expected the matrices and at most one start")),
        };
        let report = dynamic::newton(
            &call.device,
            NewtonOptions { steps, max_steps, tolerance, fall_back },
            a,
            start,
            out,
        )?;
        Ok(failures_among(if checks { report.members()? } else { Vec::new() }, of_iteration))
    })
}

/// The LU factors of a batch.
#[pyclass(frozen, module = "ferrokern._native")]
pub struct Factors(dynamic::Factors);

#[pymethods]
impl Factors {
    #[new]
    fn new(request: Request) -> PyResult<Self> {
        read(request, |call| {
            dynamic::Factors::new(&call.home, &call.device, call.exactly::<1>()?[0])
        })
        .map(Self)
    }

    fn failures(&self, py: Python<'_>) -> PyResult<Failures> {
        detached(py, || failures(self.0.report(), true))
    }

    fn reciprocal_conditions(&self, py: Python<'_>) -> PyResult<Vec<f64>> {
        let members = detached(py, || self.0.report().members())?;
        Ok(members.into_iter().map(|member| member.reciprocal).collect())
    }

    fn solve(&self, request: Request) -> PyResult<()> {
        write(
            request,
            |call| solution_shape(self.0.shape(), call.exactly::<1>()?[0].shape()),
            |call, out| self.0.solve(&call.device, call.exactly::<1>()?[0], out),
        )
    }

    /// Writes what needs no operand. Each of these lacks some of the matrices' last axes.
    fn write(&self, request: Request, name: &str) -> PyResult<()> {
        let (compute, lacks): (fn(&_, &_, &_) -> _, _) = match name {
            "inverse" => (dynamic::Factors::inverse, 0),
            "factors" => (dynamic::Factors::factors, 0),
            "pivots" => (dynamic::Factors::pivots, 1),
            "determinant" => (dynamic::Factors::determinant, 2),
            "sign" => (dynamic::Factors::sign, 2),
            "logarithm" => (dynamic::Factors::logarithm, 2),
            _ => return Err(raise(invalid("lu", format_args!("there is no {name}")))),
        };
        let shape = self.0.shape();
        write(
            request,
            |_| Ok(shape[..shape.len() - lacks].to_vec()),
            |call, out| compute(&self.0, &call.device, out),
        )
    }
}
