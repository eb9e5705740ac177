//! Matrices in global memory, and how a team moves them.

use crate::arch::{
    Global, Shared, commit_copies, computed_here, copy_async_prefix, opaque, wait_for_copies,
};
use crate::block::Team;
use crate::index::Strides;
use crate::scalar::{Run, Scalar, Vector};

/// A matrix in global memory whose rows are contiguous, and so close that one instruction finds each.
#[derive(Clone, Copy)]
pub(crate) struct Pitched<T> {
    corner: Global<T>,
    pitch_bytes: u32,
}

impl<T: Scalar> Pitched<T> {
    pub fn at(self, row: u32, column: u32) -> Global<T> {
        let before = u64::from(row) * u64::from(self.pitch_bytes);
        self.corner.cast::<u8>().offset(before as i64).cast().offset(column.into())
    }

    /// The columns from this one on. The optimiser cannot tell that it knows their addresses from elsewhere, and so
    /// does not keep those in registers.
    pub fn right_of(self, column: u32) -> Self {
        Self { corner: self.at(0, column).computed_here(), pitch_bytes: opaque(self.pitch_bytes) }
    }
}

/// A matrix in global memory.
#[derive(Clone, Copy)]
pub struct Matrix<T> {
    pub(crate) corner: Global<T>,
    pub(crate) strides: Strides,
}

impl<T: Scalar> Matrix<T> {
    /// Member `index` of a dense row-major batch of order `n`.
    pub(crate) fn dense(address: u64, n: u64, index: u64) -> Self {
        let corner = Global::new(address).offset((index * n * n) as i64);
        Self { corner, strides: Strides { row: n as i64, column: 1 } }
    }

    pub(crate) fn at(self, row: impl Into<u64>, column: impl Into<u64>) -> Global<T> {
        self.corner.offset(self.strides.at(row.into(), column.into()))
    }

    /// The part from this element on.
    pub(crate) fn skip(self, row: impl Into<u64>, column: impl Into<u64>) -> Self {
        Self { corner: self.at(row, column), ..self }
    }

    /// The same matrix, if its rows are contiguous and less than 2³² bytes apart.
    pub(crate) fn pitched(self) -> Pitched<T> {
        Pitched {
            corner: self.corner,
            pitch_bytes: self.strides.row as u32 * size_of::<T>() as u32,
        }
    }

    pub(crate) fn transposed(self) -> Self {
        Self { strides: self.strides.transposed(), ..self }
    }

    /// The same matrix, with strides that the optimiser cannot see.
    pub(crate) fn hidden(self) -> Self {
        let Strides { row, column } = self.strides;
        Self { strides: Strides { row: computed_here(row), column: computed_here(column) }, ..self }
    }

    /// The first `n` rows, in reverse.
    pub(crate) fn upside_down(self, n: u32) -> Self {
        let strides = Strides { row: -self.strides.row, ..self.strides };
        Self { corner: self.at(n - 1, 0u32), strides }
    }

    /// The first `n` rows and columns, both in reverse. That turns an upper triangle into a lower one.
    pub(crate) fn reversed(self, n: u32) -> Self {
        self.upside_down(n).transposed().upside_down(n).transposed()
    }

    /// Whether a kernel of this `size` should move a matrix of order `n` by vectors. It pays only for
    /// rows so short that a team's elements would fill no sector.
    pub(crate) fn moves_by_vectors(self, size: u32, n: u32) -> bool {
        let is_short = size.is_multiple_of(T::LANES as u32) && size as usize <= 2 * T::LANES;
        is_short && n == size && self.has_rows_of_vectors()
    }

    /// Whether its rows are contiguous, and start on vectors.
    pub(crate) fn has_rows_of_vectors(self) -> bool {
        let Strides { row, column } = self.strides;
        column == 1 && row % T::LANES as i64 == 0 && self.corner.is_aligned_for::<Vector<T>>()
    }

    /// A vector of a row, in a matrix that [moves by vectors](Self::moves_by_vectors).
    pub(crate) fn vector(self, row: u32, vector: u32) -> Global<Vector<T>> {
        self.at(row, 0u32).cast().offset(vector.into())
    }

    /// Starts to copy the `rows` × `columns` that exist to their `place` in a `frame` of zeros.
    ///
    /// # Safety
    /// The matrix must be that large, and nothing may be using the places.
    pub(crate) unsafe fn fetch(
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

    /// Like [`Self::fetch`], into a type that may be wider. If it is, this waits for each element.
    ///
    /// # Safety
    /// As for that, and `widen` must change nothing if the sizes are the same.
    pub(crate) unsafe fn fetch_widened<U: Scalar>(
        self,
        team: Team,
        frame: (u32, u32),
        (rows, columns): (u32, u32),
        widen: impl Fn(T) -> U,
        place: impl Fn(u32, u32) -> Shared<U>,
    ) {
        // The narrowest asynchronous copy has four bytes.
        if size_of::<T>() < 4 {
            return self.deal(team, frame, |row, column, source| {
                let value = if row < rows && column < columns { source.load() } else { T::ZERO };
                place(row, column).store(widen(value));
            });
        }
        self.fetch(team, frame, (rows, columns), |row, column| place(row, column).cast());
        if size_of::<T>() < size_of::<U>() {
            commit_copies();
            wait_for_copies(0);
            self.deal(team, frame, |row, column, _| {
                place(row, column).store(widen(place(row, column).cast().load()))
            });
        }
    }

    /// Writes the `value` of each element, for an order `n` that is at most `size`.
    ///
    /// # Safety
    /// The matrix must have that order, and be this team's alone.
    pub(crate) unsafe fn write(self, team: Team, size: u32, n: u32, value: impl Fn(u32, u32) -> T) {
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
