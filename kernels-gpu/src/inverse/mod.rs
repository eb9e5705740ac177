//! Batched inverses, by [`newton`]'s iteration or by [`lu`] factors.

pub mod lu;
mod matrix;
pub mod newton;

pub use matrix::Batches;
use matrix::Matrix;

use crate::block::Team;
use crate::scalar::Dtype;

/// The team of the kernels that sweep over a member in global memory.
const SWEEPERS: Team = Team::of(256);

/// What a planner knows of a kernel that gives each member a [`Team`].
#[derive(Clone, Copy, Debug)]
pub struct TeamSpec {
    /// The element type.
    pub dtype: Dtype,
    /// The largest order it takes.
    pub size: u32,
    /// The threads for a member.
    pub team: Team,
    /// Shared memory for a block.
    pub shared_bytes: u32,
}
