//! The pass on the tensor cores: [`tiling`] chooses a block's tile and buffers by their [`cost`], [`layout`]
//! pads the tile against bank conflicts, and [`launch`] describes it all to the kernel.

mod cost;
mod launch;
mod layout;
mod tiling;

pub use cost::{Demand, together};
pub use launch::{leap, queue, queue_both};
pub use tiling::{Overlap, Tiling, best, best_overlap};
