//! Cholesky's factors. Only the lower triangle of a matrix has any bearing.

use ferrokern::dynamic::{Cholesky, CholeskyFactors, Solve};

use crate::arguments::{borrow, ferrokern_array, given, hand_over, take_back};
use crate::device::{ferrokern_device, ferrokern_stream, on_stream, run};
use crate::members::{deliver, ferrokern_member};
use crate::status::{ferrokern_status, status_of};

/// Cholesky's factors of a batch. They can be used from any stream of their device.
pub struct ferrokern_cholesky(CholeskyFactors);

/// Writes the L of A = L * transpose(L), with zeros above its diagonal, from the lower triangle of each matrix.
/// `members` is as for `ferrokern_inverse`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ferrokern_factor_positive_definite(
    device: *const ferrokern_device,
    stream: ferrokern_stream,
    a: *const ferrokern_array,
    l: *const ferrokern_array,
    members: *mut ferrokern_member,
) -> ferrokern_status {
    status_of(|| unsafe {
        deliver(
            &run((device, stream), Cholesky { is_upper: false }, [("a", a)], ("l", l))?,
            members,
        )
    })
}

/// `ferrokern_solve` for a symmetric positive definite A, from its lower triangle.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ferrokern_solve_positive_definite(
    device: *const ferrokern_device,
    stream: ferrokern_stream,
    a: *const ferrokern_array,
    b: *const ferrokern_array,
    x: *const ferrokern_array,
    members: *mut ferrokern_member,
) -> ferrokern_status {
    status_of(|| unsafe {
        deliver(
            &run((device, stream), Solve::PositiveDefinite, [("a", a), ("b", b)], ("x", x))?,
            members,
        )
    })
}

/// Queues the factorisation of each matrix of `a`, from its lower triangle.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ferrokern_cholesky_create(
    device: *const ferrokern_device,
    stream: ferrokern_stream,
    a: *const ferrokern_array,
    cholesky: *mut *mut ferrokern_cholesky,
) -> ferrokern_status {
    status_of(|| unsafe {
        hand_over("cholesky", cholesky, || {
            let home = &given("device", device)?.home;
            let a = borrow(&on_stream(device, stream)?, ("a", a))?;
            Ok(ferrokern_cholesky(CholeskyFactors::new(home, &[a.into()], false)?))
        })
    })
}

/// Frees the factors, once their work is over.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ferrokern_cholesky_destroy(cholesky: *mut ferrokern_cholesky) {
    unsafe { take_back(cholesky) }
}

/// Waits for the factors, and reports on each member as `ferrokern_inverse` does.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ferrokern_cholesky_report(
    cholesky: *const ferrokern_cholesky,
    members: *mut ferrokern_member,
) -> ferrokern_status {
    status_of(|| unsafe {
        given("members", members.cast::<()>())?;
        deliver(given("cholesky", cholesky)?.0.report(), members)
    })
}

/// Solves A * X = B from the factors.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ferrokern_cholesky_solve(
    device: *const ferrokern_device,
    stream: ferrokern_stream,
    cholesky: *const ferrokern_cholesky,
    b: *const ferrokern_array,
    x: *const ferrokern_array,
) -> ferrokern_status {
    status_of(|| unsafe {
        run((device, stream), given("cholesky", cholesky)?.0.solve(), [("b", b)], ("x", x))
    })
}

/// The inverse of each member.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ferrokern_cholesky_inverse(
    device: *const ferrokern_device,
    stream: ferrokern_stream,
    cholesky: *const ferrokern_cholesky,
    x: *const ferrokern_array,
) -> ferrokern_status {
    status_of(|| unsafe {
        run((device, stream), given("cholesky", cholesky)?.0.inverse(), [], ("x", x))
    })
}

/// The logarithms of the determinants, in an array of the batch's shape.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ferrokern_cholesky_log_determinant(
    device: *const ferrokern_device,
    stream: ferrokern_stream,
    cholesky: *const ferrokern_cholesky,
    out: *const ferrokern_array,
) -> ferrokern_status {
    status_of(|| unsafe {
        run((device, stream), given("cholesky", cholesky)?.0.log_determinant(), [], ("out", out))
    })
}

/// Copies out L.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ferrokern_cholesky_factor(
    device: *const ferrokern_device,
    stream: ferrokern_stream,
    cholesky: *const ferrokern_cholesky,
    l: *const ferrokern_array,
) -> ferrokern_status {
    status_of(|| unsafe {
        run((device, stream), given("cholesky", cholesky)?.0.triangle(false), [], ("l", l))
    })
}
