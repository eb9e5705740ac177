//! Writes `.npy` files.

use std::io::{self, BufWriter, Write};
use std::path::Path;

use ferrokern::dynamic::{DynArray, Elements, Kind, NumpyType};
use npyz::{DType, WriterBuilder};

use super::destination::write_to;
use crate::{Failure, Result};

/// Saves `array` as `dtype`, in row-major order and little-endian.
pub fn save(path: &Path, array: &DynArray, dtype: NumpyType) -> Result<()> {
    save_elements(path, &array.download()?.cast(dtype)?, array.shape())
}

/// The same, for elements on the host. The format lacks bfloat16, which is saved as float32.
pub fn save_elements(path: &Path, elements: &Elements, shape: &[usize]) -> Result<()> {
    let letter = match elements.of.kind {
        Kind::Bool => 'b',
        Kind::Unsigned => 'u',
        Kind::Signed => 'i',
        Kind::Float => 'f',
        Kind::Complex => 'c',
        Kind::Bfloat => return save_elements(path, &elements.cast(NumpyType::F32)?, shape),
    };
    let order = if elements.of.bytes == 1 { '|' } else { '<' };
    let write = |file: &mut dyn Write| {
        let mut file = BufWriter::new(file);
        write_header(&mut file, &format!("{order}{letter}{}", elements.of.bytes), shape)?;
        file.write_all(&elements.bytes)?;
        file.flush()
    };
    write_to(path, write)
        .map_err(|error| Failure::input(format_args!("cannot write {}: {error}", path.display())))
}

fn write_header(file: impl Write, descr: &str, shape: &[usize]) -> io::Result<()> {
    let dtype = DType::Plain(descr.parse().map_err(io::Error::other)?);
    let shape: Vec<u64> = shape.iter().map(|&extent| extent as u64).collect();
    let options = npyz::WriteOptions::new_header_only().dtype(dtype).shape(&shape);
    options.writer(file).write_header_only().map(drop)
}
