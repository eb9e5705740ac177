//! SYTD2: A = Q·T·Qᴴ with a tridiagonal T, for a Hermitian A. Both halves of A are kept, so that every step works on whole
//! columns.

use super::Needs;
use super::band::Band;
use super::group::{Group, Vector, Work};
use super::home::{Home, Phase};
use super::householder::{Products, Reflector, Reflectors};
use crate::matrix::Matrix;
use crate::operator::Add;
use crate::scalar::{Field, Scalar};

/// What it takes for order `n`. All vectors but the first three are free once the reflectors are no longer needed.
pub fn needs(n: u32) -> Needs {
    Needs { vectors: 6, order: n, matrices: [[n, n + 1], [0; 2], [0; 2], [0; 2]], columns: n }
}

/// That form of a member, which has been scaled.
#[derive(Clone, Copy)]
pub struct Tridiagonal<T: Field, H: Home> {
    /// The greatest magnitude in the member before it was scaled.
    pub greatest: T::Real,
    pub band: Band<T::Real, H>,
    /// Q without its first row and column, in the same part of the workspace's matrix.
    pub reflectors: Reflectors<T, H>,
}

impl<T: Field, H: Home> Tridiagonal<T, H> {
    /// It takes `n` steps.
    ///
    /// # Safety
    /// The whole group must reach this same call, with an `a` of order `n`. Only its lower triangle is read.
    pub unsafe fn new(group: Group<'_, H>, a: Matrix<T>, n: u32) -> Self {
        // Each reflector becomes the next column of Q, so A lies one column further on.
        let (matrix, vector) = (group.matrix::<T>(0).skip(0, 1), |index| group.vector::<T>(index));
        if group.takes(Phase::Fetch) {
            group.fetch((a, matrix), [n, n], |row, column| row >= column);
        }
        if group.takes(Phase::Mirror) {
            group.for_each_element([n, n], |row, column| {
                if row < column {
                    matrix.column(column).set(row, matrix.column(row).get(column).conjugate());
                } else if T::DTYPE.is_complex() && row == column {
                    matrix.column(row).set(row, T::from_real(matrix.column(row).get(row).real()));
                }
            });
            group.sync();
        }
        let greatest = group.normalize((matrix, [n, n]), vector(0).holding(), false);

        let band = Band {
            n,
            diagonal: vector(0).holding(),
            beside: vector(1).holding(),
            ends: vector(2).holding(),
        };
        let scalars = [vector(3), vector(4)];
        let reflectors =
            Reflectors { matrix: matrix.skip(1, 0), rows: n - 1, count: n - 1, scalars };
        let (form, vectors) = (Self { greatest, band, reflectors }, [vector(2), vector(5)]);
        for step in group.steps(n) {
            if group.takes(Phase::Half(2 * step)) {
                if group.is_leader() {
                    band.diagonal.set(step, matrix.column(step).get(step).real());
                    band.beside.set(step, T::Real::ZERO);
                }
                form.make_reflector(group, step, vectors);
            }
            if group.takes(Phase::Half(2 * step + 1)) && step + 1 < n {
                form.reflect(group, step, vectors);
            }
        }
        form
    }

    /// What is left to reduce after the column of a `step`, and its order.
    fn rest(self, step: u32) -> (Work<T, H>, u32) {
        (self.reflectors.matrix.skip(step, step + 1), self.reflectors.rows - step)
    }

    /// Makes the reflector of a `step`, and notes its β, its v, and p = τ·S·v for the rest S of the matrix.
    ///
    /// # Safety
    /// The whole group must reach this same call, after the earlier steps.
    unsafe fn make_reflector(self, group: Group<'_, H>, step: u32, [v, p]: [Vector<T, H>; 2]) {
        let (x, (rest, order)) =
            (self.reflectors.matrix.skip(step, step).column(0), self.rest(step));
        group.for_each_column(H::LANES, 0..order, |own| {
            let products = Products::new(own, x, rest.column(own.column), order);
            let (reflector, beta) = Reflector::new(x.get(0), products);
            if own.leads() {
                v.set(
                    own.column,
                    if own.column == 0 { T::ONE } else { x.get(own.column).times(reflector.scale) },
                );
                p.set(own.column, reflector.tau.times(products.along(reflector).conjugate()));
                if own.column == 0 {
                    self.reflectors.set(step, reflector);
                    self.band.beside.set(step, beta);
                }
            }
        });
        group.sync();
    }

    /// Sets S to Hᴴ·S·H, which is S − v·pᴴ − p·vᴴ + τ·(pᴴ·v)·v·vᴴ.
    ///
    /// # Safety
    /// The whole group must reach this same call, after the reflector has been made.
    unsafe fn reflect(self, group: Group<'_, H>, step: u32, [v, p]: [Vector<T, H>; 2]) {
        let ((rest, order), tau) = (self.rest(step), self.reflectors.get(step).tau);
        let overlap =
            group.common().fold::<_, Add>(0..order, |row| p.get(row).conjugate().times(v.get(row)));
        // An imaginary part would be rounding, which every step would magnify.
        let weight = T::from_real(tau.times(overlap).real());
        group.for_each_column(H::LANES, 0..order, |own| {
            if own.exists {
                let (y, of_p) = (rest.column(own.column), -v.get(own.column).conjugate());
                let of_v = -weight.mul_add(of_p, p.get(own.column).conjugate());
                own.walk(
                    0..order,
                    |row| [v.get(row), p.get(row), y.get(row)],
                    |row, [v, p, entry]| {
                        y.set(row, v.mul_add(of_v, p.mul_add(of_p, entry)));
                    },
                );
            }
        });
        group.sync();
    }
}
