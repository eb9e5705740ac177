//! Powers of two, by which a Kronecker product is kept within the range of its type.

use super::factors::greatest;
use crate::{Array, Float, Number, Result, View};

/// That of the exponent of an `f64`.
const BIAS: i64 = f64::MAX_EXP as i64 - 1;

/// The lowest bit of that exponent.
const EXPONENT_UNIT: i64 = 1 << (f64::MANTISSA_DIGITS - 1);

/// Factors that have been scaled by powers of two, which is exact.
pub struct Scaled<T: Float> {
    pub factors: Vec<Array<T>>,
    /// Their product times two to this is the true one. It is a matrix of one element for each member.
    pub exponent: Array<i64>,
}

impl<T: Float> Scaled<T> {
    /// Divides each of some `factors` by the power of two that its greatest magnitude has, but by at most two to the `most`.
    pub fn new(factors: &[View<'_, T>], most: i64) -> Result<Self> {
        let mut scaled = Self { factors: Vec::new(), exponent: factors[0].device().zeros([1, 1])? };
        for &factor in factors {
            let own = normal_exponents(&greatest(factor)?)?.minimum(most)?;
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
    exponents(&greatest(matrices)?)?.neg()?.add(BIAS + 1)?.minimum(1)?.cast()
}

/// Each of some `values` as a mantissa near 1, and an exponent of two. That of a zero is far below all others.
pub fn frexp(values: &Array<f64>) -> Result<[Array<f64>; 2]> {
    let exponents = normal_exponents(values)?;
    let of_zeros = same_bits::<_, i64>(&values.abs()?).minimum(1)?.sub(1)?.mul(1 << 32)?;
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

/// Those in the bits of some `values`.
fn exponents(values: &Array<f64>) -> Result<Array<i64>> {
    same_bits::<_, i64>(&values.abs()?).div(EXPONENT_UNIT)?.sub(BIAS)
}

/// The nearest to them whose powers of two, and the reciprocals of those, are normal numbers.
fn normal_exponents(values: &Array<f64>) -> Result<Array<i64>> {
    exponents(values)?.maximum(1 - BIAS)?.minimum(BIAS - 1)
}

fn same_bits<T: Number, U: Number>(array: &Array<T>) -> View<'_, U> {
    const { assert!(size_of::<T>() == size_of::<U>()) }
    // SAFETY: the array is live, and any bits of that size are a number.
    unsafe { array.untyped().typed() }
}
