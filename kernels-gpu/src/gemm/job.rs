//! One tile of one split of one matrix: what a block, a cluster or a team works on at a time.

use super::epilogue::Destination;
use super::{GemmParams, Matrices};
use crate::index::{LowerTiles, WideDivisor};
use crate::matrix::Matrix;
use crate::scalar::{Scalar, Widen};
use crate::warp::Accumulator;

/// Up to this many jobs, and bands of them, can be counted in 31 bits.
pub const FEW_JOBS: u64 = (1 << 28) - 1;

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
    /// How far it goes along k.
    pub depth: u64,
}

impl<'a> Job<'a> {
    /// Job number `index`, with tiles of `height` × `width`.
    pub fn new(params: &'a GemmParams, index: u64, tile: (u32, u32)) -> Self {
        // Most of the divisions are trivial, and a small job cannot afford them.
        Self::found_by(params, index, tile, None, |index, count| match count.get() {
            1 => (index, 0),
            more if index < more => (0, index),
            _ => count.div_rem(index),
        })
    }

    /// The same among [few jobs](FEW_JOBS). With no branch, its parameters are all fetched at once.
    /// The tiles may be those of a folded `triangle`.
    pub fn among_few(
        params: &'a GemmParams,
        index: u32,
        tile: (u32, u32),
        triangle: Option<LowerTiles>,
    ) -> Self {
        Self::found_by(params, index.into(), tile, triangle, |index, count| {
            let (quotient, rest) = count.narrow_div_rem(index as u32);
            (quotient.into(), rest.into())
        })
    }

    fn found_by(
        params: &'a GemmParams,
        index: u64,
        (height, width): (u32, u32),
        triangle: Option<LowerTiles>,
        divide: impl Fn(u64, WideDivisor) -> (u64, u64),
    ) -> Self {
        let (rest, tile) = divide(index, params.tiles.count);
        let (matrix, split) = divide(rest, params.splits);
        let (item, matrix) = divide(matrix, params.matrices_per_item);
        let place = params.tiles.place(tile, divide);
        let (down, across) = triangle.map_or(place, |triangle| triangle.unfold(place));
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

    /// Its tile of C.
    ///
    /// # Safety
    /// The job must exist.
    pub unsafe fn c<T: Scalar>(&self) -> Matrix<T> {
        self.whole_c().skip(self.corner[0], self.corner[1])
    }

    /// C = α·`accumulators` + β·C, for the accumulators of products of `A` that start at `corner` of the tile.
    ///
    /// # Safety
    /// The job must exist, and no other thread may have the same accumulators.
    pub unsafe fn update<A: Widen, W: Accumulator<Sum = A::Sum>>(
        &self,
        accumulators: W,
        corner: (u32, u32),
    ) {
        let (alpha, beta) =
            (Scalar::from_raw(self.params.alpha), Scalar::from_raw(self.params.beta));
        if self.narrows::<A>() {
            self.destination::<A::Narrow>(corner).update(accumulators, alpha, beta);
        } else {
            self.destination::<A::Sum>(corner).update(accumulators, alpha, beta);
        }
    }

    /// Whether C has the narrow type of `A`. For most types it is known not to when they compile.
    pub fn narrows<A: Widen>(&self) -> bool {
        size_of::<A::Narrow>() < size_of::<A::Sum>() && self.params.narrows
    }

    /// # Safety
    /// The job must exist.
    unsafe fn destination<T: Scalar>(&self, (row, column): (u32, u32)) -> Destination<T> {
        let c = self.whole_c();
        // Hidden, or the offset of every sum would be worked out early, and kept in a register.
        let matrix =
            c.hidden().skip(self.corner[0] + u64::from(row), self.corner[1] + u64::from(column));
        let (rows, columns) = (self.rows.saturating_sub(row), self.columns.saturating_sub(column));
        Destination { matrix, rows, columns }
    }

    /// # Safety
    /// The job must exist.
    unsafe fn whole_c<T: Scalar>(&self) -> Matrix<T> {
        self.locate(&self.params.c, 2, self.split as i64 * self.params.split_stride)
    }

    /// # Safety
    /// The job must exist.
    unsafe fn locate<T: Scalar>(&self, operand: &Matrices, side: usize, offset: i64) -> Matrix<T> {
        let offset = offset + self.params.batch.offsets(self.matrix)[side];
        Matrix { corner: operand.items.locate(self.item).offset(offset), strides: operand.strides }
    }
}
