//! The two files that the host crate embeds.
//!
//! `kernels.bin` is every kernel's PTX, each compressed by itself as `.lzma`. `manifest.tsv` starts
//! with a hash of the sources, then gives each kernel's name and packed size, in the same order.

use std::fmt::Write;
use std::fs;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use lzma_rust2::{LzmaOptions, LzmaWriter};
use rayon::prelude::*;

use super::{Compiled, files_under, hex_digest};
use crate::workspace;

/// What the packed PTX may add to every user's download and binary.
const BUDGET_BYTES: usize = 5_000_000;

const STALE: &str = "the packed PTX is stale: run `cargo xtask build-ptx`";

/// Long enough for any module. Unpacking one allocates this much.
const DICTIONARY_BYTES: u32 = 1 << 19;

pub struct Pack {
    manifest: String,
    kernels: Vec<u8>,
}

impl Pack {
    pub fn new(sources: &str, compiled: &[Compiled]) -> Result<Self> {
        let mut manifest =
            format!("{}# name\tpacked bytes\ttarget\tregisters\n", first_line(sources));
        let mut kernels = Vec::new();
        let packed: Vec<_> =
            compiled.par_iter().map(|kernel| compress(&kernel.ptx)).collect::<Result<_>>()?;
        for (Compiled { name, resources, .. }, packed) in compiled.iter().zip(packed) {
            writeln!(
                manifest,
                "{name}\t{}\t{}\t{}",
                packed.len(),
                resources.target,
                resources.registers
            )?;
            kernels.extend(packed);
        }
        println!("{} kernels, {} KiB packed", compiled.len(), kernels.len() >> 10);
        ensure!(kernels.len() <= BUDGET_BYTES, "the packed PTX is over its {BUDGET_BYTES} bytes");
        Ok(Self { manifest, kernels })
    }

    pub fn write(&self) -> Result<()> {
        fs::create_dir_all(folder())?;
        self.files().into_iter().try_for_each(|(path, bytes)| Ok(fs::write(path, bytes)?))
    }

    pub fn check(&self) -> Result<()> {
        for (path, bytes) in self.files() {
            ensure!(fs::read(path).is_ok_and(|committed| committed == bytes), STALE);
        }
        Ok(())
    }

    fn files(&self) -> [(PathBuf, &[u8]); 2] {
        [
            (folder().join("manifest.tsv"), self.manifest.as_bytes()),
            (folder().join("kernels.bin"), &self.kernels),
        ]
    }
}

/// A hash of the kernel crate and of the code that compiles it.
pub fn hash_sources() -> Result<String> {
    let mut contents = Vec::new();
    for folder in ["kernels-gpu/src", "xtask/src/ptx"] {
        for path in files_under(&workspace().join(folder))? {
            if path.extension().is_some_and(|extension| extension == "rs" || extension == "ll") {
                contents.push(fs::read(path)?);
            }
        }
    }
    Ok(hex_digest(contents))
}

fn compress(ptx: &str) -> Result<Vec<u8>> {
    let options = LzmaOptions { dict_size: DICTIONARY_BYTES, ..LzmaOptions::with_preset(6) };
    let mut writer = LzmaWriter::new_use_header(Vec::new(), &options, Some(ptx.len() as u64))?;
    std::io::copy(&mut ptx.as_bytes(), &mut writer)?;
    Ok(writer.finish()?)
}

fn first_line(sources: &str) -> String {
    format!("# Written by `cargo xtask build-ptx` from sources {sources}\n")
}

fn folder() -> PathBuf {
    workspace().join("host/ptx")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_packed_ptx_was_built_from_these_sources() {
        let manifest = fs::read_to_string(folder().join("manifest.tsv")).unwrap();
        assert!(manifest.starts_with(&first_line(&hash_sources().unwrap())), "{STALE}");
    }
}
