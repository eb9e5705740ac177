//! One number of any type, on the host.

use std::fmt::{self, Display};
use std::str::FromStr;

use ferrokern_kernels::cast::rounded_to_odd;
use ferrokern_kernels::scalar::Raw;
use half::{bf16, f16};

use super::{Dtype, Kind, NumpyType};
use crate::Result;
use crate::error::require;

/// A number as a caller gave it, or an element of any type.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Value {
    /// An integer or a boolean.
    Integer(i128),
    /// A float.
    Float(f64),
}

impl Value {
    /// The element that has these low `bits`.
    #[inline]
    pub fn from_bits(of: NumpyType, bits: u64) -> Self {
        let spare = 64 - 8 * of.bytes;
        match (of.kind, of.bytes) {
            (Kind::Bool, _) => Self::Integer((bits != 0).into()),
            (Kind::Unsigned, _) => Self::Integer((bits << spare >> spare).into()),
            (Kind::Signed, _) => Self::Integer(((bits << spare) as i64 >> spare).into()),
            (Kind::Bfloat, _) => Self::Float(bf16::from_bits(bits as u16).into()),
            (Kind::Float, 2) => Self::Float(f16::from_bits(bits as u16).into()),
            (Kind::Float, 4) => Self::Float(f32::from_bits(bits as u32).into()),
            (Kind::Float, _) => Self::Float(f64::from_bits(bits)),
        }
    }

    /// The bits of it as an element. A float type takes the nearest value. An integer type wraps an
    /// integer, and truncates a float: beyond its range that saturates, and NaN becomes zero.
    #[inline]
    pub fn to_bits(self, to: NumpyType) -> u64 {
        let mask = u64::MAX >> (64 - 8 * to.bytes);
        match (to.kind, to.bytes, self) {
            (Kind::Bool, ..) => (self.to_f64() != 0.0).into(),
            (Kind::Bfloat, ..) => bf16::from_f32(rounded_to_odd(self.to_f64())).to_bits().into(),
            (Kind::Float, 2, _) => f16::from_f32(rounded_to_odd(self.to_f64())).to_bits().into(),
            (Kind::Float, 4, Self::Integer(value)) => (value as f32).to_bits().into(),
            (Kind::Float, 4, Self::Float(value)) => (value as f32).to_bits().into(),
            (Kind::Float, ..) => self.to_f64().to_bits(),
            (_, _, Self::Integer(value)) => value as u64 & mask,
            (Kind::Unsigned, _, Self::Float(value)) => (value as u64).min(mask),
            (Kind::Signed, _, Self::Float(value)) => {
                let greatest = (mask >> 1) as i64;
                (value as i64).clamp(!greatest, greatest) as u64 & mask
            }
        }
    }

    /// It as an element of this type, as [`to_bits`](Self::to_bits) converts it.
    #[inline]
    pub fn cast(self, to: NumpyType) -> Self {
        Self::from_bits(to, self.to_bits(to))
    }

    /// Whether it may be given for this type: a float may be rounded, but nothing else may change.
    pub fn fits(self, to: NumpyType) -> bool {
        match (self, self.cast(to)) {
            (_, Self::Float(_)) => true,
            (Self::Float(value), cast) => value.fract() == 0.0 && cast == Self::Integer(value as _),
            (_, cast) => cast == self,
        }
    }

    /// The nearest `f64`.
    #[inline]
    pub fn to_f64(self) -> f64 {
        match self {
            Self::Integer(value) => value as f64,
            Self::Float(value) => value,
        }
    }

    /// It as a kernel's parameter, if it [fits](Self::fits).
    pub(super) fn raw(self, operation: &str, dtype: Dtype) -> Result<Raw> {
        require!(self.fits(dtype.into()), operation, "{self} is not a value of {dtype}");
        Ok(Raw::new(self.to_bits(dtype.into())))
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
