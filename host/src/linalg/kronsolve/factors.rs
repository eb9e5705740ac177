//! What is done to the single factors of a Kronecker system.

use super::OPERATION;
use crate::linalg::shapes::{joined, square};
use crate::linalg::status::epsilon;
use crate::{Array, Eigh, Float, Number, Reduce, Result, View};

/// That of the exponent of an `f64`.
const BIAS: i64 = f64::MAX_EXP as i64 - 1;

/// The lowest bit of that exponent.
const EXPONENT_UNIT: i64 = 1 << (f64::MANTISSA_DIGITS - 1);

/// The eigenvalues of each matrix, as one column, and its eigenvectors. The values of one that is not symmetric are NaN.
pub fn eigenpairs<T: Float>(a: View<'_, T>) -> Result<(Array<T>, Array<T>)> {
    let (batch, n) = square(OPERATION, a.shape())?;
    let mut values = Array::unwritten(a.device(), OPERATION, &joined(batch, [n, 1]))?;
    // A member that fails has values of NaN, which every later report shows.
    let vectors = Array::written_by(a.device(), OPERATION, a.shape(), |vectors| {
        Eigh::new().run(a, values.view_mut().select(batch.len() + 1, 0)?, vectors).map(drop)
    })?;
    // A product of n terms may differ from its mirror image by this much.
    let allowed = greatest(a)?.mul((4 + n) as f64 * epsilon::<T>())?;
    let zero_or_nan = allowed.sub(&greatest(a.sub(a.t())?.view())?)?.sqrt()?.mul(0.0)?;
    Ok((values.add(&zero_or_nan.cast()?)?, vectors))
}

/// The greatest magnitude in each of some `matrices`, as a matrix of one element.
pub fn greatest<T: Float>(matrices: View<'_, T>) -> Result<Array<f64>> {
    let (batch, member) = matrices.shape().split_at(matrices.shape().len() - 2);
    if matrices.is_empty() {
        return matrices.device().zeros(joined(batch, [1, 1]));
    }
    let entries = matrices.abs()?.reshape(joined(batch, [member[0] * member[1]]))?;
    Reduce::max().axis(batch.len()).compute(entries.view())?.cast()?.reshape(joined(batch, [1, 1]))
}

/// Factors that have been scaled by powers of two, which is exact.
#[derive(Debug)]
pub struct Scaled<F> {
    pub factors: Vec<F>,
    /// Their product times two to this is the true one. It is a matrix of one element for each member.
    pub exponent: Array<i64>,
}

impl<T: Float> Scaled<Array<T>> {
    /// Divides each of some `factors` by the power of two that its greatest magnitude has, but by at most two to the `most`.
    pub fn new(factors: &[View<'_, T>], most: i64) -> Result<Self> {
        let mut scaled = Self { factors: Vec::new(), exponent: factors[0].device().zeros([1, 1])? };
        for &factor in factors {
            let own = exponent(factor)?.maximum(1 - BIAS)?.minimum(most.min(BIAS - 1))?;
            scaled.factors.push(times_power(factor, &own.neg()?)?);
            scaled.exponent = scaled.exponent.add(&own)?;
        }
        Ok(scaled)
    }

    /// Factors of the true product, which share the exponent evenly. If they were about equally large, no part of the product
    /// then overflows or underflows unless the whole does.
    pub fn balanced(&self) -> Result<Vec<Array<T>>> {
        // These floors add up to the exponent.
        let share = |position: i64| self.exponent.add(position)?.div(self.factors.len() as i64);
        let scaled =
            |(position, factor): (i64, &Array<T>)| times_power(factor.view(), &share(position)?);
        (0..).zip(&self.factors).map(scaled).collect()
    }
}

/// 1 for each of some `matrices` that is finite, and else 0, as a matrix of one element.
pub fn are_finite<T: Float>(matrices: View<'_, T>) -> Result<Array<f64>> {
    exponent(matrices)?.neg()?.add(BIAS + 1)?.minimum(1)?.cast()
}

/// Each of some `values` as a mantissa near 1, and an exponent of two. That of a zero is far below all others.
pub fn frexp(values: &Array<f64>) -> Result<[Array<f64>; 2]> {
    let sizes = values.abs()?;
    let bits = same_bits::<_, i64>(&sizes);
    let exponents = bits.div(EXPONENT_UNIT)?.sub(BIAS)?.maximum(1 - BIAS)?.minimum(BIAS - 1)?;
    let of_zeros = bits.minimum(1)?.sub(1)?.mul(1 << 32)?;
    Ok([values.mul(&power(&exponents.neg()?)?)?, exponents.add(&of_zeros)?.cast()?])
}

/// Two to each of the `exponents`. It is infinite above the range, and the least normal number below it.
pub fn power(exponents: &Array<i64>) -> Result<Array<f64>> {
    let field = exponents.add(BIAS)?.maximum(1)?.minimum(2 * BIAS + 1)?;
    same_bits(&field.mul(EXPONENT_UNIT)?).to_array()
}

fn times_power<T: Float>(matrices: View<'_, T>, exponents: &Array<i64>) -> Result<Array<T>> {
    matrices.cast::<f64>()?.mul(&power(exponents)?)?.cast()
}

/// That in the bits of each one's [`greatest`] magnitude.
fn exponent<T: Float>(matrices: View<'_, T>) -> Result<Array<i64>> {
    same_bits::<_, i64>(&greatest(matrices)?.abs()?).div(EXPONENT_UNIT)?.sub(BIAS)
}

fn same_bits<T: Number, U: Number>(array: &Array<T>) -> View<'_, U> {
    const { assert!(size_of::<T>() == size_of::<U>()) }
    // SAFETY: the array is live, and any bits of that size are a number.
    unsafe { array.untyped().typed() }
}
