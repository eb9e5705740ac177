//! From Rust to packed PTX, with a module for each kernel. docs/toolchain.md explains each step.

mod pack;
#[path = "../../../host/src/device/ptx/registers.rs"]
mod registers;

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use ferrokern_build::internals::{Compiler, Module, Resources};
use rayon::prelude::*;

use crate::workspace;

/// The most bytes of stack and spills that a kernel may have on a card that it is tuned for, by the
/// start of its name. Any other kernel may have none.
const ACCEPTED_SPILLS: &[(&str, u32)] = &[
    // The large tiles fill the register file, and spill where they read C element by element.
    ("gemm_f32_large_", 56),
    ("gemm_f64_large_", 16),
    ("gemm_f64_streamed_", 8),
    ("gemm_large_", 660),
    // A few values that live across the steps: cheaper than a block fewer on each multiprocessor.
    ("kronmult_8_paired_f64", 124),
    ("kronmult_", 64),
    ("gemm_flexible_", 128),
    ("gemm_gathered_", 32),
    ("reduce_dot_", 8),
    ("reduce_norm_single_", 16),
    ("newton_32_f32", 56),
    ("newton_65_", 16),
    ("newton_step_", 48),
    ("lu_blocked_factor_", 32),
    ("lu_blocked_invert_", 64),
    ("lu_look_ahead_", 40),
    ("cholesky_thread_5_f32", 24),
    ("lu_bare_18_f64", 96),
    ("lu_bare_24_f32", 236),
    ("lu_bare_", 32),
    ("lu_factor_18_f64", 40),
    ("lu_factor_", 32),
    ("lu_invert_", 32),
    ("lu_trsm_c", 128),
    ("orthogonal_full_rank_warp_16", 8),
    ("orthogonal_qr_warp_", 16),
    ("map_exp_f64", 24),
    // libdevice reduces a huge argument in a local array.
    ("map_exp_c", 80),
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
    let (mut compiler, sources) = (compiler()?, pack::hash_sources()?);
    // A check only passes on PTX that has been through all cards already.
    compiler.tries_other_cards = !check;
    let ir = compiler.emit_ir()?;
    let module = Module::parse(&ir)?;
    fs::create_dir_all(readable())?;
    let kernels: Vec<Compiled> = (module.kernels().par_iter())
        .map(|name| compile(&compiler, &module, name).with_context(|| format!("kernel {name}")))
        .collect::<Result<_>>()?;

    report(&kernels)?;
    let packed = pack::Packs::new(&sources, &kernels)?;
    if check { packed.check() } else { packed.write() }
}

pub fn clippy() -> Result<()> {
    compiler()?.clippy()
}

fn compiler() -> Result<Compiler> {
    let (root, arguments) = (workspace(), ["--features=entry-points".to_owned()]);
    Compiler::new(&root.join("kernels-gpu"), &arguments, &root.join("target/ptx-build"))
}

fn compile(compiler: &Compiler, module: &Module, name: &str) -> Result<Compiled> {
    let compiled = compiler.compile(module, &[name], &readable().join(format!("{name}.ptx")))?;
    // libdevice keeps a few rare paths out of line.
    let mut functions = compiled.ptx.lines().filter(|line| line.contains(".func "));
    ensure!(functions.all(|line| line.contains(" __internal_")), "a function was not inlined");
    let resources = *compiled.resources.get(name).context("ptxas did not report on it")?;
    Ok(Compiled { name: name.to_owned(), ptx: compiled.ptx, target: compiled.target, resources })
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

fn readable() -> PathBuf {
    workspace().join("target/ptx")
}
