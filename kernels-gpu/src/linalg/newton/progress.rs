//! When a member has converged, diverged or should stop.
//!
//! The residual is ‖I − A·X‖ in the Frobenius norm. In exact arithmetic a step squares I − A·X, so
//! the residual falls at least to its own square. One that fails to is made of rounding errors, and
//! no further step can lower it. This test needs no knowledge of A's scale or condition.
//!
//! Rounding can also cancel a residual. So a member that seems to have converged is
//! [confirmed](super::confirm) before it is reported.

use cust_derive::DeviceCopyCore as DeviceCopy;

use crate::arch::sqrt;
use crate::scalar::Real;

/// When to stop.
#[derive(Clone, Copy, Debug, DeviceCopy)]
#[repr(C)]
pub struct Stopping {
    /// The residual to reach. If it is negative, the goal is the rounding floor.
    pub tolerance: f64,
    /// The most steps to take.
    pub steps: u32,
    /// Whether a member stops as soon as its fate is known.
    pub early: bool,
}

impl Stopping {
    /// The first step whose residual bears on the report. Of a fixed number of steps, only the last two do.
    pub fn first_judged(&self) -> u32 {
        if self.early { 0 } else { self.steps.saturating_sub(1) }
    }

    /// The largest residual that counts as converged.
    pub(super) fn goal<T: Real>(&self) -> f64 {
        // A singular matrix leaves a residual of 1 or more, which its sum may round down a little.
        const REGULAR_BELOW: f64 = 0.99;
        // A floor above ε^¼ leaves too few digits to call the result an inverse.
        let floor = sqrt(sqrt(T::EPSILON.into()));
        if self.tolerance >= 0.0 { self.tolerance.min(REGULAR_BELOW) } else { floor }
    }
}

/// How a member stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, DeviceCopy)]
#[repr(u32)]
pub enum Verdict {
    /// It has more steps to take.
    Running,
    /// It met its goal.
    Converged,
    /// It stalled short of its goal, or ran out of steps.
    NotConverged,
    /// Its residual is not finite, or so large that the identity is lost in it.
    Diverged,
    /// It seems to have met its goal, but its residual must be measured again.
    Unconfirmed,
}

/// One member's state, and in the end its report.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Progress {
    /// The residual of the current X.
    pub residual: f64,
    /// Steps that led to the current X.
    pub steps: u32,
    /// How it stands.
    pub verdict: Verdict,
}

impl Progress {
    /// A member that has not been judged yet.
    pub(super) const START: Self =
        Self { residual: f64::INFINITY, steps: 0, verdict: Verdict::Running };

    /// The state of a member whose residual after `steps` steps has the square `squared`.
    /// `previous` is its residual a step earlier, or infinity.
    pub(super) fn judge<T: Real>(
        stopping: &Stopping,
        n: u64,
        steps: u32,
        previous: f64,
        squared: T,
    ) -> Self {
        let epsilon: f64 = T::EPSILON.into();
        let residual: f64 = squared.sqrt().into();
        let stalled = previous < 0.5 && residual > 2.0 * previous * previous;
        // After the last step there is no next one to show the floor, but from √ε it is one step away.
        let is_at_floor = stalled
            || residual <= n as f64 * epsilon
            || (steps >= stopping.steps && residual <= sqrt(epsilon));
        let converged =
            residual <= stopping.goal::<T>() && (stopping.tolerance >= 0.0 || is_at_floor);
        let diverged = residual.is_nan() || residual > 1.0 / epsilon;

        // A huge residual may still vanish when it is squared, so it must be seen to grow.
        let is_hopeless = stalled || !residual.is_finite() || (diverged && residual > previous);
        let stops = steps >= stopping.steps || (stopping.early && (converged || is_hopeless));
        let verdict = match (stops, converged, diverged) {
            (false, ..) => Verdict::Running,
            (true, true, _) => Verdict::Converged,
            (true, false, true) => Verdict::Diverged,
            (true, false, false) => Verdict::NotConverged,
        };
        Self { residual, steps, verdict }
    }
}
