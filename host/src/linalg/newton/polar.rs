//! Newton–Schulz steps toward the polar factor.

use ferrokern_kernels::index::Divisor;
use ferrokern_kernels::linalg::newton::{MOST_POLYNOMIALS, PolarParams, PolarSpec, Stopping};
use ferrokern_kernels::scalar::Dtype;

use super::NewtonReport;
use super::aligned::Aligned;
use super::judging::{DEFAULT_MOST_STEPS, Judge, stopping};
use crate::device::Grid;
use crate::error::require;
use crate::linalg::launch::mixed_batches;
use crate::linalg::shapes::{check_output, joined, rectangular};
use crate::storage::Storage;
use crate::{
    AnyFloat, Array, Binary, Float, Gemm, Gram, Operand, Reduce, Result, Strided, View, ViewMut,
};

const OPERATION: &str = "orthogonalize";

/// The series of (I − R)^−½ up to R², by which the residual R falls to its cube.
const TAYLOR: [f64; 3] = [1.0, 0.5, 0.375];

/// From this ratio of its sides on, the square products that join two steps cost less than two products with X.
const PAIRED_ASPECT: usize = 2;

/// The polar factor of each matrix, tall or wide: the U·Vᵀ of its SVD, and so the nearest matrix with orthonormal columns or rows.
///
/// Each member stops by itself, after about 1.1·log₂ κ steps and a few more. The residual is that of I − X·Xᵀ, or for a
/// tall X of I − Xᵀ·X. A member that lacks full rank either does not converge, or gets one of its many polar factors.
///
/// Up to 64 rows or columns, if the member fits on chip, all steps run in one launch. A larger one goes through [`Gram`]
/// and [`Gemm`], and the call then waits for the device every few steps.
///
/// ```
/// # let device = ferrokern::Device::simulator();
/// let x = device.upload::<f64>(&[0.0, 2.0, 0.0, 5.0, 0.0, 0.0], [2, 3])?;
/// let expected = device.upload(&[0.0, 1.0, 0.0, 1.0, 0.0, 0.0], [2, 3])?;
/// assert!(x.orthogonalize()?.sub(&expected)?.norm()? < 1e-15);
/// # Ok::<(), ferrokern::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Orthogonalize {
    tolerance: Option<f64>,
    max_steps: u32,
}

/// A fixed number of steps X ← a·X + (b·G + c·G²)·X with G = X·Xᵀ, from X over its Frobenius norm, as the Muon optimiser takes them.
///
/// [`run`](Self::run) measures nothing, and [`report`](Self::report) tells how near its result is. Sums of `f16` and `bf16` are taken in `f32`. A member of zeros stays so, and one
/// that is not finite becomes NaN, as does a large one whose norm overflows its type.
///
/// ```
/// # let device = ferrokern::Device::simulator();
/// let gradient = device.eye::<ferrokern::bf16>([4, 16])?;
/// let mut update = gradient.try_clone()?;
/// ferrokern::NewtonSchulz::new(5).run(gradient.view(), update.view_mut())?;
/// assert!((0.6..1.2).contains(&update.max()?.to_f32()));
/// # Ok::<(), ferrokern::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct NewtonSchulz<'a> {
    steps: u32,
    coefficients: &'a [[f64; 3]],
}

impl Default for Orthogonalize {
    fn default() -> Self {
        Self::new()
    }
}

impl Orthogonalize {
    /// At most 128 steps toward the rounding floor.
    pub fn new() -> Self {
        Self { tolerance: None, max_steps: DEFAULT_MOST_STEPS }
    }

    /// Counts a member as converged once its residual is no more than this, and below 1.
    pub fn tolerance(self, tolerance: f64) -> Self {
        Self { tolerance: Some(tolerance), ..self }
    }

    /// Stops each member after this many steps at the latest.
    pub fn max_steps(self, max_steps: u32) -> Self {
        Self { max_steps, ..self }
    }

