//! The host's side of the kernels.

use ferrokern::{Array, Module, Result};
use ferrokern_device::arch::Global;
use kernels::{Rows, Softmax};

pub static KERNELS: Module = Module::new(include_str!(concat!(env!("OUT_DIR"), "/kernels.ptx")));

pub static RUST_CUDA_PTX: &str = include_str!(concat!(env!("OUT_DIR"), "/rust_cuda.ptx"));

/// Replaces each row by its softmax.
pub fn softmax(x: &mut Array<f32>) -> Result<()> {
    let len = x.shape().last().map_or(1, |&len| len.max(1));
    let rows = Rows { first: Global::new(x.address()), len: len as i64 };
    // SAFETY: an array is dense, and this one is borrowed exclusively.
    unsafe { KERNELS.launch::<Softmax>(x.device(), (x.len() / len) as u64, 16, &rows) }
}
