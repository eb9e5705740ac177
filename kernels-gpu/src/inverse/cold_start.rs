//! X = Aᵀ / (‖A‖₁·‖A‖∞), from which Newton's iteration converges for every regular A.
//!
//! One member in each block. The norms are taken of A divided by its largest entry, and X is
//! divided by one factor at a time, so nothing overflows unless X itself does.

use core::marker::PhantomData;

use cust_derive::DeviceCopyCore as DeviceCopy;

use super::{Batches, Matrix, SWEEP_THREADS};
use crate::arch::{Shared, WARP_SIZE, lane_index, thread_index, warp_index};
use crate::block;
use crate::kernel::{Kernel, Params};
use crate::operator::{Max, Operator};
use crate::scalar::{Dtype, Real};

const WARPS: u32 = SWEEP_THREADS / WARP_SIZE;

/// Launch with a full block for each member, and [`super::SWEEP_SHARED_BYTES`].
#[derive(Clone, Copy, Debug, DeviceCopy)]
#[repr(C)]
pub struct ColdStartParams {
    /// A and X.
    pub matrices: Batches<2>,
}

impl Params for ColdStartParams {
    type Spec = Dtype;
}

/// The cold start for matrices of `T`.
pub struct ColdStart<T>(PhantomData<T>);

impl<T: Real> Kernel for ColdStart<T> {
    type Params = ColdStartParams;
    const SPEC: Dtype = T::DTYPE;
    const THREADS: u32 = SWEEP_THREADS;
    const BLOCKS_PER_SM: u32 = 4;

    unsafe fn run(params: &ColdStartParams, member: u64) {
        let n = params.matrices.n;
        let [a, x] = params.matrices.member::<T>(member);
        let transposed = Matrix { strides: a.strides.transposed(), ..a };
        let scratch = |turn: u32| Shared::<T>::START.offset(turn * WARPS);

        let largest = greatest_over_rows(a, n, scratch(0), Max::apply);
        let add_scaled = |sum: T, magnitude: T| sum.plus(magnitude / largest);
        let norms = greatest_over_rows(a, n, scratch(1), add_scaled).times(greatest_over_rows(
            transposed,
            n,
            scratch(2),
            add_scaled,
        ));

        for row in (u64::from(warp_index())..n).step_by(WARPS as usize) {
            for column in (u64::from(lane_index())..n).step_by(WARP_SIZE as usize) {
                x.at(row, column)
                    .store(transposed.at(row, column).load() / largest / norms / largest);
            }
        }
    }
}

/// The greatest result of folding the magnitudes of a row.
///
/// # Safety
/// As for [`block::reduce`], and `matrix` must have order `n`.
unsafe fn greatest_over_rows<T: Real>(
    matrix: Matrix<T>,
    n: u64,
    scratch: Shared<T>,
    fold: impl Fn(T, T) -> T,
) -> T {
    let mut greatest = T::ZERO;
    for row in (u64::from(thread_index())..n).step_by(SWEEP_THREADS as usize) {
        let of_row = (0..n).fold(T::ZERO, |so_far, column| {
            let value = matrix.at(row, column).load();
            fold(so_far, Max::apply(value, T::ZERO.minus(value)))
        });
        greatest = Max::apply(greatest, of_row);
    }
    block::reduce::<T, Max>(greatest, SWEEP_THREADS, scratch)
}
