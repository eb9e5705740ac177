//! Views of memory that another library owns.

use std::marker::PhantomData;

use ferrokern_kernels::scalar::Dtype;

use super::layout::{Layout, MAX_LEN, len_of};
use super::storage::Shared;
use super::{View, ViewMut};
use crate::error::require;
use crate::{Device, Element, Result};

const OPERATION: &str = "view";

impl<'a, T: Element> View<'a, T> {
    /// A view of memory that something else owns, from the device address of its first element. Strides
    /// count elements. An address that is null or misaligned is an error.
    ///
    /// # Safety
    /// Every element must lie in memory that the device can read. It must stay there, and unchanged, for
    /// all work that is queued with the view; earlier writes must be ordered before the device's stream.
    pub unsafe fn from_raw_parts(
        device: &'a Device,
        address: u64,
        shape: &[usize],
        strides: &[isize],
    ) -> Result<Self> {
        let (address, layout) = check_placement(T::DTYPE, address, shape, strides)?;
        Ok(Self { address, layout, storage: Shared(device), element: PhantomData })
    }
}

impl<'a, T: Element> ViewMut<'a, T> {
    /// Like [`View::from_raw_parts`], to write to. Strides that interleave two axes are an error, since
    /// elements might then coincide.
    ///
    /// # Safety
    /// As for that. The memory must also be writable, and nothing else may use it during that work.
    pub unsafe fn from_raw_parts(
        device: &'a Device,
        address: u64,
        shape: &[usize],
        strides: &[isize],
    ) -> Result<Self> {
        // SAFETY: the caller's contract.
        let view = unsafe { View::from_raw_parts(device, address, shape, strides) }?;
        check_output(&view.layout)?;
        // SAFETY: the caller's contract.
        Ok(unsafe { view.assume_exclusive() })
    }
}

/// The address and the layout of an array that a caller has described.
pub fn check_placement(
    dtype: Dtype,
    address: u64,
    shape: &[usize],
    strides: &[isize],
) -> Result<(u64, Layout)> {
    let is_empty = len_of(OPERATION, shape)? == 0;
    require!(
        strides.len() == shape.len(),
        OPERATION,
        "shape {shape:?} does not go with strides {strides:?}"
    );
    // A stride that is never taken may be anything, and must not overflow what is derived from it.
    let axes = shape
        .iter()
        .zip(strides)
        .map(|(&extent, &stride)| (extent, if extent > 1 && !is_empty { stride } else { 1 }));
    let layout = Layout::from_axes(axes);
    let span = layout.axes().try_fold(0usize, |span, (extent, stride)| {
        span.checked_add(stride.unsigned_abs().checked_mul(extent.saturating_sub(1))?)
    });
    require!(
        span.is_some_and(|span| span <= MAX_LEN),
        OPERATION,
        "strides {strides:?} overflow the address space"
    );
    require!(
        is_empty || (address != 0 && address.is_multiple_of(dtype.size() as u64)),
        OPERATION,
        "the address {address:#x} is null, or not aligned for {dtype}"
    );
    // A kernel may start a copy of no bytes from an empty view, and even that must be aligned.
    let address = address - address % dtype.size() as u64;
    Ok((address, layout))
}

/// Fails if two elements might coincide.
pub fn check_output(layout: &Layout) -> Result<()> {
    require!(
        layout.len() == 0 || layout.has_nested_axes(),
        OPERATION,
        "an output of shape {:?} with strides {:?} may overlap itself",
        layout.shape(),
        layout.strides()
    );
    Ok(())
}
