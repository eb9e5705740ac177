//! Kernels that run on Ferrokern's arrays, on a GPU or on the simulator.

#![no_std]

mod fused;
mod softmax;

pub use fused::*;
pub use softmax::{Rows, Softmax};
