//! Conversions between element types, each rounded once.

use half::{bf16, f16};

use crate::arch::HalfInstructions;
use crate::scalar::Scalar;

/// A type that converts to and from the others.
///
/// A float takes the nearest value, ties to even. An integer wraps another integer, and truncates a
/// float: beyond its range it saturates, and NaN becomes zero.
pub trait Cast: Scalar {
    /// This value as a `U`.
    fn cast<U: Cast>(self) -> U;
    /// Converts an `f32`.
    fn of_single(value: f32) -> Self;
    /// Converts an `f64`.
    fn of_double(value: f64) -> Self;
    /// Converts an `i64`.
    fn of_integer(value: i64) -> Self;

    /// Converts a complex number. A real type is NaN or zero, since no cast may drop the imaginary part.
    fn of_parts(_re: f64, _im: f64) -> Self {
        Self::of_double(f64::NAN)
    }
}

macro_rules! primitives {
    ($($type:ty: $through:ident),*) => {$(
        impl Cast for $type {
            #[inline]
            fn cast<U: Cast>(self) -> U {
                U::$through(self.into())
            }

            #[inline]
            fn of_single(value: f32) -> Self {
                value as Self
            }

            #[inline]
            fn of_double(value: f64) -> Self {
                value as Self
            }

            #[inline]
            fn of_integer(value: i64) -> Self {
                value as Self
            }
        }
    )*};
}

primitives!(f32: of_single, f64: of_double, i32: of_integer, i64: of_integer);

macro_rules! halves {
    ($($type:ty),*) => {$(
        impl Cast for $type {
            #[inline]
            fn cast<U: Cast>(self) -> U {
                U::of_single(self.to_single())
            }

            #[inline]
            fn of_single(value: f32) -> Self {
                Self::from_single(value)
            }

            fn of_double(value: f64) -> Self {
                Self::from_single(rounded_to_odd(value))
            }

            fn of_integer(value: i64) -> Self {
                // Eleven bits may not fit an f64. Whether any is set is all that matters of them.
                let sticky = (value & !0x7ff) | i64::from(value & 0x7ff != 0) << 11;
                Self::of_double(if value.unsigned_abs() >> 53 == 0 { value } else { sticky } as f64)
            }
        }
    )*};
}

halves!(f16, bf16);

/// The way from `f64` to a 16-bit type leads through `f32`, and so rounds twice. Rounding to odd the
/// first time keeps a near tie apart from a true one.
pub fn rounded_to_odd(value: f64) -> f32 {
    let single = value as f32;
    if !single.is_finite() || f64::from(single) == value {
        return single;
    }
    let truncated = single.to_bits() - u32::from(f64::from(single).abs() > value.abs());
    f32::from_bits(truncated | 1)
}
