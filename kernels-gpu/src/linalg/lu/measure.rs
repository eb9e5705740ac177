//! The condition of a member that is eliminated on chip, and whether growth has spoilt it.

use crate::block::Team;
use crate::linalg::reciprocal::Reciprocal;
use crate::linalg::status::{has_result, regular};
use crate::operator::{Max, Min, Operator};
use crate::scalar::{Field, Number, Ordered, Real, Scalar};

/// The factor that keeps a sum of `size` magnitudes from overflowing.
pub(super) const fn shrink(size: u32) -> f64 {
    1.0 / size.next_power_of_two() as f64
}

/// Whether the entries above the pivots could overflow, for a [shrunk](shrink) `norm`. They grow with the condition.
pub(super) fn is_crowded<T: Real>(norm: T, size: u32) -> bool {
    !(norm / T::EPSILON.times(T::nearest(shrink(size)))).is_finite()
}

/// The [status](crate::linalg::status) of a member of an order up to `size`, from its `norm` and from this thread's `rows`
/// of the inverse. Of each it takes whether it exists, its pivot, and the sum of its magnitudes times the pivot's. The norm and
/// the sums are [shrunk](shrink). `is_finite` is false in a thread whose part of the result overflowed.
///
/// # Safety
/// The whole team must reach this same call.
pub(super) unsafe fn condition<T: Field, const ROWS: usize>(
    team: Team,
    size: u32,
    (norm, is_finite): (T::Real, bool),
    rows: [(bool, T, T::Real); ROWS],
) -> f64 {
    // The least value wins: NaN, then singular, then overflowed, then any true ratio.
    let (zero, singular, overflowed) = (T::Real::ZERO, T::Real::LOWEST, -T::Real::ONE);
    let mut least = if is_finite { T::Real::HIGHEST } else { overflowed };
    let mut largest = zero;
    for row in 0..ROWS {
        let (exists, pivot, sum) = rows[row];
        let pivot = pivot.rough_magnitude();
        // The ratio of two scales of A comes first, so nothing overflows.
        let ratio = roughly_over(roughly_over(pivot, norm), sum);

        let of_row = if !pivot.is_finite() || !norm.is_finite() {
            T::Real::nan()
        } else if pivot == zero {
            singular
        } else if norm == zero {
            // The norm of subnormals may have underflowed.
            T::Real::HIGHEST
        } else if ratio.is_nan() {
            zero
        } else {
            ratio
        };
        if exists {
            (least, largest) = (Min::apply(least, of_row), Max::apply(largest, pivot));
        }
    }
    let condition = match team.reduce::<_, Min>(least) {
        least if least >= zero => regular(shrink(size) * shrink(size) * least.into()),
        least if least == singular => 0.0,
        _ => f64::NAN,
    };
    // A step doubles a real entry at most, and multiplies a complex one by 1 + √2.
    if size - 1 + T::DTYPE.is_complex() as u32 <= ORDINARY_GROWTH.ilog2() {
        return condition;
    }
    let largest = team.reduce::<_, Max>(largest).times(Real::nearest(shrink(size)));
    with_growth(condition, largest, norm)
}

/// A quotient within two ulps, if the divisor is finite and not zero. The instruction for f64 has a branch, so each would wait for the one before.
fn roughly_over<T: Real>(value: T, divisor: T) -> T {
    if T::TRAILING_BITS > 0 {
        Reciprocal::new(divisor).divide(value)
    } else {
        value.roughly_over(divisor)
    }
}

/// Pivots up to this many times ‖A‖∞ are ordinary: the error bounds of LAPACK allow for them.
const ORDINARY_GROWTH: u32 = 16;

/// Negates the `condition` of a member whose largest `pivot` has outgrown its `norm` so far that a third
/// of the digits of `T` are lost, or all that the condition leaves.
///
/// Only pivots are watched. Growth elsewhere in U makes U⁻¹ as large, and so shows in the condition.
pub(super) fn with_growth<T: Real>(condition: f64, pivot: T, norm: T) -> f64 {
    if pivot <= norm.times(T::nearest(ORDINARY_GROWTH.into())) || norm == T::ZERO {
        return condition;
    }
    let (error, epsilon): (f64, f64) = ((pivot / norm).times(T::EPSILON).into(), T::EPSILON.into());
    let is_spoilt = error > condition || error * error * error > epsilon * epsilon;
    if is_spoilt && has_result(condition) { -condition } else { condition }
}
