//! One operand of a product: how it lies in memory, and what that lets a kernel do with it.

use ferrokern_kernels::gemm::{Fetch, Matrices, Realignment, WORD_BYTES};
use ferrokern_kernels::index::{Axes, Items, Strides, WideDivisor};
use ferrokern_kernels::scalar::{Dtype, VECTOR_BYTES};
use ferrokern_kernels::warp::Major;

use super::OPERATION;
use crate::array::layout::{Layout, Shape};
use crate::device::{Buffer, TensorLayout};
use crate::{Device, Result, elementwise};

/// Long repacked lines start on a cache line, so that a box reads no more of those than it must.
pub const CACHE_LINE_BYTES: u64 = 128;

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
            Fetch::Vectors(major) => self.has_lines_on(major, VECTOR_BYTES),
        }
    }

    /// Whether its lines along `major` are whole words.
    pub fn has_lines_of_words(&self, major: Major) -> bool {
        let bytes = self.along_and_across(major)[0].0 * self.dtype.size() as u64;
        bytes.is_multiple_of(WORD_BYTES.into()) && self.has_lines_on(major, WORD_BYTES as usize)
    }

    /// Whether it has lines along `major` that all start on a multiple of `bytes`.
    fn has_lines_on(&self, major: Major, bytes: usize) -> bool {
        let (lanes, items) = (bytes.div_ceil(self.dtype.size()) as i64, self.matrices.items);
        let mut axes = self.batch_axes().chain([self.along_and_across(major)[1]]);
        self.is_contiguous(major)
            && items.address.is_multiple_of(bytes as u64)
            && items.stride % lanes == 0
            && axes.all(|(_, stride)| stride % lanes == 0)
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

    /// The addresses of its first and past its last element, with this many `items`. It must have no table
    /// and no negative stride.
    pub fn span(&self, items: u64) -> [u64; 2] {
        let Items { address, stride, .. } = self.matrices.items;
        let axes =
            self.batch_axes().chain(self.along_and_across(Major::K)).chain([(items, stride)]);
        let last: u64 = axes.map(|(extent, stride)| (extent - 1) * stride as u64).sum();
        [address, address + (last + 1) * self.dtype.size() as u64]
    }

    /// Bytes in its distinct matrices.
    pub fn bytes(&self) -> f64 {
        let extents = self.batch_axes().map(|(extent, _)| extent).chain(self.extents);
        extents.map(|extent| extent as f64).product::<f64>() * self.dtype.size() as f64
    }

    /// Whether its lines are its rows, and their stride, if it has a contiguous axis and runs forwards.
    pub fn lines(&self) -> Option<(bool, u64)> {
        let stride_of = |major| {
            let [(len, stride), (lines, across)] = self.along_and_across(major);
            let across = if lines == 1 { Some(len) } else { u64::try_from(across).ok() };
            // Lines of one element are the last resort.
            Some((len == 1, major == Major::K, across.filter(|_| stride == 1 || len == 1)?))
        };
        let found = [Major::K, Major::Mn].into_iter().filter_map(stride_of).min_by_key(|of| of.0);
        found.map(|(_, by_rows, stride)| (by_rows, stride))
    }

    /// The share of its lines that do not start on a multiple of `unit` bytes, which is a power of two.
    /// Pieces of them meet one more cache line or sector, unless they are whole lines of up to `len` bytes.
    pub fn straddling(&self, unit: u64, len: u64) -> f64 {
        let pitch = self.lines().map_or(0, |(_, stride)| stride * self.dtype.size() as u64);
        if pitch <= len {
            return 0.0;
        }
        1.0 - (1u64 << (pitch | unit).trailing_zeros()) as f64 / unit as f64
    }

    /// Elements from one line to the next in a copy that suits `fetch`.
    fn repacked_pitch(&self, fetch: Fetch) -> u64 {
        let (len, size) = (self.along_and_across(major_of(fetch))[0].0, self.dtype.size() as u64);
        let unit =
            if len * size > CACHE_LINE_BYTES { CACHE_LINE_BYTES } else { VECTOR_BYTES as u64 };
        len.next_multiple_of(unit / size)
    }

    /// Bytes in that copy.
    pub fn repacked_bytes(&self, fetch: Fetch) -> f64 {
        let len = self.along_and_across(major_of(fetch))[0].0;
        self.bytes() / len.max(1) as f64 * self.repacked_pitch(fetch) as f64
    }

    /// Whether that copy only has to move the starts of its lines.
    pub fn may_realign(&self, fetch: Fetch) -> bool {
        let [_, (_, across)] = self.along_and_across(major_of(fetch));
        self.is_contiguous(major_of(fetch))
            && self.batch.rank == 1
            && across.min(self.batch.strides[0][self.side]) >= 0
            && self.repacked_bytes(fetch) < (VECTOR_BYTES << 30) as f64
    }

    /// A copy that suits `fetch`: its memory, its matrices and its batch. If it [may](Self::may_realign)
    /// be a `realignment`, that is described and left to the caller.
    ///
    /// # Safety
    /// It must be a single item, in live memory.
    pub unsafe fn repack(
        &self,
        device: &Device,
        fetch: Fetch,
        realignment: &mut Realignment,
    ) -> Result<(Buffer, Matrices, Axes<3>)> {
        let (major, pitch) = (major_of(fetch), self.repacked_pitch(fetch));
        let ([along, across], size) = (self.along_and_across(major), self.dtype.size() as u64);
        let axes = self.batch_axes().rev().chain([across, along]);
        let source =
            Layout::from_axes(axes.map(|(extent, stride)| (extent as usize, stride as isize)));
        let line_axis = source.shape().len() - 1;
        let mut padded: Shape = source.shape().iter().copied().collect();
        padded[line_axis] = pitch as usize;
        let padded = Layout::row_major(OPERATION, &padded)?;
        let buffer = Buffer::new(device, padded.len() * size as usize)?;
        let target = padded.splice(line_axis, [(along.0 as usize, 1)]);
        let address = self.matrices.items.address;
        if self.may_realign(fetch) {
            let (matrices, between) = self.batch_axes().next().unwrap_or((1, 0));
            let (strides, len) =
                ([across.1, between].map(|stride| stride as u64 * size), along.0 * size);
            let pitch = pitch * size / VECTOR_BYTES as u64;
            *realignment = Realignment {
                source: address,
                source_end: self.span(1)[1],
                strides,
                len,
                lines: WideDivisor::new(across.0),
                target: buffer.address(),
                pitch: WideDivisor::new(pitch),
                vectors: (matrices * across.0 * pitch) as u32,
            };
        } else {
            // SAFETY: the caller's contract, and the buffer was made for the target.
            unsafe {
                elementwise::copy(device, self.dtype, (buffer.address(), target), (address, source))
            }?;
        }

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
    pub fn along_and_across(&self, major: Major) -> [(u64, i64); 2] {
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

/// The axis that is contiguous in a copy for `fetch`.
fn major_of(fetch: Fetch) -> Major {
    fetch.major().unwrap_or(Major::K)
}
