//! `ferrokern kronmult`.

use std::path::PathBuf;

use ferrokern::Device;
use ferrokern::dynamic::{self, Argument, Kind, NumpyType, Operation, Routing, Rule, Value};

use super::{open_if_given, types_of, upload};
use crate::npy::{self, Npy};
use crate::{Failure, Result};

#[derive(clap::Args)]
pub struct Kronmult {
    /// A vector (N,), or one for each item (batch, N)
    #[arg(value_name = "X.npy")]
    x: PathBuf,
    /// A factor (m, n), or one for each item (batch, m, n). Give them in the order of numpy.kron
    #[arg(short, long = "factor", value_name = "A.npy", required = true)]
    factors: Vec<PathBuf>,
    /// Where the result goes
    #[arg(short, long, value_name = "Y.npy")]
    output: PathBuf,
    /// Add all items into one vector
    #[arg(long, conflicts_with = "output_index")]
    sum: bool,
    /// Add item k into row I[k] of max(I) + 1 rows
    #[arg(long, value_name = "I.npy")]
    output_index: Option<PathBuf>,
}

impl Kronmult {
    pub fn run(&self, device: &Device) -> Result<()> {
        let x = Npy::open(&self.x)?;
        let factors =
            self.factors.iter().map(|path| Npy::open(path)).collect::<Result<Vec<_>>>()?;
        let index = open_if_given(self.output_index.as_ref())?.as_ref().map(rows).transpose()?;
        let common = types_of(Rule::Common, [&x].into_iter().chain(&factors), &[])?.result;
        if !common.is_float() {
            require_exact_sums(common, &x, &factors, self.sum || index.is_some())?;
        }
        let types = Rule::Kronmult.types(&[Argument::Array(common)])?;
        let inputs = upload(device, factors.iter().chain([&x]), &types)?;
        let routing = Routing { output: index, sums_all_items: self.sum, ..Routing::default() };
        let kronmult = dynamic::Kronmult { scales: [1, 0].map(Value::Integer), routing };
        let (y, ()) = kronmult.compute(device, &inputs, types.written)?;
        // Whole numbers wrap in a narrow type, where floats would saturate.
        npy::save(
            &self.output,
            &if common.is_float() { y } else { y.cast(dynamic::Dtype::I64)? },
            common,
        )
    }
}

/// Integers are multiplied in f64, which is exact while no sum passes 2⁵³.
fn require_exact_sums(dtype: NumpyType, x: &Npy, factors: &[Npy], adds_items: bool) -> Result<()> {
    let items = |array: &Npy, rank| if array.shape.len() > rank { array.shape[0] } else { 1 };
    let batch = factors.iter().map(|factor| items(factor, 2)).fold(items(x, 1), usize::max);
    let growth = factors
        .iter()
        .map(|factor| factor.largest() * factor.shape.last().map_or(0.0, |&len| len as f64));
    let terms = if adds_items { batch as f64 } else { 1.0 };
    if terms * x.largest() * growth.product::<f64>() < 2f64.powi(53) {
        return Ok(());
    }
    Err(Failure::input(format_args!(
        "a product of {dtype} works in float64, and these values could make it inexact"
    )))
}

fn rows(index: &Npy) -> Result<Vec<usize>> {
    if index.shape.len() != 1 || !matches!(index.dtype().kind, Kind::Signed | Kind::Unsigned) {
        return Err(index.refusal(format_args!(
            "an index must be a vector of integers, not {} of shape {:?}",
            index.dtype(),
            index.shape
        )));
    }
    let row = |(item, value): (usize, Value)| match value {
        Value::Integer(row @ 0..) => Ok(row as usize),
        _ => Err(index.refusal(format_args!("item {item} has the negative row {value}"))),
    };
    index.values().enumerate().map(row).collect()
}
