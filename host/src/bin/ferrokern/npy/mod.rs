//! NumPy's `.npy` files. Their elements pass through the host a piece at a time.

mod destination;
mod header;
mod read;
mod write;

use std::ops::Range;

pub use destination::follow_links;
pub use read::Npy;
pub use write::{Staged, download, save, stage, stage_pieces};

/// The name of standard input or output.
const STANDARD_STREAM: &str = "-";

/// Elements in a piece.
pub const PIECE: usize = 1 << 18;

/// The pieces of `len` elements. There is at least one.
pub fn pieces(len: usize) -> impl Iterator<Item = Range<usize>> {
    pieces_of_rows(len, 1)
}

/// The same for `rows` of `width` elements, which are kept whole.
pub fn pieces_of_rows(rows: usize, width: usize) -> impl Iterator<Item = Range<usize>> {
    let step = (PIECE / width.max(1)).max(1);
    (0..rows.max(1)).step_by(step).map(move |first| first..rows.min(first + step))
}
