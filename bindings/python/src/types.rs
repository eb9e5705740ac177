//! Types and operations by NumPy's names.

use ferrokern::dynamic::{Argument, Dtype, Elements, Kind, NumpyType, Rule, Section};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyByteArray;

use crate::error::raise;

/// The package's `Types`.
type Types = (String, String, Option<String>, String, bool);

pub fn dtype_named(name: &str) -> PyResult<Dtype> {
    (name.parse().ok().and_then(NumpyType::dtype))
        .ok_or_else(|| PyTypeError::new_err(format!("there is no kernel for {name}")))
}

pub fn name_of(dtype: Dtype) -> String {
    NumpyType::from(dtype).to_string()
}

/// The operation of the table that NumPy calls so.
pub fn named<Op: Section>(name: &str) -> PyResult<Op> {
    Op::find(|entry| entry.numpy == name)
        .ok_or_else(|| PyValueError::new_err(format!("there is no operation {name}")))
}

fn rule_named(name: &str) -> PyResult<Rule> {
    match (name, name.strip_prefix("astype ")) {
        (_, Some(to)) => to.parse().map(Rule::Cast).map_err(raise),
        ("floor_divide", _) => Ok(Rule::FloorDivide),
        ("result_type", _) => Ok(Rule::Common),
        ("real", _) => Ok(Rule::Part),
        ("matmul", _) => Ok(Rule::Matmul),
        ("solve", _) => Ok(Rule::Solve),
        ("spectrum", _) => Ok(Rule::Spectrum),
        ("kronmult", _) => Ok(Rule::Kronmult),
        _ => (named(name).map(Rule::Unary))
            .or_else(|_| named(name).map(Rule::Binary))
            .or_else(|_| named(name).map(Rule::Reduce)),
    }
}

/// The types that a rule gives for arrays of these types, and for numbers of NumPy's `kinds`.
#[pyfunction]
pub fn types(rule: &str, arrays: Vec<String>, kinds: &str) -> PyResult<Types> {
    let numbers = kinds.chars().map(|kind| match kind {
        'b' => Kind::Bool,
        'i' => Kind::Signed,
        'c' => Kind::Complex,
        _ => Kind::Float,
    });
    let arrays = arrays.iter().map(|name| name.parse().map(Argument::Array));
    let arguments = arrays.chain(numbers.map(Argument::Number).map(Ok));
    let arguments = arguments.collect::<Result<Vec<_>, _>>().map_err(raise)?;
    let types = rule_named(rule)?.types(&arguments).map_err(raise)?;
    let [operands, result] = [types.operands, types.result].map(|of| of.to_string());
    Ok((operands, result, types.work.map(name_of), name_of(types.written), types.must_not_wrap))
}

/// Converts little-endian elements on the host, as the kernels would.
#[pyfunction]
pub fn cast<'py>(
    py: Python<'py>,
    bytes: &[u8],
    from: &str,
    to: &str,
) -> PyResult<Bound<'py, PyByteArray>> {
    let elements = Elements { of: from.parse().map_err(raise)?, bytes: bytes.into() };
    let converted = to.parse().and_then(|to| elements.cast(to)).map_err(raise)?;
    Ok(PyByteArray::new(py, &converted.bytes))
}
