//! A warp's two swizzled boxes of shared memory, which take the columns of its 16 rows of C in turn.

use crate::arch::{SWIZZLE_BYTES, Shared, funnel_shift, swizzle};
use crate::index::array_of;
use crate::scalar::{Run, Scalar, VECTOR_BYTES, Vector};
use crate::warp::Accumulator;

/// Rows in a box of C, which are one swizzled line long.
pub const RESULT_BOX_ROWS: u32 = 16;

const BOX_BYTES: u32 = RESULT_BOX_ROWS * SWIZZLE_BYTES;

/// Shared memory for a warp.
pub(super) const STAGING_BYTES: u32 = 2 * BOX_BYTES;

/// The boxes that start here. Box `index` replaces box `index` − 2.
#[derive(Clone, Copy)]
pub(super) struct Boxes<T>(pub Shared<T>);

impl<T: Scalar> Boxes<T> {
    /// Columns in a box.
    pub const WIDTH: u32 = SWIZZLE_BYTES / size_of::<T>() as u32;

    pub fn start(self, index: u32) -> Shared<u8> {
        self.0.cast().offset(index % 2 * BOX_BYTES)
    }

    /// The place of an element, by its `column` in the whole row.
    pub fn at(self, row: u32, column: u32) -> Shared<T> {
        self.in_box(column / Self::WIDTH, row, column)
    }

    /// Fills box `index`, a constant, with its `convert`ed `sums`.
    ///
    /// # Safety
    /// Nothing may still be reading what it replaces.
    pub unsafe fn fill<W: Accumulator>(
        self,
        index: u32,
        sums: &mut W,
        convert: impl Fn(W::Sum) -> T,
    ) {
        sums.for_each_run_in(index * Self::WIDTH..(index + 1) * Self::WIDTH, |row, column, run| {
            let values = W::Run::<T>::from_fn(|lane| convert(run[lane]));
            self.in_box(index, row, column).cast().store(values);
        });
    }

    /// The bytes of the vector that starts at any `column`.
    ///
    /// # Safety
    /// Its elements must be in the boxes, and settled.
    pub unsafe fn vector(self, row: u32, column: u32) -> Vector<i32> {
        let lanes = (VECTOR_BYTES / size_of::<T>()) as u32;
        let [low, high]: [Vector<i32>; 2] = array_of(|side| {
            let aligned = (column + side as u32 * (lanes - 1)) / lanes * lanes;
            self.at(row, aligned).cast().load()
        });
        // Registers have no indices, so the words move by two places and then by one.
        let before = column % lanes * size_of::<T>() as u32;
        let select = |bit: u32, moved: i32, kept: i32| if before & bit != 0 { moved } else { kept };
        let words: [i32; 8] = array_of(|at| if at < 4 { low[at] } else { high[at - 4] });
        let words: [i32; 6] = array_of(|at| select(8, words[at + 2], words[at]));
        let words: [u32; 5] = array_of(|at| select(4, words[at + 1], words[at]) as u32);
        Vector::from_fn(|at| funnel_shift(words[at], words[at + 1], before % 4) as i32)
    }

    fn in_box(self, index: u32, row: u32, column: u32) -> Shared<T> {
        let along = column % Self::WIDTH * size_of::<T>() as u32;
        self.start(index).offset(swizzle(row * SWIZZLE_BYTES + along)).cast()
    }
}
