//! Wave quantisation: tiles that leave most of the card idle in their last wave.
//!
//! The product is then cut in two. The head has whole waves, and the tail gets a plan of its own, with smaller tiles or a
//! split of k. Unlike Stream-K that needs no kernel of its own, and the order of every sum is fixed.

use super::model::H100;
use super::plan::{GemmPlan, Kernel, cycles, for_each_plan};
use super::{Product, operands};
use crate::device::Card;
use crate::memo::Memo;
use crate::{Device, Result};

/// The cycles between two launches, which the model of one leaves out.
const GAP_CYCLES: f64 = 3000.0;

/// The share of the time that a cut must save, since the model is off by about as much.
const LEAST_GAIN: f64 = 0.06;

/// Planning a cut takes twice as long as planning the product, so only the most promising are tried.
const MOST_CUTS: usize = 3;

/// Where the tail starts, along an axis of [`Product::part`].
#[derive(Clone, Copy, PartialEq)]
struct Cut {
    axis: usize,
    at: u64,
}

/// # Safety
/// As for [`Product::launch`].
pub unsafe fn launch(product: &Product, device: &Device) -> Result<()> {
    // SAFETY: the caller's contract, and the parts divide C.
    unsafe {
        match head_and_tail(device.card(), product) {
            Some(parts) => parts.iter().try_for_each(|part| part.launch(device)),
            None => product.launch(device),
        }
    }
}

/// See [`crate::Gemm::explain`].
pub fn explain(product: Option<Product>, device: &Device) -> Result<String> {
    match product.and_then(|product| head_and_tail(device.card(), &product)) {
        Some([head, tail]) => Ok(format!("{}; then {}", head.plan(device)?, tail.plan(device)?)),
        None => operands::explain(product, device),
    }
}

fn head_and_tail(card: &Card, product: &Product) -> Option<[Product; 2]> {
    static KNOWN: Memo<(Card, Product), Option<Cut>> = Memo::new();
    let ([m, n, k], dtype) = (product.sizes.map(|size| size as f64), product.dtypes[0]);
    let rate = f64::from(card.multiprocessors) * f64::from(card.rates.multiply_adds(dtype));
    let may_pay = m * n * k * product.matrices() as f64 > 2.0 * GAP_CYCLES * rate
        && product.is_one_stack()
        && !dtype.is_complex()
        && (card.forced, card.plan_rank) == (None, 0);
    may_pay.then_some(())?;
    let cut = KNOWN.get((*card, product.outline()), |(card, outline)| best_cut(card, outline))?;
    Some(cut.parts(product))
}

fn best_cut(card: &Card, product: &Product) -> Option<Cut> {
    // Each cut, with what its plan would take if the last wave cost only its share.
    let mut cuts: Vec<(f64, Cut)> = Vec::new();
    for_each_plan(card, product, &mut |computed, plan| {
        let wave = match plan.kernel {
            Kernel::WarpSpecialized(variant) => card.multiprocessors / variant.cluster,
            Kernel::Covering(variant) if variant.spec.is_pipelined => card.multiprocessors,
            _ => return,
        };
        let (wave, jobs) = (u64::from(wave), plan.jobs);
        if plan.splits == 1 && jobs > wave && !jobs.is_multiple_of(wave) {
            let share = jobs as f64 / jobs.next_multiple_of(wave) as f64;
            let hope = share * H100.cycles(card, computed, &plan);
            cuts.extend(Cut::after(jobs / wave * wave, &plan, computed).map(|cut| (hope, cut)));
        }
    });
    cuts.sort_by(|a, b| a.0.total_cmp(&b.0));
    cuts.dedup_by_key(|(_, cut)| *cut);

    let most = (1.0 - LEAST_GAIN) * cycles(card, product)? - GAP_CYCLES;
    let costed = |(_, cut): (f64, Cut)| {
        let total: Option<f64> = cut.parts(product).iter().map(|part| cycles(card, part)).sum();
        Some((total.filter(|&total| total < most)?, cut))
    };
    let hopeful = cuts.into_iter().take_while(|&(hope, _)| hope < most).take(MOST_CUTS);
    hopeful.filter_map(costed).min_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, cut)| cut)
}

impl Cut {
    /// The cut whose head comes nearest to so many `jobs` of a `plan`, which has more.
    fn after(jobs: u64, plan: &GemmPlan, computed: &Product) -> Option<Self> {
        let extents = [plan.tiles[0], plan.tiles[1], computed.matrices()];
        let kept = |axis: usize| jobs / (plan.jobs / extents[axis]);
        let axis = (0..3).max_by_key(|&axis| kept(axis) * (plan.jobs / extents[axis]))?;
        let cut = match axis {
            2 => Self { axis, at: kept(axis) },
            _ => Self {
                axis: axis ^ usize::from(plan.is_transposed),
                at: kept(axis) * u64::from(plan.tile[axis]),
            },
        };
        (cut.at > 0).then_some(cut)
    }

    fn parts(self, product: &Product) -> [Product; 2] {
        let end = if self.axis == 2 { product.matrices() } else { product.sizes[self.axis] };
        [0..self.at, self.at..end].map(|range| product.part(self.axis, range))
    }
}
