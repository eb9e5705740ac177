//! Operations on two numbers, with NumPy's meaning. Reductions and elementwise kernels share them.

use crate::scalar::Number;

/// A function of two values of `T`.
pub trait Operator<T> {
    /// The name by which the host asks for it.
    const NAME: &'static str;

    /// The result for `a` and `b`.
    fn apply(a: T, b: T) -> T;
}

/// An associative operator, which can reduce.
pub trait Monoid<T>: Operator<T> {
    /// The value that changes nothing.
    const IDENTITY: T;
}

/// a + b.
pub struct Add;

impl<T: Number> Operator<T> for Add {
    const NAME: &'static str = "add";

    fn apply(a: T, b: T) -> T {
        a.plus(b)
    }
}

impl<T: Number> Monoid<T> for Add {
    const IDENTITY: T = T::ZERO;
}

/// a − b.
pub struct Sub;

impl<T: Number> Operator<T> for Sub {
    const NAME: &'static str = "sub";

    fn apply(a: T, b: T) -> T {
        a.minus(b)
    }
}

/// a × b.
pub struct Mul;

impl<T: Number> Operator<T> for Mul {
    const NAME: &'static str = "mul";

    fn apply(a: T, b: T) -> T {
        a.times(b)
    }
}

impl<T: Number> Monoid<T> for Mul {
    const IDENTITY: T = T::ONE;
}

/// a ÷ b.
pub struct Div;

impl<T: Number> Operator<T> for Div {
    const NAME: &'static str = "div";

    fn apply(a: T, b: T) -> T {
        a.over(b)
    }
}

/// The lesser, or NaN if either is NaN.
pub struct Min;

impl<T: Number> Operator<T> for Min {
    const NAME: &'static str = "minimum";

    fn apply(a: T, b: T) -> T {
        a.least(b)
    }
}

impl<T: Number> Monoid<T> for Min {
    const IDENTITY: T = T::HIGHEST;
}

/// The greater, or NaN if either is NaN.
pub struct Max;

impl<T: Number> Operator<T> for Max {
    const NAME: &'static str = "maximum";

    fn apply(a: T, b: T) -> T {
        a.greatest(b)
    }
}

impl<T: Number> Monoid<T> for Max {
    const IDENTITY: T = T::LOWEST;
}
