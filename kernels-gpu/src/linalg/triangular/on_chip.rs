//! Solves and checks a triangular system whose triangle a team holds in shared memory.
//!
//! An upper triangle is fetched in reverse, which makes it a lower one. For a few right-hand sides each
//! thread takes a row. For more, each takes a right-hand side, and goes down it a panel at a time: it
//! subtracts what the unknowns above contribute, which it reads back from X, and solves the diagonal block.

use core::marker::PhantomData;

use cust_derive::DeviceCopyCore as DeviceCopy;

use super::{Packed, Triangle, quotient};
use crate::arch::{Global, opaque};
use crate::index::{WideDivisor, array_of};
use crate::kernel::{Kernel, Params};
use crate::linalg::diagonal::Finding;
use crate::linalg::status::has_result;
use crate::linalg::{Batches, TeamSpec, complex_extra};
use crate::matrix::Matrix;
use crate::scalar::Field;

/// Up to this many right-hand sides, the whole team works on each.
const FEW_COLUMNS: u64 = 2;

/// Launch as the [`TeamSpec`] says, with each strip of each member as a member.
#[derive(Clone, Copy, Debug, DeviceCopy)]
#[repr(C)]
pub struct SubstituteParams {
    /// T, B and the X of T·X = B, which may be B itself.
    pub matrices: Batches<3>,
    /// The half of T to solve with.
    pub triangle: Triangle,
    /// Into how many strips the columns of B are cut, each with one for every thread of a team.
    pub strips: WideDivisor,
    /// Room for each member's [status](crate::linalg::status), or zero.
    pub statuses: u64,
}

impl Params for SubstituteParams {
    type Spec = TeamSpec;
}

/// The solution for orders up to `SIZE`, in panels of `WIDTH`.
pub struct Substitute<T, const SIZE: u32, const WIDTH: usize>(PhantomData<T>);

impl<T: Field, const SIZE: u32, const WIDTH: usize> Kernel for Substitute<T, SIZE, WIDTH> {
    type Params = SubstituteParams;
    const SPEC: TeamSpec = Packed::<T, SIZE, WIDTH>::SPEC;
    const THREADS: u32 = Self::SPEC.team.block_threads();
    const BLOCKS_PER_SM: u32 = Self::SPEC
        .team
        .blocks_per_sm(56 + complex_extra::<T>() + size_of::<[T; WIDTH]>() as u32 * 3 / 4);

    unsafe fn run(params: &SubstituteParams, block: u64) {
        let (team, n) = (Self::SPEC.team, params.matrices.rows as u32);
        let strips = params.matrices.len * params.strips.get();
        let Some((strip, is_own)) = team.member(block, strips) else { return };
        let (member, strip) = params.strips.div_rem(strip);
        let [mut matrix, mut b, mut x] = params.matrices.member::<T>(member);
        let (Triangle { is_lower, is_unit }, rank) = (params.triangle, team.rank());
        if !is_lower {
            (matrix, b, x) = (matrix.reversed(n), b.upside_down(n), x.upside_down(n));
        }
        let packed = Packed::<T, SIZE, WIDTH>::fetch(matrix, n);

        let mut finding = Finding::NONE;
        if rank < n {
            finding =
                Finding::of_entries((0..opaque(rank)).map(|column| packed.at(rank, column).load()));
            if !is_unit {
                let row = if is_lower { rank } else { n - 1 - rank };
                finding = finding.or(Finding::of_triangle(packed.at(rank, rank).load(), row));
            }
        }
        let status = finding.status_of(team);
        if is_own && strip == 0 && rank == 0 && params.statuses != 0 {
            Global::new(params.statuses).offset(member as i64).store(status);
        }
        let side = |row: u32, column: u64| {
            if has_result(status) { b.at(row, column).load() } else { T::nan() }
        };

        let columns = params.matrices.columns[2];
        if columns > FEW_COLUMNS {
            let column = strip * u64::from(team.size()) + u64::from(rank);
            if is_own && column < columns {
                Self::solve_column(packed, is_unit, |row| side(row, column), x.skip(0u32, column));
            }
            return;
        }
        for column in 0..columns {
            let is_kept = is_own && rank < n;
            let value = if is_kept { side(rank, column) } else { T::ZERO };
            let value = packed.solve_vector(Triangle { is_lower: true, is_unit }, value);
            if is_kept {
                x.at(rank, column).store(value);
            }
        }
    }
}

impl<T: Field, const SIZE: u32, const WIDTH: usize> Substitute<T, SIZE, WIDTH> {
    /// # Safety
    /// The first column of `x` must be this thread's alone, and `side` must take each of its rows.
    unsafe fn solve_column(
        packed: Packed<T, SIZE, WIDTH>,
        is_unit: bool,
        side: impl Fn(u32) -> T,
        x: Matrix<T>,
    ) {
        for panel in 0..opaque(packed.panels()) {
            let first = panel * WIDTH as u32;
            let rows = (packed.n - first) as usize;
            let mut values: [T; WIDTH] =
                array_of(|row| if row < rows { side(first + row as u32) } else { T::ZERO });
            for earlier in 0..if SIZE as usize > WIDTH { opaque(panel) } else { 0 } {
                let above = x.skip(earlier * WIDTH as u32, 0u32);
                let known = array_of(|row| above.at(row as u32, 0u32).load());
                values = packed.subtract_block(values, (earlier, first), |entry| entry, known);
            }
            for k in 0..WIDTH {
                if k >= rows {
                    break;
                }
                let entries = packed.block_column(panel, first, k);
                let unknown = if is_unit { values[k] } else { quotient(values[k], entries[k]) };
                x.at(first + k as u32, 0u32).store(unknown);
                values = array_of(|row| {
                    if row > k {
                        (-entries[row]).mul_add(unknown, values[row])
                    } else {
                        values[row]
                    }
                });
            }
        }
    }
}
