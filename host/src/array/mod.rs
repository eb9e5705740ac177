//! Arrays and views: one strided model, with several kinds of storage.

#[cfg(feature = "cust")]
mod cust;
mod display;
pub(crate) mod foreign;
mod interop;
pub(crate) mod layout;
mod rearrange;
pub mod storage;
mod transfer;
mod untyped;

use std::fmt;
use std::marker::PhantomData;

use layout::Layout;
use storage::{Exclusive, Owned, Shared, Storage, Writable};
pub(crate) use untyped::{Untyped, common_shape};

use crate::device::Buffer;
use crate::error::require;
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
    /// A new array of zeros.
    pub fn zeros<T: Element>(&self, shape: impl AsRef<[usize]>) -> Result<Array<T>> {
        Array::written_by(self, "zeros", shape.as_ref(), |mut array| array.fill(T::default()))
    }

    /// A new array with `value` everywhere.
    pub fn full<T: Element>(&self, value: T, shape: impl AsRef<[usize]>) -> Result<Array<T>> {
        Array::written_by(self, "full", shape.as_ref(), |mut array| array.fill(value))
    }

    /// A new array of identity matrices: ones on the diagonal of its last two axes, which may differ, and zeros elsewhere.
    pub fn eye<T: Element>(&self, shape: impl AsRef<[usize]>) -> Result<Array<T>> {
        Array::written_by(self, "eye", shape.as_ref(), |array| array.fill_identity())
    }
}

impl<T: Element> ViewMut<'_, T> {
    /// Sets each matrix to the identity.
    pub(crate) fn fill_identity(mut self) -> Result<()> {
        self.fill(T::default())?;
        self.diagonal()?.fill(T::UNITY)
    }
}

impl<T: Element> Array<T> {
    fn owning(buffer: Buffer, layout: Layout) -> Self {
        Self { address: buffer.address(), layout, storage: Owned(buffer), element: PhantomData }
    }

    /// A view with the last two axes swapped, which transposes each matrix of a batch.
    pub fn t(&self) -> View<'_, T> {
        self.view().t()
    }

    /// A copy on the device. It is [`to_array`](Strided::to_array) by the name that Rust has for a clone that can fail.
    pub fn try_clone(&self) -> Result<Self> {
        self.to_array()
    }

    /// Hands the array to another [stream](Device::new_stream) of its device, whose later work waits for what is queued
    /// on this one. Nothing is copied, and the host does not wait. If it fails, the array is dropped.
    pub fn into_stream(mut self, stream: &Device) -> Result<Self> {
        let is_one_device = stream.shares_memory_with(self.device());
        require!(is_one_device, "into_stream", "the stream belongs to another device");
        self.storage.0.move_to(stream).map(|()| self)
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
        self.device().note_use(self.address);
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
