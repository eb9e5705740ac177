//! Arrays whose type is a value.

use std::ops::{Deref, Range};
use std::sync::Arc;

use arrayvec::ArrayVec;
use ferrokern_kernels::index::MAX_RANK;

use super::{Assign, Dtype, Elements, Operation, Shape};
use crate::array::Untyped;
use crate::array::foreign::check_placement;
use crate::array::layout::Layout;
use crate::device::Buffer;
use crate::error::{host_vec, require};
use crate::{Array, Device, Element, Result};

const OPERATION: &str = "array";

/// Where elements would lie. It promises nothing of that memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Description {
    dtype: Dtype,
    address: u64,
    layout: Layout,
}

impl Description {
    /// Strides count elements, and without them it is dense and row-major.
    pub fn new(address: u64, dtype: Dtype, shape: &[i64], strides: Option<&[i64]>) -> Result<Self> {
        require!(shape.len() <= MAX_RANK, OPERATION, "shape {shape:?} has more than 8 axes");
        let is_shape = shape.iter().all(|&extent| extent >= 0);
        require!(is_shape, OPERATION, "shape {shape:?} has a negative length");
        let shape: Shape = shape.iter().map(|&extent| extent as usize).collect();
        let strides: ArrayVec<_, MAX_RANK> = match strides {
            Some(given) => given.iter().take(shape.len()).map(|&stride| stride as isize).collect(),
            None => Layout::row_major(OPERATION, &shape)?.strides().iter().copied().collect(),
        };
        let (address, layout) = check_placement(dtype, address, &shape, &strides)?;
        Ok(Self { dtype, address, layout })
    }

    /// The device address of the first element.
    pub fn address(&self) -> u64 {
        self.address
    }

    /// The type of the elements.
    pub fn dtype(&self) -> Dtype {
        self.dtype
    }

    /// The length of each axis.
    pub fn shape(&self) -> &[usize] {
        self.layout.shape()
    }

    /// The distance between neighbours along each axis, in elements.
    pub fn strides(&self) -> &[isize] {
        self.layout.strides()
    }

    /// Bytes in the elements.
    pub fn bytes(&self) -> usize {
        self.layout.len() * self.dtype.size()
    }

    /// Whether the ranges of memory that the two lie in meet.
    pub(super) fn may_overlap(&self, other: &Self) -> bool {
        let (a, b) = (self.span(), other.span());
        a.start < b.end && b.start < a.end && self.bytes() > 0 && other.bytes() > 0
    }

    fn check_len(&self, bytes: usize) -> Result<()> {
        let (shape, dtype) = (self.shape(), self.dtype);
        require!(
            bytes == self.bytes(),
            "copy",
            "{bytes} bytes do not fill shape {shape:?} of {dtype}"
        );
        Ok(())
    }

    fn span(&self) -> Range<i128> {
        let (first, size) = (i128::from(self.address), self.dtype.size() as i128);
        self.layout.axes().fold(first..first + size, |span, (extent, stride)| {
            let reach = (extent as i128 - 1) * size * stride as i128;
            span.start + reach.min(0)..span.end + reach.max(0)
        })
    }
}

/// Elements on a device, which belong to one of its streams. Clones share them, and may write them:
/// the stream puts their work in order.
#[derive(Clone, Debug)]
pub struct DynArray {
    description: Description,
    device: Device,
    /// `None` if the memory is foreign.
    memory: Option<Arc<Buffer>>,
}

impl DynArray {
    /// A dense array that holds whatever its memory held.
    pub fn new(device: &Device, dtype: Dtype, shape: &[usize]) -> Result<Self> {
        let layout = Layout::row_major(OPERATION, shape)?;
        Ok(Self::owning(dtype, (Buffer::new(device, layout.len() * dtype.size())?, layout)))
    }

    /// A dense copy of `bytes`.
    pub fn upload(device: &Device, dtype: Dtype, shape: &[usize], bytes: &[u8]) -> Result<Self> {
        let layout = Layout::row_major(OPERATION, shape)?;
        Description { dtype, address: 0, layout }.check_len(bytes.len())?;
        Ok(Self::owning(dtype, (Buffer::holding(device, bytes)?, layout)))
    }

    /// Waits for its stream, and replaces the elements of a dense array by `bytes`.
    pub fn upload_from(&self, bytes: &[u8]) -> Result<()> {
        self.check_len(bytes.len())?;
        let is_dense = bytes.is_empty() || self.layout.flat_stride() == Some(1);
        require!(is_dense, OPERATION, "only a dense array can be uploaded into");
        // SAFETY: the elements are dense, and have as many bytes.
        unsafe { self.device.write(self.address, bytes) }
    }

    /// An array in memory that something else owns.
    ///
    /// # Safety
    /// The elements must lie in memory of the device until the work that is queued with the array or
    /// a clone is over, and as an output they must be writable. Their use by any other stream must be
    /// ordered with that work.
    pub unsafe fn borrowing(device: &Device, description: Description) -> Self {
        Self { description, device: device.clone(), memory: None }
    }

