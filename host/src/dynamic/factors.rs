//! Factors that are kept, and the operations on them.

use super::linalg::{shape_of, view, write};
use super::operation::{exactly, on_home_stream, run_at_home};
use super::{Assign, Dtype, DynArray, Input, Operation, Shape};
use crate::linalg::solution_shape;
use crate::{Cholesky, ConditionReport, Device, Element, Error, Float, Lu, Result, View};

const LU: &str = "lu";
const CHOLESKY: &str = "cholesky";

/// Factors of f32 or of f64. Their methods give operations, which can run on any stream of their device.
#[derive(Debug)]
pub struct Factors<Single, Double> {
    name: &'static str,
    home: Device,
    shape: Shape,
    either: Either<Single, Double>,
}

/// An [`Lu`] of either type.
pub type LuFactors = Factors<Lu<f32>, Lu<f64>>;
/// A [`Cholesky`] of either type.
pub type CholeskyFactors = Factors<Cholesky<f32>, Cholesky<f64>>;

#[derive(Debug)]
enum Either<Single, Double> {
    Single(Single),
    Double(Double),
}

/// The inputs and the output of an operation, lent to the stream of its factors.
type Call<'a> = (&'a [Input], &'a DynArray);

/// An operation on factors.
struct OnFactors<'a, Single, Double, R> {
    factors: &'a Factors<Single, Double>,
    /// The last axes of the matrices that the result lacks, unless it is a solution.
    lacks: Option<usize>,
    compute: fn(&Either<Single, Double>, Call) -> Result<R>,
}

/// Makes an [`OnFactors`] from a closure that is generic over the type.
macro_rules! on_factors {
    ($factors:expr, $lacks:expr, |$own:ident, $call:ident| $body:expr) => {
        OnFactors {
            factors: $factors,
            lacks: $lacks,
            compute: |either, $call| match either {
                Either::Single($own) => $body,
                Either::Double($own) => $body,
            },
        }
    };
}

impl<Single, Double> Factors<Single, Double> {
    /// Factors the one input, into memory that belongs to the stream of `home`.
    fn factor(
        (name, home, inputs): (&'static str, &Device, &[Input]),
        single: impl FnOnce(View<f32>) -> Result<Single>,
        double: impl FnOnce(View<f64>) -> Result<Double>,
    ) -> Result<Self> {
        let [a] = exactly(name, inputs)?;
        let either = on_home_stream(name, [home, a.device()], || {
            // SAFETY: the two streams are ordered around this closure.
            let a = unsafe { a.lent_to(home) };
            match a.dtype() {
                Dtype::F32 => single(view(name, &a)?).map(Either::Single),
                Dtype::F64 => double(view(name, &a)?).map(Either::Double),
                other => Err(Error::unsupported(name, other)),
            }
        })?;
        Ok(Self { name, home: home.clone(), shape: shape_of(a), either })
    }
}

impl LuFactors {
    /// Factors the one input, into memory that belongs to the stream of `home`.
    pub fn new(home: &Device, inputs: &[Input]) -> Result<Self> {
        Self::factor((LU, home, inputs), Lu::new, Lu::new)
    }

    /// See [`Lu::without_condition`].
    pub fn without_condition(home: &Device, inputs: &[Input]) -> Result<Self> {
        Self::factor((LU, home, inputs), Lu::without_condition, Lu::without_condition)
    }

    /// See [`Lu::report`].
    pub fn report(&self) -> &ConditionReport {
        match &self.either {
            Either::Single(lu) => lu.report(),
            Either::Double(lu) => lu.report(),
        }
    }

    /// See [`Lu::solve`]. It takes B.
    pub fn solve(&self) -> impl Operation<Report = ()> {
        on_factors!(self, None, |lu, call| write(LU, call, |b, x| lu.solve_into(b[0], x)))
    }

    /// See [`Lu::solve_transposed`]. It takes B.
    pub fn solve_transposed(&self) -> impl Operation<Report = ()> {
        on_factors!(self, None, |lu, call| write(LU, call, |b, x| lu
            .solve_transposed_into(b[0], x)))
    }

    /// See [`Lu::inverse`].
    pub fn inverse(&self) -> impl Operation<Report = ()> {
        on_factors!(self, Some(0), |lu, call| write(LU, call, |_, x| lu.inverse_into(x)))
    }

