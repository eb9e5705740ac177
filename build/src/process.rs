//! Runs other programs.

use std::env;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

/// The `cargo` or the `rustc` of the build that is running.
pub fn rust_tool(name: &str) -> Command {
    Command::new(env::var_os(name.to_uppercase()).unwrap_or_else(|| name.into()))
}

/// Runs a command to success and returns its output. Its messages go to the terminal.
pub fn output_of(command: &mut Command) -> Result<String> {
    let program = command.get_program().display().to_string();
    let output = command
        .stderr(Stdio::inherit())
        .output()
        .with_context(|| format!("cannot run {program}"))?;
    ensure!(output.status.success(), "{program} failed: {}", output.status);
    Ok(String::from_utf8(output.stdout)?)
}
