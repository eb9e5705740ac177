//! Hopper's warp-specialised, persistent GEMM, for every type.
//!
//! A block stays for many jobs. Its producer has TMA fill a ring of stages, and runs ahead into the next job while the
//! [`Consumer`] warps are still in the epilogue of the last. Each stage has a full barrier and an empty barrier.
//!
//! - The two blocks of a cluster each load half of B, and multicast it.
//! - One warp takes longer to start a small stage than the consumers take to use it, so four take the stages in turn.
//! - An operand whose lines start only on words is copied by all of those four, in place of TMA.

use core::marker::PhantomData;
use core::mem::offset_of;

use cust_derive::DeviceCopyCore as DeviceCopy;

use super::consumer::{BoxShape, Consumer};
use super::job::Job;
use super::staging::{STAGING_BYTES, Staging};
use super::words::{PRODUCER_WARPS, copy_words};
use super::{Fetch, GemmParams, GemmSpec, Guard};
use crate::arch::{
    Barrier, Global, Shared, Target, TensorMap, Tma, WARP_SIZE, commit_copies, elect_one,
    fence_proxy_async, grid_dependency_wait, lane_index, launch_dependents, opaque, setmaxnreg_dec,
    setmaxnreg_inc, shuffle, sync_cluster, sync_warp, wait_for_copies, wait_for_stores, warp_index,
};
use crate::index::{LowerTiles, array_of};
use crate::kernel::{Kernel, Params};
use crate::matrix::Matrix;
use crate::scalar::{Dtype, Scalar, Widen};
use crate::warp::{Accumulator, Major};

/// What a multiprocessor of Hopper has, and what of that it keeps for each block.
const SHARED_BYTES: u32 = 228 << 10;
const RESERVED_BYTES: u32 = 1 << 10;
/// The barriers come first. What follows them is swizzled, and so starts on a multiple of this.
const BARRIER_BYTES: u32 = 1 << 10;
const MOST_STAGES: u32 = 8;

/// Tiles up to this width have a quick way to a C that TMA cannot write, if β = 0. In wider ones it would
/// take the driver seconds to compile.
pub const MOST_PLAIN_WIDTH: u32 = 128;

/// Launch with at most as many full blocks as the card holds, and the shared memory of one of the spec's rings.
#[derive(Clone, Copy, Debug, DeviceCopy)]
#[repr(C)]
pub struct WarpSpecializedParams {
    /// A and Bᵀ, with the spec's boxes and the batch as the third axis, unless they come `by_words`.
    pub operands: [TensorMap; 2],
    /// The same, but with boxes of only the [edge's lines](BoxShape::edge_lines) if there are such.
    pub edges: [TensorMap; 2],
    /// C, if it `is_staged`.
    pub result: TensorMap,
    /// The product. It has one item, one batch axis, a k that is not zero and at most [`FEW_JOBS`](super::FEW_JOBS).
    pub product: GemmParams,
    /// Clusters in the launch.
    pub clusters: u32,
    /// Stages in that ring.
    pub stages: u32,
    /// Whether C is written by TMA, which takes β = 0 and rows of whole vectors.
    pub is_staged: bool,
    /// Whether threads copy A and B, if the spec allows it. Their lines must be whole [words](super::WORD_BYTES).
    pub by_words: [bool; 2],
    /// Unless its order is zero, the product's tiles are this triangle, folded. The spec's tile must then be square.
    pub triangle: LowerTiles,
    /// Whether it runs, if A is `f32` or its limbs.
    pub guard: Guard,
    /// Whether the next kernel may start beside it. That is a split-K reduction, or one whose work lies mostly elsewhere.
    pub launches_dependents: bool,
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
    /// Whether operands may come [by words](WarpSpecializedParams::by_words).
    pub copies_words: bool,
    /// Whether the matrices are [complex](super::FourProducts). They count as reals, of which B has only half as many lines.
    pub is_complex: bool,
    /// See [`Consumer::LIMBS`]. With three, each split of k must have whole groups of three stages.
    pub limbs: u32,
}

