//! A batch of products as addresses and strides, and its launch.

use ferrokern_kernels::block::ColumnSums;
use ferrokern_kernels::gemm::{GemmParams, JoinSplitsParams, Matrices};
use ferrokern_kernels::index::{Axes, Items, MAX_RANK, Strides};
use ferrokern_kernels::scalar::Dtype;

use super::OPERATION;
use super::plan::{Plan, plan};
use crate::device::{Buffer, Grid};
use crate::{Device, Error, Result};

/// C = α·A·B + β·C for each matrix of each item. See [`GemmParams`] for the fields.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Product {
    pub dtypes: [Dtype; 3],
    pub a: Matrices,
    pub b_transposed: Matrices,
    pub c: Matrices,
    /// m, n and k.
    pub sizes: [u64; 3],
    pub items: u64,
    pub batch: Axes<3>,
    pub alpha: u64,
    pub beta: u64,
    /// Whether k may be split, which takes scratch memory and needs a single item with no table.
    pub may_split: bool,
}

impl Product {
    pub(super) fn matrices_per_item(&self) -> u64 {
        self.batch.extents[..self.batch.rank as usize].iter().product()
    }

    /// # Safety
    /// Every matrix must lie in live memory, and those of C apart from all others. Operands of
    /// bytes must have aligned rows along k.
    pub unsafe fn launch(mut self, device: &Device) -> Result<()> {
        // Kernels write rows of C as vectors, so a column-major C is computed as Cᵀ = Bᵀ·Aᵀ.
        if self.c.strides.row == 1 && self.c.strides.column != 1 {
            self.transpose();
        }
        let [a, b, c] = self.dtypes;
        let unsupported = || Error::unsupported(OPERATION, format_args!("{a} × {b} into {c}"));
        let plan = plan(device.card(), &self).ok_or_else(unsupported)?;
        if plan.splits == 1 {
            // SAFETY: the caller's contract, and the plan suits the strides.
            return unsafe { device.launch(plan.variant, plan.grid, &self.params(&plan)) };
        }

        let [m, n, _] = self.sizes;
        let len = self.matrices_per_item() * m * n;
        let partials = Buffer::new(device, (plan.splits * len) as usize * c.size())?;
        let join = device.card().variant(OPERATION, c, c)?;
        let join_params = JoinSplitsParams {
            partials: partials.address(),
            splits: plan.splits,
            sums: ColumnSums::new(plan.splits, len),
            c: self.c.items.address,
            c_axes: self.c_axes(),
            alpha: self.alpha,
            beta: self.beta,
        };
        let join_grid = Grid::full(join, join_params.sums.strips(), ColumnSums::shared_bytes(c));
        let params = GemmParams {
            split_stride: len as i64,
            ..self.into_partials(partials.address()).params(&plan)
        };
        // SAFETY: the caller's contract, and the partial products fill their buffer exactly.
        unsafe {
            device.launch(plan.variant, plan.grid, &params)?;
            device.launch(join, join_grid, &join_params)
        }
    }

    fn transpose(&mut self) {
        (self.a, self.b_transposed) = (self.b_transposed, self.a);
        self.c.strides = self.c.strides.transposed();
        self.dtypes.swap(0, 1);
        self.sizes.swap(0, 1);
        self.batch.strides.iter_mut().for_each(|strides| strides.swap(0, 1));
    }

    fn params(&self, plan: &Plan) -> GemmParams {
        let (Self { a, b_transposed, c, batch, alpha, beta, .. }, [m, n, k]) = (*self, self.sizes);
        let (matrices_per_item, Plan { splits, split_depth, .. }) =
            (self.matrices_per_item(), *plan);
        GemmParams {
            a,
            b_transposed,
            c,
            m,
            n,
            k,
            matrices_per_item,
            batch,
            splits,
            split_depth,
            split_stride: 0,
            alpha,
            beta,
        }
    }

    /// The plain product A·B, written densely at `address`.
    fn into_partials(mut self, address: u64) -> Self {
        let [m, n, _] = self.sizes.map(|size| size as i64);
        self.c = Matrices {
            items: Items { address, ..Items::default() },
            strides: Strides { row: n, column: 1 },
        };
        let mut stride = m * n;
        for (strides, extent) in self.batch.strides.iter_mut().zip(self.batch.extents) {
            strides[2] = stride;
            stride *= extent as i64;
        }
        Self { alpha: self.dtypes[2].raw_one(), beta: 0, ..self }
    }

    /// All elements of C, in the order of the partial products.
    fn c_axes(&self) -> Axes<1> {
        let mut axes = Axes { rank: self.batch.rank + 2, extents: [1; _], strides: [[0]; _] };
        axes.extents[..2].copy_from_slice(&[self.sizes[1], self.sizes[0]]);
        axes.strides[..2].copy_from_slice(&[[self.c.strides.column], [self.c.strides.row]]);
        for axis in 2..MAX_RANK {
            (axes.extents[axis], axes.strides[axis]) =
                (self.batch.extents[axis - 2], [self.batch.strides[axis - 2][2]]);
        }
        axes
    }
}
