//! Complex products and inverses beside cuBLAS, and complex Kronecker products.

use anyhow::{Result, bail, ensure};
use ferrokern::reference::{
    self, Checked, CheckedComplex, SCALED_RESIDUAL, Wide, complex_kronmult, embedded,
};
use ferrokern::{Array, Device, Gemm, Inverse, Kronmult, View};

use crate::cublas::Product;
use crate::data::{Random, samples};
use crate::lapack::{Batched, time_beside};
use crate::timer::Call;
use crate::{Bench, Row, Work, numbers};

/// `gemm` with `MxNxK[/bBATCH]/nn`, `inverse` with `nORDER/bBATCH`, or `kronmult` with `dDnN/bBATCH` and a mode of `common` or
/// `distinct`.
pub fn measure<T: CheckedComplex>(bench: &Bench, family: &str, case: &[&str]) -> Result<Row> {
    match (family, &numbers(&case.join("/"))[..], case.last().copied()) {
        ("gemm", &[m, n, k], Some("nn")) => gemm::<T>(bench, [1, m, n, k]),
        ("gemm", &[m, n, k, batch], Some("nn")) => gemm::<T>(bench, [batch, m, n, k]),
        ("inverse", &[n, batch], _) => inverse::<T>(bench, n, batch),
        ("kronmult", &[d, n, batch], Some(mode @ ("common" | "distinct"))) => {
            kronmult::<T>(bench, [d, n, batch], mode == "common")
        }
        _ => bail!("no such case"),
    }
}

fn gemm<T: CheckedComplex>(bench: &Bench, [batch, m, n, k]: [usize; 4]) -> Result<Row> {
    let device = &bench.device;
    let (a, b) = (random::<T>(device, &[batch, m, k])?, random::<T>(device, &[batch, k, n])?);
    let output = || device.zeros::<T>([batch, m, n]);
    let (mut c, of_peer) = (output()?, output()?);
    let product =
        Product::scaled([Wide::ONE, Wide::ZERO].map(T::narrow), a.view(), b.view(), of_peer.view());
    if bench.explains {
        println!("{}", Gemm::new().explain(a.view(), b.view(), c.view())?);
    }
    let mut ours = || Ok(Gemm::new().run(a.view(), b.view(), c.view_mut())?);
    let mut cublas = bench.cublas.as_ref().map(|cublas| || cublas.gemm(&product));
    let mut lt = bench
        .cublas
        .as_ref()
        .and_then(|cublas| cublas.prepare_lt(&product).ok())
        .filter(|call| call().is_ok());
    let mut calls: Vec<Call> = vec![&mut ours];
    calls.extend(cublas.as_mut().map(|call| call as Call));
    calls.extend(lt.as_mut().map(|call| call as Call));
    let times = bench.timer.medians(&mut calls)?;

    for ((member, row), column) in
        samples(batch).into_iter().cycle().zip(samples(m)).zip(samples(n).into_iter().cycle())
    {
        let left = wide(a.view().select(0, member)?.select(0, row)?)?;
        let expected = complex_kronmult(
            &[(&left, [1, k])],
            &wide(b.view().select(0, member)?.select(1, column)?)?,
        );
        for (who, c) in [("Ferrokern", &c), ("cuBLAS", &of_peer)].into_iter().take(times.len()) {
            check(
                who,
                c.view().select(0, member)?.select(0, row)?.select(0, column)?,
                &expected,
                k,
            )?;
        }
    }
    let peers = ["cuBLAS", "cuBLASLt"].into_iter().zip(times[1..].iter().copied());
    let peer = peers.min_by(|a, b| a.1.total_cmp(&b.1));
    Ok(Row { microseconds: times[0], work: Work::Operations(8 * batch * m * n * k), peer })
}