    /// The device and the stream that it belongs to.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// Waits for its stream, and copies the elements into `bytes` in row-major order.
    pub fn download_into(&self, bytes: &mut [u8]) -> Result<()> {
        self.check_len(bytes.len())?;
        if !bytes.is_empty() && self.layout.flat_stride() != Some(1) {
            return self.cast(self.dtype)?.download_into(bytes);
        }
        // SAFETY: the elements are dense, and have as many bytes.
        unsafe { self.device.read(self.address, bytes) }
    }

    /// The same, into new memory.
    pub fn download(&self) -> Result<Elements<'static>> {
        let mut bytes = host_vec("download", 0, self.bytes())?;
        self.download_into(&mut bytes)?;
        Ok(Elements { of: self.dtype.into(), bytes: bytes.into() })
    }

    /// A dense copy in `dtype`.
    pub fn cast(&self, dtype: Dtype) -> Result<Self> {
        Ok(Assign.compute(&self.device, &[self.clone().into()], dtype)?.0)
    }

    /// The same elements, with the last two axes swapped.
    pub fn transposed(&self) -> Self {
        self.rearranged(self.layout.transposed())
    }

    /// The same elements, with all axes in the reverse order.
    pub fn reversed(&self) -> Self {
        self.rearranged(Layout::from_axes(self.layout.axes().rev()))
    }

    /// Some of its elements, from the one at an `offset` on. That and the strides count elements.
    pub fn view(&self, offset: i64, shape: &[i64], strides: &[i64]) -> Result<Self> {
        let address =
            self.address.wrapping_add_signed(offset.wrapping_mul(self.dtype.size() as i64));
        let description = Description::new(address, self.dtype, shape, Some(strides))?;
        let (part, whole) = (description.span(), self.span());
        let is_within = self.bytes() > 0 && whole.start <= part.start && part.end <= whole.end;
        require!(
            description.bytes() == 0 || is_within,
            OPERATION,
            "a view reaches outside its array"
        );
        Ok(Self { description, ..self.clone() })
    }

    /// Its elements in row-major order, as one axis. They are copied unless they are evenly spaced.
    pub fn flat(&self) -> Result<Self> {
        self.merged(&(0..self.shape().len()).collect::<Shape>())
    }

    /// A `range` of a vector.
    pub fn part(&self, range: Range<usize>) -> Result<Self> {
        let stride = self.strides().first().map_or(0, |&stride| stride as i64);
        self.view(range.start as i64 * stride, &[range.len() as i64], &[stride])
    }

    /// Its elements with these `axes` merged into a last one. They are copied unless they are evenly spaced along that.
    pub(super) fn merged(&self, axes: &[usize]) -> Result<Self> {
        let picked = |is_merged| {
            let all = self.layout.axes().enumerate();
            all.filter(move |(axis, _)| axes.contains(axis) == is_merged).map(|(_, axis)| axis)
        };
        let (kept, merged) = (Layout::from_axes(picked(false)), Layout::from_axes(picked(true)));
        require!(kept.shape().len() < MAX_RANK, OPERATION, "there is no room for another axis");
        match if self.bytes() == 0 { Some(1) } else { merged.flat_stride() } {
            Some(stride) => {
                Ok(self.rearranged(Layout::from_axes(kept.axes().chain([(merged.len(), stride)]))))
            }
            None => {
                let copy = self
                    .rearranged(Layout::from_axes(kept.axes().chain(merged.axes())))
                    .cast(self.dtype)?;
                copy.merged(&(kept.shape().len()..self.shape().len()).collect::<Shape>())
            }
        }
    }

    /// The real and the imaginary parts of a complex array.
    pub(super) fn parts(&self) -> [Self; 2] {
        let of = |Untyped { dtype, address, layout, .. }| Description { dtype, address, layout };
        self.untyped().parts().map(|part| Self { description: of(part), ..self.clone() })
    }

    /// The same elements, without the axes of length 1 that `is_dropped` picks.
    pub(super) fn squeezed(&self, is_dropped: impl Fn(usize) -> bool) -> Self {
        let axes = self.layout.axes().enumerate();
        let kept = axes.filter(|&(axis, (extent, _))| extent != 1 || !is_dropped(axis));
        self.rearranged(Layout::from_axes(kept.map(|(_, axis)| axis)))
    }

    /// The same elements, for work on another stream of the device.
    ///
    /// # Safety
    /// That work must be ordered with this array's own stream, before and after.
    pub(super) unsafe fn lent_to(&self, stream: &Device) -> Self {
        Self { description: self.description, device: stream.clone(), memory: self.memory.clone() }
    }

    pub(super) fn untyped(&self) -> Untyped<'_> {
        let Description { dtype, address, layout } = self.description;
        self.device.note_use(address);
        Untyped { device: &self.device, dtype, address, layout }
    }

    fn owning(dtype: Dtype, (memory, layout): (Buffer, Layout)) -> Self {
        let description = Description { dtype, address: memory.address(), layout };
        Self { description, device: memory.device().clone(), memory: Some(memory.into()) }
    }

    fn rearranged(&self, layout: Layout) -> Self {
        Self { description: Description { layout, ..self.description }, ..self.clone() }
    }
}

impl Deref for DynArray {
    type Target = Description;

    fn deref(&self) -> &Description {
        &self.description
    }
}

impl<T: Element> From<Array<T>> for DynArray {
    fn from(array: Array<T>) -> Self {
        Self::owning(T::DTYPE, array.into_parts())
    }
}
