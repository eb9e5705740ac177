//! Systems whose matrix is a Kronecker product or sum.

use std::ffi::c_int;

use ferrokern::dynamic::{Input, KronFactors, KronSystem};

use crate::arguments::{borrow, ferrokern_array, given, hand_over, slice, take_back, unknown};
use crate::device::{ferrokern_device, ferrokern_stream, on_stream, run};
use crate::members::{deliver, ferrokern_member};
use crate::status::{Result, ferrokern_status, status_of};

/// What the matrix K of such a system is.
pub type ferrokern_kronecker_system = c_int;

/// The product of any square factors. It takes no shift but zero.
pub const FERROKERN_KRONECKER_PRODUCT: ferrokern_kronecker_system = 0;
/// The product of symmetric factors.
pub const FERROKERN_SYMMETRIC_KRONECKER_PRODUCT: ferrokern_kronecker_system = 1;
/// The Kronecker sum of symmetric factors.
pub const FERROKERN_SYMMETRIC_KRONECKER_SUM: ferrokern_kronecker_system = 2;

/// The decompositions of the factors of K. They can be used from any stream of their device.
pub struct ferrokern_kronsolver(KronFactors);

/// Queues the decomposition of `count` factors, whose shapes are as for `ferrokern_kronmult`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ferrokern_kronsolver_create(
    device: *const ferrokern_device,
    stream: ferrokern_stream,
    system: ferrokern_kronecker_system,
    factors: *const ferrokern_array,
    count: usize,
    solver: *mut *mut ferrokern_kronsolver,
) -> ferrokern_status {
    status_of(|| unsafe {
        hand_over("solver", solver, || {
            let system = match system {
                FERROKERN_KRONECKER_PRODUCT => KronSystem::Product,
                FERROKERN_SYMMETRIC_KRONECKER_PRODUCT => KronSystem::SymmetricProduct,
                FERROKERN_SYMMETRIC_KRONECKER_SUM => KronSystem::SymmetricSum,
                code => return Err(unknown("Kronecker system", code)),
            };
            let caller = on_stream(device, stream)?;
            let input = |factor: &_| borrow(&caller, ("factors", factor)).map(Input::Array);
            let inputs =
                slice("factors", factors, count)?.iter().map(input).collect::<Result<Vec<_>>>()?;
            Ok(ferrokern_kronsolver(KronFactors::new(
                &given("device", device)?.home,
                &inputs,
                system,
            )?))
        })
    })
}

/// Frees the decompositions, once their work is over.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ferrokern_kronsolver_destroy(solver: *mut ferrokern_kronsolver) {
    unsafe { take_back(solver) }
}

/// Solves (K + shift * I) * y = x for each vector of `x`. `members` is as for `ferrokern_inverse`, for the factors' batch.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ferrokern_kronsolver_solve(
    device: *const ferrokern_device,
    stream: ferrokern_stream,
    solver: *const ferrokern_kronsolver,
    shift: f64,
    x: *const ferrokern_array,
    y: *const ferrokern_array,
    members: *mut ferrokern_member,
) -> ferrokern_status {
    status_of(|| unsafe {
        deliver(
            &run((device, stream), given("solver", solver)?.0.solve(shift), [("x", x)], ("y", y))?,
            members,
        )
    })
}

/// The signs of the determinants of K + shift * I, and the logarithms of their magnitudes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ferrokern_kronsolver_log_determinant(
    device: *const ferrokern_device,
    stream: ferrokern_stream,
    solver: *const ferrokern_kronsolver,
    shift: f64,
    sign: *const ferrokern_array,
    logarithm: *const ferrokern_array,
) -> ferrokern_status {
    status_of(|| unsafe {
        let signs = given("solver", solver)?.0.log_determinant(shift);
        let logarithms = run((device, stream), signs, [], ("sign", sign))?;
        run((device, stream), logarithms, [], ("logarithm", logarithm))
    })
}
