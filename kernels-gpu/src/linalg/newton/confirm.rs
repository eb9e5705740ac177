//! Whether a residual that seems small is so.
//!
//! The computed I − A·X is off by up to about n·u·‖A‖·‖X‖, and usually by less than u·‖A‖·‖X‖, where u
//! is the unit roundoff. The iteration seeks an X whose computed residual is zero, and can find one
//! even for a singular A. Where those errors could matter, the residual is measured again with the
//! compensated dot product of Ogita, Rump and Oishi, which is as good as twice the precision.

use core::marker::PhantomData;

use cust_derive::DeviceCopyCore as DeviceCopy;

use super::{Iterates, Progress, Stopping, Verdict};
use crate::arch::{opaque, thread_index};
use crate::index::div_rem;
use crate::kernel::{Kernel, Params};
use crate::linalg::SWEEPERS;
use crate::operator::Add;
use crate::scalar::{Dtype, Field, Real, Scalar};

impl Progress {
    /// Whether rounding in `W` may have hidden that a member of `T` is singular or short of its goal.
    /// `squares` are ‖A‖² and ‖X‖².
    pub(super) fn is_doubtful<T: Field, W: Real>(
        &self,
        stopping: &Stopping,
        n: u64,
        squares: [W; 2],
    ) -> bool {
        let square = |value: f64| value * value;
        // A complex element has two parts, each with twice as many terms.
        let terms = if T::DTYPE.is_complex() { 3 * n } else { n };
        let noise = square(0.5 * W::EPSILON.into()) * (squares[0].into() * squares[1].into());
        // A norm that overflows leaves a doubt too.
        let is_certain = noise <= square(stopping.goal::<T::Real>())
            && noise * square(2.0 * (terms + 1) as f64) < square(1.0 - self.residual);
        self.verdict == Verdict::Converged && !is_certain
    }

    /// The report on a doubtful member of `T`, given the sum of the squares of its [`residual_bound`]s.
    pub(super) fn confirmed<T: Real>(self, stopping: &Stopping, squares: T) -> Self {
        let residual: f64 = squares.sqrt().into();
        let holds = residual <= stopping.goal::<T>();
        let verdict = if holds { Verdict::Converged } else { Verdict::NotConverged };
        Self { residual, verdict, ..self }
    }
}

/// A tight bound on each part of an element of I − A·X, from the `factors` of its `n` terms.
pub(super) fn residual_bound<T: Field>(
    n: u32,
    is_diagonal: bool,
    factors: impl Fn(u32) -> (T, T),
) -> T {
    if !T::DTYPE.is_complex() {
        return T::from_real(real_bound(n, is_diagonal, |k| {
            (factors(k).0.real(), factors(k).1.real())
        }));
    }
    let part = |of: T, is_imaginary| of.imaginary().filter(|_| is_imaginary).unwrap_or(of.real());
    let bound = |is_imaginary: bool| {
        real_bound(2 * n, is_diagonal && !is_imaginary, |term| {
            let ((a, x), is_odd) = (factors(term / 2), term % 2 == 1);
            (part(a.conjugate_if(!is_imaginary), is_odd), part(x, is_odd != is_imaginary))
        })
    };
    T::from_parts(bound(false), bound(true))
}

fn real_bound<T: Real>(n: u32, is_diagonal: bool, factors: impl Fn(u32) -> (T, T)) -> T {
    let mut sum = if is_diagonal { -T::ONE } else { T::ZERO };
    // What rounding has taken from the sum, and the magnitudes that were rounded in adding that up.
    let (mut lost, mut rounded) = (T::ZERO, T::ZERO);
    let mut k = 0;
    while k < n {
        let (a, x) = factors(k);
        let product = a.times(x);
        let next = sum.plus(product);
        let added = next.minus(sum);
        let of_sum = sum.minus(next.minus(added)).plus(product.minus(added));
        let error = of_sum.plus(a.mul_add(x, -product));
        (sum, lost) = (next, lost.plus(error));
        rounded = rounded.plus(error.absolute()).plus(lost.absolute());
        // Hidden, so that this rare loop is not unrolled.
        k = opaque(k + 1);
    }
    rounded.mul_add(T::EPSILON, sum.plus(lost).absolute())
}

/// Launch with a thread for each element of each member.
#[derive(Clone, Copy, Debug, DeviceCopy)]
#[repr(C)]
pub struct RemeasureParams(pub Iterates);

impl Params for RemeasureParams {
    type Spec = Dtype;
}

/// Replaces the residuals of the unconfirmed members in global memory by their bounds.
pub struct Remeasure<T>(PhantomData<T>);

impl<T: Field> Kernel for Remeasure<T> {
    type Params = RemeasureParams;
    const SPEC: Dtype = T::DTYPE;
    const THREADS: u32 = SWEEPERS.size();
    const BLOCKS_PER_SM: u32 = if T::DTYPE.is_complex() { 3 } else { 6 };

    unsafe fn run(RemeasureParams(iterates): &RemeasureParams, block: u64) {
        let n = iterates.matrices.rows;
        let thread = block * u64::from(Self::THREADS) + u64::from(thread_index());
        let (member, element) = div_rem(thread, n * n);
        if member < iterates.matrices.len
            && iterates.report(member).load().verdict == Verdict::Unconfirmed
        {
            let ([a, x], (row, column)) =
                (iterates.matrices.member::<T>(member), div_rem(element, n));
            let factors = |k| (a.at(row, k).load(), x.at(k, column).load());
            let bound = residual_bound(n as u32, row == column, factors);
            iterates.residual(member, row * iterates.pitch + column).store(bound);
        }
    }
}

/// Launch after [`Remeasure`], as for [`Judge`](super::Judge).
#[derive(Clone, Copy, Debug, DeviceCopy)]
#[repr(C)]
pub struct ConfirmParams(pub Iterates);

impl Params for ConfirmParams {
    type Spec = Dtype;
}

/// Gives the unconfirmed members in global memory their verdicts.
pub struct Confirm<T>(PhantomData<T>);

impl<T: Field> Kernel for Confirm<T> {
    type Params = ConfirmParams;
    const SPEC: Dtype = T::DTYPE;
    const THREADS: u32 = SWEEPERS.size();
    const BLOCKS_PER_SM: u32 = 4;

    unsafe fn run(ConfirmParams(iterates): &ConfirmParams, member: u64) {
        let progress = iterates.report(member).load();
        if progress.verdict != Verdict::Unconfirmed {
            return;
        }
        let exists = |element: &u64| div_rem(*element, iterates.pitch).1 < iterates.matrices.rows;
        let bounds = iterates
            .elements()
            .filter(exists)
            .map(|element| iterates.residual::<T>(member, element).load());
        let squares = bounds.fold(T::Real::ZERO, |sum, bound| bound.add_square(sum));
        // Past this barrier every thread has read the report.
        let squares = SWEEPERS.reduce::<_, Add>(squares);
        if thread_index() == 0 {
            iterates.report(member).store(progress.confirmed(&iterates.stopping, squares));
        }
    }
}
