//! A member in shared memory: where it lies, how it comes and goes, and the order of the work on it.

use cust_derive::DeviceCopyCore as DeviceCopy;

use super::update::{TILE, TileUpdate};
use super::{TiledSpec, WIDTH};
use crate::arch::{
    Shared, WARP_SIZE, block_size, commit_copies, computed_here, copy_async, lane_index, opaque,
    sync_block, uniform_warp_index, wait_for_copies,
};
use crate::block::{Team, for_each_index};
use crate::index::array_of;
use crate::linalg::lu::measure::{condition, shrink};
use crate::linalg::lu::panel::substitute_forward;
use crate::matrix::Matrix;
use crate::operator::{Max, Operator};
use crate::scalar::{Real, Run, Vector};
use crate::warp;

const VECTOR_BYTES: u32 = crate::scalar::VECTOR_BYTES as u32;

/// Loads from shared memory that a thread has in flight, in each chunk of columns.
const TURNS: usize = 4;

/// Where the parts of a member lie in shared memory.
#[derive(Clone, Copy, Debug, DeviceCopy)]
#[repr(C)]
pub struct TiledLayout {
    pub(super) n: u32,
    /// The column of the first right-hand side. Zeros fill up the vector before it, and that of the last.
    pub(super) b_start: u32,
    /// Columns, with those.
    pub(super) width: u32,
    /// An odd number of vectors, which spreads a column of them over the banks.
    pitch_bytes: u32,
    /// That of the pivots' rows, which spreads an operand of a matrix instruction over them.
    pivot_pitch_bytes: u32,
}

/// Where the tables start, in bytes, after a word for the condition and the panel's diagonal block.
struct Tables {
    pivots: u32,
    sums: u32,
    order: u32,
    positions: u32,
    /// The matrix follows these.
    pivot_rows: u32,
}

impl Tables {
    const fn new(element: u32, size: u32) -> Self {
        let pivots = VECTOR_BYTES + (WIDTH * WIDTH) as u32 * element;
        let (sums, order) = (pivots + size * element, pivots + 2 * size * element);
        Self { pivots, sums, order, positions: order + 4 * size, pivot_rows: order + 8 * size }
    }
}

impl TiledLayout {
    /// That for order `n` with some right-hand `columns`, and its bytes in a kernel of this `spec`.
    pub fn new(spec: &TiledSpec, n: u32, columns: u32) -> (Self, u32) {
        let element = spec.dtype.size() as u32;
        let lanes = VECTOR_BYTES / element;
        let b_start = n.next_multiple_of(lanes);
        let width = b_start + columns.next_multiple_of(lanes);
        let pitch_bytes = ((width / lanes) | 1) * VECTOR_BYTES;
        let pivot_pitch_bytes = (width.next_multiple_of(TILE) + 4) * element;
        let rows = WIDTH as u32 * pivot_pitch_bytes + n * pitch_bytes;
        (
            Self { n, b_start, width, pitch_bytes, pivot_pitch_bytes },
            Tables::new(element, spec.size).pivot_rows + rows,
        )
    }
}

/// A member of an order up to 32 × `ROWS`.
pub(super) struct Member<T, const ROWS: usize> {
    pub layout: TiledLayout,
    pub warp: u32,
    memory: Shared<u8>,
    matrix: Shared<T>,
}

impl<T: Real, const ROWS: usize> Member<T, ROWS> {
    const SIZE: u32 = ROWS as u32 * WARP_SIZE;
    const TABLES: Tables = Tables::new(size_of::<T>() as u32, Self::SIZE);

    /// # Safety
    /// The whole block must reach this same call.
    pub unsafe fn new(layout: &TiledLayout) -> Self {
        let memory = Shared::<u8>::START.in_register();
        let matrix =
            memory.offset(Self::TABLES.pivot_rows + WIDTH as u32 * layout.pivot_pitch_bytes);
        Self {
            layout: *layout,
            warp: uniform_warp_index(),
            memory,
            matrix: matrix.cast().computed_here(),
        }
    }

