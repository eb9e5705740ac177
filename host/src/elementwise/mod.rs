//! Elementwise operations, with broadcasting.

mod copy;

use std::cmp::Reverse;

use ferrokern_kernels::elementwise::{self as kernel, CHUNK_BYTES, MapParams};
use ferrokern_kernels::operator::OperatorName;
use ferrokern_kernels::scalar::{Dtype, VECTOR_BYTES};

pub(crate) use copy::copy;

use crate::array::layout::{Layout, Shape, common_shape, merge_axes};
use crate::device::Grid;
use crate::storage::Storage;
use crate::{Array, Device, Element, Error, Number, Result, Strided, View, ViewMut};

/// An operation on two arrays, or on an array and a scalar.
///
/// Floats give the IEEE result, bit for bit. Integers wrap.
///
/// ```
/// # let device = ferrokern::Device::simulator();
/// use ferrokern::Binary;
///
/// let row = device.upload(&[1.0, 2.0], [2])?;
/// let mut out = device.zeros([2, 2])?;
/// Binary::Sub.run(10.0, &row, out.view_mut())?;
/// Binary::Mul.run_in_place(out.view_mut(), 2.0)?;
/// assert_eq!(out.to_vec()?, [18.0, 16.0, 18.0, 16.0]);
/// # Ok::<(), ferrokern::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Binary {
    /// a + b.
    Add,
    /// a − b.
    Sub,
    /// a × b.
    Mul,
    /// a ÷ b, for floats.
    Div,
    /// The lesser, or NaN if either is NaN.
    Min,
    /// The greater, or NaN if either is NaN.
    Max,
}

/// One side of a [`Binary`] operation. Views, references to arrays and scalars convert to it.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Operand<'a, T: Element> {
    /// An array, which is broadcast to the output's shape.
    Array(View<'a, T>),
    /// The same value everywhere.
    Scalar(T),
}

impl<T: Element> From<T> for Operand<'_, T> {
    fn from(value: T) -> Self {
        Self::Scalar(value)
    }
}

impl<'a, T: Element> From<View<'a, T>> for Operand<'a, T> {
    fn from(view: View<'a, T>) -> Self {
        Self::Array(view)
    }
}

impl<'a, T: Element, S: Storage> From<&'a Strided<T, S>> for Operand<'a, T> {
    fn from(array: &'a Strided<T, S>) -> Self {
        Self::Array(array.view())
    }
}

impl<T: Element> Operand<'_, T> {
    fn shape(&self) -> &[usize] {
        match self {
            Self::Array(view) => view.shape(),
            Self::Scalar(_) => &[],
        }
    }
}

impl Binary {
    /// out = a ∘ b.
    pub fn run<'a, T: Number>(
        self,
        a: impl Into<Operand<'a, T>>,
        b: impl Into<Operand<'a, T>>,
        out: ViewMut<'_, T>,
    ) -> Result<()> {
        let (operation, operator) = self.names();
        map(operation, (operator, T::DTYPE), [a.into(), b.into()], &out)
    }

    /// a = a ∘ b.
    pub fn run_in_place<'a, T: Number>(
        self,
        a: ViewMut<'_, T>,
        b: impl Into<Operand<'a, T>>,
    ) -> Result<()> {
        let (operation, operator) = self.names();
        map(operation, (operator, T::DTYPE), [a.view().into(), b.into()], &a)
    }

    fn allocating<'a, T: Number>(self, a: View<'a, T>, b: Operand<'a, T>) -> Result<Array<T>> {
        let operation = self.names().0;
        let shape = common_shape(a.shape(), b.shape()).ok_or_else(|| {
            Error::invalid(
                operation,
                format_args!(
                    "shapes {:?} and {:?} do not broadcast together",
                    a.shape(),
                    b.shape()
                ),
            )
        })?;
        Array::written_by(a.device(), operation, &shape, |out| self.run(a, b, out))
    }

    fn names(self) -> (&'static str, OperatorName) {
        match self {
            Self::Add => ("add", OperatorName::Add),
            Self::Sub => ("sub", OperatorName::Sub),
            Self::Mul => ("mul", OperatorName::Mul),
            Self::Div => ("div", OperatorName::Div),
            Self::Min => ("minimum", OperatorName::Min),
            Self::Max => ("maximum", OperatorName::Max),
        }
    }
}

