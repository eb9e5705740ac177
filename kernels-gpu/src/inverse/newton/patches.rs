//! Newton's products by plain multiply-adds, with a patch of the result in each thread.

use super::Workspace;
use crate::arch::{Shared, Target, opaque};
use crate::block::Team;
use crate::index::array_of;
use crate::inverse::Matrix;
use crate::scalar::{Real, Vector};

/// Threads with `ROWS` × `COLUMNS` sums each, `DOWN` of them above each other: 1 or an even number.
///
/// A thread's rows, and its vectors of columns, are dealt out in turn, so that the lanes of a load
/// fall in different banks.
pub struct Patches<T, const DOWN: u32, const ROWS: usize, const COLUMNS: usize> {
    a: Shared<T>,
    x: Shared<T>,
    r: Shared<T>,
    n: u32,
    /// A bit for each element of the patch that lies on the diagonal.
    diagonal: u64,
}

type Patch<T, const ROWS: usize, const COLUMNS: usize> = [[T; COLUMNS]; ROWS];

impl<T: Real, const DOWN: u32, const ROWS: usize, const COLUMNS: usize> Workspace
    for Patches<T, DOWN, ROWS, COLUMNS>
{
    type Real = T;
    /// It is −R.
    type Residual = Patch<T, ROWS, COLUMNS>;

    const SIZE: u32 = DOWN * ROWS as u32;
    const FRAME: (u32, u32) = (Self::SIZE, Self::SIZE);
    const TEAM: Team = Team::of(DOWN * Self::ACROSS.next_power_of_two());
    // Each member starts further along the banks than the last, by the vectors that a team reads.
    const BYTES: u32 = (3 * Self::LEN * size_of::<T>() as u32).next_multiple_of(128) + 16 * DOWN;
    const REGISTERS: u32 =
        40 + 8 * (ROWS + COLUMNS) as u32 + size_of::<Patch<T, ROWS, COLUMNS>>() as u32 / 4;
    const TARGET: Target = Target::Sm80;

    unsafe fn new(source: Matrix<T>, n: u32) -> Self {
        const { assert!(COLUMNS.is_multiple_of(T::LANES) && Self::ACROSS * COLUMNS as u32 == Self::SIZE) }
        let a = Self::TEAM.memory(Self::BYTES);
        source.fetch(Self::TEAM, Self::FRAME, (n, n), |row, column| Self::at(a, row, column));
        let diagonal = (0..ROWS * COLUMNS).fold(0, |bits, index| {
            let (row, column) = (Self::row(index / COLUMNS), Self::column(index % COLUMNS));
            bits | u64::from(row == column && row < n) << index
        });
        Self { a, x: a.offset(Self::LEN), r: a.offset(2 * Self::LEN), n, diagonal }
    }

    fn x(&self, row: u32, column: u32) -> Shared<T> {
        Self::at(self.x, row, column)
    }

    unsafe fn residual(&self) -> Patch<T, ROWS, COLUMNS> {
        let minus_identity = array_of(|i| {
            array_of(
                |j| if self.diagonal >> (i * COLUMNS + j) & 1 == 1 { -T::ONE } else { T::ZERO },
            )
        });
        self.add_product(minus_identity, self.a, self.x)
    }

    fn squares(residual: &mut Patch<T, ROWS, COLUMNS>) -> T {
        let mut sum = T::ZERO;
        for index in 0..ROWS * COLUMNS {
            let value = residual[index / COLUMNS][index % COLUMNS];
            sum = value.times_plus(value, sum);
        }
        if Self::has_patch() { sum } else { T::ZERO }
    }

    unsafe fn correct(&self, residual: &Patch<T, ROWS, COLUMNS>, is_running: bool) {
        Self::store(self.r, residual);
        Self::TEAM.sync();
        let correction = self.add_product([[T::ZERO; COLUMNS]; ROWS], self.x, self.r);
        let next = array_of(|i| {
            let old = Self::load_row(self.x, Self::row(i));
            array_of(|j| old[j].minus(correction[i][j]))
        });
        Self::TEAM.sync();
        if is_running {
            Self::store(self.x, &next);
        }
        Self::TEAM.sync();
    }
}

