//! The implicit QR iteration, which diagonalises a symmetric tridiagonal matrix or an upper bidiagonal one.
//!
//! One thread chases the bulge down the last block that has not split, and notes its rotations. Then all threads apply
//! those to the rows of the vectors.
//!
//! An entry is negligible beside the norm of the whole matrix. That is all the accuracy which the reduction has left,
//! and so the iteration converges however the matrix is graded.

use core::ops::Range;

use super::group::{Group, Share, Vector};
use super::home::Home;
use super::rotation::{Rotation, Sweep};
use crate::arch::opaque;
use crate::scalar::Real;

/// LAPACK's limit on the sweeps for each value. Two are usual.
const MOST_SWEEPS: u32 = 30;

/// The tolerance, in units of ε. Below a few, a shift may round to a value that makes no progress.
pub const NEGLIGIBLE: f64 = 4.0;

/// A matrix of two diagonals.
#[derive(Clone, Copy)]
pub struct Band<R, H: Home> {
    pub n: u32,
    pub diagonal: Vector<R, H>,
    /// Its element k joins rows and columns k and k + 1. The last is zero.
    pub beside: Vector<R, H>,
    /// Room for the ends of a sweep.
    pub ends: Vector<i32, H>,
}

impl<R: Real, H: Home> Band<R, H> {
    /// The greatest sum of the magnitudes in a row of the upper half.
    ///
    /// # Safety
    /// The whole group must reach this same call, with the band settled.
    pub unsafe fn norm(self, group: Group<'_, H>) -> R {
        group.common().greatest(self.n, |k| {
            self.diagonal.get(k).absolute().plus(self.beside.get(k).absolute())
        })
    }

