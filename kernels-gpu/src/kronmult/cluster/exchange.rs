//! What a round starts with: sending a stage off, and fetching for the next round.

use super::pair::{COPY_LEN, fetch_factor};
use super::{ClusterPass, ClusterPassParams, ROUNDS_BEFORE_SENDING, Split};
use crate::arch::{Shared, WARP_SIZE, commit_copies, elect_one, lane_index, opaque, sync_warp};
use crate::index::array_of;
use crate::scalar::Real;

/// The most rows that a stage has.
const MOST_ROWS: usize = 3;

impl<T: Real, const N: usize, const CLUSTER: u32, const ROWS: u32, const PRODUCERS_START: bool>
    ClusterPass<T, N, CLUSTER, ROWS, PRODUCERS_START>
{
    /// Whether the producers start the rounds. They have more time than the consumers if those are fewer, and write an output for each item.
    pub(super) fn producers_start(params: &ClusterPassParams) -> bool {
        PRODUCERS_START || (Self::PRODUCERS > Self::CONSUMERS && params.groups.splits == 0)
    }

    /// Sends the stage that is ready, and starts to fetch what the producers need next.
    ///
    /// # Safety
    /// Every lane of the producers, or of the consumers, must call this once the round before has ended, with the index of its `warp`. It must wait for
    /// its copies before it ends this `round`.
    pub(super) unsafe fn start_round<const BY_PRODUCERS: bool>(
        params: &ClusterPassParams,
        split: Split,
        round: u32,
        warp: u32,
    ) {
        const { assert!(Self::CONSUMERS >= 4 && Self::PRODUCERS >= 4, "each factor needs a warp") }
        let warps = if BY_PRODUCERS { Self::PRODUCERS } else { Self::CONSUMERS };
        let (loaded, pair) = (round.wrapping_sub(ROUNDS_BEFORE_SENDING), warp / 2);
        if loaded < split.rounds && elect_one() {
            Self::send(split, loaded, (warp, warps));
        }
        if pair < 2 && Self::has_stage(split, round.wrapping_sub(pair)) {
            let (item, _) = Self::stage_of(split, round - pair);
            let copy = Self::copies(split, pair, round + 1).offset(warp % 2 * COPY_LEN);
            fetch_factor::<T, N>(params, (item, 2 + warp), (copy, warp.is_multiple_of(2)));
        }
        commit_copies();
    }

    /// Has the last of the producers or of the consumers, whichever are more, bring the stage into L2 that is loaded at the end of this
    /// `round`. L2 would drop what came much sooner.
    ///
    /// # Safety
    /// Every lane must reach this same call, with the index of its `warp`.
    pub(super) unsafe fn prefetch_x<const BY_PRODUCERS: bool>(
        params: &ClusterPassParams,
        split: Split,
        round: u32,
        warp: u32,
    ) {
        let is_own = BY_PRODUCERS == (Self::PRODUCERS >= Self::CONSUMERS)
            && warp + 1 == Self::PRODUCERS.max(Self::CONSUMERS);
        if is_own && Self::has_stage(split, round) && params.x.stride == 1 && elect_one() {
            let ((item, stage), len) = (Self::stage_of(split, round), Self::SIDE * Self::SIDE);
            let start = params.x.items.locate::<T>(item).offset((stage * ROWS * len).into());
            start.prefetch_run((Self::SIDE - stage * ROWS).min(ROWS) * len);
        }
    }

    /// Sends this `warp`'s share of the stage that was `loaded` in that round to the other blocks.
    /// One that does not exist goes too, and is not used.
    ///
    /// # Safety
    /// One lane of each of the `warps` must call this, with the stage settled and fenced, and room in the rings.
    unsafe fn send(split: Split, loaded: u32, (warp, warps): (u32, u32)) {
        let part = |rank: u32| {
            let start = rank * Self::PART;
            (start, Self::ROW_LEN.saturating_sub(start).min(Self::PART) * size_of::<T>() as u32)
        };
        if warp == 0 {
            Self::ARRIVAL.arrive_expecting((CLUSTER - 1) * ROWS * part(Self::rank()).1);
        }
        let [stage, ring] = Self::route(split, loaded);
        for turn in 0..(CLUSTER - 1).div_ceil(warps) {
            // Each block starts with another, so that none gets all its rows at once.
            let index = warp + turn * warps;
            let rank = (index + Self::rank() + 1) % CLUSTER;
            let (start, bytes) = part(rank);
            if index < CLUSTER - 1 && bytes > 0 {
                for row in 0..ROWS {
                    let source = stage.offset(row * Self::ROW_LEN + start);
                    ring.offset(row * Self::RING_PITCH).copy_in(rank, source, bytes, Self::ARRIVAL);
                }
            }
        }
    }

    /// Copies a consumer's segment of the block's own stage that was `loaded` in that round. TMA may copy only to other blocks.
    ///
    /// # Safety
    /// Every lane must call this, with the index of its `warp`, the stage settled, and room in the ring.
    pub(super) unsafe fn keep_segment(split: Split, loaded: u32, warp: u32) {
        const { assert!(Self::SEGMENT == WARP_SIZE && ROWS as usize <= MOST_ROWS) }
        let ([stage, ring], own) =
            (Self::route(split, loaded), Self::segment_start(warp) + opaque(lane_index()));
        let place = Self::rank() * Self::PART + own;
        if place < Self::ROW_LEN {
            // The loads go first, so that they are in flight together.
            let elements: [T; MOST_ROWS] = array_of(|row| match (row as u32) < ROWS {
                true => stage.offset(row as u32 * Self::ROW_LEN + place).load(),
                false => T::ZERO,
            });
            for row in 0..ROWS {
                ring.offset(row * Self::RING_PITCH + own).store(elements[row as usize]);
            }
        }
        sync_warp();
    }

    /// The stage that was `loaded` in that round, and its place in the rings. Its rows never wrap around those.
    fn route(split: Split, loaded: u32) -> [Shared<T>; 2] {
        let first = (loaded * CLUSTER + Self::rank()) % (Self::RING_ROWS / ROWS) * ROWS;
        [
            Self::stage(split, loaded),
            split.memory.cast().offset(Self::RING + first * Self::RING_PITCH),
        ]
    }
}
