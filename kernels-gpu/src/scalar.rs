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

    /// The same number.
    fn from_real(value: Self::Real) -> Self;
    /// The distance from zero.
    fn magnitude(self) -> Self::Real;
    /// The real part.
    fn real(self) -> Self::Real;
    /// The imaginary part, if the field has one.
    fn imaginary(self) -> Option<Self::Real>;
    /// The complex conjugate.
    fn conjugate(self) -> Self;
    /// `1 / self` to about an ulp and with no branch, if both are normal.
    fn near_reciprocal(self) -> Self;

    /// NaN.
    fn nan() -> Self {
        Self::from_real(Real::nearest(f64::NAN))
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

    /// The nearest value of another type.
    fn convert<U: Real>(self) -> U {
        U::nearest(self.into())
    }

    /// Whether the value is neither infinite nor NaN.
    fn is_finite(self) -> bool {
        self.absolute() < Self::HIGHEST
    }

    /// Its IEEE 754 encoding.
    fn bits(self) -> u64 {
        self.to_raw().0[0]
    }

    /// The 32 bits that hold the sign, the exponent and the start of the fraction.
    fn leading_word(self) -> i32 {
        (self.bits() >> Self::TRAILING_BITS) as i32
    }
}

/// 2 to the power of `exponent`, which must be in the normal range.
pub const fn power_of_two(exponent: i64) -> f64 {
    f64::from_bits(((f64::MAX_EXP as i64 - 1 + exponent) as u64) << (f64::MANTISSA_DIGITS - 1))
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

            fn from_real(value: Self) -> Self {
                value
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

            fn conjugate(self) -> Self {
                self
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
