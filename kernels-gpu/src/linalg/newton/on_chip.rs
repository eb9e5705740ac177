//! All Newton steps for a member in one launch, by one team.
//!
//! A and X stay in shared memory, padded with zeros. With a fixed number of steps only the last two
//! residuals are measured, since no others bear on the report.

use core::marker::PhantomData;

use cust_derive::DeviceCopyCore as DeviceCopy;

use super::cold_start::cold_start;
use super::confirm::residual_bound;
use super::{Progress, Stopping, Verdict};
use crate::arch::{Global, Shared, Target, commit_copies, computed_here, wait_for_copies};
use crate::block::Team;
use crate::index::array_of;
use crate::kernel::{Kernel, Params};
use crate::linalg::{Batches, TeamSpec};
use crate::matrix::Matrix;
use crate::operator::Add;
use crate::scalar::{Field, Scalar};

/// Launch as the [`TeamSpec`] says.
#[derive(Clone, Copy, Debug, DeviceCopy)]
#[repr(C)]
pub struct NewtonParams {
    /// A, the start and the result.
    pub matrices: Batches<3>,
    /// Whether to take the cold start instead of the given one.
    pub is_cold: bool,
    /// When to stop.
    pub stopping: Stopping,
    /// Room for a [`Progress`] for each member.
    pub reports: u64,
}

impl Params for NewtonParams {
    type Spec = TeamSpec;
}

/// A member's matrices in shared memory, and how a team multiplies them.
pub trait Workspace {
    /// The element type.
    type Element: Field;
    /// What the products are taken in: the same, or a wider type.
    type Work: Field;
    /// A thread's share of R.
    type Residual;

    /// The largest order.
    const SIZE: u32;
    /// The rows and columns that X is padded to.
    const FRAME: (u32, u32);
    /// The threads for a member.
    const TEAM: Team;
    /// Shared memory for a member.
    const BYTES: u32;
    /// Registers that a thread should have.
    const REGISTERS: u32;
    /// Where the instructions exist.
    const TARGET: Target;

    /// Starts to fetch `a`.
    ///
    /// # Safety
    /// The whole team must call this, once, with a matrix of order `n`.
    unsafe fn new(a: Matrix<Self::Element>, n: u32) -> Self;

    /// Where an element of X lies.
    fn x(&self, row: u32, column: u32) -> Shared<Self::Work>;

    /// Rounds X to the element type, if the products are taken in a wider one.
    ///
    /// # Safety
    /// As for [`Self::residual`], which must come next.
    unsafe fn round_x(&self) {}

    /// R = I − A·X.
    ///
    /// # Safety
    /// The whole team must reach this same call, with a barrier since the matrices arrived.
    unsafe fn residual(&self) -> Self::Residual;

    /// The sum of the squares in this thread's share of R.
    fn squares(residual: &mut Self::Residual) -> Squares<Self>;

    /// This thread's share of ‖A‖² and of ‖X‖².
    ///
    /// # Safety
    /// There must have been a barrier since X was written.
    unsafe fn squared_norms(&self) -> [Squares<Self>; 2];

    /// X ← X + X·R, if `is_running`. X·R is summed apart, so that X is rounded once in a step.
    ///
    /// # Safety
    /// The whole team must reach this same call.
    unsafe fn correct(&self, residual: &Self::Residual, is_running: bool);
}

/// The type of a workspace's sums of squares.
type Squares<W> = <<W as Workspace>::Work as Field>::Real;

/// Newton's iteration in a workspace `W`.
pub struct Newton<W>(PhantomData<W>);

impl<T: Field, W: Workspace<Element = T>> Kernel for Newton<W> {
    type Params = NewtonParams;
    const SPEC: TeamSpec = TeamSpec {
        dtype: T::DTYPE,
        size: W::SIZE,
        team: W::TEAM,
        shared_bytes: W::TEAM.shared_bytes(W::BYTES),
    };
    const THREADS: u32 = W::TEAM.block_threads();
    const BLOCKS_PER_SM: u32 = W::TEAM.blocks_per_sm(W::REGISTERS);
    const TARGET: Target = W::TARGET;
    const WIDENS_TO_F64: bool = size_of::<W::Work>() > size_of::<T>();

    unsafe fn run(params: &NewtonParams, block: u64) {
        let (team, n, stopping) = (W::TEAM, params.matrices.rows as u32, &params.stopping);
        let Some((member, is_own)) = team.member(block, params.matrices.len) else { return };
        let [a, start, result] = params.matrices.member::<T>(member);
        let workspace = W::new(a, n);
        let given = if params.is_cold { 0 } else { n };
        start.fetch_widened(team, W::FRAME, (given, given), T::convert, |row, column| {
            workspace.x(row, column)
        });
        commit_copies();
        wait_for_copies(0);
        team.sync();
        if params.is_cold {
            cold_start(team, a, n, |row, column, value| {
                workspace.x(row, column).store(value.convert())
            });
            team.sync();
        }

        let mut progress = Progress::START;
        for step in 0.. {
            let is_measured = stopping.early || stopping.steps - step <= 1;
            if is_measured && size_of::<W::Work>() > size_of::<T>() {
                // The report is about the X that is returned.
                workspace.round_x();
            }
            let mut residual = workspace.residual();
            if is_measured {
                let squares: T::Real = team.reduce::<_, Add>(W::squares(&mut residual)).convert();
                if progress.verdict == Verdict::Running {
                    progress =
                        Progress::judge(stopping, n.into(), step, progress.residual, squares);
                }
                if !team.any_in_step(progress.verdict == Verdict::Running) {
                    break;
                }
            }
            workspace.correct(&residual, progress.verdict == Verdict::Running);
        }

        // A workspace may have fetched ahead for a step that never came.
        wait_for_copies(0);
        team.sync();
        let progress = Self::confirm(params, member, &workspace, progress);
        if is_own {
            result.write(team, W::SIZE, n, |row, column| workspace.x(row, column).load().convert());
            if team.rank() == 0 {
                Global::new(params.reports).offset(member as i64).store(progress);
            }
        }
    }
}

impl<T: Field, W: Workspace<Element = T>> Newton<W> {
    /// The report on a member that has stopped, with its residual measured again if that is in doubt.
    ///
    /// # Safety
    /// The whole team must reach this same call, with a barrier since X was written.
    unsafe fn confirm(
        params: &NewtonParams,
        member: u64,
        workspace: &W,
        progress: Progress,
    ) -> Progress {
        let (team, n, stopping) = (W::TEAM, params.matrices.rows as u32, &params.stopping);
        let shares = workspace.squared_norms();
        let norms = array_of(|matrix| team.reduce::<_, Add>(shares[matrix]));
        let is_doubtful = progress.is_doubtful::<T, _>(stopping, n.into(), norms);
        if !team.any_in_step(is_doubtful) {
            return progress;
        }
        // Found anew, A takes no registers from the steps.
        let a = params.matrices.member::<T>(computed_here(member as i64) as u64)[0];
        let (mut squares, mut element) = (Squares::<W>::ZERO, team.rank());
        while element < n * n {
            let (row, column) = (element / n, element % n);
            let factors = |k| (a.at(row, k).load().convert(), workspace.x(k, column).load());
            let bound = residual_bound(n, row == column, factors);
            (squares, element) = (bound.add_square(squares), element + team.size());
        }
        let squares: T::Real = team.reduce::<_, Add>(squares).convert();
        if is_doubtful { progress.confirmed(stopping, squares) } else { progress }
    }
}
