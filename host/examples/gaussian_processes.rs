//! Picks the length scale of a Gaussian process, by a bank of likelihoods that stays on the device.
//!
//! For each candidate, −2·log p(y) = ‖L⁻¹·y‖² + log det K + a constant, where K = L·Lᵀ is the covariance.
//! Only the index of the best comes back to the host.

use ferrokern::{Array, Device, DeviceChoice, Reduce, Result, TriangularSolve};

const POINTS: usize = 40;
const CANDIDATES: usize = 64;
const NOISE: f64 = 1e-2;

fn main() -> Result<()> {
    let device = DeviceChoice::from_env()?.open()?;
    for frequency in [3.0, 12.0] {
        let scale = best_scale(&device, frequency)?;
        println!("sin({frequency}·t) is best explained by a length scale of {scale:.3}");
    }
    Ok(())
}

fn best_scale(device: &Device, frequency: f64) -> Result<f64> {
    let times: Vec<f64> = (0..POINTS).map(|point| point as f64 / POINTS as f64).collect();
    let observed: Vec<f64> = times.iter().map(|time| (frequency * time).sin()).collect();
    let scales: Vec<f64> =
        (0..CANDIDATES).map(|candidate| 0.02 * 1.08f64.powi(candidate as i32)).collect();
    let (times, y) = (device.upload(&times, [POINTS, 1])?, device.upload(&observed, [POINTS])?);

    let cholesky = covariances(&times, &device.upload(&scales, [CANDIDATES, 1, 1])?)?.cholesky()?;
    let mut whitened = device.zeros([CANDIDATES, POINTS])?;
    // A factor's diagonal is positive, or else NaN, which the factor's own report tells.
    _ = TriangularSolve::lower().run(cholesky.factor(), y.view(), whitened.view_mut())?;
    let misfits: Array<f64> = Reduce::sum().axis(1).compute(whitened.mul(&whitened)?.view())?;
    let best = misfits.add(&cholesky.log_determinant()?)?.argmin()?;
    assert!(cholesky.report().failures()?.is_empty(), "the noise keeps every covariance definite");
    Ok(scales[best as usize])
}

/// The squared-exponential kernel between all `times`, for each of the `scales`, with noise on its diagonal.
fn covariances(times: &Array<f64>, scales: &Array<f64>) -> Result<Array<f64>> {
    let noise: Vec<f64> =
        (0..POINTS * POINTS).map(|at| if at % (POINTS + 1) == 0 { NOISE } else { 0.0 }).collect();
    let distances = times.sub(times.view().t())?.div(scales)?;
    distances
        .mul(&distances)?
        .mul(-0.5)?
        .exp()?
        .add(&times.device().upload(&noise, [POINTS, POINTS])?)
}

#[test]
fn a_faster_wave_has_a_shorter_scale() -> Result<()> {
    let device = Device::simulator();
    let [slow, fast] = [best_scale(&device, 3.0)?, best_scale(&device, 12.0)?];
    assert!((0.3..0.9).contains(&slow) && (0.1..0.25).contains(&fast), "{slow}, {fast}");
    Ok(())
}
