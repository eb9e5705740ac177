//! A block's jobs: which they are, and their way through its buffers.

use core::marker::PhantomData;

use super::pair::apply_pair;
use super::step::{apply, fetch_factor};
use super::walk::Tile;
use super::wide_pair::apply_wide_pair;
use super::{
    MmaPassParams, MmaPassSpec, MmaStep, Overlap, PAIRED_PLANES, Phase, Refetch, TILE_RANK,
};
use crate::arch::{
    Counter, Global, Shared, Target, block_size, commit_copies, complete_stores, elect_one,
    fence_proxy_async, grid_dependency_wait, opaque, shuffle, sync_block, thread_index,
    uniform_warp_index, wait_for_copies, wait_for_stores,
};
use crate::kernel::Kernel;
use crate::scalar::{Real, Run, Vector};

/// The pass for factors of up to 8·`ACROSS` rows, in tasks of 16·`DOWN` fibres, with at most this many
/// registers in a thread. If it `HOLDS` factors, a step loads its own once, and not in every task.
pub struct MmaPass<
    T,
    const DOWN: usize,
    const ACROSS: usize,
    const REGISTERS: u32,
    const HOLDS: bool,
>(PhantomData<T>);

/// Job j is tile j % tiles of item `first_item` + j / tiles.
#[derive(Clone, Copy)]
struct Jobs {
    first_item: u64,
    first: u32,
    end: u32,
    /// From one of the block's to the next.
    step: u32,
    /// The block's split, if outputs are shared.
    split: u32,
    /// The items that earlier laps of a ring took, in x and in y.
    lapped: [u32; 2],
}

impl<T: Real, const DOWN: usize, const ACROSS: usize, const REGISTERS: u32, const HOLDS: bool>
    Kernel for MmaPass<T, DOWN, ACROSS, REGISTERS, HOLDS>
{
    type Params = MmaPassParams;
    const SPEC: MmaPassSpec = MmaPassSpec {
        dtype: T::DTYPE,
        rows: 8 * ACROSS as u32,
        fibres: 16 * DOWN as u32,
        holds: HOLDS,
        planes: match (ACROSS, HOLDS) {
            (1, _) => PAIRED_PLANES,
            (2, true) => 1,
            _ => 0,
        },
    };
    const THREADS: u32 = 512 / REGISTERS * 128;
    const BLOCKS_PER_SM: u32 = 1;
    const TARGET: Target = Target::Sm90;
    const DEPENDENT_LAUNCH: bool = true;
    const WIDENS_TO_F64: bool = size_of::<T>() < size_of::<f64>();

    unsafe fn run(MmaPassParams { overlap, phases }: &MmaPassParams, block: u64) {
        grid_dependency_wait();
        let (jobs, batch) = if overlap.counters == 0 {
            (Jobs::of_block(&phases[1], block as u32), 0)
        } else {
            let (period, rank) = overlap.period.narrow_div_rem(overlap.draw_ticket());
            if rank < overlap.producers {
                if period < overlap.batches {
                    Self::take_jobs(&phases[0], overlap.jobs(&phases[0], 0, [period, rank]));
                    overlap.finish((&phases[0], 0), period);
                }
                return;
            }
            let Some(batch) = period.checked_sub(overlap.lag) else { return };
            (overlap.jobs(&phases[1], 1, [batch, rank - overlap.producers]), batch)
        };
        Self::take_jobs(&phases[1], jobs);
        if overlap.counters != 0 {
            overlap.finish((&phases[1], 1), batch);
        }
    }
}

impl Phase {
    fn step(&self, index: u32) -> &MmaStep {
        // The minimum spares a bounds check.
        &self.steps[index.min(TILE_RANK as u32 - 1) as usize]
    }
}

impl Overlap {
    fn finished(&self, pass: u32, batch: u32) -> Counter {
        Counter(Global::new(self.counters).offset(i64::from(1 + 2 * batch + pass)))
    }

    /// # Safety
    /// Every thread must reach this same call.
    unsafe fn finish(&self, (phase, pass): (&Phase, u32), batch: u32) {
        // This empties L1, which other blocks are using.
        if phase.runs[1].len > 0 {
            complete_stores();
        }
        sync_block();
        if thread_index() == 0 {
            self.finished(pass, batch).signal();
        }
    }

    /// Returns the block's ticket, once all that it reads has been written, and all that it overwrites read.
    ///
    /// # Safety
    /// Every thread must reach this same call, and nothing may be using shared memory.
    unsafe fn draw_ticket(&self) -> u32 {
        if thread_index() == 0 {
            let ticket = Counter(Global::new(self.counters)).take_ticket();
            let (period, rank) = self.period.narrow_div_rem(ticket);
            let (pass, behind, blocks) = match rank < self.producers {
                true => (1, self.ring.get() as u32, self.period.get() as u32 - self.producers),
                false => (0, self.lag, self.producers),
            };
            if period >= behind {
                self.finished(pass, period - behind).wait_for(blocks);
            }
            Shared::START.store(ticket);
        }
        sync_block();
        // The shuffle shows ptxas that all lanes agree, so the jobs stay in uniform registers.
        let ticket = shuffle(Shared::<i32>::START.load(), 0);
        sync_block();
        ticket as u32
    }

