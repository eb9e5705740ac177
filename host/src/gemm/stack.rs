//! One operand of a product: how it lies in memory, and what that lets a kernel do with it.

use ferrokern_kernels::gemm::{Fetch, Matrices};
use ferrokern_kernels::index::{Axes, Items, Strides};
use ferrokern_kernels::scalar::{Dtype, VECTOR_BYTES};
use ferrokern_kernels::warp::Major;

use super::OPERATION;
use crate::array::layout::{Layout, Shape};
use crate::device::{Buffer, TensorLayout};
use crate::{Device, Result, elementwise};

/// Long repacked lines start on a cache line, so that a box reads no more of those than it must.
const CACHE_LINE_BYTES: u64 = 128;

/// TMA's limit on a stride.
const TENSOR_STRIDE_BYTES: u64 = 1 << 40;

/// A, Bᵀ or C. The columns of the first two are k.
#[derive(Clone, Copy)]
pub struct Stack<'a> {
    pub dtype: Dtype,
    pub matrices: Matrices,
    /// Rows and columns.
    pub extents: [u64; 2],
    pub batch: &'a Axes<3>,
    /// Which of the batch's strides are its own.
    pub side: usize,
}

impl Stack<'_> {
    /// Whether a kernel can fetch it this way.
    pub fn suits(&self, fetch: Fetch) -> bool {
        match fetch {
            Fetch::AnyStrides => true,
            Fetch::Elements(major) => self.is_contiguous(major),
            Fetch::Vectors(major) => {
                let (lanes, items) =
                    ((VECTOR_BYTES / self.dtype.size()) as i64, self.matrices.items);
                let mut axes = self.batch_axes().chain([self.along_and_across(major)[1]]);
                self.is_contiguous(major)
                    && items.address.is_multiple_of(VECTOR_BYTES as u64)
                    && items.stride % lanes == 0
                    && axes.all(|(_, stride)| stride % lanes == 0)
            }
        }
    }

    /// It as lines along `major`, with no box yet, if TMA can take it. The batch must have
    /// one axis.
    pub fn tensor(&self, major: Major) -> Option<TensorLayout> {
        let ([along, across], size) = (self.along_and_across(major), self.dtype.size() as u64);
        let batch = self.batch_axes().next()?;
        let [lines, matrices] = [across, batch].map(|(extent, stride)| match extent {
            1 => Some(VECTOR_BYTES as u64),
            _ => u64::try_from(stride).ok().map(|stride| stride * size),
        });
        let strides = [lines?, matrices?];
        let fits = strides.iter().all(|stride| (1..TENSOR_STRIDE_BYTES).contains(stride));
        (fits && self.suits(Fetch::Vectors(major))).then_some(TensorLayout {
            address: self.matrices.items.address,
            element_bytes: size as u32,
            extents: [along.0, across.0, batch.0],
            strides,
            box_extents: [0; 2],
            is_swizzled: false,
        })
    }

    /// Bytes in its distinct matrices.
    pub fn bytes(&self) -> f64 {
        let extents = self.batch_axes().map(|(extent, _)| extent).chain(self.extents);
        extents.map(|extent| extent as f64).product::<f64>() * self.dtype.size() as f64
    }

    /// A copy that suits `fetch`: its memory, its matrices and its batch.
    ///
    /// # Safety
    /// It must be a single item, in live memory.
    pub unsafe fn repack(
        &self,
        device: &Device,
        fetch: Fetch,
    ) -> Result<(Buffer, Matrices, Axes<3>)> {
        let major = fetch.major().unwrap_or(Major::K);
        let ([along, across], size) = (self.along_and_across(major), self.dtype.size() as u64);
        let unit =
            if along.0 * size > CACHE_LINE_BYTES { CACHE_LINE_BYTES } else { VECTOR_BYTES as u64 };
        let pitch = along.0.next_multiple_of(unit / size);
        let axes = self.batch_axes().rev().chain([across, along]);
        let source =
            Layout::from_axes(axes.map(|(extent, stride)| (extent as usize, stride as isize)));
        let line_axis = source.shape().len() - 1;
        let mut padded: Shape = source.shape().iter().copied().collect();
        padded[line_axis] = pitch as usize;
        let padded = Layout::row_major(OPERATION, &padded)?;
        let buffer = Buffer::new(device, padded.len() * size as usize)?;
        let target = padded.splice(line_axis, [(along.0 as usize, 1)]);
        // SAFETY: the caller's contract, and the buffer was made for the target.
        unsafe {
            elementwise::copy(
                device,
                self.dtype,
                (buffer.address(), target),
                (self.matrices.items.address, source),
            )
        }?;

        let mut batch = *self.batch;
        for (strides, (extent, stride)) in batch.strides.iter_mut().zip(padded.axes().rev().skip(2))
        {
            strides[self.side] = if extent > 1 { stride as i64 } else { 0 };
        }
        let by_rows = Strides { row: pitch as i64, column: 1 };
        let strides = if major == Major::K { by_rows } else { by_rows.transposed() };
        let items = Items { address: buffer.address(), ..Items::default() };
        Ok((buffer, Matrices { items, strides }, batch))
    }

    pub fn is_contiguous(&self, major: Major) -> bool {
        let (extent, stride) = self.along_and_across(major)[0];
        stride == 1 || extent == 1
    }

    /// The extent and the stride of the axis that `major` names, and of the other.
    fn along_and_across(&self, major: Major) -> [(u64, i64); 2] {
        let Strides { row, column } = self.matrices.strides;
        let (rows, columns) = ((self.extents[0], row), (self.extents[1], column));
        if major == Major::K { [columns, rows] } else { [rows, columns] }
    }

    /// Extents and strides, fastest first. An axis that only repeats its matrices has extent 1.
    fn batch_axes(&self) -> impl DoubleEndedIterator<Item = (u64, i64)> {
        self.batch.iter().map(|(extent, strides)| match strides[self.side] {
            0 => (1, 0),
            stride => (extent, stride),
        })
    }
}
