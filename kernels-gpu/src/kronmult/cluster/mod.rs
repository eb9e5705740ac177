//! Six factors of up to 8 × 8 in one pass, for vectors that fit only the shared memory of a whole cluster.
//!
//! A vector is seen as a matrix, whose rows and columns are both *cubes* of three axes.
//!
//! ```text
//!                x                                 the blocks' buffers             y
//!  +--------------------------+               +--------+--------+--------+
//!  | a warp takes a row, and  |   stores to   | a warp |        |        |    each block
//!  | applies the last three   | ------------> | takes  |        |        | -> writes its
//!  | factors                  |  other blocks | columns|        |        |    columns
//!  +--------------------------+               +--------+--------+--------+
//! ```
//!
//! A warp applies the first three factors to its two columns, and adds up the items of one output in registers.
//! So memory sees each vector once. The blocks of a cluster start together, so their waits for each other end
//! whatever else runs on the card.

mod cube;

use core::marker::PhantomData;

use cust_derive::DeviceCopyCore as DeviceCopy;

use self::cube::{Factors, Lane, Plane, SIDE};
use super::{Batch, Groups};
use crate::arch::{
    Global, Shared, Target, WARP_SIZE, block_index, block_size, commit_copies, computed_here,
    copy_async_or_zero, lane_index, opaque, sync_block, sync_cluster, sync_cluster_memory,
    thread_index, uniform_warp_index, wait_for_copies,
};
use crate::gemm::Matrices;
use crate::index::{Divisor, array_of};
use crate::kernel::{Kernel, Params};
use crate::scalar::{Dtype, Raw, Real};

/// The columns of a warp.
pub const WARP_COLUMNS: u32 = 2;

/// A buffer has a line for each element of a cube, in the order of the lanes that will hold them. An odd pitch spreads
/// those over the banks.
const PITCH: u32 = WARP_SIZE + 1;

/// Shared memory starts with the copies of two items' factors, which are used in turn.
const COPIES_LEN: u32 = 6 * SIDE * SIDE;

/// A prefetch comes this often along a vector.
const PREFETCH_BYTES: u32 = 64;

/// Launch with a cluster for each split, a warp for every [`WARP_COLUMNS`] of the `width`, and the spec's shared memory.
#[derive(Clone, Copy, Debug, Default, DeviceCopy)]
#[repr(C)]
pub struct ClusterPassParams {
    /// The input.
    pub x: Batch,
    /// The output, which becomes α·(the sum of its items' results) + β·y.
    pub y: Batch,
    /// α.
    pub alpha: Raw,
    /// β. If it is zero, y is not read.
    pub beta: Raw,
    /// Which items, into which outputs. A cluster takes a range of `split_stride` items, even if none is shared.
    pub groups: Groups,
    /// The factors.
    pub factors: [Matrices; 6],
    /// The rows and columns of the first three, and of the last.
    pub shapes: [[[u32; 2]; 3]; 2],
    /// The lengths of the second and the third axis of x.
    pub row_axes: [Divisor; 2],
    /// The rows and columns of x, and of y.
    pub extents: [[u32; 2]; 2],
    /// The columns of y that a block has: no more than a warp has lanes.
    pub width: Divisor,
}

/// What a planner knows of such a kernel.
#[derive(Clone, Copy, Debug)]
pub struct ClusterPassSpec {
    /// The element type.
    pub dtype: Dtype,
    /// The most rows and columns that the first and the fourth factor may have.
    pub planes: u32,
    /// The same for the others.
    pub side: u32,
    /// Shared memory for a block.
    pub shared_bytes: u32,
}

impl Params for ClusterPassParams {
    type Spec = ClusterPassSpec;
}

/// The pass for cubes of up to `PLANES` planes, by clusters of `CLUSTER` blocks.
pub struct ClusterPass<T, const PLANES: usize, const CLUSTER: u32>(PhantomData<T>);

