//! What a plan holds for a product that is not empty, and how it takes the items through the stages.

use std::ops::Range;
use std::sync::Arc;

use ferrokern_kernels::gemm::Matrices;
use ferrokern_kernels::index::{Items, Strides};
use ferrokern_kernels::kronmult::Batch;
use ferrokern_kernels::scalar::{Dtype, Raw};

use super::grouping::{Grouping, Sharing};
use super::indices::Indices;
use super::problem::{FactorShape, OperandShape, Problem, Role};
use super::schedule::{Request, Schedule};
use super::stage::{Launch, Padded, Summation};
use super::{OPERATION, mma, tables};
use crate::array::Untyped;
use crate::array::layout::{Layout, merge_axes};
use crate::device::{Buffer, Card};
use crate::{Device, Error, Result};

/// Items that go together if their operands are found by tables of offsets.
const MOST_OFFSETS: usize = 1 << 18;

pub struct Work {
    grouping: Grouping,
    /// A Kronecker sum has a term for each factor, and a product is one term.
    terms: Vec<Arc<Schedule>>,
    /// The same for a batch of several axes that do not merge in some operand.
    terms_by_offsets: Vec<Arc<Schedule>>,
    /// For such a batch, room for each operand's offsets.
    offsets: Vec<Buffer>,
    /// Stages write to these in turn.
    intermediates: [Buffer; 2],
    partials: Buffer,
    counters: Buffer,
    stacked: Buffer,
}

impl Work {
    pub fn new(
        device: &Device,
        dtype: Dtype,
        problem: &Problem,
        indices: &Indices,
        is_sum: bool,
        reads_y: bool,
    ) -> Result<Self> {
        let grouping = Grouping::new(device, problem, indices)?;
        let (items, sums) = (problem.items(), grouping.sharing != Sharing::None);
        // Each buffer is as large as any schedule needs, and their needs differ.
        let shares = if is_sum || problem.is_nested() { 2 } else { 1 };
        let card = Card { scratch_bytes: device.card().scratch_bytes / shares, ..*device.card() };
        let terms = |has_tables: bool, most_items: usize| {
            let term = |term: usize| {
                let factor =
                    |(position, factor): (usize, &FactorShape)| match is_sum && position != term {
                        true => FactorShape::identity(factor.rows),
                        false => *factor,
                    };
                let factors = problem.factors.iter().enumerate().map(factor).collect();
                Schedule::cached(
                    &card,
                    Request {
                        dtype,
                        factors,
                        items,
                        most_items,
                        sums,
                        has_one_output: grouping.sharing == Sharing::All,
                        reads_y: reads_y || term > 0,
                        has_tables,
                    },
                )
                .ok_or_else(|| Error::unsupported(OPERATION, "these factors on this card"))
            };
            (0..if is_sum { problem.factors.len() } else { 1 })
                .map(term)
                .collect::<Result<Vec<_>>>()
        };
        let (mut terms_by_offsets, mut offsets) = (Vec::new(), Vec::new());
        if problem.is_nested() {
            terms_by_offsets = terms(true, MOST_OFFSETS)?;
            let len = |operand: &OperandShape| {
                if operand.is_common() { 0 } else { items.min(MOST_OFFSETS) }
            };
            let table = |operand| Buffer::new(device, len(operand) * size_of::<u64>());
            offsets = problem.operands.iter().map(table).collect::<Result<_>>()?;
        }
        let terms = terms(indices.all().next().is_some(), items)?;

        let buffer = |bytes: &dyn Fn(&Schedule) -> usize| {
            Buffer::new(
                device,
                terms.iter().chain(&terms_by_offsets).map(|of| bytes(of)).max().unwrap_or(0),
            )
        };
        let intermediate =
            |turn| buffer(&|schedule| schedule.intermediate_len(turn) * dtype.size());
        Ok(Self {
            intermediates: [intermediate(0)?, intermediate(1)?],
            partials: buffer(&|schedule| schedule.partials_len(dtype) * dtype.size())?,
            counters: buffer(&|schedule| schedule.counters() * size_of::<u32>())?,
            stacked: buffer(&|schedule| schedule.stacked_len() * dtype.size())?,
            grouping,
            terms,
            terms_by_offsets,
            offsets,
        })
    }

    pub fn reaches_all_outputs(&self) -> bool {
        self.grouping.reaches_all_outputs
    }

    pub fn has_scratch(&self) -> bool {
        let others = [&self.partials, &self.counters];
        self.offsets.iter().chain(&self.intermediates).chain(others).any(|of| !of.is_empty())
    }

    pub fn terms(&self) -> &[Arc<Schedule>] {
        &self.terms
    }

