//! Complex matrices as real ones, so that the real references can judge them.

use crate::{Complex, Field, Float};

use super::Checked;

/// A complex number in double precision.
pub type Wide = Complex<f64>;

/// A complex type as the references see it.
pub trait CheckedComplex: Field<Real: Checked> {
    /// The value, exactly.
    fn wide(self) -> Wide;
    /// The nearest value.
    fn narrow(value: Wide) -> Self;
}

impl<R: Float + Checked> CheckedComplex for Complex<R>
where
    Self: Field<Real = R>,
{
    fn wide(self) -> Wide {
        Wide::new(self.re.widen(), self.im.widen())
    }

    fn narrow(value: Wide) -> Self {
        Self::new(R::narrow(value.re), R::narrow(value.im))
    }
}

/// A matrix with this many `columns`, with the block [a −b; b a] in place of each a + b·i. Sums and products carry over,
/// and the adjoint becomes the transpose.
pub fn embedded<T: CheckedComplex>(columns: usize, matrix: &[T]) -> Vec<f64> {
    let both_rows = |row: &[T]| {
        let parts = row.iter().map(|entry| entry.wide());
        let upper = parts.clone().flat_map(|z| [z.re, -z.im]);
        upper.chain(parts.flat_map(|z| [z.im, z.re])).collect::<Vec<_>>()
    };
    matrix.chunks(columns.max(1)).flat_map(both_rows).collect()
}

/// Each element of (A₁ ⊗ … ⊗ A_d)·x for row-major factors with their shapes, and the sum of its terms' magnitudes.
pub fn complex_kronmult(factors: &[(&[Wide], [usize; 2])], x: &[Wide]) -> Vec<(Wide, f64)> {
    let (mut vector, mut inner) = (Vec::from_iter(x.iter().map(|&z| (z, z.l1_norm()))), x.len());
    for &(factor, [rows, columns]) in factors {
        inner /= columns;
        let element = |at: usize| {
            let (outer, row) = (at / inner / rows, at / inner % rows);
            (0..columns).fold((Wide::ZERO, 0.0), |(sum, size), column| {
                let entry = factor[row * columns + column];
                let (z, of_z) = vector[(outer * columns + column) * inner + at % inner];
                (sum + entry * z, size + entry.l1_norm() * of_z)
            })
        };
        vector = (0..vector.len() / columns * rows).map(element).collect();
    }
    vector
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn known_values() {
        let (i, one) = (Wide::I, Wide::ONE);
        assert_eq!(embedded(2, &[one + 2.0 * i, i]), [1.0, -2.0, 0.0, -1.0, 2.0, 1.0, 1.0, 0.0]);
        let product =
            complex_kronmult(&[(&[one, i], [2, 1]), (&[i, one], [1, 2])], &[i, 3.0 * one]);
        assert_eq!(product, [(2.0 * one, 4.0), (2.0 * i, 4.0)]);
    }
}
