//! The table of elementwise functions and reductions.
//!
//! A row gives the kernels, the Rust method, the command, the C constant and the Python function.

use crate::scalar::{Dtype, Scalar};

/// Calls the macro `then` with the table, and with any further tokens. A row has the type's name and
/// C's code, which never changes, and then:
///
/// - `name`, for the kernels and the command;
/// - `method`, for Rust and, in capitals, for C;
/// - `numpy`, for Python;
/// - `types`, which have kernels.
#[macro_export]
macro_rules! operations {
    ($then:ident $($rest:tt)*) => {
        $then! {
            unary {
                /// The negative. The least integer stays as it is.
                Neg = 0, name neg, method neg, numpy negative, types [f64, f32, f16, bf16, i32, i64, c64, c128];
                /// The absolute value. The least integer stays as it is.
                Abs = 1, name abs, method abs, numpy abs, types [f64, f32, f16, bf16, i32, i64, c64, c128];
                /// The square root of floats, correctly rounded.
                Sqrt = 2, name sqrt, method sqrt, numpy sqrt, types [f64, f32, f16, bf16];
                /// The exponential of floats and complex numbers.
                Exp = 3, name exp, method exp, numpy exp, types [f64, f32, f16, bf16, c64, c128];
                /// The natural logarithm of floats.
                Log = 4, name log, method log, numpy log, types [f64, f32, f16, bf16];
                /// The hyperbolic tangent of floats.
                Tanh = 5, name tanh, method tanh, numpy tanh, types [f64, f32, f16, bf16];
                /// The sine of floats, in radians.
                Sin = 6, name sin, method sin, numpy sin, types [f64, f32, f16, bf16];
                /// The cosine of floats, in radians.
                Cos = 7, name cos, method cos, numpy cos, types [f64, f32, f16, bf16];
                /// The complex conjugate. A real number stays as it is.
                Conj = 8, name conj, method conj, numpy conj, types [c64, c128];
            }
            binary {
                /// a + b.
                Add = 0, name add, method add, numpy add, types [f64, f32, f16, bf16, i32, i64, c64, c128];
                /// a - b.
                Sub = 1, name sub, method sub, numpy subtract, types [f64, f32, f16, bf16, i32, i64, c64, c128];
                /// a * b.
                Mul = 2, name mul, method mul, numpy multiply, types [f64, f32, f16, bf16, i32, i64, c64, c128];
                /// a / b. Integers round down and give 0 for b = 0, like NumPy's `floor_divide`.
                Div = 3, name div, method div, numpy divide, types [f64, f32, f16, bf16, i32, i64, c64, c128];
                /// The lesser, or NaN if either is NaN. -0 is below +0.
                Min = 4, name min, method minimum, numpy minimum, types [f64, f32, f16, bf16, i32, i64];
                /// The greater, or NaN if either is NaN. -0 is below +0.
                Max = 5, name max, method maximum, numpy maximum, types [f64, f32, f16, bf16, i32, i64];
            }
            reductions {
                /// The sum.
                Sum = 0, name sum, method sum, numpy sum, types [f64, f32, f16, bf16, i32, i64, c64, c128];
                /// The product.
                Product = 1, name product, method product, numpy prod, types [f64, f32, f16, bf16, i32, i64, c64, c128];
                /// The least element.
                Min = 2, name min, method min, numpy min, types [f64, f32, f16, bf16, i32, i64];
                /// The greatest element.
                Max = 3, name max, method max, numpy max, types [f64, f32, f16, bf16, i32, i64];
                /// The index of the first least element.
                ArgMin = 4, name argmin, method argmin, numpy argmin, types [f64, f32, f16, bf16, i32, i64];
                /// The index of the first greatest element.
                ArgMax = 5, name argmax, method argmax, numpy argmax, types [f64, f32, f16, bf16, i32, i64];
                /// The mean.
                Mean = 6, name mean, method mean, numpy mean, types [f64, f32, f16, bf16, i32, i64, c64, c128];
                /// The 2-norm.
                Norm = 7, name norm, method norm, numpy norm, types [f64, f32, f16, bf16, i32, i64, c64, c128];
            }
            $($rest)*
        }
    };
}

/// A row of the table, at run time. See [`operations!`](crate::operations!) for the fields.
#[derive(Clone, Copy, Debug)]
#[expect(missing_docs)]
pub struct Entry {
    pub code: i32,
    pub name: &'static str,
    pub method: &'static str,
    pub numpy: &'static str,
    pub types: &'static [Dtype],
    pub doc: &'static str,
}

/// A section of the table.
pub trait Section: Copy + 'static {
    /// Its operations.
    const ALL: &'static [Self];

    /// The row of this one.
    fn entry(self) -> &'static Entry;

    /// The operation whose row `fits`.
    fn find(fits: impl Fn(&Entry) -> bool) -> Option<Self> {
        Self::ALL.iter().copied().find(|operation| fits(operation.entry()))
    }
}

macro_rules! sections {
    (unary $unary:tt binary $binary:tt reductions $reductions:tt) => {
        sections!(#[doc = "A function of one number."] UnaryOp $unary);
        sections!(#[doc = "A function of two numbers."] BinaryOp $binary);
        sections!(#[doc = "A reduction."] ReduceOp $reductions);
    };
    (#[$about:meta] $section:ident {$(
        #[doc = $doc:literal]
        $variant:ident = $code:literal, name $name:ident, method $method:ident, numpy $numpy:ident,
        types [$($type:ident),+];
    )*}) => {
        #[$about]
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum $section {
            $(#[doc = $doc] $variant = $code,)*
        }

        impl Section for $section {
            const ALL: &'static [Self] = &[$(Self::$variant),*];

            fn entry(self) -> &'static Entry {
                use half::{bf16, f16};

                use crate::complex::{c64, c128};
                match self {
                    $(Self::$variant => &const { Entry {
                        code: $code,
                        name: stringify!($name),
                        method: stringify!($method),
                        numpy: stringify!($numpy),
                        types: &[$($type::DTYPE),+],
                        doc: $doc.trim_ascii(),
                    } },)*
                }
            }
        }
    };
}

operations!(sections);

/// A type that stands for an operation of the table, in a kernel's parameters.
pub trait Tag<Op> {
    /// That operation.
    const OP: Op;
}

macro_rules! tags {
    (unary $unary:tt binary $binary:tt reductions $reductions:tt) => {
        tags!(UnaryOp $unary);
        tags!(BinaryOp $binary);
    };
    ($section:ident {$(
        #[doc = $doc:literal]
        $variant:ident = $code:literal, name $name:ident, method $method:ident, numpy $numpy:ident,
        types $types:tt;
    )*}) => {$(
        #[doc = $doc]
        pub struct $variant;

        impl Tag<$section> for $variant {
            const OP: $section = $section::$variant;
        }
    )*};
}

/// The [`Tag`] of each function.
pub mod tags {
    use super::{BinaryOp, Tag, UnaryOp};

    operations!(tags);
}
