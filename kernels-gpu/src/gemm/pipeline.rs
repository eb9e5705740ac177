//! One block's tile of C.
//!
//! Tiles of A and B stream through a ring of stages in shared memory, several copies ahead of the
//! arithmetic. Each warp keeps its accumulators in registers, and reads the fragments of the next step
//! while it multiplies those of this one, also across the barrier between two stages. A small tile has
//! several K slices of warps (sliced-K), which divide each stage's depth
//! and add their accumulators at the end.
//!
//! The tile at the end of k, the only one that may be cut short, goes first. That leaves the loop
//! with no branch, so its copies can be spread among the steps.

use core::marker::PhantomData;

use super::blocking::{A, Blocking, Bt, Sum, Warps};
use super::fetch::{Fetch, Layout, Share, Strip, TileShape};
use super::job::Job;
use super::{GemmParams, GemmSpec};
use crate::arch::{
    Shared, Target, commit_copies, grid_dependency_wait, opaque, sync_block, wait_for_copies,
};
use crate::kernel::Kernel;
use crate::scalar::Scalar;
use crate::warp::{Accumulator, Major, Panel, Tile};

/// The accumulators that a thread takes from the slices to C.
const ROWS_FROM_SLICES: usize = 8;

/// The product with blocking `B`, on operands in layout `L`.
pub struct Gemm<B, L>(PhantomData<(B, L)>);

impl<B: Blocking, L: Layout> Kernel for Gemm<B, L> {
    type Params = GemmParams;
    const SPEC: GemmSpec = GemmSpec {
        dtypes: [A::<B>::DTYPE, Bt::<B>::DTYPE, Sum::<B>::DTYPE],
        tile: [Self::A.outer, Self::B.outer, B::DEPTH],
        jobs_per_block: 1,
        most_extents: [u64::MAX; 2],
        is_pipelined: true,
        stages_result: B::K_SLICES > 1,
        fetches: [Self::A.fetch, Self::B.fetch],
        shared_bytes: B::STAGES * Self::STAGE_BYTES,
        rate: B::RATE,
    };
    const THREADS: u32 = Warps::<B>::THREADS;
    const BLOCKS_PER_SM: u32 = B::BLOCKS_PER_SM;
    const TARGET: Target = B::Tile::TARGET;
    const DEPENDENT_LAUNCH: bool = !matches!(Self::TARGET, Target::Sm80);
    const WIDENS_TO_F64: bool = B::Tile::WIDENS_TO_F64;

    unsafe fn run(params: &GemmParams, block: u64) {
        if Self::DEPENDENT_LAUNCH {
            grid_dependency_wait();
            params.launch_dependents();
        }
        let job = Job::new(params, block, [Self::A.outer, Self::B.outer]);
        let (a, b) = (Strip::new(job.a(), job.rows), Strip::new(job.b_transposed(), job.columns));
        let accumulators = Self::multiply(a, b, job.depth);
        if B::K_SLICES == 1 {
            job.update::<A<B>, _>(accumulators, Warps::<B>::corner());
        } else {
            const {
                let is_dealt = Warps::<B>::ROWS_OF_THREAD == ROWS_FROM_SLICES;
                assert!(
                    B::K_SLICES == 1
                        || (is_dealt && Warps::<B>::SUM_BYTES <= Self::SPEC.shared_bytes)
                );
            }
            Warps::<B>::update_through_shared::<ROWS_FROM_SLICES>(&job, accumulators);
        }
    }
}

impl<B: Blocking, L: Layout> Gemm<B, L> {
    const A: TileShape = Self::shape(Warps::<B>::TILE[0], L::A);
    const B: TileShape = Self::shape(Warps::<B>::TILE[1], L::B);
    const STAGE_BYTES: u32 = Self::panel_bytes(Self::A) + Self::panel_bytes(Self::B);
    /// Steps that a warp takes in each stage.
    const STEPS: u32 = B::DEPTH / B::K_SLICES / B::Tile::STEP;

