//! The condition of a large member.
//!
//! Where the inverse is formed, its norm is measured. Otherwise it is estimated by an iteration of
//! Hager's method, as in LAPACK's `lacn2` but from random signs p: w = A⁻ᵀ·p leans toward the largest
//! rows of A⁻¹, z = A⁻¹·sign(w̄) shows which is the largest, and a third solve gives that row. The
//! estimate never exceeds ‖A⁻¹‖∞. If any of the three overflows, so does the condition number.
//!
//! The norms of matrices are kept as means, which cannot overflow.

use core::marker::PhantomData;

use cust_derive::DeviceCopyCore as DeviceCopy;

use super::Factors;
use super::measure::with_growth;
use crate::arch::{Global, WARP_SIZE};
use crate::block::Team;
use crate::index::{array_of, div_rem};
use crate::kernel::{Kernel, Params};
use crate::linalg::status::{has_result, regular};
use crate::linalg::{Batches, SWEEPERS};
use crate::operator::{Add, Max, Min, Monoid};
use crate::scalar::{Dtype, Field, Number, Ordered, Raw, Real, Scalar};

/// Launch with a warp for each row of each member.
#[derive(Clone, Copy, Debug, DeviceCopy)]
#[repr(C)]
pub struct RowMeansParams {
    /// Square matrices.
    pub matrices: Batches<1>,
    /// Room for the mean magnitude in each of their rows, in their type.
    pub means: u64,
    /// Room for a dense copy of the matrices, or zero. Making it here saves a pass over them.
    pub copies: u64,
}

impl Params for RowMeansParams {
    type Spec = Dtype;
}

/// Loads that a lane of [`RowMeans`] keeps in flight.
const LOADS: usize = 4;

/// The mean magnitudes in rows of `T`.
pub struct RowMeans<T>(PhantomData<T>);

impl<T: Field> Kernel for RowMeans<T> {
    type Params = RowMeansParams;
    const SPEC: Dtype = T::DTYPE;
    const THREADS: u32 = Team::of(WARP_SIZE).block_threads();
    const BLOCKS_PER_SM: u32 = if T::DTYPE.is_complex() { 8 } else { 12 };

    unsafe fn run(params: &RowMeansParams, block: u64) {
        let (team, n) = (Team::of(WARP_SIZE), params.matrices.rows);
        let Some((line, _)) = team.member(block, params.matrices.len * n) else { return };
        let (member, row) = div_rem(line, n);
        let ([matrix], share) =
            (params.matrices.member::<T>(member), T::Real::nearest(1.0 / n as f64));
        let mut mean = T::Real::ZERO;
        for first in (team.rank()..n as u32).step_by(LOADS * WARP_SIZE as usize) {
            let column = |turn: usize| first + turn as u32 * WARP_SIZE;
            let exists = |turn| column(turn) < n as u32;
            let entries: [T; LOADS] =
                array_of(
                    |turn| {
                        if exists(turn) { matrix.at(row, column(turn)).load() } else { T::ZERO }
                    },
                );
            let copy = Global::new(params.copies).offset((line * n) as i64);
            for turn in 0..LOADS {
                mean = entries[turn].rough_magnitude().mul_add(share, mean);
                if params.copies != 0 && exists(turn) {
                    copy.offset(column(turn).into()).store(entries[turn]);
                }
            }
        }
        let mean = team.reduce::<_, Add>(mean);
        if team.rank() == 0 {
            Global::new(params.means).offset(line as i64).store(T::from_real(mean));
        }
    }
}

/// What [`Assess`] finds in a member's vector, and what it does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, DeviceCopy)]
#[repr(u32)]
pub enum Phase {
    /// Nothing. It writes the bound on the condition that the pivots give, and sets the vector to p.
    Pivots,
    /// Nothing. It writes that bound as the final status, for factors whose condition is not asked for.
    Bound,
    /// w, which it turns into its signs.
    Signs,
    /// z, which it turns into the unit vector of its largest element.
    Row,
    /// That row of the inverse, from which it completes the estimate.
    Estimate,
    /// The row means of the inverse, from which it computes the condition.
    Measure,
}

/// Launch with a full block for each member, and [`Team::SCRATCH_BYTES`].
#[derive(Clone, Copy, Debug, DeviceCopy)]
#[repr(C)]
pub struct AssessParams {
    /// The factors, whose conditions are written.
    pub factors: Factors,
    /// The row means of A.
    pub means: u64,
    /// A vector for each member.
    pub vectors: u64,
    /// What to do.
    pub phase: Phase,
}

impl Params for AssessParams {
    type Spec = Dtype;
}

/// A phase of the assessment of matrices of `T`.
pub struct Assess<T>(PhantomData<T>);

