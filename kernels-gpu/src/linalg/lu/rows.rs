//! Gauss–Jordan elimination in place, with a slab of a few rows in the registers of each thread.
//!
//! - Rows never move. Each keeps track of the position that LAPACK's swaps would have given it.
//! - Registers cannot be indexed, so each step rotates them by one: the multiply-add that updates a
//!   column also moves it. The column to eliminate is always in register 0, and the column of the
//!   inverse that replaces it enters at the far end.
//! - The pivot's row is a row of U, and the multipliers below it are a column of L. Eliminating
//!   above it as well uses lanes that would otherwise idle, and yields the inverse, and with it the
//!   exact condition. Where only the factors are wanted, the registers that would hold the inverse rest.

use super::measure::{condition, is_crowded, shrink};
use super::pivot::{Board, Pivot};
use crate::arch::{Shared, WARP_SIZE, commit_copies, computed_here, in_register, wait_for_copies};
use crate::block::Team;
use crate::index::array_of;
use crate::linalg::TeamSpec;
use crate::linalg::reciprocal::Reciprocal;
use crate::matrix::Matrix;
use crate::operator::{Max, Operator};
use crate::scalar::{Field, Number, Ordered, Real, Run, Scalar, Vector};

/// One thread's share of a matrix of order up to `COLUMNS` × `SLABS`.
/// Unless it `INVERTS`, it yields only the factors and a bound on the condition.
pub(super) struct Rows<
    T: Field,
    const ROWS: usize,
    const COLUMNS: usize,
    const SLABS: u32,
    const INVERTS: bool = true,
> {
    n: u32,
    rank: u32,
    memory: Shared<T>,
    /// In the end rows of the inverse, each times its pivot.
    values: [[T; COLUMNS]; ROWS],
    histories: [History<T>; ROWS],
    /// ‖A‖∞, times [`shrink`].
    norm: T::Real,
}

/// What has become of a row.
#[derive(Clone, Copy)]
pub(super) struct History<T> {
    /// Where it stands in P·A.
    pub position: u32,
    /// Where it stood when it became the pivot's row.
    pub swapped_from: u32,
    pub pivot: T,
}

/// A pivot's `row` holds its position above this many bits of its index.
const INDEX_BITS: u32 = 8;

