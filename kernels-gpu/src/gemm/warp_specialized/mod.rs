//! Hopper's warp-specialised, persistent GEMM, for every type.
//!
//! A block stays for many jobs. Its producer has TMA fill a ring of stages, and runs ahead into the next job while the
//! [`Consumer`] warps are still in the epilogue of the last.
//!
//! A small product is mostly latency. A launch prefetches only the first 16 KiB or so of the code, and a jump beyond them waits for
//! memory. So the producer's usual path comes first, then the consumers', and the rare ones last.

mod boxes;
mod consume;
mod produce;
mod ragged;
mod ring;
mod staging;
mod words;

use core::marker::PhantomData;
use core::mem::offset_of;

use cust_derive::DeviceCopyCore as DeviceCopy;

pub use self::boxes::RESULT_BOX_ROWS;
pub use self::ring::Ring;
use self::ring::{MOST_STAGES, PipelineState};
use self::words::PRODUCER_WARPS;
pub use self::words::WORD_BYTES;
use super::consumer::{BoxShape, Consumer, WGMMA_STEPS};
use super::job::Job;
use super::{Fetch, GemmParams, GemmSpec, Guard};
use crate::arch::{
    Target, TensorMap, Tma, WARP_SIZE, block_index, elect_one, grid_dependency_wait, likely,
    setmaxnreg_dec, setmaxnreg_inc, shuffle, sync_cluster, warp_index,
};
use crate::index::LowerTiles;
use crate::kernel::{Kernel, Params};
use crate::scalar::{Dtype, Scalar, Widen};

/// How accumulators that are [staged](Consumer::STAGES_RESULT) reach C.
#[derive(Clone, Copy, Debug, PartialEq, Eq, DeviceCopy)]
#[repr(u8)]
pub enum Epilogue {
    /// By TMA, which takes β = 0 and rows of whole vectors.
    Tma,
    /// By plain stores, which takes β = 0 and contiguous rows.
    Stores,
    /// Each element is read and written.
    Update,
}

/// Launch in one grid, with at most as many full blocks as the card holds and no more clusters than jobs. A block needs the shared
/// memory of one of the spec's rings.
#[derive(Clone, Copy, Debug, DeviceCopy)]
#[repr(C)]
pub struct WarpSpecializedParams {
    /// Clusters in the launch.
    pub clusters: u32,
    /// Unless its order is zero, the product's tiles are this triangle, folded. The spec's tile must then be square.
    pub triangle: LowerTiles,
    /// Stages in the ring.
    pub stages: u8,
    /// How C is written.
    pub epilogue: Epilogue,
    /// Whether threads copy A and B, if the spec allows it. Their lines must be whole [words](WORD_BYTES).
    pub by_words: [bool; 2],
    /// Whether the batch has a single A, and a single B.
    pub is_broadcast: [bool; 2],
    /// The product. It is a stack, with a k that is not zero and at most [`FEW_JOBS`](super::FEW_JOBS).
    pub product: GemmParams,
    /// Matrices in the batch.
    pub matrices: u32,
    /// Whether it runs, if A is `f32` or its limbs.
    pub guard: Guard,
    /// A and Bᵀ, with the spec's boxes and the batch as the third axis, unless they come `by_words`.
    pub operands: [TensorMap; 2],
    /// The same, but with boxes of only the [edge's lines](BoxShape::edge_lines) if there are such.
    pub edges: [TensorMap; 2],
    /// C, if TMA writes it. The third axis has the batch of each split in turn.
    pub result: TensorMap,
}

