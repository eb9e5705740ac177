//! QR factors as a value.

use ferrokern_kernels::linalg::orthogonal::{self, ApplyQ};

use super::as_column;
use super::blocked::{Panels, is_blocked};
use super::plan::{launch, launch_perhaps_tiny};
use crate::array::layout::Shape;
use crate::linalg::launch::batches;
use crate::linalg::shapes::{as_matrices, check_output, image_shape, joined, rectangular};
use crate::linalg::status::Method;
use crate::linalg::triangular::clear;
use crate::storage::Storage;
use crate::{Array, ConditionReport, Field, Result, Strided, View, ViewMut};

const OPERATION: &str = "qr";

/// A = Q·R by Householder's reflectors, for an m × n matrix or a batch of them. Q is unitary at any rank, R is upper
/// triangular, and the signs are LAPACK's.
///
/// No method but the [`report`](Self::report)'s waits for the device. The results of a member that is not finite are NaN.
///
/// ```
/// # let device = ferrokern::Device::simulator();
/// let qr = device.upload::<f64>(&[0.0, 1.0, 2.0, 3.0, 0.0, 0.0], [3, 2])?.qr()?;
/// assert!(qr.report().failures()?.is_empty());
/// assert_eq!(qr.r()?.to_vec()?, [-2.0, -3.0, 0.0, -1.0]);
/// assert_eq!(qr.q()?.to_vec()?, [0.0, -1.0, -1.0, 0.0, 0.0, 0.0]);
/// # Ok::<(), ferrokern::Error>(())
/// ```
#[derive(Debug)]
pub struct Qr<T: Field> {
    /// Transposed, so that each reflector is contiguous.
    packed: Array<T>,
    taus: Array<T>,
    report: ConditionReport,
}

impl<T: Field> Qr<T> {
    /// Queues the factorisation of each matrix of `a`.
    pub fn new(a: View<'_, T>) -> Result<Self> {
        let (device, (batch, [m, n])) = (a.device(), rectangular(OPERATION, a.shape())?);
        let mut qr = Self {
            packed: Array::unwritten(device, OPERATION, a.t().shape())?,
            taus: Array::unwritten(device, OPERATION, &joined(batch, [m.min(n)]))?,
            report: ConditionReport::unwritten::<T>(
                Method::Orthogonal,
                device,
                OPERATION,
                batch,
                m.min(n),
            )?,
        };
        if a.is_empty() {
            return Ok(qr);
        }
        if is_blocked(a) {
            let panels = Panels { packed: qr.packed.view().t(), taus: qr.taus.view() };
            // SAFETY: the results have just been made for A's shape.
            device.compiling_together(|| unsafe { panels.factor(a, &mut qr.report) })?;
        } else {
            let matrices = batches([a, qr.packed(), as_column(qr.taus())?]);
            let job = orthogonal::Qr { matrices, statuses: qr.report.address() };
            // SAFETY: A is live, and the results have just been made for its shape.
            unsafe { launch_perhaps_tiny::<T, _>((device, OPERATION), job, m.max(n), |_| true) }?;
        }
        Ok(qr)
    }

