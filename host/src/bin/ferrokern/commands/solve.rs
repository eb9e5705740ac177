//! `ferrokern solve`.

use std::path::PathBuf;

use ferrokern::Device;
use ferrokern::dynamic::{self, Operation, Rule, Transposition};

use super::members::{self, before_broadcast};
use super::{types_of, upload};
use crate::npy::Npy;
use crate::{Failure, Result};

#[derive(clap::Args)]
pub struct Solve {
    /// A square matrix, or a batch of them
    #[arg(value_name = "A.npy")]
    a: PathBuf,
    /// One vector, or a matrix of right-hand sides, or a batch of such matrices
    #[arg(value_name = "B.npy")]
    b: PathBuf,
    /// Where the result goes. A member that fails is written as NaN
    #[arg(short, long, value_name = "X.npy")]
    output: PathBuf,
    /// What is known of A
    #[arg(long, default_value = "general")]
    assume: Kind,
    /// Take the diagonal of a triangle to be ones
    #[arg(long)]
    unit_diagonal: bool,
    /// Solve with the transpose of a triangle
    #[arg(long)]
    transpose: bool,
    /// Solve with the conjugate transpose of a triangle
    #[arg(long, conflicts_with = "transpose")]
    adjoint: bool,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Kind {
    /// Nothing
    General,
    /// It is symmetric or Hermitian, and positive definite, and its lower triangle is read
    PositiveDefinite,
    /// It is lower triangular
    Lower,
    /// It is upper triangular
    Upper,
}

impl Solve {
    pub fn run(&self, device: &Device) -> Result<()> {
        let &Self { assume, unit_diagonal: is_unit, .. } = self;
        let transposition = match (self.transpose, self.adjoint) {
            (true, _) => Transposition::Transpose,
            (_, true) => Transposition::Adjoint,
            _ => Transposition::None,
        };
        let solve = match assume {
            Kind::Lower | Kind::Upper => dynamic::Solve::Triangular {
                is_lower: assume == Kind::Lower,
                is_unit,
                transposition,
            },
            _ if is_unit || transposition != Transposition::None => {
                return Err(Failure::input(
                    "--adjoint, --unit-diagonal and --transpose need --assume lower or upper",
                ));
            }
            Kind::General => dynamic::Solve::General,
            Kind::PositiveDefinite => dynamic::Solve::PositiveDefinite,
        };
        let (a, b) = (Npy::open(&self.a)?, Npy::open(&self.b)?);
        let types = types_of(Rule::Solve, [&a, &b], &[])?;
        let inputs = upload(device, [&a, &b], &types)?;
        let (x, report) = solve.compute(device, &inputs, types.written)?;
        let core_rank = b.shape.len().min(2);
        let batch = x.shape()[..x.shape().len() - core_rank].to_vec();
        let of_a = |member| before_broadcast(member, &batch, &a.shape[..a.shape.len() - 2]);
        members::save(&self.output, (x, report), core_rank, of_a)
    }
}
