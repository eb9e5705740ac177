//! A warp's 16 rows of accumulators on their way to C through shared memory, a swizzled box at a time.

use super::epilogue::Column;
use super::job::Job;
use crate::arch::{
    SWIZZLE_BYTES, Shared, Tma, fence_proxy_async, lane_index, swizzle, sync_warp, wait_for_stores,
};
use crate::index::array_of;
use crate::scalar::{Number, Run, Widen};
use crate::warp::Accumulator;

/// Rows in a box of C, which are one swizzled line long.
pub const RESULT_BOX_ROWS: u32 = 16;

const BOX_BYTES: u32 = RESULT_BOX_ROWS * SWIZZLE_BYTES;

/// Shared memory for a warp: two boxes, used in turn.
pub(super) const STAGING_BYTES: u32 = 2 * BOX_BYTES;

pub(super) struct Staging<'a> {
    pub job: &'a Job<'a>,
    /// This warp's own.
    pub buffers: Shared<u8>,
    /// The first row of the accumulators in the job's tile.
    pub top: u32,
    /// Columns of the accumulators: a constant.
    pub width: u32,
}

impl Staging<'_> {
    /// C = α·`accumulators`, by TMA. It may still be at work when this returns.
    ///
    /// # Safety
    /// Every lane must reach this same call, and `result` must be C.
    pub unsafe fn store<A: Widen, W: Accumulator<Sum = A::Sum>>(
        &self,
        accumulators: W,
        alpha: A::Sum,
        result: Tma,
    ) {
        let send = |left: u32, buffer| {
            if lane_index() == 0 {
                let [row, column, _] = self.job.corner;
                result.store(
                    [column as u32 + left, row as u32 + self.top, self.job.matrix as u32],
                    buffer,
                );
            }
        };
        if self.job.narrows::<A>() {
            self.for_each_box(accumulators, |sum| A::Narrow::narrow(sum.times(alpha)), send);
        } else {
            self.for_each_box(accumulators, |sum| sum.times(alpha), send);
        }
    }

    /// C = α·`accumulators` + β·C for any C, with a column of each box in each lane.
    ///
    /// # Safety
    /// Every lane must reach this same call.
    pub unsafe fn update<A: Widen, W: Accumulator<Sum = A::Sum>>(&self, accumulators: W) {
        self.for_each_box(
            accumulators,
            |sum| sum,
            |left, buffer| {
                let column: [A::Sum; RESULT_BOX_ROWS as usize] =
                    array_of(|row| Self::at(buffer, row as u32, lane_index()).load());
                self.job.update::<A, _>(Column(column), (self.top, left + lane_index()));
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
            if self.width > len {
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
