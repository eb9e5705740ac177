//! Chooses the stages of a product, and bounds the scratch memory between them.

use std::fmt::{self, Display};
use std::ops::Range;
use std::sync::Arc;

use ferrokern_kernels::gemm::FEW_JOBS;
use ferrokern_kernels::kronmult::MAX_FACTORS;
use ferrokern_kernels::scalar::Dtype;

use super::contraction::Contraction;
use super::model::H100;
use super::partition::{in_one_launch, one_by_one};
use super::problem::{FactorKind, FactorShape};
use super::{assembled, cluster, fma, mma, planes, short, sum, summing};
use crate::device::Card;
use crate::memo::Memo;

/// The least share of scratch memory that is left for partial sums, or for counters.
const OTHERS_GET_ONE_IN: usize = 16;

/// A line of the caches.
pub const ALIGNMENT_BYTES: usize = 128;

/// The longest tile: little enough for a [`Divisor`](ferrokern_kernels::index::Divisor), and more than any
/// shared memory holds of f64.
pub const MOST_ELEMENTS: usize = 40_000;

/// A product in which no size is zero.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Request {
    pub dtype: Dtype,
    pub factors: Vec<FactorShape>,
    pub items: usize,
    /// The most that may go through the stages together.
    pub most_items: usize,
    /// Whether items add into shared outputs.
    pub sums: bool,
    /// Whether they all add into the same one.
    pub has_one_output: bool,
    /// Whether β is expected to differ from zero.
    pub reads_y: bool,
    /// Whether any operand is reached through a table.
    pub has_tables: bool,
}

impl Request {
    /// All of it, as one pass would see it.
    pub fn task(&self) -> Task<'_> {
        let &Self { dtype, ref factors, items, sums, reads_y, has_tables, .. } = self;
        let updates = reads_y && !sums;
        Task { dtype, factors, outer: 1, inner: 1, items, sums, updates, is_regular: !has_tables }
    }
}

/// What a pass has to do.
#[derive(Clone, Copy)]
pub struct Task<'a> {
    pub dtype: Dtype,
    /// Dense ones, perhaps with identities between them.
    pub factors: &'a [FactorShape],
    /// The joint length of the axes before the factors'.
    pub outer: usize,
    /// The joint length of the axes after them.
    pub inner: usize,
    pub items: usize,
    /// Whether items add into shared outputs.
    pub sums: bool,
    /// Whether an item reads its own output.
    pub updates: bool,
    /// Whether each operand has a single stride between items.
    pub is_regular: bool,
}

impl Task<'_> {
    /// A pass over a `run` of its factors, between axes of these lengths. Only the last one writes y.
    pub fn part(&self, run: Range<usize>, [outer, inner]: [usize; 2], is_last: bool) -> Self {
        let (sums, updates) = (self.sums && is_last, self.updates && is_last);
        Self { factors: &self.factors[run], outer, inner, sums, updates, ..*self }
    }

    /// The joint length of the factors' longer sides, if a tile can have that many rows.
    pub fn tile_rows(&self) -> Option<usize> {
        Some(span(self.factors)).filter(|&rows| rows <= MOST_ELEMENTS)
    }
}

#[derive(Clone)]
pub enum Method {
    Fma(Box<fma::Tiling>),
    Mma(Box<mma::Tiling>),
    Short(Box<short::Tiling>),
    Cluster(Box<cluster::Tiling>),
    Planes(planes::Tiling),
    Assembled(assembled::Kernel),
    /// For one factor that is too large for a pass.
    Gemm,
    /// For the first two factors, and the sum of all items.
    Sum(sum::Tiling),
    /// For the first factor, and the sum of all items.
    Contraction(Contraction),
    /// For the diagonal ones among the stage's factors. The others are left to later stages.
    Scale,
}

impl Method {
    /// Whether it is a pass, which does all of a task that it has taken, sums included.
    pub fn is_pass(&self) -> bool {
        !matches!(self, Self::Gemm | Self::Sum(_) | Self::Contraction(_) | Self::Scale)
    }

