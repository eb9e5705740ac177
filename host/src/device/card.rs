//! What users and planners know of a device.

use std::cmp::Reverse;
use std::hash::{BuildHasher, Hash};

use ferrokern_kernels::kernel::{Listed, Variant};
use ferrokern_kernels::scalar::Dtype;
use foldhash::quality::FixedState;

use super::rates::{Datasheet, Rates};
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
    pub rates: Rates,
    /// The newest CUDA version that the driver supports.
    pub cuda_version: (u32, u32),
    /// The most shared memory that one block can have.
    pub shared_bytes: u32,
    /// How many clusters of each of the [`CLUSTER_SIZES`] it holds, if a block takes a whole multiprocessor.
    /// Multiprocessors come in groups of unequal sizes, and a cluster lies within one.
    pub clusters: [u32; 2],
    /// An estimate, which only decides on hints to the cache.
    pub l2_bytes: usize,
    pub blocks_per_launch: u32,
    /// What an operation that works through a batch in chunks may hold at once.
    pub scratch_bytes: usize,
    /// The one variant that a [search](Self::search) tries before all others.
    pub forced: Option<&'static str>,
    /// Which plan to take in place of the cheapest. GEMM's planner passes over this many. Kronmult's, whose
    /// choices multiply, [scatters](Self::scatter) their costs with it as the seed.
    pub plan_rank: usize,
}

/// L2 for each multiprocessor, as an A100 and an H100 have it.
const L2_BYTES: usize = 388 << 10;

/// Not every card that has clusters takes the last.
pub(super) const CLUSTER_SIZES: [u32; 2] = [8, 16];

/// Shared memory that the driver keeps for each resident block.
const RESERVED_SHARED_BYTES: u32 = 1024;
/// A block's shared memory is allotted in multiples of this.
const SHARED_GRAIN_BYTES: u32 = 128;

impl Card {
    pub fn new(sheet: &Datasheet, shared_bytes: u32) -> Self {
        let (blocks_per_launch, scratch_bytes) = (i32::MAX as u32, 256 << 20);
        Self {
            architecture: sheet.architecture,
            multiprocessors: sheet.multiprocessors,
            rates: Rates::new(sheet),
            cuda_version: (u32::MAX, 0),
            shared_bytes,
            clusters: CLUSTER_SIZES.map(|size| (sheet.multiprocessors / size).max(1)),
            l2_bytes: L2_BYTES * sheet.multiprocessors as usize,
            blocks_per_launch,
            scratch_bytes,
            forced: None,
            plan_rank: 0,
        }
    }

    /// The cycles that memory takes over `bytes`, at its peak.
    pub fn memory_cycles(&self, bytes: f64) -> f64 {
        bytes / f64::from(self.rates.memory_bytes)
    }

    /// How many blocks with this much shared memory fit on a multiprocessor.
    pub fn blocks_fitting(&self, shared_bytes: u32) -> u32 {
        (self.shared_bytes + RESERVED_SHARED_BYTES)
            / (shared_bytes.next_multiple_of(SHARED_GRAIN_BYTES) + RESERVED_SHARED_BYTES)
    }

    /// How many full blocks of a variant, with this much shared memory, are resident on one.
    pub fn blocks_resident<P: Listed>(&self, variant: &Variant<P>, shared_bytes: u32) -> u32 {
        variant.blocks_per_sm.min(self.blocks_fitting(shared_bytes))
    }

    /// How many clusters of a variant it holds at least. A block that is alone counts as one.
    pub fn clusters_resident<P: Listed>(&self, variant: &Variant<P>, shared_bytes: u32) -> u32 {
        let alone = match CLUSTER_SIZES.iter().position(|&size| size == variant.cluster) {
            Some(at) => self.clusters[at],
            None => self.multiprocessors * u32::from(variant.cluster == 1),
        };
        alone * self.blocks_resident(variant, shared_bytes)
    }

    /// The most shared memory that each of this many blocks on a multiprocessor can have.
    pub fn shared_bytes_for(&self, blocks: u32) -> u32 {
        let share = (self.shared_bytes + RESERVED_SHARED_BYTES) / blocks;
        share / SHARED_GRAIN_BYTES * SHARED_GRAIN_BYTES - RESERVED_SHARED_BYTES
    }

    /// What to multiply the cost of a `choice` by: 1, unless a test or the bench wants other plans.
    pub fn scatter(&self, choice: impl Hash) -> f64 {
        if self.plan_rank == 0 {
            return 1.0;
        }
        let hash = FixedState::with_seed(self.plan_rank as u64).hash_one(choice);
        0.8 + 0.4 * hash as f64 / u64::MAX as f64
    }

    /// Has a `planner` choose among the [candidates](Self::candidates). If a variant is forced, that is
    /// the only one, unless the planner finds no use for it.
    pub fn search<Choice>(&self, planner: impl Fn(&Self) -> Option<Choice>) -> Option<Choice> {
        planner(self).or_else(|| self.forced.and_then(|_| planner(&Self { forced: None, ..*self })))
    }

    /// The variants that are worth running on this card.
    pub fn candidates<P: Listed>(&self) -> impl Iterator<Item = &'static Variant<P>> {
        P::variants().iter().filter(|variant| self.is_candidate(variant))
    }

    /// Whether a variant that takes `P` is forced. A planner that would rather take other parameters then must not.
    pub fn forces<P: Listed>(&self) -> bool {
        self.forced.is_some() && self.candidates::<P>().next().is_some()
    }

    fn is_candidate<P: Listed>(&self, variant: &Variant<P>) -> bool {
        variant.target.runs_on(self.architecture)
            && match self.forced {
                Some(name) => variant.name == name,
                None => !variant.widens_to_f64 || self.rates.has_fast_f64(),
            }
    }

    /// The cheapest plan. `plan` gives a candidate's cost and plan, or `None` if it is not legal.
    pub fn cheapest<P: Listed, Choice>(
        &self,
        plan: impl Fn(&'static Variant<P>) -> Option<(f64, Choice)>,
    ) -> Option<(f64, Choice)> {
        self.candidates().filter_map(plan).min_by(|a, b| a.0.total_cmp(&b.0))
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

    /// The fastest variant whose spec `fits`.
    pub fn find<P: Listed>(&self, fits: impl Fn(&P::Spec) -> bool) -> Option<&'static Variant<P>> {
        self.find_least(|spec| fits(spec).then_some(0))
    }

    /// The variant whose spec has the least `key`.
    pub fn find_least<P: Listed, Key: Ord + Copy>(
        &self,
        key: impl Fn(&P::Spec) -> Option<Key>,
    ) -> Option<&'static Variant<P>> {
        self.search(|card| card.least_candidate(&key))
    }

    /// The same within a [search](Self::search). Of equals, the fastest is the one for the newest
    /// architecture, and then one that widens to f64.
    pub fn least_candidate<P: Listed, Key: Ord + Copy>(
        &self,
        key: impl Fn(&P::Spec) -> Option<Key>,
    ) -> Option<&'static Variant<P>> {
        // `min_by_key` would copy its state through memory for each variant, which takes a tenth of a small call.
        let mut best = None;
        for variant in P::variants() {
            // The key rules out nearly all, so it goes first.
            let Some(key) = key(&variant.spec).filter(|_| self.is_candidate(variant)) else {
                continue;
            };
            let rank = (key, Reverse((variant.target as u32, u32::from(variant.widens_to_f64))));
            if best.is_none_or(|(least, _)| rank < least) {
                best = Some((rank, variant));
            }
        }
        best.map(|(_, variant)| variant)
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
