//! `ferrokern gram`, `orthogonalize` and `inverse-sqrt`.

use std::path::{Path, PathBuf};

use ferrokern::Device;
use ferrokern::dynamic::{self, BinaryOp, Iteration, NewtonSchulz, NumpyType, Operation, Rule};

use super::{Precision, members, types_of, upload, upload_for_solving};
use crate::{Failure, Result, npy};

#[derive(clap::Args)]
pub struct Gram {
    /// A matrix, or a batch of them
    #[arg(value_name = "A.npy")]
    a: PathBuf,
    /// Where the result goes
    #[arg(short, long, value_name = "C.npy")]
    output: PathBuf,
    #[command(flatten)]
    precision: Precision,
}

impl Gram {
    pub fn run(&self, device: &Device) -> Result<()> {
        in_own_type(device, &dynamic::Gram([1.0, 0.0]), self.precision, [&self.a, &self.output])
    }
}

#[derive(clap::Args)]
pub struct InverseSqrt {
    /// A matrix, or a batch of them
    #[arg(value_name = "A.npy")]
    a: PathBuf,
    /// Where the result goes. A member that fails is written as NaN
    #[arg(short, long, value_name = "X.npy")]
    output: PathBuf,
    /// Converge when the Frobenius norm of the residual is this small [default: as small as rounding allows]
    #[arg(long, value_name = "T", allow_hyphen_values = true)]
    tolerance: Option<f64>,
}

impl InverseSqrt {
    pub fn run(&self, device: &Device) -> Result<()> {
        self.converge(device, true)
    }

    fn converge(&self, device: &Device, is_root: bool) -> Result<()> {
        let (inputs, dtype) = upload_for_solving(device, &[&self.a])?;
        let iteration = Iteration { is_root, tolerance: self.tolerance, max_steps: None };
        members::save(&self.output, iteration.compute(device, &inputs, dtype)?, 2, |member| member)
    }
}

#[derive(clap::Args)]
pub struct Orthogonalize {
    #[command(flatten)]
    common: InverseSqrt,
    /// Take exactly this many steps, as Muon does, and judge nothing
    #[arg(long, value_name = "N", conflicts_with = "tolerance")]
    steps: Option<u32>,
    /// The polynomial of each of the first steps. The last is repeated [default: Muon's]
    #[arg(
        long,
        value_name = "A,B,C",
        requires = "steps",
        value_delimiter = ',',
        allow_hyphen_values = true
    )]
    coefficients: Vec<f64>,
    /// With --steps, round the input to bfloat16, which NumPy lacks, and give the result as float32
    #[arg(long, requires = "steps")]
    bfloat16: bool,
}

impl Orthogonalize {
    pub fn run(&self, device: &Device) -> Result<()> {
        let Some(steps) = self.steps else { return self.common.converge(device, false) };
        let (given, []) = self.coefficients.as_chunks() else {
            return Err(Failure::input("--coefficients takes three numbers for each step"));
        };
        let operation = NewtonSchulz {
            steps,
            coefficients: (!given.is_empty()).then(|| given.to_vec()),
            reports: false,
            tolerance: None,
        };
        let precision = Precision { bfloat16: self.bfloat16 };
        in_own_type(device, &operation, precision, [&self.common.a, &self.common.output])
    }
}

/// Runs an operation in its input's float type, or for integers in float64.
fn in_own_type(
    device: &Device,
    operation: &impl Operation,
    precision: Precision,
    [input, output]: [&Path; 2],
) -> Result<()> {
    let a = precision.open(input)?;
    let types = types_of(Rule::Binary(BinaryOp::Div), [&a], &[])?;
    let (result, _) = operation.compute(device, &upload(device, [&a], &types)?, types.written)?;
    npy::save(output, &result, if precision.bfloat16 { NumpyType::F32 } else { types.result })
}
