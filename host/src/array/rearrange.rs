//! Other views of the same elements. None of these touches the device.

use std::ops::{Bound, RangeBounds};

use super::layout::Layout;
use super::storage::{Borrowed, Exclusive, Storage};
use super::{Strided, View, ViewMut};
use crate::error::require;
use crate::{Element, Result};

impl<T: Element, S: Storage> Strided<T, S> {
    /// The same elements, in row-major order, with another shape. They must be evenly spaced, as an
    /// array's always are; copy a view that is refused with [`to_array`](Self::to_array).
    pub fn reshape(self, shape: impl AsRef<[usize]>) -> Result<Self> {
        let (old, new) = (self.shape(), Layout::row_major("reshape", shape.as_ref())?);
        require!(
            new.len() == self.len(),
            "reshape",
            "shapes {old:?} and {:?} differ in size",
            new.shape()
        );
        let spacing = if self.is_empty() { Some(1) } else { self.layout.flat_stride() };
        require!(
            spacing.is_some(),
            "reshape",
            "shape {old:?} with strides {:?} is not evenly spaced",
            self.strides()
        );
        let axes = new.axes().map(|(extent, stride)| (extent, stride * spacing.unwrap_or(1)));
        Ok(self.rearranged(0, Layout::from_axes(axes)))
    }

    fn rearranged(self, offset: isize, layout: Layout) -> Self {
        let address = self.address.wrapping_add_signed((offset * size_of::<T>() as isize) as i64);
        Self { address, layout, ..self }
    }
}

impl<T: Element, S: Borrowed> Strided<T, S> {
    /// Swaps the last two axes, which transposes each matrix of a batch. With fewer it does nothing.
    pub fn t(self) -> Self {
        let layout = self.layout.transposed();
        self.rearranged(0, layout)
    }

    /// Reorders the axes: axis i of the result is axis `order[i]`.
    pub fn permute(self, order: impl AsRef<[usize]>) -> Result<Self> {
        let (order, rank) = (order.as_ref(), self.shape().len());
        let is_order = order.len() == rank && (0..rank).all(|axis| order.contains(&axis));
        require!(
            is_order,
            "permute",
            "{order:?} is not an order of the axes of shape {:?}",
            self.shape()
        );
        let layout =
            Layout::from_axes(order.iter().map(|&axis| (self.shape()[axis], self.strides()[axis])));
        Ok(self.rearranged(0, layout))
    }

    /// Keeps a range of one axis.
    pub fn slice(self, axis: usize, range: impl RangeBounds<usize>) -> Result<Self> {
        let (extent, stride) = self.layout.axis("slice", axis)?;
        let start = match range.start_bound() {
            Bound::Included(&start) => start,
            Bound::Excluded(&before) => before.saturating_add(1),
            Bound::Unbounded => 0,
        };
        let end = match range.end_bound() {
            Bound::Included(&last) => last.saturating_add(1),
            Bound::Excluded(&end) => end,
            Bound::Unbounded => extent,
        };
        require!(
            start <= end && end <= extent,
            "slice",
            "{start}..{end} is not within axis {axis} of shape {:?}",
            self.shape()
        );
        let layout = self.layout.splice(axis, [(end - start, stride)]);
        Ok(self.rearranged(if start < end { start as isize * stride } else { 0 }, layout))
    }

    /// Keeps every `step`th index of one axis. A negative step goes backwards from the last.
    pub fn step_by(self, axis: usize, step: isize) -> Result<Self> {
        let (extent, stride) = self.layout.axis("step_by", axis)?;
        require!(step != 0, "step_by", "the step is zero");
        let kept = extent.div_ceil(step.unsigned_abs());
        let layout =
            self.layout.splice(axis, [(kept, if kept > 1 { stride * step } else { stride })]);
        let first = if step < 0 { extent.saturating_sub(1) } else { 0 };
        Ok(self.rearranged(first as isize * stride, layout))
    }

    /// Fixes one axis at an index, and drops it.
    pub fn select(self, axis: usize, index: usize) -> Result<Self> {
        let (extent, stride) = self.layout.axis("select", axis)?;
        require!(
            index < extent,
            "select",
            "{index} is not within axis {axis} of shape {:?}",
            self.shape()
        );
        let layout = self.layout.splice(axis, []);
        Ok(self.rearranged(index as isize * stride, layout))
    }

    /// The diagonal of each matrix, as one axis in place of the last two.
    pub fn diagonal(self) -> Result<Self> {
        let (shape, strides) = (self.shape(), self.strides());
        require!(shape.len() >= 2, "diagonal", "shape {shape:?} has no matrices");
        let axis = shape.len() - 2;
        let diagonal =
            (shape[axis].min(shape[axis + 1]), strides[axis].wrapping_add(strides[axis + 1]));
        let layout = self.layout.splice(axis + 1, []).splice(axis, [diagonal]);
        Ok(self.rearranged(0, layout))
    }

    /// Adds an axis of length 1, which becomes axis `axis`.
    pub fn insert_axis(self, axis: usize) -> Result<Self> {
        let (shape, most) = (self.shape(), ferrokern_kernels::index::MAX_RANK);
        require!(axis <= shape.len(), "insert_axis", "shape {shape:?} has no place {axis}");
        require!(shape.len() < most, "insert_axis", "shape {shape:?} already has {most} axes");
        let layout = self.layout.with_axis(axis);
        Ok(self.rearranged(0, layout))
    }
}

impl<T: Element> View<'_, T> {
    /// Repeats the elements to fill `shape`, by NumPy's rules.
    pub fn broadcast(self, shape: impl AsRef<[usize]>) -> Result<Self> {
        Ok(self.rearranged(0, self.layout.broadcast("broadcast", shape.as_ref())?))
    }
}

impl<T: Element> ViewMut<'_, T> {
    /// The parts before an `index` of one axis and from it on, which can be written, or read, at the same time.
    pub fn split_at_mut(self, axis: usize, index: usize) -> Result<(Self, Self)> {
        let (extent, _) = self.layout.axis("split_at_mut", axis)?;
        require!(
            index <= extent,
            "split_at_mut",
            "{index} is not within axis {axis} of shape {:?}",
            self.shape()
        );
        let whole = || self.stored_in(Exclusive(self.storage.0));
        Ok((whole().slice(axis, ..index)?, whole().slice(axis, index..)?))
    }
}
