//! The PTX that `cargo xtask build-ptx` packed. `xtask/src/ptx/pack.rs` describes the format.

mod registers;

use std::ffi::CString;
use std::io::{BufRead, BufReader};

use lzma_rust2::LzmaReader;

static MANIFEST: &str = include_str!("../../../ptx/manifest.tsv");
static PACKS: &[(&str, &[u8])] = include!("../../../ptx/packs.rs");

/// The module that holds the kernel of this name.
pub fn unpack(kernel: &str) -> Option<CString> {
    let line = MANIFEST.lines().find_map(|line| line.strip_prefix(kernel)?.strip_prefix('\t'))?;
    let mut fields = line.split('\t');
    let (family, start, place) = (fields.next()?, fields.next()?, fields.next()?);
    let (_, pack) = PACKS.iter().find(|(name, _)| *name == family)?;
    let block = LzmaReader::new_mem_limit(pack.get(start.parse().ok()?..)?, u32::MAX, None).ok()?;
    let relative = BufReader::new(block).split(0).nth(place.parse().ok()?)?.ok()?;
    CString::new(registers::absolute(str::from_utf8(&relative).ok()?)?).ok()
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_variant_has_a_module_for_its_target() {
        for (name, target) in ferrokern_kernels::variants::all() {
            let ptx = super::unpack(name).unwrap_or_else(|| panic!("{name} is not packed"));
            let ptx = ptx.to_str().unwrap();
            assert!(ptx.contains(&format!(".entry {name}(")), "{name}");
            assert!(ptx.contains(&format!(".target {}\n", target.name())), "{name}");
        }
    }
}
