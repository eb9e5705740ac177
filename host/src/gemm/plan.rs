//! Chooses a kernel, its tile, the operands to repack for it and a split of k. It lists the legal
//! plans and takes the one of least [cost](super::cost): a pure function of the product and the card.

use std::fmt::{self, Display};

use ferrokern_kernels::gemm::{
    FEW_JOBS, Fetch, FlexibleParams, GemmParams, GemmSpec, WarpSpecializedParams,
    WarpSpecializedSpec,
};
use ferrokern_kernels::kernel::Variant;

use super::flexible::{self, Layout};
use super::model::H100;
use super::stack::CACHE_LINE_BYTES;
use super::{Form, Product};
use crate::device::Card;
use crate::memo::Memo;

/// The smallest teams could take thousands of splits, each with its own scratch memory, and gain little.
const MOST_SPLITS: u64 = 1024;

/// Older drivers cannot compile a `wgmma` of `i8` with `u8`.
const CUDA_WITH_MIXED_WARPGROUPS: (u32, u32) = (12, 4);

/// An operand that a kernel can take as it is, is only repacked if this many tiles read each element.
const LEAST_REUSES: u64 = 6;

#[derive(Clone, Copy)]
pub enum Kernel {
    /// A grid that covers the jobs.
    Covering(&'static Variant<GemmParams>),
    /// A grid that fills the card, and works through them.
    WarpSpecialized(&'static Variant<WarpSpecializedParams>),
    /// A grid that covers jobs of a shape that the plan chooses.
    Flexible(&'static Variant<FlexibleParams>, Layout),
}

impl Kernel {
    /// Whether it would take an operand as it lies, by words in place of TMA.
    pub fn copies_words(&self, product: &Product, side: usize) -> bool {
        let Self::WarpSpecialized(variant) = self else { return false };
        let (operand, major) = (product.operand(side), variant.spec.boxes[side].major);
        variant.spec.copies_words
            && operand.has_lines_of_words(major)
            && operand.tensor(major).is_none()
    }
}

#[derive(Clone, Copy)]
pub struct GemmPlan {
    pub kernel: Kernel,
    /// Whether it computes Cᵀ = Bᵀ·Aᵀ. All below is about the product that it computes.
    pub is_transposed: bool,
    /// What A and B must first be copied to suit, if anything.
    pub repacks: [Option<Fetch>; 2],
    /// The m and n of a job's tile, and how far a stage goes along k.
    pub tile: [u32; 3],
    pub tiles: [u64; 2],
    pub splits: u64,
    pub split_depth: u64,
    pub jobs: u64,
    /// Whether a warp-specialised kernel lets the next one start beside it, though k is not split.
    pub launches_dependents: bool,
}

impl GemmPlan {
    /// What it costs, as a plan for this `product`.
    pub fn cycles(&self, card: &Card, product: &Product) -> f64 {
        H100.cycles(card, &if self.is_transposed { product.transposed() } else { *product }, self)
    }

    /// The tiles of its whole waves and of one, if it has such and then one that is not full.
    pub fn whole_waves(&self, card: &Card) -> Option<(u64, u64)> {
        let wave = u64::from(match self.kernel {
            Kernel::WarpSpecialized(variant) => card.multiprocessors / variant.cluster,
            Kernel::Covering(variant) if variant.spec.is_pipelined => card.multiprocessors,
            _ => return None,
        });
        let whole = self.jobs / wave * wave;
        (self.splits == 1 && (1..self.jobs).contains(&whole)).then_some((whole, wave))
    }
}

pub fn plan(card: &Card, product: &Product) -> Option<GemmPlan> {
    static KNOWN: Memo<(Card, Product), Option<GemmPlan>> = Memo::new();
    KNOWN.get((*card, product.outline()), |(card, outline)| {
        card.search(|card| cheapest(card, outline, |_| true))
    })
}

impl Product {
    /// The best plan that repacks nothing and has at most this many splits, for a caller with scratch memory of its own.
    pub fn plan_within(&self, card: &Card, most_splits: u64) -> Option<GemmPlan> {
        static KNOWN: Memo<(Card, Product, u64), Option<GemmPlan>> = Memo::new();
        let fits = |plan: &GemmPlan| plan.repacks == [None; 2] && plan.splits <= most_splits;
        KNOWN.get((*card, self.outline(), most_splits), |(card, outline, _)| {
            card.search(|card| cheapest(card, outline, fits))
        })
    }
}

/// What that plan costs.
pub fn cycles(card: &Card, product: &Product) -> Option<f64> {
    Some(plan(card, product)?.cycles(card, product))
}

/// The cheapest plan that `is_allowed`, after those that the card says to pass over. If that leaves none, the dearest.
fn cheapest(
    card: &Card,
    product: &Product,
    is_allowed: impl Fn(&GemmPlan) -> bool,
) -> Option<GemmPlan> {
    let mut cheapest: Vec<(f64, GemmPlan)> = Vec::new();
    for_each_plan(card, product, &mut |product, plan| {
        let cost = H100.cycles(card, product, &plan);
        let rank = cheapest.partition_point(|&(other, _)| other <= cost);
        if rank <= card.plan_rank && is_allowed(&plan) {
            cheapest.truncate(card.plan_rank);
            cheapest.insert(rank, (cost, plan));
        }
    });
    cheapest.last().map(|&(_, plan)| plan)
}

/// Visits every legal plan, with the product that it computes.
pub fn for_each_plan(card: &Card, product: &Product, visit: &mut dyn FnMut(&Product, GemmPlan)) {
    let may_transpose = !matches!(product.form, Form::ComplexB(_) | Form::Lower);
    for is_transposed in [false, true].into_iter().take(1 + usize::from(may_transpose)) {
        let product = &if is_transposed { product.transposed() } else { *product };
        let mut visit = |plan| visit(product, GemmPlan { is_transposed, ..plan });
        let is_plain = product.form == Form::Plain;
        for variant in card.candidates::<GemmParams>().filter(|_| is_plain) {
            let resident = card.blocks_resident(variant, variant.spec.shared_bytes);
            let kernel = (Kernel::Covering(variant), &variant.spec);
            with_fixed_tile(card, product, kernel, [card.multiprocessors, resident], &mut visit);
        }
        for variant in
            card.candidates::<WarpSpecializedParams>().filter(|of| product.form.suits(&of.spec))
        {
            let kernel = (Kernel::WarpSpecialized(variant), &variant.spec.common);
            let clusters = card.multiprocessors / variant.cluster;
            with_fixed_tile(card, product, kernel, [clusters, variant.blocks_per_sm], &mut visit);
        }
        for variant in card.candidates::<FlexibleParams>().filter(|_| is_plain) {
            flexible::for_each_plan(card, product, (variant, is_transposed), &mut visit);
        }
    }
}

impl Form {
    fn suits(self, spec: &WarpSpecializedSpec) -> bool {
        let is_plain = !spec.is_complex && spec.limbs == 1;
        match self {
            Self::Plain | Self::Guarded => is_plain,
            Self::ComplexB(major) => spec.is_complex && spec.boxes[1].major == major,
            Self::Limbs(limbs) => spec.limbs == limbs,
            Self::Lower => is_plain && spec.common.tile[0] == spec.common.tile[1],
        }
    }
}

/// Visits the plans of a kernel that runs in this many `places`, with `resident` blocks in each.
fn with_fixed_tile(
    card: &Card,
    product: &Product,
    (kernel, spec): (Kernel, &GemmSpec),
    [places, resident]: [u32; 2],
    visit: &mut impl FnMut(GemmPlan),
) {
    let uses_tma = matches!(kernel, Kernel::WarpSpecialized(_));
    let [a, b, _] = product.dtypes;
    // Without scratch memory a complex product cannot be expanded, so a square tile must cover any size.
    let is_last_resort = a.is_complex() && !product.may_use_scratch && spec.tile[1] > 1;
    let is_legal = product.has_types(spec.dtypes)
        && places > 0
        && spec.shared_bytes <= card.shared_bytes
        && (is_last_resort || (0..2).all(|side| product.sizes[side] <= spec.most_extents[side]))
        && (!uses_tma || product.is_one_stack())
        && (!uses_tma || a == b || card.cuda_version >= CUDA_WITH_MIXED_WARPGROUPS);
    if !is_legal {
        return;
    }
    let tiles = product.tiles(spec.tile);
    let wanted = if product.form == Form::Lower {
        tiles[0] * (tiles[0] + 1) / 2
    } else {
        tiles[0] * tiles[1]
    };
    let (unsplit, grain) = (
        product.matrices() * wanted,
        spec.tile[2] * if product.form == Form::Limbs(3) { 3 } else { 1 },
    );
    if uses_tma && unsplit > FEW_JOBS {
        return;
    }
    let choices = [0, 1].map(|side| {
        let (operand, fetch) = (product.operand(side), spec.fetches[side]);
        let suits = match fetch {
            Fetch::Vectors(major) if uses_tma => operand.tensor(major).is_some(),
            fetch => product.sizes[2] == 0 || operand.suits(fetch),
        };
        // Lines that straddle cache lines are slow to fetch, which a copy may repay if many tiles do so.
        let may_pay = tiles[1 - side] >= LEAST_REUSES
            && matches!(fetch, Fetch::Vectors(_))
            && operand.straddling(CACHE_LINE_BYTES, 2 * CACHE_LINE_BYTES) > 0.0;
        let as_it_lies = suits || kernel.copies_words(product, side);
        let repacked = product.may_use_scratch && (!suits || may_pay);
        as_it_lies.then_some(None).into_iter().chain(repacked.then_some(Some(fetch)))
    });
    let per_round = u64::from(places * spec.jobs_per_block);
    for repacks in choices[0].clone().flat_map(|a| choices[1].clone().map(move |b| [a, b])) {
        for (splits, split_depth) in product.splits(unsplit, per_round, resident, grain) {
            let (tile, jobs, is_transposed) = (spec.tile, unsplit * splits, false);
            visit(GemmPlan {
                kernel,
                is_transposed,
                repacks,
                tile,
                tiles,
                splits,
                split_depth,
                jobs,
                launches_dependents: false,
            });
        }
    }
}

impl Product {
    /// The tiles down and across C.
    pub(super) fn tiles(&self, tile: [u32; 3]) -> [u64; 2] {
        [0, 1].map(|side| self.sizes[side].div_ceil(tile[side].into()))
    }

    /// The splits of k that are worth trying, each with its depth: none, and those that fill half a
    /// round of the card, or up to as many rounds as are `resident`.
    pub(super) fn splits(
        &self,
        jobs: u64,
        per_round: u64,
        resident: u32,
        grain: u32,
    ) -> impl Iterator<Item = (u64, u64)> {
        let (k, mut last) = (self.sizes[2], 0);
        let most = if self.may_use_scratch { 2 * u64::from(resident) } else { 0 };
        let halves = [0, 1, 2, 4, 6, 8].into_iter().filter(move |&halves| halves <= most);
        halves.filter_map(move |halves| {
            let wanted = (halves * per_round / 2 / jobs).clamp(1, MOST_SPLITS);
            let depth = k.div_ceil(wanted).max(1).next_multiple_of(grain.into());
            let splits = k.div_ceil(depth).max(1);
            (std::mem::replace(&mut last, splits) != splits).then_some((splits, depth))
        })
    }
}

impl Display for GemmPlan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = match self.kernel {
            Kernel::Covering(variant) => variant.name,
            Kernel::WarpSpecialized(variant) => variant.name,
            Kernel::Flexible(variant, _) => variant.name,
        };
        let [rows, columns, depth] = self.tile;
        write!(f, "{name} on {} tiles of {rows}x{columns}", self.jobs / self.splits)?;
        if self.is_transposed {
            write!(f, " of the transposed product")?;
        }
        if let Kernel::Flexible(_, Layout { geometry, threads, .. }) = self.kernel {
            write!(f, ", {threads} threads for {} matrices", geometry.group)?;
            if u64::from(depth) < self.split_depth {
                write!(f, ", {} stages of {depth}", geometry.ahead + 1)?;
            }
        }
        if self.splits > 1 {
            write!(f, ", with k split {} ways", self.splits)?;
        }
        let names = if self.is_transposed { ["B", "A"] } else { ["A", "B"] };
        (0..2)
            .filter(|&side| self.repacks[side].is_some())
            .try_for_each(|side| write!(f, ", {} repacked", names[side]))
    }
}