    /// Takes sweeps until the band is diagonal, and tells whether it is. The leader calls `chase` with the steps of
    /// each and the tolerance, and is told where the last block starts after it. Then all threads call `rotate`. If it is not
    /// `wanted`, it only keeps in step.
    ///
    /// # Safety
    /// The whole group must reach this same call, with the band settled.
    pub unsafe fn diagonalize(
        self,
        (group, is_wanted): (Group<'_, H>, bool),
        chase: impl Fn(Range<u32>, R) -> u32,
        rotate: impl Fn(Range<u32>),
    ) -> bool {
        let tolerance = self.norm(group).times(R::EPSILON.times(R::nearest(NEGLIGIBLE)));
        let is_joined = |k: u32| self.beside.get(k).absolute() > tolerance;
        let (mut start, mut end) = (self.n, if is_wanted { self.n - 1 } else { 0 });
        for _ in 0..MOST_SWEEPS.saturating_mul(self.n) {
            group.sync();
            if group.is_leader() {
                while end > 0 && !is_joined(end - 1) {
                    end -= 1;
                }
                if start >= end {
                    start = end;
                    while start > 0 && is_joined(start - 1) {
                        start -= 1;
                    }
                }
                self.ends.set(0, start as i32);
                self.ends.set(1, end as i32);
                if start < end {
                    start = chase(start..end, tolerance);
                }
            }
            group.sync();
            end = self.ends.get(1) as u32;
            if !group.any_in_step(end > 0) {
                break;
            }
            rotate(self.ends.get(0) as u32..end);
        }
        group.sync();
        end == 0
    }

    /// A sweep of a symmetric matrix, with Wilkinson's shift.
    ///
    /// # Safety
    /// Only [`Self::diagonalize`] may have it called.
    pub unsafe fn chase_tridiagonal(
        self,
        Range { start, end }: Range<u32>,
        tolerance: R,
        sweep: Sweep<R, H>,
    ) -> u32 {
        let Self { diagonal, beside, .. } = self;
        let (last, joint) = (diagonal.get(end), beside.get(end - 1));
        let half_gap = diagonal.get(end - 1).minus(last).times(R::nearest(0.5));
        let root = length(half_gap, joint);
        let far = if half_gap < R::ZERO { half_gap.minus(root) } else { half_gap.plus(root) };
        let shift = (-joint).mul_add(joint.times(far.near_reciprocal()), last);

        // The corner of the 2 × 2 block that is rotated next, and the entry beside it.
        let (mut corner, mut joint) = (diagonal.get(start), beside.get(start));
        let (mut x, mut bulge) = (corner.minus(shift), joint);
        let split = self.sweep(start..end, tolerance, |k| {
            let (next, further) = (diagonal.get(k + 1), beside.get(k + 1));
            let (rotation @ Rotation { cosine, sine }, finished) = Rotation::zeroing(x, bulge);
            let mixed = sine.mul_add(next.minus(corner), cosine.times(joint.plus(joint)));
            diagonal.set(k, sine.mul_add(mixed, corner));
            (corner, x) = ((-sine).mul_add(mixed, next), cosine.mul_add(mixed, -joint));
            (bulge, joint) = (sine.times(further), cosine.times(further));
            sweep.set(k, rotation);
            finished
        });
        beside.set(end - 1, x);
        diagonal.set(end, corner);
        split
    }

    /// A sweep of a bidiagonal matrix, with rotations from the left and from the right.
    ///
    /// # Safety
    /// Only [`Self::diagonalize`] may have it called.
    pub unsafe fn chase_bidiagonal(
        self,
        steps: Range<u32>,
        tolerance: R,
        sweeps: [Sweep<R, H>; 2],
    ) -> u32 {
        let mut is_singular = false;
        Share::WHOLE.walk(
            steps.start..steps.end + 1,
            |k| [self.diagonal.get(k)],
            |k, [entry]| {
                if entry.absolute() <= tolerance {
                    self.diagonal.set(k, R::ZERO);
                    is_singular = true;
                }
            },
        );
        // A zero would stop the bulge. Without a shift there is none, and one sweep splits the zero off.
        if is_singular {
            self.chase_unshifted(steps, tolerance, sweeps)
        } else {
            self.chase_shifted(steps, tolerance, sweeps)
        }
    }

    /// Golub and Kahan's step. The shift is the lesser singular value of the last 2 × 2 block.
    ///
    /// # Safety
    /// As for [`Self::chase_bidiagonal`].
    unsafe fn chase_shifted(
        self,
        Range { start, end }: Range<u32>,
        tolerance: R,
        [left, right]: [Sweep<R, H>; 2],
    ) -> u32 {
        let Self { diagonal, beside, .. } = self;
        let (upper, lower) = (diagonal.get(end - 1).absolute(), diagonal.get(end).absolute());
        let joint = beside.get(end - 1);
        let twice_greater =
            length(upper.plus(lower), joint).plus(length(upper.minus(lower), joint));
        let shift = upper.plus(upper).times(lower).times(twice_greater.near_reciprocal());

        let (mut corner, mut joint) = (diagonal.get(start), beside.get(start));
        let size = corner.absolute();
        let (mut x, mut bulge) =
            (size.minus(shift).times(size.plus(shift).times(corner.near_reciprocal())), joint);
        let split = self.sweep(start..end, tolerance, |k| {
            let (next, further) = (diagonal.get(k + 1), beside.get(k + 1));
            let (of_columns, joined) = Rotation::zeroing(x, bulge);
            (corner, joint) = of_columns.apply(corner, joint);
            let (of_rows, finished) = Rotation::zeroing(corner, of_columns.sine.times(next));
            diagonal.set(k, finished);
            (x, corner) = of_rows.apply(joint, of_columns.cosine.times(next));
            (bulge, joint) = (of_rows.sine.times(further), of_rows.cosine.times(further));
            left.set(k, of_rows);
            right.set(k, of_columns);
            joined
        });
        beside.set(end - 1, x);
        diagonal.set(end, corner);
        split
    }

    /// Demmel and Kahan's step.
    ///
    /// # Safety
    /// As for [`Self::chase_bidiagonal`].
    unsafe fn chase_unshifted(
        self,
        Range { start, end }: Range<u32>,
        tolerance: R,
        [left, right]: [Sweep<R, H>; 2],
    ) -> u32 {
        let Self { diagonal, beside, .. } = self;
        let (mut of_rows, mut corner) = (Rotation::<R>::IDENTITY, diagonal.get(start));
        let split = self.sweep(start..end, tolerance, |k| {
            let next = diagonal.get(k + 1);
            let (of_columns, joined) = Rotation::zeroing(corner, beside.get(k));
            let before = of_rows.sine.times(joined);
            let finished;
            (of_rows, finished) =
                Rotation::zeroing(of_rows.cosine.times(joined), of_columns.sine.times(next));
            diagonal.set(k, finished);
            corner = of_columns.cosine.times(next);
            left.set(k, of_rows);
            right.set(k, of_columns);
            before
        });
        beside.set(end - 1, of_rows.sine.times(corner));
        diagonal.set(end, of_rows.cosine.times(corner));
        split
    }

    /// Takes some `steps`, each of which gives the entry that joins its row to the one before. It returns the last row that
    /// this leaves apart, or else the first.
    ///
    /// # Safety
    /// The band must be this thread's alone.
    unsafe fn sweep(self, steps: Range<u32>, tolerance: R, mut step: impl FnMut(u32) -> R) -> u32 {
        let (mut k, mut split) = (steps.start, steps.start);
        while k < steps.end {
            let joint = step(k);
            if k > steps.start {
                self.beside.set(k - 1, joint);
            }
            split = if joint.absolute() > tolerance { split } else { k };
            k = opaque(k + 1);
        }
        split
    }
}

fn length<R: Real>(x: R, y: R) -> R {
    Rotation::zeroing(x, y).1.absolute()
}
