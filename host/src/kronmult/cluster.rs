//! Plans and launches the pass that gives each vector to a cluster.

use std::fmt::{self, Display};

use ferrokern_kernels::kernel::Variant;
use ferrokern_kernels::kronmult::Groups;
use ferrokern_kernels::kronmult::cluster::{ClusterPassParams, ROUNDS_BEFORE_SENDING};

use super::grouping::Sharing;
use super::model::{H100, Model};
use super::problem::FactorShape;
use super::schedule::Task;
use super::stage::Launch;
use crate::Result;
use crate::cost::overlapped;
use crate::device::{Card, Grid};

/// The most items whose stages a cluster can count.
const MOST_ITEMS: usize = 1 << 24;

#[derive(Clone)]
pub struct Tiling {
    variant: &'static Variant<ClusterPassParams>,
    /// How many clusters the card holds.
    clusters: u32,
}

/// The best tiling and the cycles it takes, if a kernel is a candidate and can do the task.
pub fn best(card: &Card, task: &Task) -> Option<(f64, Tiling)> {
    let factors: &[FactorShape; 6] = task.factors.try_into().ok()?;
    if task.outer * task.inner > 1
        || task.items > MOST_ITEMS
        || !factors.iter().all(FactorShape::is_dense)
    {
        return None;
    }
    card.cheapest(|variant: &'static Variant<ClusterPassParams>| {
        let spec = variant.spec;
        let fits = |factor: &FactorShape| [factor.rows, factor.columns] == [spec.size as usize; 2];
        if spec.dtype != task.dtype || !factors.iter().all(fits) {
            return None;
        }
        let clusters = card.clusters_resident(variant, spec.shared_bytes);
        let tiling = Tiling { variant, clusters };
        // If it is forced, it must also beat two passes of other kernels.
        let weight =
            if card.forces::<ClusterPassParams>() { 0.0 } else { card.scatter(variant.name) };
        (clusters > 0).then(|| (cycles(card, &H100, task, &tiling) * weight, tiling))
    })
}

pub fn cycles(card: &Card, model: &Model, task: &Task, tiling: &Tiling) -> f64 {
    let (variant, size) = (tiling.variant, tiling.variant.spec.size);
    let stages = size.pow(2).div_ceil(variant.spec.rows);
    let items = task.items.div_ceil(tiling.splits(task.items));
    let splits = task.items.div_ceil(items) as f64;
    let bytes = f64::from(size.pow(6)) * task.dtype.size() as f64;

    let (lines, line_bytes) =
        (f64::from(variant.spec.rows * size.pow(3)), f64::from(size) * task.dtype.size() as f64);
    let (rounds, round) = match variant.cluster {
        1 => (
            task.items.div_ceil(card.multiprocessors as usize) as u32,
            lines * line_bytes * model.block_byte,
        ),
        blocks => (
            (items as u32 * stages).div_ceil(blocks) + ROUNDS_BEFORE_SENDING,
            model.cluster_round + lines * (model.cluster_line + model.cluster_byte * line_bytes),
        ),
    };
    let writes = match (task.sums, task.updates) {
        (true, _) => 0.0,
        (_, true) => model.cluster_update,
        _ => model.cluster_write,
    };
    let busy =
        f64::from(rounds) * round + items as f64 * writes * bytes / f64::from(variant.cluster);

    // A cluster fetches an output while it writes the last. If L2 cannot keep both, it is read twice.
    let ahead = if variant.cluster > 1 { 2.0 * splits * bytes } else { 0.0 };
    let crowding = ahead / (model.kept * f64::from(card.multiprocessors));
    let reads = if task.updates { 1.0 + crowding.powi(4).min(1.0) } else { 0.0 };
    let outputs = if task.sums { 0.0 } else { 1.0 + reads };
    let memory =
        model.cluster_memory * card.memory_cycles(task.items as f64 * (1.0 + outputs) * bytes);
    let joining = if task.sums {
        model.join + model.partials * card.memory_cycles(splits * bytes)
    } else {
        0.0
    };
    model.cluster_start + joining + overlapped([busy, memory])
}

impl Tiling {
    /// Into how many splits it divides `items`: as many as run at once.
    pub fn splits(&self, items: usize) -> usize {
        items.min(self.clusters as usize)
    }
}

impl Display for Tiling {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, {} clusters", self.variant.name, self.clusters)
    }
}

/// # Safety
/// As for [`Launch::queue`], and the tiling must be the stage's.
pub unsafe fn queue(launch: &Launch, tiling: &Tiling) -> Result<()> {
    let (items, mut groups) = (launch.items.len(), launch.groups(1));
    if groups.splits == 0 {
        groups = Groups { split_stride: items.div_ceil(tiling.splits(items)) as u64, ..groups };
    }
    let (variant, spec) = (tiling.variant, tiling.variant.spec);
    let stages = spec.size.pow(2).div_ceil(spec.rows);
    let (all, mut split_stages) = (items as u32 * stages, groups.split_stride as u32 * stages);
    if let Some(summation) = launch.summation.filter(|of| of.sharing == Sharing::All)
        && spec.size.is_multiple_of(spec.rows)
    {
        split_stages =
            all.div_ceil(summation.splits as u32).next_multiple_of(spec.size / spec.rows);
        groups.splits = all.div_ceil(split_stages).into();
    }
    let params = ClusterPassParams {
        x: launch.x.vectors,
        y: launch.y.vectors,
        alpha: launch.alpha,
        beta: launch.beta,
        groups,
        factors: std::array::from_fn(|factor| launch.factors[factor]),
        split_stages,
        prefetches_y: groups.splits == 0
            && !launch.beta.is_zero(launch.dtype)
            && launch.y.vectors.stride == 1,
    };
    let grid = Grid::full(
        variant,
        (all.div_ceil(split_stages) * variant.cluster).into(),
        spec.shared_bytes,
    );
    // SAFETY: the caller's contract, and the tiling fits its variant.
    unsafe {
        launch.device.launch(tiling.variant, grid, &params)?;
        launch.join(groups)
    }
}
