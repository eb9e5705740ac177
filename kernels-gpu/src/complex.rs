//! Complex numbers, laid out as C99's.

use core::ops::{Div, Neg};

use crate::arch::FloatInstructions;
use crate::cast::Cast;
use crate::scalar::{Dtype, Field, Number, Raw, Real, Scalar, Vector, Widen};

/// Two reals, aligned so that one access moves both.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Complex<R: Scalar> {
    /// The real part.
    pub re: R,
    /// The imaginary part.
    pub im: R,
    alignment: [R::PairAlignment; 0],
}

/// NumPy's complex64.
#[expect(non_camel_case_types, reason = "named like the other element types")]
pub type c64 = Complex<f32>;
/// NumPy's complex128.
#[expect(non_camel_case_types, reason = "named like the other element types")]
pub type c128 = Complex<f64>;

impl<R: Scalar> PartialEq for Complex<R> {
    fn eq(&self, other: &Self) -> bool {
        (self.re == other.re) & (self.im == other.im)
    }
}

impl<R: Real> Complex<R> {
    /// `re` + i·`im`.
    pub const fn new(re: R, im: R) -> Self {
        Self { re, im, alignment: [] }
    }

    /// The conjugate.
    pub fn conjugate(self) -> Self {
        Self::new(self.re, -self.im)
    }

    /// The distance from zero. It overflows or underflows only if that does.
    pub fn magnitude(self) -> R {
        FloatInstructions::hypot(self.re, self.im)
    }

    fn scaled(self, factor: R) -> Self {
        Self::new(self.re.times(factor), self.im.times(factor))
    }

    /// A power of two that takes it away from both ends of the range.
    fn safe_scale(self) -> R {
        let (size, up) = (
            self.re.absolute().greatest(self.im.absolute()),
            R::ONE / (R::EPSILON.times(R::EPSILON)),
        );
        if !size.plus(size).is_finite() {
            R::nearest(0.5)
        } else if size < R::LEAST_NORMAL / R::EPSILON {
            up
        } else {
            R::ONE
        }
    }

    /// Smith's division, between the scalings of LAPACK's `ladiv`. Zero divides each part, as in NumPy.
    fn quotient(self, divisor: Self) -> Self {
        let (above, below) = (self.safe_scale(), divisor.safe_scale());
        let (mut x, mut y) = (self.scaled(above), divisor.scaled(below));
        // Times −i, the greater part of the divisor is the real one.
        if y.im.absolute() > y.re.absolute() {
            (x, y) = (Self::new(x.im, -x.re), Self::new(y.im, -y.re));
        }
        if y.re == R::ZERO && y.im == R::ZERO {
            return Self::new(self.re / R::ZERO, self.im / R::ZERO);
        }
        let ratio = y.im / y.re;
        // A ratio that has underflowed may still count, times a large part.
        let is_lost = ratio.absolute() < R::LEAST_NORMAL && y.im != R::ZERO;
        let part = |own: R, other: R| {
            if !is_lost {
                ratio.mul_add(other, own)
            } else if y.re.absolute() < R::ONE {
                own.plus(y.im.times(other) / y.re)
            } else {
                y.im.mul_add(other / y.re, own)
            }
        };
        let denominator = ratio.mul_add(y.im, y.re);
        Self::new(part(x.re, x.im) / denominator, part(x.im, -x.re) / denominator)
            .scaled(below / above)
    }
}

macro_rules! complexes {
    ($($real:ty: $dtype:ident, $lanes:literal;)*) => {$(
        impl Scalar for Complex<$real> {
            const DTYPE: Dtype = Dtype::$dtype;
            const ZERO: Self = Self::new(0.0, 0.0);
            type PairAlignment = Vector<f64>;
            type Lanes = [Self; $lanes];

            fn splat(self) -> Vector<Self> {
                Vector::new([self; _])
            }

            fn to_raw(self) -> Raw {
                let [re, im] = [self.re.bits(), self.im.bits()];
                Raw(if size_of::<Self>() == size_of::<u64>() { [re | im << u32::BITS, 0] } else { [re, im] })
            }

            fn from_raw(Raw([low, high]): Raw) -> Self {
                let im = if size_of::<Self>() == size_of::<u64>() { low >> u32::BITS } else { high };
                Self::new(Scalar::from_raw(Raw::new(low)), Scalar::from_raw(Raw::new(im)))
            }
        }

        impl Number for Complex<$real> {
            const ONE: Self = Self::new(1.0, 0.0);

            fn plus(self, other: Self) -> Self {
                Self::new(self.re + other.re, self.im + other.im)
            }

            fn minus(self, other: Self) -> Self {
                Self::new(self.re - other.re, self.im - other.im)
            }

            // Nothing is fused, so that it commutes, and z·z̄ is real.
            fn times(self, other: Self) -> Self {
                Self::new(self.re * other.re - self.im * other.im, self.re * other.im + self.im * other.re)
            }

            fn over(self, divisor: Self) -> Self {
                self.quotient(divisor)
            }

            fn negated(self) -> Self {
                Self::new(-self.re, -self.im)
            }

            fn mul_add(self, factor: Self, addend: Self) -> Self {
                Self::new(
                    self.re.fma(factor.re, (-self.im).fma(factor.im, addend.re)),
                    self.re.fma(factor.im, self.im.fma(factor.re, addend.im)),
                )
            }

            fn times_scale(self, scale: Self) -> Self {
                if scale.im == 0.0 { self.scaled(scale.re) } else { self.times(scale) }
            }

            fn conjugate_if(self, is_wanted: bool) -> Self {
                let sign = u64::from(is_wanted) << (8 * size_of::<$real>() - 1);
                Self::new(self.re, Scalar::from_raw(Raw::new(self.im.bits() ^ sign)))
            }
        }

        impl Div for Complex<$real> {
            type Output = Self;

            fn div(self, divisor: Self) -> Self {
                self.quotient(divisor)
            }
        }

        impl Neg for Complex<$real> {
            type Output = Self;

            fn neg(self) -> Self {
                self.negated()
            }
        }

        impl Field for Complex<$real> {
            type Real = $real;
            type Double = c128;

            fn from_parts(real: $real, imaginary: $real) -> Self {
                Self::new(real, imaginary)
            }

            fn real(self) -> $real {
                self.re
            }

            fn imaginary(self) -> Option<$real> {
                Some(self.im)
            }

            fn magnitude(self) -> $real {
                self.magnitude()
            }

            fn conjugate(self) -> Self {
                self.conjugate()
            }

            fn near_reciprocal(self) -> Self {
                self.conjugate().scaled(self.add_square(0.0).near_reciprocal())
            }
        }

        impl Widen for Complex<$real> {
            type Sum = Self;
            type Narrow = Self;

            fn widen(self) -> Self {
                self
            }

            fn narrow(sum: Self) -> Self {
                sum
            }
        }

        impl Cast for Complex<$real> {
            fn cast<U: Cast>(self) -> U {
                U::of_parts(self.re.into(), self.im.into())
            }

            fn of_single(value: f32) -> Self {
                Self::new(value.cast(), 0.0)
            }

            fn of_double(value: f64) -> Self {
                Self::new(value.cast(), 0.0)
            }

            fn of_integer(value: i64) -> Self {
                Self::new(value.cast(), 0.0)
            }

            fn of_parts(re: f64, im: f64) -> Self {
                Self::new(re.cast(), im.cast())
            }
        }
    )*};
}

complexes! {
    f32: C64, 2;
    f64: C128, 1;
}
