//! [`Qr`] of a tiny member in the registers of one thread, where a workspace would cost more than the arithmetic.
//!
//! The member is padded with zeros to a square. A column of zeros has the identity for its reflector, so every step is taken.

use core::marker::PhantomData;

use super::householder::{Products, Reflector};
use super::transfer::{scale_for, size_key, size_of_key, unit_of};
use super::{Qr, TinyParams};
use crate::index::array_of;
use crate::kernel::Kernel;
use crate::linalg::per_lane::{Lane, THREAD};
use crate::linalg::status::decomposed;
use crate::linalg::{TeamSpec, complex_extra};
use crate::scalar::Field;

/// GEQR2 for up to `N` rows and columns.
pub struct TinyQr<T, const N: usize>(PhantomData<T>);

impl<T: Field, const N: usize> Kernel for TinyQr<T, N> {
    type Params = TinyParams<Qr>;
    const SPEC: TeamSpec = Lane::spec::<T>(N);
    const THREADS: u32 = THREAD.block_threads();
    const BLOCKS_PER_SM: u32 =
        THREAD.blocks_per_sm(56 + complex_extra::<T>() + size_of::<[[T; N]; N]>() as u32 / 3);

    unsafe fn run(TinyParams(Qr { matrices, statuses }): &TinyParams<Qr>, block: u64) {
        let Some(lane) = Lane::new(Self::SPEC, block, matrices.len) else { return };
        let ([rows, columns], [a, packed, taus]) =
            (matrices.shape(), matrices.member::<T>(lane.member));
        let by_rows: [[T; N]; N] = lane.read((a, [rows, columns]), |_, _| true);
        let mut matrix: [[T; N]; N] = array_of(|column| array_of(|row| by_rows[row][column]));
        let greatest = normalize(&mut matrix);

        let is_finite = (0..N).all(|column| greatest[column].is_finite());
        let or_nan = |value: T| if is_finite { value } else { T::nan() };
        let (mut zero_or_nan, mut scalars) = (T::ZERO, [T::ZERO; N]);
        for step in 0..N {
            let reflector = annihilate(&mut matrix, step);
            let unit = unit_of(greatest[step]);
            for row in 0..N {
                let entry = matrix[step][row];
                matrix[step][row] = or_nan(if row > step {
                    entry.times(reflector.scale)
                } else {
                    entry.scaled(unit)
                });
                zero_or_nan = matrix[step][row].mul_add(T::ZERO, zero_or_nan);
            }
            scalars[step] = or_nan(reflector.tau);
        }
        lane.report(*statuses, decomposed(zero_or_nan == T::ZERO, true));
        let frame = lane.frame::<T, N, N>();
        frame.set(|column, row| matrix[column][row]);
        frame.write(packed.transposed(), [columns, rows]);
        lane.write_column((taus, rows.min(columns)), scalars);
    }
}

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
    size_of_key((0..N).fold(0, |key, index| key.max(size_key(values[index]))))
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
