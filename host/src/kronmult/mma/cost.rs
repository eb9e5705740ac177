//! A model of the cycles that a pass on the tensor cores takes.
//!
//! As for GEMM, the busiest unit of a multiprocessor, the latency of its blocks and the bandwidth of memory
//! add as a norm.

use ferrokern_kernels::arch::WARP_SIZE;
use ferrokern_kernels::kronmult::mma::{FRAGMENT, Refetch, held_turns};
use ferrokern_kernels::scalar::Dtype;

use super::launch::leap;
use super::layout::count;
use super::tiling::{Overlap, Tiling};
use crate::cost::overlapped;
use crate::device::{Card, SECTOR_BYTES};
use crate::kronmult::model::Model;
use crate::kronmult::schedule::Task;

/// What a job does, summed over its warps.
#[derive(Clone, Copy, Default)]
pub struct Job {
    warps: f64,
    steps: f64,
    /// Planes of paired steps, counted as narrow ones, and tasks of the others.
    planes: f64,
    tasks: f64,
    /// Turns of the latter tasks' loops along k.
    turns: f64,
    /// Those of the tasks, and of the turns, whose factor is held in registers.
    held: [f64; 2],
    /// How many times longer than an even share the warp with the most tasks takes.
    imbalance: f64,
    /// Instructions down and across a task.
    shape: [f64; 2],
    /// Stores of the steps that are not left out.
    stores: f64,
    /// Walks that are started.
    starts: f64,
    /// Turns of those that fetch, and of those that update.
    moves: [f64; 2],
    /// Accesses to the whole tile, before and after.
    lens: [f64; 2],
    /// The runs that TMA moves in their place, and whether it does so on each side.
    runs: f64,
    in_runs: [bool; 2],
    size: f64,
}

/// What a pass asks of the card.
#[derive(Clone, Copy)]
pub struct Demand {
    job: Job,
    jobs: f64,
    blocks: f64,
    resident: f64,
    buffers: f64,
    /// Fragments that a job fetches on average, and whether it waits for them.
    fragments: f64,
    refetches: f64,
    /// The share of jobs that update global memory, and of those that add to a running sum.
    updates: f64,
    additions: f64,
    /// Whether an update reads global memory.
    reads_y: bool,
    /// Bytes of all vectors and factors, and those that rows waste by straddling sectors.
    bytes: [f64; 2],
    wasted: f64,
    partials: f64,
}

impl Job {
    pub fn new(task: &Task, tiling: &Tiling) -> Self {
        let (layout, spec, warps) =
            (&tiling.layout, &tiling.variant.spec, tiling.threads / WARP_SIZE);
        let mut job = Self {
            warps: warps.into(),
            steps: layout.sweeps().count() as f64,
            shape: [spec.fibres / 16, spec.rows / FRAGMENT[0]].map(f64::from),
            size: task.dtype.size() as f64,
            ..Self::default()
        };
        for sweep in layout.sweeps() {
            let tasks = layout.tasks(spec, &sweep);
            job.imbalance +=
                f64::from(tasks.next_multiple_of(warps)) / f64::from(tasks) / job.steps;
            if sweep.len() == 2 {
                let columns = sweep.map(|step| layout.axes[layout.steps[step]].extents[0]);
                // A wide plane moves as much as a narrow one in each of its turns.
                let turns = columns.fold(0, u32::max).div_ceil(FRAGMENT[1]);
                job.planes +=
                    f64::from(tasks * if spec.has_wide_pairs() { turns } else { spec.planes });
                continue;
            }
            let axis = layout.axes[layout.steps[sweep.start]];
            let [turns, rows] = axis.extents.map(|len| len.div_ceil(FRAGMENT[1]));
            job.tasks += f64::from(tasks);
            job.turns += f64::from(tasks * turns);
            if spec.holds && held_turns(spec.rows, [axis.extents[1], axis.extents[0]]).is_some() {
                job.held = [job.held[0] + f64::from(tasks), job.held[1] + f64::from(tasks * turns)];
            }
            job.stores += f64::from(tasks * rows * spec.fibres / 8);
        }
        for side in 0..2 {
            let (extents, lanes) = (layout.extents(side), tiling.lanes());
            job.lens[side] = f64::from(count(&extents) * task.dtype.size() as u32) / 128.0;
            if let Some((_, axes)) = layout.runs(side, lanes).filter(|_| tiling.in_runs[side]) {
                (job.runs, job.in_runs[side]) = (job.runs + f64::from(count(&axes)), true);
                continue;
            }
            let is_aligned =
                task.inner == 1 || (task.inner as u32 | tiling.tile[1]).is_multiple_of(lanes);
            let unit = if is_aligned && layout.has_vectors(side, lanes) { lanes } else { 1 };
            let (units, lines) = (count(&extents[1..]) / unit, extents[0].0);
            let leap = leap([units, lines], tiling.threads);
            let starts = f64::from((units * leap).div_ceil(WARP_SIZE));
            job.starts += starts;
            job.moves[side] = starts * f64::from(lines.div_ceil(4 * leap));
        }
        job
    }

