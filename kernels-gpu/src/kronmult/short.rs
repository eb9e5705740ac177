//! The whole product for vectors that are no longer than a block, where the factors are most of the traffic.
//!
//! A block takes a *bundle* of neighbouring items, with all their operands in shared memory. To fetch an
//! operand, or to apply a factor, each thread settles on one element and then walks from item to item at
//! constant strides. So neighbouring threads touch neighbouring memory, and an item costs no index arithmetic.
//!
//! If all items share one output, a thread keeps the sum for its element in a register, over all its block's bundles.

use core::marker::PhantomData;

use cust_derive::DeviceCopyCore as DeviceCopy;

use super::{Batch, MAX_FACTORS};
use crate::arch::{
    Global, Shared, block_size, commit_copies, computed_here, copy_async_if, opaque, sync_block,
    thread_index, wait_for_copies,
};
use crate::index::{Divisor, array_of};
use crate::kernel::{Kernel, Params};
use crate::scalar::{Dtype, Number, Raw};

/// Items that a thread works on at once.
const UNROLL: usize = 4;

/// How an operand of a bundle gets into shared memory. Its axes are the items, its lines, and the elements of a line.
#[derive(Clone, Copy, Debug, Default, DeviceCopy)]
#[repr(C)]
pub struct Staging {
    /// Where that of item 0 starts.
    pub address: u64,
    /// Its strides in global memory, in bytes.
    pub strides: [i64; 3],
    /// Where it goes.
    pub place: u32,
    /// Its strides there. If the first is zero, it is common to all items.
    pub pitches: [u32; 3],
    /// Elements in that of one item.
    pub len: Divisor,
    /// Elements in a line.
    pub line: Divisor,
    /// Items from one of a thread's elements to the next.
    pub leap: u32,
}

/// The application of one factor, to dense vectors that are seen as [outer, the factor's axis, inner].
#[derive(Clone, Copy, Debug, Default, DeviceCopy)]
#[repr(C)]
pub struct ShortStep {
    /// Where the vectors are, and where they go unless it is the last step.
    pub places: [u32; 2],
    /// Their length before it.
    pub len: u32,
    /// That after it.
    pub new_len: Divisor,
    /// How many of those fit in a block.
    pub leap: u32,
    /// The length of the inner axis.
    pub inner: Divisor,
    /// The factor's rows, which are contiguous.
    pub rows: Divisor,
    /// Its columns.
    pub columns: u32,
    /// Where it is.
    pub factor: u32,
    /// Its strides from item to item and from column to column.
    pub pitches: [u32; 2],
}

/// Launch with any number of blocks up to that of the bundles, each with at least a thread for every element of a vector.
#[derive(Clone, Copy, Debug, Default, DeviceCopy)]
#[repr(C)]
pub struct ShortParams {
    /// The output, which has no table. It becomes α·(the result) + β·y. If items are summed, there is one for each block.
    pub y: Batch,
    /// α.
    pub alpha: Raw,
    /// β. If it is zero, y is not read.
    pub beta: Raw,
    /// How many items there are.
    pub items: u64,
    /// Items in a bundle.
    pub bundle: u32,
    /// Blocks in the launch.
    pub blocks: u32,
    /// Whether a block adds its items up. It then needs shared memory for an element of each thread.
    pub sums: bool,
    /// Where y is staged, if each item has its own and it is read.
    pub old: u32,
    /// How many of the operands are in use.
    pub operand_count: u32,
    /// How many of the steps: at least one.
    pub step_count: u32,
    /// The factors, x and perhaps y.
    pub operands: [Staging; MAX_FACTORS + 2],
    /// The steps.
    pub steps: [ShortStep; MAX_FACTORS],
}

impl Params for ShortParams {
    type Spec = Dtype;
}

/// The product for short vectors of `T`.
pub struct Short<T>(PhantomData<T>);

impl<T: Number> Kernel for Short<T> {
    type Params = ShortParams;
    const SPEC: Dtype = T::DTYPE;
    const THREADS: u32 = 256;
    const BLOCKS_PER_SM: u32 = if T::DTYPE.is_complex() { 2 } else { 5 };

