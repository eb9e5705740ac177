//! Moves a box between global and shared memory in whole vectors, however it is aligned.
//!
//! A box is a few matrices of a few lines, and each line is contiguous. TMA needs every line to start
//! on a vector. Here a line lies as far into a vector in shared memory as it does in global memory, so
//! both sides of a copy are aligned. Lines and matrices that follow each other without a gap merge
//! into one segment, which makes short lines as cheap as long ones.
//!
//! ```text
//! global   |..aaaaaa|aaa.....|.....bbb|bbbbbb..|
//! shared   |..aaaaaa|aaa.....|.....bbb|bbbbbb..|
//! ```
//!
//! So a fetch also reads the rest of a segment's first and last vectors, though never what lies before
//! the array's first element or after its last. A store writes only the box.

use cust_derive::DeviceCopyCore as DeviceCopy;

use super::for_each_index;
use crate::arch::{Global, Shared, block_size, copy_async_if, opaque, thread_index};
use crate::index::Divisor;
use crate::scalar::{Scalar, VECTOR_BYTES, Vector};

const VECTOR: u32 = VECTOR_BYTES as u32;

/// Where the boxes of an array lie.
#[derive(Clone, Copy, Debug)]
pub struct BoxSource {
    /// The most bytes in a line, lines in a matrix, and matrices.
    pub extents: [u32; 3],
    /// Bytes from one line to the next, and from one matrix to the next.
    pub strides: [u64; 2],
    /// Whether every box starts on a vector.
    pub starts_on_vector: bool,
}

/// How lines, or matrices, are laid out in shared memory.
#[derive(Clone, Copy, Debug)]
pub enum Spacing {
    /// As in global memory if they have no gaps there, and else `Padded(16)`.
    Dense,
    /// As near as alignment allows to an odd multiple of these bytes, which spreads them over the banks.
    Padded(u32),
}

/// The layout of a box on both sides.
#[derive(Clone, Copy, Debug, Default, DeviceCopy)]
#[repr(C)]
pub struct BoxCopy {
    /// See [`BoxSource::strides`].
    pub strides: [u32; 2],
    /// The same in shared memory.
    pub pitches: [u32; 2],
    /// How many of those two axes continue the segment.
    merged: u32,
    /// The most vectors that a segment meets.
    vectors: Divisor,
    /// The most segments in a matrix.
    segments: Divisor,
    /// The shared memory that it takes: a multiple of a vector.
    pub bytes: u32,
}

impl BoxCopy {
    /// The shared memory that a block with one box should keep to. Every card has it.
    pub const MOST_BYTES: u32 = 80 << 10;

    /// A line of one byte may take two vectors, so a planner may have to halve a box this often to keep to that.
    pub const MOST_HALVINGS: u32 = 5;

    /// Lays out the boxes of `source`, with this spacing of their lines and of their matrices. `None` if a
    /// stride within a box has more than 32 bits.
    pub fn new(source: BoxSource, spacings: [Spacing; 2]) -> Option<Self> {
        let BoxSource { extents: [len, lines, matrices], strides, .. } = source;
        let counts = [lines, matrices];
        let strides = [0, 1].map(|axis| if counts[axis] == 1 { 0 } else { strides[axis] });
        let strides: [u32; 2] = [strides[0].try_into().ok()?, strides[1].try_into().ok()?];
        let (mut merged, mut segment) = (0, len);
        while merged < 2 {
            let is_gapless = strides[merged] == segment;
            if counts[merged] > 1 && !(is_gapless && matches!(spacings[merged], Spacing::Dense)) {
                break;
            }
            (merged, segment) = (merged + 1, segment * counts[merged]);
        }
        let is_aligned = source.starts_on_vector
            && strides[merged..].iter().all(|stride| stride.is_multiple_of(VECTOR));
        let slack = if is_aligned { 0 } else { VECTOR - 1 };

        let (mut pitches, mut span) = ([0; 2], len);
        for axis in 0..2 {
            pitches[axis] = match spacings[axis] {
                _ if axis < merged => span,
                Spacing::Padded(unit) => padded(span + slack, strides[axis], unit),
                Spacing::Dense => padded(span + slack, strides[axis], VECTOR),
            };
            span += (counts[axis] - 1) * pitches[axis];
        }
        Some(Self {
            strides,
            pitches,
            merged: merged as u32,
            vectors: Divisor::new((segment + slack).div_ceil(VECTOR)),
            segments: Divisor::new(if merged == 0 { lines } else { 1 }),
            bytes: (span + slack).next_multiple_of(VECTOR),
        })
    }

