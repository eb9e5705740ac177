//! A Gaussian process on a 3D grid: its marginal likelihood and posterior mean, all on the device.
//!
//! A squared-exponential covariance on a grid is the Kronecker product K of one small matrix for each axis. One
//! decomposition of those serves every level of noise σ:
//!
//! - −2·log p(y) = yᵀ·α + log det (K + σ·I) + a constant, where α = (K + σ·I)⁻¹·y;
//! - the posterior mean on the grid is K·α.

use ferrokern::{Array, Device, DeviceChoice, Dot, Kronsolve, Result, View};

const LENGTH_SCALE: f64 = 0.4;

fn main() -> Result<()> {
    let grid = Grid::new(&DeviceChoice::from_env()?.open()?, [12, 10, 8])?;
    let solver = Kronsolve::symmetric(&grid.factors())?;
    for noise in [1e-4, 1e-3, 1e-2, 1e-1] {
        let (misfit, mean) = grid.fit(&solver, noise)?;
        let error = mean.sub(&grid.truth)?.abs()?.max()?;
        println!(
            "noise {noise:6}: −2·log p = {:9.1}, and the mean is within {error:.3}",
            misfit.sum()?
        );
    }
    Ok(())
}

struct Grid {
    covariances: Vec<Array<f64>>,
    truth: Array<f64>,
    observed: Array<f64>,
}

impl Grid {
    fn new(device: &Device, points: [usize; 3]) -> Result<Self> {
        let (mut covariances, mut phases) = (Vec::new(), device.zeros([1, 1])?);
        for count in points {
            let places = Vec::from_iter((0..count).map(|point| point as f64 / count as f64));
            let places = device.upload(&places, [count, 1])?;
            let distances = places.sub(places.view().t())?.div(LENGTH_SCALE)?;
            covariances.push(distances.mul(&distances)?.mul(-0.5)?.exp()?);
            phases = phases.add(places.view().t())?.reshape([phases.len() * count, 1])?;
        }
        // A smooth wave, and a ripple that is too fast for the grid as its noise.
        let len = phases.len();
        let truth = phases.mul(2.0)?.sin()?.reshape([len])?;
        let ripple = Vec::from_iter((0..len).map(|point| 0.1 * ((point * point) as f64).sin()));
        Ok(Self { covariances, observed: truth.add(&device.upload(&ripple, [len])?)?, truth })
    }

    fn factors(&self) -> Vec<View<'_, f64>> {
        self.covariances.iter().map(Array::view).collect()
    }

    /// −2·log p(y) without its constant, and the posterior mean.
    fn fit(&self, solver: &Kronsolve<f64>, noise: f64) -> Result<(Array<f64>, Array<f64>)> {
        let weights = solver.solve(&self.observed, noise)?;
        let misfit = Dot::new().compute(weights.view(), self.observed.view())?;
        Ok((
            misfit.add(&solver.log_determinant(noise)?.logarithm)?,
            weights.kronmult(&self.factors())?,
        ))
    }
}

#[test]
fn it_agrees_with_the_dense_computation() -> Result<()> {
    let (device, n, noise) = (Device::simulator(), 60, 1e-2);
    let grid = Grid::new(&device, [5, 4, 3])?;
    let (misfit, mean) = grid.fit(&Kronsolve::symmetric(&grid.factors())?, noise)?;

    let identity = Vec::from_iter((0..n * n).map(|at| f64::from(at % (n + 1) == 0)));
    let identity = device.upload(&identity, [n, n])?;
    let covariance = identity.kronmult(&grid.factors())?;
    let cholesky = covariance.add(&identity.mul(noise)?)?.cholesky()?;
    let weights = cholesky.solve(&grid.observed)?;
    let dense = weights.dot(&grid.observed)? + cholesky.log_determinant()?.sum()?;
    assert!((misfit.sum()? - dense).abs() < 1e-9);
    assert!(covariance.matmul(&weights)?.sub(&mean)?.abs()?.max()? < 1e-11);
    Ok(())
}
