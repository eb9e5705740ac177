//! CPU references, for Ferrokern's own binary, tests and bench. Not part of the supported API.
//!
//! They are plain loops in double-double arithmetic on dense row-major data, and share nothing with
//! the kernels. Each gives, with every value, the error that rounding allows a kernel to make.

mod complex;
mod inverse;
mod kronmult;
mod lu;
mod orthogonal;

pub use complex::{CheckedComplex, Wide, complex_kronmult, embedded};
pub use inverse::{inverse, newton_converges, residual};
pub use kronmult::{Kronecker, Matrix};
pub use lu::{
    SCALED_RESIDUAL, cholesky_residual, factor_residual, inverse_residual, last_columns_residual,
    pivots_and_determinant, solve_residual,
};
pub use orthogonal::{least_squares_residual, orthogonality, product_residual};
use twofloat::TwoFloat;

use crate::Element;

/// An element type as the references see it.
pub trait Checked: Element {
    /// The unit roundoff: zero for integers.
    const ROUNDOFF: f64;
    /// The error of rounding a subnormal, where data comes near that range.
    const UNDERFLOW: f64 = 0.0;

    /// The value, exactly but for `i64` beyond 2⁵³.
    fn widen(self) -> f64;
    /// The nearest float, or the truncated integer.
    fn narrow(value: f64) -> Self;
}

macro_rules! checked {
    ($($type:ty: $roundoff:expr),*) => {$(
        impl Checked for $type {
            const ROUNDOFF: f64 = $roundoff;

            fn widen(self) -> f64 {
                self as f64
            }

            fn narrow(value: f64) -> Self {
                value as Self
            }
        }
    )*};
}

checked!(f32: f32::EPSILON as f64 / 2.0, f64: f64::EPSILON / 2.0, i8: 0.0, u8: 0.0, i32: 0.0, i64: 0.0);

macro_rules! checked_halves {
    ($($type:ty),*) => {$(
        impl Checked for $type {
            const ROUNDOFF: f64 = Self::EPSILON.to_f64_const() / 2.0;
            const UNDERFLOW: f64 = Self::MIN_POSITIVE_SUBNORMAL.to_f64_const() / 2.0;

            fn widen(self) -> f64 {
                self.to_f64()
            }

            fn narrow(value: f64) -> Self {
                // `from_f64` drops the low half of the bits, which would turn some values into ties.
                let (bits, low) = (value.to_bits(), u64::from(u32::MAX));
                Self::from_f64(f64::from_bits(bits & !low | u64::from(bits & low != 0) << 32))
            }
        }
    )*};
}

checked_halves!(crate::f16, crate::bf16);

/// All of `values`, widened.
pub fn widen<T: Checked>(values: &[T]) -> Vec<f64> {
    values.iter().map(|value| value.widen()).collect()
}

/// A true value, and how far from it a right result may be.
#[derive(Clone, Copy, Debug)]
pub struct Expected {
    /// The value, rounded to `f64`.
    pub value: f64,
    /// The bound on the error.
    pub allowed: f64,
}

impl Expected {
    /// A value that must be met exactly.
    pub fn exactly(value: f64) -> Self {
        Self { value, allowed: 0.0 }
    }

    /// The bound after one more rounding, to `T`.
    pub fn rounded_to<T: Checked>(self) -> Self {
        let rounding = T::ROUNDOFF * (self.value.abs() + self.allowed) + T::UNDERFLOW;
        Self { allowed: self.allowed + rounding, ..self }
    }
}

/// The element of a result that is worst off against its bound.
#[derive(Clone, Copy, Debug, Default)]
pub struct Deviation {
    /// Its index.
    pub index: usize,
    /// Its error: infinite if it is NaN but should not be, or is missing.
    pub error: f64,
    /// Its bound.
    pub allowed: f64,
}

impl Deviation {
    /// Compares a result with what is expected of it.
    pub fn of<T: Checked>(result: &[T], expected: &[Expected]) -> Self {
        if result.len() != expected.len() {
            return Self {
                index: result.len().min(expected.len()),
                error: f64::INFINITY,
                allowed: 0.0,
            };
        }
        let each = result.iter().zip(expected).enumerate().map(
            |(index, (got, &Expected { value, allowed }))| {
                let error = match got.widen() {
                    got if got == value || (got.is_nan() && value.is_nan()) => 0.0,
                    got if (got - value).is_nan() => f64::INFINITY,
                    got => (got - value).abs(),
                };
                Self { index, error, allowed }
            },
        );
        each.reduce(Self::worse).unwrap_or_default()
    }

    /// The one of the two that uses more of its bound.
    pub fn worse(self, other: Self) -> Self {
        let share = |of: Self| if of.error == 0.0 { 0.0 } else { of.error / of.allowed };
        if self.passes() && (!other.passes() || share(other) > share(self)) { other } else { self }
    }

