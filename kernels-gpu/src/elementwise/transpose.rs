//! A transposing copy of any shape, through a [box](BoxCopy) in shared memory.
//!
//! The input arrives in whole vectors, however short or misaligned its lines are. The output is then
//! written in its own order, with a warp's elements side by side.

use core::marker::PhantomData;

use cust_derive::DeviceCopyCore as DeviceCopy;

use crate::arch::{Global, Shared, commit_copies, sync_block, thread_index, wait_for_copies};
use crate::block::BoxCopy;
use crate::index::{Divisor, Tiles, WideDivisor, array_of};
use crate::kernel::{Kernel, Params};
use crate::scalar::{Dtype, Scalar};

const THREADS: u32 = 256;

/// Elements that a thread moves at once.
const TURNS: u32 = 4;

/// Launch with a full block for each box, and its shared memory. Every triple is about the input's
/// contiguous axis, the output's fastest axis and the matrices.
#[derive(Clone, Copy, Debug, DeviceCopy)]
#[repr(C)]
pub struct TransposeParams {
    /// The first elements of the output and of the input, which do not overlap.
    pub addresses: [u64; 2],
    /// The address past the last element of the input.
    pub input_end: u64,
    /// Their strides. The input has none that is negative, and offsets within a box of the output fit `i32`.
    pub strides: [[i64; 3]; 2],
    /// The extents of both.
    pub extents: [u64; 3],
    /// Those of a box.
    pub tile: [Divisor; 3],
    /// The boxes of a matrix.
    pub tiles: Tiles,
    /// Their layout.
    pub copy: BoxCopy,
}

impl Params for TransposeParams {
    type Spec = Dtype;
}

/// The copy of elements as large as `T`.
pub struct Transpose<T>(PhantomData<T>);

impl<T: Scalar> Kernel for Transpose<T> {
    type Params = TransposeParams;
    const SPEC: Dtype = T::DTYPE;
    const THREADS: u32 = THREADS;
    const BLOCKS_PER_SM: u32 = 6;

    unsafe fn run(params: &TransposeParams, block: u64) {
        let memory = Shared::<u8>::START.in_register();
        let (group, tile) = params.tiles.count.div_rem(block);
        let (down, across) =
            params.tiles.place(tile, |index, count: WideDivisor| count.div_rem(index));
        let place = [down, across, group];
        let corner: [u64; 3] = array_of(|axis| place[axis] * u64::from(params.tile[axis].get()));
        let extents: [u32; 3] = array_of(|axis| {
            (params.extents[axis] - corner[axis]).min(params.tile[axis].get().into()) as u32
        });
        let offset = |side: usize, at: [u64; 3]| {
            (0..3).fold(0, |offset, axis| offset + at[axis] as i64 * params.strides[side][axis])
        };
        let [output, input] =
            array_of(|side| Global::<T>::new(params.addresses[side]).offset(offset(side, corner)));
        params.copy.fetch([params.addresses[1], params.input_end], input, extents, memory);
        commit_copies();
        wait_for_copies(0);
        sync_block();

        let (origin, [line_pitch, matrix_pitch]) =
            (BoxCopy::origin(input, memory), params.copy.pitches);
        let count = ((extents[2] - 1) * params.tile[0].get() + extents[0]) * params.tile[1].get();
        let mut first = thread_index();
        while first < count {
            for index in (0..TURNS).map(|turn| first + turn * THREADS) {
                let (rest, line) = params.tile[1].div_rem(index);
                let (matrix, along) = params.tile[0].div_rem(rest);
                let exists = (index < count) & (along < extents[0]) & (line < extents[1]);
                let from =
                    along * size_of::<T>() as u32 + line * line_pitch + matrix * matrix_pitch;
                let value: T =
                    origin.cast::<u8>().offset(if exists { from } else { 0 }).cast().load();
                let step = |axis: usize, count: u32| {
                    (count as i32).wrapping_mul(params.strides[0][axis] as i32)
                };
                let to = step(0, along).wrapping_add(step(1, line)).wrapping_add(step(2, matrix));
                if exists {
                    output.offset(to.into()).store(value);
                }
            }
            first += TURNS * THREADS;
        }
    }
}
