//! 96 perturbed copies of a random 50 × 50 matrix: twenty Newton steps from its inverse, the direct
//! inverse, and LU with its solution and inverse. Their Gram matrices get Cholesky's factors, and a
//! triangular solve with those.
//!
//! For some draws a few members diverge. One draw of each kind is checked, and the report must name
//! the members that the CPU finds to diverge.

use std::any::type_name;

use ferrokern::reference::{self, Checked, Expected, SCALED_RESIDUAL, widen};
use ferrokern::{Array, Float, Inverse, Newton, TriangularSolve};

use super::{Checker, Timing, Work, exactly};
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
        let members: Vec<T> = self.members.iter().copied().map(T::narrow).collect();
        let (a, wide) = (checker.device.upload(&members, [BATCH, N, N])?, widen(&members));
        let inverses: Vec<_> =
            wide.chunks(N * N).flat_map(|member| reference::inverse::<T>(N, member)).collect();
        let case = |what| format!("{what} {} {BATCH}x{N}x{N}", type_name::<T>());
        self.check_newton(checker, &format!("{} {name}", case("newton")), &a, &inverses)?;
        if self.converges.contains(&false) {
            return Ok(());
        }

        let mut x = checker.device.full(T::narrow(f64::NAN), a.shape())?;
        let mut invert = || Inverse::new().run(a.view(), x.view_mut()).map(drop);
        invert()?;
        let timing = checker.time(Work::Operations(2 * BATCH * N.pow(3)), invert)?;
        checker.record(&case("direct inverse"), &x.to_vec()?, &inverses, timing)?;

        let lu = a.lu()?;
        let (factors, pivots) = (widen(&lu.factors().to_vec()?), lu.pivots().to_vec()?);
        let timing =
            checker.time(Work::Operations(2 * BATCH * N.pow(3) / 3), || a.lu().map(drop))?;
        let of_factors = (wide.chunks(N * N).zip(factors.chunks(N * N)).zip(pivots.chunks(N)))
            .map(|((a, factors), pivots)| reference::factor_residual::<T>(N, a, factors, pivots));
        record_residuals(checker, &case("LU"), of_factors, timing)?;

        let b: Vec<T> = checker.uniform(BATCH * N, -1.0..1.0);
        let sides = checker.device.upload(&b, [BATCH, N, 1])?;
        let (b, solutions) = (widen(&b), widen(&lu.solve(&sides)?.to_vec()?));
        let timing =
            checker.time(Work::Operations(2 * BATCH * N * N), || lu.solve(&sides).map(drop))?;
        let of_solutions = (wide.chunks(N * N).zip(b.chunks(N)).zip(solutions.chunks(N)))
            .map(|((a, b), x)| reference::solve_residual::<T>(N, a, b, x));
        record_residuals(checker, &case("solve from LU"), of_solutions, timing)?;

        lu.inverse_into(x.view_mut())?;
        let work = Work::Operations(2 * BATCH * N.pow(3));
        let timing = checker.time(work, || lu.inverse_into(x.view_mut()))?;
        checker.record(&case("inverse from LU"), &x.to_vec()?, &inverses, timing)?;
        check_cholesky(checker, &case, &a, &sides)
    }

    fn check_newton<T: Float + Checked>(
        &self,
        checker: &mut Checker,
        case: &str,
        a: &Array<T>,
        inverses: &[Expected],
    ) -> Result<()> {
        let start: Vec<T> = self.start.iter().copied().map(T::narrow).collect();
        let start = checker.device.upload(&start, [N, N])?;
        let mut x = checker.device.full(T::narrow(f64::NAN), a.shape())?;
        let newton = Newton::new().start(start.view()).steps(STEPS);
        let (failures, results) = (newton.run(a.view(), x.view_mut())?.failures()?, x.to_vec()?);
        let work = Work::Operations(STEPS as usize * BATCH * 4 * N.pow(3));
        let timing = checker.time(work, || newton.run(a.view(), x.view_mut()).map(drop))?;

        checker.record(case, &self.converging(&results), &self.converging(inverses), timing)?;
        let named: Vec<i32> = (0..BATCH).map(|member| failures.contains(&member).into()).collect();
        let diverging = exactly(self.converges.iter().map(|&converges| f64::from(!converges)));
        checker.record(&format!("{case}: report"), &named, &diverging, None)
    }

    /// The elements of the members that converge.
    fn converging<V: Copy>(&self, batch: &[V]) -> Vec<V> {
        let members = batch.chunks(N * N).zip(&self.converges).filter(|(_, converges)| **converges);
        members.flat_map(|(member, _)| member).copied().collect()
    }
}

fn check_cholesky<T: Float + Checked>(
    checker: &mut Checker,
    case: &dyn Fn(&'static str) -> String,
    roots: &Array<T>,
    sides: &Array<T>,
) -> Result<()> {
    let roots = widen(&roots.to_vec()?);
    let gram = |at: usize| {
        let [row, column] = [at / N, at / (N * N) * N + at % N].map(|line| &roots[line * N..][..N]);
        let product: f64 = row.iter().zip(column).map(|(a, b)| a * b).sum();
        T::narrow(product + f64::from((at % (N * N)).is_multiple_of(N + 1)))
    };
    let members: Vec<T> = (0..roots.len()).map(gram).collect();
    let (a, wide) = (checker.device.upload(&members, [BATCH, N, N])?, widen(&members));
    let cholesky = a.cholesky()?;
    let factors = widen(&cholesky.factor().to_vec()?);
    let timing = checker.time(Work::Operations(BATCH * N.pow(3) / 3), || a.cholesky().map(drop))?;
    let of_factors = wide
        .chunks(N * N)
        .zip(factors.chunks(N * N))
        .map(|(a, l)| reference::cholesky_residual::<T>(N, a, l));
    record_residuals(checker, &case("Cholesky"), of_factors, timing)?;

    let mut x = checker.device.full(T::narrow(f64::NAN), sides.shape())?;
    let mut solve =
        || TriangularSolve::lower().run(cholesky.factor(), sides.view(), x.view_mut()).map(drop);
    solve()?;
    let timing = checker.time(Work::Operations(BATCH * N * N), solve)?;
    let (b, x) = (widen(&sides.to_vec()?), widen(&x.to_vec()?));
    let of_solutions = (factors.chunks(N * N).zip(b.chunks(N)).zip(x.chunks(N)))
        .map(|((l, b), x)| reference::solve_residual::<T>(N, l, b, x));
    record_residuals(checker, &case("triangular solve"), of_solutions, timing)
}

pub fn record_residuals(
    checker: &mut Checker,
    case: &str,
    residuals: impl Iterator<Item = f64>,
    timing: Timing,
) -> Result<()> {
    let shares: Vec<f64> = residuals.map(|residual| residual / SCALED_RESIDUAL.allowed).collect();
    let allowed = vec![Expected { value: 0.0, allowed: 1.0 }; shares.len()];
    checker.record(&format!("{case}: residual / 30"), &shares, &allowed, timing)
}
