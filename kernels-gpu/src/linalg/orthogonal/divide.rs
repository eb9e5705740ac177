//! The start of Cuppen's divide and conquer, for a large symmetric eigenproblem or SVD.
//!
//! A tridiagonal matrix is padded to a power of two of small *leaves*, and torn between them: each entry that joins two is
//! the rank-one matrix that [`Merge`](super::Merge) puts back. The padding is diagonal, and above all eigenvalues.

use cust_derive::DeviceCopyCore as DeviceCopy;

use super::bidiagonal::{self, Bidiagonal};
use super::group::Group;
use super::home::{Home, Phase};
use super::householder::Reflectors;
use super::transfer::{Delivery, unit_of};
use super::tridiagonal::{self, Tridiagonal};
use super::{Job, Needs};
use crate::linalg::Batches;
use crate::matrix::Matrix;
use crate::scalar::{Field, Real, Scalar};

/// Room for each member's torn matrix, which is real.
#[derive(Clone, Copy, Debug, DeviceCopy)]
#[repr(C)]
pub struct Leaves {
    /// The lower triangles of the leaves, one below another; a column with the entry after each; and the one number that
    /// their eigenvalues must be multiplied by, which is NaN if the member is not finite.
    pub matrices: Batches<3>,
    /// How many leaves a member has.
    pub count: u32,
}

impl Leaves {
    /// # Safety
    /// The group must have reduced this `member`, whose `greatest` magnitude that was.
    unsafe fn deliver_unit<R: Real, H: Home>(&self, group: Group<'_, H>, member: u64, greatest: R) {
        let unit = if greatest.is_finite() { unit_of(greatest) } else { R::nan() };
        if group.takes(Phase::Scale) && group.is_leader() {
            self.matrices.member::<R>(member)[2].corner.store(unit);
        }
    }

    /// Tears a matrix of order `n` and of this [norm](super::band::Band::norm). `row` gives an entry of its diagonal, and
    /// the one after that.
    ///
    /// # Safety
    /// As for [`Self::deliver_unit`].
    unsafe fn deliver<R: Real, H: Home>(
        &self,
        (group, member): (Group<'_, H>, u64),
        (n, norm): (u32, R),
        row: impl Fn(u32) -> [R; 2],
    ) {
        let (shape @ [_, order], [leaves, joints, _]) =
            (self.matrices.shape(), self.matrices.member::<R>(member));
        // No eigenvalue exceeds twice that norm.
        let padding = norm.mul_add(R::nearest(3.0), R::EPSILON);
        let padded = |index: u32| if index < n { row(index) } else { [padding, R::ZERO] };
        group.deliver(Delivery::UNREPORTED, (leaves, shape), |row, column| {
            let (place, [diagonal, after], [_, before]) =
                (row % order.max(1), padded(row), padded(row.wrapping_sub(1)));
            let torn = |is_torn: bool, entry: R| {
                if is_torn { entry.absolute() } else { R::ZERO }
            };
            match place.wrapping_sub(column) {
                0 => {
                    diagonal.minus(torn(place == 0, before)).minus(torn(place + 1 == order, after))
                }
                1 => before,
                _ => R::ZERO,
            }
        });
        group.deliver(Delivery::UNREPORTED, (joints, [self.count, 1]), |leaf, _| {
            padded((leaf + 1) * order - 1)[1]
        });
    }
}

/// Writes some `reflectors` and their τ as [`Qr`](super::Qr) does.
///
/// # Safety
/// They must be settled, and both targets must be this group's alone.
unsafe fn deliver_reflectors<T: Field, H: Home>(
    group: Group<'_, H>,
    reflectors: Reflectors<T, H>,
    [packed, taus]: [Matrix<T>; 2],
) {
    let Reflectors { matrix, rows, count, .. } = reflectors;
    group.deliver(Delivery::UNREPORTED, (packed, [rows, count]), |row, column| {
        matrix.column(column).get(row).times(reflectors.get(column).scale)
    });
    group.deliver(Delivery::UNREPORTED, (taus, [count, 1]), |row, _| reflectors.get(row).tau);
}

/// SYTRD, and the tearing of STEDC.
#[derive(Clone, Copy, Debug, DeviceCopy)]
#[repr(C)]
pub struct Divide {
    /// A, of which only the lower triangle is read; the reflectors of all but its first row; and their τ.
    pub matrices: Batches<3>,
    /// Its tridiagonal form.
    pub leaves: Leaves,
}

impl Job for Divide {
    fn members(&self) -> u64 {
        self.matrices.len
    }

    fn needs(&self) -> Needs {
        tridiagonal::needs(self.steps())
    }

    fn steps(&self) -> u32 {
        self.matrices.shape()[0]
    }

    unsafe fn run<T: Field, H: Home>(&self, group: Group<'_, H>, member: u64) {
        let [a, packed, taus] = self.matrices.member::<T>(member);
        let Tridiagonal { greatest, band, reflectors } = Tridiagonal::new(group, a, self.steps());
        self.leaves.deliver_unit(group, member, greatest);
        if group.takes(Phase::Deliver) {
            deliver_reflectors(group, reflectors, [packed, taus]);
            let row = |k| [band.diagonal.get(k), band.beside.get(k)];
            self.leaves.deliver((group, member), (band.n, band.norm(group)), row);
        }
    }
}

/// GEBRD, and the tearing of Golub and Kahan's matrix. That has a diagonal of zeros, and beside it the two diagonals of B in
/// turn. Its eigenvalues are ±σ, and the vector of σ has the elements of v and of u in turn.
#[derive(Clone, Copy, Debug, DeviceCopy)]
#[repr(C)]
pub struct DivideBidiagonal {
    /// A, which is no wider than it is tall; the reflectors from the left, and their τ; and those from the right, of all but
    /// the first column.
    pub matrices: Batches<5>,
    /// That matrix.
    pub leaves: Leaves,
}

impl Job for DivideBidiagonal {
    fn members(&self) -> u64 {
        self.matrices.len
    }

    fn needs(&self) -> Needs {
        let shape @ [_, n] = self.matrices.shape();
        Needs {
            vectors: bidiagonal::VECTORS,
            order: n,
            matrices: [shape, [0; 2], [0; 2], [0; 2]],
            columns: n,
        }
    }

    fn steps(&self) -> u32 {
        self.matrices.shape()[1]
    }

    unsafe fn run<T: Field, H: Home>(&self, group: Group<'_, H>, member: u64) {
        let [a, of_left, left_taus, of_right, right_taus] = self.matrices.member::<T>(member);
        let Bidiagonal { greatest, band, left, right } =
            Bidiagonal::new(group, a, self.matrices.shape());
        self.leaves.deliver_unit(group, member, greatest);
        if group.takes(Phase::Deliver) {
            deliver_reflectors(group, left, [of_left, left_taus]);
            deliver_reflectors(group, right, [of_right, right_taus]);
            let row = |k: u32| {
                [
                    T::Real::ZERO,
                    if k.is_multiple_of(2) { band.diagonal } else { band.beside }.get(k / 2),
                ]
            };
            self.leaves.deliver((group, member), (2 * band.n, band.norm(group)), row);
        }
    }
}
