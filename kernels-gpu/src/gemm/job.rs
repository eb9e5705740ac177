//! One tile of one split of one matrix: what a block, a cluster or a team works on at a time.

use super::epilogue::Destination;
use super::scheduler::Place;
use super::{GemmParams, Matrices};
use crate::arch::{likely, opaque, unlikely};
use crate::index::{LowerTiles, WideDivisor};
use crate::matrix::Matrix;
use crate::scalar::{Scalar, Widen};
use crate::warp::Accumulator;

#[derive(Clone, Copy)]
pub(super) struct Job<'a> {
    params: &'a GemmParams,
    /// Whether the product is known to be a [stack](GemmParams::is_stack) when it compiles.
    is_in_stack: bool,
    pub item: u64,
    /// Its matrix, within its item.
    matrix: u64,
    pub split: u64,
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
    /// Job number `index`, with tiles of this height and width.
    pub fn new(params: &'a GemmParams, index: u64, tile: [u32; 2]) -> Self {
        match unlikely(params.scheduler.jobs == 0) {
            true => Self::among_many(params, index, tile),
            false => Self::among_few(params, index as u32, tile),
        }
    }

    fn among_many(params: &'a GemmParams, index: u64, [height, width]: [u32; 2]) -> Self {
        let divide = |index: u64, count: WideDivisor| count.div_rem(index);
        let (rest, tile) = divide(index, params.tiles.count);
        let (matrix, split) = divide(rest, params.splits);
        let (item, matrix) = divide(matrix, params.matrices_per_item);
        let (down, across) = params.tiles.place(tile, divide);
        let corner =
            [down * u64::from(height), across * u64::from(width), split * params.split_depth];
        let extents = [
            (params.m - corner[0]).min(height.into()) as u32,
            (params.n - corner[1]).min(width.into()) as u32,
        ];
        let depth = (params.k - corner[2]).min(params.split_depth);
        Self::at(params, Place { item, matrix, split, corner, extents, depth })
    }

    /// The same, if the jobs are known to be [few](super::FEW_JOBS).
    pub fn among_few(params: &'a GemmParams, index: u32, tile: [u32; 2]) -> Self {
        let place = params.scheduler.place(index, tile, None);
        let (item, matrix) = params.scheduler.matrices.div_rem(place.item as u32);
        Self::at(params, Place { item: item.into(), matrix: matrix.into(), ..place })
    }

    /// One among few jobs in a stack of matrices, whose tiles may be those of a folded `triangle`.
    pub fn in_stack(
        params: &'a GemmParams,
        index: u32,
        tile: [u32; 2],
        triangle: Option<LowerTiles>,
    ) -> Self {
        Self {
            is_in_stack: true,
            ..Self::at(params, params.scheduler.place(index, tile, triangle))
        }
    }

    fn at(params: &'a GemmParams, place: Place) -> Self {
        let Place { item, matrix, split, corner, extents: [rows, columns], depth } = place;
        Self { params, is_in_stack: false, item, split, matrix, corner, rows, columns, depth }
    }

    /// The same job of a stack, found by now.
    pub fn computed_here(self) -> Self {
        let found = |value: u64| u64::from(opaque(value as u32));
        Self {
            item: found(self.item),
            corner: [found(self.corner[0]), found(self.corner[1]), found(self.corner[2])],
            rows: opaque(self.rows),
            columns: opaque(self.columns),
            depth: found(self.depth),
            ..self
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
        size_of::<A::Narrow>() < size_of::<A::Sum>() && likely(self.params.narrows)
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
        let corner = match !self.is_in_stack && unlikely(!self.params.is_stack) {
            true => {
                operand.items.locate(self.item).offset(self.params.batch.offsets(self.matrix)[side])
            }
            false => operand.items.at_row(self.item),
        };
        Matrix { corner: corner.offset(offset), strides: operand.strides }
    }
}
