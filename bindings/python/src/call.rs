//! What every operation does around its kernel: import, convert, allocate, and hold.

use ferrokern::dynamic::raw::{self, DEFAULT_STREAM};
use ferrokern::dynamic::{Description, Dtype, DynArray, Input, Operation, Value};
use ferrokern::{Complex, Result};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyComplex, PyFloat, PyInt, PyList, PyTuple};

use crate::device::Device;
use crate::error::raise;
use crate::pending::hold;
use crate::types::dtype_named;
use crate::{dlpack, gate};

/// An operand whose stream is not known yet.
pub enum Imported {
    Array(Description),
    Scalar(Value),
}

/// The operands of a call, on its stream.
pub struct Call {
    pub device: ferrokern::Device,
    /// Whether that stream is never destroyed.
    pub stream_lasts: bool,
    /// The same device on a stream that lasts, for what outlives the call.
    pub home: ferrokern::Device,
    pub inputs: Vec<Input>,
}

impl Call {
    /// # Safety
    /// As for [`Device::on`]. If it is said to last, the stream must never be destroyed. The arrays
    /// must keep the contract of [`DynArray::borrowing`] on it.
    pub unsafe fn new(
        device: &Device,
        stream: Option<usize>,
        lasts: bool,
        operands: Vec<Imported>,
    ) -> Self {
        let stream_lasts = lasts
            || stream.is_none_or(|stream| stream <= DEFAULT_STREAM)
            || stream == device.stream();
        // SAFETY: the caller's contract.
        let on_stream = unsafe { device.on(stream) };
        let home = if stream_lasts { &on_stream } else { &device.home }.clone();
        let inputs = operands.into_iter().map(|operand| match operand {
            // SAFETY: the caller's contract.
            Imported::Array(array) => unsafe { DynArray::borrowing(&on_stream, array) }.into(),
            Imported::Scalar(value) => Input::Scalar(value),
        });
        Self { inputs: inputs.collect(), device: on_stream, stream_lasts, home }
    }
}

/// An array that a library has allocated for a result.
pub struct NewArray {
    pub object: Py<PyAny>,
    pub description: Description,
    /// What must be held until its work is over, unless its library frees it in the call's stream.
    pub owner: Option<Py<PyAny>>,
}

/// A function from a shape to a new array.
pub type Allocator = Box<dyn Fn(Python<'_>, &[usize]) -> PyResult<NewArray> + Send + Sync>;

/// Where a result goes. Either way it must keep the contract of [`DynArray::borrowing`].
pub enum Target {
    Given(Description),
    New(Allocator),
}

/// A call, ready for one operation.
#[pyclass(module = "ferrokern._native", name = "Request")]
pub struct Prepared {
    pub call: Call,
    /// The type to work in, unless each operand keeps its own.
    pub work: Option<Dtype>,
    pub target: Target,
    /// What keeps the memory of the operands and of the target alive.
    pub owners: Vec<Py<PyAny>>,
    /// The bytes of the arrays that those are views of.
    pub base_bytes: usize,
    /// The array that the operation allocated.
    #[pyo3(get)]
    pub result: Option<Py<PyAny>>,
}

pub type Request<'py> = PyRefMut<'py, Prepared>;

#[pymethods]
impl Prepared {
    /// Operands are capsules or numbers. The target is a capsule, or an allocator.
    #[new]
    fn of_capsules(
        device: &Device,
        stream: Option<usize>,
        work: Option<&str>,
        operands: Bound<'_, PyList>,
        target: Bound<'_, PyAny>,
        base_bytes: usize,
    ) -> PyResult<Self> {
        let mut owners = Vec::with_capacity(operands.len() + 1);
        let mut import = |capsule: Bound<'_, PyAny>, is_output| {
            let array = dlpack::import(&capsule, device.location, is_output);
            owners.push(capsule.unbind());
            array
        };
        let operands = operands.iter().map(|operand| {
            if operand.is_instance_of::<PyFloat>()
                || operand.is_instance_of::<PyInt>()
                || operand.is_instance_of::<PyComplex>()
            {
                return operand.extract().map(|Scalar(value)| Imported::Scalar(value));
            }
            import(operand, false).map(Imported::Array)
        });
        let operands = operands.collect::<PyResult<_>>()?;
        let target = if target.is_callable() {
            let (allocate, location) = (target.unbind(), device.location);
            Target::New(Box::new(move |py, shape| {
                let (object, capsule): (_, Bound<PyAny>) =
                    allocate.bind(py).call1((PyTuple::new(py, shape)?,))?.extract()?;
                let description = dlpack::import(&capsule, location, true)?;
                Ok(NewArray { object, description, owner: Some(capsule.unbind()) })
            }))
        } else {
            Target::Given(import(target, true)?)
        };
        // SAFETY: the package passes the current stream of the arrays' library, and the capsules are
        // held until their work is over.
        let call = unsafe { Call::new(device, stream, false, operands) };
        Ok(Self {
            call,
            work: work.map(dtype_named).transpose()?,
            target,
            owners,
            base_bytes,
            result: None,
        })
    }
}

