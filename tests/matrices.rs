//! Square matrices that are hard on elimination, each in its own way.

use ferrokern::reference::Checked;
use rand::rngs::SmallRng;
use rand::seq::SliceRandom;

use crate::support::random;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Random,
    /// The rows of a diagonal matrix, shuffled.
    Permuted,
    NearUnderflow,
    NearOverflow,
    /// Singular values from 1 down to ε^¾.
    IllConditioned,
    /// Random and upper triangular, so that its condition grows exponentially with n.
    Triangular,
    Hilbert,
}

impl Kind {
    pub const ALL: [Self; 7] = [
        Self::Random,
        Self::Permuted,
        Self::NearUnderflow,
        Self::NearOverflow,
        Self::IllConditioned,
        Self::Triangular,
        Self::Hilbert,
    ];

    /// The size of its entries. The extremes are those of LAPACK's tests.
    pub fn scale<T: Checked>(self) -> f64 {
        let least = if size_of::<T>() == 4 { f32::MIN_POSITIVE.into() } else { f64::MIN_POSITIVE };
        match self {
            Self::NearUnderflow => 0.25 * least / T::ROUNDOFF,
            Self::NearOverflow => 4.0 * T::ROUNDOFF / least,
            _ => 1.0,
        }
    }

    /// A symmetric positive definite matrix that is hard in the same way.
    pub fn make_definite<T: Checked>(self, rng: &mut SmallRng, n: usize) -> Vec<T> {
        // A Gram matrix, or Hilbert's, that is shifted just enough to stay definite when it is rounded.
        let (root, scale) = (self.make::<T>(rng, n), self.scale::<T>());
        let entry = |row: usize, k: usize| root[row * n + k].widen() / scale;
        let gram: Vec<f64> = (0..n * n)
            .map(|at| match self {
                Self::Hilbert => root[at].widen(),
                _ => (0..n).map(|k| entry(at / n, k) * entry(at % n, k)).sum(),
            })
            .collect();
        // A tiny trace would let the inverse overflow.
        let shift = 64.0 * T::ROUNDOFF * gram.iter().step_by(n + 1).sum::<f64>().max(1.0);
        let shifted = |at: usize| gram[at] + if at.is_multiple_of(n + 1) { shift } else { 0.0 };
        (0..n * n).map(|at| T::narrow(shifted(at) * scale)).collect()
    }

    pub fn make<T: Checked>(self, rng: &mut SmallRng, n: usize) -> Vec<T> {
        let noise = random::<f64>(rng, n * n);
        let mut order: Vec<usize> = (0..n).collect();
        order.shuffle(rng);
        let entry = |index: usize| {
            let (row, column, noise) = (index / n, index % n, noise[index]);
            match self {
                Self::Random | Self::NearUnderflow | Self::NearOverflow => {
                    noise * self.scale::<T>()
                }
                Self::Permuted if order[row] == column => noise + noise.signum(),
                Self::IllConditioned if row == column => {
                    T::ROUNDOFF.powf(0.75 * row as f64 / n as f64)
                }
                Self::Triangular if row == column => 0.5 * (noise + noise.signum()),
                Self::Triangular if row < column => noise,
                Self::Hilbert => 1.0 / (row + column + 1) as f64,
                _ => 0.0,
            }
        };
        let mut matrix: Vec<f64> = (0..n * n).map(entry).collect();
        if self == Self::IllConditioned {
            // Each reflection transposes as well, so they fall on either side in turn.
            matrix = (0..16).fold(matrix, |matrix, _| reflect(&matrix, &random(rng, n)));
        }
        matrix.into_iter().map(T::narrow).collect()
    }
}

/// (M·H)ᵀ, where H is the reflection along `normal`.
pub fn reflect(matrix: &[f64], normal: &[f64]) -> Vec<f64> {
    let dot = |a: &[f64]| a.iter().zip(normal).map(|(a, b)| a * b).sum::<f64>();
    let (n, length) = (normal.len(), dot(normal));
    let along: Vec<f64> = matrix.chunks(n.max(1)).map(|row| 2.0 * dot(row) / length).collect();
    let m = along.len();
    (0..m * n).map(|at| matrix[at % m * n + at / m] - along[at % m] * normal[at / m]).collect()
}

pub fn identity<T: Checked>(n: usize) -> Vec<T> {
    (0..n * n).map(|index| T::narrow(f64::from(index % (n + 1) == 0))).collect()
}

pub fn transposed<T: Copy>(n: usize, matrix: &[T]) -> Vec<T> {
    (0..n * n).map(|at| matrix[at % n * n + at / n]).collect()
}

/// The matrix with `filler` wherever an element's row and column are not `kept`.
pub fn masked<T: Copy>(
    n: usize,
    matrix: &[T],
    filler: T,
    kept: impl Fn(usize, usize) -> bool,
) -> Vec<T> {
    (0..n * n).map(|at| if kept(at / n, at % n) { matrix[at] } else { filler }).collect()
}
