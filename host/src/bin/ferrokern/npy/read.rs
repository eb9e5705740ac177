//! Reads `.npy` files. Nothing is allocated on a header's word.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use ferrokern::{Array, Device};

use super::header::{Header, read_up_to};
use super::{Dtype, STANDARD_STREAM, Stored, Value};
use crate::{Failure, Result};

/// An array as its file has it.
pub struct Npy {
    path: PathBuf,
    pub dtype: Dtype,
    pub shape: Vec<usize>,
    is_fortran: bool,
    is_big_endian: bool,
    data: Vec<u8>,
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

        let data = read_up_to(file, needed as u64)?;
        if data.len() < needed {
            let found = data.len();
            return Err(format!("it is truncated: shape {shape:?} of {dtype} needs {needed} bytes, and {found} follow the header").into());
        }
        Ok(Self { path: PathBuf::new(), dtype, shape, is_fortran, is_big_endian, data })
    }

    /// The elements, in the file's order.
    pub fn values(&self) -> impl Iterator<Item = Value> {
        self.data.chunks_exact(self.dtype.bytes).map(|bytes| {
            let append = |bits: u64, byte: &u8| bits << 8 | u64::from(*byte);
            let bits = if self.is_big_endian {
                bytes.iter().fold(0, append)
            } else {
                bytes.iter().rev().fold(0, append)
            };
            Value::from_bits(self.dtype, bits)
        })
    }

    /// The greatest magnitude of an element.
    pub fn largest(&self) -> f64 {
        self.values().fold(0.0, |largest, value| value.to_f64().abs().max(largest))
    }

    /// Fails unless every element is a value of `dtype`, which the operation works in.
    pub fn require_exact_in(&self, dtype: Dtype) -> Result<()> {
        let survives = |value: &Value| {
            matches!(value, Value::Float(_))
                || value.cast(dtype).cast(self.dtype) == *value
                    && value.cast(dtype).to_f64() == value.to_f64()
        };
        match self.values().find(|value| !survives(value)) {
            Some(value) => Err(self.refusal(format_args!(
                "this operation on {} works in {dtype}, which cannot hold {value}",
                self.dtype
            ))),
            None => Ok(()),
        }
    }

    pub fn upload<T: Stored>(&self, device: &Device) -> Result<Array<T>> {
        self.upload_as(device, |value| value)
    }

    pub fn upload_as<T: Stored>(
        &self,
        device: &Device,
        convert: impl Fn(Value) -> Value,
    ) -> Result<Array<T>> {
        let values: Vec<T> = self.values().map(convert).map(T::from_value).collect();
        let uploaded = if self.is_fortran {
            let reversed: Vec<usize> = self.shape.iter().rev().copied().collect();
            let order: Vec<usize> = (0..reversed.len()).rev().collect();
            device
                .upload(&values, reversed)
                .and_then(|array| array.view().permute(order)?.to_array())
        } else {
            device.upload(&values, &self.shape)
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
