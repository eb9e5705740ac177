//! Operations on two numbers, with NumPy's meaning. Reductions and elementwise kernels share them.

pub use crate::operations::tags::{Add, Div, Max, Min, Mul, Sub};
use crate::scalar::{Number, Ordered};

/// A function of two values of `T`.
pub trait Operator<T> {
    /// The result for `a` and `b`.
    fn apply(a: T, b: T) -> T;
}

/// An associative operator, which can reduce.
pub trait Monoid<T>: Operator<T> {
    /// The value that changes nothing.
    const IDENTITY: T;
}

impl<T: Number> Operator<T> for Add {
    fn apply(a: T, b: T) -> T {
        a.plus(b)
    }
}

impl<T: Number> Monoid<T> for Add {
    const IDENTITY: T = T::ZERO;
}

impl<T: Number> Operator<T> for Sub {
    fn apply(a: T, b: T) -> T {
        a.minus(b)
    }
}

impl<T: Number> Operator<T> for Mul {
    fn apply(a: T, b: T) -> T {
        a.times(b)
    }
}

impl<T: Number> Monoid<T> for Mul {
    const IDENTITY: T = T::ONE;
}

impl<T: Number> Operator<T> for Div {
    fn apply(a: T, b: T) -> T {
        a.over(b)
    }
}

impl<T: Ordered> Operator<T> for Min {
    fn apply(a: T, b: T) -> T {
        a.least(b)
    }
}

impl<T: Ordered> Monoid<T> for Min {
    const IDENTITY: T = T::HIGHEST;
}

impl<T: Ordered> Operator<T> for Max {
    fn apply(a: T, b: T) -> T {
        a.greatest(b)
    }
}

impl<T: Ordered> Monoid<T> for Max {
    const IDENTITY: T = T::LOWEST;
}
