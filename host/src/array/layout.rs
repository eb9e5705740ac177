//! Shapes and strides, apart from any memory.

use std::cmp::Reverse;

use arrayvec::ArrayVec;
use ferrokern_kernels::index::{Axes, MAX_RANK, Strides};
use ferrokern_kernels::scalar::Dtype;

use crate::error::require;
use crate::{Error, Result};

/// The length of each axis.
pub type Shape = ArrayVec<usize, MAX_RANK>;

/// Strides count elements. The product of the nonzero extents is at most [`MAX_LEN`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Layout {
    rank: usize,
    shape: [usize; MAX_RANK],
    strides: [isize; MAX_RANK],
}

/// Small enough that the bytes of any element type fit an `isize`.
pub const MAX_LEN: usize = isize::MAX as usize / Dtype::LARGEST;

/// The product of `extents`, unless it is too large for an array, even apart from its zeros.
pub fn checked_len(extents: impl IntoIterator<Item = usize>) -> Option<usize> {
    let mut is_empty = false;
    let len = extents.into_iter().try_fold(1usize, |len, extent| {
        is_empty |= extent == 0;
        len.checked_mul(extent.max(1)).filter(|&len| len <= MAX_LEN)
    })?;
    Some(if is_empty { 0 } else { len })
}

/// The elements of a `shape`, or an error of the `operation` if no array can have it.
pub fn len_of(operation: &str, shape: &[usize]) -> Result<usize> {
    require!(shape.len() <= MAX_RANK, operation, "shape {shape:?} has more than {MAX_RANK} axes");
    checked_len(shape.iter().copied()).ok_or_else(|| {
        Error::invalid(operation, format_args!("shape {shape:?} overflows the address space"))
    })
}

/// The shape that NumPy broadcasts `a` and `b` to.
pub fn common_shape(a: &[usize], b: &[usize]) -> Option<Shape> {
    let (long, short) = if a.len() >= b.len() { (a, b) } else { (b, a) };
    let mut shape = Shape::try_from(long).ok()?;
    for (extent, &other) in shape.iter_mut().rev().zip(short.iter().rev()) {
        match (*extent, other) {
            (1, _) => *extent = other,
            _ if other == 1 || other == *extent => {}
            _ => return None,
        }
    }
    Some(shape)
}

/// The same, or an error of the `operation`.
pub fn broadcast_together(operation: &str, a: &[usize], b: &[usize]) -> Result<Shape> {
    common_shape(a, b).ok_or_else(|| {
        Error::invalid(operation, format_args!("shapes {a:?} and {b:?} do not broadcast together"))
    })
}

impl Layout {
    pub fn row_major(operation: &str, shape: &[usize]) -> Result<Self> {
        len_of(operation, shape)?;
        let mut layout = Self::from_axes(shape.iter().map(|&extent| (extent, 0)));
        let mut stride = 1;
        for axis in (0..layout.rank).rev() {
            layout.strides[axis] = stride;
            stride *= shape[axis].max(1) as isize;
        }
        Ok(layout)
    }

    /// From at most [`MAX_RANK`] pairs of an extent and a stride.
    pub fn from_axes(axes: impl IntoIterator<Item = (usize, isize)>) -> Self {
        let mut layout = Self { rank: 0, shape: [0; _], strides: [0; _] };
        for (extent, stride) in axes {
            (layout.shape[layout.rank], layout.strides[layout.rank]) = (extent, stride);
            layout.rank += 1;
        }
        layout
    }

    pub fn shape(&self) -> &[usize] {
        &self.shape[..self.rank]
    }

    pub fn strides(&self) -> &[isize] {
        &self.strides[..self.rank]
    }

    pub fn axes(
        &self,
    ) -> impl DoubleEndedIterator<Item = (usize, isize)> + ExactSizeIterator + Clone {
        self.shape().iter().copied().zip(self.strides().iter().copied())
    }

    pub fn len(&self) -> usize {
        self.shape().iter().product()
    }

    /// The extent and the stride of an axis.
    pub fn axis(&self, operation: &str, axis: usize) -> Result<(usize, isize)> {
        require!(axis < self.rank, operation, "shape {:?} has no axis {axis}", self.shape());
        Ok((self.shape[axis], self.strides[axis]))
    }

    /// With `axis` replaced by `new`, which may be no axis or several.
    pub fn splice(&self, axis: usize, new: impl IntoIterator<Item = (usize, isize)>) -> Self {
        Self::from_axes(self.axes().take(axis).chain(new).chain(self.axes().skip(axis + 1)))
    }

