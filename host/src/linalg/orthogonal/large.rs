//! The eigenproblem and the SVD of large matrices: a reduction to a band, [divide and conquer](super::conquer) for that, and
//! the reflectors by panels.

use ferrokern_kernels::linalg::orthogonal::{Divide, DivideBidiagonal};

use super::blocked::Panels;
use super::conquer::Torn;
use super::plan::launch;
use super::{as_column, report_flaws};
use crate::linalg::launch::batches;
use crate::linalg::shapes::{joined, rectangular};
use crate::linalg::triangular::{clear, part};
use crate::{Array, Binary, ConditionReport, Field, Float, Qr, Result, View, ViewMut};

/// Decomposes a batch that is not empty into outputs that have been checked.
pub fn eigh<T: Field>(
    a: View<'_, T>,
    (values, vectors): (ViewMut<'_, T::Real>, Option<ViewMut<'_, T>>),
    report: &mut ConditionReport,
) -> Result<()> {
    const OPERATION: &str = "eigh";
    let (device, (batch, [n, _])) = (a.device(), rectangular(OPERATION, a.shape())?);
    let (q, torn) = (
        Reflectors::unwritten(OPERATION, a, [n - 1; 2])?,
        Torn::<T::Real>::unwritten(device, OPERATION, batch, n)?,
    );
    let job = Divide { matrices: batches([a, q.packed(), q.taus.view()]), leaves: torn.params() };
    // SAFETY: A is live, and the results have just been made for its shape.
    unsafe { launch::<T, _>(device, OPERATION, job) }?;

    let (spectra, bases) = torn.conquer()?;
    deliver_values(spectra.view(), values, report)?;
    vectors.map_or(Ok(()), |z| q.multiply(report, part(bases.view(), &(0..n), &(0..n))?, z))
}

/// The same for matrices that are no wider than they are tall. The `vectors` are U and V.
pub fn svd<T: Field>(
    a: View<'_, T>,
    (values, vectors): (ViewMut<'_, T::Real>, Option<[ViewMut<'_, T>; 2]>),
    report: &mut ConditionReport,
) -> Result<()> {
    const OPERATION: &str = "svd";
    let (device, (batch, [m, n])) = (a.device(), rectangular(OPERATION, a.shape())?);
    let (left, right) = (
        Reflectors::unwritten(OPERATION, a, [m, n])?,
        Reflectors::unwritten(OPERATION, a, [n - 1; 2])?,
    );
    let torn = Torn::<T::Real>::unwritten(device, OPERATION, batch, 2 * n)?;
    let matrices = batches([a, left.packed(), left.taus.view(), right.packed(), right.taus.view()]);
    // SAFETY: A is live, and the results have just been made for its shape.
    unsafe {
        launch::<T, _>(device, OPERATION, DivideBidiagonal { matrices, leaves: torn.params() })
    }?;

    let ((spectra, bases), rows) = (torn.conquer()?, batch.len());
    // Rounding may leave the least of the upper half below zero.
    let descending =
        spectra.view().slice(rows, n..)?.step_by(rows, -1)?.maximum(T::Real::default())?;
    deliver_values(descending.view(), values, report)?;

    let Some([u, v]) = vectors else { return Ok(()) };
    let both = part(bases.view(), &(0..2 * n), &(n..2 * n))?.step_by(rows + 1, -1)?;
    let [of_v, of_u] = separate(both.step_by(rows, 2)?, both.slice(rows, 1..)?.step_by(rows, 2)?)?;
    right.multiply(report, of_v.view(), v)?;
    let mut padded = device.eye::<T::Real>(u.shape())?;
    padded.view_mut().slice(rows, ..n)?.slice(rows + 1, ..n)?.copy_from(&of_u)?;
    left.multiply(report, padded.view(), u)
}

/// The singular vectors of a bidiagonal matrix, from the two parts of the eigenvectors of Golub and Kahan's matrix.
///
/// The vectors of σ and of −σ mix by about ε·‖A‖/σ, so the parts are not orthogonal by themselves. QR mends each column by
/// the ones of greater σ, which changes U·Σ·Vᵀ by no more than ε·‖A‖, and replaces those that are mere rounding.
fn separate<T: Float>(v: View<'_, T>, u: View<'_, T>) -> Result<[Array<T>; 2]> {
    let (of_v, of_u) = (Qr::new(v)?, Qr::new(u)?);
    // QR may turn either part round. Rounded to a grid and then moved off it, no product is zero.
    let (batch, [n, _], _) = v.layout().matrices();
    let products = of_v.packed().diagonal()?.mul(of_u.packed().diagonal()?)?;
    let products = products.reshape(joined(batch.shape(), [1, n]))?.cast::<f64>()?;
    let products = products.add(2.0)?.sub(2.0)?.add(f64::EPSILON / 4.0)?;
    let mut v = of_v.q()?;
    Binary::Mul.run_in_place(v.view_mut(), &products.div(&products.abs()?)?.cast::<T>()?)?;
    Ok([v, of_u.q()?])
}

/// Copies the `spectra`, which are columns, and writes the `report` from them.
fn deliver_values<T: Field>(
    spectra: View<'_, T>,
    mut values: ViewMut<'_, T>,
    report: &mut ConditionReport,
) -> Result<()> {
    let rank = values.shape().len();
    values.view_mut().insert_axis(rank)?.copy_from(spectra)?;
    report_flaws(as_column(values.view())?, report)
}

/// Those of one side of a reduction.
struct Reflectors<T: Field> {
    transposed: Array<T>,
    taus: Array<T>,
}

impl<T: Field> Reflectors<T> {
    fn unwritten(operation: &str, a: View<'_, T>, [rows, count]: [usize; 2]) -> Result<Self> {
        let (batch, _) = rectangular(operation, a.shape())?;
        let new = |shape| Array::unwritten(a.device(), operation, &joined(batch, shape));
        Ok(Self { transposed: new([count, rows])?, taus: new([count, 1])? })
    }

    fn packed(&self) -> View<'_, T> {
        self.transposed.view().t()
    }

    /// Sets `x` to their product with a real `b`. If they are shorter than its columns, they act on the last rows.
    fn multiply(
        &self,
        report: &ConditionReport,
        b: View<'_, T::Real>,
        mut x: ViewMut<'_, T>,
    ) -> Result<()> {
        let (batch, rows) = (&b.shape()[..b.shape().len() - 2], b.shape().len() - 2);
        let first = b.shape()[rows] - self.packed().shape()[rows];
        x.view_mut().slice(rows, ..first)?.cast_from(b.slice(rows, ..first)?)?;
        let panels = Panels { packed: self.packed(), taus: self.taus.view().select(rows + 1, 0)? };
        panels.multiply(
            report,
            Some(b.slice(rows, first..)?),
            x.view_mut().slice(rows, first..)?,
            false,
        )?;
        clear(x, (report, batch), false)
    }
}
