//! The inverse square root, by the coupled Newton–Schulz iteration.

use ferrokern_kernels::linalg::newton::{ConfirmRootParams, Stopping};

use super::NewtonReport;
use super::aligned::Aligned;
use super::judging::{DEFAULT_MOST_STEPS, Judge, stopping};
use super::polar::{divisors, norms};
use crate::linalg::gram::mirror;
use crate::linalg::launch::launch_threads;
use crate::linalg::shapes::check_inverse;
use crate::storage::Storage;
use crate::{Array, Binary, Float, Gemm, Operand, Result, Strided, View, ViewMut};

const OPERATION: &str = "inverse_sqrt";

/// The symmetric Z with Z·A·Z = I, for each positive definite matrix A. Only A's lower triangle has any bearing.
///
/// From Y = A/‖A‖ and Z = I, a step is R = I − Z·Y, then Y ← Y + ½·Y·R and Z ← Z + ½·R·Z. That form is stable (Higham, 1997).
/// Each member stops by itself, after about 0.85·log₂ κ steps and a few more, and the call waits for the device every few.
///
/// The residual is that of I − Z·A·Z, for the Z that is returned, and is about ε·κ at best. A member that is not positive
/// definite, or whose condition κ nears 1/ε, does not converge.
///
/// ```
/// # let device = ferrokern::Device::simulator();
/// let z = device.upload::<f64>(&[4.0, 0.0, 0.0, 16.0], [2, 2])?.inverse_sqrt()?;
/// assert!(z.sub(&device.upload(&[0.5, 0.0, 0.0, 0.25], [2, 2])?)?.norm()? < 1e-15);
/// # Ok::<(), ferrokern::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct InverseSqrt {
    tolerance: Option<f64>,
    max_steps: u32,
}

impl Default for InverseSqrt {
    fn default() -> Self {
        Self::new()
    }
}

impl InverseSqrt {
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

    /// Queues the inverse roots of `a` into `z`, which has the same shape.
    pub fn run<T: Float>(&self, a: View<'_, T>, z: ViewMut<'_, T>) -> Result<NewtonReport> {
        check_inverse(OPERATION, a, &z)?;
        let stopping = stopping(OPERATION, self.tolerance, self.max_steps, true)?;
        let (device, len) = (a.device(), a.layout().matrices().0.len());
        if a.is_empty() {
            return NewtonReport::of_empty_matrices(device, len);
        }
        let (report, mut scaled) = (NewtonReport::unwritten(device, len)?, Aligned::copy_of(a)?);
        mirror(scaled.view_mut()?)?;
        let divisors = divisors(scaled.view()?)?;
        Binary::Div.run_in_place(scaled.view_mut()?, &divisors)?;
        let root = iterate(scaled.view()?, stopping, &report)?;
        Binary::Div.run(root.view()?, &divisors.sqrt()?, z).map(|()| report)
    }
}

/// The inverse roots of symmetric matrices of norm 1.
fn iterate<T: Float>(
    a: View<'_, T>,
    stopping: Stopping,
    report: &NewtonReport,
) -> Result<Aligned<T>> {
    let new = || Aligned::like(a);
    let (mut y, mut z, mut residuals, mut next) = (Aligned::copy_of(a)?, new()?, new()?, new()?);
    z.view_mut()?.fill_identity()?;
    let judge = Judge::new((a.device(), report), None, &residuals, stopping)?;
    for step in 0.. {
        Gemm::new().run(z.view()?, y.view()?, residuals.view_mut()?)?;
        // SAFETY: the residuals outlive the judge.
        if unsafe { judge.ends_at::<T>(step, step == 0) }? {
            break;
        }
        // I + R/2, which is exactly I for a member that has stopped.
        Binary::Div.run_in_place(residuals.view_mut()?, Operand::Scalar(T::TWO))?;
        Binary::Add.run_in_place(residuals.view_mut()?.diagonal()?, Operand::Scalar(T::UNITY))?;
        Gemm::new().run(y.view()?, residuals.view()?, next.view_mut()?)?;
        std::mem::swap(&mut y, &mut next);
        Gemm::new().run(residuals.view()?, z.view()?, next.view_mut()?)?;
        std::mem::swap(&mut z, &mut next);
    }

    mirror(z.view_mut()?)?;
    Gemm::new().run(a, z.view()?, y.view_mut()?)?;
    Gemm::new().run(z.view()?, y.view()?, residuals.view_mut()?)?;
    Binary::Sub.run_in_place(residuals.view_mut()?.diagonal()?, Operand::Scalar(T::UNITY))?;
    let both = [norms(residuals.view()?)?, norms(z.view()?)?];
    let (len, norms) = (both[0].len() as u64, both.each_ref().map(Array::address));
    let params = ConfirmRootParams { len, norms, reports: report.address(), stopping };
    // SAFETY: there are two norms and a written record for each member.
    unsafe { launch_threads::<_, T>(a.device(), len, &params) }.map(|()| z)
}

impl<T: Float, S: Storage> Strided<T, S> {
    /// The inverse square root of each matrix, in a new array: the short form of [`InverseSqrt`]. It fails unless
    /// every member converges.
    pub fn inverse_sqrt(&self) -> Result<Array<T>> {
        Array::written_by(self.device(), OPERATION, self.shape(), |z| {
            InverseSqrt::new().run(self.view(), z)?.require_converged(OPERATION)
        })
    }
}
