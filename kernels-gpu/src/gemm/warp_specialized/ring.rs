//! The ring of stages in shared memory. Each has a full barrier and an empty barrier.
//!
//! ```text
//! | barriers | each consumer warp's staging of C | stage 0: A, B | stage 1: A, B | …
//! ```

use core::marker::PhantomData;

use super::boxes::STAGING_BYTES;
use super::{WarpSpecialized, WarpSpecializedParams};
use crate::arch::{Barrier, Shared, fence_proxy_async, lane_index, sync_warp};
use crate::gemm::consumer::Consumer;
use crate::kernel::Kernel;

/// What a multiprocessor of Hopper has, and what of that it keeps for each block.
const SHARED_BYTES: u32 = 228 << 10;
const RESERVED_BYTES: u32 = 1 << 10;
/// What follows the barriers is swizzled, and so starts on a multiple of this.
pub(super) const BARRIER_BYTES: u32 = 1 << 10;
pub(super) const MOST_STAGES: u32 = 8;

/// The size of a ring.
#[derive(Clone, Copy, Debug)]
pub struct Ring {
    /// Its stages.
    pub stages: u32,
    /// The shared memory that a block with this ring needs in all.
    pub shared_bytes: u32,
}

/// A stage of the ring, and the parity of its barriers' phase.
pub(super) struct PipelineState<C> {
    /// The start of shared memory.
    memory: Shared<u8>,
    pub stages: u32,
    pub index: u32,
    pub parity: u32,
    consumer: PhantomData<C>,
}

impl<C> Copy for PipelineState<C> {}

impl<C> Clone for PipelineState<C> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<C: Consumer> PipelineState<C> {
    const STAGE_BYTES: u32 = C::BOXES[0].total_bytes() + C::BOXES[1].total_bytes();
    const RING_START: u32 =
        BARRIER_BYTES + if C::STAGES_RESULT { C::WARPS * STAGING_BYTES } else { 0 };

    /// The longest ring that leaves room for this many `blocks` on a multiprocessor.
    pub const fn ring(blocks: u32) -> Ring {
        let fitting =
            (SHARED_BYTES / blocks - RESERVED_BYTES - Self::RING_START) / Self::STAGE_BYTES;
        let stages = if fitting < MOST_STAGES { fitting } else { MOST_STAGES };
        Ring { stages, shared_bytes: Self::RING_START + stages * Self::STAGE_BYTES }
    }

    /// # Safety
    /// Every lane of the warp must reach this same call.
    pub unsafe fn first(params: &WarpSpecializedParams) -> Self {
        // Finding it anew leaves the tensor cores idle between two stages. Other consumers have no register to spare.
        let memory = if C::IS_ASYNCHRONOUS || C::IS_COMPLEX {
            Shared::START.in_register()
        } else {
            Shared::START
        };
        let [alone, sharing] = WarpSpecialized::<C>::SPEC.rings;
        let stages =
            if alone.stages == sharing.stages { alone.stages } else { params.stages.into() };
        Self { memory, stages, index: 0, parity: 0, consumer: PhantomData }
    }

    pub fn next(self) -> Self {
        let wraps = self.index + 1 == self.stages;
        Self {
            index: if wraps { 0 } else { self.index + 1 },
            parity: self.parity ^ u32::from(wraps),
            ..self
        }
    }

    pub fn operand(self, side: usize) -> Shared<u8> {
        let start = Self::RING_START + self.index * Self::STAGE_BYTES;
        self.memory.offset(start + side as u32 * C::BOXES[0].total_bytes())
    }

    /// Both. For `wgmma` they have a form that lets descriptors stay in uniform registers.
    pub fn operands(self) -> [Shared<u8>; 2] {
        let stage = if C::IS_ASYNCHRONOUS { Self { memory: Shared::START, ..self } } else { self };
        [stage.operand(0), stage.operand(1)]
    }

    /// Sets up the barriers of stage `index`, which these many threads fill.
    ///
    /// # Safety
    /// As for [`Barrier::init`].
    pub unsafe fn init(self, index: u32, producers: u32) {
        let stage = Self { index, ..self };
        stage.full().init(producers);
        stage.empty().init(C::WARPS * C::CLUSTER);
    }

    pub fn full(self) -> Barrier {
        Barrier(self.memory.cast().offset(2 * self.index))
    }

    pub fn empty(self) -> Barrier {
        Barrier(self.full().0.offset(1))
    }

    /// Tells every block that fills the stage that this warp is done with it.
    ///
    /// # Safety
    /// Every lane must reach this same call, once each time round.
    pub unsafe fn release(self) {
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
