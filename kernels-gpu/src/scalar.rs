//! Element types and their arithmetic.
//!
//! ```text
//! Scalar ── Number ─┬─ Ordered ─┬─ Real
//!                   └─ Field ───┘
//! ```
//!
//! A [complex](crate::complex) type is not [`Ordered`]. So an algorithm asks for the least that it needs.

use core::ops::{Div, Neg};

use half::{bf16, f16};

use crate::arch::{FloatInstructions, HalfInstructions};
pub use crate::dtype::{Dtype, Raw};
pub use crate::run::{Pair, Run, Single, Vector};

/// Bytes in the widest access that one thread can make.
pub const VECTOR_BYTES: usize = 16;

/// A type that arrays hold.
pub trait Scalar: Copy + PartialEq + 'static {
    /// Its name at run time.
    const DTYPE: Dtype;
    /// Zero.
    const ZERO: Self;
    /// Elements in a [`Vector`].
    const LANES: usize = VECTOR_BYTES / size_of::<Self>();
    /// An array of [`Self::LANES`] elements.
    type Lanes: Copy + AsRef<[Self]> + AsMut<[Self]>;

    /// A type as aligned as a [`Pair`] is long.
    type PairAlignment: Copy;

    /// The value in every lane.
    fn splat(self) -> Vector<Self>;
    /// The value as a parameter struct holds it.
    fn to_raw(self) -> Raw;
    /// The inverse of [`Self::to_raw`].
    fn from_raw(raw: Raw) -> Self;

    /// Passes each 32 bits of the value through `map`, for instructions that take no more.
    fn map_words(self, map: impl Fn(u32) -> u32) -> Self {
        let word = |bits: u64, first: usize| {
            if first < size_of::<Self>() { u64::from(map(bits as u32)) } else { 0 }
        };
        let half = |bits: u64, first: usize| word(bits >> 32, first + 4) << 32 | word(bits, first);
        let Raw([low, high]) = self.to_raw();
        Self::from_raw(Raw([half(low, 0), half(high, 8)]))
    }
}

/// A type with arithmetic. Integers wrap, as in NumPy.
pub trait Number: Scalar {
    /// One.
    const ONE: Self;

    /// `self + other`.
    fn plus(self, other: Self) -> Self;
    /// `self - other`.
    fn minus(self, other: Self) -> Self;
    /// `self * other`.
    fn times(self, other: Self) -> Self;
    /// `self / divisor`. Integers round down, and give zero for a divisor of zero.
    fn over(self, divisor: Self) -> Self;
    /// `-self`.
    fn negated(self) -> Self;
    /// `self * factor + addend`, rounded once if it is real.
    fn mul_add(self, factor: Self, addend: Self) -> Self;

    /// `self * scale`. A real scale leaves the parts of a complex number apart, so an infinity stays one.
    fn times_scale(self, scale: Self) -> Self {
        self.times(scale)
    }

    /// The complex conjugate if that `is_wanted`, with no branch.
    fn conjugate_if(self, _is_wanted: bool) -> Self {
        self
    }
}

/// Numbers that lie on a line.
pub trait Ordered: Number + PartialOrd {
    /// The least value: −∞ for floats.
    const LOWEST: Self;
    /// The greatest value: +∞ for floats.
    const HIGHEST: Self;

    /// The absolute value.
    fn absolute(self) -> Self;
    /// The lesser, or NaN if either is NaN. −0 is below +0.
    fn least(self, other: Self) -> Self;
    /// The greater, or NaN if either is NaN. −0 is below +0.
    fn greatest(self, other: Self) -> Self;

    /// Whether the value is NaN.
    fn is_nan(self) -> bool {
        self.partial_cmp(&self).is_none()
    }
}

/// Floating-point numbers, real or complex: what linear algebra works in.
pub trait Field: Number + Div<Output = Self> + Neg<Output = Self> {
    /// The type of its magnitudes.
    type Real: Real;
    /// The same field in double precision.
    type Double: Field<Real = f64>;

    /// The number with these parts. A real one takes only the first.
    fn from_parts(real: Self::Real, imaginary: Self::Real) -> Self;
    /// The real part.
    fn real(self) -> Self::Real;
    /// The imaginary part, if the field has one.
    fn imaginary(self) -> Option<Self::Real>;
    /// The distance from zero.
    fn magnitude(self) -> Self::Real;
    /// `1 / self` to a few ulps and with no branch, if the squared magnitudes of both are normal.
    fn near_reciprocal(self) -> Self;

    /// The same number.
    fn from_real(value: Self::Real) -> Self {
        Self::from_parts(value, Self::Real::ZERO)
    }

