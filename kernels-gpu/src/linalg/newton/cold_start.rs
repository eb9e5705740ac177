//! X = Aᴴ / (‖A‖₁·‖A‖∞), from which Newton's iteration converges for every regular A.
//!
//! The norms are taken of A divided by its largest entry, and X is divided by one factor at a time,
//! so nothing overflows unless X itself does.

use core::marker::PhantomData;

use cust_derive::DeviceCopyCore as DeviceCopy;

use crate::block::Team;
use crate::kernel::{Kernel, Params};
use crate::linalg::{Batches, SWEEPERS};
use crate::matrix::Matrix;
use crate::operator::{Max, Operator};
use crate::scalar::{Dtype, Field, Number, Scalar};

/// Launch with a full block for each member, and [`Team::SCRATCH_BYTES`].
#[derive(Clone, Copy, Debug, DeviceCopy)]
#[repr(C)]
pub struct ColdStartParams {
    /// A and X.
    pub matrices: Batches<2>,
}

impl Params for ColdStartParams {
    type Spec = Dtype;
}

/// The cold start for matrices of `T` in global memory.
pub struct ColdStart<T>(PhantomData<T>);

impl<T: Field> Kernel for ColdStart<T> {
    type Params = ColdStartParams;
    const SPEC: Dtype = T::DTYPE;
    const THREADS: u32 = SWEEPERS.size();
    const BLOCKS_PER_SM: u32 = 4;

    unsafe fn run(params: &ColdStartParams, member: u64) {
        let [a, x] = params.matrices.member::<T>(member);
        let n = params.matrices.rows as u32;
        cold_start(SWEEPERS, a, n, |row, column, value| x.at(row, column).store(value));
    }
}

/// Has some thread of the team `write` each element of X.
///
/// # Safety
/// The whole team must reach this same call, and `a` must have order `n`.
pub(super) unsafe fn cold_start<T: Field>(
    team: Team,
    a: Matrix<T>,
    n: u32,
    write: impl Fn(u32, u32, T),
) {
    let largest = greatest_over_rows(team, a, n, Max::apply);
    let add_scaled = |sum: T::Real, magnitude: T::Real| sum.plus(magnitude / largest);
    let norm = |matrix| greatest_over_rows(team, matrix, n, add_scaled);
    let norms = norm(a).times(norm(a.transposed()));

    let (width, height) = (team.lanes(), team.size() / team.lanes());
    for row in (team.rank() / width..n).step_by(height as usize) {
        for column in (team.rank() % width..n).step_by(width as usize) {
            let entry = a.at(column, row).load().conjugate();
            write(row, column, entry.map_parts(|part| part / largest / norms / largest));
        }
    }
}

/// The greatest result of folding the magnitudes of a row.
///
/// # Safety
/// As for [`cold_start`].
unsafe fn greatest_over_rows<T: Field>(
    team: Team,
    matrix: Matrix<T>,
    n: u32,
    fold: impl Fn(T::Real, T::Real) -> T::Real,
) -> T::Real {
    let mut greatest = T::Real::ZERO;
    for row in (team.rank()..n).step_by(team.size() as usize) {
        let magnitudes = (0..n).map(|column| matrix.at(row, column).load().magnitude());
        greatest = Max::apply(greatest, magnitudes.fold(T::Real::ZERO, &fold));
    }
    team.reduce::<_, Max>(greatest)
}
