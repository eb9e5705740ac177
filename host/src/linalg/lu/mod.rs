//! LU factors as a value.

mod assessment;
mod direct;
mod halves;
mod panels;
mod tiled;

use ferrokern_kernels::linalg::determinant::DeterminantParams;
use ferrokern_kernels::linalg::lu::{
    BareFactorParams, BlockedFactorParams, FactorParams, Factors, LookAheadParams, PermuteParams,
    Phase, Rearrangement, TRANSPOSED_TRIANGLES, TRIANGLES, TiledParams,
};

use assessment::Assessment;
pub use direct::{Inverse, Solve};
use panels::PanelKernel;
use tiled::TiledKernel;

use super::ConditionReport;
use super::factorization::Factorization;
use super::launch::{batches, fastest_holding, launch_teams, launch_threads};
use super::shapes::{check_inverse, square};
use super::status::Method;
use super::triangular::{between_conjugations, substitute};
use crate::array::layout::{Layout, merge_axes};
use crate::device::Card;
use crate::{Array, Device, Field, Result, View, ViewMut};

const OPERATION: &str = "lu";

/// P·A = L·U with partial pivoting, for a matrix or a batch of them.
///
/// No method but the [`report`](Self::report)'s waits for the device, and none fails for a singular
/// member: its solutions and its inverse are NaN, and its determinant is zero.
///
/// ```
/// # let device = ferrokern::Device::simulator();
/// let lu = device.upload::<f64>(&[1.0, 3.0, 2.0, 4.0], [2, 2])?.lu()?;
/// assert!(lu.report().failures()?.is_empty());
/// assert_eq!(lu.factors().to_vec()?, [2.0, 4.0, 0.5, 1.0]);
/// assert_eq!(lu.pivots().to_vec()?, [2, 2]);
/// assert_eq!(lu.solve(&device.upload(&[4.0, 6.0], [2])?)?.to_vec()?, [1.0, 1.0]);
/// assert_eq!(lu.determinant()?.to_vec()?, [-2.0]);
/// # Ok::<(), ferrokern::Error>(())
/// ```
#[derive(Debug)]
pub struct Lu<T: Field> {
    factors: Array<T>,
    pivots: Array<i32>,
    /// The permutation that the pivots amount to.
    orders: Array<i32>,
    report: ConditionReport,
}

/// Determinants as sign × exp(logarithm), as NumPy's `slogdet` gives them.
#[derive(Debug)]
#[non_exhaustive]
pub struct LogDeterminant<T: Field> {
    /// 1 or −1, or a complex number of magnitude 1; 0 for a singular member.
    pub sign: Array<T>,
    /// The natural logarithm of the magnitude; −∞ for a singular member.
    pub logarithm: Array<T::Real>,
}

impl<T: Field> Lu<T> {
    /// Queues the factorisation of each matrix of `a`.
    pub fn new(a: View<'_, T>) -> Result<Self> {
        Self::factor(a, true)
    }

    /// The same factors, with less work. The report's conditions may then be only the upper bounds that the
    /// pivots give, so a member can be ill-conditioned and yet be called regular.
    pub fn without_condition(a: View<'_, T>) -> Result<Self> {
        Self::factor(a, false)
    }

