//! Adapts `cuda_std` 0.2.2, which was written for a nightly of 2021, to today's rustc.
//!
//! An edited copy is swapped in by a rustc wrapper, so `Cargo.lock` keeps the published crate.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::{files_under, work};
use crate::{cargo, output_of};

/// File, text, replacement.
const EDITS: &[(&str, &str, &str)] = &[
    ("lib.rs", "        register_attr,\n", ""),
    ("lib.rs", "        asm,\n", ""),
    (
        "lib.rs",
        "    register_attr(nvvm_internal)\n)]\n",
        ")]\n#![allow(warnings)]\nmacro_rules! asm { ($($t:tt)*) => { core::arch::asm!($($t)*) }; }\n",
    ),
    ("shared.rs", "#[nvvm_internal(addrspace(3))]", ""),
];

/// Runs rustc, with the copy beside this script in place of cuda_std's own source.
const WRAPPER: &str = r#"#!/bin/sh
for argument; do
    shift
    case $argument in */cuda_std-0.2.2/src/lib.rs) argument=$(dirname "$0")/src/lib.rs ;; esac
    set -- "$@" "$argument"
done
exec "$@"
"#;

/// Makes the copy, and returns the wrapper to set as `RUSTC_WRAPPER`.
pub fn adapt() -> Result<PathBuf> {
    let folder = work().join("cuda_std");
    let wrapper = folder.join("rustc-wrapper");
    if wrapper.exists() {
        return Ok(wrapper);
    }
    let original = published_source()?;
    for path in files_under(&original)? {
        let name = path.strip_prefix(&original)?;
        let mut text = fs::read_to_string(&path)?.replace("\r\n", "\n");
        for (_, old, new) in EDITS.iter().filter(|(file, ..)| name == Path::new(file)) {
            ensure!(text.contains(old), "cuda_std's {} lacks {old:?}", name.display());
            text = text.replace(old, new);
        }
        let copy = folder.join("src").join(name);
        fs::create_dir_all(copy.parent().context("a file has a folder")?)?;
        fs::write(copy, text)?;
    }
    fs::write(&wrapper, WRAPPER)?;
    fs::set_permissions(&wrapper, fs::Permissions::from_mode(0o755))?;
    Ok(wrapper)
}

fn published_source() -> Result<PathBuf> {
    let arguments = ["metadata", "--format-version=1", "--filter-platform", super::rustc::TARGET];
    let metadata: serde_json::Value = serde_json::from_str(&output_of(cargo().args(arguments))?)?;
    let mut packages = metadata["packages"].as_array().into_iter().flatten();
    let package = packages.find(|package| package["name"] == "cuda_std");
    let manifest = package.and_then(|package| package["manifest_path"].as_str());
    Ok(Path::new(manifest.context("cargo does not list cuda_std")?).with_file_name("src"))
}
