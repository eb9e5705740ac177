//! Arithmetic that `core` lacks: libdevice on the GPU, `std` on the simulator.

/// Operations on a float type, correctly rounded unless they say otherwise.
pub trait FloatInstructions: Copy {
    /// `self * factor + addend`, rounded once.
    fn fma(self, factor: Self, addend: Self) -> Self;
    /// The square root.
    fn sqrt(self) -> Self;
    /// The natural logarithm, within an ulp.
    fn ln(self) -> Self;
    /// √(`self`² + `other`²), within three ulps, and with no overflow or underflow on the way.
    fn hypot(self, other: Self) -> Self;
    /// `self / divisor`, within two ulps.
    fn roughly_over(self, divisor: Self) -> Self;
    /// `1 / self` to 20 bits, if both are normal.
    fn rough_reciprocal(self) -> Self;
    /// `1 / self.sqrt()` to 20 bits, if `self` is normal.
    fn rough_reciprocal_sqrt(self) -> Self;
    /// IEEE 754's `maximum` if `IS_MAX`, and else its `minimum`: NaN wins, and −0 is below +0.
    fn extreme<const IS_MAX: bool>(self, other: Self) -> Self;
}

/// A function of an `f32` or an `f64`, by its name in `std`.
macro_rules! libdevice {
    ($function:ident($x:expr $(, $other:expr)?)) => {
        core::cfg_select! {
            target_os = "cuda" => { cuda_std::GpuFloat::$function($x $(, $other)?) }
            feature = "simulator" => { $x.$function($($other)?) }
            _ => { unreachable!("{} is on no device", $x) }
        }
    };
}

pub(crate) use libdevice;

macro_rules! float_instructions {
    ($($float:ty: $divide:literal, $register:ident;)*) => {$(
        impl FloatInstructions for $float {
            #[inline]
            fn fma(self, factor: Self, addend: Self) -> Self {
                backend! {
                    gpu: cuda_std::GpuFloat::mul_add(self, factor, addend),
                    simulator: self.mul_add(factor, addend),
                }
            }

            fn sqrt(self) -> Self {
                libdevice!(sqrt(self))
            }

            fn ln(self) -> Self {
                libdevice!(ln(self))
            }

            fn hypot(self, other: Self) -> Self {
                libdevice!(hypot(self, other))
            }

            fn roughly_over(self, divisor: Self) -> Self {
                backend! {
                    // SAFETY: arithmetic in registers.
                    gpu: unsafe {
                        let quotient;
                        core::arch::asm!(concat!($divide, " {}, {}, {};"), out($register) quotient,
                            in($register) self, in($register) divisor, options(pure, nomem, nostack));
                        quotient
                    },
                    simulator: self / divisor,
                }
            }

            fn extreme<const IS_MAX: bool>(self, other: Self) -> Self {
                // Only f32 has an instruction that keeps NaN.
                #[cfg(target_os = "cuda")]
                if size_of::<Self>() == size_of::<f32>() {
                    return extreme_single::<IS_MAX>(self as f32, other as f32) as Self;
                }
                let is_beyond = if IS_MAX { self > other } else { self < other };
                let wins_tie = (self == other) & (other.is_sign_negative() == IS_MAX);
                if is_beyond | wins_tie | self.is_nan() { self } else { other }
            }

            fn rough_reciprocal(self) -> Self {
                backend! {
                    // SAFETY: arithmetic in registers.
                    gpu: unsafe {
                        let reciprocal;
                        core::arch::asm!(concat!("rcp.approx.ftz.", stringify!($float), " {}, {};"),
                            out($register) reciprocal, in($register) self, options(pure, nomem, nostack));
                        reciprocal
                    },
                    simulator: {
                        let dropped = Self::MANTISSA_DIGITS - 21;
                        Self::from_bits(self.recip().to_bits() >> dropped << dropped)
                    },
                }
            }

            fn rough_reciprocal_sqrt(self) -> Self {
                backend! {
                    // SAFETY: arithmetic in registers.
                    gpu: unsafe {
                        let reciprocal;
                        core::arch::asm!(concat!("rsqrt.approx.ftz.", stringify!($float), " {}, {};"),
                            out($register) reciprocal, in($register) self, options(pure, nomem, nostack));
                        reciprocal
                    },
                    simulator: self.sqrt().rough_reciprocal(),
                }
            }
        }
    )*};
}

