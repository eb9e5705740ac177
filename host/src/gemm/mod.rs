//! Matrix products.

pub(crate) mod calibration;
mod complex;
mod cost;
mod flexible;
mod lower;
mod model;
mod operands;
mod parts;
mod persistent;
mod plan;
mod product;
mod split;
mod stack;
mod waves;

use ferrokern_kernels::scalar::Dtype;
use half::{bf16, f16};

pub(crate) use operands::{describe, product_shape};
pub(crate) use product::{Form, Product};

use crate::array::Untyped;
use crate::device::Device;
use crate::element::Sealed;
use crate::storage::Storage;
use crate::{Arithmetic, Array, Complex, Element, Number, Result, Strided, View, ViewMut};

const OPERATION: &str = "gemm";

/// An element type of A that can be multiplied with a matrix of `B`.
///
/// `f64`, `f32`, `i64` and `i32` go with themselves, and so do `f16` and `bf16`, which sum in `f32`.
/// `i8` and `u8` go with either, and sum in `i32`.
pub trait Multiply<B: Element>: Element {
    /// The type of the sums, and of α and β.
    type Sum: Number + Stores<Self>;
    /// The type of the array that [`matmul`](Strided::matmul) returns.
    type Output: Stores<Self>;
}

/// A type that can [`Multiply`] a matrix of `B`, or a complex type that goes with itself.
pub trait Multiplicand<B: Element>: Element {
    /// The type of the sums, and of α and β.
    type Scale: Arithmetic;
    /// The type of the array that [`matmul`](Strided::matmul) returns.
    type Product: Stores<Self>;
}

impl<A: Multiply<B>, B: Element> Multiplicand<B> for A {
    type Scale = A::Sum;
    type Product = A::Output;
}

macro_rules! complex_products {
    ($($real:ty),*) => {$(
        impl Multiplicand<Self> for Complex<$real> {
            type Scale = Self;
            type Product = Self;
        }

        impl Stores<Self> for Complex<$real> {}
    )*};
}

complex_products!(f32, f64);

/// An element type of C for products whose A has type `A`: that of the sums, or for floats `A` itself.
///
/// ```compile_fail,E0277
/// # let device = ferrokern::Device::simulator();
/// let (a, mut c) = (device.zeros::<f32>([1, 1]).unwrap(), device.zeros::<ferrokern::f16>([1, 1]).unwrap());
/// ferrokern::Gemm::new().run(a.view(), a.view(), c.view_mut());
/// ```
pub trait Stores<A: Element>: Element {}

macro_rules! products {
    ($($a:ty, $b:ty => $sum:ty, $output:ty;)*) => {
        $(impl Multiply<$b> for $a {
            type Sum = $sum;
            type Output = $output;
        })*

        /// [`Multiply::Sum`] and [`Multiply::Output`], if A and B can have these types.
        pub(crate) fn product_types(a: Dtype, b: Dtype) -> Option<[Dtype; 2]> {
            match (a, b) {
                $((<$a>::DTYPE, <$b>::DTYPE) => Some([<$sum>::DTYPE, <$output>::DTYPE]),)*
                _ => (a == b && a.is_complex()).then_some([a; 2]),
            }
        }
    };
}

products! {
    f64, f64 => f64, f64;
    f32, f32 => f32, f32;
    f16, f16 => f32, f16;
    bf16, bf16 => f32, bf16;
    i32, i32 => i32, i32;
    i64, i64 => i64, i64;
    i8, i8 => i32, i32;
    i8, u8 => i32, i32;
    u8, i8 => i32, i32;
    u8, u8 => i32, i32;
}

impl<T: Number> Stores<T> for T {}
impl Stores<f16> for f32 {}
impl Stores<bf16> for f32 {}
impl Stores<i8> for i32 {}
impl Stores<u8> for i32 {}

/// How a product of `f32` is computed. It has no bearing on other types.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Precision {
    /// With products in `f32`, or wider.
    #[default]
    Plain,
    /// From three products of f16 or six of bf16, wherever that is faster, as for large matrices on Hopper. It keeps
    /// plain `f32`'s bound on the error of each element, with other bits.
    ///
    /// If an element is neither zero nor between 2⁻⁵¹ and 2⁴⁸ in magnitude, the device computes the plain product instead.
    Split,
}

