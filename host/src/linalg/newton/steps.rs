//! Newton's iteration with a launch for each step, and several blocks for a member.

use ferrokern_kernels::arch::WARP_SIZE;
use ferrokern_kernels::index::WideDivisor;
use ferrokern_kernels::kernel::Variant;
use ferrokern_kernels::linalg::newton::{
    JudgeParams, JudgeStepParams, NewtonParams, Squares, StepParams, StepSpec, Stopping,
};
use ferrokern_kernels::scalar::{Dtype, VECTOR_BYTES};

use super::NewtonReport;
use super::aligned::Aligned;
use super::judging::Judge;
use super::products::begin;
use crate::device::{Buffer, Card, Grid};
use crate::linalg::launch::{batches, launch_threads};
use crate::{Field, Result, View, ViewMut};

// These figures are fitted to orders from 73 to 370 on an H200.

/// The cycles of a block in which nothing is multiplied. Another on its multiprocessor can hide them.
const BLOCK_CYCLES: f64 = 6000.0;

/// What a block takes for each byte that its warps stream.
const BYTE_CYCLES: f64 = 0.008;

/// The launches before and after the steps.
const OTHER_CYCLES: f64 = 45_000.0;

/// The share of their peak that the tensor cores reach here, and on chip.
const EFFICIENCY: f64 = 0.8;
const ON_CHIP_EFFICIENCY: f64 = 0.85;

/// What a step takes besides on chip, if a member has more warps than a multiprocessor has schedulers. Too few others are then
/// there to hide its barriers.
const ON_CHIP_CYCLES: f64 = 4000.0;

/// That share in a step by GEMM on an H100, the side of its tiles, and the cycles of its launches.
const BY_GEMM: (f64, u32, f64) = (0.55, 64, 22_000.0);

/// The kernel for `members` of order `n`, if it is faster than GEMM and than the one that would keep them `on_chip`.
pub fn choose(
    card: &Card,
    (dtype, n, members): (Dtype, usize, u64),
    stopping: Stopping,
    on_chip: Option<&Variant<NewtonParams>>,
) -> Option<&'static Variant<StepParams>> {
    let is_forced = card.forces::<StepParams>() || card.forces::<JudgeStepParams>();
    // To stop early, the call would have to wait for the device.
    let stays = on_chip.is_some() && (stopping.early || card.forces::<NewtonParams>());
    if !is_forced && (stays || card.forces::<JudgeParams>()) {
        return None;
    }
    let n = u32::try_from(n).ok()?;
    let (multiprocessors, rate) = (card.multiprocessors, f64::from(card.rates.f64));
    let other = match on_chip {
        Some(on_chip) => {
            let rounds = members.div_ceil(multiprocessors.into()) as f64;
            let step = 2.0 * f64::from(on_chip.spec.size).powi(3) / rate / ON_CHIP_EFFICIENCY;
            let is_large = on_chip.spec.team.size() > 4 * WARP_SIZE;
            rounds * (step + if is_large { ON_CHIP_CYCLES } else { 0.0 })
                - OTHER_CYCLES / f64::from(stopping.steps)
        }
        // A judged step by GEMM passes over memory twice more.
        None if stopping.early => f64::INFINITY,
        None => {
            let (efficiency, side, launches) = BY_GEMM;
            let step = 2.0 * f64::from(n.next_multiple_of(side).pow(2) * n) / rate / efficiency;
            launches + members as f64 / f64::from(multiprocessors) * step
        }
    };
    // Small members need no search.
    (is_forced || other > 0.0).then_some(())?;
    let of_type = |variant: &'static Variant<StepParams>| {
        (variant.spec.dtype == dtype).then_some(())?;
        Some((step_cycles(card, variant, n, members)?, variant))
    };
    let (cycles, variant) = card.search(|card| card.cheapest(of_type))?;
    (is_forced || cycles < other).then_some(variant)
}

