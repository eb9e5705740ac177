//! The start of Cuppen's divide and conquer, for a large symmetric eigenproblem.
//!
//! The [tridiagonal](super::tridiagonal) form is padded to a power of two of small *leaves*, and torn between them: each
//! entry that joins two is the rank-one matrix that [`Merge`](super::Merge) puts back. The padding is diagonal, and above all
//! eigenvalues.

use cust_derive::DeviceCopyCore as DeviceCopy;

use super::group::Group;
use super::home::Home;
use super::transfer::unscaled;
use super::tridiagonal::{self, Tridiagonal};
use super::{Job, Needs};
use crate::linalg::Batches;
use crate::linalg::status::decomposed;
use crate::scalar::{Field, Number, Ordered, Real, Scalar};

/// SYTRD, and the tearing of STEDC.
#[derive(Clone, Copy, Debug, DeviceCopy)]
#[repr(C)]
pub struct Divide {
    /// A, of which only the lower triangle is read; the reflectors of all but its first row, and their τ, as
    /// [`Qr`](super::Qr) gives them; the lower triangles of the leaves, one below another; a column with the entry after each;
    /// and the one number that their eigenvalues must be multiplied by.
    pub matrices: Batches<6>,
    /// How many leaves a member has.
    pub leaves: u32,
    /// Room for each member's [status](crate::linalg::status).
    pub statuses: u64,
}

impl Job for Divide {
    fn members(&self) -> u64 {
        self.matrices.len
    }

    fn needs(&self) -> Needs {
        tridiagonal::needs(self.matrices.shape()[0])
    }

    unsafe fn run<T: Field, H: Home>(&self, group: Group<'_, H>, member: u64) {
        let ([n, _], order) = (self.matrices.shape(), (self.matrices.columns[3] as u32).max(1));
        let [a, packed, taus, leaves, joints, unit] = self.matrices.member::<T>(member);
        let Tridiagonal { greatest, band, reflectors } = Tridiagonal::new(group, a, n);
        // No eigenvalue exceeds twice that norm.
        let padding = band.norm(group).mul_add(T::Real::nearest(3.0), T::Real::EPSILON);
        let joint = |row: u32| band.beside_if(row, n - 1);

        let delivery =
            group.report((self.statuses, member), decomposed(greatest.is_finite(), true));
        group.deliver(delivery, (packed, [n - 1; 2]), |row, column| {
            (reflectors.matrix.column(column).get(row).times(reflectors.get(column).scale), column)
        });
        group.deliver(delivery, (taus, [n - 1, 1]), |row, _| (reflectors.get(row).tau, 0));
        group.deliver(delivery, (leaves, [self.leaves * order, order]), |row, column| {
            let (place, before) = (row % order, joint(row.wrapping_sub(1)));
            let torn = |is_torn: bool, entry: T::Real| {
                if is_torn { entry.absolute() } else { T::Real::ZERO }
            };
            let diagonal = if row < n { band.diagonal.get(row) } else { padding };
            let entry = match place.wrapping_sub(column) {
                0 => diagonal
                    .minus(torn(place == 0, before))
                    .minus(torn(place + 1 == order, joint(row))),
                1 => before,
                _ => T::Real::ZERO,
            };
            (T::from_real(entry), column)
        });
        group.deliver(delivery, (joints, [self.leaves, 1]), |leaf, _| {
            (T::from_real(joint((leaf + 1) * order - 1)), 0)
        });
        group.deliver(delivery, (unit, [1, 1]), |_, _| (unscaled(T::ONE, greatest), 0));
    }
}