/// A lane's share of the sums of its warp's columns.
type Sums<T, const PLANES: usize> = [[Plane<T>; PLANES]; WARP_COLUMNS as usize];

impl<T: Real, const PLANES: usize, const CLUSTER: u32> Kernel for ClusterPass<T, PLANES, CLUSTER> {
    type Params = ClusterPassParams;
    const SPEC: ClusterPassSpec = ClusterPassSpec {
        dtype: T::DTYPE,
        planes: PLANES as u32,
        side: SIDE,
        shared_bytes: (2 * COPIES_LEN + Self::line(PLANES as u32, 0)) * size_of::<T>() as u32,
    };
    const THREADS: u32 = WARP_SIZE / WARP_COLUMNS * WARP_SIZE;
    const CLUSTER: u32 = CLUSTER;
    const TARGET: Target = Target::Sm90;
    const WIDENS_TO_F64: bool = size_of::<T>() < size_of::<f64>();

    unsafe fn run(params: &ClusterPassParams, block: u64) {
        let (groups, split) = (&params.groups, block / u64::from(CLUSTER));
        let first = groups.first + split * groups.split_stride;
        let count = (groups.end - first).min(groups.split_stride) as u32;
        let mut sums = Self::NO_SUMS;
        Self::fetch_factors(params, first, 0);
        wait_for_copies(0);
        let mut round = 0;
        while round < count {
            let (item, is_last) = (first + u64::from(round), round + 1 == count);
            Self::scatter_rows(params, item, round, || {
                // All blocks have started, and have done with their buffers.
                sync_cluster(CLUSTER);
                if !is_last {
                    Self::fetch_factors(params, item + 1, round + 1);
                }
            });
            wait_for_copies(0);
            sync_cluster_memory();

            if groups.splits == 0 && T::from_raw(params.beta) != T::ZERO {
                Self::prefetch(&params.y, item, params.extents[1]);
            }
            if !is_last {
                Self::prefetch(&params.x, item + 1, params.extents[0]);
            }
            Self::add_columns(params, round, &mut sums);
            if let Some((y, beta)) = Self::target(params, (split, first), item, is_last) {
                Self::post(params, core::mem::replace(&mut sums, Self::NO_SUMS));
                Self::update(params, y, beta);
            }
            round = opaque(round + 1);
        }
    }
}

impl<T: Real, const PLANES: usize, const CLUSTER: u32> ClusterPass<T, PLANES, CLUSTER> {
    const NO_SUMS: Sums<T, PLANES> = [[[T::ZERO; 2]; PLANES]; _];
    const BUFFER: Shared<T> = Shared::START.offset(2 * COPIES_LEN);

    /// Where the lines for one `turn` of a `plane` start in a buffer.
    const fn line(plane: u32, turn: u32) -> u32 {
        (2 * plane + turn) * WARP_SIZE * PITCH
    }

    fn rank() -> u32 {
        block_index() % CLUSTER
    }

