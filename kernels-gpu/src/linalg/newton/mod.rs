//! Newton–Schulz steps: R = I − A·X, then X ← X + X·R.
//!
//! [`Newton`] takes all steps on chip, with the multiply-adds of [`Patches`] or the tensor cores of
//! [`Strips`]. For larger matrices the host multiplies with GEMM and calls [`Judge`] in between.
//! Both follow the rules of [`Progress`].

mod cold_start;
pub mod confirm;
mod judge;
mod on_chip;
mod patches;
mod pick;
mod progress;
mod strips;

pub use cold_start::{ColdStart, ColdStartParams};
pub use confirm::{Confirm, ConfirmParams, Remeasure, RemeasureParams};
pub use judge::{Iterates, Judge, JudgeParams};
pub use on_chip::{Newton, NewtonParams, Workspace};
pub use patches::Patches;
pub use pick::{Pick, PickParams};
pub use progress::{Progress, Stopping, Verdict};
pub use strips::Strips;
