//! Gauss–Jordan elimination in place, with a slab of one row in the registers of each thread.
//!
//! - Rows never move. Each thread tracks the position that LAPACK's swaps would have given its row.
//! - Registers cannot be indexed, so each step rotates them by one: the multiply-add that updates a
//!   column also moves it. The column to eliminate is always in register 0, and the column of the
//!   inverse that replaces it enters at the far end.
//! - The pivot's row is a row of U, and the multipliers below it are a column of L. Eliminating
//!   above it as well uses lanes that would otherwise idle, and yields the inverse, and with it the
//!   exact condition.

use super::pivot::{Board, Pivot};
use super::{quotient, regular};
use crate::arch::{Shared, WARP_SIZE, commit_copies, computed_here, wait_for_copies};
use crate::block::Team;
use crate::index::array_of;
use crate::inverse::{Matrix, TeamSpec};
use crate::operator::{Max, Min};
use crate::scalar::{Real, Vector};

/// One thread's share of a matrix of order up to `COLUMNS` × `SLABS`.
pub(super) struct Row<T, const COLUMNS: usize, const SLABS: u32> {
    n: u32,
    /// In the end a row of the inverse, times `pivot`.
    values: [T; COLUMNS],
    /// Where the row stands in P·A.
    pub position: u32,
    /// Where it stood when it became the pivot's row.
    pub swapped_from: u32,
    pivot: T,
    /// The sum of the magnitudes that the slab began with, times [`Self::SHRINK`].
    weight: T,
}

/// A pivot's `row` holds its position above this many bits of its index.
const INDEX_BITS: u32 = 8;

impl<T: Real, const COLUMNS: usize, const SLABS: u32> Row<T, COLUMNS, SLABS> {
    pub const SIZE: u32 = COLUMNS as u32 * SLABS;
    /// Threads for a slab.
    pub const HEIGHT: u32 = Team::of(Self::SIZE).size();
    pub const TEAM: Team = Team::of(Self::HEIGHT * SLABS);
    pub const SPEC: TeamSpec = TeamSpec {
        dtype: T::DTYPE,
        size: Self::SIZE,
        team: Self::TEAM,
        shared_bytes: Self::TEAM.shared_bytes(Self::BYTES),
    };

    /// Keeps a sum of magnitudes from overflowing.
    const SHRINK: f64 = 1.0 / Self::SIZE.next_power_of_two() as f64;

    // A team's shared memory: two pivot rows, used in turn; a value from each thread; the matrix,
    // whose odd pitch spreads both a row and a column over the banks; and a block's board.
    const PITCH: u32 = Self::SIZE + 1;
    const NOTES: u32 = 2 * Self::SIZE;
    const MATRIX: u32 = Self::NOTES + Self::TEAM.size();
    const BOARD: u32 = Self::MATRIX + Self::SIZE * Self::PITCH;
    const BYTES: u32 = {
        let element = size_of::<T>() as u32;
        if Self::TEAM.is_block() {
            Self::BOARD * element + Pivot::<T>::BOARD_BYTES
        } else {
            // Teams of one warp start as far apart in the banks as their lanes are.
            (Self::BOARD - Self::HEIGHT).next_multiple_of(2 * Self::HEIGHT) * element
                + Self::HEIGHT * element
        }
    };

    /// The row of A that this thread holds.
    pub fn index() -> u32 {
        Self::TEAM.rank() % Self::HEIGHT
    }

    fn slab() -> u32 {
        if SLABS == 1 { 0 } else { Self::TEAM.rank() / Self::HEIGHT }
    }

    fn memory(offset: u32) -> Shared<T> {
        Self::TEAM.memory(Self::BYTES).offset(offset)
    }

    /// An element of the team's matrix in shared memory.
    pub fn at(row: u32, column: u32) -> Shared<T> {
        Self::memory(Self::MATRIX + row * Self::PITCH + column)
    }

    /// Room for two rows, which is free once the elimination is over.
    pub fn lines() -> Shared<T> {
        Self::memory(0)
    }

    /// Room for a value from each thread.
    pub fn notes() -> Shared<T> {
        Self::memory(Self::NOTES)
    }

    /// Where `column` is among the registers of a row's threads, after `steps` steps.
    pub fn rotated(column: u32, steps: u32) -> u32 {
        let len = COLUMNS as u32;
        column / len * len + (column + Self::SIZE - steps) % len
    }

    /// # Safety
    /// The whole team must reach this same call, once, with a matrix of order `n`.
    pub unsafe fn load(a: Matrix<T>, n: u32) -> Self {
        const { assert!(COLUMNS.is_multiple_of(T::LANES) && Self::HEIGHT <= 1 << INDEX_BITS) }
        const { assert!(SLABS == 1 || Self::HEIGHT >= WARP_SIZE) }
        a.fetch(Self::TEAM, (Self::SIZE, Self::SIZE), (n, n), Self::at);
        commit_copies();
        wait_for_copies(0);
        Self::TEAM.sync();

        let (position, mut values) = (Self::index(), [T::ZERO; COLUMNS]);
        if position < Self::SIZE {
            let slab = Self::at(position, Self::slab() * COLUMNS as u32);
            values = array_of(|column| slab.offset(column as u32).load());
        }
        let weight = computed_here(Self::weigh(&values));
        Self { n, values, position, swapped_from: position, pivot: T::ONE, weight }
    }

