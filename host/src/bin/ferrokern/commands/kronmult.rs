//! `ferrokern kronmult`.

use std::path::PathBuf;

use ferrokern::Device;
use ferrokern::dynamic::{
    self, Argument, FactorKind, Kind, NumpyType, Operation, Routing, Rule, Structure, Value,
};

use super::{open_if_given, types_of, upload};
use crate::npy::{self, Npy};
use crate::{Failure, Result};

#[derive(clap::Args)]
pub struct Kronmult {
    /// A vector (N,), or one for each item (batch.., N)
    #[arg(value_name = "X.npy")]
    x: PathBuf,
    /// A factor (m, n), or one for each item (batch.., m, n). Give them in the order of numpy.kron
    #[arg(short, long = "factor", value_name = "A.npy", required = true)]
    factors: Vec<PathBuf>,
    /// Make factor number I (from 0) the identity of order N, which takes no file
    #[arg(long, value_name = "I=N", value_parser = position_and_order)]
    identity: Vec<(usize, usize)>,
    /// Take the file of factor number I as its diagonal
    #[arg(long, value_name = "I")]
    diagonal: Vec<usize>,
    /// Apply the Kronecker sum of the factors in place of their product
    #[arg(long)]
    kronecker_sum: bool,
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
        let structure = self.structure()?;
        if !common.is_float() {
            require_exact_sums(common, &x, (&factors, &structure), self.sum || index.is_some())?;
        }
        let types = Rule::Kronmult.types(&[Argument::Array(common)])?;
        let inputs = upload(device, factors.iter().chain([&x]), &types)?;
        let routing = Routing {
            structure,
            output: index.map(dynamic::Rows::OnHost),
            sums_all_items: self.sum,
            ..Routing::default()
        };
        let kronmult = dynamic::Kronmult { scales: [1, 0].map(Value::Integer), routing };
        let (y, ()) = kronmult.compute(device, &inputs, types.written)?;
        // Whole numbers wrap in a narrow type, where floats would saturate.
        npy::save(
            &self.output,
            &if common.is_float() { y } else { y.cast(dynamic::Dtype::I64)? },
            common,
        )
    }

    fn structure(&self) -> Result<Structure> {
        let identities = self.identity.iter().map(|&(at, order)| (at, FactorKind::Identity(order)));
        let mut structure = Structure { is_sum: self.kronecker_sum, ..Structure::default() };
        for (at, kind) in
            identities.chain(self.diagonal.iter().map(|&at| (at, FactorKind::Diagonal)))
        {
            if structure.kinds.insert(at, kind).is_some() {
                return Err(Failure::input(format_args!("factor {at} is given a kind twice")));
            }
        }
        Ok(structure)
    }
}

fn position_and_order(text: &str) -> std::result::Result<(usize, usize), &'static str> {
    let numbers =
        text.split_once('=').and_then(|(at, order)| at.parse().ok().zip(order.parse().ok()));
    numbers.ok_or("expected a factor's number and its order, such as 0=8")
}

/// Integers are multiplied in f64, which is exact while no sum passes 2⁵³.
fn require_exact_sums(
    dtype: NumpyType,
    x: &Npy,
    (factors, structure): (&[Npy], &Structure),
    adds_items: bool,
) -> Result<()> {
    let kinds = (0..).map(|at| structure.kinds.get(&at).copied().unwrap_or(FactorKind::Dense));
    let ranks = kinds.filter_map(|kind| match kind {
        FactorKind::Dense => Some(2),
        FactorKind::Diagonal => Some(1),
        FactorKind::Identity(_) => None,
    });
    let factors: Vec<(&Npy, usize)> = factors.iter().zip(ranks).collect();
    let extent = |axis: usize| {
        let own = factors
            .iter()
            .copied()
            .chain([(x, 1)])
            .filter_map(|(array, rank)| array.shape.iter().rev().nth(rank + axis))
            .max();
        own.map(|&extent| extent as f64)
    };
    let terms = if adds_items { (0..).map_while(extent).product() } else { 1.0 };
    let growths = factors.iter().map(|&(factor, rank)| {
        let terms = factor.shape.last().filter(|_| rank == 2).map_or(1.0, |&len| len as f64);
        factor.largest().map(|largest| largest * terms)
    });
    let growth: f64 = if structure.is_sum {
        growths.sum::<Result<f64>>()? + structure.kinds.len() as f64
    } else {
        growths.product::<Result<f64>>()?
    };
    if terms * x.largest()? * growth < 2f64.powi(53) {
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
    let mut rows = Vec::new();
    index.try_for_each(|value| {
        let Value::Integer(row @ 0..) = value else {
            return Err(
                index.refusal(format_args!("item {} has the negative row {value}", rows.len()))
            );
        };
        rows.push(row as usize);
        Ok(())
    })?;
    Ok(rows)
}