    /// Those of the block that has this `rank` in a `pass` over a `batch`. In the last batch, it may have none.
    fn jobs(&self, phase: &Phase, pass: u32, [batch, rank]: [u32; 2]) -> Jobs {
        let first_item = phase.groups.first + u64::from(batch * self.items);
        let items = (phase.groups.end - first_item).min(self.items.into()) as u32;
        let jobs = Jobs::share(phase, rank);
        let lapped = (batch - self.ring.narrow_div_rem(batch).1) * self.items;
        let lapped = if pass == 0 { [0, lapped] } else { [lapped, 0] };
        Jobs { first_item, end: jobs.end.min(items * phase.tiles.get() as u32), lapped, ..jobs }
    }
}

impl Jobs {
    fn of_block(phase: &Phase, block: u32) -> Self {
        let block = if phase.last_block == 0 { block } else { phase.last_block - block };
        let (groups, tiles) = (&phase.groups, phase.tiles.get() as u32);
        if groups.splits == 0 {
            return Self::share(phase, block);
        }
        let (split, tile) = phase.tiles.narrow_div_rem(block);
        let first_item = groups.first + u64::from(split) * groups.split_stride;
        let items = (groups.end - first_item).min(groups.split_stride) as u32;
        Self { first_item, first: tile, end: items * tiles, step: tiles, split, lapped: [0; 2] }
    }

    fn share(phase: &Phase, block: u32) -> Self {
        let start = |block: u32| block * phase.rounds + block.min(phase.longer_blocks);
        let first_item = phase.groups.first;
        Self {
            first_item,
            first: start(block),
            end: start(block + 1),
            step: 1,
            split: 0,
            lapped: [0; 2],
        }
    }

    /// The item and the tile of a job.
    fn get<'a>(&self, phase: &'a Phase, job: u32) -> (u64, Tile<'a>) {
        // Hidden, so that what is found anew takes no registers from the steps.
        let (item, tile) = phase.tiles.narrow_div_rem(opaque(job));
        (self.first_item + u64::from(item), Tile::new(phase, tile))
    }
}

