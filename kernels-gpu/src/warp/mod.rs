//! What one warp does together.

mod fma_tile;
mod half_tile;
mod mma_tile;
mod tile;
mod widened_tile;

pub use fma_tile::FmaTile;
pub use half_tile::HalfTile;
pub use mma_tile::MmaTile;
pub use tile::{Accumulator, Major, Panel, Tile};
pub use widened_tile::WidenedTile;

use crate::arch::shuffle_xor;
use crate::index::array_of;
use crate::operator::Monoid;
use crate::scalar::Scalar;

/// Combines the values of each group of `lanes` neighbours, a power of two, in a fixed tree. Every
/// lane gets its group's result.
///
/// # Safety
/// Every lane of the warp must reach this same call.
pub unsafe fn reduce<T: Scalar, Op: Monoid<T>>(mut value: T, lanes: u32) -> T {
    for level in 0..lanes.ilog2() {
        value = Op::apply(value, shuffle_xor(value, 1 << level));
    }
    value
}

/// A value that can pass between lanes: a scalar, or several.
pub trait Shuffled: Copy {
    /// See [`shuffle_xor`].
    ///
    /// # Safety
    /// As for that.
    unsafe fn shuffle_xor(self, mask: u32) -> Self;
}

impl<T: Scalar> Shuffled for T {
    unsafe fn shuffle_xor(self, mask: u32) -> Self {
        shuffle_xor(self, mask)
    }
}

impl<T: Scalar, const N: usize> Shuffled for [T; N] {
    unsafe fn shuffle_xor(self, mask: u32) -> Self {
        array_of(|index| shuffle_xor(self[index], mask))
    }
}
