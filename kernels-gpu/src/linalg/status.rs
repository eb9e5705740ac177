//! What every factorisation reports of a member: one `f64`, its reciprocal condition 1/(‖A‖∞·‖A⁻¹‖∞).
//!
//! | value | the member |
//! |---|---|
//! | in (0, 1] | has a result |
//! | negative | has a result that element growth has spoilt; the magnitude is the condition |
//! | zero | is singular |
//! | NaN | is not finite, or what came of it is not |
//! | NaN with the payload m | has no result, because of its leading minor of order m |
//!
//! An [orthogonal](super::orthogonal) decomposition measures no condition. Its status is 1, plus the rank for least squares,
//! or NaN as above, or negative if the iteration did not converge.
//!
//! So the minimum over a batch tells whether any member has failed.

/// Brings the condition of a regular member into (0, 1], where rounding or overflow left it outside.
pub(super) fn regular(condition: f64) -> f64 {
    if condition > f64::MIN_POSITIVE { condition.min(1.0) } else { f64::MIN_POSITIVE }
}

/// Whether a member of this condition has a result, right or not.
pub(super) fn has_result(condition: f64) -> bool {
    condition.abs() > 0.0
}

/// The status of a member that fails at the leading minor of this `order`.
pub(super) fn failing_minor(order: u32) -> f64 {
    f64::from_bits(f64::NAN.to_bits() | u64::from(order))
}

/// The order of the leading minor that a status names, if it does.
pub fn minor(status: f64) -> Option<u32> {
    Some(status.to_bits() as u32).filter(|&order| status.is_nan() && order > 0)
}

/// The status of an orthogonal decomposition.
pub(super) fn decomposed(is_finite: bool, has_converged: bool) -> f64 {
    match (is_finite, has_converged) {
        (false, _) => f64::NAN,
        (true, false) => -1.0,
        (true, true) => 1.0,
    }
}

/// Adds a `rank` to such a status, if it has a result.
pub(super) fn of_rank(status: f64, rank: u32) -> f64 {
    if status > 0.0 { status + f64::from(rank) } else { status }
}

/// The rank that such a status holds, if it does.
pub fn rank(status: f64) -> Option<u32> {
    (status as u32).checked_sub(1)
}