    /// R on and above the diagonal, and the reflectors below it, as LAPACK's `geqrf` gives them. It has A's shape.
    pub fn packed(&self) -> View<'_, T> {
        self.packed.view().t()
    }

    /// The τ of each reflector I − τ·v·vᴴ. A member has min(m, n).
    pub fn taus(&self) -> View<'_, T> {
        self.taus.view()
    }

    /// Whether each member, and its R, is finite.
    pub fn report(&self) -> &ConditionReport {
        &self.report
    }

    /// The first min(m, n) rows of R, in a new array.
    pub fn r(&self) -> Result<Array<T>> {
        let (batch, [m, n]) = self.extents();
        Array::written_by(self.packed.device(), OPERATION, &joined(batch, [m.min(n), n]), |r| {
            self.r_into(r)
        })
    }

    /// Queues R into `r`, whose matrices have min(m, n) rows, or all m.
    pub fn r_into(&self, mut r: ViewMut<'_, T>) -> Result<()> {
        let (batch, [m, n]) = self.extents();
        let rows = if r.shape() == self.packed().shape() { m } else { m.min(n) };
        check_output(OPERATION, "R", self.packed(), &r, &joined(batch, [rows, n]))?;
        if r.is_empty() {
            return Ok(());
        }
        self.packed.device().compiling_together(|| {
            r.copy_from(self.packed().slice(batch.len(), ..rows)?)?;
            clear(r.view_mut().t(), (&self.report, batch), true)
        })
    }

    /// The first min(m, n) columns of Q, in a new array.
    pub fn q(&self) -> Result<Array<T>> {
        let (batch, [m, n]) = self.extents();
        Array::written_by(self.packed.device(), OPERATION, &joined(batch, [m, m.min(n)]), |q| {
            self.q_into(q)
        })
    }

    /// Queues as many of Q's first columns as `q` has, which may be all m.
    pub fn q_into(&self, q: ViewMut<'_, T>) -> Result<()> {
        let (batch, [m, _]) = self.extents();
        let columns = q.shape().last().map_or(m, |&columns| m.min(columns));
        check_output(OPERATION, "Q", self.packed(), &q, &joined(batch, [m, columns]))?;
        self.multiply(None, q, false)
    }

    /// Q·`b` for the whole m × m Q, in a new array. `b` is a vector, a matrix or a batch, as for [`Solve`](crate::Solve).
    pub fn apply<'a>(&self, b: impl Into<View<'a, T>>) -> Result<Array<T>> {
        let b = b.into();
        Array::written_by(b.device(), OPERATION, &self.product_shape(b)?, |x| self.apply_into(b, x))
    }

    /// Queues Q·`b` into `x`.
    pub fn apply_into(&self, b: View<'_, T>, x: ViewMut<'_, T>) -> Result<()> {
        self.multiply_checked(b, x, false)
    }

    /// Qᴴ·`b`, in a new array.
    pub fn apply_adjoint<'a>(&self, b: impl Into<View<'a, T>>) -> Result<Array<T>> {
        let b = b.into();
        Array::written_by(b.device(), OPERATION, &self.product_shape(b)?, |x| {
            self.apply_adjoint_into(b, x)
        })
    }

    /// Queues Qᴴ·`b` into `x`.
    pub fn apply_adjoint_into(&self, b: View<'_, T>, x: ViewMut<'_, T>) -> Result<()> {
        self.multiply_checked(b, x, true)
    }

    fn product_shape(&self, b: View<'_, T>) -> Result<Shape> {
        image_shape(OPERATION, self.packed().shape(), b.shape(), self.extents().1[0])
    }

    fn multiply_checked(&self, b: View<'_, T>, x: ViewMut<'_, T>, is_adjoint: bool) -> Result<()> {
        x.device().check_same(OPERATION, [b.device()])?;
        check_output(OPERATION, "the product", self.packed(), &x, &self.product_shape(b)?)?;
        let (b, x) = as_matrices(b, x)?;
        self.multiply(Some(b), x, is_adjoint)
    }

    /// With no `b` it takes the identity. Else that has the shape of `x`, which the factors' batch broadcasts to.
    fn multiply(
        &self,
        b: Option<View<'_, T>>,
        mut x: ViewMut<'_, T>,
        is_adjoint: bool,
    ) -> Result<()> {
        let ((systems, _), (_, [m, n])) = (rectangular(OPERATION, x.shape())?, self.extents());
        if x.is_empty() {
            return Ok(());
        }
        if is_blocked(self.packed()) {
            let panels = Panels { packed: self.packed(), taus: self.taus() };
            return self
                .packed
                .device()
                .compiling_together(|| panels.multiply(&self.report, b, x.view_mut(), is_adjoint));
        }
        let packed = self.packed().broadcast(joined(systems, [m, n]))?;
        let taus = as_column(self.taus())?.broadcast(joined(systems, [m.min(n), 1]))?;
        let matrices = batches([x.view(), b.unwrap_or(x.view()), packed, taus]);
        let job = ApplyQ { matrices, count: m.min(n) as u32, is_adjoint, is_identity: b.is_none() };
        // SAFETY: all are live and of one batch, the reflectors are dense, and X is borrowed exclusively.
        unsafe { launch::<T, _>(x.device(), OPERATION, job) }
    }

    fn extents(&self) -> (&[usize], [usize; 2]) {
        let (batch, transposed) = self.packed.shape().split_at(self.taus.shape().len() - 1);
        (batch, [transposed[1], transposed[0]])
    }
}

impl<T: Field, S: Storage> Strided<T, S> {
    /// The QR factors of each matrix: the short form of [`Qr::new`].
    pub fn qr(&self) -> Result<Qr<T>> {
        Qr::new(self.view())
    }
}
