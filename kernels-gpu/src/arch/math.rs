//! Arithmetic that `core` lacks: libdevice on the GPU, `std` on the simulator.

/// Correctly rounded operations on a float type.
pub trait FloatInstructions: Copy {
    /// `self * factor + addend`, rounded once.
    fn fma(self, factor: Self, addend: Self) -> Self;
    /// The square root.
    fn square_root(self) -> Self;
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
        }
    )*};
}

float_instructions!(f32, f64);
