//! The middle of a Newton step on matrices in global memory, one member in each block.
//!
//! It turns A·X into R = I − A·X and judges the member. A member that stops gets R = 0 from then on,
//! so that X + X·R leaves it as it is.

use core::marker::PhantomData;

use cust_derive::DeviceCopyCore as DeviceCopy;

use super::{Progress, Stopping, Verdict};
use crate::arch::{Global, thread_index};
use crate::inverse::SWEEPERS;
use crate::kernel::{Kernel, Params};
use crate::operator::Add;
use crate::scalar::{Dtype, Real};

/// Launch with a full block for each member, and [`SCRATCH_BYTES`](crate::block::Team::SCRATCH_BYTES).
#[derive(Clone, Copy, Debug, DeviceCopy)]
#[repr(C)]
pub struct JudgeParams {
    /// A dense batch that holds A·X before the launch and R after it.
    pub products: u64,
    /// The order of the matrices.
    pub n: u64,
    /// A [`Progress`] for each member, which is not read at step 0.
    pub reports: u64,
    /// When to stop.
    pub stopping: Stopping,
    /// Steps taken so far.
    pub step: u32,
}

impl Params for JudgeParams {
    type Spec = Dtype;
}

/// The judge of matrices of `T`.
pub struct Judge<T>(PhantomData<T>);

impl<T: Real> Kernel for Judge<T> {
    type Params = JudgeParams;
    const SPEC: Dtype = T::DTYPE;
    const THREADS: u32 = SWEEPERS.size();
    const BLOCKS_PER_SM: u32 = 4;

    unsafe fn run(params: &JudgeParams, member: u64) {
        let JudgeParams { n, step, .. } = *params;
        let matrix = Global::<T>::new(params.products).offset((member * n * n) as i64);
        let report = Global::<Progress>::new(params.reports).offset(member as i64);
        let mut progress = if step == 0 { Progress::START } else { report.load() };
        let elements = || (u64::from(thread_index())..n * n).step_by(SWEEPERS.size() as usize);

        if progress.verdict == Verdict::Running {
            let (mut squares, mut diagonal) = (T::ZERO, 0);
            for element in elements() {
                while diagonal < element {
                    diagonal += n + 1;
                }
                let at = matrix.offset(element as i64);
                let value = if element == diagonal { T::ONE } else { T::ZERO }.minus(at.load());
                at.store(value);
                squares = value.times_plus(value, squares);
            }
            // Past this barrier every thread has read the report.
            let squares = SWEEPERS.reduce::<T, Add>(squares);
            progress = Progress::judge(&params.stopping, n, step, progress.residual, squares);
            if thread_index() == 0 {
                report.store(progress);
            }
        }
        if progress.verdict != Verdict::Running {
            elements().for_each(|element| matrix.offset(element as i64).store(T::ZERO));
        }
    }
}
