//! A = U·Σ·Vᴴ, as LAPACK's `gesvd` finds it: reflectors make A [bidiagonal](super::bidiagonal), and the
//! [QR iteration](super::band) turns their products into U and V. Those are orthonormal at any rank, since they are
//! made of nothing but reflectors and rotations.

use cust_derive::DeviceCopyCore as DeviceCopy;

use super::bidiagonal::{Bidiagonal, VECTORS};
use super::group::Group;
use super::home::Home;
use super::householder::Reflectors;
use super::transfer::unit_of;
use super::{Job, Needs};
use crate::linalg::Batches;
use crate::linalg::status::decomposed;
use crate::scalar::{Field, Number, Ordered, Scalar};

/// GESVD, for an A that is no wider than it is tall.
#[derive(Clone, Copy, Debug, DeviceCopy)]
#[repr(C)]
pub struct Svd {
    /// A; its singular values in descending order, as one column of reals; U, which has A's shape or is square; and the
    /// transpose of Vᴴ.
    pub matrices: Batches<4>,
    /// Room for each member's [status](crate::linalg::status).
    pub statuses: u64,
    /// Whether U and V are written.
    pub has_vectors: bool,
}

impl Svd {
    /// The columns of U and of V.
    fn widths(&self) -> [u32; 2] {
        let [.., of_u, of_v] = self.matrices.columns;
        if self.has_vectors { [of_u as u32, of_v as u32] } else { [0; 2] }
    }
}

impl Job for Svd {
    const IS_SERIAL: bool = true;

    fn members(&self) -> u64 {
        self.matrices.len
    }

    fn needs(&self) -> Needs {
        let ([rows, n], [of_u, of_v]) = (self.matrices.shape(), self.widths());
        let matrices = [[rows, n.max(of_u)], [n, of_v], [0; 2], [0; 2]];
        Needs { vectors: VECTORS + 1, order: n, matrices, columns: n.max(of_u) }
    }

    unsafe fn run<T: Field, H: Home>(&self, group: Group<'_, H>, member: u64) {
        let (shape @ [rows, n], [of_u, of_v]) = (self.matrices.shape(), self.widths());
        let [a, _, left_vectors, right_vectors] = self.matrices.member::<T>(member);
        let values = self.matrices.member::<T::Real>(member)[1];
        let form @ Bidiagonal { greatest, band, left, right } = Bidiagonal::new(group, a, shape);
        let (u, v) = (left.matrix, group.matrix::<T>(1));
        if self.has_vectors {
            let moved = Reflectors { matrix: v.skip(1, 1), ..right };
            group.for_each_element([n - 1, n - 1], |row, column| {
                moved.matrix.column(column).set(row, right.matrix.column(column).get(row));
            });
            group.set_border(v, n);
            group.sync();
            moved.form(group, n - 1);
            left.form(group, of_u);
        }
        let targets = [(u, if self.has_vectors { rows } else { 0 }), (v, of_v)];
        let has_converged = form.diagonalize(group, true, targets);

        let (order, value) = (group.vector::<T>(VECTORS).holding(), |k| band.diagonal.get(k));
        let status = decomposed(greatest.is_finite(), has_converged);
        group.sort(if status > 0.0 { n } else { 0 }, |k| -value(k).absolute(), order);
        let delivery = group.report((self.statuses, member), status);
        let sorted = |k: u32| if k < n { order.get(k) as u32 } else { k };
        group.deliver(delivery, (values, [n, 1]), |k, _| {
            value(sorted(k)).absolute().times(unit_of(greatest))
        });
        group
            .deliver(delivery, (left_vectors, [rows, of_u]), |row, k| u.column(sorted(k)).get(row));
        group.deliver(delivery, (right_vectors, [n, of_v]), |row, k| {
            let entry = v.column(sorted(k)).get(row);
            if value(sorted(k)) < T::Real::ZERO { -entry } else { entry }
        });
    }
}
