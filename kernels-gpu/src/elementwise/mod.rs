//! out = a ∘ b for each element, where a and b are arrays or scalars.
//!
//! A block takes one chunk of the flat index space. Where
//! the arrays are dense and aligned it moves vectors; elsewhere it locates each element by itself.

mod tiles;

use core::marker::PhantomData;

use cust_derive::DeviceCopyCore as DeviceCopy;

pub use tiles::{CopyTiles, CopyTilesParams, TILE_EDGE, TILE_SHARED_BYTES};

use crate::arch::{Global, thread_index};
use crate::index::Axes;
use crate::kernel::{Kernel, Params};
use crate::operator::{Operator, OperatorName};
use crate::scalar::{Dtype, Scalar, VECTOR_BYTES, Vector};

const THREADS: u32 = 256;

/// Bytes of output that one block writes.
pub const CHUNK_BYTES: usize = THREADS as usize * VECTOR_BYTES;

/// One side of an operation.
#[derive(Clone, Copy, Debug, DeviceCopy)]
#[repr(C)]
pub struct Operand {
    /// The first element of an array, or zero for a scalar.
    pub address: u64,
    /// The scalar.
    pub value: u64,
}

impl Operand {
    /// The element or vector at `offset`, or `spread` of the scalar.
    ///
    /// # Safety
    /// An array must have an aligned `V` at `offset`.
    unsafe fn read<T: Scalar, V: Copy>(&self, offset: i64, spread: impl Fn(T) -> V) -> V {
        match self.address {
            0 => spread(T::from_raw(self.value)),
            address => Global::<T>::new(address).offset(offset).cast().load(),
        }
    }
}

/// Launch with a full block for each [`CHUNK_BYTES`] of output. An input may be the output itself,
/// but may not overlap it in any other way.
#[derive(Clone, Copy, Debug, DeviceCopy)]
#[repr(C)]
pub struct MapParams {
    /// The first element of the output.
    pub output: u64,
    /// a and b.
    pub inputs: [Operand; 2],
    /// Elements in the output.
    pub len: u64,
    /// The strides of the output, of a and of b.
    pub axes: Axes<3>,
    /// Whether each array is one run of elements that starts on a vector.
    pub dense: bool,
}

impl Params for MapParams {
    type Spec = (OperatorName, Dtype);
}

/// `Op` on each pair of elements.
pub struct Map<T, Op>(PhantomData<(T, Op)>);

impl<T: Scalar, Op: Operator<T>> Kernel for Map<T, Op> {
    type Params = MapParams;
    const SPEC: (OperatorName, Dtype) = (Op::NAME, T::DTYPE);
    const THREADS: u32 = THREADS;
    // Division alone needs more than the 32 registers that fill a multiprocessor.
    const BLOCKS_PER_SM: u32 = if matches!(Op::NAME, OperatorName::Div) { 6 } else { 8 };

    unsafe fn run(params: &MapParams, block: u64) {
        let chunk = (CHUNK_BYTES / size_of::<T>()) as u64;
        let (start, output) = (block * chunk, Global::<T>::new(params.output));
        let [a, b] = &params.inputs;

        if params.dense && start + chunk <= params.len {
            let first = (start + u64::from(thread_index()) * T::LANES as u64) as i64;
            let (mut values, others) = (a.read(first, T::splat), b.read(first, T::splat));
            for lane in 0..T::LANES {
                values[lane] = Op::apply(values[lane], others[lane]);
            }
            output.offset(first).cast::<Vector<T>>().store(values);
            return;
        }

        let mut index = start + u64::from(thread_index());
        while index < params.len.min(start + chunk) {
            let [at_output, at_a, at_b] = params.axes.offsets(index);
            let value = Op::apply(a.read(at_a, |a: T| a), b.read(at_b, |b: T| b));
            output.offset(at_output).store(value);
            index += u64::from(THREADS);
        }
    }
}
