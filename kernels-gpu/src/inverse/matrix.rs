//! Matrices in global memory, and how a team moves them.

use cust_derive::DeviceCopyCore as DeviceCopy;

use crate::arch::{Global, Shared, copy_async_prefix};
use crate::block::Team;
use crate::index::{Axes, Strides, array_of};
use crate::scalar::{Scalar, Vector};

/// `N` batches of matrices with the same number of rows.
#[derive(Clone, Copy, Debug, DeviceCopy)]
#[repr(C)]
pub struct Batches<const N: usize> {
    /// Rows in a matrix.
    pub n: u64,
    /// Members in a batch.
    pub len: u64,
    /// The first element of each batch.
    pub addresses: [u64; N],
    /// The strides of each batch's matrices.
    pub strides: [Strides; N],
    /// Where each member starts.
    pub members: Axes<N>,
}

impl<const N: usize> Batches<N> {
    /// Member `index` of each batch.
    pub(super) fn member<T: Copy>(&self, index: u64) -> [Matrix<T>; N] {
        let offsets = self.members.offsets(index);
        array_of(|batch| Matrix {
            corner: Global::new(self.addresses[batch]).offset(offsets[batch]),
            strides: self.strides[batch],
        })
    }
}

/// A matrix in global memory.
#[derive(Clone, Copy)]
pub struct Matrix<T> {
    corner: Global<T>,
    strides: Strides,
}

impl<T: Scalar> Matrix<T> {
    /// Member `index` of a dense row-major batch of order `n`.
    pub(super) fn dense(address: u64, n: u64, index: u64) -> Self {
        let corner = Global::new(address).offset((index * n * n) as i64);
        Self { corner, strides: Strides { row: n as i64, column: 1 } }
    }

    pub(super) fn at(self, row: impl Into<u64>, column: impl Into<u64>) -> Global<T> {
        self.corner.offset(self.strides.at(row.into(), column.into()))
    }

    /// The part from this element on.
    pub(super) fn skip(self, row: impl Into<u64>, column: impl Into<u64>) -> Self {
        Self { corner: self.at(row, column), ..self }
    }

    pub(super) fn transposed(self) -> Self {
        Self { strides: self.strides.transposed(), ..self }
    }

    /// The first `n` rows, in reverse.
    pub(super) fn upside_down(self, n: u32) -> Self {
        let strides = Strides { row: -self.strides.row, ..self.strides };
        Self { corner: self.at(n - 1, 0u32), strides }
    }

    /// Whether a kernel of this `size` should move a matrix of order `n` by vectors. It pays only for
    /// rows so short that a team's elements would fill no sector.
    pub(super) fn moves_by_vectors(self, size: u32, n: u32) -> bool {
        let is_short = size.is_multiple_of(T::LANES as u32) && size as usize <= 2 * T::LANES;
        let Strides { row, column } = self.strides;
        is_short
            && n == size
            && column == 1
            && row % T::LANES as i64 == 0
            && self.corner.is_aligned_for::<Vector<T>>()
    }

    /// A vector of a row, in a matrix that [moves by vectors](Self::moves_by_vectors).
    pub(super) fn vector(self, row: u32, vector: u32) -> Global<Vector<T>> {
        self.at(row, 0u32).cast().offset(vector.into())
    }

    /// Starts to copy the `rows` × `columns` that exist to their `place` in a `frame` of zeros.
    ///
    /// # Safety
    /// The matrix must be that large, and nothing may be using the places.
    pub(super) unsafe fn fetch(
        self,
        team: Team,
        frame: (u32, u32),
        (rows, columns): (u32, u32),
        place: impl Fn(u32, u32) -> Shared<T>,
    ) {
        self.deal(team, frame, |row, column, source| {
            let bytes = if row < rows && column < columns { size_of::<T>() as u32 } else { 0 };
            copy_async_prefix(place(row, column), source, bytes);
        });
    }

    /// Writes the `value` of each element, for an order `n` that is at most `size`.
    ///
    /// # Safety
    /// The matrix must have that order, and be this team's alone.
    pub(super) unsafe fn write(self, team: Team, size: u32, n: u32, value: impl Fn(u32, u32) -> T) {
        if self.moves_by_vectors(size, n) {
            let (lanes, per_row) = (T::LANES as u32, size / T::LANES as u32);
            for turn in 0..size * per_row / team.size() {
                let index = turn * team.size() + team.rank();
                let (row, vector) = (index / per_row.max(1), index % per_row.max(1));
                let values = Vector::from_fn(|lane| value(row, vector * lanes + lane as u32));
                self.vector(row, vector).store(values);
            }
            return;
        }
        self.deal(team, (size, size), |row, column, target| {
            if row < n && column < n {
                target.store(value(row, column));
            }
        });
    }

    /// Deals a rectangle of constant size out to a team, side by side along rows unless the
    /// columns are contiguous.
    fn deal(self, team: Team, (rows, columns): (u32, u32), visit: impl Fn(u32, u32, Global<T>)) {
        if self.strides.row != 1 {
            self.deal_along_rows(team, rows, columns, &visit);
        } else {
            let visit = |column, row, at| visit(row, column, at);
            self.transposed().deal_along_rows(team, columns, rows, visit);
        }
    }

    fn deal_along_rows(
        self,
        team: Team,
        rows: u32,
        columns: u32,
        visit: impl Fn(u32, u32, Global<T>),
    ) {
        let width = team.lanes().min(columns.next_power_of_two());
        let height = team.size() / width;
        let (top, left) = (team.rank() / width, team.rank() % width);
        let mut line = self.skip(top, left);
        for pass in 0..rows.div_ceil(height) {
            for stretch in 0..columns.div_ceil(width) {
                let (row, column) = (top + pass * height, left + stretch * width);
                let is_whole = (pass + 1) * height <= rows && (stretch + 1) * width <= columns;
                if is_whole || (row < rows && column < columns) {
                    visit(row, column, line.at(0u32, stretch * width));
                }
            }
            line = line.skip(height, 0u32);
        }
    }
}
