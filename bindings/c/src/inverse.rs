//! Inverses, solutions and LU factors.

use std::ffi::c_int;

use ferrokern::Regularity;
use ferrokern::dynamic::{Factors, Inverse, Member, Newton, Report, Solve, Verdict};

use crate::arguments::{borrow, ferrokern_array, given, hand_over, take_back};
use crate::device::{ferrokern_device, ferrokern_stream, on_stream, run};
use crate::status::{FERROKERN_FAILED_MEMBER, Failure, Result, ferrokern_status, status_of};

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
/// Newton's steps ran out, or stalled.
pub const FERROKERN_NOT_CONVERGED: ferrokern_verdict = 4;
/// Newton's iteration diverged.
pub const FERROKERN_DIVERGED: ferrokern_verdict = 5;
/// Element growth in its elimination has spoilt its result, which is written as computed.
pub const FERROKERN_UNSTABLE: ferrokern_verdict = 6;

/// The report on a member of a batch. A field that a call does not measure is NaN, or 0 steps.
#[repr(C)]
pub struct ferrokern_member {
    /// Whether its result can be used.
    pub verdict: ferrokern_verdict,
    /// Newton's steps.
    pub steps: u32,
    /// The Frobenius norm of I - A * X, after Newton's iteration.
    pub residual: f64,
    /// The reciprocal of its condition number in the infinity norm, after an elimination.
    pub reciprocal_condition: f64,
}

/// How Newton's iteration starts and stops. All zeros are the defaults.
#[repr(C)]
pub struct ferrokern_newton_options {
    /// The start, which is broadcast over the batch. Null takes the cold start.
    pub start: *const ferrokern_array,
    /// The residual to reach. 0 goes to the rounding floor.
    pub tolerance: f64,
    /// The most steps. 0 means 128, unless they are fixed.
    pub steps: u32,
    /// Whether every member takes exactly `steps`, instead of stopping by itself.
    pub fixed_steps: bool,
    /// Whether members that do not converge get the direct inverse. The call then waits.
    pub fall_back: bool,
}

/// The LU factors of a batch. They can be used from any stream of their device.
pub struct ferrokern_lu(Factors);

fn code(verdict: Verdict) -> ferrokern_verdict {
    match verdict {
        Verdict::Good => FERROKERN_GOOD,
        Verdict::Irregular(Regularity::NearlySingular) => FERROKERN_NEARLY_SINGULAR,
        Verdict::Irregular(Regularity::Singular) => FERROKERN_SINGULAR,
        Verdict::Irregular(Regularity::Unstable) => FERROKERN_UNSTABLE,
        Verdict::Irregular(_) => FERROKERN_NOT_FINITE,
        Verdict::NotConverged => FERROKERN_NOT_CONVERGED,
        Verdict::Diverged => FERROKERN_DIVERGED,
    }
}

/// Unless `members` is null, waits for the report and writes it there, and fails if any member is bad.
unsafe fn deliver(report: &impl Report, members: *mut ferrokern_member) -> Result<()> {
    if members.is_null() {
        return Ok(());
    }
    let mut first_failure = None;
    for (index, member) in report.each()?.enumerate() {
        let Member { verdict, steps, residual, reciprocal_condition } = member;
        if verdict != Verdict::Good {
            first_failure.get_or_insert(index);
        }
        let member =
            ferrokern_member { verdict: code(verdict), steps, residual, reciprocal_condition };
        unsafe { members.add(index).write(member) };
    }
    first_failure.map_or(Ok(()), |index| {
        Err(Failure {
            status: FERROKERN_FAILED_MEMBER,
            message: format!(
                "member {index} is the first that is singular, unstable or did not converge"
            ),
        })
    })
}

/// Inverts each matrix of `a` into `x`.
///
/// If `members` is not null, it is room on the host for a report on each matrix. The call then waits, and
/// returns `FERROKERN_FAILED_MEMBER` unless all are good. If it is null, the call is only queued.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ferrokern_inverse(
    device: *const ferrokern_device,
    stream: ferrokern_stream,
    a: *const ferrokern_array,
    x: *const ferrokern_array,
    members: *mut ferrokern_member,
) -> ferrokern_status {
    status_of(|| unsafe {
        deliver(&run((device, stream), Inverse, [("a", a)], ("x", x))?, members)
    })
}

/// Solves A * X = B, with the shapes of NumPy's `linalg.solve`. `members` is as for `ferrokern_inverse`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ferrokern_solve(
    device: *const ferrokern_device,
    stream: ferrokern_stream,
    a: *const ferrokern_array,
    b: *const ferrokern_array,
    x: *const ferrokern_array,
    members: *mut ferrokern_member,
) -> ferrokern_status {
    status_of(|| unsafe {
        deliver(&run((device, stream), Solve, [("a", a), ("b", b)], ("x", x))?, members)
    })
}

