//! Square roots for the steps that everything else waits on.

use crate::scalar::Real;

/// A sum of squares below this may have lost digits to underflow, and counts as zero.
pub(super) fn underflow_guard<R: Real>() -> R {
    R::LEAST_NORMAL / R::EPSILON
}

/// 1/√`squares` to about an ulp, if that is normal. It takes no root and no division.
pub(super) fn reciprocal_sqrt<R: Real>(squares: R) -> R {
    let (rough, half) = (squares.rough_reciprocal_sqrt(), R::nearest(0.5));
    let error = (-squares.times(rough)).mul_add(rough, R::ONE);
    // Newton's step doubles the bits, and Halley's triples them.
    let series = if R::TRAILING_BITS == 0 { half } else { error.mul_add(R::nearest(0.375), half) };
    rough.times(error).mul_add(series, rough)
}

/// The root of a `pivot` and its reciprocal, each exact if it can be and else within an ulp.
pub(super) fn root_and_reciprocal<R: Real>(pivot: R) -> (R, R) {
    if !(pivot > underflow_guard() && pivot < R::ONE / underflow_guard()) {
        return (pivot.sqrt(), R::ONE / pivot.sqrt());
    }
    let near =
        if R::TRAILING_BITS == 0 { pivot.rough_reciprocal_sqrt() } else { reciprocal_sqrt(pivot) };
    let rough = pivot.times(near);
    let root = (-rough).mul_add(rough, pivot).mul_add(near.times(R::nearest(0.5)), rough);
    (root, (-root).mul_add(near, R::ONE).mul_add(near, near))
}
