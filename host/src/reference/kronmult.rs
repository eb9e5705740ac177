//! Kronecker products, one factor at a time.

use super::{Checked, Expected, Sum};

/// A dense row-major matrix.
#[derive(Clone, Copy, Debug)]
pub struct Matrix<'a> {
    /// Its elements.
    pub values: &'a [f64],
    /// Its rows and columns.
    pub shape: [usize; 2],
}

/// One output vector, to which items are added.
pub struct Kronecker {
    sums: Vec<Sum>,
    items: usize,
    longest_chain: usize,
}

impl Kronecker {
    /// Starts from β·y.
    pub fn new(beta: f64, y: &[f64]) -> Self {
        let mut sums = vec![Sum::default(); y.len()];
        if beta != 0.0 {
            sums.iter_mut().zip(y).for_each(|(sum, &y)| sum.add_scaled(beta, Sum::of(y)));
        }
        Self { sums, items: 0, longest_chain: 0 }
    }

    /// Adds α·(A₁ ⊗ … ⊗ A_d)·x.
    pub fn add(&mut self, alpha: f64, factors: &[Matrix], x: &[f64]) {
        if x.is_empty() {
            return;
        }
        let mut vector: Vec<Sum> = x.iter().copied().map(Sum::of).collect();
        let mut inner = x.len();
        for &Matrix { values, shape: [rows, columns] } in factors {
            inner /= columns;
            let mut next = vec![Sum::default(); vector.len() / columns * rows];
            for (line, sums) in next.chunks_mut(inner).enumerate() {
                let (outer, row) = (line / rows, line % rows);
                for column in 0..columns {
                    let terms = &vector[(outer * columns + column) * inner..][..inner];
                    let factor = values[row * columns + column];
                    sums.iter_mut()
                        .zip(terms)
                        .for_each(|(sum, &term)| sum.add_scaled(factor, term));
                }
            }
            vector = next;
        }
        self.sums.iter_mut().zip(vector).for_each(|(sum, term)| sum.add_scaled(alpha, term));
        self.items += 1;
        self.longest_chain =
            self.longest_chain.max(factors.iter().map(|factor| factor.shape[1]).sum());
    }

    /// What a kernel that works in `T` should give.
    pub fn expected<T: Checked>(&self) -> Vec<Expected> {
        self.sums.iter().map(|sum| sum.expected::<T>(self.longest_chain + self.items + 2)).collect()
    }
}
