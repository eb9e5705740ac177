//! QR, eigh, the SVD and least squares.

use super::factors::{Factors, InField, Kept, factor, in_any_field, in_field, on_factors};
use super::linalg::{Transposition, views, with_field, with_lower_half, write, write_as};
use super::operation::{common_type, exactly};
use super::{Dtype, DynArray, Input, Operation, Shape};
use crate::complex::{conjugate, with_conjugates};
use crate::linalg::{image_shape, joined, least_squares_shape, rectangular, square};
use crate::{Array, Complex, ConditionReport, Device, Error, Qr, Result};

const QR: &str = "qr";

/// A [`Qr`] of any type.
pub type QrFactors = in_any_field!(Qr);

impl QrFactors {
    /// Factors the one input, into memory that belongs to the stream of `home`.
    pub fn new(home: &Device, inputs: &[Input]) -> Result<Self> {
        factor!(QR, home, inputs, a => Qr::new(a))
    }

    /// See [`Qr::report`].
    pub fn report(&self) -> &ConditionReport {
        in_field!(&self.own, qr => qr.report())
    }

    /// See [`Qr::q_into`]. A new result is square if it `is_complete`.
    pub fn q(&self, is_complete: bool) -> impl Operation<Report = ()> {
        let shaper = move |a: &[usize], _: &[Input]| {
            rectangular(QR, a)
                .map(|(batch, [m, n])| joined(batch, [m, if is_complete { m } else { m.min(n) }]))
        };
        on_factors!(self, shaper, |qr, call| write(QR, call, |_, q| qr.q_into(q)))
    }

    /// See [`Qr::r_into`]. A new result has A's shape if it `is_complete`.
    pub fn r(&self, is_complete: bool) -> impl Operation<Report = ()> {
        let shaper = move |a: &[usize], _: &[Input]| {
            rectangular(QR, a)
                .map(|(batch, [m, n])| joined(batch, [if is_complete { m } else { m.min(n) }, n]))
        };
        on_factors!(self, shaper, |qr, call| write(QR, call, |_, r| qr.r_into(r)))
    }

    /// See [`Qr::apply`] and [`Qr::apply_adjoint`]. It takes B.
    pub fn apply(&self, transposition: Transposition) -> impl Operation<Report = ()> {
        let shaper = |a: &[usize], inputs: &[Input]| {
            exactly(QR, inputs).and_then(|[b]| image_shape(QR, a, b.shape(), a[a.len() - 2]))
        };
        on_factors!(self, shaper, |qr, call| write(QR, call, |b, mut x| match transposition {
            Transposition::None => qr.apply_into(b[0], x),
            Transposition::Adjoint => qr.apply_adjoint_into(b[0], x),
            Transposition::Transpose => {
                with_conjugates(b[0], |b| qr.apply_adjoint_into(b, x.view_mut()))?;
                conjugate(x)
            }
        }))
    }
}

/// The report of a decomposition, with the vectors that it found beside its values.
pub type Decomposed = (ConditionReport, Vec<Kept>);

/// See [`crate::Eigh`]. It takes A, writes the values, and keeps Z.
#[derive(Clone, Copy, Debug)]
pub struct Eigh {
    /// Whether it reads the upper triangle.
    pub is_upper: bool,
    /// Whether Z is wanted.
    pub has_vectors: bool,
}

impl Operation for Eigh {
    type Report = Decomposed;

    fn shape(&self, inputs: &[Input]) -> Result<Shape> {
        let [a] = exactly("eigh", inputs)?;
        square("eigh", a.shape()).map(|(batch, n)| joined(batch, [n]))
    }

    fn run(&self, inputs: &[Input], out: &DynArray) -> Result<Decomposed> {
        let [a] = exactly("eigh", inputs)?;
        with_field!("eigh", a.dtype(), T => write_as::<T, _, _>("eigh", (inputs, out), |a, values| {
            let eigh = crate::Eigh::new();
            with_lower_half(a[0], self.is_upper, |a| {
                if !self.has_vectors {
                    return Ok((eigh.run_values(a, values)?, Vec::new()));
                }
                let mut z = Array::unwritten(a.device(), "eigh", a.shape())?;
                Ok((eigh.run(a, values, z.view_mut())?, vec![Kept(z.into())]))
            })
        }))
    }
}

/// See [`crate::Svd`]. It takes A, writes the values, and keeps U and Vᴴ.
#[derive(Clone, Copy, Debug)]
pub struct Svd {
    /// Whether U and Vᴴ are wanted.
    pub has_vectors: bool,
    /// Whether they are square.
    pub is_complete: bool,
}

impl Operation for Svd {
    type Report = Decomposed;

    fn shape(&self, inputs: &[Input]) -> Result<Shape> {
        let [a] = exactly("svd", inputs)?;
        rectangular("svd", a.shape()).map(|(batch, [m, n])| joined(batch, [m.min(n)]))
    }

    fn run(&self, inputs: &[Input], out: &DynArray) -> Result<Decomposed> {
        let [a] = exactly("svd", inputs)?;
        let (batch, [m, n]) = rectangular("svd", a.shape())?;
        let [of_u, of_v] = if self.is_complete { [m, n] } else { [m.min(n); 2] };
        with_field!("svd", a.dtype(), T => write_as::<T, _, _>("svd", (inputs, out), |a, values| {
            let (a, svd) = (a[0], crate::Svd::new());
            if !self.has_vectors {
                return Ok((svd.run_values(a, values)?, Vec::new()));
            }
            let new = |shape| Array::unwritten(a.device(), "svd", &joined(batch, shape));
            let (mut u, mut vt) = (new([m, of_u])?, new([of_v, n])?);
            let report = svd.run(a, u.view_mut(), values, vt.view_mut())?;
            Ok((report, vec![Kept(u.into()), Kept(vt.into())]))
        }))
    }
}

/// See [`crate::LeastSquares`]. It takes A and B, or for the pseudo-inverse only A.
#[derive(Clone, Copy, Debug)]
pub struct LeastSquares {
    /// See [`crate::LeastSquares::cutoff`].
    pub cutoff: Option<f64>,
}

impl Operation for LeastSquares {
    type Report = ConditionReport;

    fn shape(&self, inputs: &[Input]) -> Result<Shape> {
        match inputs {
            [Input::Array(a)] => {
                rectangular("pinv", a.shape()).map(|(batch, [m, n])| joined(batch, [n, m]))
            }
            _ => exactly("lstsq", inputs)
                .and_then(|[a, b]| least_squares_shape(a.shape(), b.shape())),
        }
    }

    fn run(&self, inputs: &[Input], out: &DynArray) -> Result<ConditionReport> {
        self.shape(inputs)?;
        let solver =
            self.cutoff.into_iter().fold(crate::LeastSquares::new(), crate::LeastSquares::cutoff);
        with_field!("lstsq", common_type("lstsq", inputs, out.dtype())?, T => {
            write::<T, _>("lstsq", (inputs, out), |views, x| match *views {
                [a, b] => solver.run(a, b, x),
                _ => solver.run_pseudo_inverse(views[0], x),
            })
        })
    }
}
