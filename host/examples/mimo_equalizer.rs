//! MMSE equalisation of a batch of MIMO channels, as a base station does it for each subcarrier.
//!
//! Each channel H takes the users' symbols s to y = H·s + noise at the antennas. The estimate with the least mean
//! squared error solves (Hᴴ·H + σ²·I)·ŝ = Hᴴ·y, whose matrix is positive definite.

use ferrokern::{Array, Complex, Device, DeviceChoice, Gemm, Result, Solve};
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

type Sample = Complex<f32>;

const CHANNELS: usize = 256;
const ANTENNAS: usize = 16;
const USERS: usize = 8;
const SYMBOLS: usize = 4;

fn main() -> Result<()> {
    let device = DeviceChoice::from_env()?.open()?;
    for decibels in [-10.0, -5.0, 0.0, 10.0] {
        let rate = symbol_error_rate(&device, decibels)?;
        println!(
            "at {decibels:>3} dB for each user, {:.2}% of the symbols are wrong",
            100.0 * rate
        );
    }
    Ok(())
}

/// The estimates of the symbols that were `received` through some `channels`, with noise of this `variance`.
fn equalize(
    channels: &Array<Sample>,
    received: &Array<Sample>,
    variance: f32,
) -> Result<Array<Sample>> {
    let (device, h) = (channels.device(), channels.view());
    let mut gram = device.eye([CHANNELS, USERS, USERS])?;
    let mut matched = device.zeros([CHANNELS, USERS, SYMBOLS])?;
    let adjoint_times = Gemm::new().conjugate_a(true);
    adjoint_times.beta(Sample::from(variance)).run(h.t(), h, gram.view_mut())?;
    adjoint_times.run(h.t(), received.view(), matched.view_mut())?;

    let mut estimates = device.zeros(matched.shape())?;
    let report = Solve::new().positive_definite(true).run(
        gram.view(),
        matched.view(),
        estimates.view_mut(),
    )?;
    assert!(report.failures()?.is_empty(), "the noise keeps every matrix definite");
    Ok(estimates)
}

/// Sends random QPSK symbols through Rayleigh channels, at this ratio of signal to noise.
fn symbol_error_rate(device: &Device, decibels: f32) -> Result<f64> {
    let (mut rng, variance) = (SmallRng::seed_from_u64(0), 10f32.powf(-decibels / 10.0));
    let mut gaussian = |len: usize, variance: f32| -> Vec<Sample> {
        let sample = |_| {
            let (size, turn) = (1.0 - rng.random::<f32>(), rng.random::<f32>());
            Sample::from_polar((-variance * size.ln()).sqrt(), std::f32::consts::TAU * turn)
        };
        (0..len).map(sample).collect()
    };
    let nearest = |z: &Sample| Sample::new(z.re.signum(), z.im.signum()) / 2f32.sqrt();
    let sent: Vec<_> = gaussian(CHANNELS * USERS * SYMBOLS, 1.0).iter().map(nearest).collect();
    let channels =
        device.upload(&gaussian(CHANNELS * ANTENNAS * USERS, 1.0), [CHANNELS, ANTENNAS, USERS])?;
    let noise = device.upload(
        &gaussian(CHANNELS * ANTENNAS * SYMBOLS, variance),
        [CHANNELS, ANTENNAS, SYMBOLS],
    )?;
    let received =
        channels.matmul(&device.upload(&sent, [CHANNELS, USERS, SYMBOLS])?)?.add(&noise)?;

    let estimates = equalize(&channels, &received, variance)?.to_vec()?;
    let errors = estimates.iter().zip(&sent).filter(|&(estimate, sent)| nearest(estimate) != *sent);
    Ok(errors.count() as f64 / sent.len() as f64)
}

#[test]
fn less_noise_leaves_fewer_errors() -> Result<()> {
    let device = Device::simulator();
    let [noisy, clear] = [symbol_error_rate(&device, -10.0)?, symbol_error_rate(&device, 10.0)?];
    assert!((0.15..0.4).contains(&noisy) && clear == 0.0, "{noisy}, {clear}");
    Ok(())
}
