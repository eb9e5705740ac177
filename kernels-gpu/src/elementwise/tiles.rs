//! A copy between any two layouts, a square tile in each block.
//!
//! Each side is walked along its own shortest stride. Where those differ the tile turns in shared
//! memory, so both sides move whole sectors.

use core::marker::PhantomData;

use cust_derive::DeviceCopyCore as DeviceCopy;

use crate::arch::{Global, Shared, WARP_SIZE, lane_index, sync_block, warp_index};
use crate::index::{Axes, Strides, array_of, div_rem};
use crate::kernel::{Kernel, Params};
use crate::matrix::Matrix;
use crate::scalar::{Dtype, Scalar};

/// Rows and columns in a tile.
pub const TILE_EDGE: u32 = 64;

/// Shared memory for a tile of the widest type.
pub const TILE_SHARED_BYTES: u32 = TILE_EDGE * PITCH * 8;

const PITCH: u32 = TILE_EDGE + 1;
const WARPS: u32 = 8;
const PER_THREAD: usize = (TILE_EDGE * TILE_EDGE / (WARPS * WARP_SIZE)) as usize;

/// Launch with a full block for each tile of each matrix, and [`TILE_SHARED_BYTES`] if it `turns`.
#[derive(Clone, Copy, Debug, DeviceCopy)]
#[repr(C)]
pub struct CopyTilesParams {
    /// The first elements of the output and of the input, which do not overlap.
    pub addresses: [u64; 2],
    /// The strides of their matrices. The output's is shortest along a row.
    pub strides: [Strides; 2],
    /// Rows and columns.
    pub extents: [u64; 2],
    /// Where each matrix starts.
    pub batch: Axes<2>,
    /// Whether the input's stride is shortest along a column.
    pub turns: bool,
}

impl Params for CopyTilesParams {
    type Spec = Dtype;
}

/// The copy of elements as large as `T`.
pub struct CopyTiles<T>(PhantomData<T>);

impl<T: Scalar> Kernel for CopyTiles<T> {
    type Params = CopyTilesParams;
    const SPEC: Dtype = T::DTYPE;
    const THREADS: u32 = WARPS * WARP_SIZE;
    const BLOCKS_PER_SM: u32 = 4;

    unsafe fn run(params: &CopyTilesParams, block: u64) {
        let ([rows, columns], edge) = (params.extents, u64::from(TILE_EDGE));
        let (rest, across) = div_rem(block, columns.div_ceil(edge));
        let (matrix, down) = div_rem(rest, rows.div_ceil(edge));
        let offsets = params.batch.offsets(matrix);
        let [output, input] = array_of(|side| {
            let corner = Global::<T>::new(params.addresses[side]).offset(offsets[side]);
            Matrix { corner, strides: params.strides[side] }.skip(down * edge, across * edge)
        });
        let exists =
            ((rows - down * edge).min(edge) as u32, (columns - across * edge).min(edge) as u32);
        let (input, readable) =
            if params.turns { (input.transposed(), (exists.1, exists.0)) } else { (input, exists) };

        let mut values = [T::ZERO; PER_THREAD];
        for_each_element(input, readable, |turn, place| values[turn] = place.load());
        if params.turns {
            // A narrow element gets a whole bank, as the threads that share one would conflict.
            let at = |line: u32, along: u32| {
                Shared::<u8>::START
                    .offset((line * PITCH + along) * size_of::<T>().max(4) as u32)
                    .cast()
            };
            (0..PER_THREAD).for_each(|turn| at(place(turn).0, place(turn).1).store(values[turn]));
            sync_block();
            values = array_of(|turn| at(place(turn).1, place(turn).0).load());
        }
        for_each_element(output, exists, |turn, place| place.store(values[turn]));
    }
}

/// The line of a thread's element, and its place along it.
fn place(turn: usize) -> (u32, u32) {
    let per_line = TILE_EDGE / WARP_SIZE;
    (
        warp_index() + turn as u32 / per_line * WARPS,
        lane_index() + turn as u32 % per_line * WARP_SIZE,
    )
}

fn for_each_element<T: Scalar>(
    tile: Matrix<T>,
    (lines, len): (u32, u32),
    mut visit: impl FnMut(usize, Global<T>),
) {
    let (own, per_line) = (tile.skip(warp_index(), lane_index()), TILE_EDGE / WARP_SIZE);
    for turn in 0..PER_THREAD {
        if place(turn).0 < lines && place(turn).1 < len {
            visit(turn, own.at(turn as u32 / per_line * WARPS, turn as u32 % per_line * WARP_SIZE));
        }
    }
}