impl<T: Real, const DOWN: usize, const ACROSS: usize, const REGISTERS: u32, const HOLDS: bool>
    MmaPass<T, DOWN, ACROSS, REGISTERS, HOLDS>
{
    /// # Safety
    /// Every thread must reach this same call, and nothing may be using shared memory.
    unsafe fn take_jobs(phase: &Phase, jobs: Jobs) {
        if jobs.first >= jobs.end {
            return;
        }
        let (item, memory) = (jobs.get(phase, jobs.first).0, Shared::<T>::START.in_register());
        Self::fetch_factors(phase, item, [memory; 2], |refetch| refetch != Refetch::ForEachJob);
        // With two buffers, the first turn only fetches and the last only computes.
        let ahead = if phase.second_buffer == 0 { 0 } else { jobs.step };
        let (mut next, mut filled, mut parity) = (jobs.first, 0, 1);
        // Where the last tile that was fetched starts.
        let mut fetched = 0;
        phase.prepare_runs();
        while next < jobs.end + ahead {
            if next > jobs.first {
                if ahead > 0 {
                    wait_for_copies(0);
                    phase.wait_for_runs(parity);
                }
                if phase.runs[0].len == 0 && phase.runs[1].len > 0 {
                    wait_for_stores::<0>();
                }
                sync_block();
            }
            let earlier = fetched;
            if next < jobs.end {
                fetched = filled + Self::fetch(phase, &jobs, next, [memory, memory.offset(filled)]);
                parity ^= 1;
            }
            commit_copies();
            filled = phase.second_buffer - filled;
            if next >= jobs.first + ahead {
                let start = if ahead > 0 { earlier } else { fetched };
                Self::take_job(phase, &jobs, (next - ahead, parity), memory, start);
            }
            next = opaque(next + jobs.step);
        }
        if phase.runs[1].len > 0 {
            wait_for_stores::<0>();
        }
    }

    /// Starts to copy the tile of a `job` and its own factors, and returns how far into the `buffer` that tile starts.
    ///
    /// # Safety
    /// Every thread must reach this same call, and nothing but stores of runs may be using the buffer.
    unsafe fn fetch(phase: &Phase, jobs: &Jobs, job: u32, [memory, buffer]: [Shared<T>; 2]) -> u32 {
        let (item, tile) = jobs.get(phase, job);
        let (vector, mut shift) = (phase.x.locate(item - u64::from(jobs.lapped[0])), 0);
        if phase.runs[0].len > 0 {
            shift = tile.fetch_runs::<T>(vector, buffer);
        } else {
            tile.fetch::<T>(vector, buffer);
        }
        if phase.refetches[Refetch::ForEachJob as usize] {
            Self::fetch_factors(phase, item, [memory, buffer], |refetch| {
                refetch == Refetch::ForEachJob
            });
        }
        shift
    }

    /// Takes a `job` whose tile has this `start` in the `memory`, and whose fetch has this `parity`.
    ///
    /// # Safety
    /// Every thread must reach this same call. The job must be in its buffer, or with only one, on its way.
    unsafe fn take_job(
        phase: &Phase,
        jobs: &Jobs,
        (job, parity): (u32, u32),
        memory: Shared<T>,
        start: u32,
    ) {
        let buffer = memory.offset(start);
        let (item, tile) = jobs.get(phase, job);
        if phase.prefetch.starts > 0 {
            tile.prefetch::<T>(phase.y.locate(item));
        }
        if phase.second_buffer == 0 {
            wait_for_copies(0);
            phase.wait_for_runs(parity);
            sync_block();
            if phase.next_len > 0
                && job + jobs.step < jobs.end
                && uniform_warp_index() == 0
                && elect_one()
            {
                let (item, next) = jobs.get(phase, job + jobs.step);
                let start = phase.x.locate::<T>(item - u64::from(jobs.lapped[0])).cast::<u8>();
                start
                    .offset(next.corner[0] as i64 * phase.fetch.strides[0])
                    .cast::<T>()
                    .prefetch_run(next.depth * phase.next_len);
            }
        }
        let mut index = 0;
        while index < phase.step_count {
            let starts = [memory, memory.offset(start / T::LANES as u32 * T::LANES as u32)];
            let (step, fragments) = (phase.step(index), |step| Self::fragments(step, starts));
            let count = tile.depth * step.fibres;
            if Self::SPEC.planes > 0 && step.is_paired {
                index += 1;
                let steps = [step, phase.step(index)];
                let memory = (buffer, steps.map(fragments));
                match ACROSS {
                    1 => apply_pair(steps, memory, count),
                    _ => apply_wide_pair(steps, memory, count),
                }
            } else {
                apply::<T, DOWN, ACROSS, HOLDS>(step, (buffer, fragments(step)), count);
            }
            index += 1;
            if index == phase.step_count && phase.runs[1].len > 0 {
                fence_proxy_async();
            }
            sync_block();
        }

        let (item, tile) = jobs.get(phase, job);
        if phase.refetches[Refetch::ForEachItem as usize]
            && job + jobs.step < jobs.end
            && jobs.get(phase, job + jobs.step).0 != item
        {
            Self::fetch_factors(phase, item + 1, [memory; 2], |refetch| {
                refetch == Refetch::ForEachItem
            });
            commit_copies();
        }
        let (mut result, mut beta) = (buffer, T::from_raw(phase.beta));
        let (mut vector, mut walk) = (phase.y.locate(item - u64::from(jobs.lapped[1])), 0);
        if phase.runs[1].len > 0 && tile.store_runs(vector, buffer) {
            return;
        }
        let groups = &phase.groups;
        if groups.splits > 0 {
            let (row, start, end) = groups.of(&phase.y, item);
            // Those of the output's items that this block has.
            let own = start.max(jobs.first_item)..end.min(jobs.first_item + groups.split_stride);
            let mut is_first = item == own.start;
            if phase.running_sum != 0 && own.end - own.start > 1 {
                result = memory.offset(phase.running_sum);
                Self::add_to_running_sum(phase, [result, buffer], is_first);
                if item + 1 < own.end {
                    return;
                }
                sync_block();
                is_first = true;
            }
            vector = phase.y.at_row(row);
            if groups.writes_partial(&phase.y, jobs.split.into(), start) {
                let offset = u64::from(jobs.split) * groups.partial_pitch;
                (vector, walk, beta) =
                    (Global::new(groups.partials).offset(offset as i64), 1, T::ZERO);
            } else {
                is_first &= start == own.start;
            }
            beta = if is_first { beta } else { T::ONE };
        }
        tile.update(&phase.updates[walk], vector, result, beta);
    }

    fn fragments(step: &MmaStep, [memory, buffer]: [Shared<T>; 2]) -> Shared<T> {
        if step.refetch == Refetch::ForEachJob { buffer } else { memory }.offset(step.fragments)
    }

    /// # Safety
    /// As for [`fetch_factor`], with each factor that `is_due`.
    unsafe fn fetch_factors(
        phase: &Phase,
        item: u64,
        starts: [Shared<T>; 2],
        is_due: impl Fn(Refetch) -> bool,
    ) {
        for index in 0..phase.step_count {
            let step = phase.step(index);
            if is_due(step.refetch) {
                fetch_factor::<T, ACROSS>(step, item, Self::fragments(step, starts));
            }
        }
    }

    /// Each thread has its own vectors of the sum, so this needs no barrier.
    ///
    /// # Safety
    /// Every thread must call this, with the `tile` settled.
    unsafe fn add_to_running_sum(phase: &Phase, [sum, tile]: [Shared<T>; 2], is_first: bool) {
        let sums = sum.cast::<Vector<T>>();
        let mut index = opaque(thread_index());
        while index < phase.tile_vectors {
            let sum = if is_first { T::ZERO.splat() } else { sums.offset(index).load() };
            let term = tile.cast::<Vector<T>>().offset(index).load();
            sums.offset(index).store(Run::from_fn(|lane| sum[lane].plus(term[lane])));
            index = opaque(index + block_size());
        }
    }
}
