//! The trailing update C ← C − M·R, where M has the panel's multipliers and R its pivots' rows.
//!
//! A warp takes 16 rows at a time, and goes along them by tiles. Lane 4g + t has vector t of each four, in two rows.

use core::marker::PhantomData;

use super::WIDTH;
use super::member::Member;
use crate::arch::{F64Sm80, Mma, Shared, WARP_SIZE, block_size, lane_index, opaque, sync_warp};
use crate::index::array_of;
use crate::scalar::{Real, Run, Vector};

/// The rows and the columns of a tile.
pub(super) const TILE: u32 = 16;

/// The lanes that share a row.
const QUAD: u32 = 4;

/// The most vectors that a lane has of a row of a tile.
const VECTORS: usize = 2;

/// A way to take the products.
pub trait TileUpdate {
    /// The element type.
    type Real: Real;
    /// What this lane needs of a row of −M.
    type Multipliers: Copy;

    /// Loads that from a `row`, of which the first `len` exist: whole vectors.
    ///
    /// # Safety
    /// They must be settled.
    unsafe fn load(row: Shared<Self::Real>, len: u32) -> Self::Multipliers;

    /// Updates this lane's vector of two `rows`. The quad's four vectors of R start where `pivot_row` tells for each k.
    ///
    /// # Safety
    /// Every lane must reach this same call, and R must be settled.
    unsafe fn subtract(
        rows: &mut [Vector<Self::Real>; 2],
        multipliers: [Self::Multipliers; 2],
        pivot_row: impl Fn(u32) -> Shared<Self::Real>,
    );
}

/// By plain multiply-adds.
pub struct FmaTiles<T>(PhantomData<T>);

impl<T: Real> TileUpdate for FmaTiles<T> {
    type Real = T;
    type Multipliers = [T; WIDTH];

    unsafe fn load(row: Shared<T>, len: u32) -> [T; WIDTH] {
        let mut multipliers = [T::ZERO; WIDTH];
        for first in (0..WIDTH / T::LANES).map(|vector| vector * T::LANES) {
            if (first as u32) < len {
                let loaded: Vector<T> = row.offset(first as u32).cast().load();
                (0..T::LANES).for_each(|lane| multipliers[first + lane] = loaded[lane]);
            }
        }
        array_of(|k| -multipliers[k])
    }

    unsafe fn subtract(
        rows: &mut [Vector<T>; 2],
        multipliers: [[T; WIDTH]; 2],
        pivot_row: impl Fn(u32) -> Shared<T>,
    ) {
        for k in 0..WIDTH {
            let of_r: Vector<T> = pivot_row(k as u32).cast().offset(lane_index() % QUAD).load();
            *rows = array_of(|row| {
                Vector::from_fn(|lane| multipliers[row][k].mul_add(of_r[lane], rows[row][lane]))
            });
        }
    }
}

/// On the tensor cores. Shared memory sets the pace, so the instruction that every card has will do.
pub struct MmaTiles;

impl TileUpdate for MmaTiles {
    type Real = f64;
    type Multipliers = [f64; 2];

    unsafe fn load(row: Shared<f64>, len: u32) -> [f64; 2] {
        array_of(|step| match step as u32 * QUAD + lane_index() % QUAD {
            k if k < len => -row.offset(k).load(),
            _ => 0.0,
        })
    }

    unsafe fn subtract(
        rows: &mut [Vector<f64>; 2],
        multipliers: [[f64; 2]; 2],
        pivot_row: impl Fn(u32) -> Shared<f64>,
    ) {
        let mut sums = array_of(|row| [rows[row][0], rows[row][1]]);
        for step in 0..2 {
            let k = step as u32 * QUAD + lane_index() % QUAD;
            let of_r = pivot_row(k).offset(lane_index() / QUAD).load();
            F64Sm80::multiply_add(array_of(|row| multipliers[row][step]), of_r, &mut sums);
        }
        *rows = array_of(|row| Vector::from_fn(|lane| sums[row][lane]));
    }
}

impl<T: Real, const ROWS: usize> Member<T, ROWS> {
    /// Brings the positions and the columns from `start` on up to date with the panel at column `first`.
    ///
    /// # Safety
    /// The whole block must reach this same call, with a barrier since the pivots' rows were made.
    pub unsafe fn update<U: TileUpdate<Real = T>>(&self, first: u32, start: u32, inverts: bool) {
        let (n, width, lanes) = (self.layout.n, self.layout.width, T::LANES as u32);
        let (group, own) = (lane_index() / QUAD, lane_index() % QUAD * lanes);
        let mut top = start + self.warp * TILE;
        while top < n {
            // The two rows that move in one cycle are four apart, and so lie in different banks.
            let position = |half: usize| top + 8 * half as u32 + group / 2 + group % 2 * 4;
            let exists: [bool; 2] = array_of(|half| position(half) < n);
            let indices: [u32; 2] = array_of(|half| match position(half).min(n - 1) {
                // An inverse takes all rows, so their order does not matter.
                row if inverts => row,
                position => self.order(position).load(),
            });
            let rows: [_; 2] = array_of(|half| self.row(indices[half]));
            // Factors have rows to update only below a whole panel.
            let len = if inverts { width - first } else { WIDTH as u32 };
            let multipliers = array_of(|half| U::load(rows[half].offset(first), len));
            if inverts {
                sync_warp();
                self.enter_identity(
                    first,
                    own,
                    array_of(|half| exists[half].then_some(indices[half])),
                );
                sync_warp();
            }

            let count = (TILE / (QUAD * lanes)) as usize;
            let update_tile = |left: u32, is_whole: bool| {
                let column = |vector: usize| left + vector as u32 * QUAD * lanes;
                let has =
                    |vector: usize| vector < count && (is_whole || column(vector) + own < width);
                let place = |vector, half: usize| {
                    rows[half].offset(column(vector) + own).cast::<Vector<T>>()
                };
                let mut tile: [[Vector<T>; 2]; VECTORS] =
                    array_of(|vector| {
                        array_of(|half| {
                            if has(vector) { place(vector, half).load() } else { Vector::zero() }
                        })
                    });
                for vector in 0..count {
                    U::subtract(&mut tile[vector], multipliers, |k| {
                        self.pivot_row(k).offset(column(vector) - start)
                    });
                }
                // Lanes with no row of their own have read the last.
                sync_warp();
                for index in 0..2 * count {
                    let (vector, half) = (index / 2, index % 2);
                    if has(vector) & exists[half] {
                        place(vector, half).store(tile[vector][half]);
                    }
                }
            };
            let mut left = start;
            while left + TILE <= width {
                update_tile(left, true);
                left = opaque(left + TILE);
            }
            if left < width {
                update_tile(left, false);
            }
            top = opaque(top + block_size() / WARP_SIZE * TILE);
        }
    }

    /// Puts columns of the identity in the place of the panel at column `first`: in these `rows`, the vector at its column `own`.
    ///
    /// # Safety
    /// There must have been a barrier since the multipliers were read.
    unsafe fn enter_identity(&self, first: u32, own: u32, rows: [Option<u32>; 2]) {
        if own >= WIDTH as u32 || first + own >= self.layout.width {
            return;
        }
        for half in 0..2 {
            let Some(row) = rows[half] else { continue };
            let ones = Vector::from_fn(|lane| match first + own + lane as u32 {
                step if step < self.layout.n && self.order(step).load() == row => T::ONE,
                _ => T::ZERO,
            });
            self.row(row).offset(first + own).cast().store(ones);
        }
    }
}