    /// The cheapest, and its cycles.
    pub fn best(card: &Card, task: &Task) -> Option<(f64, Self)> {
        let pass = card.search(|card| {
            let passes = [
                fma::best(card, task).map(|(cycles, of)| (cycles, Self::Fma(of.into()))),
                mma::best(card, task).map(|(cycles, of)| (cycles, Self::Mma(of.into()))),
                short::best(card, task).map(|(cycles, of)| (cycles, Self::Short(of.into()))),
                cluster::best(card, task).map(|(cycles, of)| (cycles, Self::Cluster(of.into()))),
                planes::best(card, task).map(|(cycles, of)| (cycles, Self::Planes(of))),
                assembled::best(card, task).map(|(cycles, of)| (cycles, Self::Assembled(of))),
            ];
            let scattered = |(cycles, method): (f64, Self)| {
                let choice = (std::mem::discriminant(&method), task.factors.len());
                (cycles * card.scatter(choice).powi(3), method)
            };
            passes.into_iter().flatten().map(scattered).min_by(|a, b| a.0.total_cmp(&b.0))
        });
        // GEMM is taken to run at the speed of memory.
        let len =
            task.items as f64 * task.outer as f64 * task.inner as f64 * span(task.factors) as f64;
        let gemm = H100.start + card.memory_cycles(2.0 * len * task.dtype.size() as f64);
        pass.or((task.factors.len() == 1).then_some((gemm, Self::Gemm)))
    }
}

/// One launch, which applies some neighbouring factors to every vector of a chunk.
#[derive(Clone)]
pub struct Stage {
    pub factors: Range<usize>,
    /// The joint length of the axes before the factors'.
    pub outer: usize,
    /// The joint length of the axes after them.
    pub inner: usize,
    /// The length of the vectors that it writes.
    pub result_len: usize,
    /// Elements that it leaves free in scratch memory after each tile, if it has no inner axis and its
    /// tiles are the next stage's inner axis. This aligns the rows that the next stage reads.
    pub padding: usize,
    pub method: Method,
}

#[derive(Clone)]
pub struct Schedule {
    pub request: Request,
    /// At least one.
    pub stages: Vec<Stage>,
    /// How its two stages share a launch, if they do.
    pub overlap: Option<mma::Overlap>,
    /// Items that go through all stages together.
    pub chunk: usize,
    /// Into how many splits the last stage divides a chunk whose items share outputs.
    pub splits: usize,
}

impl Schedule {
    pub fn cached(card: &Card, request: Request) -> Option<Arc<Self>> {
        static KNOWN: Memo<(Card, Request), Option<Arc<Schedule>>> = Memo::new();
        KNOWN.get((*card, request), |(card, request)| Self::search(card, request).map(Arc::new))
    }

    pub fn search(card: &Card, request: &Request) -> Option<Self> {
        let undiagonal = |factor: &FactorShape| match factor.kind {
            FactorKind::Diagonal => FactorShape::identity(factor.rows),
            _ => *factor,
        };
        let factors: Vec<_> = request.factors.iter().map(undiagonal).collect();
        let (whole, sums) = (Task { factors: &factors, ..request.task() }, request.sums);

        let (cycles, dense) = one_by_one(card, &whole)?;
        let mut stages = [diagonal_stages(&request.factors), dense].concat();
        let mut overlap = None;
        if !sums
            && may_share_a_launch(&stages)
            && let Some((_, both, how)) = in_one_launch(card, &whole)
                .filter(|of| of.0 * card.scatter("one launch").powi(4) < cycles)
        {
            (stages, overlap) = (both, Some(how));
        }
        if stages.last().is_none_or(|last| sums && !last.method.is_pass()) {
            // A pass with no factors copies the items, or adds them up.
            let inner = factors.iter().map(|factor| factor.rows).product();
            let task = Task { factors: &[], inner, ..whole };
            stages.push(Stage::new(0..0, &task, Method::best(card, &task)?.1));
        }
        if request.has_one_output
            && let Some(dense) = summing::cheapest(card, &whole, cycles)
        {
            stages = [diagonal_stages(&request.factors), dense].concat();
        }
        for stage in &mut stages {
            if let Method::Mma(tiling) = &mut stage.method {
                tiling.avoid_bank_conflicts(card);
            }
        }
        let mut schedule = Self { request: request.clone(), stages, overlap, chunk: 1, splits: 1 };
        schedule.divide_scratch(card);
        Some(schedule)
    }

