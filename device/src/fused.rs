//! A user's function, inside the library's elementwise kernel or its reduction.

use ferrokern_kernels::elementwise::MapParams;
use ferrokern_kernels::reduce::{Reduce, ReduceParams, Reduction};

use crate::math::Number;
use crate::{Exported, Kernel};

/// The most arrays that a function reads.
pub const MOST_INPUTS: usize = 4;

/// A `map` of [`fuse!`](crate::fuse), which reads `INPUTS` arrays.
///
/// # Safety
/// Only that macro may implement it.
pub unsafe trait MapFunction<const INPUTS: usize>:
    Copy
    + Exported<Kernel: Kernel<Params = MapParams<MOST_INPUTS, { MOST_INPUTS + 1 }, Self>>>
    + 'static
{
    /// The type of the inputs' elements.
    type Input: Number;
    /// The type of the results.
    type Output: Number;
}

/// A reduction of [`fuse!`](crate::fuse), which reads `INPUTS` arrays.
///
/// # Safety
/// Only that macro may implement it.
pub unsafe trait ReduceFunction<const INPUTS: usize>:
    Copy
    + Exported<Kernel: Kernel<Params = ReduceParams<MOST_INPUTS, { MOST_INPUTS + 1 }, Self>>>
    + 'static
{
    /// The type of the inputs' elements.
    type Input: Number;
    /// The type of the results.
    type Output: Number;
}

/// The type that a reduction's kernel writes, for values of `Value`.
pub trait ResultOf<Value> {
    /// That type.
    type Type;
}

impl<T, R: Reduction<V>, L, V, const N: usize, const ARRAYS: usize> ResultOf<V>
    for Reduce<T, R, L, N, ARRAYS>
{
    type Type = R::Output;
}

/// The kernel for a function `F` of `T`, by the word that declares it.
#[expect(non_camel_case_types, missing_docs)]
pub mod kernels {
    use ferrokern_kernels::elementwise::Map;
    use ferrokern_kernels::operator::{Add, Max, Min, Mul};
    use ferrokern_kernels::reduce::{ArgMax, ArgMin, Fold, Mapped, Mean, Reduce, ScaledNorm};

    use super::MOST_INPUTS;

    type Fused<T, F, R> = Reduce<T, R, Mapped<F>, MOST_INPUTS, { MOST_INPUTS + 1 }>;

    pub type map<T, F> = Map<T, F, MOST_INPUTS, { MOST_INPUTS + 1 }, F>;
    pub type sum<T, F> = Fused<T, F, Fold<Add>>;
    pub type product<T, F> = Fused<T, F, Fold<Mul>>;
    pub type min<T, F> = Fused<T, F, Fold<Min>>;
    pub type max<T, F> = Fused<T, F, Fold<Max>>;
    pub type argmin<T, F> = Fused<T, F, ArgMin>;
    pub type argmax<T, F> = Fused<T, F, ArgMax>;
    pub type mean<T, F> = Fused<T, F, Mean>;
    pub type norm<T, F> = Fused<T, F, ScaledNorm>;
}

/// Declares functions of the elements of one to four arrays, each of which then takes one pass over memory.
///
/// ```
/// use ferrokern_device::math::tanh;
///
/// ferrokern_device::fuse! {
///     /// tanh(x² + shift)·x
///     pub map Gate(x: f32; shift: f32) -> f32 { tanh(x * x + shift) * x }
///
///     /// The squared distance between x and y.
///     pub sum Distance(x: f32, y: f32) -> f32 { (x - y) * (x - y) }
/// }
/// ```
///
/// The first word says what becomes of the values. `map` writes each. `sum`, `product`, `min`, `max`, `argmin`,
/// `argmax`, `mean` and, for floats, `norm` reduce them as `ferrokern::Reduce` would.
///
/// The inputs have one [type](crate::math::Number), and the value may have another. Scalars follow a semicolon, and
/// become the fields of a struct with the function's name: `Gate { shift: 1.0 }`, or `Distance {}`.
///
/// ```compile_fail,E0528
/// ferrokern_device::fuse! {
///     map Five(a: f32, b: f32, c: f32, d: f32, e: f32) -> f32 { a + b + c + d + e }
/// }
/// ```
#[macro_export]
macro_rules! fuse {
    ($(
        $(#[$attribute:meta])*
        $visibility:vis $kind:ident $name:ident(
            $first:ident: $input:ty $(, $other:ident: $same:ty)* $(; $($scalar:ident: $type:ty),+)?
        ) -> $value:ty $body:block
    )+) => {$(
        $(#[$attribute])*
        #[derive(Clone, Copy, Debug)]
        #[repr(C)]
        $visibility struct $name {
            $($(#[allow(missing_docs)] pub $scalar: $type,)+)?
        }

        impl $crate::internals::Function<$input, { $crate::internals::MOST_INPUTS }, $name> for $name {
            const OP: $crate::internals::MapOp = $crate::internals::MapOp::Fused;
            const INPUTS: usize = [stringify!($first) $(, stringify!($other))*].len();
            type Output = $value;

            fn apply(elements: [$input; $crate::internals::MOST_INPUTS], scalars: &Self) -> $value {
                let [$first, $($other,)* ..] = elements;
                $(let $other: $same = $other;)*
                let Self { $($($scalar),+)? } = *scalars;
                // Anything else might point into the host's memory.
                $($(let $scalar = $crate::internals::number($scalar);)+)?
                $body
            }
        }

        $crate::export_as!(
            $name,
            $name,
            $crate::internals::kernels::$kind<$input, $name>,
            stringify!($kind $input $($other)* $($($scalar $type)+)? $value $body)
        );

        $crate::fuse!(@$kind $name, { [stringify!($first) $(, stringify!($other))*].len() }, $input, $value);
    )+};
    (@map $name:ident, $inputs:block, $input:ty, $value:ty) => {
        // SAFETY: these are the kernel's types.
        unsafe impl $crate::MapFunction<$inputs> for $name {
            type Input = $input;
            type Output = $value;
        }
    };
    (@$kind:ident $name:ident, $inputs:block, $input:ty, $value:ty) => {
        // SAFETY: these are the kernel's types.
        unsafe impl $crate::ReduceFunction<$inputs> for $name {
            type Input = $input;
            type Output = <<Self as $crate::Exported>::Kernel as $crate::internals::ResultOf<$value>>::Type;
        }
    };
}

/// Returns `value`, and so has the compiler check its type.
pub fn number<T: Number>(value: T) -> T {
    value
}
