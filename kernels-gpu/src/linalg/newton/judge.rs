//! The middle of a Newton step on matrices in global memory, one member in each block.
//!
//! It turns A·X into R = I − A·X and judges the member. A member that stops gets R = 0 from then on,
//! so that X + X·R leaves it as it is.

use core::marker::PhantomData;

use cust_derive::DeviceCopyCore as DeviceCopy;

use super::{Progress, Stopping, Verdict};
use crate::arch::{Global, WARP_SIZE, lane_index, thread_index, warp_index};
use crate::kernel::{Kernel, Params};
use crate::linalg::{Batches, SWEEPERS};
use crate::matrix::Matrix;
use crate::operator::Add;
use crate::scalar::{Dtype, Field, Scalar};

/// A batch whose iteration goes through global memory.
#[derive(Clone, Copy, Debug, DeviceCopy)]
#[repr(C)]
pub struct Iterates {
    /// A and X.
    pub matrices: Batches<2>,
    /// A batch for R, which is dense but for a gap after each row. [`Judge`] needs zeros there.
    pub residuals: u64,
    /// The length of those rows, with their gaps.
    pub pitch: u64,
    /// A [`Progress`] for each member.
    pub reports: u64,
    /// When to stop.
    pub stopping: Stopping,
}

impl Iterates {
    pub(super) fn report(&self, member: u64) -> Global<Progress> {
        Global::new(self.reports).offset(member as i64)
    }

    pub(super) fn residual<T: Field>(&self, member: u64, element: u64) -> Global<T> {
        Global::new(self.residuals).offset((member * self.len() + element) as i64)
    }

    /// This thread's elements, where a block has a member.
    pub(super) fn elements(&self) -> impl Iterator<Item = u64> {
        (u64::from(thread_index())..self.len()).step_by(SWEEPERS.size() as usize)
    }

    fn len(&self) -> u64 {
        self.matrices.rows * self.pitch
    }
}

/// Launch with a full block for each member, and [`SCRATCH_BYTES`](crate::block::Team::SCRATCH_BYTES).
#[derive(Clone, Copy, Debug, DeviceCopy)]
#[repr(C)]
pub struct JudgeParams {
    /// The residuals hold A·X before the launch.
    pub iterates: Iterates,
    /// Steps taken so far.
    pub step: u32,
    /// Whether no step has been judged yet. The reports are then not read.
    pub is_first: bool,
}

impl Params for JudgeParams {
    type Spec = Dtype;
}

/// The judge of matrices of `T`.
pub struct Judge<T>(PhantomData<T>);

impl<T: Field> Kernel for Judge<T> {
    type Params = JudgeParams;
    const SPEC: Dtype = T::DTYPE;
    const THREADS: u32 = SWEEPERS.size();
    const BLOCKS_PER_SM: u32 = 4;

    unsafe fn run(params: &JudgeParams, member: u64) {
        let JudgeParams { ref iterates, step, is_first } = *params;
        let (n, stopping, report) =
            (iterates.matrices.rows, &iterates.stopping, iterates.report(member));
        let mut progress = if is_first { Progress::START } else { report.load() };

        if progress.verdict == Verdict::Running {
            let (mut squares, mut diagonal) = (T::Real::ZERO, 0);
            for element in iterates.elements() {
                while diagonal < element {
                    diagonal += iterates.pitch + 1;
                }
                let at = iterates.residual(member, element);
                let value = if element == diagonal { T::ONE } else { T::ZERO }.minus(at.load());
                at.store(value);
                squares = value.add_square(squares);
            }
            // Past this barrier every thread has read the report.
            let squares = SWEEPERS.reduce::<_, Add>(squares);
            progress = Progress::judge(stopping, n, step, progress.residual, squares);
            if progress.verdict == Verdict::Converged {
                let [a, x] = iterates.matrices.member::<T>(member);
                let norms = [squared_norm(a, n as u32), squared_norm(x, n as u32)];
                if progress.is_doubtful::<T, _>(stopping, n, norms) {
                    progress.verdict = Verdict::Unconfirmed;
                }
            }
            if thread_index() == 0 {
                report.store(progress);
            }
        }
        if progress.verdict != Verdict::Running {
            iterates
                .elements()
                .for_each(|element| iterates.residual(member, element).store(T::ZERO));
        }
    }
}

/// # Safety
/// The whole block must reach this same call, with a matrix of order `n`.
unsafe fn squared_norm<T: Field>(matrix: Matrix<T>, n: u32) -> T::Real {
    let mut squares = T::Real::ZERO;
    for row in (warp_index()..n).step_by((SWEEPERS.size() / WARP_SIZE) as usize) {
        for column in (lane_index()..n).step_by(WARP_SIZE as usize) {
            let value = matrix.at(row, column).load();
            squares = value.add_square(squares);
        }
    }
    SWEEPERS.reduce::<_, Add>(squares)
}
