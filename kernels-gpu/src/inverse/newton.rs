//! All Newton steps for one member in one block.
//!
//! A, X and R stay in shared memory, padded with zeros to the tile. A step is two tile products and
//! three barriers.

use core::marker::PhantomData;

use cust_derive::DeviceCopyCore as DeviceCopy;

use super::{Batches, Matrix, Progress, Stopping, Verdict};
use crate::arch::{
    Global, Shared, Target, WARP_SIZE, commit_copies, copy_async_prefix, opaque, sync_block,
    thread_index, wait_for_copies, warp_index,
};
use crate::block;
use crate::index::array_of;
use crate::kernel::{Kernel, Params};
use crate::operator::Add;
use crate::scalar::{Dtype, Real};
use crate::warp::{Major, Panel, Tile};

/// Launch with a full block for each member, and [`NewtonSpec::shared_bytes`].
#[derive(Clone, Copy, Debug, DeviceCopy)]
#[repr(C)]
pub struct NewtonParams {
    /// A, the start and the result. The start may be the result itself.
    pub matrices: Batches<3>,
    /// When to stop.
    pub stopping: Stopping,
    /// Room for a [`Progress`] for each member.
    pub reports: u64,
}

/// What a planner knows of a Newton kernel.
#[derive(Clone, Copy, Debug)]
pub struct NewtonSpec {
    /// The element type.
    pub dtype: Dtype,
    /// The largest order it takes.
    pub size: u32,
    pitch: u32,
}

/// Both tiles step along k by four.
const STEP: u32 = 4;

/// Elements set aside for the block's reduction, a whole number of vectors.
const SCRATCH: u32 = 16;

impl NewtonSpec {
    /// Shared memory for order `n`. R keeps only the rows that a product reads, which lets 50 × 50
    /// in f64 fit the 99 KiB of consumer cards.
    pub const fn shared_bytes(&self, n: u32) -> u32 {
        let rows = 2 * self.size + n.next_multiple_of(STEP);
        (SCRATCH + rows * self.pitch) * self.dtype.size() as u32
    }
}

impl Params for NewtonParams {
    type Spec = NewtonSpec;
}

/// Newton's iteration for orders up to `SIZE`, with a tile `W` in each warp.
pub struct Newton<W, const SIZE: u32>(PhantomData<W>);

impl<T: Real, W: Tile<A = T, B = T, Sum = T>, const SIZE: u32> Kernel for Newton<W, SIZE> {
    type Params = NewtonParams;
    const SPEC: NewtonSpec = NewtonSpec { dtype: T::DTYPE, size: SIZE, pitch: Self::PITCH };
    const THREADS: u32 = (SIZE / W::ROWS) * (SIZE / W::COLUMNS) * WARP_SIZE;
    const BLOCKS_PER_SM: u32 = 512 / Self::THREADS;
    const TARGET: Target = W::TARGET;

    unsafe fn run(params: &NewtonParams, member: u64) {
        const { assert!(W::STEP == STEP && Self::THREADS <= SCRATCH * WARP_SIZE) }
        let n = params.matrices.n as u32;
        let [global_a, start, result] = params.matrices.member::<T>(member);
        let scratch = Shared::<T>::START;
        let [a, x, r] =
            array_of(|place| scratch.offset(SCRATCH + place as u32 * SIZE * Self::PITCH));
        let (top, left) = Self::warp_corner();
        let at = |matrix: Shared<T>, row, column| {
            matrix.offset((top + row) * Self::PITCH + left + column).cast::<W::Run>()
        };

        Self::fetch(a, global_a, n);
        Self::fetch(x, start, n);
        commit_copies();
        wait_for_copies(0);
        sync_block();

        let mut progress = Progress::START;
        for step in 0.. {
            let mut squares = T::ZERO;
            let mut residual = Self::product(a, x, n);
            residual.for_each_sum(|row, column, value| {
                let is_one = top + row == left + column && top + row < n;
                *value = if is_one { T::ONE } else { T::ZERO }.minus(*value);
                squares = value.times_plus(*value, squares);
            });
            residual.for_each_run(|row, column, run| {
                if top + row < n.next_multiple_of(STEP) {
                    at(r, row, column).store(*run);
                }
            });
            let squares = block::reduce::<T, Add>(squares, Self::THREADS, scratch);
            progress =
                Progress::judge(&params.stopping, n.into(), step, progress.residual, squares);
            if progress.verdict != Verdict::Running {
                break;
            }

            // The correction is summed apart from X, so that X is rounded once in a step.
            let mut next_x = Self::product(x, r, n);
            next_x.for_each_run(|row, column, run| {
                let old = at(x, row, column).load();
                for index in 0..run.len() {
                    run[index] = run[index].plus(old[index]);
                }
            });
            sync_block();
            next_x.for_each_run(|row, column, run| at(x, row, column).store(*run));
            sync_block();
        }

        Self::for_each_element(|row, column| {
            if row < n && column < n {
                result.at(row, column).store(x.offset(row * Self::PITCH + column).load());
            }
        });
        if thread_index() == 0 {
            Global::new(params.reports).offset(member as i64).store(progress);
        }
    }
}

impl<T: Real, W: Tile<A = T, B = T, Sum = T>, const SIZE: u32> Newton<W, SIZE> {
    const PITCH: u32 = Panel::<T>::pitch_for(SIZE);

    /// This warp's part of the product of two row-major matrices of order `n`, at least 1.
    ///
    /// # Safety
    /// Every lane must reach this same call, with a barrier since either matrix was written.
    unsafe fn product(left: Shared<T>, right: Shared<T>, n: u32) -> W {
        let (row, column) = Self::warp_corner();
        let a = Panel { origin: left, major: Major::Depth, pitch: Self::PITCH }.skip(row, 0);
        let b = Panel { origin: right, major: Major::Outer, pitch: Self::PITCH }.skip(column, 0);
        let mut sums = W::zero();
        let mut fragments = W::load(a, b);
        for step in 1..n.div_ceil(STEP) {
            let next = W::load(a.skip(0, step * STEP), b.skip(0, step * STEP));
            sums.multiply_add(&fragments);
            fragments = next;
        }
        sums.multiply_add(&fragments);
        sums
    }

    /// Starts to copy a matrix of order `n` into a square of zeros.
    ///
    /// # Safety
    /// `source` must have that order, and nothing may be using `target`.
    unsafe fn fetch(target: Shared<T>, source: Matrix<T>, n: u32) {
        Self::for_each_element(|row, column| {
            let bytes = if row < n && column < n { size_of::<T>() as u32 } else { 0 };
            copy_async_prefix(
                target.offset(row * Self::PITCH + column),
                source.at(row, column),
                bytes,
            );
        });
    }

    /// Deals the elements of the square out to the threads.
    fn for_each_element(visit: impl Fn(u32, u32)) {
        for turn in 0..opaque(SIZE * SIZE / Self::THREADS) {
            let element = turn * Self::THREADS + thread_index();
            visit(element / SIZE, element % SIZE);
        }
    }

    fn warp_corner() -> (u32, u32) {
        let across = SIZE / W::COLUMNS;
        (warp_index() / across * W::ROWS, warp_index() % across * W::COLUMNS)
    }
}
