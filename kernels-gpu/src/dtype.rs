//! Element types and scalars as values, for parameter structs and planners.

use core::fmt::{self, Display};

use cust_derive::DeviceCopyCore as DeviceCopy;
use half::{bf16, f16};

/// An element type, as a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[expect(missing_docs, reason = "named after the types")]
pub enum Dtype {
    F16,
    Bf16,
    F32,
    F64,
    I8,
    U8,
    I32,
    I64,
    C64,
    C128,
}

impl Dtype {
    /// The most bytes in an element.
    pub const LARGEST: usize = Self::C128.size();

    /// Bytes in an element.
    pub const fn size(self) -> usize {
        match self {
            Self::I8 | Self::U8 => 1,
            Self::F16 | Self::Bf16 => 2,
            Self::F32 | Self::I32 => 4,
            Self::F64 | Self::I64 | Self::C64 => 8,
            Self::C128 => 16,
        }
    }

    /// The type of its real part.
    pub const fn real(self) -> Self {
        match self {
            Self::C64 => Self::F32,
            Self::C128 => Self::F64,
            real => real,
        }
    }

    /// Whether it is a complex type.
    pub const fn is_complex(self) -> bool {
        matches!(self, Self::C64 | Self::C128)
    }

    /// Whether it is a real floating-point type.
    pub const fn is_float(self) -> bool {
        matches!(self, Self::F16 | Self::Bf16 | Self::F32 | Self::F64)
    }
}

impl Display for Dtype {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::F16 => "f16",
            Self::Bf16 => "bf16",
            Self::F32 => "f32",
            Self::F64 => "f64",
            Self::I8 => "i8",
            Self::U8 => "u8",
            Self::I32 => "i32",
            Self::I64 => "i64",
            Self::C64 => "complex64",
            Self::C128 => "complex128",
        })
    }
}

/// The bits of a scalar of any type, with room for a complex `f64`. Those that it lacks are zero.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, DeviceCopy)]
#[repr(C)]
pub struct Raw(pub [u64; 2]);

impl Raw {
    /// Zero, in any type.
    pub const ZERO: Self = Self::new(0);

    /// A scalar of up to 64 bits.
    pub const fn new(bits: u64) -> Self {
        Self([bits, 0])
    }

    /// One.
    pub const fn one(dtype: Dtype) -> Self {
        Self::new(match dtype {
            Dtype::F16 => f16::ONE.to_bits() as u64,
            Dtype::Bf16 => bf16::ONE.to_bits() as u64,
            Dtype::F32 | Dtype::C64 => 1f32.to_bits() as u64,
            Dtype::F64 | Dtype::C128 => 1f64.to_bits(),
            Dtype::I8 | Dtype::U8 | Dtype::I32 | Dtype::I64 => 1,
        })
    }

    /// The real and the imaginary part, as scalars of the [real type](Dtype::real).
    pub const fn parts(self, dtype: Dtype) -> [Self; 2] {
        let [low, high] = self.0;
        match dtype {
            Dtype::C64 => [Self::new(low & u32::MAX as u64), Self::new(low >> u32::BITS)],
            _ => [Self::new(low), Self::new(high)],
        }
    }

    /// Whether it is zero of either sign.
    pub fn is_zero(self, dtype: Dtype) -> bool {
        if dtype.is_complex() {
            return self.parts(dtype).iter().all(|part| part.is_zero(dtype.real()));
        }
        self == Self::ZERO || (dtype.is_float() && self == Self::new(1 << (8 * dtype.size() - 1)))
    }
}
