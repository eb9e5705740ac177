//! The eigenvalues of a Kronecker product or sum of symmetric factors.

use std::f64::consts::LN_2;

use super::factors::greatest;
use super::scaling::{Scaled, frexp, power};
use crate::linalg::shapes::joined;
use crate::{Array, Binary, Float, LogDeterminant, Reduce, Result};

#[derive(Debug)]
pub struct Spectrum<T: Float> {
    /// The eigenvalues of K, in the order of the Kronecker product of the eigenvectors.
    pub values: Array<T>,
    /// What their errors go with: the product or the sum of the factors' norms. K's own may have cancelled.
    pub norms: Array<f64>,
    /// Those of the factors, which still hold where K's leave the range of `T`.
    own: Vec<Array<T>>,
    join: Binary,
}

impl<T: Float> Spectrum<T> {
    /// From the eigenvalues of each factor, as one column. To `join` them is to multiply or to add.
    pub fn new(own: Vec<Array<T>>, batch: &[usize], join: Binary) -> Result<Self> {
        let balance =
            || Scaled::new(&Vec::from_iter(own.iter().map(Array::view)), i64::MAX)?.balanced();
        let balanced = (join == Binary::Mul).then(balance).transpose()?;
        let spectra = balanced.as_ref().unwrap_or(&own);
        let norms = spectra.iter().map(|own| greatest(own.view())).collect::<Result<Vec<_>>>()?;
        let norms = all_joined(&norms, batch, join)?.reshape(batch)?;
        Ok(Self { values: all_joined(spectra, batch, join)?, norms, own, join })
    }

    /// That of each K + `shift`·I, which is not empty.
    pub fn log_determinant(&self, shift: T) -> Result<LogDeterminant<f64>> {
        let batch = self.norms.shape();
        let own = self.own.iter().map(Array::cast).collect::<Result<Vec<_>>>()?;
        // Each eigenvalue has an exponent of its own, so none overflows or underflows.
        let [mut values, mut exponents] = if self.join == Binary::Mul {
            let parts = own.iter().map(|values| frexp(values).map(<(_, _)>::from));
            let (mantissas, exponents): (Vec<_>, Vec<_>) = parts.collect::<Result<_>>()?;
            [
                all_joined(&mantissas, batch, Binary::Mul)?,
                all_joined(&exponents, batch, Binary::Add)?,
            ]
        } else {
            frexp(&all_joined(&own, batch, Binary::Add)?)?
        };
        if shift != T::default() {
            let [shift, of_shift] = frexp(&values.device().full(shift, [])?.cast()?)?;
            let common = exponents.maximum(&of_shift)?;
            let term = |mantissas: &Array<f64>, own: &Array<f64>| {
                mantissas.mul(&power(&own.sub(&common)?.cast()?)?)
            };
            values = term(&values, &exponents)?.add(&term(&shift, &of_shift)?)?;
            exponents = common;
        }
        let (sizes, along) = (values.abs()?, batch.len());
        let signs = values.div(&sizes.maximum(f64::from_bits(1))?)?;
        let logarithms = sizes.log()?.add(&exponents.mul(LN_2)?)?;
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
