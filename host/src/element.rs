//! The types that arrays hold.

use std::fmt::Debug;

use ferrokern_kernels::scalar::{Dtype, Raw, Scalar};
use half::{bf16, f16};

use crate::Multiply;

mod sealed {
    /// What the kernels need to know of a type.
    pub trait Sealed: bytemuck::Pod {
        #[doc(hidden)]
        const DTYPE: super::Dtype;
        #[doc(hidden)]
        const UNITY: Self;
        #[doc(hidden)]
        const MINUS_ONE: Self;

        /// The bits that stand for the value in a parameter struct.
        #[doc(hidden)]
        fn raw(self) -> super::Raw;
    }
}

pub(crate) use sealed::Sealed;

/// A type that an array can hold: `f16`, `bf16`, `f32`, `f64`, `i8`, `u8`, `i32` or `i64`.
pub trait Element: Sealed + Copy + Default + Debug + PartialEq + Send + Sync + 'static {}

/// An element type with reductions and elementwise arithmetic: all but `i8` and `u8`.
pub trait Number: Element {
    /// The type of its sums and products: itself for a float, and `i64` for an integer.
    type Total: Number;
    /// The type of its means and norms: itself for a float, and `f64` for an integer.
    type Measure: Number;
}

/// A type for inverses and Kronecker products: `f32` or `f64`.
pub trait Float:
    Number<Total = Self, Measure = Self> + Multiply<Self, Sum = Self, Output = Self>
{
}

impl Float for f32 {}
impl Float for f64 {}

macro_rules! elements {
    ($($type:ty = $one:expr, $minus_one:expr $(=> $total:ty, $measure:ty)?;)*) => {$(
        impl Sealed for $type {
            const DTYPE: Dtype = <$type as Scalar>::DTYPE;
            const UNITY: Self = $one;
            const MINUS_ONE: Self = $minus_one;

            fn raw(self) -> Raw {
                self.to_raw()
            }
        }

        impl Element for $type {}

        $(impl Number for $type {
            type Total = $total;
            type Measure = $measure;
        })?
    )*};
}

elements! {
    f16 = f16::ONE, f16::NEG_ONE => Self, Self;
    bf16 = bf16::ONE, bf16::NEG_ONE => Self, Self;
    f32 = 1.0, -1.0 => Self, Self;
    f64 = 1.0, -1.0 => Self, Self;
    i8 = 1, -1;
    u8 = 1, u8::MAX;
    i32 = 1, -1 => i64, f64;
    i64 = 1, -1 => i64, f64;
}
