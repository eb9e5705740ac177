//! Matrix products, beside the faster of cuBLAS and cuBLASLt.

use anyhow::{Result, bail};
use ferrokern::internals::{self, Overrides};
use ferrokern::reference::{self, Checked, Expected};
use ferrokern::{Gemm, Multiply, Number, Precision, View, ViewMut};

use crate::cublas::Product;
use crate::data::{Random, check, samples};
use crate::timer::Call;
use crate::{Bench, Row, Work, numbers};

/// `MxNxK/LAYOUT` or `MxNxK/bBATCH/LAYOUT`, perhaps with `/split`.
pub fn measure<T: Checked + Multiply<T, Sum = S, Output: Checked>, S: Checked + Number>(
    bench: &Bench,
    case: &[&str],
) -> Result<Row> {
    let (case, gemm) = match case {
        [case @ .., "split"] => (case, Gemm::new().precision(Precision::Split)),
        _ => (case, Gemm::new()),
    };
    let ([m, n, k, batch], layout) = match (&numbers(&case.join("/"))[..], case.last()) {
        (&[m, n, k], Some(layout)) => ([m, n, k, 1], layout),
        (&[m, n, k, batch], Some(layout)) => ([m, n, k, batch], layout),
        _ => bail!("no such case"),
    };
    let (device, transposed) = (&bench.device, [layout.starts_with('t'), layout.ends_with('t')]);
    let a_data =
        Random::<T>::new(device, &if transposed[0] { [batch, k, m] } else { [batch, m, k] })?;
    let b_data =
        Random::<T>::new(device, &if transposed[1] { [batch, n, k] } else { [batch, k, n] })?;
    let a = if transposed[0] { a_data.view()?.t() } else { a_data.view()? };
    let b = if transposed[1] { b_data.view()?.t() } else { b_data.view()? };
    let output = || device.zeros::<T::Output>([batch, m, n]);
    let (mut c, of_cublas, of_lt) = (output()?, output()?, output()?);

    let products = [&of_cublas, &of_lt].map(|c| Product::<S>::new(1.0, a, b, 0.0, c.view()));
    if bench.explains {
        println!("{}", gemm.explain(a, b, c.view())?);
    }
    let mut ours = || Ok(gemm.run(a, b, c.view_mut())?);
    // cuBLAS refuses bytes whose rows are not whole words.
    let mut cublas = (bench.cublas.as_ref().map(|cublas| || cublas.gemm(&products[0])))
        .filter(|call| size_of::<T>() > 1 || call().is_ok());
    let mut lt = bench
        .cublas
        .as_ref()
        .and_then(|cublas| cublas.prepare_lt(&products[1]).ok())
        .filter(|call| call().is_ok());
    let runs = [true, cublas.is_some(), lt.is_some()];
    let mut calls: Vec<Call> = vec![&mut ours];
    calls.extend(cublas.as_mut().map(|call| call as Call));
    calls.extend(lt.as_mut().map(|call| call as Call));
    let times = bench.timer.medians(&mut calls)?;

    let contestants = [("Ferrokern", &c), ("cuBLAS", &of_cublas), ("cuBLASLt", &of_lt)];
    let contestants: Vec<_> =
        contestants.into_iter().zip(runs).filter(|of| of.1).map(|of| of.0).collect();
    for member in samples(batch) {
        for (row, column) in samples(m)
            .into_iter()
            .flat_map(|row| samples(n).into_iter().map(move |column| (row, column)))
        {
            let left = a_data.values(a.select(0, member)?.select(0, row)?);
            let right = b_data.values(b.select(0, member)?.select(1, column)?);
            let expected =
                reference::gemm([1, 1, k], S::narrow(1.0), &left, &right, S::default(), &[]);
            let ours = expected[0].rounded_to::<T::Output>();
            // cuBLAS may round partial sums, which are about √k, to a narrow type.
            let is_narrow = size_of::<T::Output>() < size_of::<S>();
            let slack = if is_narrow { T::Output::ROUNDOFF * (k as f64).sqrt() } else { 0.0 };
            let theirs = Expected { allowed: ours.allowed + slack, ..ours };
            for (name, c) in &contestants {
                check(
                    name,
                    c.view().select(0, member)?.select(0, row)?.select(0, column)?,
                    &[if *name == "Ferrokern" { ours } else { theirs }],
                )?;
            }
        }
    }
    let peers = contestants.iter().zip(&times).skip(1).map(|((name, _), &time)| (*name, time));
    let peer = peers.min_by(|a, b| a.1.total_cmp(&b.1));
    bench.timed_plans.replace(time_plans(bench, [a, b], c.view_mut())?);
    Ok(Row { microseconds: times[0], work: Work::Operations(2 * batch * m * n * k), peer })
}

/// The description and the time of each plan, in the planner's order.
fn time_plans<T: Multiply<T>>(
    bench: &Bench,
    [a, b]: [View<'_, T>; 2],
    c: ViewMut<'_, T::Output>,
) -> Result<Vec<(String, f64)>> {
    let (mut plans, mut best) = (Vec::new(), f64::INFINITY);
    for plan_rank in 0..bench.plans {
        // A product is planned for the device of its C.
        let device =
            internals::with_overrides(&bench.device, Overrides { plan_rank, ..bench.overrides });
        // SAFETY: it is C itself, which is borrowed exclusively, on the same stream.
        let mut c = unsafe {
            ViewMut::<T::Output>::from_raw_parts(&device, c.address(), c.shape(), c.strides())
        }?;
        let description = Gemm::new().explain(a, b, c.view())?;
        if plans.last().is_some_and(|(last, _)| *last == description) {
            break;
        }
        let mut call = || Ok(Gemm::new().run(a, b, c.view_mut())?);
        let time = bench.timer.quickly(&mut call, 1.5 * best + 5.0)?;
        best = best.min(time);
        plans.push((description, time));
    }
    Ok(plans)
}
