//! Finds NVIDIA's compiler and Rust's library source, or fetches them once for each user.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::files::make_once;
use crate::process::{output_of, rust_tool};

pub const CUDA_ROOT: &str = "FERROKERN_CUDA_ROOT";
pub const RUST_SRC: &str = "FERROKERN_RUST_SRC";

/// libNVVM 13.0 cannot parse this rustc's IR. ptxas is that of driver 580, which the suite has run on.
/// An older driver has an older one, which may allot registers otherwise.
const WHEELS: [&str; 2] = ["nvidia-nvvm==13.5.79", "nvidia-cuda-nvcc==13.0.88"];

const RUST_VERSION: &str = "1.95.0";
const LIBRARY_IN_SYSROOT: &str = "lib/rustlib/src/rust/library";

pub struct Tools {
    pub libnvvm: PathBuf,
    pub libdevice: PathBuf,
    pub ptxas: PathBuf,
    /// What tells these three from others.
    pub versions: Vec<String>,
    /// The source of `core` and `alloc`.
    pub rust_library: PathBuf,
}

impl Tools {
    pub fn find() -> Result<Self> {
        ensure!(
            cfg!(all(target_os = "linux", target_arch = "x86_64")),
            "kernels are built on x86-64 Linux only"
        );
        let version = output_of(rust_tool("rustc").arg("--version"))?;
        ensure!(
            version.split(' ').nth(1) == Some(RUST_VERSION),
            "the kernels need Rust {RUST_VERSION}, whose IR libNVVM can read, and this is {}: \
             set `channel = \"{RUST_VERSION}\"` in rust-toolchain.toml",
            version.trim()
        );
        let own_root = named_by(CUDA_ROOT)?;
        let root = own_root.clone().map_or_else(nvidia_wheels, Ok)?;
        let find = |places: &[&str]| {
            let found = places.iter().map(|place| root.join(place)).find(|path| path.is_file());
            found.with_context(|| {
                let (root, place) = (root.display(), places[0]);
                format!("{root} has no {place}: set {CUDA_ROOT} to a CUDA toolkit, or unset it")
            })
        };
        let files @ [libnvvm, libdevice, ptxas] = &[
            find(&["nvvm/lib64/libnvvm.so.4", "lib/libnvvm.so.4"])?,
            find(&["nvvm/libdevice/libdevice.10.bc"])?,
            find(&["bin/ptxas"])?,
        ];
        let stamp = |path: &PathBuf| Ok(format!("{path:?} {:?}", path.metadata()?.modified()?));
        Ok(Self {
            libnvvm: libnvvm.clone(),
            libdevice: libdevice.clone(),
            ptxas: ptxas.clone(),
            versions: match own_root {
                Some(_) => files.iter().map(stamp).collect::<Result<_>>()?,
                None => WHEELS.map(String::from).into(),
            },
            rust_library: named_by(RUST_SRC)?.map_or_else(rust_library, Ok)?,
        })
    }
}

fn named_by(variable: &str) -> Result<Option<PathBuf>> {
    let Some(folder) = env::var_os(variable).map(PathBuf::from) else { return Ok(None) };
    let found = folder.canonicalize();
    found.map(Some).with_context(|| format!("{variable} names {}", folder.display()))
}

fn cache() -> Result<PathBuf> {
    Ok(dirs::cache_dir().context("there is no cache folder: set XDG_CACHE_HOME")?.join("ferrokern"))
}

fn nvidia_wheels() -> Result<PathBuf> {
    let folder = cache()?.join(WHEELS.join("+").replace("==", "-"));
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
             the wheels {} and set {CUDA_ROOT} to their nvidia/cu13",
            WHEELS.join(" and "),
        )
    })?;
    Ok(folder.join("nvidia/cu13"))
}

fn rust_library() -> Result<PathBuf> {
    let sysroot = output_of(rust_tool("rustc").args(["--print", "sysroot"]))?;
    let own = Path::new(sysroot.trim()).join(LIBRARY_IN_SYSROOT);
    if own.exists() {
        return Ok(own);
    }
    let copy = cache()?.join(format!("rust-src-{RUST_VERSION}"));
    if !copy.exists() {
        // If this fails, conda-forge is next.
        _ = Command::new("rustup").args(["component", "add", "rust-src"]).output();
        if own.exists() {
            return Ok(own);
        }
    }
    install_once(&copy, |into| {
        let mut micromamba = Command::new("micromamba");
        micromamba.args(["create", "--yes", "--quiet", "--no-deps", "--channel=conda-forge"]);
        micromamba.arg("--prefix").arg(into).arg(format!("rust-src={RUST_VERSION}"));
        micromamba
    })
    .with_context(|| {
        format!(
            "cannot fetch Rust's library source. Run `rustup component add rust-src`, install \
             micromamba, or set {RUST_SRC}"
        )
    })?;
    Ok(copy.join(LIBRARY_IN_SYSROOT))
}

fn install_once(folder: &Path, installer: impl FnOnce(&Path) -> Command) -> Result<()> {
    make_once(folder, |into| {
        eprintln!("Fetching {}", folder.display());
        output_of(&mut installer(into)).map(drop)
    })
}
