//! Systems whose matrix is a Kronecker product or sum, from the decompositions of its factors.

mod elimination;
mod factors;
mod scaling;
mod spectrum;

use ferrokern_kernels::index::MAX_RANK;
use ferrokern_kernels::scalar::{Dtype, Scalar};

use self::elimination::Elimination;
use self::factors::eigenpairs;
use self::spectrum::Spectrum;

use super::shapes::{check_output, joined, square};
use super::status::{Method, least_normal};
use super::triangular::clear;
use crate::array::layout::{Shape, broadcast_together, checked_len};
use crate::error::require;
use crate::storage::Storage;
use crate::{
    Array, Binary, ConditionReport, Device, Error, Float, Kronmult, LogDeterminant, Reduce, Result,
    Strided, View, ViewMut,
};

const OPERATION: &str = "kronsolve";

/// Solves (K + σ·I)·y = x, where K is the Kronecker product or sum of some square factors. It holds their
/// decompositions, and serves any number of shifts σ and vectors x.
///
/// Factors and vectors have the shapes that [`Kronmult`] takes without indices, and their batches are broadcast together.
/// No method waits for the device.
///
/// ```
/// # let device = ferrokern::Device::simulator();
/// let a = device.upload::<f64>(&[1.0, 0.0, 0.0, 2.0], [2, 2])?;
/// let solver = ferrokern::Kronsolve::symmetric(&[a.view(), a.view()])?;
/// let x = device.upload(&[2.0, 6.0, 9.0, 20.0], [4])?;
/// assert!(solver.report(1.0)?.failures()?.is_empty());
/// assert_eq!(solver.solve(&x, 1.0)?.to_vec()?, [1.0, 2.0, 3.0, 4.0]);
/// # Ok::<(), ferrokern::Error>(())
/// ```
#[derive(Debug)]
pub struct Kronsolve<T: Float> {
    batch: Shape,
    /// The order of K.
    order: usize,
    /// Each factor's inverse, or its eigenvectors.
    bases: Vec<Array<T>>,
    form: Form<T>,
}

#[derive(Debug)]
enum Form<T: Float> {
    Eliminated(Box<Elimination<T>>),
    Spectrum(Box<Spectrum<T>>),
}

