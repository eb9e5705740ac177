//! GEBD2: A = U·B·Qᵀ with an upper bidiagonal B, for an A that is no wider than it is tall.

use core::ops::Range;

use super::band::Band;
use super::group::{Group, Work};
use super::home::{Home, Phase};
use super::householder::Reflectors;
use super::rotation::Sweep;
use crate::matrix::Matrix;
use crate::scalar::{Field, Scalar};

/// How many vectors of the workspace it takes.
pub const VECTORS: u32 = 11;

/// That form of a member, which has been scaled. It lies in the first matrix of the workspace.
#[derive(Clone, Copy)]
pub struct Bidiagonal<T: Field, H: Home> {
    /// The greatest magnitude in the member before it was scaled.
    pub greatest: T::Real,
    pub band: Band<T::Real, H>,
    /// U.
    pub left: Reflectors<T, H>,
    /// Q, without its first row and column.
    pub right: Reflectors<T, H>,
}

impl<T: Field, H: Home> Bidiagonal<T, H> {
    /// It takes a step for each column.
    ///
    /// # Safety
    /// The whole group must reach this same call, with an `a` of this `shape`.
    pub unsafe fn new(group: Group<'_, H>, a: Matrix<T>, shape @ [rows, n]: [u32; 2]) -> Self {
        let (matrix, vector) = (group.matrix::<T>(0), |index| group.vector::<T>(index));
        if group.takes(Phase::Fetch) {
            group.fetch((a, matrix), shape, |_, _| true);
        }
        let greatest = group.normalize((matrix, shape), vector(0).holding(), false);

        let (diagonal, beside) = (vector(0).holding(), vector(1).holding());
        let left = Reflectors { matrix, rows, count: n, scalars: [vector(3), vector(4)] };
        let (matrix, scalars) = (matrix.skip(0, 1).transposed(), [vector(5), vector(6)]);
        let right = Reflectors { matrix, rows: n - 1, count: n - 1, scalars };
        for step in group.steps(n) {
            if group.takes(Phase::Half(2 * step)) {
                if group.is_leader() {
                    beside.set(step, T::Real::ZERO);
                }
                left.annihilate((group, H::LANES), (step, n), diagonal);
            }
            if group.takes(Phase::Half(2 * step + 1)) && step + 1 < n {
                // Neighbouring rows lie side by side, so a warp takes several.
                right.annihilate((group, H::LANES.min(8)), (step, rows), beside);
            }
        }
        Self {
            greatest,
            band: Band { n, diagonal, beside, ends: vector(2).holding() },
            left,
            right,
        }
    }

    /// Finds B = X·Σ·Yᵀ if that `is_wanted`, and tells whether it converged. Σ replaces the diagonal, with any signs and
    /// in no order. The `targets`, which have this many rows, are multiplied by X and by Y from the right.
    ///
    /// # Safety
    /// The whole group must reach this same call, with nothing but this to come for the targets.
    pub unsafe fn diagonalize(
        self,
        group: Group<'_, H>,
        is_wanted: bool,
        targets: [(Work<T, H>, u32); 2],
    ) -> bool {
        let sweeps = [Sweep(group.pairs::<T>(7)), Sweep(group.pairs::<T>(9))];
        self.band.diagonalize(
            (group, is_wanted && self.greatest.is_finite()),
            |steps, tolerance| self.band.chase_bidiagonal(steps, tolerance, sweeps),
            |steps: Range<u32>| {
                sweeps[0].apply(group, steps.clone(), targets[0]);
                sweeps[1].apply(group, steps, targets[1]);
            },
        )
    }
}
