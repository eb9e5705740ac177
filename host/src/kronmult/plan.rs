//! A product that is planned once and run many times.

use std::fmt;
use std::sync::Arc;

use arrayvec::ArrayVec;
use ferrokern_kernels::elementwise::MapOp;
use ferrokern_kernels::gemm::Matrices;
use ferrokern_kernels::index::Items;
use ferrokern_kernels::kronmult::MAX_FACTORS;
use ferrokern_kernels::operations::BinaryOp;
use ferrokern_kernels::scalar::{Dtype, Raw};

use super::OPERATION;
use super::grouping::{Grouping, Sharing};
use super::problem::{Indices, Problem};
use super::schedule::Schedule;
use super::stage::{Batch, Launch, Summation};
use super::tiling::FactorShape;
use crate::array::Untyped;
use crate::device::Buffer;
use crate::elementwise::{Source, fill, map};
use crate::error::require;
use crate::{Device, Error, Float, Result, View, ViewMut};

/// A [`Kronmult`](crate::Kronmult) with its indices checked and its memory set aside.
///
/// A run allocates nothing and does not wait. The plan holds 8 bytes per item for each index, and 16
/// more if indexed outputs are shared. Its scratch memory is at most 256 MiB, or two vectors if that
/// is more.
pub struct KronmultPlan<T> {
    pub(super) plan: UntypedPlan,
    pub(super) alpha: T,
    pub(super) beta: T,
}

/// The same for any type, without α and β.
pub(crate) struct UntypedPlan {
    device: Device,
    dtype: Dtype,
    problem: Problem,
    /// `None` if some size is zero.
    work: Option<Work>,
}

struct Work {
    grouping: Grouping,
    schedule: Arc<Schedule>,
    /// Stages write to these in turn.
    intermediates: [Buffer; 2],
    partials: Buffer,
    splits: usize,
}

impl<T: Float> KronmultPlan<T> {
    /// Sets α for the runs to come.
    pub fn set_alpha(&mut self, alpha: T) {
        self.alpha = alpha;
    }

    /// Sets β for the runs to come.
    pub fn set_beta(&mut self, beta: T) {
        self.beta = beta;
    }

    /// Queues the product. The operands must have the planned shapes, and may have any strides.
    pub fn run(
        &mut self,
        factors: &[View<'_, T>],
        x: View<'_, T>,
        y: ViewMut<'_, T>,
    ) -> Result<()> {
        let factors: Vec<_> = factors.iter().map(View::untyped).collect();
        // SAFETY: all are live views of the planned type, and y is borrowed exclusively.
        unsafe {
            self.plan.run([self.alpha.raw(), self.beta.raw()], &factors, x.untyped(), y.untyped())
        }
    }
}

impl UntypedPlan {
    /// A plan for factors, x and y of these shapes.
    pub fn new(
        device: &Device,
        dtype: Dtype,
        factors: &[&[usize]],
        [x, y]: [&[usize]; 2],
        indices: &Indices,
    ) -> Result<Self> {
        if !matches!(dtype, Dtype::F32 | Dtype::F64) {
            return Err(Error::unsupported(OPERATION, dtype));
        }
        let problem = Problem::new(factors, x, y, indices)?;
        let is_empty = [problem.batch, problem.x.columns(), problem.y.columns()].contains(&0);
        let work = (!is_empty).then(|| Work::new(device, dtype, &problem, indices)).transpose()?;
        Ok(Self { device: device.clone(), dtype, problem, work })
    }

    /// # Safety
    /// The operands must have the planned type. The rows that items name must lie in live memory, and
    /// so must all of y unless β is 1. Those of y must lie apart from each other and from the inputs.
    pub unsafe fn run(
        &mut self,
        [alpha, mut beta]: [Raw; 2],
        factors: &[Untyped],
        x: Untyped,
        y: Untyped,
    ) -> Result<()> {
        self.check(factors, x, y)?;
        let (dtype, one) = (self.dtype, Raw::one(self.dtype));
        let work = self.work.as_ref().filter(|_| !alpha.is_zero(dtype));
        if work.is_none_or(|work| !work.grouping.reaches_all_outputs) {
            // SAFETY: the caller's contract.
            unsafe { scale(y, beta) }?;
            beta = one;
        }
        let Some(work @ Work { grouping, schedule, .. }) = work else { return Ok(()) };

        let vectors = |array: Untyped, operand| Batch {
            items: items_of(array, 1, grouping.table(operand)),
            stride: array.layout.strides()[array.shape().len() - 1] as i64,
            padding: 0,
        };
        let (x, y) = (vectors(x, factors.len()), vectors(y, factors.len() + 1));
        let matrices = |index: usize| {
            let (_, shape, strides) = factors[index].layout.matrices();
            (Matrices { items: items_of(factors[index], 2, grouping.table(index)), strides }, shape)
        };

        for first in (0..self.problem.batch).step_by(schedule.chunk) {
            let mut input = x;
            for (position, stage) in schedule.stages.iter().enumerate() {
                let factors: ArrayVec<_, MAX_FACTORS> =
                    stage.factors.clone().map(matrices).collect();
                let mut launch = Launch {
                    device: &self.device,
                    dtype,
                    stage,
                    items: first..self.problem.batch.min(first + schedule.chunk),
                    factors: &factors,
                    x: input,
                    y,
                    alpha,
                    beta,
                    summation: work.summation(),
                    runs_backwards: (schedule.stages.len() - position).is_multiple_of(2),
                };
                if position + 1 < schedule.stages.len() {
                    input = work.intermediate(dtype, position, first);
                    launch =
                        Launch { y: input, alpha: one, beta: Raw::ZERO, summation: None, ..launch };
                }
                // SAFETY: the caller's contract. The operands have the planned shapes, which the
                // tables were checked against, and the scratch memory is borrowed exclusively.
                unsafe { launch.queue() }?;
            }
        }
        Ok(())
    }

