//! Fills TMA's swizzled boxes by `cp.async` of words, for operands whose lines do not start on vectors.
//!
//! A warp copies a line in one instruction, and the producer's four warps take turns.

use crate::arch::{
    SWIZZLE_BYTES, Shared, WARP_SIZE, copy_async_or_zero, lane_index, opaque, swizzle,
};
use crate::gemm::consumer::BoxShape;
use crate::matrix::Matrix;
use crate::scalar::Scalar;
use crate::warp::Major;

/// What the lines of such an operand must start and end on.
pub const WORD_BYTES: u32 = SWIZZLE_BYTES / WARP_SIZE;

/// Registers change hands between whole warpgroups, so the producer is one.
pub(super) const PRODUCER_WARPS: u32 = 4;

/// Lines that a warp copies in one turn of its loop.
const LINES: u32 = 8;

/// Starts this `warp`'s copies from `operand`, of which `outer` × `depth` exists, to boxes of this `shape`.
/// Past the end of k they get zeros, at least to the end of a step. Past the outer edge they may get nothing.
///
/// # Safety
/// That part of the operand must be in bounds, with lines of whole words. Nothing may be using the boxes.
pub(super) unsafe fn copy_words<T: Scalar>(
    (shape, boxes): (BoxShape, Shared<u8>),
    operand: Matrix<T>,
    [outer, depth]: [u32; 2],
    warp: u32,
) {
    let is_k_major = shape.major == Major::K;
    let pitch = if is_k_major { operand.strides.row } else { operand.strides.column };
    let along = lane_index() * WORD_BYTES / size_of::<T>() as u32;
    let targets = [warp, warp + PRODUCER_WARPS]
        .map(|line| swizzle(line * SWIZZLE_BYTES + lane_index() * WORD_BYTES));
    let mut index = 0;
    while index * shape.outer < outer {
        let first = index * shape.outer;
        let (len, lines) = if is_k_major { (depth, outer) } else { (outer - first, depth) };
        let existing = if along < len { lines.saturating_sub(warp) } else { 0 };
        let mut source = operand.corner.offset(i64::from(first + along) + i64::from(warp) * pitch);
        let mut line = 0;
        while line < lines {
            let band = boxes.offset(index * shape.bytes + line * SWIZZLE_BYTES);
            for turn in 0..LINES {
                // The swizzle repeats after eight lines.
                let target = band.offset(targets[turn as usize % 2] + turn / 2 * 8 * SWIZZLE_BYTES);
                let exists = turn * PRODUCER_WARPS < existing.saturating_sub(line);
                copy_async_or_zero(target.cast::<u32>(), source.cast(), exists);
                source = source.offset(i64::from(PRODUCER_WARPS) * pitch);
            }
            line = opaque(line + LINES * PRODUCER_WARPS);
        }
        if is_k_major {
            break;
        }
        index = opaque(index + 1);
    }
}
