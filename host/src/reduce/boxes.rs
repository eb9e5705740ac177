//! Plans a reduction of a matrix through shared memory.

use ferrokern_kernels::block::{BoxCopy, BoxSource, Spacing};
use ferrokern_kernels::index::{Divisor, WideDivisor};
use ferrokern_kernels::reduce::{BOX_RUNS, ReduceBoxesParams, ReduceParams, ReduceSpec, slots};
use ferrokern_kernels::scalar::VECTOR_BYTES;

use crate::array::layout::even_share;

/// The size to aim at for a box of rows, and for one of columns, which leaves more partial results.
const BOX_BYTES: [u64; 2] = [16 << 10, 24 << 10];

/// How far a box of long columns goes across them.
const ACROSS_BYTES: u64 = 256;

/// From this length of both axes on, the ragged ends of lines cost nothing to speak of.
const LONG_AXIS: u64 = 2048;

/// A launch, whose output is still that of the whole reduction.
pub struct BoxPlan {
    pub params: ReduceBoxesParams,
    /// Parts in a line. If there are several, another launch must join them.
    pub parts: u64,
    pub blocks: u64,
    pub shared_bytes: u32,
}

/// Whether boxes beat loads straight into registers, for elements of `size`. They do not for one line, which has
/// no rows to straddle, nor for many long columns, of which a warp already reads whole cache lines.
pub fn pay(whole: &ReduceParams, size: usize) -> bool {
    let are_columns = whole.lines.strides[0][0] == 1;
    whole.line_count > 1
        && !(are_columns && size >= 4 && whole.line_count.min(whole.len) >= LONG_AXIS)
}

/// The plan for the reduction that `whole` describes, if that is of a matrix with a contiguous axis.
pub fn plan(spec: &ReduceSpec, whole: &ReduceParams) -> Option<BoxPlan> {
    let mut plans =
        (0..=BoxCopy::MOST_HALVINGS).map_while(|halvings| plan_halved(spec, whole, halvings));
    plans.find(|plan| plan.shared_bytes <= BoxCopy::MOST_BYTES)
}

fn plan_halved(spec: &ReduceSpec, whole: &ReduceParams, halvings: u32) -> Option<BoxPlan> {
    let (size, count, len) = (spec.dtypes[0].size() as u64, whole.line_count, whole.len);
    let between = u64::try_from(whole.lines.strides[0][0]).ok()?;
    let within = u64::try_from(whole.elements.strides[0][0]).ok()?;
    let are_columns = within != 1 && between == 1;
    if whole.lines.rank > 1 || whole.elements.rank > 1 || len == 0 || !(are_columns || within == 1)
    {
        return None;
    }

    let box_bytes = BOX_BYTES[usize::from(are_columns)] >> halvings;
    let least_lines = if are_columns { even_share(count, ACROSS_BYTES / size) } else { 1 };
    // A box grows by half to keep its lines whole.
    let (lines, tile_len) = match box_bytes * 3 / 2 / size / least_lines {
        fitting if len > fitting => (least_lines, 1 << fitting.ilog2()),
        _ => (even_share(count, (box_bytes / size / len).max(least_lines)), len),
    };
    let turned = |[lines, len]: [u64; 2]| if are_columns { [lines, len] } else { [len, lines] };
    let (extents, tile) = (turned([count, len]), turned([lines, tile_len]));
    let row_stride = if are_columns { within } else { between };
    let is_whole_vectors = |elements: u64| (elements * size).is_multiple_of(VECTOR_BYTES as u64);
    let is_aligned = whole.inputs[0].is_multiple_of(VECTOR_BYTES as u64);
    let source = BoxSource {
        extents: [(tile[0] * size) as u32, tile[1] as u32, 1],
        strides: [row_stride * size, 0],
        starts_on_vector: is_aligned
            && (tile[0] == extents[0] || is_whole_vectors(tile[0]))
            && is_whole_vectors(tile[1] * row_stride),
    };
    let copy = BoxCopy::new(source, [Spacing::Dense; 2])?;

    let run = BOX_RUNS[usize::from(tile_len > BOX_RUNS[0].into())];
    let (lines, runs) = (lines as u32, (tile_len as u32).div_ceil(run));
    let slot_bytes = |runs| match runs {
        1 => 0,
        _ => (slots(lines, runs) * spec.partial_bytes).next_multiple_of(VECTOR_BYTES as u32),
    };
    let second_slots = copy.bytes + slot_bytes(runs);
    let boxes = [0, 1].map(|axis| extents[axis].div_ceil(tile[axis]));
    let params = ReduceBoxesParams {
        input: [0, ((extents[1] - 1) * row_stride + extents[0]) * size]
            .map(|bytes| whole.inputs[0] + bytes),
        extents,
        tile: tile.map(|extent| extent as u32),
        boxes_along: WideDivisor::new(boxes[0]),
        copy,
        row_stride,
        are_columns,
        lines: Divisor::new(lines),
        runs,
        whole_runs: Divisor::new((tile_len as u32 / run).max(1)),
        slots: [copy.bytes, second_slots],
        output: whole.output,
        output_stride: whole.lines.strides[0][2],
    };
    Some(BoxPlan {
        params,
        parts: len.div_ceil(tile_len),
        blocks: boxes[0] * boxes[1],
        shared_bytes: second_slots + slot_bytes(runs.div_ceil(8)),
    })
}
