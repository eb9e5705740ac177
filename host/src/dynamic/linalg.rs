//! Inverses, solutions and LU factors.

use super::operation::{arrays, common_type, exactly, on_home_stream, run_at_home};
use super::output::Output;
use super::{Assign, Dtype, DynArray, Input, Operation, Shape};
use crate::array::Untyped;
use crate::linalg::solution_shape;
use crate::{
    ConditionReport, Device, Element, Error, Float, Lu, NewtonReport, Result, View, ViewMut,
};

/// Evaluates `body` with a name for the [`Float`] type of `dtype`.
macro_rules! with_float {
    ($operation:expr, $dtype:expr, $name:ident => $body:expr) => {
        match $dtype {
            Dtype::F32 => {
                type $name = f32;
                $body
            }
            Dtype::F64 => {
                type $name = f64;
                $body
            }
            other => Err(Error::unsupported($operation, other)),
        }
    };
}

/// Has `compute` write a result of `T` for `out`, from views of the inputs.
fn write<T: Element, R>(
    operation: &str,
    (inputs, out): (&[Input], &DynArray),
    compute: impl FnOnce(&[View<'_, T>], ViewMut<'_, T>) -> Result<R>,
) -> Result<R> {
    let views = arrays(inputs).map(|array| view(operation, array)).collect::<Result<Vec<_>>>()?;
    Output::new(operation, inputs, out).write(T::DTYPE, |out: Untyped| {
        // SAFETY: `write` vouches for the output, which has this type.
        compute(&views, unsafe { out.typed::<T>().assume_exclusive() })
    })
}

fn view<'a, T: Element>(operation: &str, array: &'a DynArray) -> Result<View<'a, T>> {
    match array.dtype() {
        // SAFETY: it is live and has this type.
        dtype if dtype == T::DTYPE => Ok(unsafe { array.untyped().typed() }),
        other => Err(Error::unsupported(operation, format_args!("{} with {other}", T::DTYPE))),
    }
}

fn shape_of(array: &DynArray) -> Shape {
    array.shape().iter().copied().collect()
}

/// See [`crate::Inverse`]. It takes A.
#[derive(Clone, Copy, Debug)]
pub struct Inverse;

impl Operation for Inverse {
    type Report = ConditionReport;

    fn shape(&self, inputs: &[Input]) -> Result<Shape> {
        exactly("inverse", inputs).map(|[a]| shape_of(a))
    }

    fn run(&self, inputs: &[Input], out: &DynArray) -> Result<ConditionReport> {
        let [a] = exactly("inverse", inputs)?;
        with_float!("inverse", a.dtype(), T => {
            write::<T, _>("inverse", (inputs, out), |a, x| crate::Inverse::new().run(a[0], x))
        })
    }
}

/// See [`crate::Solve`]. It takes A and B.
#[derive(Clone, Copy, Debug)]
pub struct Solve;

impl Operation for Solve {
    type Report = ConditionReport;

    fn shape(&self, inputs: &[Input]) -> Result<Shape> {
        exactly("solve", inputs).and_then(|[a, b]| solution_shape(a.shape(), b.shape()))
    }

    fn run(&self, inputs: &[Input], out: &DynArray) -> Result<ConditionReport> {
        let [a, _] = exactly("solve", inputs)?;
        with_float!("solve", a.dtype(), T => {
            write::<T, _>("solve", (inputs, out), |ab, x| crate::Solve::new().run(ab[0], ab[1], x))
        })
    }
}

/// See [`crate::Newton`], whose options these are. It takes A, and perhaps a start.
#[derive(Clone, Copy, Debug, Default)]
#[expect(missing_docs)]
pub struct Newton {
    pub steps: Option<u32>,
    pub max_steps: Option<u32>,
    pub tolerance: Option<f64>,
    pub fall_back: bool,
}

impl Operation for Newton {
    type Report = NewtonReport;

    fn shape(&self, inputs: &[Input]) -> Result<Shape> {
        match inputs {
            [Input::Array(a)] | [Input::Array(a), Input::Array(_)] => Ok(shape_of(a)),
            _ => Err(Error::invalid("newton", "expected the matrices and at most one start")),
        }
    }

