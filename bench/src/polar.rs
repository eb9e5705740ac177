//! Gram matrices and Muon's steps in bf16, beside cuBLAS's GEMM.

use anyhow::{Result, bail, ensure};
use ferrokern::reference;
use ferrokern::{Array, Gram, NewtonSchulz, Reduce, bf16};

use crate::cublas::Product;
use crate::data::{Random, check, samples};
use crate::timer::Call;
use crate::{Bench, Row, Work, numbers};

const STEPS: usize = 5;

/// What two runs of Muon's steps in bf16 may differ by, as a share of their norm.
const MOST_DIFFERENCE: f32 = 0.08;

/// `MxMxK`.
pub fn measure_gram(bench: &Bench, sizes: &str) -> Result<Row> {
    let [m, _, k] = numbers(sizes)[..] else { bail!("no such case") };
    let (data, output) =
        (Random::<bf16>::new(&bench.device, &[1, m, k])?, || bench.device.zeros([1, m, m]));
    let (a, mut c, of_peer) = (data.view()?, output()?, output()?);
    let product = Product::<f32>::new(1.0, a, a.t(), 0.0, of_peer.view());
    let mut ours = || Ok(Gram::new().run(a, c.view_mut())?);
    let mut cublas = bench.cublas.as_ref().map(|cublas| || cublas.gemm(&product));
    let mut lt = bench.cublas.as_ref().map(|cublas| cublas.prepare_lt(&product)).transpose()?;
    let mut calls: Vec<Call> = vec![&mut ours];
    calls.extend(cublas.as_mut().map(|call| call as Call));
    calls.extend(lt.as_mut().map(|call| call as Call));
    let times = bench.timer.medians(&mut calls)?;

    for (row, column) in
        samples(m).into_iter().flat_map(|row| samples(m).into_iter().map(move |at| (row, at)))
    {
        let [left, right] =
            [row, column].map(|at| a.select(0, 0)?.select(0, at).map(|line| data.values(line)));
        let expected =
            reference::gemm([1, 1, k], 1f32, &left?, &right?, 0.0, &[])[0].rounded_to::<bf16>();
        check("Ferrokern", c.view().select(0, 0)?.select(0, row)?.select(0, column)?, &[expected])?;
    }
    let peer = times[1..].iter().copied().reduce(f64::min).map(|time| ("cuBLAS", time));
    Ok(Row { microseconds: times[0], work: Work::Operations(m * m * k), peer })
}

/// Five steps, beside three products a step in a graph, which starts from X over its norm. It takes `MxN`, which is
/// wide, and `bBATCH`.
pub fn measure_steps(bench: &Bench, sizes: &str, batch: &str) -> Result<Row> {
    let ([m, n], [batch]) = (&numbers(sizes)[..], &numbers(batch)[..]) else {
        bail!("no such case")
    };
    let (device, shape @ [batch, m, n], [a, b, c]) =
        (&bench.device, [*batch, *m, *n], NewtonSchulz::MUON);
    let data = Random::<bf16>::new(device, &shape)?;
    let (x, mut out) = (data.view()?, device.zeros(shape)?);
    let mut ours = || Ok(NewtonSchulz::new(STEPS as u32).run(x, out.view_mut())?);

    let norms = Reduce::norm().axis(1).compute(x.reshape([batch, m * n])?)?;
    let start = x.div(&norms.reshape([batch, 1, 1])?)?;
    let (turns, square) =
        ([start.to_array()?, start.to_array()?], || device.zeros::<bf16>([batch, m, m]));
    let (gram, polynomial) = (square()?, square()?);
    let step = |step: usize| {
        let (x, gram) =
            (if step == 0 { start.view() } else { turns[step % 2].view() }, gram.view());
        [
            Product::<f32>::new(1.0, x, x.t(), 0.0, gram),
            Product::new(c, gram, gram, b, gram).writing(polynomial.view()),
            Product::new(1.0, polynomial.view(), x, a, x).writing(turns[(step + 1) % 2].view()),
        ]
    };
    let products: Vec<_> = (0..STEPS).flat_map(step).collect();
    let graph = bench.cublas.as_ref().map(|cublas| {
        let calls = products
            .iter()
            .map(|product| cublas.prepare_lt(product))
            .collect::<Result<Vec<_>>>()?;
        cublas.graph(move || calls.iter().try_for_each(|call| call()))
    });
    let mut graph = graph.transpose()?;
    let mut calls: Vec<Call> = vec![&mut ours];
    calls.extend(graph.as_mut().map(|call| call as Call));
    let times = bench.timer.medians(&mut calls)?;

    let peer = times.get(1).map(|&time| ("cuBLAS graph", time));
    if peer.is_some() {
        let (own, other): (Array<f32>, Array<f32>) = (out.cast()?, turns[STEPS % 2].cast()?);
        let difference = own.sub(&other)?.norm()? / other.norm()?;
        ensure!(
            difference <= MOST_DIFFERENCE,
            "Ferrokern and cuBLAS differ by {difference} of the norm"
        );
    }
    let work = Work::Operations(STEPS * batch * 2 * m * m * (2 * n + m));
    Ok(Row { microseconds: times[0], work, peer })
}
