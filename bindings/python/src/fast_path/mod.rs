//! The fast path, for calls whose arrays are all PyTorch's, or all CuPy's.
//!
//! The package's general path would double the cost of a call. Whatever is unusual is left to it, and it
//! also words the errors.

mod reader;

use std::collections::BTreeMap;
use std::iter;
use std::sync::{Arc, Mutex, PoisonError};

use ferrokern::dynamic::{Description, Dtype, Value};
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyCapsule, PyDict, PyFloat, PyInt, PyTuple, PyType};

use crate::call::{Call, Imported, NewArray, Prepared, Target};
use crate::device::Device;
use crate::types::dtype_named;
use crate::{dlpack, gate};
use reader::Reader;

/// The result of a call, and what its function returned.
type Outcome<'py> = (Option<Py<PyAny>>, Bound<'py, PyAny>);

/// The package's `call`, by the one of the `paths` that is for the type of the last operand or else of the first. `None` if
/// there is none, or it does not take these operands.
#[pyfunction]
pub fn call_by_fast_path<'py>(
    paths: &Bound<'py, PyDict>,
    function: &Bound<'py, PyAny>,
    rule: &Bound<'py, PyAny>,
    operands: &Bound<'py, PyTuple>,
    out: Option<&Bound<'py, PyAny>>,
    options: &Bound<'py, PyTuple>,
) -> PyResult<Option<Outcome<'py>>> {
    let (py, _inside) = (paths.py(), gate::enter(paths.py())?);
    let mut ends =
        operands.iter_borrowed().next_back().into_iter().chain(operands.iter_borrowed().next());
    let Some(path) = ends.find_map(|end| paths.get_item(end.get_type()).transpose()) else {
        return Ok(None);
    };
    let path = path?.cast_into::<FastPath>()?;
    let Some(prepared) = path.get().prepare(rule, operands, out)? else { return Ok(None) };
    if let Some(out) = out {
        path.get().reader.note_write(out)?;
    }
    let request = Bound::new(py, prepared)?;
    let mut arguments = iter::once(request.as_any().as_borrowed()).chain(options.iter_borrowed());
    let arguments = PyTuple::new(py, (0..options.len() + 1).map(|_| arguments.next()))?;
    let returned = function.call1(arguments)?;
    let result = out.map(|out| out.clone().unbind()).or_else(|| request.borrow_mut().result.take());
    Ok(Some((result, returned)))
}

/// The same, and `None` too if any operand is a number.
#[pyfunction]
pub fn call_on_arrays<'py>(
    paths: &Bound<'py, PyDict>,
    function: &Bound<'py, PyAny>,
    rule: &Bound<'py, PyAny>,
    operands: &Bound<'py, PyTuple>,
    out: Option<&Bound<'py, PyAny>>,
    options: &Bound<'py, PyTuple>,
) -> PyResult<Option<Outcome<'py>>> {
    let is_number =
        |of: Borrowed<PyAny>| of.is_instance_of::<PyInt>() || of.is_exact_instance_of::<PyFloat>();
    if operands.iter_borrowed().any(is_number) {
        return Ok(None);
    }
    call_by_fast_path(paths, function, rule, operands, out, options)
}

/// Prepares calls on plain arrays.
#[pyclass(frozen, module = "ferrokern._native")]
pub struct FastPath {
    /// The package's `Library`, which is asked whatever is not known yet.
    library: Py<PyAny>,
    /// Without their subclasses, which may stand for something else.
    types: Vec<Py<PyType>>,
    reader: Arc<Reader>,
    /// By GPU and stream.
    places: Answers<(i32, usize), Place>,
    /// By the address of a rule, and a hexadecimal digit for the type of each operand.
    typings: Answers<(usize, u64), Typing>,
}

struct Place {
    device: Py<Device>,
    stream_lasts: bool,
    /// From a shape, strides and a type to a new array there.
    empty: Py<PyAny>,
}

struct Typing {
    /// It keeps its address from going to another.
    _rule: Py<PyAny>,
    result: Option<Dtype>,
    work: Option<Dtype>,
    /// The library's name for the type that is written.
    written: Py<PyAny>,
}

#[pymethods]
impl FastPath {
    #[staticmethod]
    fn of_torch(
        library: Py<PyAny>,
        types: Vec<Py<PyType>>,
        table: Bound<'_, PyCapsule>,
        is_grad_enabled: Py<PyAny>,
        increment_versions: Py<PyAny>,
    ) -> PyResult<Self> {
        Ok(Self::new(
            library,
            types,
            Reader::of_torch(&table, is_grad_enabled, increment_versions)?,
        ))
    }

    #[staticmethod]
    fn of_cupy(
        library: Py<PyAny>,
        types: Vec<Py<PyType>>,
        export: Py<PyAny>,
        current_stream: Py<PyAny>,
    ) -> Self {
        Self::new(library, types, Reader::Cupy { export, current_stream })
    }
}

/// What the arrays of a call have in common.
struct Imports {
    owners: Vec<Py<PyAny>>,
    base_bytes: usize,
    gpu: Option<i32>,
}

impl FastPath {
    fn new(library: Py<PyAny>, types: Vec<Py<PyType>>, reader: Reader) -> Self {
        Self {
            library,
            types,
            reader: Arc::new(reader),
            places: Answers::new(),
            typings: Answers::new(),
        }
    }

