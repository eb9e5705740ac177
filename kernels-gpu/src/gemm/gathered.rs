//! One block's tile of C, from 16-bit operands of any strides and alignment.
//!
//! `cp.async` cannot copy less than a word, so each thread loads single elements into registers and
//! stores them in pairs. All loads of a stage are in flight at once, and there is no ring: a product
//! with a short k waits for memory only once.

use core::marker::PhantomData;

use super::blocking::{A, Blocking, Bt, Sum, Warps};
use super::job::Job;
use super::{Fetch, GemmParams, GemmSpec};
use crate::arch::{Global, Shared, opaque, sync_block, thread_index};
use crate::index::array_of;
use crate::kernel::Kernel;
use crate::matrix::Matrix;
use crate::scalar::Scalar;
use crate::warp::{Accumulator, Major, Panel, Tile};

/// The most pairs that a thread fetches of one operand in a stage.
const MOST_TURNS: usize = 16;

/// The product with blocking `B`, in which each thread writes `ROWS` of a column of C.
pub struct Gathered<B, const ROWS: usize>(PhantomData<B>);

impl<B: Blocking, const ROWS: usize> Kernel for Gathered<B, ROWS> {
    type Params = GemmParams;
    const SPEC: GemmSpec = GemmSpec {
        dtypes: [A::<B>::DTYPE, Bt::<B>::DTYPE, Sum::<B>::DTYPE],
        tile: [Warps::<B>::TILE[0], Warps::<B>::TILE[1], B::DEPTH],
        jobs_per_block: 1,
        most_extents: [u64::MAX; 2],
        is_pipelined: false,
        stages_result: true,
        fetches: [Fetch::AnyStrides; 2],
        shared_bytes: match (Warps::<B>::TILE[0] + Warps::<B>::TILE[1]) * Self::PITCH * 2 {
            panels if panels > Warps::<B>::SUM_BYTES => panels,
            _ => Warps::<B>::SUM_BYTES,
        },
        rate: B::RATE,
    };
    const THREADS: u32 = Warps::<B>::THREADS;
    const BLOCKS_PER_SM: u32 = B::BLOCKS_PER_SM;

    unsafe fn run(params: &GemmParams, block: u64) {
        const {
            assert!(size_of::<A<B>>() == 2 && size_of::<Bt<B>>() == 2);
            assert!(B::K_SLICES == 1 && B::STAGES == 1 && ROWS == Warps::<B>::ROWS_OF_THREAD);
        }
        let [height, width] = Warps::<B>::TILE;
        let job = Job::new(params, block, [height, width]);
        let (a, b) = (job.a::<A<B>>(), job.b_transposed::<Bt<B>>());
        let (of_a, of_b) = (Self::panel(0), Self::panel(height));
        let (warp_row, warp_column) = Warps::<B>::corner();

        let (mut accumulators, mut k) = (B::Tile::zero(), 0);
        while k < job.depth {
            let depth = (job.depth - k).min(B::DEPTH.into()) as u32;
            let from_a = Self::walk(a.skip(0u32, k), [job.rows, depth], of_a, height);
            let from_b = Self::walk(b.skip(0u32, k), [job.columns, depth], of_b, width);
            let pairs = (from_a.load(), from_b.load());
            sync_block();
            from_a.store(pairs.0);
            from_b.store(pairs.1);
            sync_block();
            for along in (0..B::DEPTH / B::Tile::STEP).map(|step| step * B::Tile::STEP) {
                let fragments =
                    B::Tile::load(of_a.skip(warp_row, along), of_b.skip(warp_column, along));
                accumulators.multiply_add(&fragments);
            }
            k += u64::from(opaque(B::DEPTH));
        }
        Warps::<B>::update_through_shared::<ROWS>(&job, accumulators);
    }
}

impl<B: Blocking, const ROWS: usize> Gathered<B, ROWS> {
    const PITCH: u32 = Panel::<A<B>>::pitch_for(B::DEPTH);

    /// The panel that follows this many `lines`.
    fn panel<T: Scalar>(lines: u32) -> Panel<T> {
        let origin = Shared::<T>::START.offset(lines * Self::PITCH);
        Panel { origin, major: Major::K, pitch: Self::PITCH }
    }

    /// This thread's share of a `panel` of this many `lines`, of which `outer` × `depth` exists.
    /// Neighbouring threads lie along the operand's shorter stride.
    fn walk<T: Scalar>(
        operand: Matrix<T>,
        [outer, depth]: [u32; 2],
        panel: Panel<T>,
        lines: u32,
    ) -> Walk<T> {
        let (threads, pairs, thread) = (Self::THREADS, B::DEPTH / 2, thread_index());
        // Hidden, or the address of every turn would be kept in registers for the next stage.
        let operand = operand.hidden();
        let is_along_k = operand.strides.column.abs() <= operand.strides.row.abs();
        let choose = |along_k: u32, across: u32| if is_along_k { along_k } else { across };
        let line = choose(thread / pairs, thread % lines);
        let k = 2 * choose(thread % pairs, thread / lines);
        let step = [choose(threads / pairs, 0), choose(0, 2 * threads / lines)];
        let existing = |element: usize| {
            let left = [outer.saturating_sub(line), depth.saturating_sub(k + element as u32)];
            let turns =
                choose(left[0].div_ceil(threads / pairs), left[1].div_ceil(2 * threads / lines));
            if left[0].min(left[1]) > 0 { turns } else { 0 }
        };
        Walk {
            sources: array_of(|element| operand.at(line, k + element as u32)),
            source_step: operand.strides.at(step[0].into(), step[1].into()),
            target: panel.at(line, k).cast(),
            target_step: (step[0] * panel.pitch + step[1]) / 2,
            turns: (lines * pairs / threads) as usize,
            existing: array_of(existing),
        }
    }
}

/// The pairs along k that a thread takes from an operand to its panel, one in each turn.
struct Walk<T: Scalar> {
    /// The two elements of the first.
    sources: [Global<T>; 2],
    source_step: i64,
    target: Shared<u32>,
    target_step: u32,
    /// A constant.
    turns: usize,
    /// The turns in which each of the two elements exists.
    existing: [u32; 2],
}

impl<T: Scalar> Walk<T> {
    /// The bits of the first elements and of the second, with zeros for what does not exist.
    ///
    /// # Safety
    /// The operand must be as large as the walk was told.
    unsafe fn load(&self) -> [[u32; MOST_TURNS]; 2] {
        array_of(|element| {
            array_of(|turn| {
                let exists = turn < self.turns && (turn as u32) < self.existing[element];
                let source = self.sources[element].offset(turn as i64 * self.source_step);
                if exists { source.load().to_raw().0[0] as u32 } else { 0 }
            })
        })
    }

    /// # Safety
    /// Nothing may be using the panel.
    unsafe fn store(&self, [first, second]: [[u32; MOST_TURNS]; 2]) {
        for turn in 0..self.turns {
            self.target
                .offset(turn as u32 * self.target_step)
                .store(first[turn] | second[turn] << 16);
        }
    }
}
