//! Ferrokern's kernels. `cargo xtask build-ptx` compiles this crate to PTX; the host library links
//! it for the parameter structs and the variant list, and to run it on the simulator.
//!
//! From the bottom up: [`arch`] wraps the hardware, [`warp`] and [`block`] hold what the families
//! share, each family has a folder, and [`variants`] lists what gets compiled.
//!
//! `build-ptx` inlines every function and unrolls every loop with constant bounds. So small arrays
//! live in registers, and a constant passed as an argument is as good as a const parameter. Loop
//! over such arrays by index: a slice iterator hides the bound, and sends the array to the stack.

#![no_std]
#![cfg_attr(target_os = "cuda", feature(allow_internal_unstable, asm_experimental_arch))]
#![cfg_attr(target_os = "cuda", allow(internal_features, reason = "see `entry_point!`"))]
#![allow(unsafe_op_in_unsafe_fn, reason = "a kernel is unsafe as a whole, under one contract")]
#![allow(
    clippy::needless_range_loop,
    reason = "NVVM unrolls loops over indices, not over pointers"
)]

#[cfg(feature = "simulator")]
extern crate std;

pub mod arch;
pub mod block;
pub mod cast;
pub mod complex;
mod dtype;
pub mod elementwise;
pub mod empty;
pub mod gemm;
pub mod index;
pub mod kernel;
pub mod kronmult;
pub mod linalg;
pub mod matrix;
pub mod operations;
pub mod operator;
pub mod reduce;
mod run;
pub mod scalar;
pub mod variants;
pub mod warp;
