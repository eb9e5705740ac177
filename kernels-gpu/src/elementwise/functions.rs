//! What each elementwise operation computes. The 16-bit floats work in `f32`, and round once.

use core::marker::PhantomData;

use crate::cast::Cast;
use crate::operator::Operator;
use crate::scalar::{Number, Real, Scalar, Widen};

/// What a [`Map`](super::Map) does with the elements that meet at one index.
pub trait Function<T> {
    /// The name by which the host asks for it.
    const NAME: &'static str;
    /// How many inputs it reads: 1 or 2.
    const INPUTS: usize;
    /// The type of the result.
    type Output: Scalar;

    /// The result for an element of each input, and the launch's coefficients.
    fn apply(elements: [T; 2], coefficients: [T; 2]) -> Self::Output;
}

/// A function of one number.
pub trait UnaryOperator<T> {
    /// The name by which the host asks for it.
    const NAME: &'static str;

    /// The result for `x`.
    fn apply(x: T) -> T;
}

/// −x.
pub struct Neg;

impl<T: Number> UnaryOperator<T> for Neg {
    const NAME: &'static str = "neg";

    fn apply(x: T) -> T {
        x.negated()
    }
}

/// |x|.
pub struct Abs;

impl<T: Number> UnaryOperator<T> for Abs {
    const NAME: &'static str = "abs";

    fn apply(x: T) -> T {
        x.absolute()
    }
}

/// √x.
pub struct Sqrt;

impl<T: Real> UnaryOperator<T> for Sqrt {
    const NAME: &'static str = "sqrt";

    fn apply(x: T) -> T {
        x.sqrt()
    }
}

/// eˣ.
pub struct Exp;

impl<T: Real> UnaryOperator<T> for Exp {
    const NAME: &'static str = "exp";

    fn apply(x: T) -> T {
        x.exp()
    }
}

/// ln x.
pub struct Log;

impl<T: Real> UnaryOperator<T> for Log {
    const NAME: &'static str = "log";

    fn apply(x: T) -> T {
        x.ln()
    }
}

/// tanh x.
pub struct Tanh;

impl<T: Real> UnaryOperator<T> for Tanh {
    const NAME: &'static str = "tanh";

    fn apply(x: T) -> T {
        x.tanh()
    }
}

/// A [`UnaryOperator`] on each element.
pub struct Unary<Op>(PhantomData<Op>);

impl<T: Widen, Op: UnaryOperator<T::Sum>> Function<T> for Unary<Op> {
    const NAME: &'static str = Op::NAME;
    const INPUTS: usize = 1;
    type Output = T;

    fn apply([x, _]: [T; 2], _: [T; 2]) -> T {
        T::narrow(Op::apply(x.widen()))
    }
}

/// An [`Operator`] on each pair of elements.
pub struct Binary<Op>(PhantomData<Op>);

impl<T: Widen, Op: Operator<T::Sum>> Function<T> for Binary<Op> {
    const NAME: &'static str = Op::NAME;
    const INPUTS: usize = 2;
    type Output = T;

    fn apply([a, b]: [T; 2], _: [T; 2]) -> T {
        T::narrow(Op::apply(a.widen(), b.widen()))
    }
}

/// a·x + b·y. Nothing is fused, so that it gives the bits of the same expression in NumPy.
pub struct Axpby;

impl<T: Widen> Function<T> for Axpby {
    const NAME: &'static str = "axpby";
    const INPUTS: usize = 2;
    type Output = T;

    fn apply([x, y]: [T; 2], [a, b]: [T; 2]) -> T {
        T::narrow(a.widen().times(x.widen()).plus(b.widen().times(y.widen())))
    }
}

/// Each element as a `U`.
pub struct CastTo<U>(PhantomData<U>);

impl<T: Cast, U: Cast> Function<T> for CastTo<U> {
    const NAME: &'static str = "cast";
    const INPUTS: usize = 1;
    type Output = U;

    fn apply([x, _]: [T; 2], _: [T; 2]) -> U {
        x.cast()
    }
}

/// Each element as it is: a copy or a fill.
pub struct Identity;

impl<T: Scalar> Function<T> for Identity {
    const NAME: &'static str = "copy";
    const INPUTS: usize = 1;
    type Output = T;

    fn apply([x, _]: [T; 2], _: [T; 2]) -> T {
        x
    }
}
