//! The pass by multiply-adds on register tiles, for factors of up to 16 × 16.

mod cost;
mod launch;
mod tiling;

pub use cost::cycles;
pub use launch::queue;
pub use tiling::{Tiling, best};
