//! Copies chosen members of a batch into a dense one, or back.

use core::marker::PhantomData;

use cust_derive::DeviceCopyCore as DeviceCopy;

use crate::arch::{Global, thread_index};
use crate::index::div_rem;
use crate::kernel::{Kernel, Params};
use crate::linalg::{Batches, SWEEPERS};
use crate::scalar::{Dtype, Scalar};

/// Launch with a thread for each element of the dense batch.
#[derive(Clone, Copy, Debug, DeviceCopy)]
#[repr(C)]
pub struct PickParams {
    /// The square matrices to choose from.
    pub batch: Batches<1>,
    /// The index of each chosen member, as a `u64`. No two are the same.
    pub indices: u64,
    /// How many are chosen.
    pub len: u64,
    /// The dense batch.
    pub picked: u64,
    /// Whether to copy from the dense batch instead of into it.
    pub puts_back: bool,
}

impl Params for PickParams {
    type Spec = Dtype;
}

/// The copy for matrices of `T`.
pub struct Pick<T>(PhantomData<T>);

impl<T: Scalar> Kernel for Pick<T> {
    type Params = PickParams;
    const SPEC: Dtype = T::DTYPE;
    const THREADS: u32 = SWEEPERS.size();
    const BLOCKS_PER_SM: u32 = 8;

    unsafe fn run(params: &PickParams, block: u64) {
        let element = block * u64::from(Self::THREADS) + u64::from(thread_index());
        let (rest, column) = div_rem(element, params.batch.rows);
        let (choice, row) = div_rem(rest, params.batch.rows);
        if choice < params.len {
            let member = Global::new(params.indices).offset(choice as i64).load();
            let in_batch = params.batch.member::<T>(member)[0].at(row, column);
            let picked = Global::new(params.picked).offset(element as i64);
            let (source, target) =
                if params.puts_back { (picked, in_batch) } else { (in_batch, picked) };
            target.store(source.load());
        }
    }
}
