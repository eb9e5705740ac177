//! out = f(a, b, …) for each element, where the inputs are arrays or scalars.
//!
//! A thread takes as many elements as fill a vector of the narrower type. Where the output allows it,
//! they are neighbours, also across the end of a row. Each input then moves as vectors if it can, and is
//! gathered if not. Else the elements are a warp apart, so that a warp's accesses are still side by side.
//! Either way only the first has to be located.

pub mod functions;
mod tiles;
mod transpose;

use core::marker::PhantomData;

use cust_derive::DeviceCopyCore as DeviceCopy;

pub use functions::{Coefficients, Function, MapOp};
pub use tiles::{CopyTiles, CopyTilesParams, TILE_EDGE, TILE_SHARED_BYTES};
pub use transpose::{Transpose, TransposeParams};

use crate::arch::{Global, WARP_SIZE, lane_index, warp_index};
use crate::index::{Axes, Tiles, WideDivisor, array_of};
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

/// Launch with a thread for each [`MapSpec::per_thread`] elements, or for each tile, in full blocks. An input may be the
/// output itself, but may not overlap it in any other way.
///
/// It has room for `N` inputs, and `ARRAYS` is one more.
#[derive(Clone, Copy, Debug, DeviceCopy)]
#[repr(C)]
pub struct MapParams<const N: usize = 2, const ARRAYS: usize = 3, Scalars = Coefficients> {
    /// The first element of the output.
    pub output: u64,
    /// The inputs.
    pub inputs: [Input; N],
    /// Scalars for the function.
    pub scalars: Scalars,
    /// Elements in the output.
    pub len: u64,
    /// Whether a thread's elements are neighbours in the output, and start on a vector. If they can
    /// cross the end of a row, there are two axes at most.
    pub by_vectors: bool,
    /// For each input of such a launch, whether they are loaded one by one. Else they lie as in the
    /// output, or are all the same.
    pub is_gathered: [bool; N],
    /// Whether the blocks of such a launch take `tiles`, instead of following each other.
    pub is_tiled: bool,
    /// The base-2 logarithms of the rows that a warp and a block take of a tile.
    pub row_levels: [u32; 2],
    /// The tiles, over the fastest axis and all the others. A row has the vectors that start in it.
    pub tiles: Tiles,
    /// The strides of the inputs and of the output.
    pub axes: Axes<ARRAYS>,
}

/// What tells the elementwise kernels apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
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

impl<const N: usize, const ARRAYS: usize, S: Copy + 'static> Params for MapParams<N, ARRAYS, S> {
    type Spec = MapSpec;
}

/// `F` at each index.
pub struct Map<T, F, const N: usize = 2, const ARRAYS: usize = 3, Scalars = Coefficients>(
    PhantomData<(T, F, Scalars)>,
);

impl<T: Scalar, F: Function<T, N, S>, const N: usize, const ARRAYS: usize, S: Copy + 'static> Kernel
    for Map<T, F, N, ARRAYS, S>
{
    type Params = MapParams<N, ARRAYS, S>;
    const SPEC: MapSpec = MapSpec { dtypes: [T::DTYPE, F::Output::DTYPE], op: F::OP };
    const THREADS: u32 = THREADS;
    // Complex numbers get more registers. So does a user's function where it has more to hold, or works in 64 bits.
    const BLOCKS_PER_SM: u32 = if F::Output::DTYPE.is_complex()
        || T::DTYPE.is_complex()
        || (N > 2 && (F::INPUTS > 2 || size_of::<T>() > 4))
    {
        4
    } else {
        8
    };

    unsafe fn run(params: &Self::Params, block: u64) {
        let len = Self::LEN as u32;
        let (place, step) =
            if params.by_vectors { (lane_index() * len, 1) } else { (lane_index(), WARP_SIZE) };
        let row = params.axes.extents[0];
        let mut first =
            block * u64::from(THREADS * len) + u64::from(warp_index() * WARP_SIZE * len + place);
        if params.is_tiled {
            first = Self::place_in_tile(params, block).unwrap_or(params.len);
        }
        if first >= params.len {
            return;
        }
        let in_row = row.get() - row.div_rem(first).1;
        if u64::from((len - 1) * step)
            >= if params.by_vectors { params.len - first } else { in_row }
        {
            let mut index = first;
            while index < params.len.min(first + u64::from(len * step)) {
                Self::map_elements(params, params.axes.offsets(index), 1);
                index += u64::from(step);
            }
        } else if params.by_vectors {
            Self::map_vectors(params, params.axes.offsets(first), in_row);
        } else {
            Self::map_elements(params, params.axes.offsets(first), Self::LEN);
        }
    }
}