    pub fn demand(&self, card: &Card, task: &Task, tiling: &Tiling) -> Demand {
        let (jobs, items) = (tiling.tiles(task.items) as f64, task.items as f64);
        let splits = if task.sums { tiling.splits(card, task.items) } else { 0 };
        let blocks =
            if task.sums { splits * tiling.tiles(1) } else { tiling.blocks(card, task.items) }
                as f64;
        let (mut fragments, mut refetches) = (0.0, 0.0f64);
        for &(refetch, len) in &tiling.factors {
            let share = match refetch {
                Refetch::Never => blocks / jobs,
                Refetch::ForEachItem => ((blocks + items) / jobs).min(1.0),
                Refetch::ForEachJob => 1.0,
            };
            fragments += share * f64::from(len / WARP_SIZE);
            refetches =
                refetches.max(if refetch == Refetch::ForEachItem { items / jobs } else { 0.0 });
        }
        let others = task.outer as f64 * task.inner as f64 * self.size;
        let read =
            others * task.factors.iter().map(|factor| factor.columns as f64).product::<f64>();
        let written =
            others * task.factors.iter().map(|factor| factor.rows as f64).product::<f64>();
        let own = task.factors.iter().filter(|factor| !factor.is_common);
        let factors =
            own.map(|factor| (factor.rows * factor.columns) as f64).sum::<f64>() * self.size;
        let outputs = if task.sums { splits as f64 } else { items };
        let row_bytes = f64::from(tiling.tile[1]) * self.size;
        let is_cut = (tiling.tile[1] as usize) < task.inner;
        let bytes = [items * (read + factors), outputs * written];
        Demand {
            job: *self,
            jobs,
            blocks,
            resident: tiling.resident.into(),
            buffers: tiling.buffers.into(),
            fragments,
            refetches,
            updates: if tiling.has_running_sum { blocks / jobs } else { 1.0 },
            additions: if tiling.has_running_sum { 1.0 } else { 0.0 },
            reads_y: task.updates || task.sums,
            bytes,
            wasted: if is_cut {
                (bytes[0] + bytes[1]) * f64::from(SECTOR_BYTES) / row_bytes
            } else {
                0.0
            },
            partials: if splits > 1 { bytes[1] } else { 0.0 },
        }
    }
}

/// The cycles of a pass.
struct Times {
    /// What a job takes of its multiprocessor.
    busy: f64,
    /// How long a block stays, if it never has to wait for another.
    life: f64,
    /// Bytes that memory moves for all jobs.
    bytes: f64,
}

impl Demand {
    pub fn new(card: &Card, task: &Task, tiling: &Tiling) -> Self {
        Job::new(task, tiling).demand(card, task, tiling)
    }

