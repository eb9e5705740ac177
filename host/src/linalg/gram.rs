//! The product of a matrix with its own transpose.

use std::ops::Range;

use ferrokern_kernels::index::{LowerTiles, WideDivisor};
use ferrokern_kernels::linalg::symmetrize::SymmetrizeParams;
use ferrokern_kernels::scalar::{Dtype, Raw, Scalar};

use super::launch::mixed_batches;
use super::shapes::{check_output, joined, rectangular};
use crate::array::Untyped;
use crate::device::Grid;
use crate::gemm::{describe, product_types};
use crate::storage::Storage;
use crate::{AnyFloat, Array, Result, Strided, View, ViewMut};

const OPERATION: &str = "gram";

/// C = α·A·Aᵀ + β·C for each matrix of a batch, as BLAS's `syrk`. For Aᵀ·A, pass `a.t()`.
///
/// It computes the lower triangle, in little more than half of a large [`Gemm`](crate::Gemm)'s time, and writes both. So C is
/// exactly symmetric. Only the lower triangle of the old C has any bearing, and with β = 0 none of it. `f16` and `bf16` sum in `f32`.
///
/// ```
/// # let device = ferrokern::Device::simulator();
/// let a = device.upload::<f32>(&[1.0, 2.0, 3.0, 4.0], [2, 2])?;
/// assert_eq!(a.gram()?.to_vec()?, [5.0, 11.0, 11.0, 25.0]);
/// # Ok::<(), ferrokern::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Gram {
    alpha: f64,
    beta: f64,
}

impl Default for Gram {
    fn default() -> Self {
        Self::new()
    }
}

impl Gram {
    /// C = A·Aᵀ.
    pub fn new() -> Self {
        Self { alpha: 1.0, beta: 0.0 }
    }

    /// Sets α, which is 1 by default. It is rounded to the type of the sums.
    pub fn alpha(self, alpha: f64) -> Self {
        Self { alpha, ..self }
    }

    /// The same for β, which is 0 by default.
    pub fn beta(self, beta: f64) -> Self {
        Self { beta, ..self }
    }

    /// Queues the product into `c`, which has A's batch.
    pub fn run<T: AnyFloat>(&self, a: View<'_, T>, c: ViewMut<'_, T>) -> Result<()> {
        self.run_symmetric([a, a], None, c)
    }

    /// The same for an A·Bᵀ that is known to be symmetric. It may add δ·D + γ·I, for a symmetric D of C's shape, and δ and γ.
    pub(super) fn run_symmetric<T: AnyFloat>(
        &self,
        [a, b]: [View<'_, T>; 2],
        addend: Option<(View<'_, T>, [f64; 2])>,
        c: ViewMut<'_, T>,
    ) -> Result<()> {
        let (batch, [m, _]) = rectangular(OPERATION, a.shape())?;
        check_output(OPERATION, "the product", a, &c, &joined(batch, [m, m]))?;
        let scales = [self.alpha, self.beta].map(|scale| as_sum(T::DTYPE, scale));
        let product =
            describe(sum_of(T::DTYPE), scales, [a.untyped(), b.t().untyped(), c.untyped()])?;
        let addend = addend.as_ref().map(|(d, scales)| (d.untyped(), *scales));
        // SAFETY: all are live views of these shapes, and C is borrowed exclusively.
        c.device().compiling_together(|| unsafe {
            let pending = product.map_or(Ok(None), |product| product.launch_lower(c.device()))?;
            symmetrize(c.untyped(), addend, pending)
        })
    }
}

/// Copies the lower triangle of each square matrix to its upper one.
pub fn mirror<T: AnyFloat>(matrices: ViewMut<'_, T>) -> Result<()> {
    // SAFETY: they are borrowed exclusively.
    unsafe { symmetrize(matrices.untyped(), None, None) }
}

/// # Safety
/// C must be square matrices that are free to be written, and D must have their shape. If some rows and columns are
/// `pending`, all others must have been written before the last launch began.
unsafe fn symmetrize(
    c: Untyped,
    addend: Option<(Untyped, [f64; 2])>,
    pending: Option<[Range<u64>; 2]>,
) -> Result<()> {
    if c.is_empty() {
        return Ok(());
    }
    let (d, scales) = addend.unwrap_or((c, [0.0; 2]));
    let (matrices, variant) =
        (mixed_batches([c, d]), c.device.card().variant(OPERATION, c.dtype, c.dtype)?);
    let triangle =
        LowerTiles { order: matrices.rows.div_ceil(SymmetrizeParams::SIDE.into()) as u32 };
    let (folded @ [down, across], scales) =
        (triangle.folded(), scales.map(|scale| as_sum(c.dtype, scale)));
    let params = SymmetrizeParams {
        matrices,
        triangle,
        folded: folded.map(WideDivisor::new),
        adds: addend.is_some(),
        scales,
        pending: pending
            .unwrap_or([0..matrices.rows, 0..matrices.rows])
            .map(|along| [along.start as u32, along.end as u32]),
    };
    let grid =
        Grid::full(variant, matrices.len * down * across, SymmetrizeParams::shared_bytes(c.dtype));
    // SAFETY: the caller's contract.
    unsafe { c.device.launch(variant, grid, &params) }
}

fn sum_of(dtype: Dtype) -> Dtype {
    product_types(dtype, dtype).map_or(dtype, |[sum, _]| sum)
}

fn as_sum(dtype: Dtype, value: f64) -> Raw {
    if sum_of(dtype) == Dtype::F64 { value.to_raw() } else { (value as f32).to_raw() }
}

impl<T: AnyFloat, S: Storage> Strided<T, S> {
    /// The product of each matrix with its transpose, in a new array: the short form of [`Gram`].
    pub fn gram(&self) -> Result<Array<T>> {
        let (batch, [m, _]) = rectangular(OPERATION, self.shape())?;
        Array::written_by(self.device(), OPERATION, &joined(batch, [m, m]), |c| {
            Gram::new().run(self.view(), c)
        })
    }
}
