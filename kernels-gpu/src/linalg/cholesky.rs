//! A = L·Lᴴ, and a solution from it, for a member whose triangle a team holds in shared memory.
//!
//! The method is left-looking, by panels, with a thread for each row:
//!
//! 1. A thread takes its row of the panel, and subtracts what the earlier panels contribute.
//! 2. The rows of the diagonal block are posted, and every thread factors that block for itself, with its own
//!    row below it. That costs no more than shuffles would, and no warp waits for another's pivots.
//!
//! A pivot that is not positive leaves NaN or zero on the diagonal, which is judged at the end. The host
//! factors a larger member by halves, with this kernel on the diagonal.

use core::marker::PhantomData;

use cust_derive::DeviceCopyCore as DeviceCopy;

use super::diagonal::Finding;
use super::roots::root_and_reciprocal;
use super::status::has_result;
use super::triangular::{Packed, Triangle};
use super::{Batches, TeamSpec, complex_extra};
use crate::arch::{Global, opaque};
use crate::index::array_of;
use crate::kernel::{Kernel, Params};
use crate::scalar::{Field, Number};

/// Launch as the [`TeamSpec`] says.
#[derive(Clone, Copy, Debug, DeviceCopy)]
#[repr(C)]
pub struct CholeskyParams {
    /// A, B and the X of A·X = B. If there are no `columns`, the last is L instead, which may be A itself.
    pub matrices: Batches<3>,
    /// Columns in B and X.
    pub columns: u32,
    /// Room for each member's [status](super::status). With none, L is written as computed.
    pub statuses: u64,
}

impl Params for CholeskyParams {
    type Spec = TeamSpec;
}

/// POTRF for orders up to `SIZE`, in panels of `WIDTH`.
pub struct Cholesky<T, const SIZE: u32, const WIDTH: usize>(PhantomData<T>);

impl<T: Field, const SIZE: u32, const WIDTH: usize> Kernel for Cholesky<T, SIZE, WIDTH> {
    type Params = CholeskyParams;
    const SPEC: TeamSpec = Packed::<T, SIZE, WIDTH>::SPEC;
    const THREADS: u32 = Self::SPEC.team.block_threads();
    const BLOCKS_PER_SM: u32 = Self::SPEC.team.blocks_per_sm(
        48 + complex_extra::<T>() + size_of::<[[T; WIDTH]; WIDTH]>() as u32 * 5 / 32,
    );

    unsafe fn run(params: &CholeskyParams, block: u64) {
        let (team, n) = (Self::SPEC.team, params.matrices.rows as u32);
        let Some((member, is_own)) = team.member(block, params.matrices.len) else { return };
        let packed = Packed::<T, SIZE, WIDTH>::fetch(params.matrices.member(member)[0], n);
        let rank = team.rank();
        let diagonal = || if rank < n { packed.at(rank, rank).load().real() } else { T::Real::ONE };
        let entry = diagonal();
        for panel in 0..opaque(packed.panels()) {
            Self::factor_panel(packed, panel);
        }

        let status = Finding::of_cholesky(diagonal(), entry, rank).status_of(team);
        if is_own && rank == 0 && params.statuses != 0 {
            Global::new(params.statuses).offset(member as i64).store(status);
        }
        let [_, b, x] = params.matrices.member::<T>(member);
        if is_own && params.columns == 0 {
            packed.write(x, has_result(status) || params.statuses == 0);
        }
        for column in 0..params.columns {
            let mut value = if rank < n { b.at(rank, column).load() } else { T::ZERO };
            for sweep in 0..opaque(2) {
                value =
                    packed.solve_vector(Triangle { is_lower: sweep == 0, is_unit: false }, value);
            }
            if is_own && rank < n {
                x.at(rank, column).store(if has_result(status) { value } else { T::nan() });
            }
        }
    }
}

impl<T: Field, const SIZE: u32, const WIDTH: usize> Cholesky<T, SIZE, WIDTH> {
    /// # Safety
    /// The whole team must reach this same call, with the earlier panels factored and settled.
    unsafe fn factor_panel(packed: Packed<T, SIZE, WIDTH>, panel: u32) {
        let (team, first) = (Self::SPEC.team, panel * WIDTH as u32);
        let (row, mut own) = (team.rank(), [T::ZERO; WIDTH]);
        let row_of =
            |panel: u32| array_of(|column| packed.in_panel(panel, row, column as u32).load());
        let post = |own: [T; WIDTH]| {
            (0..WIDTH)
                .for_each(|column| packed.in_panel(panel, row, column as u32).store(own[column]))
        };
        let has_row = (first..packed.n).contains(&row);
        if has_row {
            own = row_of(panel);
        }
        if SIZE as usize > WIDTH && panel > 0 {
            if has_row {
                for earlier in 0..opaque(panel) {
                    own =
                        packed.subtract_block(own, (earlier, first), T::conjugate, row_of(earlier));
                }
                if row < first + WIDTH as u32 {
                    post(own);
                }
            }
            team.sync();
        }
        if has_row {
            let block = array_of(|column| packed.block_column(panel, first, column));
            own = Self::factor_block(block, own, row - first, packed.n - first);
        }
        team.sync();
        if has_row {
            post(own);
        }
        team.sync();
    }

    /// Factors the diagonal `block`, given by columns of which this many exist, and returns what becomes
    /// of a row of the panel that lies `depth` below its top.
    fn factor_block(
        mut block: [[T; WIDTH]; WIDTH],
        mut own: [T; WIDTH],
        depth: u32,
        columns: u32,
    ) -> [T; WIDTH] {
        for k in 0..WIDTH {
            // A missing column would take the root's slow path.
            let (root, scale) = root_and_reciprocal(if (k as u32) < columns {
                block[k][k].real()
            } else {
                T::Real::ONE
            });
            let (column, multiplier): ([T; WIDTH], T) =
                (array_of(|row| block[k][row].scaled(scale)), own[k].scaled(scale));
            for later in 0..WIDTH {
                if later > k {
                    let factor = -column[later].conjugate();
                    block[later] = array_of(|row| factor.mul_add(column[row], block[later][row]));
                    own[later] = factor.mul_add(multiplier, own[later]);
                }
            }
            own[k] = if depth == k as u32 { T::from_real(root) } else { multiplier };
        }
        own
    }
}