impl Precision {
    /// # Safety
    /// As for [`Product::launch`].
    pub(crate) unsafe fn launch(self, product: Product, device: &Device) -> Result<()> {
        // SAFETY: the caller's contract.
        unsafe {
            match self {
                Self::Plain => waves::launch(&product, device),
                Self::Split => split::launch(&product, device),
            }
        }
    }

    pub(crate) fn explain(self, product: Option<Product>, device: &Device) -> Result<String> {
        let split =
            product.filter(|_| self == Self::Split).and_then(|own| split::explain(&own, device));
        split.map_or_else(|| waves::explain(product, device), Ok)
    }
}

/// C = α·A·B + β·C, with the shapes of NumPy's `matmul`.
///
/// Leading axes are a batch, and those of A and B are broadcast to C's. A vector stands for a row
/// on the left or a column on the right. To transpose an operand, pass [`t`](Strided::t) of it.
/// With β = 0, C is not read; with α = 0, A and B are not. `f32` is never rounded to TF32, and
/// integers wrap.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Gemm<S> {
    alpha: S,
    beta: S,
    conjugates: [bool; 2],
    precision: Precision,
}

impl<S: Arithmetic> Default for Gemm<S> {
    fn default() -> Self {
        Self::new()
    }
}

impl<S: Arithmetic> Gemm<S> {
    /// C = A·B.
    pub fn new() -> Self {
        Self {
            alpha: S::UNITY,
            beta: S::default(),
            conjugates: [false; 2],
            precision: Precision::Plain,
        }
    }

    /// Sets α, which is 1 by default.
    pub fn alpha(self, alpha: S) -> Self {
        Self { alpha, ..self }
    }

    /// Sets β, which is 0 by default.
    pub fn beta(self, beta: S) -> Self {
        Self { beta, ..self }
    }

    /// Sets whether A counts as its complex conjugate, which takes no copy. With `a.t()` that gives Aᴴ.
    pub fn conjugate_a(self, is_conjugated: bool) -> Self {
        Self { conjugates: [is_conjugated, self.conjugates[1]], ..self }
    }

    /// The same for B.
    pub fn conjugate_b(self, is_conjugated: bool) -> Self {
        Self { conjugates: [self.conjugates[0], is_conjugated], ..self }
    }

    /// Sets how a product of `f32` is computed.
    pub fn precision(self, precision: Precision) -> Self {
        Self { precision, ..self }
    }

    /// Queues the product.
    pub fn run<A, B, C>(&self, a: View<'_, A>, b: View<'_, B>, c: ViewMut<'_, C>) -> Result<()>
    where
        A: Multiplicand<B, Scale = S>,
        B: Element,
        C: Stores<A>,
    {
        let Some(product) = self.describe([a.untyped(), b.untyped(), c.untyped()])? else {
            return Ok(());
        };
        // SAFETY: the strides are those of live views with these sizes, and C is borrowed exclusively.
        unsafe { self.precision.launch(product, c.device()) }
    }

    /// Says how [`run`](Self::run) would compute the product: with which kernel, and whether it would
    /// split k or repack an operand. The text is for people, and may change in any release.
    pub fn explain<A, B, C>(&self, a: View<'_, A>, b: View<'_, B>, c: View<'_, C>) -> Result<String>
    where
        A: Multiplicand<B, Scale = S>,
        B: Element,
        C: Stores<A>,
    {
        self.precision.explain(self.describe([a.untyped(), b.untyped(), c.untyped()])?, c.device())
    }

    fn describe(&self, operands: [Untyped; 3]) -> Result<Option<Product>> {
        let product = describe(S::DTYPE, [self.alpha.raw(), self.beta.raw()], operands)?;
        Ok(product.map(|product| product.conjugating(self.conjugates)))
    }
}

impl<T: Element, S: Storage> Strided<T, S> {
    /// The matrix product, in a new array: the short form of [`Gemm`].
    pub fn matmul<'a, B: Element>(&self, other: impl Into<View<'a, B>>) -> Result<Array<T::Product>>
    where
        T: Multiplicand<B>,
    {
        let other = other.into();
        let (shape, _) = product_shape(self.shape(), other.shape())?;
        Array::written_by(self.device(), OPERATION, &shape, |c| {
            Gemm::new().run(self.view(), other, c)
        })
    }
}
