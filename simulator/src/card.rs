//! A simulated card and its memory.

use rand::{SeedableRng, rngs::SmallRng};

use crate::fault::FaultKind;
use crate::global::GlobalMemory;

/// A simulated card and its memory.
pub struct Simulator {
    pub(crate) architecture: u32,
    pub(crate) memory: GlobalMemory,
    pub(crate) order: SmallRng,
    pub(crate) is_interrupted: fn() -> bool,
    /// Loads since that was last asked, modulo 2¹⁶.
    pub(crate) loads: u16,
}

impl Simulator {
    /// A card of the given architecture (80 for sm_80), whose thread order follows from `seed`.
    pub fn new(architecture: u32, seed: u64) -> Self {
        let (memory, order) = (GlobalMemory::default(), SmallRng::seed_from_u64(seed));
        Self { architecture, memory, order, is_interrupted: || false, loads: 0 }
    }

    /// Has launches ask `is_interrupted` now and then, and end as soon as it says so.
    pub fn interrupted_by(self, is_interrupted: fn() -> bool) -> Self {
        Self { is_interrupted, ..self }
    }

    /// Returns the address of a new poisoned buffer, or `None` if the host lacks the memory.
    pub fn allocate(&mut self, bytes: usize) -> Option<u64> {
        self.memory.allocate(bytes)
    }

    /// Frees the buffer that starts at `address`.
    pub fn free(&mut self, address: u64) {
        self.memory.free(address);
    }

    /// The bytes in all live buffers.
    pub fn memory_in_use(&self) -> usize {
        self.memory.in_use()
    }

    /// The host's window on `len` bytes of a buffer.
    pub fn bytes(&mut self, address: u64, len: usize) -> Result<&mut [u8], FaultKind> {
        self.memory.bytes(address, len)
    }
}