/// What a planner knows of such a kernel.
#[derive(Clone, Copy, Debug)]
pub struct WarpSpecializedSpec {
    /// What it has in common with the others. Its tile is a whole cluster's.
    pub common: GemmSpec,
    /// The boxes of A and of B.
    pub boxes: [BoxShape; 2],
    /// The ring of a block that has a multiprocessor to itself, and that of one that shares it with as many as may be.
    pub rings: [Ring; 2],
    /// A job goes along k in multiples of this.
    pub step: u32,
    /// Whether operands may come [by words](WarpSpecializedParams::by_words).
    pub copies_words: bool,
    /// Whether the matrices are [complex](super::FourProducts). They count as reals, of which B has only half as many lines.
    pub is_complex: bool,
    /// See [`Consumer::LIMBS`]. With three, each split of k must have whole groups of three stages.
    pub limbs: u32,
}

impl Params for WarpSpecializedParams {
    type Spec = WarpSpecializedSpec;
}

/// The product with consumers `C`.
pub struct WarpSpecialized<C>(PhantomData<C>);

type Sum<C> = <<C as Consumer>::A as Widen>::Sum;

impl<C: Consumer> Kernel for WarpSpecialized<C> {
    type Params = WarpSpecializedParams;
    const SPEC: WarpSpecializedSpec = WarpSpecializedSpec {
        common: GemmSpec {
            dtypes: [C::A::DTYPE, C::B::DTYPE, Sum::<C>::DTYPE],
            tile: [C::CLUSTER * C::TILE[0], C::TILE[1], C::TILE[2]],
            jobs_per_block: 1,
            most_extents: [u64::MAX; 2],
            is_pipelined: true,
            stages_result: C::STAGES_RESULT,
            fetches: [Fetch::Vectors(C::BOXES[0].major), Fetch::Vectors(C::BOXES[1].major)],
            shared_bytes: PipelineState::<C>::ring(1).shared_bytes,
            rate: C::RATE,
        },
        boxes: C::BOXES,
        step: C::TILE[2] / if C::CUTS_LAST_STAGE { WGMMA_STEPS } else { 1 },
        rings: [PipelineState::<C>::ring(1), PipelineState::<C>::ring(Self::BLOCKS_PER_SM)],
        copies_words: C::BOXES[0].is_swizzled && C::CLUSTER == 1,
        limbs: C::LIMBS,
        is_complex: C::IS_COMPLEX,
    };
    const THREADS: u32 = (PRODUCER_WARPS + C::WARPS) * WARP_SIZE;
    // A single warpgroup leaves the tensor cores idle in its epilogue, unless another block has them then.
    const BLOCKS_PER_SM: u32 = if C::WARPS > PRODUCER_WARPS { 1 } else { 2 };
    const CLUSTER: u32 = C::CLUSTER;
    const TARGET: Target = Target::Sm90a;
    const DEPENDENT_LAUNCH: bool = true;
    const WIDENS_TO_F64: bool = C::WIDENS_TO_F64;

    unsafe fn run(params: &WarpSpecializedParams, _: u64) {
        const { assert!(Self::SPEC.rings[1].stages >= 3) }
        // The shuffle shows ptxas that all lanes agree, so descriptors stay in uniform registers.
        let warp = shuffle(warp_index() as i32, 0) as u32;
        let stage = PipelineState::<C>::first(params);
        // The consumers set up, while the producer finds its first job.
        if warp >= PRODUCER_WARPS && elect_one() {
            Self::set_up(params, warp - PRODUCER_WARPS, stage);
        }
        let job = Self::job(params, block_index() / C::CLUSTER).computed_here();
        sync_cluster(C::CLUSTER);
        grid_dependency_wait();
        if (C::LIMBS > 1 || C::A::DTYPE == Dtype::F32) && params.guard.skips() {
            return;
        }
        params.product.launch_dependents();
        let is_producer = warp < PRODUCER_WARPS;
        let is_rare = (is_producer & Self::copies_words(params))
            | (!is_producer & C::STAGES_RESULT & (params.epilogue != Epilogue::Tma));
        if likely(!is_rare) {
            Self::take_role::<true>(params, job, warp, stage);
        } else if C::STAGES_RESULT {
            Self::take_role::<false>(params, job, warp, stage);
        }
    }
}

