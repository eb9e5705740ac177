//! The two products of a step, for a strip of columns.
//!
//! The block keeps its strip of X, and then of R, in shared memory as the B operand. A warp has one row of tiles. No other
//! warp needs its rows of A and of X, so those stream from L2 straight into its registers. The products are taken in f64.

use core::marker::PhantomData;

use super::packed::{Fragment, PackedTile, Packing, TILE_COLUMNS, TILE_ROWS};
use crate::arch::{F64Sm90, Mma, Shared, WARP_SIZE, lane_index, opaque, sync_block, sync_warp};
use crate::index::{NarrowDivisor, array_of};
use crate::linalg::newton::strips::hidden_zero;
use crate::scalar::{Pair, Real, Run};

/// Where the strip starts in shared memory. The ticket comes before it.
pub(super) const STRIP_START_BYTES: u32 = 128;

/// A lane's part of some tiles.
pub(super) type Fragments<T, const TILES: usize> = [Fragment<T>; TILES];

/// A warp's part of a strip of up to `ACROSS` tiles. It loads `AHEAD` tiles of a left operand before it needs them.
///
/// Where a method takes a matrix, that is the first tile of the warp's row.
#[derive(Clone, Copy)]
pub(super) struct Strip<T, const ACROSS: usize, const AHEAD: usize> {
    packing: Packing,
    row: u32,
    /// The tiles to its left.
    left: u32,
    /// Its own.
    tiles: u32,
    element: PhantomData<T>,
}

impl<T: Real, const ACROSS: usize, const AHEAD: usize> Strip<T, ACROSS, AHEAD> {
    /// A `row` of tiles in the one at this `index`, of so many `strips`. Their widths differ by a tile at most.
    pub fn new(packing: Packing, strips: NarrowDivisor, index: u32, row: u32) -> Self {
        let (least, wider) = strips.div_rem(packing.across);
        let (left, tiles) = (index * least + index.min(wider), least + u32::from(index < wider));
        Self { packing, row, left, tiles, element: PhantomData }
    }

    /// Its part of a `matrix`, and zeros after that.
    ///
    /// # Safety
    /// The matrix must be settled.
    pub unsafe fn load(self, matrix: PackedTile<T>) -> Fragments<f64, ACROSS> {
        let own = matrix.right(self.left);
        let fragments: Fragments<T, ACROSS> = array_of(|tile| match (tile as u32) < self.tiles {
            true => own.right(tile as u32).load(),
            false => [[T::ZERO; 2]; 2],
        });
        array_of(|tile| widened(fragments[tile]))
    }

    /// Its part of I − A·X, from its part of `x`.
    ///
    /// # Safety
    /// The whole block must reach this same call, with a barrier since its last product.
    pub unsafe fn residual(
        self,
        negated_a: PackedTile<T>,
        x: Fragments<f64, ACROSS>,
    ) -> Fragments<f64, ACROSS> {
        let first = self.load_ahead(negated_a, 0, T::ZERO);
        self.share(x);
        let mut identity = [[[0.0; 2]; 2]; ACROSS];
        for half in 0..2 {
            let row = self.row * TILE_ROWS + lane_index() / 4 * 2 + half as u32;
            let column = self.left * TILE_COLUMNS + lane_index() % 4 * 2 + half as u32;
            let is_own = row < self.packing.n.min((self.left + self.tiles) * TILE_COLUMNS);
            let to_diagonal = opaque(if is_own { row.wrapping_sub(column) } else { u32::MAX });
            for tile in 0..ACROSS {
                identity[tile][half][half] = f64::from(to_diagonal == tile as u32 * TILE_COLUMNS);
            }
        }
        self.multiply(negated_a, first, identity)
    }

    /// Its part of X·R, from its part of the `residual`.
    ///
    /// # Safety
    /// The whole block must reach this same call.
    pub unsafe fn correction(
        self,
        x: PackedTile<T>,
        residual: Fragments<f64, ACROSS>,
    ) -> Fragments<f64, ACROSS> {
        let first = self.load_ahead(x, 0, T::ZERO);
        sync_block();
        self.share(residual);
        self.multiply(x, first, [[[0.0; 2]; 2]; ACROSS])
    }

    /// Sets its part of the `next` X to that of `x` and a `correction`.
    ///
    /// # Safety
    /// No other warp may be using that part.
    pub unsafe fn add(
        self,
        x: PackedTile<T>,
        correction: Fragments<f64, ACROSS>,
        next: PackedTile<T>,
    ) {
        // All loads come before the first store, and none under a branch, so that they wait together.
        let sums: Fragments<T, ACROSS> = array_of(|tile| {
            let old = widened(x.right(self.left + (tile as u32).min(self.tiles - 1)).load());
            array_of(|column| {
                array_of(|row| T::nearest(old[column][row] + correction[tile][column][row]))
            })
        });
        for tile in 0..ACROSS {
            if (tile as u32) < self.tiles {
                next.right(self.left).right(tile as u32).store(sums[tile]);
            }
        }
    }

