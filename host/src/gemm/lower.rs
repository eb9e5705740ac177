//! The lower triangle of a square product.
//!
//! The tiles of a triangle seldom fill the card's last round. So the last rows may go apart, as a plain product with
//! tiles of its own. A card with no kernel for a triangle is left a square and a strip, which spare a quarter.

use super::plan::cycles;
use super::{Form, Product};
use crate::device::Card;
use crate::memo::Memo;
use crate::{Device, Result};

/// The strip starts on a multiple of this many rows.
const GRAIN: u64 = 128;

impl Product {
    /// Writes C on and below its diagonal. Above it, C is left with any values.
    ///
    /// # Safety
    /// As for [`Self::launch`].
    pub unsafe fn launch_lower(self, device: &Device) -> Result<()> {
        static KNOWN: Memo<(Card, Product), (u64, Form)> = Memo::new();
        let division = match self.sizes[0] {
            n @ ..=GRAIN => (n, Form::Plain),
            _ => KNOWN.get((*device.card(), self.outline()), |(card, outline)| {
                outline.cheapest_division(card)
            }),
        };
        // SAFETY: the caller's contract, and the parts lie within C.
        self.divided(division).try_for_each(|part| unsafe { part.launch(device) })
    }

    /// The square of this `order` and `form`, and the strip below it.
    fn divided(self, (order, form): (u64, Form)) -> impl Iterator<Item = Self> {
        let (n, square) = (self.sizes[0], self.part(0, 0..order).part(1, 0..order));
        std::iter::once(Self { form, ..square }).chain((order < n).then(|| self.part(0, order..n)))
    }

    fn cheapest_division(&self, card: &Card) -> (u64, Form) {
        let n = self.sizes[0];
        let near_end = (0..4).filter_map(|back| ((n - 1) / GRAIN).checked_sub(back));
        let cuts = near_end.chain([n / 2 / GRAIN]).filter(|&cut| cut > 0).map(|cut| cut * GRAIN);
        let divisions = [n]
            .into_iter()
            .chain(cuts)
            .flat_map(|order| [(order, Form::Plain), (order, Form::Lower)]);
        let costed = |division| {
            let total: Option<f64> = self.divided(division).map(|part| cycles(card, &part)).sum();
            Some((total?, division))
        };
        divisions
            .filter_map(costed)
            .min_by(|a, b| a.0.total_cmp(&b.0))
            .map_or((n, Form::Plain), |of| of.1)
    }
}