    /// The first three factors of a `round`, or the last.
    fn factors(params: &ClusterPassParams, round: u32, half: usize) -> Factors<'_, T> {
        let copies = Shared::START.offset(round % 2 * COPIES_LEN + half as u32 * COPIES_LEN / 2);
        Factors { copies, shapes: &params.shapes[half] }
    }

    /// # Safety
    /// Every thread must call this, with a barrier since the factors of two rounds before were read.
    unsafe fn fetch_factors(params: &ClusterPassParams, item: u64, round: u32) {
        let mut index = opaque(thread_index());
        while index < COPIES_LEN {
            // The minimum spares a bounds check.
            let (factor, row, column) =
                ((index / (SIDE * SIDE)).min(5) as usize, index / SIDE % SIDE, index % SIDE);
            let (Matrices { items, strides }, [rows, columns]) =
                (&params.factors[factor], params.shapes.as_flattened()[factor]);
            let source = items.locate::<T>(item).offset(strides.at(row.into(), column.into()));
            let target = Self::factors(params, round, 0).copies.offset(index);
            copy_async_or_zero(target, source, (row < rows) & (column < columns));
            index = opaque(index + block_size());
        }
        commit_copies();
    }

    /// Has the cluster bring the vector of an `item` into L2, if that is contiguous.
    ///
    /// # Safety
    /// The item must exist.
    unsafe fn prefetch(vectors: &Batch, item: u64, [rows, columns]: [u32; 2]) {
        let step = PREFETCH_BYTES / size_of::<T>() as u32;
        let mut index = (Self::rank() * block_size() + opaque(thread_index())) * step;
        let vector = vectors.items.locate::<T>(item);
        while vectors.stride == 1 && index < rows * columns {
            vector.offset(index.into()).prefetch();
            index = opaque(index + CLUSTER * block_size() * step);
        }
    }

    /// Applies the last three factors to this warp's rows of x, and sends each result to the block that has its
    /// column. The first row is on its way during the `wait` for the buffers.
    ///
    /// # Safety
    /// Every thread of the cluster must reach this same call. After the wait, the factors must be settled.
    unsafe fn scatter_rows(params: &ClusterPassParams, item: u64, round: u32, wait: impl Fn()) {
        let (factors, [rows, columns]) = (Self::factors(params, round, 1), params.extents[0]);
        let [[planes, _], [down, input_down], [across, input_across]] = *factors.shapes;
        let load = |row: u32| {
            let (Lane { g, t }, stride) = (Lane::own(), computed_here(params.x.stride));
            let at = |index: u32| i64::from(index) * stride;
            let own =
                params.x.items.locate::<T>(item).offset(at(row * columns + g * input_across + t));
            factors.gather::<PLANES>(row < rows, |plane, turn| {
                own.offset(at(plane * input_down * input_across + 4 * turn)).load()
            })
        };
        // The blocks take the rows in turn, so that each has about as many.
        let mut row = uniform_warp_index() * CLUSTER + Self::rank();
        let mut cube = load(row);
        wait();
        while row < rows {
            factors.apply_to_planes(&mut cube);
            let (upper, v) = params.row_axes[1].div_rem(row);
            let (plane, u) = params.row_axes[0].div_rem(upper);
            let line = Self::BUFFER.offset(Self::line(plane, v / 4) + (4 * u + v % 4) * PITCH);
            let lane = Lane::own();
            let counts = lane.exists([across, down]).map(|exists| if exists { planes } else { 0 });
            for plane in 0..PLANES {
                let results = factors.combine(plane, &cube, [T::ZERO; 2]);
                for turn in 0..2 {
                    let column = (plane as u32 * down + lane.t + 4 * turn as u32) * across + lane.g;
                    let (rank, place) = params.width.div_rem(column);
                    line.offset(place).store_in_if(
                        (plane as u32) < counts[turn],
                        rank,
                        results[turn],
                    );
                }
            }
            row = opaque(row + CLUSTER * block_size() / WARP_SIZE);
            if row >= rows {
                break;
            }
            cube = load(row);
        }
    }

    /// This lane's first element of one of its warp's columns, and whether that column exists.
    ///
    /// # Safety
    /// Every lane must reach this same call.
    unsafe fn column(params: &ClusterPassParams, index: usize) -> (Shared<T>, bool) {
        let own = index as u32 * (block_size() / WARP_SIZE) + uniform_warp_index();
        let width = params.width.get();
        let exists = own < width && Self::rank() * width + own < params.extents[1][1];
        (Self::BUFFER.offset(opaque(lane_index()) * PITCH + own), exists)
    }

    /// Applies the first three factors to this warp's columns, and adds the results to the `sums`.
    ///
    /// # Safety
    /// Every lane must reach this same call, with the buffer and the factors settled.
    unsafe fn add_columns(params: &ClusterPassParams, round: u32, sums: &mut Sums<T, PLANES>) {
        for index in 0..WARP_COLUMNS as usize {
            let ((own, exists), factors) =
                (Self::column(params, index), Self::factors(params, opaque(round), 0));
            if exists {
                let mut cube = factors.gather::<PLANES>(true, |plane, turn| {
                    own.offset(Self::line(plane, turn)).load()
                });
                factors.apply_to_planes(&mut cube);
                sums[index] = array_of(|plane| factors.combine(plane, &cube, sums[index][plane]));
            }
        }
    }

    /// Where the sums go and their β, unless the next item adds to them.
    ///
    /// # Safety
    /// The `item` must be one of the `split`, which starts at item `first`.
    unsafe fn target(
        params: &ClusterPassParams,
        (split, first): (u64, u64),
        item: u64,
        is_last: bool,
    ) -> Option<((Global<T>, i64), T)> {
        let (ClusterPassParams { y, groups, .. }, beta) = (params, T::from_raw(params.beta));
        if groups.splits == 0 {
            return Some(((y.items.locate(item), y.stride), beta));
        }
        let (row, start, end) = groups.of(&y.items, item);
        (is_last || item + 1 == end).then(|| match groups.writes_partial(&y.items, split, start) {
            true => (
                (Global::new(groups.partials).offset((split * groups.partial_pitch) as i64), 1),
                T::ZERO,
            ),
            false => ((y.items.at_row(row), y.stride), if start < first { T::ONE } else { beta }),
        })
    }

    /// Puts the `sums` in the place of this warp's columns, for the block to read.
    ///
    /// # Safety
    /// Every thread of the block must reach this same call.
    unsafe fn post(params: &ClusterPassParams, sums: Sums<T, PLANES>) {
        for index in 0..WARP_COLUMNS as usize {
            let (own, _) = Self::column(params, index);
            for line in 0..2 * PLANES {
                own.offset(Self::line(0, line as u32)).store(sums[index][line / 2][line % 2]);
            }
        }
        sync_block();
    }

    /// Sets the block's columns of `y` to α·(the posted sums) + β·themselves. A warp takes the lines that one
    /// lane has posted, with a column in each of its own lanes.
    ///
    /// # Safety
    /// Every lane must reach this same call. The vector, of this stride, must be live and the cluster's alone.
    unsafe fn update(params: &ClusterPassParams, (y, stride): (Global<T>, i64), beta: T) {
        let ([[planes, _], [down, _], [across, _]], [_, columns]) =
            (params.shapes[0], params.extents[1]);
        let (own, alpha) = (opaque(lane_index()), T::from_raw(params.alpha));
        let column = Self::rank() * params.width.get() + own;
        let planes = if own < params.width.get() && column < columns { planes } else { 0 };
        let mut source = uniform_warp_index();
        while source < 4 * across {
            let (lane, stride) = (Lane::number(source), computed_here(stride));
            let at = |index: u32| i64::from(index) * stride;
            let corner = y.offset(at((lane.t * across + lane.g) * columns + column));
            let counts = lane.exists([across, down]).map(|exists| if exists { planes } else { 0 });
            let place = |line: usize| {
                let (plane, turn) = (line as u32 / 2, line as u32 % 2);
                (
                    corner.offset(at((plane * down + 4 * turn) * across * columns)),
                    plane < counts[line % 2],
                )
            };
            let olds: [Plane<T>; PLANES] = array_of(|plane| {
                array_of(|turn| match place(2 * plane + turn) {
                    (at, true) if beta != T::ZERO => at.load(),
                    _ => T::ZERO,
                })
            });
            for line in 0..2 * PLANES {
                if let (at, true) = place(line) {
                    let sum = Self::BUFFER
                        .offset(Self::line(0, line as u32) + source * PITCH + own)
                        .load();
                    at.store(olds[line / 2][line % 2].mul_add(beta, sum.times(alpha)));
                }
            }
            source = opaque(source + block_size() / WARP_SIZE);
        }
    }
}
