//! Plans and launches the pass that gives each vector to a cluster.

use std::fmt::{self, Display};

use ferrokern_kernels::arch::WARP_SIZE;
use ferrokern_kernels::index::Divisor;
use ferrokern_kernels::kernel::Variant;
use ferrokern_kernels::kronmult::Groups;
use ferrokern_kernels::kronmult::cluster::{ClusterPassParams, WARP_COLUMNS};

use super::model::{H100, Model};
use super::problem::FactorShape;
use super::schedule::Task;
use super::stage::Launch;
use crate::Result;
use crate::cost::overlapped;
use crate::device::{Card, Grid};

#[derive(Clone)]
pub struct Tiling {
    variant: &'static Variant<ClusterPassParams>,
    /// The rows and columns of x, and of y.
    extents: [[u32; 2]; 2],
    /// The columns of a block.
    width: u32,
    warps: u32,
    /// How many blocks a multiprocessor holds.
    resident: u32,
    /// How many clusters the card holds.
    clusters: u32,
}

/// The best tiling and the cycles it takes, if a kernel is a candidate and can do the task.
pub fn best(card: &Card, task: &Task) -> Option<(f64, Tiling)> {
    let factors: &[FactorShape; 6] = task.factors.try_into().ok()?;
    if task.outer * task.inner > 1 || !factors.iter().all(FactorShape::is_dense) {
        return None;
    }
    card.cheapest(|variant: &'static Variant<ClusterPassParams>| {
        let spec = variant.spec;
        let fits = |(position, factor): (usize, &FactorShape)| {
            factor.rows.max(factor.columns)
                <= if position % 3 == 0 { spec.planes } else { spec.side } as usize
        };
        if spec.dtype != task.dtype || !factors.iter().enumerate().all(fits) {
            return None;
        }
        let halves = |side: fn(&FactorShape) -> usize| {
            [&factors[..3], &factors[3..]]
                .map(|half| half.iter().map(side).product::<usize>() as u32)
        };
        let extents = [halves(|factor| factor.columns), halves(|factor| factor.rows)];
        let width = extents[1][1].div_ceil(variant.cluster);
        let warps = width.div_ceil(WARP_COLUMNS);
        let resident =
            (variant.threads / WARP_SIZE / warps).min(card.blocks_fitting(spec.shared_bytes));
        let clusters = card.clusters_resident(variant.cluster, resident);
        let tiling = Tiling { variant, extents, width, warps, resident, clusters };
        // If it is forced, it must also beat two passes of other kernels.
        let weight =
            if card.forces::<ClusterPassParams>() { 0.0 } else { card.scatter(variant.name) };
        (clusters > 0).then(|| (cycles(card, &H100, task, &tiling) * weight, tiling))
    })
}

pub fn cycles(card: &Card, model: &Model, task: &Task, tiling: &Tiling) -> f64 {
    let Tiling { variant, extents, width, warps, resident, clusters } = *tiling;
    let splits = task.items.min(clusters as usize) as f64;
    let rounds = (task.items as f64 / splits).ceil();
    let [x_bytes, y_bytes] =
        extents.map(|[rows, columns]| f64::from(rows * columns) * task.dtype.size() as f64);

    let planes = f64::from(variant.spec.planes);
    let per_cube = planes
        * (model.cluster_plane + model.cluster_combination * planes * task.dtype.size() as f64);
    let rows = extents[0][0].div_ceil(variant.cluster);
    let writes = match (task.sums, task.updates) {
        (true, _) => 0.0,
        (_, true) => model.cluster_update,
        _ => model.cluster_write,
    };
    let sharing = (splits * f64::from(resident) / f64::from(clusters)).ceil();
    let busy = sharing
        * (f64::from(rows + width) * per_cube + writes * y_bytes / f64::from(variant.cluster));
    let turns = f64::from(rows.div_ceil(warps) + WARP_COLUMNS);
    let round = overlapped([busy, model.cluster_turn * turns]) + model.cluster_round;

    let outputs = if task.sums { 0.0 } else { 1.0 + f64::from(task.updates) };
    let memory = model.cluster_memory
        * card.memory_cycles(task.items as f64 * (x_bytes + outputs * y_bytes));
    let joining = if task.sums {
        model.join + model.partials * card.memory_cycles(splits * y_bytes)
    } else {
        0.0
    };
    model.cluster_start + joining + overlapped([rounds * round, memory])
}

impl Tiling {
    /// Into how many splits it divides `items`: as many as run at once.
    pub fn splits(&self, items: usize) -> usize {
        items.min(self.clusters as usize)
    }
}

impl Display for Tiling {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, {} clusters, {} warps", self.variant.name, self.clusters, self.warps)
    }
}

/// # Safety
/// As for [`Launch::queue`], and the tiling must be the stage's.
pub unsafe fn queue(launch: &Launch, tiling: &Tiling) -> Result<()> {
    let (items, mut groups) = (launch.items.len(), launch.groups(1));
    if groups.splits == 0 {
        groups = Groups { split_stride: items.div_ceil(tiling.splits(items)) as u64, ..groups };
    }
    let shape =
        |factor: usize| [launch.shapes[factor].rows as u32, launch.shapes[factor].columns as u32];
    let params = ClusterPassParams {
        x: launch.x.vectors,
        y: launch.y.vectors,
        alpha: launch.alpha,
        beta: launch.beta,
        groups,
        factors: std::array::from_fn(|factor| launch.factors[factor]),
        shapes: [[0, 1, 2].map(shape), [3, 4, 5].map(shape)],
        row_axes: [1, 2].map(|factor| Divisor::new(shape(factor)[1])),
        extents: tiling.extents,
        width: Divisor::new(tiling.width),
    };
    let grid = Grid {
        blocks: (items as u64).div_ceil(groups.split_stride) * u64::from(tiling.variant.cluster),
        threads: tiling.warps * WARP_SIZE,
        shared_bytes: tiling.variant.spec.shared_bytes,
    };
    // SAFETY: the caller's contract, and the tiling fits its variant.
    unsafe {
        launch.device.launch(tiling.variant, grid, &params)?;
        launch.join(groups)
    }
}
