//! `ferrokern cholesky`.

use std::path::PathBuf;

use ferrokern::Device;
use ferrokern::dynamic::{self, Operation, Rule};

use super::{members, types_of, upload};
use crate::Result;
use crate::npy::Npy;

#[derive(clap::Args)]
pub struct Cholesky {
    /// A symmetric positive definite matrix, or a batch of them. Only the lower triangle is read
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
        let a = Npy::open(&self.a)?;
        let types = types_of(Rule::Solve, [&a], &[])?;
        let (cholesky, inputs) =
            (dynamic::Cholesky { is_upper: self.upper }, upload(device, [&a], &types)?);
        members::save(
            &self.output,
            cholesky.compute(device, &inputs, types.written)?,
            2,
            |member| member,
        )
    }
}
