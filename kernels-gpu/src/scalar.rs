//! Element types and their arithmetic.

use core::fmt::{self, Display};
use core::ops::{Deref, DerefMut, Div, Neg};

use crate::arch::FloatInstructions;

/// An element type, as a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[expect(missing_docs, reason = "named after the types")]
pub enum Dtype {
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
            Self::F32 => 1f32.to_bits() as u64,
            Self::F64 => 1f64.to_bits(),
            Self::I8 | Self::U8 | Self::I32 | Self::I64 => 1,
        }
    }

    /// Bytes in an element.
    pub const fn size(self) -> usize {
        match self {
            Self::I8 | Self::U8 => 1,
            Self::F32 | Self::I32 => 4,
            Self::F64 | Self::I64 => 8,
        }
    }
}

impl Display for Dtype {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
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

    /// The value in every lane.
    fn splat(self) -> Vector<Self>;
    /// The value's bits, which is how a parameter struct holds a scalar of any type.
    fn to_raw(self) -> u64;
    /// The inverse of [`Self::to_raw`].
    fn from_raw(bits: u64) -> Self;
}

/// The elements that one access moves.
#[derive(Clone, Copy)]
#[repr(C, align(16))]
pub struct Vector<T: Scalar>(T::Lanes);

impl<T: Scalar> Vector<T> {
    /// The vector with `element(lane)` in each lane.
    pub fn from_fn(element: impl Fn(usize) -> T) -> Self {
        let mut vector = T::ZERO.splat();
        for lane in 0..T::LANES {
            vector[lane] = element(lane);
        }
        vector
    }
}

impl<T: Scalar> Deref for Vector<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        self.0.as_ref()
    }
}

impl<T: Scalar> DerefMut for Vector<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        self.0.as_mut()
    }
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
    /// `self * factor + addend`, rounded once.
    fn times_plus(self, factor: Self, addend: Self) -> Self;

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

    /// Whether the value is neither infinite nor NaN.
    fn is_finite(self) -> bool {
        self.magnitude() < Self::HIGHEST
    }
}

macro_rules! scalars {
    ($($type:ty: $dtype:ident, $bits:ty;)*) => {$(
        impl Scalar for $type {
            const DTYPE: Dtype = Dtype::$dtype;
            const ZERO: Self = 0 as $type;
            type Lanes = [Self; VECTOR_BYTES / size_of::<$type>()];

            #[inline]
            fn splat(self) -> Vector<Self> {
                Vector([self; _])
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
    f32: F32, u32;
    f64: F64, u64;
    i8: I8, u8;
    u8: U8, u8;
    i32: I32, u32;
    i64: I64, u64;
}

macro_rules! numbers {
    ($($type:ty),* => $lowest:ident..$highest:ident, $plus:expr, $minus:expr, $times:expr, $fused:expr) => {$(
        impl Number for $type {
            const ONE: Self = 1 as $type;
            const LOWEST: Self = Self::$lowest;
            const HIGHEST: Self = Self::$highest;

            #[inline]
            fn plus(self, other: Self) -> Self {
                $plus(self, other)
            }

            #[inline]
            fn minus(self, other: Self) -> Self {
                $minus(self, other)
            }

            #[inline]
            fn times(self, other: Self) -> Self {
                $times(self, other)
            }

            #[inline]
            fn times_plus(self, factor: Self, addend: Self) -> Self {
                $fused(self, factor, addend)
            }
        }
    )*};
}

numbers!(f32, f64 => NEG_INFINITY..INFINITY,
    core::ops::Add::add, core::ops::Sub::sub, core::ops::Mul::mul, Self::fma);
numbers!(i32, i64 => MIN..MAX,
    Self::wrapping_add, Self::wrapping_sub, Self::wrapping_mul, |a: Self, b, c| a.times(b).plus(c));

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
