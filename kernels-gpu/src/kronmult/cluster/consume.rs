//! The consumers: they apply the first two factors to the rows that arrive, and keep the output.

use super::pair::{COPY_LEN, Dealing, Lines, Pair, STRIP, fetch_factor, own_planes};
use super::{ClusterPass, ClusterPassParams, ROUNDS_BEFORE_SENDING, STRIPS, Split, with_stride};
use crate::arch::{
    Global, commit_copies, elect_one, opaque, sync_warp, wait_for_cluster, wait_for_copies,
};
use crate::index::array_of;
use crate::kronmult::Output;
use crate::scalar::Real;

/// How far a consumer has come.
struct Progress {
    round: u32,
    /// Where in the ring this lane's elements of the next line are, in bytes.
    places: [u32; 2],
    /// How many rows have arrived from there on. It is negative after rows were passed over before they came.
    arrived: i32,
}

/// A lane's share of the sums of its warp's segment.
type Sums<T, const N: usize> = [[Lines<T>; N]; STRIPS];

impl<T: Real, const N: usize, const CLUSTER: u32, const ROWS: u32, const PRODUCERS_START: bool>
    ClusterPass<T, N, CLUSTER, ROWS, PRODUCERS_START>
{
    /// # Safety
    /// Every lane of every consumer must call this, with the index of its `warp` among those.
    pub(super) unsafe fn consume(params: &ClusterPassParams, split: Split, warp: u32) {
        if warp == 0 && elect_one() {
            Self::ARRIVAL.init(1);
        }
        Self::fetch_pair(params, split, (0, warp));
        let own = Self::segment_start(warp) + own_planes()[0];
        let places = array_of(|turn| {
            (own + Dealing::IN_TURN.own(turn) * Self::RING_PITCH) * size_of::<T>() as u32
        });
        let (mut progress, mut item) = (Progress { round: 0, places, arrived: 0 }, 0);
        let output = |item: u32| {
            let (beta, item) = (T::from_raw(params.beta), split.first + u64::from(item));
            params.groups.output(&params.y, beta, split.index, item)
        };
        while item < split.count {
            let start @ Output { beta, end, .. } = output(item);
            let has_one_output = params.groups.splits > 0 && params.y.items.table == 0;
            let end = if has_one_output { split.count } else { (end - split.first) as u32 };
            let mut sums = [[[[T::ZERO; 2]; 2]; N]; STRIPS];
            if beta != T::ZERO {
                Self::for_each_sum((start, warp), &mut sums, |sum, at| *sum = at.load());
                if beta != T::ONE {
                    sums = array_of(|strip| {
                        array_of(|row| {
                            array_of(|half| {
                                array_of(|turn| sums[strip][row][half][turn].times(beta))
                            })
                        })
                    });
                }
            }
            let start = item;
            while item < end {
                Self::add_item(params, split, (item, warp), &mut progress, &mut sums);
                item = opaque(item + 1);
            }
            // It is found anew, so as to take no registers meanwhile.
            Self::for_each_sum((output(opaque(start)), warp), &mut sums, |sum, at| at.store(*sum));
        }
        // The block must last until its stages have arrived.
        wait_for_cluster();
    }

    /// Visits each of this lane's `sums` that exists, with its place in the output.
    fn for_each_sum(
        (output, warp): (Output<T>, u32),
        sums: &mut Sums<T, N>,
        visit: impl Fn(&mut T, Global<T>),
    ) {
        let (plane, dealing) = (own_planes()[0], Dealing::global::<N>());
        let start = opaque(Self::rank() * Self::PART + Self::segment_start(warp) + plane);
        with_stride(output.stride, |stride| {
            for slot in 0..2 * STRIPS {
                let (strip, half) = (slot / 2, slot % 2);
                let place = start + slot as u32 * STRIP / 2;
                let (line, along) = (place / Self::PITCH, place % Self::PITCH);
                let column = (dealing.own(0) * Self::SIDE + line) * Self::SIDE + along;
                let corner = output.vector.offset(i64::from(column) * stride).computed_here();
                for turn in 0..2 {
                    if (line < Self::SIDE) & (along < Self::SIDE) & dealing.has::<N>(turn) {
                        for row in 0..N {
                            let at = corner.offset(
                                ((row * N + turn * dealing.per_turn as usize) * N.pow(4)) as i64
                                    * stride,
                            );
                            visit(&mut sums[strip][row][half][turn], at);
                        }
                    }
                }
            }
        });
    }

    /// Starts to copy the first two factors of the split's `item`, if it exists.
    ///
    /// # Safety
    /// Every lane must call this, with a barrier since the copies for two items before were read.
    unsafe fn fetch_pair(params: &ClusterPassParams, split: Split, (item, warp): (u32, u32)) {
        if item < split.count {
            for position in 0..2 {
                let copy = Self::copies(split, 2 + warp, item).offset(position * COPY_LEN);
                fetch_factor::<T, N>(
                    params,
                    (split.first + u64::from(item), position),
                    (copy, false),
                );
            }
        }
        commit_copies();
    }

    /// # Safety
    /// Every lane must reach this same call, for each of the split's items in turn.
    unsafe fn add_item(
        params: &ClusterPassParams,
        split: Split,
        (item, warp): (u32, u32),
        progress: &mut Progress,
        sums: &mut Sums<T, N>,
    ) {
        // Later pairs were waited for at the end of a round, since a whole item has more rows than ever arrive at once.
        const { assert!(Self::SIDE >= CLUSTER * ROWS + N as u32) }
        if item <= 1 {
            wait_for_copies(0);
        }
        sync_warp();
        Self::fetch_pair(params, split, (item + 1, warp));
        let pair = Pair::new(
            Self::copies(split, 2 + warp, item),
            [Dealing::IN_TURN, Dealing::global::<N>()],
        )
        .times::<N>(T::from_raw(params.alpha));
        let lines_of = |stages: u32| (stages.min(Self::ITEM_STAGES) * ROWS) / N as u32;
        let mut line = if item == 0 { lines_of(split.skipped) } else { 0 };
        let end = lines_of(split.skipped + split.len - item * Self::ITEM_STAGES);
        while line < end {
            while progress.arrived < N as i32 {
                Self::next_round(params, split, warp, progress);
            }
            if line == Self::PREFETCH_LINE && warp == Self::CONSUMERS - 1 && params.prefetches_y {
                Self::prefetch_y(params, split, item + 1);
            }
            let element = |plane: usize, turn: usize| match Dealing::IN_TURN.has::<N>(turn) {
                true => split
                    .memory
                    .offset(progress.places[turn])
                    .cast()
                    .offset(Self::RING + plane as u32)
                    .load(),
                false => T::ZERO,
            };
            let lines = array_of(|strip| {
                array_of(|half| array_of(|turn| element(strip * STRIP as usize + 8 * half, turn)))
            });
            pair.add((line, lines), sums);
            Self::pass_rows(progress, N as u32);
            line = opaque(line + 1);
        }
        // The last stage of an item may have rows to spare.
        Self::pass_rows(progress, Self::ITEM_STAGES * ROWS - Self::SIDE);
    }

    /// L2 keeps little for longer than two rounds, so the next output is fetched about that long before an item ends.
    const PREFETCH_LINE: u32 = (N as u32 - 1).saturating_sub(2 * CLUSTER * ROWS / N as u32);

    /// Brings the block's share of the output of the split's `item` into L2, if it exists.
    ///
    /// # Safety
    /// Every lane must reach this same call.
    unsafe fn prefetch_y(params: &ClusterPassParams, split: Split, item: u32) {
        let (len, share) = (Self::SIDE.pow(3), Self::SIDE.pow(3).div_ceil(CLUSTER));
        if item < split.count && elect_one() {
            let (y, start) =
                (params.y.items.locate::<T>(split.first + u64::from(item)), Self::rank() * share);
            y.offset(start.into()).prefetch_run(share.min(len - start));
        }
    }

    fn pass_rows(progress: &mut Progress, count: u32) {
        let pitch = Self::RING_PITCH * size_of::<T>() as u32;
        progress.places = array_of(|turn| {
            let place = progress.places[turn] + count * pitch;
            place.min(place.wrapping_sub(Self::RING_ROWS * pitch))
        });
        progress.arrived -= count as i32;
    }

    /// Takes a round through to where its rows have arrived. The warp uses those while the others end it.
    ///
    /// # Safety
    /// Every lane must reach this same call, with too few rows left for a line.
    unsafe fn next_round(
        params: &ClusterPassParams,
        split: Split,
        warp: u32,
        progress: &mut Progress,
    ) {
        let loaded = progress.round.wrapping_sub(ROUNDS_BEFORE_SENDING);
        if progress.round > 0 {
            wait_for_cluster();
        }
        if !Self::producers_start(params) {
            Self::start_round::<false>(params, split, progress.round, warp);
        }
        Self::prefetch_x::<false>(params, split, progress.round, warp);
        if loaded < split.rounds {
            Self::keep_segment(split, loaded, warp);
            Self::ARRIVAL.wait(loaded % 2);
            progress.arrived += (CLUSTER * ROWS) as i32;
        }
        Self::end_round();
        progress.round = opaque(progress.round + 1);
    }
}
