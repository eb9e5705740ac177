//! The producer, which fills the ring.
//!
//! - The two blocks of a cluster each load half of B, and multicast it.
//! - One warp takes longer to start a small stage than the consumers take to use it, so four take the stages in turn.
//! - An operand whose lines start only on words is copied by all of those four, in place of TMA.

use super::ring::PipelineState;
use super::words::copy_words;
use super::{WarpSpecialized, WarpSpecializedParams};
use crate::arch::{block_index, commit_copies, elect_one, sync_warp, wait_for_copies};
use crate::gemm::consumer::{BoxShape, Consumer};
use crate::gemm::job::Job;
use crate::matrix::Matrix;
use crate::scalar::Scalar;
use crate::warp::Major;

impl<C: Consumer> WarpSpecialized<C> {
    /// Fills the stages of the jobs from the `first` on. `BY_TMA` is whether both operands come so.
    ///
    /// # Safety
    /// All [issuers](Self::ISSUERS) must call this.
    pub(super) unsafe fn produce<const BY_TMA: bool>(
        params: &WarpSpecializedParams,
        first: Job,
        warp: u32,
        mut stage: PipelineState<C>,
    ) {
        Self::for_each_job(params, first, |_, job| {
            let (mut k, end) = (job.corner[2] as u32, (job.corner[2] + job.depth) as u32);
            loop {
                let (is_own, depth) = (stage.index % Self::ISSUERS == warp, end - k);
                if is_own || !BY_TMA {
                    stage.empty().wait(stage.parity ^ 1);
                    // A lane that fell a round behind would miss its phase.
                    sync_warp();
                }
                if is_own && elect_one() {
                    let by_tma = [0, 1].map(|side| BY_TMA || !params.by_words[side]);
                    Self::load_boxes(params, (job, [k, depth]), stage, by_tma);
                }
                if !BY_TMA {
                    let along_k = [k - job.corner[2] as u32, depth.min(C::TILE[2])];
                    Self::copy_words::<C::A>(
                        params,
                        (job.a(), job.rows, along_k),
                        (stage, 0),
                        warp,
                    );
                    let b = (job.b_transposed(), job.columns, along_k);
                    Self::copy_words::<C::B>(params, b, (stage, 1), warp);
                    stage.full().arrive_after_copies();
                }
                (k, stage) = (k + C::TILE[2], stage.next());
                if k >= end {
                    break;
                }
            }
        });
        if !BY_TMA {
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

    /// Starts the copies of the operands that come `by_tma`, for the stage at `k` of a job that has this `depth` left.
    ///
    /// # Safety
    /// One thread must call this, and the stage must be empty.
    unsafe fn load_boxes(
        params: &WarpSpecializedParams,
        (job, [k, depth]): (&Job, [u32; 2]),
        stage: PipelineState<C>,
        by_tma: [bool; 2],
    ) {
        let rank = block_index() % C::CLUSTER;
        let above = rank * C::TILE[0];
        let first = [job.corner[0] as u32 + above, job.corner[1] as u32];
        // What lies beyond the edge only reaches accumulators that are dropped, so it may be anything.
        let existing = [job.rows.saturating_sub(above).min(C::TILE[0]), job.columns];
        let bytes = |side: usize| match by_tma[side] {
            true => C::BOXES[side].fetched_bytes([existing[side], depth]),
            false => 0,
        };
        stage.full().arrive_expecting(bytes(0) + bytes(1));

        let load_box = |side: usize, index: u32| {
            let BoxShape { major, bytes, outer: len, is_swizzled, .. } = C::BOXES[side];
            // The first box of a block that has the tile to itself always exists.
            let may_be_missing = is_swizzled && (index > 0 || C::CLUSTER > 1);
            if !by_tma[side] || (may_be_missing && index * len >= existing[side]) {
                return;
            }
            let is_edge = C::BOXES[side].is_edge([existing[side] - index * len, depth]);
            let outer = first[side] + index * len;
            let matrix = if params.is_broadcast[side] { 0 } else { job.item as u32 };
            let [place, line] = if major == Major::K { [k, outer] } else { [outer, k] };
            let corner = [place, line >> u32::from(side == 1 && C::IS_COMPLEX), matrix];
            let (target, to_pair) =
                (stage.operand(side).offset(index * bytes), side == 1 && C::CLUSTER > 1);
            Self::operand(params, side, is_edge).load(corner, target, stage.full(), to_pair);
        };
        let share = C::BOXES[1].count / C::CLUSTER;
        (0..C::BOXES[0].count).for_each(|index| load_box(0, index));
        (0..share).for_each(|index| load_box(1, rank * share + index));
    }

    /// Starts this warp's share of a stage, if the `operand` comes by words. The job has `outer` of it, and the stage goes from `k` on
    /// for this `depth`.
    ///
    /// # Safety
    /// That part must exist, and the stage must be empty.
    unsafe fn copy_words<T: Scalar>(
        params: &WarpSpecializedParams,
        (operand, outer, [k, depth]): (Matrix<T>, u32, [u32; 2]),
        (stage, side): (PipelineState<C>, usize),
        warp: u32,
    ) {
        if params.by_words[side] {
            let boxes = (C::BOXES[side], stage.operand(side));
            copy_words(boxes, operand.skip(0u32, k), [outer, depth], warp);
        }
    }
}
