//! Matrices of any shape that are hard on orthogonal decompositions, after LAPACK's test families.

use ferrokern::reference::Checked;
use rand::rngs::SmallRng;

use crate::matrices::{Kind, reflect};
use crate::support::random;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Family {
    Random,
    Zero,
    /// Of rank one, with exact cancellation in every step.
    Ones,
    /// Singular values that are a few ulps apart.
    Clustered,
    /// Singular values of 1 and 2.
    Repeated,
    /// Singular values from 1 down to ε.
    Geometric,
    /// Half of the singular values are zero.
    Deficient,
    /// Entries that fall through the whole range toward the last corner, or toward the first.
    Graded {
        is_reversed: bool,
    },
    /// Three diagonals, with Wilkinson's nearly equal pairs of eigenvalues.
    Wilkinson,
    /// Two diagonals, with zeros on the main one.
    Bidiagonal,
    NearUnderflow,
    NearOverflow,
}

impl Family {
    pub const ALL: [Self; 13] = [
        Self::Random,
        Self::Zero,
        Self::Ones,
        Self::Clustered,
        Self::Repeated,
        Self::Geometric,
        Self::Deficient,
        Self::Graded { is_reversed: false },
        Self::Graded { is_reversed: true },
        Self::Wilkinson,
        Self::Bidiagonal,
        Self::NearUnderflow,
        Self::NearOverflow,
    ];

    /// The size of its entries.
    pub fn scale<T: Checked>(self) -> f64 {
        match self {
            Self::NearUnderflow => Kind::NearUnderflow.scale::<T>(),
            Self::NearOverflow => Kind::NearOverflow.scale::<T>(),
            _ => 1.0,
        }
    }

    /// One of this shape. If it `is_symmetric`, only its lower triangle counts.
    pub fn make<T: Checked>(
        self,
        rng: &mut SmallRng,
        [m, n]: [usize; 2],
        is_symmetric: bool,
    ) -> Vec<T> {
        let (noise, k) = (random::<f64>(rng, m * n), m.min(n));
        let entry = |at: usize| {
            let (row, column, noise) = (at / n, at % n, noise[at]);
            match self {
                Self::Random | Self::NearUnderflow | Self::NearOverflow => {
                    noise * self.scale::<T>()
                }
                Self::Ones => 1.0,
                Self::Graded { is_reversed } => {
                    let depth = if is_reversed { m + n - 2 - row - column } else { row + column };
                    noise * Kind::NearUnderflow.scale::<T>().powf(depth as f64 / (m + n) as f64)
                }
                Self::Wilkinson if row == column => row.abs_diff(k / 2) as f64,
                Self::Wilkinson if row.abs_diff(column) == 1 => 1.0,
                Self::Bidiagonal if row.abs_diff(column) == 1 && (is_symmetric || row < column) => {
                    noise
                }
                _ if row != column => 0.0,
                Self::Bidiagonal if row % 3 != 1 => noise,
                Self::Clustered => 1.0 + 3.0 * T::ROUNDOFF * row as f64,
                Self::Repeated => (1 + row % 2) as f64,
                Self::Geometric => noise.signum() * T::ROUNDOFF.powf(row as f64 / k as f64),
                Self::Deficient if row % 2 == 0 => noise + noise.signum(),
                _ => 0.0,
            }
        };
        let mut matrix: Vec<f64> = (0..m * n).map(entry).collect();
        if matches!(self, Self::Clustered | Self::Repeated | Self::Geometric | Self::Deficient) {
            for _ in 0..3 {
                let of_rows = random(rng, n);
                let of_columns = if is_symmetric { of_rows.clone() } else { random(rng, m) };
                matrix = reflect(&reflect(&matrix, &of_rows), &of_columns);
            }
        }
        matrix.into_iter().map(T::narrow).collect()
    }
}
