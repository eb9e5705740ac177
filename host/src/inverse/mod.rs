//! Batched inverses.

mod newton;
mod report;

pub use newton::Newton;
pub use report::{Convergence, MemberReport, NewtonReport};
