//! Twenty Newton steps on 96 perturbed copies of a random 50 × 50 matrix, from its inverse.
//!
//! For some draws a few members diverge. One draw of each kind is checked, and the report must name
//! the members that the CPU finds to diverge.

use std::any::type_name;

use ferrokern::reference::{self, Checked, widen};
use ferrokern::{Float, Newton};

use super::{Checker, Work, exactly};
use crate::Result;

const N: usize = 50;
const BATCH: usize = 96;
const STEPS: u32 = 20;

/// A member whose fate is not plain after this many steps could go either way in f32.
const DECISIVE_STEPS: u32 = 14;

struct Draw {
    members: Vec<f64>,
    start: Vec<f64>,
    converges: Vec<bool>,
}

pub fn check(checker: &mut Checker) -> Result<()> {
    for (name, all_converge) in [("converging", true), ("partly diverging", false)] {
        let is_wanted = |draw: &Draw| {
            let converging = draw.converges.iter().filter(|&&converges| converges).count();
            if all_converge {
                converging == BATCH
            } else {
                (BATCH / 2..BATCH).contains(&converging)
            }
        };
        let draw = loop {
            if let Some(draw) = Draw::new(checker).filter(is_wanted) {
                break draw;
            }
        };
        draw.check::<f64>(checker, name)?;
        draw.check::<f32>(checker, name)?;
    }
    Ok(())
}

impl Draw {
    /// `None` if the fate of some member is in doubt.
    fn new(checker: &mut Checker) -> Option<Self> {
        let centre: Vec<f64> = checker.uniform(N * N, -1.0..1.0);
        let start: Vec<f64> =
            reference::inverse::<f64>(N, &centre).iter().map(|entry| entry.value).collect();
        let noise: Vec<f64> = checker.uniform(BATCH * N * N, -0.01..0.01);
        let members: Vec<f64> =
            noise.iter().zip(centre.iter().cycle()).map(|(noise, centre)| centre + noise).collect();
        let fates = members
            .chunks(N * N)
            .map(|member| reference::newton_converges(N, member, &start, DECISIVE_STEPS));
        Some(Self { converges: fates.collect::<Option<_>>()?, members, start })
    }

    fn check<T: Float + Checked>(&self, checker: &mut Checker, name: &str) -> Result<()> {
        let narrow = |values: &[f64]| values.iter().copied().map(T::narrow).collect::<Vec<T>>();
        let (members, device) = (narrow(&self.members), checker.device);
        let (a, start) =
            (device.upload(&members, [BATCH, N, N])?, device.upload(&narrow(&self.start), [N, N])?);
        let mut x = device.full(T::narrow(f64::NAN), a.shape())?;
        let newton = Newton::new().start(start.view()).steps(STEPS);
        let (failures, inverses) = (newton.run(a.view(), x.view_mut())?.failures()?, x.to_vec()?);
        let work = Work::Operations(STEPS as usize * BATCH * 4 * N.pow(3));
        let timing = checker.time(work, || newton.run(a.view(), x.view_mut()).map(drop))?;

        let (mut result, mut expected) = (Vec::new(), Vec::new());
        for member in (0..BATCH).filter(|&member| self.converges[member]) {
            result.extend_from_slice(&inverses[member * N * N..][..N * N]);
            expected
                .extend(reference::inverse::<T>(N, &widen(&members[member * N * N..][..N * N])));
        }
        let case = format!("newton {} {BATCH}x{N}x{N} {name}", type_name::<T>());
        checker.record(&case, &result, &expected, timing)?;
        let named: Vec<i32> = (0..BATCH).map(|member| failures.contains(&member).into()).collect();
        let diverging = exactly(self.converges.iter().map(|&converges| f64::from(!converges)));
        checker.record(&format!("{case}: report"), &named, &diverging, None)
    }
}
