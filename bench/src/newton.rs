//! Newton's iteration from a given start.

use anyhow::{Context, Result};
use ferrokern::reference::{self, Checked};
use ferrokern::{Array, Float, Newton};

use crate::cublas::Product;
use crate::data::{Random, check, samples};
use crate::lapack::{Batched, time_beside};
use crate::timer::Call;
use crate::{Bench, Row, Work, number};

const STEPS: usize = 20;
const MOST_DRAWS: usize = 20;

/// Twenty steps, beside two batched cuBLAS GEMMs a step in a graph. It takes `nORDER` and `bBATCH`.
pub fn measure<T: Float + Checked>(bench: &Bench, order: &str, batch: &str) -> Result<Row> {
    let (n, batch) = (number(order)?, number(batch)?);
    let (device, shape) = (&bench.device, [batch, n, n]);
    // Random matrices near enough to the identity for it to be a start.
    let identity: Vec<T> =
        (0..n * n).map(|index| T::narrow(f64::from(index % (n + 1) == 0))).collect();
    let start = device.upload(&identity, [n, n])?;
    let a = Random::<T>::mapped(device, &shape, |value| 0.4 * value / (n as f64).sqrt())?
        .view()?
        .add(&start)?;
    let mut x = device.zeros(shape)?;
    let mut ours = || {
        Ok(Newton::new()
            .start(start.view())
            .steps(STEPS as u32)
            .run(a.view(), x.view_mut())
            .map(drop)?)
    };

    // The peer's step is Y ← A·X, then X' ← 2X − X·Y. cuBLASLt can read the 2X from X while it writes
    // X', so the iterates take turns in two arrays and nothing is copied.
    let starts = start.view().broadcast(shape)?.to_array()?;
    let [y, odd, even] = [starts.to_array()?, starts.to_array()?, starts.to_array()?];
    let step = |step: usize| {
        let (x, next) = match step {
            0 => (&starts, &odd),
            _ if step % 2 == 1 => (&odd, &even),
            _ => (&even, &odd),
        };
        [
            Product::<T>::new(1.0, a.view(), x.view(), 0.0, y.view()),
            Product::new(-1.0, x.view(), y.view(), 2.0, x.view()).writing(next.view()),
        ]
    };
    let steps: Vec<_> = (0..STEPS).map(step).collect();
    let graph = bench.cublas.as_ref().map(|cublas| {
        let updates = steps
            .iter()
            .map(|[_, update]| cublas.prepare_lt(update))
            .collect::<Result<Vec<_>>>()?;
        let steps = &steps;
        cublas.graph(move || {
            steps
                .iter()
                .zip(&updates)
                .try_for_each(|([product, _], update)| cublas.gemm(product).and_then(|()| update()))
        })
    });
    let mut graph = graph.transpose()?;
    let mut calls: Vec<Call> = vec![&mut ours];
    calls.extend(graph.as_mut().map(|call| call as Call));
    let times = bench.timer.medians(&mut calls)?;

    for (who, x) in &[("Ferrokern", &x), ("cuBLAS", &even)][..times.len()] {
        check_inverses(who, &a, x)?;
    }
    let peer = times.get(1).map(|&time| ("cuBLAS graph", time));
    Ok(Row { microseconds: times[0], work: Work::Operations(STEPS * 4 * batch * n.pow(3)), peer })
}

/// Early stopping, beside cuBLAS's direct inverse. The members are M + E, with M uniform in (−1, 1)
/// and E in (−0.01, 0.01), and start from M⁻¹. M is drawn until all of them converge.
pub fn measure_early<T: Float + Checked>(bench: &Bench, order: &str, batch: &str) -> Result<Row> {
    let (n, batch) = (number(order)?, number(batch)?);
    let (device, shape) = (&bench.device, [batch, n, n]);
    let mut x = device.zeros(shape)?;
    let mut draws = (0..MOST_DRAWS).map(|_| {
        let (centre, noise) = (
            Random::<T>::new(device, &[n, n])?,
            Random::<T>::mapped(device, &shape, |value| 0.01 * value)?,
        );
        let (a, start) = (noise.view()?.add(centre.view()?)?, centre.view()?.inverse()?);
        let report = Newton::new().start(start.view()).run(a.view(), x.view_mut())?;
        let steps: u32 = report.members()?.iter().map(|member| member.steps).sum();
        anyhow::Ok(report.failures()?.is_empty().then_some((a, start, steps)))
    });
    let (a, start, steps) = draws.find_map(Result::transpose).context("no draw converges")??;

    let mut ours =
        || Ok(Newton::new().start(start.view()).run(a.view(), x.view_mut()).map(drop)?);
    let sides = a.view().slice(2, ..1)?;
    let peer =
        bench.cublas.as_ref().map(|cublas| Batched::new(cublas, a.view(), sides)).transpose()?;
    let times = time_beside(&bench.timer, &mut ours, peer.as_ref(), |peer| {
        peer.factor().and_then(|()| peer.invert())
    })?;

    check_inverses("Ferrokern", &a, &x)?;
    peer.iter().try_for_each(|peer| check_inverses("cuBLAS", &a, &peer.inverses()?))?;
    let peer = times.get(1).map(|&time| ("cuBLAS direct", time));
    Ok(Row { microseconds: times[0], work: Work::Operations(steps as usize * 4 * n.pow(3)), peer })
}

fn check_inverses<T: Float + Checked>(who: &str, a: &Array<T>, x: &Array<T>) -> Result<()> {
    samples(a.shape()[0]).into_iter().try_for_each(|member| {
        let matrix = reference::widen(&a.view().select(0, member)?.to_vec()?);
        check(who, x.view().select(0, member)?, &reference::inverse::<T>(a.shape()[1], &matrix))
    })
}