    /// Whether the result is right.
    pub fn passes(&self) -> bool {
        self.error.is_finite() && self.error <= self.allowed
    }
}

/// A sum in the making, beside the sum of its terms' magnitudes.
#[derive(Clone, Copy, Default)]
struct Sum {
    value: TwoFloat,
    magnitude: f64,
}

impl Sum {
    fn of(value: f64) -> Self {
        Self { value: value.into(), magnitude: value.abs() }
    }

    fn add_scaled(&mut self, factor: f64, term: Self) {
        self.value += term.value * factor;
        self.magnitude += term.magnitude * factor.abs();
    }

    /// The bound if each term passes through `roundings` roundings. Independent errors grow as the
    /// square root of their number (Higham and Mary, 2019), which for long sums is far below the
    /// worst case.
    fn expected<T: Checked>(self, roundings: usize) -> Expected {
        let worst_case = roundings as f64 + 1.0;
        let growth = worst_case.min(6.0 * worst_case.sqrt());
        Expected { value: self.value.hi(), allowed: growth * T::ROUNDOFF * self.magnitude }
    }
}

/// The sum of `values`.
pub fn sum<T: Checked>(values: &[T]) -> Expected {
    let mut sum = Sum::default();
    values.iter().for_each(|value| sum.add_scaled(1.0, Sum::of(value.widen())));
    sum.expected::<T>(values.len())
}

/// The product of `values`.
pub fn product<T: Checked>(values: &[T]) -> Expected {
    let value = values.iter().fold(TwoFloat::from(1.0), |product, value| product * value.widen());
    Sum { value, magnitude: value.hi().abs() }.expected::<T>(values.len())
}

/// α·A·B + β·C, for A of m × k and B given as its transpose, n × k. Sums are of type `T`.
pub fn gemm<T: Checked>(
    [m, n, k]: [usize; 3],
    alpha: T,
    a: &[f64],
    b_transposed: &[f64],
    beta: T,
    c: &[f64],
) -> Vec<Expected> {
    let element = |index: usize| {
        let (row, column) = (&a[index / n * k..][..k], &b_transposed[index % n * k..][..k]);
        let (mut dot, mut squares) = (Sum::default(), 0.0);
        for (&a, &b) in row.iter().zip(column) {
            dot.value += TwoFloat::new_mul(a, b);
            dot.magnitude += (a * b).abs();
            squares += (a * b).powi(2);
        }
        // Rounding errors scale with the partial sums. Where signs are random, those stay within a few
        // standard deviations of the result, far below the sum of magnitudes.
        dot.magnitude = dot.magnitude.min(dot.value.hi().abs() + 4.0 * f64::sqrt(squares));
        let mut total = Sum::default();
        total.add_scaled(alpha.widen(), dot);
        if beta != T::default() {
            total.add_scaled(beta.widen(), Sum::of(c[index]));
        }
        total.expected::<T>(k + 2)
    };
    (0..m * n).map(element).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sum_keeps_what_f64_would_lose() {
        assert_eq!(sum(&[1e20, 1.0, -1e20]).value, 1.0);
    }

    #[test]
    fn a_long_f32_product_passes_and_tf32_does_not() {
        const SIZES: [usize; 3] = [8, 8, 32_768];
        let noise = |seed: usize| {
            (0..8 * SIZES[2])
                .map(|index| ((index * index + seed) as f64).sin() as f32)
                .collect::<Vec<_>>()
        };
        let (a, b) = (noise(1), noise(2).into_iter().rev().collect::<Vec<_>>());
        let expected = gemm(SIZES, 1f32, &widen(&a), &widen(&b), 0.0, &[]);
        let passes = |round: fn(f32) -> f32| {
            let dot = |a: &[f32], b: &[f32]| {
                a.iter().zip(b).map(|(&a, &b)| round(a) * round(b)).sum::<f32>()
            };
            let result: Vec<f32> = a
                .chunks(SIZES[2])
                .flat_map(|a| b.chunks(SIZES[2]).map(move |b| dot(a, b)))
                .collect();
            Deviation::of(&result, &expected).passes()
        };
        assert!(passes(|value| value));
        assert!(!passes(|value| f32::from_bits((value.to_bits() + 0x1000) & !0x1fff)));
    }

    #[test]
    fn wrong_results_do_not_pass() {
        let expected = [Expected { value: 1.0, allowed: 0.5 }, Expected::exactly(2.0)];
        assert!(Deviation::of(&[1.25, 2.0], &expected).passes());
        for wrong in [&[1.75, 2.0][..], &[1.0, 2.0 + 1e-15], &[f64::NAN, 2.0], &[1.0]] {
            assert!(!Deviation::of(wrong, &expected).passes(), "{wrong:?}");
        }
    }
}
