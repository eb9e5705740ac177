//! Mirrors the lower triangle of each matrix, and may first add to it: C ← C + β·D + γ·I.
//!
//! A block takes one tile on or below the diagonal, and turns it in shared memory.

use core::marker::PhantomData;

use cust_derive::DeviceCopyCore as DeviceCopy;

use super::Batches;
use crate::arch::{Shared, sync_block, thread_index};
use crate::index::{Triangle, WideDivisor, array_of};
use crate::kernel::{Kernel, Params};
use crate::scalar::{Dtype, Number, Raw, Scalar, Widen};

/// Launch with a full block for each tile of the triangle of each member, and [`Self::shared_bytes`].
#[derive(Clone, Copy, Debug, DeviceCopy)]
#[repr(C)]
pub struct SymmetrizeParams {
    /// C and D.
    pub matrices: Batches<2>,
    /// The tiles.
    pub triangle: Triangle,
    /// The tiles down and across it once it is folded.
    pub folded: [WideDivisor; 2],
    /// Whether anything is added. Otherwise D is not read.
    pub adds: bool,
    /// β and γ, in the type of the sums.
    pub scales: [Raw; 2],
}

impl SymmetrizeParams {
    /// The side of a tile.
    pub const SIDE: u32 = 64;

    /// Shared memory for a block.
    pub const fn shared_bytes(dtype: Dtype) -> u32 {
        Self::SIDE * Self::pitch(dtype) * dtype.size() as u32
    }

    /// An odd number of words, so that a column lies in all banks.
    const fn pitch(dtype: Dtype) -> u32 {
        Self::SIDE + if dtype.size() == 2 { 2 } else { 1 }
    }
}

impl Params for SymmetrizeParams {
    type Spec = Dtype;
}

/// The kernel for matrices of `T`.
pub struct Symmetrize<T>(PhantomData<T>);

impl<T: Widen> Kernel for Symmetrize<T> {
    type Params = SymmetrizeParams;
    const SPEC: Dtype = T::DTYPE;
    const THREADS: u32 = 512;
    const BLOCKS_PER_SM: u32 = if size_of::<T>() > 4 { 2 } else { 3 };

    unsafe fn run(params: &SymmetrizeParams, block: u64) {
        const SIDE: u32 = SymmetrizeParams::SIDE;
        const TURNS: usize = 8;
        let (rest, down) = params.folded[0].div_rem(block);
        let (member, across) = params.folded[1].div_rem(rest);
        let (down, across) = params.triangle.unfold((down, across));
        let (top, left, n) =
            (down as u32 * SIDE, across as u32 * SIDE, params.matrices.rows as u32);
        let [c, d] = params.matrices.member::<T>(member);
        let staged = |row: u32, column: u32| {
            Shared::<u8>::START.cast::<T>().offset(row * SymmetrizeParams::pitch(T::DTYPE) + column)
        };
        let (line, place) = (
            |turn| thread_index() / SIDE + turn as u32 * (Self::THREADS / SIDE),
            thread_index() % SIDE,
        );

        let is_lower = |turn| top + line(turn) < n && left + place <= top + line(turn);
        let (own, of_d) = (c.skip(top, left + place), d.skip(top, left + place));
        let mut values: [T; TURNS] =
            array_of(|turn| if is_lower(turn) { own.at(line(turn), 0u32).load() } else { T::ZERO });
        if params.adds {
            let (beta, gamma) =
                (T::Sum::from_raw(params.scales[0]), T::Sum::from_raw(params.scales[1]));
            values = array_of(|turn| {
                let addend =
                    if is_lower(turn) { of_d.at(line(turn), 0u32).load() } else { T::ZERO };
                let shift = if left + place == top + line(turn) { gamma } else { T::Sum::ZERO };
                T::narrow(addend.widen().mul_add(beta, values[turn].widen()).plus(shift))
            });
        }
        for turn in 0..TURNS {
            staged(line(turn), place).store(values[turn]);
            if params.adds && is_lower(turn) {
                own.at(line(turn), 0u32).store(values[turn]);
            }
        }
        sync_block();
        let image = c.skip(left, top + place);
        for turn in 0..TURNS {
            if top + place < n && left + line(turn) < top + place {
                image.at(line(turn), 0u32).store(staged(place, line(turn)).load());
            }
        }
    }
}
