//! Kronecker products.

use std::sync::LazyLock;

use ferrokern::dynamic::{self, FactorKind, Kronmult, LastKronmult, Structure};
use pyo3::buffer::PyBuffer;
use pyo3::prelude::*;

use crate::call::{Request, Scalar, read, write};
use crate::device::OwnArray;

/// An index: a dense buffer of `u64`, or a device array of `i64`.
struct Rows(dynamic::Rows);

impl FromPyObject<'_, '_> for Rows {
    type Error = PyErr;

    fn extract(rows: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        Ok(Self(match rows.cast::<OwnArray>() {
            Ok(own) => dynamic::Rows::OnDevice(own.get().array.clone().into()),
            Err(_) => dynamic::Rows::OnHost(PyBuffer::get(&rows)?.to_vec(rows.py())?),
        }))
    }
}

/// The fields of [`dynamic::Routing`], as a tuple. Its structure comes first: the positions and orders of
/// the identities, the positions of the diagonal factors, and whether it is a Kronecker sum.
pub struct Routing(dynamic::Routing);

impl FromPyObject<'_, '_> for Routing {
    type Error = PyErr;

    fn extract(routing: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        let (structure, factors, input, output, sums_all_items): (_, Vec<_>, _, _, _) =
            routing.extract()?;
        let (identities, diagonals, is_sum): (Vec<(usize, usize)>, Vec<usize>, _) = structure;
        let identities =
            identities.into_iter().map(|(at, order)| (at, FactorKind::Identity(order)));
        let kinds = diagonals.into_iter().map(|at| (at, FactorKind::Diagonal)).chain(identities);
        let rows = |rows: Option<Rows>| rows.map(|rows| rows.0);
        Ok(Self(dynamic::Routing {
            structure: Structure { kinds: kinds.collect(), is_sum },
            factors: factors.into_iter().map(rows).collect(),
            input: rows(input),
            output: rows(output),
            sums_all_items,
        }))
    }
}

#[pyfunction]
pub fn kronmult(
    request: Request,
    routing: Option<Routing>,
    alpha: Scalar,
    beta: Scalar,
) -> PyResult<()> {
    static LAST: LazyLock<LastKronmult> = LazyLock::new(LastKronmult::default);
    if routing.is_none() && beta.0.is_zero() && request.call.stream_lasts {
        return write(request, LAST.scaled(alpha.0), Ok);
    }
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

    fn run(&self, request: Request, alpha: Scalar, beta: Scalar) -> PyResult<()> {
        write(request, self.0.scaled([alpha.0, beta.0]), Ok)
    }
}
