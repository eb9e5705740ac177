//! One tile of one split of one matrix: what a block, a cluster or a team works on at a time.

use super::epilogue::Destination;
use super::{GemmParams, Matrices};
use crate::index::div_rem;
use crate::matrix::Matrix;
use crate::scalar::{Operand, Scalar};
use crate::warp::Sums;

/// Jobs go down this many rows of tiles before they move right, so that those which run together
/// share their strips of A and B in L2.
const TILE_ROWS_PER_BAND: u64 = 8;

#[derive(Clone, Copy)]
pub(super) struct Job<'a> {
    params: &'a GemmParams,
    item: u64,
    split: u64,
    /// Its matrix, within its item.
    pub matrix: u64,
    /// Its first row, column and k.
    pub corner: [u64; 3],
    /// Rows of the tile that exist.
    pub rows: u32,
    /// Columns of the tile that exist.
    pub columns: u32,
    /// The length of its sums.
    pub depth: u64,
}

impl<'a> Job<'a> {
    /// Job number `index`, with tiles of `height` × `width`.
    pub fn new(params: &'a GemmParams, index: u64, (height, width): (u32, u32)) -> Self {
        // Most of these divisors are 1, and a small job cannot afford to divide by them.
        let part = |index, count| if count == 1 { (index, 0) } else { div_rem(index, count) };
        let [tiles_down, tiles_across] = params.tiles;
        let (rest, tile) = part(index, tiles_down * tiles_across);
        let (matrix, split) = part(rest, params.splits);
        let (item, matrix) = if matrix < params.matrices_per_item {
            (0, matrix)
        } else {
            div_rem(matrix, params.matrices_per_item)
        };
        let (down, across) = if tiles_across == 1 {
            (tile, 0)
        } else {
            let (band, within) = div_rem(tile, TILE_ROWS_PER_BAND * tiles_across);
            let first = band * TILE_ROWS_PER_BAND;
            let (across, down) = div_rem(within, TILE_ROWS_PER_BAND.min(tiles_down - first));
            (first + down, across)
        };
        let corner =
            [down * u64::from(height), across * u64::from(width), split * params.split_depth];
        Self {
            params,
            item,
            split,
            matrix,
            corner,
            rows: (params.m - corner[0]).min(height.into()) as u32,
            columns: (params.n - corner[1]).min(width.into()) as u32,
            depth: (params.k - corner[2]).min(params.split_depth),
        }
    }

    /// Its part of A.
    ///
    /// # Safety
    /// The job must exist.
    pub unsafe fn a<T: Scalar>(&self) -> Matrix<T> {
        self.locate(&self.params.a, 0, 0).skip(self.corner[0], self.corner[2])
    }

    /// Its part of Bᵀ.
    ///
    /// # Safety
    /// The job must exist.
    pub unsafe fn b_transposed<T: Scalar>(&self) -> Matrix<T> {
        self.locate(&self.params.b_transposed, 1, 0).skip(self.corner[1], self.corner[2])
    }

    /// C = α·`sums` + β·C, for the sums of products of `A` that start at `corner` of the tile.
    ///
    /// # Safety
    /// The job must exist, and no other thread may have the same sums.
    pub unsafe fn update<A: Operand, W: Sums<Sum = A::Sum>>(&self, sums: W, corner: (u32, u32)) {
        let (alpha, beta) =
            (Scalar::from_raw(self.params.alpha), Scalar::from_raw(self.params.beta));
        if self.narrows::<A>() {
            self.destination::<A::Narrow>(corner).update(sums, alpha, beta);
        } else {
            self.destination::<A::Sum>(corner).update(sums, alpha, beta);
        }
    }

    /// Whether C has the narrow type of `A`. For most types it is known not to when they compile.
    pub fn narrows<A: Operand>(&self) -> bool {
        size_of::<A::Narrow>() < size_of::<A::Sum>() && self.params.narrows
    }

    /// # Safety
    /// The job must exist.
    unsafe fn destination<T: Scalar>(&self, (row, column): (u32, u32)) -> Destination<T> {
        let c = self.locate(&self.params.c, 2, self.split as i64 * self.params.split_stride);
        // Hidden, or the offset of every sum would be worked out early, and kept in a register.
        let Matrix { corner, strides } =
            c.hidden().skip(self.corner[0] + u64::from(row), self.corner[1] + u64::from(column));
        let (rows, columns) = (self.rows.saturating_sub(row), self.columns.saturating_sub(column));
        Destination { corner, strides, rows, columns }
    }

    /// # Safety
    /// The job must exist.
    unsafe fn locate<T: Scalar>(&self, operand: &Matrices, side: usize, offset: i64) -> Matrix<T> {
        let offset = offset + self.params.batch.offsets(self.matrix)[side];
        Matrix { corner: operand.items.locate(self.item).offset(offset), strides: operand.strides }
    }
}
