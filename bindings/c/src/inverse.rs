//! Inverses, solutions and LU factors.

use ferrokern::Device;
use ferrokern::dynamic::{Input, Inverse, LuFactors, Newton, Solve, Transposition};

use crate::arguments::{borrow, ferrokern_array, given, hand_over, take_back, unless_zero};
use crate::device::{ferrokern_device, ferrokern_stream, on_stream, run};
use crate::members::{deliver, ferrokern_member};
use crate::status::{ferrokern_status, status_of};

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
pub struct ferrokern_lu(LuFactors);

/// Inverts each matrix of `a` into `x`.
///
/// If `members` is not null, it is room on the host for a report on each matrix. The call then waits, and
/// returns `FERROKERN_FAILED_MEMBER` unless all are good. If it is null, the call is only queued. If it is
/// `FERROKERN_CHECK_ONLY`, the call waits and returns the same, but writes no report.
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
        let solve = if members.is_null() { Solve::Unreported } else { Solve::General };
        deliver(&run((device, stream), solve, [("a", a), ("b", b)], ("x", x))?, members)
    })
}

/// Solves A * X = B for a triangular A, of which only the lower or the upper half has any bearing. If it `is_adjoint`,
/// the system is that of A's conjugate transpose. `members` is as for `ferrokern_inverse`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ferrokern_solve_triangular(
    device: *const ferrokern_device,
    stream: ferrokern_stream,
    is_lower: bool,
    has_unit_diagonal: bool,
    is_adjoint: bool,
    a: *const ferrokern_array,
    b: *const ferrokern_array,
    x: *const ferrokern_array,
    members: *mut ferrokern_member,
) -> ferrokern_status {
    let transposition = Transposition::adjoint_if(is_adjoint);
    let solve = Solve::Triangular { is_lower, is_unit: has_unit_diagonal, transposition };
    status_of(|| unsafe {
        deliver(&run((device, stream), solve, [("a", a), ("b", b)], ("x", x))?, members)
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
            max_steps: unless_zero(given.steps),
            tolerance: unless_zero(given.tolerance),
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
    unsafe { create_lu((device, stream), a, lu, LuFactors::new) }
}

/// The same factors with less work. The conditions in their report are only upper bounds.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ferrokern_lu_create_without_condition(
    device: *const ferrokern_device,
    stream: ferrokern_stream,
    a: *const ferrokern_array,
    lu: *mut *mut ferrokern_lu,
) -> ferrokern_status {
    unsafe { create_lu((device, stream), a, lu, LuFactors::without_condition) }
}

unsafe fn create_lu(
    (device, stream): (*const ferrokern_device, ferrokern_stream),
    a: *const ferrokern_array,
    lu: *mut *mut ferrokern_lu,
    factor: fn(&Device, &[Input]) -> ferrokern::Result<LuFactors>,
) -> ferrokern_status {
    status_of(|| unsafe {
        hand_over("lu", lu, || {
            let home = &given("device", device)?.home;
            let a = borrow(&on_stream(device, stream)?, ("a", a))?;
            Ok(ferrokern_lu(factor(home, &[a.into()])?))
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
    status_of(|| unsafe {
        run((device, stream), given("lu", lu)?.0.solve(Transposition::None), [("b", b)], ("x", x))
    })
}

/// Solves transpose(A) * X = B from the factors.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ferrokern_lu_solve_transposed(
    device: *const ferrokern_device,
    stream: ferrokern_stream,
    lu: *const ferrokern_lu,
    b: *const ferrokern_array,
    x: *const ferrokern_array,
) -> ferrokern_status {
    status_of(|| unsafe {
        run(
            (device, stream),
            given("lu", lu)?.0.solve(Transposition::Transpose),
            [("b", b)],
            ("x", x),
        )
    })
}

/// The same for the conjugate transpose.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ferrokern_lu_solve_adjoint(
    device: *const ferrokern_device,
    stream: ferrokern_stream,
    lu: *const ferrokern_lu,
    b: *const ferrokern_array,
    x: *const ferrokern_array,
) -> ferrokern_status {
    status_of(|| unsafe {
        run(
            (device, stream),
            given("lu", lu)?.0.solve(Transposition::Adjoint),
            [("b", b)],
            ("x", x),
        )
    })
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
