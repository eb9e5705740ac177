//! Adds the partial sums that a pass left into their outputs.
//!
//! The splits that continue one output are neighbours. The blocks of the first of them add them all,
//! in a fixed order, and the blocks of the others leave at once.

use core::marker::PhantomData;

use cust_derive::DeviceCopyCore as DeviceCopy;

use super::{Groups, Vectors};
use crate::arch::{Global, Target, grid_dependency_wait};
use crate::block::ColumnSums;
use crate::index::div_rem;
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
    const BLOCKS_PER_SM: u32 = 4;
    const TARGET: Target = if DEPENDENT_LAUNCH { Target::Sm90 } else { Target::Sm80 };
    const DEPENDENT_LAUNCH: bool = DEPENDENT_LAUNCH;

    unsafe fn run(JoinParams { y, groups, beta, sums }: &JoinParams, block: u64) {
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
        let partials =
            Global::<T>::new(groups.partials).offset((partial * groups.partial_pitch) as i64);
        let (element, beta) = (sums.own_column(strip), T::from_raw(*beta));
        let target = y.items.at_row::<T>(row).offset(element.unwrap_or(0) as i64 * y.strides[2]);
        if DEPENDENT_LAUNCH {
            grid_dependency_wait();
        }
        // The output is read first, so that the wait for it overlaps that for the partial sums.
        let old = if element.is_some() && beta != T::ZERO { target.load() } else { T::ZERO };
        let sum = sums.sum(partials, count as u32, strip);
        if element.is_some() {
            target.store(old.mul_add(beta, sum));
        }
    }
}
