//! The PTX that `cargo xtask build-ptx` packed. `xtask/src/ptx/pack.rs` describes the format.

use std::ffi::CString;

use lzma_rust2::LzmaReader;

const MANIFEST: &str = include_str!("../../ptx/manifest.tsv");
const KERNELS: &[u8] = include_bytes!("../../ptx/kernels.bin");

/// The module that holds the kernel of this name.
pub fn unpack(kernel: &str) -> Option<CString> {
    let mut rest = KERNELS;
    for line in MANIFEST.lines().filter(|line| !line.starts_with('#')) {
        let mut fields = line.split('\t');
        let (name, size) = (fields.next()?, fields.next()?.parse().ok()?);
        let packed = rest.split_off(..size)?;
        if name == kernel {
            let reader = LzmaReader::new_mem_limit(packed, u32::MAX, None).ok()?;
            return CString::new(std::io::read_to_string(reader).ok()?).ok();
        }
    }
    None
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_variant_has_a_module_for_its_target() {
        for (name, target) in ferrokern_kernels::variants::all() {
            let ptx = super::unpack(name).unwrap_or_else(|| panic!("{name} is not packed"));
            let ptx = ptx.to_str().unwrap();
            assert!(ptx.contains(&format!(".entry {name}(")), "{name}");
            assert!(ptx.contains(&format!(".target sm_{}", target as u32)), "{name}");
        }
    }
}
