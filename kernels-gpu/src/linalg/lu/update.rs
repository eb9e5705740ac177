//! The trailing update C ← C − M·R of a blocked elimination, by the warp that owns a strip of 32 columns.
//!
//! R, the panel's pivot rows in that strip, stays in registers. The multipliers M are in shared memory, and C streams
//! through. Every entry takes its products in the order of the steps, as it would without blocking.

use core::marker::PhantomData;
use core::ops::Range;

use super::PANEL_WIDTH;
use super::swaps::Top;
use crate::arch::{
    Global, Mma, PREFETCH_BYTES, Shared, Target, WARP_SIZE, lane_index, opaque, sync_warp,
};
use crate::index::array_of;
use crate::matrix::Pitched;
use crate::scalar::{Real, Vector};

/// Rows of the strip in a turn of the loop, or twice as many of half of it. Their loads are in flight together.
const ROWS: usize = 16;

/// How many rows ahead of its loads a warp prefetches.
const AHEAD: u32 = 2 * WARP_SIZE;

/// A warp's strip of a matrix, which holds R already.
pub struct Strip<T> {
    /// From the strip's first column on.
    pub(super) matrix: Pitched<T>,
    /// How many columns exist from there on.
    pub(super) columns: u32,
    /// The rows of R.
    pub(super) top: Range<u32>,
    /// The rows of C. They must start at a multiple of 32 if it `is_evicted`.
    pub(super) rows: Range<u32>,
    /// Whether C has left L2 since the last panel. So few warps cannot hide the wait for memory.
    pub(super) is_evicted: bool,
}

impl<T: Real> Strip<T> {
    /// Asks for a line's worth of a warp's worth of rows to be brought back into L2, from the `first` row and column `left` on, as
    /// far as those exist.
    ///
    /// # Safety
    /// That row must not lie above those of C.
    unsafe fn prefetch(&self, first: u32, left: u32) {
        let (row, end) = (first + opaque(lane_index()), opaque(self.columns).min(WARP_SIZE));
        let half = PREFETCH_BYTES / size_of::<T>() as u32;
        if self.is_evicted && row < self.rows.end && left < end {
            // A row may start anywhere in a line.
            for column in (0..3).map(|turn| (turn * half).min(2 * half - 1)) {
                self.matrix.at(row, (opaque(left) + column).min(end - 1)).prefetch();
            }
        }
    }
}

/// A way to take the products.
pub trait Update {
    /// The element type.
    type Real: Real;
    /// Where its instructions exist.
    const TARGET: Target;

    /// Updates the `strip`, given this lane's `column` of R and where the `multipliers` of a row start.
    ///
    /// # Safety
    /// Every lane must reach this same call. The multipliers must be settled, and be zeros in the rows that
    /// bring their number up to a multiple of 32.
    unsafe fn subtract(
        strip: &Strip<Self::Real>,
        column: &Top<Self::Real>,
        multipliers: impl Fn(u32) -> Shared<Self::Real>,
    );
}

/// By plain multiply-adds, with a column in each lane.
pub struct FmaUpdate<T>(PhantomData<T>);

impl<T: Real> Update for FmaUpdate<T> {
    type Real = T;
    const TARGET: Target = Target::Sm80;

    unsafe fn subtract(strip: &Strip<T>, column: &Top<T>, multipliers: impl Fn(u32) -> Shared<T>) {
        if lane_index() >= strip.columns {
            return;
        }
        let own = strip.matrix.right_of(lane_index());
        let at = |row: u32| own.at(row, 0);
        let load = |first: u32| -> [T; ROWS] {
            array_of(|turn| match first + turn as u32 {
                row if row < strip.rows.end => at(row).load(),
                _ => T::ZERO,
            })
        };
        let mut next = load(strip.rows.start);
        for first in strip.rows.clone().step_by(ROWS) {
            let mut values = next;
            next = load(first + ROWS as u32);
            if first.is_multiple_of(WARP_SIZE) {
                strip.prefetch(first + AHEAD, 0);
            }
            for vector in 0..PANEL_WIDTH as usize / T::LANES {
                for turn in 0..ROWS {
                    let of_m: Vector<T> =
                        multipliers(first + turn as u32).cast().offset(vector as u32).load();
                    for lane in 0..T::LANES {
                        values[turn] =
                            (-of_m[lane]).mul_add(column[vector * T::LANES + lane], values[turn]);
                    }
                }
            }
            for turn in 0..ROWS {
                if first + (turn as u32) < strip.rows.end {
                    at(first + turn as u32).store(values[turn]);
                }
            }
        }
    }
}

