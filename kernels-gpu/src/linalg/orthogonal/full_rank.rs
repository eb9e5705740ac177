//! Least squares by QR, for the members that are plainly of full rank. That is a third of the work of the
//! [general method](super::least_squares), which takes the others.
//!
//! B is made triangular along with A. Beside the substitution runs another with −|R| above its diagonal and ones for its
//! right-hand side, whose solution bounds the row sums of |R⁻¹|. That bound grows quickly with the order, so where it leaves
//! a doubt, R⁻¹ itself is measured.

use cust_derive::DeviceCopyCore as DeviceCopy;

use super::band::NEGLIGIBLE;
use super::group::{Group, Share, Vector, Work};
use super::home::Home;
use super::transfer::{scale_for, times_ratio};
use super::triangularize::{Triangular, VECTORS};
use super::{Job, LeastSquares, Needs};
use crate::arch::{FloatInstructions, opaque};
use crate::index::array_of;
use crate::linalg::status::{decomposed, of_rank};
use crate::operator::Add;
use crate::scalar::{Field, Number, Ordered, Real};

/// A measured condition must be this many times below the limit, so that rounding cannot hide a lack of rank.
const MARGIN: f64 = 4.0;

/// GELS, for an A that is no wider than it is tall and a B that is given. The status of a member that it leaves is not
/// positive.
#[derive(Clone, Copy, Debug, DeviceCopy)]
#[repr(C)]
pub struct FullRank {
    /// The systems.
    pub problem: LeastSquares,
    /// Whether A is upper triangular already.
    pub is_triangular: bool,
}

impl FullRank {
    /// A bound on the condition, if the row `sums` of |R⁻¹| times A's greatest part are at most this.
    pub(super) fn bound_by_rows<T: Field>(&self, sums: T::Real) -> T::Real {
        // ‖A‖₂ is at most the root of its number of parts times the greatest, and ‖R⁻¹‖₂ at most √n times its greatest row sum.
        let [rows, n] = self.problem.matrices.shape();
        let parts = f64::from(rows) * if T::DTYPE.is_complex() { 2.0 } else { 1.0 };
        sums.times(T::Real::nearest(n.into())).times(T::Real::nearest(parts).sqrt())
    }

    /// Whether no singular value is near the cutoff, given a bound on the `condition`.
    pub(super) fn is_clear<T: Field>(&self, condition: T::Real) -> bool {
        let least = T::Real::EPSILON.times(T::Real::nearest(NEGLIGIBLE));
        condition.times(T::Real::nearest(self.problem.cutoff).greatest(least)) < T::Real::ONE
    }
}

/// ‖R‖·‖R⁻¹‖ in the Frobenius norm, for an `r` of order `n` with these `inverses` of its diagonal, whose columns have each been
/// multiplied by a `weight`. A thread finds a column of R⁻¹, and keeps it in the row of that number, left of the diagonal.
///
/// # Safety
/// The whole group must reach this same call, with R settled, and nothing using its lower triangle or the last two vectors.
unsafe fn condition<T: Field, H: Home>(
    group: Group<'_, H>,
    (r, n): (Work<T, H>, u32),
    inverses: Vector<T::Real, H>,
    weight: impl Fn(u32) -> T::Real,
) -> T::Real {
    let [of_r, of_inverse] =
        array_of(|index| group.vector::<T>(VECTORS - 1 - index as u32).holding::<T::Real>());
    group.for_each(n, |column| {
        let (z, last, unit) = (r.row(column), inverses.get(column), T::Real::ONE / weight(column));
        let mut squares = [unit / last, last.times(weight(column))].map(|of| of.times(of));
        let mut row = column;
        while row > 0 {
            row = opaque(row - 1);
            let entry = r.column(column).get(row);
            let mut sum = entry.scaled(last);
            let load = |k| [r.row(row).get(k), z.get(k)];
            Share::WHOLE
                .walk(row + 1..column, load, |_, [of_r, of_z]| sum = of_r.mul_add(of_z, sum));
            let found = sum.scaled(-inverses.get(row));
            z.set(row, found);
            squares = [
                entry.scaled(unit).add_square(squares[0]),
                found.scaled(weight(row)).add_square(squares[1]),
            ];
        }
        of_r.set(column, squares[0]);
        of_inverse.set(column, squares[1]);
    });
    group.sync();
    let norm = |squares: Vector<T::Real, H>| {
        group.common().fold::<_, Add>(0..n, |k| squares.get(k)).sqrt()
    };
    norm(of_r).times(norm(of_inverse))
}

impl Job for FullRank {
    fn members(&self) -> u64 {
        self.problem.matrices.len
    }

    fn needs(&self) -> Needs {
        let [rows, n] = self.problem.matrices.shape();
        let columns = n + self.problem.matrices.columns[2] as u32;
        Needs {
            vectors: VECTORS,
            order: columns,
            matrices: [[rows, columns], [0; 2], [0; 2], [0; 2]],
            columns,
        }
    }

    unsafe fn run<T: Field, H: Home>(&self, group: Group<'_, H>, member: u64) {
        let LeastSquares { ref matrices, statuses, .. } = self.problem;
        let ([rows, n], sides) = (matrices.shape(), matrices.columns[2] as u32);
        let ([a, b, x], r) = (matrices.member::<T>(member), group.matrix::<T>(0));
        let c = r.skip(0, n);
        group.start_fetch((a, r), [rows, n], |_, _| true);
        group.fetch((b, c), [rows, sides], |_, _| true);
        let Triangular { betas, greatest, .. } = Triangular::<T, H>::new(
            group,
            [rows, n + sides],
            if self.is_triangular { 0 } else { n },
        );

        // The reflectors' scalars have done their work.
        let [inverses, bounds] = [2, 3].map(|index| group.vector::<T>(index).holding::<T::Real>());
        group.for_each(n, |k| {
            inverses.set(
                k,
                T::Real::ONE
                    / if self.is_triangular { r.column(k).get(k).real() } else { betas.get(k) },
            );
            bounds.set(k, T::Real::ONE);
        });
        let unknown = |k: u32, side: u32| c.column(side).get(k).scaled(inverses.get(k));
        let bound = |k: u32| bounds.get(k).times(inverses.get(k).absolute());
        for k in (1..n).rev() {
            group.sync();
            group.for_each(k, |row| {
                let entry = r.column(k).get(row);
                bounds.set(row, entry.rough_magnitude().mul_add(bound(k), bounds.get(row)));
                let mut side = 0;
                while side < sides {
                    c.column(side)
                        .set(row, (-entry).mul_add(unknown(k, side), c.column(side).get(row)));
                    side = opaque(side + 1);
                }
            });
        }
        group.sync();

        let of_a = group.common().greatest(n, |k| greatest.get(k));
        let sums =
            group.common().greatest(n, |k| bound(k).times(scale_for(greatest.get(k)).times(of_a)));
        let mut is_clear = self.is_clear::<T>(self.bound_by_rows::<T>(sums));
        if group.any_in_step(!is_clear) {
            let weight = |k: u32| scale_for(greatest.get(k)).times(of_a);
            let measured = condition(group, (r, n), inverses, weight);
            is_clear |= self.is_clear::<T>(measured.times(T::Real::nearest(MARGIN)));
        }
        // A B that is not finite spoils X, and so the status.
        let delivery = group.report((statuses, member), of_rank(decomposed(true, is_clear), n));
        group.deliver(delivery, (x, [n, sides]), |row, side| {
            let scales = [row, n + side].map(|column| scale_for(greatest.get(column)));
            times_ratio(unknown(row, side), scales)
        });
    }
}
