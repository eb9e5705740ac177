//! GEMV, where the rows are contiguous: a team takes the dot products of a few.

use core::marker::PhantomData;

use super::epilogue::Column;
use super::job::Job;
use super::{Fetch, GemmParams, GemmSpec};
use crate::arch::{WARP_SIZE, computed_here};
use crate::block::Team;
use crate::index::array_of;
use crate::kernel::Kernel;
use crate::operator::Add;
use crate::scalar::{Dtype, Number, Run, Scalar, Vector, Widen};
use crate::warp::Major;

/// Rows that share each load of the vector.
const ROWS: usize = 4;

/// The most vectors of a row that a lane loads at once.
const TURNS: usize = 2;

/// The product of a matrix of `A` with a vector of `B`, by teams of `LANES`. The vectors of eight fill
/// a cache line.
pub struct Gemv<A, B, const LANES: u32>(PhantomData<(A, B)>);

impl<A, B, const LANES: u32> Gemv<A, B, LANES> {
    const TEAM: Team = Team::of(LANES);
}

impl<A: Widen, B: Widen<Sum = A::Sum>, const LANES: u32> Kernel for Gemv<A, B, LANES> {
    type Params = GemmParams;
    const SPEC: GemmSpec = GemmSpec {
        dtypes: [A::DTYPE, B::DTYPE, A::Sum::DTYPE],
        tile: [ROWS as u32, 1, Self::TEAM.size() * (TURNS * A::LANES) as u32],
        jobs_per_block: Self::TEAM.per_block(),
        most_extents: [u64::MAX, 1],
        is_pipelined: true,
        stages_result: false,
        fetches: [Fetch::Vectors(Major::K); 2],
        shared_bytes: 0,
        rate: 64 / size_of::<A>() as u32,
    };
    const THREADS: u32 = Self::TEAM.block_threads();
    const BLOCKS_PER_SM: u32 = Self::TEAM.blocks_per_sm(match (A::DTYPE, LANES) {
        (Dtype::F64 | Dtype::F32 | Dtype::I32, ..WARP_SIZE) => 80,
        _ => 128,
    });

    unsafe fn run(params: &GemmParams, block: u64) {
        const { assert!(A::LANES == B::LANES) }
        let Some((index, is_own)) = Self::TEAM.member(block, params.jobs) else { return };
        let job = Job::new(params, index, [ROWS as u32, 1]);
        // A row that does not exist repeats the last, which spares a branch.
        let (a, x) = (job.a::<A>(), job.b_transposed::<B>().corner);
        let rows: [_; ROWS] = array_of(|row| a.at((row as u32).min(job.rows - 1), 0u32));
        let (lanes, mut accumulators) = (u64::from(Self::TEAM.size()), [A::Sum::ZERO; ROWS]);

        // It is x that is conjugated, since it has fewer elements.
        let (conjugates_x, conjugates_sums) = (params.conjugations()[0], params.conjugates[0]);
        let of_x = |element: B| element.widen().conjugate_if(conjugates_x);

        let vectors = job.depth / A::LANES as u64;
        // Narrow elements take a register each once they are unpacked.
        let turns = if A::LANES > 4 { 1 } else { TURNS };
        for first in (Self::TEAM.rank().into()..vectors).step_by(turns * lanes as usize) {
            let mut loaded = [([Vector::<A>::zero(); ROWS], Vector::<B>::zero()); TURNS];
            for turn in 0..turns {
                let vector = first + turn as u64 * lanes;
                if vector < vectors {
                    let of_rows = array_of(|row| rows[row].cast().offset(vector as i64).load());
                    loaded[turn] = (of_rows, x.cast().offset(vector as i64).load());
                }
            }
            for index in 0..turns * A::LANES * ROWS {
                let (turn, lane, row) =
                    (index / ROWS / A::LANES, index / ROWS % A::LANES, index % ROWS);
                accumulators[row] = loaded[turn].0[row][lane]
                    .widen()
                    .mul_add(of_x(loaded[turn].1[lane]), accumulators[row]);
            }
        }
        let rest = vectors * A::LANES as u64 + u64::from(Self::TEAM.rank());
        for k in (rest as i64..job.depth as i64).step_by(lanes as usize) {
            let of_x = of_x(x.offset(k).load());
            accumulators =
                array_of(|row| rows[row].offset(k).load().widen().mul_add(of_x, accumulators[row]));
        }

        let mut own = A::Sum::ZERO;
        for row in 0..ROWS {
            let total = Self::TEAM.reduce::<_, Add>(accumulators[row]);
            own = if Self::TEAM.rank() == row as u32 { total } else { own };
        }
        if is_own {
            // Found anew, the job takes no registers from the loads meanwhile.
            let job = Job::new(params, computed_here(index as i64) as u64, [ROWS as u32, 1]);
            job.update::<A, _>(Column([own.conjugate_if(conjugates_sums)]), (Self::TEAM.rank(), 0));
        }
    }
}