    /// L below the diagonal, whose ones are left out, and U on and above it. It has A's shape.
    pub fn factors(&self) -> View<'_, T> {
        self.factors.view()
    }

    /// The swaps, as LAPACK's `getrf` gives them: at step i, row i changed places with row
    /// `pivots[i]`, where rows are counted from 1. It has A's shape without the last axis.
    pub fn pivots(&self) -> View<'_, i32> {
        self.pivots.view()
    }

    /// The condition of each member.
    pub fn report(&self) -> &ConditionReport {
        &self.report
    }

    /// The X of A·X = `b`, in a new array. The shapes are those of [`Solve`](crate::Solve).
    pub fn solve<'a>(&self, b: impl Into<View<'a, T>>) -> Result<Array<T>> {
        Factorization::solve(self, b.into())
    }

    /// Queues the solution of A·X = `b` into `x`.
    pub fn solve_into(&self, b: View<'_, T>, x: ViewMut<'_, T>) -> Result<()> {
        Factorization::solve_into(self, b, x)
    }

    /// The X of Aᵀ·X = `b`, in a new array.
    pub fn solve_transposed<'a>(&self, b: impl Into<View<'a, T>>) -> Result<Array<T>> {
        Transposed { lu: self, is_conjugated: false }.solve(b.into())
    }

    /// Queues the solution of Aᵀ·X = `b` into `x`. It takes a copy of X's size.
    pub fn solve_transposed_into(&self, b: View<'_, T>, x: ViewMut<'_, T>) -> Result<()> {
        Transposed { lu: self, is_conjugated: false }.solve_into(b, x)
    }

    /// The X of Aᴴ·X = `b`, in a new array.
    pub fn solve_adjoint<'a>(&self, b: impl Into<View<'a, T>>) -> Result<Array<T>> {
        Transposed { lu: self, is_conjugated: true }.solve(b.into())
    }

    /// Queues the solution of Aᴴ·X = `b` into `x`. It takes a copy of X's size.
    pub fn solve_adjoint_into(&self, b: View<'_, T>, x: ViewMut<'_, T>) -> Result<()> {
        Transposed { lu: self, is_conjugated: true }.solve_into(b, x)
    }

    /// The inverse of each member, in a new array. The report does not tell whether one overflows.
    pub fn inverse(&self) -> Result<Array<T>> {
        Array::written_by(self.device(), "inverse", self.factors.shape(), |x| self.inverse_into(x))
    }

    /// Queues the inverse of each member into `x`, which has A's shape.
    pub fn inverse_into(&self, mut x: ViewMut<'_, T>) -> Result<()> {
        check_inverse("inverse", self.factors(), &x)?;
        if x.is_empty() {
            return Ok(());
        }
        // Solving X·A = I, and not A·X = I, keeps the residual small that LAPACK keeps small.
        let mut transposed = Array::unwritten(self.device(), "inverse", x.shape())?;
        self.device().compiling_together(|| {
            self.rearrange(Rearrangement::Identity, None, transposed.view_mut())?;
            substitute(self.factors().t(), &TRANSPOSED_TRIANGLES, transposed.view_mut())?;
            self.rearrange(Rearrangement::Unpermuted, Some(transposed.view()), x.view_mut().t())
        })
    }

    /// The determinants, in an array of the batch's shape. Only one that is itself out of the type's
    /// range overflows or underflows.
    pub fn determinant(&self) -> Result<Array<T>> {
        self.multiply_pivots(None)
    }

    /// The determinants in a form that cannot overflow, in arrays of the batch's shape.
    pub fn log_determinant(&self) -> Result<LogDeterminant<T>> {
        let mut logarithm = Array::unwritten(self.device(), OPERATION, self.batch())?;
        Ok(LogDeterminant { sign: self.multiply_pivots(Some(&mut logarithm))?, logarithm })
    }

    fn factor(a: View<'_, T>, measures: bool) -> Result<Self> {
        let lu = Self::unwritten(a, measures)?;
        // SAFETY: A is live, and the results have just been made for its shape.
        if a.is_empty() || unsafe { factor_on_chip([a; 3], 0, lu.addresses(), measures) }? {
            return Ok(lu);
        }
        a.device().compiling_together(|| match measures {
            true => lu.factor_in_memory(a, Phase::Pivots)?.estimate(lu.factors()),
            false => lu.factor_in_memory(a, Phase::Bound).map(drop),
        })?;
        Ok(lu)
    }

    /// The inverse of matrices that are too large for one block, whose condition is measured from it.
    fn invert_once(a: View<'_, T>, mut x: ViewMut<'_, T>) -> Result<ConditionReport> {
        let lu = Self::unwritten(a, true)?;
        if !a.is_empty() {
            a.device().compiling_together(|| {
                let assessment = lu.factor_in_memory(a, Phase::Pivots)?;
                lu.inverse_into(x.view_mut())?;
                assessment.measure(x.view())
            })?;
        }
        Ok(lu.report)
    }

    fn into_report(self) -> ConditionReport {
        self.report
    }

    fn unwritten(a: View<'_, T>, measures: bool) -> Result<Self> {
        let (device, (batch, n)) = (a.device(), square(OPERATION, a.shape())?);
        let rows = || Array::unwritten(device, OPERATION, &a.shape()[..=batch.len()]);
        Ok(Self {
            factors: Array::unwritten(device, OPERATION, a.shape())?,
            pivots: rows()?,
            orders: rows()?,
            report: ConditionReport::unwritten::<T>(
                Method::elimination(measures),
                device,
                OPERATION,
                batch,
                n,
            )?,
        })
    }

    /// Fills a value that [`Self::unwritten`] has just made for `a`, which is not empty.
    fn factor_in_memory(&self, a: View<'_, T>, first: Phase) -> Result<Assessment<'_, T>> {
        let len = self.batch().iter().product();
        // SAFETY: the addresses are this value's own, which nothing else uses yet and which outlives
        // the assessment.
        unsafe {
            let (factors, matrices) = (self.addresses(), self.factors().assume_exclusive());
            Assessment::of_factoring(a, (self.device(), factors), (matrices, first), |matrices| {
                match blocked_kernel::<T>(self.device().card(), len, factors.n as usize) {
                    Some(kernel) => {
                        let params =
                            BlockedFactorParams { job: factors, outgrows_l2: outgrows_l2(a) };
                        kernel.launch(self.device(), len as u64, &params)
                    }
                    None => halves::factor(matrices, factors),
                }
            })
        }
    }

    /// `b` and `x` have one shape, which the factors' batch broadcasts to.
    fn rearrange(
        &self,
        rearrangement: Rearrangement,
        b: Option<View<'_, T>>,
        x: ViewMut<'_, T>,
    ) -> Result<()> {
        let (systems, ..) = x.layout().matrices();
        let factored = Layout::row_major(OPERATION, self.batch())?;
        let params = PermuteParams {
            matrices: batches([b.unwrap_or(x.view()), x.view()]),
            rearrangement,
            factors: self.addresses(),
            factored: merge_axes([&factored.broadcast(OPERATION, systems.shape())?]),
        };
        // SAFETY: all are live and of these shapes, and X is borrowed exclusively.
        unsafe { launch_threads::<_, T>(self.device(), x.len() as u64, &params) }
    }

    /// The determinants, or their signs if the `logarithms` are wanted.
    fn multiply_pivots(&self, logarithms: Option<&mut Array<T::Real>>) -> Result<Array<T>> {
        if self.factors.is_empty() {
            logarithms.map_or(Ok(()), |logarithms| logarithms.fill(Default::default()))?;
            return self.device().full(T::UNITY, self.batch());
        }
        Array::written_by(self.device(), OPERATION, self.batch(), |values| {
            let Factors { n, matrices: factors, pivots, conditions: statuses, .. } =
                self.addresses();
            let params = DeterminantParams {
                n,
                factors,
                pivots,
                statuses,
                len: values.len() as u64,
                values: values.address(),
                logarithms: logarithms.map_or(0, |logarithms| logarithms.address()),
            };
            // SAFETY: both results are dense, with an element for each member.
            unsafe { launch_threads::<_, T>(self.device(), params.len, &params) }
        })
    }

    fn addresses(&self) -> Factors {
        Factors {
            n: self.factors.shape()[self.batch().len()] as u64,
            matrices: self.factors.address(),
            pivots: self.pivots.address(),
            orders: self.orders.address(),
            conditions: self.report.address(),
        }
    }

    fn batch(&self) -> &[usize] {
        &self.factors.shape()[..self.factors.shape().len() - 2]
    }

    fn device(&self) -> &Device {
        self.factors.device()
    }
}