impl<T: Scalar, F: Function<T, N, S>, const N: usize, const ARRAYS: usize, S: Copy + 'static>
    Map<T, F, N, ARRAYS, S>
{
    const LEN: usize = Self::SPEC.per_thread();

    /// The index of this thread's first element, if its row reaches that far.
    fn place_in_tile(params: &MapParams<N, ARRAYS, S>, tile: u64) -> Option<u64> {
        let (down, across) =
            params.tiles.place(tile, |index, count: WideDivisor| count.div_rem(index));
        let [of_warp, of_block] = params.row_levels;
        let split = |index: u32, levels: u32| (index & ((1 << levels) - 1), index >> levels);
        let (lane, warp) = (split(lane_index(), of_warp), split(warp_index(), of_block - of_warp));
        let row = down << of_block | u64::from(warp.0 << of_warp | lane.0);
        let vector = across * u64::from(THREADS >> of_block)
            + u64::from(warp.1 * (WARP_SIZE >> of_warp) + lane.1);
        let (row_len, len) = (params.axes.extents[0].get(), Self::LEN as u64);
        let first = ((row * row_len).div_ceil(len) + vector) * len;
        (first < (row + 1) * row_len).then_some(first)
    }

    /// Loads this thread's elements of an input one by one, from `next` on. Its row has `in_row` left.
    ///
    /// # Safety
    /// As for [`Self::map_vectors`].
    unsafe fn gather(
        params: &MapParams<N, ARRAYS, S>,
        side: usize,
        mut next: Global<T>,
        in_row: u64,
    ) -> [Vector<T>; 4] {
        let (row_len, strides) = (params.axes.extents[0].get(), &params.axes.strides);
        let to_next_row = strides[1][side] - (row_len - 1) as i64 * strides[0][side];
        let few = |count: u64| count.min(Self::LEN as u64) as u32;
        let (mut vectors, mut left) = ([Vector::zero(); 4], few(in_row));
        for place in 0..Self::LEN {
            vectors[place / T::LANES][place % T::LANES] = next.load();
            next = next.offset(if left == 1 { to_next_row } else { strides[0][side] });
            left = if left == 1 { few(row_len) } else { left - 1 };
        }
        vectors
    }

    /// # Safety
    /// The launch must be by vectors, and this thread's must lie at `offsets`.
    unsafe fn map_vectors(params: &MapParams<N, ARRAYS, S>, offsets: [i64; ARRAYS], in_row: u64) {
        // Room for the vectors of the widest type that match one of the narrowest.
        let load = |side: usize| {
            let first = Global::<T>::new(params.inputs[side].address).offset(offsets[side]);
            match params.inputs[side] {
                _ if side >= F::INPUTS => [Vector::zero(); 4],
                Input { address: 0, value } => [T::from_raw(value).splat(); 4],
                _ if params.is_gathered[side] => Self::gather(params, side, first, in_row),
                _ if params.axes.strides[0][side] == 0 => [first.load().splat(); 4],
                _ => array_of(|vector| match vector < Self::LEN / T::LANES {
                    true => first.cast().offset(vector as i64).load(),
                    false => Vector::zero(),
                }),
            }
        };
        let vectors: [_; N] = array_of(load);
        let output = Global::<F::Output>::new(params.output).offset(offsets[N]).cast();
        for vector in 0..Self::LEN / F::Output::LANES {
            output.offset(vector as i64).store(Vector::from_fn(|lane| {
                let place = vector * F::Output::LANES + lane;
                let elements = array_of(|side| vectors[side][place / T::LANES][place % T::LANES]);
                F::apply(elements, &params.scalars)
            }));
        }
    }

    /// Maps `count` elements that are a warp apart. All are read before any is written, so that the
    /// loads overlap.
    ///
    /// # Safety
    /// They must lie in one row, from `offsets` on.
    unsafe fn map_elements(params: &MapParams<N, ARRAYS, S>, offsets: [i64; ARRAYS], count: usize) {
        let offset = |array: usize, place: usize| {
            offsets[array] + place as i64 * i64::from(WARP_SIZE) * params.axes.strides[0][array]
        };
        let mut elements = [[T::ZERO; N]; VECTOR_BYTES];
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
                .offset(offset(N, place))
                .store(F::apply(elements[place], &params.scalars));
        }
    }
}
