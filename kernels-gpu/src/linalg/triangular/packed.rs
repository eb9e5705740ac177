//! A lower triangle in shared memory, packed by panels of columns.
//!
//! ```text
//!  +---+
//!  | \ |            Each panel is column-major, and starts at its own diagonal block.
//!  +---+---+        So threads that take neighbouring rows meet different banks,
//!  |   | \ |        and a column of a block is a few vectors that all can read at once.
//!  |   +---+---+
//!  |   |   | \ |    Beyond the order the blocks hold zeros. What is above the diagonal does not count.
//!  +---+---+---+
//! ```
//!
//! A small one keeps room for the whole square. Its panels then have one pitch, which goes into the instructions.

use super::{Triangle, substitute};
use crate::arch::{
    Global, Shared, commit_copies, computed_here, copy_async_if, opaque, wait_for_copies,
};
use crate::block::Team;
use crate::index::array_of;
use crate::linalg::TeamSpec;
use crate::matrix::Matrix;
use crate::scalar::{Field, VECTOR_BYTES, Vector};

/// Bytes in a row of all banks.
const BANKS_BYTES: u32 = 128;

/// Elements that a thread moves at a time.
const TURNS: u32 = 4;

/// Takes a row and a column, their element in global memory, and whether it exists.
type Visit<'a, T> = &'a dyn Fn((u32, u32), Global<T>, bool);

/// A team's triangle of an order up to `SIZE`, in panels of `WIDTH` columns.
#[derive(Clone, Copy)]
pub struct Packed<T, const SIZE: u32, const WIDTH: usize> {
    memory: Shared<T>,
    /// Its order.
    pub n: u32,
}

impl<T: Field, const SIZE: u32, const WIDTH: usize> Packed<T, SIZE, WIDTH> {
    /// It has a thread for each row.
    pub const TEAM: Team = Team::of(SIZE);
    pub const SPEC: TeamSpec = TeamSpec {
        dtype: T::DTYPE,
        size: SIZE,
        team: Self::TEAM,
        shared_bytes: Self::TEAM.shared_bytes(Self::BYTES),
    };

    const PANEL: u32 = WIDTH as u32;
    const IS_SQUARE: bool = SIZE as usize * size_of::<T>() <= 2 * BANKS_BYTES as usize;
    /// The rows that a panel leaves out at its top, for each panel before it.
    const SKIPPED: u32 = if Self::IS_SQUARE { 0 } else { Self::PANEL };
    /// An odd number of vectors in a column spreads a row over the banks.
    const PADDING: u32 = if WIDTH > T::LANES { T::LANES as u32 } else { 0 };
    /// After the panels comes room for a vector of unknowns.
    const UNKNOWNS: u32 = Self::start(SIZE / Self::PANEL);
    const BYTES: u32 = {
        assert!(SIZE.is_multiple_of(Self::PANEL) && WIDTH.is_multiple_of(T::LANES));
        let (bytes, row) =
            ((Self::UNKNOWNS + SIZE) * size_of::<T>() as u32, SIZE * size_of::<T>() as u32);
        // An odd multiple of a row keeps the teams of a warp in different banks.
        match row < BANKS_BYTES {
            true => (bytes - row).next_multiple_of(2 * row) + row,
            false => bytes.next_multiple_of(VECTOR_BYTES as u32),
        }
    };

    const fn pitch(panel: u32) -> u32 {
        SIZE + Self::PADDING - panel * Self::SKIPPED
    }

    const fn start(panel: u32) -> u32 {
        panel * (Self::pitch(0) + Self::pitch(panel) + Self::SKIPPED) * (Self::PANEL / 2)
    }

    /// Copies the lower triangle of `matrix`, and reads nothing above it.
    ///
    /// # Safety
    /// The whole team must reach this same call, with a matrix of order `n`.
    pub unsafe fn fetch(matrix: Matrix<T>, n: u32) -> Self {
        let packed = Self { memory: Self::TEAM.memory(Self::BYTES).in_register(), n };
        Self::deal(matrix, packed.panels() * Self::PANEL, &|(row, column), source, exists| {
            let is_held = exists & (row >= column / Self::PANEL * Self::PANEL);
            let bytes = if (column <= row) & (row < n) { size_of::<T>() as u32 } else { 0 };
            copy_async_if(is_held, packed.at(row, column), source, Some(bytes));
        });
        commit_copies();
        wait_for_copies(0);
        Self::TEAM.sync();
        packed
    }

