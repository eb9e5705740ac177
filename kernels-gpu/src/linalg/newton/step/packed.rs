//! Matrices in the order in which the tensor cores take them.
//!
//! A matrix is padded with zeros and cut into tiles of 16 × 8, which follow each other row by row. Lane 4g + t of a warp
//! has a [`Fragment`] of each: rows 2g and 2g + 1 of columns 2t and 2t + 1. That serves both as the A operand of `m16n8k8`
//! and as its accumulators. So a warp moves a tile as whole vectors at fixed offsets, with no test of its bounds.

use cust_derive::DeviceCopyCore as DeviceCopy;

use crate::arch::{Global, WARP_SIZE, lane_index};
use crate::scalar::{Real, Run, Vector};

pub(super) const TILE_ROWS: u32 = 16;
pub(super) const TILE_COLUMNS: u32 = 8;
pub(super) const TILE_LEN: u32 = TILE_ROWS * TILE_COLUMNS;

/// A lane's elements of a tile, column by column.
pub(super) type Fragment<T> = [[T; 2]; 2];

/// The tiles of a matrix.
#[derive(Clone, Copy, Debug, DeviceCopy)]
#[repr(C)]
pub struct Packing {
    /// Its order.
    pub n: u32,
    /// Rows of tiles.
    pub down: u32,
    /// Tiles in such a row.
    pub across: u32,
}

impl Packing {
    /// Those for order `n`.
    pub const fn new(n: u32) -> Self {
        Self { n, down: n.div_ceil(TILE_ROWS), across: n.div_ceil(TILE_COLUMNS) }
    }

    /// How many there are.
    pub const fn tiles(self) -> u64 {
        self.down as u64 * self.across as u64
    }

    /// The elements that they hold.
    pub const fn elements(self) -> u64 {
        self.tiles() * TILE_LEN as u64
    }
}

/// The packed batches of an iteration.
#[derive(Clone, Copy, Debug, DeviceCopy)]
#[repr(C)]
pub struct PackedBatches {
    /// The tiles of a member.
    pub packing: Packing,
    /// Members in a batch.
    pub members: u32,
    /// −A.
    pub negated_a: u64,
    /// X after an even and after an odd number of steps.
    pub iterates: [u64; 2],
    /// Room for one counter more than there are members, [`Self::COUNTER_BYTES`] apart.
    pub counters: u64,
}

impl PackedBatches {
    /// Each counter has a sector to itself, since L2 takes the atomics on one in turn.
    pub const COUNTER_BYTES: usize = 32;

    /// X after this many `steps`.
    pub(super) fn x(&self, steps: u32) -> u64 {
        if steps.is_multiple_of(2) { self.iterates[0] } else { self.iterates[1] }
    }

    /// The first tile in a `row` of a `member` of the batch at this `address`.
    pub(super) fn tile<T: Real>(&self, address: u64, member: u32, row: u32) -> PackedTile<T> {
        let Packing { down, across, .. } = self.packing;
        let before = (i64::from(member) * i64::from(down) + i64::from(row)) * i64::from(across);
        PackedTile(Global::new(address).offset(before * i64::from(TILE_LEN)))
    }

    /// Counts the tasks that have been handed out.
    pub(super) fn tickets(&self) -> Global<u32> {
        Global::new(self.counters)
    }

    /// Counts those of a `member` that have ended.
    pub(super) fn finished(&self, member: u32) -> Global<u32> {
        self.tickets().cast::<[u8; Self::COUNTER_BYTES]>().offset(1 + i64::from(member)).cast()
    }
}

/// A tile in global memory.
#[derive(Clone, Copy)]
pub(super) struct PackedTile<T>(Global<T>);

impl<T: Real> PackedTile<T> {
    /// The vectors of a fragment.
    const VECTORS: usize = size_of::<Fragment<T>>() / size_of::<Vector<T>>();

    /// The one that lies this many `tiles` to the right.
    pub fn right(self, tiles: u32) -> Self {
        Self(self.0.offset(i64::from(tiles) * i64::from(TILE_LEN)))
    }

    /// # Safety
    /// The tile must exist.
    pub unsafe fn load(self) -> Fragment<T> {
        let mut fragment = [[T::ZERO; 2]; 2];
        for part in 0..Self::VECTORS {
            let vector = self.vector(part).load();
            for lane in 0..T::LANES {
                let index = part * T::LANES + lane;
                fragment[index / 2][index % 2] = vector[lane];
            }
        }
        fragment
    }

    /// # Safety
    /// The tile must exist, and no other warp may be using it.
    pub unsafe fn store(self, fragment: Fragment<T>) {
        for part in 0..Self::VECTORS {
            let entry = |index: usize| fragment[index / 2][index % 2];
            self.vector(part).store(Vector::from_fn(|lane| entry(part * T::LANES + lane)));
        }
    }

    fn vector(self, part: usize) -> Global<Vector<T>> {
        self.0.cast().offset(lane_index().into()).offset(part as i64 * i64::from(WARP_SIZE))
    }
}
