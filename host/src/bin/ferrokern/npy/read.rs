//! Reads `.npy` files. Nothing is allocated on a header's word.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use ferrokern::Device;
use ferrokern::dynamic::{Dtype, DynArray, Elements, NumpyType, Types, Value};

use super::STANDARD_STREAM;
use super::header::{Header, read_up_to};
use crate::{Failure, Result};

/// An array as its file has it.
pub struct Npy {
    path: PathBuf,
    pub shape: Vec<usize>,
    is_fortran: bool,
    elements: Elements<'static>,
}

impl Npy {
    pub fn open(path: &Path) -> Result<Self> {
        let (name, read) = if path == STANDARD_STREAM {
            (Path::new("standard input"), Self::read(&mut io::stdin()))
        } else {
            (path, File::open(path).map_err(Into::into).and_then(|mut file| Self::read(&mut file)))
        };
        read.map(|array| Self { path: name.into(), ..array })
            .map_err(|cause| Failure::input(format_args!("{}: {cause}", name.display())))
    }

    /// Reads no further than the array's end, so that another may follow on standard input.
    fn read(file: &mut dyn Read) -> std::result::Result<Self, Box<dyn std::error::Error>> {
        let Header { dtype, is_big_endian, is_fortran, shape } = Header::read(file)?;
        let nonzero =
            shape.iter().try_fold(dtype.bytes, |bytes, &extent| bytes.checked_mul(extent.max(1)));
        let nonzero = nonzero.ok_or_else(|| format!("the size of shape {shape:?} overflows"))?;
        let needed = if shape.contains(&0) { 0 } else { nonzero };

        let mut data = read_up_to(file, needed as u64)?;
        if data.len() < needed {
            let found = data.len();
            return Err(format!("it is truncated: shape {shape:?} of {dtype} needs {needed} bytes, and {found} follow the header").into());
        }
        if is_big_endian {
            data.chunks_exact_mut(dtype.real().bytes).for_each(<[u8]>::reverse);
        }
        let elements = Elements { of: dtype, bytes: data.into() };
        Ok(Self { path: PathBuf::new(), shape, is_fortran, elements })
    }

    pub fn dtype(&self) -> NumpyType {
        self.elements.of
    }

    /// The elements, in the file's order.
    pub fn values(&self) -> impl Iterator<Item = Value> {
        self.elements.values()
    }

    /// The greatest magnitude of an element.
    pub fn largest(&self) -> f64 {
        self.values().fold(0.0, |largest, value| value.to_f64().abs().max(largest))
    }

    /// The same array in another type.
    pub fn cast(self, to: NumpyType) -> Result<Self> {
        let elements =
            Elements { of: to, bytes: self.elements.cast(to)?.bytes.into_owned().into() };
        Ok(Self { elements, ..self })
    }

    /// A copy on the device, as an operand of a call with these types.
    pub fn upload(&self, device: &Device, types: &Types) -> Result<DynArray> {
        let own = self.dtype();
        let work = types.work.or(own.dtype()).unwrap_or(own.carrier());
        if types.must_not_wrap
            && let Some(value) = self.values().find(|value| !value.fits(work.into()))
        {
            let work = NumpyType::from(work);
            return Err(self.refusal(format_args!(
                "this operation on {own} works in {work}, which cannot hold {value}"
            )));
        }
        self.upload_as(device, work)
    }

    /// A dense, row-major copy on the device.
    pub fn upload_as(&self, device: &Device, dtype: Dtype) -> Result<DynArray> {
        let bytes = self.elements.cast(dtype.into())?.bytes;
        let uploaded = if self.is_fortran {
            let reversed: Vec<usize> = self.shape.iter().rev().copied().collect();
            DynArray::upload(device, dtype, &reversed, &bytes)
                .and_then(|array| array.reversed().cast(dtype))
        } else {
            DynArray::upload(device, dtype, &self.shape, &bytes)
        };
        uploaded.map_err(|error| match error.kind() {
            ferrokern::ErrorKind::InvalidArgument => self.refusal(error),
            _ => error.into(),
        })
    }

    pub fn refusal(&self, cause: impl Display) -> Failure {
        Failure::input(format_args!("{}: {cause}", self.path.display()))
    }
}
