//! The threads that share one member of a batch.

use crate::arch::{Shared, WARP_SIZE, ballot, sync_block, sync_warp, thread_index};
use crate::operator::Monoid;
use crate::scalar::Scalar;
use crate::warp;

/// One thread, part of a warp, a warp or a whole block. A kernel that is written for a team serves
/// tiny members and large ones alike.
///
/// Teams that share a warp move in step. So where a method here must be reached by the whole team,
/// that means by all of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Team {
    size: u32,
}

impl Team {
    /// Shared memory at the start of a block that [`Self::reduce`] uses, for a value from each warp.
    pub const SCRATCH_BYTES: u32 = 8 * WARP_SIZE;

    /// Threads in a block of teams that are a warp or less.
    const SMALL_TEAMS_BLOCK: u32 = 128;

    /// The smallest team with at least this many threads.
    pub const fn of(threads: u32) -> Self {
        let size = if threads <= WARP_SIZE {
            threads.next_power_of_two()
        } else {
            threads.next_multiple_of(WARP_SIZE)
        };
        Self { size }
    }

    /// Its threads.
    pub const fn size(self) -> u32 {
        self.size
    }

    /// Whether it has several warps, and so is a whole block.
    pub const fn is_block(self) -> bool {
        self.size > WARP_SIZE
    }

    /// Its threads in one warp.
    pub const fn lanes(self) -> u32 {
        if self.is_block() { WARP_SIZE } else { self.size }
    }

    /// Threads in a block of such teams.
    pub const fn block_threads(self) -> u32 {
        if self.is_block() { self.size } else { Self::SMALL_TEAMS_BLOCK }
    }

    /// Blocks that fit a multiprocessor's 65,536 registers, if a thread is to have this many.
    pub const fn blocks_per_sm(self, registers: u32) -> u32 {
        // Each of its four schedulers has a quarter, and gives them to a warp 256 at a time.
        let warps = 4 * (512 / registers.next_multiple_of(8));
        let blocks = warps * WARP_SIZE / self.block_threads();
        if blocks == 0 { 1 } else { blocks }
    }

    /// Teams in a block.
    pub const fn per_block(self) -> u32 {
        self.block_threads() / self.size
    }

    /// Blocks that give each of `members` a team.
    pub const fn blocks(self, members: u64) -> u64 {
        members.div_ceil(self.per_block() as u64)
    }

    /// This thread's index in its team.
    pub fn rank(self) -> u32 {
        if self.is_block() { thread_index() } else { thread_index() % self.size }
    }

    /// This team's index in its block.
    pub fn index(self) -> u32 {
        if self.is_block() { 0 } else { thread_index() / self.size }
    }

    /// This team's member, and whether it is its own. A spare team repeats the last member, to stay
    /// in step with its warp, and must write nothing. A spare warp gets `None`.
    pub fn member(self, block: u64, members: u64) -> Option<(u64, bool)> {
        let first = block * u64::from(self.per_block());
        let last = ((members - first).min(self.per_block().into()) - 1) as u32;
        let (index, in_warp) = (self.index(), WARP_SIZE / self.lanes());
        (index / in_warp * in_warp <= last)
            .then(|| (first + u64::from(index.min(last)), index <= last))
    }

    /// The start of this team's `bytes` of shared memory, a multiple of 16.
    pub fn memory<T: Copy>(self, bytes: u32) -> Shared<T> {
        Shared::<u8>::START.offset(Self::SCRATCH_BYTES + self.index() * bytes).cast()
    }

    /// Shared memory for a block whose teams have `bytes` each.
    pub const fn shared_bytes(self, bytes: u32) -> u32 {
        Self::SCRATCH_BYTES + self.per_block() * bytes
    }

    /// Waits for the team, and makes its earlier writes visible to it.
    ///
    /// # Safety
    /// The whole team must reach this same call.
    #[cfg_attr(not(target_os = "cuda"), track_caller)]
    pub unsafe fn sync(self) {
        if self.is_block() {
            sync_block();
        } else if self.size > 1 {
            sync_warp();
        }
    }

    /// Combines the team's values in a fixed order, and gives every thread the result.
    ///
    /// # Safety
    /// The whole team must reach this same call.
    pub unsafe fn reduce<T: Scalar, Op: Monoid<T>>(self, value: T) -> T {
        if !self.is_block() {
            return warp::reduce::<T, Op>(value, self.size);
        }
        debug_assert!(self.size / WARP_SIZE * size_of::<T>() as u32 <= Self::SCRATCH_BYTES);
        let total = super::reduce::<T, Op>(value, self.size, Shared::START);
        sync_block();
        total
    }

    /// Whether `holds` is true for this team or for one that moves in step with it.
    ///
    /// # Safety
    /// The whole team must reach this same call, and agree on `holds`.
    pub unsafe fn any_in_step(self, holds: bool) -> bool {
        if (2..WARP_SIZE).contains(&self.size) { ballot(holds) != 0 } else { holds }
    }
}