    /// # Safety
    /// As for [`UntypedPlan::run`](super::UntypedPlan::run), with operands of the shapes in the `problem`.
    /// Nothing else may be using the scratch memory.
    pub unsafe fn queue(
        &self,
        problem: &Problem,
        [alpha, mut beta]: [Raw; 2],
        operands: &[Untyped],
    ) -> Result<()> {
        let batch_of = |operand: usize| {
            let axes = operands[operand].layout.axes().take(problem.operands[operand].batch_rank);
            Layout::from_axes(axes).broadcast(OPERATION, &problem.batch)
        };
        let (mut reached, mut unmerged) = (Vec::with_capacity(operands.len()), Vec::new());
        for (operand, (array, shape)) in operands.iter().zip(&problem.operands).enumerate() {
            let stride = match shape.batch_rank {
                _ if shape.is_common() => 0,
                1 if !problem.is_nested() => array.layout.strides()[0],
                _ => match batch_of(operand)? {
                    batch if let Some(stride) = batch.flat_stride() => stride,
                    batch => {
                        unmerged.push((operand, merge_axes([&batch])));
                        1
                    }
                },
            };
            let (address, table) = (array.address, self.grouping.table(operand));
            let own = &array.layout.strides()[shape.batch_rank..];
            reached.push(Matrices {
                items: Items { address, stride: stride as i64, table },
                strides: Strides { row: own[0] as i64, column: own[own.len() - 1] as i64 },
            });
        }

        for schedule in if unmerged.is_empty() { &self.terms } else { &self.terms_by_offsets } {
            for first in (0..problem.items()).step_by(schedule.chunk) {
                let items = first..problem.items().min(first + schedule.chunk);
                for &(operand, axes) in &unmerged {
                    let table = &self.offsets[operand];
                    // SAFETY: it was made for a chunk.
                    unsafe { tables::write_offsets(table, axes, first, items.len()) }?;
                    reached[operand].items.table =
                        table.address().wrapping_sub((first * size_of::<u64>()) as u64);
                }
                // SAFETY: the caller's contract.
                unsafe { self.queue_chunk(problem, (schedule, items), [alpha, beta], &reached) }?;
            }
            beta = Raw::one(schedule.request.dtype);
        }
        Ok(())
    }

    /// # Safety
    /// As for [`Self::queue`]. A vector's stride is that of the columns of its `operands`.
    unsafe fn queue_chunk(
        &self,
        problem: &Problem,
        (schedule, items): (&Schedule, Range<usize>),
        [alpha, beta]: [Raw; 2],
        operands: &[Matrices],
    ) -> Result<()> {
        let mut factors = vec![Matrices::default(); problem.factors.len()];
        for (operand, &matrices) in problem.operands.iter().zip(operands) {
            if let Role::Factor(position) = operand.role {
                factors[position] = matrices;
            }
        }
        let [x, y] = [2, 1].map(|from_end| {
            let Matrices { items, strides } = operands[operands.len() - from_end];
            Padded { vectors: Batch { items, stride: strides.column }, padding: 0 }
        });
        let (dtype, last) = (schedule.request.dtype, schedule.stages.len() - 1);
        let card = self.partials.device().card();
        let stays_in_l2 = last > 0 && schedule.intermediate_len(0) * dtype.size() <= card.l2_bytes;
        let launch = |position: usize| {
            let stage = &schedule.stages[position];
            let between = |position| self.intermediate(schedule, position, items.start);
            let launch = Launch {
                device: self.partials.device(),
                dtype,
                stage,
                items: items.clone(),
                factors: &factors[stage.factors.clone()],
                shapes: &schedule.request.factors[stage.factors.clone()],
                x: position.checked_sub(1).map_or(x, between),
                y,
                alpha,
                beta,
                summation: self.summation(schedule),
                runs_backwards: (last - position) % 2 == 1,
                stays_in_l2,
            };
            if position == last {
                return launch;
            }
            Launch {
                y: between(position),
                alpha: Raw::one(dtype),
                beta: Raw::ZERO,
                summation: None,
                ..launch
            }
        };
        // SAFETY: the caller's contract.
        unsafe {
            match &schedule.overlap {
                Some(overlap) => mma::queue_both([launch(0), launch(1)], overlap, &self.counters),
                None => (0..=last).try_for_each(|position| launch(position).queue()),
            }
        }
    }

    fn summation(&self, schedule: &Schedule) -> Option<Summation> {
        let (sharing, ranges) = (self.grouping.sharing, self.grouping.ranges());
        (sharing != Sharing::None).then_some(Summation {
            sharing,
            ranges,
            partials: self.partials.address(),
            splits: schedule.splits,
            stacked: self.stacked.address(),
        })
    }

    /// Where the stage at `position` leaves the vectors of the chunk that starts at item `first`.
    fn intermediate(&self, schedule: &Schedule, position: usize, first: usize) -> Padded {
        let stage = &schedule.stages[position];
        let len = stage.padded_len() as u64;
        let before = (first as u64).wrapping_mul(len * schedule.request.dtype.size() as u64);
        let address = self.intermediates[position % 2].address().wrapping_sub(before);
        let items = Items { address, stride: len as i64, table: 0 };
        Padded { vectors: Batch { items, stride: 1 }, padding: stage.padding }
    }
}
