//! The determinant from the factors, a member in each thread.
//!
//! The product of the pivots is kept as a fraction and a power of two, so it overflows or
//! underflows only if the result does, and its logarithm never.

use core::f64::consts::{LN_2, SQRT_2};
use core::marker::PhantomData;

use cust_derive::DeviceCopyCore as DeviceCopy;

use crate::arch::{FloatInstructions, Global, thread_index};
use crate::kernel::{Kernel, Params};
use crate::linalg::status::has_result;
use crate::matrix::Matrix;
use crate::scalar::{Dtype, Field, Number, Real, power_of_two};

/// Launch with a thread for each member.
#[derive(Clone, Copy, Debug, DeviceCopy)]
#[repr(C)]
pub struct DeterminantParams {
    /// The order of the matrices.
    pub n: u64,
    /// A dense batch with U, or Cholesky's L, on each diagonal.
    pub factors: u64,
    /// LU's swaps, or zero for Cholesky's factors, whose diagonal counts twice.
    pub pivots: u64,
    /// Each member's [status](super::status).
    pub statuses: u64,
    /// Members in the batch.
    pub len: u64,
    /// Room for each determinant, or for its sign if the logarithms are wanted, or zero.
    pub values: u64,
    /// Room for the logarithm of each determinant's magnitude, which is real, or zero.
    pub logarithms: u64,
}

impl Params for DeterminantParams {
    type Spec = Dtype;
}

/// The determinants of matrices of `T`.
pub struct Determinant<T>(PhantomData<T>);

impl<T: Field> Kernel for Determinant<T> {
    type Params = DeterminantParams;
    const SPEC: Dtype = T::DTYPE;
    const THREADS: u32 = 128;
    const BLOCKS_PER_SM: u32 = 8;

    unsafe fn run(params: &DeterminantParams, block: u64) {
        let member = block * u64::from(Self::THREADS) + u64::from(thread_index());
        if member >= params.len {
            return;
        }
        let (factor, mut fraction, mut exponent) =
            (Matrix::<T>::dense(params.factors, params.n, member), T::Double::ONE, 0);
        let swaps = Global::<u32>::new(params.pivots).offset((member * params.n) as i64);
        for row in 0..params.n as u32 {
            let (pivot, of_pivot) = split::<T::Double>(factor.at(row, row).load().convert());
            let (pivot, of_pivot) = match params.pivots {
                0 => (pivot.times(pivot), 2 * of_pivot),
                _ if swaps.offset(row.into()).load() == row + 1 => (pivot, of_pivot),
                _ => (-pivot, of_pivot),
            };
            let (product, of_product) = split(fraction.times(pivot));
            (fraction, exponent) = (product, exponent + of_pivot + of_product);
        }
        let status = Global::<f64>::new(params.statuses).offset(member as i64).load();
        if !has_result(status) {
            (fraction, exponent) = (Field::from_parts(status, status), 0);
        }

        let value: T::Double = if params.logarithms == 0 {
            times_power_of_two(fraction, exponent.clamp(-2 * (BIAS - 1), 2 * BIAS))
        } else {
            let size = fraction.magnitude();
            let logarithm =
                T::Real::nearest((exponent as f64).fma(LN_2, FloatInstructions::ln(size)));
            Global::new(params.logarithms).offset(member as i64).store(logarithm);
            fraction.map_parts(|part| if size == 0.0 { 0.0 } else { part / size })
        };
        if params.values != 0 {
            Global::<T>::new(params.values).offset(member as i64).store(value.convert());
        }
    }
}

const FRACTION_BITS: u32 = f64::MANTISSA_DIGITS - 1;
const BIAS: i64 = f64::MAX_EXP as i64 - 1;

/// A fraction and an exponent for a finite `value` that is not zero. The fraction's greatest part is within a factor
/// of √2 of ±1, so that its logarithm does not cancel the exponent's.
fn split<T: Field<Real = f64>>(value: T) -> (T, i64) {
    let size = value.greatest_part();
    let lift = if size < f64::MIN_POSITIVE { i64::from(FRACTION_BITS) } else { 0 };
    let bits = (size * power_of_two(lift)).to_bits();
    let halves = i64::from(f64::from_bits((bits % (1 << FRACTION_BITS)) | 1f64.to_bits()) > SQRT_2);
    let exponent = (bits >> FRACTION_BITS) as i64 - BIAS - lift + halves;
    (times_power_of_two(value, -exponent), exponent)
}

/// The `exponent` may be twice as large as that of any number.
fn times_power_of_two<T: Field<Real = f64>>(value: T, exponent: i64) -> T {
    value.scaled(power_of_two(exponent / 2)).scaled(power_of_two(exponent - exponent / 2))
}
