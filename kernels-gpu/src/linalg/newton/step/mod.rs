//! Newton's steps with several blocks for a member, where it does not fit on chip or too few would leave the card idle.
//!
//! A strip of columns of X needs no other strip's residual: R = I − A·X, then X ← X + X·R. So a *task* is one step for one
//! [`Strip`] of one member, and R never reaches global memory.
//!
//! One launch can take many steps. Its blocks then draw tickets for the tasks, which go step by step, and a task waits for
//! its member's step before. That has lower tickets, so other work on the card cannot deadlock it. No block waits for the
//! end of a whole step, and the batch need not divide evenly among the multiprocessors.
//!
//! A step writes the next X, into a second batch, before the last is [judged](JudgeStep). A member that stops takes no more
//! steps, so the X that its report is about stays where it is.

mod judge;
mod pack;
mod packed;
mod strip;

use core::marker::PhantomData;

use cust_derive::DeviceCopyCore as DeviceCopy;

pub use judge::{JudgeStep, JudgeStepParams};
pub use pack::{Pack, PackParams};
pub use packed::{PackedBatches, Packing};

use super::{Progress, Stopping, Verdict};
use crate::arch::{
    Counter, Global, Shared, Target, WARP_SIZE, block_size, grid_dependency_wait, lane_index,
    launch_dependents, opaque, shuffle, sync_block, thread_index, uniform_warp_index,
};
use crate::index::NarrowDivisor;
use crate::kernel::{Kernel, Params};
use crate::operator::Add;
use crate::scalar::{Dtype, Number, Real};
use crate::warp;
use packed::TILE_LEN;
use strip::{Fragments, STRIP_START_BYTES, Strip};

/// ‖R‖², ‖A‖² and ‖X‖² over a warp's part of a strip.
pub type Squares = [f64; 3];

/// Launch with a warp for each row of tiles, and the shared memory of the spec. A single step takes a block for each task.
/// Several take any number of blocks, and counters that are zero. There must be fewer than 2³⁰ tasks.
#[derive(Clone, Copy, Debug, DeviceCopy)]
#[repr(C)]
pub struct StepParams {
    /// The matrices.
    pub packed: PackedBatches,
    /// Strips in a member, of which none may be wider than the spec's.
    pub strips: NarrowDivisor,
    /// Members in the batch.
    pub members: NarrowDivisor,
    /// The first step of the launch, and its last. The last of all only measures its residual.
    pub steps: [u32; 2],
    /// When to stop. To stop early takes a launch for each step.
    pub stopping: Stopping,
    /// A [`Progress`] for each member, which is read if an earlier launch has been judged.
    pub reports: u64,
    /// Room for the [`Squares`] of each warp of each task, for two steps.
    pub squares: u64,
}

impl StepParams {
    fn report(&self, member: u32) -> Global<Progress> {
        Global::new(self.reports).offset(member.into())
    }

    /// How a `member` stood before this launch.
    ///
    /// # Safety
    /// It must exist.
    unsafe fn progress(&self, member: u32) -> Progress {
        let has_reports = self.steps[0] > self.stopping.first_judged();
        if has_reports { self.report(member).load() } else { Progress::START }
    }

    /// The warps that take a step for a member.
    fn warps(&self) -> u32 {
        self.strips.get() * self.packed.packing.down
    }

    /// Their squares.
    fn squares(&self, member: u32, step: u32) -> Global<Squares> {
        let before = 2 * i64::from(member) + i64::from(step % 2);
        Global::new(self.squares).offset(before * i64::from(self.warps()))
    }

    /// The task with this `ticket`, if there is one.
    fn task(&self, ticket: u32) -> Option<Task> {
        let (rest, strip) = self.strips.div_rem(ticket);
        let (earlier, member) = self.members.div_rem(rest);
        let [first, last] = self.steps;
        (earlier <= last - first).then(|| Task { step: first + earlier, member, strip })
    }
}

#[derive(Clone, Copy)]
struct Task {
    step: u32,
    member: u32,
    strip: u32,
}

/// What a planner knows of such a kernel.
#[derive(Clone, Copy, Debug)]
pub struct StepSpec {
    /// The element type.
    pub dtype: Dtype,
    /// The most tiles across a strip. Any narrower strip takes as long as one of `across` − 1.
    pub across: u32,
    /// The tiles that are on their way to a warp.
    pub ahead: u32,
}

