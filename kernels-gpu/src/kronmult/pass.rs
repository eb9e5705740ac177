//! One pass over a batch of vectors: fetch, steps, update, round after round.

use core::marker::PhantomData;
use core::ops::Range;

use super::step::Stepper;
use super::transfer::{Crew, Piece, fetch_factor};
use super::{MAX_FACTORS, PassParams, PassSpec};
use crate::arch::{
    Global, Shared, block_size, commit_copies, opaque, sync_block, thread_index, wait_for_copies,
};
use crate::index::{array_of, div_rem};
use crate::kernel::Kernel;
use crate::scalar::Real;

/// The pass for factors up to `N` × `N`. See [`PassSpec`] for `PLANES` and `LINES`. A block has at
/// most `THREADS` threads, which get the whole register file between them.
pub struct Pass<T, const N: usize, const PLANES: usize, const LINES: usize, const THREADS: u32>(
    PhantomData<T>,
);

impl<T: Real, const N: usize, const PLANES: usize, const LINES: usize, const THREADS: u32> Kernel
    for Pass<T, N, PLANES, LINES, THREADS>
{
    type Params = PassParams;
    const SPEC: PassSpec =
        PassSpec { dtype: T::DTYPE, size: N as u32, planes: PLANES as u32, lines: LINES as u32 };
    const THREADS: u32 = THREADS;
    const BLOCKS_PER_SM: u32 = 1;

    unsafe fn run(params: &PassParams, block: u64) {
        let mut round = 0;
        loop {
            // Each phase works its seat out anew, which leaves the registers to the steps.
            Self::fetch(params, &Seat::new(params, block, round));
            wait_for_copies(0);
            sync_block();
            Self::take_steps(params, &Seat::new(params, block, round));
            let seat = Seat::new(params, block, round);
            if seat.is_busy {
                Self::update(params, &seat);
            }
            if seat.round.end >= seat.part.end {
                return;
            }
            round += 1;
            sync_block();
        }
    }
}

/// A thread's place in one round.
struct Seat {
    slot: u32,
    team: Crew,
    piece: Piece,
    /// The index of the block's part, and its items.
    part_index: u64,
    part: Range<u64>,
    /// The items whose results may be added to this one's.
    round: Range<u64>,
    item: u64,
    /// Whether the item exists.
    is_busy: bool,
}

impl Seat {
    fn new(params: &PassParams, block: u64, round: u32) -> Self {
        let PassParams { groups, pieces, teams, .. } = params;
        let (slot, member) = teams.size.div_rem(opaque(thread_index()));
        // With no shared outputs, every slot is a part of one item to itself.
        let (unit, part_len, place) = match groups.part_len {
            0 => (block * u64::from(teams.slots) + u64::from(slot), 1, 0),
            part_len => (block, part_len, slot),
        };
        let (part_index, piece) =
            if pieces.count == 1 { (unit, 0) } else { div_rem(unit, pieces.count) };
        let part_start = groups.first + part_index * part_len;
        let part = part_start..(part_start + part_len).min(groups.end);
        let round_start = part_start + u64::from(round) * u64::from(teams.slots);
        let item = round_start + u64::from(place);
        Self {
            slot,
            team: Crew { member, size: teams.size.get() },
            piece: Piece::new(pieces, piece),
            part_index,
            round: round_start..round_start + u64::from(teams.slots),
            item,
            is_busy: slot < teams.slots && item < part.end,
            part,
        }
    }
}

