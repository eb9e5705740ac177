//! The inverse, or the factors and a solution, of a member that a block holds in shared memory.
//!
//! The method is right-looking, by panels of 8 columns. Rows never move: a table tells which one has each position.
//!
//! 1. One warp [eliminates the panel](panel) in its registers, with no barrier between the steps.
//! 2. With a thread for each column, the block brings the pivots' rows up to date by substitution.
//! 3. Each warp [subtracts](update) their multiples from tiles of the other rows, in f64 on the tensor cores.
//!
//! Right-hand sides are further columns, so the elimination is their forward substitution. An inverse is
//! Gauss–Jordan's: the rows above take part, and columns of the identity replace the panel. Every entry takes its
//! products in the order of the steps, so the bits are those of the unblocked method.

mod member;
mod panel;
mod update;

use core::marker::PhantomData;

use cust_core::DeviceCopy;
use cust_derive::DeviceCopyCore;

use member::Member;
pub use member::TiledLayout;
pub use update::{FmaTiles, MmaTiles, TileUpdate};

use super::measure::{is_crowded, shrink};
use super::{BareFactorParams, InvertParams};
use crate::arch::{Global, WARP_SIZE, block_size, lane_index, opaque, sync_block, thread_index};
use crate::block::{Team, for_each_index};
use crate::index::array_of;
use crate::kernel::{Kernel, Params};
use crate::linalg::status::has_result;
use crate::linalg::triangular::{Triangle, substitute_in_chunks};
use crate::scalar::{Dtype, Real};

/// Columns in a panel.
const WIDTH: usize = 8;

/// What a planner knows of a [`Tiled`] kernel.
#[derive(Clone, Copy, Debug)]
pub struct TiledSpec {
    /// The element type.
    pub dtype: Dtype,
    /// The largest order it takes.
    pub size: u32,
}

/// The job of `P`. Launch with a block of whole warps for each member, and the shared memory of its [`TiledLayout`].
#[derive(Clone, Copy, Debug, DeviceCopyCore)]
#[repr(C)]
pub struct TiledParams<P: DeviceCopy> {
    /// The operands and the results.
    pub job: P,
    /// Where a member lies in shared memory.
    pub layout: TiledLayout,
}

impl<P: DeviceCopy + 'static> Params for TiledParams<P> {
    type Spec = TiledSpec;
}

/// The job that `P` describes, with the updates of `U`, and at most `ROWS` rows of a panel in a lane.
pub struct Tiled<P, U, const ROWS: usize>(PhantomData<(P, U)>);

impl<P, T: Real, U: TileUpdate<Real = T>, const ROWS: usize> Tiled<P, U, ROWS> {
    const SIZE: u32 = ROWS as u32 * WARP_SIZE;
    const TEAM: Team = Team::of(if ROWS < 6 { 2 * Self::SIZE } else { 12 * WARP_SIZE });
    const REGISTERS: u32 = 48 + ROWS as u32 * if size_of::<T>() == 8 { 20 } else { 8 };
}

impl<T: Real, U: TileUpdate<Real = T>, const ROWS: usize> Kernel for Tiled<InvertParams, U, ROWS> {
    type Params = TiledParams<InvertParams>;
    const SPEC: TiledSpec = TiledSpec { dtype: T::DTYPE, size: Self::SIZE };
    const THREADS: u32 = Self::TEAM.size();
    const BLOCKS_PER_SM: u32 = Self::TEAM.blocks_per_sm(Self::REGISTERS);

