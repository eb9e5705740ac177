//! Puts the items of each output next to each other, and uploads the tables that say where each
//! item's operands are.

use std::sync::Arc;
use std::{iter, mem};

use super::problem::{Indices, Problem};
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

impl Grouping {
    pub fn new(device: &Device, problem: &Problem, indices: &Indices) -> Result<Self> {
        let outputs = problem.y.rows.unwrap_or(1);
        let sorted = indices.output.map(Sorted::new);
        let sharing = match &sorted {
            Some(sorted) if sorted.sizes.len() < problem.batch => Sharing::Groups,
            None if problem.y.rows.is_none() && problem.batch > 1 => Sharing::All,
            _ => Sharing::None,
        };
        let reaches_all_outputs =
            sorted.as_ref().map_or(problem.batch, |sorted| sorted.sizes.len()) >= outputs;

        let sorted = sorted.filter(|_| sharing == Sharing::Groups);
        let order =
            sorted.as_ref().map(|sorted| &sorted.order[..]).filter(|order| !order.is_sorted());
        let upload = |rows: &[usize]| Buffer::holding(device, rows).map(Arc::new);
        let mut own_rows = None;
        let tables = problem.operands().map(|operand| match (indices.of(operand.role), order) {
            (Some(index), None) => upload(index).map(Some),
            (Some(index), Some(order)) => {
                let rows = order.iter().map(|&item| index[item]);
                Buffer::collecting(device, order.len(), rows).map(|rows| Some(Arc::new(rows)))
            }
            (None, Some(order)) if operand.rows.is_some() => {
                own_rows.get_or_insert_with(|| upload(order)).clone().map(Some)
            }
            (None, _) => Ok(None),
        });
        let tables = tables.collect::<Result<_>>()?;
        let ranges = sorted
            .map(|sorted| Buffer::collecting(device, problem.batch, sorted.ranges()))
            .transpose()?;
        Ok(Self { sharing, reaches_all_outputs, tables, ranges })
    }

    /// The address of an operand's table, or zero. Operands count as in [`Problem::operands`].
    pub fn table(&self, operand: usize) -> u64 {
        self.tables[operand].as_deref().map_or(0, Buffer::address)
    }

    pub fn ranges(&self) -> u64 {
        self.ranges.as_ref().map_or(0, Buffer::address)
    }
}

// Kernels read the tables as `u64`.
const _: () = assert!(size_of::<usize>() == size_of::<u64>());

/// Items by output, and within an output in their own order.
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
