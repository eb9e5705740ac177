//! [`Qr`] of a tiny member in the registers of one thread, where a workspace would cost more than the arithmetic.
//!
//! The member is padded with zeros to a square. A column of zeros has the identity for its reflector, so every step is taken.

use core::marker::PhantomData;

use cust_derive::DeviceCopyCore as DeviceCopy;

use super::Qr;
use super::householder::{Products, Reflector};
use super::transfer::{scale_for, size_key, size_of_key, unit_of};
use crate::arch::Global;
use crate::block::Team;
use crate::index::array_of;
use crate::kernel::{Kernel, Params};
use crate::linalg::status::decomposed;
use crate::linalg::{TeamSpec, complex_extra};
use crate::matrix::Matrix;
use crate::scalar::{Field, Run, Scalar, Vector};

const THREAD: Team = Team::of(1);

/// Launch as the [`TeamSpec`] says, whose size bounds both the rows and the columns.
#[derive(Clone, Copy, Debug, DeviceCopy)]
#[repr(C)]
pub struct TinyQrParams(pub Qr);

impl Params for TinyQrParams {
    type Spec = TeamSpec;
}

/// GEQR2 for up to `N` rows and columns.
pub struct TinyQr<T, const N: usize>(PhantomData<T>);

impl<T: Field, const N: usize> Kernel for TinyQr<T, N> {
    type Params = TinyQrParams;
    const SPEC: TeamSpec =
        TeamSpec { dtype: T::DTYPE, size: N as u32, team: THREAD, shared_bytes: 0 };
    const THREADS: u32 = THREAD.block_threads();
    const BLOCKS_PER_SM: u32 =
        THREAD.blocks_per_sm(48 + complex_extra::<T>() + size_of::<[[T; N]; N]>() as u32 / 3);

    unsafe fn run(TinyQrParams(Qr { matrices, statuses }): &TinyQrParams, block: u64) {
        let Some((member, true)) = THREAD.member(block, matrices.len) else { return };
        let (shape @ [rows, columns], [a, packed, taus]) =
            (matrices.shape(), matrices.member::<T>(member));
        let by_rows: [[T; N]; N] = load(a, shape);
        let keys: [i32; N] =
            array_of(|column| (0..N).fold(0, |key, row| key.max(size_key(by_rows[row][column]))));
        let greatest: [T::Real; N] = array_of(|column| size_of_key(keys[column]));
        let mut matrix: [[T; N]; N] = array_of(|column| {
            array_of(|row| by_rows[row][column].scaled(scale_for(greatest[column])))
        });

        let is_finite = (0..N).all(|column| greatest[column].is_finite());
        let or_nan = |value: T| if is_finite { value } else { T::nan() };
        let mut zero_or_nan = T::ZERO;
        for step in 0..N {
            let reflector = Self::annihilate(&mut matrix, step);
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
            if (step as u32) < rows.min(columns) {
                taus.at(step as u32, 0u32).store(or_nan(reflector.tau));
            }
        }
        store(packed.transposed(), [columns, rows], matrix);
        Global::new(*statuses)
            .offset(member as i64)
            .store(decomposed(zero_or_nan == T::ZERO, true));
    }
}

impl<T: Field, const N: usize> TinyQr<T, N> {
    /// Makes the reflector of a `step`, puts its β on the diagonal, and applies its adjoint to the later `columns`.
    fn annihilate(columns: &mut [[T; N]; N], step: usize) -> Reflector<T> {
        let x = columns[step];
        let tail = |y: [T; N]| {
            let add = |sum, row: usize| x[row].conjugate().mul_add(y[row], sum);
            (0..N).fold(T::ZERO, |sum, row| if row > step { add(sum, row) } else { sum })
        };
        let products = |y: [T; N]| Products { head: y[step], tails: [tail(y), tail(x)] };
        let (reflector, beta) = Reflector::new(x[step], products(x));
        columns[step][step] = T::from_real(beta);
        for later in 0..N {
            if later > step {
                let y = columns[later];
                let (head, factor) = reflector.adjoint().image(products(y));
                columns[later] =
                    array_of(
                        |row| if row > step { x[row].mul_add(factor, y[row]) } else { y[row] },
                    );
                columns[later][step] = head;
            }
        }
        reflector
    }
}

/// The rows of a `matrix`, padded with zeros.
///
/// # Safety
/// It must have this shape.
unsafe fn load<T: Scalar, const N: usize>(
    matrix: Matrix<T>,
    [rows, columns]: [u32; 2],
) -> [[T; N]; N] {
    if rows == columns && matrix.moves_by_vectors(N as u32, rows) {
        let vector = |row: usize, column| matrix.vector(row as u32, (column / T::LANES) as u32);
        return array_of(|row| array_of(|column| vector(row, column).load()[column % T::LANES]));
    }
    let entry = |row: u32, column: u32| {
        if row < rows && column < columns { matrix.at(row, column).load() } else { T::ZERO }
    };
    array_of(|row| array_of(|column| entry(row as u32, column as u32)))
}

/// Writes as much of some padded rows as a `matrix` has.
///
/// # Safety
/// It must have this shape, and be this thread's alone.
unsafe fn store<T: Scalar, const N: usize>(
    matrix: Matrix<T>,
    [rows, columns]: [u32; 2],
    values: [[T; N]; N],
) {
    let by_vectors = rows == columns && matrix.moves_by_vectors(N as u32, rows);
    for index in 0..N * N {
        let (row, column) = (index / N, index % N);
        if !by_vectors && (row as u32) < rows && (column as u32) < columns {
            matrix.at(row as u32, column as u32).store(values[row][column]);
        } else if by_vectors && column.is_multiple_of(T::LANES) {
            let vector = Vector::from_fn(|lane| values[row][(column + lane) % N]);
            matrix.vector(row as u32, (column / T::LANES) as u32).store(vector);
        }
    }
}
