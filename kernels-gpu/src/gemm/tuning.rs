//! The blockings.
//!
//! A rate is `ferrokern-bench --variant NAME gemm/TYPE/4096x4096x4096/nt` on an H100, as multiply-adds
//! per multiprocessor per cycle of 1.98 GHz. Those of the integer and packed ones, and of skinny ones
//! but for f64, are estimates. That of `F32Skinny` is the most that it reached on drawn products with up to 16 rows.

use core::marker::PhantomData;

use super::{Blocking, InRegisters};
use crate::arch::{F64Sm80, F64Sm90, Mma};
use crate::warp::{FmaTile, MmaTile, WidenedTile};

macro_rules! blockings {
    ($($(#[$doc:meta])* $name:ident = $tile:ty, warps $warps:expr, $(slices $slices:expr,)? depth $depth:expr, stages $stages:expr,
        blocks $blocks:expr, rate $rate:expr;)*) => {$(
        $(#[$doc])*
        pub struct $name;

        impl Blocking for $name {
            type Tile = $tile;
            const WARPS: (u32, u32) = $warps;
            $(const K_SLICES: u32 = $slices;)?
            const DEPTH: u32 = $depth;
            const STAGES: u32 = $stages;
            const BLOCKS_PER_SM: u32 = $blocks;
            const RATE: u32 = $rate;
        }
    )*};
}

blockings! {
    /// 128 × 128. The accumulators take half of the register file.
    F64Large = MmaTile<F64Sm90, 4, 4>, warps (2, 4), depth 16, stages 4, blocks 1, rate 108;
    /// 64 × 64.
    F64Small = MmaTile<F64Sm90, 2, 4>, warps (2, 2), depth 16, stages 3, blocks 3, rate 102;
    /// 32 × 128, for an extent that would leave much of a taller tile empty.
    F64Low = MmaTile<F64Sm90, 2, 4>, warps (1, 4), depth 16, stages 4, blocks 2, rate 96;
    /// 32 × 32, for products that are too small to fill the card with any other.
    F64SlicedK = MmaTile<F64Sm90, 2, 4>, warps (1, 1), slices 4, depth 32, stages 5, blocks 1, rate 62;
    /// 64 × 64, for cards without the `m16` instruction.
    F64Portable = MmaTile<F64Sm80, 2, 4>, warps (2, 2), depth 16, stages 3, blocks 3, rate 62;
    /// 64 × 64.
    F32Widened = WidenedTile<2, 4>, warps (2, 2), depth 32, stages 3, blocks 3, rate 102;
    /// 32 × 32, for products that are too small to fill the card with any other.
    F32SlicedK = WidenedTile<2, 4>, warps (1, 1), slices 4, depth 64, stages 4, blocks 2, rate 62;
    /// 16 × 128, for few rows.
    F32Skinny = FmaTile<f32, 1, 1>, warps (1, 4), depth 32, stages 3, blocks 4, rate 42;
    /// 128 × 128, with 8 × 8 accumulators in a thread.
    F32Large = FmaTile<f32, 2, 2>, warps (4, 2), depth 16, stages 3, blocks 2, rate 89;
    /// 64 × 64, with 8 × 4 accumulators in a thread.
    F32Small = FmaTile<f32, 2, 1>, warps (2, 2), depth 16, stages 3, blocks 4, rate 78;
    /// 64 × 64. Integer multiply-adds run at half the rate of f32.
    I32Small = FmaTile<i32, 2, 1>, warps (2, 2), depth 16, stages 3, blocks 4, rate 40;
    /// 64 × 64. A multiply-add takes four of 32 bits.
    I64Small = FmaTile<i64, 4, 2>, warps (2, 2), depth 8, stages 3, blocks 3, rate 10;
}

/// A square of 32·`SIZE`, for 16-bit floats and for bytes. With twice the accumulators in a thread, the driver
/// would take seconds to compile it.
pub struct Packed<M, const SIZE: usize>(PhantomData<M>);

impl<M: Mma, const SIZE: usize> Blocking for Packed<M, SIZE> {
    type Tile = MmaTile<M, SIZE, 4>;
    const WARPS: (u32, u32) = (2, SIZE as u32);
    const DEPTH: u32 = 64 / size_of::<M::A>() as u32;
    const STAGES: u32 = 4;
    const BLOCKS_PER_SM: u32 = 8 / SIZE as u32;
    const RATE: u32 = 290 * SIZE as u32 / size_of::<M::A>() as u32;
}

/// 16 × 64 on the tensor cores, for few rows or few tiles. It is deep, to keep memory busy.
pub struct Skinny<M>(PhantomData<M>);

impl<M: Mma> Blocking for Skinny<M> {
    type Tile = MmaTile<M, 1, 2>;
    const WARPS: (u32, u32) = (1, 4);
    const DEPTH: u32 = 256 / size_of::<M::A>() as u32;
    const STAGES: u32 = 5;
    const BLOCKS_PER_SM: u32 = 2;
    const RATE: u32 = 408 / size_of::<M::A>() as u32;
}

/// Eight warps, `DOWN` above each other, of 16·`ROWS` × 8·`COLUMNS` each, with one stage of `DEPTH`.
pub struct OneStage<M, const DOWN: u32, const ROWS: usize, const COLUMNS: usize, const DEPTH: u32>(
    PhantomData<M>,
);

impl<M: Mma, const DOWN: u32, const ROWS: usize, const COLUMNS: usize, const DEPTH: u32> Blocking
    for OneStage<M, DOWN, ROWS, COLUMNS, DEPTH>
{
    type Tile = MmaTile<M, ROWS, COLUMNS>;
    const WARPS: (u32, u32) = (DOWN, 8 / DOWN);
    const DEPTH: u32 = DEPTH;
    const STAGES: u32 = 1;
    const BLOCKS_PER_SM: u32 = 3;
    const RATE: u32 = 800;
}

/// 128 × 128 by TMA.
pub type F64Consumer<L> = InRegisters<MmaTile<F64Sm90, 4, 4>, L, 2, 32, 112>;

/// 256 × 128 by TMA, with 16 × 8 accumulators in a thread.
pub type F32Consumer<L> = InRegisters<FmaTile<f32, 4, 2>, L, 4, 32, 105>;

/// 128 × 128 by TMA.
pub type WidenedConsumer<L> = InRegisters<WidenedTile<4, 4>, L, 2, 32, 112>;
