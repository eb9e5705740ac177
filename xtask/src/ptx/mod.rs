//! From Rust to packed PTX. docs/toolchain.md explains each step.

mod assemble;
mod cuda_std;
mod ir;
mod nvvm;
mod pack;
mod rustc;
mod tools;
mod unroll;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use rayon::prelude::*;
use sha2::{Digest, Sha256};

use assemble::Resources;
use nvvm::Nvvm;
use tools::Tools;

/// The most bytes of stack and spills that a kernel may have on a card that it is tuned for, by the
/// start of its name. Any other kernel may have none.
const ACCEPTED_SPILLS: &[(&str, u32)] = &[
    // The large tiles fill the register file, and spill where they read C element by element.
    ("gemm_f32_large_", 24),
    ("gemm_f64_large_", 16),
    ("gemm_f64_streamed_", 8),
    ("gemm_large_", 660),
    // A few values that live across the steps: cheaper than a block fewer on each multiprocessor.
    ("kronmult_8_paired_f64", 116),
    ("kronmult_", 64),
    ("gemm_flexible_", 128),
    ("gemm_gathered_", 32),
    ("reduce_dot_", 8),
    ("newton_32_f32", 56),
    ("lu_blocked_factor_", 32),
    ("lu_blocked_invert_", 64),
    ("lu_factor_56_f64", 8),
    ("lu_invert_16_f64", 8),
    ("lu_invert_24_f64", 8),
    ("lu_invert_56_f64", 8),
    ("map_exp_f64", 24),
    // libdevice reduces a huge argument in a local array.
    ("map_sin_", 40),
    ("map_cos_", 40),
];

/// A kernel that ptxas has accepted.
struct Compiled {
    name: String,
    ptx: String,
    target: &'static str,
    resources: Resources,
}

pub fn build(check: bool) -> Result<()> {
    let tools = Tools::fetch()?;
    let sources = pack::hash_sources()?;
    let ir = rustc::emit_ir(&tools)?;
    let module = ir::Module::parse(&ir)?;
    let nvvm = Nvvm::open(&tools)?;
    for folder in [readable(), cache()] {
        fs::create_dir_all(folder)?;
    }
    let kernels: Vec<Compiled> = (module.kernels().par_iter())
        .map(|name| {
            compile(name, &module.extract(name), &nvvm, &tools)
                .with_context(|| format!("kernel {name}"))
        })
        .collect::<Result<_>>()?;

    report(&kernels)?;
    let packed = pack::Packs::new(&sources, &kernels)?;
    if check { packed.check() } else { packed.write() }
}

pub fn clippy() -> Result<()> {
    rustc::clippy(&Tools::fetch()?)
}

fn compile(name: &str, ir: &str, nvvm: &Nvvm, tools: &Tools) -> Result<Compiled> {
    let raw = cached(
        &[ir, nvvm::LINKED_IR, &nvvm::OPTIONS.map(|option| option.to_string_lossy()).concat()],
        || nvvm.compile(ir),
    )?;
    let (ptx, target) = assemble::retarget(name, &raw)?;
    let path = readable().join(format!("{name}.ptx"));
    fs::write(&path, &ptx)?;
    let assemble = |card, is_optimised| {
        cached(&[&ptx, card], || assemble::run_ptxas(tools, &path, card, is_optimised))
    };
    let mut resources = Resources::default();
    for card in target.tuned {
        resources = resources.or_more(&assemble(card, true)?)?;
    }
    for card in target.others {
        assemble(card, false)?;
    }
    Ok(Compiled { name: name.to_owned(), target: target.name, resources, ptx })
}

/// The result of `make`, remembered under its inputs and the versions of the tools.
fn cached(inputs: &[&str], make: impl FnOnce() -> Result<String>) -> Result<String> {
    let path =
        cache().join(hex_digest(inputs.iter().chain(tools::WHEELS).map(|input| input.as_bytes())));
    if let Ok(known) = fs::read_to_string(&path) {
        return Ok(known);
    }
    let (made, unfinished) = (make()?, path.with_extension("part"));
    fs::write(&unfinished, &made)?;
    fs::rename(unfinished, path)?;
    Ok(made)
}

fn report(kernels: &[Compiled]) -> Result<()> {
    println!(
        "{:<32}{:>8}{:>11}{:>7}{:>8}{:>10}",
        "kernel", "target", "registers", "stack", "spills", "PTX KiB"
    );
    let mut spilling = Vec::new();
    for Compiled { name, ptx, target, resources } in kernels {
        let Resources { registers, stack_bytes, spill_bytes } = resources;
        println!(
            "{name:<32}{target:>8}{registers:>11}{stack_bytes:>7}{spill_bytes:>8}{:>10}",
            ptx.len() >> 10
        );
        let accepted = ACCEPTED_SPILLS.iter().find(|(prefix, _)| name.starts_with(prefix));
        if *stack_bytes.max(spill_bytes) > accepted.map_or(0, |(_, bytes)| *bytes) {
            spilling.push(name.as_str());
        }
    }
    println!("Shared memory is sized at launch. Readable PTX is in target/ptx/.");
    if !spilling.is_empty() {
        bail!(
            "these use local memory; mend them, or list them in {}: {}",
            file!(),
            spilling.join(", ")
        );
    }
    Ok(())
}

fn hex_digest(parts: impl IntoIterator<Item = impl AsRef<[u8]>>) -> String {
    let mut hasher = Sha256::new();
    for part in parts {
        hasher.update((part.as_ref().len() as u64).to_le_bytes());
        hasher.update(part);
    }
    hasher.finalize().iter().map(|byte| format!("{byte:02x}")).collect()
}

/// Every file under `folder`, in order.
fn files_under(folder: &Path) -> Result<Vec<PathBuf>> {
    let walk = walkdir::WalkDir::new(folder).sort_by_file_name().into_iter();
    let entries = walk.collect::<Result<Vec<_>, _>>()?;
    Ok(entries
        .into_iter()
        .filter(|entry| entry.file_type().is_file())
        .map(|entry| entry.into_path())
        .collect())
}

fn readable() -> PathBuf {
    crate::workspace().join("target/ptx")
}

/// Where the tools and everything in between are kept.
fn work() -> PathBuf {
    crate::workspace().join("target/ptx-build")
}

fn cache() -> PathBuf {
    work().join("cache")
}