impl<T: Float> Kronsolve<T> {
    /// Queues the elimination of any `factors`, for their product. It takes no shift but zero.
    pub fn new(factors: &[View<'_, T>]) -> Result<Self> {
        let (batch, order) = extents(factors)?;
        factors[0].device().compiling_together(|| {
            let (elimination, bases) = Elimination::new(factors, &batch)?;
            Ok(Self { batch, order, bases, form: Form::Eliminated(elimination.into()) })
        })
    }

    /// Queues the eigendecomposition of symmetric `factors`, for their product. Both triangles are read, and a member
    /// with a factor that is [not symmetric](crate::Regularity::NotSymmetric) has no result.
    pub fn symmetric(factors: &[View<'_, T>]) -> Result<Self> {
        Self::diagonalize(factors, Binary::Mul)
    }

    /// The same for their Kronecker sum, Σᵢ I ⊗ … ⊗ Aᵢ ⊗ … ⊗ I.
    pub fn symmetric_sum(factors: &[View<'_, T>]) -> Result<Self> {
        Self::diagonalize(factors, Binary::Add)
    }

    /// The y for each vector of `x`, in a new array. That of a member with no result is NaN.
    pub fn solve<'a>(&self, x: impl Into<View<'a, T>>, shift: T) -> Result<Array<T>> {
        let x = x.into();
        Array::written_by(self.device(), OPERATION, &self.solution_shape(x.shape())?, |y| {
            self.solve_into(x, shift, y).map(drop)
        })
    }

    /// Queues the solution into `y`, and gives the [`report`](Self::report) for this `shift`.
    pub fn solve_into(
        &self,
        x: View<'_, T>,
        shift: T,
        y: ViewMut<'_, T>,
    ) -> Result<ConditionReport> {
        self.device().check_same(OPERATION, [x.device()])?;
        let shape = self.solution_shape(x.shape())?;
        check_output(OPERATION, "the solution", x, &y, &shape)?;
        self.device().compiling_together(|| self.queue_solution(x.broadcast(&shape)?, shift, y))
    }

    /// The same, for an `x` of the shape of `y`.
    fn queue_solution(
        &self,
        x: View<'_, T>,
        shift: T,
        mut y: ViewMut<'_, T>,
    ) -> Result<ConditionReport> {
        let report = self.report(shift)?;
        if y.is_empty() {
            return Ok(report);
        }
        let bases: Vec<_> = self.bases.iter().map(Array::view).collect();
        match &self.form {
            Form::Eliminated(_) => Kronmult::new().run(&bases, x, y.view_mut())?,
            Form::Spectrum(spectrum) => {
                let mut parts = x.kronmult(&Vec::from_iter(bases.iter().map(|basis| basis.t())))?;
                Binary::Div.run_in_place(parts.view_mut(), &spectrum.values.add(shift)?)?;
                Kronmult::new().run(&bases, parts.view(), y.view_mut())?;
            }
        }
        clear(y.insert_axis(x.shape().len() - 1)?, (&report, &self.batch), false)?;
        Ok(report)
    }

    /// The condition of each member of the factors' batch. For symmetric factors it is that in the 2-norm.
    pub fn report(&self, shift: T) -> Result<ConditionReport> {
        self.check(shift)?;
        let (device, orders) = (self.device(), self.bases.iter().map(order_of).sum());
        let method =
            if let Form::Spectrum(_) = self.form { Method::Spectrum } else { Method::Elimination };
        let mut report = ConditionReport::unwritten::<T>(
            method,
            device,
            OPERATION,
            &self.batch,
            self.order.min(orders),
        )?;
        let Some(mut statuses) = report.statuses_mut() else { return Ok(report) };
        match &self.form {
            Form::Eliminated(elimination) => statuses.copy_from(&elimination.statuses)?,
            Form::Spectrum(spectrum) => {
                let along = self.batch.len();
                let least =
                    Reduce::min().axis(along).compute(spectrum.values.add(shift)?.abs()?.view())?;
                let norm = spectrum.norms.add(&device.full(shift, [])?.abs()?.cast()?)?;
                let finite_or_nan = norm.add(&norm.mul(0.0)?)?.maximum(least_normal::<T>())?;
                Binary::Div.run(&least.cast()?, &finite_or_nan, statuses)?;
            }
        }
        Ok(report)
    }

    /// The determinant of each K + σ·I, in arrays of the batch's shape.
    pub fn log_determinant(&self, shift: T) -> Result<LogDeterminant<T>> {
        self.check(shift)?;
        let device = self.device();
        device.compiling_together(|| {
            let LogDeterminant { sign, logarithm } = match &self.form {
                _ if self.order == 0 => LogDeterminant {
                    sign: device.full(1.0, &self.batch)?,
                    logarithm: device.zeros(&self.batch)?,
                },
                Form::Eliminated(elimination) => elimination.log_determinant(self.order)?,
                Form::Spectrum(spectrum) => spectrum.log_determinant(shift)?,
            };
            Ok(LogDeterminant { sign: sign.cast()?, logarithm: logarithm.cast()? })
        })
    }

    /// The factors' batch, and then the order of K.
    pub(crate) fn shape(&self) -> Shape {
        joined(&self.batch, [self.order])
    }

    pub(crate) fn solution_shape(&self, x: &[usize]) -> Result<Shape> {
        let order = self.order;
        require!(
            x.last() == Some(&order),
            OPERATION,
            "the factors take vectors of length {order}, but x has shape {x:?}"
        );
        require!(x.len() < MAX_RANK, OPERATION, "x may have up to 7 axes, but has shape {x:?}");
        broadcast_together(OPERATION, &self.shape(), x)
    }

    fn diagonalize(factors: &[View<'_, T>], join: Binary) -> Result<Self> {
        let (batch, order) = extents(factors)?;
        factors[0].device().compiling_together(|| {
            let pairs = factors.iter().copied().map(eigenpairs);
            let (spectra, bases): (Vec<_>, Vec<_>) = pairs.collect::<Result<_>>()?;
            let form = Form::Spectrum(Spectrum::new(spectra, &batch, join)?.into());
            Ok(Self { batch, order, bases, form })
        })
    }

    fn check(&self, shift: T) -> Result<()> {
        let raw = shift.raw();
        let wide =
            if T::DTYPE == Dtype::F32 { f32::from_raw(raw).into() } else { f64::from_raw(raw) };
        require!(wide.is_finite(), OPERATION, "the shift is not finite in {}", T::DTYPE);
        let is_taken = shift == T::default() || matches!(self.form, Form::Spectrum(_));
        require!(is_taken, OPERATION, "a shift needs factors that were taken as symmetric");
        Ok(())
    }

    fn device(&self) -> &Device {
        self.bases[0].device()
    }
}

/// The batch that the `factors` broadcast to, and the product of their orders.
fn extents<T: Float>(factors: &[View<'_, T>]) -> Result<(Shape, usize)> {
    let first = factors.first().ok_or_else(|| Error::invalid(OPERATION, "there are no factors"))?;
    first.device().check_same(OPERATION, factors.iter().map(View::device))?;
    let (mut batch, mut orders) = (Shape::new(), Vec::new());
    for factor in factors {
        let (own, n) = square(OPERATION, factor.shape())?;
        batch = broadcast_together(OPERATION, &batch, own)?;
        orders.push(n);
    }
    let order =
        checked_len(orders).ok_or_else(|| Error::invalid(OPERATION, "the product is too large"))?;
    Ok((batch, order))
}

fn order_of<T: Float>(matrices: &Array<T>) -> usize {
    matrices.shape()[matrices.shape().len() - 1]
}

impl<T: Float, S: Storage> Strided<T, S> {
    /// The y of (A₁ ⊗ … ⊗ A_d)·y = `self`, in a new array: the short form of [`Kronsolve::new`]. It waits for the device,
    /// and is an [error](crate::ErrorKind::Singular) unless every member is regular.
    pub fn kronsolve(&self, factors: &[View<'_, T>]) -> Result<Array<T>> {
        let device = self.device();
        device.check_same(OPERATION, factors.iter().map(View::device))?;
        device.compiling_together(|| {
            let solver = Kronsolve::new(factors)?;
            Array::written_by(device, OPERATION, &solver.solution_shape(self.shape())?, |y| {
                solver.solve_into(self.view(), T::default(), y)?.require_regular(OPERATION)
            })
        })
    }
}
