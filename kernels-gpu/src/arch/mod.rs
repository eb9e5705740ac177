//! The hardware. All inline PTX is here, each instruction beside its meaning on the simulator.

#![cfg_attr(
    not(any(target_os = "cuda", feature = "simulator")),
    allow(
        unused,
        clippy::diverging_sub_expression,
        reason = "with no backend, only the types are in use"
    )
)]

/// Picks an instruction's implementation. A host build with no simulator never runs a kernel.
macro_rules! backend {
    (gpu: $gpu:expr, simulator: $simulator:expr $(,)?) => {
        core::cfg_select! {
            target_os = "cuda" => { $gpu }
            feature = "simulator" => { $simulator }
            _ => { unreachable!("kernels run on a GPU or on the simulator") }
        }
    };
}

mod barrier;
mod cluster;
mod copy;
mod counter;
mod eviction;
mod lanes;
mod math;
mod memory;
mod mma;
mod thread;
mod tma;
mod wgmma;

#[cfg(all(feature = "simulator", not(target_os = "cuda")))]
use ferrokern_simulator::{hopper as simulated_hopper, thread as simulated};

pub use barrier::{Barrier, setmaxnreg_dec, setmaxnreg_inc, sync_cluster};
pub use cluster::{arrive_at_cluster, sync_cluster_memory, wait_for_cluster};
pub use copy::{
    commit_copies, copy_async, copy_async_if, copy_async_or_zero, copy_async_prefix,
    wait_for_copies,
};
pub use counter::Counter;
pub use eviction::Eviction;
pub use lanes::{
    ballot, elect_one, in_register, shuffle, shuffle_xor, uniform_warp_index, warp_max,
};
pub(crate) use math::libdevice;
pub use math::{
    FloatInstructions, HalfInstructions, funnel_shift, narrow_upper_product, sqrt, upper_product,
};
pub use memory::{Global, PREFETCH_BYTES, SECTOR_BYTES, Shared};
pub use mma::{F64Sm80, F64Sm90, Half, Int8, Mma, ldmatrix};
pub use thread::*;
pub use tma::*;
pub use wgmma::*;

/// The cards that a kernel runs on. A later target has the faster instructions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    /// Ampere and everything after it.
    Sm80,
    /// Hopper and everything after it: f64 `m16n8k4` and programmatic dependent launch.
    Sm90,
    /// Hopper alone: `wgmma` and `setmaxnreg`.
    Sm90a,
}

impl Target {
    /// Its name in PTX.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Sm80 => "sm_80",
            Self::Sm90 => "sm_90",
            Self::Sm90a => "sm_90a",
        }
    }

    /// Whether a card of this architecture (86 for sm_86) runs the target's code.
    pub const fn runs_on(self, architecture: u32) -> bool {
        match self {
            Self::Sm80 => architecture >= 80,
            Self::Sm90 => architecture >= 90,
            Self::Sm90a => architecture == 90,
        }
    }
}
