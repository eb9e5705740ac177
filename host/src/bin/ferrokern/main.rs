//! The `ferrokern` command. docs/command-line.md is its manual.

mod allocator;
mod commands;
mod failure;
mod npy;
mod verify;

use std::io::Write;
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use ferrokern::DeviceChoice;

use failure::{Failure, Result};

/// Dense linear algebra for NVIDIA GPUs, with every kernel written in Rust
#[derive(Parser)]
#[command(
    version,
    after_help = "With no command it runs `verify`. A file named - is standard input or output.\n\n\
    Exit status: 0 done, 1 a numerical failure, 2 bad usage or input, 3 a device error or no memory."
)]
struct Arguments {
    /// Where kernels run: auto, gpu, gpu:N or sim
    #[arg(long, global = true, env = "FERROKERN_DEVICE", default_value = "auto")]
    device: DeviceChoice,
    #[command(flatten)]
    verify: verify::Verify,
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Subcommand)]
enum Command {
    /// Run the reference workloads, and check them against the CPU
    Verify(verify::Verify),
    /// Describe the device
    Info,
    /// Reduce an array, whole or along one axis
    Reduce(commands::Reduce),
    /// Apply an operation to each element of an array, or of two
    Map(commands::Map),
    /// Multiply matrices: C = alpha A B + beta C0
    Gemm(commands::Gemm),
    /// Invert a matrix or a batch of them
    Inverse(commands::Inverse),
    /// Solve linear systems: A X = B
    Solve(commands::Solve),
    /// Factor positive definite matrices: A = L L'
    Cholesky(commands::Cholesky),
    /// Factor matrices: A = Q R
    Qr(commands::Qr),
    /// Find the eigenvalues and eigenvectors of symmetric matrices
    Eigh(commands::Eigh),
    /// Find singular values and vectors: A = U S V'
    Svd(commands::Svd),
    /// Solve least-squares problems: the X of least norm that brings A X nearest to B
    Lstsq(commands::Lstsq),
    /// Find pseudo-inverses
    Pinv(commands::Pinv),
    /// Multiply matrices by their transposes: C = A A'
    Gram(commands::Gram),
    /// Find the nearest matrices with orthonormal columns or rows
    Orthogonalize(commands::Orthogonalize),
    /// Find the inverse square roots of positive definite matrices, from their lower triangles
    InverseSqrt(commands::InverseSqrt),
    /// Multiply vectors by a Kronecker product of factors
    Kronmult(commands::Kronmult),
    /// Solve with a Kronecker product or sum of factors
    Kronsolve(commands::Kronsolve),
}

fn main() -> ExitCode {
    match run(Arguments::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(failure) => {
            note(format_args!("error: {failure}"));
            failure.exit_code()
        }
    }
}

fn run(Arguments { device, verify, command }: Arguments) -> Result<()> {
    if command.is_some() && verify != verify::Verify::default() {
        return Err(Failure::input("--only and --json belong to `verify`, and go after it"));
    }
    let device = &device.open().map_err(Failure::Open)?;
    match command.unwrap_or(Command::Verify(verify)) {
        Command::Verify(command) => command.run(device),
        Command::Info => print(commands::describe(device)),
        Command::Reduce(command) => command.run(device),
        Command::Map(command) => command.run(device),
        Command::Gemm(command) => command.run(device),
        Command::Inverse(command) => command.run(device),
        Command::Solve(command) => command.run(device),
        Command::Cholesky(command) => command.run(device),
        Command::Qr(command) => command.run(device),
        Command::Eigh(command) => command.run(device),
        Command::Svd(command) => command.run(device),
        Command::Lstsq(command) => command.run(device),
        Command::Pinv(command) => command.run(device),
        Command::Gram(command) => command.run(device),
        Command::Orthogonalize(command) => command.run(device),
        Command::InverseSqrt(command) => command.run(device),
        Command::Kronmult(command) => command.run(device),
        Command::Kronsolve(command) => command.run(device),
    }
}

/// Writes a line of results. A reader that has gone away is no failure.
fn print(line: impl std::fmt::Display) -> Result<()> {
    match writeln!(std::io::stdout(), "{line}") {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => {
            Err(Failure::input(format_args!("cannot write the results: {error}")))
        }
        _ => Ok(()),
    }
}

/// Writes a line to standard error, if it can.
fn note(line: impl std::fmt::Display) {
    _ = writeln!(std::io::stderr(), "{line}");
}
