//! Givens rotations, and sweeps of them over neighbouring columns.

use core::ops::Range;

use super::group::{Group, Share, Vector, Work};
use super::home::Home;
use super::workspace::Address;
use crate::linalg::roots::{reciprocal_sqrt, underflow_guard};
use crate::scalar::{Field, Pair, Real, Run};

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
        let inverse = reciprocal_sqrt(squares);
        match squares > underflow_guard() {
            true => {
                (Self { cosine: x.times(inverse), sine: y.times(inverse) }, squares.times(inverse))
            }
            false => (Self::IDENTITY, x),
        }
    }

    /// This one, and then the `next`.
    pub fn then(self, next: Self) -> Self {
        let (sine, cosine) = next.apply(self.sine, self.cosine);
        Self { cosine, sine }
    }

    pub fn apply<T: Field<Real = R>>(self, x: T, y: T) -> (T, T) {
        let Self { cosine, sine } = self;
        let turn =
            |x: R, y: R| [cosine.mul_add(x, sine.times(y)), (-sine).mul_add(x, cosine.times(y))];
        let real = turn(x.real(), y.real());
        let imaginary = x.imaginary().zip(y.imaginary()).map_or(real, |(x, y)| turn(x, y));
        (T::from_parts(real[0], imaginary[0]), T::from_parts(real[1], imaginary[1]))
    }
}

/// Rotations, of which number k acts on columns k and k + 1, as pairs of a cosine and a sine.
#[derive(Clone, Copy)]
pub struct Sweep<R, H: Home>(pub Vector<R, H>);

impl<R: Real, H: Home> Sweep<R, H> {
    /// # Safety
    /// There must have been a barrier since the sweep was applied.
    pub unsafe fn set(self, k: u32, rotation: Rotation<R>) {
        self.0.at(k).write(Pair::from_fn(|lane| [rotation.cosine, rotation.sine][lane]));
    }

    /// # Safety
    /// It must be settled.
    pub unsafe fn get(self, k: u32) -> Rotation<R> {
        let pair = self.0.at(k).read::<Pair<R>>();
        Rotation { cosine: pair[0], sine: pair[1] }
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
            let row = matrix.row(row);
            let load = |k| {
                let Rotation { cosine, sine } = self.get(k);
                [T::from_real(cosine), T::from_real(sine), row.get(k + 1)]
            };
            let mut left = row.get(steps.start);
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
