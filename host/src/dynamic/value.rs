//! One number of any type, on the host.

use std::fmt::{self, Display};
use std::str::FromStr;

use ferrokern_kernels::cast::rounded_to_odd;
use ferrokern_kernels::scalar::Raw;
use half::{bf16, f16};

use super::{Dtype, Kind, NumpyType};
use crate::elementwise::require_whole;
use crate::error::require;
use crate::{Complex, Result};

/// A number as a caller gave it, or an element of any type.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Value {
    /// An integer or a boolean.
    Integer(i128),
    /// A float.
    Float(f64),
    /// A complex number.
    Complex(Complex<f64>),
}

impl Value {
    /// The element in the low bits of `all`.
    #[inline]
    pub fn from_bits(of: NumpyType, all: u128) -> Self {
        let (bits, spare) = (all as u64, 64 - 8 * of.real().bytes);
        let part = |bits| Self::from_bits(of.real(), bits).to_f64();
        match (of.kind, of.bytes) {
            (Kind::Complex, _) => {
                Self::Complex(Complex::new(part(all), part(all >> (4 * of.bytes))))
            }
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
    /// integer, and truncates a float: beyond its range that saturates, and NaN becomes zero. A real type takes the real
    /// part, so the caller must know that it [fits](Self::fits).
    #[inline]
    pub fn to_bits(self, to: NumpyType) -> u128 {
        let (re, im) = match self {
            Self::Complex(value) => (Self::Float(value.re), value.im),
            real => (real, 0.0),
        };
        let above = if to.is_complex() { Self::Float(im).real_bits(to.real()) } else { 0 };
        u128::from(re.real_bits(to.real())) | u128::from(above) << (4 * to.bytes)
    }

    #[inline]
    fn real_bits(self, to: NumpyType) -> u64 {
        let mask = u64::MAX >> (64 - 8 * to.bytes);
        match (to.kind, to.bytes, self) {
            (Kind::Bool, ..) => (self.to_f64() != 0.0).into(),
            (Kind::Bfloat, ..) => bf16::from_f32(rounded_to_odd(self.to_f64())).to_bits().into(),
            (Kind::Float, 2, _) => f16::from_f32(rounded_to_odd(self.to_f64())).to_bits().into(),
            (Kind::Float, 4, Self::Integer(value)) => (value as f32).to_bits().into(),
            (Kind::Float, 4, Self::Float(value)) => (value as f32).to_bits().into(),
            (Kind::Float | Kind::Complex, ..) => self.to_f64().to_bits(),
            (_, _, Self::Integer(value)) => value as u64 & mask,
            (Kind::Unsigned, ..) => (self.to_f64() as u64).min(mask),
            (Kind::Signed, ..) => {
                let greatest = (mask >> 1) as i64;
                (self.to_f64() as i64).clamp(!greatest, greatest) as u64 & mask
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
            (Self::Complex(_), _) => to.is_complex(),
            (_, Self::Float(_) | Self::Complex(_)) => true,
            (Self::Float(value), cast) => value.fract() == 0.0 && cast == Self::Integer(value as _),
            (_, cast) => cast == self,
        }
    }

    /// Text that reads back as the same element of this type, with no more digits than a float32 needs if it is such.
    pub fn text(self, of: NumpyType) -> String {
        match self.cast(of) {
            Self::Complex(z) => {
                let [re, im] = [z.re, z.im].map(|part| Self::Float(part).text(of.real()));
                format!("{re}{}{im}j", if im.starts_with('-') { "" } else { "+" })
            }
            Self::Float(value) if of.bytes < 8 => format!("{:?}", value as f32),
            value => value.to_string(),
        }
    }

    /// Whether it is zero.
    #[inline]
    pub fn is_zero(self) -> bool {
        match self {
            Self::Complex(value) => value == Complex::ZERO,
            real => real.to_f64() == 0.0,
        }
    }

    /// Whether no part is infinite or NaN.
    pub fn is_finite(self) -> bool {
        match self {
            Self::Complex(value) => value.re.is_finite() && value.im.is_finite(),
            real => real.to_f64().is_finite(),
        }
    }

    /// The nearest `f64`, or NaN if it is complex.
    #[inline]
    pub fn to_f64(self) -> f64 {
        match self {
            Self::Integer(value) => value as f64,
            Self::Float(value) => value,
            Self::Complex(_) => f64::NAN,
        }
    }

    /// It as a kernel's parameter, if it [fits](Self::fits).
    pub(super) fn raw(self, operation: &str, dtype: Dtype) -> Result<Raw> {
        require_whole([matches!(self, Self::Complex(_)), dtype.is_complex()], dtype)?;
        require!(self.fits(dtype.into()), operation, "{self} is not a value of {dtype}");
        let bits = self.to_bits(dtype.into());
        Ok(Raw([bits as u64, (bits >> u64::BITS) as u64]))
    }
}

impl Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Integer(value) => write!(f, "{value}"),
            Self::Float(value) => write!(f, "{value:?}"),
            Self::Complex(_) => f.write_str(&self.text(NumpyType::C128)),
        }
    }
}

impl FromStr for Value {
    type Err = std::num::ParseFloatError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        // A lone `i` or `j` is more likely the name of a file.
        let complex =
            || text.to_lowercase().parse().ok().filter(|_| text.len() > 1).map(Self::Complex);
        (text.parse().map(Self::Integer).or_else(|_| text.parse().map(Self::Float)))
            .or_else(|error| complex().ok_or(error))
    }
}