/// A number of stages.
#[derive(Clone, Copy, Debug)]
pub struct Ring {
    /// That number.
    pub stages: u32,
    /// What a block then needs in all.
    pub shared_bytes: u32,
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
            shared_bytes: Self::ring(1).shared_bytes,
            rate: C::RATE,
        },
        boxes: C::BOXES,
        rings: [Self::ring(1), Self::ring(Self::BLOCKS_PER_SM)],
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

    unsafe fn run(params: &WarpSpecializedParams, block: u64) {
        const { assert!(Self::SPEC.rings[1].stages >= 3 && MOST_STAGES <= PRODUCER_WARPS + C::WARPS) }
        // The shuffle shows ptxas that all lanes agree, so descriptors stay in uniform registers.
        let warp = shuffle(warp_index() as i32, 0) as u32;
        let first = PipelineState::<C>::first(params);
        let copiers = if Self::copies_words(params) { PRODUCER_WARPS * WARP_SIZE } else { 0 };
        if warp < first.stages && elect_one() {
            let stage = PipelineState { index: warp, ..first };
            stage.full().init(1 + copiers);
            stage.empty().init(C::WARPS * C::CLUSTER);
            if warp < 2 && !Self::by_words(params, warp as usize) {
                Self::operand(params, warp as usize, false).prefetch();
                if C::BOXES[0].is_swizzled {
                    Self::operand(params, warp as usize, true).prefetch();
                }
            } else if warp == 2 && params.is_staged {
                Self::result(params).prefetch();
            }
        }
        sync_cluster();
        grid_dependency_wait();
        if (C::LIMBS > 1 || C::A::DTYPE == Dtype::F32) && params.guard.skips() {
            return;
        }
        if params.launches_dependents {
            launch_dependents();
        }
        // One warpgroup has all the registers that it can use from the start.
        let trades_registers = C::WARPS > PRODUCER_WARPS;
        if warp < PRODUCER_WARPS {
            if trades_registers {
                setmaxnreg_dec::<40>();
            }
            if warp < Self::ISSUERS {
                Self::produce(params, block, warp, first);
            }
        } else {
            if trades_registers {
                setmaxnreg_inc::<232>();
            }
            Self::consume(params, block, warp - PRODUCER_WARPS, first);
        }
    }
}

impl<C: Consumer> WarpSpecialized<C> {
    const STAGE_BYTES: u32 = C::BOXES[0].total_bytes() + C::BOXES[1].total_bytes();
    const STAGING_BYTES: u32 = if C::STAGES_RESULT { C::WARPS * STAGING_BYTES } else { 0 };
    /// The warps that start TMA's copies. Each has its own stages of the ring.
    const ISSUERS: u32 = if Self::SPEC.copies_words { PRODUCER_WARPS } else { 1 };
    const RING_START: u32 = BARRIER_BYTES + Self::STAGING_BYTES;

    /// The longest that leaves room for this many `blocks` on a multiprocessor.
    const fn ring(blocks: u32) -> Ring {
        let fitting =
            (SHARED_BYTES / blocks - RESERVED_BYTES - Self::RING_START) / Self::STAGE_BYTES;
        let stages = if fitting < MOST_STAGES { fitting } else { MOST_STAGES };
        Ring { stages, shared_bytes: Self::RING_START + stages * Self::STAGE_BYTES }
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

    fn by_words(params: &WarpSpecializedParams, side: usize) -> bool {
        Self::SPEC.copies_words && params.by_words[side % 2]
    }

    fn copies_words(params: &WarpSpecializedParams) -> bool {
        Self::by_words(params, 0) | Self::by_words(params, 1)
    }

    fn job(params: &WarpSpecializedParams, index: u32) -> Job<'_> {
        let [height, width, _] = Self::SPEC.common.tile;
        let is_folded = height == width && params.triangle.order > 0;
        Job::among_few(
            &params.product,
            index,
            (height, width),
            is_folded.then_some(params.triangle),
        )
    }

    /// Visits the jobs of this block's cluster, each with its index and its number of stages.
    fn for_each_job(
        params: &WarpSpecializedParams,
        block: u64,
        mut visit: impl FnMut(u32, &Job, u32),
    ) {
        let mut index = block as u32 / C::CLUSTER;
        while index < params.product.jobs as u32 {
            let job = Self::job(params, index);
            visit(index, &job, (job.depth as u32).div_ceil(C::TILE[2]));
            index += params.clusters;
        }
    }