    /// NaN, in every part.
    fn nan() -> Self {
        Self::from_parts(Real::nearest(f64::NAN), Real::nearest(f64::NAN))
    }

    /// The number whose parts are these, passed through `map`.
    fn map_parts<U: Field>(self, map: impl Fn(Self::Real) -> U::Real) -> U {
        U::from_parts(map(self.real()), self.imaginary().map_or(U::Real::ZERO, &map))
    }

    /// The nearest value of another precision.
    fn convert<U: Field>(self) -> U {
        self.map_parts(|part| Real::nearest(part.into()))
    }

    /// The complex conjugate.
    fn conjugate(self) -> Self {
        self.conjugate_if(true)
    }

    /// The product with a real `factor`.
    fn scaled(self, factor: Self::Real) -> Self {
        self.map_parts(|part| part.times(factor))
    }

    /// The squared magnitude, added to a `sum`.
    fn add_square(self, sum: Self::Real) -> Self::Real {
        let sum = self.imaginary().map_or(sum, |part| part.mul_add(part, sum));
        self.real().mul_add(self.real(), sum)
    }

    /// The greatest magnitude of a part, or NaN.
    fn greatest_part(self) -> Self::Real {
        let real = self.real().absolute();
        self.imaginary().map_or(real, |part| real.greatest(part.absolute()))
    }

    /// The [magnitude](Self::magnitude) to 20 bits, for fewer instructions.
    fn rough_magnitude(self) -> Self::Real {
        let Some(imaginary) = self.imaginary() else { return self.real().absolute() };
        let (least, word) =
            (Self::Real::LEAST_NORMAL, |part: Self::Real| part.leading_word() & i32::MAX);
        let size = word(self.real()).max(word(imaginary)).max(word(least));
        let scale = inverse_power_of_two(Self::Real::from_leading_word(size), 0);
        // The addend keeps the square normal. Its own root underflows when the scale is undone.
        let square = self.scaled(scale).add_square(least);
        square.times(square.rough_reciprocal_sqrt()).times(inverse_power_of_two(scale, 0))
    }

    /// Whether no part is infinite or NaN.
    fn is_finite(self) -> bool {
        self.greatest_part() < Self::Real::HIGHEST
    }
}

/// A real floating-point type.
pub trait Real: Field<Real = Self> + Ordered + FloatInstructions + Into<f64> {
    /// The distance from 1 to the next value.
    const EPSILON: Self;
    /// The least positive value that has all its digits.
    const LEAST_NORMAL: Self;
    /// Bits that follow the [leading word](Self::leading_word).
    const TRAILING_BITS: u32 = 8 * size_of::<Self>() as u32 - u32::BITS;

    /// The nearest value to `value`.
    fn nearest(value: f64) -> Self;

    /// Its IEEE 754 encoding.
    fn bits(self) -> u64 {
        self.to_raw().0[0]
    }

    /// The 32 bits that hold the sign, the exponent and the start of the fraction.
    fn leading_word(self) -> i32 {
        (self.bits() >> Self::TRAILING_BITS) as i32
    }

    /// The value with that `word`, which is not negative, and zeros after it.
    fn from_leading_word(word: i32) -> Self {
        Self::from_raw(Raw::new((word as u64) << Self::TRAILING_BITS))
    }
}

/// 2 to the power of `exponent`, which must be in the normal range.
pub const fn power_of_two(exponent: i64) -> f64 {
    f64::from_bits(((f64::MAX_EXP as i64 - 1 + exponent) as u64) << (f64::MANTISSA_DIGITS - 1))
}

/// The power of two that takes `value` to a magnitude in [1, 2), halved `halvings` times, or the
/// nearest normal one.
pub(crate) fn inverse_power_of_two<T: Real>(value: T, halvings: i32) -> T {
    let exponents = T::HIGHEST.leading_word();
    let least = 1 << exponents.trailing_zeros();
    let exponent =
        (exponents - (1 + halvings) * least - (value.leading_word() & exponents)).max(least);
    T::from_leading_word(exponent)
}

/// A type whose arithmetic may be done in a wider one.
pub trait Widen: Scalar {
    /// What that is.
    type Sum: Number + Widen<Sum = Self::Sum>;
    /// The type besides the sums' own that a result may be rounded to, if there is one.
    type Narrow: Widen<Sum = Self::Sum>;

    /// The same value.
    fn widen(self) -> Self::Sum;
    /// The nearest float, or the wrapped integer.
    fn narrow(sum: Self::Sum) -> Self;
}

macro_rules! widenings {
    ($($($type:ty),+ => $sum:ty, $narrow:ty, $widen:expr, $round:expr;)*) => {$($(
        impl Widen for $type {
            type Sum = $sum;
            type Narrow = $narrow;

            #[inline]
            fn widen(self) -> $sum {
                $widen(self)
            }

            #[inline]
            fn narrow(sum: $sum) -> Self {
                $round(sum)
            }
        }
    )+)*};
}

