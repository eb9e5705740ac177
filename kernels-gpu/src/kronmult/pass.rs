//! One pass over a batch of vectors: fetch, steps, update, round after round.

use core::marker::PhantomData;
use core::ops::Range;

use super::step::Stepper;
use super::transfer::{GlobalTile, Terms, Threads, Tile, Update, fetch_factors};
use super::{MAX_FACTORS, PassParams, PassSpec, Vectors};
use crate::arch::{
    Global, Shared, block_size, commit_copies, opaque, sync_block, thread_index, wait_for_copies,
};
use crate::index::div_rem;
use crate::kernel::Kernel;
use crate::scalar::{Number, Run, Vector};

/// The pass for factors up to `N` × `N`. See [`PassSpec`] for `PLANES` and `LINES`. A block has at
/// most `THREADS` threads, which get the whole register file between them.
pub struct Pass<T, const N: usize, const PLANES: usize, const LINES: usize, const THREADS: u32>(
    PhantomData<T>,
);

impl<T: Number, const N: usize, const PLANES: usize, const LINES: usize, const THREADS: u32> Kernel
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
            let work = Work::new(params, block, round);
            let shift = Self::fetch(params, &work);
            wait_for_copies(0);
            sync_block();
            if params.prefetches && work.is_busy {
                Self::prefetch(params, &work);
            }
            Self::take_steps(params, shift);
            // Finding the work anew leaves its registers to the steps.
            let work = Work::new(params, block, round);
            if work.is_busy {
                Self::update(params, &work);
            }
            if params.groups.splits == 0
                || work.round.start + params.groups.round_stride >= work.split.end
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

/// A thread's work in one round.
struct Work {
    team: u32,
    threads: Threads,
    tile: Tile,
    /// The index of the block's split, and its items.
    split_index: u64,
    split: Range<u64>,
    /// The items whose results may be added to this one's.
    round: Range<u64>,
    item: u64,
    /// Whether the item exists.
    is_busy: bool,
}

impl Work {
    fn new(params: &PassParams, block: u64, round: u32) -> Self {
        let PassParams { groups, tiles, teams, .. } = params;
        let (team, rank) = teams.size.div_rem(opaque(thread_index()));
        // With no shared outputs, every team is a split of one item to itself.
        let (unit, split_stride, split_span, place) = match groups.splits {
            0 => (block * u64::from(teams.count) + u64::from(team), 1, 1, 0),
            _ => (block, groups.split_stride, groups.split_span, team),
        };
        let (split_index, tile) =
            if tiles.count == 1 { (unit, 0) } else { div_rem(unit, tiles.count) };
        let split_start = groups.first + split_index * split_stride;
        let split = split_start..(split_start + split_span).min(groups.end);
        let round_start = split_start + u64::from(round) * groups.round_stride;
        let item = round_start + u64::from(place);
        Self {
            team,
            threads: Threads { rank, size: teams.size.get() },
            tile: Tile::new(tiles, tile),
            split_index,
            round: round_start..round_start + u64::from(teams.count),
            item,
            is_busy: team < teams.count && item < split.end,
            split,
        }
    }

    /// This thread's tile of an item's vector.
    ///
    /// # Safety
    /// The item must exist.
    unsafe fn global_tile<T: Number>(
        &self,
        params: &PassParams,
        of: &Vectors,
        item: u64,
    ) -> GlobalTile<T> {
        self.tile.of(&params.tiles, of.items.locate(item), of.strides, of.rows)
    }
}

