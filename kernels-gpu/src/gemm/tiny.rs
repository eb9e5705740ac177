//! Batches of small products, with a team for each: part of a warp for the smallest.
//!
//! There is no pipeline. Many teams share a multiprocessor, so some always have loads in flight.

use core::marker::PhantomData;

use super::job::Job;
use super::{Fetch, GemmParams, GemmSpec};
use crate::arch::{commit_copies, opaque, wait_for_copies};
use crate::block::{Patch, Team};
use crate::index::array_of;
use crate::kernel::Kernel;
use crate::scalar::{Number, Scalar, Widen};
use crate::warp::Accumulator;

/// Products of `A` and `B` that fit a team of [`Patch`]es of these sizes, but for any k.
pub struct Tiny<A, B, const DOWN: u32, const ROWS: usize, const COLUMNS: usize>(
    PhantomData<(A, B)>,
);

impl<A: Widen, B: Widen<Sum = A::Sum>, const DOWN: u32, const ROWS: usize, const COLUMNS: usize>
    Tiny<A, B, DOWN, ROWS, COLUMNS>
{
    const SIZE: u32 = Patch::<A::Sum, DOWN, ROWS, COLUMNS>::SIZE;
    const TEAM: Team = Patch::<A::Sum, DOWN, ROWS, COLUMNS>::TEAM;
    const BYTES: u32 = Patch::<A::Sum, DOWN, ROWS, COLUMNS>::bytes_for(2);
}

impl<A: Widen, B: Widen<Sum = A::Sum>, const DOWN: u32, const ROWS: usize, const COLUMNS: usize>
    Kernel for Tiny<A, B, DOWN, ROWS, COLUMNS>
{
    type Params = GemmParams;
    const SPEC: GemmSpec = GemmSpec {
        dtypes: [A::DTYPE, B::DTYPE, A::Sum::DTYPE],
        tile: [Self::SIZE; 3],
        jobs_per_block: Self::TEAM.per_block(),
        // The other way to a complex product takes three launches, and more than twice the traffic.
        most_extents: [Self::SIZE as u64 * if A::DTYPE.is_complex() { 2 } else { 1 }; 2],
        is_pipelined: false,
        stages_result: false,
        fetches: [Fetch::AnyStrides; 2],
        shared_bytes: Self::TEAM.shared_bytes(Self::BYTES),
        rate: if A::DTYPE.is_complex() { 170 } else { 280 } / size_of::<A::Sum>() as u32,
    };
    const THREADS: u32 = Self::TEAM.block_threads();
    const BLOCKS_PER_SM: u32 = Self::TEAM.blocks_per_sm(
        if Self::SIZE > 16 || A::DTYPE.is_complex() { 72 } else { 48 }
            + (ROWS * COLUMNS * size_of::<A::Sum>()) as u32 / 2,
    );

    unsafe fn run(params: &GemmParams, block: u64) {
        let (team, frame) = (Self::TEAM, (Self::SIZE, Self::SIZE));
        let Some((index, is_own)) = team.member(block, params.jobs) else { return };
        let job = Job::new(params, index, [Self::SIZE; 2]);
        let (at, len) =
            (Patch::<A::Sum, DOWN, ROWS, COLUMNS>::at, Patch::<A::Sum, DOWN, ROWS, COLUMNS>::LEN);
        let [left, right] = array_of(|side| team.memory(Self::BYTES).offset(side as u32 * len));
        let (a, b) = (job.a::<A>(), job.b_transposed::<B>().transposed());

        let [conjugates_a, conjugates_sums] = params.conjugations();
        let mut accumulators = Patch::<A::Sum, DOWN, ROWS, COLUMNS>::zero();
        // Teams in step take the same rounds, though the last split is shorter than the others.
        for k in (0..params.split_depth).step_by(Self::SIZE as usize) {
            let depth = job.depth.saturating_sub(k).min(Self::SIZE.into()) as u32;
            // Hidden, or every element's address would be kept in registers for a next round.
            let (a, b) = (a.skip(0u32, k).hidden(), b.skip(k, 0u32).hidden());
            let (rows, columns) = (opaque(job.rows), opaque(job.columns));
            a.fetch_widened(team, frame, (rows, depth), A::widen, |row, k| at(left, row, k));
            b.fetch_widened(team, frame, (depth, columns), B::widen, |k, column| {
                at(right, k, column)
            });
            commit_copies();
            wait_for_copies(0);
            team.sync();
            accumulators.add_product((left, conjugates_a), right, depth);
            team.sync();
        }
        accumulators.for_each_sum(|_, _, sum| *sum = sum.conjugate_if(conjugates_sums));
        if is_own && Patch::<A::Sum, DOWN, ROWS, COLUMNS>::is_kept() {
            job.update::<A, _>(accumulators, (0, 0));
        }
    }
}
