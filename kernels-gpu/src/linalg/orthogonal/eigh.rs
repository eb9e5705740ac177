//! A = Z·Λ·Zᴴ for a Hermitian matrix, as LAPACK's `syev` finds it: reflectors make A [tridiagonal](super::tridiagonal),
//! their product takes its place, and the [QR iteration](super::band) turns that into Z.

use cust_derive::DeviceCopyCore as DeviceCopy;

use super::band::Band;
use super::group::Group;
use super::home::Home;
use super::rotation::Sweep;
use super::transfer::unit_of;
use super::tridiagonal::{self, Tridiagonal};
use super::{Job, Needs};
use crate::linalg::Batches;
use crate::linalg::status::decomposed;
use crate::scalar::{Field, Number};

/// SYEV.
#[derive(Clone, Copy, Debug, DeviceCopy)]
#[repr(C)]
pub struct Eigh {
    /// A, of which only the lower triangle counts; its eigenvalues in ascending order, as one column of reals; and Z.
    pub matrices: Batches<3>,
    /// Room for each member's [status](crate::linalg::status).
    pub statuses: u64,
    /// Whether Z is written.
    pub has_vectors: bool,
}

impl Job for Eigh {
    const IS_SERIAL: bool = true;

    fn members(&self) -> u64 {
        self.matrices.len
    }

    fn needs(&self) -> Needs {
        tridiagonal::needs(self.matrices.shape()[0])
    }

    unsafe fn run<T: Field, H: Home>(&self, group: Group<'_, H>, member: u64) {
        let ([n, _], [a, _, vectors]) = (self.matrices.shape(), self.matrices.member::<T>(member));
        let values = self.matrices.member::<T::Real>(member)[1];
        let z = group.matrix::<T>(0);
        let Tridiagonal { greatest, band: band @ Band { diagonal, .. }, reflectors } =
            Tridiagonal::new(group, a, n);
        if self.has_vectors {
            group.set_border(z, n);
            reflectors.form(group, n - 1);
        }

        let sweep = Sweep(group.pairs::<T>(3));
        let has_converged = band.diagonalize(
            (group, greatest.is_finite()),
            |steps, tolerance| band.chase_tridiagonal(steps, tolerance, sweep),
            |steps| sweep.apply(group, steps, (z, if self.has_vectors { n } else { 0 })),
        );
        let (order, status) =
            (group.vector::<T>(5).holding(), decomposed(greatest.is_finite(), has_converged));
        group.sort(if status > 0.0 { n } else { 0 }, |k| diagonal.get(k), order);
        let (delivery, sorted) =
            (group.report((self.statuses, member), status), |k| order.get(k) as u32);
        group.deliver(delivery, (values, [n, 1]), |k, _| {
            diagonal.get(sorted(k)).times(unit_of(greatest))
        });
        if self.has_vectors {
            group.deliver(delivery, (vectors, [n, n]), |row, k| z.column(sorted(k)).get(row));
        }
    }
}