/// `None` if the variant does not take order `n`.
fn step_cycles(card: &Card, variant: &Variant<StepParams>, n: u32, members: u64) -> Option<f64> {
    let (spec, warps) = (variant.spec, StepSpec::warps(n));
    let by_threads = Some(variant.threads / WARP_SIZE / warps).filter(|&blocks| blocks > 0)?;
    let blocks =
        (members * u64::from(n.div_ceil(spec.width))).div_ceil(card.multiprocessors.into());
    let resident = by_threads.min(card.blocks_fitting(spec.shared_bytes(n)));
    let resident = Some(blocks.min(resident.into()) as u32).filter(|&blocks| blocks > 0)?;
    // The busiest of the four schedulers sets the pace.
    let rows = f64::from(16 * (warps * resident).next_multiple_of(4)) / f64::from(resident);
    let arithmetic =
        2.0 * rows * f64::from(n * spec.width) / f64::from(card.rates.f64) / EFFICIENCY;
    let streaming = f64::from(2 * n * n) * spec.dtype.size() as f64 * BYTE_CYCLES;
    Some(blocks as f64 * (arithmetic + streaming + BLOCK_CYCLES / f64::from(resident)))
}

/// The least shared memory that keeps a multiprocessor from taking more than its share of a few `blocks`. Those of a dependent
/// launch go wherever room comes free first, and would pile up there.
fn spreading_bytes(card: &Card, blocks: u64) -> u32 {
    match blocks.div_ceil(card.multiprocessors.into()) {
        share @ 2..=4 => card.shared_bytes_for(share as u32 + 1) + VECTOR_BYTES as u32,
        _ => 0,
    }
}

/// Queues the iteration into `x`, and fills the `report`. All batches have one shape, and are not empty.
pub fn iterate<T: Field>(
    variant: &Variant<StepParams>,
    (a, start): (View<'_, T>, Option<View<'_, T>>),
    mut x: ViewMut<'_, T>,
    stopping: Stopping,
    report: &NewtonReport,
) -> Result<()> {
    let (device, (batch, [n, _], _)) = (a.device(), a.layout().matrices());
    // The kernel takes column-major matrices, so these hold transposes.
    let [own_a, first, second] = [(); 3].map(|()| Aligned::staggered_like(a));
    let (mut own_a, mut turns) = (own_a?, [first?, second?]);
    own_a.view_mut()?.copy_from(a.t())?;
    let a = own_a.view()?.t();
    begin(a, start, turns[0].view_mut()?.t())?;

    let (members, n) = (batch.len() as u64, n as u32);
    let (strips, warps) = (u64::from(n.div_ceil(variant.spec.width)), StepSpec::warps(n));
    let blocks = members * strips;
    let shared_bytes = variant.spec.shared_bytes(n).max(spreading_bytes(device.card(), blocks));
    let grid = Grid { blocks, threads: warps * WARP_SIZE, shared_bytes };
    let squares =
        Buffer::new(device, grid.blocks as usize * warps as usize * size_of::<Squares>())?;
    let (first_judged, mut step) = (stopping.first_judged(), 0);
    loop {
        let factors = batches([a, turns[0].view()?.t()]);
        let judge = Judge::new((device, report), Some(factors), &turns[1], stopping)?;
        let params = StepParams {
            iterates: judge.iterates,
            strips: WideDivisor::new(strips),
            step,
            has_reports: step > first_judged,
            squares: if step < first_judged { 0 } else { squares.address() },
        };
        // SAFETY: all three batches are live and lie as the kernel needs, and a report is written before it is read.
        unsafe {
            device.launch(variant, grid, &params)?;
            if step >= first_judged {
                launch_threads::<_, T>(
                    device,
                    members * u64::from(WARP_SIZE),
                    &JudgeStepParams(params),
                )?;
                if judge.is_over(step)? {
                    judge.confirm::<T>()?;
                    return x.copy_from(turns[0].view()?.t());
                }
            }
        }
        turns.reverse();
        step += 1;
    }
}
