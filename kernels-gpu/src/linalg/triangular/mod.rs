//! Triangular solves: [`Trsv`] for few right-hand sides, and [`Trsm`] for many.

mod trsm;
mod trsv;

use cust_derive::DeviceCopyCore as DeviceCopy;

pub use trsm::{Trsm, TrsmParams};
pub(super) use trsv::substitute;
pub use trsv::{Trsv, TrsvParams};

/// The half of a square matrix that a substitution uses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, DeviceCopy)]
#[repr(C)]
pub struct Triangle {
    /// Whether it is the lower half.
    pub is_lower: bool,
    /// Whether its diagonal is ones, whatever the matrix holds there.
    pub is_unit: bool,
}
