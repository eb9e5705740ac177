//! Lists the ways to give a pass to blocks, and takes the cheapest.

use std::collections::BTreeMap;
use std::fmt::{self, Display};

use arrayvec::ArrayVec;
use ferrokern_kernels::arch::WARP_SIZE;
use ferrokern_kernels::gemm::FEW_JOBS;
use ferrokern_kernels::kernel::Variant;
use ferrokern_kernels::kronmult::mma::{FRAGMENT, MmaPassParams, MmaPassSpec, Refetch, TILE_RANK};
use ferrokern_kernels::scalar::VECTOR_BYTES;

use super::cost::{self, Demand, Job};
use super::layout::Layout;
use crate::device::{Card, SECTOR_BYTES};
use crate::kronmult::model::H100;
use crate::kronmult::schedule::{MOST_ELEMENTS, Task};

/// A factor with more columns is better left to GEMM.
const MOST_COLUMNS: usize = 128;

/// The most blocks that a multiprocessor holds.
const MOST_RESIDENT: u32 = 32;

/// The sizes to aim at for a tile.
const TILE_KIB: [usize; 10] = [2, 4, 8, 12, 16, 24, 32, 48, 64, 96];

/// The least that the first of two overlapped passes writes for a batch, so that there are few counters.
const BATCH_BYTES: usize = 1 << 20;

/// How far a batch's second pass is behind its first, and the next use of its part of the ring behind that, in
/// cards full of blocks. On an H100, blocks wait for each other if it is less, and L2 overflows if it is more.
const DISTANCES: [f64; 2] = [1.5, 1.3];

/// How long a block stays.
#[derive(Clone, Copy, Debug, Hash)]
pub enum Stay {
    /// The blocks fill the card this many times.
    Waves(u32),
    /// Each takes one job.
    OneJob,
}

#[derive(Clone)]
pub struct Tiling {
    pub variant: &'static Variant<MmaPassParams>,
    pub layout: Layout,
    /// How far a tile goes along the outer and the inner axis.
    pub tile: [u32; 2],
    /// The lengths of those axes in one item.
    pub extents: [usize; 2],
    /// Whether the items are the outer axis of a single vector.
    pub folds_items: bool,
    /// For each step, when its factor is fetched and the room that it takes.
    pub factors: ArrayVec<(Refetch, u32), TILE_RANK>,
    /// For each step, the order of a task's fibres, once that has been chosen.
    pub row_weights: [[u32; 5]; TILE_RANK],
    /// Whether x and y are expected to move in runs.
    pub in_runs: [bool; 2],
    pub threads: u32,
    /// One, or two so that the next tile arrives meanwhile.
    pub buffers: u32,
    pub has_running_sum: bool,
    pub stay: Stay,
    /// How many blocks a multiprocessor holds.
    pub resident: u32,
}

/// Where things start in shared memory, in elements.
pub struct Allotment {
    pub buffer_len: u32,
    /// Each step's factor. One that comes with every tile counts from the start of the buffer.
    pub fragments: ArrayVec<u32, TILE_RANK>,
    pub running_sum: u32,
    /// The barrier of x's runs, in bytes.
    pub barrier: u32,
    pub bytes: u32,
}

/// How two passes share a launch.
#[derive(Clone, Copy)]
pub struct Overlap {
    /// Items in a batch.
    pub items: usize,
    /// What the first pass writes for each.
    pub item_bytes: usize,
    /// Batches between the two passes.
    pub lag: usize,
    /// Batches that scratch memory holds: more than the lag.
    pub ring: usize,
}

impl Overlap {
    /// How many counters a launch for this many `items` needs.
    pub fn counters(&self, items: usize) -> usize {
        1 + 2 * items.div_ceil(self.items)
    }

    pub fn ring_items(&self) -> usize {
        self.ring * self.items
    }
}

impl Display for Overlap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { items, lag, ring, .. } = self;
        write!(f, "in one launch, {lag} batches of {items} apart, through a ring of {ring}")
    }
}

impl Tiling {
    /// Tiles in this many `items`.
    pub fn tiles(&self, items: usize) -> usize {
        let [items, outer] = if self.folds_items { [1, items] } else { [items, self.extents[0]] };
        let [down, across] = [(outer, 0), (self.extents[1], 1)]
            .map(|(extent, axis)| extent.div_ceil(self.tile[axis] as usize));
        items.saturating_mul(down).saturating_mul(across)
    }

