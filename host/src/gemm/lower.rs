//! The lower triangle of a square product.
//!
//! The tiles of a triangle seldom fill the card's last wave. So a part may go apart, with tiles of its own: the last members,
//! the last rows, or only the tiles that the whole waves leave over. A card with no kernel for a triangle is left a square and
//! a strip, which spare a quarter.

use std::ops::Range;

use super::parts::Part;
use super::plan::{GemmPlan, Kernel, for_each_plan};
use super::{Form, Product};
use crate::device::Card;
use crate::memo::Memo;
use crate::{Device, Result};

/// The strip starts on a multiple of this many rows.
const GRAIN: u64 = 128;

/// The share of the last part, or of the mirroring that follows, that is saved if they run side by side.
const OVERLAP: f64 = 0.35;

impl Product {
    /// Writes C on and below its diagonal. Above it, C is left with any values. If it goes in parts, it returns the rows and
    /// columns of the last, beside which the next kernel may start.
    ///
    /// # Safety
    /// As for [`Self::launch`].
    pub unsafe fn launch_lower(self, device: &Device) -> Result<Option<[Range<u64>; 2]>> {
        static KNOWN: Memo<(Card, Product), Option<Vec<Part>>> = Memo::new();
        let known =
            || KNOWN.get((*device.card(), self.outline()), |(card, of)| of.cheapest_parts(card));
        // SAFETY: the caller's contract.
        unsafe {
            let Some(mut parts) = (self.sizes[0] > GRAIN).then(known).flatten() else {
                return self.launch(device).map(|()| None);
            };
            self.launch_parts(device, &parts)?;
            Ok(parts.pop().map(|Part { ranges: [rows, columns, _], .. }| [rows, columns]))
        }
    }

    fn cheapest_parts(&self, card: &Card) -> Option<Vec<Part>> {
        let (mut divisions, lower) =
            (Vec::from_iter(self.by_rows(card)), Self { form: Form::Lower, ..*self });
        for_each_plan(card, &lower, &mut |_, plan| {
            divisions
                .extend(lower.cut_at_corner(card, plan).or_else(|| lower.by_members(card, plan)));
        });
        let overlapping = divisions.iter().filter_map(|parts| self.overlapping(card, parts));
        let costed = divisions.iter().map(|parts| (self.cycles_of(card, parts), parts.clone()));
        costed.chain(overlapping).min_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, parts)| parts)
    }

    /// The same `parts` and their cycles, if the last can be a single kernel that leaves the mirroring room beside it.
    fn overlapping(&self, card: &Card, parts: &[Part]) -> Option<(f64, Vec<Part>)> {
        let [head, Part { ranges, form, .. }] = parts else { return None };
        let mut tail =
            Self { may_use_scratch: false, ..*self }.planned(card, ranges.clone(), *form)?;
        let has_room = tail.plan.jobs < card.multiprocessors.into() && ranges[2] == head.ranges[2];
        (has_room && matches!(tail.plan.kernel, Kernel::WarpSpecialized(_))).then_some(())?;
        tail.plan.launches_dependents = true;
        let parts = vec![head.clone(), tail];
        let beside =
            self.cycles_of(card, &parts[1..]).min(card.memory_cycles(self.operand(2).bytes()));
        Some((self.cycles_of(card, &parts) - OVERLAP * beside, parts))
    }

    /// The members that the whole waves of a `plan` hold, and the others.
    fn by_members(&self, card: &Card, plan: GemmPlan) -> Option<Vec<Part>> {
        let count = plan.whole_waves(card)?.0 / (plan.jobs / self.matrices());
        self.cut(card, 2, Some(count).filter(|&count| count > 0)?)
    }

    /// A square, and the strip below it if there is one.
    fn by_rows(&self, card: &Card) -> impl Iterator<Item = Vec<Part>> {
        let (n, all) = (self.sizes[0], self.matrices());
        let near_end = (0..4).filter_map(move |back| ((n - 1) / GRAIN).checked_sub(back));
        let cuts = near_end.chain([n / 2 / GRAIN]).filter(|&cut| cut > 0).map(|cut| cut * GRAIN);
        let squares = [n]
            .into_iter()
            .chain(cuts)
            .flat_map(|order| [(order, Form::Plain), (order, Form::Lower)]);
        squares.filter_map(move |(order, form)| {
            let strip =
                (order < n).then(|| self.planned(card, [order..n, 0..n, 0..all], Form::Plain));
            [self.planned(card, [0..order, 0..order, 0..all], form)]
                .into_iter()
                .chain(strip)
                .collect()
        })
    }
}
