//! A warp's 16 rows of accumulators on their way to C through shared memory, a box at a time.

use super::boxes::{Boxes, RESULT_BOX_ROWS};
use super::ragged::RaggedRows;
use crate::arch::{Shared, Tma, fence_proxy_async, lane_index, opaque, sync_warp, wait_for_stores};
use crate::gemm::epilogue::Column;
use crate::gemm::job::Job;
use crate::index::array_of;
use crate::scalar::{Number, Scalar, Widen};
use crate::warp::Accumulator;

pub(super) struct Staging {
    /// This warp's own boxes.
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
        (mut sums, alpha): (W, T::Sum),
        (result, matrices): (Tma, u32),
    ) {
        let matrix = job.split as u32 * matrices + job.item as u32;
        let (top, first) = (job.corner[0] as u32 + self.top, job.corner[1] as u32);
        let (boxes, count) = (Boxes(self.buffers.cast()), self.width / Boxes::<T>::WIDTH);
        for index in 0..count {
            // After an odd number of boxes, the last job's last one is in this same buffer.
            if index > 0 || count.is_multiple_of(2) {
                wait_for_stores::<1>()
            } else {
                wait_for_stores::<0>()
            }
            sync_warp();
            boxes.fill(index, &mut sums, |sum| T::narrow(sum.times(alpha)));
            fence_proxy_async();
            sync_warp();
            if lane_index() == 0 {
                result.store([first + index * Boxes::<T>::WIDTH, top, matrix], boxes.start(index));
            }
        }
    }

    /// The same by plain stores.
    ///
    /// # Safety
    /// Every lane must reach this same call. C's rows must be contiguous, and its type must be `T`.
    pub unsafe fn store<T: Widen, W: Accumulator<Sum = T::Sum>>(
        &self,
        job: &Job,
        (sums, alpha): (W, T::Sum),
    ) {
        let (c, rows) = (job.c::<T>().skip(self.top, 0u32), job.rows.saturating_sub(self.top));
        let convert = |sum: T::Sum| T::narrow(sum.times(alpha));
        self.for_each_box(job, sums, convert, |boxes, index| {
            RaggedRows { boxes, c, rows, columns: job.columns }.write(index);
        });
    }

    /// C = α·`sums` + β·C for any C, with a column of each box in each lane.
    ///
    /// # Safety
    /// Every lane must reach this same call.
    pub unsafe fn update<A: Widen, W: Accumulator<Sum = A::Sum>>(&self, job: &Job, sums: W) {
        let update = |boxes: Boxes<A::Sum>, index| {
            let column = index * Boxes::<A::Sum>::WIDTH + lane_index();
            let sums: [A::Sum; RESULT_BOX_ROWS as usize] =
                array_of(|row| boxes.at(row as u32, column).load());
            job.update::<A, _>(Column(sums), (self.top, column));
        };
        self.for_each_box(job, sums, |sum| sum, update);
    }

    /// Fills each box that has a part of C with `convert`ed `sums`, and has it `leave` with its index.
    ///
    /// # Safety
    /// Every lane must reach this same call, and TMA may not be reading the boxes.
    unsafe fn for_each_box<T: Scalar, W: Accumulator>(
        &self,
        job: &Job,
        mut sums: W,
        convert: impl Fn(W::Sum) -> T,
        leave: impl Fn(Boxes<T>, u32),
    ) {
        let (boxes, width) = (Boxes(self.buffers.cast()), Boxes::<T>::WIDTH);
        let columns = if self.top < job.rows { job.columns } else { 0 };
        // With a copy of `leave` for every box, the driver would take seconds to compile this.
        let mut index = 0;
        while index * width < columns {
            sync_warp();
            // Comparing the index would make a jump table, which must first come from memory.
            let bit = opaque(1 << index);
            for constant in 0..self.width / width {
                if bit & (1 << constant) != 0 {
                    boxes.fill(constant, &mut sums, &convert);
                }
            }
            sync_warp();
            leave(boxes, index);
            index = opaque(index + 1);
        }
    }
}
