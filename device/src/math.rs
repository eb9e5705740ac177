//! The arithmetic that `core` lacks. It is libdevice's on the GPU and `std`'s on the simulator, which may differ
//! in the last bits. The `libm` crate has more functions, and works on both.

use ferrokern_kernels::cast::Cast;
use ferrokern_kernels::elementwise::functions::UnaryOperator;
use ferrokern_kernels::operations::tags;
use ferrokern_kernels::scalar;
use half::{bf16, f16};

/// A type that a fused function takes or gives: `f16`, `bf16`, `f32`, `f64`, `i32` or `i64`.
pub trait Number: Cast + sealed::Number {}

/// `f32` or `f64`.
pub trait Float: Number + sealed::Float {}

macro_rules! numbers {
    ($($type:ty),*) => {$(
        impl sealed::Number for $type {}
        impl Number for $type {}
    )*};
}

numbers!(f16, bf16, f32, f64, i32, i64);

impl Float for f32 {}
impl Float for f64 {}

macro_rules! functions {
    ($($(#[$doc:meta])* $name:ident = $tag:ident;)*) => {
        mod sealed {
            pub trait Number {}

            pub trait Float: super::scalar::Number {
                $(fn $name(x: Self) -> Self;)*
            }
        }

        functions!(@for f32: $($name = $tag)*);
        functions!(@for f64: $($name = $tag)*);

        $($(#[$doc])*
        pub fn $name<T: Float>(x: T) -> T {
            <T as sealed::Float>::$name(x)
        })*
    };
    (@for $float:ty: $($name:ident = $tag:ident)*) => {
        impl sealed::Float for $float {
            $(#[inline]
            fn $name(x: Self) -> Self {
                tags::$tag::apply(x)
            })*
        }
    };
}

functions! {
    /// The square root, correctly rounded.
    sqrt = Sqrt;
    /// e to the power of x.
    exp = Exp;
    /// The natural logarithm.
    ln = Log;
    /// The hyperbolic tangent.
    tanh = Tanh;
    /// The sine of an angle in radians.
    sin = Sin;
    /// The cosine of an angle in radians.
    cos = Cos;
}

/// a·b + c, rounded once. Nothing else is ever fused.
pub fn mul_add<T: Float>(a: T, b: T, c: T) -> T {
    a.mul_add(b, c)
}

/// The value in another type, as an array's `cast` gives it. For `f16` and `bf16` it is one instruction, which
/// their own methods are not.
pub fn cast<U: Number>(x: impl Number) -> U {
    x.cast()
}
