//! Kronecker systems.

use super::factors::{Factors, Kept, deliver, without};
use super::linalg::{views, write};
use super::operation::exactly;
use super::{Dtype, Input, Operation, Shape};
use crate::{ConditionReport, Device, Error, Float, Kronsolve, Result, View};

const OPERATION: &str = "kronsolve";

/// A [`Kronsolve`] of either type.
pub type KronFactors = Factors<RealKronsolve>;

#[derive(Debug)]
pub enum RealKronsolve {
    F32(Kronsolve<f32>),
    F64(Kronsolve<f64>),
}

/// Evaluates a `body` that is generic over its type.
macro_rules! either {
    ($either:expr, $own:ident => $body:expr) => {
        match $either {
            RealKronsolve::F32($own) => $body,
            RealKronsolve::F64($own) => $body,
        }
    };
}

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
        Self::of((OPERATION, home, inputs), |dtype, lent| match dtype {
            Dtype::F32 => system.decompose(&views(OPERATION, lent)?).map(RealKronsolve::F32),
            Dtype::F64 => system.decompose(&views(OPERATION, lent)?).map(RealKronsolve::F64),
            other => Err(Error::unsupported(OPERATION, other)),
        })
    }

    /// The factors' batch, and then the length of a vector.
    pub fn shape(&self) -> Shape {
        either!(&self.own, own => own.shape())
    }

    /// See [`Kronsolve::solve_into`]. It takes x.
    pub fn solve(&self, shift: f64) -> impl Operation<Report = ConditionReport> {
        let shaper = |_: &[usize], inputs: &[Input]| {
            exactly(OPERATION, inputs)
                .and_then(|[x]| either!(&self.own, own => own.solution_shape(x.shape())))
        };
        self.operation(shaper, move |either, call| {
            either!(either, own => write(OPERATION, call, |x, y| own.solve_into(x[0], shift as _, y)))
        })
    }

    /// See [`Kronsolve::log_determinant`]. It writes the signs, and keeps the logarithms.
    pub fn log_determinant(&self, shift: f64) -> impl Operation<Report = Kept> {
        let shaper = |_: &[usize], inputs: &[Input]| without(1)(&self.shape(), inputs);
        self.operation(shaper, move |either, call| {
            either!(either, own => {
                let both = own.log_determinant(shift as _)?;
                deliver(both.sign.view(), call).map(|()| Kept(both.logarithm.into()))
            })
        })
    }
}
