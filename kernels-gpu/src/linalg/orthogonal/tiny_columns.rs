//! Scaling and Householder's steps for a matrix whose columns are all in the registers of one thread.

use super::householder::{Products, Reflector};
use super::transfer::{greatest_key, scale_for, size_of_key};
use crate::index::array_of;
use crate::scalar::Field;

/// Scales each of some `columns` by itself, and returns the greatest magnitudes that they had.
pub(super) fn normalize<T: Field, const ROWS: usize, const COLUMNS: usize>(
    columns: &mut [[T; ROWS]; COLUMNS],
) -> [T::Real; COLUMNS] {
    let greatest: [T::Real; COLUMNS] = array_of(|column| greatest_of(columns[column]));
    *columns =
        array_of(|column| array_of(|row| columns[column][row].scaled(scale_for(greatest[column]))));
    greatest
}

/// A close bound on the parts of some `values`, which is not finite if one of them is not.
pub(super) fn greatest_of<T: Field, const N: usize>(values: [T; N]) -> T::Real {
    size_of_key(greatest_key(N, |index| values[index]))
}

/// Makes the reflector of a `step`, puts its β on the diagonal, and applies its adjoint to the later `columns`.
pub(super) fn annihilate<T: Field, const ROWS: usize, const COLUMNS: usize>(
    columns: &mut [[T; ROWS]; COLUMNS],
    step: usize,
) -> Reflector<T> {
    let x = columns[step];
    let tail = |y: [T; ROWS]| {
        let add = |sum, row: usize| x[row].conjugate().mul_add(y[row], sum);
        (0..ROWS).fold(T::ZERO, |sum, row| if row > step { add(sum, row) } else { sum })
    };
    let products = |y: [T; ROWS]| Products { head: y[step], tails: [tail(y), tail(x)] };
    let (reflector, beta) = Reflector::new(x[step], products(x));
    columns[step][step] = T::from_real(beta);
    for later in 0..COLUMNS {
        if later > step {
            let y = columns[later];
            let (head, factor) = reflector.adjoint().image(products(y));
            columns[later] =
                array_of(|row| if row > step { x[row].mul_add(factor, y[row]) } else { y[row] });
            columns[later][step] = head;
        }
    }
    reflector
}
