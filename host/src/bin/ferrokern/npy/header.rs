//! The header of a `.npy` file: a Python dictionary, after a magic string, a version and its length.

use std::error::Error;
use std::io::{self, Read};

use ferrokern::dynamic::{Kind, NumpyType};
use py_literal::Value as Literal;

const MAGIC: &[u8] = b"\x93NUMPY";

/// NumPy's own limit. The header of a numeric array is about a hundred bytes.
const MOST_BYTES: u64 = 10_000;

/// A numeric header has one brace and one parenthesis. The parser's time grows fast with nesting.
const MOST_BRACKETS: usize = 4;

const STRUCTURED: &str = "its header describes a structured array, not a numeric one";

/// NumPy's one-letter codes and C names for types, on 64-bit Linux.
const ALIASES: [(&[&str], &str); 16] = [
    (&["?", "bool", "bool_"], "b1"),
    (&["b", "byte", "int8"], "i1"),
    (&["h", "short", "int16"], "i2"),
    (&["i", "intc", "int32"], "i4"),
    (&["l", "q", "n", "p", "int", "int_", "intp", "long", "longlong", "int64"], "i8"),
    (&["B", "ubyte", "uint8"], "u1"),
    (&["H", "ushort", "uint16"], "u2"),
    (&["I", "uintc", "uint32"], "u4"),
    (&["L", "Q", "N", "P", "uint", "uintp", "ulong", "ulonglong", "uint64"], "u8"),
    (&["e", "half", "float16"], "f2"),
    (&["f", "single", "float32"], "f4"),
    (&["d", "double", "float", "float64"], "f8"),
    (&["g", "longdouble", "float128"], "f16"),
    (&["F", "csingle", "complex64"], "c8"),
    (&["D", "cdouble", "complex", "complex128"], "c16"),
    (&["G", "clongdouble", "complex256"], "c32"),
];

pub struct Header {
    pub dtype: NumpyType,
    pub is_big_endian: bool,
    pub is_fortran: bool,
    pub shape: Vec<usize>,
}

impl Header {
    pub fn read(file: &mut dyn Read) -> Result<Self, Box<dyn Error>> {
        let malformed = |cause: &dyn std::fmt::Display| format!("its header is malformed: {cause}");
        let literal: Literal =
            read_text(file)?.trim().parse().map_err(|cause| malformed(&cause))?;
        let entry = |key: &str| {
            let mut entries = literal.as_dict().into_iter().flatten();
            let found = entries.rfind(|(name, _)| name.as_string().is_some_and(|name| name == key));
            found.map(|(_, value)| value).ok_or_else(|| malformed(&format_args!("it has no {key}")))
        };
        let (dtype, is_big_endian) = numeric_type(entry("descr")?.as_string().ok_or(STRUCTURED)?)?;
        let is_fortran = entry("fortran_order")?.as_boolean();
        let extent = |extent: &Literal| extent.as_integer()?.try_into().ok();
        let shape = entry("shape")?.as_tuple().and_then(|shape| shape.iter().map(extent).collect());
        Ok(Self {
            dtype,
            is_big_endian,
            is_fortran: is_fortran.ok_or_else(|| malformed(&"its order is not True or False"))?,
            shape: shape.ok_or_else(|| malformed(&"its shape is not a tuple of lengths"))?,
        })
    }
}

/// The buffer grows as bytes arrive, so it is never larger than the file.
pub fn read_up_to(file: &mut dyn Read, limit: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.take(limit).read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn read_text(file: &mut dyn Read) -> Result<String, Box<dyn Error>> {
    let start = read_up_to(file, MAGIC.len() as u64 + 2)?;
    let size_bytes = match start.strip_prefix(MAGIC) {
        Some([1, _]) => 2,
        Some([2 | 3, _]) => 4,
        Some([major, minor]) => {
            return Err(format!("version {major}.{minor} of the .npy format is not known").into());
        }
        Some(_) => return Err("it is truncated within its header".into()),
        None if start.is_empty() => return Err("it is empty".into()),
        None if start.starts_with(b"PK") => {
            return Err("it is a .npz archive: save each array with numpy.save".into());
        }
        None => {
            return Err(
                "it is not a .npy file: convert text or other formats with numpy.save".into()
            );
        }
    };
    let size = read_up_to(file, size_bytes)?;
    let len = size.iter().rev().fold(0, |len, &byte| len << 8 | u64::from(byte));
    if len > MOST_BYTES {
        return Err(format!("its header of {len} bytes is over the limit of {MOST_BYTES}").into());
    }
    let mut text = read_up_to(file, len)?;
    if (size.len() as u64) < size_bytes || (text.len() as u64) < len {
        return Err("it is truncated within its header".into());
    }
    if text.iter().filter(|byte| b"([{".contains(byte)).count() > MOST_BRACKETS {
        return Err(STRUCTURED.into());
    }
    // Python 2 wrote a long integer as `2L`.
    text.dedup_by(|byte, before| *byte == b'L' && before.is_ascii_digit());
    Ok(String::from_utf8_lossy(&text).into_owned())
}

/// The type that `numpy.dtype` makes of `descr`, and whether it is big-endian.
fn numeric_type(descr: &str) -> Result<(NumpyType, bool), String> {
    let name = descr.strip_prefix(['<', '>', '=', '|']).unwrap_or(descr);
    let code = ALIASES.iter().find(|(names, _)| names.contains(&name)).map_or(name, |row| row.1);
    let refuse =
        |what| Err(format!("it holds {what} ({descr}), which Ferrokern does not compute with"));
    let (letter, size) = code.split_at_checked(1).unwrap_or_default();
    let bytes = size.parse().unwrap_or(0);
    let kind = match (letter, bytes) {
        ("b", 1) => Kind::Bool,
        ("u", 1 | 2 | 4 | 8) => Kind::Unsigned,
        ("i", 1 | 2 | 4 | 8) => Kind::Signed,
        ("f", 2 | 4 | 8) => Kind::Float,
        ("f", 12 | 16) => return refuse("extended-precision floats"),
        ("c", 8 | 16) => Kind::Complex,
        ("c", 24 | 32) => return refuse("extended-precision complex numbers"),
        ("O", _) => return refuse("Python objects"),
        ("S" | "U" | "a", _) => return refuse("text"),
        ("M" | "m" | "V", _) => return refuse("dates, durations or raw bytes"),
        _ => return refuse("an unknown type"),
    };
    Ok((NumpyType { kind, bytes }, descr.starts_with('>')))
}
