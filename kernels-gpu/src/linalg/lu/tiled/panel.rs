//! The steps of a panel, by one warp with a few rows in each lane.
//!
//! A row has a tag, which holds its position. The tag fills the lowest bits of the key by which a pivot is
//! found, so one `redux` nearly always tells both which row wins and where it stood.

use super::WIDTH;
use super::member::Member;
use crate::arch::{WARP_SIZE, ballot, lane_index, sync_warp, unlikely, warp_max};
use crate::index::array_of;
use crate::linalg::lu::panel::{load_row, store_row};
use crate::linalg::reciprocal::Reciprocal;
use crate::scalar::{Real, Run, Vector};

/// The bits of a tag that hold the position, inverted so that the first of equals is the greatest.
const POSITION: i32 = 0xff;

/// The bit of a tag whose row cannot be a pivot's. It makes the key negative.
const SPENT: i32 = i32::MIN;

const fn tag(position: u32) -> i32 {
    POSITION - position as i32
}

const fn position(tag: i32) -> u32 {
    (!tag & POSITION) as u32
}

impl<T: Real, const MOST: usize> Member<T, MOST> {
    /// Eliminates the panel at column `first`, with the arguments of [`Self::eliminate`]. It leaves the multipliers in
    /// the panel's place, and for factors U too. It also leaves the diagonal block, the pivots and the new order.
    ///
    /// # Safety
    /// Every lane of one warp must reach this same call, with a barrier since the member was used.
    pub unsafe fn eliminate_panel(
        &self,
        first: u32,
        own_multiplier: Option<T>,
        record: impl Fn(u32, u32),
    ) {
        const { assert!(MOST as u32 * WARP_SIZE <= POSITION as u32 + 1) }
        let start = if own_multiplier.is_some() { 0 } else { first };
        // Factors have ever fewer rows left. An inverse keeps all, and a smaller kernel takes most of the lower orders.
        let least = if own_multiplier.is_some() && MOST > 2 { MOST - 1 } else { 1 };
        let rows = (self.layout.n - start).div_ceil(WARP_SIZE) as usize;
        let is_enough = |count: usize| (least..MOST).contains(&count) && rows <= count;
        let from = match () {
            _ if is_enough(1) => self.take_steps::<1>(first, start, own_multiplier),
            _ if is_enough(2) => self.take_steps::<2>(first, start, own_multiplier),
            _ if is_enough(3) => self.take_steps::<3>(first, start, own_multiplier),
            _ if is_enough(4) => self.take_steps::<4>(first, start, own_multiplier),
            _ if is_enough(5) => self.take_steps::<5>(first, start, own_multiplier),
            _ => self.take_steps::<MOST>(first, start, own_multiplier),
        };
        let (k, step) = (lane_index(), first + lane_index());
        if k < WIDTH as u32 && step < self.layout.n {
            self.pivot(step).store(self.diagonal_block(k as usize).offset(k).load());
            record(step, from);
        }
    }