    /// The product of two strips that are `depth` long.
    ///
    /// # Safety
    /// Every thread of the block must reach this same call, with strips that are empty or suit the layout.
    unsafe fn multiply(mut a: Strip<A<B>>, mut b: Strip<Bt<B>>, depth: u64) -> B::Tile {
        const {
            assert!(B::STAGES >= 2 && Self::STEPS >= 2);
            assert!(B::K_SLICES * Self::STEPS * B::Tile::STEP == B::DEPTH);
            assert!(Self::A.is_dealt_evenly::<A<B>>() && Self::B.is_dealt_evenly::<Bt<B>>());
        }
        if depth == 0 {
            return B::Tile::zero();
        }
        let whole_tiles = (depth - 1) / u64::from(B::DEPTH);
        let (end, (to_a, to_b)) = (whole_tiles * u64::from(B::DEPTH), Self::panels(0));
        a.fetch_end(Self::A, to_a, end, (depth - end) as u32);
        b.fetch_end(Self::B, to_b, end, (depth - end) as u32);
        commit_copies();

        let mut fetch = |stage: u32, share: Share, exists: bool| {
            let (to_a, to_b) = Self::panels(stage);
            a.fetch(Self::A, to_a, share, exists);
            b.fetch(Self::B, to_b, share, exists);
            if share.index + 1 == share.count {
                commit_copies();
            }
        };
        let (warp_row, warp_column) = Warps::<B>::corner();
        let load = |stage: u32, step: u32| {
            let ((a, b), k) =
                (Self::panels(stage), (Warps::<B>::slice() * Self::STEPS + step) * B::Tile::STEP);
            B::Tile::load(a.skip(warp_row, k), b.skip(warp_column, k))
        };

        for stage in 1..opaque(B::STAGES - 1) {
            fetch(stage, Share::ALL, u64::from(stage) <= whole_tiles);
        }
        wait_for_copies(B::STAGES - 2);
        sync_block();

        let mut accumulators = B::Tile::zero();
        let (mut stage, mut vacant) = (0, B::STAGES - 1);
        let mut fragments = load(stage, 0);
        for tiles_ahead in (0..whole_tiles + 1).rev() {
            for step in 1..=Self::STEPS {
                let share = Share { index: step - 1, count: Self::STEPS };
                fetch(vacant, share, tiles_ahead >= u64::from(B::STAGES - 1));
                if step == Self::STEPS {
                    wait_for_copies(B::STAGES - 2);
                    sync_block();
                    (vacant, stage) = (stage, if stage + 1 == B::STAGES { 0 } else { stage + 1 });
                }
                let next = load(stage, step % Self::STEPS);
                accumulators.multiply_add(&fragments);
                fragments = next;
            }
        }
        accumulators
    }

    fn panels(stage: u32) -> (Panel<A<B>>, Panel<Bt<B>>) {
        let start = Shared::<u8>::START.offset(stage * Self::STAGE_BYTES);
        (
            Self::panel(Self::A, start),
            Self::panel(Self::B, start.offset(Self::panel_bytes(Self::A))),
        )
    }

    const fn shape(outer: u32, contiguous: Option<Major>) -> TileShape {
        let fetch = Fetch::of::<L>(contiguous, B::Tile::PANEL_MAJOR);
        let major = match (contiguous, B::Tile::PANEL_MAJOR) {
            (_, Some(major)) | (Some(major), None) => major,
            (None, None) => Major::K,
        };
        TileShape { outer, depth: B::DEPTH, threads: Self::THREADS, fetch, major }
    }

    const fn panel<T: Scalar>(shape: TileShape, start: Shared<u8>) -> Panel<T> {
        let len = if matches!(shape.major, Major::K) { shape.depth } else { shape.outer };
        Panel { origin: start.cast(), major: shape.major, pitch: Panel::<T>::pitch_for(len) }
    }

    const fn panel_bytes(shape: TileShape) -> u32 {
        let panel = Self::panel::<A<B>>(shape, Shared::START);
        let lines = if matches!(panel.major, Major::K) { shape.outer } else { shape.depth };
        lines * panel.pitch * size_of::<A<B>>() as u32
    }
}
