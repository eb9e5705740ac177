//! Least squares by QR, for the members that are plainly of full rank. That is a third of the work of the
//! [general method](super::least_squares), which takes the others.
//!
//! B is made triangular along with A. Beside the substitution runs another with −|R| above its diagonal and ones for its
//! right-hand side, whose solution bounds the row sums of |R⁻¹|.

use cust_derive::DeviceCopyCore as DeviceCopy;

use super::band::NEGLIGIBLE;
use super::group::Group;
use super::home::Home;
use super::transfer::{scale_for, times_ratio};
use super::triangularize::{Triangular, VECTORS};
use super::{Job, LeastSquares, Needs};
use crate::arch::{FloatInstructions, opaque};
use crate::linalg::status::{decomposed, of_rank};
use crate::scalar::{Field, Number, Ordered, Real};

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
        let LeastSquares { ref matrices, statuses, cutoff, .. } = self.problem;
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

        // ‖A‖₂ is at most the root of its number of parts times the greatest, and ‖R⁻¹‖₂ at most √n times its greatest row sum.
        let of_a = group.common().greatest(n, |k| greatest.get(k));
        let sums =
            group.common().greatest(n, |k| bound(k).times(scale_for(greatest.get(k)).times(of_a)));
        let parts = f64::from(rows) * if T::DTYPE.is_complex() { 2.0 } else { 1.0 };
        let condition =
            sums.times(T::Real::nearest(n.into())).times(T::Real::nearest(parts).sqrt());
        let cutoff =
            T::Real::nearest(cutoff).greatest(T::Real::EPSILON.times(T::Real::nearest(NEGLIGIBLE)));
        let is_clear = condition.times(cutoff) < T::Real::ONE;
        // A B that is not finite spoils X, and so the status.
        let delivery = group.report((statuses, member), of_rank(decomposed(true, is_clear), n));
        group.deliver(delivery, (x, [n, sides]), |row, side| {
            let scales = [row, n + side].map(|column| scale_for(greatest.get(column)));
            times_ratio(unknown(row, side), scales)
        });
    }
}
