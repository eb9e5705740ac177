//! Points NVVM's PTX at the kernels' real target, and gives each its launch bounds.

use anyhow::{Context, Result, bail, ensure};

use crate::ir::patterns;
use crate::unlikely::turn_branches;

/// The first version with `sm_90a`. Drivers read it from CUDA 12.0 (release 525) on.
const PTX_VERSION: &str = "8.0";

/// The first with `wgmma` instructions of `i8` and `u8` mixed, which the planner keeps from older drivers.
const MIXED_BYTES_PTX_VERSION: &str = "8.4";

/// The functions that the driver supplies.
const SYSTEM_CALLS: [&str; 4] = ["vprintf", "malloc", "free", "__assertfail"];

const ENTRY: &str = ".visible .entry ";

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

patterns! {
    // An implementation of `Kernel` leaves these two in its body.
    BOUNDS = r"// launch bounds: target (\d+) threads (\d+) blocks (\d+) cluster (\d+)";
    FINGERPRINT = r"// fingerprint (\d+)";
    UNDEFINED = r"\.extern \.func\s+(?:\([^)]*\)\s*)?([\w$]+)";
    REPLACES_HALF = r"\{(?:%\w+, _|_, %\w+)\}, (%\w+);\s*mov\.b\d+\s+(%\w+), \{";
}

/// The PTX with its header and launch bounds set and its comments dropped, and its target.
pub fn retarget(raw: &str) -> Result<(String, Target)> {
    for function in UNDEFINED.captures_iter(raw) {
        if !SYSTEM_CALLS.contains(&&function[1]) {
            bail!("it calls `{}`, which does not exist on the GPU", &function[1]);
        }
    }
    ensure!(
        REPLACES_HALF.captures_iter(raw).all(|moves| moves[1] != moves[2]),
        "half of a register is replaced in place, which ptxas can get wrong"
    );
    let mut target = 0;
    for bounds in BOUNDS.captures_iter(raw) {
        target = target.max(bounds[1].parse()?);
    }
    let target = *TARGETS.get::<usize>(target).context("an unknown target")?;
    let mixes_bytes = ["k32.s32.s8.u8", "k32.s32.u8.s8"].iter().any(|types| raw.contains(types));
    let version = if mixes_bytes { MIXED_BYTES_PTX_VERSION } else { PTX_VERSION };

    // Our PTX version has no such access, and no other thread could see it.
    let raw = raw.replace(".volatile.local", ".local");
    let (mut ptx, mut parts) = (String::new(), raw.split(ENTRY));
    for line in statements(parts.next().unwrap_or_default()) {
        match line.split(' ').next() {
            Some(".version") => ptx += &format!(".version {version}\n"),
            Some(".target") => ptx += &format!(".target {}\n", target.name),
            _ => ptx.extend([line, "\n"]),
        }
    }
    for entry in parts {
        ptx += &with_bounds(&turn_branches(entry))?;
    }
    Ok((ptx, target))
}

/// An entry point, from its name on.
fn with_bounds(raw: &str) -> Result<String> {
    let name = raw.split('(').next().unwrap_or_default();
    let mut entry: String = statements(raw).flat_map(|line| [line, "\n"]).collect();
    if let Some(bounds) = BOUNDS.captures(raw) {
        let (_, [_, threads, blocks, cluster]) = bounds.extract();
        let params = format!("{name}_param_0");
        ensure!(raw.contains(&format!("{params}[")), "its parameter struct must not be empty");
        let mut directives = format!("\n.maxntid {threads}, 1, 1\n.minnctapersm {blocks}\n");
        if cluster != "1" {
            directives += &format!(".explicitcluster\n.reqnctapercluster {cluster}, 1, 1\n");
        }
        entry = entry.replacen("\n{", &(directives + "{"), 1).replace("FERROKERN_PARAMS", &params);
    }
    // The host looks for this line before it launches a user's kernel.
    let fingerprint =
        FINGERPRINT.captures(raw).map(|found| format!("// {name} has fingerprint {}\n", &found[1]));
    Ok([&fingerprint.unwrap_or_default(), ENTRY, &entry].concat())
}

/// The lines without their comments, and without a hint that is newer than our PTX version.
fn statements(text: &str) -> impl Iterator<Item = &str> {
    let lines = text.lines().map(|line| line.split("//").next().unwrap_or(line).trim());
    lines.filter(|line| !line.is_empty() && !line.starts_with(".pragma \"used_bytes_mask"))
}
