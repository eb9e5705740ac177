//! The eigenvalues of a Kronecker product or sum of symmetric factors.

use std::f64::consts::LN_2;

use super::factors::{Scaled, greatest, power};
use crate::linalg::shapes::joined;
use crate::{Array, Binary, Float, LogDeterminant, Reduce, Result};

#[derive(Debug)]
pub struct Spectrum<T: Float> {
    /// The eigenvalues of K, in the order of the Kronecker product of the eigenvectors.
    pub values: Array<T>,
    /// What their errors go with: the product or the sum of the factors' norms. K's own may have cancelled.
    pub norms: Array<f64>,
    /// Those of the factors, which still hold where K's leave the range of `T`.
    own: Scaled<Array<T>>,
    join: Binary,
}

impl<T: Float> Spectrum<T> {
    /// From the eigenvalues of each factor, as one column. To `join` them is to multiply or to add.
    pub fn new(spectra: Vec<Array<T>>, batch: &[usize], join: Binary) -> Result<Self> {
        let own = match join {
            Binary::Mul => Scaled::new(&Vec::from_iter(spectra.iter().map(Array::view)), i64::MAX)?,
            _ => Scaled { exponent: spectra[0].device().zeros([1, 1])?, factors: spectra },
        };
        let balanced = (join == Binary::Mul).then(|| own.balanced()).transpose()?;
        let spectra = balanced.as_ref().unwrap_or(&own.factors);
        let norms = spectra.iter().map(|own| greatest(own.view())).collect::<Result<Vec<_>>>()?;
        let norms = all_joined(&norms, batch, join)?.reshape(batch)?;
        Ok(Self { values: all_joined(spectra, batch, join)?, norms, own, join })
    }

    /// That of each K + `shift`·I, which is not empty.
    pub fn log_determinant(&self, shift: T) -> Result<LogDeterminant<f64>> {
        let (batch, last) = (self.norms.shape(), self.own.exponent.shape().len() - 1);
        let own = self.own.factors.iter().map(Array::cast).collect::<Result<Vec<_>>>()?;
        let mut values = all_joined(&own, batch, self.join)?;
        let mut exponent = self.own.exponent.view().select(last, 0)?.to_array()?;
        if shift != T::default() {
            // Both terms are divided by the power of two of the greater.
            let shift = Scaled::new(&[values.device().full(shift, [1, 1])?.view()], i64::MAX)?;
            let of_shift = shift.exponent.reshape([])?;
            let common = exponent.maximum(&of_shift)?;
            let mantissa = shift.factors[0].cast::<f64>()?.reshape([])?;
            let shift = mantissa.mul(&power(&of_shift.sub(&common)?)?)?;
            values = values.mul(&power(&exponent.sub(&common)?)?)?.add(&shift)?;
            exponent = common;
        }
        let (sizes, along) = (values.abs()?, batch.len());
        let signs = values.div(&sizes.maximum(f64::from_bits(1))?)?;
        let logarithms = sizes.log()?.add(&exponent.cast::<f64>()?.mul(LN_2)?)?;
        Ok(LogDeterminant {
            sign: Reduce::product().axis(along).compute(signs.view())?,
            logarithm: Reduce::sum().axis(along).compute(logarithms.view())?,
        })
    }
}

/// A vector for each member of the `batch`, which joins an element of each of the `columns` in every way.
fn all_joined<T: Float>(columns: &[Array<T>], batch: &[usize], join: Binary) -> Result<Array<T>> {
    let neutral = if join == Binary::Mul { T::UNITY } else { T::default() };
    let (mut values, mut len) = (columns[0].device().full(neutral, joined(batch, [1, 1]))?, 1);
    for own in columns {
        len *= own.shape()[own.shape().len() - 2];
        values = join.compute(values.view(), own.view().t())?.reshape(joined(batch, [len, 1]))?;
    }
    values.reshape(joined(batch, [len]))
}
