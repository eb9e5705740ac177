//! Batched Kronecker products.
//!
//! [`problem`] checks the operands, [`grouping`] sorts items by output, and [`schedule`] chooses stages, for runs of
//! factors from [`partition`]. A stage is mostly a pass, by multiply-adds ([`fma`]), on the tensor cores ([`mma`]),
//! over [`short`] vectors, over [`planes`], with [`assembled`] factors or by a [`cluster`]. Items with one output may end as [`summing`] has them. [`work`] takes the
//! items through the stages.

mod assembled;
pub mod calibration;
mod cluster;
mod contraction;
mod fma;
mod grouping;
mod indices;
mod mma;
mod model;
mod partition;
mod plan;
mod planes;
mod problem;
mod schedule;
mod short;
mod stage;
mod sum;
mod summing;
mod tables;
mod work;

pub(crate) use indices::{Index, Indices};
pub use plan::KronmultPlan;
pub(crate) use plan::UntypedPlan;
pub(crate) use problem::Problem;
pub use problem::{FactorKind, Structure};

use crate::storage::Storage;
use crate::{Array, Field, Result, Strided, View, ViewMut};

const OPERATION: &str = "kronmult";

/// For each output r of a batch, y\[r\] = β·y\[r\] + α·Σ (A₁ ⊗ … ⊗ A_d)·x, summed over the items that
/// go to it. Each item has its factors and its x.
///
/// Vectors are rows: they lie along the last axis. The last factor acts on the fastest index, as in
/// `numpy.kron`. Factors may be rectangular, of any size and any number. The shape of each operand says
/// how items reach it:
///
/// | operand | common to all items | one for each item | with an index: a table |
/// |---|---|---|---|
/// | a factor | `[m, n]` | `[batch.., m, n]` | `[rows, m, n]` |
/// | x | `[N]` | `[batch.., N]` | `[rows, N]` |
/// | y | `[M]`, the sum of all | `[batch.., M]` | `[rows, M]` |
///
/// The batches of x and of the factors are broadcast together. With an index, the batch has one axis.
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
    structure: Structure,
    indices: Indices<'a>,
}

impl<T: Field> Default for Kronmult<'_, T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<'a, T: Field> Kronmult<'a, T> {
    /// α = 1, β = 0 and no indices.
    pub fn new() -> Self {
        Self {
            alpha: T::UNITY,
            beta: T::default(),
            structure: Structure::default(),
            indices: Indices::default(),
        }
    }

    /// Sets α.
    pub fn alpha(self, alpha: T) -> Self {
        Self { alpha, ..self }
    }

    /// Sets β.
    pub fn beta(self, beta: T) -> Self {
        Self { beta, ..self }
    }

    /// Makes factor number `factor` the identity of this `order`, which takes no operand and no arithmetic.
    /// Factors are numbered from 0, identities included.
    ///
    /// ```
    /// # let device = ferrokern::Device::simulator();
    /// let not = device.upload(&[0.0, 1.0, 1.0, 0.0], [2, 2])?;
    /// let x = device.upload(&[0.0, 1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0], [8])?;
    /// let mut y = device.zeros([8])?;
    /// let on_the_middle_bit = ferrokern::Kronmult::new().identity(0, 2).identity(2, 2);
    /// on_the_middle_bit.run(&[not.view()], x.view(), y.view_mut())?;
    /// assert_eq!(y.to_vec()?, [2.0, 3.0, 0.0, 1.0, 6.0, 7.0, 4.0, 5.0]);
    /// # Ok::<(), ferrokern::Error>(())
    /// ```
    pub fn identity(mut self, factor: usize, order: usize) -> Self {
        self.structure.kinds.insert(factor, FactorKind::Identity(order));
        self
    }

    /// Makes factor number `factor` diagonal. Its operand is then the diagonal: `[n]` in place of `[n, n]`.
    pub fn diagonal(mut self, factor: usize) -> Self {
        self.structure.kinds.insert(factor, FactorKind::Diagonal);
        self
    }

    /// Applies the Kronecker sum A₁ ⊕ … ⊕ A_d in place of the product. That is the sum over i of
    /// I ⊗ … ⊗ Aᵢ ⊗ … ⊗ I, so the factors must be square.
    pub fn kronecker_sum(mut self) -> Self {
        self.structure.is_sum = true;
        self
    }

    /// Makes factor number `factor` (from 0) a table, of which item k uses row `index[k]`.
    pub fn factor_index(mut self, factor: usize, index: &'a [usize]) -> Self {
        self.indices.factors.insert(factor, Index::OnHost(index));
        self
    }

    /// Makes x a table, of which item k reads row `index[k]`.
    pub fn input_index(mut self, index: &'a [usize]) -> Self {
        self.indices.input = Some(Index::OnHost(index));
        self
    }

    /// Makes y a table, of which item k adds into row `index[k]`.
    pub fn output_index(mut self, index: &'a [usize]) -> Self {
        self.indices.output = Some(Index::OnHost(index));
        self
    }

    /// [`factor_index`](Self::factor_index), for an index that lies on the operands' device.
    pub fn factor_index_on_device(mut self, factor: usize, index: View<'a, i64>) -> Self {
        self.indices.factors.insert(factor, Index::OnDevice(index));
        self
    }

    /// [`input_index`](Self::input_index), for an index that lies on the operands' device.
    pub fn input_index_on_device(mut self, index: View<'a, i64>) -> Self {
        self.indices.input = Some(Index::OnDevice(index));
        self
    }

    /// [`output_index`](Self::output_index), for an index that lies on the operands' device.
    pub fn output_index_on_device(mut self, index: View<'a, i64>) -> Self {
        self.indices.output = Some(Index::OnDevice(index));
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
        let factors = (&shapes[..], &self.structure);
        let (vectors, reads_y) = ([x.shape(), y.shape()], self.beta != T::default());
        let plan = UntypedPlan::new(device, T::DTYPE, factors, vectors, &self.indices, reads_y)?;
        Ok(KronmultPlan { plan, alpha: self.alpha, beta: self.beta })
    }
}

impl<T: Field, S: Storage> Strided<T, S> {
    /// (A₁ ⊗ … ⊗ A_d)·self for each item, in a new array: the short form of [`Kronmult`].
    pub fn kronmult(&self, factors: &[View<'_, T>]) -> Result<Array<T>> {
        let shapes: Vec<_> = factors.iter().map(View::shape).collect();
        let dense = (&shapes[..], &Structure::default());
        let shape = Problem::new(dense, (self.shape(), None), &Indices::default())?.result_shape();
        Array::written_by(self.device(), OPERATION, &shape, |y| {
            Kronmult::new().run(factors, self.view(), y)
        })
    }
}
