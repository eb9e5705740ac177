//! The binary on machines whose driver is missing, old or failing. It builds a stand-in for the driver, so
//! unlike the suite it needs `rustc`, and never a GPU.

#[cfg(feature = "cust")]
mod beside_cust;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use tempfile::TempDir;

const LIBRARY: &str = "libcuda.so.1";

static FAKE: LazyLock<PathBuf> = LazyLock::new(|| {
    let folder = PathBuf::from(env!("CARGO_TARGET_TMPDIR"));
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/driver/fake.rs");
    let mut rustc = Command::new("rustc");
    rustc.args(["--edition=2024", "--crate-type=cdylib", source, "-o"]).arg(folder.join(LIBRARY));
    assert!(rustc.status().unwrap().success());
    folder
});

/// The status and the messages of a short `verify`, with the driver in `folder` playing `part`.
fn verify(folder: &Path, part: &str, device: &str) -> (i32, String) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_ferrokern"));
    command.args(["--device", device, "--only", "elementwise"]);
    let output = command.env("LD_LIBRARY_PATH", folder).env("FAKE_DRIVER", part).output().unwrap();
    (output.status.code().unwrap(), String::from_utf8(output.stderr).unwrap())
}

#[track_caller]
fn assert_ends(outcome: (i32, String), status: i32, words: &[&str]) {
    assert!(
        outcome.0 == status && words.iter().all(|word| outcome.1.contains(word)),
        "{outcome:?}"
    );
}

#[test]
fn only_a_missing_driver_or_card_lets_auto_take_the_simulator() {
    let broken = TempDir::new().unwrap();
    std::fs::write(broken.path().join(LIBRARY), "").unwrap();
    for (folder, part, words) in [
        (broken.path(), "", [LIBRARY, "install driver 525"]),
        (&FAKE, "stub", ["CUDA error 34", "LD_LIBRARY_PATH"]),
        (&FAKE, "no card", ["CUDA error 100", "nvidia-smi"]),
    ] {
        assert_ends(verify(folder, part, "gpu"), 3, &words);
        assert_ends(verify(folder, part, "auto"), 0, &[words[0], "Using the CPU simulator"]);
    }
}

#[test]
fn every_other_failure_names_its_cause_and_its_cure() {
    for (part, words) in [
        ("old", ["supports CUDA 11.4", "install driver 525"]),
        ("old compiler", ["CUDA error 222", "newer driver"]),
        ("old card", ["sm_70", "sm_80 (Ampere) or newer"]),
        ("no pools", ["no memory pools", "cuMemAllocAsync"]),
        ("half updated", ["CUDA error 803", "reboot"]),
        ("bad PTX", ["CUDA error 218", "says: line 7: bad PTX"]),
        ("3", ["CUDA error 3", "fork"]),
        ("46", ["CUDA error 46", "compute mode"]),
        ("221", ["CUDA error 221", "ptxjitcompiler"]),
        ("223", ["CUDA error 223", "CUDA_DISABLE_PTX_JIT"]),
        ("802", ["CUDA error 802", "fabricmanager"]),
        ("804", ["CUDA error 804", "forward compatibility"]),
        ("fault", ["CUDA error 700", "restart the process"]),
    ] {
        assert_ends(verify(&FAKE, part, "auto"), 3, &words);
    }
    assert_ends(verify(&FAKE, "", "gpu:2"), 3, &["no GPU 2", "from 0 to 1"]);
}
