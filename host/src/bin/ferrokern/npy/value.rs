//! One element of any type, on its way between a file and a kernel.

use std::fmt::{self, Display};
use std::str::FromStr;

use ferrokern::internals::rounded_to_odd;
use ferrokern::{Element, bf16, f16};

use super::{Dtype, Kind};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Value {
    Integer(i128),
    Float(f64),
}

impl Value {
    pub fn from_bits(dtype: Dtype, bits: u64) -> Self {
        let spare = 64 - 8 * dtype.bytes;
        match (dtype.kind, dtype.bytes) {
            (Kind::Bool, _) => Self::Integer((bits != 0).into()),
            (Kind::Unsigned, _) => Self::Integer((bits << spare >> spare).into()),
            (Kind::Signed, _) => Self::Integer(((bits << spare) as i64 >> spare).into()),
            (Kind::Float, 2) => Self::Float(f16::from_bits(bits as u16).into()),
            (Kind::Float, 4) => Self::Float(f32::from_bits(bits as u32).into()),
            (Kind::Float, _) => Self::Float(f64::from_bits(bits)),
        }
    }

    /// Floats round, and integers wrap.
    pub fn to_bits(self, dtype: Dtype) -> u64 {
        match (dtype.kind, dtype.bytes, self) {
            (Kind::Bool, ..) => (self.to_f64() != 0.0).into(),
            (Kind::Float, 2, _) => f16::from_value(self).to_bits().into(),
            (Kind::Float, 4, _) => f32::from_value(self).to_bits().into(),
            (Kind::Float, ..) => self.to_f64().to_bits(),
            (_, _, Self::Integer(value)) => value as u64,
            (_, _, Self::Float(value)) => value as i128 as u64,
        }
    }

    /// As `astype` would convert it.
    pub fn cast(self, dtype: Dtype) -> Self {
        Self::from_bits(dtype, self.to_bits(dtype))
    }

    /// A float as the nearest integer toward zero that `dtype` has, if that is an integer type.
    pub fn saturated(self, dtype: Dtype) -> Self {
        let bits = 8 * dtype.bytes;
        let (least, greatest) = match dtype.kind {
            Kind::Unsigned => (0, (1 << bits) - 1),
            Kind::Signed => (-1 << (bits - 1), (1 << (bits - 1)) - 1),
            Kind::Bool | Kind::Float => return self,
        };
        match self {
            Self::Float(value) => Self::Integer((value as i128).clamp(least, greatest)),
            Self::Integer(_) => self,
        }
    }

    pub fn to_f64(self) -> f64 {
        match self {
            Self::Integer(value) => value as f64,
            Self::Float(value) => value,
        }
    }

    /// Text that reads back as this value in `dtype`, with no more digits than a float32 needs if it is one.
    pub fn text(self, dtype: Dtype) -> String {
        match self.cast(dtype) {
            Self::Float(value) if dtype.bytes < 8 => format!("{:?}", value as f32),
            value => value.to_string(),
        }
    }
}

impl Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Integer(value) => write!(f, "{value}"),
            Self::Float(value) => write!(f, "{value:?}"),
        }
    }
}

impl FromStr for Value {
    type Err = std::num::ParseFloatError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.parse().map(Self::Integer).or_else(|_| text.parse().map(Self::Float))
    }
}

/// An element type of the library.
pub trait Stored: Element {
    /// Floats round, and integers wrap.
    fn from_value(value: Value) -> Self;
    fn to_value(self) -> Value;
}

macro_rules! stored {
    ($($type:ty: $variant:ident),*) => {$(
        impl Stored for $type {
            fn from_value(value: Value) -> Self {
                match value {
                    Value::Integer(value) => value as Self,
                    Value::Float(value) => value as Self,
                }
            }

            fn to_value(self) -> Value {
                Value::$variant(self.into())
            }
        }
    )*};
}

stored!(f32: Float, f64: Float, i8: Integer, u8: Integer, i32: Integer, i64: Integer);

macro_rules! stored_halves {
    ($($type:ty),*) => {$(
        impl Stored for $type {
            fn from_value(value: Value) -> Self {
                Self::from_f32(rounded_to_odd(value.to_f64()))
            }

            fn to_value(self) -> Value {
                Value::Float(self.into())
            }
        }
    )*};
}

stored_halves!(f16, bf16);