    fn run(&self, inputs: &[Input], out: &DynArray) -> Result<NewtonReport> {
        self.shape(inputs)?;
        with_float!("newton", common_type("newton", inputs, out.dtype())?, T => {
            write::<T, _>("newton", (inputs, out), |views, x| {
                let newton = crate::Newton::new().fall_back(self.fall_back);
                let newton = self.max_steps.into_iter().fold(newton, crate::Newton::max_steps);
                let newton = self.steps.into_iter().fold(newton, crate::Newton::steps);
                let newton = self.tolerance.into_iter().fold(newton, crate::Newton::tolerance);
                views[1..].iter().copied().fold(newton, crate::Newton::start).run(views[0], x)
            })
        })
    }
}

const LU: &str = "lu";

/// An [`Lu`] of either type. Its methods give operations, which can run on any stream of its device.
#[derive(Debug)]
pub struct Factors {
    home: Device,
    shape: Shape,
    lu: EitherLu,
}

#[derive(Debug)]
enum EitherLu {
    Single(Lu<f32>),
    Double(Lu<f64>),
}

/// An operation on factors: `compute` is given the inputs and the output, lent to their stream.
struct OnFactors<'a, R> {
    factors: &'a Factors,
    /// The last axes of the matrices that the result lacks, unless it is a solution.
    lacks: Option<usize>,
    compute: fn(&EitherLu, (&[Input], &DynArray)) -> Result<R>,
}

/// Makes an [`OnFactors`] from a closure that is generic over the type.
macro_rules! on_factors {
    ($factors:expr, $lacks:expr, |$lu:ident, $call:ident| $body:expr) => {
        OnFactors {
            factors: $factors,
            lacks: $lacks,
            compute: |either, $call| match either {
                EitherLu::Single($lu) => $body,
                EitherLu::Double($lu) => $body,
            },
        }
    };
}

impl Factors {
    /// Factors the one input, into memory that belongs to the stream of `home`.
    pub fn new(home: &Device, inputs: &[Input]) -> Result<Self> {
        fn factor<T: Float>(a: &DynArray) -> Result<Lu<T>> {
            Lu::new(view(LU, a)?)
        }
        let [a] = exactly(LU, inputs)?;
        let lu = on_home_stream(LU, [home, a.device()], || {
            // SAFETY: the two streams are ordered around this closure.
            let a = unsafe { a.lent_to(home) };
            match a.dtype() {
                Dtype::F32 => factor(&a).map(EitherLu::Single),
                Dtype::F64 => factor(&a).map(EitherLu::Double),
                other => Err(Error::unsupported(LU, other)),
            }
        })?;
        Ok(Self { home: home.clone(), shape: shape_of(a), lu })
    }

    /// See [`Lu::report`].
    pub fn report(&self) -> &ConditionReport {
        match &self.lu {
            EitherLu::Single(lu) => lu.report(),
            EitherLu::Double(lu) => lu.report(),
        }
    }

    /// See [`Lu::solve`]. It takes B.
    pub fn solve(&self) -> impl Operation<Report = ()> {
        on_factors!(self, None, |lu, call| write(LU, call, |b, x| lu.solve_into(b[0], x)))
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

fn deliver<T: Element>(result: View<'_, T>, call: (&[Input], &DynArray)) -> Result<()> {
    write(LU, call, |_, mut out| out.copy_from(result))
}

impl<R> Operation for OnFactors<'_, R> {
    type Report = R;

    fn shape(&self, inputs: &[Input]) -> Result<Shape> {
        let matrices = &self.factors.shape;
        match self.lacks {
            Some(axes) => Ok(matrices[..matrices.len() - axes].iter().copied().collect()),
            None => exactly(LU, inputs).and_then(|[b]| solution_shape(matrices, b.shape())),
        }
    }

    fn run(&self, inputs: &[Input], out: &DynArray) -> Result<R> {
        self.shape(inputs)?;
        let Factors { home, lu, .. } = self.factors;
        run_at_home(LU, home, (inputs, out), |inputs, out| (self.compute)(lu, (inputs, out)))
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
