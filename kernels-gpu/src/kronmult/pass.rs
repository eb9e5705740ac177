//! One pass over a batch of vectors: fetch, steps, update, round after round.

use core::marker::PhantomData;
use core::ops::Range;

use super::step::Stepper;
use super::transfer::{Crew, Piece, Terms, Update, Window, fetch_factors};
use super::{MAX_FACTORS, PassParams, PassSpec, Vectors};
use crate::arch::{
    Global, Shared, block_size, commit_copies, opaque, sync_block, thread_index, wait_for_copies,
};
use crate::index::div_rem;
use crate::kernel::Kernel;
use crate::scalar::{Real, Run, Vector};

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
        let block = if params.last_block == 0 { block } else { params.last_block - block };
        for round in 0.. {
            let seat = Seat::new(params, block, round);
            let shift = Self::fetch(params, &seat);
            wait_for_copies(0);
            sync_block();
            if params.prefetches && seat.is_busy {
                Self::prefetch(params, &seat);
            }
            Self::take_steps(params, shift);
            // Working the seat out anew leaves its registers to the steps.
            let seat = Seat::new(params, block, round);
            if seat.is_busy {
                Self::update(params, &seat);
            }
            if params.groups.parts == 0
                || seat.round.start + params.groups.round_stride >= seat.part.end
            {
                if params.running_sum.len > 0 {
                    Self::update_head(params, block, round);
                }
                return;
            }
            if params.running_sum.len > 0 {
                Self::add_to_running_sum(params, round == 0);
            }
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
        let (unit, part_stride, part_span, place) = match groups.parts {
            0 => (block * u64::from(teams.slots) + u64::from(slot), 1, 1, 0),
            _ => (block, groups.part_stride, groups.part_span, slot),
        };
        let (part_index, piece) =
            if pieces.count == 1 { (unit, 0) } else { div_rem(unit, pieces.count) };
        let part_start = groups.first + part_index * part_stride;
        let part = part_start..(part_start + part_span).min(groups.end);
        let round_start = part_start + u64::from(round) * groups.round_stride;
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

    /// This seat's piece of an item's vector.
    ///
    /// # Safety
    /// The item must exist.
    unsafe fn window<T: Real>(&self, params: &PassParams, of: &Vectors, item: u64) -> Window<T> {
        self.piece.of(&params.pieces, of.items.locate(item), of.strides, of.rows)
    }
}

