//! Hopper's pipeline, for every type.
//!
//! A block stays for many jobs. One warp has the copy engine fill a ring of stages, and runs ahead
//! into the next job while the eight warps of the [`Engine`] still write the last. Each stage has a
//! barrier that tells when it is full, and one that tells when it is free again. The two blocks of
//! a cluster each load half of B, for both.

use core::marker::PhantomData;
use core::mem::offset_of;

use cust_derive::DeviceCopyCore as DeviceCopy;

use super::engine::{BoxShape, Engine, WARPS};
use super::job::Job;
use super::staging::{STAGING_BYTES, Staging};
use super::{Fetch, GemmParams, GemmSpec};
use crate::arch::{
    Barrier, Shared, Target, Tensor, TensorMap, WARP_SIZE, claim_registers, fence_copy_engine,
    lane_index, opaque, release_registers, shuffle, sync_cluster, sync_warp, thread_index,
    wait_for_stores, warp_index,
};
use crate::kernel::{Kernel, Params};
use crate::scalar::{Operand, Scalar};
use crate::warp::{Major, Sums};

/// Registers change hands between whole warpgroups, so the warp that loads has three idle ones.
const LOADING_WARPS: u32 = 4;

/// What a block can have on Hopper, less its barriers.
const SHARED_BYTES: u32 = (227 << 10) - 2 * 8 * MOST_STAGES;
const MOST_STAGES: u32 = 8;

/// Launch with at most a full block for each multiprocessor, and the shared memory of the spec.
#[derive(Clone, Copy, Debug, DeviceCopy)]
#[repr(C)]
pub struct StreamedParams {
    /// A and Bᵀ, with the spec's boxes and the batch as the third axis.
    pub operands: [TensorMap; 2],
    /// C, if it `is_staged`.
    pub result: TensorMap,
    /// The product. It has one item, one batch axis, no empty sums and at most [`FEW_JOBS`](super::FEW_JOBS).
    pub product: GemmParams,
    /// Clusters in the launch.
    pub clusters: u32,
    /// Whether C is written by the copy engine, which takes β = 0 and rows of whole vectors.
    pub is_staged: bool,
}

/// What a planner knows of such a kernel.
#[derive(Clone, Copy, Debug)]
pub struct StreamedSpec {
    /// What it has in common with the others. Its tile is a whole cluster's.
    pub common: GemmSpec,
    /// The boxes of A and of B.
    pub boxes: [BoxShape; 2],
    /// Whether it can stage C.
    pub stages_result: bool,
}

impl Params for StreamedParams {
    type Spec = StreamedSpec;
}

/// The product by engine `E`.
pub struct Streamed<E>(PhantomData<E>);

type Sum<E> = <<E as Engine>::A as Operand>::Sum;

impl<E: Engine> Kernel for Streamed<E> {
    type Params = StreamedParams;
    const SPEC: StreamedSpec = StreamedSpec {
        common: GemmSpec {
            dtypes: [E::A::DTYPE, E::B::DTYPE, Sum::<E>::DTYPE],
            tile: [E::CLUSTER * E::TILE[0], E::TILE[1], E::TILE[2]],
            jobs_per_block: 1,
            most_extents: [u64::MAX; 2],
            is_pipelined: true,
            fetches: [Fetch::Vectors(E::BOXES[0].major), Fetch::Vectors(E::BOXES[1].major)],
            shared_bytes: Self::BARRIERS + 2 * 8 * Self::STAGES,
            rate: E::RATE,
        },
        boxes: E::BOXES,
        stages_result: E::STAGES_RESULT,
    };
    const THREADS: u32 = (LOADING_WARPS + WARPS) * WARP_SIZE;
    const BLOCKS_PER_SM: u32 = 1;
    const CLUSTER: u32 = E::CLUSTER;
    const TARGET: Target = Target::Sm90a;

