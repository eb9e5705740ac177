//! Gram matrices, polar factors and inverse roots.

use super::linalg::{shape_of, with_field, write};
use super::operation::exactly;
use super::output::Output;
use super::{Dtype, DynArray, Input, Operation, Shape};
use crate::linalg::{check_tolerance, joined, rectangular};
use crate::{Error, InverseSqrt, NewtonReport, Orthogonalize, Result, bf16, f16};

/// Evaluates `body` with a name for the [`AnyFloat`](crate::AnyFloat) of `dtype`.
macro_rules! with_any_float {
    ($operation:expr, $dtype:expr, $name:ident => $body:expr) => {
        with_field!($operation, $dtype, $name => $body, F32 = f32, F64 = f64, F16 = f16, Bf16 = bf16)
    };
}

/// See [`crate::Gram`]. It holds α and β, and takes A.
#[derive(Clone, Copy, Debug)]
pub struct Gram(pub [f64; 2]);

impl Operation for Gram {
    type Report = ();

    fn shape(&self, inputs: &[Input]) -> Result<Shape> {
        let [a] = exactly("gram", inputs)?;
        rectangular("gram", a.shape()).map(|(batch, [m, _])| joined(batch, [m, m]))
    }

    fn run(&self, inputs: &[Input], out: &DynArray) -> Result<()> {
        let ([a], Self([alpha, beta])) = (exactly("gram", inputs)?, *self);
        let gram = crate::Gram::new().alpha(alpha).beta(beta);
        Output::new("gram", inputs, out).read_if(beta != 0.0).write(a.dtype(), |c| {
            // SAFETY: A is live and has this type, and `write` vouches for C.
            with_any_float!("gram", a.dtype(), T => unsafe {
                gram.run::<T>(a.untyped().typed(), c.typed().assume_exclusive())
            })
        })
    }
}

/// See [`crate::NewtonSchulz`]. It takes X.
#[derive(Clone, Debug)]
pub struct NewtonSchulz {
    /// How many steps.
    pub steps: u32,
    /// Those of the first steps, or else Muon's.
    pub coefficients: Option<Vec<[f64; 3]>>,
    /// Whether there is a report.
    pub reports: bool,
    /// The report's.
    pub tolerance: Option<f64>,
}

impl Operation for NewtonSchulz {
    type Report = Option<NewtonReport>;

    fn shape(&self, inputs: &[Input]) -> Result<Shape> {
        exactly("orthogonalize", inputs).map(|[x]| shape_of(x))
    }

    fn run(&self, inputs: &[Input], out: &DynArray) -> Result<Option<NewtonReport>> {
        let ([x], plain) =
            (exactly("orthogonalize", inputs)?, crate::NewtonSchulz::new(self.steps));
        let steps = self.coefficients.as_deref().map_or(plain, |given| plain.coefficients(given));
        // The report would refuse it only after the output has been written.
        check_tolerance("orthogonalize", self.tolerance)?;
        with_any_float!("orthogonalize", x.dtype(), T => {
            write::<T, _>("orthogonalize", (inputs, out), |x, mut out| {
                steps.run(x[0], out.view_mut())?;
                self.reports.then(|| steps.report(out.view(), self.tolerance)).transpose()
            })
        })
    }
}

/// See [`Orthogonalize`] and [`InverseSqrt`], whose options these are. It takes the matrices.
#[derive(Clone, Copy, Debug)]
#[expect(missing_docs)]
pub struct Iteration {
    pub is_root: bool,
    pub tolerance: Option<f64>,
    pub max_steps: Option<u32>,
}

impl Iteration {
    fn name(&self) -> &'static str {
        if self.is_root { "inverse_sqrt" } else { "orthogonalize" }
    }
}

impl Operation for Iteration {
    type Report = NewtonReport;

    fn shape(&self, inputs: &[Input]) -> Result<Shape> {
        exactly(self.name(), inputs).map(|[x]| shape_of(x))
    }

    fn run(&self, inputs: &[Input], out: &DynArray) -> Result<NewtonReport> {
        macro_rules! with_options {
            ($type:ident) => {{
                let own = self.tolerance.into_iter().fold($type::new(), $type::tolerance);
                self.max_steps.into_iter().fold(own, $type::max_steps)
            }};
        }
        let (name, [x]) = (self.name(), exactly(self.name(), inputs)?);
        with_field!(name, x.dtype(), T => write::<T, _>(name, (inputs, out), |x, out| match self.is_root {
            true => with_options!(InverseSqrt).run(x[0], out),
            false => with_options!(Orthogonalize).run(x[0], out),
        }), F32 = f32, F64 = f64)
    }
}
