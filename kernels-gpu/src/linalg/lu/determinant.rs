//! The determinant from the factors, a member in each thread.
//!
//! The product of the pivots is kept as a fraction and a power of two, so it overflows or
//! underflows only if the result does, and its logarithm never.

use core::f64::consts::{LN_2, SQRT_2};
use core::marker::PhantomData;

use cust_derive::DeviceCopyCore as DeviceCopy;

use super::Factors;
use crate::arch::{FloatInstructions, Global, thread_index};
use crate::kernel::{Kernel, Params};
use crate::scalar::{Dtype, Real, power_of_two};

/// Launch with a thread for each member.
#[derive(Clone, Copy, Debug, DeviceCopy)]
#[repr(C)]
pub struct DeterminantParams {
    /// The factors.
    pub factors: Factors,
    /// Members in the batch.
    pub len: u64,
    /// Room for each determinant, or for its sign if the logarithms are wanted.
    pub values: u64,
    /// Room for the logarithm of each determinant's magnitude, or zero.
    pub logarithms: u64,
}

impl Params for DeterminantParams {
    type Spec = Dtype;
}

/// The determinants of matrices of `T`.
pub struct Determinant<T>(PhantomData<T>);

impl<T: Real> Kernel for Determinant<T> {
    type Params = DeterminantParams;
    const SPEC: Dtype = T::DTYPE;
    const THREADS: u32 = 128;
    const BLOCKS_PER_SM: u32 = 8;

    unsafe fn run(params: &DeterminantParams, block: u64) {
        let member = block * u64::from(Self::THREADS) + u64::from(thread_index());
        if member >= params.len {
            return;
        }
        let (factors, mut fraction, mut exponent) = (&params.factors, 1.0, 0);
        for row in 0..factors.n as u32 {
            let (pivot, of_pivot) = split(factors.matrix::<T>(member).at(row, row).load().into());
            let is_swapped = factors.pivot(member, row).load() != row + 1;
            let (product, of_product) = split(fraction * if is_swapped { -pivot } else { pivot });
            (fraction, exponent) = (product, exponent + of_pivot + of_product);
        }
        let condition = factors.condition(member).load();
        if condition == 0.0 || condition.is_nan() {
            (fraction, exponent) = (condition, 0);
        }

        let write =
            |address, value| Global::new(address).offset(member as i64).store(T::nearest(value));
        if params.logarithms == 0 {
            let exponent = exponent.clamp(-2 * (BIAS - 1), 2 * BIAS);
            write(
                params.values,
                fraction * power_of_two(exponent / 2) * power_of_two(exponent - exponent / 2),
            );
        } else {
            write(params.values, if fraction == 0.0 { 0.0 } else { fraction / fraction.abs() });
            write(
                params.logarithms,
                (exponent as f64).fma(LN_2, FloatInstructions::ln(fraction.abs())),
            );
        }
    }
}

const FRACTION_BITS: u32 = f64::MANTISSA_DIGITS - 1;
const BIAS: i64 = f64::MAX_EXP as i64 - 1;

/// A fraction and an exponent for a finite `value` that is not zero. The fraction is within a factor
/// of √2 of ±1, so that its logarithm does not cancel the exponent's.
fn split(value: f64) -> (f64, i64) {
    let lift = if value.abs() < f64::MIN_POSITIVE { i64::from(FRACTION_BITS) } else { 0 };
    let bits = (value.abs() * power_of_two(lift)).to_bits();
    let fraction = f64::from_bits((bits % (1 << FRACTION_BITS)) | 1f64.to_bits());
    let halves = i64::from(fraction > SQRT_2);
    let exponent = (bits >> FRACTION_BITS) as i64 - BIAS - lift + halves;
    ((fraction * power_of_two(-halves)).copysign(value), exponent)
}
