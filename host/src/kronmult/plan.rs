//! A product that is planned once and run many times.

use std::fmt;
use std::sync::Arc;

use arrayvec::ArrayVec;
use ferrokern_kernels::gemm::Matrices;
use ferrokern_kernels::index::Items;
use ferrokern_kernels::kronmult::MAX_FACTORS;

use super::OPERATION;
use super::grouping::{Grouping, Sharing};
use super::problem::{Indices, Problem};
use super::schedule::Schedule;
use super::stage::{Batch, Launch, Summation};
use super::tiling::FactorShape;
use crate::device::Buffer;
use crate::error::require;
use crate::{Binary, Device, Error, Float, Result, View, ViewMut};

/// A [`Kronmult`](crate::Kronmult) with its indices checked and its memory set aside.
///
/// A run allocates nothing and does not wait. The plan holds 8 bytes per item for each index, and 16
/// more if indexed outputs are shared. Its scratch memory is at most 256 MiB, or two vectors if that
/// is more.
pub struct KronmultPlan<T> {
    device: Device,
    problem: Problem,
    alpha: T,
    beta: T,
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
    pub(super) fn new(
        device: &Device,
        problem: Problem,
        indices: &Indices,
        alpha: T,
        beta: T,
    ) -> Result<Self> {
        let is_empty = [problem.batch, problem.x.columns(), problem.y.columns()].contains(&0);
        let work = if is_empty { None } else { Some(Work::new::<T>(device, &problem, indices)?) };
        Ok(Self { device: device.clone(), problem, alpha, beta, work })
    }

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
        mut y: ViewMut<'_, T>,
    ) -> Result<()> {
        self.check(factors, x, y.view())?;
        let Some(work) = self.work.as_ref().filter(|_| self.alpha != T::default()) else {
            return scale(y, self.beta);
        };
        let mut beta = self.beta;
        if !work.grouping.reaches_all_outputs {
            scale(y.view_mut(), beta)?;
            beta = T::UNITY;
        }

        let Work { grouping, schedule, .. } = work;
        let vectors = |view: View<'_, T>, operand| Batch {
            items: items_of(view, 1, grouping.table(operand)),
            stride: view.strides()[view.shape().len() - 1] as i64,
            padding: 0,
        };
        let (x, y) = (vectors(x, factors.len()), vectors(y.view(), factors.len() + 1));
        let matrices = |index: usize| {
            let (_, shape, strides) = factors[index].layout().matrices();
            (Matrices { items: items_of(factors[index], 2, grouping.table(index)), strides }, shape)
        };

        for first in (0..self.problem.batch).step_by(schedule.chunk) {
            let mut input = x;
            for (position, stage) in schedule.stages.iter().enumerate() {
                let factors: ArrayVec<_, MAX_FACTORS> =
                    stage.factors.clone().map(matrices).collect();
                let mut launch = Launch {
                    device: &self.device,
                    dtype: T::DTYPE,
                    stage,
                    items: first..self.problem.batch.min(first + schedule.chunk),
                    factors: &factors,
                    x: input,
                    y,
                    alpha: self.alpha.raw(),
                    beta: beta.raw(),
                    summation: work.summation(),
                    runs_backwards: (schedule.stages.len() - position).is_multiple_of(2),
                };
                if position + 1 < schedule.stages.len() {
                    input = work.intermediate::<T>(position, first);
                    launch = Launch {
                        y: input,
                        alpha: T::UNITY.raw(),
                        beta: 0,
                        summation: None,
                        ..launch
                    };
                }
                // SAFETY: the views have the planned shapes, the tables were checked against those,
                // and y and the scratch memory are borrowed exclusively.
                unsafe { launch.queue() }?;
            }
        }
        Ok(())
    }

    fn check(&self, factors: &[View<'_, T>], x: View<'_, T>, y: View<'_, T>) -> Result<()> {
        let planned = self.problem.factors.len();
        require!(
            factors.len() == planned,
            OPERATION,
            "the plan is for {planned} factors, not {}",
            factors.len()
        );
        for (view, operand) in factors.iter().chain([&x, &y]).zip(self.problem.operands()) {
            self.device.check_same(OPERATION, [view.device()])?;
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
    fn new<T: Float>(device: &Device, problem: &Problem, indices: &Indices) -> Result<Self> {
        let grouping = Grouping::new(device, problem, indices)?;
        let sums = grouping.sharing != Sharing::None;
        let shapes = problem.factors.iter().map(|factor| {
            let [rows, columns] = factor.matrix();
            FactorShape { rows, columns, is_common: factor.rows.is_none() }
        });

        let schedule =
            Schedule::cached(device.card(), T::DTYPE, shapes.collect(), problem.batch, sums)
                .ok_or_else(|| Error::unsupported(OPERATION, "these factors on this card"))?;

        let last = schedule.stages.last().and_then(|stage| stage.tiling.as_ref()).filter(|_| sums);
        let splits = last.map_or(1, |tiling| {
            tiling.splits(device.card(), schedule.chunk).min(schedule.most_splits)
        });
        let partial_pitch = schedule.stages.last().map_or(0, |stage| stage.partial_pitch(T::DTYPE));
        let buffer = |len: usize| Buffer::new(device, len * size_of::<T>());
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
    fn intermediate<T>(&self, position: usize, first: usize) -> Batch {
        let stage = &self.schedule.stages[position];
        let len = stage.padded_len() as u64;
        let before = (first as u64).wrapping_mul(len * size_of::<T>() as u64);
        let address = self.intermediates[position % 2].address().wrapping_sub(before);
        Batch {
            items: Items { address, stride: len as i64, table: 0 },
            stride: 1,
            padding: stage.padding,
        }
    }
}

/// The items of an operand that has `rank` axes when it is common to all.
fn items_of<T: Float>(view: View<'_, T>, rank: usize, table: u64) -> Items {
    let stride = if view.shape().len() > rank { view.strides()[0] as i64 } else { 0 };
    Items { address: view.address(), stride, table }
}

fn scale<T: Float>(mut y: ViewMut<'_, T>, beta: T) -> Result<()> {
    match beta {
        _ if beta == T::UNITY => Ok(()),
        _ if beta == T::default() => y.fill(T::default()),
        _ => Binary::Mul.run_in_place(y, beta),
    }
}

impl<T> fmt::Debug for KronmultPlan<T> {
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
