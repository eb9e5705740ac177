//! The types that arrays hold.

use std::fmt::Debug;

use ferrokern_kernels::scalar::{Dtype, Scalar};

use half::{bf16, f16};

use crate::Multiply;

mod sealed {
    /// What the kernels need to know of a type.
    pub trait Sealed: bytemuck::Pod {
        const DTYPE: super::Dtype;
        const UNITY: Self;
        const MINUS_ONE: Self;

        /// The bits that stand for the value in a parameter struct.
        fn raw(self) -> u64;
    }
}

pub(crate) use sealed::Sealed;

/// A type that an array can hold: `f16`, `bf16`, `f32`, `f64`, `i8`, `u8`, `i32` or `i64`.
pub trait Element: Sealed + Copy + Default + Debug + PartialEq + Send + Sync + 'static {}

/// An element type with reductions and elementwise arithmetic: `f32`, `f64`, `i32` or `i64`.
pub trait Number: Element {}

/// A type for inverses and Kronecker products: `f32` or `f64`.
pub trait Float: Number + Multiply<Self, Sum = Self, Output = Self> {}

macro_rules! elements {
    ($($type:ty = $one:expr, $minus_one:expr $(=> $($class:ident),+)?;)*) => {$(
        impl Sealed for $type {
            const DTYPE: Dtype = <$type as Scalar>::DTYPE;
            const UNITY: Self = $one;
            const MINUS_ONE: Self = $minus_one;

            fn raw(self) -> u64 {
                self.to_raw()
            }
        }

        impl Element for $type {}
        $($(impl $class for $type {})+)?
    )*};
}

elements! {
    f16 = f16::ONE, f16::NEG_ONE;
    bf16 = bf16::ONE, bf16::NEG_ONE;
    f32 = 1.0, -1.0 => Number, Float;
    f64 = 1.0, -1.0 => Number, Float;
    i8 = 1, -1;
    u8 = 1, u8::MAX;
    i32 = 1, -1 => Number;
    i64 = 1, -1 => Number;
}
