//! Has ptxas prove that a module fits a card.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::tools::Tools;

/// Assembles the file into a cubin beside it, and returns the report of ptxas.
pub fn run(tools: &Tools, ptx: &Path, card: &str, is_optimised: bool) -> Result<String> {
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
#[derive(Clone, Copy, Default)]
#[expect(missing_docs, reason = "as ptxas names them")]
pub struct Resources {
    pub registers: u32,
    pub stack_bytes: u32,
    pub spill_bytes: u32,
}

/// Raises each kernel's resources to what the `log` of ptxas reports.
pub fn note_resources(log: &str, kernels: &mut BTreeMap<String, Resources>) -> Result<()> {
    for report in log.split("Compiling entry function '").skip(1) {
        let name = report.split('\'').next().unwrap_or_default();
        let known = kernels.entry(name.to_owned()).or_default();
        for (most, words) in [
            (&mut known.registers, " registers"),
            (&mut known.stack_bytes, " bytes stack frame"),
            (&mut known.spill_bytes, " bytes spill stores"),
        ] {
            let (before, _) =
                report.split_once(words).with_context(|| format!("ptxas reports no{words}"))?;
            *most = before.rsplit(' ').next().unwrap_or(before).parse::<u32>()?.max(*most);
        }
    }
    Ok(())
}