fn inverse<T: CheckedComplex>(bench: &Bench, n: usize, batch: usize) -> Result<Row> {
    let (a, mut x) =
        (random::<T>(&bench.device, &[batch, n, n])?, bench.device.zeros([batch, n, n])?);
    let mut ours = || Ok(Inverse::new().run(a.view(), x.view_mut()).map(drop)?);
    let sides = a.view().slice(2, ..1)?;
    let peer =
        bench.cublas.as_ref().map(|cublas| Batched::new(cublas, a.view(), sides)).transpose()?;
    let times = time_beside(&bench.timer, &mut ours, peer.as_ref(), |peer| {
        peer.factor().and_then(|()| peer.invert())
    })?;

    let of_peer = peer.as_ref().map(Batched::inverses).transpose()?;
    for (who, x) in ["Ferrokern", "cuBLAS"].into_iter().zip([&x].into_iter().chain(&of_peer)) {
        for index in samples(batch) {
            // One column, since the whole residual would take the CPU n³ operations.
            let unit: Vec<Wide> = (0..n).map(|row| f64::from(row == n / 2).into()).collect();
            let matrix = embedded(n, &a.view().select(0, index)?.to_vec()?);
            let column = embedded(1, &x.view().select(0, index)?.select(1, n / 2)?.to_vec()?);
            let residual =
                reference::solve_residual::<T::Real>(2 * n, &matrix, &embedded(1, &unit), &column)
                    / n as f64;
            ensure!(
                residual <= SCALED_RESIDUAL.allowed,
                "{who} is wrong: a scaled residual of {residual}"
            );
        }
    }
    let peer = times.get(1).map(|&time| ("cuBLAS", time));
    Ok(Row { microseconds: times[0], work: Work::Operations(8 * batch * n.pow(3)), peer })
}

/// Common factors overwrite y, and an item's own add to it.
fn kronmult<T: CheckedComplex>(
    bench: &Bench,
    [d, n, batch]: [usize; 3],
    are_common: bool,
) -> Result<Row> {
    let (device, own, len) = (&bench.device, if are_common { 1 } else { batch }, n.pow(d as u32));
    let (matrices, x) =
        (random::<T>(device, &[own, d, n, n])?, random::<T>(device, &[batch, len])?);
    let factors =
        (0..d).map(|factor| matrices.view().select(1, factor)).collect::<Result<Vec<_>, _>>()?;
    let (call, mut y) =
        (Kronmult::new().beta(T::narrow(f64::from(!are_common).into())), x.to_array()?);
    let times =
        bench.timer.medians(&mut [&mut || Ok(call.run(&factors, x.view(), y.view_mut())?)])?;

    // The timed runs have piled up in y, so the check is of one more from the start.
    y.fill(T::default())?;
    call.run(&factors, x.view(), y.view_mut())?;
    for item in samples(batch) {
        let values = wide(matrices.view().select(0, item % own)?)?;
        let factors: Vec<_> = values.chunks(n * n).map(|factor| (factor, [n, n])).collect();
        let expected = complex_kronmult(&factors, &wide(x.view().select(0, item)?)?);
        check("Ferrokern", y.view().select(0, item)?, &expected, d * n)?;
    }
    let moved = if are_common { 2 * x.len() } else { 3 * x.len() + matrices.len() };
    Ok(Row { microseconds: times[0], work: Work::Bytes(moved * size_of::<T>()), peer: None })
}

/// Both parts are in (−1, 1).
fn random<T: CheckedComplex>(device: &Device, shape: &[usize]) -> Result<Array<T>> {
    let part = || anyhow::Ok(Random::<T::Real>::new(device, shape)?.view()?.cast::<T>()?);
    Ok(part()?.mul(T::narrow(Wide::I))?.add(&part()?)?)
}

fn wide<T: CheckedComplex>(view: View<'_, T>) -> Result<Vec<Wide>> {
    Ok(view.to_vec()?.into_iter().map(T::wide).collect())
}

/// Holds a `result` to the values and magnitudes of sums that are this many `terms` deep.
fn check<T: CheckedComplex>(
    who: &str,
    result: View<'_, T>,
    expected: &[(Wide, f64)],
    terms: usize,
) -> Result<()> {
    let roundings = 4.0 + 4.0 * (terms as f64).sqrt();
    for (found, &(value, size)) in wide(result)?.into_iter().zip(expected) {
        let (error, allowed) = ((found - value).l1_norm(), roundings * T::Real::ROUNDOFF * size);
        ensure!(
            error <= allowed,
            "{who} is wrong: an error of {error:e} where {allowed:e} is allowed"
        );
    }
    Ok(())
}
