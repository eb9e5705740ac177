//! Reads `.npy` files. Nothing is allocated on a header's word.

use std::fmt::Display;
use std::fs::{self, File};
use std::io::{self, Read, Seek};
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use ferrokern::Device;
use ferrokern::dynamic::{Dtype, DynArray, Elements, NumpyType, Types, Value};

use super::header::{Header, read_up_to};
use super::{STANDARD_STREAM, pieces};
use crate::{Failure, Result};

/// An array as its file has it.
pub struct Npy {
    path: PathBuf,
    pub shape: Vec<usize>,
    pub is_fortran: bool,
    is_big_endian: bool,
    /// The type in the file, and then those that it has been cast to.
    dtypes: Vec<NumpyType>,
    data: Data,
}

enum Data {
    /// A regular file, and where its elements start.
    InFile(File, u64),
    /// All of what can be read only once.
    InMemory(Vec<u8>),
}

type Cause = Box<dyn std::error::Error>;

impl Npy {
    pub fn open(path: &Path) -> Result<Self> {
        let (name, read) = if path == STANDARD_STREAM {
            (Path::new("standard input"), Self::read_stream(&mut io::stdin()))
        } else {
            (path, Self::read_file(path))
        };
        read.map(|array| Self { path: name.into(), ..array })
            .map_err(|cause| Failure::input(format_args!("{}: {cause}", name.display())))
    }

    fn read_file(path: &Path) -> std::result::Result<Self, Cause> {
        let mut file = File::open(path)?;
        if !file.metadata()?.is_file() {
            return Self::read_stream(&mut file);
        }
        Self::after(Header::read(&mut file)?, |_| {
            let start = file.stream_position()?;
            Ok((file.metadata()?.len().saturating_sub(start), Data::InFile(file, start)))
        })
    }

    /// Reads no further than the array's end, so that another may follow on standard input.
    fn read_stream(stream: &mut dyn Read) -> std::result::Result<Self, Cause> {
        Self::after(Header::read(stream)?, |needed| {
            read_up_to(stream, needed).map(|bytes| (bytes.len() as u64, Data::InMemory(bytes)))
        })
    }

    /// The array that follows a `header`. Given the bytes that it needs, `find` tells how many there are, and where.
    fn after(
        header: Header,
        find: impl FnOnce(u64) -> io::Result<(u64, Data)>,
    ) -> std::result::Result<Self, Cause> {
        let Header { dtype, is_big_endian, is_fortran, shape } = header;
        let nonzero =
            shape.iter().try_fold(dtype.bytes, |bytes, &extent| bytes.checked_mul(extent.max(1)));
        let nonzero = nonzero.ok_or_else(|| format!("the size of shape {shape:?} overflows"))?;
        let needed = if shape.contains(&0) { 0 } else { nonzero as u64 };
        let (found, data) = find(needed)?;
        if found < needed {
            return Err(format!("it is truncated: shape {shape:?} of {dtype} needs {needed} bytes, and {found} follow the header").into());
        }
        Ok(Self {
            path: PathBuf::new(),
            shape,
            is_fortran,
            is_big_endian,
            dtypes: vec![dtype],
            data,
        })
    }

    pub fn dtype(&self) -> NumpyType {
        self.dtypes[self.dtypes.len() - 1]
    }

    pub fn len(&self) -> usize {
        self.shape.iter().product()
    }

    /// Whether its elements can be taken in row-major order while the `output` is written.
    pub fn streams_to(&self, output: &Path) -> bool {
        let identity = |file: fs::Metadata| (file.dev(), file.ino());
        let output = if output == STANDARD_STREAM { Path::new("/dev/stdout") } else { output };
        let own = match &self.data {
            Data::InFile(file, _) => file.metadata().ok().map(identity),
            Data::InMemory(_) => None,
        };
        !self.is_fortran && (own.is_none() || own != fs::metadata(output).ok().map(identity))
    }

    /// A `range` of the elements in the file's order, as a vector.
    pub fn part(&self, range: Range<usize>) -> Result<Self> {
        Ok(Self {
            path: self.path.clone(),
            shape: vec![range.len()],
            is_fortran: false,
            is_big_endian: false,
            dtypes: vec![self.dtype()],
            data: Data::InMemory(self.elements(range)?.bytes.into_owned()),
        })
    }

    fn elements(&self, range: Range<usize>) -> Result<Elements<'static>> {
        let (of, size) = (self.dtypes[0], self.dtypes[0].bytes);
        let mut bytes = vec![0; range.len() * size];
        match &self.data {
            Data::InMemory(all) => {
                bytes.copy_from_slice(&all[range.start * size..range.end * size])
            }
            Data::InFile(file, start) => file
                .read_exact_at(&mut bytes, start + (range.start * size) as u64)
                .map_err(|error| self.refusal(error))?,
        }
        if self.is_big_endian {
            bytes.chunks_exact_mut(of.real().bytes).for_each(<[u8]>::reverse);
        }
        self.dtypes[1..].iter().try_fold(Elements { of, bytes: bytes.into() }, |elements, &to| {
            Ok(Elements { of: to, bytes: elements.cast(to)?.bytes.into_owned().into() })
        })
    }

    /// Visits the elements in the file's order, up to the first failure.
    pub fn try_for_each(&self, mut visit: impl FnMut(Value) -> Result<()>) -> Result<()> {
        pieces(self.len())
            .try_for_each(|range| self.elements(range)?.values().try_for_each(&mut visit))
    }

    /// The greatest magnitude of an element.
    pub fn largest(&self) -> Result<f64> {
        let mut largest = 0.0;
        self.try_for_each(|value| {
            largest = value.to_f64().abs().max(largest);
            Ok(())
        })?;
        Ok(largest)
    }

    /// The same array in another type.
    pub fn cast(mut self, to: NumpyType) -> Result<Self> {
        self.dtypes.push(to);
        // A cast that is refused is so for no elements too.
        self.elements(0..0).map(|_| self)
    }

    /// A copy on the device, as an operand of a call with these types.
    pub fn upload(&self, device: &Device, types: &Types) -> Result<DynArray> {
        let own = self.dtype();
        let work = types.work.or(own.dtype()).unwrap_or(own.carrier());
        if types.must_not_wrap {
            let work = NumpyType::from(work);
            self.try_for_each(|value| match value.fits(work) {
                true => Ok(()),
                false => Err(self.refusal(format_args!(
                    "this operation on {own} works in {work}, which cannot hold {value}"
                ))),
            })?;
        }
        self.upload_as(device, work)
    }

    /// A dense, row-major copy on the device.
    pub fn upload_as(&self, device: &Device, dtype: Dtype) -> Result<DynArray> {
        let mut stored = self.shape.clone();
        if self.is_fortran {
            stored.reverse();
        }
        let array = DynArray::new(device, dtype, &stored).map_err(|error| match error.kind() {
            ferrokern::ErrorKind::InvalidArgument => self.refusal(error),
            _ => error.into(),
        })?;
        for range in pieces(self.len()) {
            let elements = self.elements(range.clone())?;
            array.flat()?.part(range)?.upload_from(&elements.cast(dtype.into())?.bytes)?;
        }
        Ok(if self.is_fortran { array.reversed().cast(dtype)? } else { array })
    }

    pub fn refusal(&self, cause: impl Display) -> Failure {
        Failure::input(format_args!("{}: {cause}", self.path.display()))
    }
}
