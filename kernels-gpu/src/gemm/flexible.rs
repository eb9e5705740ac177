//! A product whose tile is chosen at run time, for any size, layout and alignment.
//!
//! A job is a tile of C in each of a group of matrices. Its parts of A and B arrive as
//! [boxes](BoxCopy): whole if they fit, and else in stages along k. The tiles are cut into [`Task`]s,
//! which the block's warps or threads take in rounds. Their results gather in shared memory, and leave
//! as a box. So a batch of small dense matrices is read and written as three flat streams.

use core::marker::PhantomData;

use cust_derive::DeviceCopyCore as DeviceCopy;

use super::GemmParams;
use super::job::Job;
use super::task::{Part, Task};
use crate::arch::{
    Global, Shared, Target, block_size, commit_copies, likely, opaque, sync_block, thread_index,
    wait_for_copies,
};
use crate::block::BoxCopy;
use crate::index::Divisor;
use crate::kernel::{Kernel, Params};
use crate::matrix::Matrix;
use crate::scalar::{Dtype, Number, Scalar, Widen};
use crate::warp::{Accumulator, Major, Panel};

/// How a job lies in shared memory, and who works on it.
#[derive(Clone, Copy, Debug, DeviceCopy)]
#[repr(C)]
pub struct Geometry {
    /// The m and n of a tile, and how far a stage goes along k: whole vectors, or all of k.
    pub tile: [u32; 3],
    /// Matrices in a group.
    pub group: u32,
    /// Tasks down and across a tile.
    pub tasks: [Divisor; 2],
    /// Rounds of tasks. If there are several, k must be one stage.
    pub rounds: u32,
    /// The boxes of A, Bᵀ and C.
    pub boxes: [BoxCopy; 3],
    /// Whether the lines of each are its rows. Else they are its columns.
    pub lies_by_rows: [bool; 3],
    /// Whether A and B are the same for the whole group, so that their boxes have one matrix.
    pub is_common: [bool; 2],
    /// Stages that are fetched ahead of the arithmetic, at least 1. The ring has one more.
    pub ahead: u32,
    /// Where B starts in a stage, and its size. Each box is followed by the room that tasks need.
    pub stage: [u32; 2],
    /// Where C starts. If that is 0, it takes the place of the ring, and there must be one round.
    pub result: u32,
}

/// Launch with a block for each job, and threads for all tasks of a round.
#[derive(Clone, Copy, Debug, DeviceCopy)]
#[repr(C)]
pub struct FlexibleParams {
    /// How the jobs are laid out.
    pub geometry: Geometry,
    /// The addresses of the first and past the last elements of A, and of B.
    pub spans: [[u64; 2]; 2],
    /// Matrices in all, if they go in groups.
    pub matrices: u32,
    /// The product, with a group in place of each item. It has no table, no negative stride, a k
    /// from 1 to 2³⁰ and at most [`FEW_JOBS`](super::FEW_JOBS).
    pub product: GemmParams,
}

/// What a planner knows of such a kernel.
#[derive(Clone, Copy, Debug)]
pub struct FlexibleSpec {
    /// The element types of A, B and α.
    pub dtypes: [Dtype; 3],
    /// The type that is multiplied, which may be wider.
    pub multiplied: Dtype,
    /// See [`Task::SHAPE`].
    pub task: [u32; 3],
    /// See [`Task::THREADS`].
    pub task_threads: u32,
}

impl Params for FlexibleParams {
    type Spec = FlexibleSpec;
}

/// The product by tasks `T`, with at most this many registers in a thread.
pub struct Flexible<T, const REGISTERS: u32>(PhantomData<T>);

type Sum<T> = <<T as Task>::Element as Widen>::Sum;
type Narrow<T> = <<T as Task>::Element as Widen>::Narrow;
type Wide<T> = <<T as Task>::Accumulator as Accumulator>::Sum;

impl<T: Task, const REGISTERS: u32> Kernel for Flexible<T, REGISTERS> {
    type Params = FlexibleParams;
    const SPEC: FlexibleSpec = FlexibleSpec {
        dtypes: [T::Element::DTYPE, T::Element::DTYPE, Sum::<T>::DTYPE],
        multiplied: if T::THREADS == 1 || Self::WIDENS_TO_F64 {
            Wide::<T>::DTYPE
        } else {
            T::Element::DTYPE
        },
        task: T::SHAPE,
        task_threads: T::THREADS,
    };
    const THREADS: u32 = 512 / REGISTERS * 128 / Self::BLOCKS_PER_SM;
    const BLOCKS_PER_SM: u32 = if REGISTERS > 80 { 1 } else { 2 };
    const TARGET: Target = T::TARGET;
    const WIDENS_TO_F64: bool = size_of::<Wide<T>>() > size_of::<Sum<T>>();

