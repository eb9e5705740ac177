//! The split-K reduction: adds up the partial products, and applies α and β.

use core::marker::PhantomData;

use cust_derive::DeviceCopyCore as DeviceCopy;

use super::Guard;
use crate::arch::{Global, Target, grid_dependency_wait};
use crate::block::ColumnSums;
use crate::index::Axes;
use crate::kernel::{Kernel, Params};
use crate::scalar::{Dtype, Number, Raw, Scalar, Widen};

/// Launch with a full block for each strip, and the shared memory that [`ColumnSums`] needs.
#[derive(Clone, Copy, Debug, DeviceCopy)]
#[repr(C)]
pub struct SplitKParams {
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
    pub alpha: Raw,
    /// β. If it is zero, C is not read.
    pub beta: Raw,
    /// Whether it runs, if C is `f32`.
    pub guard: Guard,
}

impl Params for SplitKParams {
    /// The type of C.
    type Spec = Dtype;
}

/// The reduction into a C of type `T`. With `DEPENDENT_LAUNCH` it starts while the product ends.
pub struct SplitKReduction<T, const DEPENDENT_LAUNCH: bool>(PhantomData<T>);

impl<T: Widen, const DEPENDENT_LAUNCH: bool> Kernel for SplitKReduction<T, DEPENDENT_LAUNCH> {
    type Params = SplitKParams;
    const SPEC: Dtype = T::DTYPE;
    const THREADS: u32 = ColumnSums::THREADS;
    const BLOCKS_PER_SM: u32 = 4;
    const TARGET: Target = if DEPENDENT_LAUNCH { Target::Sm90 } else { Target::Sm80 };
    const DEPENDENT_LAUNCH: bool = DEPENDENT_LAUNCH;

    unsafe fn run(params: &SplitKParams, block: u64) {
        let partials = Global::<T::Sum>::new(params.partials);
        let element = params.sums.own_column(block);
        let offset = element.map_or(0, |element| params.c_axes.offsets(element)[0]);
        let c = Global::<T>::new(params.c).offset(offset);
        if DEPENDENT_LAUNCH {
            grid_dependency_wait();
        }
        if T::DTYPE == Dtype::F32 && params.guard.skips() {
            return;
        }
        let sum = params.sums.sum(partials, params.splits as u32, block);
        if element.is_some() {
            let (scaled, beta) =
                (sum.times_scale(T::Sum::from_raw(params.alpha)), T::Sum::from_raw(params.beta));
            c.store(T::narrow(if beta == T::Sum::ZERO {
                scaled
            } else {
                c.load().widen().mul_add(beta, scaled)
            }));
        }
    }
}
