//! Launches one stage on one chunk of items.

use std::ops::Range;

use ferrokern_kernels::block::ColumnSums;
use ferrokern_kernels::gemm::Matrices;
use ferrokern_kernels::index::{Axes, Items, Strides, WideDivisor};
use ferrokern_kernels::kronmult::{Batch, Diagonal, Groups, JoinParams, ScaleParams, Vectors};
use ferrokern_kernels::scalar::{Dtype, Raw};

use super::grouping::Sharing;
use super::problem::{FactorKind, FactorShape};
use super::schedule::{Method, Stage};
use super::{OPERATION, assembled, cluster, fma, mma, planes, short, sum};
use crate::device::Grid;
use crate::gemm::{Form, Product};
use crate::{Device, Result};

/// A vector for each item.
#[derive(Clone, Copy)]
pub struct Padded {
    pub vectors: Batch,
    /// See [`Stage::padding`].
    pub padding: usize,
}

/// How the last stage adds items into shared outputs.
#[derive(Clone, Copy)]
pub struct Summation {
    pub sharing: Sharing,
    pub ranges: u64,
    pub partials: u64,
    pub splits: usize,
    /// Room for the factors of a [contraction](super::contraction).
    pub stacked: u64,
}

/// y = α·(the stage's factors applied to x) + β·y, for a range of items.
pub struct Launch<'a> {
    pub device: &'a Device,
    pub dtype: Dtype,
    pub stage: &'a Stage,
    pub items: Range<usize>,
    /// The stage's factors. A diagonal one has its entries along the columns.
    pub factors: &'a [Matrices],
    pub shapes: &'a [FactorShape],
    pub x: Padded,
    pub y: Padded,
    pub alpha: Raw,
    pub beta: Raw,
    pub summation: Option<Summation>,
    /// Stages go forwards and backwards in turn, so that each starts on what the last left in L2.
    pub runs_backwards: bool,
    /// Whether there are vectors between stages that fit in L2. It should then give up what a stage has read before them.
    pub stays_in_l2: bool,
}