/// The short forms of [`Binary`]. Each broadcasts both sides and allocates its result.
impl<T: Number, S: Storage> Strided<T, S> {
    /// self + other.
    pub fn add<'a>(&self, other: impl Into<Operand<'a, T>>) -> Result<Array<T>> {
        Binary::Add.allocating(self.view(), other.into())
    }

    /// self − other.
    pub fn sub<'a>(&self, other: impl Into<Operand<'a, T>>) -> Result<Array<T>> {
        Binary::Sub.allocating(self.view(), other.into())
    }

    /// self × other, element by element.
    pub fn mul<'a>(&self, other: impl Into<Operand<'a, T>>) -> Result<Array<T>> {
        Binary::Mul.allocating(self.view(), other.into())
    }

    /// self ÷ other, for floats.
    pub fn div<'a>(&self, other: impl Into<Operand<'a, T>>) -> Result<Array<T>> {
        Binary::Div.allocating(self.view(), other.into())
    }

    /// The lesser of each pair, or NaN if either is NaN.
    pub fn minimum<'a>(&self, other: impl Into<Operand<'a, T>>) -> Result<Array<T>> {
        Binary::Min.allocating(self.view(), other.into())
    }

    /// The greater of each pair, or NaN if either is NaN.
    pub fn maximum<'a>(&self, other: impl Into<Operand<'a, T>>) -> Result<Array<T>> {
        Binary::Max.allocating(self.view(), other.into())
    }
}

fn map<T: Element>(
    operation: &str,
    spec: (OperatorName, Dtype),
    inputs: [Operand<'_, T>; 2],
    out: &ViewMut<'_, T>,
) -> Result<()> {
    let device = out.device();

    let describe = |input| match input {
        // A scalar borrows the output's strides, so that it never keeps axes from merging.
        Operand::Scalar(value) => {
            Ok((kernel::Operand { address: 0, value: T::raw(value) }, *out.layout()))
        }
        Operand::Array(view) => {
            device.check_same(operation, [view.device()])?;
            Ok((
                kernel::Operand { address: view.address(), value: 0 },
                view.layout().broadcast(operation, out.shape())?,
            ))
        }
    };
    let [a, b]: [Result<_>; 2] = inputs.map(describe);
    let params = plan(out.address(), out.layout(), a?, b?);

    // SAFETY: the strides are those of live views of one shape, and `out` is borrowed exclusively.
    unsafe { launch_map(device, operation, spec, &params) }
}

/// # Safety
/// As for [`Device::launch`].
unsafe fn launch_map(
    device: &Device,
    operation: &str,
    spec: (OperatorName, Dtype),
    params: &MapParams,
) -> Result<()> {
    let variant = device.card().variant(operation, spec.1, spec)?;
    let blocks = (params.len * spec.1.size() as u64).div_ceil(CHUNK_BYTES as u64);
    // SAFETY: the caller's contract.
    unsafe { device.launch(variant, Grid::full(variant, blocks, 0), params) }
}

/// Walks the elements in the order in which the output lies in memory.
fn plan(
    output: u64,
    layout: &Layout,
    a: (kernel::Operand, Layout),
    b: (kernel::Operand, Layout),
) -> MapParams {
    let mut order: Shape = (0..layout.shape().len()).collect();
    order.sort_unstable_by_key(|&axis| Reverse(layout.strides()[axis].abs()));
    let ordered = [layout, &a.1, &b.1].map(|layout| {
        Layout::from_axes(order.iter().map(|&axis| (layout.shape()[axis], layout.strides()[axis])))
    });
    let axes = merge_axes(ordered.each_ref());
    let is_aligned = (output | a.0.address | b.0.address).is_multiple_of(VECTOR_BYTES as u64);
    let dense = is_aligned && axes.rank == 1 && axes.strides[0] == [1; 3];
    MapParams { output, inputs: [a.0, b.0], len: layout.len() as u64, axes, dense }
}
