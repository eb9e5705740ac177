//! NumPy's `.npy` files. Their elements pass through the host a piece at a time.

mod destination;
mod header;
mod read;
mod write;

use std::ops::Range;

pub use read::Npy;
pub use write::{download, save, save_pieces};

/// The name of standard input or output.
const STANDARD_STREAM: &str = "-";

/// Elements in a piece.
const PIECE: usize = 1 << 18;

/// The pieces of `len` elements. There is at least one.
pub fn pieces(len: usize) -> impl Iterator<Item = Range<usize>> {
    (0..len.max(1)).step_by(PIECE).map(move |first| first..len.min(first + PIECE))
}
