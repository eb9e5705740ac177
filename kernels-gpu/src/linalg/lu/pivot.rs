//! The search for a pivot: the entry of greatest magnitude, and of equal ones the first. As in LAPACK, the magnitude of a
//! complex one is here the sum of its parts'.

use crate::arch::{Shared, WARP_SIZE, ballot, lane_index, shuffle, warp_max};
use crate::operator::Max;
use crate::scalar::{Field, Number, Ordered, Real, Scalar};
use crate::warp;

/// A candidate pivot.
#[derive(Clone, Copy)]
pub(super) struct Pivot<T> {
    pub value: T,
    /// Below 2³¹.
    pub row: u32,
}

impl<T: Field> Pivot<T> {
    /// Loses to any entry.
    pub const NONE: Self = Self { value: T::ZERO, row: i32::MAX as u32 };

    /// Shared memory for a [`Board`].
    pub const BOARD_BYTES: u32 = WARP_SIZE * (size_of::<T>() + size_of::<u32>()) as u32;

    /// The winner of the two.
    pub fn or(self, other: Self) -> Self {
        let (own, others) = (self.size(), other.size());
        if (others > own) | ((others == own) & (other.row < self.row)) { other } else { self }
    }

    /// The winner in each group of `lanes` neighbours.
    ///
    /// # Safety
    /// Every lane of the warp must reach this same call.
    pub unsafe fn best_of_lanes(self, lanes: u32) -> Self {
        let winner = self.winning_bits(lanes).ilog2();
        Self { value: shuffle(self.value, winner), row: shuffle(self.row as i32, winner) as u32 }
    }

    /// A word whose highest bit is that of the lane that wins in this one's group.
    ///
    /// # Safety
    /// Every lane of the warp must reach this same call.
    unsafe fn winning_bits(self, lanes: u32) -> u32 {
        let keep_greatest = |is_candidate: bool, key: i32| {
            let key = if is_candidate { key } else { i32::MIN };
            let greatest = greatest_of_lanes(key, lanes);
            is_candidate && key == greatest
        };
        // The leading word nearly always decides.
        let mut is_candidate = keep_greatest(
            self.row != Self::NONE.row,
            (self.size() >> T::Real::TRAILING_BITS) as i32,
        );
        let mut candidates = ballot(is_candidate);
        if candidates.count_ones() > WARP_SIZE / lanes {
            if T::Real::TRAILING_BITS > 0 {
                is_candidate = keep_greatest(is_candidate, self.size() as i32 ^ i32::MIN);
            }
            candidates = ballot(keep_greatest(is_candidate, -(self.row as i32)));
        }
        let first = lane_index() / lanes * lanes;
        candidates & (u32::MAX >> (WARP_SIZE - lanes) << first) | 1
    }

    /// Bits that order magnitudes, with NaN above all.
    fn size(self) -> u64 {
        let real = self.value.real();
        let sum = self.value.imaginary().map_or(real, |part| real.absolute().plus(part.absolute()));
        sum.bits() & !(-T::Real::ZERO).bits()
    }
}

/// The greatest `key` in each group of `lanes` neighbours.
///
/// # Safety
/// Every lane of the warp must reach this same call.
unsafe fn greatest_of_lanes(key: i32, lanes: u32) -> i32 {
    match WARP_SIZE / lanes {
        1 => warp_max(key),
        2 => {
            let is_first = lane_index() < lanes;
            let of_first = warp_max(if is_first { key } else { i32::MIN });
            let of_second = warp_max(if is_first { i32::MIN } else { key });
            if is_first { of_first } else { of_second }
        }
        _ => warp::reduce::<_, Max>(key, lanes),
    }
}

/// Where the warps of a block post their winners.
#[derive(Clone, Copy)]
pub(super) struct Board<T>(pub Shared<T>);

impl<T: Field> Board<T> {
    /// Posts the best of the warp's `entry`s in `slot`.
    ///
    /// # Safety
    /// Every lane must reach this same call, with a barrier since the board was read.
    pub unsafe fn post(self, slot: u32, entry: Pivot<T>) {
        if entry.winning_bits(WARP_SIZE) >> lane_index() == 1 {
            self.0.offset(slot).store(entry.value);
            self.rows().offset(slot).store(entry.row);
        }
    }

    /// Posts an `entry` in a `slot` of the same board of the cluster's block number `rank`.
    ///
    /// # Safety
    /// One thread must call this, as for [`Shared::store_in`].
    pub unsafe fn post_in(self, rank: u32, slot: u32, entry: Pivot<T>) {
        self.0.offset(slot).store_in(rank, entry.value);
        self.rows().cast().offset(slot).store_in(rank, entry.row as i32);
    }

    /// The winner of the first `slots`.
    ///
    /// # Safety
    /// Every lane must reach this same call, with a barrier since they were posted.
    pub unsafe fn winner(self, slots: u32) -> Pivot<T> {
        if slots > 4 {
            return self.winner_by_lanes(slots);
        }
        (1..slots).fold(self.read(0), |best, slot| best.or(self.read(slot)))
    }

    /// The same, for any number of `slots`, which need not be a constant.
    ///
    /// # Safety
    /// As for [`Self::winner`].
    pub unsafe fn winner_by_lanes(self, slots: u32) -> Pivot<T> {
        let entry = if lane_index() < slots { self.read(lane_index()) } else { Pivot::NONE };
        entry.best_of_lanes(WARP_SIZE)
    }

    /// # Safety
    /// There must have been a barrier since the `slot` was posted.
    unsafe fn read(self, slot: u32) -> Pivot<T> {
        Pivot { value: self.0.offset(slot).load(), row: self.rows().offset(slot).load() }
    }

    fn rows(self) -> Shared<u32> {
        self.0.offset(WARP_SIZE).cast()
    }
}
