//! One digit of a stable radix sort of items by their output rows.
//!
//! Each block is one warp, and takes a range of the order so far. A first launch counts the digits of each
//! range. In a second, each block sums the counts that come before its own, and scatters its items.

use cust_derive::DeviceCopyCore as DeviceCopy;

use crate::arch::{Global, Shared, WARP_SIZE, ballot, lane_index, opaque, shuffle, sync_warp};
use crate::kernel::{Kernel, Params};

/// Launch twice with the same blocks, and [`Self::SHARED_BYTES`].
#[derive(Clone, Copy, Debug, DeviceCopy)]
#[repr(C)]
pub struct SortParams {
    /// Each item's row, as a `u64` like all that follows.
    pub keys: u64,
    /// The items in their order so far, or zero if that is their own.
    pub order: u64,
    /// Room for [`Self::DIGITS`] counts for each block.
    pub counts: u64,
    /// Room for the new order, or zero in the launch that counts.
    pub sorted: u64,
    /// How many items there are.
    pub items: u64,
    /// Items for a block.
    pub range: u64,
    /// Blocks in the launch.
    pub blocks: u32,
    /// The lowest bit of the digit.
    pub shift: u32,
}

impl SortParams {
    /// The values that a digit takes.
    pub const DIGITS: u32 = 256;
    /// Shared memory for a block: where the next item of each digit goes.
    pub const SHARED_BYTES: u32 = Self::DIGITS * size_of::<u64>() as u32;
}

impl Params for SortParams {
    type Spec = ();
}

/// The kernel of both launches.
pub struct Sort;

impl Kernel for Sort {
    type Params = SortParams;
    const SPEC: () = ();
    const THREADS: u32 = WARP_SIZE;
    const BLOCKS_PER_SM: u32 = 16;

    unsafe fn run(params: &SortParams, block: u64) {
        let (places, scatters) = (Shared::<u64>::START, params.sorted != 0);
        let at = |table: u64, index: u64| Global::<u64>::new(table).offset(index as i64);
        let count = |block: u64, digit: u32| {
            at(params.counts, block * u64::from(SortParams::DIGITS) + u64::from(digit))
        };
        let digits = || {
            (0..opaque(SortParams::DIGITS / WARP_SIZE)).map(|turn| turn * WARP_SIZE + lane_index())
        };

        let mut smaller = 0;
        for digit in digits() {
            let (mut before, mut total) = (0, 0);
            for other in 0..if scatters { params.blocks.into() } else { 0 } {
                before = if other == block { total } else { before };
                total += count(other, digit).load();
            }
            for lane in 0..opaque(WARP_SIZE) {
                if lane == lane_index() {
                    places.offset(digit).store(smaller + before);
                }
                smaller += shuffle(total as i64, lane) as u64;
            }
        }

        let (mut first, end) = (block * params.range, params.items.min((block + 1) * params.range));
        while first < end {
            let index = first + u64::from(lane_index());
            let (exists, index) = (index < end, index.min(end - 1));
            let item = if params.order == 0 { index } else { at(params.order, index).load() };
            let digit = (at(params.keys, item).load() >> params.shift) as u32 % SortParams::DIGITS;
            let mut peers = ballot(exists);
            for bit in 0..SortParams::DIGITS.ilog2() {
                let is_set = digit >> bit & 1 == 1;
                peers &= ballot(is_set) ^ if is_set { 0 } else { u32::MAX };
            }
            sync_warp();
            let earlier = (peers & ((1 << lane_index()) - 1)).count_ones();
            let place = places.offset(digit).load() + u64::from(earlier);
            sync_warp();
            if exists && earlier + 1 == peers.count_ones() {
                places.offset(digit).store(place + 1);
            }
            if exists && scatters {
                at(params.sorted, place).store(item);
            }
            first += u64::from(WARP_SIZE);
        }
        sync_warp();
        if !scatters {
            for digit in digits() {
                count(block, digit).store(places.offset(digit).load());
            }
        }
    }
}
