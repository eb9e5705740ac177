//! How the warps of a block share a tile of C, of a size that is known when it compiles.

use core::marker::PhantomData;

use super::epilogue::Column;
use super::job::Job;
use crate::arch::{Shared, WARP_SIZE, sync_block, thread_index, warp_index};
use crate::index::array_of;
use crate::scalar::Number;
use crate::warp::{Accumulator, Tile};

/// How a block divides its work.
pub trait Blocking {
    /// What each warp holds.
    type Tile: Tile;
    /// Warps down and across.
    const WARPS: (u32, u32);
    /// K slices, each of that many warps.
    const K_SLICES: u32 = 1;
    /// How far a stage goes along k.
    const DEPTH: u32;
    /// Stages in the ring.
    const STAGES: u32;
    /// See [`Kernel::BLOCKS_PER_SM`](crate::kernel::Kernel::BLOCKS_PER_SM).
    const BLOCKS_PER_SM: u32;
    /// See [`GemmSpec::rate`](super::GemmSpec::rate).
    const RATE: u32;
}

pub(super) type Sum<B> = <<B as Blocking>::Tile as Accumulator>::Sum;
pub(super) type A<B> = <<B as Blocking>::Tile as Tile>::A;
pub(super) type Bt<B> = <<B as Blocking>::Tile as Tile>::B;

/// The warps of a block with blocking `B`.
pub(super) struct Warps<B>(PhantomData<B>);

impl<B: Blocking> Warps<B> {
    /// The m and n of their tile.
    pub const TILE: [u32; 2] = [B::WARPS.0 * B::Tile::ROWS, B::WARPS.1 * B::Tile::COLUMNS];
    pub const THREADS: u32 = B::K_SLICES * Self::SLICE_THREADS;
    /// The sums that each thread takes [through shared memory](Self::update_through_shared).
    pub const ROWS_OF_THREAD: usize = (Self::TILE[0] * Self::TILE[1] / Self::THREADS) as usize;
    /// The shared memory for that.
    pub const SUM_BYTES: u32 =
        B::K_SLICES * Self::TILE[0] * Self::SUM_PITCH * size_of::<Sum<B>>() as u32;

    const SLICE_THREADS: u32 = B::WARPS.0 * B::WARPS.1 * WARP_SIZE;
    /// A row of a slice's accumulators. The padding keeps the runs of neighbouring rows in different banks.
    const SUM_PITCH: u32 = Self::TILE[1] + 8;

    /// This warp's K slice.
    pub fn slice() -> u32 {
        if B::K_SLICES == 1 { 0 } else { thread_index() / Self::SLICE_THREADS }
    }

    /// Where this warp's accumulators start in the tile.
    pub fn corner() -> (u32, u32) {
        let warp = warp_index() - Self::slice() * B::WARPS.0 * B::WARPS.1;
        (warp / B::WARPS.1 * B::Tile::ROWS, warp % B::WARPS.1 * B::Tile::COLUMNS)
    }

    /// Adds up the slices in their order, and has every thread take `ROWS` of a column to C. So a warp
    /// writes along one row at a time.
    ///
    /// # Safety
    /// Every thread of the block must reach this same call, once no copy is in flight. `ROWS` must be
    /// [`Self::ROWS_OF_THREAD`], and the block must have [`Self::SUM_BYTES`].
    pub unsafe fn update_through_shared<const ROWS: usize>(job: &Job, mut accumulators: B::Tile) {
        let place = |slice: u32, row: u32, column: u32| {
            Shared::<Sum<B>>::START.offset((slice * Self::TILE[0] + row) * Self::SUM_PITCH + column)
        };
        let (warp_row, warp_column) = Self::corner();
        sync_block();
        accumulators.for_each_run(|row, column, run| {
            place(Self::slice(), warp_row + row, warp_column + column).cast().store(*run);
        });
        sync_block();

        let (band, column) = (thread_index() / Self::TILE[1], thread_index() % Self::TILE[1]);
        let row = band * ROWS as u32;
        let totals: [_; ROWS] = array_of(|down| {
            let term = |slice| place(slice, row + down as u32, column).load();
            (1..B::K_SLICES).fold(term(0), |total, slice| total.plus(term(slice)))
        });
        job.update::<A<B>, _>(Column(totals), (row, column));
    }
}