    unsafe fn run(params: &StreamedParams, block: u64) {
        if thread_index() < Self::STAGES {
            let stage = Stage::<E>::new(thread_index());
            stage.full().init(1);
            stage.free().init(WARPS * E::CLUSTER);
        }
        if warp_index() == 1 {
            (0..2).for_each(|side| Self::operand(params, side).prefetch());
            if params.is_staged {
                Self::result(params).prefetch();
            }
        }
        sync_cluster();
        // The shuffle shows ptxas that all lanes agree, so descriptors stay in uniform registers.
        let warp = shuffle(warp_index() as i32, 0) as u32;
        if warp < LOADING_WARPS {
            release_registers::<40>();
            if warp == 0 {
                Self::load(params, block);
            }
        } else {
            claim_registers::<232>();
            Self::multiply(params, block, warp - LOADING_WARPS);
        }
    }
}

impl<E: Engine> Streamed<E> {
    const STAGE_BYTES: u32 = E::BOXES[0].total_bytes() + E::BOXES[1].total_bytes();
    const STAGING_BYTES: u32 = if E::STAGES_RESULT { WARPS * STAGING_BYTES } else { 0 };
    const STAGES: u32 = match (SHARED_BYTES - Self::STAGING_BYTES) / Self::STAGE_BYTES {
        fitting @ ..MOST_STAGES => fitting,
        _ => MOST_STAGES,
    };
    const STAGING: u32 = Self::STAGES * Self::STAGE_BYTES;
    const BARRIERS: u32 = Self::STAGING + Self::STAGING_BYTES;

    /// # Safety
    /// These must be the kernel's own parameters.
    unsafe fn operand(params: &StreamedParams, side: usize) -> Tensor {
        Tensor::in_params(
            params,
            offset_of!(StreamedParams, operands) + side * size_of::<TensorMap>(),
        )
    }

    /// # Safety
    /// These must be the kernel's own parameters.
    unsafe fn result(params: &StreamedParams) -> Tensor {
        Tensor::in_params(params, offset_of!(StreamedParams, result))
    }

