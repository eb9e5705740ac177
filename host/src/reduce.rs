//! Reductions over a whole array or along one axis.

use std::marker::PhantomData;

use ferrokern_kernels::operator::OperatorName;
use ferrokern_kernels::reduce::{CHUNK_BYTES, ReduceParams, SHARED_BYTES};

use crate::array::layout::{Layout, merge_axes};
use crate::device::{ARRIVAL_COUNTERS, Buffer, Card, Grid};
use crate::error::require;
use crate::storage::Storage;
use crate::{Array, Element, Number, Result, Strided, View, ViewMut};

/// A reduction whose result stays on the device.
///
/// The order of operations depends on the shape and the card alone, so a view and its copy give the
/// same bits. A NaN makes the result NaN. Integers are summed and multiplied in `i64`, and wrap.
///
/// ```
/// # let device = ferrokern::Device::simulator();
/// let x = device.upload(&[1.0, 2.0, 3.0, 4.0, 5.0, 6.0], [2, 3])?;
/// let mut sums = device.zeros([3])?;
/// ferrokern::Reduce::sum().axis(0).run(x.view(), sums.view_mut())?;
/// assert_eq!(sums.to_vec()?, [5.0, 7.0, 9.0]);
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
        const NAME: &str;
        const OPERATOR: super::OperatorName;
    }
}

/// An operation that reduces arrays of `T`.
pub trait Reduction<T>: sealed::Sealed {
    /// The type of its result.
    type Output: Element;
}

macro_rules! reductions {
    ($($(#[$doc:meta])* $type:ident, $name:ident, $operator:ident: $($input:ty => $output:ty),+;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug)]
        pub enum $type {}

        impl sealed::Sealed for $type {
            const NAME: &str = stringify!($name);
            const OPERATOR: OperatorName = OperatorName::$operator;
        }

        $(impl Reduction<$input> for $type {
            type Output = $output;
        })+

        impl Reduce<$type> {
            $(#[$doc])*
            pub fn $name() -> Self {
                Self { axis: None, operation: PhantomData }
            }
        }

        impl<T: Number, S: Storage> Strided<T, S> where $type: Reduction<T> {
            $(#[$doc])*
            ///
            /// This is the short form of [`Reduce`]: it takes all elements, and waits for the result.
            pub fn $name(&self) -> Result<<$type as Reduction<T>>::Output> {
                let reduce = |out: ViewMut<'_, _>| Reduce::$name().run(self.view(), out);
                Ok(Array::written_by(self.device(), stringify!($name), &[], reduce)?.to_vec()?[0])
            }
        }
    )*};
}

reductions! {
    /// The sum, which is 0 for no elements.
    Sum, sum, Add: f32 => f32, f64 => f64, i32 => i64, i64 => i64;
    /// The product, which is 1 for no elements.
    Product, product, Mul: f32 => f32, f64 => f64, i32 => i64, i64 => i64;
    /// The least element. It is an error if there is none.
    Min, min, Min: f32 => f32, f64 => f64, i32 => i32, i64 => i64;
    /// The greatest element. It is an error if there is none.
    Max, max, Max: f32 => f32, f64 => f64, i32 => i32, i64 => i64;
}

impl<Op> Reduce<Op> {
    /// Reduces along this axis alone, instead of over all elements.
    pub fn axis(self, axis: usize) -> Self {
        Self { axis: Some(axis), ..self }
    }

    /// Reduces `x` into `out`, which has the shape of `x` without the reduced axes.
    pub fn run<T: Number>(&self, x: View<'_, T>, out: ViewMut<'_, Op::Output>) -> Result<()>
    where
        Op: Reduction<T>,
    {
        let device = out.device();
        device.check_same(Op::NAME, [x.device()])?;
        let (lines, (len, stride)) = match (self.axis, x.layout().flat_stride()) {
            (Some(axis), _) => {
                let line = x.layout().axis(Op::NAME, axis)?;
                (x.layout().splice(axis, []), line)
            }
            (None, Some(stride)) => (Layout::from_axes([]), (x.len(), stride)),
            (None, None) => return self.run(x.to_array()?.reshape([x.len()])?.view(), out),
        };
        require!(
            out.shape() == lines.shape(),
            Op::NAME,
            "shape {:?} reduces to {:?}, but the output has shape {:?}",
            x.shape(),
            lines.shape(),
            out.shape()
        );
        let has_identity = matches!(Op::OPERATOR, OperatorName::Add | OperatorName::Mul);
        require!(
            len > 0 || has_identity,
            Op::NAME,
            "there are no elements to choose from in shape {:?}",
            x.shape()
        );

        let variant = device.card().variant(Op::NAME, T::DTYPE, (Op::OPERATOR, T::DTYPE))?;
        let blocks_per_line = blocks_per_line(device.card(), lines.len(), len * size_of::<T>());
        let blocks = lines.len() * blocks_per_line;
        let is_shared = blocks_per_line > 1;
        let partials =
            Buffer::new(device, if is_shared { blocks * size_of::<Op::Output>() } else { 0 })?;
        let params = ReduceParams {
            input: x.address(),
            output: out.address(),
            lines: merge_axes([&lines, out.layout()]),
            len: len as u64,
            stride: stride as i64,
            blocks_per_line: blocks_per_line as u64,
            partials: partials.address(),
            arrivals: if is_shared { device.arrival_counters()? } else { 0 },
        };
        // SAFETY: the strides are those of live views, and lines are shared only while there are no
        // more of them than counters.
        unsafe { device.launch(variant, Grid::full(variant, blocks as u64, SHARED_BYTES), &params) }
    }
}

/// Enough blocks to fill the card once, but none for less than a few chunks.
fn blocks_per_line(card: &Card, lines: usize, line_bytes: usize) -> usize {
    const BLOCKS_PER_SM: usize = 4;
    const LEAST_CHUNKS: usize = 4;
    let blocks = (card.multiprocessors as usize * BLOCKS_PER_SM).min(ARRIVAL_COUNTERS);
    (blocks / lines.max(1)).min(line_bytes.div_ceil(LEAST_CHUNKS * CHUNK_BYTES)).max(1)
}