    /// # Safety
    /// All [issuers](Self::ISSUERS) must call this.
    unsafe fn produce(
        params: &WarpSpecializedParams,
        block: u64,
        warp: u32,
        mut stage: PipelineState<C>,
    ) {
        let rank = block as u32 % C::CLUSTER;
        Self::for_each_job(params, block, |_, job, stages| {
            let [row, column, first_k] =
                [job.corner[0] as u32, job.corner[1] as u32, job.corner[2] as u32];
            // What lies beyond the edge only reaches accumulators that are dropped, so it may be anything.
            let above = rank * C::TILE[0];
            let existing = [job.rows.saturating_sub(above).min(C::TILE[0]), job.columns];
            let bytes = |side: usize| {
                let shape = C::BOXES[side];
                let bytes = shape.fetched(existing[side]) * shape.bytes / shape.outer;
                if Self::by_words(params, side) { 0 } else { bytes }
            };
            let bytes = bytes(0) + bytes(1);
            let load_box = |stage: PipelineState<C>, side: usize, index: u32, k: u32| {
                let BoxShape { major, bytes, outer: len, is_swizzled, .. } = C::BOXES[side];
                if is_swizzled && index * len >= existing[side] {
                    return;
                }
                let is_edge =
                    is_swizzled && major == Major::K && (index + 1) * len > existing[side];
                let outer = [row + above, column][side] + index * len;
                // An operand that is broadcast has a single matrix.
                let matrix =
                    if params.product.batch.strides[0][side] == 0 { 0 } else { job.matrix as u32 };
                let [place, line] = if major == Major::K { [k, outer] } else { [outer, k] };
                let corner = [place, line >> u32::from(side == 1 && C::IS_COMPLEX), matrix];

                let (target, to_pair) =
                    (stage.operand(side).offset(index * bytes), side == 1 && C::CLUSTER > 1);
                Self::operand(params, side, is_edge).load(corner, target, stage.full(), to_pair);
            };
            let (mut k, end) = (first_k, first_k + stages * C::TILE[2]);
            while k < end {
                let is_own = stage.index % Self::ISSUERS == warp;
                if is_own | Self::copies_words(params) {
                    stage.empty().wait(stage.parity ^ 1);
                    // A lane that fell a round behind would miss its phase.
                    sync_warp();
                }
                if is_own && elect_one() {
                    let shares = [C::BOXES[0].count, C::BOXES[1].count / C::CLUSTER];
                    stage.full().arrive_expecting(bytes);
                    if !Self::by_words(params, 0) {
                        (0..shares[0]).for_each(|index| load_box(stage, 0, index, k));
                    }
                    if !Self::by_words(params, 1) {
                        let first = rank * shares[1];
                        (0..shares[1]).for_each(|index| load_box(stage, 1, first + index, k));
                    }
                }
                if Self::copies_words(params) {
                    Self::copy_words::<C::A>(params, (job, k), (stage, 0), warp);
                    Self::copy_words::<C::B>(params, (job, k), (stage, 1), warp);
                    stage.full().arrive_after_copies();
                }
                (k, stage) = (k + C::TILE[2], stage.next());
            }
        });
        if Self::copies_words(params) {
            // A thread must not end with copies in flight.
            commit_copies();
            wait_for_copies(0);
        }
        // The block must not end while the other's warps may still arrive at its barriers.
        for _ in 0..if C::CLUSTER > 1 { stage.stages } else { 0 } {
            stage.empty().wait(stage.parity ^ 1);
            stage = stage.next();
        }
    }

    /// Starts this warp's share of an operand's stage that begins at `k`, if that comes by words.
    ///
    /// # Safety
    /// The job must exist, and the stage must be empty.
    unsafe fn copy_words<T: Scalar>(
        params: &WarpSpecializedParams,
        (job, k): (&Job, u32),
        (stage, side): (PipelineState<C>, usize),
        warp: u32,
    ) {
        if Self::by_words(params, side) {
            let product = &params.product;
            let matrices = [&product.a, &product.b_transposed][side];
            let skipped = job.matrix as i64 * product.batch.strides[0][side];
            let corner = Global::<T>::new(matrices.items.address).offset(skipped);
            let operand =
                Matrix { corner, strides: matrices.strides }.skip(job.corner[side] as u32, k);
            let extents = [[job.rows, job.columns][side], (product.k as u32 - k).min(C::TILE[2])];
            copy_words((C::BOXES[side], stage.operand(side)), operand, extents, warp);
        }
    }