    /// The segments in a box of this many `matrices`, and the most vectors in each.
    pub fn segments(&self, matrices: u32) -> [u32; 2] {
        [self.segments.get() * if self.merged < 2 { matrices } else { 1 }, self.vectors.get()]
    }

    /// Where the box at `corner` starts in a `buffer`, which starts on a vector.
    pub fn origin<T: Copy>(corner: Global<T>, buffer: Shared<u8>) -> Shared<T> {
        buffer.offset(corner.address() as u32 % VECTOR).cast()
    }

    /// Starts to copy the box at `corner`, whose `extents` count elements, into `buffer`. The array
    /// lies from `first` to `end`, and has no negative stride.
    ///
    /// # Safety
    /// Every thread of the block must call this. The box must exist and be no larger than this layout's,
    /// and nothing may be using the buffer.
    pub unsafe fn fetch<T: Scalar>(
        &self,
        [first, end]: [u64; 2],
        corner: Global<T>,
        extents: [u32; 3],
        buffer: Shared<u8>,
    ) {
        let walk = self.walk(corner, extents, buffer);
        let last = walk.skip(0, walk.segments[0] - 1).skip(1, walk.segments[1] - 1).corner;
        let on_vector = |address: u64| address & !u64::from(VECTOR - 1);
        let past = on_vector(last.address() + u64::from(walk.len + VECTOR - 1));
        if on_vector(corner.address()) < first || past > end {
            return for_each_index(walk.count(), |index| {
                let Piece { shared, global, bytes: [mut at, end] } = walk.in_matrices(index);
                copy_async_if(
                    at == 0 && end > 0,
                    shared.cast::<Vector<T>>(),
                    global.cast(),
                    Some(end),
                );
                while at > 0 && at < end {
                    shared.offset(at).cast::<T>().store(global.offset(at.into()).cast().load());
                    at = opaque(at + size_of::<T>() as u32);
                }
            });
        }
        match walk.segments {
            [1, 1] => start_copies(walk.count_in_one(), |index| walk.in_one(index)),
            [_, 1] => start_copies(walk.count(), |index| walk.in_lines(index)),
            _ => start_copies(walk.count(), |index| walk.in_matrices(index)),
        }
    }

    /// Copies a box from `buffer` to `corner`, and writes nothing outside it.
    ///
    /// # Safety
    /// As for [`Self::fetch`], with a barrier since the buffer was written.
    pub unsafe fn store<T: Scalar>(
        &self,
        corner: Global<T>,
        extents: [u32; 3],
        buffer: Shared<u8>,
    ) {
        let walk = self.walk(corner, extents, buffer);
        let store = |Piece { shared, global, bytes: [start, end] }| {
            if start + VECTOR == end {
                global.cast::<Vector<T>>().store(shared.cast().load());
            } else if end > 0 {
                let vector: Vector<T> = shared.cast().load();
                let (start, end) = (start / size_of::<T>() as u32, end / size_of::<T>() as u32);
                let lanes = (1 << end) - (1 << start);
                for lane in 0..T::LANES {
                    if lanes >> lane & 1 == 1u32 {
                        global.cast().offset(lane as i64).store(vector[lane]);
                    }
                }
            }
        };
        match walk.segments {
            [1, 1] => for_each_index(walk.count_in_one(), |index| store(walk.in_one(index))),
            _ => for_each_index(walk.count(), |index| store(walk.in_matrices(index))),
        }
    }

