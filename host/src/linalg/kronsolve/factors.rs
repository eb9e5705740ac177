//! What is done to the single factors of a Kronecker system.

use super::OPERATION;
use crate::linalg::shapes::{joined, square};
use crate::linalg::status::epsilon;
use crate::{Array, Eigh, Float, Number, Reduce, Result, View};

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

/// Scales the `factors` of a product by powers of two, which leave the product alone and make them all about equally
/// large. No part of it then overflows or underflows unless the whole does.
pub fn balance<T: Float>(factors: Vec<Array<T>>) -> Result<Vec<Array<T>>> {
    const BIAS: i64 = f64::MAX_EXP as i64 - 1;
    const UNIT: i64 = 1 << (f64::MANTISSA_DIGITS - 1);
    if factors.len() == 1 {
        return Ok(factors);
    }
    let exponent = |factor: &Array<T>| {
        let field = same_bits::<_, i64>(&greatest(factor.view())?).div(UNIT)?;
        field.sub(BIAS)?.maximum(1 - BIAS)?.minimum(BIAS - 1)
    };
    let power =
        |exponent: Array<i64>| same_bits::<_, f64>(&exponent.add(BIAS)?.mul(UNIT)?).to_array();
    let exponents = factors.iter().map(exponent).collect::<Result<Vec<_>>>()?;
    let total =
        exponents[1..].iter().try_fold(exponents[0].to_array()?, |sum, own| sum.add(own))?;
    // These floors add up to the total.
    let share = |position: i64| total.add(position)?.div(factors.len() as i64);
    let scaled = |(position, (factor, own)): (i64, (&Array<T>, &Array<i64>))| {
        factor.cast::<f64>()?.mul(&power(own.neg()?)?)?.mul(&power(share(position)?)?)?.cast()
    };
    (0..).zip(factors.iter().zip(&exponents)).map(scaled).collect()
}

fn same_bits<T: Number, U: Number>(array: &Array<T>) -> View<'_, U> {
    const { assert!(size_of::<T>() == size_of::<U>()) }
    // SAFETY: the array is live, and any bits of that size are a number.
    unsafe { array.untyped().typed() }
}
