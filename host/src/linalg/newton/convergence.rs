//! What Newton's iteration made of each member of a batch.

use std::mem::offset_of;

use ferrokern_kernels::linalg::newton::{Progress, Verdict};

use crate::device::Buffer;
use crate::error::host_vec;
use crate::linalg::status::MOST_UNSCREENED;
use crate::{Condition, ConditionReport, Device, Error, ErrorKind, Regularity, Result, View};

/// The outcome of [`Newton`](crate::Newton), [`Orthogonalize`](crate::Orthogonalize) or [`InverseSqrt`](crate::InverseSqrt). It stays on the device until it is asked for.
#[derive(Debug)]
#[must_use = "a member may have failed to converge"]
pub struct NewtonReport {
    /// Empty for matrices of order 0, which are their own inverses.
    records: Buffer,
    len: usize,
    /// The index, the condition and the residual of each member that the direct inverse took over.
    fallbacks: Vec<(usize, Condition, f64)>,
    /// A residual that counts as converged, even if the kernels have not called it so.
    accepted: Option<f64>,
}

/// The outcome for one member.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct NewtonOutcome {
    /// How the iteration ended.
    pub convergence: Convergence,
    /// The steps that it took.
    pub steps: u32,
    /// The Frobenius norm of the result's residual, which for an inverse is I − A·X.
    pub residual: f64,
    /// If the result is the direct inverse's, what that found.
    pub fallback: Option<Condition>,
}

/// How an iteration ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Convergence {
    /// The residual met the tolerance, and not by an accident of rounding. So the matrix is regular, unless the report is on
    /// [fixed steps](crate::NewtonSchulz::report) and has a tolerance near 1 or above.
    Converged,
    /// The steps ran out, or rounding errors stopped the residual from falling far enough.
    NotConverged,
    /// The residual is not finite, or is above 1/ε.
    Diverged,
}

/// [`Progress`], as plain data.
#[derive(Clone, Copy, Default, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
struct Record {
    residual: f64,
    steps: u32,
    verdict: u32,
}

const _: () = {
    assert!(size_of::<Record>() == size_of::<Progress>());
    assert!(offset_of!(Record, steps) == offset_of!(Progress, steps));
    assert!(offset_of!(Record, verdict) == offset_of!(Progress, verdict));
};

impl NewtonReport {
    /// Waits for the iteration, and returns each member's outcome in the batch's row-major order.
    pub fn members(&self) -> Result<Vec<NewtonOutcome>> {
        let report = |record: Record| NewtonOutcome {
            convergence: match record.verdict {
                verdict if verdict == Verdict::Converged as u32 => Convergence::Converged,
                _ if self.accepted.is_some_and(|most| record.residual <= most) => {
                    Convergence::Converged
                }
                verdict if verdict == Verdict::Diverged as u32 => Convergence::Diverged,
                _ => Convergence::NotConverged,
            },
            steps: record.steps,
            residual: record.residual,
            fallback: None,
        };
        let mut members: Vec<_> = self.download()?.into_iter().map(report).collect();
        for &(index, condition, residual) in &self.fallbacks {
            (members[index].fallback, members[index].residual) = (Some(condition), residual);
        }
        Ok(members)
    }

    /// Waits for the iteration, and returns the indices of the members whose result is not an
    /// inverse: they did not converge, and no fallback found them regular.
    pub fn failures(&self) -> Result<Vec<usize>> {
        if self.is_known_to_have_converged()? {
            return Ok(Vec::new());
        }
        let has_failed = |member: &NewtonOutcome| match member.fallback {
            Some(condition) => condition.regularity != Regularity::Regular,
            None => member.convergence != Convergence::Converged,
        };
        let members = self.members()?.into_iter().enumerate();
        Ok(members.filter(|(_, member)| has_failed(member)).map(|(index, _)| index).collect())
    }

    /// Whether it can tell, without downloading the records, that every member has converged.
    pub(crate) fn is_known_to_have_converged(&self) -> Result<bool> {
        if self.address() == 0 || self.len <= MOST_UNSCREENED {
            return Ok(self.address() == 0);
        }
        let first = self.address() + offset_of!(Record, verdict) as u64;
        let stride = (size_of::<Record>() / size_of::<i32>()) as isize;
        // SAFETY: the buffer holds `len` records, which are only read from now on.
        let verdicts = unsafe {
            View::<i32>::from_raw_parts(self.records.device(), first, &[self.len], &[stride])
        }?;
        // Of these small numbers, only ones multiply to one.
        const { assert!(Verdict::Converged as u32 == 1) }
        Ok(verdicts.product()? == 1)
    }

    /// Waits for the iteration, and fails unless every member has converged.
    pub(super) fn require_converged(&self, operation: &str) -> Result<()> {
        let failures = self.failures()?;
        let Some(first) = failures.first() else { return Ok(()) };
        let message = format!(
            "{operation}: member {first} did not converge ({} of {} failed)",
            failures.len(),
            self.len
        );
        Err(Error::new(ErrorKind::Singular, message))
    }

    /// Room for the records of `len` members, which a kernel must fill.
    pub(super) fn unwritten(device: &Device, len: usize) -> Result<Self> {
        let bytes = len
            .checked_mul(size_of::<Record>())
            .ok_or_else(|| Error::invalid("newton", "the batch is too large"))?;
        Ok(Self {
            records: Buffer::new(device, bytes)?,
            len,
            fallbacks: Vec::new(),
            accepted: None,
        })
    }

    pub(super) fn of_empty_matrices(device: &Device, len: usize) -> Result<Self> {
        Ok(Self { len, ..Self::unwritten(device, 0)? })
    }

    /// The kernels hold a `tolerance` below 1, to prove a member regular. This lifts that.
    pub(super) fn accepting(self, tolerance: Option<f64>) -> Self {
        Self { accepted: tolerance, ..self }
    }

    /// Notes that the members at `indices` got direct inverses, whose residuals were `measured`.
    pub(super) fn record_fallback(
        &mut self,
        indices: Vec<usize>,
        conditions: &ConditionReport,
        measured: &Self,
    ) -> Result<()> {
        let outcomes = conditions.members()?.into_iter().zip(measured.download()?);
        self.fallbacks = (indices.into_iter().zip(outcomes))
            .map(|(index, (condition, record))| (index, condition, record.residual))
            .collect();
        Ok(())
    }

    pub(super) fn address(&self) -> u64 {
        self.records.address()
    }

    pub(super) fn has_running_members(&self) -> Result<bool> {
        Ok(self.download()?.iter().any(|record| record.verdict == Verdict::Running as u32))
    }

    fn download(&self) -> Result<Vec<Record>> {
        let converged = Record { verdict: Verdict::Converged as u32, ..Record::default() };
        let mut records = host_vec("newton", converged, self.len)?;
        if self.address() == 0 {
            return Ok(records);
        }
        // SAFETY: the buffer was made for `len` records.
        unsafe {
            self.records.device().read(self.address(), bytemuck::cast_slice_mut(&mut records))
        }?;
        Ok(records)
    }
}
