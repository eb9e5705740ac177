//! Chooses the group that works on each member, and launches it.

use ferrokern_kernels::arch::WARP_SIZE;
use ferrokern_kernels::kernel::{Listed, Variant};
use ferrokern_kernels::linalg::TeamSpec;
use ferrokern_kernels::linalg::orthogonal::{
    Job, JobParams, JobSpec, Needs, Phase, Scope, TinyParams, Workspace,
};

use crate::device::{Card, Grid};
use crate::linalg::launch::{launch_teams, smallest_holding};
use crate::{Array, Device, Error, Field, Result};

/// The groups of a warp wait on their own arithmetic, so a multiprocessor should hold at least this many warps.
const LEAST_WARPS: u64 = 8;

/// One block reduces a smaller member sooner than a launch for each phase does.
const LEAST_SPREAD_ENTRIES: u64 = 1 << 15;

struct Plan<P: Listed> {
    variant: &'static Variant<P>,
    workspace: Workspace,
    grid: Grid,
    /// Whether it suits the members, and is not merely legal.
    is_apt: bool,
}

/// Queues a `job` on a batch that is not empty.
///
/// # Safety
/// Its arrays must be live, of `T`, and as it describes them, with its results free to be written.
pub unsafe fn launch<T: Field, J: Job>(device: &Device, operation: &str, job: J) -> Result<()>
where
    JobParams<J>: Listed<Spec = JobSpec>,
{
    let (needs, members) = (job.needs(), job.members());
    let best = |card: &Card| {
        let of_type =
            card.candidates::<JobParams<J>>().filter(|variant| variant.spec.dtype == T::DTYPE);
        let plans =
            of_type.filter_map(|variant| plan(card, variant, (needs, job.steps()), members));
        // The list has the registers first, and then the narrowest groups.
        plans.min_by_key(|plan: &Plan<JobParams<J>>| !plan.is_apt)
    };
    let Plan { variant, mut workspace, grid, .. } =
        device.card().search(best).ok_or_else(|| Error::unsupported(operation, T::DTYPE))?;
    let shape = [workspace.groups as usize, workspace.len as usize];
    let in_memory = matches!(variant.spec.scope, Scope::Memory | Scope::Card);
    let scratch =
        in_memory.then(|| Array::<T>::unwritten(device, operation, &shape)).transpose()?;
    workspace.address = scratch.as_ref().map_or(0, Array::address);
    let launches = if variant.spec.scope == Scope::Card { usize::MAX } else { 1 };
    Phase::all(job.steps()).take(launches).try_for_each(|phase| {
        workspace.phase = phase;
        // SAFETY: the caller's contract, and the workspace is made for this job and this grid.
        unsafe { device.launch(variant, grid, &JobParams { job, workspace }) }
    })
}

/// The same, with a thread for each member if the least kernel of that kind that holds `n` rows and columns `suits` it.
///
/// # Safety
/// As for [`launch`].
pub unsafe fn launch_perhaps_tiny<T: Field, J: Job>(
    (device, operation): (&Device, &str),
    job: J,
    n: usize,
    suits: impl Fn(usize) -> bool,
) -> Result<()>
where
    JobParams<J>: Listed<Spec = JobSpec>,
    TinyParams<J>: Listed<Spec = TeamSpec>,
{
    let tiny = smallest_holding::<TinyParams<J>, T>(device, n)
        .filter(|tiny| suits(tiny.spec.size as usize) && !device.card().forces::<JobParams<J>>());
    // SAFETY: the caller's contract.
    unsafe {
        match tiny {
            Some(tiny) => launch_teams(device, tiny, job.members(), &TinyParams(job)),
            None => launch::<T, _>(device, operation, job),
        }
    }
}

