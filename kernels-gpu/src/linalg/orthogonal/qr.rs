//! A = Q·R by Householder's method, and products with Q.
//!
//! Each column is scaled by itself, so its errors are small beside its own norm, whatever the others' are.

use cust_derive::DeviceCopyCore as DeviceCopy;

use super::group::Group;
use super::home::Home;
use super::householder::{Reflector, multiply};
use super::transfer::{Delivery, unit_of};
use super::triangularize::{Triangular, VECTORS};
use super::workspace::Columns;
use super::{Job, Needs};
use crate::linalg::Batches;
use crate::linalg::status::decomposed;
use crate::scalar::Field;

/// GEQRF.
#[derive(Clone, Copy, Debug, DeviceCopy)]
#[repr(C)]
pub struct Qr {
    /// A; R on and above the diagonal, with the reflectors below it; and their τ, as one column.
    pub matrices: Batches<3>,
    /// Room for each member's [status](crate::linalg::status).
    pub statuses: u64,
}

impl Job for Qr {
    fn members(&self) -> u64 {
        self.matrices.len
    }

    fn needs(&self) -> Needs {
        let shape @ [_, columns] = self.matrices.shape();
        Needs {
            vectors: VECTORS,
            order: columns,
            matrices: [shape, [0; 2], [0; 2], [0; 2]],
            columns,
        }
    }

    unsafe fn run<T: Field, H: Home>(&self, group: Group<'_, H>, member: u64) {
        let shape @ [rows, columns] = self.matrices.shape();
        let ([a, packed, taus], matrix) = (self.matrices.member::<T>(member), group.matrix(0));
        group.fetch((a, matrix), shape, |_, _| true);
        let Triangular { reflectors, betas, greatest, .. } =
            Triangular::<T, H>::new(group, shape, rows.min(columns));
        let is_finite = group.common().greatest(columns, |column| greatest.get(column)).is_finite();

        let units = group.vector::<T>(VECTORS - 1);
        group.for_each(columns, |k| {
            units.set(k, T::from_real(unit_of(greatest.get(k))));
            if k < rows {
                matrix.column(k).set(k, T::from_real(betas.get(k)));
            }
        });
        let delivery = group.report((self.statuses, member), decomposed(is_finite, true));
        group.deliver(delivery, (packed, shape), |row, column| {
            let factors = if row > column { reflectors.scalars[1] } else { units };
            matrix.column(column).get(row).times(factors.get(column))
        });
        group.deliver(delivery, (taus, [reflectors.count, 1]), |row, _| reflectors.get(row).tau);
    }
}

/// ORMQR: X = Q·B or Qᴴ·B, where Q is square.
#[derive(Clone, Copy, Debug, DeviceCopy)]
#[repr(C)]
pub struct ApplyQ {
    /// X, B, and the reflectors and their τ as [`Qr`] gives them. The columns of the reflectors must be contiguous,
    /// and follow each other.
    pub matrices: Batches<4>,
    /// How many reflectors there are.
    pub count: u32,
    /// Whether it is Qᴴ.
    pub is_adjoint: bool,
    /// Whether B is the identity, and is not read.
    pub is_identity: bool,
}

impl Job for ApplyQ {
    fn members(&self) -> u64 {
        self.matrices.len
    }

    fn needs(&self) -> Needs {
        let shape @ [_, columns] = self.matrices.shape();
        Needs { vectors: 1, order: columns, matrices: [shape, [0; 2], [0; 2], [0; 2]], columns }
    }

    unsafe fn run<T: Field, H: Home>(&self, group: Group<'_, H>, member: u64) {
        let shape @ [rows, _] = self.matrices.shape();
        let [x, b, packed, taus] = self.matrices.member::<T>(member);
        let (matrix, greatest) = (group.matrix(0), group.vector::<T>(0).holding());
        if self.is_identity {
            group.set_identity(matrix, shape, 0);
        }
        group.fetch((b, matrix), shape, |_, _| !self.is_identity);
        group.normalize((matrix, shape), greatest, true);
        let reflector = |step: u32| Reflector { tau: taus.at(step, 0u32).load(), scale: T::ONE };
        let reflectors = (Columns::new(packed.corner.cast::<u8>(), rows), self.count, reflector);
        multiply(group, reflectors, (matrix, shape), self.is_adjoint);
        group.deliver(Delivery::UNREPORTED, (x, shape), |row, column| {
            matrix.column(column).get(row).scaled(unit_of(greatest.get(column)))
        });
    }
}