float_instructions! {
    f32: "div.full.f32", reg32;
    f64: "div.rn.f64", reg64;
}

#[cfg(target_os = "cuda")]
fn extreme_single<const IS_MAX: bool>(a: f32, b: f32) -> f32 {
    let result;
    macro_rules! extreme {
        ($name:literal) => {
            core::arch::asm!(concat!($name, ".NaN.f32 {}, {}, {};"), out(reg32) result, in(reg32) a,
                in(reg32) b, options(pure, nomem, nostack))
        };
    }
    // SAFETY: arithmetic in registers.
    unsafe { if IS_MAX { extreme!("max") } else { extreme!("min") } };
    result
}

/// The square root of an `f64`, whose own method only exists with `std`.
pub fn sqrt(value: f64) -> f64 {
    FloatInstructions::sqrt(value)
}

/// Conversions between a 16-bit float type and `f32`.
pub trait HalfInstructions: Copy {
    /// The nearest value to `value`.
    fn from_single(value: f32) -> Self;
    /// The same value.
    fn to_single(self) -> f32;
}

macro_rules! half_instructions {
    ($($half:ident),*) => {$(
        impl HalfInstructions for half::$half {
            #[inline]
            fn from_single(value: f32) -> Self {
                backend! {
                    // SAFETY: arithmetic in registers.
                    gpu: unsafe {
                        let bits;
                        core::arch::asm!(concat!("cvt.rn.", stringify!($half), ".f32 {}, {};"),
                            out(reg16) bits, in(reg32) value, options(pure, nomem, nostack));
                        Self::from_bits(bits)
                    },
                    simulator: Self::from_f32(value),
                }
            }

            #[inline]
            fn to_single(self) -> f32 {
                backend! {
                    // SAFETY: arithmetic in registers.
                    gpu: unsafe {
                        let value;
                        core::arch::asm!(concat!("cvt.f32.", stringify!($half), " {}, {};"),
                            out(reg32) value, in(reg16) self.to_bits(), options(pure, nomem, nostack));
                        value
                    },
                    simulator: self.to_f32(),
                }
            }
        }
    )*};
}

half_instructions!(f16, bf16);

/// The word that starts `bytes`, at most 3, into `low` and goes on into `high`.
pub fn funnel_shift(low: u32, high: u32, bytes: u32) -> u32 {
    backend! {
        // SAFETY: arithmetic in registers.
        gpu: unsafe {
            let word;
            core::arch::asm!("shf.r.wrap.b32 {}, {}, {}, {};", out(reg32) word, in(reg32) low,
                in(reg32) high, in(reg32) 8 * bytes, options(pure, nomem, nostack));
            word
        },
        simulator: ((u64::from(high) << u32::BITS | u64::from(low)) >> (8 * bytes)) as u32,
    }
}

/// The upper half of the 64-bit product. NVVM would widen what is derived from it.
pub fn narrow_upper_product(a: u32, b: u32) -> u32 {
    core::cfg_select! {
        target_os = "cuda" => {
            // SAFETY: arithmetic in registers.
            unsafe {
                let upper;
                core::arch::asm!("mul.hi.u32 {}, {}, {};", out(reg32) upper, in(reg32) a, in(reg32) b,
                    options(pure, nomem, nostack));
                upper
            }
        }
        _ => { ((u64::from(a) * u64::from(b)) >> u32::BITS) as u32 }
    }
}

/// The upper half of the 128-bit product.
pub fn upper_product(a: u64, b: u64) -> u64 {
    core::cfg_select! {
        target_os = "cuda" => {
            // SAFETY: arithmetic in registers.
            unsafe {
                let upper;
                core::arch::asm!("mul.hi.u64 {}, {}, {};", out(reg64) upper, in(reg64) a, in(reg64) b,
                    options(pure, nomem, nostack));
                upper
            }
        }
        _ => { ((u128::from(a) * u128::from(b)) >> u64::BITS) as u64 }
    }
}
