//! A = Z·Λ·Zᴴ for a symmetric matrix, as LAPACK's `syev` finds it: reflectors make A tridiagonal, their product takes its
//! place, and the [QR iteration](super::band) turns that into Z.
//!
//! Both halves of A are kept, so that every step works on whole columns.

use cust_derive::DeviceCopyCore as DeviceCopy;

use super::band::Band;
use super::group::{Group, Vector, Work};
use super::home::Home;
use super::householder::{Products, Reflector, Reflectors};
use super::rotation::Sweep;
use super::transfer::unscaled;
use super::{Job, Needs};
use crate::linalg::Batches;
use crate::linalg::status::decomposed;
use crate::operator::Add;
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
        let [n, _] = self.matrices.shape();
        Needs { vectors: 6, order: n, matrices: [[n, n + 1], [0; 2], [0; 2], [0; 2]], columns: n }
    }

    unsafe fn run<T: Field, H: Home>(&self, group: Group<'_, H>, member: u64) {
        let ([n, _], [a, values, vectors]) =
            (self.matrices.shape(), self.matrices.member::<T>(member));
        // Each reflector becomes the next column of Z, so A lies one column further on.
        let (z, vector) = (group.matrix::<T>(0), |index| group.vector::<T>(index));
        let matrix = z.skip(0, 1);
        group.fetch((a, matrix), [n, n], |row, column| row >= column);
        group.for_each_element([n, n], |row, column| {
            if row < column {
                matrix.column(column).set(row, matrix.column(row).get(column).conjugate());
            }
        });
        group.sync();
        let greatest = group.normalize((matrix, [n, n]), vector(0).holding(), false);

        let (diagonal, beside) = (vector(0).holding(), vector(1).holding());
        let band = Band { n, diagonal, beside, ends: vector(2).holding() };
        let scalars = [vector(3), vector(4)];
        let reflectors = Reflectors { matrix: z.skip(1, 1), rows: n - 1, count: n - 1, scalars };
        for step in 0..n - 1 {
            reduce_column(group, (reflectors, step), beside, vector(5));
        }
        group.for_each(n, |k| diagonal.set(k, matrix.column(k).get(k).real()));
        group.sync();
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

/// A `step` of SYTD2: makes a reflector, notes its β, and sets the rest S of the matrix to Hᴴ·S·H.
///
/// With p = τ·S·v, that is S − v·pᴴ − p·vᴴ + τ·(pᴴ·v)·v·vᴴ.
///
/// # Safety
/// The whole group must reach this same call, after the earlier steps.
unsafe fn reduce_column<T: Field, H: Home>(
    group: Group<'_, H>,
    (reflectors, step): (Reflectors<T, H>, u32),
    betas: Vector<T::Real, H>,
    p: Vector<T, H>,
) {
    let (x, order) = (reflectors.matrix.skip(step, step).column(0), reflectors.rows - step);
    let rest: Work<T, H> = reflectors.matrix.skip(step, step + 1);
    group.for_each_column(H::LANES, 0..order, |own| {
        let products = Products::new(own, x, rest.column(own.column), order);
        let (reflector, beta) = Reflector::new(x.get(0), products);
        if own.leads() {
            p.set(own.column, reflector.tau.times(products.along(reflector).conjugate()));
            if own.column == 0 {
                reflectors.set(step, reflector);
                betas.set(step, beta);
            }
        }
    });
    group.sync();

    let Reflector { tau, scale } = reflectors.get(step);
    let v = |row: u32| if row == 0 { T::ONE } else { x.get(row).times(scale) };
    let overlap =
        group.common().fold::<_, Add>(0..order, |row| p.get(row).conjugate().times(v(row)));
    group.for_each_column(H::LANES, 0..order, |own| {
        if own.exists {
            let (y, of_p) = (rest.column(own.column), -v(own.column).conjugate());
            let of_v = -tau.times(overlap).mul_add(of_p, p.get(own.column).conjugate());
            own.walk(
                0..order,
                |row| [v(row), p.get(row), y.get(row)],
                |row, [v, p, entry]| {
                    y.set(row, v.mul_add(of_v, p.mul_add(of_p, entry)));
                },
            );
        }
    });
    group.sync();
}
