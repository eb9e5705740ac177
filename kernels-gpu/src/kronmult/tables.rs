//! Fills the tables that say where each item's operands are. A thread takes one item.

use cust_derive::DeviceCopyCore as DeviceCopy;

use crate::arch::{Global, thread_index};
use crate::index::Axes;
use crate::kernel::{Kernel, Params};

/// What a table holds for an item. All tables are of `u64`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, DeviceCopy)]
#[repr(u8)]
pub enum Entry {
    /// Its offset along the axes.
    Offset,
    /// The source's entry that the order names for it.
    Gathered,
    /// The first item and the end of those that have its entry in the source, which is sorted.
    Range,
    /// 1 if it is the first of those, and else 0.
    IsFirst,
}

/// Launch with a thread for each entry, in full blocks.
#[derive(Clone, Copy, Debug, DeviceCopy)]
#[repr(C)]
pub struct TableParams {
    /// What to write.
    pub entry: Entry,
    /// Where.
    pub table: u64,
    /// How many entries.
    pub len: u64,
    /// The table that they come from.
    pub source: u64,
    /// The items in their new order.
    pub order: u64,
    /// The item that the first offset is for.
    pub first: u64,
    /// The axes of the batch.
    pub axes: Axes<1>,
}

impl Params for TableParams {
    type Spec = ();
}

/// The kernel for every kind of entry.
pub struct Table;

impl Kernel for Table {
    type Params = TableParams;
    const SPEC: () = ();
    const THREADS: u32 = 256;
    const BLOCKS_PER_SM: u32 = 4;

    unsafe fn run(params: &TableParams, block: u64) {
        let item = block * u64::from(Self::THREADS) + u64::from(thread_index());
        if item >= params.len {
            return;
        }
        let at = |table: u64, index: u64| Global::<u64>::new(table).offset(index as i64);
        let source = |index: u64| at(params.source, index).load();
        let entry = match params.entry {
            Entry::Offset => params.axes.offsets(params.first + item)[0] as u64,
            Entry::Gathered => source(at(params.order, item).load()),
            Entry::IsFirst => (item == 0 || source(item - 1) != source(item)).into(),
            Entry::Range => {
                let first_from = |row: u64| {
                    let (mut low, mut high) = (0, params.len);
                    while low < high {
                        let middle = low + (high - low) / 2;
                        if source(middle) < row { low = middle + 1 } else { high = middle }
                    }
                    low
                };
                let range = [first_from(source(item)), first_from(source(item) + 1)];
                return at(params.table, 2 * item).cast().store(range);
            }
        };
        at(params.table, item).store(entry);
    }
}
