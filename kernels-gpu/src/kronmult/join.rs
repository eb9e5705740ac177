//! Adds the partial sums that a pass left into their outputs.
//!
//! The parts that continue one output are neighbours. The blocks of the first of them add them all,
//! in a fixed order, and the blocks of the others leave at once.

use core::marker::PhantomData;

use cust_derive::DeviceCopyCore as DeviceCopy;

use super::{Groups, Vectors};
use crate::arch::Global;
use crate::block::ColumnSums;
use crate::index::div_rem;
use crate::kernel::{Kernel, Params};
use crate::scalar::{Dtype, Real};

/// Launch with a full block for each strip of each part from the second on (of the second alone if
/// there is one output), and the shared memory that [`ColumnSums`] needs.
#[derive(Clone, Copy, Debug, DeviceCopy)]
#[repr(C)]
pub struct JoinParams {
    /// The outputs, as the pass had them.
    pub y: Vectors,
    /// The groups, as the pass had them.
    pub groups: Groups,
    /// The elements of an output, as columns.
    pub sums: ColumnSums,
}

impl Params for JoinParams {
    type Spec = Dtype;
}

/// The join for vectors of `T`.
pub struct Join<T>(PhantomData<T>);

impl<T: Real> Kernel for Join<T> {
    type Params = JoinParams;
    const SPEC: Dtype = T::DTYPE;
    const THREADS: u32 = ColumnSums::THREADS;
    const BLOCKS_PER_SM: u32 = 2;

    unsafe fn run(JoinParams { y, groups, sums }: &JoinParams, block: u64) {
        let (mut partial, mut strip, mut row, mut count) = (0, block, 0, groups.parts - 1);
        if y.items.table != 0 {
            (partial, strip) = div_rem(block, sums.strips());
            let part_start = groups.first + (partial + 1) * groups.part_stride;
            let (output, start, end) = groups.of(&y.items, part_start);
            if start == part_start || (partial > 0 && start < part_start - groups.part_stride) {
                return;
            }
            (row, count) = (output, div_rem(end - part_start - 1, groups.part_stride).0 + 1);
        }
        let partials =
            Global::<T>::new(groups.partials).offset((partial * groups.partial_len) as i64);
        if let Some((element, sum)) = sums.sum(partials, count as u32, strip) {
            let target = y.items.at_row::<T>(row).offset(element as i64 * y.strides[2]);
            target.store(target.load().plus(sum));
        }
    }
}
