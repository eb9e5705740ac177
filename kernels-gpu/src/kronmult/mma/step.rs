//! Fetches a factor as fragments, and applies it to a tile.
//!
//! The fibres are the rows of the instruction's A operand, so a factor is padded only to 8 × 4. Its
//! rows are permuted within a fragment, so that lane 4g + t writes the elements t and t + 4 of a fibre,
//! in the same banks that it read. A task takes a *turn* for every four columns.

use super::{FRAGMENT, MmaStep};
use crate::arch::{
    F64Sm90, Mma, Shared, WARP_SIZE, block_size, computed_here, copy_async_or_zero, lane_index,
    opaque, sync_warp, warp_index,
};
use crate::index::array_of;
use crate::scalar::Real;

/// The most turns of a factor that stay in registers.
const MOST_HELD: usize = 6;

/// The turns of a factor of this shape, if it can be [held](super::MmaPassSpec::holds) by a kernel for `most_rows`. Counted in fours, its
/// columns must be at most one short of those, and its rows no fewer than its columns.
pub fn held_turns(most_rows: u32, shape: [u32; 2]) -> Option<u32> {
    let [most, results, turns] =
        [most_rows, shape[0], shape[1]].map(|len| len.div_ceil(FRAGMENT[1]));
    (most <= turns + 1 && turns <= results).then_some(turns)
}

/// Starts to copy the factor of `item` to `fragments`, `ACROSS` of them for every four columns.
///
/// # Safety
/// Every thread must call this. The item must exist, and nothing may be using the fragments.
pub(super) unsafe fn fetch_factor<T: Real, const ACROSS: usize>(
    step: &MmaStep,
    item: u64,
    fragments: Shared<T>,
) {
    let ([rows, columns], strides, lane) = (step.shape, step.factor.strides, opaque(lane_index()));
    let row = lane / 8 + lane / 4 % 2 * 4;
    let corner = step.factor.items.locate::<T>(item).offset(i64::from(row) * strides.row);
    let leap = computed_here(strides.row * i64::from(FRAGMENT[0]) * size_of::<T>() as i64);
    let mut first = warp_index() * FRAGMENT[1];
    while first < columns {
        let column = first + lane % 4;
        let existing = if column < columns { rows.saturating_sub(row) } else { 0 };
        let target = fragments.offset(first * ACROSS as u32 * FRAGMENT[0] + lane);
        let mut source = corner.offset(i64::from(column) * strides.column).cast::<u8>();
        for across in 0..ACROSS as u32 {
            copy_async_or_zero(
                target.offset(across * WARP_SIZE),
                source.cast(),
                across * FRAGMENT[0] < existing,
            );
            source = source.offset(leap).computed_here();
        }
        first = opaque(first + block_size() / WARP_SIZE * FRAGMENT[1]);
    }
}

/// Applies a factor to the first `count` fibres of a tile, in tasks of `DOWN` × `ACROSS` instructions. If the kernel `HOLDS` factors,
/// one that suits it stays in registers for all tasks.
///
/// # Safety
/// Every thread must reach this same call, with the tile and the fragments settled.
pub(super) unsafe fn apply<T: Real, const DOWN: usize, const ACROSS: usize, const HOLDS: bool>(
    step: &MmaStep,
    memory: (Shared<T>, Shared<T>),
    count: u32,
) {
    const { assert!(!HOLDS || 2 * ACROSS <= MOST_HELD) }
    let (most, turns) = (2 * ACROSS, held_turns(FRAGMENT[0] * ACROSS as u32, step.shape));
    // Each arm has its number of turns as a constant.
    match turns.filter(|_| HOLDS) {
        Some(turns) if turns == most as u32 => {
            take_tasks::<T, DOWN, ACROSS>(step, memory, count, Some(most))
        }
        Some(_) => take_tasks::<T, DOWN, ACROSS>(step, memory, count, Some(most - 1)),
        None => take_tasks::<T, DOWN, ACROSS>(step, memory, count, None),
    }
}

