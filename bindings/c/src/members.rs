//! The reports on the members of a batch.

use std::ffi::c_int;

use ferrokern::Regularity;
use ferrokern::dynamic::{Member, Report, Verdict};

use crate::status::{FERROKERN_FAILED_MEMBER, Failure, Result};

/// What became of a member of a batch.
pub type ferrokern_verdict = c_int;

/// It is regular, or it converged.
pub const FERROKERN_GOOD: ferrokern_verdict = 0;
/// It is singular to working precision. Its result is written as computed.
pub const FERROKERN_NEARLY_SINGULAR: ferrokern_verdict = 1;
/// It is singular. Its result is NaN.
pub const FERROKERN_SINGULAR: ferrokern_verdict = 2;
/// It holds a NaN or an infinity, or overflows.
pub const FERROKERN_NOT_FINITE: ferrokern_verdict = 3;
/// Newton's steps ran out or stalled, or the iteration for its eigenvalues or singular values reached its limit.
pub const FERROKERN_NOT_CONVERGED: ferrokern_verdict = 4;
/// Newton's iteration diverged.
pub const FERROKERN_DIVERGED: ferrokern_verdict = 5;
/// Element growth in its elimination has spoilt its result, which is written as computed.
pub const FERROKERN_UNSTABLE: ferrokern_verdict = 6;
/// It is not positive definite, or not finite. Its result is NaN.
pub const FERROKERN_NOT_POSITIVE_DEFINITE: ferrokern_verdict = 7;
/// A factor that was taken as symmetric is not, or is not finite. Its result is NaN.
pub const FERROKERN_NOT_SYMMETRIC: ferrokern_verdict = 8;

/// The report on a member of a batch. A field that a call does not measure is NaN, or 0 steps.
#[repr(C)]
pub struct ferrokern_member {
    /// Whether its result can be used.
    pub verdict: ferrokern_verdict,
    /// Newton's steps. For Cholesky's factor or a triangle, the order of the first leading minor that fails. For least
    /// squares, the rank.
    pub steps: u32,
    /// The Frobenius norm of the residual, such as I - A * X, after an iteration.
    pub residual: f64,
    /// The reciprocal of its condition number in the infinity norm, after an elimination. After Cholesky's, an upper bound on it.
    pub reciprocal_condition: f64,
}

/// In place of room for reports: wait and tell whether all members are good, which is far quicker for a large batch.
#[expect(clippy::manual_dangling_ptr, reason = "the header needs its value")]
pub const FERROKERN_CHECK_ONLY: *mut ferrokern_member = 1 as *mut ferrokern_member;

fn code(verdict: Verdict) -> ferrokern_verdict {
    match verdict {
        Verdict::Good => FERROKERN_GOOD,
        Verdict::Irregular(Regularity::NearlySingular) => FERROKERN_NEARLY_SINGULAR,
        Verdict::Irregular(Regularity::Singular) => FERROKERN_SINGULAR,
        Verdict::Irregular(Regularity::Unstable) => FERROKERN_UNSTABLE,
        Verdict::Irregular(Regularity::NotPositiveDefinite) => FERROKERN_NOT_POSITIVE_DEFINITE,
        Verdict::Irregular(Regularity::NotSymmetric) => FERROKERN_NOT_SYMMETRIC,
        Verdict::Irregular(Regularity::NotConverged) => FERROKERN_NOT_CONVERGED,
        Verdict::Irregular(_) => FERROKERN_NOT_FINITE,
        Verdict::NotConverged => FERROKERN_NOT_CONVERGED,
        Verdict::Diverged => FERROKERN_DIVERGED,
    }
}

/// Unless `members` is null, waits for the report and writes it there, and fails if any member is bad.
pub(crate) unsafe fn deliver(report: &impl Report, members: *mut ferrokern_member) -> Result<()> {
    if members.is_null() {
        return Ok(());
    }
    let mut first_failure = None;
    if members == FERROKERN_CHECK_ONLY {
        first_failure = report.bad()?.first().copied();
    } else {
        for (index, member) in report.each()?.enumerate() {
            let Member { verdict, steps, residual, reciprocal_condition, minor, rank } = member;
            if verdict != Verdict::Good {
                first_failure.get_or_insert((index, member));
            }
            let (verdict, steps) =
                (code(verdict), minor.or(rank).map_or(steps, |order| order as u32));
            let member = ferrokern_member { verdict, steps, residual, reciprocal_condition };
            unsafe { members.add(index).write(member) };
        }
    }
    first_failure.map_or(Ok(()), |(index, member)| {
        let message = format!("member {index} is the first that failed: it {member}");
        Err(Failure { status: FERROKERN_FAILED_MEMBER, message })
    })
}
