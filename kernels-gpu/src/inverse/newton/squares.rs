//! Newton's products by plain multiply-adds, with a square of the result in each thread.

use super::Workspace;
use crate::arch::{Shared, Target};
use crate::block::Team;
use crate::index::array_of;
use crate::inverse::Matrix;
use crate::scalar::{Real, Vector};

/// `THREADS` × `THREADS` threads with `EDGE` × `EDGE` sums each. `THREADS` is 1 or even.
///
/// A thread's rows, and its vectors of columns, are dealt out in turn, so that the lanes of a load
/// fall in different banks.
pub struct Squares<T, const THREADS: u32, const EDGE: usize> {
    a: Shared<T>,
    x: Shared<T>,
    r: Shared<T>,
    n: u32,
}

type Square<T, const EDGE: usize> = [[T; EDGE]; EDGE];

impl<T: Real, const THREADS: u32, const EDGE: usize> Workspace for Squares<T, THREADS, EDGE> {
    type Real = T;
    type Residual = Square<T, EDGE>;

    const SIZE: u32 = THREADS * EDGE as u32;
    const FRAME: (u32, u32) = (Self::SIZE, Self::SIZE);
    const TEAM: Team = Team::of(THREADS * THREADS);
    // Each member starts further along the banks than the last, by the vectors that a team reads.
    const BYTES: u32 = (3 * Self::LEN * size_of::<T>() as u32).next_multiple_of(128) + 16 * THREADS;
    const REGISTERS: u32 = 48 + 3 * size_of::<Square<T, EDGE>>() as u32 / 4;
    const TARGET: Target = Target::Sm80;

    unsafe fn new(source: Matrix<T>, n: u32) -> Self {
        const { assert!(EDGE.is_multiple_of(T::LANES) && (THREADS == 1 || THREADS.is_multiple_of(2))) }
        let a = Self::TEAM.memory(Self::BYTES);
        source.fetch(Self::TEAM, Self::FRAME, (n, n), |row, column| Self::at(a, row, column));
        Self { a, x: a.offset(Self::LEN), r: a.offset(2 * Self::LEN), n }
    }

    fn x(&self, row: u32, column: u32) -> Shared<T> {
        Self::at(self.x, row, column)
    }

    unsafe fn residual(&self) -> Square<T, EDGE> {
        let product = self.product(self.a, self.x);
        array_of(|i| {
            array_of(|j| {
                let is_one = Self::row(i) == Self::column(j) && Self::row(i) < self.n;
                if is_one { T::ONE } else { T::ZERO }.minus(product[i][j])
            })
        })
    }

    fn squares(residual: &mut Square<T, EDGE>) -> T {
        let mut sum = T::ZERO;
        for index in 0..EDGE * EDGE {
            let value = residual[index / EDGE][index % EDGE];
            sum = value.times_plus(value, sum);
        }
        if Self::has_square() { sum } else { T::ZERO }
    }

    unsafe fn correct(&self, residual: &Square<T, EDGE>, is_running: bool) {
        Self::store(self.r, residual);
        Self::TEAM.sync();
        let correction = self.product(self.x, self.r);
        let next = array_of(|i| {
            let old = Self::load_row(self.x, Self::row(i));
            array_of(|j| old[j].plus(correction[i][j]))
        });
        Self::TEAM.sync();
        if is_running {
            Self::store(self.x, &next);
        }
        Self::TEAM.sync();
    }
}

impl<T: Real, const THREADS: u32, const EDGE: usize> Squares<T, THREADS, EDGE> {
    const LANES: u32 = T::LANES as u32;
    const PITCH: u32 = if THREADS == 1 { Self::SIZE } else { Self::SIZE + Self::LANES };
    const LEN: u32 = Self::SIZE * Self::PITCH;
    /// How far one round of a product's loop goes along k. Large squares would outgrow the
    /// instruction cache if it went all the way.
    const DEPTH: u32 = if EDGE > 4 { 16 } else { Self::SIZE };

    /// This thread's square of `left`·`right`.
    ///
    /// # Safety
    /// There must have been a barrier since either matrix was written.
    unsafe fn product(&self, left: Shared<T>, right: Shared<T>) -> Square<T, EDGE> {
        let mut sums = [[T::ZERO; EDGE]; EDGE];
        let rounds = if Self::DEPTH == Self::SIZE { 1 } else { self.n.div_ceil(Self::DEPTH) };
        for round in 0..rounds {
            for step in 0..Self::DEPTH / Self::LANES {
                let k = round * Self::DEPTH + step * Self::LANES;
                // Sizes go up by two steps, so the last may be all padding.
                if THREADS > 1 && k + Self::LANES == Self::SIZE && k >= self.n {
                    break;
                }
                let a: [Vector<T>; EDGE] =
                    array_of(|i| Self::at(left, Self::row(i), k).cast().load());
                for lane in 0..T::LANES {
                    let b = Self::load_row(right, k + lane as u32);
                    for index in 0..EDGE * EDGE {
                        let (i, j) = (index / EDGE, index % EDGE);
                        sums[i][j] = a[i][lane].times_plus(b[j], sums[i][j]);
                    }
                }
            }
        }
        sums
    }

    /// This thread's columns of a row.
    ///
    /// # Safety
    /// There must have been a barrier since the matrix was written.
    unsafe fn load_row(matrix: Shared<T>, row: u32) -> [T; EDGE] {
        let mut values = [T::ZERO; EDGE];
        for vector in 0..EDGE / T::LANES {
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
    unsafe fn store(matrix: Shared<T>, square: &Square<T, EDGE>) {
        if !Self::has_square() {
            return;
        }
        for i in 0..EDGE {
            for vector in 0..EDGE / T::LANES {
                let first = vector * T::LANES;
                let values = Vector::from_fn(|lane| square[i][first + lane]);
                Self::at(matrix, Self::row(i), Self::column(first)).cast().store(values);
            }
        }
    }

    fn at(matrix: Shared<T>, row: u32, column: u32) -> Shared<T> {
        matrix.offset(row * Self::PITCH + column)
    }

    /// Threads that only fill up the last warp repeat the work of others, and keep none of it.
    fn has_square() -> bool {
        Self::TEAM.size() == THREADS * THREADS || Self::TEAM.rank() < THREADS * THREADS
    }

    /// This thread's place among the others. A vector load takes half the cycles when lanes that
    /// differ in bit 0, or in bit 1, read the same address; so bit 0 picks a row and bit 1 a column.
    fn place() -> (u32, u32) {
        let (rank, quads) = (Self::TEAM.rank() % (THREADS * THREADS), THREADS.div_ceil(2));
        (rank / 4 / quads * 2 + rank % 2, rank / 4 % quads * 2 + rank / 2 % 2)
    }

    fn row(i: usize) -> u32 {
        Self::place().0 + THREADS * i as u32
    }

    fn column(j: usize) -> u32 {
        let (vector, lane) = (j as u32 / Self::LANES, j as u32 % Self::LANES);
        (Self::place().1 + THREADS * vector) * Self::LANES + lane
    }
}
