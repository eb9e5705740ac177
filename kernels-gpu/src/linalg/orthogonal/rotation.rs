//! Givens rotations, and sweeps of them over neighbouring columns.

use core::ops::Range;

use super::group::{Group, Share, Vector, Work};
use super::home::Home;
use super::underflow_guard;
use crate::scalar::{Field, Real};

/// The map (x, y) → (cosine·x + sine·y, cosine·y − sine·x).
#[derive(Clone, Copy)]
pub struct Rotation<R> {
    pub cosine: R,
    pub sine: R,
}

impl<R: Real> Rotation<R> {
    pub const IDENTITY: Self = Self { cosine: R::ONE, sine: R::ZERO };

    /// LARTG: the one that takes (x, y) to (r, 0), and that r.
    pub fn zeroing(x: R, y: R) -> (Self, R) {
        let squares = x.mul_add(x, y.times(y));
        // A sweep waits on this, so it has no root and no division. One step of Halley's method triples the bits.
        let rough = squares.rough_reciprocal_sqrt();
        let error = (-squares.times(rough)).mul_add(rough, R::ONE);
        let series = error.mul_add(R::nearest(0.375), R::nearest(0.5));
        let inverse = rough.times(error).mul_add(series, rough);
        match squares > underflow_guard() {
            true => {
                (Self { cosine: x.times(inverse), sine: y.times(inverse) }, squares.times(inverse))
            }
            false => (Self::IDENTITY, x),
        }
    }

    pub fn apply<T: Field<Real = R>>(self, x: T, y: T) -> (T, T) {
        let (cosine, sine) = (T::from_real(self.cosine), T::from_real(self.sine));
        (cosine.mul_add(x, sine.times(y)), (-sine).mul_add(x, cosine.times(y)))
    }
}

/// Rotations, of which number k acts on columns k and k + 1: their cosines, and their sines.
#[derive(Clone, Copy)]
pub struct Sweep<R, H: Home>(pub [Vector<R, H>; 2]);

impl<R: Real, H: Home> Sweep<R, H> {
    /// # Safety
    /// There must have been a barrier since the sweep was applied.
    pub unsafe fn set(self, k: u32, rotation: Rotation<R>) {
        self.0[0].set(k, rotation.cosine);
        self.0[1].set(k, rotation.sine);
    }

    /// # Safety
    /// It must be settled.
    pub unsafe fn get(self, k: u32) -> Rotation<R> {
        Rotation { cosine: self.0[0].get(k), sine: self.0[1].get(k) }
    }

    /// LASR: applies some of them in turn to this many `rows` of a `matrix`, with a thread for each.
    ///
    /// # Safety
    /// Those must be settled, and so must the matrix.
    pub unsafe fn apply<T: Field<Real = R>>(
        self,
        group: Group<'_, H>,
        steps: Range<u32>,
        (matrix, rows): (Work<T, H>, u32),
    ) {
        group.for_each(if steps.is_empty() { 0 } else { rows }, |row| {
            let (row, scalar) = (matrix.row(row), |at: usize, k| T::from_real(self.0[at].get(k)));
            let (load, mut left) =
                (|k| [scalar(0, k), scalar(1, k), row.get(k + 1)], row.get(steps.start));
            Share::WHOLE.walk(steps.clone(), load, |k, [cosine, sine, right]| {
                let finished;
                (finished, left) =
                    Rotation { cosine: cosine.real(), sine: sine.real() }.apply(left, right);
                row.set(k, finished);
            });
            row.set(steps.end, left);
        });
    }
}
