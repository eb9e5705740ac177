//! Inverses, solutions and factors in one call.

use super::operation::{arrays, common_type, exactly};
use super::output::Output;
use super::{Dtype, DynArray, Input, Operation, Shape};
use crate::array::Untyped;
use crate::complex::with_conjugates;
use crate::linalg::solution_shape;
use crate::{
    ConditionReport, Element, Error, Field, NewtonReport, Result, TriangularSolve, View, ViewMut,
};

/// Evaluates `body` with a name for the [`Field`] of `dtype`.
macro_rules! with_field {
    ($operation:expr, $dtype:expr, $name:ident => $body:expr) => {
        with_field!($operation, $dtype, $name => $body,
            F32 = f32, F64 = f64, C64 = $crate::Complex<f32>, C128 = $crate::Complex<f64>)
    };
    ($operation:expr, $dtype:expr, $name:ident => $body:expr, $($variant:ident = $type:ty),*) => {
        match $dtype {
            $(Dtype::$variant => {
                type $name = $type;
                $body
            })*
            other => Err(Error::unsupported($operation, other)),
        }
    };
}

pub(super) use with_field;

/// Has `visit` look at a matrix whose lower triangle is that of the Hermitian `a`, which may be held in its upper one.
pub(super) fn with_lower_half<T: Field, R>(
    a: View<'_, T>,
    is_upper: bool,
    visit: impl FnOnce(View<'_, T>) -> Result<R>,
) -> Result<R> {
    if is_upper { with_conjugates(a.t(), visit) } else { visit(a) }
}

/// How the matrix of a system follows from the one that is given, as in BLAS.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Transposition {
    /// It is A.
    None,
    /// It is Aᵀ.
    Transpose,
    /// It is Aᴴ.
    Adjoint,
}

impl Transposition {
    /// The adjoint, or else none.
    pub fn adjoint_if(is_adjoint: bool) -> Self {
        if is_adjoint { Self::Adjoint } else { Self::None }
    }
}

/// Has `compute` write a result of `T` for `out`, from views of the inputs.
pub(super) fn write<T: Element, R>(
    operation: &str,
    call: (&[Input], &DynArray),
    compute: impl FnOnce(&[View<'_, T>], ViewMut<'_, T>) -> Result<R>,
) -> Result<R> {
    write_as(operation, call, compute)
}

/// The same for a result of another type than the inputs'.
pub(super) fn write_as<T: Element, U: Element, R>(
    operation: &str,
    (inputs, out): (&[Input], &DynArray),
    compute: impl FnOnce(&[View<'_, T>], ViewMut<'_, U>) -> Result<R>,
) -> Result<R> {
    let views = views(operation, arrays(inputs))?;
    Output::new(operation, inputs, out).write(U::DTYPE, |out: Untyped| {
        // SAFETY: `write` vouches for the output, which has this type.
        compute(&views, unsafe { out.typed::<U>().assume_exclusive() })
    })
}

pub(super) fn views<'a, T: Element>(
    operation: &str,
    arrays: impl IntoIterator<Item = &'a DynArray>,
) -> Result<Vec<View<'a, T>>> {
    arrays.into_iter().map(|array| view(operation, array)).collect()
}

fn view<'a, T: Element>(operation: &str, array: &'a DynArray) -> Result<View<'a, T>> {
    match array.dtype() {
        // SAFETY: it is live and has this type.
        dtype if dtype == T::DTYPE => Ok(unsafe { array.untyped().typed() }),
        other => Err(Error::unsupported(operation, format_args!("{} with {other}", T::DTYPE))),
    }
}

pub(super) fn shape_of(array: &DynArray) -> Shape {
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
        with_field!("inverse", a.dtype(), T => {
            write::<T, _>("inverse", (inputs, out), |a, x| crate::Inverse::new().run(a[0], x))
        })
    }
}

/// See [`crate::Cholesky::factor_into`]. It takes A.
#[derive(Clone, Copy, Debug)]
pub struct Cholesky {
    /// Whether it reads the upper triangle and writes Lᴴ.
    pub is_upper: bool,
}

impl Operation for Cholesky {
    type Report = ConditionReport;

    fn shape(&self, inputs: &[Input]) -> Result<Shape> {
        exactly("cholesky", inputs).map(|[a]| shape_of(a))
    }

    fn run(&self, inputs: &[Input], out: &DynArray) -> Result<ConditionReport> {
        let [a] = exactly("cholesky", inputs)?;
        with_field!("cholesky", a.dtype(), T => write::<T, _>("cholesky", (inputs, out), |a, l| {
            let (a, l) = if self.is_upper { (a[0].t(), l.t()) } else { (a[0], l) };
            crate::Cholesky::factor_into(a, l)
        }))
    }
}

/// The X of A·X = B, by what is known of A. It takes A and B.
#[derive(Clone, Copy, Debug)]
pub enum Solve {
    /// See [`crate::Solve`].
    General,
    /// See [`crate::Solve::condition`]: for a caller who will not read the report.
    Unreported,
    /// See [`crate::Solve::positive_definite`].
    PositiveDefinite,
    /// See [`TriangularSolve`].
    Triangular {
        /// Whether it is the lower half of A that counts.
        is_lower: bool,
        /// Whether its diagonal counts as ones.
        is_unit: bool,
        /// Whether the system is that of its transpose, or its adjoint.
        transposition: Transposition,
    },
}

impl Operation for Solve {
    type Report = ConditionReport;

    fn shape(&self, inputs: &[Input]) -> Result<Shape> {
        exactly("solve", inputs).and_then(|[a, b]| solution_shape(a.shape(), b.shape()))
    }

    fn run(&self, inputs: &[Input], out: &DynArray) -> Result<ConditionReport> {
        let [a, _] = exactly("solve", inputs)?;
        with_field!("solve", a.dtype(), T => write::<T, _>("solve", (inputs, out), |ab, x| {
            let Self::Triangular { is_lower, is_unit, transposition } = *self else {
                let is_definite = matches!(self, Self::PositiveDefinite);
                let solve = crate::Solve::new().condition(!matches!(self, Self::Unreported));
                return solve.positive_definite(is_definite).run(ab[0], ab[1], x);
            };
            let is_transposed = transposition != Transposition::None;
            let half = match is_lower == is_transposed {
                true => TriangularSolve::upper(),
                false => TriangularSolve::lower(),
            };
            let half = half.unit_diagonal(is_unit).conjugate(transposition == Transposition::Adjoint);
            half.run(if is_transposed { ab[0].t() } else { ab[0] }, ab[1], x)
        }))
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
        with_field!("newton", common_type("newton", inputs, out.dtype())?, T => {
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
