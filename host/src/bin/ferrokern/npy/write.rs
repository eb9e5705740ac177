//! Writes `.npy` files, whole or not at all.

use std::fs::Permissions;
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use ferrokern::Array;
use npyz::{DType, WriterBuilder};

use super::{Dtype, Kind, Stored};
use crate::{Failure, Result};

/// Saves `array` as `dtype`, in row-major order and little-endian.
pub fn save<T: Stored>(path: &Path, array: &Array<T>, dtype: Dtype) -> Result<()> {
    let values = array.to_vec()?;
    let write = |file: &mut dyn Write| {
        let mut file = BufWriter::new(file);
        write_header(&mut file, dtype, array.shape())?;
        for value in &values {
            file.write_all(&value.to_value().to_bits(dtype).to_le_bytes()[..dtype.bytes])?;
        }
        file.flush()
    };
    replace(path, write)
        .map_err(|error| Failure::input(format_args!("cannot write {}: {error}", path.display())))
}

fn write_header(file: impl Write, dtype: Dtype, shape: &[usize]) -> io::Result<()> {
    let letter = match dtype.kind {
        Kind::Bool => 'b',
        Kind::Unsigned => 'u',
        Kind::Signed => 'i',
        Kind::Float => 'f',
    };
    let order = if dtype.bytes == 1 { '|' } else { '<' };
    let plain = format!("{order}{letter}{}", dtype.bytes).parse().map_err(io::Error::other)?;
    let shape: Vec<u64> = shape.iter().map(|&extent| extent as u64).collect();
    let options = npyz::WriteOptions::new_header_only().dtype(DType::Plain(plain)).shape(&shape);
    options.writer(file).write_header_only().map(drop)
}

/// Writes a temporary file beside `path`, and renames it.
fn replace(path: &Path, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
    let existing = path.metadata().ok();
    if existing.as_ref().is_some_and(|existing| !existing.is_file()) {
        // A pipe or a device is written to, not replaced.
        return write(&mut std::fs::OpenOptions::new().write(true).open(path)?);
    }
    let path = path.canonicalize().unwrap_or_else(|_| path.into());
    let folder =
        path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let permissions =
        existing.map_or(Permissions::from_mode(0o666), |existing| existing.permissions());
    let mut file = tempfile::Builder::new().permissions(permissions).tempfile_in(folder)?;
    write(&mut file)?;
    file.as_file().sync_all()?;
    file.persist(path).map(drop).map_err(|failure| failure.error)
}
