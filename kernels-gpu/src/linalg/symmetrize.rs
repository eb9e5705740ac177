//! Mirrors the lower triangle of each matrix, and may first add to it: C ← C + β·D + γ·I.
//!
//! A block takes one tile on or below the diagonal, and turns it in shared memory.

use core::marker::PhantomData;

use cust_derive::DeviceCopyCore as DeviceCopy;

use super::Batches;
use crate::arch::{Shared, sync_block, thread_index};
use crate::index::{Triangle, WideDivisor, array_of};
use crate::kernel::{Kernel, Params};
use crate::matrix::Matrix;
use crate::scalar::{Dtype, Number, Raw, Run, Scalar, Single, Vector, Widen};

const SIDE: u32 = SymmetrizeParams::SIDE;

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
    const THREADS: u32 = 256;
    const BLOCKS_PER_SM: u32 = if size_of::<T>() > 4 { 3 } else { 5 };

    unsafe fn run(params: &SymmetrizeParams, block: u64) {
        let (rest, down) = params.folded[0].div_rem(block);
        let (member, across) = params.folded[1].div_rem(rest);
        let (down, across) = params.triangle.unfold((down, across));
        let corner @ [top, left] = [down as u32 * SIDE, across as u32 * SIDE];
        let matrices @ [c, d] = params.matrices.member::<T>(member);
        let is_whole = left < top && top + SIDE <= params.matrices.rows as u32;
        if is_whole && c.has_rows_of_vectors() && d.has_rows_of_vectors() {
            Self::turn::<Vector<T>, 2>(params, matrices, corner);
        } else {
            Self::turn::<Single<T>, 4>(params, matrices, corner);
        }
    }
}

impl<T: Widen> Symmetrize<T> {
    /// Does a tile in runs `R`, with a `BURST` of them in flight.
    ///
    /// # Safety
    /// The whole block must reach this same call. No run may cross the diagonal or the edge.
    unsafe fn turn<R: Run<T>, const BURST: usize>(
        params: &SymmetrizeParams,
        [c, d]: [Matrix<T>; 2],
        [top, left]: [u32; 2],
    ) {
        let (n, runs) = (params.matrices.rows as u32, SIDE / R::LEN as u32);
        let (first, place, pitch) =
            (thread_index() / runs, thread_index() % runs * R::LEN as u32, Self::THREADS / runs);
        let staged = |row: u32, column: u32| {
            Shared::<u8>::START.cast::<T>().offset(row * SymmetrizeParams::pitch(T::DTYPE) + column)
        };
        let (beta, gamma) =
            (T::Sum::from_raw(params.scales[0]), T::Sum::from_raw(params.scales[1]));

        for burst in 0..SIDE / pitch / BURST as u32 {
            let line = |at: usize| first + (burst * BURST as u32 + at as u32) * pitch;
            let is_lower = |at| top + line(at) < n && left + place <= top + line(at);
            let run = |of: Matrix<T>, at| of.at(top + line(at), left + place).cast::<R>();
            let load = |of| -> [R; BURST] {
                array_of(|at| if is_lower(at) { run(of, at).load() } else { R::zero() })
            };
            let mut values = load(c);
            if params.adds {
                let addends = load(d);
                for at in 0..BURST {
                    let shift = if left + place == top + line(at) { gamma } else { T::Sum::ZERO };
                    values[at] = R::from_fn(|lane| {
                        T::narrow(
                            addends[at][lane]
                                .widen()
                                .mul_add(beta, values[at][lane].widen())
                                .plus(shift),
                        )
                    });
                    if is_lower(at) {
                        run(c, at).store(values[at]);
                    }
                }
            }
            for at in 0..BURST {
                for lane in 0..R::LEN {
                    staged(line(at), place + lane as u32).store(values[at][lane]);
                }
            }
        }
        sync_block();
        for turn in 0..SIDE / pitch {
            let line = first + turn * pitch;
            if top + place < n && left + line < top + place {
                let image = R::from_fn(|lane| staged(place + lane as u32, line).load());
                c.at(left + line, top + place).cast().store(image);
            }
        }
    }
}