    /// A `pair` of rows in a `column` of the first tile of the B operand, which has eight rows for each `k`. The
    /// swizzle spreads the lanes over the banks, both as they write and as they read.
    fn shared(k: u32, column: u32, pair: u32) -> Shared<Pair<f64>> {
        let start = Shared::<u8>::START.offset(STRIP_START_BYTES).cast();
        start.offset(k * ACROSS as u32 * WARP_SIZE + ((4 * column + pair) ^ (column & 6)))
    }

    /// Makes the warps' `fragments` the B operand.
    ///
    /// # Safety
    /// The whole block must reach this same call, with a barrier since its last product.
    unsafe fn share(self, fragments: Fragments<f64, ACROSS>) {
        let (g, t) = (opaque(lane_index()) / 4, lane_index() % 4);
        for column in 0..2 {
            let place = Self::shared(2 * self.row + g / 4, 2 * t + column as u32, g % 4);
            for tile in 0..ACROSS {
                place
                    .offset(tile as u32 * WARP_SIZE)
                    .store(Pair::from_fn(|row| fragments[tile][column][row]));
            }
        }
        sync_block();
    }

    /// The tiles of a `matrix` from the `first` on. The last stands in for any after it.
    ///
    /// ptxas gives all loads one scoreboard. A false dependency on an `earlier` load puts the wait for that before these are issued.
    ///
    /// # Safety
    /// Every lane must reach this same call.
    unsafe fn load_ahead(
        self,
        matrix: PackedTile<T>,
        first: u32,
        earlier: T,
    ) -> Fragments<T, AHEAD> {
        let Packing { n, across, .. } = self.packing;
        let first = opaque(first | (earlier.leading_word() as u32 & hidden_zero(n) as u32));
        let fragments = array_of(|tile| matrix.right((first + tile as u32).min(across - 1)).load());
        // This keeps the loads from sinking to their use.
        sync_warp();
        fragments
    }

    /// Adds the product of a `matrix`, whose `first` tiles are on their way, and the B operand to a diagonal `start`.
    ///
    /// # Safety
    /// Every lane must reach this same call, with the operand settled.
    unsafe fn multiply(
        self,
        matrix: PackedTile<T>,
        first: Fragments<T, AHEAD>,
        start: Fragments<f64, ACROSS>,
    ) -> Fragments<f64, ACROSS> {
        let (mut sums, across, round) = (start, self.packing.across, AHEAD as u32);
        let own = Self::shared(0, lane_index() / 4, lane_index() % 4).in_register();
        let mut sweep = |tiles: usize| {
            let mut take = |k: u32, fragments: Fragments<T, AHEAD>| {
                let own = own.offset(k * ACROSS as u32 * WARP_SIZE);
                for turn in 0..AHEAD {
                    if turn > 0 && k + turn as u32 >= across {
                        break;
                    }
                    let a = widened(fragments[turn]);
                    let b: [Pair<f64>; ACROSS] = array_of(|tile| {
                        own.offset((turn * ACROSS + tile.min(tiles - 1)) as u32 * WARP_SIZE).load()
                    });
                    for tile in 0..ACROSS {
                        if tile < tiles {
                            F64Sm90::multiply_add_twice(
                                a,
                                [b[tile][0], b[tile][1]],
                                &mut sums[tile],
                            );
                        }
                    }
                }
            };
            // Two sets of registers take turns, since a copy from one to the other would cost as much as the loads.
            let (mut even, mut k) = (first, 0);
            loop {
                let odd = self.load_ahead(matrix, k + round, even[0][0][0]);
                take(k, even);
                if k + round >= across {
                    break;
                }
                even = self.load_ahead(matrix, k + 2 * round, odd[0][0][0]);
                take(k + round, odd);
                k = opaque(k + 2 * round);
                if k >= across {
                    break;
                }
            }
        };
        // Each width gets a loop of its own, with no test in it.
        if self.tiles == ACROSS as u32 {
            sweep(ACROSS)
        } else {
            sweep(ACROSS - 1)
        }
        // Accumulators go row by row.
        array_of(|tile| array_of(|column| array_of(|row| sums[tile][row][column])))
    }
}

fn widened<T: Real>(fragment: Fragment<T>) -> Fragment<f64> {
    array_of(|column| array_of(|row| fragment[column][row].into()))
}