/// Queues `operation`, and has `conclude` read its report without the GIL.
pub fn write<Op: Operation + Send, R: Send>(
    mut request: Request,
    operation: Op,
    conclude: impl FnOnce(Op::Report) -> Result<R> + Send,
) -> PyResult<R> {
    let (py, Prepared { call, target, owners, result, .. }) = (request.py(), &mut *request);
    let _inside = gate::enter(py)?;
    let out = match target {
        Target::Given(out) => *out,
        Target::New(allocate) => {
            let new = allocate(py, &operation.shape(&call.inputs).map_err(raise)?)?;
            owners.extend(new.owner);
            *result = Some(new.object);
            new.description
        }
    };
    run(request, out.bytes(), move |call| {
        // SAFETY: the contract of a target.
        let out = unsafe { DynArray::borrowing(&call.device, out) };
        operation.run(&call.inputs, &out).and_then(conclude)
    })
}

/// Runs `compute`, which writes no array.
pub fn read<R: Send>(
    request: Request,
    compute: impl FnOnce(&Call) -> Result<R> + Send,
) -> PyResult<R> {
    let _inside = gate::enter(request.py())?;
    run(request, 0, compute)
}

fn run<R: Send>(
    mut request: Request,
    out_bytes: usize,
    compute: impl FnOnce(&Call) -> Result<R> + Send,
) -> PyResult<R> {
    let (py, Prepared { call, work, owners, base_bytes, .. }) = (request.py(), &mut *request);
    let arrays = call.inputs.iter().filter_map(Input::array);
    let bytes = arrays
        .map(|array| array.bytes())
        .chain([*base_bytes])
        .fold(out_bytes, usize::saturating_add);
    let captured = raw::is_captured(&call.device).then(|| call.device.clone());
    let run = || {
        let outcome =
            work.map_or(Ok(()), |dtype| convert(call, dtype)).and_then(|()| compute(call));
        // Copies must be freed while the stream exists, and a traceback can keep the request for longer.
        call.inputs.clear();
        outcome
    };
    if let Some(device) = captured {
        // The graph keeps Ferrokern's own arrays, and their library looks after the others.
        let outcome = gate::detached(py, || raw::joining_capture(&device, run));
        owners.clear();
        return outcome;
    }
    let outcome = gate::detached(py, run);
    // Even a call that failed may have queued work.
    let held = hold(py, (&call.device, call.stream_lasts), owners, bytes.min(u32::MAX as usize));
    outcome.and_then(|outcome| held.map(|()| outcome))
}

/// Replaces each array of another type by a copy in `dtype`.
fn convert(call: &mut Call, dtype: Dtype) -> Result<()> {
    for input in &mut call.inputs {
        if let Input::Array(array) = input
            && array.dtype() != dtype
        {
            *array = array.cast(dtype)?;
        }
    }
    Ok(())
}

/// A number of any class.
pub struct Scalar(pub Value);

impl FromPyObject<'_, '_> for Scalar {
    type Error = PyErr;

    fn extract(number: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        if !number.is_instance_of::<PyFloat>() {
            if let Ok(integer) = number.extract::<i64>() {
                return Ok(Self(Value::Integer(integer.into())));
            }
            // NumPy's complex numbers convert to floats, without their imaginary parts.
            let kind = number.getattr_opt("dtype")?.unwrap_or_else(|| number.get_type().into_any());
            if number.is_instance_of::<PyComplex>() || kind.str()?.to_cow()?.contains("complex") {
                let value = number
                    .py()
                    .get_type::<PyComplex>()
                    .call1((number,))?
                    .cast_into::<PyComplex>()?;
                return Ok(Self(Value::Complex(Complex::new(value.real(), value.imag()))));
            }
        }
        number.extract().map(|float| Self(Value::Float(float)))
    }
}

/// A real one.
pub struct Number(pub Value);

impl FromPyObject<'_, '_> for Number {
    type Error = PyErr;

    fn extract(number: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        match number.extract()? {
            Scalar(value @ Value::Complex(_)) => {
                Err(PyTypeError::new_err(format!("{value} is complex, not real")))
            }
            Scalar(value) => Ok(Self(value)),
        }
    }
}