    fn check(&self, factors: &[Untyped], x: Untyped, y: Untyped) -> Result<()> {
        let planned = self.problem.factors.len();
        require!(
            factors.len() == planned,
            OPERATION,
            "the plan is for {planned} factors, not {}",
            factors.len()
        );
        for (view, operand) in factors.iter().chain([&x, &y]).zip(self.problem.operands()) {
            self.device.check_same(OPERATION, [view.device])?;
            require!(
                *view.shape() == *operand.shape,
                OPERATION,
                "{} has shape {:?}, but the plan is for {:?}",
                operand.role,
                view.shape(),
                operand.shape
            );
        }
        Ok(())
    }
}

impl Work {
    fn new(device: &Device, dtype: Dtype, problem: &Problem, indices: &Indices) -> Result<Self> {
        let grouping = Grouping::new(device, problem, indices)?;
        let sums = grouping.sharing != Sharing::None;
        let shapes = problem.factors.iter().map(|factor| {
            let [rows, columns] = factor.matrix();
            FactorShape { rows, columns, is_common: factor.rows.is_none() }
        });

        let schedule =
            Schedule::cached(device.card(), dtype, shapes.collect(), problem.batch, sums)
                .ok_or_else(|| Error::unsupported(OPERATION, "these factors on this card"))?;

        let last = schedule.stages.last().and_then(|stage| stage.tiling.as_ref()).filter(|_| sums);
        let splits = last.map_or(1, |tiling| {
            tiling.splits(device.card(), schedule.chunk).min(schedule.most_splits)
        });
        let partial_pitch = schedule.stages.last().map_or(0, |stage| stage.partial_pitch(dtype));
        let buffer = |len: usize| Buffer::new(device, len * dtype.size());
        let intermediate = |turn: usize| {
            buffer(if turn + 1 < schedule.stages.len() {
                schedule.chunk * schedule.intermediate_len
            } else {
                0
            })
        };
        let (intermediates, partials) = (
            [intermediate(0)?, intermediate(1)?],
            buffer(if splits > 1 { splits * partial_pitch } else { 0 })?,
        );
        Ok(Self { grouping, schedule, intermediates, partials, splits })
    }

    fn summation(&self) -> Option<Summation> {
        let (sharing, ranges) = (self.grouping.sharing, self.grouping.ranges());
        (sharing != Sharing::None).then_some(Summation {
            sharing,
            ranges,
            partials: self.partials.address(),
            splits: self.splits,
        })
    }

    /// Where the stage at `position` leaves the vectors of the chunk that starts at item `first`.
    fn intermediate(&self, dtype: Dtype, position: usize, first: usize) -> Batch {
        let stage = &self.schedule.stages[position];
        let len = stage.padded_len() as u64;
        let before = (first as u64).wrapping_mul(len * dtype.size() as u64);
        let address = self.intermediates[position % 2].address().wrapping_sub(before);
        Batch {
            items: Items { address, stride: len as i64, table: 0 },
            stride: 1,
            padding: stage.padding,
        }
    }
}

/// The items of an operand that has `rank` axes when it is common to all.
fn items_of(array: Untyped, rank: usize, table: u64) -> Items {
    let stride = if array.shape().len() > rank { array.layout.strides()[0] as i64 } else { 0 };
    Items { address: array.address, stride, table }
}

/// # Safety
/// Unless β is 1, y must be a live output.
unsafe fn scale(y: Untyped, beta: Raw) -> Result<()> {
    // SAFETY: the caller's contract.
    unsafe {
        match beta {
            _ if beta == Raw::one(y.dtype) => Ok(()),
            _ if beta.is_zero(y.dtype) => fill(Raw::ZERO, y),
            _ => map(MapOp::Binary(BinaryOp::Mul), &[Source::Array(y), Source::Scalar(beta)], y),
        }
    }
}

impl<T> fmt::Debug for KronmultPlan<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.plan.fmt(f)
    }
}

impl fmt::Debug for UntypedPlan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let stages = self.work.iter().flat_map(|work| &work.schedule.stages).map(|stage| {
            match &stage.tiling {
                Some(tiling) => {
                    let (teams, size, width) =
                        (tiling.teams.count, tiling.teams.size.get(), tiling.tiles.width.get());
                    format!(
                        "{:?} by {}, {teams} teams of {size}, width {width}",
                        stage.factors, tiling.variant.name
                    )
                }
                None => format!("{:?} by GEMM", stage.factors),
            }
        });
        f.debug_struct("KronmultPlan")
            .field("items", &self.problem.batch)
            .field("stages", &stages.collect::<Vec<_>>())
            .finish_non_exhaustive()
    }
}
