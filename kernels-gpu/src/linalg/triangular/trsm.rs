//! TRSM, the substitution for many right-hand sides: each thread solves one in its registers, with
//! the triangle in shared memory.

use core::marker::PhantomData;

use cust_derive::DeviceCopyCore as DeviceCopy;

use super::{Triangle, quotient};
use crate::arch::{Shared, commit_copies, thread_index, wait_for_copies};
use crate::block::Team;
use crate::index::{array_of, div_rem};
use crate::kernel::{Kernel, Params};
use crate::linalg::{Batches, TeamSpec};
use crate::scalar::{Field, Vector};

const SIZE: usize = 32;
const TEAM: Team = Team::of(64);

/// Launch with a block for each team's worth of the columns of each member.
#[derive(Clone, Copy, Debug, DeviceCopy)]
#[repr(C)]
pub struct TrsmParams {
    /// T, and the B of T·X = B, which X replaces.
    pub matrices: Batches<2>,
    /// The half of T to solve with.
    pub triangle: Triangle,
}

impl Params for TrsmParams {
    type Spec = TeamSpec;
}

/// Substitution with a triangle of `T`.
pub struct Trsm<T>(PhantomData<T>);

impl<T: Field> Trsm<T> {
    const PITCH: u32 = (SIZE + T::LANES) as u32;
    const BYTES: u32 = Self::PITCH * (SIZE * size_of::<T>()) as u32;

    /// The triangle is kept by columns, since a step goes down one.
    fn at(row: u32, column: u32) -> Shared<T> {
        TEAM.memory(Self::BYTES).offset(column * Self::PITCH + row)
    }
}

impl<T: Field> Kernel for Trsm<T> {
    type Params = TrsmParams;
    const SPEC: TeamSpec = TeamSpec {
        dtype: T::DTYPE,
        size: SIZE as u32,
        team: TEAM,
        shared_bytes: TEAM.shared_bytes(Self::BYTES),
    };
    const THREADS: u32 = TEAM.size();
    const BLOCKS_PER_SM: u32 = TEAM.blocks_per_sm(if T::DTYPE.is_complex() { 255 } else { 168 });

    unsafe fn run(params: &TrsmParams, block: u64) {
        let n = params.matrices.rows as u32;
        let (member, strip) =
            div_rem(block, params.matrices.columns[1].div_ceil(Self::THREADS.into()));
        let [mut matrix, mut x] = params.matrices.member::<T>(member);
        if !params.triangle.is_lower {
            (matrix, x) = (matrix.reversed(n), x.upside_down(n));
        }
        matrix.fetch(TEAM, (SIZE as u32, SIZE as u32), (n, n), Self::at);
        commit_copies();
        let column = strip * u64::from(Self::THREADS) + u64::from(thread_index());
        let rows = if column < params.matrices.columns[1] { n as usize } else { 0 };
        let mut values: [T; SIZE] =
            array_of(|row| if row < rows { x.at(row as u32, column).load() } else { T::ZERO });
        wait_for_copies(0);
        TEAM.sync();

        for k in 0..SIZE {
            if k >= rows {
                break;
            }
            if !params.triangle.is_unit {
                values[k] = quotient(values[k], Self::at(k as u32, k as u32).load());
            }
            x.at(k as u32, column).store(values[k]);
            for vector in 0..SIZE / T::LANES {
                let first = vector * T::LANES;
                if first + T::LANES > k + 1 {
                    let entries: Vector<T> = Self::at(first as u32, k as u32).cast().load();
                    for lane in 0..T::LANES {
                        values[first + lane] = if first + lane > k {
                            (-entries[lane]).mul_add(values[k], values[first + lane])
                        } else {
                            values[first + lane]
                        };
                    }
                }
            }
        }
    }
}
