//! The steps from a crate to PTX. docs/toolchain.md explains each.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::files::hex_digest;
use crate::ir::Module;
use crate::nvvm::{self, Nvvm};
use crate::ptxas::{self, Resources};
use crate::retarget::retarget;
use crate::rustc::Crate;
use crate::tools::Tools;

/// The tools, and the crate that they work on.
pub struct Compiler {
    tools: Tools,
    nvvm: Nvvm,
    source: Crate,
    cache: PathBuf,
    /// Whether ptxas also assembles for the cards that kernels are not tuned for, as it does at first.
    pub tries_other_cards: bool,
}

/// A module that ptxas has accepted.
pub struct Compiled {
    /// Its text.
    pub ptx: String,
    /// Its `.target`.
    pub target: &'static str,
    /// What each kernel uses, on the card where that is the most.
    pub resources: BTreeMap<String, Resources>,
}

impl Compiler {
    /// For the crate in `folder`, with more `arguments` for cargo. All that it makes goes into `work`.
    pub fn new(folder: &Path, arguments: &[String], work: &Path) -> Result<Self> {
        let work = std::path::absolute(work)?;
        let (source, cache) = (Crate::find(folder, arguments, &work)?, work.join("cache"));
        fs::create_dir_all(&cache).with_context(|| format!("cannot make {}", cache.display()))?;
        let tools = Tools::find()?;
        Ok(Self { nvvm: Nvvm::open(&tools)?, tools, source, cache, tries_other_cards: true })
    }

    /// The name of the crate's library.
    pub fn crate_name(&self) -> &str {
        &self.source.name
    }

    /// The LLVM IR of the crate and of all that it uses.
    pub fn emit_ir(&self) -> Result<String> {
        self.source.emit_ir(&self.tools)
    }

    /// The local files and folders that the last IR was made from.
    pub fn sources(&self) -> Result<BTreeSet<PathBuf>> {
        self.source.files()
    }

    /// Runs clippy on the crate as the GPU sees it.
    pub fn clippy(&self) -> Result<()> {
        self.source.clippy(&self.tools)
    }

    /// Compiles some `kernels` together, and leaves their PTX at `path`.
    pub fn compile(&self, module: &Module, kernels: &[&str], path: &Path) -> Result<Compiled> {
        let ir = module.extract(kernels)?;
        let options = nvvm::OPTIONS.map(|option| option.to_string_lossy()).concat();
        let raw = self.cached(&[&ir, &nvvm::LINKED_IR, &options], || self.nvvm.compile(&ir))?;
        let (ptx, target) = retarget(&raw)?;
        fs::write(path, &ptx).with_context(|| format!("cannot write {}", path.display()))?;
        let assemble = |card, is_optimised| {
            self.cached(&[&ptx, card], || ptxas::run(&self.tools, path, card, is_optimised))
        };
        let mut resources = BTreeMap::new();
        for card in target.tuned {
            ptxas::note_resources(&assemble(card, true)?, &mut resources)?;
        }
        for card in target.others.iter().filter(|_| self.tries_other_cards) {
            assemble(card, false)?;
        }
        Ok(Compiled { ptx, target: target.name, resources })
    }

    /// The result of `make`, remembered under its inputs and the versions of the tools.
    fn cached(&self, inputs: &[&str], make: impl FnOnce() -> Result<String>) -> Result<String> {
        let versions = self.tools.versions.iter().map(String::as_str);
        let path = self.cache.join(hex_digest(inputs.iter().copied().chain(versions)));
        if let Ok(known) = fs::read_to_string(&path) {
            return Ok(known);
        }
        let (made, unfinished) = (make()?, path.with_extension("part"));
        fs::write(&unfinished, &made)?;
        fs::rename(unfinished, path)?;
        Ok(made)
    }
}