    fn job(params: &StreamedParams, index: u32) -> Job<'_> {
        let [height, width, _] = Self::SPEC.common.tile;
        Job::among_few(&params.product, index, (height, width))
    }

    /// Visits the jobs of this block's cluster, each with its index and its number of stages.
    fn for_each_job(params: &StreamedParams, block: u64, mut visit: impl FnMut(u32, &Job, u32)) {
        let mut index = block as u32 / E::CLUSTER;
        while index < params.product.jobs as u32 {
            let job = Self::job(params, index);
            visit(index, &job, (job.depth as u32).div_ceil(E::TILE[2]));
            index += params.clusters;
        }
    }

    /// # Safety
    /// One whole warp must call this.
    unsafe fn load(params: &StreamedParams, block: u64) {
        let (rank, mut stage) = (block as u32 % E::CLUSTER, Stage::<E>::new(0));
        Self::for_each_job(params, block, |_, job, stages| {
            let [row, column, first_k] =
                [job.corner[0] as u32, job.corner[1] as u32, job.corner[2] as u32];
            let load_box = |stage: Stage<E>, side: usize, outer: u32, index: u32, k: u32| {
                let BoxShape { major, bytes, .. } = E::BOXES[side];
                let outer = outer + index * E::BOXES[side].outer;
                // An operand that is broadcast has a single matrix.
                let matrix =
                    if params.product.batch.strides[0][side] == 0 { 0 } else { job.matrix as u32 };
                let corner =
                    if major == Major::Depth { [k, outer, matrix] } else { [outer, k, matrix] };

                let (target, to_pair) =
                    (stage.operand(side).offset(index * bytes), side == 1 && E::CLUSTER > 1);
                Self::operand(params, side).load(corner, target, stage.full(), to_pair);
            };
            for k in (0..stages).map(|index| first_k + index * E::TILE[2]) {
                stage.free().wait(stage.parity ^ 1);
                // A lane that fell a round behind would miss its phase.
                sync_warp();
                if lane_index() == 0 {
                    stage.full().arrive_expecting(Self::STAGE_BYTES);
                    let share = E::BOXES[1].count / E::CLUSTER;
                    (0..E::BOXES[0].count)
                        .for_each(|index| load_box(stage, 0, row + rank * E::TILE[0], index, k));
                    (0..share)
                        .for_each(|index| load_box(stage, 1, column, rank * share + index, k));
                }
                stage = stage.next();
            }
        });
        // The block must not end while the other's warps may still arrive at its barriers.
        for _ in 0..if E::CLUSTER > 1 { Self::STAGES } else { 0 } {
            stage.free().wait(stage.parity ^ 1);
            stage = stage.next();
        }
    }

    /// # Safety
    /// All eight warps must call this.
    unsafe fn multiply(params: &StreamedParams, block: u64, warp: u32) {
        let (row, column) = E::corner(warp);
        let corner = (block as u32 % E::CLUSTER * E::TILE[0] + row, column);
        let mut stage = Stage::<E>::new(0);
        Self::for_each_job(params, block, |index, job, stages| {
            let (mut sums, mut last) = (E::Sums::zero(), stage);
            // Counting up, ptxas would work the bound out anew between any two stages.
            let (mut left, mut is_first) = (stages, true);
            while left > 0 {
                stage.full().wait(stage.parity);
                E::multiply(&mut sums, warp, stage.operand(0), stage.operand(1));
                if !E::IS_ASYNCHRONOUS {
                    stage.release();
                } else if !is_first {
                    last.release();
                }
                (last, stage) = (stage, stage.next());
                (left, is_first) = (opaque(left - 1), false);
            }
            E::finish(&mut sums);
            if E::IS_ASYNCHRONOUS {
                last.release();
            }

            if !E::STAGES_RESULT {
                // Found anew, the job takes no registers from the sums meanwhile.
                let job = Self::job(params, opaque(index));
                return job.update::<E::A, _>(sums, corner);
            }
            let buffers = Shared::START.offset(Self::STAGING + warp * STAGING_BYTES);
            let staging = Staging { job, buffers, top: corner.0, width: E::TILE[1] };
            // Tested this way, the usual path comes right after the loop in the machine code.
            if opaque(params.is_staged.into()) == 0 {
                return staging.update::<E::A, _>(sums);
            }
            staging.store::<E::A, _>(
                sums,
                Scalar::from_raw(params.product.alpha),
                Self::result(params),
            );
        });
        wait_for_stores::<0>();
    }
}

/// A place in the ring, and how often the ring has gone round, modulo 2.
struct Stage<E> {
    index: u32,
    parity: u32,
    engine: PhantomData<E>,
}

impl<E> Copy for Stage<E> {}

impl<E> Clone for Stage<E> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<E: Engine> Stage<E> {
    fn new(index: u32) -> Self {
        Self { index, parity: 0, engine: PhantomData }
    }

    fn next(self) -> Self {
        let wraps = self.index + 1 == Streamed::<E>::STAGES;
        Self {
            index: if wraps { 0 } else { self.index + 1 },
            parity: self.parity ^ u32::from(wraps),
            ..self
        }
    }

    fn operand(self, side: usize) -> Shared<u8> {
        let start = self.index * Streamed::<E>::STAGE_BYTES;
        Shared::START.offset(start + side as u32 * E::BOXES[0].total_bytes())
    }

    fn full(self) -> Barrier {
        Barrier(Shared::<u8>::START.offset(Streamed::<E>::BARRIERS).cast().offset(2 * self.index))
    }

    fn free(self) -> Barrier {
        Barrier(self.full().0.offset(1))
    }

    /// Tells every block that fills the stage that this warp is done with it.
    ///
    /// # Safety
    /// Every lane must reach this same call, once each time round.
    unsafe fn release(self) {
        // An arrival does not wait for plain loads, and the next copy could overtake them.
        if !E::IS_ASYNCHRONOUS {
            fence_copy_engine();
        }
        sync_warp();
        if lane_index() < E::CLUSTER {
            self.free().arrive_in(lane_index());
        }
    }
}
