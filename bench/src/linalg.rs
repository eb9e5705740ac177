//! Cholesky's factor and triangular solves, beside the batched routines of cuSOLVER and cuBLAS.

use anyhow::{Result, bail, ensure};
use ferrokern::reference::{self, Checked, SCALED_RESIDUAL, widen};
use ferrokern::{Cholesky, Float, TriangularSolve, View};

use crate::data::{Random, samples};
use crate::lapack::{Batched, Cusolver};
use crate::timer::Call;
use crate::{Bench, Row, Work, number};

/// `cholesky`, or `triangular` with as many right-hand sides as rows, then `nORDER` and `bBATCH`.
pub fn measure<T: Float + Checked>(
    bench: &Bench,
    job: &str,
    order: &str,
    batch: &str,
) -> Result<Row> {
    let (device, n, batch) = (&bench.device, number(order)?, number(batch)?);
    let (is_cholesky, thirds, peer_name) = match job {
        "cholesky" => (true, 1, "cuSOLVER"),
        "triangular" => (false, 3, "cuBLAS"),
        _ => bail!("no such case"),
    };
    // Symmetric, and definite because its diagonal dominates.
    let b = Random::<T>::new(device, &[batch, n, n])?;
    let shift: Vec<T> = (0..n * n)
        .map(|at| T::narrow(f64::from(at % (n + 1) == 0) * 2.0 * (n + 1) as f64))
        .collect();
    let a = b.view()?.add(b.view()?.t())?.add(&device.upload(&shift, [n, n])?)?;
    let (a, b, mut x) = (a.view(), b.view()?, device.zeros([batch, n, n])?);

    let mut ours = || match is_cholesky {
        true => Ok(Cholesky::factor_into(a, x.view_mut()).map(drop)?),
        false => Ok(TriangularSolve::lower().run(a, b, x.view_mut()).map(drop)?),
    };
    let peer = bench.cublas.as_ref().map(|cublas| Batched::new(cublas, a, b)).transpose()?;
    let cusolver = (is_cholesky && peer.is_some()).then(|| Cusolver::new(device)).transpose()?;
    let mut theirs = (peer.as_ref()).map(|peer| {
        || cusolver.as_ref().map_or_else(|| peer.solve_lower(), |with| peer.cholesky(with))
    });
    let mut calls: Vec<Call> = vec![&mut ours];
    calls.extend(theirs.as_mut().map(|call| call as Call));
    let times =
        bench.timer.medians_after(|| peer.iter().try_for_each(Batched::restore), &mut calls)?;

    let check = |who, results: View<T>| {
        samples(batch).into_iter().try_for_each(|index| {
            let member = |batch: View<T>| anyhow::Ok(widen(&batch.select(0, index)?.to_vec()?));
            let lower = |batch| {
                let entries = member(batch)?.into_iter().enumerate();
                anyhow::Ok(
                    entries
                        .map(|(at, entry)| if at % n <= at / n { entry } else { 0.0 })
                        .collect::<Vec<_>>(),
                )
            };
            let residual = match is_cholesky {
                true => reference::cholesky_residual::<T>(n, &member(a)?, &lower(results)?),
                false => {
                    reference::solve_residual::<T>(n, &lower(a)?, &member(b)?, &member(results)?)
                }
            };
            ensure!(
                residual <= SCALED_RESIDUAL.allowed,
                "{who} is wrong: a scaled residual of {residual}"
            );
            Ok(())
        })
    };
    check("Ferrokern", x.view())?;
    if let Some(peer) = &peer {
        check(peer_name, if is_cholesky { peer.factors()?.0 } else { peer.solutions()? }.view())?;
    }
    let (work, peer) = (
        Work::Operations(thirds * batch * n.pow(3) / 3),
        times.get(1).map(|&time| (peer_name, time)),
    );
    Ok(Row { microseconds: times[0], work, peer })
}
