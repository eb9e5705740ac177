//! Plans and launches the pass that takes two factors through a warp's registers.

use std::fmt::{self, Display};

use ferrokern_kernels::index::NarrowDivisor;
use ferrokern_kernels::kernel::Variant;
use ferrokern_kernels::kronmult::PlanesParams;

use super::model::{H100, Model};
use super::problem::FactorShape;
use super::schedule::Task;
use super::stage::Launch;
use crate::Result;
use crate::cost::overlapped;
use crate::device::{Card, Grid};

/// Into how many jobs the planes of an item may be divided, at most.
const MOST_JOBS: u32 = 16;

#[derive(Clone)]
pub struct Tiling {
    variant: &'static Variant<PlanesParams>,
    /// The turns of a job.
    turns: u32,
}

/// The best tiling and the cycles it takes, if a kernel is a candidate and can do the task.
pub fn best(card: &Card, task: &Task) -> Option<(f64, Tiling)> {
    let factors: &[FactorShape; 2] = task.factors.try_into().ok()?;
    i32::try_from(task.items.checked_mul(task.outer)?).ok()?;
    card.cheapest(|variant: &'static Variant<PlanesParams>| {
        let (size, is_forced) = (variant.spec.size as usize, card.forces::<PlanesParams>());
        let fits = |of: &FactorShape| {
            of.is_dense() && of.rows <= size.next_multiple_of(16) && of.columns <= size
        };
        let suits = variant.spec.dtype == task.dtype
            && task.inner == 1
            && !task.sums
            && factors.iter().all(fits);
        (suits && factors[1].columns.next_multiple_of(8) == size && resident(card, variant) > 0)
            .then_some(())?;
        let costed = |jobs: u32| {
            let turns = if are_common(factors) {
                1
            } else {
                (task.outer as u32).div_ceil(jobs * variant.spec.planes)
            };
            let tiling = Tiling { variant, turns };
            (cycles(card, &H100, task, &tiling) * card.scatter((variant.name, turns)), tiling)
        };
        let (cycles, tiling) = (1..=MOST_JOBS).map(costed).min_by(|a, b| a.0.total_cmp(&b.0))?;
        // If it is forced, it must also beat two passes of other kernels.
        Some((if is_forced { 0.0 } else { cycles }, tiling))
    })
}

pub fn cycles(card: &Card, model: &Model, task: &Task, &Tiling { variant, turns }: &Tiling) -> f64 {
    let ([[rows, inner], [columns, across]], spec) =
        ([0, 1].map(|at| task.factors[at].sides()), variant.spec);
    let [spans, span] = spans(task.factors, task.items, task.outer);
    let jobs = spans * span.div_ceil(turns * spec.planes);
    let places = card.multiprocessors * resident(card, variant);

    // In elements of a band.
    let steps = f64::from(inner.next_multiple_of(8) + columns.next_multiple_of(16));
    let band = f64::from(spec.band * spec.size);
    let turn = band * (model.planes_step * steps + model.planes_element);
    let sharing = jobs.min(places).div_ceil(card.multiprocessors) as f64;
    let copying = model.planes_copy + model.planes_entry * f64::from(spec.size.pow(2));
    let rounds = jobs.div_ceil(places) as f64;
    let busy = rounds * f64::from(turns) * (sharing * turn + model.planes_turn)
        + copying * if spans > 1 { rounds } else { 1.0 };

    let bytes = |len: u32| (spans * span) as f64 * f64::from(len) * task.dtype.size() as f64;
    let written = if task.updates { model.planes_update_memory } else { model.planes_memory };
    let memory = card.memory_cycles(
        model.planes_memory * bytes(inner * across) + written * bytes(rows * columns),
    );
    model.planes_start + overlapped([busy, memory])
}

impl Display for Tiling {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, {} turns", self.variant.name, self.turns)
    }
}

/// # Safety
/// As for [`Launch::queue`], and the tiling must be the stage's.
pub unsafe fn queue(launch: &Launch, &Tiling { variant, turns }: &Tiling) -> Result<()> {
    let (card, shapes) = (launch.device.card(), [0, 1].map(|at| launch.shapes[at].sides()));
    let [spans, span] = spans(launch.shapes, launch.items.len(), launch.stage.outer);
    let jobs_per_span = span.div_ceil(turns * variant.spec.planes);
    let blocks = (spans * jobs_per_span).min(card.multiprocessors * resident(card, variant));
    let params = PlanesParams {
        x: launch.vectors(launch.x, shapes[0][1] * shapes[1][1]),
        y: launch.vectors(launch.y, shapes[0][0] * shapes[1][0]),
        alpha: launch.alpha,
        beta: launch.beta,
        factors: [launch.factors[0], launch.factors[1]],
        shapes,
        first: launch.items.start as u64,
        planes: NarrowDivisor::new(launch.stage.outer as u32),
        span,
        turns: NarrowDivisor::new(turns),
        jobs_per_span: NarrowDivisor::new(jobs_per_span),
        jobs: spans * jobs_per_span,
        blocks,
        runs_backwards: launch.runs_backwards,
    };
    // SAFETY: the caller's contract, and the factors fit the variant.
    unsafe {
        launch.device.launch(
            variant,
            Grid::full(variant, blocks.into(), variant.spec.shared_bytes),
            &params,
        )
    }
}

fn are_common(factors: &[FactorShape]) -> bool {
    factors.iter().all(|factor| factor.is_common)
}

/// How many runs of planes have the same factors, and the planes in each.
fn spans(factors: &[FactorShape], items: usize, outer: usize) -> [u32; 2] {
    let [items, outer] = [items as u32, outer as u32];
    if are_common(factors) { [1, items * outer] } else { [items, outer] }
}

fn resident(card: &Card, variant: &Variant<PlanesParams>) -> u32 {
    card.blocks_resident(variant, variant.spec.shared_bytes)
}