/// Inverts by Newton's iteration. `options` may be null, and `members` is as for `ferrokern_inverse`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ferrokern_newton(
    device: *const ferrokern_device,
    stream: ferrokern_stream,
    options: *const ferrokern_newton_options,
    a: *const ferrokern_array,
    x: *const ferrokern_array,
    members: *mut ferrokern_member,
) -> ferrokern_status {
    status_of(|| unsafe {
        let given = options.as_ref();
        let start = given.map(|given| ("start", given.start)).filter(|(_, start)| !start.is_null());
        let newton = given.map_or(Newton::default(), |given| Newton {
            steps: given.fixed_steps.then_some(given.steps),
            max_steps: Some(given.steps).filter(|&steps| steps > 0),
            tolerance: Some(given.tolerance).filter(|&tolerance| tolerance != 0.0),
            fall_back: given.fall_back,
        });
        let inputs = [("a", a)].into_iter().chain(start);
        deliver(&run((device, stream), newton, inputs, ("x", x))?, members)
    })
}

/// Queues the factorisation of each matrix of `a`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ferrokern_lu_create(
    device: *const ferrokern_device,
    stream: ferrokern_stream,
    a: *const ferrokern_array,
    lu: *mut *mut ferrokern_lu,
) -> ferrokern_status {
    status_of(|| unsafe {
        hand_over("lu", lu, || {
            let home = &given("device", device)?.home;
            let a = borrow(&on_stream(device, stream)?, ("a", a))?;
            Ok(ferrokern_lu(Factors::new(home, &[a.into()])?))
        })
    })
}

/// Frees the factors, once their work is over.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ferrokern_lu_destroy(lu: *mut ferrokern_lu) {
    unsafe { take_back(lu) }
}

/// Waits for the factors, and reports on each member as `ferrokern_inverse` does.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ferrokern_lu_report(
    lu: *const ferrokern_lu,
    members: *mut ferrokern_member,
) -> ferrokern_status {
    status_of(|| unsafe {
        given("members", members.cast::<()>())?;
        deliver(given("lu", lu)?.0.report(), members)
    })
}

/// Solves A * X = B from the factors.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ferrokern_lu_solve(
    device: *const ferrokern_device,
    stream: ferrokern_stream,
    lu: *const ferrokern_lu,
    b: *const ferrokern_array,
    x: *const ferrokern_array,
) -> ferrokern_status {
    status_of(|| unsafe { run((device, stream), given("lu", lu)?.0.solve(), [("b", b)], ("x", x)) })
}

/// The inverse of each member.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ferrokern_lu_inverse(
    device: *const ferrokern_device,
    stream: ferrokern_stream,
    lu: *const ferrokern_lu,
    x: *const ferrokern_array,
) -> ferrokern_status {
    status_of(|| unsafe { run((device, stream), given("lu", lu)?.0.inverse(), [], ("x", x)) })
}

/// The determinants, in an array of the batch's shape.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ferrokern_lu_determinant(
    device: *const ferrokern_device,
    stream: ferrokern_stream,
    lu: *const ferrokern_lu,
    out: *const ferrokern_array,
) -> ferrokern_status {
    status_of(|| unsafe {
        run((device, stream), given("lu", lu)?.0.determinant(), [], ("out", out))
    })
}

/// The signs of the determinants, and the logarithms of their magnitudes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ferrokern_lu_log_determinant(
    device: *const ferrokern_device,
    stream: ferrokern_stream,
    lu: *const ferrokern_lu,
    sign: *const ferrokern_array,
    logarithm: *const ferrokern_array,
) -> ferrokern_status {
    status_of(|| unsafe {
        let logarithms =
            run((device, stream), given("lu", lu)?.0.log_determinant(), [], ("sign", sign))?;
        run((device, stream), logarithms, [], ("logarithm", logarithm))
    })
}

/// Copies out the factors and the pivots, as LAPACK's `getrf` gives them.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ferrokern_lu_factors(
    device: *const ferrokern_device,
    stream: ferrokern_stream,
    lu: *const ferrokern_lu,
    factors: *const ferrokern_array,
    pivots: *const ferrokern_array,
) -> ferrokern_status {
    status_of(|| unsafe {
        let lu = &given("lu", lu)?.0;
        run((device, stream), lu.packed(), [], ("factors", factors))?;
        run((device, stream), lu.pivots(), [], ("pivots", pivots))
    })
}
