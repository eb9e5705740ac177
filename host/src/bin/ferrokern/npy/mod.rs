//! NumPy's `.npy` files, and its rules for mixing types.

mod dtype;
mod read;
mod value;
mod write;

pub use dtype::{Dtype, Kind};
pub use read::Npy;
pub use value::{Stored, Value};
pub use write::save;