/// The kernel that factors order `n` in one block, unless so few `members` are better spread over the card, or another is forced.
fn blocked_kernel<T: Field>(
    card: &Card,
    members: usize,
    n: usize,
) -> Option<PanelKernel<BlockedFactorParams>> {
    /// Up to this order a block is done before a launch for each panel would be.
    const MOST_IN_ONE_LAUNCH: usize = 256;

    let is_spread = n > MOST_IN_ONE_LAUNCH
        && !card.forces::<BlockedFactorParams>()
        && halves::looks_ahead::<T>(card, members, n);
    if is_spread || halves::are_forced(card) || card.forces::<LookAheadParams>() {
        return None;
    }
    PanelKernel::choose::<T>(card, n)
}

fn outgrows_l2<T: Field>(a: View<'_, T>) -> bool {
    a.len() * size_of::<T>() > a.device().card().l2_bytes
}

/// Queues the kernel that [`FactorParams`] describes, and tells whether there is one for this order.
///
/// # Safety
/// The arguments must be as that describes them, with X and the `factors` free to be written.
unsafe fn factor_on_chip<T: Field>(
    operands: [View<'_, T>; 3],
    columns: u32,
    factors: Factors,
    measures: bool,
) -> Result<bool> {
    /// From this order on, shared memory beats the registers on a batch that the card holds at once.
    const LEAST_TILED_ORDER: u64 = 17;

    let (device, matrices) = (operands[0].device(), batches(operands));
    let (card, n, members) = (device.card(), matrices.rows, matrices.len);
    if card.forces::<BlockedFactorParams>() || card.forces::<LookAheadParams>() {
        return Ok(false);
    }
    // Complex types have only the kernels that measure, since others would not be worth their size.
    if measures || T::DTYPE.is_complex() {
        let Some(variant) = fastest_holding::<_, T>(device, n as usize, members) else {
            return Ok(false);
        };
        let params = FactorParams::<true> { matrices, columns, factors };
        // SAFETY: the caller's contract.
        return unsafe { launch_teams(device, variant, members, &params) }.map(|()| true);
    }
    let job = BareFactorParams { matrices, columns, factors };
    let in_registers = fastest_holding::<_, T>(device, n as usize, members);
    let sizes = [n, columns.into(), members];
    let tiled = TiledKernel::choose::<T>(card, sizes, in_registers.is_some(), LEAST_TILED_ORDER);
    // SAFETY: the caller's contract.
    unsafe {
        match (tiled, in_registers) {
            (Some(kernel), _) => {
                kernel.launch(device, &TiledParams { job, layout: kernel.layout })?
            }
            (None, Some(variant)) => launch_teams(device, variant, members, &job)?,
            (None, None) => return Ok(false),
        }
    }
    Ok(true)
}

impl<T: Field> Factorization<T> for Lu<T> {
    fn packed(&self) -> View<'_, T> {
        self.factors()
    }

    fn substitute(&self, packed: View<'_, T>, b: View<'_, T>, mut x: ViewMut<'_, T>) -> Result<()> {
        self.rearrange(Rearrangement::Permuted, Some(b), x.view_mut())?;
        substitute(packed, &TRIANGLES, x)
    }
}

/// Aᵀ = Uᵀ·Lᵀ·P, or its conjugate.
struct Transposed<'a, T: Field> {
    lu: &'a Lu<T>,
    is_conjugated: bool,
}

impl<T: Field> Factorization<T> for Transposed<'_, T> {
    fn packed(&self) -> View<'_, T> {
        self.lu.factors().t()
    }

    fn substitute(&self, packed: View<'_, T>, b: View<'_, T>, x: ViewMut<'_, T>) -> Result<()> {
        let mut permuted = b.to_array()?;
        between_conjugations(self.is_conjugated, permuted.view_mut(), |x| {
            substitute(packed, &TRANSPOSED_TRIANGLES, x)
        })?;
        self.lu.rearrange(Rearrangement::Unpermuted, Some(permuted.view()), x)
    }
}
