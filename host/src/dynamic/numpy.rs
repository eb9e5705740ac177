//! NumPy's numeric types, and how they promote.

use std::fmt::{self, Display};
use std::str::FromStr;

use super::Dtype;
use crate::{Error, Result};

/// In rising order: a number of one kind is also one of the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[expect(missing_docs, reason = "NumPy's names")]
pub enum Kind {
    Bool,
    Unsigned,
    Signed,
    Float,
    /// NumPy lacks it. With any other type it counts as float32.
    Bfloat,
    Complex,
}

/// The type of a caller's array, which may have no kernels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NumpyType {
    /// What its values are.
    pub kind: Kind,
    /// The size of one.
    pub bytes: usize,
}

macro_rules! types {
    ($($name:ident = $kind:ident, $bytes:literal $(, $dtype:ident)?;)*) => {
        #[expect(missing_docs, reason = "named after the types")]
        impl NumpyType {
            $(pub const $name: Self = Self { kind: Kind::$kind, bytes: $bytes };)*
            const ALL: &[Self] = &[$(Self::$name),*];

            /// The same type, if the device has it.
            pub fn dtype(self) -> Option<Dtype> {
                match self {
                    $($(Self::$name => Some(Dtype::$dtype),)?)*
                    _ => None,
                }
            }
        }

        impl From<Dtype> for NumpyType {
            fn from(dtype: Dtype) -> Self {
                match dtype {
                    $($(Dtype::$dtype => Self::$name,)?)*
                }
            }
        }
    };
}

types! {
    BOOL = Bool, 1;
    U8 = Unsigned, 1, U8;
    U16 = Unsigned, 2;
    U32 = Unsigned, 4;
    U64 = Unsigned, 8;
    I8 = Signed, 1, I8;
    I16 = Signed, 2;
    I32 = Signed, 4, I32;
    I64 = Signed, 8, I64;
    F16 = Float, 2, F16;
    F32 = Float, 4, F32;
    F64 = Float, 8, F64;
    BF16 = Bfloat, 2, Bf16;
    C64 = Complex, 8, C64;
    C128 = Complex, 16, C128;
}

impl NumpyType {
    /// Whether it is a floating-point type, real or complex.
    pub fn is_float(self) -> bool {
        self.kind >= Kind::Float
    }

    /// Whether it is a complex type.
    pub fn is_complex(self) -> bool {
        self.kind == Kind::Complex
    }

    /// The type of its real part.
    pub fn real(self) -> Self {
        if self.is_complex() { Self { kind: Kind::Float, bytes: self.bytes / 2 } } else { self }
    }

    /// `numpy.promote_types`.
    pub fn promote(self, other: Self) -> Self {
        let (low, high) = if self.kind <= other.kind { (self, other) } else { (other, self) };
        match (low.kind, high.kind) {
            (_, Kind::Complex) => Self { bytes: 2 * low.real().promote(high.real()).bytes, ..high },
            (Kind::Bfloat, _) => high,
            (_, Kind::Bfloat) => low.promote(Self::F32),
            (Kind::Bool, _) => high,
            // A kind holds the values of a lower one in twice the bytes.
            _ => match high.bytes.max(low.bytes << usize::from(low.kind != high.kind)) {
                bytes @ ..=8 => Self { bytes, ..high },
                _ => Self::F64,
            },
        }
    }

    /// The type itself if it is a float, and else float64.
    pub fn floating(self) -> Self {
        if self.is_float() { self } else { Self::F64 }
    }

    /// The narrowest type with arithmetic kernels that holds its values. uint64 wraps in `i64`.
    pub fn carrier(self) -> Dtype {
        match self.dtype() {
            Some(dtype) if self.bytes > 1 => dtype,
            _ if self.bytes >= 4 => Dtype::I64,
            _ => Dtype::I32,
        }
    }
}

impl Display for NumpyType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let bits = 8 * self.bytes;
        match self.kind {
            Kind::Bool => f.write_str("bool"),
            Kind::Unsigned => write!(f, "uint{bits}"),
            Kind::Signed => write!(f, "int{bits}"),
            Kind::Float => write!(f, "float{bits}"),
            Kind::Bfloat => write!(f, "bfloat{bits}"),
            Kind::Complex => write!(f, "complex{bits}"),
        }
    }
}

impl FromStr for NumpyType {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        (Self::ALL.iter().copied().find(|known| known.to_string() == name)).ok_or_else(|| {
            Error::unsupported("type", name).followed_by(
                "Expected bool, or int, uint, float or complex with its bits, such as float32",
            )
        })
    }
}
