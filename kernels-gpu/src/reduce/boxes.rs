//! A reduction along one axis of a matrix, from a [box](BoxCopy) in shared memory.
//!
//! However short or misaligned the rows are, they arrive in whole vectors. Each thread then joins runs
//! of a line, and further passes join their partial results, eight at a time. The tree is the
//! [same](super) as ever.

use core::marker::PhantomData;

use cust_derive::DeviceCopyCore as DeviceCopy;

use super::reductions::{RunShape, tree};
use super::{Reduce, ReduceSpec, Reduction};
use crate::arch::{Global, Shared, commit_copies, lane_index, sync_block, wait_for_copies};
use crate::block::{BoxCopy, for_each_index};
use crate::index::{Divisor, WideDivisor};
use crate::kernel::{Kernel, Params};
use crate::scalar::Scalar;

/// Elements in a run of a box. Lines that fit the short one take that.
pub const BOX_RUNS: [u32; 2] = [4, 16];

/// Partial results that a thread joins in a later pass.
const RADIX: u32 = 8;

/// The banks of shared memory, in bytes.
const BANKS: u32 = 128;

/// Launch with a full block for each box, and shared memory up to the end of the second slots.
#[derive(Clone, Copy, Debug, DeviceCopy)]
#[repr(C)]
pub struct ReduceBoxesParams {
    /// The addresses of the first and past the last elements of the matrix.
    pub input: [u64; 2],
    /// Its extents along and across its contiguous axis.
    pub extents: [u64; 2],
    /// Those of a box. Unless it has whole lines, it has a power of two of their elements.
    pub tile: [u32; 2],
    /// Boxes along the contiguous axis.
    pub boxes_along: WideDivisor,
    /// Their layout.
    pub copy: BoxCopy,
    /// Elements from one row to the next.
    pub row_stride: u64,
    /// Whether the lines that are reduced lie across the contiguous axis.
    pub are_columns: bool,
    /// The lines of a box.
    pub lines: Divisor,
    /// The runs in each.
    pub runs: u32,
    /// Those of them that are whole, or else one.
    pub whole_runs: Divisor,
    /// Where the partial results of odd and of even passes go. See [`slots`].
    pub slots: [u32; 2],
    /// The result of the first line, or its first partial result if a box has only a part of it. Those
    /// are a dense row of all lines for each part.
    pub output: u64,
    /// Elements from one line's result to the next.
    pub output_stride: i64,
}

impl Params for ReduceBoxesParams {
    type Spec = ReduceSpec;
}

/// Room for the partial results of this many `lines` and `runs`. Those that a thread joins lie a row
/// apart, so that a warp reads side by side.
pub const fn slots(lines: u32, runs: u32) -> u32 {
    if runs < RADIX { runs * row_of_slots(lines, runs) } else { RADIX * row_of_slots(lines, runs) }
}

const fn row_of_slots(lines: u32, runs: u32) -> u32 {
    (lines * runs.div_ceil(RADIX)) | 1
}

/// The reduction `R` of elements of `T`.
pub struct ReduceBoxes<T, R>(PhantomData<(T, R)>);

impl<T: Scalar, R: Reduction<T>> Kernel for ReduceBoxes<T, R> {
    type Params = ReduceBoxesParams;
    const SPEC: ReduceSpec = Reduce::<T, R>::SPEC;
    const THREADS: u32 = 128;
    const BLOCKS_PER_SM: u32 = 7;
    const WIDENS_TO_F64: bool = R::WIDENS_TO_F64;

