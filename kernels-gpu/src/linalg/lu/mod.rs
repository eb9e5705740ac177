//! P·A = L·U with partial pivoting, and what follows from it.
//!
//! [`Eliminate`] inverts, factors or solves a member that fits on chip, in one launch, and so does [`TinyLu`] for one that fits
//! in a thread. [`Tiled`] does the same in shared memory, but measures only the condition of an inverse. [`Blocked`] inverts or factors one with a block's worth of rows. The host factors a larger one by halves, with [`FactorPanel`] or [`TallPanel`],
//! [`SwapRows`], substitution and GEMM, or panel by panel with [`LookAhead`].
//!
//! A member's factors come with three records:
//!
//! - its pivots, as LAPACK's `getrf` gives them: an `i32` for each row, counted from 1;
//! - its order: for each row of P·A the `u32` row of A that it is;
//! - its [status](super::status).

mod blocked;
mod condition;
mod eliminate;
mod look_ahead;
mod measure;
mod panel;
mod permute;
mod pivot;
mod rows;
mod swaps;
mod tall_panel;
mod tiled;
mod tiny;
mod update;

use cust_derive::DeviceCopyCore as DeviceCopy;

pub use blocked::{Blocked, BlockedFactorParams, BlockedInvertParams, BlockedParams};
pub use condition::{Assess, AssessParams, Phase, RowMeans, RowMeansParams};
pub use eliminate::{BareFactorParams, Eliminate, FactorParams, InvertParams};
pub use look_ahead::{LookAhead, LookAheadParams};
pub use panel::{FactorPanel, PANEL_WIDTH, PanelParams, PanelSpec};
pub use permute::{Permute, PermuteParams, Rearrangement};
pub use swaps::{SwapRows, SwapRowsParams};
pub use tall_panel::{TallPanel, TallPanelParams};
pub use tiled::{FmaTiles, MmaTiles, Tiled, TiledLayout, TiledParams, TiledSpec};
pub use tiny::TinyLu;
pub use update::{FmaUpdate, MmaUpdate};

use super::triangular::Triangle;
use crate::arch::Global;
use crate::matrix::Matrix;
use crate::scalar::Scalar;

/// The addresses of a dense batch of factors and of its records. Each is aligned for vectors.
#[derive(Clone, Copy, Debug, Default, DeviceCopy)]
#[repr(C)]
pub struct Factors {
    /// The order of the matrices.
    pub n: u64,
    /// Row-major matrices with L below the diagonal, and U on and above it.
    pub matrices: u64,
    /// See the [module](self).
    pub pivots: u64,
    /// See the [module](self).
    pub orders: u64,
    /// Each member's [status](super::status).
    pub conditions: u64,
}

impl Factors {
    fn matrix<T: Scalar>(&self, member: u64) -> Matrix<T> {
        Matrix::dense(self.matrices, self.n, member)
    }

    fn pivot(&self, member: u64, row: u32) -> Global<u32> {
        Global::new(self.pivots).offset((member * self.n) as i64 + i64::from(row))
    }

    fn order(&self, member: u64, row: u32) -> Global<u32> {
        Global::new(self.orders).offset((member * self.n) as i64 + i64::from(row))
    }

    fn condition(&self, member: u64) -> Global<f64> {
        Global::new(self.conditions).offset(member as i64)
    }
}

/// L and U, in the order in which they solve a system.
pub const TRIANGLES: [Triangle; 2] = [Triangle { is_lower: true, is_unit: true }, Triangle::UPPER];

/// Uᵀ and Lᵀ as halves of the transposed factors, in the order in which they solve the transposed
/// system.
pub const TRANSPOSED_TRIANGLES: [Triangle; 2] =
    [Triangle::LOWER, Triangle { is_lower: false, is_unit: true }];
