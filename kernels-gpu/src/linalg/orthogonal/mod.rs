//! Decompositions by orthogonal transformations: [`Qr`], [`Eigh`], [`Svd`] and [`LeastSquares`].
//!
//! Each is a [`Job`] that a group of threads does on a copy of the member in its [`Workspace`], in one launch or in one for
//! each [`Phase`]. All are built from reflectors and rotations, and are written once for every size of group and for both
//! kinds of memory.
//!
//! The copy is scaled by powers of two until its largest entry is near 1. Nothing then overflows, and what would
//! underflow is far below the rounding errors.

mod band;
mod bidiagonal;
mod divide;
mod eigh;
mod full_rank;
mod group;
mod home;
mod householder;
mod jacobi;
mod least_squares;
mod merge;
mod qr;
mod register_columns;
mod rotation;
mod svd;
mod tiny_columns;
mod tiny_least_squares;
mod tiny_qr;
mod transfer;
mod triangularize;
mod tridiagonal;
mod workspace;

use core::marker::PhantomData;

use cust_core::DeviceCopy;
pub use divide::{Divide, DivideBidiagonal, Leaves};
pub use eigh::Eigh;
pub use full_rank::FullRank;
use group::Group;
pub use home::{Home, InMemory, OnChip, Phase, Scope, Spread, WithinWarp};
pub use jacobi::Jacobi;
pub use least_squares::LeastSquares;
pub use merge::Merge;
pub use qr::{ApplyQ, Qr};
pub use register_columns::RegisterColumns;
pub use svd::Svd;
pub use tiny_least_squares::TinyFullRank;
pub use tiny_qr::TinyQr;
pub use workspace::{Needs, Workspace};

use crate::arch::Target;
use crate::kernel::{Kernel, Params};
use crate::linalg::TeamSpec;
use crate::scalar::{Dtype, Field};

/// What is done to each member of a batch. Its extents are from 1 to [`MOST_LINES`].
pub trait Job: DeviceCopy + 'static {
    /// Whether much of it falls to a single thread, so that a smaller group wastes less.
    const IS_SERIAL: bool = false;

    /// How many members there are.
    fn members(&self) -> u64;

    /// What each needs of its workspace.
    fn needs(&self) -> Needs;

    /// How many steps its reduction has, if it is written in [phases](Phase).
    fn steps(&self) -> u32 {
        0
    }

    /// Does it for one `member`.
    ///
    /// # Safety
    /// The whole group must reach this same call, with a workspace that meets the needs and that it alone uses.
    unsafe fn run<T: Field, H: Home>(&self, group: Group<'_, H>, member: u64);
}

/// The most rows or columns of a matrix.
pub const MOST_LINES: usize = 1 << 30;

/// Launch with the groups that the workspace is for, in whole warps. On chip they need its memory.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct JobParams<J> {
    /// What to do.
    pub job: J,
    /// Where to do it.
    pub workspace: Workspace,
}

// SAFETY: both fields are.
unsafe impl<J: DeviceCopy> DeviceCopy for JobParams<J> {}

/// What a planner knows of such a kernel.
#[derive(Clone, Copy, Debug)]
pub struct JobSpec {
    /// The element type.
    pub dtype: Dtype,
    /// See [`Home::SCOPE`].
    pub scope: Scope,
    /// See [`Home::LANES`].
    pub lanes: u32,
    /// See [`Home::HELD`].
    pub held: Option<[u32; 2]>,
}

impl<J: Job> Params for JobParams<J> {
    type Spec = JobSpec;
}

/// A job with a thread for each member. Launch as the [`TeamSpec`] says, whose size bounds the columns, and
/// unless the kernel says otherwise, the rows.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct TinyParams<J>(pub J);

// SAFETY: the field is.
unsafe impl<J: DeviceCopy> DeviceCopy for TinyParams<J> {}

impl<J: Job> Params for TinyParams<J> {
    type Spec = TeamSpec;
}

/// The job `J` on matrices of `T`, by groups of the home `H`.
pub struct Decompose<J, T, H>(PhantomData<(J, T, H)>);

impl<J: Job, T: Field, H: Home> Kernel for Decompose<J, T, H> {
    type Params = JobParams<J>;
    const SPEC: JobSpec =
        JobSpec { dtype: T::DTYPE, scope: H::SCOPE, lanes: H::LANES, held: H::HELD };
    const THREADS: u32 = H::THREADS;
    const BLOCKS_PER_SM: u32 = H::BLOCKS_PER_SM;
    const CLUSTER: u32 = H::CLUSTER;
    const TARGET: Target = if H::CLUSTER > 1 { Target::Sm90 } else { Target::Sm80 };

    unsafe fn run(JobParams { job, workspace }: &JobParams<J>, block: u64) {
        Group::<H>::for_each_member::<T>(workspace, block, job.members(), |group, member| {
            job.run::<T, H>(group, member);
        });
    }
}