impl Launch<'_> {
    /// # Safety
    /// The operands and tables must be live and have the shapes that the stage was planned for, and
    /// the outputs must lie apart from all inputs.
    pub unsafe fn queue(&self) -> Result<()> {
        // SAFETY: the caller's contract.
        unsafe {
            match &self.stage.method {
                Method::Fma(tiling) => fma::queue(self, tiling),
                Method::Mma(tiling) => mma::queue(self, tiling),
                Method::Short(tiling) => short::queue(self, tiling),
                Method::Cluster(tiling) => cluster::queue(self, tiling),
                Method::Planes(tiling) => planes::queue(self, tiling),
                Method::Assembled(kernel) => assembled::queue(self, kernel),
                Method::Sum(tiling) => sum::queue(self, tiling),
                Method::Gemm => self.product().launch(self.device),
                Method::Contraction(contraction) => contraction.queue(self),
                Method::Scale => self.scale(),
            }
        }
    }

    /// The items. If they share outputs, each split is a range of whole rounds of this many.
    pub fn groups(&self, round: u64) -> Groups {
        let (first, end) = (self.items.start as u64, self.items.end as u64);
        let Some(Summation { ranges, partials, splits, .. }) = self.summation else {
            return Groups { first, end, ..Groups::default() };
        };
        let per_split = (end - first).div_ceil(splits as u64).next_multiple_of(round);
        Groups {
            first,
            end,
            splits: (end - first).div_ceil(per_split),
            split_stride: per_split,
            split_span: per_split,
            round_stride: round,
            ranges,
            partials,
            partial_pitch: self.stage.partial_pitch(self.dtype) as u64,
        }
    }

    /// Its x or y, with this many `rows` in a tile.
    pub fn vectors(&self, Padded { vectors, padding }: Padded, rows: u32) -> Vectors {
        let (inner, padding) = (self.stage.inner as i64, padding as i64);
        let (row, gap) = if inner == 1 { (1, padding) } else { (inner + padding, 0) };
        let strides = [i64::from(rows) * row + gap, row, 1].map(|stride| stride * vectors.stride);
        Vectors { items: vectors.items, strides, rows }
    }

    /// What a single output is multiplied by: β, unless an earlier chunk has applied that.
    pub fn beta_of_sum(&self) -> Raw {
        if self.items.start == 0 { self.beta } else { Raw::one(self.dtype) }
    }

    /// Adds the partial sums into the outputs, if there are any.
    ///
    /// # Safety
    /// As for [`Self::queue`], after a pass with these `groups`.
    pub unsafe fn join(&self, groups: Groups) -> Result<()> {
        let splits = groups.splits;
        let Some(summation) = self.summation.filter(|_| splits > 1) else { return Ok(()) };
        let join = self.device.card().variant(OPERATION, self.dtype, self.dtype)?;
        let (leaders, usual_rows) =
            if summation.sharing == Sharing::All { (1, splits) } else { (splits - 1, 1) };
        let sums = ColumnSums::new(usual_rows, self.stage.result_len as u64, groups.partial_pitch);
        let grid = Grid::full(join, leaders * sums.strips(), ColumnSums::shared_bytes(self.dtype));
        // Otherwise the pass has applied β.
        let beta = if summation.sharing == Sharing::All {
            self.beta_of_sum()
        } else {
            Raw::one(self.dtype)
        };
        // SAFETY: it reads what the pass wrote, and adds to the same outputs.
        unsafe {
            self.device.launch(
                join,
                grid,
                &JoinParams { y: self.vectors(self.y, 1), groups, beta, sums },
            )
        }
    }

    /// # Safety
    /// As for [`Self::queue`].
    unsafe fn scale(&self) -> Result<()> {
        let (len, mut inner) = (self.stage.result_len as u64, self.stage.inner as u64);
        let mut params = ScaleParams {
            x: self.x.vectors,
            y: self.y.vectors,
            alpha: self.alpha,
            beta: self.beta,
            first: self.items.start as u64,
            len: WideDivisor::new(len),
            total: self.items.len() as u64 * len,
            ..ScaleParams::default()
        };
        for (factor, shape) in self.factors.iter().zip(self.shapes).rev() {
            if shape.kind == FactorKind::Diagonal {
                params.factors[params.count as usize] = Diagonal {
                    entries: Batch { items: factor.items, stride: factor.strides.column },
                    order: WideDivisor::new(shape.columns as u64),
                    inner: WideDivisor::new(inner),
                };
                params.count += 1;
            }
            inner *= shape.columns as u64;
        }
        let variant = self.device.card().variant(OPERATION, self.dtype, self.dtype)?;
        let grid = Grid::full(variant, params.total.div_ceil(ScaleParams::BLOCK_LEN), 0);
        // SAFETY: the caller's contract.
        unsafe { self.device.launch(variant, grid, &params) }
    }

    /// The stage as matrix products, with each vector seen as [outer, the factor's axis, inner].
    fn product(&self) -> Product {
        /// The narrowest inner axis that fills a fair part of a GEMM tile.
        const WIDE: usize = 32;

        let (factor, FactorShape { rows, columns, .. }) = (self.factors[0], self.shapes[0]);
        let Stage { outer, inner, .. } = *self.stage;
        let from_first = |items: Items| items.skip(self.items.start as u64, self.dtype.size());
        let (mut x, mut y, a) = (
            from_first(self.x.vectors.items),
            from_first(self.y.vectors.items),
            from_first(factor.items),
        );
        // Each is an extent, then its strides in x and in y.
        let inner_axis = (inner, [self.x.vectors.stride, self.y.vectors.stride]);
        let along = inner_axis.1.map(|stride| stride * inner as i64);
        let outer_axis = (outer, [along[0] * columns as i64, along[1] * rows as i64]);
        let (mut long, short) = if inner >= WIDE.min(outer) {
            (inner_axis, outer_axis)
        } else {
            (outer_axis, inner_axis)
        };

        let mut items = self.items.len();
        if long.0 == 1 && a.stride == 0 && x.table == 0 && y.table == 0 {
            // The items of a plain matrix times vector make one matrix.
            (long, items, x.stride, y.stride) = ((items, [x.stride, y.stride]), 1, 0, 0);
        }
        let mut batch = Axes::new([]);
        if short.0 > 1 {
            batch = Axes::new([(short.0 as u64, [short.1[0], 0, short.1[1]])]);
        }
        Product {
            dtypes: [self.dtype; 3],
            a: Matrices { items: x, strides: Strides { row: long.1[0], column: along[0] } },
            b_transposed: Matrices { items: a, strides: factor.strides },
            c: Matrices { items: y, strides: Strides { row: long.1[1], column: along[1] } },
            sizes: [long.0, rows, columns].map(|size| size as u64),
            items: items as u64,
            batch,
            alpha: self.alpha,
            beta: self.beta,
            conjugates: [false; 2],
            form: Form::Plain,
            guard: Default::default(),
            may_use_scratch: false,
        }
    }
}