    /// The same with `ROWS` rows in a lane, from position `start` on. Lane k learns where the pivot of step k stood.
    ///
    /// # Safety
    /// As for that, and the rows must suffice.
    unsafe fn take_steps<const ROWS: usize>(
        &self,
        first: u32,
        start: u32,
        own_multiplier: Option<T>,
    ) -> u32 {
        let (n, width) = (self.layout.n, self.layout.width);
        let own = |row: usize| start + lane_index() + row as u32 * WARP_SIZE;
        let origins: [u32; ROWS] = array_of(|row| self.order(own(row).min(n - 1)).load());
        let vectors: [_; ROWS] =
            array_of(|row| self.row(origins[row]).offset(first).cast::<Vector<T>>());
        let exists = |vector: usize| vector == 0 || first + ((vector * T::LANES) as u32) < width;
        let mut values = [[T::ZERO; WIDTH]; ROWS];
        for index in 0..WIDTH / T::LANES {
            if exists(index) {
                for row in 0..ROWS {
                    let loaded = vectors[row].offset(index as u32).load();
                    (0..T::LANES)
                        .for_each(|lane| values[row][index * T::LANES + lane] = loaded[lane]);
                }
            }
        }
        let mut tags: [i32; ROWS] =
            array_of(|row| tag(own(row)) | if (first..n).contains(&own(row)) { 0 } else { SPENT });

        let mut from = 0;
        for k in 0..WIDTH {
            let step = first + k as u32;
            if k > 0 && step >= n {
                self.clear_diagonal_block(k);
                break;
            }
            let winner = find_pivot(array_of(|row| values[row][k]), tags);
            for row in 0..ROWS {
                if tags[row] == winner {
                    store_row(self.diagonal_block(k), values[row]);
                }
            }
            sync_warp();
            let of_pivot: [T; WIDTH] = load_row(self.diagonal_block(k));
            let divisor = Reciprocal::of_pivot(of_pivot[k]);
            for row in 0..ROWS {
                let (is_pivot, quotient) = (tags[row] == winner, divisor.divide(values[row][k]));
                let multiplier = own_multiplier.filter(|_| is_pivot).unwrap_or(quotient);
                values[row] = array_of(|column| match values[row][column] {
                    entry if column > k => (-multiplier).mul_add(of_pivot[column], entry),
                    _ if column == k => multiplier,
                    entry => entry,
                });
                tags[row] = match tags[row] {
                    _ if is_pivot => tag(step) | SPENT,
                    own if own == tag(step) => winner,
                    own => own,
                };
            }
            if lane_index() == k as u32 {
                from = position(winner);
            }
        }

        for row in 0..ROWS {
            if own_multiplier.is_none() && tags[row] < 0 && own(row) < n {
                // It has gone on losing multiples since it was the pivot's.
                values[row] = load_row(self.diagonal_block((position(tags[row]) - first) as usize));
            }
            for index in 0..WIDTH / T::LANES {
                if exists(index) & (own(row) < n) {
                    vectors[row]
                        .offset(index as u32)
                        .store(Vector::from_fn(|lane| values[row][index * T::LANES + lane]));
                }
            }
            if own(row) < n {
                self.order(position(tags[row])).store(origins[row]);
            }
        }
        from
    }

    /// Fills the rows from `k` on with zeros, so that substitution need not know where the steps end.
    ///
    /// # Safety
    /// Every lane must reach this same call.
    unsafe fn clear_diagonal_block(&self, k: usize) {
        if (k..WIDTH).contains(&(lane_index() as usize)) {
            store_row(self.diagonal_block(lane_index() as usize), [T::ZERO; WIDTH]);
        }
    }
}

/// The tag of the row with the greatest of the `entries`, and of equal ones the first.
///
/// # Safety
/// Every lane must reach this same call.
unsafe fn find_pivot<T: Real, const ROWS: usize>(entries: [T; ROWS], tags: [i32; ROWS]) -> i32 {
    let keys: [i32; ROWS] = array_of(|row| leading_word(entries[row]) & !POSITION | tags[row]);
    let best = greatest(keys);
    let is_rival = |row: usize| (keys[row] >= best & !POSITION) & (keys[row] != best);
    if unlikely(ballot((0..ROWS).fold(false, |any, row| any | is_rival(row))) != 0) {
        return break_tie(entries, tags);
    }
    best & POSITION
}

/// The same where the leading bits do not decide.
///
/// # Safety
/// As for that.
unsafe fn break_tie<T: Real, const ROWS: usize>(entries: [T; ROWS], mut tags: [i32; ROWS]) -> i32 {
    let mut keep_greatest = |word: &dyn Fn(usize) -> i32| {
        let words: [i32; ROWS] = array_of(|row| if tags[row] < 0 { i32::MIN } else { word(row) });
        let most = greatest(words);
        tags = array_of(|row| if words[row] == most { tags[row] } else { SPENT });
    };
    keep_greatest(&|row| leading_word(entries[row]));
    if T::TRAILING_BITS > 0 {
        keep_greatest(&|row| entries[row].bits() as i32 ^ i32::MIN);
    }
    greatest(tags)
}

/// The sign is left out.
fn leading_word<T: Real>(entry: T) -> i32 {
    entry.leading_word() & i32::MAX
}

/// The greatest of all lanes' `keys`.
///
/// # Safety
/// Every lane must reach this same call.
unsafe fn greatest<const ROWS: usize>(keys: [i32; ROWS]) -> i32 {
    warp_max((1..ROWS).fold(keys[0], |most, row| most.max(keys[row])))
}
