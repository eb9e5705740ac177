//! Twenty Newton steps from a given start, beside two batched cuBLAS GEMMs a step in a graph.

use anyhow::{Result, bail};
use ferrokern::reference::{self, Checked};
use ferrokern::{Float, Newton};

use crate::cublas::Product;
use crate::data::{Random, check, samples};
use crate::timer::Call;
use crate::{Bench, Row, Work, numbers};

const STEPS: usize = 20;

/// `nORDER` and `bBATCH`.
pub fn measure<T: Float + Checked>(bench: &Bench, order: &str, batch: &str) -> Result<Row> {
    let (&[n], &[batch]) = (&numbers(order)[..], &numbers(batch)[..]) else {
        bail!("no such case")
    };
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
            Product::new(1.0, a.view(), x.view(), 0.0, y.view()),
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

    for member in samples(batch) {
        let expected =
            reference::inverse::<T>(n, &reference::widen(&a.view().select(0, member)?.to_vec()?));
        for (name, x) in &[("Ferrokern", &x), ("cuBLAS", &even)][..times.len()] {
            check(name, x.view().select(0, member)?, &expected)?;
        }
    }
    let peer = times.get(1).map(|&time| ("cuBLAS graph", time));
    Ok(Row { microseconds: times[0], work: Work::Operations(STEPS * 4 * batch * n.pow(3)), peer })
}
