//! [`Qr`] of a tiny member in the registers of one thread, where a workspace would cost more than the arithmetic.
//!
//! The member is padded with zeros to a square. A column of zeros has the identity for its reflector, so every step is taken.

use core::marker::PhantomData;

use super::tiny_columns::{annihilate, normalize};
use super::transfer::unit_of;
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
