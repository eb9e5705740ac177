//! A few more rows of a product on the tensor cores, by plain multiply-adds.
//!
//! They use the fragments of B that the matrix instructions have loaded, in which each of four neighbouring lanes has
//! one k of a column. So those lanes each get a [share](Shares) of a sum, and add them up in the end.

use crate::arch::{lane_index, shuffle, shuffle_xor};
use crate::index::array_of;
use crate::scalar::Number;

/// The lanes that share a column.
const QUAD: usize = 4;

/// The most tiles, in fours.
const GROUPS: usize = 3;

/// This lane's shares of `ROWS` rows of `TILES` tiles.
pub struct Shares<const ROWS: usize, const TILES: usize>([[f64; TILES]; ROWS]);

impl<const ROWS: usize, const TILES: usize> Shares<ROWS, TILES> {
    pub const ZERO: Self = Self([[0.0; TILES]; ROWS]);

    /// Adds a step along k, for which this lane has one entry of each row and of each tile of B.
    pub fn multiply_add(&mut self, a: [f64; ROWS], b: [f64; TILES]) {
        self.0 = array_of(|row| array_of(|j| Number::mul_add(a[row], b[j], self.0[row][j])));
    }

    /// The sums, each added to the `start` of its row and column.
    ///
    /// # Safety
    /// Every lane must reach this same call.
    pub unsafe fn total(&self, start: impl Fn(usize, u32) -> f64) -> Rim<ROWS, TILES> {
        const { assert!(ROWS == 0 || TILES <= QUAD * GROUPS) }
        // Of two sums, a lane keeps one and leaves the other to its neighbour.
        let halve = |[even, odd]: [f64; 2], mask: u32| {
            let (kept, given) = if lane_index() & mask == 0 { (even, odd) } else { (odd, even) };
            kept + shuffle_xor(given, mask)
        };
        let sum = |row: usize, group: usize| {
            let share = |j: usize| self.0[row].get(QUAD * group + j).copied();
            let pair =
                |j| share(j).map_or(0.0, |even| halve([even, share(j + 1).unwrap_or(0.0)], 1));
            let Some(_) = share(0) else { return 0.0 };
            let sum = halve([pair(0), pair(2)], 2);
            Rim::<ROWS, TILES>::column(group).map_or(0.0, |column| sum + start(row, column))
        };
        Rim(array_of(|row| array_of(|group| sum(row, group))))
    }
}

/// Those rows. Of each four tiles, a lane has a column of one.
pub struct Rim<const ROWS: usize, const TILES: usize>([[f64; GROUPS]; ROWS]);

impl<const ROWS: usize, const TILES: usize> Rim<ROWS, TILES> {
    pub const ZERO: Self = Self([[0.0; GROUPS]; ROWS]);

    /// Visits this lane's entries, with their rows and columns.
    pub fn for_each(&self, mut visit: impl FnMut(usize, u32, f64)) {
        for index in 0..ROWS * GROUPS {
            let (row, group) = (index / GROUPS, index % GROUPS);
            if let Some(column) = Self::column(group) {
                visit(row, column, self.0[row][group]);
            }
        }
    }

    /// This lane's entries for a `step` of another product, in the order of [`MmaTile::to_operand`](crate::warp::MmaTile::to_operand).
    ///
    /// # Safety
    /// Every lane must reach this same call.
    pub unsafe fn operand(&self, step: u32) -> [f64; ROWS] {
        let (tile, column) = (step / 2, lane_index() % 4 * 2 + step % 2);
        array_of(|row| shuffle(self.0[row][tile as usize / QUAD], 4 * column + tile % 4))
    }

    fn column(group: usize) -> Option<u32> {
        let tile = (QUAD * group) as u32 + lane_index() % 4;
        (QUAD * group < TILES && tile < TILES as u32).then(|| 8 * tile + lane_index() / 4)
    }
}
