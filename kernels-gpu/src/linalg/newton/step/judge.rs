//! The verdicts on the steps of a launch.

use core::marker::PhantomData;

use cust_derive::DeviceCopyCore as DeviceCopy;

use super::StepParams;
use crate::arch::{Target, WARP_SIZE, grid_dependency_wait, lane_index, launch_dependents};
use crate::block::Team;
use crate::index::array_of;
use crate::kernel::{Kernel, Params};
use crate::linalg::newton::{Progress, Verdict};
use crate::operator::Add;
use crate::scalar::{Dtype, Real};

const WARP: Team = Team::of(WARP_SIZE);

/// Launch after a [`Step`](super::Step) that had these parameters, with a warp for each member.
#[derive(Clone, Copy, Debug, DeviceCopy)]
#[repr(C)]
pub struct JudgeStepParams(pub StepParams);

impl Params for JudgeStepParams {
    type Spec = Dtype;
}

/// Judges each member of `T` by its warps' [`Squares`](super::Squares).
pub struct JudgeStep<T>(PhantomData<T>);

impl<T: Real> Kernel for JudgeStep<T> {
    type Params = JudgeStepParams;
    const SPEC: Dtype = T::DTYPE;
    const THREADS: u32 = WARP.block_threads();
    const BLOCKS_PER_SM: u32 = 8;
    const TARGET: Target = Target::Sm90;
    const DEPENDENT_LAUNCH: bool = true;

    unsafe fn run(JudgeStepParams(params): &JudgeStepParams, block: u64) {
        let (stopping, n, [first, last]) =
            (&params.stopping, params.packed.packing.n.into(), params.steps);
        grid_dependency_wait();
        launch_dependents();
        let Some((member, _)) = WARP.member(block, params.packed.members.into()) else { return };
        let mut progress = params.progress(member as u32);
        if progress.verdict != Verdict::Running {
            return;
        }
        for step in first.max(stopping.first_judged())..=last {
            let (mut sums, mut warp) = ([0.0; 3], lane_index());
            while warp < params.warps() {
                let squares = params.squares(member as u32, step).offset(warp.into()).load();
                (sums, warp) = (array_of(|which| sums[which] + squares[which]), warp + WARP_SIZE);
            }
            let [of_r, of_a, of_x] = array_of(|which| WARP.reduce::<_, Add>(sums[which]));
            progress = Progress::judge(stopping, n, step, progress.residual, T::nearest(of_r));
            if progress.is_doubtful::<T, _>(stopping, n, [of_a, of_x]) {
                progress.verdict = Verdict::Unconfirmed;
            }
        }
        if lane_index() == 0 {
            params.report(member as u32).store(progress);
        }
    }
}
