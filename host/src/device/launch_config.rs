//! A launch, in the driver's terms.

use std::ffi::c_void;
use std::ptr::null_mut;

use super::driver::{self, cuLaunchKernelEx};
use super::launch::Launch;
use crate::Result;

/// `CUlaunchConfig`.
#[repr(C)]
pub struct LaunchConfig {
    blocks: [u32; 3],
    threads: [u32; 3],
    shared_bytes: u32,
    stream: driver::CUstream,
    attributes: *const Attribute,
    attribute_count: u32,
}

/// `CUlaunchAttribute`, whose value is a union of 64 bytes.
#[repr(C)]
struct Attribute {
    id: u32,
    value: [u64; 8],
}

/// `CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION`, turned on.
static DEPENDENT_LAUNCH: Attribute = Attribute { id: 6, value: [1, 0, 0, 0, 0, 0, 0, 0] };

/// `CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION`, whose value is three `u32`s.
const CLUSTER_DIMENSION: u32 = 4;

/// How many clusters of `size` blocks of a live `function`, with this much shared memory each, the card holds at
/// once. Needs the context.
pub fn resident_clusters(
    function: driver::CUfunction,
    size: u32,
    shared_bytes: u32,
) -> Result<u32> {
    let value = [u64::from(size) | 1 << 32, 1, 0, 0, 0, 0, 0, 0];
    let config = LaunchConfig {
        blocks: [size, 1, 1],
        threads: [1; 3],
        shared_bytes,
        stream: null_mut(),
        attributes: &Attribute { id: CLUSTER_DIMENSION, value },
        attribute_count: 1,
    };
    let mut count = 0;
    // SAFETY: it writes one integer, and launches nothing.
    unsafe { driver::cuOccupancyMaxActiveClusters(&mut count, function, &config) }
        .doing("count the clusters")?;
    Ok(count as u32)
}

/// Queues a `launch`, whose kernel is `function`, on a live `stream`. Needs the context.
///
/// # Safety
/// As for [`super::Device::launch`].
pub unsafe fn queue(
    launch: Launch,
    function: driver::CUfunction,
    stream: driver::CUstream,
) -> Result<()> {
    let Launch { kernel: (name, _), grid, first_block, dependent_launch, .. } = launch;
    let config = LaunchConfig {
        blocks: [grid.blocks as u32, 1, 1],
        threads: [grid.threads, 1, 1],
        shared_bytes: grid.shared_bytes,
        stream,
        attributes: &DEPENDENT_LAUNCH,
        attribute_count: dependent_launch.into(),
    };
    let mut arguments: [*mut c_void; 2] =
        [launch.params().cast_mut().cast(), (&raw const first_block).cast_mut().cast()];
    // SAFETY: the variant list gave the entry point these two parameters, which the driver copies
    // before it returns. The rest is the caller's contract.
    unsafe { cuLaunchKernelEx(&config, function, arguments.as_mut_ptr(), null_mut()) }
        .doing(format_args!("launch {name}"))
}
