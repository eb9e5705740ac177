//! What users and planners know of a device.

use ferrokern_kernels::kernel::{Listed, Variant};
use ferrokern_kernels::scalar::Dtype;

use crate::{Error, ErrorKind, Result};

/// A description of a device.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct DeviceInfo {
    /// The card's name, or "simulator".
    pub name: String,
    /// Whether kernels run on the CPU.
    pub is_simulator: bool,
    /// Major and minor: (9, 0) for an H100.
    pub compute_capability: (u32, u32),
    /// Streaming multiprocessors.
    pub multiprocessors: u32,
    /// The card's memory. `None` on the simulator.
    pub memory_bytes: Option<u64>,
    /// The newest CUDA version that the driver supports. `None` on the simulator.
    pub cuda_version: Option<(u32, u32)>,
}

/// All that a plan may depend on besides the call itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Card {
    /// 86 for sm_86.
    pub architecture: u32,
    pub multiprocessors: u32,
    /// The newest CUDA version that the driver supports.
    pub cuda_version: (u32, u32),
    /// The most shared memory that one block can have.
    pub shared_bytes: u32,
    pub blocks_per_launch: u32,
    /// What an operation that works through a batch in chunks may hold at once.
    pub scratch_bytes: usize,
    /// A variant that tests want chosen.
    pub preferred: Option<&'static str>,
}

/// Shared memory that the driver keeps for each resident block.
const RESERVED_SHARED_BYTES: u32 = 1024;
/// A block's shared memory is allotted in multiples of this.
const SHARED_GRAIN_BYTES: u32 = 128;

impl Card {
    pub fn new(architecture: u32, multiprocessors: u32, shared_bytes: u32) -> Self {
        let (blocks_per_launch, scratch_bytes) = (i32::MAX as u32, 256 << 20);
        Self {
            architecture,
            multiprocessors,
            cuda_version: (u32::MAX, 0),
            shared_bytes,
            blocks_per_launch,
            scratch_bytes,
            preferred: None,
        }
    }

    /// How many blocks with this much shared memory fit on a multiprocessor.
    pub fn blocks_fitting(&self, shared_bytes: u32) -> u32 {
        (self.shared_bytes + RESERVED_SHARED_BYTES)
            / (shared_bytes.next_multiple_of(SHARED_GRAIN_BYTES) + RESERVED_SHARED_BYTES)
    }

    /// The most shared memory that each of this many blocks on a multiprocessor can have.
    pub fn shared_bytes_for(&self, blocks: u32) -> u32 {
        let share = (self.shared_bytes + RESERVED_SHARED_BYTES) / blocks;
        share / SHARED_GRAIN_BYTES * SHARED_GRAIN_BYTES - RESERVED_SHARED_BYTES
    }

    /// The cheapest plan. `plan` gives a variant's cost and plan, or `None` if it is not legal.
    pub fn cheapest<P: Listed, Choice>(
        &self,
        plan: impl Fn(&'static Variant<P>) -> Option<(f64, Choice)>,
    ) -> Option<(f64, Choice)> {
        let runnable =
            P::VARIANTS.iter().filter(|variant| variant.target.runs_on(self.architecture));
        let plans = runnable.filter_map(|variant| {
            let (cost, plan) = plan(variant)?;
            Some((if self.preferred == Some(variant.name) { cost * 1e-9 } else { cost }, plan))
        });
        plans.min_by(|a, b| a.0.total_cmp(&b.0))
    }

    /// The variant with exactly this spec. If there is none, `operation` lacks a kernel for `dtype`.
    pub fn variant<P: Listed<Spec: PartialEq>>(
        &self,
        operation: &str,
        dtype: Dtype,
        spec: P::Spec,
    ) -> Result<&'static Variant<P>> {
        self.find(|own| *own == spec).ok_or_else(|| Error::unsupported(operation, dtype))
    }

    /// A variant whose spec `fits`. Of several, the one for the newest architecture is the fastest.
    pub fn find<P: Listed>(&self, fits: impl Fn(&P::Spec) -> bool) -> Option<&'static Variant<P>> {
        let plan = |variant: &'static Variant<P>| {
            fits(&variant.spec).then(|| (1.0 / f64::from(variant.target as u32), variant))
        };
        self.cheapest(plan).map(|(_, variant)| variant)
    }
}

/// The kernels need `cp.async` and the f64 tensor cores, which came with sm_80.
pub(crate) fn check_architecture(name: &str, architecture: u32) -> Result<()> {
    if architecture >= 80 {
        return Ok(());
    }
    let message =
        format!("{name} is an sm_{architecture} card, and Ferrokern needs sm_80 (Ampere) or newer");
    Err(Error::new(ErrorKind::UnsupportedDevice, message))
}
