//! Adds the partial sums that a pass left into their outputs.
//!
//! The splits that continue one output are neighbours. The blocks of the first of them add them all,
//! in a fixed order, and the blocks of the others leave at once.

use core::marker::PhantomData;

use cust_derive::DeviceCopyCore as DeviceCopy;

use super::{Groups, Vectors};
use crate::arch::{Target, grid_dependency_wait};
use crate::block::ColumnSums;
use crate::index::{array_of, div_rem};
use crate::kernel::{Kernel, Params};
use crate::scalar::{Dtype, Number, Raw};

/// Launch with a full block for each strip of each split from the second on (of one split alone if
/// there is one output), and the shared memory that [`ColumnSums`] needs.
#[derive(Clone, Copy, Debug, DeviceCopy)]
#[repr(C)]
pub struct JoinParams {
    /// The outputs, as the pass had them.
    pub y: Vectors,
    /// The groups, as the pass had them.
    pub groups: Groups,
    /// What the outputs are multiplied by first. If it is zero, they are not read.
    pub beta: Raw,
    /// The elements of an output, as columns.
    pub sums: ColumnSums,
}

impl Params for JoinParams {
    type Spec = Dtype;
}

/// The join for vectors of `T`. If `DEPENDENT_LAUNCH`, it starts while the pass ends.
pub struct Join<T, const DEPENDENT_LAUNCH: bool>(PhantomData<T>);

impl<T: Number, const DEPENDENT_LAUNCH: bool> Kernel for Join<T, DEPENDENT_LAUNCH> {
    type Params = JoinParams;
    const SPEC: Dtype = T::DTYPE;
    const THREADS: u32 = ColumnSums::THREADS;
    const BLOCKS_PER_SM: u32 = if size_of::<T>() > 8 { 2 } else { 4 };
    const TARGET: Target = if DEPENDENT_LAUNCH { Target::Sm90 } else { Target::Sm80 };
    const DEPENDENT_LAUNCH: bool = DEPENDENT_LAUNCH;

    unsafe fn run(params: &JoinParams, block: u64) {
        match params.sums.is_wide {
            true => Self::join::<{ ColumnSums::WIDE }>(params, block),
            false => Self::join::<1>(params, block),
        }
    }
}

impl<T: Number, const DEPENDENT_LAUNCH: bool> Join<T, DEPENDENT_LAUNCH> {
    /// # Safety
    /// As for [`Kernel::run`], with `N` elements for each thread.
    unsafe fn join<const N: usize>(JoinParams { y, groups, beta, sums }: &JoinParams, block: u64) {
        // A block that leaves at once must wait too, or this kernel could end before the pass.
        if DEPENDENT_LAUNCH && y.items.table != 0 {
            grid_dependency_wait();
        }
        let (mut partial, mut strip, mut row, mut count) = (0, block, 0, groups.splits);
        if y.items.table != 0 {
            (partial, strip) = div_rem(block + sums.strips(), sums.strips());
            let split_start = groups.first + partial * groups.split_stride;
            let (output, start, end) = groups.of(&y.items, split_start);
            if start == split_start || (partial > 1 && start < split_start - groups.split_stride) {
                return;
            }
            (row, count) = (output, div_rem(end - split_start - 1, groups.split_stride).0 + 1);
        }
        let partials = groups.partial::<T>(partial);
        let (elements, beta) = (sums.own_columns::<N>(strip), T::from_raw(*beta));
        let output = y.items.at_row::<T>(row);
        let target =
            |index: usize| elements[index].map(|own| output.offset(own as i64 * y.strides[2]));
        if DEPENDENT_LAUNCH {
            grid_dependency_wait();
        }
        // The output is read first, so that the wait for it overlaps that for the partial sums.
        let old: [T; N] = array_of(|index| {
            target(index).filter(|_| beta != T::ZERO).map_or(T::ZERO, |at| at.load())
        });
        let totals: [T; N] = sums.sum(partials, count as u32, strip);
        for index in 0..N {
            if let Some(target) = target(index) {
                target.store(old[index].mul_add(beta, totals[index]));
            }
        }
    }
}
