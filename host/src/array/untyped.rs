//! Arrays with their type as a value, so that an operation is compiled once for all types.

use std::marker::PhantomData;

use ferrokern_kernels::scalar::Dtype;

use super::layout::{Layout, Shape, broadcast_together};
use super::storage::{Shared, Storage};
use super::{Strided, View};
use crate::{Device, Element, Result};

/// Where the elements of an array would be. Unlike a view it promises nothing of that memory, so
/// whatever touches the elements is `unsafe`.
#[derive(Clone, Copy, Debug)]
pub struct Untyped<'a> {
    pub device: &'a Device,
    pub dtype: Dtype,
    pub address: u64,
    pub layout: Layout,
}

impl<'a> Untyped<'a> {
    pub fn shape(&self) -> &[usize] {
        self.layout.shape()
    }

    pub fn is_empty(&self) -> bool {
        self.layout.len() == 0
    }

    /// The real and the imaginary parts of a complex array.
    pub fn parts(self) -> [Self; 2] {
        let (dtype, axes) = (self.dtype.real(), self.layout.axes());
        let layout =
            Layout::from_axes(axes.map(|(extent, stride)| (extent, stride.wrapping_mul(2))));
        [0, dtype.size() as u64].map(|before| Self {
            dtype,
            address: self.address + before,
            layout,
            ..self
        })
    }

    /// # Safety
    /// The elements must have this type, and must be live for all work that is queued with the view.
    pub unsafe fn typed<T: Element>(self) -> View<'a, T> {
        let Self { device, address, layout, .. } = self;
        View { address, layout, storage: Shared(device), element: PhantomData }
    }
}

/// The shape that all these arrays broadcast to.
pub fn common_shape(operation: &str, arrays: &[Untyped]) -> Result<Shape> {
    (arrays.iter())
        .try_fold(Shape::new(), |shape, array| broadcast_together(operation, &shape, array.shape()))
}

impl<T: Element, S: Storage> Strided<T, S> {
    pub(crate) fn untyped(&self) -> Untyped<'_> {
        Untyped {
            device: self.device(),
            dtype: T::DTYPE,
            address: self.address(),
            layout: self.layout,
        }
    }
}
