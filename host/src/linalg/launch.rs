//! How the family's kernels are chosen and launched.

use std::cmp::Reverse;

use ferrokern_kernels::block::Team;
use ferrokern_kernels::kernel::{Listed, Variant};
use ferrokern_kernels::linalg::{Batches, TeamSpec};
use ferrokern_kernels::scalar::Dtype;

use crate::array::Untyped;
use crate::array::layout::merge_axes;
use crate::device::Grid;
use crate::{Device, Error, Field, Result, View};

const OPERATION: &str = "inverse";

/// Entries of small matrices that keep a multiprocessor busy.
const BUSY_ENTRIES: u64 = 24_000;

/// The members for each multiprocessor from which a thread for each beats a team that has to pad them.
const MANY_MEMBERS: u64 = 64;

/// Describes batches of one shape, whose matrices have the same number of rows.
pub fn batches<T: Field, const N: usize>(views: [View<'_, T>; N]) -> Batches<N> {
    mixed_batches(views.each_ref().map(View::untyped))
}

/// The same for batches of several types.
pub fn mixed_batches<const N: usize>(arrays: [Untyped; N]) -> Batches<N> {
    let parts = arrays.map(|array| array.layout.matrices());
    Batches {
        rows: parts[0].1[0] as u64,
        columns: parts.map(|(_, [_, columns], _)| columns as u64),
        len: parts[0].0.len() as u64,
        addresses: arrays.map(|array| array.address),
        strides: parts.map(|(_, _, strides)| strides),
        members: merge_axes(parts.each_ref().map(|(batch, ..)| batch)),
    }
}

/// The smallest kernel that takes order `n` and fits the card.
pub fn smallest_holding<P: Listed<Spec = TeamSpec>, T: Field>(
    device: &Device,
    n: usize,
) -> Option<&'static Variant<P>> {
    cheapest::<P, T, _>(device, |spec| (n <= spec.size as usize).then_some(spec.size))
}

/// The same for a batch of `members`. A kernel with many entries in a thread takes fewer instructions for each member, but
/// longer for one. So unless the batch keeps the card busy, it counts as larger than it is, and more threads win a tie.
pub fn fastest_holding<P: Listed<Spec = TeamSpec>, T: Field>(
    device: &Device,
    n: usize,
    members: u64,
) -> Option<&'static Variant<P>> {
    let [busy, many] =
        [BUSY_ENTRIES, MANY_MEMBERS].map(|each| each * u64::from(device.card().multiprocessors));
    cheapest::<P, T, _>(device, |&TeamSpec { size, team, .. }| {
        (n <= size as usize).then_some(())?;
        if members.saturating_mul((size * size).into()) >= busy {
            return Some((size, Reverse(0)));
        }
        let penalty = match team.size() {
            _ if team.is_block() => 0,
            // A thread that is alone waits for no other, but its steps grow with the cube of the size.
            1 => u32::from(size > 6 && members < many),
            threads if size > 2 * threads => size,
            threads if size * size > 64 * threads => size / 4,
            _ => 0,
        };
        Some((size + penalty, Reverse(team.size())))
    })
}

/// The same as [`smallest_holding`], or if none takes `n`, the largest.
pub fn nearest<P: Listed<Spec = TeamSpec>, T: Field>(
    device: &Device,
    n: usize,
) -> Result<&'static Variant<P>> {
    let cost = |size: u32| if n <= size as usize { size } else { u32::MAX - size };
    cheapest::<P, T, _>(device, |spec| Some(cost(spec.size)))
        .ok_or_else(|| Error::unsupported(OPERATION, T::DTYPE))
}

/// The kernel for `T` that fits the card and has the least `cost`.
pub fn cheapest<P: Listed<Spec = TeamSpec>, T: Field, Cost: Ord + Copy>(
    device: &Device,
    cost: impl Fn(&TeamSpec) -> Option<Cost>,
) -> Option<&'static Variant<P>> {
    let card = device.card();
    card.find_least(|spec: &TeamSpec| {
        (spec.dtype == T::DTYPE && spec.shared_bytes <= card.shared_bytes).then(|| cost(spec))?
    })
}

/// Queues a kernel with a team for each of `members`.
///
/// # Safety
/// As for [`Device::launch`].
pub unsafe fn launch_teams<P: Listed<Spec = TeamSpec>>(
    device: &Device,
    variant: &Variant<P>,
    members: u64,
    params: &P,
) -> Result<()> {
    let TeamSpec { team, shared_bytes, .. } = variant.spec;
    // SAFETY: the caller's contract.
    unsafe {
        device.launch(variant, Grid::full(variant, team.blocks(members), shared_bytes), params)
    }
}

/// Queues full `blocks` of the kernel for `T`.
///
/// # Safety
/// As for [`Device::launch`].
pub unsafe fn launch_blocks<P: Listed<Spec = Dtype>, T: Field>(
    device: &Device,
    blocks: u64,
    params: &P,
) -> Result<()> {
    let variant = device.card().variant(OPERATION, T::DTYPE, T::DTYPE)?;
    // SAFETY: the caller's contract.
    unsafe { device.launch(variant, Grid::full(variant, blocks, Team::SCRATCH_BYTES), params) }
}

/// Queues at least this many `threads` of the kernel for `T`.
///
/// # Safety
/// As for [`Device::launch`].
pub unsafe fn launch_threads<P: Listed<Spec = Dtype>, T: Field>(
    device: &Device,
    threads: u64,
    params: &P,
) -> Result<()> {
    let variant = device.card().variant::<P>(OPERATION, T::DTYPE, T::DTYPE)?;
    let grid = Grid::full(variant, threads.div_ceil(variant.threads.into()), Team::SCRATCH_BYTES);
    // SAFETY: the caller's contract.
    unsafe { device.launch(variant, grid, params) }
}
