//! The launch of a warp-specialised, persistent kernel: its tensor maps and its grid.

use ferrokern_kernels::arch::{SWIZZLE_BYTES, TensorMap};
use ferrokern_kernels::gemm::{
    BoxShape, Epilogue, GemmParams, RESULT_BOX_ROWS, Ring, WarpSpecializedParams,
};
use ferrokern_kernels::index::LowerTiles;
use ferrokern_kernels::kernel::Variant;
use ferrokern_kernels::scalar::Raw;
use ferrokern_kernels::warp::Major;
use num_integer::Integer;

use super::plan::Kernel;
use super::{OPERATION, Product};
use crate::device::{Card, Grid, TensorLayout};
use crate::{Device, Error, Result};

impl Product {
    /// # Safety
    /// As for [`Self::launch`]. The operands must suit the `variant`, and `product` must describe them.
    pub(super) unsafe fn launch_persistent(
        &self,
        device: &Device,
        variant: &'static Variant<WarpSpecializedParams>,
        product: GemmParams,
        triangle: Option<LowerTiles>,
    ) -> Result<()> {
        let by_words = [0, 1].map(|side| Kernel::WarpSpecialized(variant).copies_words(self, side));
        let maps = |side: usize| match by_words[side] {
            true => Ok([TensorMap::default(); 2]),
            false => self.operand_maps(device, side, variant.spec.boxes[side]),
        };
        let ([a, edge_of_a], [b, edge_of_b]) = (maps(0)?, maps(1)?);
        let overwrites = self.beta == Raw::ZERO;
        let result = (overwrites && variant.spec.common.stages_result)
            .then(|| self.result_layout(product.splits.get()))
            .flatten();
        let clusters = self.clusters(device.card(), variant, product.jobs);
        let blocks = clusters * variant.cluster;
        // With the longer ring, blocks that start early cannot pile up on a few multiprocessors either.
        let Ring { stages, shared_bytes } =
            variant.spec.rings[usize::from(blocks > device.card().multiprocessors)];
        let params = WarpSpecializedParams {
            clusters,
            triangle: triangle.unwrap_or_default(),
            stages: stages as u8,
            epilogue: match result {
                Some(_) => Epilogue::Tma,
                None if overwrites && self.c.strides.column == 1 => Epilogue::Stores,
                None => Epilogue::Update,
            },
            by_words,
            is_broadcast: [0, 1].map(|side| self.batch.strides[0][side] == 0),
            product,
            matrices: self.matrices() as u32,
            guard: self.guard,
            operands: [a, b],
            edges: [edge_of_a, edge_of_b],
            result: result.map_or(Ok(TensorMap::default()), |layout| device.tensor_map(&layout))?,
        };
        // SAFETY: the caller's contract, and the maps describe the same operands.
        unsafe { device.launch(variant, Grid::full(variant, blocks.into(), shared_bytes), &params) }
    }

    /// The maps of A or B for whole boxes of this `shape`, and for those at the edge.
    fn operand_maps(
        &self,
        device: &Device,
        side: usize,
        shape: BoxShape,
    ) -> Result<[TensorMap; 2]> {
        let tensor = (self.operand(side).tensor(shape.major))
            .ok_or_else(|| Error::invalid(OPERATION, "an operand is too large for TMA"))?;
        let map = |lines| {
            let (box_extents, is_swizzled) = ([shape.extents[0], lines], shape.is_swizzled);
            device.tensor_map(&TensorLayout { box_extents, is_swizzled, ..tensor })
        };
        let whole = shape.extents[1];
        // A map takes the driver a while, so one serves as both where it can.
        Ok(match shape.edge_lines([self.sizes[side], self.sizes[2]]) {
            Some(lines) if tensor.extents[1] > whole.into() => [map(whole)?, map(lines)?],
            edge => [map(edge.unwrap_or(whole))?; 2],
        })
    }

    /// C, or the partial products of so many `splits`, if TMA can write that.
    fn result_layout(&self, splits: u64) -> Option<TensorLayout> {
        let mut tensor = self.operand(2).tensor(Major::K).filter(|_| self.may_stage_result())?;
        if splits > 1 {
            tensor.extents[2] *= splits;
            tensor.strides[1] = self.sizes[0] * self.sizes[1] * u64::from(tensor.element_bytes);
        }
        let box_extents = [SWIZZLE_BYTES / tensor.element_bytes, RESULT_BOX_ROWS];
        Some(TensorLayout { box_extents, is_swizzled: true, ..tensor })
    }

    /// How many clusters take the `jobs` in turn. If their number shared a factor with a member's tiles, some would get all
    /// the ragged ones, run ahead, and no longer find their neighbours' operands in L2.
    fn clusters(&self, card: &Card, variant: &Variant<WarpSpecializedParams>, jobs: u64) -> u32 {
        /// Fewer clusters may add one round to this many.
        const ROUNDS: u64 = 64;

        let blocks = (card.multiprocessors * variant.blocks_per_sm).min(card.blocks_per_launch);
        let (tile, most) = (variant.spec.common.tile, (blocks / variant.cluster).max(1));
        let (most, [down, across]) = (jobs.min(most.into()), self.tiles(tile));
        let is_ragged = (0..2).any(|side| !self.sizes[side].is_multiple_of(tile[side].into()));
        let rounds = jobs.div_ceil(most);
        let even = (1..=most)
            .rev()
            .take_while(|count| {
                is_ragged && rounds > 1 && count * (rounds + rounds / ROUNDS) >= jobs
            })
            .find(|count| count.gcd(&(down * across)) == 1);
        even.unwrap_or(most) as u32
    }
}
