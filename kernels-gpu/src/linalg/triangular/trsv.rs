//! TRSV, the substitution for few right-hand sides: a team for each, with an unknown in each thread.
//!
//! A warp solves its own 32 unknowns by shuffles and posts them, and the warps that come after it
//! take them out of theirs. So there is one barrier for 32 rows.

use core::marker::PhantomData;

use cust_derive::DeviceCopyCore as DeviceCopy;

use super::Triangle;
use crate::arch::{Shared, WARP_SIZE, lane_index, opaque, shuffle};
use crate::block::Team;
use crate::index::{array_of, div_rem};
use crate::kernel::{Kernel, Params};
use crate::linalg::reciprocal::Reciprocal;
use crate::linalg::{Batches, TeamSpec, complex_extra};
use crate::scalar::Field;

/// Launch as the [`TeamSpec`] says, with each column of each member as a member.
#[derive(Clone, Copy, Debug, DeviceCopy)]
#[repr(C)]
pub struct TrsvParams {
    /// T, and the B of T·X = B, which X replaces.
    pub matrices: Batches<2>,
    /// The halves of T to solve with, one after the other.
    pub triangles: [Triangle; 2],
    /// How many of them are in use.
    pub sweeps: u32,
}

impl Params for TrsvParams {
    type Spec = TeamSpec;
}

/// Substitution for orders up to `SIZE`.
pub struct Trsv<T, const SIZE: u32>(PhantomData<T>);

impl<T: Field, const SIZE: u32> Trsv<T, SIZE> {
    const BYTES: u32 = SIZE * size_of::<T>() as u32;
}

impl<T: Field, const SIZE: u32> Kernel for Trsv<T, SIZE> {
    type Params = TrsvParams;
    const SPEC: TeamSpec = TeamSpec {
        dtype: T::DTYPE,
        size: SIZE,
        team: Team::of(SIZE),
        shared_bytes: Team::of(SIZE).shared_bytes(Self::BYTES),
    };
    const THREADS: u32 = Self::SPEC.team.block_threads();
    const BLOCKS_PER_SM: u32 = Self::SPEC
        .team
        .blocks_per_sm(complex_extra::<T>() + if Self::SPEC.team.is_block() { 128 } else { 80 });

    unsafe fn run(params: &TrsvParams, block: u64) {
        let (team, n) = (Self::SPEC.team, params.matrices.rows as u32);
        let systems = params.matrices.len * params.matrices.columns[1];
        let Some((system, is_own)) = team.member(block, systems) else { return };
        let (member, column) = div_rem(system, params.matrices.columns[1]);
        let [matrix, x] = params.matrices.member::<T>(member);
        let (row, is_kept) = (team.rank().min(n - 1), is_own && team.rank() < n);

        let mut value = if is_kept { x.at(row, column).load() } else { T::ZERO };
        for sweep in 0..params.sweeps {
            let (triangle, solved) =
                (params.triangles[sweep as usize % 2], team.memory(Self::BYTES));
            let entry = |k| matrix.at(row, k).load();
            // Two diagonals reach every line of the warp's square, whichever way the lines run.
            let prefetch = |first: u32| {
                for half in 0..2 {
                    matrix
                        .at(row, (first + (lane_index() ^ (half * WARP_SIZE / 2))).min(n - 1))
                        .prefetch();
                }
            };
            // A block's warps wait for each other's loads, so they keep more in flight.
            value = if team.is_block() {
                substitute::<T, 16>(team, n, triangle, (entry, prefetch), value, solved)
            } else {
                substitute::<T, 4>(team, n, triangle, (entry, prefetch), value, solved)
            };
        }
        if is_kept {
            x.at(row, column).store(value);
        }
    }
}

