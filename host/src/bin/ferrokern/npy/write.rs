//! Writes `.npy` files.

use std::io::{self, BufWriter, Write};
use std::path::Path;

use ferrokern::Array;
use npyz::{DType, WriterBuilder};

use super::destination::write_to;
use super::{Dtype, Kind, Stored, Value};
use crate::{Failure, Result};

/// Saves `array` as `dtype`, in row-major order and little-endian.
pub fn save<T: Stored>(path: &Path, array: &Array<T>, dtype: Dtype) -> Result<()> {
    save_values(path, array.to_vec()?.into_iter().map(T::to_value), array.shape(), dtype)
}

/// The same, for `values` on the host.
pub fn save_values(
    path: &Path,
    values: impl Iterator<Item = Value>,
    shape: &[usize],
    dtype: Dtype,
) -> Result<()> {
    let write = |file: &mut dyn Write| {
        let mut file = BufWriter::new(file);
        write_header(&mut file, dtype, shape)?;
        for value in values {
            file.write_all(&value.to_bits(dtype).to_le_bytes()[..dtype.bytes])?;
        }
        file.flush()
    };
    write_to(path, write)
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
