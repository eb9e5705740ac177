//! Gram matrices, polar factors and inverse roots.

use ferrokern::dynamic::{Gram, Iteration, NewtonSchulz};

use crate::arguments::{ferrokern_array, slice, unless_zero};
use crate::device::{ferrokern_device, ferrokern_stream, run};
use crate::members::{deliver, ferrokern_member};
use crate::status::{ferrokern_status, status_of};

/// C = alpha * A * transpose(A) + beta * C, in any real float type. It computes the lower triangle, and writes both.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ferrokern_gram(
    device: *const ferrokern_device,
    stream: ferrokern_stream,
    alpha: f64,
    a: *const ferrokern_array,
    beta: f64,
    c: *const ferrokern_array,
) -> ferrokern_status {
    status_of(|| unsafe { run((device, stream), Gram([alpha, beta]), [("a", a)], ("c", c)) })
}

/// The polar factor of each matrix, in `double` or `float`. A `tolerance` of 0 goes to the rounding floor, and 0
/// `max_steps` means 128. `members` is as for `ferrokern_inverse`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ferrokern_orthogonalize(
    device: *const ferrokern_device,
    stream: ferrokern_stream,
    tolerance: f64,
    max_steps: u32,
    x: *const ferrokern_array,
    out: *const ferrokern_array,
    members: *mut ferrokern_member,
) -> ferrokern_status {
    let iteration = iteration(false, tolerance, max_steps);
    status_of(|| unsafe {
        deliver(&run((device, stream), iteration, [("x", x)], ("out", out))?, members)
    })
}

/// The same for the inverse square root of each positive definite matrix, from its lower triangle.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ferrokern_inverse_sqrt(
    device: *const ferrokern_device,
    stream: ferrokern_stream,
    tolerance: f64,
    max_steps: u32,
    a: *const ferrokern_array,
    z: *const ferrokern_array,
    members: *mut ferrokern_member,
) -> ferrokern_status {
    let iteration = iteration(true, tolerance, max_steps);
    status_of(|| unsafe {
        deliver(&run((device, stream), iteration, [("a", a)], ("z", z))?, members)
    })
}

/// Exactly so many steps toward the polar factor, in any real float type. `coefficients` holds the a, b and c of each of
/// the first `count`, and the last are repeated. With a `count` of 0 they are Muon's. Unless `members` is null, the result is
/// measured and reported on, as by `ferrokern_orthogonalize`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ferrokern_newton_schulz(
    device: *const ferrokern_device,
    stream: ferrokern_stream,
    steps: u32,
    count: usize,
    coefficients: *const f64,
    tolerance: f64,
    x: *const ferrokern_array,
    out: *const ferrokern_array,
    members: *mut ferrokern_member,
) -> ferrokern_status {
    status_of(|| unsafe {
        let given: &[[f64; 3]] = slice("coefficients", coefficients.cast(), count)?;
        let steps = NewtonSchulz {
            steps,
            coefficients: (count > 0).then(|| given.to_vec()),
            reports: !members.is_null(),
            tolerance: unless_zero(tolerance),
        };
        run((device, stream), steps, [("x", x)], ("out", out))?
            .map_or(Ok(()), |report| deliver(&report, members))
    })
}

fn iteration(is_root: bool, tolerance: f64, max_steps: u32) -> Iteration {
    Iteration { is_root, tolerance: unless_zero(tolerance), max_steps: unless_zero(max_steps) }
}
