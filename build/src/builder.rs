//! The interface for build scripts.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{env, fmt, fs};

use anyhow::{Context, Result, ensure};

use crate::compiler::{Compiled, Compiler};
use crate::ir::Module;
use crate::tools;

/// Compiles all kernels of a crate, and of its dependencies, into one PTX module.
///
/// The module runs on sm_80 and later, or where the most demanding of its kernels does.
#[derive(Clone, Debug)]
#[must_use]
pub struct CudaBuilder {
    folder: PathBuf,
    copy: Option<PathBuf>,
    work: Option<PathBuf>,
    arguments: Vec<String>,
}

impl CudaBuilder {
    /// The builder of the library crate in this folder.
    pub fn new(folder: impl AsRef<Path>) -> Self {
        Self { folder: folder.as_ref().into(), copy: None, work: None, arguments: Vec::new() }
    }

    /// Also writes the PTX to this file, and makes its folder if need be.
    pub fn copy_to(self, path: impl AsRef<Path>) -> Self {
        Self { copy: Some(path.as_ref().into()), ..self }
    }

    /// Passes more arguments to cargo, such as `--features`.
    pub fn build_args(mut self, arguments: &[impl AsRef<str>]) -> Self {
        self.arguments.extend(arguments.iter().map(|argument| argument.as_ref().to_owned()));
        self
    }

    /// Keeps what it makes in this folder, instead of in a build script's `OUT_DIR` or else the crate's `target`.
    pub fn work_dir(self, folder: impl AsRef<Path>) -> Self {
        Self { work: Some(folder.as_ref().into()), ..self }
    }

    /// Compiles the crate, and returns the path of the PTX.
    ///
    /// In a build script it tells cargo to run that again when a source changes, and warns of kernels that
    /// spill registers.
    pub fn build(self) -> Result<PathBuf, CudaBuilderError> {
        self.try_build().map_err(|error| {
            let folder = self.folder.display();
            CudaBuilderError(error.context(format!("cannot build the kernels in {folder}")))
        })
    }

    fn try_build(&self) -> Result<PathBuf> {
        let out = env::var_os("OUT_DIR").map(PathBuf::from);
        let parent = out.clone().unwrap_or_else(|| self.folder.join("target"));
        let work = self.work.clone().unwrap_or_else(|| parent.join("ferrokern-build"));
        let compiler = Compiler::new(&self.folder, &self.arguments, &work)?;
        let ir = compiler.emit_ir()?;
        let path = work.join(compiler.crate_name()).with_extension("ptx");
        let compiled = compile_all(&compiler, &Module::parse(&ir)?, &path)?;
        if let Some(copy) = &self.copy {
            (copy.parent().map_or(Ok(()), fs::create_dir_all))
                .and_then(|()| fs::write(copy, &compiled.ptx))
                .with_context(|| format!("cannot write {}", copy.display()))?;
        }
        if out.is_some() {
            tell_cargo(&compiler.sources()?, &compiled);
        }
        Ok(path)
    }
}

fn compile_all(compiler: &Compiler, module: &Module, path: &Path) -> Result<Compiled> {
    let kernels = module.kernels();
    ensure!(!kernels.is_empty(), "there is none: mark one with `#[kernel]`, `export!` or `fuse!`");
    compiler.compile(module, &kernels, path).or_else(|error| {
        // NVVM and ptxas name only a line, so each kernel is tried alone.
        for kernel in &kernels {
            (compiler.compile(module, &[kernel], path))
                .with_context(|| format!("kernel `{kernel}`"))?;
        }
        Err(error)
    })
}

fn tell_cargo(sources: &BTreeSet<PathBuf>, compiled: &Compiled) {
    for source in sources {
        println!("cargo::rerun-if-changed={}", source.display());
    }
    for variable in [tools::CUDA_ROOT, tools::RUST_SRC] {
        println!("cargo::rerun-if-env-changed={variable}");
    }
    for (kernel, resources) in compiled.resources.iter().filter(|(_, of)| of.spill_bytes > 0) {
        println!("cargo::warning=kernel `{kernel}` spills {} bytes", resources.spill_bytes);
    }
}

/// Why a build failed. Its message names the missing tool, or the kernel and what is wrong with it.
pub struct CudaBuilderError(anyhow::Error);

impl fmt::Display for CudaBuilderError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#}", self.0)
    }
}

/// The message, since that is what `unwrap` and `main` print.
impl fmt::Debug for CudaBuilderError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for CudaBuilderError {}
