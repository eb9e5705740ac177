//! NumPy's `.npy` files, and its rules for mixing types.

mod destination;
mod dtype;
mod header;
mod read;
mod value;
mod write;

pub use dtype::{Dtype, Kind};
pub use read::Npy;
pub use value::{Stored, Value};
pub use write::{save, save_values};

/// The name of standard input or output.
const STANDARD_STREAM: &str = "-";
