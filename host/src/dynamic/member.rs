//! What became of each member of a batch, whichever method worked on it.

use std::fmt::{self, Display};

use crate::{
    Condition, ConditionReport, Convergence, NewtonOutcome, NewtonReport, Regularity, Result,
};

/// Whether a member's result can be used.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// It is regular, or it converged.
    Good,
    /// A factorisation or a substitution found something else.
    Irregular(Regularity),
    /// An iteration ran out of steps, or stalled.
    NotConverged,
    /// An iteration diverged.
    Diverged,
}

/// The report on one member. What was not measured is NaN, or 0 steps. Its text follows "member 3".
#[derive(Clone, Copy, Debug)]
pub struct Member {
    /// Whether its result can be used.
    pub verdict: Verdict,
    /// See [`NewtonOutcome::steps`].
    pub steps: u32,
    /// See [`NewtonOutcome::residual`].
    pub residual: f64,
    /// See [`Condition::reciprocal`].
    pub reciprocal_condition: f64,
    /// See [`Condition::minor`].
    pub minor: Option<usize>,
    /// See [`Condition::rank`].
    pub rank: Option<usize>,
}

/// A report on a batch.
pub trait Report {
    /// Waits for the device, and gives each member in the batch's row-major order.
    fn each(&self) -> Result<impl Iterator<Item = Member>>;

    /// The same for only the members that are not good, with their indices.
    fn bad(&self) -> Result<Vec<(usize, Member)>>;
}

impl<R: Report> Report for &R {
    fn each(&self) -> Result<impl Iterator<Item = Member>> {
        R::each(self)
    }

    fn bad(&self) -> Result<Vec<(usize, Member)>> {
        R::bad(self)
    }
}

impl Report for ConditionReport {
    fn each(&self) -> Result<impl Iterator<Item = Member>> {
        Ok(self.members()?.into_iter().map(eliminated))
    }

    fn bad(&self) -> Result<Vec<(usize, Member)>> {
        Ok(self.irregular()?.map(|(index, condition)| (index, eliminated(condition))).collect())
    }
}

impl Report for NewtonReport {
    fn each(&self) -> Result<impl Iterator<Item = Member>> {
        Ok(self.members()?.into_iter().map(iterated))
    }

    fn bad(&self) -> Result<Vec<(usize, Member)>> {
        if self.is_known_to_have_converged()? {
            return Ok(Vec::new());
        }
        let outcomes = self.members()?.into_iter().enumerate();
        let doubtful =
            outcomes.filter(|(_, outcome)| outcome.convergence != Convergence::Converged);
        let members = doubtful.map(|(index, outcome)| (index, iterated(outcome)));
        Ok(members.filter(|(_, member)| member.verdict != Verdict::Good).collect())
    }
}

fn eliminated(Condition { regularity, reciprocal, minor, rank }: Condition) -> Member {
    let verdict = match regularity {
        Regularity::Regular => Verdict::Good,
        other => Verdict::Irregular(other),
    };
    Member { verdict, steps: 0, residual: f64::NAN, reciprocal_condition: reciprocal, minor, rank }
}

fn iterated(NewtonOutcome { convergence, steps, residual, fallback }: NewtonOutcome) -> Member {
    let verdict = match convergence {
        Convergence::Converged => Verdict::Good,
        Convergence::NotConverged => Verdict::NotConverged,
        Convergence::Diverged => Verdict::Diverged,
    };
    let own = Member {
        verdict,
        steps,
        residual,
        reciprocal_condition: f64::NAN,
        minor: None,
        rank: None,
    };
    Member { steps, residual, ..fallback.map_or(own, eliminated) }
}

impl Display for Member {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { steps, residual, reciprocal_condition, .. } = self;
        let fate = match self.verdict {
            Verdict::Good => return f.write_str("is regular"),
            Verdict::Irregular(how @ Regularity::NearlySingular) => {
                return write!(
                    f,
                    "is {how}: its reciprocal condition is {reciprocal_condition:.1e} or less"
                );
            }
            Verdict::Irregular(how) if let Some(minor) = self.minor => {
                return write!(f, "is {how}, from its leading minor of order {minor} on");
            }
            Verdict::Irregular(how) => return write!(f, "is {how}"),
            Verdict::NotConverged => "did not converge",
            Verdict::Diverged => "diverged",
        };
        write!(f, "{fate}: its residual is {residual:.3e} after {steps} steps")
    }
}
