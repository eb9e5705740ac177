//! Adds up the partial products of a split along k, and applies α and β.

use core::marker::PhantomData;

use cust_derive::DeviceCopyCore as DeviceCopy;

use crate::arch::{Global, Target, wait_for_earlier_kernels};
use crate::block::ColumnSums;
use crate::index::Axes;
use crate::kernel::{Kernel, Params};
use crate::scalar::{Dtype, Number, Operand, Scalar};

/// Launch with a full block for each strip, and the shared memory that [`ColumnSums`] needs.
#[derive(Clone, Copy, Debug, DeviceCopy)]
#[repr(C)]
pub struct JoinSplitsParams {
    /// A dense copy of all of C for each split.
    pub partials: u64,
    /// How many there are.
    pub splits: u64,
    /// The elements of C, as columns.
    pub sums: ColumnSums,
    /// The first element of C.
    pub c: u64,
    /// Where each element lies in C.
    pub c_axes: Axes<1>,
    /// α.
    pub alpha: u64,
    /// β. If it is zero, C is not read.
    pub beta: u64,
}

impl Params for JoinSplitsParams {
    /// The type of C.
    type Spec = Dtype;
}

/// The join into a C of type `T`. If `EARLY`, it starts while the product ends.
pub struct JoinSplits<T, const EARLY: bool>(PhantomData<T>);

impl<T: Operand, const EARLY: bool> Kernel for JoinSplits<T, EARLY> {
    type Params = JoinSplitsParams;
    const SPEC: Dtype = T::DTYPE;
    const THREADS: u32 = ColumnSums::THREADS;
    const BLOCKS_PER_SM: u32 = 4;
    const TARGET: Target = if EARLY { Target::Sm90a } else { Target::Sm80 };
    const STARTS_EARLY: bool = EARLY;

    unsafe fn run(params: &JoinSplitsParams, block: u64) {
        let partials = Global::<T::Sum>::new(params.partials);
        let element = params.sums.own_column(block);
        let offset = element.map_or(0, |element| params.c_axes.offsets(element)[0]);
        let c = Global::<T>::new(params.c).offset(offset);
        if EARLY {
            wait_for_earlier_kernels();
        }
        let sum = params.sums.sum(partials, params.splits as u32, block);
        if element.is_some() {
            let (scaled, beta) =
                (sum.times(T::Sum::from_raw(params.alpha)), T::Sum::from_raw(params.beta));
            c.store(T::narrow(if beta == T::Sum::ZERO {
                scaled
            } else {
                c.load().widen().times_plus(beta, scaled)
            }));
        }
    }
}
