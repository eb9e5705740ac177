//! A thread's place in the launch, and how it meets the others.

#[cfg(target_os = "cuda")]
use core::arch::asm;

#[cfg(all(feature = "simulator", not(target_os = "cuda")))]
use super::simulated;
use crate::kernel::Kernel;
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

/// The `value` of the lane whose index differs from this one's by the bits of `mask`.
///
/// # Safety
/// Every lane of the warp must reach this same call.
#[cfg_attr(not(target_os = "cuda"), track_caller)]
pub unsafe fn shuffle_xor<T: Scalar>(value: T, mask: u32) -> T {
    backend! {
        gpu: {
            let shuffle = |mut word: u32| {
                asm!("shfl.sync.bfly.b32 {0}, {0}, {1}, 31, -1;",
                    inout(reg32) word, in(reg32) mask, options(nomem, nostack));
                u64::from(word)
            };
            let bits = value.to_raw();
            let high = if size_of::<T>() > 4 { shuffle((bits >> 32) as u32) } else { 0 };
            T::from_raw(high << 32 | shuffle(bits as u32))
        },
        simulator: simulated::exchange(value, |lanes, lane| lanes[lane ^ mask as usize]),
    }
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

/// Leaves the kernel's target and launch bounds in a comment, for `build-ptx` to make directives of.
pub fn declare_launch_bounds<K: Kernel>() {
    #[cfg(target_os = "cuda")]
    // SAFETY: a comment.
    unsafe {
        asm!("// launch bounds: target {} threads {} blocks {}",
            const K::TARGET as u32, const K::THREADS, const K::BLOCKS_PER_SM,
            options(nomem, nostack));
    }
}
