//! Batched Kronecker products.
//!
//! [`problem`] checks the operands, [`grouping`] sorts items by output, [`schedule`] divides the
//! factors into stages, [`tiling`] lays a stage out on the chip, and [`plan`] launches the stages.

mod cost;
mod grouping;
mod plan;
mod problem;
mod schedule;
mod stage;
mod tiling;

pub use plan::KronmultPlan;
pub(crate) use plan::UntypedPlan;
pub(crate) use problem::{Indices, result_shape};

use crate::storage::Storage;
use crate::{Array, Float, Result, Strided, View, ViewMut};

const OPERATION: &str = "kronmult";

/// y\[out(k)\] = β·y + α·Σₖ (A₁ ⊗ … ⊗ A_d)·x\[in(k)\], for a batch of items k.
///
/// The last factor acts on the fastest index, as in `numpy.kron`. Factors may be rectangular, of
/// any size and any number. The shape of each operand says how items reach it:
///
/// | operand | common to all items | one for each item | with an index: a table |
/// |---|---|---|---|
/// | a factor | `[m, n]` | `[batch, m, n]` | `[rows, m, n]` |
/// | x | `[N]` | `[batch, N]` | `[rows, N]` |
/// | y | `[M]`, the sum of all | `[batch, M]` | `[rows, M]` |
///
/// β is applied once to every output, also to one that no item reaches; with β = 0, y is not read.
/// Sums have a fixed order.
///
/// ```
/// # let device = ferrokern::Device::simulator();
/// let swap = device.upload(&[0.0, 1.0, 1.0, 0.0], [2, 2])?;
/// let add = device.upload(&[1.0, 1.0], [1, 2])?;
/// let x = device.upload(&[1.0, 2.0, 3.0, 4.0, 10.0, 20.0, 30.0, 40.0], [2, 4])?;
/// let mut y = device.zeros([2, 2])?;
/// ferrokern::Kronmult::new()
///     .input_index(&[0, 1, 1])
///     .output_index(&[1, 1, 0])
///     .run(&[swap.view(), add.view()], x.view(), y.view_mut())?;
/// assert_eq!(y.to_vec()?, [70.0, 30.0, 77.0, 33.0]);
/// # Ok::<(), ferrokern::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Kronmult<'a, T> {
    alpha: T,
    beta: T,
    indices: Indices<'a>,
}

impl<T: Float> Default for Kronmult<'_, T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<'a, T: Float> Kronmult<'a, T> {
    /// α = 1, β = 0 and no indices.
    pub fn new() -> Self {
        Self { alpha: T::UNITY, beta: T::default(), indices: Indices::default() }
    }

    /// Sets α.
    pub fn alpha(self, alpha: T) -> Self {
        Self { alpha, ..self }
    }

    /// Sets β.
    pub fn beta(self, beta: T) -> Self {
        Self { beta, ..self }
    }

    /// Makes factor number `factor` (from 0) a table, of which item k uses row `index[k]`.
    pub fn factor_index(mut self, factor: usize, index: &'a [usize]) -> Self {
        self.indices.factors.insert(factor, index);
        self
    }

    /// Makes x a table, of which item k reads row `index[k]`.
    pub fn input_index(mut self, index: &'a [usize]) -> Self {
        self.indices.input = Some(index);
        self
    }

    /// Makes y a table, of which item k adds into row `index[k]`.
    pub fn output_index(mut self, index: &'a [usize]) -> Self {
        self.indices.output = Some(index);
        self
    }

    /// Plans the product and queues it once.
    pub fn run(&self, factors: &[View<'_, T>], x: View<'_, T>, y: ViewMut<'_, T>) -> Result<()> {
        self.plan(factors, x, y.view())?.run(factors, x, y)
    }

    /// Checks the indices, groups the items and sets scratch memory aside, for any number of runs on
    /// operands of these shapes. It reads no element of the operands.
    pub fn plan(
        &self,
        factors: &[View<'_, T>],
        x: View<'_, T>,
        y: View<'_, T>,
    ) -> Result<KronmultPlan<T>> {
        let device = y.device();
        device.check_same(OPERATION, factors.iter().chain([&x]).map(View::device))?;
        let shapes: Vec<_> = factors.iter().map(View::shape).collect();
        let plan =
            UntypedPlan::new(device, T::DTYPE, &shapes, [x.shape(), y.shape()], &self.indices)?;
        Ok(KronmultPlan { plan, alpha: self.alpha, beta: self.beta })
    }
}

impl<T: Float, S: Storage> Strided<T, S> {
    /// (A₁ ⊗ … ⊗ A_d)·self for each item, in a new array: the short form of [`Kronmult`].
    pub fn kronmult(&self, factors: &[View<'_, T>]) -> Result<Array<T>> {
        let shapes: Vec<_> = factors.iter().map(View::shape).collect();
        let shape = result_shape(&shapes, self.shape())?;
        Array::written_by(self.device(), OPERATION, &shape, |y| {
            Kronmult::new().run(factors, self.view(), y)
        })
    }
}