impl<T: Number, const N: usize, const PLANES: usize, const LINES: usize, const THREADS: u32>
    Pass<T, N, PLANES, LINES, THREADS>
{
    /// Each team fetches its tile and its own factors, and the block those that all items share.
    /// Returns where in its buffer the tile starts.
    ///
    /// # Safety
    /// Every thread must call this, and nothing may be using shared memory.
    unsafe fn fetch(params: &PassParams, work: &Work) -> u32 {
        let PassParams { own_factors, common_factors, .. } = *params;
        let mut shift = 0;
        if work.is_busy {
            let x = work.global_tile::<T>(params, &params.x, work.item);
            shift = x.fetch(Self::buffer(params, work.team), work.threads, params.fetch);
            fetch_factors::<T, N>(params, 0..own_factors, work.item, work.team, work.threads);
        }
        if common_factors > 0 {
            let block = Threads { rank: opaque(thread_index()), size: block_size() };
            fetch_factors::<T, N>(params, own_factors..own_factors + common_factors, 0, 0, block);
        }
        commit_copies();
        shift
    }

    /// # Safety
    /// The thread must have an item.
    unsafe fn prefetch(params: &PassParams, work: &Work) {
        let next = work.item + params.groups.round_stride;
        if params.groups.splits == 0 {
            work.global_tile::<T>(params, &params.y, work.item).prefetch(work.threads);
        } else if next < work.split.end {
            work.global_tile::<T>(params, &params.x, next).prefetch(work.threads);
        }
    }

    /// Teams with no item take the steps too, on whatever they hold.
    ///
    /// # Safety
    /// Every thread must reach this same call, with the buffers and the factors settled.
    unsafe fn take_steps(params: &PassParams, shift: u32) {
        let teams = &params.teams;
        let (team, rank) = teams.size.div_rem(opaque(thread_index()));
        let (team, rank) =
            if team < teams.count { (team, rank) } else { (teams.count - 1, u32::MAX / 2) };
        for index in 0..params.step_count {
            let stepper = Stepper::<T, N> {
                buffer: Self::buffer(params, team),
                shift: if index == 0 { shift } else { 0 },
                team,
                // Hidden, or all of a thread's fibres would be worked out early, and kept in registers.
                rank: opaque(rank),
                team_size: teams.size.get(),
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
    /// The thread must have an item, and the buffers must be settled.
    unsafe fn update(params: &PassParams, work: &Work) {
        let (vector, strides, mut update) = if params.groups.splits == 0 {
            let (terms, beta) = (Self::buffers(params, work.team, 1), T::from_raw(params.beta));
            (
                params.y.items.locate(work.item),
                params.y.strides,
                Update { params, threads: work.threads, terms, beta },
            )
        } else {
            Self::shared_update(params, work)
        };
        // The head of the tile goes to the running sum instead.
        update.threads.rank += params.running_sum.len;
        let target = work.tile.of(&params.tiles, vector, strides, params.y.rows);
        if PLANES == 0 && LINES == 1 {
            target.update::<4>(&update)
        } else {
            target.update::<8>(&update)
        }
    }

    /// # Safety
    /// Every thread must call this, with the buffers settled.
    unsafe fn add_to_running_sum(params: &PassParams, is_first: bool) {
        let sums = Shared::<T>::START.offset(params.running_sum.first).cast::<Vector<T>>();
        let terms = Self::buffer(params, 0).cast::<Vector<T>>();
        let mut index = opaque(thread_index());
        while index < params.running_sum.vectors {
            let sum = if is_first { T::ZERO.splat() } else { sums.offset(index).load() };
            let term = terms.offset(index).load();
            sums.offset(index).store(Run::from_fn(|lane| sum[lane].plus(term[lane])));
            index += block_size();
        }
    }

    /// After the last round, writes the head of the tile, which the rounds leave out: the buffer's
    /// elements, plus the running sum's if there were earlier rounds.
    ///
    /// # Safety
    /// The block must have one team, which is settled, as is the running sum.
    unsafe fn update_head(params: &PassParams, block: u64, last_round: u32) {
        // These elements are as untouched as in the first round.
        let work = Work::new(params, block, 0);
        if work.is_busy {
            let (vector, strides, update) = Self::shared_update(params, &work);
            let (count, pitch) = (1 + u32::from(last_round > 0), params.running_sum.first);
            let terms = Terms { count, pitch, ..update.terms };
            let target = work.tile.of(&params.tiles, vector, strides, params.y.rows);
            target.head(params.running_sum.len).update::<4>(&Update { terms, ..update });
        }
    }

    /// The teams whose items go to one output in this round add their results together: into the
    /// output, or into the block's partial sum. Returns that vector, its strides and the update.
    ///
    /// # Safety
    /// The thread must have an item.
    unsafe fn shared_update<'a>(
        params: &'a PassParams,
        work: &Work,
    ) -> (Global<T>, [i64; 3], Update<'a, T>) {
        let (PassParams { y, groups, .. }, Work { split, round, threads, .. }) = (params, work);
        let (row, start, end) = groups.of(&y.items, work.item);
        let (vector, strides, is_untouched, beta) =
            if groups.writes_partial(&y.items, work.split_index, start) {
                let inner = params.tiles.inner as i64;
                let dense = [i64::from(y.rows) * inner, inner, 1];
                let offset = work.split_index * groups.partial_pitch;
                (
                    Global::new(groups.partials).offset(offset as i64),
                    dense,
                    round.start == split.start,
                    T::ZERO,
                )
            } else {
                (y.items.at_row(row), y.strides, start >= round.start, T::from_raw(params.beta))
            };
        let first = start.max(round.start);
        let (before, count) = ((work.item - first) as u32, (end.min(round.end) - first) as u32);
        let update = Update {
            params,
            threads: Threads {
                rank: before * threads.size + threads.rank,
                size: count * threads.size,
            },
            terms: Self::buffers(params, work.team - before, count),
            beta: if is_untouched { beta } else { T::ONE },
        };
        (vector, strides, update)
    }

    fn buffers(params: &PassParams, first: u32, count: u32) -> Terms<T> {
        Terms { first: Self::buffer(params, first), count, pitch: params.teams.pitch }
    }

    fn buffer(params: &PassParams, team: u32) -> Shared<T> {
        Shared::START.offset(team * params.teams.pitch)
    }
}