    /// With a new axis of length 1 at `axis`. There must be room for it.
    pub fn with_axis(&self, axis: usize) -> Self {
        Self::from_axes(self.axes().take(axis).chain([(1, 0)]).chain(self.axes().skip(axis)))
    }

    /// With the last two axes swapped, if there are two.
    pub fn transposed(&self) -> Self {
        let batch = self.rank.saturating_sub(2);
        Self::from_axes(self.axes().take(batch).chain(self.axes().skip(batch).rev()))
    }

    /// The batch axes, the rows and columns, and the strides of a layout with two axes or more.
    pub fn matrices(&self) -> (Self, [usize; 2], Strides) {
        let (row, column) = (self.rank - 2, self.rank - 1);
        let strides =
            Strides { row: self.strides[row] as i64, column: self.strides[column] as i64 };
        (Self::from_axes(self.axes().take(row)), [self.shape[row], self.shape[column]], strides)
    }

    /// The one stride that visits all elements in row-major order, if there is one.
    pub fn flat_stride(&self) -> Option<isize> {
        let axes = merge_axes([self]);
        (axes.rank == 1).then_some(if self.len() <= 1 { 1 } else { axes.strides[0][0] as isize })
    }

    /// Whether each stride passes all that the shorter ones reach, so that no two elements coincide.
    pub fn has_nested_axes(&self) -> bool {
        let long_axes = self.axes().filter(|&(extent, _)| extent > 1);
        let mut axes: ArrayVec<_, MAX_RANK> =
            long_axes.map(|(extent, stride)| (stride.unsigned_abs(), extent)).collect();
        axes.sort_unstable();
        axes.iter()
            .try_fold(0, |reach, &(stride, extent)| {
                (stride > reach).then(|| reach + stride * (extent - 1))
            })
            .is_some()
    }

    /// This shape, with the same element everywhere.
    pub fn repeating_one(&self) -> Self {
        Self { strides: [0; _], ..*self }
    }

    pub fn broadcast(&self, operation: &str, shape: &[usize]) -> Result<Self> {
        len_of(operation, shape)?;
        let mut extents = self.shape().iter().rev().zip(shape.iter().rev());
        let fits = self.rank <= shape.len() && extents.all(|(&own, &new)| own == new || own == 1);
        require!(fits, operation, "shape {:?} does not broadcast to {shape:?}", self.shape());
        let mut layout = Self::from_axes(shape.iter().map(|&extent| (extent, 0)));
        for (stride, (extent, own)) in
            layout.strides[..shape.len()].iter_mut().rev().zip(self.axes().rev())
        {
            *stride = if extent == 1 { 0 } else { own };
        }
        Ok(layout)
    }
}

/// The row-major walk over layouts of one shape, in as few axes as all of them allow.
pub fn merge_axes<const N: usize>(layouts: [&Layout; N]) -> Axes<N> {
    let mut axes = ArrayVec::<(u64, [i64; N]), MAX_RANK>::new();
    for (axis, &extent) in layouts[0].shape().iter().enumerate().rev() {
        let strides = layouts.map(|layout| layout.strides[axis] as i64);
        match axes.last_mut() {
            _ if extent == 1 => {}
            Some((len, inner))
                if strides == inner.map(|stride| stride.wrapping_mul(*len as i64)) =>
            {
                *len *= extent as u64;
            }
            _ => axes.push((extent as u64, strides)),
        }
    }
    Axes::new(axes)
}

/// The same, with the axes in the order in which `leader` lies in memory.
pub fn merge_axes_as_stored<const N: usize>(leader: &Layout, layouts: [&Layout; N]) -> Axes<N> {
    let mut order: Shape = (0..leader.rank).collect();
    // A stride of zero wraps round, and so counts as the longest.
    order.sort_unstable_by_key(|&axis| {
        (Reverse(leader.strides[axis].unsigned_abs().wrapping_sub(1)), axis)
    });
    let ordered = layouts.map(|layout| {
        Layout::from_axes(order.iter().map(|&axis| (layout.shape[axis], layout.strides[axis])))
    });
    merge_axes(ordered.each_ref())
}

/// The size of equal parts of `total` that is nearest to `wanted`, in whole warps if there are several.
pub fn even_share(total: u64, wanted: u64) -> u64 {
    let wanted = wanted.max(1);
    match (total + wanted / 2) / wanted {
        0 | 1 => total,
        parts if wanted >= 32 => total.div_ceil(parts).next_multiple_of(32),
        parts => total.div_ceil(parts),
    }
}