    unsafe fn run(TiledParams { job, layout }: &Self::Params, index: u64) {
        let (member, [a, inverse]) = (Member::<T, ROWS>::new(layout), job.matrices.member(index));
        let norm = member.load(a, None);

        // Entries above the pivots grow with the condition. Near overflow, a row makes room for that once it has
        // been the pivot's.
        let is_crowded = is_crowded(norm, Self::SIZE);
        let kept = if is_crowded { T::EPSILON } else { T::ONE };
        member.eliminate::<U>(Some(T::ONE.minus(kept)), |_, _| ());
        if is_crowded {
            member.scale(T::ONE / T::EPSILON);
        }

        // A row of the matrix is now one of the inverse, times its pivot.
        for_each_index(layout.n, |position| {
            let (row, scale) =
                (member.order(position).load(), T::ONE / member.pivot(position).load());
            let mut zero_or_nan = T::ZERO;
            let sum = member.row_sum(row, |entry| {
                zero_or_nan = entry.times(scale).mul_add(T::ZERO, zero_or_nan)
            });
            member.sum(position).store(sum.plus(zero_or_nan));
            member.position(row).store(position);
        });
        sync_block();
        if member.warp == 0 {
            let condition = member.condition(norm, |position| member.sum(position).load());
            if thread_index() == 0 {
                member.status().store(condition);
                Global::new(job.conditions).offset(index as i64).store(condition);
            }
        }
        sync_block();
        let one_or_nan = if has_result(member.status().load()) { T::ONE } else { T::nan() };
        for_each_index(layout.n, |position| {
            member.pivot(position).store(one_or_nan / member.pivot(position).load());
        });
        sync_block();

        // A⁻¹ = (P·A)⁻¹·P, so its column j is the one that entered when row j was the pivot's.
        let place = |column| member.position(column).load();
        member.write(inverse, place, |position| Some(member.pivot(position).load()));
    }
}

impl<T: Real, U: TileUpdate<Real = T>, const ROWS: usize> Kernel
    for Tiled<BareFactorParams, U, ROWS>
{
    type Params = TiledParams<BareFactorParams>;
    const SPEC: TiledSpec = TiledSpec { dtype: T::DTYPE, size: Self::SIZE };
    const THREADS: u32 = Self::TEAM.size();
    const BLOCKS_PER_SM: u32 = Self::TEAM.blocks_per_sm(Self::REGISTERS);

    unsafe fn run(TiledParams { job, layout }: &Self::Params, index: u64) {
        let (member, [a, b, x]) = (Member::<T, ROWS>::new(layout), job.matrices.member(index));
        let (factors, n) = (&job.factors, layout.n);
        let norm = member.load(a, Some((b, job.columns)));
        member.eliminate::<U>(None, |step, swapped_from| {
            if factors.matrices != 0 {
                factors.pivot(index, step).store(swapped_from + 1);
            }
        });

        if factors.matrices != 0 {
            for_each_index(n, |row| factors.order(index, row).store(member.order(row).load()));
            member.write(factors.matrix(index), |column| column, |_| None);
        }
        if member.warp >= job.columns.max(1) {
            return;
        }

        // Each row of the inverse, times its pivot, has magnitudes that add up to 1 or more.
        let condition = member.condition(norm, |_| T::nearest(shrink(Self::SIZE)));
        if thread_index() == 0 {
            factors.condition(index).store(condition);
        }
        let mut column = member.warp;
        while column < job.columns {
            let position = |chunk: usize| lane_index() + chunk as u32 * WARP_SIZE;
            let rows: [_; ROWS] =
                array_of(|chunk| member.row(member.order(member.own_row(chunk)).load()));
            let unknowns: [T; ROWS] = substitute_in_chunks(
                (Team::of(WARP_SIZE), ROWS),
                n,
                Triangle::UPPER,
                |chunk, k| rows[chunk].offset(k).load(),
                array_of(|chunk| rows[chunk].offset(layout.b_start + column).load()),
                member.pivot(0),
            );
            for chunk in 0..ROWS {
                if position(chunk) < n {
                    let unknown = if has_result(condition) { unknowns[chunk] } else { T::nan() };
                    x.at(position(chunk), column).store(unknown);
                }
            }
            column = opaque(column + block_size() / WARP_SIZE);
        }
    }
}
