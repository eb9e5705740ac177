//! Hooks for Ferrokern's own tests and bench. Not part of the supported API.

use std::collections::BTreeMap;

use ferrokern_kernels::empty::EmptyParams;
use ferrokern_kernels::kernel::Listed;

pub use crate::cost::CostedPlan;
pub use crate::device::Datasheet;
use crate::device::Grid;
pub use crate::dynamic::raw::{time, variants};
pub use crate::gemm::calibration::{DenseProduct, GEMM_COSTS};
pub use crate::kronmult::calibration::{DenseKronmult, KRONMULT_COSTS};
use crate::{Device, KronmultPlan, Result};

/// Changes to what a device's planners see.
#[derive(Clone, Copy, Debug, Default)]
pub struct Overrides {
    /// A variant to choose wherever it is legal, whatever it costs.
    pub variant: Option<&'static str>,
    /// How many cheaper plans of a GEMM to pass over. If that leaves none, it takes the dearest. For
    /// kronmult it is the seed of another good plan.
    pub plan_rank: usize,
    /// A lower limit on scratch memory, so that small batches are split as large ones are.
    pub scratch_bytes: Option<usize>,
    /// A lower limit on the blocks of one launch.
    pub blocks_per_launch: Option<u32>,
    /// A smaller L2, so that small batches get the hints that large ones do.
    pub l2_bytes: Option<usize>,
}

/// The same device, for arrays whose operations are planned with `overrides`.
pub fn with_overrides(device: &Device, overrides: Overrides) -> Device {
    device.with_card(|card| {
        (card.forced, card.plan_rank) = (overrides.variant, overrides.plan_rank);
        card.scratch_bytes = overrides.scratch_bytes.unwrap_or(card.scratch_bytes);
        card.blocks_per_launch = overrides.blocks_per_launch.unwrap_or(card.blocks_per_launch);
        card.l2_bytes = overrides.l2_bytes.unwrap_or(card.l2_bytes);
    })
}

/// A simulator that poses as an architecture (86 for sm_86), with its threads ordered by `seed`.
#[cfg(feature = "simulator")]
pub fn simulator(architecture: u32, seed: u64) -> Result<Device> {
    crate::device::check_architecture("the simulated card", architecture)?;
    Ok(Device::simulating(&Datasheet { architecture, ..crate::device::DEFAULT_CARD }, seed))
}

/// A simulator that poses as a whole card.
#[cfg(feature = "simulator")]
pub fn posing_as(card: &Datasheet) -> Device {
    Device::simulating(card, 0)
}

/// Has the driver compile, side by side, every variant whose name starts with `prefix`.
pub fn compile(device: &Device, prefix: &str) {
    device.compile_all(variants(device).into_iter().filter(|name| name.starts_with(prefix)));
}

/// How often each variant has been launched since the last call.
pub fn take_launches(device: &Device) -> BTreeMap<&'static str, u64> {
    device.take_launches()
}

/// How many buffers the device has allocated so far, and their bytes.
pub fn allocations(device: &Device) -> (u64, u64) {
    device.allocations()
}

/// Has the device run out of memory after this many `further` buffers, or with `None`, no longer.
pub fn limit_allocations(device: &Device, further: Option<u64>) {
    device.limit_allocations(further);
}

/// The bytes that the device's pool has lent out.
pub fn memory_in_use(device: &Device) -> Result<u64> {
    device.memory_in_use()
}

/// Queues a kernel that does nothing.
pub fn launch_empty(device: &Device) -> Result<()> {
    let variant = &EmptyParams::variants()[0];
    // SAFETY: it touches no memory.
    unsafe { device.launch(variant, Grid::full(variant, 1, 0), &EmptyParams(0)) }
}

/// The stages of a plan, as a [`CostedPlan`] describes them.
pub fn describe_plan<T>(plan: &KronmultPlan<T>) -> String {
    plan.stages()
}
