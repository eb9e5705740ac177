//! Has rustc compile a crate for the GPU, as far as LLVM IR.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result};
use serde_json::Value;

use crate::cuda_std;
use crate::process::{output_of, rust_tool};
use crate::tools::Tools;

const TARGET: &str = "nvptx64-nvidia-cuda";

/// rustc does not know that barriers are special, and its jump threading or LLVM's may copy one into two
/// branches. NVVM also does better from IR that is not optimised.
const RUSTFLAGS: &str = "-Ctarget-cpu=sm_80 -Zunstable-options -Cpanic=immediate-abort \
                         -Zmir-enable-passes=-JumpThreading -Cno-prepopulate-passes";

const PROFILE: &str = "ferrokern-ptx";

/// They give one IR file that holds everything.
const PROFILE_SETTINGS: [&str; 6] = [
    "inherits='release'",
    "lto='fat'",
    "codegen-units=1",
    "opt-level=3",
    "debug=false",
    "strip=false",
];

pub struct Crate {
    /// The name of its library.
    pub name: String,
    folder: PathBuf,
    arguments: Vec<String>,
    /// Its lock file, and the manifests of its workspace and of the packages that are no registry's.
    manifests: Vec<PathBuf>,
    wrapper: PathBuf,
    target_dir: PathBuf,
}

impl Crate {
    pub fn find(folder: &Path, arguments: &[String], work: &Path) -> Result<Self> {
        let manifest = folder.join("Cargo.toml").canonicalize().context("it has no Cargo.toml")?;
        let folder = manifest.with_file_name("");
        let mut cargo = rust_tool("cargo");
        cargo.args([
            "metadata",
            "--format-version=1",
            "--all-features",
            "--filter-platform",
            TARGET,
        ]);
        let metadata: Value = serde_json::from_str(&output_of(cargo.current_dir(&folder))?)?;
        let packages = list(&metadata["packages"]);
        let library = (packages.iter().find(|package| manifest_of(package) == manifest))
            .and_then(|package| list(&package["targets"]).iter().find(|target| is_library(target)))
            .context("it is not a library crate")?;
        let workspace = Path::new(text(&metadata["workspace_root"]));
        let local = packages.iter().filter(|package| package["source"].is_null());
        Ok(Self {
            name: text(&library["name"]).to_owned(),
            folder,
            arguments: arguments.to_vec(),
            manifests: (local.map(|package| manifest_of(package).to_owned()))
                .chain(["Cargo.toml", "Cargo.lock"].map(|name| workspace.join(name)))
                .collect(),
            wrapper: cuda_std::adapt(packages.iter().map(manifest_of), work)?,
            // cargo takes a registry's crate never to change, so other edits need another folder.
            target_dir: work.join(format!("cargo-{}", cuda_std::revision())),
        })
    }

    /// The whole crate, and what it uses of others and of `core`.
    pub fn emit_ir(&self, tools: &Tools) -> Result<String> {
        let path = self.target_dir.join(&self.name).with_extension("ll");
        let mut command = self.for_gpu("rustc", tools);
        command.args(["--crate-type=cdylib", "--", "-Clinker=true"]);
        output_of(command.arg(format!("--emit=llvm-ir={}", path.display())))
            .context("rustc cannot compile the crate for the GPU")?;
        fs::read_to_string(&path).with_context(|| format!("rustc left no {}", path.display()))
    }

    pub fn clippy(&self, tools: &Tools) -> Result<()> {
        output_of(self.for_gpu("clippy", tools).args(["--", "--deny=warnings"])).map(drop)
    }

    /// The manifests, and the files in the rule that cargo left for `make`. A package's `src` stands for
    /// the files in it, since cargo prints the whole list when a build script fails.
    pub fn files(&self) -> Result<BTreeSet<PathBuf>> {
        let path = self.target_dir.join(TARGET).join(PROFILE).join(&self.name).with_extension("d");
        let rule = fs::read_to_string(&path)
            .with_context(|| format!("cargo left no {}", path.display()))?
            .replace("\\ ", "\0");
        let sources = rule.split_whitespace().skip(1).map(|name| {
            let file = PathBuf::from(name.replace('\0', " "));
            let mut folders = self.manifests.iter().map(|manifest| manifest.with_file_name("src"));
            folders.find(|folder| file.starts_with(folder)).unwrap_or(file)
        });
        Ok(sources.chain(self.manifests.iter().cloned()).collect())
    }

    fn for_gpu(&self, subcommand: &str, tools: &Tools) -> Command {
        let mut command = rust_tool("cargo");
        // What cargo tells a build script is about the host's crate.
        for (name, _) in env::vars_os() {
            let starts = ["CARGO_CFG_", "CARGO_FEATURE_", "CARGO_ENCODED_", "RUSTC_WORKSPACE_"];
            if starts.iter().any(|start| name.to_string_lossy().starts_with(start)) {
                command.env_remove(name);
            }
        }
        command
            .current_dir(&self.folder)
            .args([subcommand, "--lib", "--profile", PROFILE, "--target", TARGET])
            .args(PROFILE_SETTINGS.map(|setting| format!("--config=profile.{PROFILE}.{setting}")))
            .args(["-Zbuild-std=core,alloc", "--target-dir"])
            .arg(&self.target_dir)
            .args(&self.arguments)
            .env("RUSTFLAGS", RUSTFLAGS)
            .env("RUSTC_BOOTSTRAP", "1")
            .env("RUSTC_WRAPPER", &self.wrapper)
            .env("__CARGO_TESTS_ONLY_SRC_ROOT", &tools.rust_library);
        command
    }
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn manifest_of(package: &Value) -> &Path {
    Path::new(text(&package["manifest_path"]))
}

fn is_library(target: &Value) -> bool {
    list(&target["kind"]).iter().any(|kind| text(kind).ends_with("lib"))
}