impl<T: Field> Kernel for Assess<T> {
    type Params = AssessParams;
    const SPEC: Dtype = T::DTYPE;
    const THREADS: u32 = SWEEPERS.size();
    const BLOCKS_PER_SM: u32 = 4;

    unsafe fn run(params: &AssessParams, member: u64) {
        let (factors, n) = (&params.factors, params.factors.n as u32);
        let at = |vectors, row: u32| {
            Global::<T>::new(vectors).offset((member * factors.n + u64::from(row)) as i64)
        };
        let (vector, pivot) =
            (|row| at(params.vectors, row), |row| factors.matrix::<T>(member).at(row, row));
        // The mean of a row of subnormals may have underflowed.
        let mean = over_rows::<T, Max>(n, |row| at(params.means, row))
            .greatest(Scalar::from_raw(Raw::new(1)));
        // A small A has a large inverse, which a small vector keeps from overflowing.
        let scale = mean.least(T::Real::ONE);
        let (norm, order): (f64, f64) = (mean.into(), n.into());
        // Each phase passes a barrier before the condition is written.
        let condition = factors.condition(member);
        let known =
            if let Phase::Pivots | Phase::Bound = params.phase { 1.0 } else { condition.load() };
        if !has_result(known) {
            return;
        }
        let lowered_by = |of_solution: T::Real| {
            known.min(regular(scale.into() / norm / of_solution.into() / order))
        };

        let mut found = match params.phase {
            Phase::Pivots | Phase::Bound => {
                for row in rows(if params.phase == Phase::Pivots { n } else { 0 }) {
                    vector(row).store(T::from_real(scale.times(Real::nearest(noise(row)))));
                }
                let (least, greatest) =
                    (over_rows::<T, Min>(n, pivot), over_rows::<T, Max>(n, pivot));
                match least.into() {
                    _ if !mean.is_finite() || !greatest.is_finite() => f64::NAN,
                    0.0 => 0.0,
                    least => regular(least / norm / order),
                }
            }
            Phase::Signs => {
                // ‖p‖₁ is at most n times the scale.
                let largest = over_rows::<T, Max>(n, vector) / T::Real::nearest(order);
                for place in rows(n).map(vector) {
                    place.store(sign(place.load()).conjugate().scaled(scale));
                }
                lowered_by(largest)
            }
            Phase::Row => {
                let largest = over_rows::<T, Max>(n, vector);
                let first = rows(n).find(|&row| vector(row).load().magnitude() == largest);
                let first = SWEEPERS.reduce::<i32, Min>(first.unwrap_or(n) as i32) as u32;
                for row in rows(n) {
                    vector(row).store(if row == first { T::from_real(scale) } else { T::ZERO });
                }
                lowered_by(largest)
            }
            Phase::Estimate => lowered_by(over_rows::<T, Add>(n, vector)),
            Phase::Measure => match over_rows::<T, Max>(n, vector) {
                mean if mean.is_finite() => regular(1.0 / (norm * mean.into()) / order / order),
                _ => f64::NAN,
            },
        };
        if let Phase::Bound | Phase::Estimate | Phase::Measure = params.phase {
            found =
                with_growth(found, over_rows::<T, Max>(n, pivot) / T::Real::nearest(order), mean);
        }
        if SWEEPERS.rank() == 0 {
            condition.store(found);
        }
    }
}

fn rows(n: u32) -> impl Iterator<Item = u32> {
    (SWEEPERS.rank()..n).step_by(SWEEPERS.size() as usize)
}

/// Combines the magnitudes at `place(0..n)`.
///
/// # Safety
/// The whole block must reach this same call, and the places must be readable.
unsafe fn over_rows<T: Field, Op: Monoid<T::Real>>(
    n: u32,
    place: impl Fn(u32) -> Global<T>,
) -> T::Real {
    let own = rows(n).map(|row| place(row).load().magnitude()).fold(Op::IDENTITY, Op::apply);
    SWEEPERS.reduce::<_, Op>(own)
}

/// The `value` over its magnitude, or 1 if that has no meaning.
fn sign<T: Field>(value: T) -> T {
    let sign: T = value.map_parts(|part| part / value.magnitude());
    if sign.is_finite() { sign } else { T::ONE }
}

/// A value of either sign and a magnitude from ½ to 1: no row is left out, and no null vector is
/// likely to cancel the pattern.
fn noise(row: u32) -> f64 {
    const GOLDEN_RATIO: u32 = 0x9e37_79b9;
    let hash = (row + 1).wrapping_mul(GOLDEN_RATIO);
    let half =
        f64::from((hash ^ hash >> 15).wrapping_mul(GOLDEN_RATIO) as i32) / f64::from(u32::MAX);
    half + 0.5f64.copysign(half)
}