impl StepSpec {
    /// Its shared memory.
    pub const fn shared_bytes(&self, packing: Packing) -> u32 {
        STRIP_START_BYTES + packing.down * self.across * TILE_LEN * size_of::<f64>() as u32
    }
}

impl Params for StepParams {
    type Spec = StepSpec;
}

/// The steps for a [`StepSpec`] with these sizes, and with registers for `WARPS` on a multiprocessor.
pub struct Step<T, const ACROSS: usize, const AHEAD: usize, const WARPS: u32>(PhantomData<T>);

impl<T: Real, const ACROSS: usize, const AHEAD: usize, const WARPS: u32> Kernel
    for Step<T, ACROSS, AHEAD, WARPS>
{
    type Params = StepParams;
    const SPEC: StepSpec = StepSpec { dtype: T::DTYPE, across: ACROSS as u32, ahead: AHEAD as u32 };
    const THREADS: u32 = WARPS * WARP_SIZE;
    const TARGET: Target = Target::Sm90;
    const DEPENDENT_LAUNCH: bool = true;
    const WIDENS_TO_F64: bool = size_of::<T>() < size_of::<f64>();

    unsafe fn run(params: &StepParams, block: u64) {
        grid_dependency_wait();
        launch_dependents();
        let (packed, is_single) = (&params.packed, params.steps[0] == params.steps[1]);
        // The first warp signals and the last draws, so that their trips to L2 overlap.
        let draws = thread_index() == block_size() - WARP_SIZE;
        let draw = || {
            if draws && !is_single { Counter(packed.tickets()).take_ticket() } else { block as u32 }
        };
        let mut drawn = draw();
        loop {
            if draws {
                if let Some(task) = params.task(drawn).filter(|task| task.step > params.steps[0]) {
                    let before = (task.step - params.steps[0]) * params.strips.get();
                    Counter(packed.finished(task.member)).wait_for(before);
                }
                Shared::START.store(drawn);
            }
            sync_block();
            // The shuffle shows ptxas that all lanes agree.
            let ticket = shuffle(Shared::<i32>::START.load(), 0) as u32;
            let Some(task) = params.task(ticket) else { return };
            if params.progress(task.member).verdict != Verdict::Running {
                return;
            }
            Self::take(params, task);
            if is_single {
                return;
            }
            drawn = draw();
            sync_block();
            if thread_index() == 0 {
                Counter(packed.finished(task.member)).signal();
            }
        }
    }
}

impl<T: Real, const ACROSS: usize, const AHEAD: usize, const WARPS: u32>
    Step<T, ACROSS, AHEAD, WARPS>
{
    /// # Safety
    /// The whole block must reach this same call, with a barrier since the last, and after the member's step before.
    unsafe fn take(params: &StepParams, task: Task) {
        let (packed, warp) = (&params.packed, uniform_warp_index());
        let strip = Strip::<T, ACROSS, AHEAD>::new(packed.packing, params.strips, task.strip, warp);
        // Hidden, or each address would be kept in registers from its first use to its last.
        let row = |address| packed.tile::<T>(address, task.member, opaque(warp));
        let (a, x) = (packed.negated_a, packed.x(task.step));
        let measure = |which: u32, fragments: Fragments<f64, ACROSS>| {
            let squares = params.squares(task.member, task.step);
            Self::measure(
                squares.offset((task.strip * packed.packing.down + warp).into()),
                which,
                fragments,
            );
        };

        let is_judged = task.step >= params.stopping.first_judged();
        if is_judged {
            for which in 1..opaque(3) {
                measure(which, strip.load(row(if which == 1 { a } else { x })));
            }
        }
        let residual = strip.residual(row(a), strip.load(row(x)));
        if is_judged {
            measure(0, residual);
        }
        if task.step < params.stopping.steps {
            let correction = strip.correction(row(x), residual);
            strip.add(row(x), correction, row(packed.x(task.step + 1)));
        }
    }

    /// Writes the sum of the squares in the warp's `fragments` to one of its `squares`.
    ///
    /// # Safety
    /// Every lane must reach this same call.
    unsafe fn measure(squares: Global<Squares>, which: u32, fragments: Fragments<f64, ACROSS>) {
        let mut share = 0.0;
        for index in 0..4 * ACROSS {
            let entry = fragments[index / 4][index / 2 % 2][index % 2];
            share = Number::mul_add(entry, entry, share);
        }
        let sum = warp::reduce::<_, Add>(share, WARP_SIZE);
        if lane_index() == 0 {
            squares.cast().offset(which.into()).store(sum);
        }
    }
}