/// On the tensor cores, as Cᵀ ← Cᵀ − Rᵀ·Mᵀ: R is then the larger operand, and neighbouring groups of lanes have
/// neighbouring columns of C. It takes half of the strip at a time, since all of R would leave too few registers.
pub struct MmaUpdate<M>(PhantomData<M>);

impl<M: Mma<A = f64, B = f64, Word = f64, Sum = f64>> Update for MmaUpdate<M> {
    type Real = f64;
    const TARGET: Target = M::TARGET;

    unsafe fn subtract(strip: &Strip<f64>, _: &Top<f64>, multipliers: impl Fn(u32) -> Shared<f64>) {
        const STEPS: usize = PANEL_WIDTH as usize / 4;
        const TILES: usize = 2 * ROWS / 8;
        let (g, t) = (lane_index() / 4, lane_index() % 4);
        // The four rows of M that half a warp reads at once are two apart, and so lie in different banks.
        let row_of = |tile: usize, place: u32| 8 * tile as u32 + place % 4 * 2 + place / 4;
        let load = |(at, exists): (Global<f64>, bool)| if exists { at.load() } else { 0.0 };
        for turn in 0..AHEAD / WARP_SIZE {
            strip.prefetch(strip.rows.start + turn * WARP_SIZE, 0);
        }
        // Read back, R comes in the layout of an operand.
        sync_warp();
        for left in (0..strip.columns.min(WARP_SIZE)).step_by(16) {
            // A lane has two columns, eight apart.
            let (own, columns) =
                (strip.matrix.right_of(left + g), strip.columns.saturating_sub(left + g));
            let place = |row: u32, end: u32, half: usize| {
                (own.at(row, 8 * half as u32), (row < end) & (8 * (half as u32) < columns))
            };
            let top = opaque(strip.top.start + t);
            let of_r: [[f64; 2]; STEPS] = array_of(|step| {
                array_of(|half| -load(place(top + 4 * step as u32, strip.top.end, half)))
            });
            sync_warp();
            for first in strip.rows.clone().step_by(8 * TILES) {
                let of_c = |tile, half, pair: usize| {
                    place(first + row_of(tile, 2 * t + pair as u32), strip.rows.end, half)
                };
                let mut tiles: [[[f64; 2]; 2]; TILES] =
                    array_of(|tile| array_of(|half| array_of(|pair| load(of_c(tile, half, pair)))));
                for step in 0..STEPS {
                    for tile in 0..TILES {
                        let of_m =
                            multipliers(first + row_of(tile, g)).offset(4 * step as u32 + t).load();
                        M::multiply_add(of_r[step], of_m, &mut tiles[tile]);
                    }
                }
                // Past the last row come the first of the next half.
                let end = opaque(strip.rows.end).next_multiple_of(WARP_SIZE);
                let (row, column) = match (first + AHEAD).checked_sub(end) {
                    None => (first + AHEAD, left),
                    Some(past) => (strip.rows.start + past, left + 16),
                };
                strip.prefetch(row, column);
                for index in 0..4 * TILES {
                    let (tile, half, pair) = (index / 4, index / 2 % 2, index % 2);
                    if let (at, true) = of_c(tile, half, pair) {
                        at.store(tiles[tile][half][pair]);
                    }
                }
            }
        }
    }
}