    fn times(&self, card: &Card, model: &Model) -> Times {
        let Job { warps, steps, tasks, turns, shape: [down, across], moves, lens, size, .. } =
            self.job;
        let [held_tasks, turns_held] = self.job.held;
        // A warp loads a held factor once for each step.
        let factor_turns =
            turns - turns_held + turns_held * (warps * steps / tasks.max(1.0)).min(1.0);
        let loads = turns * 2.0 * down + factor_turns * across;
        // A plane takes two loads and two stores, and three instructions, or four as part of a wide one.
        let planes = self.job.planes;
        let conversions = if size < 8.0 {
            turns * (2.0 * down + across) + 4.0 * (tasks * down * across + planes)
        } else {
            0.0
        };
        let multiply_adds = (turns * down * across + (2.0 + across) * planes)
            * f64::from(16 * FRAGMENT[0] * FRAGMENT[1]);
        let tensor = multiply_adds / f64::from(card.rates.multiply_adds(Dtype::F64));
        let stepping = tasks
            * (model.per_task + down * (model.per_fibre + model.per_result * across))
            - held_tasks * down * across * model.spared_result
            + (turns - turns_held) * model.per_turn
            + turns * down * across
            + model.per_load * loads
            + model.per_plane * planes
            + conversions;
        let walked = self.job.in_runs.map(|is_in_runs| if is_in_runs { 0.0 } else { 1.0 });
        let per_job = model.per_job + model.per_side * (walked[0] + walked[1]);
        let moving = warps * (per_job + model.per_step * steps)
            + model.per_walk * self.job.starts
            + model.per_fetch * moves[0]
            + model.per_update * moves[1] * self.updates
            + model.per_fragment * self.fragments
            + model.per_addition * lens[1] * self.additions;
        let accesses = model.conflicts * (turns * 2.0 * down + self.job.stores)
            + model.plane_wavefronts * planes
            + factor_turns * across
            + 3.0 * self.fragments;
        let wavefronts = size / 4.0 * accesses
            + walked[0] * lens[0]
            + lens[1] * (walked[1] * self.updates + 3.0 * self.additions);
        let busy = overlapped([
            model.tensor * tensor,
            model.instruction * (stepping + moving),
            model.wavefront * wavefronts,
            model.conversion * conversions,
        ]);

        let lone_steps = model.lone_tensor * tensor
            + model.lone_instruction * stepping
            + model.lone_turn * turns;
        let work = (self.job.imbalance * lone_steps + model.lone_move * moving) / warps;
        let leaving = (1.0 - walked[1]) * model.departure * lens[1] + model.run * self.job.runs;
        let fetch =
            model.fetch_latency + model.arrival * (lens[0] + self.fragments * size / 4.0) + leaving;
        let (first, each) = if self.buffers > 1.0 {
            (fetch, overlapped([fetch, work]))
        } else {
            (0.0, fetch + work)
        };
        let (turn, writing) = match self.reads_y {
            true => (model.update_latency, model.update_memory),
            false => (model.write_latency, model.write_memory),
        };
        let waits = model.refetch_latency * self.refetches + turn * moves[1] * self.updates / warps;
        Times {
            busy,
            life: model.block + first + self.jobs / self.blocks * (each + waits),
            bytes: model.memory * self.bytes[0]
                + writing * self.bytes[1]
                + model.straddling * self.wasted,
        }
    }

    /// The cycles of the pass in a launch of its own.
    pub fn cycles(&self, card: &Card, model: &Model) -> f64 {
        let Times { busy, life, bytes } = self.times(card, model);
        let blocks = (self.blocks / f64::from(card.multiprocessors)).ceil();
        let busy = blocks * self.jobs / self.blocks * busy;
        let latency = (blocks / self.resident).ceil() * life;
        let joining = model.join + model.partials * card.memory_cycles(self.partials);
        let exposed =
            model.start + model.tail * life + if self.partials > 0.0 { joining } else { 0.0 };
        // A few blocks hide less of each other's work than many.
        let (memory, work) = (card.memory_cycles(bytes), overlapped([busy, latency]));
        exposed + overlapped([work, memory]) + model.unhidden * work.min(memory) / self.resident
    }
}

/// The cycles of passes in one launch, of whose blocks a multiprocessor holds as many as of the largest.
pub fn together(card: &Card, model: &Model, demands: &[Demand], overlap: Option<&Overlap>) -> f64 {
    let multiprocessors = f64::from(card.multiprocessors);
    let resident = demands.iter().map(|demand| demand.resident).fold(f64::MAX, f64::min);
    let (mut busy, mut latency, mut bytes, mut tail) = (0.0, 0.0, 0.0, 0.0);
    for demand in demands {
        let times = demand.times(card, model);
        busy += times.busy * demand.jobs / multiprocessors;
        latency += (times.life + model.ticket) * demand.blocks / resident / multiprocessors;
        bytes += times.bytes;
        tail += model.fused_tail * times.life;
    }
    if let Some(overlap) = overlap {
        let ring = (overlap.ring_items() * overlap.item_bytes) as f64 / multiprocessors;
        bytes -= (model.write_memory + model.memory) * demands[0].bytes[1]
            / (1.0 + (ring / model.kept).powi(2));
    }
    model.start + model.fused + tail + overlapped([busy, latency, card.memory_cycles(bytes)])
}