    /// Blocks that the card holds.
    pub fn places(&self, card: &Card) -> usize {
        (card.multiprocessors * self.resident) as usize
    }

    /// The blocks for this many `items`, if they share no outputs.
    pub fn blocks(&self, card: &Card, items: usize) -> usize {
        match self.stay {
            Stay::Waves(waves) => self.tiles(items).min(waves as usize * self.places(card)),
            Stay::OneJob => self.tiles(items),
        }
    }

    /// Into how many splits it divides `items` that share outputs.
    pub fn splits(&self, card: &Card, items: usize) -> usize {
        items.div_ceil(items.div_ceil((self.blocks(card, items) / self.tiles(1)).max(1)))
    }

    /// Elements that a tile takes, up to a whole vector.
    pub fn tile_len(&self) -> u32 {
        self.layout.len().next_multiple_of(self.lanes())
    }

    pub fn lanes(&self) -> u32 {
        (VECTOR_BYTES / self.variant.spec.dtype.size()) as u32
    }

    pub fn allot(&self) -> Allotment {
        let in_buffer = self.factors.iter().filter(|of| of.0 == Refetch::ForEachJob);
        // A tile that comes in runs may start anywhere in a vector. The barrier takes another.
        let slack = if self.in_runs[0] { self.lanes() } else { 0 };
        let buffer_len = self.tile_len() + slack + in_buffer.map(|of| of.1).sum::<u32>();
        let mut ends = [self.buffers * buffer_len, self.tile_len() + slack];
        let fragments = self.factors.iter().map(|&(refetch, len)| {
            let end = &mut ends[usize::from(refetch == Refetch::ForEachJob)];
            std::mem::replace(end, *end + len)
        });
        let fragments = fragments.collect();
        let [running_sum, len] =
            if self.has_running_sum { [ends[0], self.tile_len()] } else { [0; 2] };
        let [barrier, bytes] =
            [0, slack].map(|more| (ends[0] + len + more) * self.variant.spec.dtype.size() as u32);
        Allotment { buffer_len, fragments, running_sum, barrier, bytes }
    }

    /// Spends the shared memory that the resident blocks leave over on padding.
    pub fn avoid_bank_conflicts(&mut self, card: &Card) {
        let spare = card.shared_bytes_for(self.resident) - self.allot().bytes;
        let tiles = self.buffers + u32::from(self.has_running_sum);
        let more = spare / tiles / VECTOR_BYTES as u32 * self.lanes();
        self.layout.avoid_bank_conflicts(&self.variant.spec, self.tile_len() + more, self.in_runs);
        for step in self.layout.sweeps().filter(|sweep| sweep.len() == 1).map(|sweep| sweep.start) {
            self.row_weights[step] = self.layout.row_weights(&self.variant.spec, step).1;
        }
    }

    fn scatter(&self, card: &Card) -> f64 {
        card.scatter(self.variant.name)
            * card.scatter(self.tile)
            * card.scatter(self.threads)
            * card.scatter((self.buffers, self.has_running_sum))
            * card.scatter(self.stay)
            * card.scatter(self.layout.pairs.is_some())
    }
}

impl Display for Tiling {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { variant, tile: [depth, width], threads, buffers, stay, .. } = self;
        write!(f, "{}, {threads} threads, depth {depth}, width {width}, ", variant.name)?;
        write!(
            f,
            "{buffers} buffers{}, {stay:?}",
            if self.has_running_sum { " and a sum" } else { "" }
        )?;
        f.write_str(if self.in_runs[0] { ", by TMA" } else { "" })?;
        f.write_str(if self.layout.pairs.is_some() { ", in pairs" } else { "" })
    }
}

/// The best tiling and the cycles it takes, if any candidate can do the task.
pub fn best(card: &Card, task: &Task) -> Option<(f64, Tiling)> {
    let mut best: Option<(f64, Tiling)> = None;
    let stays = [Stay::Waves(1), Stay::Waves(2), Stay::Waves(4), Stay::Waves(10), Stay::OneJob];
    let stays = &stays[..if task.sums { 3 } else { stays.len() }];
    for variant in variants(card, &[task]) {
        for_each_tiling(card, task, (variant, stays), &mut |tiling, demand| {
            let cycles = demand.cycles(card, &H100) * tiling.scatter(card);
            if best.as_ref().is_none_or(|best| cycles < best.0) {
                best = Some((cycles, tiling.clone()));
            }
        });
    }
    best
}

