//! What one block does together.

mod box_copy;
mod column_sums;
mod patch;
mod reduce;
mod team;

pub use box_copy::{BoxCopy, BoxSource, Spacing};
pub use column_sums::ColumnSums;
pub use patch::Patch;
pub use reduce::reduce;
pub use team::Team;

use crate::arch::{block_size, opaque, thread_index};

/// Deals the indices below `count` out to the block.
pub fn for_each_index(count: u32, visit: impl Fn(u32)) {
    let mut index = thread_index();
    while index < count {
        visit(index);
        // Hidden, or the loop would be unrolled for counts that seldom come.
        index = opaque(index + block_size());
    }
}
