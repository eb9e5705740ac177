//! NumPy's `.npy` files.

mod destination;
mod header;
mod read;
mod write;

pub use read::Npy;
pub use write::{save, save_elements};

/// The name of standard input or output.
const STANDARD_STREAM: &str = "-";
