//! What one warp does together.

mod fma_tile;
mod mma_tile;
mod tile;

pub use fma_tile::FmaTile;
pub use mma_tile::MmaTile;
pub use tile::{Major, Panel, Run, Tile};

use crate::arch::{WARP_SIZE, shuffle_xor};
use crate::operator::Monoid;
use crate::scalar::Scalar;

/// Combines the lanes' values in a fixed tree, and gives every lane the result.
///
/// # Safety
/// Every lane of the warp must reach this same call.
pub unsafe fn reduce<T: Scalar, Op: Monoid<T>>(mut value: T) -> T {
    for level in 0..WARP_SIZE.ilog2() {
        value = Op::apply(value, shuffle_xor(value, 1 << level));
    }
    value
}