impl<T: Real, const N: usize, const PLANES: usize, const LINES: usize, const THREADS: u32>
    Pass<T, N, PLANES, LINES, THREADS>
{
    /// Each team fetches its piece and its own factors, and the block those that all items share.
    ///
    /// # Safety
    /// Every thread must call this, and nothing may be using shared memory.
    unsafe fn fetch(params: &PassParams, seat: &Seat) {
        let PassParams { x, y, pieces, .. } = params;
        if seat.is_busy {
            let piece = seat.piece.of(pieces, x.items.locate(seat.item), x.stride, x.rows);
            piece.fetch(Self::slot(params, seat.slot), seat.team, params.fetches_vectors);
        }
        for index in 0..params.factor_count {
            let factor = &params.factors[(index as usize).min(MAX_FACTORS - 1)];
            let (source, crew) = match factor.slot_pitch {
                0 => (factor.items.at_row(0), Crew { member: thread_index(), size: block_size() }),
                _ if seat.is_busy => (factor.items.locate(seat.item), seat.team),
                _ => continue,
            };
            let target = Self::factor(params, index, seat.slot);
            fetch_factor::<T, N>(factor, source, target, Stepper::<T, N>::PITCH, crew);
        }
        commit_copies();
        if seat.is_busy && params.prefetch_step != 0 {
            let piece = seat.piece.of::<T>(pieces, y.items.locate(seat.item), y.stride, y.rows);
            piece.prefetch(seat.team, params.prefetch_step);
        }
    }

    /// # Safety
    /// Every thread must reach this same call, with the slots and the factors settled.
    unsafe fn take_steps(params: &PassParams, seat: &Seat) {
        let Seat { slot, team: Crew { member, size }, is_busy, .. } = *seat;
        let stepper =
            Stepper::<T, N> { slot: Self::slot(params, slot), member, team: size, is_busy };
        let mut next_factor = 0;
        for index in 0..params.step_count as usize {
            let step = &params.steps[index.min(MAX_FACTORS - 1)];
            let factors = array_of(|turn| Self::factor(params, next_factor + turn as u32, slot));
            match (PLANES > 0 && step.paired, step.exact) {
                (true, true) => stepper.pair::<PLANES, true>(step, factors),
                (true, false) => stepper.pair::<PLANES, false>(step, factors),
                (false, true) => stepper.single::<LINES, true>(step, factors[0]),
                (false, false) => stepper.single::<LINES, false>(step, factors[0]),
            }
            next_factor += 1 + u32::from(step.paired);
            sync_block();
        }
    }

    /// The teams whose items go to one output in this round add their results into it together.
    ///
    /// # Safety
    /// The seat must be busy, and the slots settled.
    unsafe fn update(params: &PassParams, seat: &Seat) {
        let PassParams { y, groups, .. } = params;
        let Seat { part, round, team, .. } = seat;
        let (row, start, end) = groups.of(&y.items, seat.item);
        let (vector, stride, is_untouched, beta) = if seat.part_index > 0 && start < part.start {
            let offset = (seat.part_index - 1) * groups.partial_len;
            (
                Global::new(groups.partials).offset(offset as i64),
                1,
                round.start == part.start,
                T::ZERO,
            )
        } else {
            (y.items.at_row(row), y.stride, start >= round.start, T::from_raw(params.beta))
        };
        let (target, beta) = (
            seat.piece.of(&params.pieces, vector, stride, y.rows),
            if is_untouched { beta } else { T::ONE },
        );

        let first = start.max(round.start);
        let (before, count) = ((seat.item - first) as u32, (end.min(round.end) - first) as u32);
        let crew = Crew { member: before * team.size + team.member, size: count * team.size };
        let slots = Self::slot(params, seat.slot - before);
        if PLANES == 0 && LINES == 1 {
            target.update::<4>(params, slots, count, crew, beta);
        } else {
            target.update::<8>(params, slots, count, crew, beta);
        }
    }

    fn slot(params: &PassParams, slot: u32) -> Shared<T> {
        Shared::START.offset(slot * params.teams.slot_pitch)
    }

    fn factor(params: &PassParams, index: u32, slot: u32) -> Shared<T> {
        let factor = &params.factors[(index as usize).min(MAX_FACTORS - 1)];
        Shared::START.offset(factor.place + slot * factor.slot_pitch)
    }
}
