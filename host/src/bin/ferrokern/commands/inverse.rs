//! `ferrokern inverse`.

use std::path::PathBuf;

use ferrokern::Device;
use ferrokern::dynamic::{self, Newton, Operation, Rule};

use super::{members, open_if_given, types_of, upload};
use crate::npy::Npy;
use crate::{Failure, Result};

#[derive(clap::Args)]
pub struct Inverse {
    /// A square matrix, or a batch of them
    #[arg(value_name = "A.npy")]
    a: PathBuf,
    /// Where the result goes. A member that fails is written as NaN
    #[arg(short, long, value_name = "X.npy")]
    output: PathBuf,
    /// How to invert
    #[arg(long, default_value = "direct")]
    method: Method,
    /// Where the iteration starts: one matrix, or one for each member [default: a scaled transpose of A]
    #[arg(long, value_name = "X0.npy")]
    start: Option<PathBuf>,
    /// Take exactly this many steps
    #[arg(long, value_name = "N")]
    steps: Option<u32>,
    /// Converge when the Frobenius norm of I - A X is this small [default: as small as rounding allows]
    #[arg(long, value_name = "T", allow_hyphen_values = true)]
    tolerance: Option<f64>,
    /// Invert the members that do not converge directly
    #[arg(long)]
    fall_back: bool,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Method {
    /// Elimination with partial pivoting
    Direct,
    /// The Newton-Schulz iteration
    Newton,
}

impl Inverse {
    pub fn run(&self, device: &Device) -> Result<()> {
        let steers_newton = self.start.is_some()
            || self.steps.is_some()
            || self.tolerance.is_some()
            || self.fall_back;
        if steers_newton && self.method != Method::Newton {
            return Err(Failure::input(
                "--start, --steps, --tolerance and --fall-back need --method newton",
            ));
        }
        let (a, start) = (Npy::open(&self.a)?, open_if_given(self.start.as_ref())?);
        let types = types_of(Rule::Solve, [&a], &[])?;
        let inputs = upload(device, [&a].into_iter().chain(&start), &types)?;
        let (output, own) = (&self.output, |member| member);
        if self.method == Method::Direct {
            let outcome = dynamic::Inverse.compute(device, &inputs, types.written)?;
            return members::save(output, outcome, 2, own);
        }
        let &Self { steps, tolerance, fall_back, .. } = self;
        let newton = Newton { steps, tolerance, fall_back, max_steps: None };
        members::save(output, newton.compute(device, &inputs, types.written)?, 2, own)
    }
}