    unsafe fn run(params: &FlexibleParams, block: u64) {
        if T::TARGET != Target::Sm80 {
            params.product.launch_dependents();
        }
        let geometry @ &Geometry { tile, group, ahead, stage: [b_start, stage_bytes], .. } =
            &params.geometry;
        let job = Job::among_few(&params.product, block as u32, [tile[0], tile[1]]);
        let members = params.matrices.wrapping_sub(job.item as u32 * group).max(1).min(group);
        let (a, b, depth) =
            (job.a::<T::Element>(), job.b_transposed::<T::Element>(), job.depth as u32);
        let memory = Shared::<u8>::START.in_register();
        let next =
            |buffer: u32| if buffer == ahead * stage_bytes { 0 } else { buffer + stage_bytes };
        let (mut fetched, mut filled) = (0, 0);
        let mut fetch_next = || {
            // One copy of the code serves both operands.
            let mut side = if fetched < depth { 0 } else { 2 };
            while side < 2 {
                let (operand, outer, start) =
                    if side == 0 { (a, job.rows, 0) } else { (b, job.columns, b_start) };
                let extents = [outer, (depth - fetched).min(tile[2]), members];
                let buffer = memory.offset(filled + start);
                Self::fetch(
                    params,
                    side as usize % 2,
                    operand.skip(0u32, fetched),
                    extents,
                    buffer,
                );
                side = opaque(side + 1);
            }
            commit_copies();
            (fetched, filled) = (fetched + tile[2], next(filled));
        };
        // These go before all other work, which then costs no time.
        let mut left = ahead;
        while left > 0 {
            fetch_next();
            left = opaque(left - 1);
        }
        let narrows = || job.narrows::<T::Element>();
        let c: Global<u8> = match narrows() {
            true => job.c::<Narrow<T>>().corner.cast(),
            false => job.c::<Sum<T>>().corner.cast(),
        };
        let result = memory.offset(geometry.result);

        for round in 0..geometry.rounds {
            let index = (round * block_size() + thread_index()) / T::THREADS;
            let (rest, across) = geometry.tasks[1].div_rem(index);
            let (member, down) = geometry.tasks[0].div_rem(rest);
            let corner = [down * T::SHAPE[0], across * T::SHAPE[1]];
            let exists = member < members && corner[0] < job.rows && corner[1] < job.columns;

            let (mut accumulators, mut k, mut used) = (T::Accumulator::zero(), 0, 0);
            while k < depth {
                // Later rounds find their one stage in the ring.
                if round == 0 {
                    wait_for_copies(ahead - 1);
                    sync_block();
                    fetch_next();
                }
                if exists {
                    let buffer = memory.offset(used);
                    let a = Self::part(geometry, 0, (a, buffer), member, [corner[0], job.rows]);
                    let buffer = buffer.offset(b_start);
                    let b = Self::part(geometry, 1, (b, buffer), member, [corner[1], job.columns]);
                    Self::multiply(&mut accumulators, a, b, (depth - k).min(tile[2]));
                }
                (k, used) = (k + tile[2], next(used));
            }
            if geometry.result == 0 {
                sync_block();
            }
            let task = (member, corner);
            match exists {
                true if narrows() => {
                    Self::gather::<Narrow<T>>(params, (&job, c.cast(), result), accumulators, task)
                }
                true => {
                    Self::gather::<Sum<T>>(params, (&job, c.cast(), result), accumulators, task)
                }
                false => {}
            }
        }
        sync_block();
        let copy = &geometry.boxes[2];
        let extents = Self::oriented(geometry, 2, [job.rows, job.columns, members]);
        match narrows() {
            true => copy.store::<Narrow<T>>(c.cast(), extents, result),
            false => copy.store::<Sum<T>>(c.cast(), extents, result),
        }
    }
}

impl<T: Task, const REGISTERS: u32> Flexible<T, REGISTERS> {
    /// The extents of a box, from its rows, columns and matrices.
    fn oriented(geometry: &Geometry, side: usize, [rows, columns, matrices]: [u32; 3]) -> [u32; 3] {
        if geometry.lies_by_rows[side] {
            [columns, rows, matrices]
        } else {
            [rows, columns, matrices]
        }
    }

    /// # Safety
    /// As for [`BoxCopy::fetch`].
    unsafe fn fetch(
        params: &FlexibleParams,
        side: usize,
        operand: Matrix<T::Element>,
        [outer, depth, members]: [u32; 3],
        buffer: Shared<u8>,
    ) {
        let geometry = &params.geometry;
        let members = if geometry.is_common[side] { 1 } else { members };
        let extents = Self::oriented(geometry, side, [outer, depth, members]);
        geometry.boxes[side].fetch(params.spans[side], operand.corner, extents, buffer);
    }

