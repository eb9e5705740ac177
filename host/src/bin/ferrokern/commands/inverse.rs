//! `ferrokern inverse`.

use std::path::PathBuf;

use ferrokern::{Convergence, Device, Float, Newton};

use super::{open_if_given, promoted};
use crate::npy::{self, Dtype, Npy, Stored, Value};
use crate::{Failure, Result, note};

#[derive(clap::Args)]
pub struct Inverse {
    /// A square matrix, or a batch of them
    #[arg(value_name = "A.npy")]
    a: PathBuf,
    /// Where the result goes. A member that fails is written as NaN
    #[arg(short, long, value_name = "X.npy")]
    output: PathBuf,
    /// How to invert
    #[arg(long)]
    method: Method,
    /// Where the iteration starts: one matrix, or one for each member [default: a scaled transpose of A]
    #[arg(long, value_name = "X0.npy")]
    start: Option<PathBuf>,
    /// Take exactly this many steps
    #[arg(long, value_name = "N", conflicts_with = "tolerance")]
    steps: Option<u32>,
    /// Stop when the Frobenius norm of I - A X is this small [default: as small as rounding allows]
    #[arg(long, value_name = "T", allow_hyphen_values = true)]
    tolerance: Option<f64>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Method {
    /// The Newton-Schulz iteration
    Newton,
}

impl Inverse {
    pub fn run(&self, device: &Device) -> Result<()> {
        let (a, start) = (Npy::open(&self.a)?, open_if_given(self.start.as_ref())?);
        let dtype = promoted(&a, &start).floating();
        match (self.method, dtype.carrier()) {
            (Method::Newton, Dtype::F32) => self.iterate::<f32>(device, &a, start.as_ref(), dtype),
            (Method::Newton, _) => self.iterate::<f64>(device, &a, start.as_ref(), dtype),
        }
    }

    fn iterate<T: Float + Stored>(
        &self,
        device: &Device,
        a: &Npy,
        start: Option<&Npy>,
        dtype: Dtype,
    ) -> Result<()> {
        let (a, start) =
            (a.upload::<T>(device)?, start.map(|start| start.upload::<T>(device)).transpose()?);
        let mut newton =
            start.iter().fold(Newton::new(), |newton, start| newton.start(start.view()));
        newton = self.steps.into_iter().fold(newton, Newton::steps);
        newton = self.tolerance.into_iter().fold(newton, Newton::tolerance);
        let mut x = device.zeros(a.shape())?;
        let report = newton.run(a.view(), x.view_mut())?;
        let members = if a.is_empty() { Vec::new() } else { report.members()? };

        let (values, len) = (x.to_vec()?, a.len() / members.len().max(1));
        let overflows = |value: &T| !value.to_value().cast(dtype).to_f64().is_finite();
        let mut failures = 0;
        for (index, member) in members.iter().enumerate() {
            let fate = match member.convergence {
                Convergence::Converged if values[index * len..][..len].iter().any(overflows) => {
                    "overflows its type"
                }
                Convergence::Converged => continue,
                Convergence::Diverged => "diverged",
                _ => "did not converge",
            };
            note(format_args!(
                "member {index} {fate}: its residual is {:.3e} after {} steps",
                member.residual, member.steps
            ));
            let rows = x.view_mut().reshape([members.len(), len])?;
            rows.select(0, index)?.fill(T::from_value(Value::Float(f64::NAN)))?;
            failures += 1;
        }
        npy::save(&self.output, &x, dtype)?;
        match failures {
            0 => Ok(()),
            _ => Err(Failure::Numerical(format!(
                "{failures} of {} members failed, and were written as NaN",
                members.len()
            ))),
        }
    }
}