/// The same, with a factor that may be `held` in so many turns.
///
/// # Safety
/// As for [`apply`]. [`held_turns`] must agree.
#[inline(always)]
unsafe fn take_tasks<T: Real, const DOWN: usize, const ACROSS: usize>(
    step: &MmaStep,
    (tile, fragments): (Shared<T>, Shared<T>),
    count: u32,
    held: Option<usize>,
) {
    // ptxas 13.0 lets a loop's first `mma` overtake its last, if that is the only one of a step.
    const { assert!(DOWN * ACROSS > 1 && DOWN <= 2) }
    let ([rows, columns], weights, lane) = (step.shape, step.row_weights, opaque(lane_index()));
    let (along, task_len) = (lane % 4, 16 * DOWN as u32);
    let own = (0..3).fold(0, |own, bit| own + (lane >> (2 + bit) & 1) * weights[bit]);
    let (tile, fragments) =
        (tile.offset(along * step.stride).computed_here(), fragments.offset(lane));
    // Widened here, it would take twice the registers, and cost the multiprocessor a block.
    let registers: [[T; ACROSS]; MOST_HELD] = array_of(|turn| {
        array_of(|across| match held.is_some_and(|turns| turn < turns) {
            true => fragments.offset((turn * ACROSS + across) as u32 * WARP_SIZE).load(),
            false => T::ZERO,
        })
    });
    // The turns that have no padding, in or out.
    let whole = held.map_or(0, |turns| turns - 1);
    let mut first = warp_index() * task_len;
    while first < count {
        let fibre = |down: usize, half: usize| {
            first + own + half as u32 * weights[3] + down as u32 * weights[4]
        };
        // In place of a fibre that does not exist, the last is read again.
        let fibres: [u32; 4] = array_of(|slot| fibre(slot / 2 % DOWN, slot % 2).min(count - 1));
        let starts = step.places.of_each(fibres).map(|place| tile.offset(place).computed_here());

        let mut sums = [[[[0.0; 2]; 2]; ACROSS]; DOWN];
        let mut multiply = |k: u32, exists: bool| {
            let load = |slot: usize| {
                if exists { starts[slot].offset(k * step.stride).load() } else { T::ZERO }
            };
            let a: [[f64; 2]; DOWN] =
                array_of(|down| array_of(|half| load(2 * down + half).into()));
            let factor = fragments.offset(k * FRAGMENT[0] * ACROSS as u32);
            for across in 0..ACROSS {
                let b = match held {
                    Some(_) => registers[(k / FRAGMENT[1]) as usize][across],
                    None => factor.offset(across as u32 * WARP_SIZE).load(),
                };
                for down in 0..DOWN {
                    F64Sm90::multiply_add(a[down], b.into(), &mut sums[down][across]);
                }
            }
        };
        // The last columns go first. Their padding is zero on both sides, so it never meets an infinity.
        if held.is_some() {
            for turn in (0..MOST_HELD).rev() {
                let k = turn as u32 * FRAGMENT[1];
                if turn <= whole {
                    multiply(k, turn < whole || k + along < columns);
                }
            }
        } else {
            let mut k = (columns - 1) / FRAGMENT[1] * FRAGMENT[1];
            multiply(k, k + along < columns);
            while k > 0 {
                k = opaque(k - FRAGMENT[1]);
                multiply(k, true);
            }
        }
        sync_warp();

        let store = |are_all_there: bool| {
            for turn in 0..2 * ACROSS {
                for slot in 0..2 * DOWN {
                    let sum = T::nearest(sums[slot / 2][turn / 2][slot % 2][turn % 2]);
                    if (turn < whole || 4 * (turn as u32) + along < rows)
                        && (are_all_there || fibre(slot / 2, slot % 2) < count)
                    {
                        starts[slot].offset(4 * turn as u32 * step.stride).store(sum);
                    }
                }
            }
        };
        if held.is_none() && first + task_len <= count {
            store(true);
        } else {
            store(false);
        }
        first = opaque(first + block_size() / WARP_SIZE * task_len);
    }
}
