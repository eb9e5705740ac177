//! Operations on two numbers, with NumPy's meaning. Reductions and elementwise kernels share them.

use crate::scalar::{Number, Real, Scalar};

/// An operator, as a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "named after the types")]
pub enum OperatorName {
    Add,
    Sub,
    Mul,
    Div,
    Min,
    Max,
    First,
}

/// A function of two values of `T`.
pub trait Operator<T> {
    /// Its name at run time.
    const NAME: OperatorName;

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
    const NAME: OperatorName = OperatorName::Add;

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
    const NAME: OperatorName = OperatorName::Sub;

    fn apply(a: T, b: T) -> T {
        a.minus(b)
    }
}

/// a × b.
pub struct Mul;

impl<T: Number> Operator<T> for Mul {
    const NAME: OperatorName = OperatorName::Mul;

    fn apply(a: T, b: T) -> T {
        a.times(b)
    }
}

impl<T: Number> Monoid<T> for Mul {
    const IDENTITY: T = T::ONE;
}

/// a ÷ b.
pub struct Div;

impl<T: Real> Operator<T> for Div {
    const NAME: OperatorName = OperatorName::Div;

    fn apply(a: T, b: T) -> T {
        a / b
    }
}

/// The lesser, or NaN if either is NaN.
pub struct Min;

impl<T: Number> Operator<T> for Min {
    const NAME: OperatorName = OperatorName::Min;

    fn apply(a: T, b: T) -> T {
        if a < b || a.is_nan() { a } else { b }
    }
}

impl<T: Number> Monoid<T> for Min {
    const IDENTITY: T = T::HIGHEST;
}

/// The greater, or NaN if either is NaN.
pub struct Max;

impl<T: Number> Operator<T> for Max {
    const NAME: OperatorName = OperatorName::Max;

    fn apply(a: T, b: T) -> T {
        if a > b || a.is_nan() { a } else { b }
    }
}

impl<T: Number> Monoid<T> for Max {
    const IDENTITY: T = T::LOWEST;
}

/// a, whatever b is: a copy.
pub struct First;

impl<T: Scalar> Operator<T> for First {
    const NAME: OperatorName = OperatorName::First;

    fn apply(a: T, _: T) -> T {
        a
    }
}
