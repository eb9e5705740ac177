//! What the consumers do between rounds: they send the stages off, fetch the producers' factors, and wait for those of others.

use super::pair::{COPY_LEN, fetch_factor};
use super::{ClusterPass, ClusterPassParams, ROUNDS_BEFORE_SENDING, Split};
use crate::arch::{commit_copies, elect_one, wait_for_cluster, wait_for_copies};
use crate::scalar::Real;

impl<T: Real, const N: usize, const CLUSTER: u32, const ROWS: u32, const STRIPS: usize>
    ClusterPass<T, N, CLUSTER, ROWS, STRIPS>
{
    /// Waits for the round before this `round` to end, and takes it through to where its rows have arrived. Returns how many those are.
    ///
    /// # Safety
    /// Every lane of every consumer must call this for each round, with the index of its `warp`, and with too few rows left for a line.
    pub(super) unsafe fn exchange(
        params: &ClusterPassParams,
        split: Split,
        round: u32,
        warp: u32,
    ) -> u32 {
        const { assert!(Self::CONSUMERS >= 4, "each of the producers' factors needs one") }
        if round > 0 {
            wait_for_cluster();
        }
        let (loaded, pair) = (round.wrapping_sub(ROUNDS_BEFORE_SENDING), warp / 2);
        if loaded < split.rounds && elect_one() {
            Self::send(split, loaded, warp);
        }
        if pair < 2 && Self::has_stage(split, round.wrapping_sub(pair)) {
            let (item, _) = Self::stage_of(split, round - pair);
            let copy = Self::copies(split, pair, round + 1).offset(warp % 2 * COPY_LEN);
            fetch_factor::<T, N>(params, (item, 2 + warp), (copy, warp.is_multiple_of(2)));
        }
        commit_copies();
        if loaded < split.rounds {
            Self::ARRIVAL.wait(loaded % 2);
        }
        wait_for_copies(0);
        Self::end_round();
        if loaded < split.rounds { CLUSTER * ROWS } else { 0 }
    }

    /// Sends this `warp`'s share of the stage that was `loaded` in that round. One that does not exist goes too, and is not used.
    ///
    /// # Safety
    /// One lane of each consumer must call this, with the stage settled and fenced, and room in the rings.
    unsafe fn send(split: Split, loaded: u32, warp: u32) {
        let part = |rank: u32| {
            let start = rank * Self::PART;
            (start, Self::ROW_LEN.saturating_sub(start).min(Self::PART) * size_of::<T>() as u32)
        };
        if warp == 0 {
            Self::ARRIVAL.arrive_expecting(CLUSTER * ROWS * part(Self::rank()).1);
        }
        // The rows of a stage never wrap around the ring.
        let first = (loaded * CLUSTER + Self::rank()) % (Self::RING_ROWS / ROWS) * ROWS;
        let (stage, ring) = (
            Self::stage(split, loaded),
            split.memory.cast::<T>().offset(Self::RING + first * Self::RING_PITCH),
        );
        for turn in 0..CLUSTER.div_ceil(Self::CONSUMERS) {
            // Each block starts with another, so that none gets all its rows at once.
            let index = warp + turn * Self::CONSUMERS;
            let rank = (index + Self::rank() + 1) % CLUSTER;
            let (start, bytes) = part(rank);
            if index < CLUSTER && bytes > 0 {
                for row in 0..ROWS {
                    let source = stage.offset(row * Self::ROW_LEN + start);
                    ring.offset(row * Self::RING_PITCH).copy_in(rank, source, bytes, Self::ARRIVAL);
                }
            }
        }
    }
}
