//! Writes a thread's accumulators to C.

use crate::arch::opaque;
use crate::matrix::Matrix;
use crate::scalar::{Number, Run, Scalar, Single, Widen};
use crate::warp::Accumulator;

/// The part of C that lies under the accumulators of a warp or a team.
pub(super) struct Destination<T> {
    pub matrix: Matrix<T>,
    /// Rows that exist from the corner on.
    pub rows: u32,
    /// Columns that exist from the corner on.
    pub columns: u32,
}

impl<T: Widen> Destination<T> {
    /// C = α·accumulators + β·C.
    ///
    /// # Safety
    /// The rows and columns must exist, and be the warp's or the team's alone. In place of a sum
    /// that does not exist a thread loads an edge, which its owner may be storing, and drops the value.
    pub unsafe fn update<W: Accumulator<Sum = T::Sum>>(
        &self,
        mut accumulators: W,
        alpha: T::Sum,
        beta: T::Sum,
    ) {
        let run_len = W::Run::<T>::LEN;
        let takes_runs = run_len > 1
            && run_len == W::Run::<T::Sum>::LEN
            && self.matrix.strides.column == 1
            && self.matrix.strides.row % run_len as i64 == 0
            && self.matrix.corner.is_aligned_for::<W::Run<T>>()
            && self.columns.is_multiple_of(run_len as u32);
        accumulators.for_each_sum(|_, _, sum| *sum = sum.times_scale(alpha));
        if takes_runs {
            self.update_runs(accumulators, beta)
        } else {
            self.update_elements(accumulators, beta)
        }
    }

    /// All of C is read before any is written, so that the loads overlap.
    ///
    /// # Safety
    /// As for [`Self::update`], and every run must be aligned and exist whole or not at all.
    unsafe fn update_runs<W: Accumulator<Sum = T::Sum>>(&self, mut accumulators: W, beta: T::Sum) {
        let at = |row: u32, column: u32| {
            self.matrix
                .corner
                .offset(i64::from(row) * self.matrix.strides.row + i64::from(column))
                .cast::<W::Run<T>>()
        };
        if beta != T::Sum::ZERO && self.rows > 0 && self.columns > 0 {
            accumulators.for_each_run(|row, column, run| {
                // A run that does not exist reads one that does, which spares a branch.
                let old =
                    at(row.min(self.rows - 1), column.min(self.columns - run.len() as u32)).load();
                for index in 0..run.len() {
                    run[index] = old[index].widen().mul_add(beta, run[index]);
                }
            });
        }
        accumulators.for_each_run(|row, column, run| {
            if row < self.rows && column < self.columns {
                at(row, column).store(Run::from_fn(|lane| T::narrow(run[lane])));
            }
        });
    }

    /// # Safety
    /// As for [`Self::update`].
    unsafe fn update_elements<W: Accumulator<Sum = T::Sum>>(
        &self,
        mut accumulators: W,
        beta: T::Sum,
    ) {
        if beta != T::Sum::ZERO && self.rows > 0 && self.columns > 0 {
            accumulators.for_each_sum(|row, column, sum| {
                let old =
                    self.matrix.at(row.min(self.rows - 1), column.min(self.columns - 1)).load();
                *sum = old.widen().mul_add(beta, *sum);
            });
        }
        // Hidden, or every address and test would be kept in registers from the loads.
        let (rows, columns) = (opaque(self.rows), opaque(self.columns));
        let target = self.matrix.hidden();
        accumulators.for_each_sum(|row, column, sum| {
            if row < rows && column < columns {
                target.at(row, column).store(T::narrow(*sum));
            }
        });
    }
}

/// Accumulator that stand above each other.
#[derive(Clone, Copy)]
pub(super) struct Column<T, const ROWS: usize>(pub [T; ROWS]);

impl<T: Number + Widen<Sum = T>, const ROWS: usize> Accumulator for Column<T, ROWS> {
    type Sum = T;
    type Run<U: Scalar> = Single<U>;

    fn zero() -> Self {
        Self([T::ZERO; ROWS])
    }

    fn for_each_run(&mut self, mut visit: impl FnMut(u32, u32, &mut Single<T>)) {
        for row in 0..ROWS {
            let mut run = Single::from_fn(|_| self.0[row]);
            visit(row as u32, 0, &mut run);
            self.0[row] = run[0];
        }
    }
}
