//! Joins partial results that several blocks left in the rows of a matrix, in a fixed order.

use cust_derive::DeviceCopyCore as DeviceCopy;

use crate::arch::{Global, Shared, sync_block, thread_index};
use crate::scalar::{Dtype, Number};

/// Loads that a thread keeps in flight.
const UNROLL: usize = 16;

/// How a block's threads divide a matrix: a strip of columns, with its rows dealt out in turn.
#[derive(Clone, Copy, Debug, DeviceCopy)]
#[repr(C)]
pub struct ColumnSums {
    /// Columns in the matrix.
    pub columns: u64,
    /// Elements from one row to the next.
    pitch: u64,
    /// The base-2 logarithm of the columns in a strip.
    strip_log2: u32,
}

impl ColumnSums {
    /// Threads in the block.
    pub const THREADS: u32 = 256;

    /// Shared memory for the block: a value from each thread.
    pub const fn shared_bytes(dtype: Dtype) -> u32 {
        Self::THREADS * dtype.size() as u32
    }

    /// Picks strips so narrow that, with `rows` rows, a thread has few rounds of loads to wait for.
    pub fn new(rows: u64, columns: u64, pitch: u64) -> Self {
        let sharers = rows.div_ceil(UNROLL as u64).clamp(1, 64).next_power_of_two();
        Self { columns, pitch, strip_log2: Self::THREADS.ilog2() - sharers.ilog2() }
    }

    /// How many strips, and so blocks, cover the matrix.
    pub const fn strips(&self) -> u64 {
        (self.columns + (1 << self.strip_log2) - 1) >> self.strip_log2
    }

    /// The column of a strip whose sum this thread gets, if any.
    pub fn own_column(&self, strip: u64) -> Option<u64> {
        let column = (strip << self.strip_log2) + u64::from(thread_index());
        (thread_index() >> self.strip_log2 == 0 && column < self.columns).then_some(column)
    }

    /// Accumulator `rows` rows over one strip. A thread gets the sum of [its own column](Self::own_column).
    ///
    /// # Safety
    /// Every thread of the block must reach this same call, once. `matrix` must have `rows` rows.
    pub unsafe fn sum<T: Number>(&self, matrix: Global<T>, rows: u32, strip: u64) -> T {
        let width = 1 << self.strip_log2;
        let (sharer, sharers) =
            (thread_index() >> self.strip_log2, Self::THREADS >> self.strip_log2);
        let column = (strip << self.strip_log2) + u64::from(thread_index() & (width - 1));

        let mut next = matrix.offset((u64::from(sharer) * self.pitch + column) as i64);
        let leap = (u64::from(sharers) * self.pitch) as i64;
        let (mut sum, mut row) = (T::ZERO, if column < self.columns { sharer } else { rows });
        while row < rows {
            let mut terms = [T::ZERO; UNROLL];
            for turn in 0..UNROLL {
                if row < rows {
                    terms[turn] = next.load();
                }
                (row, next) = (row + sharers, next.offset(leap));
            }
            sum = (0..UNROLL).fold(sum, |sum, turn| sum.plus(terms[turn]));
        }

        // The upper half of the sharers hands its sums to the lower, until one is left.
        let (mine, mut half) = (Shared::<T>::START.offset(thread_index()), sharers / 2);
        while half > 0 {
            if (half..2 * half).contains(&sharer) {
                mine.store(sum);
            }
            sync_block();
            if sharer < half {
                sum = sum.plus(mine.offset(half * width).load());
            }
            half /= 2;
        }
        sum
    }
}
