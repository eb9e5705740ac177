//! GEQR2: makes a member upper triangular, in its workspace or [in registers](super::register_columns).

use super::group::{Group, Vector};
use super::home::Home;
use super::householder::Reflectors;
use crate::scalar::Field;

/// How many vectors of the workspace it takes.
pub const VECTORS: u32 = 6;

/// The first matrix of a workspace, with each column scaled by itself: R above the diagonal, and reflectors below.
#[derive(Clone, Copy)]
pub struct Triangular<T: Field, H: Home> {
    pub reflectors: Reflectors<T, H>,
    /// The diagonal of R.
    pub betas: Vector<T::Real, H>,
    /// The greatest magnitude in each column before it was scaled.
    pub greatest: Vector<T::Real, H>,
    pub columns: u32,
}

impl<T: Field, H: Home> Triangular<T, H> {
    /// Takes `count` steps on a matrix of this shape.
    ///
    /// # Safety
    /// The whole group must reach this same call, with the matrix settled.
    pub unsafe fn new(group: Group<'_, H>, [rows, columns]: [u32; 2], count: u32) -> Self {
        let [greatest, betas] = [0, 1].map(|index| group.vector::<T>(index).holding());
        let scalars = [group.vector(2), group.vector(3)];
        let reflectors = Reflectors { matrix: group.matrix(0), rows, count, scalars };
        let form = Self { reflectors, betas, greatest, columns };
        H::triangularize(group, form);
        form
    }

    /// # Safety
    /// As for [`Self::new`].
    pub(super) unsafe fn in_place(self, group: Group<'_, H>) {
        let Self { reflectors, betas, greatest, columns } = self;
        group.normalize((reflectors.matrix, [reflectors.rows, columns]), greatest, true);
        for step in 0..reflectors.count {
            reflectors.annihilate((group, H::LANES), (step, columns), betas);
        }
    }
}
