//! Arithmetic that `core` lacks: libdevice on the GPU, `std` on the simulator.

/// Operations on a float type, correctly rounded unless they say otherwise.
pub trait FloatInstructions: Copy {
    /// `self * factor + addend`, rounded once.
    fn fma(self, factor: Self, addend: Self) -> Self;
    /// The square root.
    fn square_root(self) -> Self;
    /// The natural logarithm, within an ulp.
    fn logarithm(self) -> Self;
    /// The absolute value.
    fn magnitude(self) -> Self;
}

macro_rules! float_instructions {
    ($($float:ty),*) => {$(
        impl FloatInstructions for $float {
            #[inline]
            fn fma(self, factor: Self, addend: Self) -> Self {
                backend! {
                    gpu: cuda_std::GpuFloat::mul_add(self, factor, addend),
                    simulator: self.mul_add(factor, addend),
                }
            }

            fn square_root(self) -> Self {
                backend!(gpu: cuda_std::GpuFloat::sqrt(self), simulator: self.sqrt())
            }

            fn logarithm(self) -> Self {
                backend!(gpu: cuda_std::GpuFloat::ln(self), simulator: self.ln())
            }

            #[inline]
            fn magnitude(self) -> Self {
                self.abs()
            }
        }
    )*};
}

float_instructions!(f32, f64);
