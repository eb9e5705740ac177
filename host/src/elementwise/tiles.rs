//! Copies that go by tiles, because the two sides lie differently in memory.

use ferrokern_kernels::block::{BoxCopy, BoxSource, Spacing};
use ferrokern_kernels::elementwise::{
    CopyTilesParams, TILE_EDGE, TILE_SHARED_BYTES, TransposeParams,
};
use ferrokern_kernels::index::{Axes, Divisor, Strides, Tiles};
use ferrokern_kernels::scalar::{Dtype, VECTOR_BYTES};

use super::launch::Map;
use crate::array::layout::even_share;
use crate::device::Grid;
use crate::{Device, Result};

/// The size to aim at for a box.
const BOX_BYTES: u64 = 32 << 10;

/// A box takes this many elements of a long line of the input, and at least this many bytes. Its lines
/// in the output are far longer, since a write that splits a sector costs more than such a read.
const BOX_EDGE: u64 = 32;
const BOX_EDGE_BYTES: u64 = 64;

/// With both axes this long, few tiles are ragged.
const LONG_AXIS: u64 = 256;

/// Queues the copy, if it is better done by tiles than element by element.
///
/// # Safety
/// As for [`Map::launch`].
pub unsafe fn launch(device: &Device, copy: &Map) -> Option<Result<()>> {
    if copy.axes.rank == 1 || copy.axes.count() == 0 {
        return None;
    }
    let fits = |dtype: &Dtype| (*dtype == copy.spec.dtypes[0]).then_some(0);
    device.card().search(|card| {
        let tiles = card.least_candidate(fits).zip(plan_tiles(copy));
        let by_tiles =
            tiles.is_some_and(|(variant, (params, _))| beat_boxes(&params, variant.spec));
        let boxes = card.least_candidate(fits).filter(|_| !by_tiles).zip(plan_boxes(copy));
        if let Some((variant, (params, blocks))) = boxes {
            let grid = Grid::full(variant, blocks, params.copy.bytes);
            // SAFETY: the caller's contract.
            return Some(unsafe { device.launch(variant, grid, &params) });
        }
        let (variant, (params, blocks)) = tiles?;
        let grid = Grid::full(variant, blocks, if params.turns { TILE_SHARED_BYTES } else { 0 });
        // SAFETY: the caller's contract.
        Some(unsafe { device.launch(variant, grid, &params) })
    })
}

/// Whether these tiles are faster than boxes. With narrow elements a tile's lines are only a few sectors long, so at least
/// one side of the copy must have a pitch of whole vectors.
fn beat_boxes(tiles: &CopyTilesParams, dtype: Dtype) -> bool {
    let is_aligned = |strides: &Strides| {
        let pitch = strides.row.unsigned_abs().max(strides.column.unsigned_abs());
        pitch.is_multiple_of((VECTOR_BYTES / dtype.size()) as u64)
    };
    tiles.extents.iter().all(|&len| len >= LONG_AXIS)
        && (dtype.size() >= 8 || tiles.strides.iter().any(is_aligned))
}

/// The copy by boxes, and their number, if it transposes an input that has a contiguous axis.
fn plan_boxes(copy: &Map) -> Option<(TransposeParams, u64)> {
    let sizes = (0..=BoxCopy::MOST_HALVINGS).map(|halvings| BOX_BYTES >> halvings);
    sizes
        .map_while(|bytes| plan_boxes_of(copy, bytes))
        .find(|(params, _)| params.copy.bytes <= BoxCopy::MOST_BYTES)
}

