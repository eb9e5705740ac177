//! Fills, casts, and copies between any two layouts.

use std::fmt::Display;

use ferrokern_kernels::elementwise::{Input, MapOp, MapSpec};
use ferrokern_kernels::scalar::{Dtype, Raw};

use super::launch::{Map, Source};
use super::tiles;
use crate::array::Untyped;
use crate::array::layout::Layout;
use crate::storage::{Storage, Writable};
use crate::{Arithmetic, Array, Device, Element, Error, ErrorKind, Result, Strided, View};

const OPERATION: &str = "copy";

impl<T: Element, S: Writable> Strided<T, S> {
    /// Sets every element to `value`.
    pub fn fill(&mut self, value: T) -> Result<()> {
        // SAFETY: this is a live view, and is borrowed exclusively.
        unsafe { fill(value.raw(), self.untyped()) }
    }

    /// Copies `source`, which is broadcast to this shape.
    pub fn copy_from<'a>(&mut self, source: impl Into<View<'a, T>>) -> Result<()> {
        // SAFETY: both are live views, and this one is borrowed exclusively.
        unsafe { convert(source.into().untyped(), self.untyped()) }
    }

    /// Converts `source`, which is broadcast to this shape. See [`cast`](Self::cast).
    pub fn cast_from<'a, U: Arithmetic>(&mut self, source: impl Into<View<'a, U>>) -> Result<()>
    where
        T: Arithmetic,
    {
        // SAFETY: both are live views, and this one is borrowed exclusively.
        unsafe { convert(source.into().untyped(), self.untyped()) }
    }
}

impl<T: Arithmetic, S: Storage> Strided<T, S> {
    /// The elements as another type, in a new array.
    ///
    /// A float takes the nearest value, ties to even. An integer wraps another integer, and truncates
    /// a float: beyond its range it saturates, and NaN becomes zero. A complex type never becomes a real one.
    pub fn cast<U: Arithmetic>(&self) -> Result<Array<U>> {
        Array::written_by(self.device(), "cast", self.shape(), |mut out| out.cast_from(self.view()))
    }
}

/// A copy moves bits, so one kernel serves all types of a size.
fn copy_spec(dtype: Dtype) -> MapSpec {
    let carrier = match dtype {
        Dtype::I8 | Dtype::U8 => Dtype::U8,
        Dtype::F16 | Dtype::Bf16 => Dtype::F16,
        Dtype::F32 | Dtype::I32 => Dtype::I32,
        Dtype::F64 | Dtype::I64 | Dtype::C64 => Dtype::I64,
        Dtype::C128 => Dtype::C128,
    };
    MapSpec { dtypes: [carrier; 2], op: MapOp::Copy }
}

/// # Safety
/// As for [`Map::launch`].
pub(crate) unsafe fn fill(value: Raw, out: Untyped) -> Result<()> {
    // SAFETY: the caller's contract.
    unsafe { Map::new(copy_spec(out.dtype), &[Source::Scalar(value)], out)?.launch(out.device) }
}

/// Fails if a cast from one kind of type `to` another would drop imaginary parts.
pub(crate) fn require_whole(are_complex: [bool; 2], to: impl Display) -> Result<()> {
    match are_complex {
        [true, false] => Err(Error::new(
            ErrorKind::Unsupported,
            format!(
                "complex numbers cannot become {to}: take their real part, or their absolute value"
            ),
        )),
        _ => Ok(()),
    }
}

/// Copies `source` into `out`, with its shape and its type.
///
/// # Safety
/// As for [`Map::launch`].
pub(crate) unsafe fn convert(source: Untyped, out: Untyped) -> Result<()> {
    if source.dtype != out.dtype {
        require_whole([source.dtype.is_complex(), out.dtype.is_complex()], out.dtype)?;
        let spec = MapSpec { dtypes: [source.dtype, out.dtype], op: MapOp::Cast };
        // SAFETY: the caller's contract.
        return unsafe { Map::new(spec, &[Source::Array(source)], out)?.launch(out.device) };
    }
    out.device.check_same(OPERATION, [source.device])?;
    let source = (source.address, source.layout.broadcast(OPERATION, out.shape())?);
    // SAFETY: the caller's contract.
    unsafe { copy(out.device, out.dtype, (out.address, out.layout), source) }
}

/// Copies between two arrays of one shape, each given by its address and its layout.
///
/// # Safety
/// As for [`Map::launch`].
pub(crate) unsafe fn copy(
    device: &Device,
    dtype: Dtype,
    target: (u64, Layout),
    source: (u64, Layout),
) -> Result<()> {
    let inputs = [Input { address: source.0, value: Raw::ZERO }, Input::default()];
    let layouts = [source.1, source.1.repeating_one()];
    let map =
        Map::of_layouts(copy_spec(dtype), (inputs, layouts), [Raw::ZERO; 2], (target.0, &target.1));
    // SAFETY: the caller's contract.
    unsafe { tiles::launch(device, &map).unwrap_or_else(|| map.launch(device)) }
}