    /// Queues the polar factors of `x` into `out`, which has the same shape.
    pub fn run<T: Float>(&self, x: View<'_, T>, out: ViewMut<'_, T>) -> Result<NewtonReport> {
        let (stopping, (x, mut out)) =
            (stopping(OPERATION, self.tolerance, self.max_steps, true)?, as_wide(x, out)?);
        let (device, len) = (x.device(), x.layout().matrices().0.len());
        if x.is_empty() {
            return NewtonReport::of_empty_matrices(device, len);
        }
        let report = NewtonReport::unwritten(device, len)?;
        if runs_on_chip(x, &mut out, &[TAYLOR], stopping, report.address())? {
            return Ok(report);
        }
        let mut large = Large::new(x)?;
        let judge = Judge::new((device, &report), None, &large.gram, stopping)?;
        for step in 0.. {
            large.form_gram()?;
            // SAFETY: the Gram matrices outlive the judge.
            if unsafe { judge.ends_at::<T>(step, step == 0) }? {
                break;
            }
            large.form_polynomial(TAYLOR)?;
            large.update(None)?;
        }
        out.copy_from(large.turns[0].view()?).map(|()| report)
    }
}

impl<'a> NewtonSchulz<'a> {
    /// Muon's a, b and c. Five steps bring singular values from a hundredth of the norm on to between 0.68 and 1.21.
    pub const MUON: [f64; 3] = [3.4445, -4.7750, 2.0315];

    /// This many steps, with [`MUON`](Self::MUON)'s coefficients.
    pub fn new(steps: u32) -> Self {
        Self { steps, coefficients: &[Self::MUON] }
    }

    /// Sets the a, b and c of the first steps. Any further steps repeat the last.
    pub fn coefficients(self, coefficients: &'a [[f64; 3]]) -> Self {
        Self { coefficients, ..self }
    }

    /// Queues the steps from `x` into `out`, which has the same shape.
    pub fn run<T: AnyFloat>(&self, x: View<'_, T>, out: ViewMut<'_, T>) -> Result<()> {
        let (Self { steps, coefficients }, (x, mut out)) = (*self, as_wide(x, out)?);
        require!(!coefficients.is_empty(), OPERATION, "there are no coefficients");
        let are_finite = coefficients.as_flattened().iter().all(|value| value.is_finite());
        require!(are_finite, OPERATION, "a coefficient is not finite");
        let stopping = stopping(OPERATION, None, steps, false)?;
        if x.is_empty() || runs_on_chip(x, &mut out, coefficients, stopping, 0)? {
            return Ok(());
        }
        x.device().compiling_together(|| {
            let (mut large, (_, [m, n], _)) = (Large::new(x)?, x.layout().matrices());
            let (steps, together) = (steps as usize, if n >= PAIRED_ASPECT * m { 2 } else { 1 });
            for step in (0..steps).step_by(together) {
                let end = steps.min(step + together);
                large.form_gram()?;
                large.form_polynomial(of_step(coefficients, step))?;
                if step + 1 < end {
                    large.add_step(of_step(coefficients, step + 1))?;
                }
                large.update((end == steps).then(|| out.view_mut()))?;
            }
            if steps == 0 { out.copy_from(large.turns[0].view()?) } else { Ok(()) }
        })
    }

    /// Queues a report on the `result` of these steps, which costs one more Gram product. Its residual is that of
    /// [`Orthogonalize`]. A member counts as converged if that is within the `tolerance`, or with none, near the rounding floor of
    /// `f32` or `f64`. Muon's coefficients do not aim that near, so the tolerance may be above 1.
    pub fn report<T: AnyFloat>(
        &self,
        result: View<'_, T>,
        tolerance: Option<f64>,
    ) -> Result<NewtonReport> {
        let (_, [m, n]) = rectangular(OPERATION, result.shape())?;
        let stopping = stopping(OPERATION, tolerance, self.steps, false)?;
        let wide = if m > n { result.t() } else { result };
        let report = match T::DTYPE {
            Dtype::F64 => judge(&wide.cast::<f64>()?, stopping),
            _ => judge(&wide.cast::<f32>()?, stopping),
        };
        report.map(|report| report.accepting(tolerance))
    }
}

