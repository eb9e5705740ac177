//! What every operation does around its kernel: import, convert, allocate, and hold.

use ferrokern::Result;
use ferrokern::internals::invalid;
use ferrokern_dynamic::{self as dynamic, Dtype, Operand, Owned, Tensor, Value};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyFloat, PyInt, PyList, PyTuple};

use crate::device::Device;
use crate::dlpack::{self, DEFAULT_STREAM, Location};
use crate::error::raise;
use crate::gate;
use crate::pending::hold;
use crate::short_way::NewArray;

/// The operands of a call, on its stream.
pub struct Call {
    pub device: ferrokern::Device,
    /// Whether that stream is never destroyed.
    pub stream_lasts: bool,
    /// The same device on a stream that lasts, for what outlives the call.
    pub home: ferrokern::Device,
    pub operands: Vec<Operand>,
}

impl Call {
    /// # Safety
    /// As for [`Device::on`]. If it is said to last, the stream must never be destroyed.
    pub unsafe fn new(
        device: &Device,
        stream: Option<usize>,
        lasts: bool,
        operands: Vec<Operand>,
    ) -> Self {
        let stream_lasts = lasts
            || stream.is_none_or(|stream| stream <= DEFAULT_STREAM)
            || stream == device.stream();
        // SAFETY: the caller's contract.
        let on_stream = unsafe { device.on(stream) };
        let home = if stream_lasts { &on_stream } else { &device.home }.clone();
        Self { device: on_stream, stream_lasts, home, operands }
    }

    pub fn arrays(&self) -> Vec<&Tensor> {
        self.operands.iter().filter_map(Operand::array).collect()
    }

    /// The operands, if they are exactly this many arrays.
    pub fn exactly<const N: usize>(&self) -> Result<[&Tensor; N]> {
        self.arrays().try_into().map_err(|_| invalid("call", format_args!("expected {N} arrays")))
    }
}

/// Where a result goes.
pub enum Target {
    Given(Tensor),
    /// A function from a shape to a new array and its capsule.
    Allocator(Py<PyAny>, Location),
    NewArray(NewArray),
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
            // SAFETY: the capsule is held until its work is over.
            let tensor = unsafe { dlpack::import(&capsule, device.location, is_output) };
            owners.push(capsule.unbind());
            tensor
        };
        let operands = operands.iter().map(|operand| {
            if operand.is_instance_of::<PyFloat>() || operand.is_instance_of::<PyInt>() {
                return operand.extract().map(|Number(value)| Operand::Scalar(value));
            }
            import(operand, false).map(Operand::Array)
        });
        let operands = operands.collect::<PyResult<_>>()?;
        let target = if target.is_callable() {
            Target::Allocator(target.unbind(), device.location)
        } else {
            Target::Given(import(target, true)?)
        };
        // SAFETY: the package passes the current stream of the arrays' library.
        let call = unsafe { Call::new(device, stream, false, operands) };
        Ok(Self {
            call,
            work: work.map(dlpack::dtype_named).transpose()?,
            target,
            owners,
            base_bytes,
            result: None,
        })
    }
}

/// Has `compute` write a result of the given `shape`.
pub fn write<R: Send>(
    mut request: Request,
    shape: impl FnOnce(&Call) -> Result<Vec<usize>>,
    compute: impl FnOnce(&Call, &Tensor) -> Result<R> + Send,
) -> PyResult<R> {
    let (py, Prepared { call, target, owners, result, .. }) = (request.py(), &mut *request);
    let _inside = gate::enter(py)?;
    let shape = || shape(call).map_err(raise);
    let out = match target {
        Target::Given(out) => out.clone(),
        Target::Allocator(allocate, location) => {
            let (array, capsule): (_, Bound<PyAny>) =
                allocate.bind(py).call1((PyTuple::new(py, shape()?)?,))?.extract()?;
            // SAFETY: the capsule is held with the others.
            let out = unsafe { dlpack::import(&capsule, *location, true) }?;
            owners.push(capsule.unbind());
            *result = Some(array);
            out
        }
        Target::NewArray(new) => {
            // SAFETY: its library frees it in the order of the stream that it is made on, which is the call's.
            let (tensor, out) = unsafe { new.allocate(py, &shape()?) }?;
            *result = Some(tensor);
            out
        }
    };
    run(request, out.bytes(), |call| compute(call, &out))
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
    let arrays = call.operands.iter().filter_map(Operand::array);
    let bytes =
        arrays.map(Tensor::bytes).chain([*base_bytes]).fold(out_bytes, usize::saturating_add);
    let outcome = gate::detached(py, || {
        let outcome =
            work.map_or(Ok(()), |dtype| convert(call, dtype)).and_then(|()| compute(call));
        // Copies must be freed while the stream exists, and a traceback can keep the request for longer.
        call.operands.clear();
        outcome
    });
    // Even a call that failed may have queued work.
    let held = hold(py, call, owners, bytes.min(u32::MAX as usize));
    outcome.and_then(|outcome| held.map(|()| outcome))
}

/// Replaces each array of another type by a copy in `dtype`.
fn convert(call: &mut Call, dtype: Dtype) -> Result<()> {
    for operand in &mut call.operands {
        if let Operand::Array(tensor) = operand
            && tensor.dtype() != dtype
        {
            let copy = Owned::new(&call.device, dtype, tensor.shape())?;
            dynamic::copy(&call.device, tensor, &copy)?;
            *tensor = Tensor::clone(&copy);
        }
    }
    Ok(())
}

/// A real number of any class.
pub struct Number(pub Value);

impl FromPyObject<'_, '_> for Number {
    type Error = PyErr;

    fn extract(number: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        if !number.is_instance_of::<PyFloat>() {
            if let Ok(integer) = number.extract() {
                return Ok(Self(Value::Integer(integer)));
            }
            // NumPy's complex numbers convert to floats, without their imaginary parts.
            let kind = number.getattr_opt("dtype")?.unwrap_or_else(|| number.get_type().into_any());
            if kind.str()?.to_cow()?.contains("complex") {
                return Err(PyTypeError::new_err(format!("{} is complex, not real", *number)));
            }
        }
        number.extract().map(|float| Self(Value::Float(float)))
    }
}
