//! Values that pass between the lanes of a warp.

#[cfg(target_os = "cuda")]
use core::arch::asm;

#[cfg(all(feature = "simulator", not(target_os = "cuda")))]
use super::simulated;
use crate::scalar::Scalar;

/// A shuffle moves 32 bits, so a wider value takes several.
#[cfg(target_os = "cuda")]
macro_rules! shuffle {
    ($mode:literal, $value:expr, $operand:expr) => {
        $value.map_words(|mut word| {
            asm!(concat!("shfl.sync.", $mode, ".b32 {0}, {0}, {1}, 31, -1;"),
                inout(reg32) word, in(reg32) $operand, options(nomem, nostack));
            word
        })
    };
}

/// The `value` of lane `source`, modulo the size of a warp.
///
/// # Safety
/// Every lane of the warp must reach this same call.
#[cfg_attr(not(target_os = "cuda"), track_caller)]
pub unsafe fn shuffle<T: Scalar>(value: T, source: u32) -> T {
    backend! {
        gpu: shuffle!("idx", value, source),
        simulator: simulated::exchange(value, |lanes, _| lanes[source as usize % lanes.len()]),
    }
}

/// The `value` of the lane whose index differs from this one's by the bits of `mask`.
///
/// # Safety
/// Every lane of the warp must reach this same call.
#[cfg_attr(not(target_os = "cuda"), track_caller)]
pub unsafe fn shuffle_xor<T: Scalar>(value: T, mask: u32) -> T {
    backend! {
        gpu: shuffle!("bfly", value, mask),
        simulator: simulated::exchange(value, |lanes, lane| lanes[lane ^ mask as usize]),
    }
}

/// Returns `value`, which then stays in a register. Whatever comes from the thread's index or the start
/// of shared memory, ptxas would rather work out again at each use, from registers that are slow to read.
///
/// # Safety
/// Every lane of the warp must reach this same call.
#[cfg_attr(not(target_os = "cuda"), track_caller)]
pub unsafe fn in_register(value: u32) -> u32 {
    shuffle_xor(value as i32, 0) as u32
}

/// This warp's index in its block, in a form that tells ptxas that all lanes agree on it. Under a branch on the plain
/// one, it makes a second copy of every warp instruction for the case that they do not.
///
/// # Safety
/// Every lane of the warp must reach this same call.
#[cfg_attr(not(target_os = "cuda"), track_caller)]
pub unsafe fn uniform_warp_index() -> u32 {
    shuffle(super::warp_index() as i32, 0) as u32
}

/// Whether this is the one lane that the warp elects, which is always the same. Unlike a test of the lane's
/// index, it tells ptxas that no other takes the branch. It needs sm_90.
///
/// # Safety
/// Every lane of the warp must reach this same call.
pub unsafe fn elect_one() -> bool {
    backend! {
        gpu: {
            let is_elected: u32;
            asm!("{{ .reg .pred p; elect.sync _|p, -1; selp.u32 {}, 1, 0, p; }}",
                out(reg32) is_elected, options(nomem, nostack));
            is_elected != 0
        },
        simulator: {
            simulated::require_architecture(90);
            super::lane_index() == 0
        },
    }
}

/// Every lane's `vote`, as the bits of a word.
///
/// # Safety
/// Every lane of the warp must reach this same call.
#[cfg_attr(not(target_os = "cuda"), track_caller)]
pub unsafe fn ballot(vote: bool) -> u32 {
    backend! {
        gpu: {
            let votes;
            asm!("{{ .reg .pred p; setp.ne.u32 p, {1}, 0; vote.sync.ballot.b32 {0}, p, -1; }}",
                out(reg32) votes, in(reg32) u32::from(vote), options(nomem, nostack));
            votes
        },
        simulator: simulated::exchange(vote, |lanes, _| {
            lanes.iter().rev().fold(0, |votes, &vote| votes << 1 | u32::from(vote))
        }),
    }
}

/// The greatest `value` in the warp, by one instruction.
///
/// # Safety
/// Every lane of the warp must reach this same call.
#[cfg_attr(not(target_os = "cuda"), track_caller)]
pub unsafe fn warp_max(value: i32) -> i32 {
    backend! {
        gpu: {
            let greatest;
            asm!("redux.sync.max.s32 {}, {}, -1;",
                out(reg32) greatest, in(reg32) value, options(nomem, nostack));
            greatest
        },
        simulator: simulated::exchange(value, |lanes, _| lanes.iter().fold(value, |a, &b| a.max(b))),
    }
}