/// The report on a wide `x` after its last step.
fn judge<T: Float>(x: &Array<T>, stopping: Stopping) -> Result<NewtonReport> {
    let (device, (batch, [m, _], _)) = (x.device(), x.layout().matrices());
    if x.is_empty() {
        return NewtonReport::of_empty_matrices(device, batch.len());
    }
    let (report, mut gram) = (
        NewtonReport::unwritten(device, batch.len())?,
        Aligned::new(device, batch.shape(), [m, m])?,
    );
    Gram::new().run(x.view(), gram.view_mut()?)?;
    // SAFETY: the Gram matrices outlive the judge.
    unsafe {
        Judge::new((device, &report), None, &gram, stopping)?.ends_at::<T>(stopping.steps, true)
    }?;
    Ok(report)
}

fn of_step(coefficients: &[[f64; 3]], step: usize) -> [f64; 3] {
    coefficients[step.min(coefficients.len() - 1)]
}

/// Checks both, and transposes them if they are tall.
fn as_wide<'a, 'b, T: AnyFloat>(
    x: View<'a, T>,
    out: ViewMut<'b, T>,
) -> Result<(View<'a, T>, ViewMut<'b, T>)> {
    let (_, [m, n]) = rectangular(OPERATION, x.shape())?;
    check_output(OPERATION, "X", x, &out, x.shape())?;
    Ok(if m > n { (x.t(), out.t()) } else { (x, out) })
}

/// Queues the whole iteration as one launch if the members fit on chip, and tells whether they do.
fn runs_on_chip<T: AnyFloat>(
    x: View<'_, T>,
    out: &mut ViewMut<'_, T>,
    coefficients: &[[f64; 3]],
    stopping: Stopping,
    reports: u64,
) -> Result<bool> {
    let (card, matrices) = (x.device().card(), mixed_batches([x.untyped(), out.untyped()]));
    let padded = |spec: &PolarSpec| (matrices.columns[0] as u32).next_multiple_of(spec.tile[1]);
    let shared_bytes = |spec: &PolarSpec| spec.team.shared_bytes(spec.bytes(padded(spec)));
    let size = |spec: &PolarSpec| {
        let holds = spec.dtype == T::DTYPE
            && matrices.rows <= spec.tile[0].into()
            && matrices.columns[0] < 1 << 14;
        (holds && shared_bytes(spec) <= card.shared_bytes).then_some(spec.tile[0])
    };
    let Some(variant) =
        card.find_least::<PolarParams, _>(size).filter(|_| coefficients.len() <= MOST_POLYNOMIALS)
    else {
        return Ok(false);
    };
    let params = PolarParams {
        matrices,
        columns: Divisor::new(padded(&variant.spec)),
        by_columns: matrices.strides.map(|of| of.row.abs() < of.column.abs()),
        stopping,
        reports,
        coefficients: std::array::from_fn(|step| of_step(coefficients, step)),
    };
    let grid =
        Grid::full(variant, variant.spec.team.blocks(matrices.len), shared_bytes(&variant.spec));
    // SAFETY: both are live batches of one shape, the output is borrowed exclusively, and an iteration that stops
    // early comes with a record for each member.
    unsafe { x.device().launch(variant, grid, &params) }.map(|()| true)
}

/// The iteration in global memory.
struct Large<T: AnyFloat> {
    /// X, and room for the next.
    turns: [Aligned<T>; 2],
    /// G, or the residual that stands in its place.
    gram: Aligned<T>,
    polynomial: Aligned<T>,
    /// Room for a third square, which only steps in pairs need.
    spare: Option<Aligned<T>>,
}

