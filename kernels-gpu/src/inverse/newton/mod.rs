//! Newton–Schulz steps: R = I − A·X, then X ← X + X·R.
//!
//! [`Newton`] takes all steps on chip, with the multiply-adds of [`Squares`] or the tensor cores of
//! [`Strips`]. For larger matrices the host multiplies with GEMM and calls [`Judge`] in between.
//! Both follow the rules of [`Progress`].

mod cold_start;
mod judge;
mod on_chip;
mod pick;
mod progress;
mod squares;
mod strips;

pub use cold_start::{ColdStart, ColdStartParams};
pub use judge::{Judge, JudgeParams};
pub use on_chip::{Newton, NewtonParams, Workspace};
pub use pick::{Pick, PickParams};
pub use progress::{Progress, Stopping, Verdict};
pub use squares::Squares;
pub use strips::Strips;