    /// Fetches `a`, and any right-hand `sides` with their number. It returns ‖A‖∞, times [`shrink`].
    ///
    /// # Safety
    /// The whole block must reach this same call, once, with the shapes of the layout.
    pub unsafe fn load(&self, a: Matrix<T>, sides: Option<(Matrix<T>, u32)>) -> T {
        let TiledLayout { n, b_start: left, width, .. } = self.layout;
        if a.strides.column == 1 {
            let (warps, mut row) = (block_size() / WARP_SIZE, self.warp);
            let (mut target, mut source) =
                (self.row(row).offset(lane_index()), a.at(row, lane_index()));
            let (down, pitch) =
                (computed_here(a.strides.at(warps.into(), 0)), warps * self.layout.pitch_bytes);
            while row < n {
                self.for_own_columns(|_, right| {
                    copy_async(target.offset(right), source.offset(right.into()))
                });
                target = target.cast::<u8>().offset(pitch).cast().computed_here();
                (row, source) = (opaque(row + warps), source.offset(down).computed_here());
            }
        }
        for_each_index(n, |row| {
            let fetch = |source: Matrix<T>, left: u32, columns: u32| {
                for column in 0..columns {
                    let target = self.row(row).offset(left + opaque(column));
                    copy_async(target, source.at(row, column));
                }
            };
            let pad = |from: u32, to: u32| {
                for column in (0..T::LANES as u32 - 1).map(|turn| from + turn) {
                    if column < to {
                        self.row(row).offset(column).store(T::ZERO);
                    }
                }
            };
            fetch(a, 0, if a.strides.column == 1 { 0 } else { n });
            pad(n, left);
            if let Some((b, columns)) = sides {
                fetch(b, left, columns);
                pad(left + columns, width);
            }
        });
        // The last panel and the last tile read beyond the member, to no effect.
        for_each_index(n.next_multiple_of(WIDTH as u32), |row| {
            self.order(row).store(row.min(n - 1))
        });
        for_each_index(WIDTH as u32 * self.layout.pivot_pitch_bytes / VECTOR_BYTES, |vector| {
            self.pivot_row(0).cast().offset(vector).store(Vector::<T>::zero());
        });
        commit_copies();
        wait_for_copies(0);
        sync_block();

        for_each_index(n, |row| self.sum(row).store(self.row_sum(row, |_| ())));
        sync_block();
        let sums: [T; ROWS] = array_of(|chunk| self.sum(self.own_row(chunk)).load());
        let greatest = (1..ROWS).fold(sums[0], |greatest, chunk| Max::apply(greatest, sums[chunk]));
        computed_here(warp::reduce::<T, Max>(greatest, WARP_SIZE))
    }

    /// Takes all steps. For an inverse, which takes the rows above too, `own_multiplier` is that of a pivot's row, which is subtracted from itself. One thread
    /// calls `record` for each step, with the position that its pivot came from.
    ///
    /// # Safety
    /// The whole block must reach this same call, once, after [`Self::load`].
    pub unsafe fn eliminate<U: TileUpdate<Real = T>>(
        &self,
        own_multiplier: Option<T>,
        record: impl Fn(u32, u32),
    ) {
        let (inverts, mut first) = (own_multiplier.is_some(), 0);
        while first < self.layout.n {
            if self.warp == 0 {
                self.eliminate_panel(first, own_multiplier, &record);
            }
            sync_block();
            let start = if inverts { 0 } else { first + WIDTH as u32 };
            self.substitute(first, start, inverts);
            sync_block();
            self.update::<U>(first, start, inverts);
            sync_block();
            first += WIDTH as u32;
        }
    }

