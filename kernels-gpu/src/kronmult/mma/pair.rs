//! Applies two factors of up to 8 × 8 to a plane, which stays in registers between them.
//!
//! For the first factor the plane is the instruction's B operand. Its result is then laid out as the A
//! operand for the second, but for the order of its columns, which that factor's fragments are read to match.

use super::MmaStep;
use crate::arch::{
    F64Sm80, F64Sm90, Mma, Shared, WARP_SIZE, block_size, lane_index, opaque, sync_warp, warp_index,
};
use crate::index::array_of;
use crate::scalar::Real;

/// Planes in a warp's task.
pub const PAIRED_PLANES: u32 = 4;
const PLANES: usize = PAIRED_PLANES as usize;

/// Applies the factors of two `steps` to the first `count` planes of `tile`.
///
/// # Safety
/// Every thread must reach this same call, with the tile and both factors' `fragments` settled. Each factor
/// must have one fragment of rows and two of columns.
pub(super) unsafe fn apply_pair<T: Real>(
    steps: [&MmaStep; 2],
    (tile, fragments): (Shared<T>, [Shared<T>; 2]),
    count: u32,
) {
    let lane = opaque(lane_index());
    let (g, t) = (lane / 4, lane % 4);
    let ([rows_a, columns_a], [rows_b, columns_b]) = (steps[0].shape, steps[1].shape);
    let (down, across) = (steps[0].stride, steps[1].stride);
    let element = |factor: usize, slot: u32, column: u32| -> f64 {
        fragments[factor].offset(column / 4 * WARP_SIZE + 4 * slot + column % 4).load().into()
    };
    let a: [f64; 2] = array_of(|turn| element(0, g % 4 * 2 + g / 4, t + 4 * turn as u32));
    let b: [f64; 2] = array_of(|turn| element(1, g, 2 * t + turn as u32));
    // Each turn has its place in a plane, and the planes that it touches: none, if it is padding.
    let turns = |place: u32, leap: u32, exist: [bool; 2]| -> [(Shared<T>, u32); 2] {
        array_of(|turn| {
            (
                tile.offset(place + turn as u32 * leap).computed_here(),
                opaque(if exist[turn] { count } else { 0 }),
            )
        })
    };
    let sources =
        turns(t * down + g.min(columns_b - 1) * across, 4 * down, [true, t + 4 < columns_a]);
    let targets = turns(
        g * down + t * across,
        4 * across,
        [0, 4].map(|skipped| g < rows_a && t + skipped < rows_b),
    );

    let mut first = warp_index() * PAIRED_PLANES;
    while first < count {
        // In place of a plane that does not exist, the last is read again.
        let planes: [u32; PLANES] = array_of(|plane| (first + plane as u32).min(count - 1));
        let planes = steps[0].places.of_each(planes).map(opaque);
        let inputs = planes.map(|place| {
            let lower = if sources[1].1 > 0 { sources[1].0.offset(place).load() } else { T::ZERO };
            [sources[0].0.offset(place).load().into(), lower.into()]
        });
        let mut halfway = [[0.0; 2]; PLANES];
        for turn in 0..2 {
            for plane in 0..PLANES {
                F64Sm80::multiply_add_half(a[turn], inputs[plane][turn], &mut halfway[plane]);
            }
        }
        let mut results = [[[0.0; 2]; 2]; PLANES / 2];
        for turn in 0..2 {
            // Padding is zero on both sides, so it never meets an infinity.
            let exists = 2 * t + (turn as u32) < columns_b;
            for pair in 0..PLANES / 2 {
                let both =
                    array_of(|half| if exists { halfway[2 * pair + half][turn] } else { 0.0 });
                F64Sm90::multiply_add(both, b[turn], &mut results[pair]);
            }
        }
        sync_warp();
        for plane in 0..PLANES {
            for turn in 0..2 {
                let result = T::nearest(results[plane / 2][plane % 2][turn]);
                if first + (plane as u32) < targets[turn].1 {
                    targets[turn].0.offset(planes[plane]).store(result);
                }
            }
        }
        first = opaque(first + block_size() / WARP_SIZE * PAIRED_PLANES);
    }
}
