//! Newton's products by plain multiply-adds, for small orders that the tensor cores would pad the most.
//!
//! A thread has a few whole rows of each product, and keeps those of A in its registers. So it needs only the right operand from
//! shared memory, and all threads of a team read the same row of that.

use super::Workspace;
use crate::arch::{Shared, Target};
use crate::block::Team;
use crate::index::array_of;
use crate::matrix::Matrix;
use crate::scalar::{Real, Run, VECTOR_BYTES, Vector};

/// A workspace for orders up to `N`, in which a thread has this many `ROWS`.
pub struct OwnRows<T, const N: usize, const ROWS: usize> {
    a: [[T; N]; ROWS],
    /// X, and after it −R.
    memory: Shared<T>,
    n: u32,
}

impl<T: Real, const N: usize, const ROWS: usize> Workspace for OwnRows<T, N, ROWS> {
    type Element = T;
    type Work = T;
    /// It is −R.
    type Residual = [[T; N]; ROWS];

    const SIZE: u32 = N as u32;
    const FRAME: (u32, u32) = (Self::SIZE, Self::SIZE);
    const TEAM: Team = Team::of(N.div_ceil(ROWS) as u32);
    // An odd number of vectors keeps the teams of a warp in different banks.
    const BYTES: u32 = (2 * Self::LEN / T::LANES as u32 + 1) * VECTOR_BYTES as u32;
    const REGISTERS: u32 = 64 + size_of::<Self::Residual>() as u32 / 2;
    const TARGET: Target = Target::Sm80;

    unsafe fn new(source: Matrix<T>, n: u32) -> Self {
        let a = array_of(|i| {
            let count = if Self::row(i) < n { n } else { 0 };
            array_of(|k| {
                if (k as u32) < count { source.at(Self::row(i), k as u32).load() } else { T::ZERO }
            })
        });
        Self { a, memory: Self::TEAM.memory(Self::BYTES).in_register(), n }
    }

    fn x(&self, row: u32, column: u32) -> Shared<T> {
        self.memory.offset(row * Self::PITCH + column)
    }

    unsafe fn residual(&self) -> Self::Residual {
        let is_diagonal = |i: usize, j: usize| {
            j as u32 / Self::TEAM.size() == i as u32
                && Self::row(i) == j as u32
                && Self::row(i) < self.n
        };
        let start = array_of(|i| array_of(|j| if is_diagonal(i, j) { -T::ONE } else { T::ZERO }));
        self.add_product(start, |i, k| self.a[i][k], self.memory)
    }

    fn squares(residual: &mut Self::Residual) -> T {
        (0..ROWS * N).fold(T::ZERO, |sum, index| match Self::row(index / N) < Self::SIZE {
            true => residual[index / N][index % N].add_square(sum),
            false => sum,
        })
    }

    unsafe fn squared_norms(&self) -> [T; 2] {
        let mut x = array_of(|i| array_of(|j| self.own_x(i, j)));
        [Self::squares(&mut self.a.clone()), Self::squares(&mut x)]
    }

    unsafe fn correct(&self, residual: &Self::Residual, is_running: bool) {
        let of_r = self.memory.offset(Self::LEN);
        Self::store(of_r, true, |i, j| residual[i][j]);
        Self::TEAM.sync();
        let product = self.add_product([[T::ZERO; N]; ROWS], |i, k| self.own_x(i, k), of_r);
        // A thread that lacks a row has read another's.
        Self::TEAM.sync();
        Self::store(self.memory, is_running, |i, j| self.own_x(i, j).minus(product[i][j]));
        Self::TEAM.sync();
    }
}

impl<T: Real, const N: usize, const ROWS: usize> OwnRows<T, N, ROWS> {
    const PITCH: u32 = N.next_multiple_of(T::LANES) as u32;
    const LEN: u32 = N as u32 * Self::PITCH;

    /// The row of the matrices for one of this thread's.
    fn row(i: usize) -> u32 {
        Self::TEAM.rank() + i as u32 * Self::TEAM.size()
    }

    /// An element of a `matrix`. The loads of those in one vector merge.
    ///
    /// # Safety
    /// It must be settled.
    unsafe fn element(matrix: Shared<T>, row: u32, column: usize) -> T {
        let start = row * Self::PITCH + (column / T::LANES * T::LANES) as u32;
        matrix.offset(start).cast::<Vector<T>>().load()[column % T::LANES]
    }

    /// That of X in one of this thread's rows, or in the last if it lacks that.
    ///
    /// # Safety
    /// X must be settled.
    unsafe fn own_x(&self, i: usize, j: usize) -> T {
        Self::element(self.memory, Self::row(i).min(Self::SIZE - 1), j)
    }

    /// `sums` plus this thread's rows of a `left` matrix times the `right` one.
    ///
    /// # Safety
    /// Both must be settled.
    unsafe fn add_product(
        &self,
        mut sums: [[T; N]; ROWS],
        left: impl Fn(usize, usize) -> T,
        right: Shared<T>,
    ) -> [[T; N]; ROWS] {
        for k in 0..N {
            if k + 1 < N || self.n == Self::SIZE {
                let row: [T; N] = array_of(|j| Self::element(right, k as u32, j));
                for i in 0..ROWS {
                    let factor = left(i, k);
                    sums[i] = array_of(|j| factor.mul_add(row[j], sums[i][j]));
                }
            }
        }
        sums
    }

    /// Writes each `entry` of this thread's rows to a `matrix`, if that `is_wanted`.
    ///
    /// # Safety
    /// There must have been a barrier since another thread read those.
    unsafe fn store(matrix: Shared<T>, is_wanted: bool, entry: impl Fn(usize, usize) -> T) {
        for i in 0..ROWS {
            if is_wanted && Self::row(i) < Self::SIZE {
                let row: [T; N] = array_of(|j| entry(i, j));
                for vector in 0..N.div_ceil(T::LANES) {
                    let values = Vector::from_fn(|lane| row[(vector * T::LANES + lane).min(N - 1)]);
                    matrix
                        .offset(Self::row(i) * Self::PITCH)
                        .cast()
                        .offset(vector as u32)
                        .store(values);
                }
            }
        }
    }
}
