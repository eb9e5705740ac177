//! What a factorisation found out about each member of a batch.

use ferrokern_kernels::linalg::status;
use ferrokern_kernels::scalar::Dtype;

use crate::error::host_vec;
use crate::{Array, Device, Error, ErrorKind, Field, Result, View, ViewMut};

/// Reports on more members than this are screened on the device, before they are downloaded to look for failures.
pub(super) const MOST_UNSCREENED: usize = 1024;

/// The condition of each matrix that was inverted or factored. It stays on the device until it is
/// asked for.
#[derive(Debug)]
#[must_use = "a member may be singular"]
pub struct ConditionReport {
    /// `None` for matrices of order 0, which are regular.
    conditions: Option<Array<f64>>,
    len: usize,
    judge: Judge,
}

/// What wrote a report.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Method {
    Elimination,
    /// One that only bounds the condition.
    BareElimination,
    Cholesky,
    Substitution,
    /// QR, eigh or the SVD.
    Orthogonal,
    LeastSquares,
    /// A Kronecker solve from eigenvalues.
    Spectrum,
}

impl Method {
    pub fn elimination(measures: bool) -> Self {
        if measures { Self::Elimination } else { Self::BareElimination }
    }
}

/// Tells what a kernel means by a [`status`].
#[derive(Clone, Copy, Debug)]
struct Judge {
    method: Method,
    /// The least status of a regular member.
    threshold: f64,
}

/// The condition of one member.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Condition {
    /// Whether its result can be used.
    pub regularity: Regularity,
    /// 1/(‖A‖∞·‖A⁻¹‖∞): zero if it is singular, NaN if it is not finite. For the factors of a
    /// matrix that does not fit on chip it is an estimate, which errs toward being too high. For
    /// [`Cholesky`](crate::Cholesky) and [`Lu::without_condition`](crate::Lu::without_condition)
    /// it is only an upper bound, for a triangular solve it is NaN unless it is zero, and for an
    /// orthogonal decomposition it is NaN.
    pub reciprocal: f64,
    /// The order of the first leading minor that is not positive definite, or in a triangle is singular: the
    /// `info` of LAPACK's `potrf` and `trtrs`.
    pub minor: Option<usize>,
    /// How many singular values [`LeastSquares`](crate::LeastSquares) found above its cutoff.
    pub rank: Option<usize>,
}

/// Whether a matrix has an inverse, or the decomposition that was asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Regularity {
    /// It has.
    Regular,
    /// It is singular to working precision: its reciprocal condition is below the type's ε, or where
    /// that is only bounded, a pivot is no more than rounding. The result is written as computed, and may have no right digit.
    NearlySingular,
    /// A pivot is zero. The result is NaN.
    Singular,
    /// It holds a NaN or an infinity, or its factors overflow, or the result of
    /// [`Inverse`](crate::Inverse) does. The result is not finite.
    NotFinite,
    /// Its elements grew so much during the elimination that the result has lost a third of its digits
    /// or more, however small the condition number. The result is written as computed.
    Unstable,
    /// It has no factor of Cholesky's: it is not positive definite, or not finite. The result is NaN.
    NotPositiveDefinite,
    /// The iteration for its eigenvalues or singular values reached its limit. The result is NaN.
    NotConverged,
    /// A factor that was taken as symmetric is not, or it or the spectrum is not finite. The result is NaN.
    NotSymmetric,
}

impl std::fmt::Display for Regularity {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::Regular => "regular",
            Self::NearlySingular => "singular to working precision",
            Self::Singular => "singular",
            Self::Unstable => "spoilt by element growth in its elimination",
            Self::NotPositiveDefinite => "not positive definite",
            Self::NotConverged => "one whose iteration did not converge",
            Self::NotSymmetric => "not symmetric, or not finite",
            Self::NotFinite => "not finite, or overflows",
        })
    }
}

impl ConditionReport {
    /// Waits for the device, and returns each member's condition in the batch's row-major order.
    pub fn members(&self) -> Result<Vec<Condition>> {
        Ok(self.statuses()?.into_iter().map(|status| self.judge.condition(status)).collect())
    }

    /// Waits for the device, and returns the indices of the members that are not regular. If there are none,
    /// a large batch's report stays on the device.
    pub fn failures(&self) -> Result<Vec<usize>> {
        Ok(self.irregular()?.map(|(index, _)| index).collect())
    }

