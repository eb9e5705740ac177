//! Arrays and views: one strided model, with several kinds of storage.

#[cfg(feature = "cust")]
mod cust;
pub(crate) mod foreign;
pub(crate) mod layout;
mod rearrange;
pub mod storage;
mod untyped;

use std::fmt;
use std::marker::PhantomData;

use layout::Layout;
use storage::{Exclusive, Owned, Shared, Storage, Writable};
pub(crate) use untyped::{Untyped, common_shape};

use crate::device::Buffer;
use crate::error::{host_vec, require};
use crate::{Device, Element, Result};

/// Elements on a device, with a shape and strides. Use it as [`Array`], [`View`] or [`ViewMut`].
///
/// It has up to 8 axes. Where an operation takes matrices or vectors, leading axes are the batch.
#[derive(Clone, Copy)]
pub struct Strided<T, S> {
    /// Every element of the layout lies in the storage. If that is writable, no two coincide.
    address: u64,
    layout: Layout,
    storage: S,
    element: PhantomData<T>,
}

/// An array that owns its memory. It is always dense and row-major.
pub type Array<T> = Strided<T, Owned>;

/// A view to read from. Transposing, slicing and broadcasting one costs nothing. It cannot outlive its array:
///
/// ```compile_fail,E0505
/// # let device = ferrokern::Device::simulator();
/// let a = device.zeros::<f64>([2, 2]).unwrap();
/// let view = a.view().t();
/// drop(a);
/// view.sum();
/// ```
pub type View<'a, T> = Strided<T, Shared<'a>>;

/// A view to write to. The borrow checker keeps it apart from every input:
///
/// ```compile_fail,E0502
/// # let device = ferrokern::Device::simulator();
/// let mut a = device.zeros::<f64>([2, 2]).unwrap();
/// ferrokern::Gemm::new().run(a.view(), a.view(), a.view_mut());
/// ```
///
/// No two of its elements coincide, so it cannot be broadcast:
///
/// ```compile_fail,E0599
/// # let device = ferrokern::Device::simulator();
/// device.zeros::<f64>([2]).unwrap().view_mut().broadcast([2, 2]);
/// ```
pub type ViewMut<'a, T> = Strided<T, Exclusive<'a>>;

impl Device {
    /// Copies `values`, in row-major order, into a new array.
    pub fn upload<T: Element>(&self, values: &[T], shape: impl AsRef<[usize]>) -> Result<Array<T>> {
        let layout = Layout::row_major("upload", shape.as_ref())?;
        require!(
            layout.len() == values.len(),
            "upload",
            "{} values do not fill shape {:?}",
            values.len(),
            layout.shape()
        );
        Ok(Array::owning(Buffer::holding(self, values)?, layout))
    }

    /// A new array of zeros.
    pub fn zeros<T: Element>(&self, shape: impl AsRef<[usize]>) -> Result<Array<T>> {
        Array::written_by(self, "zeros", shape.as_ref(), |mut array| array.fill(T::default()))
    }

    /// A new array with `value` everywhere.
    pub fn full<T: Element>(&self, value: T, shape: impl AsRef<[usize]>) -> Result<Array<T>> {
        Array::written_by(self, "full", shape.as_ref(), |mut array| array.fill(value))
    }
}

impl<T: Element> Array<T> {
    fn owning(buffer: Buffer, layout: Layout) -> Self {
        Self { address: buffer.address(), layout, storage: Owned(buffer), element: PhantomData }
    }

    /// Its memory and its layout.
    pub(crate) fn into_parts(self) -> (Buffer, Layout) {
        (self.storage.0, self.layout)
    }

    /// A new array, of which `write` must set every element that will be read.
    pub(crate) fn written_by(
        device: &Device,
        operation: &str,
        shape: &[usize],
        write: impl FnOnce(ViewMut<'_, T>) -> Result<()>,
    ) -> Result<Self> {
        let mut array = Self::unwritten(device, operation, shape)?;
        write(array.view_mut())?;
        Ok(array)
    }

    /// A new array that holds whatever its memory held.
    pub(crate) fn unwritten(device: &Device, operation: &str, shape: &[usize]) -> Result<Self> {
        let layout = Layout::row_major(operation, shape)?;
        Ok(Self::owning(Buffer::new(device, layout.len() * size_of::<T>())?, layout))
    }
}

impl<'a, T: Element> View<'a, T> {
    /// The same elements, to write to: for algorithms that work on several parts of one array.
    ///
    /// # Safety
    /// The view must be part of a writable one, and no input of the call it is given to may overlap it.
    pub(crate) unsafe fn assume_exclusive(self) -> ViewMut<'a, T> {
        self.stored_in(Exclusive(self.storage.0))
    }
}

impl<T: Element, S: Storage> Strided<T, S> {
    /// The length of each axis.
    pub fn shape(&self) -> &[usize] {
        self.layout.shape()
    }

    /// The distance between neighbours along each axis, in elements.
    pub fn strides(&self) -> &[isize] {
        self.layout.strides()
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.layout.len()
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The device that holds the elements.
    pub fn device(&self) -> &Device {
        self.storage.device()
    }

    /// The device address of the first element, for other CUDA libraries.
    pub fn address(&self) -> u64 {
        self.address
    }

    /// A view of all of it.
    pub fn view(&self) -> View<'_, T> {
        self.stored_in(Shared(self.device()))
    }

    /// A dense, row-major copy on the device.
    pub fn to_array(&self) -> Result<Array<T>> {
        Array::written_by(self.device(), "copy", self.shape(), |mut copy| {
            copy.copy_from(self.view())
        })
    }

    /// Waits for the device, and copies the elements to the host in row-major order.
    pub fn to_vec(&self) -> Result<Vec<T>> {
        if !self.is_empty() && self.layout.flat_stride() != Some(1) {
            return self.to_array()?.to_vec();
        }
        let mut values = host_vec("download", T::default(), self.len())?;
        // SAFETY: the elements are dense, and lie in the storage.
        unsafe { self.device().read(self.address, bytemuck::cast_slice_mut(&mut values)) }?;
        Ok(values)
    }

    pub(crate) fn layout(&self) -> &Layout {
        &self.layout
    }

    fn stored_in<Other>(&self, storage: Other) -> Strided<T, Other> {
        Strided { address: self.address, layout: self.layout, storage, element: PhantomData }
    }
}

impl<T: Element, S: Writable> Strided<T, S> {
    /// A view of all of it, to write to.
    pub fn view_mut(&mut self) -> ViewMut<'_, T> {
        self.stored_in(Exclusive(self.device()))
    }
}

impl<'a, T: Element, S: Storage> From<&'a Strided<T, S>> for View<'a, T> {
    fn from(array: &'a Strided<T, S>) -> Self {
        array.view()
    }
}

impl<T: Element, S: Storage> fmt::Debug for Strided<T, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{}{:?} with strides {:?} on {:?}",
            T::DTYPE,
            self.shape(),
            self.strides(),
            self.device()
        )
    }
}
