//! Fetches NVIDIA's compiler and Rust's library source, once, into `target/`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use super::work;
use crate::output_of;

/// libNVVM 13.0 cannot parse this rustc's IR. ptxas is that of driver 580, which the suite has run on.
/// An older driver has an older one, which may allot registers otherwise.
pub const WHEELS: &[&str] = &["nvidia-nvvm==13.5.79", "nvidia-cuda-nvcc==13.0.88"];

const RUST_VERSION: &str = "1.95.0";
const LIBRARY_IN_SYSROOT: &str = "lib/rustlib/src/rust/library";

pub struct Tools {
    pub libnvvm: PathBuf,
    pub libdevice: PathBuf,
    pub ptxas: PathBuf,
    /// The source of `core` and `alloc`.
    pub rust_library: PathBuf,
}

impl Tools {
    pub fn fetch() -> Result<Self> {
        let version = output_of(Command::new("rustc").arg("--version"))?;
        ensure!(
            version.split(' ').nth(1) == Some(RUST_VERSION),
            "the kernels need Rust {RUST_VERSION}, whose IR libNVVM can read, and this is {}: \
             run `rustup toolchain install {RUST_VERSION}`",
            version.trim()
        );
        let nvidia = nvidia_wheels()?.join("nvidia/cu13");
        Ok(Self {
            libnvvm: nvidia.join("lib/libnvvm.so.4"),
            libdevice: nvidia.join("nvvm/libdevice/libdevice.10.bc"),
            ptxas: nvidia.join("bin/ptxas"),
            rust_library: rust_library()?,
        })
    }
}

fn nvidia_wheels() -> Result<PathBuf> {
    let folder = work().join(WHEELS.join("+").replace("==", "-"));
    install_once(&folder, |into| {
        let mut pip = Command::new("python3");
        pip.args(["-m", "pip", "install", "--quiet", "--no-deps", "--target"])
            .arg(into)
            .args(WHEELS);
        pip
    })
    .with_context(|| {
        format!(
            "cannot fetch NVIDIA's compiler. Install Python 3 with pip and try again, or unpack \
             the wheels {} into {}",
            WHEELS.join(" and "),
            folder.display()
        )
    })?;
    Ok(folder)
}

fn rust_library() -> Result<PathBuf> {
    let sysroot = output_of(Command::new("rustc").args(["--print", "sysroot"]))?;
    let own = Path::new(sysroot.trim()).join(LIBRARY_IN_SYSROOT);
    let copy = work().join(format!("rust-src-{RUST_VERSION}"));
    if !own.exists() && !copy.exists() {
        // If this fails, conda-forge is next.
        _ = Command::new("rustup").args(["component", "add", "rust-src"]).output();
    }
    if own.exists() {
        return Ok(own);
    }
    install_once(&copy, |into| {
        let mut micromamba = Command::new("micromamba");
        micromamba.args(["create", "--yes", "--quiet", "--no-deps", "--channel=conda-forge"]);
        micromamba.arg("--prefix").arg(into).arg(format!("rust-src={RUST_VERSION}"));
        micromamba
    })
    .context("cannot fetch Rust's library source. Run `rustup component add rust-src`, or install micromamba and try again")?;
    Ok(copy.join(LIBRARY_IN_SYSROOT))
}

/// Installs beside `folder` and renames, so that an interrupted download is not taken for whole.
fn install_once(folder: &Path, installer: impl FnOnce(&Path) -> Command) -> Result<()> {
    if !folder.exists() {
        eprintln!("Fetching {}", folder.display());
        let unfinished = work().join("unfinished");
        if unfinished.exists() {
            fs::remove_dir_all(&unfinished)?;
        }
        fs::create_dir_all(work())?;
        output_of(&mut installer(&unfinished))?;
        fs::rename(unfinished, folder)?;
    }
    Ok(())
}
