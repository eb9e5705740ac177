//! What a factorisation found out about each member of a batch.

use ferrokern_kernels::scalar::Dtype;

use crate::error::host_vec;
use crate::{Array, Device, Error, ErrorKind, Float, Result};

/// The condition of each matrix that was inverted or factored. It stays on the device until it is
/// asked for.
#[derive(Debug)]
#[must_use = "a member may be singular"]
pub struct ConditionReport {
    /// `None` for matrices of order 0, which are regular.
    conditions: Option<Array<f64>>,
    len: usize,
    epsilon: f64,
}

/// The condition of one member.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Condition {
    /// Whether its result can be used.
    pub regularity: Regularity,
    /// 1/(‖A‖∞·‖A⁻¹‖∞): zero if it is singular, NaN if it is not finite. For the factors of a
    /// matrix that does not fit on chip it is an estimate, which errs toward being too high.
    pub reciprocal: f64,
}

/// Whether a matrix has an inverse.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Regularity {
    /// It has.
    Regular,
    /// It is singular to working precision: its reciprocal condition is below the type's ε. The
    /// result is written as computed, and may have no right digit.
    NearlySingular,
    /// A pivot is zero. The result is NaN.
    Singular,
    /// It holds a NaN or an infinity, or its factors overflow, or the result of
    /// [`Inverse`](crate::Inverse) does. The result is not finite.
    NotFinite,
    /// Its elements grew so much during the elimination that the result has lost a third of its digits
    /// or more, however small the condition number. The result is written as computed.
    Unstable,
}

impl std::fmt::Display for Regularity {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::Regular => "regular",
            Self::NearlySingular => "singular to working precision",
            Self::Singular => "singular",
            Self::Unstable => "spoilt by element growth in its elimination",
            Self::NotFinite => "not finite, or overflows",
        })
    }
}

impl ConditionReport {
    /// Waits for the device, and returns each member's condition in the batch's row-major order.
    pub fn members(&self) -> Result<Vec<Condition>> {
        Ok(self
            .reciprocals()?
            .into_iter()
            .map(|reciprocal| judge(reciprocal, self.epsilon))
            .collect())
    }

    /// Waits for the device, and returns the indices of the members that are not regular.
    pub fn failures(&self) -> Result<Vec<usize>> {
        if self.conditions.is_none() {
            return Ok(Vec::new());
        }
        Ok(self.irregular()?.map(|(index, _)| index).collect())
    }

    /// Room for the conditions of a batch of order `n`, which a kernel must fill unless `n` is zero.
    pub(super) fn unwritten<T: Float>(
        device: &Device,
        operation: &str,
        batch: &[usize],
        n: usize,
    ) -> Result<Self> {
        let conditions = (n > 0).then(|| Array::unwritten(device, operation, batch)).transpose()?;
        let epsilon = if T::DTYPE == Dtype::F32 { f32::EPSILON.into() } else { f64::EPSILON };
        Ok(Self { conditions, len: batch.iter().product(), epsilon })
    }

    pub(super) fn address(&self) -> u64 {
        self.conditions.as_ref().map_or(0, Array::address)
    }

    /// Waits for the device, and fails unless every member is regular.
    pub(super) fn require_regular(&self, operation: &str) -> Result<()> {
        if self.conditions.is_none() {
            return Ok(());
        }
        let mut irregular = self.irregular()?;
        let Some((index, Condition { regularity, .. })) = irregular.next() else { return Ok(()) };
        let (failures, len) = (1 + irregular.count(), self.len);
        let message =
            format!("{operation}: member {index} is {regularity} ({failures} of {len} failed)");
        Err(Error::new(ErrorKind::Singular, message))
    }

    /// Waits for the device, and gives the members that are not regular, with their indices.
    pub(crate) fn irregular(&self) -> Result<impl Iterator<Item = (usize, Condition)>> {
        let epsilon = self.epsilon;
        let members = self.reciprocals()?.into_iter().enumerate();
        let members =
            members.filter(move |&(_, reciprocal)| reciprocal < epsilon || reciprocal.is_nan());
        Ok(members.map(move |(index, reciprocal)| (index, judge(reciprocal, epsilon))))
    }

    fn reciprocals(&self) -> Result<Vec<f64>> {
        match &self.conditions {
            Some(conditions) => conditions.to_vec(),
            None => host_vec("download", 1.0, self.len),
        }
    }
}

/// What a kernel means by the `reciprocal` that it wrote.
fn judge(reciprocal: f64, epsilon: f64) -> Condition {
    let regularity = match reciprocal {
        0.0 => Regularity::Singular,
        _ if reciprocal.is_nan() => Regularity::NotFinite,
        ..0.0 => Regularity::Unstable,
        _ if reciprocal < epsilon => Regularity::NearlySingular,
        _ => Regularity::Regular,
    };
    Condition { regularity, reciprocal: reciprocal.abs() }
}