    /// Sets the padding, the chunk and the splits.
    fn divide_scratch(&mut self, card: &Card) {
        let Request { dtype, items, most_items, sums, .. } = self.request;
        let budget = card.scratch_bytes / dtype.size();
        align_first_result(&mut self.stages, dtype, budget);
        let per_item = self.chunk_len();
        let has_others = sums || self.overlap.is_some();
        let for_intermediates =
            if has_others { budget - budget / OTHERS_GET_ONE_IN } else { budget };
        let jobs_per_item = |stage: &Stage| match &stage.method {
            Method::Mma(tiling) => tiling.tiles(1),
            _ => 1,
        };
        let countable = FEW_JOBS as usize / self.stages.iter().map(jobs_per_item).sum::<usize>();
        let holds_ring =
            |&fitting: &usize| self.overlap.is_some_and(|of| of.ring_items() <= fitting);
        let fitting =
            for_intermediates.checked_div(per_item).filter(|of| !holds_ring(of)).unwrap_or(items);
        self.chunk = items.div_ceil(items.div_ceil(fitting.min(most_items).min(countable).max(1)));

        let Some(last) = self.stages.last().filter(|_| sums) else { return };
        let wanted = match &last.method {
            Method::Fma(tiling) => tiling.splits(card, self.chunk),
            Method::Mma(tiling) => tiling.splits(card, self.chunk),
            Method::Short(tiling) => tiling.splits(card, self.chunk),
            Method::Cluster(tiling) => tiling.splits(self.chunk),
            Method::Sum(tiling) => tiling.splits.min(self.chunk),
            Method::Contraction(contraction) => {
                let padding = self.stages[self.stages.len() - 2].padding;
                contraction.cost(card, &H100, [self.chunk, padding]).map_or(1, |(_, splits)| splits)
            }
            Method::Assembled(kernel) => {
                assembled::splits(card, kernel, self.request.has_one_output).min(self.chunk)
            }
            Method::Planes(_) | Method::Gemm | Method::Scale => 1,
        };
        let fitting = budget.saturating_sub(self.chunk_len()) / last.partial_pitch(dtype);
        self.splits = wanted.min(fitting).max(1);
    }

    /// Elements that a chunk takes in scratch memory, without the partial sums.
    fn chunk_len(&self) -> usize {
        self.intermediate_len(0) + self.intermediate_len(1) + self.stacked_len()
    }

    /// Elements that a chunk, or its ring, takes in the scratch buffer of even or odd stages.
    pub fn intermediate_len(&self, turn: usize) -> usize {
        let writers = self.stages[..self.stages.len() - 1].iter().skip(turn).step_by(2);
        let items = self.overlap.map_or(self.chunk, |overlap| overlap.ring_items().min(self.chunk));
        items * writers.map(Stage::padded_len).max().unwrap_or(0)
    }

    /// Elements in the partial sums.
    pub fn partials_len(&self, dtype: Dtype) -> usize {
        let last = self.stages.last().filter(|_| self.splits > 1);
        last.map_or(0, |last| self.splits * last.partial_pitch(dtype))
    }

    /// Elements in the factors of a [`Contraction`].
    pub fn stacked_len(&self) -> usize {
        match self.stages.last().map(|last| &last.method) {
            Some(Method::Contraction(contraction)) => contraction.stacked_len(self.chunk),
            _ => 0,
        }
    }

    /// How many counters its launches need.
    pub fn counters(&self) -> usize {
        self.overlap.as_ref().map_or(0, |overlap| overlap.counters(self.chunk))
    }
}

impl Stage {
    pub fn new(factors: Range<usize>, task: &Task, method: Method) -> Self {
        let rows: usize = task.factors.iter().map(|factor| factor.rows).product();
        let Task { outer, inner, .. } = *task;
        Self { factors, outer, inner, result_len: outer * rows * inner, padding: 0, method }
    }

