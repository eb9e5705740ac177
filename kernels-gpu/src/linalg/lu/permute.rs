//! What comes before and after the substitutions with stored factors. A member that has no inverse
//! gets NaN.

use core::marker::PhantomData;

use cust_derive::DeviceCopyCore as DeviceCopy;

use super::Factors;
use crate::arch::thread_index;
use crate::index::{Axes, div_rem};
use crate::kernel::{Kernel, Params};
use crate::linalg::status::has_result;
use crate::linalg::{Batches, SWEEPERS};
use crate::scalar::{Dtype, Field};

/// What X is set to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, DeviceCopy)]
#[repr(u32)]
pub enum Rearrangement {
    /// P·B.
    Permuted,
    /// Pᵀ·B.
    Unpermuted,
    /// The identity. B is not read.
    Identity,
}

/// Launch with a thread for each element of X.
#[derive(Clone, Copy, Debug, DeviceCopy)]
#[repr(C)]
pub struct PermuteParams {
    /// B and X.
    pub matrices: Batches<2>,
    /// What to write.
    pub rearrangement: Rearrangement,
    /// The factors.
    pub factors: Factors,
    /// Which of them each member of X goes with.
    pub factored: Axes<1>,
}

impl Params for PermuteParams {
    type Spec = Dtype;
}

/// The permutation of matrices of `T`.
pub struct Permute<T>(PhantomData<T>);

impl<T: Field> Kernel for Permute<T> {
    type Params = PermuteParams;
    const SPEC: Dtype = T::DTYPE;
    const THREADS: u32 = SWEEPERS.size();
    const BLOCKS_PER_SM: u32 = 8;

    unsafe fn run(params: &PermuteParams, block: u64) {
        let element = block * u64::from(Self::THREADS) + u64::from(thread_index());
        let (rest, column) = div_rem(element, params.matrices.columns[1]);
        let (member, row) = div_rem(rest, params.matrices.rows);
        if member >= params.matrices.len {
            return;
        }
        let [b, x] = params.matrices.member::<T>(member);
        let factored = params.factored.offsets(member)[0] as u64;
        let origin = params.factors.order(factored, row as u32).load();
        let (target, value) = match params.rearrangement {
            Rearrangement::Permuted => (x.at(row, column), b.at(origin, column).load()),
            Rearrangement::Unpermuted => (x.at(origin, column), b.at(row, column).load()),
            Rearrangement::Identity => {
                (x.at(row, column), if row == column { T::ONE } else { T::ZERO })
            }
        };
        let has_inverse = has_result(params.factors.condition(factored).load());
        target.store(if has_inverse { value } else { T::nan() });
    }
}
