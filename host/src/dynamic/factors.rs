//! Factors that are kept, and the operations on them.

use super::linalg::{shape_of, view, write};
use super::operation::{arrays, exactly, on_home_stream, run_at_home};
use super::{Assign, Dtype, DynArray, Input, Operation, Shape};
use crate::error::require;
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
    pub(super) either: Either<Single, Double>,
}

/// An [`Lu`] of either type.
pub type LuFactors = Factors<Lu<f32>, Lu<f64>>;
/// A [`Cholesky`] of either type.
pub type CholeskyFactors = Factors<Cholesky<f32>, Cholesky<f64>>;

#[derive(Debug)]
pub(super) enum Either<Single, Double> {
    Single(Single),
    Double(Double),
}

/// The inputs and the output of an operation, lent to the stream of its factors.
pub(super) type Call<'a> = (&'a [Input], &'a DynArray);

/// An operation on factors.
struct OnFactors<'a, Single, Double, Shaper, Compute> {
    factors: &'a Factors<Single, Double>,
    shaper: Shaper,
    compute: Compute,
}

/// Evaluates a `body` that is generic over the type of an [`Either`].
macro_rules! either {
    ($either:expr, $own:ident => $body:expr) => {
        match $either {
            $crate::dynamic::factors::Either::Single($own) => $body,
            $crate::dynamic::factors::Either::Double($own) => $body,
        }
    };
}

/// Makes an operation from the shape of its result and a closure that is generic over the type.
macro_rules! on_factors {
    ($factors:expr, $shaper:expr, |$own:ident, $call:ident| $body:expr) => {
        $factors.operation($shaper, move |both, $call| either!(both, $own => $body))
    };
}

pub(super) use {either, on_factors};

/// The shape of a result that is the matrices' without their last `axes`.
pub(super) fn without(axes: usize) -> impl Fn(&[usize], &[Input]) -> Result<Shape> {
    move |matrices, _| Ok(matrices[..matrices.len() - axes].iter().copied().collect())
}

fn solution(matrices: &[usize], inputs: &[Input]) -> Result<Shape> {
    exactly("solve", inputs).and_then(|[b]| solution_shape(matrices, b.shape()))
}

impl<Single, Double> Factors<Single, Double> {
    /// Factors the one input, into memory that belongs to the stream of `home`.
    pub(super) fn factor(
        (name, home, inputs): (&'static str, &Device, &[Input]),
        single: impl FnOnce(View<f32>) -> Result<Single>,
        double: impl FnOnce(View<f64>) -> Result<Double>,
    ) -> Result<Self> {
        exactly::<1>(name, inputs)?;
        Self::factor_all((name, home, inputs), |a| single(a[0]), |a| double(a[0]))
    }

    /// The same for any number of inputs. The shape is that of the first.
    pub(super) fn factor_all(
        (name, home, inputs): (&'static str, &Device, &[Input]),
        single: impl FnOnce(&[View<f32>]) -> Result<Single>,
        double: impl FnOnce(&[View<f64>]) -> Result<Double>,
    ) -> Result<Self> {
        fn views<'a, T: Element>(name: &str, arrays: &'a [DynArray]) -> Result<Vec<View<'a, T>>> {
            arrays.iter().map(|array| view(name, array)).collect()
        }
        let first =
            arrays(inputs).next().ok_or_else(|| Error::invalid(name, "there are no factors"))?;
        first.device().check_same(name, arrays(inputs).map(DynArray::device))?;
        let either = on_home_stream(name, [home, first.device()], || {
            // SAFETY: the two streams are ordered around this closure.
            let lent: Vec<_> = arrays(inputs).map(|array| unsafe { array.lent_to(home) }).collect();
            match first.dtype() {
                Dtype::F32 => single(&views(name, &lent)?).map(Either::Single),
                Dtype::F64 => double(&views(name, &lent)?).map(Either::Double),
                other => Err(Error::unsupported(name, other)),
            }
        })?;
        Ok(Self { name, home: home.clone(), shape: shape_of(first), either })
    }

    /// An operation that runs on their stream. Its `shaper` takes their shape and its inputs.
    pub(super) fn operation<R>(
        &self,
        shaper: impl Fn(&[usize], &[Input]) -> Result<Shape>,
        compute: impl Fn(&Either<Single, Double>, Call) -> Result<R>,
    ) -> impl Operation<Report = R> {
        OnFactors { factors: self, shaper, compute }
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
        either!(&self.either, lu => lu.report())
    }

