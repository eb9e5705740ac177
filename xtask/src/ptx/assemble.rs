//! Points NVVM's PTX at the kernel's real target, and has ptxas prove that it fits there.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use regex::Regex;

use super::Tools;

/// The first version with `sm_90a`. Drivers read it from CUDA 12.0 (release 525) on.
const PTX_VERSION: &str = "8.0";

/// The first with `wgmma` instructions of `i8` and `u8` mixed, which the planner keeps from older drivers.
const MIXED_BYTES_PTX_VERSION: &str = "8.4";

/// The PTX with its header and launch bounds set and its comments dropped, and its target.
pub fn retarget(name: &str, raw: &str) -> Result<(String, &'static str)> {
    let bounds =
        Regex::new(r"// launch bounds: target (\d+) threads (\d+) blocks (\d+) cluster (\d+)")?;
    let (_, [target, threads, blocks, cluster]) =
        bounds.captures(raw).context("no launch bounds")?.extract();
    let target = match target {
        "80" => "sm_80",
        "90" => "sm_90a",
        other => bail!("unknown target {other}"),
    };
    ensure!(!raw.contains(".func"), "a function was not inlined");
    ensure!(raw.contains("_param_0["), "the parameter struct is not passed by value");

    let replaces_half = Regex::new(r"\{(?:%\w+, _|_, %\w+)\}, (%\w+);\s*mov\.b\d+\s+(%\w+), \{")?;
    ensure!(
        replaces_half.captures_iter(raw).all(|moves| moves[1] != moves[2]),
        "half of a register is replaced in place, which ptxas can get wrong"
    );

    let mixes_bytes = ["k32.s32.s8.u8", "k32.s32.u8.s8"].iter().any(|types| raw.contains(types));
    let version = if mixes_bytes { MIXED_BYTES_PTX_VERSION } else { PTX_VERSION };

    let (mut ptx, mut is_bounded) = (String::new(), false);
    for line in raw.lines().map(|line| line.split("//").next().unwrap_or(line).trim()) {
        match line.split(' ').next() {
            Some("") => continue,
            // A hint that is newer than our PTX version.
            Some(".pragma") if line.contains("used_bytes_mask") => continue,
            Some(".version") => ptx += &format!(".version {version}"),
            Some(".target") => ptx += &format!(".target {target}"),
            Some("{") if !is_bounded => {
                ptx += &format!(".maxntid {threads}, 1, 1\n.minnctapersm {blocks}\n");
                if cluster != "1" {
                    ptx += &format!(".explicitcluster\n.reqnctapercluster {cluster}, 1, 1\n");
                }
                ptx.push('{');
                is_bounded = true;
            }
            _ => ptx += &line.replace("FERROKERN_PARAMS", &format!("{name}_param_0")),
        }
        ptx.push('\n');
    }
    Ok((ptx, target))
}

/// Assembles the file into a cubin beside it, and returns the report of ptxas.
pub fn run_ptxas(tools: &Tools, ptx: &Path, target: &str) -> Result<String> {
    let mut command = Command::new(&tools.ptxas);
    command
        .args(["--verbose", "--gpu-name", target])
        .arg(ptx)
        .arg("-o")
        .arg(ptx.with_extension("cubin"));
    let output = command.output().context("cannot run ptxas")?;
    let log = String::from_utf8_lossy(&output.stderr).into_owned();
    ensure!(output.status.success(), "ptxas refuses {} for {target}:\n{log}", ptx.display());
    // It only warns where it has to serialise `wgmma` instructions or ignore `setmaxnreg`.
    ensure!(!log.contains("Performance Loss"), "ptxas would slow {} down:\n{log}", ptx.display());
    Ok(log)
}

/// What a thread of a kernel uses.
pub struct Resources {
    pub target: &'static str,
    pub registers: u32,
    pub stack_bytes: u32,
    pub spill_bytes: u32,
}

impl Resources {
    pub fn parse(log: &str, target: &'static str) -> Result<Self> {
        let number_before = |words: &str| -> Result<u32> {
            let (before, _) =
                log.split_once(words).with_context(|| format!("ptxas reports no{words}"))?;
            Ok(before.rsplit(' ').next().unwrap_or(before).parse()?)
        };
        Ok(Self {
            target,
            registers: number_before(" registers")?,
            stack_bytes: number_before(" bytes stack frame")?,
            spill_bytes: number_before(" bytes spill stores")?,
        })
    }
}
