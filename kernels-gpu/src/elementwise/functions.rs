//! What each elementwise operation computes. The 16-bit floats work in `f32`, and round once.

use core::marker::PhantomData;

use crate::arch::{libdevice, opaque};
use crate::cast::Cast;
use crate::complex::Complex;
use crate::operations::{BinaryOp, Section, Tag, UnaryOp, tags};
use crate::operator::Operator;
use crate::scalar::{Dtype, Number, Ordered, Raw, Real, Scalar, Widen};

/// A [`Function`], as a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[expect(missing_docs, reason = "named after the functions")]
pub enum MapOp {
    Unary(UnaryOp),
    Binary(BinaryOp),
    Axpby,
    Cast,
    Copy,
    TimesI,
    /// A user's own.
    Fused,
}

impl MapOp {
    /// What messages call it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Unary(op) => op.entry().method,
            Self::Binary(op) => op.entry().method,
            Self::Axpby => "axpby",
            Self::Cast => "cast",
            Self::Copy | Self::TimesI => "copy",
            Self::Fused => "map",
        }
    }
}

/// What a [`Map`](super::Map) does with the elements that meet at one index.
pub trait Function<T, const N: usize = 2, Scalars = Coefficients> {
    /// How the host asks for it.
    const OP: MapOp;
    /// How many inputs it reads: at most `N`.
    const INPUTS: usize;
    /// The type of the result.
    type Output: Scalar;

    /// The result for an element of each input, and the launch's scalars.
    fn apply(elements: [T; N], scalars: &Scalars) -> Self::Output;
}

/// The scalars of Ferrokern's own functions.
pub type Coefficients = [Raw; 2];

/// A function of one number.
pub trait UnaryOperator<T> {
    /// The result for `x`.
    fn apply(x: T) -> T;
}

impl<T: Number> UnaryOperator<T> for tags::Neg {
    fn apply(x: T) -> T {
        x.negated()
    }
}

impl<T: Ordered> UnaryOperator<T> for tags::Abs {
    fn apply(x: T) -> T {
        // `abs.f64` leaves a NaN its sign, which IEEE 754 clears. NVVM turns a visible mask into that.
        if T::DTYPE == Dtype::F64 {
            let sign = u64::from(opaque(1 << 31)) << 32;
            return T::from_raw(Raw::new(x.to_raw().0[0] & !sign));
        }
        x.absolute()
    }
}

macro_rules! from_libdevice {
    ($($tag:ident = $function:ident),*) => {$(from_libdevice!($tag = $function: f32, f64);)*};
    ($tag:ident = $function:ident: $($float:ty),*) => {$(
        impl UnaryOperator<$float> for tags::$tag {
            fn apply(x: $float) -> $float {
                libdevice!($function(x))
            }
        }
    )*};
}

from_libdevice!(Sqrt = sqrt, Exp = exp, Log = ln, Tanh = tanh, Sin = sin, Cos = cos);

impl<R: Real> UnaryOperator<Complex<R>> for tags::Conj {
    fn apply(z: Complex<R>) -> Complex<R> {
        z.conjugate()
    }
}

macro_rules! complex_exponentials {
    ($($real:ty),*) => {$(
        impl UnaryOperator<Complex<$real>> for tags::Exp {
            fn apply(Complex { re, im, .. }: Complex<$real>) -> Complex<$real> {
                if re.is_infinite() && !im.is_finite() {
                    return if re < 0.0 { Complex::ZERO } else { Complex::new(re, <$real>::NAN) };
                }
                // The magnitude may overflow where neither part does, so a large one comes in two halves.
                let is_large = re > 64.0;
                let first = Self::apply(if is_large { 0.5 * re } else { re });
                let part = |unit: $real| first * unit * if is_large { first } else { 1.0 };
                let (cosine, sine) = (tags::Cos::apply(im), tags::Sin::apply(im));
                Complex::new(part(cosine), if im == 0.0 { im } else { part(sine) })
            }
        }
    )*};
}

complex_exponentials!(f32, f64);

/// A [`UnaryOperator`] on each element.
pub struct Unary<Op>(PhantomData<Op>);

impl<T: Widen, Op: UnaryOperator<T::Sum> + Tag<UnaryOp>> Function<T> for Unary<Op> {
    const OP: MapOp = MapOp::Unary(Op::OP);
    const INPUTS: usize = 1;
    type Output = T;

    fn apply([x, _]: [T; 2], _: &Coefficients) -> T {
        T::narrow(Op::apply(x.widen()))
    }
}

macro_rules! magnitudes {
    ($($real:ty),*) => {$(
        impl Function<Complex<$real>> for Unary<tags::Abs> {
            const OP: MapOp = MapOp::Unary(UnaryOp::Abs);
            const INPUTS: usize = 1;
            type Output = $real;

            fn apply([z, _]: [Complex<$real>; 2], _: &Coefficients) -> $real {
                z.magnitude()
            }
        }
    )*};
}

magnitudes!(f32, f64);

/// An [`Operator`] on each pair of elements.
pub struct Binary<Op>(PhantomData<Op>);

impl<T: Widen, Op: Operator<T::Sum> + Tag<BinaryOp>> Function<T> for Binary<Op> {
    const OP: MapOp = MapOp::Binary(Op::OP);
    const INPUTS: usize = 2;
    type Output = T;

    fn apply([a, b]: [T; 2], _: &Coefficients) -> T {
        T::narrow(Op::apply(a.widen(), b.widen()))
    }
}

/// a·x + b·y. Nothing is fused, so that it gives the bits of the same expression in NumPy.
pub struct Axpby;

impl<T: Widen> Function<T> for Axpby {
    const OP: MapOp = MapOp::Axpby;
    const INPUTS: usize = 2;
    type Output = T;

    fn apply([x, y]: [T; 2], coefficients: &Coefficients) -> T {
        let (a, b) = (T::from_raw(coefficients[0]), T::from_raw(coefficients[1]));
        T::narrow(a.widen().times(x.widen()).plus(b.widen().times(y.widen())))
    }
}

/// Each element as a `U`.
pub struct CastTo<U>(PhantomData<U>);

impl<T: Cast, U: Cast> Function<T> for CastTo<U> {
    const OP: MapOp = MapOp::Cast;
    const INPUTS: usize = 1;
    type Output = U;

    fn apply([x, _]: [T; 2], _: &Coefficients) -> U {
        x.cast()
    }
}

/// Each element times i, or times −i if the first coefficient is not zero, with no arithmetic that could turn an infinity into NaN.
pub struct TimesI;

impl<R: Real> Function<Complex<R>> for TimesI
where
    Complex<R>: Scalar,
{
    const OP: MapOp = MapOp::TimesI;
    const INPUTS: usize = 1;
    type Output = Complex<R>;

    fn apply([z, _]: [Complex<R>; 2], [is_negative, _]: &Coefficients) -> Complex<R> {
        if *is_negative == Raw::ZERO {
            Complex::new(-z.im, z.re)
        } else {
            Complex::new(z.im, -z.re)
        }
    }
}

/// Each element as it is: a copy or a fill.
pub struct Identity;

impl<T: Scalar> Function<T> for Identity {
    const OP: MapOp = MapOp::Copy;
    const INPUTS: usize = 1;
    type Output = T;

    fn apply([x, _]: [T; 2], _: &Coefficients) -> T {
        x
    }
}
