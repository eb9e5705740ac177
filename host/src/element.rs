//! The types that arrays hold.

use std::fmt::Debug;

use ferrokern_kernels::complex;
use ferrokern_kernels::scalar::{Dtype, Raw, Scalar};
use half::{bf16, f16};
use num_complex::Complex;

use crate::{Multiplicand, Multiply, Stores};

mod sealed {
    /// What the kernels need to know of a type.
    pub trait Sealed: bytemuck::Pod {
        #[doc(hidden)]
        const DTYPE: super::Dtype;
        #[doc(hidden)]
        const UNITY: Self;
        #[doc(hidden)]
        const MINUS_ONE: Self;
        #[doc(hidden)]
        const TWO: Self;

        /// The bits that stand for the value in a parameter struct.
        #[doc(hidden)]
        fn raw(self) -> super::Raw;
    }
}

pub(crate) use sealed::Sealed;

/// A type that an array can hold: `f16`, `bf16`, `f32`, `f64`, `i8`, `u8`, `i32`, `i64`, or a [`Complex`] of `f32` or `f64`.
pub trait Element: Sealed + Copy + Default + Debug + PartialEq + Send + Sync + 'static {}

/// A real element type with reductions and elementwise arithmetic: all but `i8` and `u8`.
pub trait Number: Element {
    /// The type of its sums and products: itself for a float, and `i64` for an integer.
    type Total: Number;
    /// The type of its means and norms: itself for a float, and `f64` for an integer.
    type Measure: Number;
}

/// A [`Number`], or a complex type. What needs an order is refused for the latter.
pub trait Arithmetic: Element {
    /// The type of its sums and products.
    type Total: Arithmetic;
    /// The type of its means.
    type Mean: Arithmetic;
    /// The type of its norms, which is real.
    type Norm: Number;
}

impl<T: Number> Arithmetic for T {
    type Total = T::Total;
    type Mean = T::Measure;
    type Norm = T::Measure;
}

/// Any real float: a [`Float`], `f16` or `bf16`.
pub trait AnyFloat: Number<Total = Self, Measure = Self> + Multiply<Self, Output = Self> {}

impl<T: Float> AnyFloat for T {}
impl AnyFloat for f16 {}
impl AnyFloat for bf16 {}

/// A real [`Field`]: `f32` or `f64`.
pub trait Float:
    Number<Total = Self, Measure = Self> + Multiply<Self, Sum = Self, Output = Self>
{
}

impl Float for f32 {}
impl Float for f64 {}

/// A type for inverses, decompositions and Kronecker products: a [`Float`], or a [`Complex`] of one.
pub trait Field:
    Arithmetic<Total = Self, Mean = Self, Norm = <Self as Field>::Real>
    + Multiplicand<Self, Scale = Self, Product = Self>
    + Stores<Self>
{
    /// The type of its parts, and so of eigenvalues, singular values and logarithms.
    type Real: Float;
}

impl<T: Float> Field for T {
    type Real = T;
}

macro_rules! elements {
    ($($type:ty = $one:expr, $minus_one:expr, $two:expr $(=> $total:ty, $measure:ty)?;)*) => {$(
        impl Sealed for $type {
            const DTYPE: Dtype = <$type as Scalar>::DTYPE;
            const UNITY: Self = $one;
            const MINUS_ONE: Self = $minus_one;
            const TWO: Self = $two;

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
    f16 = f16::ONE, f16::NEG_ONE, f16::from_f32_const(2.0) => Self, Self;
    bf16 = bf16::ONE, bf16::NEG_ONE, bf16::from_f32_const(2.0) => Self, Self;
    f32 = 1.0, -1.0, 2.0 => Self, Self;
    f64 = 1.0, -1.0, 2.0 => Self, Self;
    i8 = 1, -1, 2;
    u8 = 1, u8::MAX, 2;
    i32 = 1, -1, 2 => i64, f64;
    i64 = 1, -1, 2 => i64, f64;
}

macro_rules! complexes {
    ($($real:ty),*) => {$(
        impl Sealed for Complex<$real> {
            const DTYPE: Dtype = complex::Complex::<$real>::DTYPE;
            const UNITY: Self = Self::new(1.0, 0.0);
            const MINUS_ONE: Self = Self::new(-1.0, 0.0);
            const TWO: Self = Self::new(2.0, 0.0);

            fn raw(self) -> Raw {
                complex::Complex::new(self.re, self.im).to_raw()
            }
        }

        impl Element for Complex<$real> {}

        impl Arithmetic for Complex<$real> {
            type Total = Self;
            type Mean = Self;
            type Norm = $real;
        }

        impl Field for Complex<$real> {
            type Real = $real;
        }
    )*};
}

complexes!(f32, f64);