/// The same, with about so many `bytes` of elements in a box.
fn plan_boxes_of(copy: &Map, bytes: u64) -> Option<(TransposeParams, u64)> {
    let (axes, size) = (&copy.axes, copy.spec.dtypes[0].size() as u64);
    let is_backwards = axes.iter().any(|(_, [from, ..])| from < 0);
    let along = (1..axes.rank as usize).find(|&axis| axes.strides[axis][0] == 1)?;
    if axes.rank > 3 || is_backwards || axes.strides[0][0] <= 1 {
        return None;
    }
    let order = [along, 0, 3 - along];
    let extents = order.map(|axis| axes.extents[axis].get());
    let strides = [2, 0].map(|array| order.map(|axis| axes.strides[axis][array]));

    let (len, edge) = (bytes / size, BOX_EDGE.max(BOX_EDGE_BYTES / size));
    let first = even_share(extents[0], edge.max(len / extents[1]));
    let second = even_share(extents[1], len / first);
    let tile = [first, second, (len / first / second).clamp(1, extents[2])];
    let boxes = [0, 1, 2].map(|axis| extents[axis].div_ceil(tile[axis]));
    let reach = |axis: usize| (tile[axis] - 1).saturating_mul(strides[0][axis].unsigned_abs());
    i32::try_from((0..3).map(reach).fold(0, u64::saturating_add)).ok()?;
    let is_aligned = |axis: usize| {
        boxes[axis] == 1
            || (tile[axis] * strides[1][axis] as u64 * size).is_multiple_of(VECTOR_BYTES as u64)
    };
    let source = BoxSource {
        extents: [(tile[0] * size) as u32, tile[1] as u32, tile[2] as u32],
        strides: [1, 2].map(|axis| strides[1][axis] as u64 * size),
        starts_on_vector: copy.inputs[0].address.is_multiple_of(VECTOR_BYTES as u64)
            && (0..3).all(is_aligned),
    };
    // A warp reads across the lines, which must not all start in the same banks.
    let collides = source.strides[0].is_multiple_of(2 * VECTOR_BYTES as u64) && tile[1] > 4;
    let lines = if collides { Spacing::Padded(VECTOR_BYTES as u32) } else { Spacing::Dense };
    let params = TransposeParams {
        addresses: [copy.output, copy.inputs[0].address],
        input_end: copy.inputs[0].address
            + size
                * (0..3)
                    .map(|axis| (extents[axis] - 1) * strides[1][axis] as u64)
                    .fold(1, u64::wrapping_add),
        strides,
        extents,
        tile: tile.map(|extent| Divisor::new(extent as u32)),
        tiles: Tiles::new([boxes[0], boxes[1]]),
        copy: BoxCopy::new(source, [lines, Spacing::Dense])?,
    };
    Some((params, boxes.iter().product()))
}

/// The same copy by tiles, and their number, if it cannot move by vectors and two axes are long enough
/// to fill a fair part of a tile.
fn plan_tiles(copy: &Map) -> Option<(CopyTilesParams, u64)> {
    let (axes, edge) = (copy.axes, u64::from(TILE_EDGE));
    let (extents, strides) =
        (axes.extents.map(|extent| extent.get()), axes.strides.map(|[from, _, to]| [to, from]));
    let pace = |axis: usize| {
        Some(strides[axis][1].unsigned_abs()).filter(|&pace| pace > 0).unwrap_or(u64::MAX)
    };
    let down = (1..axes.rank as usize).min_by_key(|&axis| pace(axis))?;
    let is_sparse = extents[0].min(edge) * extents[down].min(edge) < edge * edge / 8;
    if is_sparse || copy.moves_by_vectors() {
        return None;
    }
    let others = (1..axes.rank as usize).filter(|&axis| axis != down);
    let params = CopyTilesParams {
        addresses: [copy.output, copy.inputs[0].address],
        strides: [0, 1].map(|side| Strides { row: strides[down][side], column: strides[0][side] }),
        extents: [extents[down], extents[0]],
        batch: Axes::new(others.map(|axis| (extents[axis], strides[axis]))),
        turns: pace(down) < pace(0),
    };
    let tiles = params.extents.map(|extent| extent.div_ceil(edge));
    Some((params, tiles[0] * tiles[1] * params.batch.count()))
}