impl<T: Real, const N: usize, const PLANES: usize, const LINES: usize, const THREADS: u32>
    Pass<T, N, PLANES, LINES, THREADS>
{
    /// Each team fetches its piece and its own factors, and the block those that all items share.
    /// Returns where in its slot the piece starts.
    ///
    /// # Safety
    /// Every thread must call this, and nothing may be using shared memory.
    unsafe fn fetch(params: &PassParams, seat: &Seat) -> u32 {
        let PassParams { own_factors, common_factors, .. } = *params;
        let mut shift = 0;
        if seat.is_busy {
            let x = seat.window::<T>(params, &params.x, seat.item);
            shift = x.fetch(Self::slot(params, seat.slot), seat.team, params.fetch);
            fetch_factors::<T, N>(params, 0..own_factors, seat.item, seat.slot, seat.team);
        }
        if common_factors > 0 {
            let block = Crew { member: opaque(thread_index()), size: block_size() };
            fetch_factors::<T, N>(params, own_factors..own_factors + common_factors, 0, 0, block);
        }
        commit_copies();
        shift
    }

    /// # Safety
    /// The seat must be busy.
    unsafe fn prefetch(params: &PassParams, seat: &Seat) {
        let next = seat.item + params.groups.round_stride;
        if params.groups.parts == 0 {
            seat.window::<T>(params, &params.y, seat.item).prefetch(seat.team);
        } else if next < seat.part.end {
            seat.window::<T>(params, &params.x, next).prefetch(seat.team);
        }
    }

    /// Slots with no item take the steps too, on whatever they hold.
    ///
    /// # Safety
    /// Every thread must reach this same call, with the slots and the factors settled.
    unsafe fn take_steps(params: &PassParams, shift: u32) {
        let teams = &params.teams;
        let (slot_index, member) = teams.size.div_rem(opaque(thread_index()));
        let member = if slot_index < teams.slots { member } else { u32::MAX };
        for index in 0..params.step_count {
            let stepper = Stepper::<T, N> {
                slot: Self::slot(params, slot_index),
                shift: if index == 0 { shift } else { 0 },
                slot_index,
                // Hidden, or all of a thread's fibres would be worked out early, and kept in registers.
                member: opaque(member),
                team: teams.size.get(),
            };
            let step = &params.steps[index.min(MAX_FACTORS as u32 - 1) as usize];
            match (PLANES > 0 && step.paired, step.exact) {
                (true, true) => stepper.pair::<PLANES, true>(step),
                (true, false) => stepper.pair::<PLANES, false>(step),
                (false, true) => stepper.single::<LINES, true>(step),
                (false, false) => stepper.single::<LINES, false>(step),
            }
            sync_block();
        }
    }

    /// # Safety
    /// The seat must be busy, and the slots settled.
    unsafe fn update(params: &PassParams, seat: &Seat) {
        let (vector, strides, mut update) = if params.groups.parts == 0 {
            let (terms, beta) = (Self::slots(params, seat.slot, 1), T::from_raw(params.beta));
            (
                params.y.items.locate(seat.item),
                params.y.strides,
                Update { params, crew: seat.team, terms, beta },
            )
        } else {
            Self::shared_update(params, seat)
        };
        // The head of the piece goes to the running sum instead.
        update.crew.member += params.running_sum.len;
        let target = seat.piece.of(&params.pieces, vector, strides, params.y.rows);
        if PLANES == 0 && LINES == 1 {
            target.update::<4>(&update)
        } else {
            target.update::<8>(&update)
        }
    }

    /// # Safety
    /// Every thread must call this, with the slots settled.
    unsafe fn add_to_running_sum(params: &PassParams, is_first: bool) {
        let sums = Shared::<T>::START.offset(params.running_sum.first).cast::<Vector<T>>();
        let terms = Self::slot(params, 0).cast::<Vector<T>>();
        let mut index = opaque(thread_index());
        while index < params.running_sum.vectors {
            let sum = if is_first { T::ZERO.splat() } else { sums.offset(index).load() };
            let term = terms.offset(index).load();
            sums.offset(index).store(Run::from_fn(|lane| sum[lane].plus(term[lane])));
            index += block_size();
        }
    }

    /// After the last round, writes the head of the piece, which the rounds leave out: the slot's
    /// elements, plus the running sum's if there were earlier rounds.
    ///
    /// # Safety
    /// The block must have one slot, which is settled, as is the running sum.
    unsafe fn update_head(params: &PassParams, block: u64, last_round: u32) {
        // These elements are as untouched as in the first round.
        let seat = Seat::new(params, block, 0);
        if seat.is_busy {
            let (vector, strides, update) = Self::shared_update(params, &seat);
            let (count, pitch) = (1 + u32::from(last_round > 0), params.running_sum.first);
            let terms = Terms { count, pitch, ..update.terms };
            let target = seat.piece.of(&params.pieces, vector, strides, params.y.rows);
            target.head(params.running_sum.len).update::<4>(&Update { terms, ..update });
        }
    }

    /// The teams whose items go to one output in this round add their results together: into the
    /// output, or into the block's partial sum. Returns that vector, its strides and the update.
    ///
    /// # Safety
    /// The seat must be busy.
    unsafe fn shared_update<'a>(
        params: &'a PassParams,
        seat: &Seat,
    ) -> (Global<T>, [i64; 3], Update<'a, T>) {
        let (PassParams { y, groups, .. }, Seat { part, round, team, .. }) = (params, seat);
        let (row, start, end) = groups.of(&y.items, seat.item);
        let (vector, strides, is_untouched, beta) =
            if groups.writes_partial(&y.items, seat.part_index, start) {
                let inner = params.pieces.inner as i64;
                let dense = [i64::from(y.rows) * inner, inner, 1];
                let offset = seat.part_index * groups.partial_pitch;
                (
                    Global::new(groups.partials).offset(offset as i64),
                    dense,
                    round.start == part.start,
                    T::ZERO,
                )
            } else {
                (y.items.at_row(row), y.strides, start >= round.start, T::from_raw(params.beta))
            };
        let first = start.max(round.start);
        let (before, count) = ((seat.item - first) as u32, (end.min(round.end) - first) as u32);
        let update = Update {
            params,
            crew: Crew { member: before * team.size + team.member, size: count * team.size },
            terms: Self::slots(params, seat.slot - before, count),
            beta: if is_untouched { beta } else { T::ONE },
        };
        (vector, strides, update)
    }

    fn slots(params: &PassParams, first: u32, count: u32) -> Terms<T> {
        Terms { first: Self::slot(params, first), count, pitch: params.teams.slot_pitch }
    }

    fn slot(params: &PassParams, slot: u32) -> Shared<T> {
        Shared::START.offset(slot * params.teams.slot_pitch)
    }
}
