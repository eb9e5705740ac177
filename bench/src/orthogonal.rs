//! QR, least squares, eigh and the SVD, beside the routines of cuBLAS and cuSOLVER.

use anyhow::{Result, ensure};
use ferrokern::reference::{self, Checked, SCALED_RESIDUAL, widen};
use ferrokern::{Array, Eigh, Float, LeastSquares, Qr, Svd, View};

use crate::data::{Random, samples};
use crate::lapack::{Batched, Cusolver, Decomposer};
use crate::timer::Call;
use crate::{Bench, Row, Work, number};

/// `qr` without forming Q, `lstsq` of 2n × n with one right-hand side, or `eigh` or `svd` with all vectors. Then
/// `nORDER` and `bBATCH`.
pub fn measure<T: Float + Checked>(
    bench: &Bench,
    job: &str,
    order: &str,
    batch: &str,
) -> Result<Row> {
    let (device, n, batch) = (&bench.device, number(order)?, number(batch)?);
    let m = if job == "lstsq" { 2 * n } else { n };
    let (a, b) =
        (Random::<T>::new(device, &[batch, m, n])?, Random::<T>::new(device, &[batch, m, 1])?);
    let symmetric =
        (job == "eigh").then(|| anyhow::Ok(a.view()?.add(a.view()?.t())?)).transpose()?;
    let (a, b) = (symmetric.as_ref().map_or(a.view()?, Array::view), b.view()?);
    let (mut u, mut vt) = (device.zeros([batch, n, n])?, device.zeros([batch, n, n])?);
    let mut values = device.zeros([batch, n])?;

    let mut ours = || {
        Ok(match job {
            "qr" => Qr::new(a).map(drop),
            "lstsq" => LeastSquares::new().run(a, b, values.view_mut().insert_axis(2)?).map(drop),
            "eigh" => Eigh::new().run(a, values.view_mut(), u.view_mut()).map(drop),
            _ => Svd::new().run(a, u.view_mut(), values.view_mut(), vt.view_mut()).map(drop),
        }?)
    };
    let systems = bench.cublas.as_ref().map(|cublas| Batched::new(cublas, a, b)).transpose()?;
    let cusolver = systems.as_ref().map(|_| Cusolver::new(device)).transpose()?;
    let peer =
        systems.as_ref().zip(cusolver.as_ref()).map(|(of, with)| Decomposer::new(job, of, with));
    let peer = peer.transpose()?.flatten();
    let mut theirs = peer.as_ref().map(|peer| || peer.run());
    let mut calls: Vec<Call> = vec![&mut ours];
    calls.extend(theirs.as_mut().map(|call| call as Call));
    let times =
        bench.timer.medians_after(|| systems.iter().try_for_each(Batched::restore), &mut calls)?;

    match job {
        "qr" => {
            let qr = Qr::new(a)?;
            (u, vt) = (qr.q()?, qr.r()?);
            values.fill(T::narrow(1.0))?;
        }
        "eigh" => vt.copy_from(u.view().t())?,
        _ => {}
    }
    for index in samples(batch) {
        let member = |batch: View<T>| anyhow::Ok(widen(&batch.select(0, index)?.to_vec()?));
        let [a, b, u, values, vt] = [a, b, u.view(), values.view(), vt.view()].map(member);
        let (a, b, u, values, vt) = (a?, b?, u?, values?, vt?);
        let residual = match job {
            "lstsq" => reference::least_squares_residual::<T>([m, n, 1], &a, &b, &values),
            _ => probed_residual::<T>(&a, &u, &values, &vt),
        };
        ensure!(
            residual <= SCALED_RESIDUAL.allowed,
            "Ferrokern is wrong: a scaled residual of {residual}"
        );
        if let Some(peer) = &peer {
            // Signs are free, so QR is compared by the magnitudes on R's diagonal.
            let own = if job == "qr" { vt.into_iter().step_by(n + 1).collect() } else { values };
            let largest = own.iter().fold(0.0, |largest, value| value.abs().max(largest));
            let theirs = peer.result(index)?;
            let is_near =
                |(own, theirs): (&f64, f64)| (own.abs() - theirs.abs()).abs() <= 1e-2 * largest;
            ensure!(own.iter().zip(theirs).all(is_near), "{} disagrees", peer.name());
        }
    }
    let thirds = match job {
        "qr" => 4,
        "lstsq" => 10,
        "eigh" => 27,
        _ => 63,
    };
    let peer = peer.as_ref().map(|peer| (peer.name(), times[1]));
    Ok(Row { microseconds: times[0], work: Work::Operations(thirds * batch * n.pow(3) / 3), peer })
}

/// The scaled residuals of A = L·D·R and of the orthogonality of L. Of a large matrix only the first columns are taken.
fn probed_residual<T: Checked>(a: &[f64], left: &[f64], diagonal: &[f64], right: &[f64]) -> f64 {
    let (n, width) = (diagonal.len(), diagonal.len().min(32));
    let first =
        |matrix: &[f64]| Vec::from_iter(matrix.chunks(n).flat_map(|row| &row[..width]).copied());
    let of_product =
        reference::product_residual::<T>([n, width], &first(a), left, diagonal, &first(right));
    of_product + reference::orthogonality::<T>([n, width], &first(left))
}