    /// Makes the [pivots' rows](Self::pivot_row), from column `start` on, by substitution with the diagonal block of L.
    ///
    /// # Safety
    /// There must have been a barrier since the panel at column `first` was eliminated.
    unsafe fn substitute(&self, first: u32, start: u32, inverts: bool) {
        let TiledLayout { n, width, .. } = self.layout;
        for_each_index(width.saturating_sub(start), |place| {
            let (column, order) = (start + place, self.order(first).cast::<Vector<i32>>());
            let rows: [Vector<i32>; WIDTH / 4] =
                array_of(|vector| order.offset(vector as u32).load());
            let own = Self { matrix: self.matrix.offset(column).computed_here(), ..*self };
            let entries: [Shared<T>; WIDTH] = array_of(|k| own.row(rows[k / 4][k % 4] as u32));
            let depth = column.wrapping_sub(first);
            let mut values: [T; WIDTH] = array_of(|k| match entries[k].load() {
                _ if inverts && depth == k as u32 => T::ONE,
                _ if inverts && depth < WIDTH as u32 => T::ZERO,
                entry => entry,
            });
            substitute_forward(&mut values, |k| self.diagonal_block(k));
            for k in 0..WIDTH {
                self.pivot_row(k as u32).offset(place).store(values[k]);
                if !inverts && first + (k as u32) < n {
                    entries[k].store(values[k]);
                }
            }
        });
    }

    /// Multiplies the matrix by a `factor`.
    ///
    /// # Safety
    /// The whole block must reach this same call, with a barrier since the matrix was used.
    pub unsafe fn scale(&self, factor: T) {
        for_each_index(self.layout.n, |row| {
            for column in 0..self.layout.n {
                let entry = self.row(row).offset(opaque(column));
                entry.store(entry.load().times(factor));
            }
        });
        sync_block();
    }

    /// The member's [status](crate::linalg::status), given its `norm` and the `sum` at each position, as [`condition`] takes
    /// them. A sum is NaN if its row of the result is not finite.
    ///
    /// # Safety
    /// Every lane must reach this same call, with a barrier since the elimination.
    pub unsafe fn condition(&self, norm: T, sum: impl Fn(u32) -> T) -> f64 {
        let rows: [_; ROWS] = array_of(|chunk| {
            let position = self.own_row(chunk);
            (true, self.pivot(position).load(), sum(position))
        });
        let is_finite = (0..ROWS).fold(true, |all, chunk| all & !rows[chunk].2.is_nan());
        condition(Team::of(WARP_SIZE), Self::SIZE, (norm, is_finite), rows)
    }

    /// This lane's row in a `chunk` of 32, or if that does not exist, the last.
    pub fn own_row(&self, chunk: usize) -> u32 {
        (lane_index() + chunk as u32 * WARP_SIZE).min(self.layout.n - 1)
    }

    /// The sum of the magnitudes in a `row`, times [`shrink`]. It shows each entry to `watch`.
    ///
    /// # Safety
    /// There must have been a barrier since the row was written.
    pub unsafe fn row_sum(&self, row: u32, mut watch: impl FnMut(T)) -> T {
        let (share, mut sums) = (T::nearest(shrink(Self::SIZE)), [T::ZERO; 2]);
        let start = self.row(row).cast::<Vector<T>>().computed_here();
        let mut add = |entries: Vector<T>| {
            for lane in 0..T::LANES {
                sums[lane % 2] = entries[lane].absolute().mul_add(share, sums[lane % 2]);
                watch(entries[lane]);
            }
        };
        let (vectors, mut next) = (self.layout.b_start / T::LANES as u32, 0);
        while next + TURNS as u32 <= vectors {
            let loaded: [_; TURNS] = array_of(|turn| start.offset(next + turn as u32).load());
            (0..TURNS).for_each(|turn| add(loaded[turn]));
            next = opaque(next + TURNS as u32);
        }
        while next < vectors {
            add(start.offset(next).load());
            next = opaque(next + 1);
        }
        sums[0].plus(sums[1])
    }

