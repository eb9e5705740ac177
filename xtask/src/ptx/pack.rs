//! The files that the host crate embeds.
//!
//! Each family of kernels has a pack, so that a change rewrites only its own. A pack is a series of
//! `.lzma` blocks, each of a few modules that end in a zero byte and have relative [`registers`].
//! `manifest.tsv` starts with a hash of the sources, and then says where each kernel is. `packs.rs` includes the packs.

use std::collections::{BTreeMap, HashMap};
use std::fmt::Write;
use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use ferrokern_build::internals::{files_under, hex_digest};
use lzma_rust2::{LzmaOptions, LzmaWriter};
use rayon::prelude::*;

use super::{Compiled, registers};
use crate::workspace;

/// What the packed PTX may add to every user's download and binary.
const BUDGET_BYTES: usize = 9_000_000;

const STALE: &str = "the packed PTX is stale: run `cargo xtask build-ptx`";

/// Neighbours in name have much in common. A kernel's first call unpacks those before it in its block.
const MODULES_PER_BLOCK: usize = 16;

/// It reaches back over a few of the longest modules. Unpacking a block allocates this much.
const DICTIONARY_BYTES: u32 = 1 << 21;

/// The contents of `host/ptx/`, by path.
pub struct Packs(BTreeMap<PathBuf, Vec<u8>>);

impl Packs {
    /// The kernels must be in order of name.
    pub fn new(sources: &str, compiled: &[Compiled]) -> Result<Self> {
        let blocks: Vec<_> = (compiled.chunk_by(|a, b| family(a) == family(b)))
            .flat_map(|family| family.chunks(MODULES_PER_BLOCK))
            .collect();
        let packed: Vec<_> =
            blocks.par_iter().map(|block| compress(block)).collect::<Result<_>>()?;

        let mut manifest = first_line(sources)
            + "# name\tpack\tstart of block\tplace in block\ttarget\tregisters\n";
        let mut packs = BTreeMap::<_, Vec<u8>>::new();
        for (block, packed) in blocks.into_iter().zip(packed) {
            let (family, pack) = (family(&block[0]), packs.entry(family(&block[0])).or_default());
            for (place, Compiled { name, target, resources, .. }) in block.iter().enumerate() {
                let (start, registers) = (pack.len(), resources.registers);
                writeln!(manifest, "{name}\t{family}\t{start}\t{place}\t{target}\t{registers}")?;
            }
            pack.extend(packed);
        }
        let bytes: usize = packs.values().map(Vec::len).sum();
        println!("{} kernels, {} KiB packed", compiled.len(), bytes >> 10);
        ensure!(bytes <= BUDGET_BYTES, "the packed PTX is over its {BUDGET_BYTES} bytes");

        let mut includes = String::from("// Written by `cargo xtask build-ptx`.\n&[\n");
        for family in packs.keys() {
            writeln!(includes, r#"    ("{family}", include_bytes!("{family}.bin")),"#)?;
        }
        let texts = [("manifest.tsv", manifest), ("packs.rs", includes + "]\n")];
        let files = (packs.into_iter().map(|(family, pack)| (format!("{family}.bin"), pack)))
            .chain(texts.map(|(name, text)| (name.into(), text.into())));
        Ok(Self(files.map(|(name, bytes)| (folder().join(name), bytes)).collect()))
    }

    pub fn write(&self) -> Result<()> {
        fs::create_dir_all(folder())?;
        for path in files_under(&folder())?.iter().filter(|path| !self.0.contains_key(*path)) {
            fs::remove_file(path)?;
        }
        self.0.iter().try_for_each(|(path, bytes)| Ok(fs::write(path, bytes)?))
    }

    pub fn check(&self) -> Result<()> {
        let committed = files_under(&folder())?.into_iter();
        let committed = committed.map(|path| fs::read(&path).map(|bytes| (path, bytes)));
        ensure!(committed.collect::<Result<BTreeMap<_, _>, _>>()? == self.0, STALE);
        Ok(())
    }
}

fn family(kernel: &Compiled) -> &str {
    kernel.name.split('_').next().unwrap_or_default()
}

/// A hash of the kernel crate and of the code that compiles, packs and unpacks it.
pub fn hash_sources() -> Result<String> {
    let mut contents = Vec::new();
    for folder in ["kernels-gpu/src", "build/src", "xtask/src/ptx", "host/src/device/ptx"] {
        for path in files_under(&workspace().join(folder))? {
            if path.extension().is_some_and(|extension| extension == "rs" || extension == "ll") {
                contents.push(fs::read(path)?);
            }
        }
    }
    Ok(hex_digest(contents))
}

fn compress(block: &[Compiled]) -> Result<Vec<u8>> {
    let ptx: String =
        block.iter().map(|kernel| Ok(relative(kernel)? + "\0")).collect::<Result<_>>()?;
    // Text has no alignment to model, and unrolled code has long repeats.
    let options = LzmaOptions {
        dict_size: DICTIONARY_BYTES,
        pb: 0,
        nice_len: LzmaOptions::NICE_LEN_MAX,
        ..LzmaOptions::with_preset(6)
    };
    let mut writer = LzmaWriter::new_use_header(Vec::new(), &options, Some(ptx.len() as u64))?;
    std::io::copy(&mut ptx.as_bytes(), &mut writer)?;
    Ok(writer.finish()?)
}

/// Its PTX, with the numbers that [`registers::absolute`] takes.
fn relative(kernel: &Compiled) -> Result<String> {
    let mut places = HashMap::new();
    let text = registers::renumber(&kernel.ptx, |class, seen, number| {
        let place = *places.entry((class.to_owned(), number)).or_insert(seen.len());
        if place < seen.len() {
            return Some(2 * (seen.len() - 1 - place) as i64);
        }
        let step = number - seen.last().unwrap_or(&0);
        seen.push(number);
        Some(4 * step.abs() + if step < 0 { 3 } else { 1 })
    });
    text.filter(|text| registers::absolute(text).as_ref() == Some(&kernel.ptx))
        .with_context(|| format!("{} would not unpack as it is", kernel.name))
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
