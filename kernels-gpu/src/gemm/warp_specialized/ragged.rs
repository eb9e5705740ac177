//! Rows of C that start and end anywhere, written in aligned vectors but for their ends.

use super::boxes::{Boxes, RESULT_BOX_ROWS};
use crate::arch::{Global, SECTOR_BYTES, SWIZZLE_BYTES, WARP_SIZE, lane_index};
use crate::index::array_of;
use crate::matrix::Matrix;
use crate::scalar::{Scalar, VECTOR_BYTES, Vector};

/// Lanes along a row, with a vector each.
const ROW_LANES: u32 = SWIZZLE_BYTES / VECTOR_BYTES as u32;

/// A lane has one row in each turn.
const TURNS: usize = (RESULT_BOX_ROWS * ROW_LANES / WARP_SIZE) as usize;

/// A warp's part of a tile, whose rows are contiguous.
pub(super) struct RaggedRows<T> {
    pub boxes: Boxes<T>,
    pub c: Matrix<T>,
    /// Rows that exist.
    pub rows: u32,
    /// Columns that exist.
    pub columns: u32,
}

impl<T: Scalar> RaggedRows<T> {
    const VECTOR: u32 = (VECTOR_BYTES / size_of::<T>()) as u32;
    const SECTOR: u32 = SECTOR_BYTES / size_of::<T>() as u32;

    /// Writes the columns of box `index`. Partial sectors are slow to write, so a sector that straddles two boxes goes with the second.
    ///
    /// # Safety
    /// That box and any before it must be settled.
    pub unsafe fn write(&self, index: u32) {
        let [left, right] = [index, index + 1].map(|index| index * Boxes::<T>::WIDTH);
        self.write_vectors(left);
        if left == 0 {
            self.write_elements(Self::VECTOR, |row| [0, self.head(row)]);
        }
        if right >= self.columns {
            self.write_elements(Self::SECTOR, |row| {
                let lead = self.lead(row);
                let whole = (lead + self.columns).min(right) / Self::VECTOR * Self::VECTOR;
                [whole.saturating_sub(lead).max(self.head(row)), self.columns]
            });
        }
    }

    /// A box's width of each row, from the sector that holds column `left` on.
    ///
    /// # Safety
    /// Those columns must be in the boxes, and settled.
    unsafe fn write_vectors(&self, left: u32) {
        let place = left + lane_index() % ROW_LANES * Self::VECTOR;
        let column = |row| place.saturating_sub(self.lead(row));
        let vectors: [Vector<i32>; TURNS] =
            array_of(|turn| self.boxes.vector(Self::row(turn), column(Self::row(turn))));
        for turn in 0..TURNS {
            let row = Self::row(turn);
            let is_inside =
                (place >= self.lead(row)) & (column(row) + Self::VECTOR <= self.columns);
            if (row < self.rows) & is_inside {
                self.at(row, column(row)).cast().store(vectors[turn]);
            }
        }
    }

    /// The columns of each row between two `bounds`, which are less than `most` apart.
    ///
    /// # Safety
    /// Those columns must be in the boxes, and settled.
    unsafe fn write_elements(&self, most: u32, bounds: impl Fn(u32) -> [u32; 2]) {
        for stretch in 0..most.div_ceil(ROW_LANES) {
            let column = |row| bounds(row)[0] + stretch * ROW_LANES + lane_index() % ROW_LANES;
            let values: [T; TURNS] = array_of(|turn| {
                let row = Self::row(turn);
                self.boxes.at(row, column(row).min(self.columns - 1)).load()
            });
            for turn in 0..TURNS {
                let row = Self::row(turn);
                if (row < self.rows) & (column(row) < bounds(row)[1]) {
                    self.at(row, column(row)).store(values[turn]);
                }
            }
        }
    }

    /// An element of C. Rows are contiguous, so the column needs no multiplication by its stride.
    fn at(&self, row: u32, column: u32) -> Global<T> {
        self.c.at(row, 0u32).offset(column.into())
    }

    fn row(turn: usize) -> u32 {
        turn as u32 * (WARP_SIZE / ROW_LANES) + lane_index() / ROW_LANES
    }

    /// The elements that come before a `row` in its first sector.
    fn lead(&self, row: u32) -> u32 {
        self.c.at(row, 0u32).address() as u32 % SECTOR_BYTES / size_of::<T>() as u32
    }

    /// The columns before its first aligned vector.
    fn head(&self, row: u32) -> u32 {
        (self.lead(row).wrapping_neg() % Self::VECTOR).min(self.columns)
    }
}
