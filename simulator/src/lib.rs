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

mod card;
mod cluster;
mod fault;
mod global;
pub mod hopper;
mod launch;
mod schedule;
mod shared;
pub mod thread;
mod tma;

pub use card::Simulator;
pub use cluster::Grid;
pub use fault::{Fault, FaultKind};

/// The byte that fills memory which nothing has written.
pub const POISON: u8 = 0xff;

/// Threads in a warp.
pub const WARP_SIZE: usize = 32;