/// The same for two passes in one launch.
pub fn best_overlap(card: &Card, tasks: [&Task; 2]) -> Option<(f64, [Tiling; 2], Overlap)> {
    /// Of the tilings of a pass with the same threads, only the few that are cheapest alone are paired.
    const PAIRED: usize = 4;

    tasks[0].tile_rows().and(tasks[1].tile_rows())?;
    let rows: usize = tasks[0].factors.iter().map(|factor| factor.rows).product();
    let item_bytes = tasks[0].outer * rows * tasks[0].inner * tasks[0].dtype.size();
    let items = BATCH_BYTES.div_ceil(item_bytes).min(tasks[0].items);
    let mut best: Option<(f64, [Tiling; 2], Overlap)> = None;
    for variant in variants(card, &tasks) {
        let [firsts, seconds] = tasks.map(|task| {
            // Blocks that stay for longer need a longer ring.
            let (task, stays) = (Task { is_regular: false, ..*task }, [Stay::OneJob]);
            let mut by_threads = BTreeMap::<u32, Vec<(f64, Tiling, Demand)>>::new();
            for_each_tiling(card, &task, (variant, &stays), &mut |tiling, demand| {
                let cycles = cost::together(card, &H100, &[demand], None) * tiling.scatter(card);
                let cheapest = by_threads.entry(tiling.threads).or_default();
                if let rank @ ..PAIRED = cheapest.partition_point(|other| other.0 <= cycles) {
                    cheapest.truncate(PAIRED - 1);
                    cheapest.insert(rank, (cycles, tiling.clone(), demand));
                }
            });
            by_threads.into_values().flatten().collect::<Vec<_>>()
        });
        for (_, first, of_first) in &firsts {
            for (_, second, of_second) in seconds.iter().filter(|of| of.1.threads == first.threads)
            {
                let places = first.places(card).min(second.places(card));
                let period = first.blocks(card, items) + second.blocks(card, items);
                let [lag, more] =
                    DISTANCES.map(|share| ((share * places as f64) as usize).div_ceil(period));
                let overlap = Overlap { items, item_bytes, lag, ring: lag + more };
                let cycles = cost::together(card, &H100, &[*of_first, *of_second], Some(&overlap))
                    * (first.scatter(card) * second.scatter(card)).sqrt();
                if best.as_ref().is_none_or(|best| cycles < best.0) {
                    let resident = first.resident.min(second.resident);
                    let tilings = [first, second].map(|of| Tiling { resident, ..of.clone() });
                    best = Some((cycles, tilings, overlap));
                }
            }
        }
    }
    best
}

/// For each size of a warp's task, the smallest kernel that takes all factors. One with wide pairs has fewer warps, so it is a choice of its own.
fn variants(card: &Card, tasks: &[&Task]) -> impl Iterator<Item = &'static Variant<MmaPassParams>> {
    let dense = tasks.iter().flat_map(|task| task.factors).filter(|factor| factor.is_dense());
    let rows = dense.clone().map(|factor| factor.rows).max();
    let rows = rows.filter(|_| dense.clone().all(|factor| factor.columns <= MOST_COLUMNS));
    [(16, false), (32, false), (32, true)].into_iter().filter_map(
        move |(fibres, has_wide_pairs)| {
            card.least_candidate(|spec: &MmaPassSpec| {
                let fits = (spec.dtype, spec.fibres) == (tasks[0].dtype, fibres)
                    && spec.has_wide_pairs() == has_wide_pairs
                    && spec.rows as usize >= rows?;
                fits.then_some(spec.rows)
            })
        },
    )
}

/// The depths and widths that give a tile about each size, and cut the `extents` evenly.
fn tiles(
    task: &Task,
    rows: usize,
    [outer, inner]: [usize; 2],
) -> ArrayVec<[u32; 2], { TILE_KIB.len() + 1 }> {
    let (mut found, sector) = (ArrayVec::new(), SECTOR_BYTES as usize / task.dtype.size());
    let even = |extent: usize, most: usize| extent.div_ceil(extent.div_ceil(most.max(1)));
    let lens = TILE_KIB.map(|kib| (kib << 10) / task.dtype.size() / rows);
    // Rows of less than a sector would waste most of what they move.
    for len in [sector.min(inner)]
        .into_iter()
        .chain(lens.into_iter().filter(|&len| len > sector.min(inner)))
    {
        let tile = match len / inner {
            0 => [1, even(inner, len / sector * sector).next_multiple_of(sector).min(inner)],
            depth => [even(outer, depth), inner],
        };
        if found.last() != Some(&tile.map(|len| len as u32))
            && tile[0] * rows * tile[1] <= MOST_ELEMENTS
        {
            found.push(tile.map(|len| len as u32));
        }
    }
    found
}

