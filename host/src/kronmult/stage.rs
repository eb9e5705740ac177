//! Launches one stage on one chunk of items.

use std::ops::Range;

use ferrokern_kernels::block::ColumnSums;
use ferrokern_kernels::gemm::Matrices;
use ferrokern_kernels::index::{Axes, Items, Strides};
use ferrokern_kernels::kronmult::{
    Factor, Fetch, Groups, JoinParams, PassParams, RunningSum, Vectors,
};
use ferrokern_kernels::scalar::{Dtype, Raw, VECTOR_BYTES};

use super::OPERATION;
use super::grouping::Sharing;
use super::schedule::Stage;
use super::tiling::Tiling;
use crate::device::Grid;
use crate::gemm::Product;
use crate::{Device, Result};

/// A vector for each item.
#[derive(Clone, Copy)]
pub struct Batch {
    pub items: Items,
    pub stride: i64,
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
}

/// y = α·(the stage's factors applied to x) + β·y, for a range of items.
pub struct Launch<'a> {
    pub device: &'a Device,
    pub dtype: Dtype,
    pub stage: &'a Stage,
    pub items: Range<usize>,
    /// The stage's factors, with their rows and columns.
    pub factors: &'a [(Matrices, [usize; 2])],
    pub x: Batch,
    pub y: Batch,
    pub alpha: Raw,
    pub beta: Raw,
    pub summation: Option<Summation>,
    /// Stages go forwards and backwards in turn, so that each starts on what the last left in L2.
    pub runs_backwards: bool,
}

