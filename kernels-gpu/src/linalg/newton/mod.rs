//! Newton–Schulz steps: R = I − A·X, then X ← X + X·R.
//!
//! [`Newton`] takes all steps on chip, with the multiply-adds of [`Patches`] or the tensor cores of
//! [`Strips`]. [`Step`] takes them with several blocks for a member. For the largest matrices the host multiplies with
//! GEMM and calls [`Judge`] in between. All follow the rules of [`Progress`], as do the iterations for a [`Polar`] factor and for an inverse root.

mod cold_start;
pub mod confirm;
mod judge;
mod on_chip;
mod own_rows;
mod patches;
mod pick;
mod polar;
mod progress;
mod rim;
mod root;
mod step;
mod strips;

pub use cold_start::{ColdStart, ColdStartParams};
pub use confirm::{Confirm, ConfirmParams, Remeasure, RemeasureParams};
pub use judge::{Iterates, Judge, JudgeParams};
pub use on_chip::{Newton, NewtonParams, Workspace};
pub use own_rows::OwnRows;
pub use patches::Patches;
pub use pick::{Pick, PickParams};
pub use polar::{MOST_POLYNOMIALS, Polar, PolarParams, PolarSpec};
pub use progress::{Progress, Stopping, Verdict};
pub use root::{ConfirmRoot, ConfirmRootParams};
pub use step::{
    JudgeStep, JudgeStepParams, Pack, PackParams, PackedBatches, Packing, Squares, Step,
    StepParams, StepSpec,
};
pub use strips::Strips;
