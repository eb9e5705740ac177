//! Kronecker systems.

use super::factors::{Factors, Kept, deliver, either, on_factors, without};
use super::linalg::write;
use super::operation::exactly;
use super::{Input, Operation, Shape};
use crate::{ConditionReport, Device, Float, Kronsolve, Result, View};

const OPERATION: &str = "kronsolve";

/// A [`Kronsolve`] of either type.
pub type KronFactors = Factors<Kronsolve<f32>, Kronsolve<f64>>;

/// What the matrix of a Kronecker system is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KronSystem {
    /// See [`Kronsolve::new`].
    Product,
    /// See [`Kronsolve::symmetric`].
    SymmetricProduct,
    /// See [`Kronsolve::symmetric_sum`].
    SymmetricSum,
}

impl KronSystem {
    /// The one for these options. A sum, like a shift, needs symmetric factors.
    pub fn new(is_symmetric: bool, is_sum: bool) -> Self {
        match (is_symmetric, is_sum) {
            (_, true) => Self::SymmetricSum,
            (true, _) => Self::SymmetricProduct,
            _ => Self::Product,
        }
    }

    fn decompose<T: Float>(self, factors: &[View<T>]) -> Result<Kronsolve<T>> {
        match self {
            Self::Product => Kronsolve::new(factors),
            Self::SymmetricProduct => Kronsolve::symmetric(factors),
            Self::SymmetricSum => Kronsolve::symmetric_sum(factors),
        }
    }
}

impl KronFactors {
    /// Decomposes the inputs, into memory that belongs to the stream of `home`.
    pub fn new(home: &Device, inputs: &[Input], system: KronSystem) -> Result<Self> {
        Self::factor_all(
            (OPERATION, home, inputs),
            |all| system.decompose(all),
            |all| system.decompose(all),
        )
    }

    /// The factors' batch, and then the length of a vector.
    pub fn shape(&self) -> Shape {
        either!(&self.either, own => own.shape())
    }

    /// See [`Kronsolve::solve_into`]. It takes x.
    pub fn solve(&self, shift: f64) -> impl Operation<Report = ConditionReport> {
        let shaper = |_: &[usize], inputs: &[Input]| {
            exactly(OPERATION, inputs)
                .and_then(|[x]| either!(&self.either, own => own.solution_shape(x.shape())))
        };
        on_factors!(self, shaper, |own, call| write(OPERATION, call, |x, y| own
            .solve_into(x[0], shift as _, y)))
    }

    /// See [`Kronsolve::log_determinant`]. It writes the signs, and keeps the logarithms.
    pub fn log_determinant(&self, shift: f64) -> impl Operation<Report = Kept> {
        let shaper = |_: &[usize], inputs: &[Input]| without(1)(&self.shape(), inputs);
        on_factors!(self, shaper, |own, call| {
            let both = own.log_determinant(shift as _)?;
            deliver(both.sign.view(), call).map(|()| Kept(both.logarithm.into()))
        })
    }
}