    /// Writes it with zeros above the diagonal, or else NaN everywhere.
    ///
    /// # Safety
    /// The `matrix` must have its order, and be this team's alone.
    pub unsafe fn write(self, matrix: Matrix<T>, has_result: bool) {
        // With no result, no row reaches down to the diagonal.
        let (other, below) = if has_result { (T::ZERO, 0) } else { (T::nan(), SIZE) };
        let (other, below) = (computed_here(other), opaque(below));
        let value = |row: u32, column| {
            let entry = computed_here(self.at(row.max(column), column).load());
            if column + below <= row { entry } else { other }
        };
        if SIZE == Self::PANEL {
            return matrix.write(Self::TEAM, SIZE, self.n, value);
        }
        Self::deal(matrix, self.n, &|(row, column), target, exists| {
            let value = value(row, column);
            if exists {
                target.store(value);
            }
        });
    }

    /// How many panels its order takes.
    pub fn panels(self) -> u32 {
        self.n.div_ceil(Self::PANEL)
    }

    /// An element in or below a diagonal block.
    pub fn at(self, row: u32, column: u32) -> Shared<T> {
        match Self::IS_SQUARE {
            true => self.in_panel(0, row, column),
            false => self.in_panel(column / Self::PANEL, row, column % Self::PANEL),
        }
    }

    /// The same, by its `panel` and its column there.
    pub fn in_panel(self, panel: u32, row: u32, column: u32) -> Shared<T> {
        self.memory
            .offset(Self::start(panel) + row - panel * Self::SKIPPED)
            .offset(column * Self::pitch(panel))
    }

    /// A `column` of the block of a `panel` that starts at row `first`.
    ///
    /// # Safety
    /// The block must exist, and be settled.
    pub unsafe fn block_column(self, panel: u32, first: u32, column: usize) -> [T; WIDTH] {
        let vectors = self.in_panel(panel, first, column as u32).cast::<Vector<T>>();
        let mut entries = [T::ZERO; WIDTH];
        for vector in 0..WIDTH / T::LANES {
            let loaded = vectors.offset(vector as u32).load();
            (0..T::LANES).for_each(|lane| entries[vector * T::LANES + lane] = loaded[lane]);
        }
        entries
    }

    /// `values` − B·`known`, where B is the block of a `panel` that starts at row `first`, with its `entry`s mapped.
    ///
    /// # Safety
    /// As for [`Self::block_column`].
    pub unsafe fn subtract_block(
        self,
        mut values: [T; WIDTH],
        (panel, first): (u32, u32),
        entry: impl Fn(T) -> T,
        known: [T; WIDTH],
    ) -> [T; WIDTH] {
        for column in 0..WIDTH {
            let entries = self.block_column(panel, first, column);
            values = array_of(|row| (-entry(entries[row])).mul_add(known[column], values[row]));
        }
        values
    }

    /// This thread's element of L⁻¹·b, given its `value` of b. For an upper `triangle` it is that of L⁻ᴴ·b.
    ///
    /// # Safety
    /// The whole team must reach this same call, with the triangle settled.
    pub unsafe fn solve_vector(self, triangle: Triangle, value: T) -> T {
        let row = Self::TEAM.rank().min(self.n - 1);
        let entry =
            |k: u32| self.at(row.max(k), row.min(k)).load().conjugate_if(!triangle.is_lower);
        let unknowns = self.memory.offset(Self::UNKNOWNS);
        substitute::<T, 4>(Self::TEAM, self.n, triangle, (entry, |_| ()), value, unknowns)
    }

    /// Deals a square out to the team, side by side along the axis of `matrix` with the shorter stride. To spare a
    /// branch, it visits the last line again in place of one beyond it, and says that this does not exist.
    fn deal(matrix: Matrix<T>, order: u32, visit: Visit<T>) {
        let along_rows = |matrix: Matrix<T>, visit: Visit<T>| {
            let (lanes, warps) = (Self::TEAM.lanes(), Self::TEAM.size() / Self::TEAM.lanes());
            let mut column = Self::TEAM.rank() % lanes;
            while column < order {
                let mut row = Self::TEAM.rank() / lanes;
                let mut line = matrix.skip(row, column);
                while row < order {
                    for turn in 0..TURNS {
                        let row = row + turn * warps;
                        visit((row.min(order - 1), column), line.corner, turn == 0 || row < order);
                        line = line.skip(warps, 0u32);
                    }
                    row = opaque(row + TURNS * warps);
                }
                column = opaque(column + lanes);
            }
        };
        if matrix.strides.column.abs() <= matrix.strides.row.abs() {
            along_rows(matrix, visit);
        } else {
            along_rows(matrix.transposed(), &|(column, row), at, exists| {
                visit((row, column), at, exists)
            });
        }
    }
}
