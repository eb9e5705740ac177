//! What the entries of a triangle tell of its member, and the kernels that act on that for large members.

use core::marker::PhantomData;

use cust_derive::DeviceCopyCore as DeviceCopy;

use super::Batches;
use super::status::{failing_minor, has_result, regular};
use crate::arch::{Global, WARP_SIZE};
use crate::block::Team;
use crate::index::{Axes, div_rem};
use crate::kernel::{Kernel, Params};
use crate::operator::Min;
use crate::scalar::{Dtype, Field, Real};

const WARP: Team = Team::of(WARP_SIZE);

/// What one row says. Of several, the least counts: NaN, then the first row that
/// fails, and then the worst condition.
#[derive(Clone, Copy)]
pub(super) struct Finding<R>(R);

impl<R: Real> Finding<R> {
    pub const NONE: Self = Self(R::ONE);

    /// Beyond any order that fits in memory, and exact in f32.
    const ROWS: u32 = 1 << 23;

    /// That of the `entry` in a `row` of a triangle to solve with.
    pub fn of_triangle<T: Field<Real = R>>(entry: T, row: u32) -> Self {
        match entry.greatest_part() {
            magnitude if magnitude == R::ZERO => Self::failing(row),
            magnitude if magnitude.is_finite() => Self::NONE,
            _ => Self(R::nan()),
        }
    }

    /// That of some entries off the diagonal, which only have to be finite.
    pub fn of_entries<T: Field<Real = R>>(entries: impl Iterator<Item = T>) -> Self {
        Self(entries.fold(T::ONE, |one_or_nan, entry| entry.mul_add(T::ZERO, one_or_nan)).real())
    }

    /// That of the `root` in a `row` of Cholesky's factor, where the matrix has the `entry`. The pivot is at
    /// least its least eigenvalue and the entry at most its greatest, so their ratio bounds the condition.
    pub fn of_cholesky(root: R, entry: R, row: u32) -> Self {
        match root > R::ZERO && root.is_finite() {
            true => Self((root / entry).times(root)),
            false => Self::failing(row),
        }
    }

    fn failing(row: u32) -> Self {
        Self(R::nearest(-f64::from(Self::ROWS - row)))
    }

    pub fn or(self, other: Self) -> Self {
        Self(self.0.least(other.0))
    }

    /// The member's [status](super::status), from the findings of all threads of its `team`.
    ///
    /// # Safety
    /// The whole team must reach this same call.
    pub unsafe fn status_of(self, team: Team) -> f64 {
        match team.reduce::<R, Min>(self.0).into() {
            least @ ..0.0 => failing_minor(Self::ROWS + 1 - (-least) as u32),
            least @ 0.0.. => regular(least),
            _ => f64::NAN,
        }
    }
}

/// What a triangle is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, DeviceCopy)]
#[repr(u32)]
pub enum Role {
    /// One to solve with.
    System,
    /// The same, with ones on its diagonal.
    UnitSystem,
    /// Cholesky's factor.
    Factor,
}

/// Launch with a warp for each member.
#[derive(Clone, Copy, Debug, DeviceCopy)]
#[repr(C)]
pub struct DiagnoseParams {
    /// The triangles, and for factors the matrices that they came from.
    pub matrices: Batches<2>,
    /// What they are.
    pub role: Role,
    /// Room for each member's [status](super::status).
    pub statuses: u64,
}

impl Params for DiagnoseParams {
    type Spec = Dtype;
}

/// Judges triangles of `T` by their diagonals.
pub struct Diagnose<T>(PhantomData<T>);

impl<T: Field> Kernel for Diagnose<T> {
    type Params = DiagnoseParams;
    const SPEC: Dtype = T::DTYPE;
    const THREADS: u32 = WARP.block_threads();
    const BLOCKS_PER_SM: u32 = 8;

