//! Puts the items of each output next to each other, and uploads the tables that say where each
//! item's operands are.

use std::sync::Arc;

use super::problem::{Indices, Problem};
use crate::device::Buffer;
use crate::error::host_vec;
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
    /// The first item of each output, then the batch size.
    starts: Option<Buffer>,
}

impl Grouping {
    pub fn new(device: &Device, problem: &Problem, indices: &Indices) -> Result<Self> {
        let outputs = problem.y.rows.unwrap_or(1);
        let sorted = indices.output.map(|index| Sorted::new(index, outputs)).transpose()?;
        let sharing = match &sorted {
            Some(sorted) if sorted.sizes().any(|size| size > 1) => Sharing::Groups,
            None if problem.y.rows.is_none() && problem.batch > 1 => Sharing::All,
            _ => Sharing::None,
        };
        let reaches_all_outputs = sorted
            .as_ref()
            .map_or(problem.batch >= outputs, |sorted| sorted.sizes().all(|size| size > 0));

        let sorted = sorted.filter(|_| sharing == Sharing::Groups);
        let order =
            sorted.as_ref().map(|sorted| &sorted.order[..]).filter(|order| !order.is_sorted());
        let upload = |rows: &[usize]| Buffer::holding(device, rows).map(Arc::new);
        let mut own_rows = None;
        let tables = problem.operands().map(|operand| match (indices.of(operand.role), order) {
            (Some(index), None) => upload(index).map(Some),
            (Some(index), Some(order)) => {
                upload(&order.iter().map(|&item| index[item]).collect::<Vec<_>>()).map(Some)
            }
            (None, Some(order)) if operand.rows.is_some() => {
                own_rows.get_or_insert_with(|| upload(order)).clone().map(Some)
            }
            (None, _) => Ok(None),
        });
        let tables = tables.collect::<Result<_>>()?;
        let starts = sorted.map(|sorted| Buffer::holding(device, &sorted.starts)).transpose()?;
        Ok(Self { sharing, reaches_all_outputs, tables, starts })
    }

    /// The address of an operand's table, or zero. Operands count as in [`Problem::operands`].
    pub fn table(&self, operand: usize) -> u64 {
        self.tables[operand].as_deref().map_or(0, Buffer::address)
    }

    pub fn starts(&self) -> u64 {
        self.starts.as_ref().map_or(0, Buffer::address)
    }
}

// Kernels read the tables as `u64`.
const _: () = assert!(size_of::<usize>() == size_of::<u64>());

/// Items by output, and within an output in their own order.
struct Sorted {
    order: Vec<usize>,
    starts: Vec<usize>,
}

impl Sorted {
    /// A counting sort.
    fn new(index: &[usize], outputs: usize) -> Result<Self> {
        let mut starts = host_vec(super::OPERATION, 0, outputs + 1)?;
        index.iter().for_each(|&output| starts[output] += 1);
        (0..outputs).for_each(|output| starts[output + 1] += starts[output]);
        let mut order = vec![0; index.len()];
        for (item, &output) in index.iter().enumerate().rev() {
            starts[output] -= 1;
            order[starts[output]] = item;
        }
        Ok(Self { order, starts })
    }

    fn sizes(&self) -> impl Iterator<Item = usize> {
        self.starts.windows(2).map(|pair| pair[1] - pair[0])
    }
}
