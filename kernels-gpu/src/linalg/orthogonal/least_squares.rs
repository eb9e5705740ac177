//! The X of least norm among those that make ‖A·X − B‖ least, with small singular values taken for zero.
//!
//! A, or its transpose if it is wide, is made [bidiagonal](super::bidiagonal), and the reflectors of its two sides are
//! applied before and after a solve with that. The norm of a bidiagonal matrix's inverse takes one recurrence. Where it
//! shows that no singular value is near the cutoff, the solve is a substitution. Only the other members pay for an SVD.

use cust_derive::DeviceCopyCore as DeviceCopy;

use super::band::{Band, NEGLIGIBLE};
use super::bidiagonal::{Bidiagonal, VECTORS};
use super::group::{Group, Share, Vector, Work};
use super::home::Home;
use super::householder::Reflectors;
use super::transfer::{scale_for, times_ratio};
use super::{Job, Needs};
use crate::arch::Global;
use crate::linalg::Batches;
use crate::linalg::status::{decomposed, of_rank};
use crate::operator::{Add, Max};
use crate::scalar::{Field, Number, Ordered, Real};

/// GELSS.
#[derive(Clone, Copy, Debug, DeviceCopy)]
#[repr(C)]
pub struct LeastSquares {
    /// A, B and X. There may be no columns in the last two.
    pub matrices: Batches<3>,
    /// Room for each member's [status](crate::linalg::status).
    pub statuses: u64,
    /// Singular values up to this many times the greatest count as zero.
    pub cutoff: f64,
    /// Whether B is the identity, and is not read.
    pub is_identity: bool,
    /// Whether [`FullRank`](super::FullRank) has run, so that members with a positive status are left alone.
    pub is_second: bool,
}

impl LeastSquares {
    /// The longer and the shorter side of A, and the columns of X.
    fn extents(&self) -> [u32; 3] {
        let [rows, columns] = self.matrices.shape();
        [rows.max(columns), rows.min(columns), self.matrices.columns[2] as u32]
    }
}

impl Job for LeastSquares {
    fn members(&self) -> u64 {
        self.matrices.len
    }

    fn needs(&self) -> Needs {
        let ([long, n, sides], [rows, columns]) = (self.extents(), self.matrices.shape());
        // B has a further row, for the greatest magnitudes in its columns.
        let matrices = [[long, n], [rows + 1, sides], [columns, sides], [n, n]];
        Needs { vectors: VECTORS, order: n, matrices, columns: n.max(sides) }
    }

