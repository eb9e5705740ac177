//! `ferrokern cholesky`.

use std::path::PathBuf;

use ferrokern::Device;
use ferrokern::dynamic::{self, Operation};

use super::{members, upload_for_solving};
use crate::Result;

#[derive(clap::Args)]
pub struct Cholesky {
    /// A symmetric positive definite matrix, or a batch of them. Only the lower triangle counts
    #[arg(value_name = "A.npy")]
    a: PathBuf,
    /// Where the factor goes. A member that fails is written as NaN
    #[arg(short, long, value_name = "L.npy")]
    output: PathBuf,
    /// Read the upper triangle, and write the upper factor
    #[arg(long)]
    upper: bool,
}

impl Cholesky {
    pub fn run(&self, device: &Device) -> Result<()> {
        let (inputs, dtype) = upload_for_solving(device, &[&self.a])?;
        let cholesky = dynamic::Cholesky { is_upper: self.upper };
        members::save(&self.output, cholesky.compute(device, &inputs, dtype)?, 2, |member| member)
    }
}
