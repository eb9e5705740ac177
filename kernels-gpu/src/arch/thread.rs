//! A thread's place in the launch, and how it meets the others.

#[cfg(target_os = "cuda")]
use core::arch::asm;

#[cfg(all(feature = "simulator", not(target_os = "cuda")))]
use super::simulated;
use crate::kernel::{Exported, Kernel};
use crate::scalar::Scalar;

/// Threads in a warp.
pub const WARP_SIZE: u32 = 32;

/// This thread's index in its block.
pub fn thread_index() -> u32 {
    backend!(gpu: cuda_std::thread::thread_idx_x(), simulator: simulated::index())
}

/// This thread's index in its warp.
pub fn lane_index() -> u32 {
    thread_index() % WARP_SIZE
}

/// This warp's index in its block.
pub fn warp_index() -> u32 {
    thread_index() / WARP_SIZE
}

/// Threads in this block.
pub fn block_size() -> u32 {
    backend!(gpu: cuda_std::thread::block_dim_x(), simulator: simulated::block_size())
}

/// This block's index in the launch.
pub fn block_index() -> u32 {
    backend!(gpu: cuda_std::thread::block_idx_x(), simulator: simulated::block_index())
}

/// Waits for the block, and makes its earlier writes visible to it.
///
/// # Safety
/// Every thread of the block must reach this same call.
#[cfg_attr(not(target_os = "cuda"), track_caller)]
pub unsafe fn sync_block() {
    backend!(gpu: cuda_std::thread::sync_threads(), simulator: simulated::sync_block())
}

/// Waits for a `team` of this many neighbouring `warps`, and makes its earlier writes visible to it. A block has 15 at most.
///
/// # Safety
/// Every thread of the block must reach this same call. The simulator has them all meet.
#[cfg_attr(not(target_os = "cuda"), track_caller)]
pub(crate) unsafe fn sync_warps(team: u32, warps: u32) {
    if warps == 1 {
        return sync_warp();
    }
    backend! {
        gpu: asm!("bar.sync {}, {};", in(reg32) team + 1, in(reg32) warps * WARP_SIZE, options(nostack)),
        simulator: {
            _ = team;
            simulated::sync_block();
        },
    }
}

/// Waits for the warp, and makes its earlier writes visible to it.
///
/// # Safety
/// Every lane of the warp must reach this same call.
#[cfg_attr(not(target_os = "cuda"), track_caller)]
pub unsafe fn sync_warp() {
    backend!(gpu: asm!("bar.warp.sync -1;", options(nostack)), simulator: simulated::sync_warp())
}

/// Waits until the kernels before this one have ended, and makes their writes visible. On the
/// simulator they always have.
pub fn grid_dependency_wait() {
    // SAFETY: it only waits.
    backend!(gpu: unsafe { asm!("griddepcontrol.wait;", options(nostack)) }, simulator: {})
}

/// In place of that wait, for what the kernels before the last one wrote. Those have ended, but L1 may hold older lines.
pub fn fence_device() {
    // SAFETY: it only orders accesses.
    backend!(gpu: unsafe { asm!("fence.acq_rel.gpu;", options(nostack)) }, simulator: {})
}

/// Lets the next kernel start, if it is a programmatic dependent launch. It still waits for this one
/// before it touches the same memory.
pub fn launch_dependents() {
    // SAFETY: only a hint.
    backend!(gpu: unsafe { asm!("griddepcontrol.launch_dependents;", options(nostack)) }, simulator: {})
}

/// Returns `value`, hidden from the optimiser. A loop with this bound stays a loop, and what is
/// derived from it is not computed early and kept in registers.
pub fn opaque(value: u32) -> u32 {
    backend! {
        gpu: {
            let hidden;
            // SAFETY: a move between registers.
            unsafe {
                asm!("mov.b32 {}, {};", out(reg32) hidden, in(reg32) value,
                    options(nomem, nostack));
            }
            hidden
        },
        simulator: value,
    }
}

/// Returns `condition`. Where a branch tests that, the code for which it holds is placed after the other.
pub fn unlikely(condition: bool) -> bool {
    backend! {
        gpu: {
            let hidden: u32;
            // SAFETY: a move between registers, and a comment for `ferrokern-build`.
            unsafe {
                asm!("mov.b32 {}, {}; // unlikely", out(reg32) hidden, in(reg32) u32::from(condition),
                    options(nomem, nostack));
            }
            hidden != 0
        },
        simulator: condition,
    }
}

/// The opposite of [`unlikely`]: the code for which it holds comes first.
pub fn likely(condition: bool) -> bool {
    !unlikely(!condition)
}

/// Returns `value`, computed by now. The optimiser would put that off until its first use, and
/// keep all that it is made of in registers meanwhile.
pub fn computed_here<T: Scalar>(value: T) -> T {
    value.map_words(opaque)
}

/// Leaves the kernel's target and launch bounds in a comment, for `ferrokern-build` to make directives of.
pub fn declare_launch_bounds<K: Kernel>() {
    #[cfg(target_os = "cuda")]
    // SAFETY: a comment.
    unsafe {
        asm!("// launch bounds: target {} threads {} blocks {} cluster {}",
            const K::TARGET as u32, const K::THREADS, const K::BLOCKS_PER_SM, const K::CLUSTER,
            options(nomem, nostack));
    }
}

/// Leaves the fingerprint of a user's kernel in a comment, which `ferrokern-build` keeps.
pub fn declare_fingerprint<E: Exported>() {
    #[cfg(target_os = "cuda")]
    // SAFETY: a comment.
    unsafe {
        asm!("// fingerprint {}", const E::FINGERPRINT, options(nomem, nostack));
    }
}
