//! Newton's products by plain multiply-adds, with A, X and R in shared memory.

use super::Workspace;
use crate::arch::{Shared, Target};
use crate::block::{Patch, Team};
use crate::index::array_of;
use crate::linalg::complex_extra;
use crate::matrix::Matrix;
use crate::scalar::{Field, Scalar};

/// A workspace in which each thread has a [`Patch`] of these sizes.
pub struct Patches<T, const DOWN: u32, const ROWS: usize, const COLUMNS: usize> {
    a: Shared<T>,
    x: Shared<T>,
    r: Shared<T>,
    n: u32,
    /// A bit for each element of the patch that lies on the diagonal.
    diagonal: u64,
}

impl<T: Field, const DOWN: u32, const ROWS: usize, const COLUMNS: usize> Workspace
    for Patches<T, DOWN, ROWS, COLUMNS>
{
    type Element = T;
    type Work = T;
    /// It is −R.
    type Residual = Patch<T, DOWN, ROWS, COLUMNS>;

    const SIZE: u32 = Self::Residual::SIZE;
    const FRAME: (u32, u32) = (Self::SIZE, Self::SIZE);
    const TEAM: Team = Self::Residual::TEAM;
    const BYTES: u32 = Self::Residual::bytes_for(3);
    const REGISTERS: u32 = 64 + complex_extra::<T>() + size_of::<Self::Residual>() as u32 / 2;
    const TARGET: Target = Target::Sm80;

    unsafe fn new(source: Matrix<T>, n: u32) -> Self {
        let [a, x, r] = array_of(|place| {
            Self::TEAM.memory(Self::BYTES).offset(place as u32 * Self::Residual::LEN)
        });
        source.fetch(Self::TEAM, Self::FRAME, (n, n), |row, column| {
            Self::Residual::at(a, row, column)
        });
        let diagonal = (0..ROWS * COLUMNS).fold(0, |bits, index| {
            let (row, column) =
                (Self::Residual::row(index / COLUMNS), Self::Residual::column(index % COLUMNS));
            bits | u64::from(row == column && row < n) << index
        });
        Self { a, x, r, n, diagonal }
    }

    fn x(&self, row: u32, column: u32) -> Shared<T> {
        Self::Residual::at(self.x, row, column)
    }

    unsafe fn residual(&self) -> Self::Residual {
        let start =
            |i, j| if self.diagonal >> (i * COLUMNS + j) & 1 == 1 { -T::ONE } else { T::ZERO };
        let mut residual = Patch { accumulators: array_of(|i| array_of(|j| start(i, j))) };
        residual.add_product((self.a, false), self.x, self.n);
        residual
    }

    fn squares(residual: &mut Self::Residual) -> T::Real {
        let mut sum = T::Real::ZERO;
        for index in 0..ROWS * COLUMNS {
            let value = residual.accumulators[index / COLUMNS][index % COLUMNS];
            sum = value.add_square(sum);
        }
        if Self::Residual::is_kept() { sum } else { T::Real::ZERO }
    }

    unsafe fn squared_norms(&self) -> [T::Real; 2] {
        let of = |matrix| {
            let accumulators =
                array_of(|i| Self::Residual::load_row(matrix, Self::Residual::row(i)));
            Self::squares(&mut Patch { accumulators })
        };
        [of(self.a), of(self.x)]
    }

    unsafe fn correct(&self, residual: &Self::Residual, is_running: bool) {
        residual.store(self.r);
        Self::TEAM.sync();
        let mut next = Self::Residual { accumulators: [[T::ZERO; COLUMNS]; ROWS] };
        next.add_product((self.x, false), self.r, self.n);
        for i in 0..ROWS {
            let old = Self::Residual::load_row(self.x, Self::Residual::row(i));
            next.accumulators[i] = array_of(|j| old[j].minus(next.accumulators[i][j]));
        }
        Self::TEAM.sync();
        if is_running {
            next.store(self.x);
        }
        Self::TEAM.sync();
    }
}
