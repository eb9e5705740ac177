//! Wave quantisation: tiles that leave most of the card idle in their last wave.
//!
//! The product is then cut in two. The head has whole waves. The tail is the last rows, columns, members or tiles, and gets a
//! plan of its own, with smaller tiles or a split of k. Unlike Stream-K that needs no kernel of its own, and the order of every
//! sum is fixed.

use super::model::H100;
use super::parts::Part;
use super::plan::{GemmPlan, cycles, for_each_plan, plan};
use super::{Product, operands};
use crate::device::Card;
use crate::memo::Memo;
use crate::{Device, Result};

/// The cycles between two launches, which the model of one leaves out.
const GAP_CYCLES: f64 = 3000.0;

/// The share of the time that a cut must save, since the model is off by about as much.
const LEAST_GAIN: f64 = 0.06;

/// How many times longer than the model says a tail may take, by itself.
const TAIL_DOUBT: f64 = 1.25;

/// The cycles by which blocks have drifted apart before their last wave. A few tiles in that wave fill those gaps, but a second launch waits.
const DRIFT_CYCLES: f64 = 16_000.0;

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
    // SAFETY: the caller's contract.
    unsafe {
        match head_and_tail(device.card(), product) {
            Some(parts) => product.launch_parts(device, &parts),
            None => product.launch(device),
        }
    }
}

/// See [`crate::Gemm::explain`].
pub fn explain(product: Option<Product>, device: &Device) -> Result<String> {
    match product.and_then(|product| head_and_tail(device.card(), &product)) {
        Some(parts) => Ok(format!("{}; then {}", parts[0].plan, parts[1].plan)),
        None => operands::explain(product, device),
    }
}

fn head_and_tail(card: &Card, product: &Product) -> Option<Vec<Part>> {
    static KNOWN: Memo<(Card, Product), Option<Vec<Part>>> = Memo::new();
    let ([m, n, k], dtype) = (product.sizes.map(|size| size as f64), product.dtypes[0]);
    let rate = f64::from(card.multiprocessors) * f64::from(card.rates.multiply_adds(dtype));
    let may_pay = m * n * k * product.matrices() as f64 > 2.0 * GAP_CYCLES * rate
        && product.is_one_stack()
        && !dtype.is_complex()
        && (card.forced, card.plan_rank) == (None, 0);
    may_pay.then_some(())?;
    KNOWN.get((*card, product.outline()), |(card, outline)| {
        let cuts = [best_cut(card, outline), corner(card, outline)].into_iter().flatten();
        cuts.min_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, parts)| parts)
    })
}

/// The planner's own plan without its last wave, if that pays. Its other waves cost the same either way, so only the tail
/// is in doubt.
fn corner(card: &Card, product: &Product) -> Option<(f64, Vec<Part>)> {
    let parts = product.cut_at_corner(card, plan(card, product)?)?;
    let [head, tail] = [0, 1].map(|index| product.cycles_of(card, &parts[index..=index]));
    let most = cycles(card, product)? - GAP_CYCLES - DRIFT_CYCLES;
    (head + tail * TAIL_DOUBT < most).then_some((head + tail, parts))
}

fn best_cut(card: &Card, product: &Product) -> Option<(f64, Vec<Part>)> {
    // Each cut, with what its plan would take if the last wave cost only its share.
    let mut cuts: Vec<(f64, Cut)> = Vec::new();
    for_each_plan(card, product, &mut |computed, plan| {
        if let Some((whole, wave)) = plan.whole_waves(card) {
            let hope =
                plan.jobs as f64 / (whole + wave) as f64 * H100.cycles(card, computed, &plan);
            cuts.extend(Cut::after(whole, &plan, computed).map(|cut| (hope, cut)));
        }
    });
    cuts.sort_by(|a, b| a.0.total_cmp(&b.0));
    cuts.dedup_by_key(|(_, cut)| *cut);

    let most = (1.0 - LEAST_GAIN) * cycles(card, product)? - GAP_CYCLES;
    let costed = |(_, cut): (f64, Cut)| {
        let parts = product.cut(card, cut.axis, cut.at)?;
        Some((product.cycles_of(card, &parts), parts)).filter(|&(total, _)| total < most)
    };
    let hopeful = cuts.into_iter().take_while(|&(hope, _)| hope < most).take(MOST_CUTS);
    hopeful.filter_map(costed).min_by(|a, b| a.0.total_cmp(&b.0))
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
}