impl<T: Real, const DOWN: u32, const ROWS: usize, const COLUMNS: usize>
    Patches<T, DOWN, ROWS, COLUMNS>
{
    const LANES: u32 = T::LANES as u32;
    const ACROSS: u32 = Self::SIZE / COLUMNS as u32;
    const PITCH: u32 = if DOWN == 1 { Self::SIZE } else { Self::SIZE + Self::LANES };
    const LEN: u32 = Self::SIZE * Self::PITCH;
    /// Steps in a round of a product's loop.
    const ROUND: u32 = match ROWS * COLUMNS {
        ..=16 if Self::SIZE > 16 => Self::SIZE / Self::LANES - 1,
        ..=32 => 4,
        _ => 2,
    };

    /// `sums` plus this thread's patch of `left`·`right`.
    ///
    /// # Safety
    /// There must have been a barrier since either matrix was written.
    unsafe fn add_product(
        &self,
        mut sums: Patch<T, ROWS, COLUMNS>,
        left: Shared<T>,
        right: Shared<T>,
    ) -> Patch<T, ROWS, COLUMNS> {
        let mut take_step = |step: u32| {
            let k = step * Self::LANES;
            let a: [Vector<T>; ROWS] = array_of(|i| Self::at(left, Self::row(i), k).cast().load());
            for lane in 0..T::LANES {
                let b = Self::load_row(right, k + lane as u32);
                for index in 0..ROWS * COLUMNS {
                    let (i, j) = (index / COLUMNS, index % COLUMNS);
                    sums[i][j] = a[i][lane].times_plus(b[j], sums[i][j]);
                }
            }
        };
        // Unrolled whole, larger products would outgrow the instruction cache.
        let steps =
            if Self::SIZE <= 16 { Self::SIZE } else { opaque(self.n) }.div_ceil(Self::LANES);
        for round in 0..steps / Self::ROUND {
            (0..Self::ROUND).for_each(|step| take_step(round * Self::ROUND + step));
        }
        let rest = steps % Self::ROUND;
        for step in 0..if Self::SIZE <= 16 { rest } else { opaque(rest) } {
            take_step(steps - rest + step);
        }
        sums
    }

    /// This thread's columns of a row.
    ///
    /// # Safety
    /// There must have been a barrier since the matrix was written.
    unsafe fn load_row(matrix: Shared<T>, row: u32) -> [T; COLUMNS] {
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

    /// # Safety
    /// There must have been a barrier since the matrix was read.
    unsafe fn store(matrix: Shared<T>, patch: &Patch<T, ROWS, COLUMNS>) {
        if !Self::has_patch() {
            return;
        }
        for i in 0..ROWS {
            for vector in 0..COLUMNS / T::LANES {
                let first = vector * T::LANES;
                let values = Vector::from_fn(|lane| patch[i][first + lane]);
                Self::at(matrix, Self::row(i), Self::column(first)).cast().store(values);
            }
        }
    }

    fn at(matrix: Shared<T>, row: u32, column: u32) -> Shared<T> {
        matrix.offset(row * Self::PITCH + column)
    }

    /// Threads that only fill up a row of the team repeat the work of others, and keep none of it.
    fn has_patch() -> bool {
        Self::ACROSS.is_power_of_two() || Self::place().1 < Self::ACROSS
    }

    /// This thread's place among the others. A vector load takes half the cycles when lanes that
    /// differ in bit 0, or in bit 1, read the same address; so bit 0 picks a row and bit 1 a column.
    fn place() -> (u32, u32) {
        let (rank, width) = (Self::TEAM.rank(), Self::ACROSS.next_power_of_two());
        (rank / 2 / width * 2 + rank % 2, rank / 2 % width)
    }

    fn row(i: usize) -> u32 {
        Self::place().0 + DOWN * i as u32
    }

    fn column(j: usize) -> u32 {
        let (vector, lane) = (j as u32 / Self::LANES, j as u32 % Self::LANES);
        (Self::place().1.min(Self::ACROSS - 1) + Self::ACROSS * vector) * Self::LANES + lane
    }
}