    /// Writes the rows in their order, each times any `scale` of its position. A column comes from its `place`.
    ///
    /// # Safety
    /// There must have been a barrier since the member was written. The `target` must have its order, and be this block's alone.
    pub unsafe fn write(
        &self,
        target: Matrix<T>,
        place: impl Fn(u32) -> u32,
        scale: impl Fn(u32) -> Option<T>,
    ) {
        let (n, warps) = (self.layout.n, block_size() / WARP_SIZE);
        let row_at = |position: u32| {
            let (row, scale) =
                (self.row(self.order(position).load()).computed_here(), scale(position.min(n - 1)));
            move |place: u32| {
                let entry = row.offset(place).load();
                scale.map_or(entry, |scale| entry.times(scale))
            }
        };
        if target.strides.column != 1 {
            return for_each_index(n, |position| {
                let entry = row_at(position);
                (0..n).for_each(|column| {
                    target.at(position, column).store(entry(place(opaque(column))))
                });
            });
        }
        let places: [u32; ROWS] = array_of(|chunk| place(self.own_row(chunk)));
        let mut first = self.warp * TURNS as u32;
        let (mut corner, down) =
            (target.at(first, lane_index()), computed_here(target.strides.row));
        let skipped = computed_here(down * i64::from((warps - 1) * TURNS as u32));
        while first < n {
            let entries: [[T; ROWS]; TURNS] = array_of(|turn| {
                let entry = row_at(first + turn as u32);
                array_of(|chunk| entry(places[chunk]))
            });
            for turn in 0..TURNS {
                self.for_own_columns(|chunk, right| {
                    if first + (turn as u32) < n {
                        corner.offset(right.into()).store(entries[turn][chunk]);
                    }
                });
                corner = corner.offset(down).computed_here();
            }
            (first, corner) = (opaque(first + warps * TURNS as u32), corner.offset(skipped));
        }
    }

    /// Deals the columns out to the lanes of a warp, chunk by chunk. It tells how far a chunk is from the first.
    fn for_own_columns(&self, visit: impl Fn(usize, u32)) {
        for chunk in 0..ROWS {
            let right = chunk as u32 * WARP_SIZE;
            if lane_index() + right < self.layout.n {
                visit(chunk, right);
            }
        }
    }

    /// Room for the member's status.
    pub fn status(&self) -> Shared<f64> {
        self.memory.cast()
    }

    /// Row `k` of the panel's diagonal block, with L on the left and U on the right.
    pub fn diagonal_block(&self, k: usize) -> Shared<T> {
        self.memory.offset(VECTOR_BYTES).cast().offset((k * WIDTH) as u32)
    }

    /// The pivot of a step.
    pub fn pivot(&self, position: u32) -> Shared<T> {
        self.memory.offset(Self::TABLES.pivots).cast().offset(position)
    }

    /// The sum of the magnitudes in a row of A, and later in the row of the inverse at that position.
    pub fn sum(&self, row: u32) -> Shared<T> {
        self.memory.offset(Self::TABLES.sums).cast().offset(row)
    }

    /// The row of A that has this position in P·A.
    pub fn order(&self, position: u32) -> Shared<u32> {
        self.memory.offset(Self::TABLES.order).cast().offset(position)
    }

    /// Room for the inverse of that table.
    pub fn position(&self, row: u32) -> Shared<u32> {
        self.memory.offset(Self::TABLES.positions).cast().offset(row)
    }

    /// The row of the panel's pivot number `k`, as that step saw it.
    pub fn pivot_row(&self, k: u32) -> Shared<T> {
        self.memory.offset(Self::TABLES.pivot_rows + k * self.layout.pivot_pitch_bytes).cast()
    }

    /// What has become of a row of A.
    pub fn row(&self, row: u32) -> Shared<T> {
        self.matrix.cast::<u8>().offset(row * self.layout.pitch_bytes).cast()
    }
}
