//! The direct inverse, LU factors and a solution, beside cuBLAS's batched LAPACK routines.

use anyhow::{Result, bail, ensure};
use ferrokern::reference::{self, Checked, SCALED_RESIDUAL, widen};
use ferrokern::{Float, Inverse, Lu, Solve, View};

use crate::data::{Random, samples};
use crate::lapack::{Batched, time_beside};
use crate::{Bench, Row, Work, number};

/// `direct`, `lu` or `solve`, with `nORDER` and `bBATCH`. Like their peers, the last two leave the condition
/// out, unless `-condition` follows.
pub fn measure<T: Float + Checked>(
    bench: &Bench,
    job: &str,
    order: &str,
    batch: &str,
) -> Result<Row> {
    let (n, batch) = (number(order)?, number(batch)?);
    let (job, measures) = job.strip_suffix("-condition").map_or((job, false), |job| (job, true));
    let (columns, thirds) = match job {
        "direct" => (n, 6),
        "solve" => (1, 2),
        "lu" => (0, 2),
        _ => bail!("no such case"),
    };
    let device = &bench.device;
    let (a, b) =
        (Random::<T>::new(device, &[batch, n, n])?, Random::<T>::new(device, &[batch, n, 1])?);
    let (a, b, mut x) = (a.view()?, b.view()?, device.zeros([batch, n, columns])?);
    let mut lu = None;
    let mut ours = || {
        match job {
            "direct" => drop(Inverse::new().run(a, x.view_mut())?),
            "solve" => drop(Solve::new().condition(measures).run(a, b, x.view_mut())?),
            _ if measures => lu = Some(Lu::new(a)?),
            _ => lu = Some(Lu::without_condition(a)?),
        }
        Ok(())
    };
    // cuBLAS's routines give a matrix one block, so they are no peer for a single one.
    let peer = bench
        .cublas
        .as_ref()
        .filter(|_| batch > 1)
        .map(|cublas| Batched::new(cublas, a, b))
        .transpose()?;
    let times = time_beside(&bench.timer, &mut ours, peer.as_ref(), |peer| match job {
        "direct" => peer.factor().and_then(|()| peer.invert()),
        "solve" => peer.factor().and_then(|()| peer.solve()),
        _ => peer.factor(),
    })?;

    let check = |who, factors: Option<(View<T>, View<i32>)>, x: View<T>| {
        samples(batch).into_iter().try_for_each(|index| {
            let member = |batch: View<T>| anyhow::Ok(widen(&batch.select(0, index)?.to_vec()?));
            let residual = match factors {
                Some((factors, pivots)) if job == "lu" => {
                    let pivots = pivots.select(0, index)?.to_vec()?;
                    // All columns would take the CPU n³ operations.
                    let shape = [n, n.min(8)];
                    reference::last_columns_residual::<T>(
                        shape,
                        &member(a)?,
                        &member(factors)?,
                        &pivots,
                    )
                }
                _ if job == "solve" => {
                    reference::solve_residual::<T>(n, &member(a)?, &member(b)?, &member(x)?)
                }
                _ => {
                    // One column, since the whole residual would take the CPU n³ operations.
                    let unit: Vec<f64> = (0..n).map(|row| f64::from(row == n / 2)).collect();
                    let column = member(x.select(2, n / 2)?)?;
                    reference::solve_residual::<T>(n, &member(a)?, &unit, &column) / n as f64
                }
            };
            ensure!(
                residual <= SCALED_RESIDUAL.allowed,
                "{who} is wrong: a scaled residual of {residual}"
            );
            Ok(())
        })
    };
    check("Ferrokern", lu.as_ref().map(|lu| (lu.factors(), lu.pivots())), x.view())?;
    if let Some(peer) = &peer {
        let x = if job == "solve" { peer.solutions()? } else { peer.inverses()? };
        let (factors, pivots) = peer.factors()?;
        check("cuBLAS", Some((factors.view(), pivots)), x.view())?;
    }
    let peer = times.get(1).map(|&time| ("cuBLAS", time));
    Ok(Row { microseconds: times[0], work: Work::Operations(thirds * batch * n.pow(3) / 3), peer })
}
