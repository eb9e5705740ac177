//! Tables of a `u64` for each item, made on the device.

use ferrokern_kernels::index::Axes;
use ferrokern_kernels::kronmult::{Entry, SortParams, TableParams};
use ferrokern_kernels::scalar::Dtype;

use super::OPERATION;
use super::indices::Index;
use crate::array::Untyped;
use crate::array::layout::Layout;
use crate::device::{Buffer, Grid};
use crate::{Device, Result};

/// Every block of the sort reads the counts of all, so they must be few.
const SORTING_BLOCKS_PER_SM: u32 = 4;
const LEAST_SORTED_BY_BLOCK: usize = 1024;

// Kernels read the tables as `u64`.
const _: () = assert!(size_of::<usize>() == size_of::<u64>());

fn new_table(device: &Device, len: usize) -> Result<Buffer> {
    Buffer::new(device, len.saturating_mul(size_of::<u64>()))
}

/// A dense copy of the index.
pub fn upload(device: &Device, index: Index) -> Result<Buffer> {
    match index {
        Index::OnHost(rows) => Buffer::holding(device, rows),
        Index::OnDevice(rows) => Ok(rows.to_array()?.into_parts().0),
    }
}

/// The `items` in the order of their `keys`, which are below `bound`.
///
/// # Safety
/// There must be a key for each item.
pub unsafe fn sort(keys: &Buffer, items: usize, bound: usize) -> Result<Buffer> {
    let device = keys.device();
    let variant = device.card().variant(OPERATION, Dtype::I64, ())?;
    let most_blocks = SORTING_BLOCKS_PER_SM * device.card().multiprocessors;
    let range = items.div_ceil(most_blocks as usize).max(LEAST_SORTED_BY_BLOCK);
    let blocks = items.div_ceil(range);
    let counts = new_table(device, blocks * SortParams::DIGITS as usize)?;
    let (mut order, mut sorted) = (new_table(device, items)?, new_table(device, items)?);
    let bits = bound.next_power_of_two().ilog2().max(1);
    for shift in (0..bits).step_by(SortParams::DIGITS.ilog2() as usize) {
        for target in [0, sorted.address()] {
            let params = SortParams {
                keys: keys.address(),
                order: if shift == 0 { 0 } else { order.address() },
                counts: counts.address(),
                sorted: target,
                items: items as u64,
                range: range as u64,
                blocks: blocks as u32,
                shift,
            };
            let grid = Grid::full(variant, blocks as u64, SortParams::SHARED_BYTES);
            // SAFETY: the caller's contract, and the other buffers were made for these sizes.
            unsafe { device.launch(variant, grid, &params) }?;
        }
        std::mem::swap(&mut order, &mut sorted);
    }
    Ok(order)
}

/// The entries of `source` in this `order`.
///
/// # Safety
/// Both must have `len` entries, and those of the order must be below that.
pub unsafe fn gather(source: &Buffer, order: &Buffer, len: usize) -> Result<Buffer> {
    let table = new_table(source.device(), len)?;
    let params = TableParams {
        order: order.address(),
        ..params(Entry::Gathered, &table, source.address(), len)
    };
    // SAFETY: the caller's contract.
    unsafe { launch(source.device(), &params) }.map(|()| table)
}

/// For each entry of a `sorted` table, the range of those that are equal to it.
///
/// # Safety
/// It must have `len` entries.
pub unsafe fn ranges(sorted: &Buffer, len: usize) -> Result<Buffer> {
    let table = new_table(sorted.device(), 2 * len)?;
    // SAFETY: the caller's contract.
    unsafe { launch(sorted.device(), &params(Entry::Range, &table, sorted.address(), len)) }
        .map(|()| table)
}

/// How many different entries a `sorted` table has.
///
/// # Safety
/// It must have `len` entries.
pub unsafe fn count_distinct(sorted: &Buffer, len: usize) -> Result<usize> {
    let (device, layout) = (sorted.device(), Layout::from_axes([(len, 1)]));
    let table = new_table(device, len)?;
    let firsts = Untyped { device, dtype: Dtype::I64, address: table.address(), layout };
    // SAFETY: the caller's contract, and the sum is over before the table is freed.
    unsafe {
        launch(device, &params(Entry::IsFirst, &table, sorted.address(), len))?;
        Ok(firsts.typed::<i64>().sum()? as usize)
    }
}

/// Writes the offsets along `axes` of `len` items from `first` on.
///
/// # Safety
/// The table must have room for them.
pub unsafe fn write_offsets(table: &Buffer, axes: Axes<1>, first: usize, len: usize) -> Result<()> {
    let params = TableParams { axes, first: first as u64, ..params(Entry::Offset, table, 0, len) };
    // SAFETY: the caller's contract.
    unsafe { launch(table.device(), &params) }
}

fn params(entry: Entry, table: &Buffer, source: u64, len: usize) -> TableParams {
    TableParams {
        entry,
        table: table.address(),
        len: len as u64,
        source,
        order: 0,
        first: 0,
        axes: Axes::new([]),
    }
}

/// # Safety
/// The tables must suit the parameters.
unsafe fn launch(device: &Device, params: &TableParams) -> Result<()> {
    let variant = device.card().variant::<TableParams>(OPERATION, Dtype::I64, ())?;
    let grid = Grid::full(variant, params.len.div_ceil(variant.threads.into()), 0);
    // SAFETY: the caller's contract.
    unsafe { device.launch(variant, grid, params) }
}
