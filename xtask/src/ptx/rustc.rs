//! Has rustc compile the kernel crate for the GPU, as far as LLVM IR.

use std::fs;
use std::process::Command;

use anyhow::{Context, Result};

use super::{Tools, cuda_std, work};
use crate::{cargo, output_of};

pub const TARGET: &str = "nvptx64-nvidia-cuda";

/// rustc does not know that barriers are special, and jump threading may copy one into two branches.
const RUSTFLAGS: &str = "-Ctarget-cpu=sm_80 -Zunstable-options -Cpanic=immediate-abort \
                         -Zmir-enable-passes=-JumpThreading";

/// The whole crate and what it uses of `core`, unoptimised: NVVM does better from that.
pub fn emit_ir(tools: &Tools) -> Result<String> {
    let path = work().join("kernels.ll");
    let mut command = for_gpu("rustc", tools)?;
    command.args(["--crate-type=cdylib", "--"]);
    command.arg(format!("--emit=llvm-ir={}", path.display()));
    output_of(command.args(["-Clinker=true", "-Cno-prepopulate-passes"]))?;
    fs::read_to_string(&path).with_context(|| format!("rustc left no {}", path.display()))
}

pub fn clippy(tools: &Tools) -> Result<()> {
    output_of(for_gpu("clippy", tools)?.args(["--", "--deny=warnings"])).map(drop)
}

fn for_gpu(subcommand: &str, tools: &Tools) -> Result<Command> {
    let mut command = cargo();
    command
        .args([subcommand, "--package=ferrokern-kernels", "--profile=ptx", "--target", TARGET])
        .args(["-Zbuild-std=core,alloc", "--target-dir"])
        .arg(work().join("cargo"))
        .env_remove("CARGO_ENCODED_RUSTFLAGS")
        .env("RUSTFLAGS", RUSTFLAGS)
        .env("RUSTC_BOOTSTRAP", "1")
        .env("RUSTC_WRAPPER", cuda_std::adapt()?)
        .env("CUDA_ARCH", "800")
        .env("__CARGO_TESTS_ONLY_SRC_ROOT", &tools.rust_library);
    Ok(command)
}
