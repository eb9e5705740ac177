//! Element types and their arithmetic.

use core::fmt::{self, Display};
use core::ops::{Div, Neg};

use half::{bf16, f16};

use crate::arch::{FloatInstructions, HalfInstructions};
pub use crate::run::{Pair, Run, Single, Vector};

/// An element type, as a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[expect(missing_docs, reason = "named after the types")]
pub enum Dtype {
    F16,
    Bf16,
    F32,
    F64,
    I8,
    U8,
    I32,
    I64,
}

impl Dtype {
    /// [`Scalar::to_raw`] of one.
    pub const fn raw_one(self) -> u64 {
        match self {
            Self::F16 => f16::ONE.to_bits() as u64,
            Self::Bf16 => bf16::ONE.to_bits() as u64,
            Self::F32 => 1f32.to_bits() as u64,
            Self::F64 => 1f64.to_bits(),
            Self::I8 | Self::U8 | Self::I32 | Self::I64 => 1,
        }
    }

    /// Bytes in an element.
    pub const fn size(self) -> usize {
        match self {
            Self::I8 | Self::U8 => 1,
            Self::F16 | Self::Bf16 => 2,
            Self::F32 | Self::I32 => 4,
            Self::F64 | Self::I64 => 8,
        }
    }
}

impl Display for Dtype {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::F16 => "f16",
            Self::Bf16 => "bf16",
            Self::F32 => "f32",
            Self::F64 => "f64",
            Self::I8 => "i8",
            Self::U8 => "u8",
            Self::I32 => "i32",
            Self::I64 => "i64",
        })
    }
}

/// Bytes in the widest access that one thread can make.
pub const VECTOR_BYTES: usize = 16;

/// A type that arrays hold.
pub trait Scalar: Copy + PartialOrd + 'static {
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
    /// The value's bits, which is how a parameter struct holds a scalar of any type.
    fn to_raw(self) -> u64;
    /// The inverse of [`Self::to_raw`].
    fn from_raw(bits: u64) -> Self;
}

/// A type with arithmetic. Integers wrap, as in NumPy.
pub trait Number: Scalar {
    /// One.
    const ONE: Self;
    /// The least value: −∞ for floats.
    const LOWEST: Self;
    /// The greatest value: +∞ for floats.
    const HIGHEST: Self;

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
    /// The absolute value.
    fn absolute(self) -> Self;
    /// The lesser, or NaN if either is NaN. −0 is below +0.
    fn least(self, other: Self) -> Self;
    /// The greater, or NaN if either is NaN. −0 is below +0.
    fn greatest(self, other: Self) -> Self;
    /// `self * factor + addend`, rounded once.
    fn mul_add(self, factor: Self, addend: Self) -> Self;

    /// Whether the value is NaN.
    fn is_nan(self) -> bool {
        self.partial_cmp(&self).is_none()
    }
}

/// A floating-point type.
pub trait Real:
    Number + FloatInstructions + Div<Output = Self> + Neg<Output = Self> + Into<f64>
{
    /// The distance from 1 to the next value.
    const EPSILON: Self;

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

macro_rules! operands {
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

operands! {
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
            fn to_raw(self) -> u64 {
                <$bits>::from_ne_bytes(self.to_ne_bytes()).into()
            }

            #[inline]
            fn from_raw(bits: u64) -> Self {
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

macro_rules! numbers {
    ($($type:ty),* => $range:tt, $methods:tt) => {$(numbers!(@one $type, $range, $methods);)*};
    (@one $type:ty, [$lowest:ident, $highest:ident], {$($method:ident($($other:ident),*) = $function:expr;)*}) => {
        impl Number for $type {
            const ONE: Self = 1 as $type;
            const LOWEST: Self = Self::$lowest;
            const HIGHEST: Self = Self::$highest;

            $(#[inline]
            fn $method(self, $($other: Self),*) -> Self {
                $function(self, $($other),*)
            })*
        }
    };
}

numbers!(f32, f64 => [NEG_INFINITY, INFINITY], {
    plus(other) = core::ops::Add::add;
    minus(other) = core::ops::Sub::sub;
    times(other) = core::ops::Mul::mul;
    over(divisor) = Div::div;
    negated() = Neg::neg;
    absolute() = Self::abs;
    least(other) = Self::extreme::<false>;
    greatest(other) = Self::extreme::<true>;
    mul_add(factor, addend) = Self::fma;
});

numbers!(i32, i64 => [MIN, MAX], {
    plus(other) = Self::wrapping_add;
    minus(other) = Self::wrapping_sub;
    times(other) = Self::wrapping_mul;
    over(divisor) = |a: Self, b: Self| {
        let quotient = if b == 0 { return 0 } else { a.wrapping_div(b) };
        quotient - Self::from(quotient.times(b) != a && (a < 0) != (b < 0))
    };
    negated() = Self::wrapping_neg;
    absolute() = Self::wrapping_abs;
    least(other) = Ord::min;
    greatest(other) = Ord::max;
    mul_add(factor, addend) = |a: Self, b, c| a.times(b).plus(c);
});

impl Real for f32 {
    const EPSILON: Self = Self::EPSILON;

    fn nearest(value: f64) -> Self {
        value as Self
    }
}

impl Real for f64 {
    const EPSILON: Self = Self::EPSILON;

    fn nearest(value: f64) -> Self {
        value
    }
}
