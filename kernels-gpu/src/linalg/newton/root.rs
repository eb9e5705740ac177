//! The last word on an inverse square root Z, from its true residual I − Z·A·Z.
//!
//! The coupled iteration only knows I − Z·Y, which rounding can bring to zero for a singular A too.

use core::marker::PhantomData;

use cust_derive::DeviceCopyCore as DeviceCopy;

use super::{Progress, Stopping, Verdict};
use crate::arch::{Global, thread_index};
use crate::kernel::{Kernel, Params};
use crate::scalar::{Dtype, Real};

/// Launch with a thread for each member.
#[derive(Clone, Copy, Debug, DeviceCopy)]
#[repr(C)]
pub struct ConfirmRootParams {
    /// The members.
    pub len: u64,
    /// The norm of each one's residual, and of its Z for an A of norm 1.
    pub norms: [u64; 2],
    /// A [`Progress`] for each.
    pub reports: u64,
    /// When it was to stop.
    pub stopping: Stopping,
}

impl Params for ConfirmRootParams {
    type Spec = Dtype;
}

/// The kernel for matrices of `T`.
pub struct ConfirmRoot<T>(PhantomData<T>);

impl<T: Real> Kernel for ConfirmRoot<T> {
    type Params = ConfirmRootParams;
    const SPEC: Dtype = T::DTYPE;
    const THREADS: u32 = 128;

    unsafe fn run(params: &ConfirmRootParams, block: u64) {
        let member = block * u64::from(Self::THREADS) + u64::from(thread_index());
        if member >= params.len {
            return;
        }
        let norm =
            |address| -> f64 { Global::<T>::new(address).offset(member as i64).load().into() };
        let (residual, root) = (norm(params.norms[0]), norm(params.norms[1]));
        let report = Global::<Progress>::new(params.reports).offset(member as i64);
        let progress = report.load();
        // Beyond this, rounding could cancel the residual of a singular matrix.
        let is_measurable = 8.0 * T::EPSILON.into() * root * root < 1.0;
        let holds = is_measurable && residual <= params.stopping.goal::<T>();
        let verdict = match progress.verdict {
            Verdict::Converged if !holds => Verdict::NotConverged,
            verdict => verdict,
        };
        report.store(Progress { residual, verdict, ..progress });
    }
}