    /// A member's part of the stage in `buffer`, from `first` of the `len` outer indices on.
    fn part(
        geometry: &Geometry,
        side: usize,
        (operand, buffer): (Matrix<T::Element>, Shared<u8>),
        member: u32,
        [first, len]: [u32; 2],
    ) -> Part<T::Element> {
        let [line, matrix] = geometry.boxes[side].pitches;
        let member = if geometry.is_common[side] { 0 } else { member };
        let panel = Panel {
            origin: BoxCopy::origin(operand.corner, buffer.offset(member * matrix)),
            major: if geometry.lies_by_rows[side] { Major::K } else { Major::Mn },
            pitch: line / size_of::<T::Element>() as u32,
        };
        Part { panel: panel.skip(first, 0), last: len - first - 1 }
    }

    /// # Safety
    /// As for [`Task::load`] and [`Task::multiply_add`].
    unsafe fn multiply(
        accumulators: &mut T::Accumulator,
        a: Part<T::Element>,
        b: Part<T::Element>,
        depth: u32,
    ) {
        let (step, mut k) = (T::SHAPE[2], 0);
        // With constant majors, one of each operand's strides goes into the instructions.
        let mut take_steps = |a_major, b_major| {
            let a = Part { panel: Panel { major: a_major, ..a.panel }, ..a };
            let b = Part { panel: Panel { major: b_major, ..b.panel }, ..b };
            for _ in 0..opaque(depth / (2 * step)) {
                let fragments = [T::load(a, b, k, None), T::load(a, b, k + step, None)];
                T::multiply_add(accumulators, &fragments[0]);
                T::multiply_add(accumulators, &fragments[1]);
                k += 2 * step;
            }
        };
        match (a.panel.major, b.panel.major) {
            (Major::K, Major::K) => take_steps(Major::K, Major::K),
            (Major::K, Major::Mn) => take_steps(Major::K, Major::Mn),
            (Major::Mn, Major::K) => take_steps(Major::Mn, Major::K),
            (Major::Mn, Major::Mn) => take_steps(Major::Mn, Major::Mn),
        }
        while k < depth {
            T::multiply_add(accumulators, &T::load(a, b, k, Some(depth)));
            k = opaque(k + step);
        }
    }

    /// Puts α·`accumulators` + β·C in the box of the job's tile `c`, for the task at a corner of a member.
    ///
    /// # Safety
    /// The task must exist, and nothing may be using the box.
    unsafe fn gather<C: Widen<Sum = Sum<T>>>(
        params: &FlexibleParams,
        (job, c, result): (&Job, Global<C>, Shared<u8>),
        mut accumulators: T::Accumulator,
        (member, [top, left]): (u32, [u32; 2]),
    ) {
        let (geometry, size) = (&params.geometry, size_of::<C>() as u32);
        let [pitch, matrix] = geometry.boxes[2].pitches;
        let [down, across, _] = Self::oriented(geometry, 2, [size, pitch, 0]);
        let buffer = result.offset(member * matrix);
        let origin = BoxCopy::origin(c, buffer).cast::<u8>().offset(top * down + left * across);
        let (rows, columns) = (job.rows - top, job.columns - left);
        let (alpha, beta) = (params.product.alpha, params.product.beta);
        let (alpha, beta) = (Sum::<T>::from_raw(alpha), Sum::<T>::from_raw(beta));
        // A line past the edge has no length, so each element takes one test and a constant offset.
        let put = |[line, lines]: [u32; 2], [along, len]: [u32; 2], sum| {
            let value = C::narrow(T::rounded(sum).times(alpha));
            let first = origin.offset(line * pitch + along % 8 * size).computed_here();
            if along < len * u32::from(line < lines) {
                first.cast().offset(along / 8 * 8).store(value);
            }
        };
        match (likely(beta == Scalar::ZERO), geometry.lies_by_rows[2]) {
            (true, true) => accumulators
                .for_each_sum(|row, column, sum| put([row, rows], [column, columns], *sum)),
            (true, false) => accumulators
                .for_each_sum(|row, column, sum| put([column, columns], [row, rows], *sum)),
            (false, _) => {
                let skipped = u64::from(member) * u64::from(geometry.boxes[2].strides[1]);
                let corner = c.cast::<u8>().offset(skipped as i64).cast::<C>();
                // Hidden, or this rarer path's addresses would be worked out for all.
                let old =
                    Matrix { corner, strides: params.product.c.strides }.hidden().skip(top, left);
                let last = [opaque(rows) - 1, opaque(columns) - 1];
                accumulators.for_each_sum(|row, column, sum| {
                    let old = old.at(row.min(last[0]), column.min(last[1])).load().widen();
                    let value = C::narrow(old.mul_add(beta, T::rounded(*sum).times(alpha)));
                    if row <= last[0] && column <= last[1] {
                        origin.offset(row * down + column * across).cast().store(value);
                    }
                });
            }
        }
    }
}
