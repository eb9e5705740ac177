//! Matrix products.

mod plan;
mod product;
mod stack;

use ferrokern_kernels::gemm::Matrices;
use ferrokern_kernels::index::{Items, MAX_RANK, Strides};
use ferrokern_kernels::scalar::VECTOR_BYTES;
use half::{bf16, f16};

pub(crate) use product::Product;

use crate::array::layout::{Shape, common_shape, merge_axes};
use crate::element::Sealed;
use crate::error::require;
use crate::storage::Storage;
use crate::{Array, Element, Error, Number, Result, Strided, View, ViewMut};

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

/// An element type of C for products whose A has type `A`: that of the sums, or for floats `A` itself.
///
/// ```compile_fail,E0277
/// # let device = ferrokern::Device::simulator();
/// let (a, mut c) = (device.zeros::<f32>([1, 1]).unwrap(), device.zeros::<ferrokern::f16>([1, 1]).unwrap());
/// ferrokern::Gemm::new().run(a.view(), a.view(), c.view_mut());
/// ```
pub trait Stores<A: Element>: Element {}

macro_rules! products {
    ($($a:ty, $b:ty => $sum:ty, $output:ty;)*) => {$(
        impl Multiply<$b> for $a {
            type Sum = $sum;
            type Output = $output;
        }
    )*};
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
}

impl<S: Number> Default for Gemm<S> {
    fn default() -> Self {
        Self::new()
    }
}

impl<S: Number> Gemm<S> {
    /// C = A·B.
    pub fn new() -> Self {
        Self { alpha: S::UNITY, beta: S::default() }
    }

    /// Sets α, which is 1 by default.
    pub fn alpha(self, alpha: S) -> Self {
        Self { alpha, ..self }
    }

    /// Sets β, which is 0 by default.
    pub fn beta(self, beta: S) -> Self {
        Self { beta, ..self }
    }

    /// Queues the product.
    pub fn run<A, B, C>(&self, a: View<'_, A>, b: View<'_, B>, c: ViewMut<'_, C>) -> Result<()>
    where
        A: Multiply<B, Sum = S>,
        B: Element,
        C: Stores<A>,
    {
        let Some(product) = self.describe(a, b, c.view())? else { return Ok(()) };
        // SAFETY: the strides are those of live views with these sizes, and C is borrowed exclusively.
        unsafe { product.launch(c.device()) }
    }

    /// Says how [`run`](Self::run) would compute the product: with which kernel, and whether it would
    /// split k or repack an operand. The text is for people, and may change in any release.
    pub fn explain<A, B, C>(&self, a: View<'_, A>, b: View<'_, B>, c: View<'_, C>) -> Result<String>
    where
        A: Multiply<B, Sum = S>,
        B: Element,
        C: Stores<A>,
    {
        match self.describe(a, b, c)? {
            Some(product) => Ok(product.plan(c.device())?.to_string()),
            None => Ok("nothing to compute".into()),
        }
    }

    /// Checks the operands. `None` if C stays as it is.
    fn describe<A: Element, B: Element, C: Element>(
        &self,
        mut a: View<'_, A>,
        mut b: View<'_, B>,
        mut c: View<'_, C>,
    ) -> Result<Option<Product>> {
        c.device().check_same(OPERATION, [a.device(), b.device()])?;
        let (shape, core_rank) = product_shape(a.shape(), b.shape())?;
        let fits = common_shape(&shape, c.shape()).is_some_and(|common| *common == *c.shape())
            && c.shape().ends_with(&shape[shape.len() - core_rank..]);
        require!(
            fits,
            OPERATION,
            "the product of {:?} and {:?} has shape {shape:?}, but C has shape {:?}",
            a.shape(),
            b.shape(),
            c.shape()
        );
        let has_no_terms = self.alpha == S::default() || a.is_empty();
        if c.is_empty() || (has_no_terms && self.beta == S::UNITY) {
            return Ok(None);
        }

        require!(
            c.shape().len() - core_rank + 2 <= MAX_RANK,
            OPERATION,
            "C has shape {:?}, whose batch has more than {} axes",
            c.shape(),
            MAX_RANK - 2
        );
        if let [_] = b.shape() {
            let last = c.shape().len();
            (b, c) = (b.insert_axis(1)?, c.insert_axis(last)?);
        }
        if let [_] = a.shape() {
            let second_last = c.shape().len() - 1;
            (a, c) = (a.insert_axis(0)?, c.insert_axis(second_last)?);
        }
        let (batch, [m, n], c_strides) = c.layout().matrices();
        let (a_batch, [_, k], a_strides) = a.layout().matrices();
        let (b_batch, _, b_strides) = b.t().layout().matrices();
        let (k, alpha) = if has_no_terms { (0, S::default()) } else { (k, self.alpha) };
        let (a_batch, b_batch) = (
            a_batch.broadcast(OPERATION, batch.shape())?,
            b_batch.broadcast(OPERATION, batch.shape())?,
        );
        // The stride of a single row is never used, so it must not keep the row from moving by vectors.
        let matrices = |address, rows: usize, strides: Strides| Matrices {
            items: Items { address, ..Items::default() },
            strides: if rows == 1 {
                Strides { row: VECTOR_BYTES as i64, ..strides }
            } else {
                strides
            },
        };
        Ok(Some(Product {
            dtypes: [A::DTYPE, B::DTYPE, C::DTYPE],
            a: matrices(a.address(), m, a_strides),
            b_transposed: matrices(b.address(), n, b_strides),
            c: matrices(c.address(), m, c_strides),
            sizes: [m, n, k].map(|size| size as u64),
            items: 1,
            batch: merge_axes([&a_batch, &b_batch, &batch]),
            alpha: Sealed::raw(alpha),
            beta: Sealed::raw(self.beta),
            may_use_scratch: true,
        }))
    }
}

impl<T: Element, S: Storage> Strided<T, S> {
    /// The matrix product, in a new array: the short form of [`Gemm`].
    pub fn matmul<'a, B: Element>(&self, other: impl Into<View<'a, B>>) -> Result<Array<T::Output>>
    where
        T: Multiply<B>,
    {
        let other = other.into();
        let (shape, _) = product_shape(self.shape(), other.shape())?;
        Array::written_by(self.device(), OPERATION, &shape, |c| {
            Gemm::new().run(self.view(), other, c)
        })
    }
}

/// The shape of the product, and how many of its axes are not batch axes.
pub(crate) fn product_shape(a: &[usize], b: &[usize]) -> Result<(Shape, usize)> {
    let refuse = |cause| {
        Error::invalid(OPERATION, format_args!("cannot multiply shapes {a:?} and {b:?}: {cause}"))
    };
    let (a_batch, m, a_depth) = match *a {
        [] => return Err(refuse("A has no axes")),
        [k] => (&[][..], None, k),
        [ref batch @ .., m, k] => (batch, Some(m), k),
    };
    let (b_batch, b_depth, n) = match *b {
        [] => return Err(refuse("B has no axes")),
        [k] => (&[][..], k, None),
        [ref batch @ .., k, n] => (batch, k, Some(n)),
    };
    if a_depth != b_depth {
        return Err(refuse("the columns of A and the rows of B differ in number"));
    }
    let mut shape = common_shape(a_batch, b_batch)
        .ok_or_else(|| refuse("the batches do not broadcast together"))?;
    shape.extend(m.into_iter().chain(n));
    Ok((shape, m.iter().chain(&n).count()))
}
