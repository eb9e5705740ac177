//! Kronecker products.

use ferrokern::dynamic::{self, Kronmult};
use pyo3::prelude::*;

use crate::call::{Number, Request, read, write};

/// The fields of [`dynamic::Routing`], as a tuple.
pub struct Routing(dynamic::Routing);

impl FromPyObject<'_, '_> for Routing {
    type Error = PyErr;

    fn extract(routing: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        let (factors, input, output, sums_all_items) = routing.extract()?;
        Ok(Self(dynamic::Routing { factors, input, output, sums_all_items }))
    }
}

#[pyfunction]
pub fn kronmult(
    request: Request,
    routing: Option<Routing>,
    alpha: Number,
    beta: Number,
) -> PyResult<()> {
    let routing = routing.map(|routing| routing.0).unwrap_or_default();
    write(request, Kronmult { scales: [alpha.0, beta.0], routing }, Ok)
}

/// A product that is planned once and run many times.
#[pyclass(frozen, module = "ferrokern._native")]
pub struct KronmultPlan(dynamic::KronmultPlan);

#[pymethods]
impl KronmultPlan {
    #[new]
    fn new(request: Request, routing: Routing, y_shape: Option<Vec<usize>>) -> PyResult<Self> {
        read(request, |call| {
            dynamic::KronmultPlan::new(&call.home, &routing.0, &call.inputs, y_shape.as_deref())
        })
        .map(Self)
    }

    fn run(&self, request: Request, alpha: Number, beta: Number) -> PyResult<()> {
        write(request, self.0.scaled([alpha.0, beta.0]), Ok)
    }
}
