//! The LU factors of any factors of a Kronecker product.

use std::f64::consts::LN_2;

use super::OPERATION;
use super::scaling::{Scaled, are_finite};
use crate::linalg::shapes::square;
use crate::{Array, Float, LogDeterminant, Lu, Result, View};

#[derive(Debug)]
pub struct Elimination<T: Float> {
    /// Those of the [`Scaled`] factors.
    factors: Vec<Lu<T>>,
    /// The exponent that goes with them, in the shape of the batch.
    exponent: Array<i64>,
    /// The status of each member, as a [`ConditionReport`](crate::ConditionReport) holds it.
    pub statuses: Array<f64>,
}

impl<T: Float> Elimination<T> {
    /// It, and factors of the product's inverse.
    pub fn new(factors: &[View<'_, T>], batch: &[usize]) -> Result<(Self, Vec<Array<T>>)> {
        // The inverse of a small factor could overflow where K's does not.
        let Scaled { factors, exponent } = Scaled::new(factors, 0)?;
        let factors = factors.iter().map(Array::lu).collect::<Result<Vec<_>>>()?;
        let inverses = factors.iter().map(Lu::inverse).collect::<Result<Vec<_>>>()?;
        let mut scaled = Scaled::new(&Vec::from_iter(inverses.iter().map(Array::view)), i64::MAX)?;
        scaled.exponent = scaled.exponent.sub(&exponent)?;
        let inverses = scaled.balanced()?;
        let statuses = statuses(&factors, &inverses, batch)?;
        Ok((Self { factors, exponent: exponent.reshape(batch)?, statuses }, inverses))
    }

    /// That of each K, whose `order` is not zero.
    pub fn log_determinant(&self, order: usize) -> Result<LogDeterminant<f64>> {
        let mut sign = self.exponent.device().full(1.0, self.exponent.shape())?;
        let mut logarithm = self.exponent.cast::<f64>()?.mul(LN_2 * order as f64)?;
        for lu in &self.factors {
            let (_, n) = square(OPERATION, lu.factors().shape())?;
            let (own, power) = (lu.log_determinant()?, order / n);
            let signs = if power % 2 == 0 { own.sign.abs()? } else { own.sign };
            sign = sign.mul(&signs.cast()?)?;
            logarithm = logarithm.add(&own.logarithm.cast::<f64>()?.mul(power as f64)?)?;
        }
        Ok(LogDeterminant { sign, logarithm })
    }
}

fn statuses<T: Float>(
    factors: &[Lu<T>],
    inverses: &[Array<T>],
    batch: &[usize],
) -> Result<Array<f64>> {
    let [mut product, mut least, mut nearest] =
        [(); 3].map(|()| inverses[0].device().full(1.0, []));
    // An inverse that overflows counts as nearly singular.
    for inverse in inverses {
        product = product?.mul(&are_finite(inverse.view())?.reshape(batch)?);
    }
    for own in factors.iter().filter_map(|lu| lu.report().statuses_on_device()) {
        let size = own.abs()?;
        (product, least, nearest) =
            (product?.mul(&size), least?.minimum(own), nearest?.minimum(&size));
    }
    // Conditions multiply. A negative status overrides that, and one of zero overrides both.
    product?.maximum(f64::MIN_POSITIVE)?.minimum(&least?)?.maximum(&nearest?.neg()?)
}
