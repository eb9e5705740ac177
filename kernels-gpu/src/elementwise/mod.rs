//! out = f(a, b) for each element, where a and b are arrays or scalars.
//!
//! A thread takes as many elements as fill a vector of the narrower type. Where the rows of all arrays
//! allow it, they are neighbours and move as vectors. Else they are a warp apart, so that a warp's
//! accesses are still side by side. Either way only the first has to be located, unless a row ends
//! among them.

pub mod functions;
mod tiles;

use core::marker::PhantomData;

use cust_derive::DeviceCopyCore as DeviceCopy;

use functions::Function;
pub use functions::MapOp;
pub use tiles::{CopyTiles, CopyTilesParams, TILE_EDGE, TILE_SHARED_BYTES};

use crate::arch::{Global, WARP_SIZE, lane_index, warp_index};
use crate::index::{Axes, array_of};
use crate::kernel::{Kernel, Params};
use crate::scalar::{Dtype, Raw, Run, Scalar, VECTOR_BYTES, Vector};

const THREADS: u32 = 256;

/// One side of an operation.
#[derive(Clone, Copy, Debug, Default, DeviceCopy)]
#[repr(C)]
pub struct Input {
    /// The first element of an array, or zero for a scalar.
    pub address: u64,
    /// The scalar.
    pub value: Raw,
}

/// Launch with a thread for each [`MapSpec::per_thread`] elements, in full blocks. An input may be the
/// output itself, but may not overlap it in any other way.
#[derive(Clone, Copy, Debug, DeviceCopy)]
#[repr(C)]
pub struct MapParams {
    /// The first element of the output.
    pub output: u64,
    /// a and b.
    pub inputs: [Input; 2],
    /// Scalars for the function.
    pub coefficients: [Raw; 2],
    /// Elements in the output.
    pub len: u64,
    /// Whether a thread's elements start on a vector in each array, and are neighbours there. In an
    /// input they may also be all the same.
    pub by_vectors: bool,
    /// The strides of a, of b and of the output.
    pub axes: Axes<3>,
}

/// What tells the elementwise kernels apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MapSpec {
    /// The types of the inputs and of the output.
    pub dtypes: [Dtype; 2],
    /// The function.
    pub op: MapOp,
}

impl MapSpec {
    /// Elements that a thread takes.
    pub const fn per_thread(&self) -> usize {
        let [input, output] = [self.dtypes[0].size(), self.dtypes[1].size()];
        VECTOR_BYTES / if input < output { input } else { output }
    }
}

impl Params for MapParams {
    type Spec = MapSpec;
}

/// `F` at each index.
pub struct Map<T, F>(PhantomData<(T, F)>);

impl<T: Scalar, F: Function<T>> Kernel for Map<T, F> {
    type Params = MapParams;
    const SPEC: MapSpec = MapSpec { dtypes: [T::DTYPE, F::Output::DTYPE], op: F::OP };
    const THREADS: u32 = THREADS;
    const BLOCKS_PER_SM: u32 = 8;

    unsafe fn run(params: &MapParams, block: u64) {
        let len = Self::LEN as u32;
        let (place, step) =
            if params.by_vectors { (lane_index() * len, 1) } else { (lane_index(), WARP_SIZE) };
        let first =
            block * u64::from(THREADS * len) + u64::from(warp_index() * WARP_SIZE * len + place);
        if first >= params.len {
            return;
        }
        let row = params.axes.extents[0];
        if row.div_rem(first).1 + u64::from((len - 1) * step) >= row.get() {
            let mut index = first;
            while index < params.len.min(first + u64::from(len * step)) {
                Self::map_elements(params, params.axes.offsets(index), 1);
                index += u64::from(step);
            }
        } else if params.by_vectors {
            Self::map_vectors(params, params.axes.offsets(first));
        } else {
            Self::map_elements(params, params.axes.offsets(first), Self::LEN);
        }
    }
}

impl<T: Scalar, F: Function<T>> Map<T, F> {
    const LEN: usize = Self::SPEC.per_thread();

    /// # Safety
    /// The launch must be by vectors, and this thread's must lie at `offsets`.
    unsafe fn map_vectors(params: &MapParams, offsets: [i64; 3]) {
        // Room for the vectors of the widest type that match one of the narrowest.
        let mut vectors = [[Vector::<T>::zero(); 2]; 4];
        for index in 0..Self::LEN / T::LANES * F::INPUTS {
            let (vector, side) = (index / F::INPUTS, index % F::INPUTS);
            let first = Global::<T>::new(params.inputs[side].address).offset(offsets[side]);
            vectors[vector][side] = match params.inputs[side] {
                Input { address: 0, value } => T::from_raw(value).splat(),
                _ if params.axes.strides[0][side] == 0 => first.load().splat(),
                _ => first.cast().offset(vector as i64).load(),
            };
        }
        let output = Global::<F::Output>::new(params.output).offset(offsets[2]).cast();
        for vector in 0..Self::LEN / F::Output::LANES {
            output.offset(vector as i64).store(Vector::from_fn(|lane| {
                let place = vector * F::Output::LANES + lane;
                Self::apply(
                    params,
                    array_of(|side| vectors[place / T::LANES][side][place % T::LANES]),
                )
            }));
        }
    }

    /// Maps `count` elements that are a warp apart. All are read before any is written, so that the
    /// loads overlap.
    ///
    /// # Safety
    /// They must lie in one row, from `offsets` on.
    unsafe fn map_elements(params: &MapParams, offsets: [i64; 3], count: usize) {
        let offset = |array: usize, place: usize| {
            offsets[array] + place as i64 * i64::from(WARP_SIZE) * params.axes.strides[0][array]
        };
        let mut elements = [[T::ZERO; 2]; VECTOR_BYTES];
        for side in 0..F::INPUTS {
            let Input { address, value } = params.inputs[side];
            (0..count).for_each(|place| elements[place][side] = T::from_raw(value));
            if address != 0 {
                for place in 0..count {
                    elements[place][side] = Global::new(address).offset(offset(side, place)).load();
                }
            }
        }
        for place in 0..count {
            Global::new(params.output)
                .offset(offset(2, place))
                .store(Self::apply(params, elements[place]));
        }
    }

    fn apply(params: &MapParams, elements: [T; 2]) -> F::Output {
        F::apply(elements, array_of(|side| T::from_raw(params.coefficients[side])))
    }
}
