//! Batched linear algebra: [`lu`] and [`cholesky`] factors, [`triangular`] solves, [`newton`]'s iteration and
//! [`orthogonal`] decompositions.

mod batches;
pub mod cholesky;
pub mod determinant;
pub mod diagonal;
pub mod lu;
pub mod newton;
pub mod orthogonal;
mod per_lane;
mod reciprocal;
mod roots;
pub mod status;
pub mod symmetrize;
pub mod tiny_cholesky;
pub mod triangular;

pub use batches::Batches;

use crate::block::Team;
use crate::scalar::{Dtype, Scalar};

/// The team of the kernels that sweep over a member in global memory.
const SWEEPERS: Team = Team::of(256);

/// The registers that a thread needs beyond a real kernel's for its scalars, if they are complex.
const fn complex_extra<T: Scalar>() -> u32 {
    if T::DTYPE.is_complex() { 8 + 2 * size_of::<T>() as u32 } else { 0 }
}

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
