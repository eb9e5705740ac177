//! Division by a pivot, with no branch and one reciprocal for any number of quotients.

use crate::arch::FloatInstructions;
use crate::scalar::{Field, Number, Real, inverse_power_of_two};

/// A number that is ready to divide by.
///
/// A product with the reciprocal would not do: a row that repeats the pivot's must cancel. So each
/// quotient is corrected by its remainder. Unless it underflows, it is then exact if it can be, and
/// else within an ulp. A complex one is z·p̄ over p·p̄, whose products round alike if z is p.
#[derive(Clone, Copy)]
pub(super) struct Reciprocal<T: Field> {
    /// A power of two that brings the number near 1, where neither its reciprocal overflows nor a
    /// remainder underflows.
    scale: T::Real,
    scaled: T,
    /// What the parts are divided by in the end.
    denominator: T::Real,
    reciprocal: T::Real,
}

impl<T: Field> Reciprocal<T> {
    /// A divisor for any entry.
    pub fn new(value: T) -> Self {
        // Scaling up must not overflow an entry whose quotient is in range, so it stops short of 1.
        let is_small = value.greatest_part() < T::Real::ONE;
        Self::scaled_near_one(value, if T::DTYPE.is_complex() { 2 } else { is_small.into() })
    }

    /// A divisor for entries whose quotients are well below the largest number.
    pub fn of_pivot(value: T) -> Self {
        Self::scaled_near_one(value, 0)
    }

    /// Scales to a magnitude in [1, 2), where no entry loses a bit that its quotient has room for, and
    /// then by some `halvings`. Zero is taken for one, which keeps the factors of a singular matrix finite.
    fn scaled_near_one(value: T, halvings: i32) -> Self {
        let value = if value == T::ZERO { T::ONE } else { value };
        let size = if T::DTYPE.is_complex() { value.greatest_part() } else { value.real() };
        let scale = inverse_power_of_two(size, halvings);
        let scaled = value.scaled(scale);
        let denominator = Self::times_conjugate(scaled, scaled).real();
        let mut reciprocal = denominator.rough_reciprocal();
        if T::Real::TRAILING_BITS > 0 {
            let error = (-denominator).mul_add(reciprocal, T::Real::ONE);
            reciprocal = reciprocal.mul_add(error.mul_add(error, error), reciprocal);
        }
        Self { scale, scaled, denominator, reciprocal }
    }

    /// `entry` over this number.
    pub fn divide(self, entry: T) -> T {
        Self::times_conjugate(entry.scaled(self.scale), self.scaled).map_parts(|part| {
            let rough = part.times(self.reciprocal);
            let remainder = (-rough).mul_add(self.denominator, part);
            if rough.is_finite() { remainder.mul_add(self.reciprocal, rough) } else { rough }
        })
    }

    /// Expands a fraction so that its `divisor` becomes real, unless it is already.
    fn times_conjugate(value: T, divisor: T) -> T {
        if T::DTYPE.is_complex() { value.times(divisor.conjugate()) } else { value }
    }
}
