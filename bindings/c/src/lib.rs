//! Ferrokern's C interface. docs/c.md is its manual, and `include/ferrokern.h` is generated from here.
//!
//! # Safety
//! All functions have one contract. A pointer is null, which is an error unless it says otherwise, or
//! points at what its type says. Arrays lie in memory of the call's device until the work that is queued
//! on them is over. A stream belongs to that device's primary context.

#![expect(non_camel_case_types, reason = "the names are C's")]
#![expect(
    clippy::missing_safety_doc,
    clippy::undocumented_unsafe_blocks,
    reason = "there is one contract, above"
)]

mod status;

mod arguments;
mod complex;
mod device;

mod arithmetic;
mod cholesky;
mod inverse;
mod kronmult;
mod kronsolve;
mod members;
mod orthogonal;
mod polar;

mod host_arrays;

pub use {
    arguments::*, arithmetic::*, cholesky::*, complex::*, device::*, inverse::*, kronmult::*,
    kronsolve::*, members::*, orthogonal::*, polar::*, status::*,
};