impl<T: Field, const ROWS: usize, const COLUMNS: usize, const SLABS: u32, const INVERTS: bool>
    Rows<T, ROWS, COLUMNS, SLABS, INVERTS>
{
    const SIZE: u32 = COLUMNS as u32 * SLABS;
    /// Threads for a slab.
    const HEIGHT: u32 = Team::of(Self::SIZE.div_ceil(ROWS as u32)).size();
    /// Rows, with those that only fill up the threads.
    const ALL_ROWS: u32 = Self::HEIGHT * ROWS as u32;
    /// Unrolling pays where the steps are mostly bookkeeping, or where it tells which registers rest.
    const IS_UNROLLED: bool = Self::SIZE <= 4 || !INVERTS;
    pub const TEAM: Team = Team::of(Self::HEIGHT * SLABS);
    pub const SPEC: TeamSpec = TeamSpec {
        dtype: T::DTYPE,
        size: Self::SIZE,
        team: Self::TEAM,
        shared_bytes: Self::TEAM.shared_bytes(Self::BYTES),
    };

    // A team's shared memory: two pivot rows, used in turn; a note for each slab of each row; the
    // matrix, whose odd pitch spreads both a row and a column over the banks; and a block's two boards.
    const LINE: u32 = Self::SIZE.next_multiple_of(T::LANES as u32);
    const PITCH: u32 = Self::SIZE + 1;
    const NOTES: u32 = 2 * Self::LINE;
    const MATRIX: u32 = Self::NOTES + Self::ALL_ROWS * SLABS;
    const BOARD: u32 = Self::MATRIX + Self::SIZE * Self::PITCH;
    const BOARD_LEN: u32 = Pivot::<T>::BOARD_BYTES / size_of::<T>() as u32;
    const BYTES: u32 = {
        let element = size_of::<T>() as u32;
        let stagger = if Self::HEIGHT > T::LANES as u32 { Self::HEIGHT } else { T::LANES as u32 };
        if Self::TEAM.is_block() {
            (Self::BOARD + 2 * Self::BOARD_LEN) * element
        } else {
            // An odd multiple of what a team reads at once keeps the teams of a warp in different banks.
            ((Self::BOARD - stagger).next_multiple_of(2 * stagger) + stagger) * element
        }
    };

    /// An element of the team's matrix in shared memory.
    pub fn at(&self, row: u32, column: u32) -> Shared<T> {
        self.memory(Self::MATRIX + row * Self::PITCH + column)
    }

    /// Room for two rows, which is free once the elimination is over.
    pub fn lines(&self) -> Shared<T> {
        self.memory(0)
    }

    /// Room for a value from each row, which is free once the condition is known.
    pub fn notes(&self) -> Shared<T> {
        self.memory(Self::NOTES)
    }

    /// Where `column` is among the registers of a row's threads, after `steps` steps.
    pub fn rotated(column: u32, steps: u32) -> u32 {
        let len = COLUMNS as u32;
        column / len * len + (column + Self::SIZE - steps) % len
    }

    /// # Safety
    /// The whole team must reach this same call, once, with a matrix of order `n`.
    pub unsafe fn load(a: Matrix<T>, n: u32) -> Self {
        const {
            assert!(
                (SLABS == 1 || COLUMNS.is_multiple_of(T::LANES))
                    && Self::ALL_ROWS <= 1 << INDEX_BITS
            )
        }
        const { assert!(Self::TEAM.is_block() == (SLABS > 1) && Self::TEAM.lanes() <= Self::HEIGHT) }
        let mut rows = Self {
            n,
            rank: in_register(Self::TEAM.rank()),
            memory: Self::TEAM.memory(Self::BYTES).in_register(),
            values: [[T::ZERO; COLUMNS]; ROWS],
            histories: [History { position: 0, swapped_from: 0, pivot: T::ONE }; ROWS],
            norm: T::Real::ZERO,
        };
        let by_vectors = a.moves_by_vectors(Self::SIZE, n);
        if by_vectors {
            for vector in 0..ROWS * COLUMNS / T::LANES {
                let (row, first) = (vector * T::LANES / COLUMNS, vector * T::LANES % COLUMNS);
                let loaded = a.vector(rows.index(row), (first / T::LANES) as u32).load();
                (0..T::LANES).for_each(|lane| rows.values[row][first + lane] = loaded[lane]);
            }
        } else {
            a.fetch(Self::TEAM, (Self::SIZE, Self::SIZE), (n, n), |row, column| {
                rows.at(row, column)
            });
            commit_copies();
            wait_for_copies(0);
        }
        Self::TEAM.sync();
        for row in 0..ROWS {
            let (index, left) = (rows.index(row), rows.slab() * COLUMNS as u32);
            if !by_vectors && index < Self::SIZE {
                rows.values[row] = array_of(|column| rows.at(index, left + column as u32).load());
            }
        }

        let sums = rows.row_sums();
        let greatest = (1..ROWS).fold(sums[0], |greatest, row| Max::apply(greatest, sums[row]));
        rows.norm = computed_here(Self::TEAM.reduce::<_, Max>(greatest));
        (0..ROWS).for_each(|row| rows.histories[row].position = rows.index(row));
        rows
    }

    /// Takes all steps. With `keeps_factors`, row i of the shared matrix becomes the row of L and U
    /// that row i of A turns into.
    ///
    /// # Safety
    /// The whole team must reach this same call, once.
    pub unsafe fn eliminate(&mut self, keeps_factors: bool) {
        // Entries above the pivots grow with the condition. Near overflow, a row makes room for that
        // once it has been the pivot's, when it no longer bears on the factors.
        let (one, epsilon) = (T::Real::ONE, T::Real::EPSILON);
        let is_crowded = INVERTS && is_crowded(self.norm, Self::SIZE);
        let kept = computed_here(if is_crowded { epsilon } else { one });
        let (kept, removed) = (T::from_real(kept), T::from_real(computed_here(one.minus(kept))));
        let (left, mut rotation) = (self.slab() * COLUMNS as u32, 0);
        for step in 0..if Self::IS_UNROLLED { Self::SIZE } else { self.n } {
            if Self::IS_UNROLLED && step == self.n {
                break;
            }
            let has_column = SLABS == 1 || step.wrapping_sub(left) < COLUMNS as u32;
            let (pivot, entries) = self.elect(step, has_column);
            let (pivot_index, from) = (pivot.row % (1 << INDEX_BITS), pivot.row >> INDEX_BITS);
            let is_pivot: [bool; ROWS] = array_of(|row| self.index(row) == pivot_index);
            let line = self.lines().offset(step % 2 * Self::LINE + left);
            let unfinished = (left + COLUMNS as u32).saturating_sub(step);
            self.share_pivot_row(line.cast(), is_pivot, unfinished);

            // Below a pivot of zero all entries are zero. Above it nothing matters any more.
            let divisor = Reciprocal::of_pivot(pivot.value);
            let multipliers: [T; ROWS] = array_of(|row| {
                let multiplier = divisor.divide(entries[row]);
                if is_pivot[row] { removed } else { multiplier }
            });
            self.subtract_and_rotate(line.cast(), multipliers, unfinished);
            for row in 0..ROWS {
                let history = &mut self.histories[row];
                if is_pivot[row] {
                    *history = History { position: step, swapped_from: from, pivot: pivot.value };
                } else if history.position == step {
                    history.position = from;
                }
                if INVERTS && has_column {
                    self.values[row][COLUMNS - 1] =
                        if is_pivot[row] { kept } else { -multipliers[row] };
                }
            }
            if keeps_factors {
                self.keep_pivot_row(line, pivot_index, (step, rotation));
                rotation = if rotation + 1 == COLUMNS as u32 { 0 } else { rotation + 1 };
                for row in 0..ROWS {
                    if has_column & (step + 1..self.n).contains(&self.histories[row].position) {
                        self.at(self.index(row), step).store(multipliers[row]);
                    }
                }
            }
        }
        if SLABS > 1 {
            // Another slab may still be reading the notes.
            Self::TEAM.sync();
        }
        if is_crowded {
            // Hidden, so that this rare work stays behind its branch.
            let factor = computed_here(one / epsilon);
            self.values =
                array_of(|row| array_of(|column| self.values[row][column].scaled(factor)));
        }
    }

    /// Has one thread `visit` each row of the matrix, with its index in A.
    pub fn for_each_row(&self, visit: impl Fn(u32, History<T>)) {
        for row in 0..ROWS {
            if self.slab() == 0 && self.index(row) < self.n {
                visit(self.index(row), self.histories[row]);
            }
        }
    }

    /// Puts the rows of the inverse in order in the shared matrix, with their columns as they are in
    /// the registers. Tells whether this thread's part is finite.
    ///
    /// # Safety
    /// The elimination must be over, and have kept no factors.
    pub unsafe fn post_inverse(&self) -> bool {
        let mut zero_or_nan = T::ZERO;
        for row in 0..ROWS {
            let History { position, pivot, .. } = self.histories[row];
            if position < self.n {
                let slab = self.at(position, self.slab() * COLUMNS as u32);
                let scale = T::ONE / pivot;
                for column in 0..COLUMNS {
                    let value = self.values[row][column].times(scale);
                    slab.offset(column as u32).store(value);
                    zero_or_nan = value.mul_add(T::ZERO, zero_or_nan);
                }
            }
        }
        !zero_or_nan.real().is_nan()
    }

    /// The member's condition. `is_finite` is false in a thread whose part of the result overflowed.
    ///
    /// # Safety
    /// The whole team must reach this same call, after the elimination.
    pub unsafe fn condition(&self, is_finite: bool) -> f64 {
        // Each row of the inverse, times its pivot, has magnitudes that add up to 1 or more.
        let sums = if INVERTS { self.row_sums() } else { [Self::shrink(); ROWS] };
        let rows: [_; ROWS] = array_of(|row| {
            let History { position, pivot, .. } = self.histories[row];
            (position < self.n, pivot, sums[row])
        });
        condition(Self::TEAM, Self::SIZE, (self.norm, is_finite), rows)
    }

    /// The pivot of a step, and these rows' entries in its column.
    ///
    /// # Safety
    /// The whole team must reach this same call, once for each step.
    unsafe fn elect(&self, step: u32, has_column: bool) -> (Pivot<T>, [T; ROWS]) {
        let entries: [T; ROWS] = array_of(|row| self.values[row][0]);
        let candidate = |row: usize| match self.histories[row].position {
            position if position < step || position >= self.n => Pivot::NONE,
            position => {
                Pivot { value: entries[row], row: position << INDEX_BITS | self.index(row) }
            }
        };
        let best = || (1..ROWS).fold(candidate(0), |best, row| best.or(candidate(row)));
        if SLABS == 1 {
            return (best().best_of_lanes(Self::HEIGHT), entries);
        }
        // A slab may post the next column while another still reads this one, so they take turns.
        let board = Board(self.memory(Self::BOARD + step % 2 * Self::BOARD_LEN));
        let note = |row| self.notes().offset(step % 2 * Self::ALL_ROWS + self.index(row));
        if has_column {
            (0..ROWS).for_each(|row| note(row).store(entries[row]));
            board.post(self.index(0) / WARP_SIZE, best());
        }
        Self::TEAM.sync();
        (board.winner(Self::HEIGHT / WARP_SIZE), array_of(|row| note(row).load()))
    }

    /// Puts this slab of the pivot's row in `line`, which only the slab's own threads read.
    ///
    /// # Safety
    /// The whole team must reach this same call, with a call since this `line` was read.
    unsafe fn share_pivot_row(
        &self,
        line: Shared<Vector<T>>,
        is_pivot: [bool; ROWS],
        unfinished: u32,
    ) {
        for row in 0..ROWS {
            if is_pivot[row] {
                for vector in 0..COLUMNS.div_ceil(T::LANES) {
                    if Self::rests_from(vector, unfinished) {
                        break;
                    }
                    let values = Vector::from_fn(|lane| {
                        self.values[row][(vector * T::LANES + lane).min(COLUMNS - 1)]
                    });
                    line.offset(vector as u32).store(values);
                }
            }
        }
        Team::of(Self::HEIGHT).sync();
    }

    /// # Safety
    /// `pivot_row` must hold this slab of it, with a barrier since it was written.
    unsafe fn subtract_and_rotate(
        &mut self,
        pivot_row: Shared<Vector<T>>,
        multipliers: [T; ROWS],
        unfinished: u32,
    ) {
        let old = self.values;
        for vector in 0..COLUMNS.div_ceil(T::LANES) {
            if Self::rests_from(vector, unfinished) {
                break;
            }
            let of_pivot = pivot_row.offset(vector as u32).load();
            for lane in 0..T::LANES.min(COLUMNS - vector * T::LANES) {
                let column = vector * T::LANES + lane;
                for row in 0..ROWS {
                    self.values[row][(column + COLUMNS - 1) % COLUMNS] =
                        (-multipliers[row]).mul_add(of_pivot[lane], old[row][column]);
                }
            }
        }
    }

    /// Copies this slab of a row of U from the `line` of its `step` to row `index` of the shared matrix. The registers have
    /// made that `rotation`.
    ///
    /// # Safety
    /// There must have been a barrier since the line was written.
    unsafe fn keep_pivot_row(&self, line: Shared<T>, index: u32, (step, rotation): (u32, u32)) {
        let len = COLUMNS as u32;
        for turn in 0..COLUMNS.div_ceil(Self::HEIGHT as usize) {
            let place = self.index(turn);
            let (column, is_of_u) = if SLABS == 1 {
                (place + step, place + step < len)
            } else {
                let column = self.slab() * len
                    + (place + rotation).min((place + rotation).wrapping_sub(len));
                (column, (place < len) & (column >= step))
            };
            let entry = line.offset(place.min(len - 1)).load();
            if is_of_u {
                self.at(index, column).store(entry);
            }
        }
    }

    /// Whether the registers from this `vector` on can rest, if only the first few hold `unfinished` columns.
    fn rests_from(vector: usize, unfinished: u32) -> bool {
        !INVERTS && (vector * T::LANES) as u32 >= unfinished
    }

    /// The sum of the magnitudes in each whole row, times [`shrink`].
    ///
    /// # Safety
    /// The whole team must reach this same call, with a barrier since the notes were read.
    unsafe fn row_sums(&self) -> [T::Real; ROWS] {
        let add = |sum, value: T| value.rough_magnitude().mul_add(Self::shrink(), sum);
        let own = array_of(|row| {
            (0..COLUMNS).fold(T::Real::ZERO, |sum, column| add(sum, self.values[row][column]))
        });
        if SLABS == 1 {
            return own;
        }
        let note = |row, slab| self.notes().cast().offset(slab * Self::ALL_ROWS + self.index(row));
        (0..ROWS).for_each(|row| note(row, self.slab()).store(own[row]));
        Self::TEAM.sync();
        array_of(|row| (0..SLABS).fold(T::Real::ZERO, |sum, slab| sum.plus(note(row, slab).load())))
    }

    fn shrink() -> T::Real {
        T::Real::nearest(shrink(Self::SIZE))
    }

    /// The index in A of one of this thread's rows.
    fn index(&self, row: usize) -> u32 {
        self.rank % Self::HEIGHT + row as u32 * Self::HEIGHT
    }

    fn slab(&self) -> u32 {
        if SLABS == 1 { 0 } else { self.rank / Self::HEIGHT }
    }

    fn memory(&self, offset: u32) -> Shared<T> {
        self.memory.offset(offset)
    }
}
