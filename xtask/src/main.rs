//! `cargo xtask`: the build steps that cargo cannot do by itself.

mod dist;
mod ptx;

use std::path::Path;
use std::process::{Command, ExitCode};

use anyhow::Result;
use clap::Parser;
use ferrokern_build::internals::output_of;

#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Compile the kernels to PTX, check them with ptxas, and pack them for the host crate
    BuildPtx {
        /// Write nothing, and fail if the packed PTX differs from a fresh build
        #[arg(long)]
        check: bool,
    },
    /// Run clippy on the kernels as they are compiled for the GPU
    ClippyPtx,
    /// Gather the release binaries and the test executables in dist/, for a host with no Rust
    Dist,
}

fn main() -> ExitCode {
    let outcome = match Task::parse() {
        Task::BuildPtx { check } => ptx::build(check),
        Task::ClippyPtx => ptx::clippy(),
        Task::Dist => dist::gather(),
    };
    outcome
        .inspect_err(|error| eprintln!("error: {error:#}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn workspace() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("xtask lies in the workspace")
}

fn cargo() -> Command {
    let mut command = Command::new(env!("CARGO"));
    command.current_dir(workspace());
    command
}

/// Runs a cargo command to success and returns its records of what it built.
fn artifacts_of(command: &mut Command) -> Result<Vec<serde_json::Value>> {
    let records = output_of(command)?;
    let records =
        records.lines().filter_map(|line| serde_json::from_str::<serde_json::Value>(line).ok());
    Ok(records.filter(|record| record["reason"] == "compiler-artifact").collect())
}