    /// See [`Lu::determinant`].
    pub fn determinant(&self) -> impl Operation<Report = ()> {
        on_factors!(self, Some(2), |lu, call| deliver(lu.determinant()?.view(), call))
    }

    /// See [`Lu::log_determinant`]. It writes the signs, and keeps the logarithms.
    pub fn log_determinant(&self) -> impl Operation<Report = Kept> {
        on_factors!(self, Some(2), |lu, call| {
            let both = lu.log_determinant()?;
            deliver(both.sign.view(), call).map(|()| Kept(both.logarithm.into()))
        })
    }

    /// See [`Lu::factors`].
    pub fn packed(&self) -> impl Operation<Report = ()> {
        on_factors!(self, Some(0), |lu, call| deliver(lu.factors(), call))
    }

    /// See [`Lu::pivots`].
    pub fn pivots(&self) -> impl Operation<Report = ()> {
        on_factors!(self, Some(1), |lu, call| deliver(lu.pivots(), call))
    }
}

impl CholeskyFactors {
    /// Factors the one input from its lower or its upper triangle, into memory that belongs to the stream of `home`.
    pub fn new(home: &Device, inputs: &[Input], is_upper: bool) -> Result<Self> {
        fn factor<T: Float>(a: View<T>, is_upper: bool) -> Result<Cholesky<T>> {
            Cholesky::new(if is_upper { a.t() } else { a })
        }
        Self::factor((CHOLESKY, home, inputs), |a| factor(a, is_upper), |a| factor(a, is_upper))
    }

    /// See [`Cholesky::report`].
    pub fn report(&self) -> &ConditionReport {
        match &self.either {
            Either::Single(own) => own.report(),
            Either::Double(own) => own.report(),
        }
    }

    /// See [`Cholesky::solve`]. It takes B.
    pub fn solve(&self) -> impl Operation<Report = ()> {
        on_factors!(self, None, |own, call| write(CHOLESKY, call, |b, x| own.solve_into(b[0], x)))
    }

    /// See [`Cholesky::inverse`].
    pub fn inverse(&self) -> impl Operation<Report = ()> {
        on_factors!(self, Some(0), |own, call| write(CHOLESKY, call, |_, x| own.inverse_into(x)))
    }

    /// See [`Cholesky::log_determinant`].
    pub fn log_determinant(&self) -> impl Operation<Report = ()> {
        on_factors!(self, Some(2), |own, call| deliver(own.log_determinant()?.view(), call))
    }

    /// L, or its transpose.
    pub fn triangle(&self, is_upper: bool) -> impl Operation<Report = ()> {
        match is_upper {
            true => on_factors!(self, Some(0), |own, call| deliver(own.factor().t(), call)),
            false => on_factors!(self, Some(0), |own, call| deliver(own.factor(), call)),
        }
    }
}

fn deliver<T: Element>(result: View<'_, T>, call: Call) -> Result<()> {
    write("copy", call, |_, mut out| out.copy_from(result))
}

impl<Single, Double, R> Operation for OnFactors<'_, Single, Double, R> {
    type Report = R;

    fn shape(&self, inputs: &[Input]) -> Result<Shape> {
        let matrices = &self.factors.shape;
        match self.lacks {
            Some(axes) => Ok(matrices[..matrices.len() - axes].iter().copied().collect()),
            None => exactly(self.factors.name, inputs)
                .and_then(|[b]| solution_shape(matrices, b.shape())),
        }
    }

    fn run(&self, inputs: &[Input], out: &DynArray) -> Result<R> {
        self.shape(inputs)?;
        let Factors { name, home, either, .. } = self.factors;
        run_at_home(name, home, (inputs, out), |inputs, out| (self.compute)(either, (inputs, out)))
    }
}

/// A further result of an operation. Running it copies that out, on any stream of its device.
#[derive(Clone, Debug)]
pub struct Kept(DynArray);

impl Operation for Kept {
    type Report = ();

    fn shape(&self, _: &[Input]) -> Result<Shape> {
        Ok(shape_of(&self.0))
    }

    fn run(&self, _: &[Input], out: &DynArray) -> Result<()> {
        let result = [self.0.clone().into()];
        run_at_home("copy", self.0.device(), (&[], out), |_, out| Assign.run(&result, out))
    }
}
