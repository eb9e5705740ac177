//! The consumers, which multiply the stages of a job and write its tile.

use super::boxes::STAGING_BYTES;
use super::ring::{BARRIER_BYTES, PipelineState};
use super::staging::Staging;
use super::{Epilogue, Sum, WarpSpecialized, WarpSpecializedParams};
use crate::arch::{
    Shared, block_index, computed_here, fence_proxy_async, opaque, unlikely, wait_for_stores,
};
use crate::gemm::consumer::Consumer;
use crate::gemm::job::Job;
use crate::index::array_of;
use crate::scalar::{Scalar, Widen};
use crate::warp::Accumulator;

type Narrow<C> = <<C as Consumer>::A as Widen>::Narrow;

impl<C: Consumer> WarpSpecialized<C> {
    /// Takes the jobs from the `first` on. `BY_TMA` is whether a staged result leaves so.
    ///
    /// # Safety
    /// All consumer warps must call this.
    pub(super) unsafe fn consume<const BY_TMA: bool>(
        params: &WarpSpecializedParams,
        first: Job,
        warp: u32,
        mut stage: PipelineState<C>,
    ) {
        let (row, column) = C::corner(warp);
        let corner = (block_index() % C::CLUSTER * C::TILE[0] + row, column);
        if !C::STAGES_RESULT {
            return Self::for_each_job(params, first, |index, job| {
                let accumulators = Self::accumulate(params, job, warp, &mut stage);
                // Found anew, the job takes no registers from the accumulators meanwhile.
                Self::job(params, opaque(index)).update::<C::A, _>(accumulators, corner);
            });
        }
        let buffers = Shared::START.offset(BARRIER_BYTES + warp * STAGING_BYTES);
        let staging = Staging { buffers, top: corner.0, width: C::TILE[1] };
        let alpha: Sum<C> = computed_here(Scalar::from_raw(params.product.alpha));
        let result = (Self::result(params), params.matrices);
        Self::for_each_job(params, first, |_, job| {
            let sums = Self::accumulate(params, job, warp, &mut stage);
            match (BY_TMA, job.narrows::<C::A>()) {
                (true, true) => staging.store_by_tma::<Narrow<C>, _>(job, (sums, alpha), result),
                (true, false) => staging.store_by_tma::<Sum<C>, _>(job, (sums, alpha), result),
                _ if unlikely(params.epilogue == Epilogue::Update) => {
                    staging.update::<C::A, _>(job, sums)
                }
                (false, true) => staging.store::<Narrow<C>, _>(job, (sums, alpha)),
                (false, false) => staging.store::<Sum<C>, _>(job, (sums, alpha)),
            }
        });
        wait_for_stores::<0>();
    }

    /// The product of a job's stages, which start at `stage`. That is left at the next job's first.
    ///
    /// # Safety
    /// All consumer warps must reach this same call.
    unsafe fn accumulate(
        params: &WarpSpecializedParams,
        job: &Job,
        warp: u32,
        stage: &mut PipelineState<C>,
    ) -> C::Accumulator {
        let (mut accumulators, mut last, depth) = (C::Accumulator::zero(), None, job.depth as u32);
        let rest = if C::CUTS_LAST_STAGE { depth % C::TILE[2] } else { 0 };
        // Counting up, ptxas would work the bound out anew between any two stages.
        let mut left = (depth - rest).div_ceil(C::TILE[2]);
        while C::LIMBS == 3 && left > 0 {
            let three = [*stage, stage.next(), stage.next().next()];
            let operands = array_of(|limb| Self::wait_for(params, three[limb]));
            C::multiply_three(&mut accumulators, warp, operands, |limb| three[limb].release());
            (*stage, left) = (three[2].next(), opaque(left - 3));
        }
        let offsets = C::lane_offsets(warp);
        let mut take_stage = |depth: Option<u32>| {
            let [a, b] = Self::wait_for(params, *stage);
            let operands = [a.offset(offsets[0]), b.offset(offsets[1])];
            match depth {
                None => C::multiply(&mut accumulators, warp, operands),
                Some(depth) => C::multiply_part(&mut accumulators, warp, operands, depth),
            }
            let done = if C::IS_ASYNCHRONOUS { last.replace(*stage) } else { Some(*stage) };
            done.inspect(|stage| stage.release());
            *stage = stage.next();
        };
        while C::LIMBS < 3 && left > 0 {
            take_stage(None);
            left = opaque(left - 1);
        }
        if rest > 0 {
            take_stage(Some(rest));
        }
        C::finish(&mut accumulators, params);
        last.inspect(|stage| stage.release());
        accumulators
    }

    /// The operands of a `stage`, once it is full.
    ///
    /// # Safety
    /// Every lane of the warp must reach this same call.
    unsafe fn wait_for(params: &WarpSpecializedParams, stage: PipelineState<C>) -> [Shared<u8>; 2] {
        stage.full().wait(stage.parity);
        if Self::copies_words(params) {
            fence_proxy_async();
        }
        stage.operands()
    }
}
