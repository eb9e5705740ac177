//! QR, eigh, the SVD and least squares. `members` is as for `ferrokern_inverse`.

use ferrokern::dynamic::{Decomposed, Eigh, LeastSquares, QrFactors, Svd, Transposition};

use crate::arguments::{Named, borrow, ferrokern_array, given, hand_over, take_back};
use crate::device::{ferrokern_device, ferrokern_stream, on_stream, run};
use crate::members::{deliver, ferrokern_member};
use crate::status::{Result, ferrokern_status, status_of};

/// The QR factors of a batch. They can be used from any stream of their device.
pub struct ferrokern_qr(QrFactors);

/// Queues the factorisation A = Q * R of each m by n matrix of `a`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ferrokern_qr_create(
    device: *const ferrokern_device,
    stream: ferrokern_stream,
    a: *const ferrokern_array,
    qr: *mut *mut ferrokern_qr,
) -> ferrokern_status {
    status_of(|| unsafe {
        hand_over("qr", qr, || {
            let a = borrow(&on_stream(device, stream)?, ("a", a))?;
            Ok(ferrokern_qr(QrFactors::new(&given("device", device)?.home, &[a.into()])?))
        })
    })
}

/// Frees the factors, once their work is over.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ferrokern_qr_destroy(qr: *mut ferrokern_qr) {
    unsafe { take_back(qr) }
}

/// Waits for the factors, and reports on each member as `ferrokern_inverse` does.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ferrokern_qr_report(
    qr: *const ferrokern_qr,
    members: *mut ferrokern_member,
) -> ferrokern_status {
    status_of(|| unsafe {
        given("members", members.cast::<()>())?;
        deliver(given("qr", qr)?.0.report(), members)
    })
}

/// Writes as many of Q's first columns as `q` has, which may be all m.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ferrokern_qr_q(
    device: *const ferrokern_device,
    stream: ferrokern_stream,
    qr: *const ferrokern_qr,
    q: *const ferrokern_array,
) -> ferrokern_status {
    status_of(|| unsafe { run((device, stream), given("qr", qr)?.0.q(false), [], ("q", q)) })
}

/// Writes R, into matrices of min(m, n) rows or of all m.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ferrokern_qr_r(
    device: *const ferrokern_device,
    stream: ferrokern_stream,
    qr: *const ferrokern_qr,
    r: *const ferrokern_array,
) -> ferrokern_status {
    status_of(|| unsafe { run((device, stream), given("qr", qr)?.0.r(false), [], ("r", r)) })
}

/// X = Q * B, for the whole m by m Q or, if it `is_adjoint`, for its conjugate transpose.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ferrokern_qr_apply(
    device: *const ferrokern_device,
    stream: ferrokern_stream,
    qr: *const ferrokern_qr,
    is_adjoint: bool,
    b: *const ferrokern_array,
    x: *const ferrokern_array,
) -> ferrokern_status {
    status_of(|| unsafe {
        run(
            (device, stream),
            given("qr", qr)?.0.apply(Transposition::adjoint_if(is_adjoint)),
            [("b", b)],
            ("x", x),
        )
    })
}

/// The ascending eigenvalues of each symmetric matrix, from its lower triangle. Unless `vectors` is null, it gets the
/// eigenvectors as columns.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ferrokern_eigh(
    device: *const ferrokern_device,
    stream: ferrokern_stream,
    a: *const ferrokern_array,
    values: *const ferrokern_array,
    vectors: *const ferrokern_array,
    members: *mut ferrokern_member,
) -> ferrokern_status {
    status_of(|| unsafe {
        let eigh = Eigh { is_upper: false, has_vectors: !vectors.is_null() };
        let found = run((device, stream), eigh, [("a", a)], ("values", values))?;
        hand_out((device, stream), found, &[("vectors", vectors)], members)
    })
}

/// A = U * diag(values) * VT for each m by n matrix, with min(m, n) descending values. `u` and `vt` have that many
/// vectors, or are square if the decomposition `is_complete`. Either may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ferrokern_svd(
    device: *const ferrokern_device,
    stream: ferrokern_stream,
    is_complete: bool,
    a: *const ferrokern_array,
    u: *const ferrokern_array,
    values: *const ferrokern_array,
    vt: *const ferrokern_array,
    members: *mut ferrokern_member,
) -> ferrokern_status {
    status_of(|| unsafe {
        let svd = Svd { has_vectors: !u.is_null() || !vt.is_null(), is_complete };
        let found = run((device, stream), svd, [("a", a)], ("values", values))?;
        hand_out((device, stream), found, &[("u", u), ("vt", vt)], members)
    })
}

/// The X of least norm that brings A * X nearest to B. Singular values up to `cutoff` times the greatest count as zero,
/// and a negative one stands for max(m, n) times the type's epsilon. Each system is a member, whose `steps` are its rank.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ferrokern_least_squares(
    device: *const ferrokern_device,
    stream: ferrokern_stream,
    cutoff: f64,
    a: *const ferrokern_array,
    b: *const ferrokern_array,
    x: *const ferrokern_array,
    members: *mut ferrokern_member,
) -> ferrokern_status {
    status_of(|| unsafe {
        deliver(&run((device, stream), solver(cutoff), [("a", a), ("b", b)], ("x", x))?, members)
    })
}

/// The same with the identity for B.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ferrokern_pseudo_inverse(
    device: *const ferrokern_device,
    stream: ferrokern_stream,
    cutoff: f64,
    a: *const ferrokern_array,
    x: *const ferrokern_array,
    members: *mut ferrokern_member,
) -> ferrokern_status {
    status_of(|| unsafe {
        deliver(&run((device, stream), solver(cutoff), [("a", a)], ("x", x))?, members)
    })
}

fn solver(cutoff: f64) -> LeastSquares {
    LeastSquares { cutoff: if cutoff < 0.0 { None } else { Some(cutoff) } }
}

/// Writes the vectors that are wanted, and then the report.
unsafe fn hand_out(
    place: (*const ferrokern_device, ferrokern_stream),
    (report, vectors): Decomposed,
    outputs: &[Named],
    members: *mut ferrokern_member,
) -> Result<()> {
    for (vectors, &out) in vectors.into_iter().zip(outputs).filter(|(_, out)| !out.1.is_null()) {
        unsafe { run(place, vectors, [], out) }?;
    }
    unsafe { deliver(&report, members) }
}
