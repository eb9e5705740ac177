//! Whether Newton's iteration goes in strips, and with which kernel.

use ferrokern_kernels::arch::WARP_SIZE;
use ferrokern_kernels::kernel::Variant;
use ferrokern_kernels::linalg::newton::{
    JudgeParams, JudgeStepParams, NewtonParams, PackParams, Packing, StepParams, Stopping,
};
use ferrokern_kernels::scalar::Dtype;

use crate::cost::overlapped;
use crate::device::Card;

/// The most tiles in a batch, and the most tasks in a launch.
pub const MOST_TASKS: u64 = (1 << 30) - 1;

// These figures are fitted to orders from 70 to 330 on an H200.

/// The cycles of a task that is alone, apart from the waits for its tiles.
const TASK_CYCLES: f64 = 5700.0;

/// What a task takes of its multiprocessor for each byte that its warps stream.
const BYTE_CYCLES: f64 = 0.028;

/// The wait for the tiles that a warp has loaded ahead.
const LOAD_CYCLES: f64 = 290.0;

/// What that grows by for each byte of an element, if the matrices outgrow L2.
const MISS_CYCLES: f64 = 59.0;

/// From the end of a member's step to the start of its next.
const HANDOVER_CYCLES: f64 = 860.0;

/// The launches before and after the steps.
const OTHER_CYCLES: f64 = 24_000.0;

/// The share of their peak that the tensor cores reach here, and on chip.
const EFFICIENCY: f64 = 0.69;
const ON_CHIP_EFFICIENCY: f64 = 0.85;

/// What a step takes besides on chip, if a member has more warps than a multiprocessor has schedulers. Too few others are then
/// there to hide its barriers.
const ON_CHIP_CYCLES: f64 = 4000.0;

/// That share in a step by GEMM on an H100, the side of its tiles, and the cycles of its launches.
const BY_GEMM: (f64, u32, f64) = (0.55, 64, 22_000.0);

const SCHEDULERS: u32 = 4;

#[derive(Clone, Copy)]
pub struct StepPlan {
    pub variant: &'static Variant<StepParams>,
    pub packing: Packing,
    pub members: u32,
    /// The blocks on a multiprocessor.
    pub resident: u32,
}

/// The plan for `members` of order `n`, if it is faster than GEMM and than the kernel that would keep them `on_chip`.
pub fn choose(
    card: &Card,
    (dtype, n, members): (Dtype, usize, u64),
    stopping: Stopping,
    on_chip: Option<&Variant<NewtonParams>>,
) -> Option<StepPlan> {
    let is_forced = card.forces::<StepParams>()
        || card.forces::<JudgeStepParams>()
        || card.forces::<PackParams>();
    // To stop early, the call would have to wait for the device.
    let stays = on_chip.is_some() && (stopping.early || card.forces::<NewtonParams>());
    if !is_forced && (stays || card.forces::<JudgeParams>()) {
        return None;
    }
    let packing = Packing::new(u32::try_from(n).ok()?);
    (members.checked_mul(packing.tiles())? <= MOST_TASKS).then_some(())?;
    // A and X are read and packed, and the result is written.
    let packing_cycles =
        card.memory_cycles(6.0 * (members * packing.elements()) as f64 * dtype.size() as f64);
    let (multiprocessors, rate) = (card.multiprocessors, f64::from(card.rates.f64));
    let other = match on_chip {
        Some(on_chip) => {
            let rounds = members.div_ceil(multiprocessors.into()) as f64;
            let step = 2.0 * f64::from(on_chip.spec.size).powi(3) / rate / ON_CHIP_EFFICIENCY;
            let is_large = on_chip.spec.team.size() > SCHEDULERS * WARP_SIZE;
            rounds * (step + if is_large { ON_CHIP_CYCLES } else { 0.0 })
                - (OTHER_CYCLES + packing_cycles) / f64::from(stopping.steps)
        }
        // A judged step by GEMM passes over memory twice more.
        None if stopping.early => f64::INFINITY,
        None => {
            let (efficiency, side, launches) = BY_GEMM;
            let padded = n.next_multiple_of(side as usize) as f64;
            let step = 2.0 * padded * padded * n as f64 / rate / efficiency;
            launches + members as f64 / f64::from(multiprocessors) * step
        }
    };
    // Small members need no search.
    (is_forced || other > TASK_CYCLES).then_some(())?;
    let cheapest = |variant: &'static Variant<StepParams>| {
        (variant.spec.dtype == dtype).then_some(())?;
        let by_threads = variant.threads / WARP_SIZE / packing.down;
        (by_threads > 0).then_some(())?;
        let most = by_threads.min(card.blocks_fitting(variant.spec.shared_bytes(packing)));
        let plan = |resident| StepPlan { variant, packing, members: members as u32, resident };
        // Fewer blocks than a step has tasks can be faster, since each task then has more of its multiprocessor.
        let plans = (1..=most.min(plan(1).tasks().div_ceil(multiprocessors))).map(plan);
        plans.map(|plan| (plan.step_cycles(card), plan)).min_by(|a, b| a.0.total_cmp(&b.0))
    };
    let (cycles, plan) = card.search(|card| card.cheapest(cheapest))?;
    (is_forced || cycles < other).then_some(plan)
}

impl StepPlan {
    pub fn strips(&self) -> u32 {
        self.packing.across.div_ceil(self.variant.spec.across)
    }

    /// Those of one step.
    pub fn tasks(&self) -> u32 {
        self.members * self.strips()
    }

    /// The bytes of A, or of an iterate, once it is packed.
    pub fn batch_bytes(&self) -> usize {
        self.members as usize * self.packing.elements() as usize * self.variant.spec.dtype.size()
    }

    /// A step takes as long as the card needs for all its tasks, or as a member needs for its widest.
    fn step_cycles(&self, card: &Card) -> f64 {
        let mean = f64::from(self.packing.across) / f64::from(self.strips());
        let waves = f64::from(self.tasks()) / f64::from(card.multiprocessors * self.resident);
        let all = waves * self.wave_cycles(card, mean);
        all.max(self.wave_cycles(card, mean.ceil()) + HANDOVER_CYCLES)
    }

    /// What the blocks of a multiprocessor take for a task each, of this many `tiles` across.
    fn wave_cycles(&self, card: &Card, tiles: f64) -> f64 {
        let (Self { packing, resident, .. }, spec) = (*self, self.variant.spec);
        let (blocks, depth) = (f64::from(resident), 2.0 * f64::from(packing.across));
        let tile = (packing.elements() / packing.tiles()) as f64;
        // The busiest scheduler sets the pace.
        let warps = f64::from((packing.down * resident).next_multiple_of(SCHEDULERS));
        let products = warps * depth * tiles.max(f64::from(spec.across - 1));
        let arithmetic = products * 8.0 * tile / f64::from(card.rates.f64) / EFFICIENCY;
        let size = spec.dtype.size() as f64;
        let streaming = blocks * depth * f64::from(packing.down) * tile * size * BYTE_CYCLES;
        let outgrows_l2 = 3 * self.batch_bytes() > card.l2_bytes;
        let wait = LOAD_CYCLES + if outgrows_l2 { size * MISS_CYCLES } else { 0.0 };
        overlapped([arithmetic, streaming, depth / f64::from(spec.ahead) * wait + TASK_CYCLES])
    }
}
