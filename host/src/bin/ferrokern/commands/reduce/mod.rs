//! `ferrokern reduce`.

mod running;

use std::path::PathBuf;

use clap::builder::{PossibleValue, TypedValueParser};
use ferrokern::Device;
use ferrokern::dynamic::{self, DynArray, NumpyType, Operation, ReduceOp, Rule, Section};
use running::Running;

use super::{Precision, one_of, types_of, upload};
use crate::npy::{self, Npy};
use crate::{Failure, Result, print};

#[derive(clap::Args)]
pub struct Reduce {
    #[arg(value_parser = reductions())]
    operation: Reduction,
    #[arg(value_name = "X.npy")]
    x: PathBuf,
    /// For dot, and for vdot, which conjugates X: an array that broadcasts with X
    #[arg(value_name = "Y.npy")]
    y: Option<PathBuf>,
    /// Reduce along this axis alone; a negative one counts from the last
    #[arg(long, value_name = "K", allow_negative_numbers = true)]
    axis: Option<isize>,
    #[command(flatten)]
    precision: Precision,
    /// Write the result here instead of printing it
    #[arg(short, long, value_name = "OUT.npy")]
    output: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq)]
enum Reduction {
    OfOne(ReduceOp),
    /// As the run-time layer takes it.
    OfTwo(ReduceOp),
}

fn reductions() -> impl TypedValueParser<Value = Reduction> {
    let of_one = ReduceOp::ALL.iter().map(|&op| {
        (PossibleValue::new(op.entry().name).alias(op.entry().numpy), Reduction::OfOne(op))
    });
    one_of(of_one.chain([
        ("dot".into(), Reduction::OfTwo(ReduceOp::Sum)),
        ("vdot".into(), Reduction::OfTwo(ReduceOp::Norm)),
    ]))
}

impl Reduce {
    pub fn run(&self, device: &Device) -> Result<()> {
        let (op, rule) = match (self.operation, &self.y) {
            (Reduction::OfOne(op), None) => (op, Rule::Reduce(op)),
            (Reduction::OfTwo(op), Some(_)) => (op, Rule::Common),
            _ => {
                return Err(Failure::input(
                    "dot takes two arrays, as does vdot, and the other reductions one",
                ));
            }
        };
        let x = self.precision.open(&self.x)?;
        let y = self.y.as_ref().map(|path| self.precision.open(path)).transpose()?;
        let arrays = || [&x].into_iter().chain(&y);
        let types = types_of(rule, arrays(), &[])?;
        let axis =
            self.axis_of(y.as_ref().filter(|y| y.shape.len() > x.shape.len()).unwrap_or(&x))?;
        let reduce = dynamic::Reduce { op, axis, keeps_axes: false };
        let running = if y.is_none() { Running::new(device, &x, &types, reduce) } else { None };
        let result = match running {
            Some(running) => running.compute()?,
            None => reduce.compute(device, &upload(device, arrays(), &types)?, types.written)?.0,
        };
        match &self.output {
            Some(path) => npy::save(path, &result, types.result),
            None => print_rows(&result, types.result),
        }
    }

    fn axis_of(&self, x: &Npy) -> Result<Option<usize>> {
        let rank = x.shape.len() as isize;
        match self.axis {
            Some(axis) if !(-rank..rank).contains(&axis) => {
                Err(x.refusal(format_args!("shape {:?} has no axis {axis}", x.shape)))
            }
            axis => Ok(axis.map(|axis| axis.rem_euclid(rank) as usize)),
        }
    }
}

fn print_rows(result: &DynArray, dtype: NumpyType) -> Result<()> {
    let texts: Vec<String> = result.download()?.values().map(|value| value.text(dtype)).collect();
    texts
        .chunks(result.shape().last().map_or(1, |&len| len.max(1)))
        .try_for_each(|row| print(row.join(" ")))
}
