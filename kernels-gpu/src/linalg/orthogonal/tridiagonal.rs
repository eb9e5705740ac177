//! SYTD2: A = Q·T·Qᴴ with a tridiagonal T, for a symmetric A. Both halves of A are kept, so that every step works on whole
//! columns.

use super::Needs;
use super::band::Band;
use super::group::{Group, Vector, Work};
use super::home::Home;
use super::householder::{Products, Reflector, Reflectors};
use crate::matrix::Matrix;
use crate::operator::Add;
use crate::scalar::Field;

/// What it takes for order `n`. All vectors but the first three are free once the reflectors are no longer needed.
pub fn needs(n: u32) -> Needs {
    Needs { vectors: 6, order: n, matrices: [[n, n + 1], [0; 2], [0; 2], [0; 2]], columns: n }
}

/// That form of a member, which has been scaled.
pub struct Tridiagonal<T: Field, H: Home> {
    /// The greatest magnitude in the member before it was scaled.
    pub greatest: T::Real,
    pub band: Band<T::Real, H>,
    /// Q without its first row and column, in the same part of the workspace's matrix.
    pub reflectors: Reflectors<T, H>,
}

impl<T: Field, H: Home> Tridiagonal<T, H> {
    /// # Safety
    /// The whole group must reach this same call, with an `a` of order `n`. Only its lower triangle is read.
    pub unsafe fn new(group: Group<'_, H>, a: Matrix<T>, n: u32) -> Self {
        // Each reflector becomes the next column of Q, so A lies one column further on.
        let (matrix, vector) = (group.matrix::<T>(0).skip(0, 1), |index| group.vector::<T>(index));
        group.fetch((a, matrix), [n, n], |row, column| row >= column);
        group.for_each_element([n, n], |row, column| {
            if row < column {
                matrix.column(column).set(row, matrix.column(row).get(column).conjugate());
            }
        });
        group.sync();
        let greatest = group.normalize((matrix, [n, n]), vector(0).holding(), false);

        let (diagonal, beside) = (vector(0).holding(), vector(1).holding());
        let scalars = [vector(3), vector(4)];
        let reflectors =
            Reflectors { matrix: matrix.skip(1, 0), rows: n - 1, count: n - 1, scalars };
        for step in 0..n - 1 {
            reduce_column(group, (reflectors, step), beside, vector(5));
        }
        group.for_each(n, |k| diagonal.set(k, matrix.column(k).get(k).real()));
        group.sync();
        Self { greatest, band: Band { n, diagonal, beside, ends: vector(2).holding() }, reflectors }
    }
}

/// Makes the reflector of a `step`, notes its β, and sets the rest S of the matrix to Hᴴ·S·H.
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