impl Launch<'_> {
    /// # Safety
    /// The operands and tables must be live and have the shapes that the stage was planned for, and
    /// the outputs must lie apart from all inputs.
    pub unsafe fn queue(&self) -> Result<()> {
        // SAFETY: the caller's contract.
        unsafe {
            match &self.stage.tiling {
                Some(tiling) => self.pass(tiling),
                None => self.product().launch(self.device),
            }
        }
    }

    /// # Safety
    /// As for [`Self::queue`].
    unsafe fn pass(&self, tiling: &Tiling) -> Result<()> {
        let (items, teams) = (self.items.len() as u64, u64::from(tiling.teams.count));
        let mut groups = Groups {
            first: self.items.start as u64,
            end: self.items.end as u64,
            ..Groups::default()
        };
        let mut blocks = (items * tiling.tiles.count).div_ceil(teams);
        let mut running_sum = RunningSum::default();
        if let Some(Summation { sharing, ranges, partials, splits }) = self.summation {
            let per_split = items.div_ceil(splits as u64).next_multiple_of(teams);
            let splits = items.div_ceil(per_split);
            let (split_stride, split_span, round_stride) = if sharing == Sharing::All {
                (teams, items, splits * teams)
            } else {
                (per_split, per_split, teams)
            };
            if sharing == Sharing::All && teams == 1 && per_split > 1 {
                // Several teams have little left to write once they are added together.
                running_sum = tiling.running_sum(self.device.card());
            }
            let partial_pitch = self.stage.partial_pitch(self.dtype) as u64;
            groups = Groups {
                splits,
                split_stride,
                split_span,
                round_stride,
                ranges,
                partials,
                partial_pitch,
                ..groups
            };
            blocks = splits * tiling.tiles.count;
        }
        let (splits, last_block) =
            (groups.splits, if self.runs_backwards { blocks - 1 } else { 0 });
        let params = PassParams { last_block, running_sum, ..self.pass_params(tiling, groups) };
        let shared_bytes = tiling.shared_bytes + running_sum.vectors * VECTOR_BYTES as u32;
        let grid = Grid { blocks, threads: tiling.threads, shared_bytes };
        // SAFETY: the caller's contract, and the tiling fits its variant and its shared memory.
        unsafe { self.device.launch(tiling.variant, grid, &params) }?;

        let Some(summation) = self.summation.filter(|_| splits > 1) else { return Ok(()) };
        let join = self.device.card().variant(OPERATION, self.dtype, self.dtype)?;
        let (leaders, usual_rows) =
            if summation.sharing == Sharing::All { (1, splits) } else { (splits - 1, 1) };
        let sums = ColumnSums::new(usual_rows, self.stage.result_len as u64, groups.partial_pitch);
        let grid = Grid::full(join, leaders * sums.strips(), ColumnSums::shared_bytes(self.dtype));
        // Otherwise the pass, or an earlier chunk, has applied β.
        let is_untouched = summation.sharing == Sharing::All && self.items.start == 0;
        let beta = if is_untouched { self.beta } else { Raw::one(self.dtype) };
        // SAFETY: it reads what the pass wrote, and adds to the same outputs.
        unsafe { self.device.launch(join, grid, &JoinParams { y: params.y, groups, beta, sums }) }
    }

    fn pass_params(&self, tiling: &Tiling, groups: Groups) -> PassParams {
        let vectors = |batch: Batch, rows: u32| {
            let (inner, padding) = (self.stage.inner as i64, batch.padding as i64);
            let (row, gap) = if inner == 1 { (1, padding) } else { (inner + padding, 0) };
            Vectors {
                items: batch.items,
                strides: [i64::from(rows) * row + gap, row, 1].map(|stride| stride * batch.stride),
                rows,
            }
        };
        let fetch = self.fetch(tiling);
        let mut params = PassParams {
            x: vectors(self.x, tiling.rows[0]),
            y: vectors(self.y, tiling.rows[1]),
            alpha: self.alpha,
            beta: self.beta,
            last_block: 0,
            groups,
            tiles: tiling.tiles,
            teams: tiling.teams,
            running_sum: RunningSum::default(),
            fetch,
            // Measured on an H100, prefetching pays only for tiles that are not aligned.
            prefetches: (self.beta != Raw::ZERO || self.summation.is_some())
                && fetch != Fetch::Vectors,
            result: tiling.result,
            own_factors: 0,
            common_factors: 0,
            step_count: tiling.steps.len() as u32,
            factors: Default::default(),
            steps: Default::default(),
        };
        params.steps[..tiling.steps.len()].copy_from_slice(&tiling.steps);
        let copies = tiling.steps.iter().flat_map(|step| {
            step.factors.into_iter().zip([true, false]).take(1 + usize::from(step.paired))
        });
        let pitch = tiling.variant.spec.factor_pitch();
        for ((matrices, shape), (copies, is_transposed)) in self.factors.iter().zip(copies) {
            let mut factor = Factor {
                items: matrices.items,
                strides: [matrices.strides.row, matrices.strides.column],
                shape: shape.map(|side| side as u32),
                copies,
                copy_strides: if is_transposed { [1, pitch] } else { [pitch, 1] },
            };
            // Neighbouring threads take the lines that lie closest in memory.
            if factor.strides[1].abs() < factor.strides[0].abs() {
                factor.strides.reverse();
                factor.shape.reverse();
                factor.copy_strides.reverse();
            }
            let count = (params.own_factors + params.common_factors) as usize;
            params.factors[count] = factor;
            if copies.pitch == 0 {
                params.common_factors += 1;
            } else {
                params.factors.swap(params.own_factors as usize, count);
                params.own_factors += 1;
            }
        }
        params
    }

    fn fetch(&self, tiling: &Tiling) -> Fetch {
        if self.fetches_vectors(tiling) {
            Fetch::Vectors
        } else if self.x.stride == 1 && tiling.may_shift {
            Fetch::Shifted
        } else {
            Fetch::Elements
        }
    }

    /// Whether every contiguous range of x that a team fetches is a whole number of aligned vectors. A tile
    /// with no inner axis is one contiguous range, and the last along an inner axis may run into its padding.
    fn fetches_vectors(&self, tiling: &Tiling) -> bool {
        let lanes = (VECTOR_BYTES / self.dtype.size()) as u64;
        let (inner, width) = (tiling.tiles.inner, u64::from(tiling.tiles.width.get()));
        let ranges = if inner == 1 {
            [tiling.rows[0].into(); 2]
        } else {
            [inner + self.x.padding as u64, width]
        };
        self.x.stride == 1
            && self.x.items.address.is_multiple_of(VECTOR_BYTES as u64)
            && ranges
                .into_iter()
                .chain([self.x.items.stride.unsigned_abs()])
                .all(|len| len.is_multiple_of(lanes))
    }

    /// The stage as matrix products, with each vector seen as [outer, the factor's axis, inner].
    fn product(&self) -> Product {
        /// The narrowest inner axis that fills a fair part of a GEMM tile.
        const WIDE: usize = 32;

        let (factor, [rows, columns]) = self.factors[0];
        let Stage { outer, inner, .. } = *self.stage;
        let from_first = |items: Items| items.skip(self.items.start as u64, self.dtype.size());
        let (mut x, mut y, a) =
            (from_first(self.x.items), from_first(self.y.items), from_first(factor.items));
        // Each is an extent, then its strides in x and in y.
        let inner_axis = (inner, [self.x.stride, self.y.stride]);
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
            may_use_scratch: false,
        }
    }
}