fn plan<J: Job>(
    card: &Card,
    variant: &'static Variant<JobParams<J>>,
    (mut needs, steps): (Needs, u32),
    members: u64,
) -> Option<Plan<JobParams<J>>>
where
    JobParams<J>: Listed<Spec = JobSpec>,
{
    let JobSpec { dtype, scope, lanes, held } = variant.spec;
    let tallest = needs.matrices.iter().map(|&[rows, _]| rows).max()?;
    // A column takes its lanes, and a row one thread.
    let mut useful = needs.columns.saturating_mul(lanes).max(tallest);
    if let Some([rows, columns]) = held {
        useful = (needs.columns.max(2) - 1).div_ceil(columns).saturating_mul(lanes);
        let most = if scope == Scope::Warp { WARP_SIZE } else { variant.threads };
        (tallest <= rows && useful <= most).then_some(())?;
        (needs.order, needs.columns) = (needs.order.max(rows), useful);
    }
    let bytes =
        |threads| Workspace::new(&needs, threads, lanes).len.saturating_mul(dtype.size() as u64);
    let whole_warps = useful.div_ceil(WARP_SIZE * variant.cluster).min(variant.threads / WARP_SIZE);
    let (block, room) = (whole_warps * WARP_SIZE, u64::from(card.shared_bytes));

    let (threads, groups, grid, is_apt) = match scope {
        Scope::Warp => {
            let of_warp =
                |threads: u32| bytes(threads).saturating_mul((WARP_SIZE / threads).into());
            // Fewer threads than columns only pay if there are still twice the warps to hide their waits.
            let suits = |&threads: &u32| match threads >= needs.columns {
                true => of_warp(threads) <= room / LEAST_WARPS,
                false => {
                    let warps = members.saturating_mul(threads.into())
                        / u64::from(WARP_SIZE * card.multiprocessors);
                    J::IS_SERIAL && warps.min(room / of_warp(threads)) >= 2 * LEAST_WARPS
                }
            };
            // A column in registers is posted by vectors, which four threads' workspaces keep aligned.
            let least_level = if held.is_some() { 2 } else { 1 };
            let apt = (least_level..=WARP_SIZE.ilog2()).map(|level| 1 << level).find(suits);
            let threads = apt.unwrap_or(WARP_SIZE);
            let warps = (room / of_warp(threads)).min((variant.threads / WARP_SIZE).into());
            let per_block = Some(warps * u64::from(WARP_SIZE / threads)).filter(|&of| of > 0)?;
            let shared_bytes = (warps * of_warp(threads)) as u32;
            let blocks = members.div_ceil(per_block);
            let grid = Grid { blocks, threads: warps as u32 * WARP_SIZE, shared_bytes };
            (threads, members, grid, apt.is_some())
        }
        Scope::Block => {
            let shared_bytes = Some(bytes(block)).filter(|&bytes| bytes <= room)? as u32;
            (block, members, Grid { blocks: members, threads: block, shared_bytes }, true)
        }
        Scope::Memory | Scope::Card => {
            let (resident, fitting) = (
                2 * u64::from(card.multiprocessors),
                (card.scratch_bytes as u64 / bytes(block)).max(1),
            );
            let (groups, blocks) = if scope == Scope::Card {
                // Workspaces last from one launch to the next, so each member needs its own.
                (members, (resident / members).clamp(1, useful.div_ceil(block).into()) as u32)
            } else {
                (
                    members.min(resident / u64::from(variant.cluster)).min(fitting).max(1),
                    variant.cluster,
                )
            };
            // Barriers among blocks are slower, so they only pay where single blocks would leave most of the card idle.
            let entries = u64::from(tallest) * u64::from(needs.columns);
            let is_large =
                useful > variant.threads && (steps == 0 || entries >= LEAST_SPREAD_ENTRIES);
            let is_idle = 4 * members.min(fitting) <= card.multiprocessors.into() && is_large;
            let grid = Grid { blocks: groups * u64::from(blocks), threads: block, shared_bytes: 0 };
            (block * blocks, groups, grid, is_idle == (scope == Scope::Card || blocks > 1))
        }
    };
    let mut workspace = Workspace::new(&needs, threads, lanes);
    workspace.groups = groups;
    Some(Plan { variant, workspace, grid, is_apt })
}