    /// # Safety
    /// All consumer warps must call this.
    unsafe fn consume(
        params: &WarpSpecializedParams,
        block: u64,
        warp: u32,
        mut stage: PipelineState<C>,
    ) {
        let (row, column) = C::corner(warp);
        let corner = (block as u32 % C::CLUSTER * C::TILE[0] + row, column);
        Self::for_each_job(params, block, |index, job, stages| {
            let (mut accumulators, mut last) = (C::Accumulator::zero(), stage);
            // Counting up, ptxas would work the bound out anew between any two stages.
            let (mut left, mut is_first) = (stages, true);
            while C::LIMBS == 3 && left > 0 {
                let three = [stage, stage.next(), stage.next().next()];
                let operands = array_of(|limb| {
                    three[limb].full().wait(three[limb].parity);
                    let plain = PipelineState { memory: Shared::START, ..three[limb] };
                    [plain.operand(0), plain.operand(1)]
                });
                C::multiply_three(&mut accumulators, warp, operands, |limb| three[limb].release());
                (stage, left) = (three[2].next(), opaque(left - 3));
            }
            while C::LIMBS < 3 && left > 0 {
                stage.full().wait(stage.parity);
                if Self::copies_words(params) {
                    fence_proxy_async();
                }
                // Taken from the memory's register, descriptors would not be in uniform ones.
                let plain = PipelineState { memory: Shared::START, ..stage };
                let operands = [plain.operand(0), plain.operand(1)];
                C::multiply(&mut accumulators, warp, operands);
                if !C::IS_ASYNCHRONOUS {
                    stage.release();
                } else if !is_first {
                    last.release();
                }
                (last, stage) = (stage, stage.next());
                (left, is_first) = (opaque(left - 1), false);
            }
            C::finish(&mut accumulators, params);
            if C::IS_ASYNCHRONOUS && C::LIMBS < 3 {
                last.release();
            }

            if !C::STAGES_RESULT {
                // Found anew, the job takes no registers from the accumulators meanwhile.
                let job = Self::job(params, opaque(index));
                return job.update::<C::A, _>(accumulators, corner);
            }
            let buffers = Shared::START.offset(BARRIER_BYTES + warp * STAGING_BYTES);
            let staging = Staging { job, buffers, top: corner.0, width: C::TILE[1] };
            let is_plain = C::TILE[1] <= MOST_PLAIN_WIDTH
                && Sum::<C>::from_raw(params.product.beta) == Scalar::ZERO;
            // Tested this way, the usual path comes right after the loop in the machine code.
            if opaque((params.is_staged || is_plain).into()) == 0 {
                return staging.update::<C::A, _>(accumulators);
            }
            let by_tma = params.is_staged || C::TILE[1] > MOST_PLAIN_WIDTH;
            let result = by_tma.then(|| Self::result(params));
            staging.store::<C::A, _>(accumulators, Scalar::from_raw(params.product.alpha), result);
        });
        wait_for_stores::<0>();
    }
}

/// A stage of the ring, and the parity of its barriers' phase.
struct PipelineState<C> {
    /// The start of shared memory.
    memory: Shared<u8>,
    stages: u32,
    index: u32,
    parity: u32,
    consumer: PhantomData<C>,
}

impl<C> Copy for PipelineState<C> {}

impl<C> Clone for PipelineState<C> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<C: Consumer> PipelineState<C> {
    /// # Safety
    /// Every lane of the warp must reach this same call.
    unsafe fn first(params: &WarpSpecializedParams) -> Self {
        // Finding it anew takes longer than a narrow `wgmma`. Other consumers have no register to spare.
        let memory = if C::IS_ASYNCHRONOUS { Shared::START.in_register() } else { Shared::START };
        let [alone, sharing] = WarpSpecialized::<C>::SPEC.rings;
        let stages = if alone.stages == sharing.stages { alone.stages } else { params.stages };
        Self { memory, stages, index: 0, parity: 0, consumer: PhantomData }
    }

    fn next(self) -> Self {
        let wraps = self.index + 1 == self.stages;
        Self {
            index: if wraps { 0 } else { self.index + 1 },
            parity: self.parity ^ u32::from(wraps),
            ..self
        }
    }

    fn operand(self, side: usize) -> Shared<u8> {
        let start =
            WarpSpecialized::<C>::RING_START + self.index * WarpSpecialized::<C>::STAGE_BYTES;
        self.memory.offset(start + side as u32 * C::BOXES[0].total_bytes())
    }

    fn full(self) -> Barrier {
        Barrier(self.memory.cast().offset(2 * self.index))
    }

    fn empty(self) -> Barrier {
        Barrier(self.full().0.offset(1))
    }

    /// Tells every block that fills the stage that this warp is done with it.
    ///
    /// # Safety
    /// Every lane must reach this same call, once each time round.
    unsafe fn release(self) {
        // An arrival does not wait for plain loads, and the next copy could overtake them.
        if !C::IS_ASYNCHRONOUS {
            fence_proxy_async();
        }
        sync_warp();
        if lane_index() < C::CLUSTER {
            self.empty().arrive_in(lane_index());
        }
    }
}
