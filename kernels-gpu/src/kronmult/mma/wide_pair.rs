//! Applies two factors of 9 to 16 columns to a plane, which stays in registers between them.
//!
//! As for a [narrow pair](super::pair), the plane is the B operand for the first factor, and the result the A operand for the second.
//! Here the plane has two halves of eight columns, and each factor takes a *turn* for every four of its own.

use super::MmaStep;
use crate::arch::{
    F64Sm90, Mma, Shared, WARP_SIZE, block_size, computed_here, lane_index, opaque, sync_warp,
    warp_index,
};
use crate::index::array_of;
use crate::scalar::Real;

/// Applies the factors of two `steps` to the first `count` planes of `tile`, one plane at a time.
///
/// # Safety
/// Every thread must reach this same call, with the tile and both factors' `fragments` settled. Each factor
/// must have two fragments of rows, and three or four of columns.
pub(super) unsafe fn apply_wide_pair<T: Real>(
    steps: [&MmaStep; 2],
    memory: (Shared<T>, [Shared<T>; 2]),
    count: u32,
) {
    if steps[0].shape[1].max(steps[1].shape[1]) <= 12 {
        take_planes::<T, 3>(steps, memory, count);
    } else {
        take_planes::<T, 4>(steps, memory, count);
    }
}

/// # Safety
/// As for [`apply_wide_pair`], with factors that have no more than so many turns.
unsafe fn take_planes<T: Real, const TURNS: usize>(
    steps: [&MmaStep; 2],
    (tile, fragments): (Shared<T>, [Shared<T>; 2]),
    count: u32,
) {
    let lane = opaque(lane_index());
    let (g, t) = (lane / 4, lane % 4);
    let ([rows_a, columns_a], [rows_b, columns_b]) = (steps[0].shape, steps[1].shape);
    let (down, across) = (steps[0].stride, steps[1].stride);
    let element = |factor: usize, [half, slot]: [u32; 2], column: u32| -> f64 {
        let place = (column / 4 * 2 + half) * WARP_SIZE + 4 * slot + column % 4;
        let exists = column < 12 || column < steps[factor].shape[1];
        computed_here(if exists { fragments[factor].offset(place).load().into() } else { 0.0 })
    };
    // A lane has the columns 2t and 2t + 1 of each half. With three turns, those of the second half go to the even places alone.
    let upper = if TURNS == 3 { 8 + g / 2 } else { 8 + g };
    let column_of =
        |turn: u32| if TURNS == 3 && turn == 2 { 8 + t } else { turn / 2 * 8 + 2 * t + turn % 2 };
    let a: [[f64; 2]; TURNS] = array_of(|turn| {
        array_of(|half| element(0, [half as u32, g % 4 * 2 + g / 4], t + 4 * turn as u32))
    });
    let b: [[f64; 2]; TURNS] =
        array_of(|turn| array_of(|half| element(1, [half as u32, g], column_of(turn as u32))));
    let sources = [g, upper.min(columns_b - 1)]
        .map(|column| tile.offset(t * down + column * across).computed_here());
    let target = tile.offset(g * down + t * across).computed_here();

    let mut plane = warp_index();
    while plane < count {
        let place = opaque(steps[0].places.of(plane));
        let mut halfway = [[[0.0; 2]; 2]; 2];
        for turn in 0..TURNS {
            for half in 0..2 {
                let (k, source) = (4 * turn as u32, sources[half].offset(place));
                let exists = turn < 2 || k + t < columns_a;
                let input = if exists { source.offset(k * down).load() } else { T::ZERO };
                F64Sm90::multiply_add(a[turn], input.into(), &mut halfway[half]);
            }
        }
        let mut results = [[[0.0; 2]; 2]; 2];
        for turn in 0..TURNS {
            // Padding is zero on both sides, so it never meets an infinity.
            let exists = turn < 2 || column_of(turn as u32) < columns_b;
            let rows = array_of(|row| if exists { halfway[turn / 2][row][turn % 2] } else { 0.0 });
            for half in 0..2 {
                F64Sm90::multiply_add(rows, b[turn][half], &mut results[half]);
            }
        }
        sync_warp();
        for row in 0..2 {
            let start = target.offset(place + 8 * row as u32 * down);
            for turn in 0..4 {
                if (g + 8 * (row as u32) < rows_a) & (t + 4 * (turn as u32) < rows_b) {
                    let result = T::nearest(results[turn / 2][row][turn % 2]);
                    start.offset(4 * turn as u32 * across).store(result);
                }
            }
        }
        plane = opaque(plane + block_size() / WARP_SIZE);
    }
}