    /// See [`Lu::solve`]. It takes B.
    pub fn solve(&self) -> impl Operation<Report = ()> {
        on_factors!(self, solution, |lu, call| write(LU, call, |b, x| lu.solve_into(b[0], x)))
    }

    /// See [`Lu::solve_transposed`]. It takes B.
    pub fn solve_transposed(&self) -> impl Operation<Report = ()> {
        on_factors!(self, solution, |lu, call| write(LU, call, |b, x| lu
            .solve_transposed_into(b[0], x)))
    }

    /// See [`Lu::inverse`].
    pub fn inverse(&self) -> impl Operation<Report = ()> {
        on_factors!(self, without(0), |lu, call| write(LU, call, |_, x| lu.inverse_into(x)))
    }

    /// See [`Lu::determinant`].
    pub fn determinant(&self) -> impl Operation<Report = ()> {
        on_factors!(self, without(2), |lu, call| deliver(lu.determinant()?.view(), call))
    }

    /// See [`Lu::log_determinant`]. It writes the signs, and keeps the logarithms.
    pub fn log_determinant(&self) -> impl Operation<Report = Kept> {
        on_factors!(self, without(2), |lu, call| {
            let both = lu.log_determinant()?;
            deliver(both.sign.view(), call).map(|()| Kept(both.logarithm.into()))
        })
    }

    /// See [`Lu::factors`].
    pub fn packed(&self) -> impl Operation<Report = ()> {
        on_factors!(self, without(0), |lu, call| deliver(lu.factors(), call))
    }

    /// See [`Lu::pivots`].
    pub fn pivots(&self) -> impl Operation<Report = ()> {
        on_factors!(self, without(1), |lu, call| deliver(lu.pivots(), call))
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
        either!(&self.either, own => own.report())
    }

    /// See [`Cholesky::solve`]. It takes B.
    pub fn solve(&self) -> impl Operation<Report = ()> {
        on_factors!(self, solution, |own, call| write(CHOLESKY, call, |b, x| own
            .solve_into(b[0], x)))
    }

    /// See [`Cholesky::inverse`].
    pub fn inverse(&self) -> impl Operation<Report = ()> {
        on_factors!(self, without(0), |own, call| write(CHOLESKY, call, |_, x| own.inverse_into(x)))
    }

    /// See [`Cholesky::log_determinant`].
    pub fn log_determinant(&self) -> impl Operation<Report = ()> {
        on_factors!(self, without(2), |own, call| deliver(own.log_determinant()?.view(), call))
    }

    /// L, or its transpose.
    pub fn triangle(&self, is_upper: bool) -> impl Operation<Report = ()> {
        on_factors!(self, without(0), |own, call| deliver(
            if is_upper { own.factor().t() } else { own.factor() },
            call
        ))
    }
}

pub(super) fn deliver<T: Element>(result: View<'_, T>, call: Call) -> Result<()> {
    write("copy", call, |_, mut out| out.copy_from(result))
}

impl<Single, Double, Shaper, Compute, R> Operation
    for OnFactors<'_, Single, Double, Shaper, Compute>
where
    Shaper: Fn(&[usize], &[Input]) -> Result<Shape>,
    Compute: Fn(&Either<Single, Double>, Call) -> Result<R>,
{
    type Report = R;

    fn shape(&self, inputs: &[Input]) -> Result<Shape> {
        (self.shaper)(&self.factors.shape, inputs)
    }

    fn run(&self, inputs: &[Input], out: &DynArray) -> Result<R> {
        self.shape(inputs)?;
        let Factors { name, home, either, .. } = self.factors;
        run_at_home(name, home, (inputs, out), |inputs, out| (self.compute)(either, (inputs, out)))
    }
}

/// A further result of an operation. Running it copies that out, on any stream of its device.
#[derive(Clone, Debug)]
pub struct Kept(pub(super) DynArray);

impl Operation for Kept {
    type Report = ();

    fn shape(&self, _: &[Input]) -> Result<Shape> {
        Ok(shape_of(&self.0))
    }

    fn run(&self, _: &[Input], out: &DynArray) -> Result<()> {
        let (own, given) = (self.0.shape(), out.shape());
        require!(
            own == given,
            "copy",
            "a result has shape {own:?}, but its output has shape {given:?}"
        );
        let result = [self.0.clone().into()];
        run_at_home("copy", self.0.device(), (&[], out), |_, out| Assign.run(&result, out))
    }
}
