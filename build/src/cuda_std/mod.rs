//! Adapts `cuda_std` 0.2.2, which was written for a nightly of 2021 and a back end of its own, to today's rustc.
//!
//! An edited copy is swapped in by a rustc wrapper, so `Cargo.lock` keeps the published crate.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::files::{files_under, hex_digest, make_once};

/// File, text, replacement.
type Edit = [&'static str; 3];

/// By the name of the folder that cargo unpacks each into.
const PACKAGES: [(&str, &[Edit]); 2] =
    [("cuda_std-0.2.2", OF_LIBRARY), ("cuda_std_macros-0.2.0", OF_MACROS)];

const OF_LIBRARY: &[Edit] = &[
    ["lib.rs", "        register_attr,\n", ""],
    ["lib.rs", "        asm,\n", ""],
    [
        "lib.rs",
        "    register_attr(nvvm_internal)\n)]\n",
        ")]\n#![allow(warnings)]\nmacro_rules! asm { ($($t:tt)*) => { core::arch::asm!($($t)*) }; }\n",
    ],
    ["shared.rs", "#[nvvm_internal(addrspace(3))]", ""],
    ["cfg.rs", "match env!(\"CUDA_ARCH\")", "return Self::Compute80; match \"\""],
    // The rest mend instructions that ptxas refuses.
    ["warp.rs", "%laneid\"", "%laneid;\""],
    ["misc.rs", "%clock64\"", "%clock64;\""],
    ["misc.rs", "\"brkpt\"", "\"brkpt;\""],
    ["mem.rs", "_smem_size\",", "_smem_size;\","],
    ["thread.rs", "\"nanosleep {}\"", "\"nanosleep.u32 {};\""],
    [ATOMICS, "fence.sc.gl;", "fence.sc.gpu;"],
    [ATOMICS, "fence.acq_rel.gl;", "fence.acq_rel.gpu;"],
    [ATOMICS, "load_scope!($ordering, $scope)", "load_scope!($ordering, $scope_asm)"],
    [ATOMICS, "macro_rules! ordering {", "macro_rules! ordering { (acqrel) => { \"acq_rel.\" };"],
];

const ATOMICS: &str = "atomic/intrinsics.rs";

const OF_MACROS: &[Edit] = &[
    [
        "lib.rs",
        "use proc_macro::TokenStream;",
        concat!(
            "#![feature(allow_internal_unstable)]\n#![allow(warnings)]\nuse proc_macro::TokenStream;\n",
            include_str!("entry_point.rs")
        ),
    ],
    ["lib.rs", "pub fn kernel(", "#[allow_internal_unstable(abi_ptx)]\npub fn kernel("],
    ["lib.rs", "nvvm_internal(kernel(#input))", ""],
    ["lib.rs", "item.to_token_stream().into()", "entry_point(item).to_token_stream().into()"],
    ["lib.rs", "nvvm_internal(used)", ""],
    ["lib.rs", "target_arch=\"nvptx\", ", ""],
    // `ir` looks for these sections.
    ["lib.rs", "let addrspace_num = match", "let section = format!(\"addrspace({})\", match"],
    ["lib.rs", "addr),\n    };", "addr),\n    });"],
    ["lib.rs", "nvvm_internal(addrspace(#addrspace_num))", "link_section = #section"],
];

/// Runs rustc, with the copies beside this script in place of the packages' own source.
const WRAPPER: &str = r#"#!/bin/sh
for argument; do
    shift
    case $argument in */cuda_std*/src/lib.rs)
        copy=$(dirname "$0")/$(basename "${argument%/src/lib.rs}")/lib.rs
        [ -f "$copy" ] && argument=$copy
    esac
    set -- "$@" "$argument"
done
exec "$@"
"#;

/// What tells these edits from any others.
pub fn revision() -> String {
    let edits = PACKAGES.iter().flat_map(|(_, edits)| edits.as_flattened());
    hex_digest(edits.chain([&WRAPPER]))[..8].to_owned()
}

/// Copies the packages, which must be among these `manifests`, and returns the wrapper to set as `RUSTC_WRAPPER`.
pub fn adapt<'a>(
    manifests: impl Iterator<Item = &'a Path> + Clone,
    work: &Path,
) -> Result<PathBuf> {
    let find = |name: &str| {
        let mut folders = manifests.clone().filter_map(Path::parent);
        folders.find(|folder| folder.ends_with(name)).with_context(|| {
            format!("it must depend on ferrokern-device, or on the published {}", PACKAGES[0].0)
        })
    };
    let originals = PACKAGES.iter().map(|(name, _)| find(name)).collect::<Result<Vec<_>>>()?;
    let (folder, wrapper) = (work.join(format!("cuda_std-{}", revision())), "rustc-wrapper");
    make_once(&folder, |folder| {
        for (original, (name, edits)) in originals.iter().zip(PACKAGES) {
            copy_edited(&original.join("src"), edits, &folder.join(name))?;
        }
        fs::write(folder.join(wrapper), WRAPPER)?;
        Ok(fs::set_permissions(folder.join(wrapper), fs::Permissions::from_mode(0o755))?)
    })?;
    Ok(folder.join(wrapper))
}

fn copy_edited(original: &Path, edits: &[Edit], folder: &Path) -> Result<()> {
    for path in files_under(original)? {
        let name = path.strip_prefix(original)?;
        let mut text = fs::read_to_string(&path)?.replace("\r\n", "\n");
        for [_, old, new] in edits.iter().filter(|[file, ..]| name == Path::new(file)) {
            ensure!(text.contains(old), "{} lacks {old:?}", path.display());
            text = text.replace(old, new);
        }
        let copy = folder.join(name);
        fs::create_dir_all(copy.parent().context("a file has a folder")?)?;
        fs::write(copy, text)?;
    }
    Ok(())
}
