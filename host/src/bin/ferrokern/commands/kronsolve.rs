//! `ferrokern kronsolve`.

use std::path::PathBuf;

use ferrokern::Device;
use ferrokern::dynamic::{KronFactors, KronSystem, Operation};

use super::members::{self, before_broadcast};
use super::upload_for_solving;
use crate::Result;

#[derive(clap::Args)]
pub struct Kronsolve {
    /// A vector (N,), or one for each item (batch.., N)
    #[arg(value_name = "X.npy")]
    x: PathBuf,
    /// A factor (n, n), or one for each item (batch.., n, n). Give them in the order of numpy.kron
    #[arg(short, long = "factor", value_name = "A.npy", required = true)]
    factors: Vec<PathBuf>,
    /// Add this many times the identity. The factors must then be symmetric
    #[arg(long, allow_hyphen_values = true)]
    shift: Option<f64>,
    /// Solve with the Kronecker sum of the factors, which must be symmetric, in place of their product
    #[arg(long)]
    kronecker_sum: bool,
    /// Where the result goes. A member that fails is written as NaN
    #[arg(short, long, value_name = "Y.npy")]
    output: PathBuf,
}

impl Kronsolve {
    pub fn run(&self, device: &Device) -> Result<()> {
        let paths: Vec<_> =
            [&self.x].into_iter().chain(&self.factors).map(PathBuf::as_path).collect();
        let (inputs, dtype) = upload_for_solving(device, &paths)?;
        let (shift, (x, factors)) = (self.shift.unwrap_or(0.0), inputs.split_at(1));
        let solver =
            KronFactors::new(device, factors, KronSystem::new(shift != 0.0, self.kronecker_sum))?;
        let (y, report) = solver.solve(shift).compute(device, x, dtype)?;
        let [batch, own] =
            [y.shape(), &solver.shape()].map(|shape| shape[..shape.len() - 1].to_vec());
        members::save(&self.output, (y, report), 1, |member| before_broadcast(member, &batch, &own))
    }
}
