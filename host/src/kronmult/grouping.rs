//! Puts the items of each output next to each other, and makes the tables that say where each item's
//! operands are.

use std::sync::Arc;
use std::{iter, mem};

use super::indices::{Index, Indices};
use super::problem::Problem;
use super::tables;
use crate::device::Buffer;
use crate::{Device, Result};

/// How items share outputs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sharing {
    /// No two have the same.
    None,
    /// All have the same.
    All,
    /// As a table says.
    Groups,
}

#[derive(Debug)]
pub struct Grouping {
    pub sharing: Sharing,
    /// Whether every output gets at least one item.
    pub reaches_all_outputs: bool,
    /// For each operand, each item's row, unless the operand is common or in order.
    tables: Vec<Option<Arc<Buffer>>>,
    /// For each item, the range of items that share its output.
    ranges: Option<Buffer>,
}

/// Items in the order of their outputs, and within an output in their own.
struct Order {
    /// On the device, unless it is the items' own.
    items: Option<Arc<Buffer>>,
    ranges: Buffer,
}

impl Grouping {
    /// The indices must have been checked.
    pub fn new(device: &Device, problem: &Problem, indices: &Indices) -> Result<Self> {
        let (items, y) = (problem.items(), problem.y());
        let (outputs, order) = match indices.output {
            Some(index) => sort(device, index, [items, y.rows()])?,
            None => (y.rows(), None),
        };
        let sharing = match order {
            Some(_) => Sharing::Groups,
            None if outputs < items => Sharing::All,
            None => Sharing::None,
        };
        let (order, ranges) = order.map(|order| (order.items, order.ranges)).unzip();
        let order = order.flatten();
        let tables = problem.operands.iter().map(|operand| {
            let Some(&index) = indices.of(operand.role) else {
                return Ok(order.clone().filter(|_| !operand.is_common()));
            };
            let mut rows = tables::upload(device, index)?;
            if let Some(order) = &order {
                // SAFETY: the order names each of the items, and both have an entry for each.
                rows = unsafe { tables::gather(&rows, order, items) }?;
            }
            Ok(Some(Arc::new(rows)))
        });
        let tables = tables.collect::<Result<_>>()?;
        Ok(Self { sharing, reaches_all_outputs: outputs == y.rows(), tables, ranges })
    }

    /// The address of an operand's table, or zero. Operands count as in [`Problem::operands`].
    pub fn table(&self, operand: usize) -> u64 {
        self.tables[operand].as_deref().map_or(0, Buffer::address)
    }

    pub fn ranges(&self) -> u64 {
        self.ranges.as_ref().map_or(0, Buffer::address)
    }
}

/// How many of the `rows` the `items` reach, and their order if any two reach the same.
fn sort(
    device: &Device,
    index: Index,
    [items, rows]: [usize; 2],
) -> Result<(usize, Option<Order>)> {
    /// Up to about here, the host sorts an index sooner than the device's launches would.
    const MOST_ON_HOST: usize = 1 << 13;

    let (Index::OnHost(index), ..=MOST_ON_HOST) = (index, items) else {
        let keys = tables::upload(device, index)?;
        // SAFETY: each of these tables has an entry for each item, and the order names them all.
        unsafe {
            let order = tables::sort(&keys, items, rows)?;
            let sorted = tables::gather(&keys, &order, items)?;
            let outputs = tables::count_distinct(&sorted, items)?;
            let ranges = (outputs < items).then(|| tables::ranges(&sorted, items)).transpose()?;
            return Ok((outputs, ranges.map(|ranges| Order { items: Some(order.into()), ranges })));
        }
    };
    let sorted = Sorted::new(index);
    if sorted.sizes.len() == items {
        return Ok((items, None));
    }
    let order = (!sorted.order.is_sorted()).then(|| Buffer::holding(device, &sorted.order));
    let ranges = Buffer::collecting(device, items, sorted.ranges())?;
    Ok((sorted.sizes.len(), Some(Order { items: order.transpose()?.map(Arc::new), ranges })))
}

/// An [`Order`] on the host.
struct Sorted {
    order: Vec<usize>,
    /// How many go to each output that has any.
    sizes: Vec<usize>,
}

impl Sorted {
    /// Its cost does not depend on the number of rows, of which the index may reach very few.
    fn new(index: &[usize]) -> Self {
        let mut items: Vec<_> = index.iter().copied().zip(0..).collect();
        radsort::sort_by_key(&mut items, |&(row, _)| row);
        let sizes = items.chunk_by(|a, b| a.0 == b.0).map(<[_]>::len).collect();
        Self { order: items.into_iter().map(|(_, item)| item).collect(), sizes }
    }

    /// For each place in the order, the range of places that have its output.
    fn ranges(&self) -> impl Iterator<Item = [usize; 2]> {
        starts(&self.sizes)
            .zip(&self.sizes)
            .flat_map(|(start, &size)| iter::repeat_n([start, start + size], size))
    }
}

/// Where groups of these sizes start, one after another.
fn starts(sizes: &[usize]) -> impl Iterator<Item = usize> {
    sizes.iter().scan(0, |end, size| Some(mem::replace(end, *end + size)))
}