    unsafe fn run(params: &ShortParams, block: u64) {
        let step = |index: u32| &params.steps[index.min(MAX_FACTORS as u32 - 1) as usize];
        let (last, memory) = (step(params.step_count - 1), Shared::<T>::START.in_register());
        let (alpha, beta) = (T::from_raw(params.alpha), T::from_raw(params.beta));
        let (rank, element) = last.new_len.div_rem(thread_index());
        let output =
            |row: u64| params.y.items.at_row::<T>(row).offset(i64::from(element) * params.y.stride);

        let (mut first, mut total) = (block * u64::from(params.bundle), T::ZERO);
        while first < params.items {
            let count = (params.items - first).min(params.bundle.into()) as u32;
            for index in 0..params.operand_count {
                params.operands[index.min(MAX_FACTORS as u32 + 1) as usize]
                    .fetch(memory, first, count);
            }
            commit_copies();
            wait_for_copies(0);
            sync_block();
            for index in 0..params.step_count - 1 {
                let result = memory.offset(step(index).places[1]);
                step(index)
                    .apply(memory, count, |_, place, value| result.offset(place).store(value));
                sync_block();
            }
            if params.sums {
                last.apply(memory, count, |_, _, value| total = total.plus(value));
            } else {
                let (old, y) = (memory.offset(params.old), output(first).computed_here());
                last.apply(memory, count, |item, place, value: T| {
                    let new = value.times(alpha);
                    let new = if beta == T::ZERO {
                        new
                    } else {
                        old.offset(place).load().mul_add(beta, new)
                    };
                    y.offset(i64::from(item) * params.y.items.stride).store(new);
                });
            }
            sync_block();
            first += u64::from(params.blocks) * u64::from(params.bundle);
        }

        if params.sums {
            memory.offset(thread_index()).store(total);
            sync_block();
            if rank == 0 {
                let term = |rank: u32| memory.offset(rank * last.new_len.get() + element).load();
                let new = (1..last.leap).fold(total, |sum, rank| sum.plus(term(rank))).times(alpha);
                let y = output(block);
                y.store(if beta == T::ZERO { new } else { y.load().mul_add(beta, new) });
            }
        }
    }
}

impl Staging {
    /// Starts to copy it for `count` items from `first` on.
    ///
    /// # Safety
    /// Every thread must call this. Those items must exist, and nothing may be using its place.
    unsafe fn fetch<T: Number>(&self, memory: Shared<T>, first: u64, count: u32) {
        let Self { strides, pitches, leap, .. } = *self;
        let count = if pitches[0] == 0 { 1 } else { count };
        let corner =
            Global::<u8>::new(self.address).offset(first as i64 * strides[0]).computed_here();
        let leaps = (computed_here(i64::from(leap) * strides[0]), leap * pitches[0]);
        let mut start = opaque(thread_index());
        while start < self.len.get() * leap {
            let (mut item, element) = self.len.div_rem(start);
            let (line, along) = self.line.div_rem(element);
            let index = [item, line, along];
            let mut source =
                (0..3).fold(corner, |at, axis| at.offset(i64::from(index[axis]) * strides[axis]));
            let mut target = (0..3)
                .fold(memory.offset(self.place), |at, axis| at.offset(index[axis] * pitches[axis]));
            while item < count {
                for _ in 0..UNROLL {
                    copy_async_if(item < count, target, source.cast(), None);
                    source = source.offset(leaps.0).computed_here();
                    (target, item) = (target.offset(leaps.1).computed_here(), opaque(item + leap));
                }
            }
            start = opaque(start + block_size());
        }
    }
}

impl ShortStep {
    /// Hands `finish` this thread's element of the result for some of `count` items, each with its item and
    /// its place among all results.
    ///
    /// # Safety
    /// The vectors and the factors must be settled.
    unsafe fn apply<T: Number>(
        &self,
        memory: Shared<T>,
        count: u32,
        mut finish: impl FnMut(u32, u32, T),
    ) {
        let (rank, element) = self.new_len.div_rem(opaque(thread_index()));
        let (rest, within) = self.inner.div_rem(element);
        let ((outer, row), inner) = (self.rows.div_rem(rest), self.inner.get());
        let fibre =
            memory.offset(self.places[0] + outer * self.columns * inner + within).computed_here();
        let factor = memory.offset(self.factor + row).computed_here();
        let mut first = if rank < self.leap { rank } else { count };
        while first < count {
            let items: [u32; UNROLL] = array_of(|turn| first + turn as u32 * self.leap);
            // In place of an item that does not exist, the last is read again.
            let starts = items.map(|item| item.min(count - 1)).map(|item| {
                [fibre.offset(item * self.len), factor.offset(item * self.pitches[0])]
                    .map(Shared::computed_here)
            });
            let x = |turn: usize, k: u32| starts[turn][0].offset(k * inner).load();
            let a = |turn: usize, k: u32| starts[turn][1].offset(k * self.pitches[1]).load();
            let mut sums: [T; UNROLL] = array_of(|turn| a(turn, 0).times(x(turn, 0)));
            let mut k = 1;
            while k < self.columns {
                sums = array_of(|turn| a(turn, k).mul_add(x(turn, k), sums[turn]));
                k = opaque(k + 1);
            }
            for turn in 0..UNROLL {
                if turn == 0 || items[turn] < count {
                    finish(items[turn], items[turn] * self.new_len.get() + element, sums[turn]);
                }
            }
            first = opaque(first + UNROLL as u32 * self.leap);
        }
    }
}
