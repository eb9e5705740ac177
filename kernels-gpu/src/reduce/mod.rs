//! Reduces each line of an array to one value, in one launch.
//!
//! The blocks of a line take its chunks in turn. Each thread folds its vectors, each block its
//! threads, and the block that finishes last folds the blocks' results in index order. Which
//! elements meet depends only on their indices, so the bits do not depend on where the line lies.

use core::marker::PhantomData;

use cust_derive::DeviceCopyCore as DeviceCopy;

use crate::arch::{Global, Shared, WARP_SIZE, sync_block, thread_index};
use crate::block;
use crate::index::{Axes, array_of, div_rem};
use crate::kernel::{Kernel, Params};
use crate::operator::{Monoid, Operator, OperatorName};
use crate::scalar::{Dtype, Scalar, VECTOR_BYTES, Vector};

const THREADS: u32 = 256;

/// Vectors that a thread keeps in flight.
const UNROLL: usize = 4;

/// Room for a running total for each lane of a vector.
const MOST_LANES: usize = VECTOR_BYTES;

/// Bytes that a block reads at a time.
pub const CHUNK_BYTES: usize = THREADS as usize * UNROLL * VECTOR_BYTES;

/// A value from each warp, twice over, and a flag.
pub const SHARED_BYTES: u32 = (2 * THREADS / WARP_SIZE + 1) * 8;

/// Launch with `blocks_per_line` full blocks for each line, and [`SHARED_BYTES`].
#[derive(Clone, Copy, Debug, DeviceCopy)]
#[repr(C)]
pub struct ReduceParams {
    /// The first element of the first line.
    pub input: u64,
    /// The first result.
    pub output: u64,
    /// Where each line starts in the input, and where its result goes.
    pub lines: Axes<2>,
    /// Elements in a line.
    pub len: u64,
    /// The stride along a line.
    pub stride: i64,
    /// Blocks that share a line.
    pub blocks_per_line: u64,
    /// If lines are shared: room for a value from each block.
    pub partials: u64,
    /// If lines are shared: a `u32` for each, zero before and after the launch.
    pub arrivals: u64,
}

impl Params for ReduceParams {
    type Spec = (OperatorName, Dtype);
}

/// The reduction of elements of `T` by `Op`, which works in `S`.
pub struct Reduce<T, Op, S = T>(PhantomData<(T, Op, S)>);

impl<T: Scalar, Op: Monoid<S> + Monoid<T>, S: Scalar + From<T>> Kernel for Reduce<T, Op, S> {
    type Params = ReduceParams;
    const SPEC: (OperatorName, Dtype) = (<Op as Operator<S>>::NAME, T::DTYPE);
    const THREADS: u32 = THREADS;
    const BLOCKS_PER_SM: u32 = 4;

    unsafe fn run(params: &ReduceParams, block: u64) {
        let (line, part) = div_rem(block, params.blocks_per_line);
        let [input, output] = params.lines.offsets(line);
        let scratch = Shared::<S>::START;

        let mine = Self::fold_chunks(params, Global::new(params.input).offset(input), part);
        let mut total = block::reduce::<S, Op>(mine, THREADS, scratch);

        if params.blocks_per_line > 1 {
            let partials = Global::<S>::new(params.partials).offset((block - part) as i64);
            let is_last = scratch.offset(2 * THREADS / WARP_SIZE).cast::<u32>();
            if thread_index() == 0 {
                partials.offset(part as i64).store(total);
                let arrivals = Global::new(params.arrivals).offset(line as i64);
                is_last.store(arrivals.arrive_last_of(params.blocks_per_line as u32).into());
            }
            sync_block();
            if is_last.load() == 0 {
                return;
            }
            let mine = (thread_index()..params.blocks_per_line as u32)
                .step_by(THREADS as usize)
                .fold(Op::IDENTITY, |sum, part| {
                    Op::apply(sum, partials.offset(part.into()).load())
                });
            total = block::reduce::<S, Op>(mine, THREADS, scratch.offset(THREADS / WARP_SIZE));
        }
        if thread_index() == 0 {
            Global::new(params.output).offset(output).store(total);
        }
    }
}

impl<T: Scalar, Op: Monoid<S> + Monoid<T>, S: Scalar + From<T>> Reduce<T, Op, S> {
    const CHUNK: u64 = (CHUNK_BYTES / size_of::<T>()) as u64;

    /// This thread's share of the chunks that fall to block `part` of the line.
    ///
    /// # Safety
    /// `line` must have the length and stride that `params` gives.
    unsafe fn fold_chunks(params: &ReduceParams, line: Global<T>, part: u64) -> S {
        let takes_vectors = params.stride == 1 && line.is_aligned_for::<Vector<T>>();
        let first_of = |chunk: u64, vector: usize| {
            chunk + (thread_index() as u64 + THREADS as u64 * vector as u64) * T::LANES as u64
        };
        let mut totals = [Op::IDENTITY; MOST_LANES];
        let mut chunk = part * Self::CHUNK;
        while takes_vectors && chunk + Self::CHUNK <= params.len {
            Self::absorb(&mut totals, |vector| {
                line.offset(first_of(chunk, vector) as i64).cast().load()
            });
            chunk += params.blocks_per_line * Self::CHUNK;
        }
        while chunk < params.len {
            Self::absorb(&mut totals, |vector| {
                let mut values = <Op as Monoid<T>>::IDENTITY.splat();
                for lane in 0..T::LANES {
                    let index = first_of(chunk, vector) + lane as u64;
                    if index < params.len {
                        values[lane] = line.offset(index as i64 * params.stride).load();
                    }
                }
                values
            });
            chunk += params.blocks_per_line * Self::CHUNK;
        }
        (1..T::LANES).fold(totals[0], |total, lane| Op::apply(total, totals[lane]))
    }

    /// Folds a chunk's vectors pairwise, then into `totals`, to keep chains of rounding short.
    fn absorb(totals: &mut [S; MOST_LANES], load: impl Fn(usize) -> Vector<T>) {
        let vectors: [_; UNROLL] = array_of(load);
        for lane in 0..T::LANES {
            let [a, b, c, d] = array_of(|vector| S::from(vectors[vector][lane]));
            let chunk = Op::apply(Op::apply(a, b), Op::apply(c, d));
            totals[lane] = Op::apply(totals[lane], chunk);
        }
    }
}
