//! The handlers that XLA calls for `ferrokern.jax`, on threads of its own and without the GIL.

mod abi;

use std::collections::BTreeMap;
use std::ffi::c_void;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Mutex, PoisonError};

use abi::{Buffer, CallFrame, Status};
use ferrokern::dynamic::{
    Cholesky, Description, DynArray, Eigh, FactorKind, Gemm, Input, Inverse, Kronmult, Operation,
    Routing, Solve, Transposition, Value,
};
use ferrokern::{Device, DeviceChoice, ErrorKind};
use pyo3::ffi;
use pyo3::prelude::*;

enum Failure {
    Ours(ferrokern::Error),
    Invalid(&'static str),
    OfXla(Status),
}

impl From<ferrokern::Error> for Failure {
    fn from(error: ferrokern::Error) -> Self {
        Self::Ours(error)
    }
}

/// Capsules of the handlers for arrays on the host, and on a GPU.
#[pyfunction]
pub fn xla_handlers(py: Python<'_>) -> PyResult<[Bound<'_, PyAny>; 2]> {
    extern "C" fn handle<const IS_ON_GPU: bool>(frame: &CallFrame) -> Status {
        if frame.describes_handler() {
            return Status::default();
        }
        let call = if IS_ON_GPU { call_on_gpu } else { call_on_host };
        match catch_unwind(AssertUnwindSafe(|| call(frame))) {
            Ok(Ok(())) => Status::default(),
            Ok(Err(Failure::OfXla(status))) => status,
            Ok(Err(Failure::Invalid(cause))) => frame.error(abi::INVALID_ARGUMENT, cause),
            Ok(Err(Failure::Ours(error))) => frame.error(code_of(error.kind()), &error.to_string()),
            Err(_) => frame.error(abi::INTERNAL, "Ferrokern has panicked"),
        }
    }
    // SAFETY: the function lives as long as the process.
    let capsule = |handler: extern "C" fn(&CallFrame) -> Status| unsafe {
        Bound::from_owned_ptr_or_err(
            py,
            ffi::PyCapsule_New(handler as *mut c_void, std::ptr::null(), None),
        )
    };
    Ok([capsule(handle::<false>)?, capsule(handle::<true>)?])
}

fn code_of(kind: ErrorKind) -> i32 {
    match kind {
        ErrorKind::InvalidArgument | ErrorKind::Unsupported => abi::INVALID_ARGUMENT,
        ErrorKind::OutOfMemory => abi::RESOURCE_EXHAUSTED,
        _ => abi::INTERNAL,
    }
}

/// A GPU, or else the device that `FERROKERN_DEVICE` names. Each stays open.
fn device(gpu: Option<usize>) -> ferrokern::Result<Device> {
    static OPENED: Mutex<BTreeMap<Option<usize>, Device>> = Mutex::new(BTreeMap::new());
    let mut opened = OPENED.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(known) = opened.get(&gpu) {
        return Ok(known.clone());
    }
    let device = gpu.map_or_else(|| DeviceChoice::from_env()?.open(), Device::open)?;
    Ok(opened.entry(gpu).or_insert(device).clone())
}

fn describe(buffer: &Buffer) -> Result<Description, Failure> {
    let dtype =
        buffer.dtype().ok_or(Failure::Invalid("an array is not of a float or complex type"))?;
    Ok(Description::new(buffer.data as u64, dtype, buffer.shape(), None)?)
}

fn each_of(
    buffers: &abi::Buffers,
    array: impl Fn(Description) -> ferrokern::Result<DynArray>,
) -> Result<Vec<DynArray>, Failure> {
    buffers.all().iter().map(|buffer| Ok(array(describe(buffer)?)?)).collect()
}

fn call_on_gpu(frame: &CallFrame) -> Result<(), Failure> {
    let (gpu, stream) = frame.gpu_and_stream().map_err(Failure::OfXla)?;
    // SAFETY: XLA's streams are of the primary context, and this handle to one ends with the call.
    let device = unsafe { device(Some(gpu))?.with_stream(stream) };
    // SAFETY: XLA keeps its buffers for the work that is queued on that stream.
    let borrow = |description| Ok(unsafe { DynArray::borrowing(&device, description) });
    run(frame, each_of(&frame.arguments, borrow)?, &each_of(&frame.results, borrow)?)
}

fn call_on_host(frame: &CallFrame) -> Result<(), Failure> {
    let device = device(None)?;
    let bytes = |of: &Description| {
        let start =
            if of.bytes() == 0 { std::ptr::dangling_mut() } else { of.address() as *mut u8 };
        std::ptr::slice_from_raw_parts_mut(start, of.bytes())
    };
    let upload = |of: Description| {
        // SAFETY: an argument has these bytes.
        DynArray::upload(&device, of.dtype(), of.shape(), unsafe { &*bytes(&of) })
    };
    let results = each_of(&frame.results, |of| DynArray::new(&device, of.dtype(), of.shape()))?;
    run(frame, each_of(&frame.arguments, upload)?, &results)?;
    for (result, buffer) in results.iter().zip(frame.results.all()) {
        // SAFETY: so has a result, to write to.
        result.download_into(unsafe { &mut *bytes(&describe(buffer)?) })?;
    }
    Ok(())
}

/// Queues the operation that the frame names. No report is read, so a member that fails is NaN.
fn run(frame: &CallFrame, arguments: Vec<DynArray>, results: &[DynArray]) -> Result<(), Failure> {
    let (inputs, plain) =
        (Vec::from_iter(arguments.into_iter().map(Input::from)), [1, 0].map(Value::Integer));
    let triangle = |is_lower| Solve::Triangular {
        is_lower,
        is_unit: false,
        transposition: Transposition::None,
    };
    Ok(match (frame.text("operation").unwrap_or_default(), results) {
        (b"matmul", [c]) => Gemm::new(plain).run(&inputs, c),
        (b"inv", [x]) => Inverse.run(&inputs, x).map(drop),
        (b"solve", [x]) => Solve::Unreported.run(&inputs, x).map(drop),
        (b"solve_lower", [x]) => triangle(true).run(&inputs, x).map(drop),
        (b"solve_upper", [x]) => triangle(false).run(&inputs, x).map(drop),
        (b"cholesky", [l]) => Cholesky { is_upper: false }.run(&inputs, l).map(drop),
        (b"eigh", [values, vectors]) => {
            let (_, kept) = Eigh { is_upper: false, has_vectors: true }.run(&inputs, values)?;
            kept.iter().try_for_each(|kept| kept.run(&[], vectors))
        }
        (b"kronmult", [y]) => {
            let (inputs, routing) =
                without_skipped(inputs, frame.text("skipped").unwrap_or_default());
            Kronmult { scales: plain, routing }.run(&inputs, y)
        }
        _ => return Err(Failure::Invalid("there is no such operation")),
    }?)
}

/// Puts an identity of its columns in place of each factor that `skipped` has a `1` for.
fn without_skipped(inputs: Vec<Input>, skipped: &[u8]) -> (Vec<Input>, Routing) {
    let (mut kept, mut routing) = (Vec::new(), Routing::default());
    for (position, input) in inputs.into_iter().enumerate() {
        match input.array().and_then(|factor| factor.shape().last()) {
            Some(&order) if skipped.get(position) == Some(&b'1') => {
                routing.structure.kinds.insert(position, FactorKind::Identity(order));
            }
            _ => kept.push(input),
        }
    }
    (kept, routing)
}