    unsafe fn run<T: Field, H: Home>(&self, mut group: Group<'_, H>, member: u64) {
        let is_solved =
            self.is_second && Global::<f64>::new(self.statuses).offset(member as i64).load() > 0.0;
        if !group.any_in_step(!is_solved) {
            return;
        }
        group.is_own &= !is_solved;
        let ([long, n, sides], [rows, columns]) = (self.extents(), self.matrices.shape());
        let ([a, b, x], is_wide) = (self.matrices.member::<T>(member), rows < columns);
        let form = Bidiagonal::new(group, if is_wide { a.transposed() } else { a }, [long, n]);
        let (c, y, basis) = (group.matrix::<T>(1), group.matrix::<T>(2), group.matrix::<T>(3));
        if self.is_identity {
            group.set_identity(c, [rows, sides], 0);
        }
        group.fetch((b, c), [rows, sides], |_, _| !self.is_identity);
        let of_columns = c.row(rows).holding();
        let of_b = group.normalize((c, [rows, sides]), of_columns, true);
        // Multiplies by U or by Q, or by the adjoint. Q leaves the first row alone.
        let multiply = |is_right: bool, target: Work<T, H>, is_adjoint| {
            let reflectors: Reflectors<T, H> = if is_right { form.right } else { form.left };
            reflectors.multiply(group, (target.skip(is_right.into(), 0), sides), is_adjoint);
        };
        multiply(is_wide, c, true);

        let (band, cutoff) = (form.band, T::Real::nearest(self.cutoff));
        let is_regular = is_clear_of(group, band, cutoff);
        if !is_regular {
            group.set_identity(basis, [n, n], 0);
        }
        let (of_c, of_basis) = ((c.transposed(), sides), (basis, n));
        let targets = if is_wide { [of_basis, of_c] } else { [of_c, of_basis] };
        let has_converged = form.diagonalize(group, !is_regular, targets);
        let size = |k| band.diagonal.get(k).absolute();
        let least = group.common().fold::<_, Max>(0..n, size).times(cutoff);
        let counted = group.common().fold::<_, Add>(0..n, |k| i32::from(size(k) > least));

        // The reflectors of the other side act conjugated, so y is conjugated around them.
        group.for_each_element([columns, sides], |row, side| {
            let (mut sum, c) = (T::ZERO, c.column(side));
            let load = |k| [basis.column(k).get(row), c.get(k), T::from_real(band.diagonal.get(k))];
            Share::WHOLE.only_if(!is_regular && row < n).walk(
                0..n,
                load,
                |_, [entry, side, value]| {
                    if value.real().absolute() > least {
                        sum = entry.mul_add(side.map_parts(|part| part / value.real()), sum);
                    }
                },
            );
            if !is_regular || row >= n {
                y.column(side).set(row, sum.conjugate());
            }
        });
        group.for_each(if is_regular { sides } else { 0 }, |side| {
            substitute(band, is_wide, c.column(side), y.column(side));
        });
        group.sync();
        multiply(!is_wide, y, false);

        let status = decomposed(form.greatest.is_finite() && of_b.is_finite(), has_converged);
        let rank = if is_regular { n } else { counted as u32 };
        let delivery = group.report((self.statuses, member), of_rank(status, rank));
        group.deliver(delivery, (x, [columns, sides]), |row, side| {
            let scales = [form.greatest, of_columns.get(side)].map(scale_for);
            times_ratio(y.column(side).get(row).conjugate(), scales)
        });
    }
}

/// Whether no singular value of a bidiagonal `band` can be near `cutoff` times the greatest, or be mere rounding.
///
/// # Safety
/// The whole group must reach this same call, with the band settled.
unsafe fn is_clear_of<R: Real, H: Home>(group: Group<'_, H>, band: Band<R, H>, cutoff: R) -> bool {
    // Demmel and Kahan's recurrence. Its least term is 1/‖B⁻¹‖₁, which is at most √n times the least singular value.
    let mut term = band.diagonal.get(0).absolute();
    let mut least = term;
    for k in 1..band.n {
        let share = term / term.plus(band.beside.get(k - 1).absolute());
        term = band.diagonal.get(k).absolute().times(share);
        least = least.least(term);
    }
    // The greatest singular value is at most twice this norm.
    let (norm, root) = (band.norm(group), R::nearest(band.n.into()).sqrt());
    let cutoff = cutoff.greatest(R::EPSILON.times(R::nearest(NEGLIGIBLE)));
    least > norm.plus(norm).times(root).times(cutoff)
}

/// Sets `y` to the conjugate of B⁻¹·`c`, or of B⁻ᵀ·`c`.
///
/// # Safety
/// The `band` and `c` must be settled, and `y` must be this thread's alone.
unsafe fn substitute<T: Field, H: Home>(
    band: Band<T::Real, H>,
    is_transposed: bool,
    c: Vector<T, H>,
    y: Vector<T, H>,
) {
    let mut known = T::ZERO;
    for turn in 0..band.n {
        let k = if is_transposed { turn } else { band.n - 1 - turn };
        let joint = band.beside.get(k.wrapping_sub(is_transposed.into()).min(band.n - 1));
        let (rest, pivot) = (T::from_real(-joint).mul_add(known, c.get(k)), band.diagonal.get(k));
        known = rest.map_parts(|part| part / pivot);
        y.set(k, known.conjugate());
    }
}
