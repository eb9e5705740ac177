//! Runs GPU kernels on a CPU, one coroutine per GPU thread, and reports what a GPU would hide.
//!
//! A kernel is a closure that reaches the machine through [`thread`] and [`hopper`].
//! The simulator is strict:
//!
//! - Shared memory and new buffers start as [`POISON`], which is NaN in every float type.
//! - Blocks, warps and lanes run in a seeded random order.
//! - An asynchronous copy poisons its target at once and lands only when it is waited for.
//! - Accesses that are misaligned or outside a buffer, races on shared memory, barriers that not
//!   every thread reaches, deadlocks and instructions that the posed architecture lacks are
//!   [`Fault`]s.

mod cluster;
mod fault;
mod global;
pub mod hopper;
mod schedule;
mod shared;
pub mod thread;

use rand::{SeedableRng, rngs::SmallRng, seq::SliceRandom};

pub use fault::{Fault, FaultKind};
use global::GlobalMemory;

/// The byte that fills memory which nothing has written.
pub const POISON: u8 = 0xff;

/// Threads in a warp.
pub const WARP_SIZE: usize = 32;

/// The shape of a launch.
#[derive(Clone, Copy, Debug)]
pub struct Grid {
    /// Blocks in the launch.
    pub blocks: u32,
    /// Threads in each block: a multiple of [`WARP_SIZE`], up to 1024.
    pub threads: u32,
    /// Shared memory for each block.
    pub shared_bytes: u32,
    /// Blocks that run together and can reach each other: 1, or 2 if that divides the launch.
    pub cluster: u32,
}

/// A simulated card and its memory.
pub struct Simulator {
    architecture: u32,
    memory: GlobalMemory,
    order: SmallRng,
    is_interrupted: fn() -> bool,
    /// Loads since that was last asked, modulo 2¹⁶.
    loads: u16,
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

    /// Runs `kernel` once for every thread of `grid`, and stops at the first fault.
    pub fn launch(&mut self, grid: Grid, kernel: &dyn Fn()) -> Result<(), Fault> {
        if !(1..=1024).contains(&grid.threads) || !grid.threads.is_multiple_of(WARP_SIZE as u32) {
            let kind = FaultKind::BlockSize { threads: grid.threads };
            return Err(Fault { block: 0, thread: 0, kind });
        }
        if !(1..=2).contains(&grid.cluster) || !grid.blocks.is_multiple_of(grid.cluster) {
            let kind = FaultKind::ClusterSize { cluster: grid.cluster, blocks: grid.blocks };
            return Err(Fault { block: 0, thread: 0, kind });
        }
        let mut blocks: Vec<u32> = (0..grid.blocks).step_by(grid.cluster as usize).collect();
        blocks.shuffle(&mut self.order);
        blocks.into_iter().try_for_each(|first| cluster::run(self, grid, first, kernel))
    }
}