/// This thread's unknown, given its `value` of the right-hand side and the `entry`s of its row, of which
/// it loads `GROUP` at once. That must divide the team's lanes. A block calls `prefetch` with the
/// first of the 32 columns that it needs next.
///
/// # Safety
/// The whole team must reach this same call. `entry` must take any column below `n`, and `solved`
/// must have room for `n` values that nothing else is using.
pub unsafe fn substitute<T: Field, const GROUP: usize>(
    team: Team,
    n: u32,
    triangle: Triangle,
    (entry, prefetch): (impl Fn(u32) -> T, impl Fn(u32)),
    mut value: T,
    solved: Shared<T>,
) -> T {
    let (row, lanes) = (team.rank(), team.lanes());
    let in_order = |turn: u32, len: u32| if triangle.is_lower { turn } else { len - 1 - turn };
    let is_needed = |k: u32| k.max(row) < n && if triangle.is_lower { k < row } else { k > row };
    let diagonal = Reciprocal::new(if triangle.is_unit || row >= n { T::ONE } else { entry(row) });
    let finished = |value| if triangle.is_unit { value } else { diagonal.divide(value) };
    // Takes the unknowns from `first` on out of `value`. Each comes from `unknown(k, value)`.
    let take_out = |first: u32, value: &mut T, unknown: &dyn Fn(u32, T) -> T| {
        let groups = (n - first).min(lanes).div_ceil(GROUP as u32);
        for group in 0..opaque(groups) {
            let k = |turn: usize| {
                first + in_order(group * GROUP as u32 + turn as u32, groups * GROUP as u32)
            };
            let entries: [T; GROUP] =
                array_of(|turn| if is_needed(k(turn)) { entry(k(turn)) } else { T::ZERO });
            for turn in 0..GROUP {
                let unknown = unknown(k(turn), *value);
                if is_needed(k(turn)) {
                    *value = (-entries[turn]).mul_add(unknown, *value);
                }
            }
        }
    };

    let chunks = if team.is_block() { n.div_ceil(lanes) } else { 1 };
    for turn in 0..chunks {
        let (chunk, own) = (in_order(turn, chunks), row / lanes);
        if team.is_block() && own < chunks && in_order(own, chunks) > turn {
            prefetch(in_order(turn + 1, chunks) * lanes);
        }
        if own == chunk {
            take_out(chunk * lanes, &mut value, &|k, value| {
                shuffle(finished(value), lane_index() / lanes * lanes + k % lanes)
            });
            value = finished(value);
            if team.is_block() && row < n {
                solved.offset(row).store(value);
            }
        }
        if team.is_block() {
            team.sync();
            if own < chunks && in_order(own, chunks) > turn {
                take_out(chunk * lanes, &mut value, &|k, _| solved.offset(k.min(n - 1)).load());
            }
        }
    }
    value
}

/// The same for a team with a row from each of some `chunks` in every thread. `entry` takes a chunk and a column.
///
/// # Safety
/// As for [`substitute`]. A team with several chunks must lie within a warp.
pub unsafe fn substitute_in_chunks<T: Field, const ROWS: usize>(
    (team, chunks): (Team, usize),
    n: u32,
    triangle: Triangle,
    entry: impl Fn(usize, u32) -> T,
    mut values: [T; ROWS],
    solved: Shared<T>,
) -> [T; ROWS] {
    let in_order = |turn: usize| if triangle.is_lower { turn } else { chunks - 1 - turn };
    for turn in 0..chunks {
        let (chunk, first) = (in_order(turn), in_order(turn) as u32 * team.size());
        if first >= n {
            continue;
        }
        let (len, within) = ((n - first).min(team.size()), (|k| entry(chunk, first + k), |_| ()));
        values[chunk] = match team.size() {
            16 if chunks == 1 && !T::DTYPE.is_complex() => {
                substitute_unrolled::<T, 16>(team, len, triangle, within.0, values[chunk])
            }
            4.. => substitute::<T, 4>(team, len, triangle, within, values[chunk], solved),
            _ => substitute::<T, 1>(team, len, triangle, within, values[chunk], solved),
        };
        for taken in 0..if turn + 1 < chunks { opaque(len) } else { 0 } {
            let k = if triangle.is_lower { taken } else { len - 1 - taken };
            let unknown = shuffle(values[chunk], lane_index() - team.rank() + k);
            for later in 0..chunks {
                if later > turn {
                    let other = in_order(later);
                    values[other] = (-entry(other, first + k)).mul_add(unknown, values[other]);
                }
            }
        }
    }
    values
}

/// [`substitute`] for a team of `LANES` within a warp, with entries that are near at hand. It takes the fewest instructions, where
/// that loads a group of entries ahead.
///
/// # Safety
/// As for that.
unsafe fn substitute_unrolled<T: Field, const LANES: u32>(
    team: Team,
    n: u32,
    triangle: Triangle,
    entry: impl Fn(u32) -> T,
    mut value: T,
) -> T {
    let row = team.rank();
    let diagonal = Reciprocal::new(if triangle.is_unit || row >= n { T::ONE } else { entry(row) });
    let finished = |value| if triangle.is_unit { value } else { diagonal.divide(value) };
    // A bit for each unknown that this row needs.
    let (before, all) = ((1u32 << row) - 1, if row < n { (1u32 << n) - 1 } else { 0 });
    let needed = opaque(all & if triangle.is_lower { before } else { !(2 * before + 1) });
    for turn in 0..LANES - 1 {
        let k = if triangle.is_lower { turn } else { LANES - 1 - turn };
        let unknown = shuffle(finished(value), lane_index() / LANES * LANES + k);
        if needed >> k & 1 == 1 {
            value = (-entry(k)).mul_add(unknown, value);
        }
    }
    finished(value)
}
