//! The split-K reduction: adds up the partial products, and applies α and β.

use core::marker::PhantomData;

use cust_derive::DeviceCopyCore as DeviceCopy;

use super::Guard;
use crate::arch::{Global, Target, grid_dependency_wait};
use crate::block::ColumnSums;
use crate::index::{Axes, array_of};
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
    const BLOCKS_PER_SM: u32 =
        if T::DTYPE.is_complex() || matches!(T::DTYPE, Dtype::I64) { 2 } else { 4 };
    const TARGET: Target = if DEPENDENT_LAUNCH { Target::Sm90 } else { Target::Sm80 };
    const DEPENDENT_LAUNCH: bool = DEPENDENT_LAUNCH;

    unsafe fn run(params: &SplitKParams, block: u64) {
        match params.sums.is_wide {
            true => Self::reduce::<{ ColumnSums::WIDE }>(params, block),
            false => Self::reduce::<1>(params, block),
        }
    }
}

impl<T: Widen, const DEPENDENT_LAUNCH: bool> SplitKReduction<T, DEPENDENT_LAUNCH> {
    /// # Safety
    /// As for [`Kernel::run`], with `N` elements for each thread.
    unsafe fn reduce<const N: usize>(params: &SplitKParams, block: u64) {
        let elements = params.sums.own_columns::<N>(block);
        let offsets: [i64; N] =
            array_of(|index| elements[index].map_or(0, |own| params.c_axes.offsets(own)[0]));
        let c = |index: usize| Global::<T>::new(params.c).offset(offsets[index]);
        if DEPENDENT_LAUNCH {
            grid_dependency_wait();
        }
        if T::DTYPE == Dtype::F32 && params.guard.skips() {
            return;
        }
        let (alpha, beta) = (T::Sum::from_raw(params.alpha), T::Sum::from_raw(params.beta));
        let reads = beta != T::Sum::ZERO;
        let old: [T; N] =
            array_of(
                |index| if reads && elements[index].is_some() { c(index).load() } else { T::ZERO },
            );
        let sums: [T::Sum; N] =
            params.sums.sum(Global::new(params.partials), params.splits as u32, block);
        for index in 0..N {
            let scaled = sums[index].times_scale(alpha);
            if elements[index].is_some() {
                c(index).store(T::narrow(if reads {
                    old[index].widen().mul_add(beta, scaled)
                } else {
                    scaled
                }));
            }
        }
    }
}
