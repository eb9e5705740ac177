//! QR, eigh, the SVD and least squares.

use super::factors::{Factors, Kept, either, on_factors};
use super::linalg::{with_float, write};
use super::operation::{common_type, exactly};
use super::{Dtype, DynArray, Input, Operation, Shape};
use crate::linalg::{image_shape, joined, least_squares_shape, rectangular, square};
use crate::{Array, ConditionReport, Device, Error, Qr, Result};

const QR: &str = "qr";

/// A [`Qr`] of either type.
pub type QrFactors = Factors<Qr<f32>, Qr<f64>>;

impl QrFactors {
    /// Factors the one input, into memory that belongs to the stream of `home`.
    pub fn new(home: &Device, inputs: &[Input]) -> Result<Self> {
        Self::factor((QR, home, inputs), Qr::new, Qr::new)
    }

    /// See [`Qr::report`].
    pub fn report(&self) -> &ConditionReport {
        either!(&self.either, qr => qr.report())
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

    /// See [`Qr::apply`] and [`Qr::apply_transposed`]. It takes B.
    pub fn apply(&self, is_transposed: bool) -> impl Operation<Report = ()> {
        let shaper = |a: &[usize], inputs: &[Input]| {
            exactly(QR, inputs).and_then(|[b]| image_shape(QR, a, b.shape(), a[a.len() - 2]))
        };
        on_factors!(self, shaper, |qr, call| write(QR, call, |b, x| match is_transposed {
            true => qr.apply_transposed_into(b[0], x),
            false => qr.apply_into(b[0], x),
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
        with_float!("eigh", a.dtype(), T => write::<T, _>("eigh", (inputs, out), |a, values| {
            let (a, eigh) = (if self.is_upper { a[0].t() } else { a[0] }, crate::Eigh::new());
            if !self.has_vectors {
                return Ok((eigh.run_values(a, values)?, Vec::new()));
            }
            let mut z = Array::unwritten(a.device(), "eigh", a.shape())?;
            Ok((eigh.run(a, values, z.view_mut())?, vec![Kept(z.into())]))
        }))
    }
}

/// See [`crate::Svd`]. It takes A, writes the values, and keeps U and Vᵀ.
#[derive(Clone, Copy, Debug)]
pub struct Svd {
    /// Whether U and Vᵀ are wanted.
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
        with_float!("svd", a.dtype(), T => write::<T, _>("svd", (inputs, out), |a, values| {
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
        with_float!("lstsq", common_type("lstsq", inputs, out.dtype())?, T => {
            write::<T, _>("lstsq", (inputs, out), |views, x| match *views {
                [a, b] => solver.run(a, b, x),
                _ => solver.run_pseudo_inverse(views[0], x),
            })
        })
    }
}
