//! A = Z·Λ·Zᴴ for a symmetric matrix, as LAPACK's `syev` finds it: reflectors make A [tridiagonal](super::tridiagonal),
//! their product takes its place, and the [QR iteration](super::band) turns that into Z.

use cust_derive::DeviceCopyCore as DeviceCopy;

use super::band::Band;
use super::group::Group;
use super::home::Home;
use super::rotation::Sweep;
use super::transfer::unscaled;
use super::tridiagonal::{self, Tridiagonal};
use super::{Job, Needs};
use crate::linalg::Batches;
use crate::linalg::status::decomposed;
use crate::scalar::{Field, Real};

/// SYEV.
#[derive(Clone, Copy, Debug, DeviceCopy)]
#[repr(C)]
pub struct Eigh {
    /// A, of which only the lower triangle is read; its eigenvalues in ascending order, as one column; and Z.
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
        let ([n, _], [a, values, vectors]) =
            (self.matrices.shape(), self.matrices.member::<T>(member));
        let (z, vector) = (group.matrix::<T>(0), |index| group.vector::<T>(index));
        let Tridiagonal { greatest, band: band @ Band { diagonal, .. }, reflectors } =
            Tridiagonal::new(group, a, n);
        if self.has_vectors {
            group.set_border(z, n);
            reflectors.form(group, n - 1);
        }

        let sweep = Sweep([vector(3).holding(), vector(4).holding()]);
        let has_converged = band.diagonalize(
            (group, greatest.is_finite()),
            |steps, _| band.chase_tridiagonal(steps, sweep),
            |steps| sweep.apply(group, steps, (z, if self.has_vectors { n } else { 0 })),
        );
        let places = vector(5).holding();
        group.sort(n, |k| diagonal.get(k), places);
        let status = decomposed(greatest.is_finite(), has_converged);
        let (delivery, place) =
            (group.report((self.statuses, member), status), |k| places.get(k) as u32);
        group.deliver(delivery, (values.transposed(), [1, n]), |_, k| {
            (unscaled(T::from_real(diagonal.get(k)), greatest), place(k))
        });
        if self.has_vectors {
            group.deliver(delivery, (vectors, [n, n]), |row, k| (z.column(k).get(row), place(k)));
        }
    }
}
