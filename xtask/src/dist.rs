//! Gathers what a GPU host needs to run the binaries and the tests.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};

use crate::{artifacts_of, cargo, workspace};

const C_LIBRARY: &str = "libferrokern_c.so";

pub fn gather() -> Result<()> {
    let folder = workspace().join("dist");
    if folder.exists() {
        fs::remove_dir_all(&folder)?;
    }
    fs::create_dir_all(&folder)?;

    let mut build = cargo();
    build.args(["build", "--release", "--message-format=json-render-diagnostics"]);
    build.args(["--package=ferrokern", "--package=ferrokern-bench"]);
    build.args(["--package=ferrokern-c", "--lib", "--bins", "--examples", "--test=suite"]);
    for artifact in artifacts_of(&mut build)? {
        if let Some(executable) = artifact["executable"].as_str() {
            let name = artifact["target"]["name"].as_str().context("a target has no name")?;
            fs::copy(executable, folder.join(name))?;
            println!("dist/{name}");
        } else if artifact["target"]["kind"][0] == "cdylib" {
            let library = artifact["filenames"][0].as_str().context("a library has no file")?;
            fs::copy(library, folder.join(C_LIBRARY))?;
            println!("dist/{C_LIBRARY}");
        }
    }
    gather_own_kernels(&folder)
}

/// The example that lies outside the workspace, and its tests.
fn gather_own_kernels(folder: &Path) -> Result<()> {
    let mut build = cargo();
    build.args(["build", "--release", "--message-format=json-render-diagnostics"]);
    build.args(["--manifest-path=examples/own-kernels/Cargo.toml", "--target-dir=target"]);
    build.args(["--config=profile.release.strip=true", "--bins"]);
    for artifact in artifacts_of(build.args(["--test=on_arrays", "--test=through_cust"]))? {
        if let Some(executable) = artifact["executable"].as_str() {
            let name = match artifact["target"]["name"].as_str().context("a target has no name")? {
                test if artifact["profile"]["test"] == true => format!("own-kernels-{test}"),
                program => program.to_owned(),
            };
            fs::copy(executable, folder.join(&name))?;
            println!("dist/{name}");
        }
    }
    Ok(())
}