    unsafe fn run(params: &ReduceBoxesParams, block: u64) {
        let memory = Shared::<u8>::START.in_register();
        let (across, along) = params.boxes_along.div_rem(block);
        let corner = [along * u64::from(params.tile[0]), across * u64::from(params.tile[1])];
        let extent =
            |axis: usize| (params.extents[axis] - corner[axis]).min(params.tile[axis].into());
        let start = Global::<T>::new(params.input[0])
            .offset((corner[1] * params.row_stride + corner[0]) as i64);
        let extents = [extent(0) as u32, extent(1) as u32];
        params.copy.fetch(params.input, start, [extents[0], extents[1], 1], memory);
        commit_copies();

        // From here on, the first of a pair is about the lines and the second about their elements.
        let turned = |[a, b]: [u64; 2]| if params.are_columns { [a, b] } else { [b, a] };
        let narrow = |[a, b]: [u32; 2]| if params.are_columns { [a, b] } else { [b, a] };
        let ([line_count, total], [first_line, first]) = (turned(params.extents), turned(corner));
        let ([lines, len], [_, part]) = (narrow(extents), turned([along, across]));
        let [between, within] = narrow([size_of::<T>() as u32, params.copy.pitches[0]]);
        let is_whole = total <= narrow(params.tile)[1].into();
        let slot = |pass: u32, runs: u32, line: u32, run: u32| {
            let row = run % RADIX * row_of_slots(params.lines.get(), runs);
            let slots = if pass.is_multiple_of(2) { params.slots[0] } else { params.slots[1] };
            let slots = memory.offset(slots).cast::<R::Partial>();
            slots.offset(row + run / RADIX * params.lines.get() + line)
        };
        let deliver = |pass: u32, runs: u32, [line, run]: [u32; 2], partial: R::Partial| {
            let own = first_line + u64::from(line);
            if runs > 1 {
                slot(pass, runs, line, run).store(partial);
            } else if is_whole {
                let result = R::finish(partial, total);
                Global::new(params.output).offset(own as i64 * params.output_stride).store(result);
            } else {
                Global::new(params.output).offset((part * line_count + own) as i64).store(partial);
            }
        };
        let origin = BoxCopy::origin(start, memory).cast::<u8>();
        let mut runs = params.runs;
        let join_runs = |run_len: u32| {
            let key = Self::key(params, run_len);
            let whole = params.lines.get() * params.whole_runs.get();
            for_each_index(params.lines.get() * runs, |index| {
                // The last runs of the lines come last, since they take another path.
                let (line, run) = if params.are_columns {
                    let (run, line) = params.lines.div_rem(index);
                    (line, run)
                } else if index < whole {
                    params.whole_runs.div_rem(index)
                } else {
                    (index - whole, runs - 1)
                };
                if line < lines {
                    let done = run * run_len;
                    let shape = RunShape {
                        len: run_len as usize,
                        exists: None,
                        first: first + u64::from(done),
                        key,
                    };
                    let start = origin.offset(line * between + done * within);
                    let leaf = |place: u32| [start.offset(place * within).cast().load(); 2];
                    let partial = if done + run_len <= len {
                        R::join_run(shape, |turn| leaf(shape.place(turn)))
                    } else if done >= len {
                        R::IDENTITY
                    } else {
                        // A place that does not exist repeats the last, which spares a branch.
                        let (exists, last) = (Some(len - done), len - done - 1);
                        R::join_run(RunShape { exists, ..shape }, |turn| {
                            leaf(shape.place(turn).min(last))
                        })
                    };
                    deliver(0, runs, [line, run], partial);
                }
            });
        };
        wait_for_copies(0);
        sync_block();
        if narrow(params.tile)[1] <= BOX_RUNS[0] {
            join_runs(BOX_RUNS[0])
        } else {
            join_runs(BOX_RUNS[1])
        }

        let mut pass = 0;
        while runs > 1 {
            sync_block();
            let fewer = runs.div_ceil(RADIX);
            for_each_index(params.lines.get() * fewer, |index| {
                let (run, line) = params.lines.div_rem(index);
                if line < lines {
                    let first = slot(pass, runs, line, run * RADIX);
                    let row = row_of_slots(params.lines.get(), runs);
                    let partial = tree::<T, R>(RADIX as usize, |place| {
                        let from = run * RADIX + place as u32;
                        let at = if from < runs { first.offset(place as u32 * row) } else { first };
                        let partial = at.load();
                        if from < runs { partial } else { R::IDENTITY }
                    });
                    deliver(pass + 1, fewer, [line, run], partial);
                }
            });
            (pass, runs) = (pass + 1, fewer);
        }
    }
}

impl<T: Scalar, R: Reduction<T>> ReduceBoxes<T, R> {
    /// Runs start a power of two apart, and so in the same banks. Lanes that would meet there go
    /// through their runs in different orders.
    fn key(params: &ReduceBoxesParams, run_len: u32) -> u32 {
        let size = size_of::<T>() as u32;
        let of_rows = lane_index() * run_len * size / BANKS * 4u32.div_ceil(size);
        (if params.are_columns { params.lines.div_rem(lane_index()).0 } else { of_rows }) % run_len
    }
}
