//! Triangular solves. [`Substitute`] solves and checks a system whose triangle fits on chip, in one launch.
//! [`Trsv`], for few right-hand sides, and [`Trsm`], for many, work in place on the parts of larger ones.

mod on_chip;
mod packed;
mod trsm;
mod trsv;

use cust_derive::DeviceCopyCore as DeviceCopy;

pub use on_chip::{Substitute, SubstituteParams};
pub(super) use packed::Packed;
pub use trsm::{Trsm, TrsmParams};
use trsv::substitute;
pub(super) use trsv::substitute_in_chunks;
pub use trsv::{Trsv, TrsvParams};

use super::reciprocal::Reciprocal;
use crate::arch::computed_here;
use crate::scalar::Field;

/// The half of a square matrix that a substitution uses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, DeviceCopy)]
#[repr(C)]
pub struct Triangle {
    /// Whether it is the lower half.
    pub is_lower: bool,
    /// Whether its diagonal is ones, whatever the matrix holds there.
    pub is_unit: bool,
}

impl Triangle {
    /// The lower half, with its diagonal.
    pub const LOWER: Self = Self { is_lower: true, is_unit: false };
    /// The upper half, with its diagonal.
    pub const UPPER: Self = Self { is_lower: false, is_unit: false };
}

/// `entry / pivot`, or zero if `entry` is: a zero would send the whole warp down the division's slow
/// path. A `Reciprocal` has no branch, so ptxas would load for many steps ahead and run out of registers.
fn quotient<T: Field>(entry: T, pivot: T) -> T {
    // A complex division would take three real ones.
    if T::DTYPE.is_complex() {
        return Reciprocal::new(computed_here(pivot)).divide(entry);
    }
    let is_zero = entry == T::ZERO;
    let quotient = computed_here(if is_zero { pivot } else { entry }) / pivot;
    if is_zero { entry } else { quotient }
}

/// TRSV in one thread's registers, of an order `n` up to `N`.
pub(super) fn substitute_alone<T: Field, const N: usize>(
    n: u32,
    triangle: Triangle,
    entry: impl Fn(usize, usize) -> T,
    mut values: [T; N],
) -> [T; N] {
    let nth = |step: usize| if triangle.is_lower { step } else { N - 1 - step };
    for step in 0..N {
        let k = nth(step);
        if (k as u32) < n {
            if !triangle.is_unit {
                values[k] = quotient(values[k], entry(k, k));
            }
            for later in 0..N {
                if later > step {
                    let row = nth(later);
                    values[row] = (-entry(row, k)).mul_add(values[k], values[row]);
                }
            }
        }
    }
    values
}
