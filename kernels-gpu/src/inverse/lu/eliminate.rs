//! The inverse, or the factors and a solution, of a member that one team holds on chip.
//!
//! A solution comes from the factors by substitution, and never from the inverse: only so is its
//! residual small whatever the condition.

use core::marker::PhantomData;

use cust_derive::DeviceCopyCore as DeviceCopy;

use super::by_rows::substitute;
use super::rows::Row;
use super::{Factors, Triangle};
use crate::arch::Global;
use crate::inverse::{Batches, TeamSpec};
use crate::kernel::{Kernel, Params};
use crate::scalar::Real;

/// Launch as the [`TeamSpec`] says.
#[derive(Clone, Copy, Debug, DeviceCopy)]
#[repr(C)]
pub struct InvertParams {
    /// A and its inverse.
    pub matrices: Batches<2>,
    /// Room for each member's condition.
    pub conditions: u64,
}

impl Params for InvertParams {
    type Spec = TeamSpec;
}

/// Launch as the [`TeamSpec`] says.
#[derive(Clone, Copy, Debug, DeviceCopy)]
#[repr(C)]
pub struct FactorParams {
    /// A, B and the X of A·X = B.
    pub matrices: Batches<3>,
    /// Columns in B and X: none if only the factors are wanted.
    pub columns: u32,
    /// Room for the results. If the address of the matrices is zero, only the conditions are kept.
    pub factors: Factors,
}

impl Params for FactorParams {
    type Spec = TeamSpec;
}

/// The job that `P` describes, with each row cut into `SLABS` threads' slabs of `COLUMNS`.
pub struct Eliminate<P, T, const COLUMNS: usize, const SLABS: u32 = 1>(PhantomData<(P, T)>);

/// Registers that a thread needs beside its slab.
const SPARE_REGISTERS: u32 = 40;

const fn blocks_per_sm<T: Real, const COLUMNS: usize, const SLABS: u32>() -> u32 {
    let slab = size_of::<[T; COLUMNS]>() as u32 / 4;
    Row::<T, COLUMNS, SLABS>::TEAM.blocks_per_sm(SPARE_REGISTERS + slab + slab / 4)
}

impl<T: Real, const COLUMNS: usize, const SLABS: u32> Kernel
    for Eliminate<InvertParams, T, COLUMNS, SLABS>
{
    type Params = InvertParams;
    const SPEC: TeamSpec = Row::<T, COLUMNS, SLABS>::SPEC;
    const THREADS: u32 = Self::SPEC.team.block_threads();
    const BLOCKS_PER_SM: u32 = blocks_per_sm::<T, COLUMNS, SLABS>();

    unsafe fn run(params: &InvertParams, block: u64) {
        let (TeamSpec { team, size, .. }, n) = (Self::SPEC, params.matrices.n as u32);
        let Some((member, is_own)) = team.member(block, params.matrices.len) else { return };
        let [a, inverse] = params.matrices.member::<T>(member);
        let mut row = Row::<T, COLUMNS, SLABS>::load(a, n);
        row.eliminate(false);
        let condition = row.condition(row.post_inverse());

        // A⁻¹ = (P·A)⁻¹·P, so its column j is the one that entered when row j was the pivot's.
        let places = Row::<T, COLUMNS, SLABS>::notes().cast::<u32>();
        if team.rank() < n {
            places.offset(team.rank()).store(Row::<T, COLUMNS, SLABS>::rotated(row.position, n));
        }
        team.sync();
        if !is_own {
            return;
        }
        let one_or_nan = T::nearest(if condition > 0.0 { 1.0 } else { f64::NAN });
        inverse.write(team, size, n, |row, column| {
            let place = places.offset(column).load();
            Row::<T, COLUMNS, SLABS>::at(row, place).load().times(one_or_nan)
        });
        if team.rank() == 0 {
            Global::new(params.conditions).offset(member as i64).store(condition);
        }
    }
}

impl<T: Real, const COLUMNS: usize, const SLABS: u32> Kernel
    for Eliminate<FactorParams, T, COLUMNS, SLABS>
{
    type Params = FactorParams;
    const SPEC: TeamSpec = Row::<T, COLUMNS, SLABS>::SPEC;
    const THREADS: u32 = Self::SPEC.team.block_threads();
    const BLOCKS_PER_SM: u32 = blocks_per_sm::<T, COLUMNS, SLABS>();

    unsafe fn run(params: &FactorParams, block: u64) {
        let (TeamSpec { team, size, .. }, n) = (Self::SPEC, params.matrices.n as u32);
        let Some((member, is_own)) = team.member(block, params.matrices.len) else { return };
        let mut row = Row::<T, COLUMNS, SLABS>::load(params.matrices.member(member)[0], n);
        row.eliminate(true);
        let condition = row.condition(true);

        let (rank, factors) = (team.rank(), &params.factors);
        let order = Row::<T, COLUMNS, SLABS>::notes().cast::<u32>();
        if rank < n {
            order.offset(row.position).store(rank);
        }
        team.sync();
        let factor = |row: u32, column| Row::<T, COLUMNS, SLABS>::at(row, column).load();
        if is_own && rank == 0 {
            factors.condition(member).store(condition);
        }
        if is_own && factors.matrices != 0 {
            let entry = |row, column| factor(order.offset(row).load(), column);
            factors.matrix(member).write(team, size, n, entry);
            if rank < n {
                factors.pivot(member, row.position).store(row.swapped_from + 1);
                factors.order(member, row.position).store(rank);
            }
        }

        let [_, b, x] = params.matrices.member::<T>(member);
        let origin = order.offset(rank.min(n - 1)).load();
        let solved = Row::<T, COLUMNS, SLABS>::lines();
        for column in 0..params.columns {
            let mut value = b.at(origin, column).load();
            for sweep in 0..2 {
                let triangle = Triangle::FACTORS[sweep];
                value = substitute(team, n, triangle, |k| factor(origin, k), value, solved);
            }
            if is_own && rank < n {
                x.at(rank, column).store(if condition > 0.0 {
                    value
                } else {
                    T::nearest(f64::NAN)
                });
            }
        }
    }
}
