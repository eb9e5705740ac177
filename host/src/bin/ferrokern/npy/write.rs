//! Writes `.npy` files.

use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use atomic_write_file::AtomicWriteFile;
use ferrokern::dynamic::{DynArray, Elements, Kind, NumpyType};
use npyz::{DType, WriterBuilder};

use super::destination::write_to;
use super::pieces;
use crate::{Failure, Result};

/// A result that is written, but has not yet replaced the file at its path.
#[must_use]
pub struct Staged {
    path: PathBuf,
    /// A pipe or a device has none.
    file: Option<AtomicWriteFile>,
}

impl Staged {
    pub fn commit(self) -> Result<()> {
        let outcome = self.file.map_or(Ok(()), AtomicWriteFile::commit);
        outcome.map_err(|error| cannot_write(&self.path, error))
    }
}

/// Stages an `array` and commits it.
pub fn save(path: &Path, array: &DynArray, dtype: NumpyType) -> Result<()> {
    stage(path, array, dtype)?.commit()
}

/// Writes `array` as `dtype`, in row-major order and little-endian.
pub fn stage(path: &Path, array: &DynArray, dtype: NumpyType) -> Result<Staged> {
    stage_pieces(path, (dtype, array.shape()), download(array)?.map(|piece| Ok(piece?.1)))
}

/// The elements of an `array` in pieces, each with the index of its first.
pub fn download(
    array: &DynArray,
) -> Result<impl Iterator<Item = Result<(usize, Elements<'static>)>> + use<>> {
    let flat = array.flat()?;
    Ok(pieces(flat.shape()[0]).map(move |range| Ok((range.start, flat.part(range)?.download()?))))
}

/// Writes elements that come in `pieces`. The format lacks bfloat16, which is saved as float32.
pub fn stage_pieces(
    path: &Path,
    (dtype, shape): (NumpyType, &[usize]),
    mut pieces: impl Iterator<Item = Result<Elements<'static>>>,
) -> Result<Staged> {
    let (letter, saved) = match dtype.kind {
        Kind::Bool => ('b', dtype),
        Kind::Unsigned => ('u', dtype),
        Kind::Signed => ('i', dtype),
        Kind::Float => ('f', dtype),
        Kind::Complex => ('c', dtype),
        Kind::Bfloat => ('f', NumpyType::F32),
    };
    let order = if saved.bytes == 1 { '|' } else { '<' };
    let convert = |piece: Result<Elements>| Ok(piece?.cast(dtype)?.cast(saved)?.bytes.into_owned());
    // Nearly any failure shows in the first piece, before a pipe has had anything.
    let first: Option<Vec<u8>> = pieces.next().map(convert).transpose()?;
    let write = |file: &mut dyn Write| {
        let mut file = BufWriter::new(file);
        write_header(&mut file, &format!("{order}{letter}{}", saved.bytes), shape)?;
        for bytes in first.map(Ok).into_iter().chain(pieces.map(convert)) {
            file.write_all(&bytes.map_err(io::Error::other::<Failure>)?)?;
        }
        file.flush()
    };
    let file = write_to(path, write).map_err(|error| cannot_write(path, error))?;
    Ok(Staged { path: path.into(), file })
}

fn cannot_write(path: &Path, error: io::Error) -> Failure {
    error.downcast().unwrap_or_else(|error| {
        Failure::input(format_args!("cannot write {}: {error}", path.display()))
    })
}

fn write_header(file: impl Write, descr: &str, shape: &[usize]) -> io::Result<()> {
    let dtype = DType::Plain(descr.parse().map_err(io::Error::other)?);
    let shape: Vec<u64> = shape.iter().map(|&extent| extent as u64).collect();
    let options = npyz::WriteOptions::new_header_only().dtype(dtype).shape(&shape);
    options.writer(file).write_header_only().map(drop)
}
