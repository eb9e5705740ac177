//! The 2-norm, which overflows or underflows only if its result does.

use super::operations::{Reduction, Summand};
use crate::arch::sqrt;
use crate::cast::Cast;
use crate::index::array_of;

/// The norm of a type whose squares are all well within the range of `f64`.
pub struct Norm;

impl<T: Summand> Reduction<T> for Norm {
    const NAME: &'static str = "norm";
    type Partial = f64;
    type Output = T::Measure;
    const IDENTITY: f64 = 0.0;

    fn lift([element, _]: [T; 2], _: u64) -> f64 {
        let wide: f64 = element.cast();
        wide * wide
    }

    fn join(left: f64, right: f64) -> f64 {
        left + right
    }

    fn finish(squares: f64, _: u64) -> T::Measure {
        sqrt(squares).cast()
    }
}

/// The norm of `f64`, by Blue's method: small, medium and large elements have a sum each, in which
/// their squares are scaled into range. The constants are LAPACK's.
pub struct ScaledNorm;

const SMALL_BELOW: f64 = power_of_two(-511);
const LARGE_ABOVE: f64 = power_of_two(486);
const SCALES: [f64; 3] = [power_of_two(537), 1.0, power_of_two(-538)];

const fn power_of_two(exponent: i64) -> f64 {
    f64::from_bits(((1023 + exponent) as u64) << 52)
}

impl Reduction<f64> for ScaledNorm {
    const NAME: &'static str = "norm";
    type Partial = [f64; 3];
    type Output = f64;
    const IDENTITY: [f64; 3] = [0.0; 3];

    fn lift([element, _]: [f64; 2], _: u64) -> [f64; 3] {
        let (is_small, is_large) = (element.abs() < SMALL_BELOW, element.abs() > LARGE_ABOVE);
        let scaled = element
            * if is_small {
                SCALES[0]
            } else if is_large {
                SCALES[2]
            } else {
                1.0
            };
        let belongs = [is_small, !is_small & !is_large, is_large];
        array_of(|class| if belongs[class] { scaled * scaled } else { 0.0 })
    }

    fn join(left: [f64; 3], right: [f64; 3]) -> [f64; 3] {
        array_of(|class| left[class] + right[class])
    }

    fn finish([small, medium, large]: [f64; 3], _: u64) -> f64 {
        let [up, _, down] = SCALES;
        let (squares, unscale) = if large > 0.0 {
            (large + medium * down * down, 1.0 / down)
        } else if medium != 0.0 {
            (medium + small / up / up, 1.0)
        } else {
            (small, 1.0 / up)
        };
        sqrt(squares) * unscale
    }
}