    unsafe fn run(params: &DiagnoseParams, block: u64) {
        let Some((member, _)) = WARP.member(block, params.matrices.len) else { return };
        let ([triangle, matrix], mut finding) =
            (params.matrices.member::<T>(member), Finding::NONE);
        for row in (WARP.rank()..params.matrices.rows as u32).step_by(WARP_SIZE as usize) {
            let entry = triangle.at(row, row).load();
            finding = finding.or(match params.role {
                Role::System => Finding::of_triangle(entry, row),
                Role::UnitSystem => Finding::NONE,
                Role::Factor => {
                    Finding::of_cholesky(entry.real(), matrix.at(row, row).load().real(), row)
                }
            });
        }
        let status = finding.status_of(WARP);
        if WARP.rank() == 0 {
            Global::new(params.statuses).offset(member as i64).store(status);
        }
    }
}

/// Launch with a warp for each row of each member, after [`Diagnose`].
#[derive(Clone, Copy, Debug, DeviceCopy)]
#[repr(C)]
pub struct InspectParams {
    /// The triangles.
    pub matrices: Batches<1>,
    /// Whether they are the lower halves.
    pub are_lower: bool,
    /// Their [statuses](super::status).
    pub statuses: u64,
}

impl Params for InspectParams {
    type Spec = Dtype;
}

/// Marks the triangles of `T` that are not finite off their diagonals.
pub struct Inspect<T>(PhantomData<T>);

impl<T: Field> Kernel for Inspect<T> {
    type Params = InspectParams;
    const SPEC: Dtype = T::DTYPE;
    const THREADS: u32 = WARP.block_threads();
    const BLOCKS_PER_SM: u32 = 12;

    unsafe fn run(params: &InspectParams, block: u64) {
        let Batches { rows, len, .. } = params.matrices;
        let Some((line, _)) = WARP.member(block, len * rows) else { return };
        let (member, row) = div_rem(line, rows);
        let ([matrix], (first, end)) = (
            params.matrices.member::<T>(member),
            if params.are_lower { (0, row) } else { (row + 1, rows) },
        );
        let columns = (first + u64::from(WARP.rank())..end).step_by(WARP_SIZE as usize);
        // Any number of threads may write this same value.
        if !Finding::of_entries(columns.map(|column| matrix.at(row, column).load())).0.is_finite() {
            Global::new(params.statuses).offset(member as i64).store(f64::NAN);
        }
    }
}

/// Launch with a warp for each row of each member.
#[derive(Clone, Copy, Debug, DeviceCopy)]
#[repr(C)]
pub struct ClearParams {
    /// The results.
    pub matrices: Batches<1>,
    /// The [statuses](super::status).
    pub statuses: u64,
    /// Which of them each result goes with.
    pub reported: Axes<1>,
    /// Whether the results are lower triangles, with zeros to write above them.
    pub are_lower: bool,
}

impl Params for ClearParams {
    type Spec = Dtype;
}

/// Sets the results of `T` to NaN whose members have none.
pub struct Clear<T>(PhantomData<T>);

impl<T: Field> Kernel for Clear<T> {
    type Params = ClearParams;
    const SPEC: Dtype = T::DTYPE;
    const THREADS: u32 = WARP.block_threads();
    const BLOCKS_PER_SM: u32 = 12;

    unsafe fn run(params: &ClearParams, block: u64) {
        let Batches { rows, columns: [columns], len, .. } = params.matrices;
        let Some((line, _)) = WARP.member(block, len * rows) else { return };
        let (member, row) = div_rem(line, rows);
        let status =
            Global::<f64>::new(params.statuses).offset(params.reported.offsets(member)[0]).load();
        let (first, value) = match has_result(status) {
            true if params.are_lower => (row + 1, T::ZERO),
            true => return,
            false => (0, T::nan()),
        };
        let [matrix] = params.matrices.member::<T>(member);
        for column in (first + u64::from(WARP.rank())..columns).step_by(WARP_SIZE as usize) {
            matrix.at(row, column).store(value);
        }
    }
}
