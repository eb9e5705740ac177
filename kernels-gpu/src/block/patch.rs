//! A team's product of small matrices in shared memory, by plain multiply-adds.

use super::Team;
use crate::arch::{Shared, opaque};
use crate::index::array_of;
use crate::scalar::{Number, Run, Scalar, Vector, Widen};
use crate::warp::Accumulator;

/// One thread's `ROWS` × `COLUMNS` accumulators. `DOWN` threads stand above each other: 1 or an even number.
///
/// A thread's rows, and its vectors of columns, are dealt out in turn, so that the lanes of a load
/// fall in different banks.
#[derive(Clone, Copy)]
pub struct Patch<T, const DOWN: u32, const ROWS: usize, const COLUMNS: usize> {
    /// The accumulators.
    pub accumulators: [[T; COLUMNS]; ROWS],
}

impl<T: Number + Widen<Sum = T>, const DOWN: u32, const ROWS: usize, const COLUMNS: usize>
    Accumulator for Patch<T, DOWN, ROWS, COLUMNS>
{
    type Sum = T;
    type Run<U: Scalar> = Vector<U>;

    fn zero() -> Self {
        Self { accumulators: [[T::ZERO; COLUMNS]; ROWS] }
    }

    fn for_each_run(&mut self, mut visit: impl FnMut(u32, u32, &mut Vector<T>)) {
        for vector in 0..ROWS * COLUMNS / T::LANES {
            let (i, first) = (vector * T::LANES / COLUMNS, vector * T::LANES % COLUMNS);
            let mut run = Vector::from_fn(|lane| self.accumulators[i][first + lane]);
            visit(Self::row(i), Self::column(first), &mut run);
            (0..T::LANES).for_each(|lane| self.accumulators[i][first + lane] = run[lane]);
        }
    }
}

impl<T: Number, const DOWN: u32, const ROWS: usize, const COLUMNS: usize>
    Patch<T, DOWN, ROWS, COLUMNS>
{
    /// The order of the matrices.
    pub const SIZE: u32 = DOWN * ROWS as u32;
    /// The threads that cover one.
    pub const TEAM: Team = Team::of(DOWN * Self::ACROSS.next_power_of_two());
    const LANES: u32 = T::LANES as u32;
    const ACROSS: u32 = Self::SIZE / COLUMNS as u32;
    const PITCH: u32 = if DOWN == 1 { Self::SIZE } else { Self::SIZE + Self::LANES };
    /// Elements in a matrix in shared memory.
    pub const LEN: u32 = Self::SIZE * Self::PITCH;
    /// Steps in a round of a product's loop.
    const ROUND: u32 = match ROWS * COLUMNS {
        ..=16 if Self::SIZE > 16 => Self::SIZE / Self::LANES - 1,
        ..=32 => 4,
        _ => 2,
    };

    /// A team's shared memory for this many `matrices`. Each team starts further along the banks
    /// than the last, by the vectors that it reads at once.
    pub const fn bytes_for(matrices: u32) -> u32 {
        (matrices * Self::LEN * size_of::<T>() as u32).next_multiple_of(128) + 16 * DOWN
    }

    /// Adds this thread's part of `left`·`right`, which are zero from `depth` on along k. The left one
    /// may be conjugated.
    ///
    /// # Safety
    /// As for [`load_row`](Self::load_row), of both. `depth` may be `SIZE` at most.
    pub unsafe fn add_product(
        &mut self,
        (left, is_conjugated): (Shared<T>, bool),
        right: Shared<T>,
        depth: u32,
    ) {
        const { assert!(COLUMNS.is_multiple_of(T::LANES) && Self::ACROSS * COLUMNS as u32 == Self::SIZE) }
        let mut take_step = |step: u32| {
            let k = step * Self::LANES;
            let a: [Vector<T>; ROWS] = array_of(|i| Self::at(left, Self::row(i), k).cast().load());
            for lane in 0..T::LANES {
                let b = Self::load_row(right, k + lane as u32);
                for index in 0..ROWS * COLUMNS {
                    let (i, j) = (index / COLUMNS, index % COLUMNS);
                    self.accumulators[i][j] = a[i][lane]
                        .conjugate_if(is_conjugated)
                        .mul_add(b[j], self.accumulators[i][j]);
                }
            }
        };
        // Unrolled whole, larger products would outgrow the instruction cache.
        let steps = if Self::SIZE <= 16 { Self::SIZE } else { opaque(depth) }.div_ceil(Self::LANES);
        for round in 0..steps / Self::ROUND {
            (0..Self::ROUND).for_each(|step| take_step(round * Self::ROUND + step));
        }
        let rest = steps % Self::ROUND;
        for step in 0..if Self::SIZE <= 16 { rest } else { opaque(rest) } {
            take_step(steps - rest + step);
        }
    }

    /// This thread's columns of a row.
    ///
    /// # Safety
    /// The matrix must start on a vector, and have `LEN` elements and this row. There must have been a
    /// barrier since it was written.
    pub unsafe fn load_row(matrix: Shared<T>, row: u32) -> [T; COLUMNS] {
        let mut values = [T::ZERO; COLUMNS];
        for vector in 0..COLUMNS / T::LANES {
            let first = vector * T::LANES;
            let loaded: Vector<T> = Self::at(matrix, row, Self::column(first)).cast().load();
            for lane in 0..T::LANES {
                values[first + lane] = loaded[lane];
            }
        }
        values
    }

    /// Writes the patch to its place in `matrix`.
    ///
    /// # Safety
    /// The matrix must start on a vector and have `LEN` elements. There must have been a barrier since it
    /// was read.
    pub unsafe fn store(&self, matrix: Shared<T>) {
        if !Self::is_kept() {
            return;
        }
        for i in 0..ROWS {
            for vector in 0..COLUMNS / T::LANES {
                let first = vector * T::LANES;
                let values = Vector::from_fn(|lane| self.accumulators[i][first + lane]);
                Self::at(matrix, Self::row(i), Self::column(first)).cast().store(values);
            }
        }
    }

    /// An element of a matrix in shared memory.
    pub fn at(matrix: Shared<T>, row: u32, column: u32) -> Shared<T> {
        matrix.offset(row * Self::PITCH + column)
    }

    /// Threads that only fill up a row of the team repeat the work of others, and keep none of it.
    pub fn is_kept() -> bool {
        Self::ACROSS.is_power_of_two() || Self::place().1 < Self::ACROSS
    }

    /// This thread's place among the others. A vector load takes half the cycles when lanes that
    /// differ in bit 0, or in bit 1, read the same address; so bit 0 picks a row and bit 1 a column.
    fn place() -> (u32, u32) {
        let (rank, width) = (Self::TEAM.rank(), Self::ACROSS.next_power_of_two());
        (rank / 2 / width * 2 + rank % 2, rank / 2 % width)
    }

    /// The row of the matrix for a row of the patch.
    pub fn row(i: usize) -> u32 {
        Self::place().0 + DOWN * i as u32
    }

    /// The column of the matrix for a column of the patch.
    pub fn column(j: usize) -> u32 {
        let (vector, lane) = (j as u32 / Self::LANES, j as u32 % Self::LANES);
        (Self::place().1.min(Self::ACROSS - 1) + Self::ACROSS * vector) * Self::LANES + lane
    }
}