    /// `None` unless all arrays are plain arrays on one GPU, and `out` has the type of the result.
    fn prepare(
        &self,
        rule: &Bound<'_, PyAny>,
        operands: &Bound<'_, PyTuple>,
        out: Option<&Bound<'_, PyAny>>,
    ) -> PyResult<Option<Prepared>> {
        let mut imports =
            Imports { owners: Vec::with_capacity(operands.len() + 1), base_bytes: 0, gpu: None };
        let (mut imported, mut digits) = (Vec::with_capacity(operands.len()), Some(1u64));
        for object in operands.iter_borrowed() {
            let Some((operand, digit)) = self.operand(&object, &mut imports) else {
                return Ok(None);
            };
            imported.push(operand);
            digits = digits.and_then(|digits| digits.checked_mul(16)).map(|digits| digits + digit);
        }
        let out = out.map(|out| self.import(out, &mut imports).ok_or(())).transpose();
        let (Imports { owners, base_bytes, gpu: Some(gpu) }, Some(digits), Ok(out)) =
            (imports, digits, out)
        else {
            return Ok(None);
        };

        let (py, library) = (rule.py(), self.library.bind(rule.py()));
        let typing = self.typings.get((rule.as_ptr() as usize, digits), || {
            let (result, work, written): (String, Option<String>, _) =
                library.call_method1("find_types", (rule, operands))?.extract()?;
            let work = work.as_deref().map(dtype_named).transpose()?;
            Ok(Typing {
                _rule: rule.clone().unbind(),
                result: dtype_named(&result).ok(),
                work,
                written,
            })
        })?;
        let stream = self.reader.current_stream(py, gpu)?;
        let place = self.places.get((gpu, stream), || {
            let (device, stream_lasts, empty) =
                library.call_method1("find_place", (gpu,))?.extract()?;
            Ok(Place { device, stream_lasts, empty })
        })?;

        // SAFETY: it is a stream of that device, and the package knows which ones last. The
        // arrays are held until their work is over.
        let call =
            unsafe { Call::new(place.device.get(), Some(stream), place.stream_lasts, imported) };
        let work = typing.work;
        let target = match out {
            Some(out) if Some(out.dtype()) != typing.result => return Ok(None),
            Some(out) => Target::Given(out),
            None => {
                let reader = self.reader.clone();
                Target::New(Box::new(move |py, shape| place.allocate(py, &reader, &typing, shape)))
            }
        };
        Ok(Some(Prepared { call, work, target, owners, base_bytes, result: None }))
    }

    /// The operand, and the digit for its type.
    fn operand(&self, object: &Bound<'_, PyAny>, imports: &mut Imports) -> Option<(Imported, u64)> {
        if let Ok(float) = object.cast_exact::<PyFloat>() {
            Some((Imported::Scalar(Value::Float(float.value())), 0xf))
        } else if object.is_instance_of::<PyInt>() {
            // NumPy has its own verdict on an integer that may not fit.
            let value = Value::Integer(object.extract::<i32>().ok()?.into());
            Some((
                Imported::Scalar(value),
                if object.is_instance_of::<PyBool>() { 0xe } else { 0xd },
            ))
        } else {
            let array = self.import(object, imports)?;
            let digit = array.dtype() as u64;
            Some((Imported::Array(array), digit))
        }
    }

    fn import(&self, object: &Bound<'_, PyAny>, imports: &mut Imports) -> Option<Description> {
        let is_known =
            self.types.iter().any(|known| known.as_ptr() == object.get_type_ptr().cast());
        if !is_known || !self.reader.is_plain(object) {
            return None;
        }
        imports.base_bytes += self.reader.base_bytes(object).ok()?;
        // SAFETY: it is of this library.
        let (array, (kind, gpu)) = unsafe { self.reader.describe(object) }.ok()?;
        if array.dtype().is_complex() && self.reader.may_be_conjugated(object) {
            return None;
        }
        imports.owners.push(object.clone().unbind());
        (kind == dlpack::CUDA && *imports.gpu.get_or_insert(gpu) == gpu).then_some(array)
    }
}

impl Place {
    /// A result that the library allocates, so that it is like any other of its arrays. The library
    /// frees it in the order of the stream that it is made on, which is the call's.
    fn allocate(
        &self,
        py: Python<'_>,
        reader: &Reader,
        typing: &Typing,
        shape: &[usize],
    ) -> PyResult<NewArray> {
        let stride = |axis: usize| {
            shape[axis + 1..]
                .iter()
                .fold(1usize, |stride, &extent| stride.saturating_mul(extent.max(1)))
        };
        let strides = PyTuple::new(py, (0..shape.len()).map(stride))?;
        let object =
            self.empty.bind(py).call1((PyTuple::new(py, shape)?, strides, &typing.written))?;
        // SAFETY: it is of this library.
        let (description, _) = unsafe { reader.describe(&object) }?;
        Ok(NewArray { object: object.unbind(), description, owner: None })
    }
}

/// What Python has answered. It never runs under the lock.
struct Answers<K, V>(Mutex<BTreeMap<K, Arc<V>>>);

impl<K: Ord, V> Answers<K, V> {
    fn new() -> Self {
        Self(Mutex::default())
    }

    fn get(&self, key: K, ask: impl FnOnce() -> PyResult<V>) -> PyResult<Arc<V>> {
        let known = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(answer) = known().get(&key) {
            return Ok(answer.clone());
        }
        let answer = Arc::new(ask()?);
        known().entry(key).or_insert_with(|| answer.clone());
        Ok(answer)
    }
}
