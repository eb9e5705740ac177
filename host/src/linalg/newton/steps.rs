//! Newton's iteration with a launch for each step, and several blocks for a member.

use ferrokern_kernels::arch::WARP_SIZE;
use ferrokern_kernels::index::WideDivisor;
use ferrokern_kernels::kernel::Variant;
use ferrokern_kernels::linalg::newton::{
    JudgeParams, JudgeStepParams, NewtonParams, Squares, StepParams, StepSpec, Stopping,
};
use ferrokern_kernels::scalar::Dtype;

use super::NewtonReport;
use super::aligned::{Aligned, is_aligned};
use super::judging::Judge;
use super::products::begin;
use crate::cost::overlapped;
use crate::device::{Buffer, Card, Grid};
use crate::linalg::launch::{batches, launch_threads};
use crate::{Field, Result, View, ViewMut};

/// The cycles of a launch in which nothing is multiplied.
const LAUNCH_CYCLES: f64 = 3000.0;

/// Those of a block, which another on its multiprocessor can hide.
const BLOCK_CYCLES: f64 = 3500.0;

/// The launches before and after the steps.
const OTHER_LAUNCHES: f64 = 14.0;

/// The bytes that a multiprocessor gets from L2 in a cycle, while all do.
const L2_BYTES: f64 = 26.0;

/// The share of their peak that the tensor cores reach.
const EFFICIENCY: f64 = 0.85;

/// The kernel for `members` of order `n`, if it is faster than the one that would keep them `on_chip`.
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
    let of_type = |variant: &'static Variant<StepParams>| {
        (variant.spec.dtype == dtype).then_some(())?;
        Some((step_cycles(card, variant, n, members)?, variant))
    };
    let (cycles, variant) = card.search(|card| card.cheapest(of_type))?;
    let Some(on_chip) = on_chip.filter(|_| !is_forced) else { return Some(variant) };
    let rounds = members.div_ceil(card.multiprocessors.into()) as f64;
    let (size, steps) = (f64::from(on_chip.spec.size), f64::from(stopping.steps));
    let saved = rounds * multiplying(card, 2.0 * size.powi(3)) - cycles;
    (steps * saved > OTHER_LAUNCHES * LAUNCH_CYCLES).then_some(variant)
}

fn multiplying(card: &Card, multiply_adds: f64) -> f64 {
    multiply_adds / f64::from(card.rates.f64) / EFFICIENCY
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
    let arithmetic = multiplying(card, 2.0 * rows * f64::from(n * spec.width));
    let fetching = f64::from(2 * n * n) * spec.dtype.size() as f64 / L2_BYTES;
    let block = overlapped([arithmetic, fetching]) + BLOCK_CYCLES / f64::from(resident);
    Some(LAUNCH_CYCLES + blocks as f64 * block)
}

/// Queues the iteration into `x`, and fills the `report`. All batches have one shape, and are not empty.
pub fn iterate<T: Field>(
    variant: &Variant<StepParams>,
    (a, start): (View<'_, T>, Option<View<'_, T>>),
    mut x: ViewMut<'_, T>,
    stopping: Stopping,
    report: &NewtonReport,
) -> Result<()> {
    let (device, (batch, [n, _], strides)) = (a.device(), a.layout().matrices());
    let suits = is_aligned(a) && strides.column == 1 && n.is_multiple_of(2);
    let own_a = (!suits).then(|| Aligned::copy_of(a)).transpose()?;
    let a = own_a.as_ref().map_or(Ok(a), Aligned::view)?;
    let mut turns = [Aligned::like(a)?, Aligned::like(a)?];
    begin(a, start, turns[0].view_mut()?)?;

    let (members, n) = (batch.len() as u64, n as u32);
    let (strips, warps) = (u64::from(n.div_ceil(variant.spec.width)), StepSpec::warps(n));
    let (threads, shared_bytes) = (warps * WARP_SIZE, variant.spec.shared_bytes(n));
    let grid = Grid { blocks: members * strips, threads, shared_bytes };
    let squares =
        Buffer::new(device, grid.blocks as usize * warps as usize * size_of::<Squares>())?;
    let (first_judged, mut step) = (stopping.first_judged(), 0);
    loop {
        let factors = batches([a, turns[0].view()?]);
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
                    return x.copy_from(turns[0].view()?);
                }
            }
        }
        turns.reverse();
        step += 1;
    }
}
