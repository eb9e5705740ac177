//! Division by a pivot, with no branch and one reciprocal for any number of quotients.

use crate::scalar::{Field, Raw, Real};

/// A field whose numbers can be made ready to divide by.
pub trait Pivoting: Field {
    /// The division of any entry by this number.
    fn divisor(self) -> impl Fn(Self) -> Self;
}

impl<T: Real> Pivoting for T {
    fn divisor(self) -> impl Fn(Self) -> Self {
        let reciprocal = Reciprocal::new(self);
        move |entry| reciprocal.divide(entry)
    }
}

/// A number that is ready to divide by.
///
/// A product with the reciprocal would not do: a row that repeats the pivot's must cancel. So each
/// quotient is corrected by its remainder. Unless it underflows, it is then exact if it can be, and
/// else within an ulp.
#[derive(Clone, Copy)]
pub(super) struct Reciprocal<T> {
    /// A power of two that brings the number near 1, where neither its reciprocal overflows nor a
    /// remainder underflows.
    scale: T,
    scaled: T,
    reciprocal: T,
}

impl<T: Real> Reciprocal<T> {
    /// A divisor for any entry.
    pub fn new(value: T) -> Self {
        // Scaling up must not overflow an entry whose quotient is in range, so it stops short of 1.
        Self::scaled_near_one(value, value.absolute() < T::ONE)
    }

    /// A divisor for entries whose quotients are less than half of the largest number.
    pub fn of_pivot(value: T) -> Self {
        Self::scaled_near_one(value, false)
    }

    /// Scales to a magnitude in [1, 2), where no entry loses a bit that its quotient has room for, or
    /// to half of that. Zero is taken for one, which keeps the factors of a singular matrix finite.
    fn scaled_near_one(value: T, stays_below_one: bool) -> Self {
        let value = if value == T::ZERO { T::ONE } else { value };
        let scale = inverse_power_of_two(value, stays_below_one.into());
        let scaled = value.times(scale);
        let mut reciprocal = scaled.rough_reciprocal();
        if size_of::<T>() > size_of::<f32>() {
            let error = (-scaled).mul_add(reciprocal, T::ONE);
            reciprocal = reciprocal.mul_add(error.mul_add(error, error), reciprocal);
        }
        Self { scale, scaled, reciprocal }
    }

    /// `entry` over this number.
    pub fn divide(self, entry: T) -> T {
        let entry = entry.times(self.scale);
        let rough = entry.times(self.reciprocal);
        let remainder = (-rough).mul_add(self.scaled, entry);
        if rough.is_finite() { remainder.mul_add(self.reciprocal, rough) } else { rough }
    }
}

/// The power of two that takes `value` to a magnitude in [1, 2), halved `halvings` times, or the
/// nearest normal one.
pub(super) fn inverse_power_of_two<T: Real>(value: T, halvings: i32) -> T {
    let exponents = T::HIGHEST.leading_word();
    let least = 1 << exponents.trailing_zeros();
    let exponent =
        (exponents - (1 + halvings) * least - (value.leading_word() & exponents)).max(least);
    T::from_raw(Raw::new((exponent as u64) << T::TRAILING_BITS))
}
