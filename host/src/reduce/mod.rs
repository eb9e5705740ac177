//! Reductions over a whole array or along one axis.

mod boxes;
mod launch;
mod plan;

use std::marker::PhantomData;

use ferrokern_kernels::operations::ReduceOp;
pub(crate) use launch::{describe, inner_product, launch_direct, name, reduce, result_type, split};

use crate::array::layout::broadcast_together;
use crate::storage::Storage;
use crate::{Arithmetic, Array, Element, Number, Result, Strided, View, ViewMut};

/// A reduction whose result stays on the device.
///
/// Elements meet pairwise in row-major order, whatever the layout and the card, so a view and its
/// copy give the same bits. NaN, infinities, ties and empty input follow NumPy.
///
/// ```
/// # let device = ferrokern::Device::simulator();
/// use ferrokern::Reduce;
///
/// let x = device.upload::<f64>(&[1.0, 2.0, 3.0, 6.0, 5.0, 4.0], [2, 3])?;
/// let mut sums = device.zeros([3])?;
/// Reduce::sum().axis(0).run(x.view(), sums.view_mut())?;
/// assert_eq!(sums.to_vec()?, [7.0, 7.0, 7.0]);
/// assert_eq!(Reduce::argmax().axis(1).compute(x.view())?.to_vec()?, [2, 0]);
/// # Ok::<(), ferrokern::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Reduce<Op> {
    axis: Option<usize>,
    operation: PhantomData<Op>,
}

mod sealed {
    pub trait Sealed {
        #[doc(hidden)]
        const OP: super::ReduceOp;
    }
}

/// An operation that reduces arrays of `T`.
pub trait Reduction<T: Arithmetic>: sealed::Sealed {
    /// The type of its result.
    type Output: Element;
}

macro_rules! reductions {
    ($($(#[$doc:meta])* $type:ident, $name:ident: $bound:ident -> $output:ty;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug)]
        pub enum $type {}

        impl sealed::Sealed for $type {
            const OP: ReduceOp = ReduceOp::$type;
        }

        impl<T: $bound> Reduction<T> for $type {
            type Output = $output;
        }

        impl Reduce<$type> {
            $(#[$doc])*
            pub fn $name() -> Self {
                Self { axis: None, operation: PhantomData }
            }
        }

        impl<T: $bound, S: Storage> Strided<T, S> {
            $(#[$doc])*
            ///
            /// This is the short form of [`Reduce`]: it takes all elements, and waits for the result.
            pub fn $name(&self) -> Result<$output> {
                self.device().scalar(|out| Reduce::$name().run(self.view(), out))
            }
        }
    )*};
}

reductions! {
    /// The sum, which is 0 for no elements.
    Sum, sum: Arithmetic -> T::Total;
    /// The product, which is 1 for no elements.
    Product, product: Arithmetic -> T::Total;
    /// The least element, or NaN if there is one. It is an error if there are no elements.
    Min, min: Number -> T;
    /// The greatest element, or NaN if there is one. It is an error if there are no elements.
    Max, max: Number -> T;
    /// The row-major index of the first NaN, or else of the first least element.
    ArgMin, argmin: Number -> i64;
    /// The row-major index of the first NaN, or else of the first greatest element.
    ArgMax, argmax: Number -> i64;
    /// The mean, which is NaN for no elements.
    Mean, mean: Arithmetic -> T::Mean;
    /// The 2-norm. It overflows or underflows only if its result does.
    Norm, norm: Arithmetic -> T::Norm;
}

impl<Op> Reduce<Op> {
    /// Reduces along this axis alone, instead of over all elements.
    pub fn axis(self, axis: usize) -> Self {
        Self { axis: Some(axis), ..self }
    }

    /// Reduces `x` into `out`, which has the shape of `x` without the reduced axes.
    pub fn run<T: Arithmetic>(&self, x: View<'_, T>, out: ViewMut<'_, Op::Output>) -> Result<()>
    where
        Op: Reduction<T>,
    {
        // SAFETY: both are live views, and the output is borrowed exclusively.
        unsafe { reduce(Op::OP, self.axis, &[x.untyped()], out.untyped()) }
    }

    /// Reduces `x` into a new array, without waiting for it.
    pub fn compute<T: Arithmetic>(&self, x: View<'_, T>) -> Result<Array<Op::Output>>
    where
        Op: Reduction<T>,
    {
        let [lines, _] = split(name(Op::OP, 1), x.layout(), self.axis)?;
        Array::written_by(x.device(), name(Op::OP, 1), lines.shape(), |out| self.run(x, out))
    }
}

/// The sum of the products of two arrays, which are broadcast together first. Its result stays on the
/// device, and is summed as a [`Reduce`] would.
#[derive(Clone, Copy, Debug, Default)]
#[must_use]
pub struct Dot {
    axis: Option<usize>,
    conjugates: bool,
}

impl Dot {
    const NAME: &'static str = "dot";

    /// The sum over all elements.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sums along this axis of the broadcast shape alone.
    pub fn axis(self, axis: usize) -> Self {
        Self { axis: Some(axis), ..self }
    }

    /// Sets whether x is conjugated, as in NumPy's `vdot`. At first it is not.
    pub fn conjugate(self, conjugates: bool) -> Self {
        Self { conjugates, ..self }
    }

    /// Sums x·y into `out`, which has their shape without the summed axes.
    pub fn run<T: Arithmetic>(
        &self,
        x: View<'_, T>,
        y: View<'_, T>,
        out: ViewMut<'_, T::Total>,
    ) -> Result<()> {
        let op = if self.conjugates { inner_product(T::DTYPE) } else { ReduceOp::Sum };
        // SAFETY: all are live views, and the output is borrowed exclusively.
        unsafe { reduce(op, self.axis, &[x.untyped(), y.untyped()], out.untyped()) }
    }

    /// Sums x·y into a new array, without waiting for it.
    pub fn compute<T: Arithmetic>(
        &self,
        x: View<'_, T>,
        y: View<'_, T>,
    ) -> Result<Array<T::Total>> {
        let x = x.broadcast(broadcast_together(Self::NAME, x.shape(), y.shape())?)?;
        let [lines, _] = split(Self::NAME, x.layout(), self.axis)?;
        Array::written_by(x.device(), Self::NAME, lines.shape(), |out| self.run(x, y, out))
    }
}

impl<T: Arithmetic, S: Storage> Strided<T, S> {
    /// The sum of the products of all elements with those of `other`.
    ///
    /// This is the short form of [`Dot`]: it waits for the result.
    pub fn dot<'a>(&self, other: impl Into<View<'a, T>>) -> Result<T::Total> {
        self.device().scalar(|out| Dot::new().run(self.view(), other.into(), out))
    }

    /// The same, with this array conjugated.
    pub fn vdot<'a>(&self, other: impl Into<View<'a, T>>) -> Result<T::Total> {
        self.device().scalar(|out| Dot::new().conjugate(true).run(self.view(), other.into(), out))
    }
}
