//! [`Qr`] of a tiny member in the registers of one thread, where a workspace would cost more than the arithmetic.
//!
//! The member is padded with zeros to a square. A column of zeros has the identity for its reflector, so every step is taken.
//! A warp's results lie side by side, and leave through shared memory: a thread's own stores would each fill part of a sector.

use core::marker::PhantomData;

use cust_derive::DeviceCopyCore as DeviceCopy;

use super::Qr;
use super::householder::{Products, Reflector};
use super::transfer::{scale_for, size_key, size_of_key, unit_of};
use crate::arch::{Global, Shared, WARP_SIZE, lane_index, sync_warp};
use crate::block::Team;
use crate::index::{Divisor, array_of};
use crate::kernel::{Kernel, Params};
use crate::linalg::status::decomposed;
use crate::linalg::{TeamSpec, complex_extra};
use crate::matrix::Matrix;
use crate::scalar::{Field, Scalar};

const THREAD: Team = Team::of(1);

/// Launch as the [`TeamSpec`] says, whose size bounds both the rows and the columns.
#[derive(Clone, Copy, Debug, DeviceCopy)]
#[repr(C)]
pub struct TinyQrParams {
    /// Its factors must be dense and column-major, and its τs dense.
    pub job: Qr,
    /// The elements of a member's factors, and its τs.
    pub lens: [Divisor; 2],
}

impl Params for TinyQrParams {
    type Spec = TeamSpec;
}

/// GEQR2 for up to `N` rows and columns.
pub struct TinyQr<T, const N: usize>(PhantomData<T>);

impl<T: Field, const N: usize> Kernel for TinyQr<T, N> {
    type Params = TinyQrParams;
    const SPEC: TeamSpec = TeamSpec {
        dtype: T::DTYPE,
        size: N as u32,
        team: THREAD,
        shared_bytes: THREAD.block_threads() * Self::PITCH * size_of::<T>() as u32,
    };
    const THREADS: u32 = THREAD.block_threads();
    const BLOCKS_PER_SM: u32 =
        THREAD.blocks_per_sm(48 + complex_extra::<T>() + size_of::<[[T; N]; N]>() as u32 / 3);

    unsafe fn run(params: &TinyQrParams, block: u64) {
        let TinyQrParams { job: Qr { matrices, statuses }, lens } = params;
        let Some((member, is_own)) = THREAD.member(block, matrices.len) else { return };
        let (shape @ [rows, columns], [a, ..]) = (matrices.shape(), matrices.member::<T>(member));
        let staged = Shared::<u8>::START.cast::<T>().offset(THREAD.index() * Self::PITCH);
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
            staged.offset((N * N + step) as u32).store(or_nan(reflector.tau));
        }
        for index in 0..N * N {
            let (column, row) = (index / N, index % N);
            if (row as u32) < rows && (column as u32) < columns {
                staged.offset(column as u32 * rows + row as u32).store(matrix[column][row]);
            }
        }
        if is_own {
            let status = decomposed(zero_or_nan == T::ZERO, true);
            Global::new(*statuses).offset(member as i64).store(status);
        }

        sync_warp();
        let first = THREAD.index() - lane_index();
        let staged = Shared::<u8>::START.cast::<T>().offset(first * Self::PITCH);
        let first = block * u64::from(THREAD.per_block()) + u64::from(first);
        let members = (matrices.len - first).min(WARP_SIZE.into()) as u32;
        let write_out = |place: usize, address: u64, len: Divisor| {
            let target = Global::new(address).offset(first as i64 * i64::from(len.get()));
            Self::write_out(staged.offset(place as u32), target, members, len);
        };
        write_out(0, matrices.addresses[1], lens[0]);
        write_out(N * N, matrices.addresses[2], lens[1]);
    }
}

impl<T: Field, const N: usize> TinyQr<T, N> {
    /// Elements of shared memory for a thread's factors and τs. It is odd, to spread the threads over the banks.
    const PITCH: u32 = (N * N + N) as u32 | 1;

    /// Copies `len` elements for each of a warp's `members`, with lanes side by side.
    ///
    /// # Safety
    /// They must be settled, and the `target` must have room.
    unsafe fn write_out(staged: Shared<T>, target: Global<T>, members: u32, len: Divisor) {
        let mut index = lane_index();
        while index < members * len.get() {
            let (member, place) = len.div_rem(index);
            target.offset(index.into()).store(staged.offset(member * Self::PITCH + place).load());
            index += WARP_SIZE;
        }
    }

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