fn for_each_tiling(
    card: &Card,
    task: &Task,
    (variant, stays): (&'static Variant<MmaPassParams>, &[Stay]),
    visit: &mut dyn FnMut(&Tiling, Demand),
) {
    let Some(rows) = task.tile_rows() else { return };
    let are_common = task.factors.iter().all(|factor| factor.is_common);
    let folds_items = task.is_regular
        && are_common
        && !task.sums
        && task.outer == 1
        && rows.saturating_mul(task.inner) <= MOST_ELEMENTS;
    let tiles = tiles(task, rows, [if folds_items { task.items } else { task.outer }, task.inner]);
    for (tile, pairs) in tiles.into_iter().flat_map(|tile| [(tile, false), (tile, true)]) {
        let Some(layout) = Layout::new(task.factors, tile, pairs.then_some(variant.spec.rows))
        else {
            continue;
        };
        if pairs && !(variant.spec.planes > 0 && layout.sweeps().count() < layout.steps.len()) {
            continue;
        }
        let lanes = (VECTOR_BYTES / task.dtype.size()) as u32;
        let may_have_runs = tile[1] as usize == task.inner && !layout.steps.is_empty();
        // A running sum is added in vectors.
        let wanted = [!task.sums || layout.has_vectors(0, lanes), !task.sums && !task.updates];
        let mut tiling = Tiling {
            in_runs: [0, 1]
                .map(|side| may_have_runs && wanted[side] && layout.has_runs(side, lanes)),
            variant,
            layout,
            tile,
            extents: [task.outer, task.inner],
            folds_items,
            factors: ArrayVec::new(),
            row_weights: [[1, 2, 4, 8, 16]; _],
            threads: 0,
            buffers: 1,
            has_running_sum: false,
            stay: stays[0],
            resident: 0,
        };
        if tiling.tiles(1) > FEW_JOBS as usize / 2 {
            continue;
        }
        let own = if task.sums || tiling.tiles(1) == 1 {
            Refetch::ForEachJob
        } else {
            Refetch::ForEachItem
        };
        let factors =
            tiling.layout.steps.iter().filter_map(|&axis| tiling.layout.axes[axis].factor).map(
                |factor| {
                    let factor = &task.factors[factor];
                    let len =
                        variant.spec.rows * (factor.columns as u32).next_multiple_of(FRAGMENT[1]);
                    (if factor.is_common { Refetch::Never } else { own }, len)
                },
            );
        tiling.factors = factors.collect();

        let tasks = tiling
            .layout
            .sweeps()
            .map(|sweep| tiling.layout.tasks(&variant.spec, &sweep))
            .fold(1, u32::max);
        let mut warps: ArrayVec<_, 11> =
            [1, 2, 3, 4, 6, 8, 12, 16, tasks, tasks.div_ceil(2), tasks.div_ceil(3)].into();
        warps.sort_unstable();
        for same in warps.chunk_by(|a, b| a == b) {
            // Warps with no task still help to fetch.
            if same[0] > (variant.threads / WARP_SIZE).min((2 * tasks).max(4)) {
                break;
            }
            tiling.threads = same[0] * WARP_SIZE;
            let job = Job::new(task, &tiling);
            let choices = [(1, task.sums), (2, task.sums), (1, false)];
            for &(buffers, has_running_sum) in &choices[..2 + usize::from(task.sums)] {
                (tiling.buffers, tiling.has_running_sum) = (buffers, has_running_sum);
                let by_registers = (variant.threads / tiling.threads).min(MOST_RESIDENT);
                tiling.resident = by_registers.min(card.blocks_fitting(tiling.allot().bytes));
                let fits = tiling.resident > 0;
                for &stay in stays.iter().filter(|_| fits) {
                    tiling.stay = stay;
                    visit(&tiling, job.demand(card, task, &tiling));
                }
            }
        }
    }
}
