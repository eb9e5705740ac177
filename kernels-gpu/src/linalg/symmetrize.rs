//! Mirrors the lower triangle of each matrix, and may first add to it: C ← C + β·D + γ·I.
//!
//! A block takes one tile on or below the diagonal. If rows are whole vectors, each thread turns squares of a few vectors
//! in its registers. Otherwise the tile is turned in shared memory.

use core::marker::PhantomData;

use cust_derive::DeviceCopyCore as DeviceCopy;

use super::Batches;
use crate::arch::{
    Shared, Target, fence_device, grid_dependency_wait, opaque, sync_block, thread_index,
};
use crate::index::{LowerTiles, WideDivisor, array_of};
use crate::kernel::{Kernel, Params};
use crate::matrix::Matrix;
use crate::scalar::{Dtype, Number, Raw, Run, Scalar, Vector, Widen};

const SIDE: u32 = SymmetrizeParams::SIDE;

/// Elements that a thread has in flight, if it moves them one by one.
const BURST: usize = 8;

/// The most elements in a vector.
const MOST_LANES: usize = 8;

/// Launch with a full block for each tile of the triangle of each member, and [`Self::shared_bytes`].
#[derive(Clone, Copy, Debug, DeviceCopy)]
#[repr(C)]
pub struct SymmetrizeParams {
    /// C and D.
    pub matrices: Batches<2>,
    /// The tiles.
    pub triangle: LowerTiles,
    /// The tiles down and across it once it is folded.
    pub folded: [WideDivisor; 2],
    /// Whether anything is added. Otherwise D is not read.
    pub adds: bool,
    /// β and γ, in the type of the sums.
    pub scales: [Raw; 2],
    /// The start and the end of the rows and of the columns that the kernel before may still be writing, which must reach
    /// the triangle. No other tile waits for it.
    pub pending: [[u32; 2]; 2],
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

/// The kernel for matrices of `T`. With `DEPENDENT_LAUNCH` it starts while the product ends.
pub struct Symmetrize<T, const DEPENDENT_LAUNCH: bool>(PhantomData<T>);

impl<T: Widen, const DEPENDENT_LAUNCH: bool> Kernel for Symmetrize<T, DEPENDENT_LAUNCH> {
    type Params = SymmetrizeParams;
    const SPEC: Dtype = T::DTYPE;
    const THREADS: u32 = if T::LANES == MOST_LANES { 64 } else { 256 };
    const BLOCKS_PER_SM: u32 = if T::LANES == MOST_LANES { 8 } else { 3 };
    const TARGET: Target = if DEPENDENT_LAUNCH { Target::Sm90 } else { Target::Sm80 };
    const DEPENDENT_LAUNCH: bool = DEPENDENT_LAUNCH;

    unsafe fn run(params: &SymmetrizeParams, block: u64) {
        let (rest, down) = params.folded[0].div_rem(block);
        let (member, across) = params.folded[1].div_rem(rest);
        let [down, across] = params.triangle.unfold([down as u32, across as u32]);
        let [top, left] = [down * SIDE, across * SIDE];
        let matrices @ [c, d] = params.matrices.member::<T>(member);
        let (n, lanes) = (params.matrices.rows as u32, T::LANES as u32);
        let meets = |first: u32, [start, end]: [u32; 2]| (first < end) & (first + SIDE > start);
        if DEPENDENT_LAUNCH {
            match meets(top, params.pending[0]) & meets(left, params.pending[1]) {
                true => grid_dependency_wait(),
                false => fence_device(),
            }
        }
        if !(n.is_multiple_of(lanes) && c.has_rows_of_vectors() && d.has_rows_of_vectors()) {
            return Self::turn_tile(params, matrices, [top, left]);
        }
        // A warp takes eight squares across and four down, so that it reads and writes whole sectors.
        let squares = SIDE / lanes;
        for turn in 0..squares * squares / Self::THREADS {
            let index = turn * Self::THREADS + thread_index();
            let (down, across) = (index / 8 % squares, index / 8 / squares * 8 + index % 8);
            let (top, left) = (top + down * lanes, left + across * lanes);
            if left <= top && top < n {
                Self::turn_square(params, matrices, [top, left]);
            }
        }
    }
}

impl<T: Widen, const DEPENDENT_LAUNCH: bool> Symmetrize<T, DEPENDENT_LAUNCH> {
    /// An element of C + β·D + γ·I.
    fn sum(params: &SymmetrizeParams, [of_c, of_d]: [T; 2], is_diagonal: bool) -> T {
        let (beta, gamma) =
            (T::Sum::from_raw(params.scales[0]), T::Sum::from_raw(params.scales[1]));
        let sum = of_d.widen().mul_add(beta, of_c.widen());
        T::narrow(if is_diagonal { sum.plus(gamma) } else { sum })
    }

    /// # Safety
    /// The square must exist, on or below the diagonal, and its rows must be vectors.
    unsafe fn turn_square(
        params: &SymmetrizeParams,
        [c, d]: [Matrix<T>; 2],
        [top, left]: [u32; 2],
    ) {
        let vector = |of: Matrix<T>, row: usize| of.at(row as u32, 0u32).cast::<Vector<T>>();
        let load = |of: Matrix<T>| -> [Vector<T>; MOST_LANES] {
            let of = of.skip(top, left);
            array_of(|row| if row < T::LANES { vector(of, row).load() } else { Run::zero() })
        };
        let mut rows = load(c);
        if params.adds {
            let addends = load(d);
            for row in 0..T::LANES {
                rows[row] = Run::from_fn(|lane| {
                    Self::sum(
                        params,
                        [rows[row][lane], addends[row][lane]],
                        lane == row && left == top,
                    )
                });
                if left < top {
                    vector(c.skip(top, left), row).store(rows[row]);
                }
            }
        }
        for row in 0..T::LANES {
            let image = Run::from_fn(|lane| match lane < row && left == top {
                true => rows[row][lane],
                false => rows[lane][row],
            });
            vector(c.skip(left, top), row).store(image);
        }
    }

    /// # Safety
    /// The whole block must reach this same call.
    unsafe fn turn_tile(params: &SymmetrizeParams, [c, d]: [Matrix<T>; 2], [top, left]: [u32; 2]) {
        let (n, pitch) = (params.matrices.rows as u32, Self::THREADS / SIDE);
        let (first, place) = (thread_index() / SIDE, thread_index() % SIDE);
        let staged = |row: u32, column: u32| {
            Shared::<u8>::START.cast::<T>().offset(row * SymmetrizeParams::pitch(T::DTYPE) + column)
        };
        let mut start = first;
        while start < SIDE && top + start < n {
            let line = |at: usize| start + at as u32 * pitch;
            let is_lower = |at| top + line(at) < n && left + place <= top + line(at);
            let element = |of: Matrix<T>, at| of.at(top + line(at), left + place);
            let load = |of| -> [T; BURST] {
                array_of(|at| if is_lower(at) { element(of, at).load() } else { T::ZERO })
            };
            let mut values = load(c);
            if params.adds {
                let addends = load(d);
                for at in 0..BURST {
                    values[at] = Self::sum(
                        params,
                        [values[at], addends[at]],
                        left + place == top + line(at),
                    );
                    if is_lower(at) {
                        element(c, at).store(values[at]);
                    }
                }
            }
            (0..BURST).for_each(|at| staged(line(at), place).store(values[at]));
            start = opaque(line(BURST));
        }
        sync_block();
        let mut line = first;
        while line < SIDE && top + place < n && left + line < top + place {
            c.at(left + line, top + place).store(staged(place, line).load());
            line += pitch;
        }
    }
}