    /// The room for a partial sum of its results, which starts on a line of the caches.
    pub fn partial_pitch(&self, dtype: Dtype) -> usize {
        self.result_len.next_multiple_of(ALIGNMENT_BYTES / dtype.size())
    }

    /// The room that a vector which it writes takes in scratch memory.
    pub fn padded_len(&self) -> usize {
        self.result_len + self.outer * self.padding
    }
}

impl Display for Schedule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let stages = self.stages.iter().map(ToString::to_string);
        let parts: Vec<_> = stages.chain(self.overlap.as_ref().map(ToString::to_string)).collect();
        f.write_str(&parts.join("; "))
    }
}

impl Display for Stage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} by ", self.factors)?;
        match &self.method {
            Method::Fma(tiling) => tiling.fmt(f),
            Method::Mma(tiling) => tiling.fmt(f),
            Method::Short(tiling) => tiling.fmt(f),
            Method::Cluster(tiling) => tiling.fmt(f),
            Method::Planes(tiling) => tiling.fmt(f),
            Method::Assembled(kernel) => f.write_str(kernel.name),
            Method::Gemm => f.write_str("GEMM"),
            Method::Sum(sum::Tiling { variant, splits }) => {
                write!(f, "{}, {splits} splits", variant.name)
            }
            Method::Contraction(_) => f.write_str("GEMM through all items"),
            Method::Scale => f.write_str("scaling"),
        }
    }
}

/// Whether two passes in one launch could take the place of these `stages`.
fn may_share_a_launch(stages: &[Stage]) -> bool {
    match stages {
        [Stage { method: Method::Fma(_) | Method::Mma(_) | Method::Planes(_), .. }, second] => {
            second.method.is_pass()
        }
        [only] => matches!(only.method, Method::Cluster(_)),
        _ => false,
    }
}

/// Sets the first stage's [`Stage::padding`], if that is possible and costs little.
pub fn align_first_result(stages: &mut [Stage], dtype: Dtype, budget: usize) {
    let [first, second, ..] = stages else { return };
    let tile = first.result_len / first.outer;
    let padding = tile.next_multiple_of(ALIGNMENT_BYTES / dtype.size()) - tile;
    let can_skip = |stage: &Stage| {
        !matches!(
            stage.method,
            Method::Cluster(_) | Method::Assembled(_) | Method::Gemm | Method::Scale
        )
    };
    // Runs leave by TMA only if they start in a vector as they came, and a sum in registers fetches single elements anyway.
    if matches!((&first.method, &second.method), (Method::Mma(of), Method::Sum(_)) if of.in_runs[1])
    {
        return;
    }
    if can_skip(first)
        && can_skip(second)
        && first.inner == 1
        && second.inner == tile
        && 16 * padding <= tile
        && 4 * first.result_len <= budget
    {
        first.padding = padding;
    }
}

/// The stages that apply the diagonal factors, before all others.
fn diagonal_stages(factors: &[FactorShape]) -> Vec<Stage> {
    let len = |axes: &[FactorShape]| axes.iter().map(|factor| factor.columns).product();
    let is_diagonal = |&position: &usize| factors[position].kind == FactorKind::Diagonal;
    let positions: Vec<_> = (0..factors.len()).filter(is_diagonal).collect();
    let stage = |positions: &[usize]| {
        let run = positions[0]..positions[positions.len() - 1] + 1;
        let (outer, inner) = (len(&factors[..run.start]), len(&factors[run.end..]));
        Stage {
            factors: run,
            outer,
            inner,
            result_len: len(factors),
            padding: 0,
            method: Method::Scale,
        }
    };
    positions.chunks(MAX_FACTORS).map(stage).collect()
}

/// The joint length of the factors' longer sides.
pub fn span(factors: &[FactorShape]) -> usize {
    factors.iter().fold(1usize, |len, f| len.saturating_mul(f.rows.max(f.columns))).min(1 << 30)
}