    /// Room for the conditions of a batch of order `n`, which a kernel must fill unless `n` is zero.
    pub(super) fn unwritten<T: Field>(
        method: Method,
        device: &Device,
        operation: &str,
        batch: &[usize],
        n: usize,
    ) -> Result<Self> {
        let conditions = (n > 0).then(|| Array::unwritten(device, operation, batch)).transpose()?;
        let epsilon = epsilon::<T>();
        // A bound comes from a pivot or an eigenvalue, whose rounding errors grow with the order. LAPACK's `pstrf` allows as much.
        let is_bound =
            matches!(method, Method::Cholesky | Method::BareElimination | Method::Spectrum);
        let threshold = if is_bound { (4.0 + n as f64 / 2.0) * epsilon } else { epsilon };
        Ok(Self { conditions, len: batch.iter().product(), judge: Judge { method, threshold } })
    }

    pub(super) fn address(&self) -> u64 {
        self.conditions.as_ref().map_or(0, Array::address)
    }

    /// The statuses, unless the order is zero.
    pub(super) fn statuses_on_device(&self) -> Option<View<'_, f64>> {
        self.conditions.as_ref().map(Array::view)
    }

    /// The same, to be written.
    pub(super) fn statuses_mut(&mut self) -> Option<ViewMut<'_, f64>> {
        self.conditions.as_mut().map(Array::view_mut)
    }

    /// Waits for the device, and fails unless every member is regular.
    pub(super) fn require_regular(&self, operation: &str) -> Result<()> {
        let mut irregular = self.irregular()?;
        let Some((index, Condition { regularity, .. })) = irregular.next() else { return Ok(()) };
        let (failures, len) = (1 + irregular.count(), self.len);
        let message =
            format!("{operation}: member {index} is {regularity} ({failures} of {len} failed)");
        Err(Error::new(ErrorKind::Singular, message))
    }

    /// Waits for the device, and gives the members that are not regular, with their indices.
    pub(crate) fn irregular(&self) -> Result<impl Iterator<Item = (usize, Condition)>> {
        let judge = self.judge;
        let suspects = match &self.conditions {
            Some(all) if self.len <= MOST_UNSCREENED || !judge.is_regular(all.min()?) => {
                all.to_vec()?
            }
            _ => Vec::new(),
        };
        let members =
            suspects.into_iter().enumerate().filter(move |&(_, status)| !judge.is_regular(status));
        Ok(members.map(move |(index, status)| (index, judge.condition(status))))
    }

    fn statuses(&self) -> Result<Vec<f64>> {
        match &self.conditions {
            Some(conditions) => conditions.to_vec(),
            None => host_vec("download", 1.0, self.len),
        }
    }
}

/// The distance from 1 to the next number.
pub(super) fn epsilon<T: Field>() -> f64 {
    if T::DTYPE.real() == Dtype::F32 { f32::EPSILON.into() } else { f64::EPSILON }
}

/// The least number that has all its digits.
pub(super) fn least_normal<T: Field>() -> f64 {
    if T::DTYPE.real() == Dtype::F32 { f32::MIN_POSITIVE.into() } else { f64::MIN_POSITIVE }
}

impl Judge {
    fn is_regular(self, status: f64) -> bool {
        status >= self.threshold
    }

    fn condition(self, status: f64) -> Condition {
        // Elsewhere a NaN may have come from arithmetic, with any payload.
        let has_minors = matches!(self.method, Method::Cholesky | Method::Substitution);
        let minor = status::minor(status).filter(|_| has_minors).map(|order| order as usize);
        let is_orthogonal = matches!(self.method, Method::Orthogonal | Method::LeastSquares);
        let regularity = match status {
            _ if minor.is_some() && self.method == Method::Cholesky => {
                Regularity::NotPositiveDefinite
            }
            _ if minor.is_some() || status == 0.0 => Regularity::Singular,
            _ if status.is_nan() && self.method == Method::Spectrum => Regularity::NotSymmetric,
            _ if status.is_nan() => Regularity::NotFinite,
            ..0.0 if is_orthogonal => Regularity::NotConverged,
            ..0.0 => Regularity::Unstable,
            _ if self.is_regular(status) => Regularity::Regular,
            _ => Regularity::NearlySingular,
        };
        let reciprocal = match (regularity, self.method) {
            (Regularity::Singular, _) => 0.0,
            (Regularity::NotPositiveDefinite, _) | (_, Method::Substitution) => f64::NAN,
            _ if is_orthogonal => f64::NAN,
            _ => status.abs(),
        };
        let rank = status::rank(status).filter(|_| self.method == Method::LeastSquares);
        Condition { regularity, reciprocal, minor, rank: rank.map(|rank| rank as usize) }
    }
}
