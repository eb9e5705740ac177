//! The types that arrays hold.

use std::fmt::Debug;

use ferrokern_kernels::scalar::{Dtype, Scalar};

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

/// A type that an array can hold: `f32`, `f64`, `i8`, `u8`, `i32` or `i64`.
pub trait Element: Sealed + Copy + Default + Debug + PartialEq + Send + Sync + 'static {}

/// An element type with reductions and elementwise arithmetic: `f32`, `f64`, `i32` or `i64`.
pub trait Number: Element {}

/// A type for inverses and Kronecker products: `f32` or `f64`.
pub trait Float: Number + Multiply<Self, Sum = Self, Output = Self> {}

macro_rules! elements {
    ($($type:ty $(: $($class:ident),+)?;)*) => {$(
        impl Sealed for $type {
            const DTYPE: Dtype = <$type as Scalar>::DTYPE;
            const UNITY: Self = 1 as $type;
            const MINUS_ONE: Self = -1i8 as $type;

            fn raw(self) -> u64 {
                self.to_raw()
            }
        }

        impl Element for $type {}
        $($(impl $class for $type {})+)?
    )*};
}

elements! {
    f32: Number, Float;
    f64: Number, Float;
    i8;
    u8;
    i32: Number;
    i64: Number;
}
