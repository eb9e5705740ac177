//! Points NVVM's PTX at the kernel's real target, and has ptxas prove that it fits there.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use regex::Regex;

use super::Tools;

/// The first version with `sm_90a`. Drivers read it from CUDA 12.0 (release 525) on.
const PTX_VERSION: &str = "8.0";

/// The first with `wgmma` instructions of `i8` and `u8` mixed, which the planner keeps from older drivers.
const MIXED_BYTES_PTX_VERSION: &str = "8.4";

/// A target of the PTX, and the cards that it is assembled for.
#[derive(Clone, Copy)]
pub struct Target {
    pub name: &'static str,
    /// The cards that kernels are tuned for, on which spills count.
    pub tuned: &'static [&'static str],
    /// Others, on which every instruction must exist.
    pub others: &'static [&'static str],
}

/// In the order of the kernels' `arch::Target`.
const TARGETS: [Target; 3] = [
    Target { name: "sm_80", tuned: &["sm_80", "sm_90"], others: &["sm_86", "sm_100", "sm_120"] },
    Target { name: "sm_90", tuned: &["sm_90"], others: &["sm_100", "sm_120"] },
    Target { name: "sm_90a", tuned: &["sm_90a"], others: &[] },
];

/// The PTX with its header and launch bounds set and its comments dropped, and its target.
pub fn retarget(name: &str, raw: &str) -> Result<(String, Target)> {
    let bounds =
        Regex::new(r"// launch bounds: target (\d+) threads (\d+) blocks (\d+) cluster (\d+)")?;
    let (_, [target, threads, blocks, cluster]) =
        bounds.captures(raw).context("no launch bounds")?.extract();
    let target = *TARGETS.get(target.parse::<usize>()?).context("an unknown target")?;
    // libdevice keeps a few rare paths out of line.
    let calls = Regex::new(r"\.func\s+(?:\([^)]*\)\s*)?(\w+)")?;
    ensure!(
        calls.captures_iter(raw).all(|function| function[1].starts_with("__internal_")),
        "a function was not inlined"
    );
    ensure!(raw.contains("_param_0["), "the parameter struct is not passed by value");

    let replaces_half = Regex::new(r"\{(?:%\w+, _|_, %\w+)\}, (%\w+);\s*mov\.b\d+\s+(%\w+), \{")?;
    ensure!(
        replaces_half.captures_iter(raw).all(|moves| moves[1] != moves[2]),
        "half of a register is replaced in place, which ptxas can get wrong"
    );

    let mixes_bytes = ["k32.s32.s8.u8", "k32.s32.u8.s8"].iter().any(|types| raw.contains(types));
    let version = if mixes_bytes { MIXED_BYTES_PTX_VERSION } else { PTX_VERSION };

    let (mut ptx, mut is_in_header) = (String::new(), false);
    for line in raw.lines().map(|line| line.split("//").next().unwrap_or(line).trim()) {
        is_in_header |= line.contains(".entry ");
        match line.split(' ').next() {
            Some("") => continue,
            // A hint that is newer than our PTX version.
            Some(".pragma") if line.contains("used_bytes_mask") => continue,
            Some(".version") => ptx += &format!(".version {version}"),
            Some(".target") => ptx += &format!(".target {}", target.name),
            Some("{") if is_in_header => {
                ptx += &format!(".maxntid {threads}, 1, 1\n.minnctapersm {blocks}\n");
                if cluster != "1" {
                    ptx += &format!(".explicitcluster\n.reqnctapercluster {cluster}, 1, 1\n");
                }
                ptx.push('{');
                is_in_header = false;
            }
            _ => ptx += &line.replace("FERROKERN_PARAMS", &format!("{name}_param_0")),
        }
        ptx.push('\n');
    }
    Ok((ptx, target))
}

/// Assembles the file into a cubin beside it, and returns the report of ptxas.
pub fn run_ptxas(tools: &Tools, ptx: &Path, card: &str, is_optimised: bool) -> Result<String> {
    let cubin =
        if is_optimised { ptx.with_extension(format!("{card}.cubin")) } else { "/dev/null".into() };
    let mut command = Command::new(&tools.ptxas);
    command.args(["--verbose", "--gpu-name", card, if is_optimised { "-O3" } else { "-O0" }]);
    command.arg(ptx).arg("-o").arg(cubin);
    let output = command.output().context("cannot run ptxas")?;
    let log = String::from_utf8_lossy(&output.stderr).into_owned();
    ensure!(output.status.success(), "ptxas refuses {} for {card}:\n{log}", ptx.display());
    // It only warns where it has to serialise `wgmma` instructions or ignore `setmaxnreg`.
    ensure!(!log.contains("Performance Loss"), "ptxas would slow {} down:\n{log}", ptx.display());
    Ok(log)
}

/// What a thread of a kernel uses.
#[derive(Default)]
pub struct Resources {
    pub registers: u32,
    pub stack_bytes: u32,
    pub spill_bytes: u32,
}

impl Resources {
    /// The most of each that these have, or that the `log` of ptxas reports.
    pub fn or_more(self, log: &str) -> Result<Self> {
        let most = |known: u32, words: &str| -> Result<u32> {
            let (before, _) =
                log.split_once(words).with_context(|| format!("ptxas reports no{words}"))?;
            Ok(known.max(before.rsplit(' ').next().unwrap_or(before).parse()?))
        };
        Ok(Self {
            registers: most(self.registers, " registers")?,
            stack_bytes: most(self.stack_bytes, " bytes stack frame")?,
            spill_bytes: most(self.spill_bytes, " bytes spill stores")?,
        })
    }
}