impl<T: AnyFloat> Large<T> {
    fn new(x: View<'_, T>) -> Result<Self> {
        let (batch, [m, _], _) = x.layout().matrices();
        let (mut start, square) =
            (Aligned::like(x)?, || Aligned::new(x.device(), batch.shape(), [m, m]));
        Binary::Div.run(x, &divisors(x)?, start.view_mut()?)?;
        let turns = [start, Aligned::like(x)?];
        Ok(Self { turns, gram: square()?, polynomial: square()?, spare: None })
    }

    fn form_gram(&mut self) -> Result<()> {
        Gram::new().run(self.turns[0].view()?, self.gram.view_mut()?)
    }

    fn form_polynomial(&mut self, coefficients: [f64; 3]) -> Result<()> {
        evaluate(coefficients, self.gram.view()?, self.polynomial.view_mut()?)
    }

    /// Multiplies the polynomial P by that of the next step, whose Gram matrix is P·G·P.
    ///
    /// The rounding of G grows with the square of P, so a third step would lose digits. So would taking one triangle of the
    /// last product, whose factors commute only before they are rounded.
    fn add_step(&mut self, coefficients: [f64; 3]) -> Result<()> {
        let first = self.polynomial.view()?;
        let spare = match &mut self.spare {
            Some(spare) => spare,
            none => none.insert(Aligned::like(first)?),
        };
        Gram::new().run_symmetric([first, self.gram.view()?], None, spare.view_mut()?)?;
        Gram::new().run_symmetric([spare.view()?, first], None, self.gram.view_mut()?)?;
        evaluate(coefficients, self.gram.view()?, spare.view_mut()?)?;
        Gemm::new().run(spare.view()?, first, self.gram.view_mut()?)?;
        std::mem::swap(&mut self.gram, &mut self.polynomial);
        Ok(())
    }

    /// X ← P·X, perhaps into `out`.
    fn update(&mut self, out: Option<ViewMut<'_, T>>) -> Result<()> {
        let [x, next] = &mut self.turns;
        let multiply =
            |target: ViewMut<'_, T>| Gemm::new().run(self.polynomial.view()?, x.view()?, target);
        match out {
            Some(out) => multiply(out),
            None => multiply(next.view_mut()?).map(|()| self.turns.reverse()),
        }
    }
}

/// P = a·I + b·G + c·G².
fn evaluate<T: AnyFloat>([a, b, c]: [f64; 3], gram: View<'_, T>, p: ViewMut<'_, T>) -> Result<()> {
    Gram::new().alpha(c).run_symmetric([gram, gram], Some((gram, [b, a])), p)
}

/// The Frobenius norm of each matrix.
pub fn norms<T: AnyFloat>(matrices: View<'_, T>) -> Result<Array<T>> {
    let last = matrices.shape().len() - 1;
    Reduce::norm().axis(last - 1).compute(Reduce::norm().axis(last).compute(matrices)?.view())
}

/// The same as matrices of one element, to divide by: not zero, and NaN if one overflows.
pub fn divisors<T: AnyFloat>(matrices: View<'_, T>) -> Result<Array<T>> {
    let (norms, mut least) = (norms(matrices)?, T::default());
    bytemuck::bytes_of_mut(&mut least)[0] = 1;
    let zero_or_nan = norms.sub(&norms)?;
    let divisors = Binary::Max.compute(norms.add(&zero_or_nan)?.view(), Operand::Scalar(least))?;
    divisors.reshape(joined(norms.shape(), [1, 1]))
}

impl<T: Float, S: Storage> Strided<T, S> {
    /// The polar factor of each matrix, in a new array: the short form of [`Orthogonalize`]. It waits for the device,
    /// and fails unless every member converges.
    pub fn orthogonalize(&self) -> Result<Array<T>> {
        Array::written_by(self.device(), OPERATION, self.shape(), |out| {
            Orthogonalize::new().run(self.view(), out)?.require_converged(OPERATION)
        })
    }
}
