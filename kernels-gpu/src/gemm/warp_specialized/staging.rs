//! A warp's 16 rows of accumulators on their way to C through shared memory, a swizzled box at a time.

use crate::arch::{
    SWIZZLE_BYTES, Shared, Tma, WARP_SIZE, fence_proxy_async, lane_index, opaque, swizzle,
    sync_warp, wait_for_stores,
};
use crate::gemm::epilogue::Column;
use crate::gemm::job::Job;
use crate::index::{Strides, array_of};
use crate::matrix::Matrix;
use crate::scalar::{Number, Run, Widen};
use crate::warp::Accumulator;

/// Rows in a box of C, which are one swizzled line long.
pub const RESULT_BOX_ROWS: u32 = 16;

const BOX_BYTES: u32 = RESULT_BOX_ROWS * SWIZZLE_BYTES;

/// Shared memory for a warp: two boxes, used in turn.
pub(super) const STAGING_BYTES: u32 = 2 * BOX_BYTES;

pub(super) struct Staging {
    /// This warp's own.
    pub buffers: Shared<u8>,
    /// The first row of the accumulators in the job's tile.
    pub top: u32,
    /// Columns of the accumulators: a constant.
    pub width: u32,
}

impl Staging {
    /// The `job`'s tile of C = α·`sums`, by TMA, which may still be at work when this returns.
    ///
    /// # Safety
    /// Every lane must reach this same call. `result` must be C, with that many `matrices` for each split, and its type must be `T`.
    pub unsafe fn store_by_tma<T: Widen, W: Accumulator<Sum = T::Sum>>(
        &self,
        job: &Job,
        (sums, alpha): (W, T::Sum),
        (result, matrices): (Tma, u32),
    ) {
        let matrix = job.split as u32 * matrices + job.item as u32;
        let (top, first) = (job.corner[0] as u32 + self.top, job.corner[1] as u32);
        let convert = |sum: T::Sum| T::narrow(sum.times(alpha));
        self.for_each_box(sums, convert, |left, buffer| {
            if lane_index() == 0 {
                result.store([first + left, top, matrix], buffer);
            }
        });
    }

    /// The same by plain stores.
    ///
    /// # Safety
    /// Every lane must reach this same call, and C's type must be `T`.
    pub unsafe fn store<T: Widen, W: Accumulator<Sum = T::Sum>>(
        &self,
        job: &Job,
        (sums, alpha): (W, T::Sum),
    ) {
        let (c, Job { rows, columns, .. }) = (job.c::<T>(), *job);
        let Strides { row, column } = c.strides;
        let goes_in_pairs = size_of::<T>() == 2
            && column == 1
            && c.corner.is_aligned_for::<i32>()
            && (row | i64::from(columns)) % 2 == 0;
        let pairs =
            Matrix { corner: c.corner.cast::<i32>(), strides: Strides { row: row / 2, column: 1 } };
        let convert = |sum: T::Sum| T::narrow(sum.times(alpha));
        self.for_each_box(sums, convert, |left, buffer| match goes_in_pairs {
            true => self.write_box(pairs, [rows, columns / 2], left / 2, buffer),
            false => self.write_box(c, [rows, columns], left, buffer),
        });
    }

    /// Copies a box to a tile `c` of these extents, from column `left` on. Lanes lie along a row.
    ///
    /// # Safety
    /// The box must be settled.
    unsafe fn write_box<T: Widen>(
        &self,
        c: Matrix<T>,
        [rows, columns]: [u32; 2],
        left: u32,
        buffer: Shared<u8>,
    ) {
        const ROWS: u32 = 4;
        let (bands, stretches) =
            (RESULT_BOX_ROWS / ROWS, SWIZZLE_BYTES / size_of::<T>() as u32 / WARP_SIZE);
        // Every box has its own copy of this loop. Unrolled, they would take the driver seconds to compile.
        let mut turn = 0;
        while turn < bands * stretches {
            let (first, column) =
                (turn / stretches * ROWS, turn % stretches * WARP_SIZE + lane_index());
            let values: [T; ROWS as usize] =
                array_of(|row| Self::at(buffer, first + row as u32, column).load());
            let (top, column) = (self.top + first, left + column);
            let rows = if column < columns { rows.saturating_sub(top) } else { 0 };
            let target = c.skip(top, column);
            for row in 0..ROWS {
                if row < rows {
                    target.at(row, 0u32).store(values[row as usize]);
                }
            }
            turn = opaque(turn + 1);
        }
    }

    /// C = α·`accumulators` + β·C for any C, with a column of each box in each lane.
    ///
    /// # Safety
    /// Every lane must reach this same call.
    pub unsafe fn update<A: Widen, W: Accumulator<Sum = A::Sum>>(
        &self,
        job: &Job,
        accumulators: W,
    ) {
        self.for_each_box(
            accumulators,
            |sum| sum,
            |left, buffer| {
                let column: [A::Sum; RESULT_BOX_ROWS as usize] =
                    array_of(|row| Self::at(buffer, row as u32, lane_index()).load());
                job.update::<A, _>(Column(column), (self.top, left + lane_index()));
            },
        );
    }

    /// Fills one box after another with `convert`ed accumulators, and has it `leave` with its first column.
    ///
    /// # Safety
    /// Every lane must reach this same call.
    unsafe fn for_each_box<T: Widen, W: Accumulator>(
        &self,
        mut accumulators: W,
        convert: impl Fn(W::Sum) -> T,
        leave: impl Fn(u32, Shared<u8>),
    ) {
        let len = SWIZZLE_BYTES / size_of::<T>() as u32;
        for index in 0..self.width / len {
            let buffer = self.buffers.offset(index % 2 * BOX_BYTES);
            // After an odd number of boxes, the last job's last one is in this same buffer.
            if index > 0 || (self.width / len).is_multiple_of(2) {
                wait_for_stores::<1>()
            } else {
                wait_for_stores::<0>()
            }
            sync_warp();
            accumulators.for_each_run_in(index * len..(index + 1) * len, |row, column, run| {
                let values = W::Run::<T>::from_fn(|lane| convert(run[lane]));
                Self::at::<T>(buffer, row, column % len).cast().store(values);
            });
            fence_proxy_async();
            sync_warp();
            leave(index * len, buffer);
        }
    }

    fn at<T: Copy>(buffer: Shared<u8>, row: u32, column: u32) -> Shared<T> {
        buffer.offset(swizzle(row * SWIZZLE_BYTES + column * size_of::<T>() as u32)).cast()
    }
}
