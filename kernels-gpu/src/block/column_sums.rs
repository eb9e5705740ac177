//! Joins partial results that several blocks left in the rows of a matrix, in a fixed order.

use cust_derive::DeviceCopyCore as DeviceCopy;

use crate::arch::{Global, Shared, sync_block, thread_index};
use crate::index::array_of;
use crate::scalar::{Dtype, Number};

/// Loads that a thread keeps in flight.
const UNROLL: usize = 16;

/// From this many columns on, wide strips still give a block to every multiprocessor of a large card.
const LEAST_WIDE_COLUMNS: u64 = 1 << 17;

/// How a block's threads divide a matrix: a strip of columns, with its rows dealt out in turn.
#[derive(Clone, Copy, Debug, DeviceCopy)]
#[repr(C)]
pub struct ColumnSums {
    /// Columns in the matrix.
    pub columns: u64,
    /// Elements from one row to the next.
    pitch: u64,
    /// The base-2 logarithm of the threads that lie side by side.
    abreast_log2: u32,
    /// Whether each has [`Self::WIDE`] columns, and not one.
    pub is_wide: bool,
}

impl ColumnSums {
    /// Threads in the block.
    pub const THREADS: u32 = 256;

    /// A thread's columns in a wide strip. With few rows, most loads of a single column would be idle.
    pub const WIDE: usize = 4;

    /// Shared memory for the block: a value from each thread.
    pub const fn shared_bytes(dtype: Dtype) -> u32 {
        Self::THREADS * dtype.size() as u32
    }

    /// Picks strips so narrow that, with `rows` rows, a thread has few rounds of loads to wait for.
    pub fn new(rows: u64, columns: u64, pitch: u64) -> Self {
        let is_wide = columns >= LEAST_WIDE_COLUMNS;
        let sharers = if is_wide { 1 } else { rows.div_ceil(UNROLL as u64).clamp(1, 64) };
        let abreast_log2 = Self::THREADS.ilog2() - sharers.next_power_of_two().ilog2();
        Self { columns, pitch, abreast_log2, is_wide }
    }

    /// How many strips, and so blocks, cover the matrix.
    pub const fn strips(&self) -> u64 {
        let log2 = self.abreast_log2 + if self.is_wide { Self::WIDE.ilog2() } else { 0 };
        (self.columns + (1 << log2) - 1) >> log2
    }

    /// The columns of a strip whose sums this thread gets. `N` must be what the strip has for a thread.
    pub fn own_columns<const N: usize>(&self, strip: u64) -> [Option<u64>; N] {
        let (sharer, first) = self.place::<N>(strip);
        array_of(|index| {
            let column = first + index as u64 * u64::from(Self::THREADS);
            (sharer == 0 && column < self.columns).then_some(column)
        })
    }

    /// Which of those that share a column this thread is, and its first column.
    fn place<const N: usize>(&self, strip: u64) -> (u32, u64) {
        let log2 = if N > 1 { Self::THREADS.ilog2() } else { self.abreast_log2 };
        let within = thread_index() & ((1 << log2) - 1);
        (
            if N > 1 { 0 } else { thread_index() >> log2 },
            ((strip * N as u64) << log2) + u64::from(within),
        )
    }

    /// Adds up `rows` rows over one strip. A thread gets the sums of [its own columns](Self::own_columns).
    ///
    /// # Safety
    /// Every thread of the block must reach this same call, once. `matrix` must have `rows` rows.
    pub unsafe fn sum<T: Number, const N: usize>(
        &self,
        matrix: Global<T>,
        rows: u32,
        strip: u64,
    ) -> [T; N] {
        let (sharer, first) = self.place::<N>(strip);
        let sharers = if N > 1 { 1 } else { Self::THREADS >> self.abreast_log2 };
        let apart = |index: usize| index as u64 * u64::from(Self::THREADS);

        let mut next = matrix.offset((u64::from(sharer) * self.pitch + first) as i64);
        let leap = (u64::from(sharers) * self.pitch) as i64;
        let (mut sums, mut row) = ([T::ZERO; N], if first < self.columns { sharer } else { rows });
        while row < rows {
            let mut terms = [T::ZERO; UNROLL];
            for turn in 0..UNROLL / N {
                for index in 0..N {
                    if row < rows && first + apart(index) < self.columns {
                        terms[turn * N + index] = next.offset(apart(index) as i64).load();
                    }
                }
                (row, next) = (row + sharers, next.offset(leap));
            }
            (0..UNROLL).for_each(|term| sums[term % N] = sums[term % N].plus(terms[term]));
        }

        // The upper half of the sharers hands its sums to the lower, until one is left.
        let (mine, mut half) = (Shared::<T>::START.offset(thread_index()), sharers / 2);
        while half > 0 {
            if (half..2 * half).contains(&sharer) {
                mine.store(sums[0]);
            }
            sync_block();
            if sharer < half {
                sums[0] = sums[0].plus(mine.offset(half << self.abreast_log2).load());
            }
            half /= 2;
        }
        sums
    }
}