impl<C: Consumer> WarpSpecialized<C> {
    /// The warps that start TMA's copies. Each has its own stages of the ring.
    const ISSUERS: u32 = if Self::SPEC.copies_words { PRODUCER_WARPS } else { 1 };

    /// Produces or consumes the jobs from the `first` on. `BY_TMA` is whether TMA moves all that this `warp` does, where there is
    /// a choice.
    ///
    /// # Safety
    /// Every warp must call this, with the first `stage`.
    unsafe fn take_role<const BY_TMA: bool>(
        params: &WarpSpecializedParams,
        first: Job,
        warp: u32,
        stage: PipelineState<C>,
    ) {
        // One warpgroup has all the registers that it can use from the start.
        let trades_registers = C::WARPS > PRODUCER_WARPS;
        if (BY_TMA || Self::SPEC.copies_words) && likely(warp < PRODUCER_WARPS) {
            if trades_registers {
                setmaxnreg_dec::<40>();
            }
            if warp < Self::ISSUERS {
                Self::produce::<BY_TMA>(params, first, warp, stage);
            }
        } else {
            if trades_registers {
                setmaxnreg_inc::<232>();
            }
            Self::consume::<BY_TMA>(params, first, warp - PRODUCER_WARPS, stage);
        }
    }

    /// A consumer `warp`'s share of the tensor maps to prefetch, and of the barriers.
    ///
    /// # Safety
    /// One thread of each must call this, before `sync_cluster`.
    unsafe fn set_up(params: &WarpSpecializedParams, warp: u32, ring: PipelineState<C>) {
        let (side, is_edge) = (warp as usize % 2, warp >= 2);
        let is_used = warp < if C::BOXES[0].is_swizzled { 4 } else { 2 };
        if is_used && !(Self::SPEC.copies_words && params.by_words[side]) {
            Self::operand(params, side, is_edge).prefetch();
        }
        let copiers = if Self::copies_words(params) { PRODUCER_WARPS * WARP_SIZE } else { 0 };
        // A shorter ring leaves the last of them unused.
        for turn in 0..MOST_STAGES / C::WARPS {
            ring.init(turn * C::WARPS + warp, 1 + copiers);
        }
        if C::STAGES_RESULT && warp == 0 && params.epilogue == Epilogue::Tma {
            Self::result(params).prefetch();
        }
    }

    /// # Safety
    /// These must be the kernel's own parameters.
    unsafe fn operand(params: &WarpSpecializedParams, side: usize, is_edge: bool) -> Tma {
        let maps = match is_edge {
            true => offset_of!(WarpSpecializedParams, edges),
            false => offset_of!(WarpSpecializedParams, operands),
        };
        Tma::in_params(params, maps + side * size_of::<TensorMap>())
    }

    /// # Safety
    /// These must be the kernel's own parameters.
    unsafe fn result(params: &WarpSpecializedParams) -> Tma {
        Tma::in_params(params, offset_of!(WarpSpecializedParams, result))
    }

    fn copies_words(params: &WarpSpecializedParams) -> bool {
        Self::SPEC.copies_words && params.by_words[0] | params.by_words[1]
    }

    fn job(params: &WarpSpecializedParams, index: u32) -> Job<'_> {
        let [height, width, _] = Self::SPEC.common.tile;
        let is_folded = height == width && params.triangle.order > 0;
        Job::in_stack(&params.product, index, [height, width], is_folded.then_some(params.triangle))
    }

    /// Visits the jobs of this block's cluster, from the first on, each with its index.
    fn for_each_job<'a>(
        params: &'a WarpSpecializedParams,
        mut job: Job<'a>,
        mut visit: impl FnMut(u32, &Job),
    ) {
        let mut index = block_index() / C::CLUSTER;
        loop {
            visit(index, &job);
            index += params.clusters;
            if index >= params.product.scheduler.jobs {
                return;
            }
            job = Self::job(params, index);
        }
    }
}