    fn walk<T: Copy>(
        &self,
        corner: Global<T>,
        [len, mut lines, mut matrices]: [u32; 3],
        buffer: Shared<u8>,
    ) -> Walk {
        let mut len = len * size_of::<T>() as u32;
        if self.merged > 0 {
            (len, lines) = (len + (lines - 1) * self.pitches[0], 1);
        }
        if self.merged > 1 {
            (len, matrices) = (len + (matrices - 1) * self.pitches[1], 1);
        }
        let origin = Self::origin(corner, buffer).cast();
        Walk { copy: *self, corner: corner.cast(), origin, len, segments: [lines, matrices] }
    }
}

/// The vectors that one box meets, by index.
#[derive(Clone, Copy)]
struct Walk {
    copy: BoxCopy,
    corner: Global<u8>,
    origin: Shared<u8>,
    /// Bytes in a segment.
    len: u32,
    /// Segments in a matrix, and matrices that are not merged.
    segments: [u32; 2],
}

/// A vector on both sides.
struct Piece {
    shared: Shared<u8>,
    global: Global<u8>,
    /// Where the box starts and ends in it. It ends at 0 if it has nothing of the box.
    bytes: [u32; 2],
}

impl Walk {
    fn count(&self) -> u32 {
        let [lines, matrices] = self.segments;
        ((matrices - 1) * self.copy.segments.get() + lines) * self.copy.vectors.get()
    }

    fn count_in_one(&self) -> u32 {
        (self.origin.within::<Vector<u8>>().1 + self.len).div_ceil(VECTOR)
    }

    /// For a box of one segment.
    fn in_one(&self, vector: u32) -> Piece {
        let (shared, before) = self.origin.within::<Vector<u8>>();
        let along = (vector * VECTOR) as i32 - before as i32;
        let bytes =
            [(-along).max(0) as u32, (self.len as i32 - along).clamp(0, VECTOR as i32) as u32];
        Piece {
            shared: shared.offset(vector).cast(),
            global: self.corner.offset(along.into()),
            bytes,
        }
    }

    /// For a box of one matrix.
    fn in_lines(&self, index: u32) -> Piece {
        let (line, vector) = self.copy.vectors.div_rem(index);
        self.skip(0, line).in_one(vector)
    }

    /// For any box.
    fn in_matrices(&self, index: u32) -> Piece {
        let (segment, vector) = self.copy.vectors.div_rem(index);
        let (matrix, line) = self.copy.segments.div_rem(segment);
        let piece = self.skip(1, matrix).skip(0, line).in_one(vector);
        Piece {
            bytes: [piece.bytes[0], if line < self.segments[0] { piece.bytes[1] } else { 0 }],
            ..piece
        }
    }

    fn skip(&self, axis: usize, count: u32) -> Self {
        let bytes = u64::from(count) * u64::from(self.copy.strides[axis]);
        let origin = self.origin.offset(count * self.copy.pitches[axis]);
        Self { corner: self.corner.offset(bytes as i64), origin, ..*self }
    }
}

/// Starts to copy `count` whole vectors, two at a time in each thread.
///
/// # Safety
/// As for [`BoxCopy::fetch`].
unsafe fn start_copies(count: u32, locate: impl Fn(u32) -> Piece) {
    let mut first = thread_index();
    while first < count {
        for turn in 0..2 {
            let index = first + turn * block_size();
            let Piece { shared, global, bytes: [_, end] } = locate(index);
            let is_wanted = (index < count) & (end > 0);
            copy_async_if(is_wanted, shared.cast::<Vector<u8>>(), global.cast(), None);
        }
        first = opaque(first + 2 * block_size());
    }
}

/// The least pitch from `least` on that is aligned like `stride`, and within half a vector of an odd
/// multiple of `unit`.
fn padded(least: u32, stride: u32, unit: u32) -> u32 {
    let wanted = unit + stride.wrapping_add(VECTOR / 2) % VECTOR - VECTOR / 2;
    least + wanted.wrapping_sub(least) % (2 * unit)
}