widenings! {
    f64, f32, i32, i64 => Self, Self, core::convert::identity, core::convert::identity;
    f16, bf16 => f32, Self, Self::to_single, Self::from_single;
    i8, u8 => i32, i32, i32::from, |sum| sum as Self;
}

macro_rules! scalars {
    ($($type:ty: $dtype:ident, $bits:ty, $pair:ty;)*) => {$(
        impl Scalar for $type {
            const DTYPE: Dtype = Dtype::$dtype;
            const ZERO: Self = Self::from_ne_bytes([0; _]);
            type PairAlignment = $pair;
            type Lanes = [Self; VECTOR_BYTES / size_of::<$type>()];

            #[inline]
            fn splat(self) -> Vector<Self> {
                Vector::new([self; _])
            }

            #[inline]
            fn to_raw(self) -> Raw {
                Raw::new(<$bits>::from_ne_bytes(self.to_ne_bytes()).into())
            }

            #[inline]
            fn from_raw(Raw([bits, _]): Raw) -> Self {
                Self::from_ne_bytes((bits as $bits).to_ne_bytes())
            }
        }
    )*};
}

scalars! {
    f16: F16, u16, u32;
    bf16: Bf16, u16, u32;
    f32: F32, u32, u64;
    f64: F64, u64, Vector<f64>;
    i8: I8, u8, u16;
    u8: U8, u8, u16;
    i32: I32, u32, u64;
    i64: I64, u64, Vector<i64>;
}

/// Implements a trait for some types, with each method as a call to a function.
macro_rules! forward {
    ($trait:ident for $($type:ty),* => $items:tt) => {$(forward!(@one $trait, $type, $items);)*};
    (@one $trait:ident, $type:ty, {
        $(const $constant:ident = $value:expr;)* $(fn $method:ident($($other:ident),*) = $function:expr;)*
    }) => {
        impl $trait for $type {
            $(const $constant: Self = $value;)*

            $(#[inline]
            fn $method(self, $($other: Self),*) -> Self {
                $function(self, $($other),*)
            })*
        }
    };
}

forward!(Number for f32, f64 => {
    const ONE = 1.0;
    fn plus(other) = core::ops::Add::add;
    fn minus(other) = core::ops::Sub::sub;
    fn times(other) = core::ops::Mul::mul;
    fn over(divisor) = Div::div;
    fn negated() = Neg::neg;
    fn mul_add(factor, addend) = Self::fma;
});

forward!(Ordered for f32, f64 => {
    const LOWEST = Self::NEG_INFINITY;
    const HIGHEST = Self::INFINITY;
    fn absolute() = Self::abs;
    fn least(other) = Self::extreme::<false>;
    fn greatest(other) = Self::extreme::<true>;
});

forward!(Number for i32, i64 => {
    const ONE = 1;
    fn plus(other) = Self::wrapping_add;
    fn minus(other) = Self::wrapping_sub;
    fn times(other) = Self::wrapping_mul;
    fn over(divisor) = |a: Self, b: Self| {
        let quotient = if b == 0 { return 0 } else { a.wrapping_div(b) };
        quotient - Self::from(quotient.times(b) != a && (a < 0) != (b < 0))
    };
    fn negated() = Self::wrapping_neg;
    fn mul_add(factor, addend) = |a: Self, b, c| a.times(b).plus(c);
});

forward!(Ordered for i32, i64 => {
    const LOWEST = Self::MIN;
    const HIGHEST = Self::MAX;
    fn absolute() = Self::wrapping_abs;
    fn least(other) = Ord::min;
    fn greatest(other) = Ord::max;
});

macro_rules! reals {
    ($($type:ty),*) => {$(
        impl Field for $type {
            type Real = Self;
            type Double = f64;

            fn from_parts(real: Self, _: Self) -> Self {
                real
            }

            fn magnitude(self) -> Self {
                self.abs()
            }

            fn real(self) -> Self {
                self
            }

            fn imaginary(self) -> Option<Self> {
                None
            }

            fn near_reciprocal(self) -> Self {
                let rough = self.rough_reciprocal();
                let error = (-self).fma(rough, 1.0);
                rough.fma(if Self::TRAILING_BITS == 0 { error } else { error.fma(error, error) }, rough)
            }
        }

        impl Real for $type {
            const EPSILON: Self = Self::EPSILON;
            const LEAST_NORMAL: Self = Self::MIN_POSITIVE;

            fn nearest(value: f64) -> Self {
                value as Self
            }
        }
    )*};
}

reals!(f32, f64);
