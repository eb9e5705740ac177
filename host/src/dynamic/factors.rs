//! Factors that are kept, and the operations on them.

use super::linalg::{Transposition, shape_of, views, with_lower_half, write};
use super::operation::{arrays, exactly, on_home_stream, run_at_home};
use super::{Assign, Dtype, DynArray, Input, Operation, Shape};
use crate::complex::with_conjugates;
use crate::error::require;
use crate::linalg::solution_shape;
use crate::{Cholesky, Complex, ConditionReport, Device, Element, Error, Lu, Result, View};

const LU: &str = "lu";
const CHOLESKY: &str = "cholesky";

/// Factors whose type is known at run time. Their methods give operations, which can run on any stream of their device.
#[derive(Debug)]
pub struct Factors<Own> {
    name: &'static str,
    home: Device,
    shape: Shape,
    pub(super) own: Own,
}

/// A value for one of the four fields.
#[derive(Debug)]
pub enum InField<F32, F64, C64, C128> {
    F32(F32),
    F64(F64),
    C64(C64),
    C128(C128),
}

/// The [`Factors`] that hold a generic value of any field.
macro_rules! in_any_field {
    ($value:ident) => {
        Factors<InField<$value<f32>, $value<f64>, $value<Complex<f32>>, $value<Complex<f64>>>>
    };
}

/// An [`Lu`] of any type.
pub type LuFactors = in_any_field!(Lu);
/// A [`Cholesky`] of any type.
pub type CholeskyFactors = in_any_field!(Cholesky);

/// The inputs and the output of an operation, lent to the stream of its factors.
pub(super) type Call<'a> = (&'a [Input], &'a DynArray);

/// An operation on factors.
struct OnFactors<'a, Own, Shaper, Compute> {
    factors: &'a Factors<Own>,
    shaper: Shaper,
    compute: Compute,
}

/// Makes such factors of the one input, by a `body` that is generic over its type.
macro_rules! factor {
    ($name:expr, $home:expr, $inputs:expr, $a:ident => $body:expr) => {
        factor!($name, $home, $inputs, $a => $body, F32 F64 C64 C128)
    };
    ($name:expr, $home:expr, $inputs:expr, $a:ident => $body:expr, $($variant:ident)*) => {
        exactly::<1>($name, $inputs).and_then(|_| {
            Factors::of(($name, $home, $inputs), |dtype, lent| match dtype {
                $(Dtype::$variant => {
                    let $a = views($name, lent)?[0];
                    $body.map(InField::$variant)
                })*
                other => Err(Error::unsupported($name, other)),
            })
        })
    };
}

/// Evaluates a `body` that is generic over the type of an [`InField`].
macro_rules! in_field {
    ($any:expr, $own:ident => $body:expr) => {
        match $any {
            InField::F32($own) => $body,
            InField::F64($own) => $body,
            InField::C64($own) => $body,
            InField::C128($own) => $body,
        }
    };
}

/// Makes an operation from the shape of its result and a closure that is generic over the type.
macro_rules! on_factors {
    ($factors:expr, $shaper:expr, |$own:ident, $call:ident| $body:expr) => {
        $factors.operation($shaper, move |any, $call| in_field!(any, $own => $body))
    };
}

pub(super) use {factor, in_any_field, in_field, on_factors};

/// The shape of a result that is the matrices' without their last `axes`.
pub(super) fn without(axes: usize) -> impl Fn(&[usize], &[Input]) -> Result<Shape> {
    move |matrices, _| Ok(matrices[..matrices.len() - axes].iter().copied().collect())
}

fn solution(matrices: &[usize], inputs: &[Input]) -> Result<Shape> {
    exactly("solve", inputs).and_then(|[b]| solution_shape(matrices, b.shape()))
}

impl<Own> Factors<Own> {
    /// Has the inputs factored, into memory that belongs to the stream of `home`. The shape and the type are those of the first.
    pub(super) fn of(
        (name, home, inputs): (&'static str, &Device, &[Input]),
        factor: impl FnOnce(Dtype, &[DynArray]) -> Result<Own>,
    ) -> Result<Self> {
        let first =
            arrays(inputs).next().ok_or_else(|| Error::invalid(name, "there are no factors"))?;
        first.device().check_same(name, arrays(inputs).map(DynArray::device))?;
        let own = on_home_stream(name, [home, first.device()], || {
            // SAFETY: the two streams are ordered around this closure.
            let lent: Vec<_> = arrays(inputs).map(|array| unsafe { array.lent_to(home) }).collect();
            factor(first.dtype(), &lent)
        })?;
        Ok(Self { name, home: home.clone(), shape: shape_of(first), own })
    }

    /// An operation that runs on their stream. Its `shaper` takes their shape and its inputs.
    pub(super) fn operation<R>(
        &self,
        shaper: impl Fn(&[usize], &[Input]) -> Result<Shape>,
        compute: impl Fn(&Own, Call) -> Result<R>,
    ) -> impl Operation<Report = R> {
        OnFactors { factors: self, shaper, compute }
    }
}

impl LuFactors {
    /// Factors the one input, into memory that belongs to the stream of `home`.
    pub fn new(home: &Device, inputs: &[Input]) -> Result<Self> {
        factor!(LU, home, inputs, a => Lu::new(a))
    }

    /// See [`Lu::without_condition`].
    pub fn without_condition(home: &Device, inputs: &[Input]) -> Result<Self> {
        factor!(LU, home, inputs, a => Lu::without_condition(a))
    }

    /// See [`Lu::report`].
    pub fn report(&self) -> &ConditionReport {
        in_field!(&self.own, lu => lu.report())
    }

    /// See [`Lu::solve`]. It takes B.
    pub fn solve(&self, transposition: Transposition) -> impl Operation<Report = ()> {
        on_factors!(self, solution, |lu, call| write(LU, call, |b, x| match transposition {
            Transposition::None => lu.solve_into(b[0], x),
            Transposition::Transpose => lu.solve_transposed_into(b[0], x),
            Transposition::Adjoint => lu.solve_adjoint_into(b[0], x),
        }))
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
        factor!(CHOLESKY, home, inputs, a => with_lower_half(a, is_upper, Cholesky::new))
    }

    /// See [`Cholesky::report`].
    pub fn report(&self) -> &ConditionReport {
        in_field!(&self.own, own => own.report())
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

    /// L, or Lᴴ.
    pub fn triangle(&self, is_upper: bool) -> impl Operation<Report = ()> {
        on_factors!(self, without(0), |own, call| match is_upper {
            true => with_conjugates(own.factor().t(), |upper| deliver(upper, call)),
            false => deliver(own.factor(), call),
        })
    }
}

pub(super) fn deliver<T: Element>(result: View<'_, T>, call: Call) -> Result<()> {
    write("copy", call, |_, mut out| out.copy_from(result))
}

impl<Own, Shaper, Compute, R> Operation for OnFactors<'_, Own, Shaper, Compute>
where
    Shaper: Fn(&[usize], &[Input]) -> Result<Shape>,
    Compute: Fn(&Own, Call) -> Result<R>,
{
    type Report = R;

    fn shape(&self, inputs: &[Input]) -> Result<Shape> {
        (self.shaper)(&self.factors.shape, inputs)
    }

    fn run(&self, inputs: &[Input], out: &DynArray) -> Result<R> {
        self.shape(inputs)?;
        let Factors { name, home, own, .. } = self.factors;
        run_at_home(name, home, (inputs, out), |inputs, out| (self.compute)(own, (inputs, out)))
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