    /// Takes all steps. With `keeps_factors`, row i of the shared matrix becomes the row of L and U
    /// that row i of A turns into.
    ///
    /// # Safety
    /// The whole team must reach this same call, once.
    pub unsafe fn eliminate(&mut self, keeps_factors: bool) {
        let (index, slab) = (Self::index(), Self::slab());
        for step in 0..self.n {
            let has_column = SLABS == 1 || slab == step / COLUMNS as u32;
            let (pivot, entry) = self.elect(step, has_column);
            let (from, pivot_index) = (pivot.row >> INDEX_BITS, pivot.row % (1 << INDEX_BITS));
            let is_pivot = index == pivot_index;
            let line = Self::lines().offset(step % 2 * Self::SIZE);
            let vectors = line.offset(slab * COLUMNS as u32).cast::<Vector<T>>();
            if is_pivot {
                for vector in 0..COLUMNS / T::LANES {
                    let values = Vector::from_fn(|lane| self.values[vector * T::LANES + lane]);
                    vectors.offset(vector as u32).store(values);
                }
                (self.position, self.swapped_from, self.pivot) = (step, from, pivot.value);
            } else if self.position == step {
                self.position = from;
            }
            let stays = is_pivot || pivot.value == T::ZERO;
            let multiplier = quotient(if stays { T::ZERO } else { entry }, pivot.value);
            Self::TEAM.sync();

            if keeps_factors && has_column && index < self.n {
                if self.position > step {
                    Self::at(index, step).store(multiplier);
                }
                if index >= step {
                    let of_u = line.offset(Self::rotated(index, step)).load();
                    Self::at(pivot_index, index).store(of_u);
                }
            }
            let old = self.values;
            for vector in 0..COLUMNS / T::LANES {
                let of_pivot = vectors.offset(vector as u32).load();
                for lane in 0..T::LANES {
                    let column = vector * T::LANES + lane;
                    self.values[(column + COLUMNS - 1) % COLUMNS] =
                        (-multiplier).times_plus(of_pivot[lane], old[column]);
                }
            }
            if has_column {
                self.values[COLUMNS - 1] = if is_pivot { T::ONE } else { -multiplier };
            }
        }
    }

    /// The pivot of a step, and this row's entry in its column.
    ///
    /// # Safety
    /// The whole team must reach this same call, with a barrier since the last.
    unsafe fn elect(&self, step: u32, has_column: bool) -> (Pivot<T>, T) {
        let (index, entry) = (Self::index(), self.values[0]);
        let candidate = if (step..self.n).contains(&self.position) {
            Pivot { value: entry, row: self.position << INDEX_BITS | index }
        } else {
            Pivot::NONE
        };
        if !Self::TEAM.is_block() {
            return (candidate.best_of_lanes(Self::HEIGHT), entry);
        }
        let (board, note) = (Board(Self::memory(Self::BOARD)), Self::notes().offset(index));
        if has_column {
            if SLABS > 1 {
                note.store(entry);
            }
            board.post(index / WARP_SIZE, candidate);
        }
        Self::TEAM.sync();
        (board.winner(Self::HEIGHT / WARP_SIZE), if SLABS > 1 { note.load() } else { entry })
    }

    /// Puts the rows of the inverse in order in the shared matrix, with their columns as they are in
    /// the registers. Tells whether this thread's part is finite.
    ///
    /// # Safety
    /// The elimination must be over, and have kept no factors.
    pub unsafe fn post_inverse(&self) -> bool {
        if self.position >= self.n {
            return true;
        }
        let slab = Self::at(self.position, Self::slab() * COLUMNS as u32);
        let (scale, mut zero_or_nan) = (T::ONE / self.pivot, T::ZERO);
        for column in 0..COLUMNS {
            let value = self.values[column].times(scale);
            slab.offset(column as u32).store(value);
            zero_or_nan = value.times_plus(T::ZERO, zero_or_nan);
        }
        !zero_or_nan.is_nan()
    }

    /// The member's condition. `is_finite` is false in a thread whose part of the result overflowed.
    ///
    /// # Safety
    /// The whole team must reach this same call, after the elimination.
    pub unsafe fn condition(&self, is_finite: bool) -> f64 {
        let norm = Self::TEAM.reduce::<T, Max>(Self::over_slabs(self.weight));
        let of_inverse = Self::over_slabs(Self::weigh(&self.values));
        // The ratio of two scales of A comes first, so nothing overflows.
        let scaled = || (self.pivot.magnitude() / norm / of_inverse).into();
        let of_row = if !norm.is_finite() || !self.pivot.is_finite() {
            f64::NAN
        } else if self.position >= self.n {
            1.0
        } else if self.pivot == T::ZERO {
            0.0
        } else if is_finite {
            regular(Self::SHRINK * Self::SHRINK * scaled())
        } else {
            f64::NAN
        };
        Self::TEAM.reduce::<f64, Min>(of_row)
    }

    fn weigh(values: &[T; COLUMNS]) -> T {
        let shrink = T::nearest(Self::SHRINK);
        (0..COLUMNS).fold(T::ZERO, |sum, column| values[column].magnitude().times_plus(shrink, sum))
    }

    /// The sum of `value` over the threads of this row.
    ///
    /// # Safety
    /// The whole team must reach this same call, with a barrier since the notes were read.
    unsafe fn over_slabs(value: T) -> T {
        if SLABS == 1 {
            return value;
        }
        Self::notes().offset(Self::TEAM.rank()).store(value);
        Self::TEAM.sync();
        let of_slab = |slab| Self::notes().offset(slab * Self::HEIGHT + Self::index()).load();
        (0..SLABS).fold(T::ZERO, |sum, slab| sum.plus(of_slab(slab)))
    }
}
