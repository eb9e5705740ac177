//! A product as several launches, each for a part of C and with a plan of its own.

use std::ops::Range;

use ferrokern_kernels::index::{LowerTiles, Tiles};

use super::plan::{GemmPlan, plan};
use super::{Form, Product};
use crate::device::Card;
use crate::{Device, Result};

/// What one launch computes.
#[derive(Clone)]
pub struct Part {
    /// Its rows, columns and members.
    pub ranges: [Range<u64>; 3],
    pub form: Form,
    /// It may stop short of its last jobs.
    pub plan: GemmPlan,
}

impl Product {
    /// # Safety
    /// As for [`Self::launch`], with parts that were made for its outline.
    pub(super) unsafe fn launch_parts(self, device: &Device, parts: &[Part]) -> Result<()> {
        // SAFETY: the caller's contract, and the parts lie apart within C.
        parts.iter().try_for_each(|part| unsafe {
            self.within(&part.ranges, part.form).launch_by(device, part.plan)
        })
    }

    /// The rows, columns and members of C.
    pub(super) fn ranges(&self) -> [Range<u64>; 3] {
        [0..self.sizes[0], 0..self.sizes[1], 0..self.matrices()]
    }

    pub(super) fn within(self, ranges: &[Range<u64>; 3], form: Form) -> Self {
        let cut = (0..3).filter(|&axis| ranges[axis] != self.ranges()[axis]);
        cut.fold(Self { form, ..self }, |product, axis| product.part(axis, ranges[axis].clone()))
    }

    /// A part with the planner's own choice.
    pub(super) fn planned(&self, card: &Card, ranges: [Range<u64>; 3], form: Form) -> Option<Part> {
        Some(Part { plan: plan(card, &self.within(&ranges, form))?, ranges, form })
    }

    pub(super) fn cycles_of(&self, card: &Card, parts: &[Part]) -> f64 {
        parts.iter().map(|part| part.plan.cycles(card, &self.within(&part.ranges, part.form))).sum()
    }

    /// The parts before and after a cut along an `axis` of [`Self::part`].
    pub(super) fn cut(&self, card: &Card, axis: usize, at: u64) -> Option<Vec<Part>> {
        let [mut head, mut tail] = [self.ranges(), self.ranges()];
        (head[axis].end, tail[axis].start) = (at, at);
        [head, tail].into_iter().map(|ranges| self.planned(card, ranges, self.form)).collect()
    }

    /// The whole waves of a `plan` for a single matrix, and the rectangle of tiles that they leave over.
    pub(super) fn cut_at_corner(&self, card: &Card, plan: GemmPlan) -> Option<Vec<Part>> {
        let (whole, _) = plan.whole_waves(card).filter(|_| self.matrices() == 1)?;
        let (tiles, form) = match self.form {
            Form::Lower => {
                (LowerTiles { order: plan.tiles[0] as u32 }.last(plan.jobs - whole)?, Form::Plain)
            }
            form => (Tiles::last(plan.tiles, plan.jobs - whole)?, form),
        };
        let mut corner = self.ranges();
        for (side, along) in tiles.iter().enumerate() {
            let (range, len) =
                (&mut corner[side ^ usize::from(plan.is_transposed)], u64::from(plan.tile[side]));
            *range = along.start * len..range.end.min(along.end * len);
        }
        let jobs = plan.jobs - tiles.iter().map(|along| along.end - along.start).product::<u64>();
        let head = Part { ranges: self.ranges(), form: self.form, plan: GemmPlan { jobs, ..plan } };
        Some(vec![head, self.planned(card, corner, form)?])
    }
}
