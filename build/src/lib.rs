//! Compiles a crate of Rust kernels to PTX, on stable Rust and with no CUDA toolkit.
//!
//! ```no_run
//! // build.rs
//! let out = std::path::PathBuf::from(std::env::var_os("OUT_DIR").unwrap());
//! ferrokern_build::CudaBuilder::new("kernels").copy_to(out.join("kernels.ptx")).build()?;
//! # Ok::<(), ferrokern_build::CudaBuilderError>(())
//! ```
//!
//! The kernels may be written with `ferrokern-device`, or with rust-cuda's `cuda_std`. rustc takes them as far
//! as LLVM IR, NVIDIA's libNVVM makes PTX of that, and ptxas checks it.
//!
//! It needs x86-64 Linux and Rust 1.95.0. The other tools are fetched at the first build, into
//! `ferrokern` in the user's cache folder, unless these variables say where they are:
//!
//! | variable | the folder of | or else it is fetched by |
//! |---|---|---|
//! | `FERROKERN_CUDA_ROOT` | a CUDA toolkit, or `nvidia/cu13` of NVIDIA's wheels | Python's pip |
//! | `FERROKERN_RUST_SRC` | Rust's `library` source | rustup or micromamba |

mod builder;
mod compiler;
mod cuda_std;
mod files;
mod ir;
mod nvvm;
mod process;
mod ptxas;
mod retarget;
mod rustc;
mod tools;
mod unlikely;
mod unroll;

pub use builder::{CudaBuilder, CudaBuilderError};

/// The steps one by one, for Ferrokern's own kernels, which have a module each. Not part of the supported API.
#[doc(hidden)]
pub mod internals {
    pub use crate::compiler::{Compiled, Compiler};
    pub use crate::files::{files_under, hex_digest};
    pub use crate::ir::Module;
    pub use crate::process::output_of;
    pub use crate::ptxas::Resources;
}
