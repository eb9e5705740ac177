//! A product that is planned once and run many times.

use std::fmt;

use ferrokern_kernels::elementwise::MapOp;
use ferrokern_kernels::operations::BinaryOp;
use ferrokern_kernels::scalar::{Dtype, Raw};

use super::OPERATION;
use super::indices::{Index, Indices};
use super::problem::{Problem, Structure};
use super::work::Work;
use crate::array::Untyped;
use crate::elementwise::{Source, fill, map};
use crate::error::require;
use crate::{Device, Error, Field, Result, View, ViewMut};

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

impl<T: Field> KronmultPlan<T> {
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
        let operands: Vec<_> =
            factors.iter().map(View::untyped).chain([x.untyped(), y.untyped()]).collect();
        // SAFETY: all are live views of the planned type, and y is borrowed exclusively.
        unsafe { self.plan.run([self.alpha.raw(), self.beta.raw()], &operands) }
    }
}

impl UntypedPlan {
    /// A plan for factors, x and y of these shapes. It serves any β, and is quickest if `reads_y` says
    /// whether that will differ from zero.
    pub fn new(
        device: &Device,
        dtype: Dtype,
        factors: (&[&[usize]], &Structure),
        [x, y]: [&[usize]; 2],
        indices: &Indices,
        reads_y: bool,
    ) -> Result<Self> {
        if !matches!(dtype.real(), Dtype::F32 | Dtype::F64) {
            return Err(Error::unsupported(OPERATION, dtype));
        }
        let problem = Problem::new(factors, (x, Some(y)), indices)?;
        for index in indices.all() {
            if let Index::OnDevice(rows) = index {
                device.check_same(OPERATION, [rows.device()])?;
            }
        }
        for operand in &problem.operands {
            indices.of(operand.role).map_or(Ok(()), |index| index.check(operand))?;
        }
        let is_empty = problem.items() == 0 || problem.lens.contains(&0);
        let work = (!is_empty)
            .then(|| Work::new(device, dtype, &problem, indices, factors.1.is_sum, reads_y));
        Ok(Self { device: device.clone(), dtype, work: work.transpose()?, problem })
    }

    /// The `operands` are the factors', then x, then y.
    ///
    /// # Safety
    /// They must have the planned type. The rows that items name must lie in live memory, and
    /// so must all of y unless β is 1. Those of y must lie apart from each other and from the inputs.
    pub unsafe fn run(&mut self, [alpha, mut beta]: [Raw; 2], operands: &[Untyped]) -> Result<()> {
        self.check(operands)?;
        let work = self.work.as_ref().filter(|_| !alpha.is_zero(self.dtype));
        if work.is_none_or(|work| !work.reaches_all_outputs()) {
            // SAFETY: the caller's contract.
            unsafe { scale(operands[operands.len() - 1], beta) }?;
            beta = Raw::one(self.dtype);
        }
        // SAFETY: the caller's contract. The operands have the planned shapes, which the tables were
        // checked against, and the scratch memory is borrowed exclusively.
        work.map_or(Ok(()), |work| unsafe { work.queue(&self.problem, [alpha, beta], operands) })
    }

    /// Whether it was made on this `device`, for operands of these `shapes`.
    pub fn is_for<'a>(&self, device: &Device, shapes: impl Iterator<Item = &'a [usize]>) -> bool {
        self.device.is_same(device)
            && shapes.eq(self.problem.operands.iter().map(|of| &of.shape[..]))
    }

    pub fn has_scratch(&self) -> bool {
        self.work.as_ref().is_some_and(Work::has_scratch)
    }

    fn stages(&self) -> String {
        let terms = self.work.iter().flat_map(Work::terms).map(ToString::to_string);
        terms.collect::<Vec<_>>().join(" + ")
    }

    fn check(&self, operands: &[Untyped]) -> Result<()> {
        let [planned, given] =
            [self.problem.operands.len(), operands.len()].map(|len| len.saturating_sub(2));
        require!(
            operands.len() == planned + 2,
            OPERATION,
            "the plan is for {planned} factors, not {given}"
        );
        for (view, operand) in operands.iter().zip(&self.problem.operands) {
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

impl<T> KronmultPlan<T> {
    pub(crate) fn stages(&self) -> String {
        self.plan.stages()
    }
}

impl<T> fmt::Debug for KronmultPlan<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.plan.fmt(f)
    }
}

impl fmt::Debug for UntypedPlan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("KronmultPlan")
            .field("items", &self.problem.items())
            .field("stages", &self.stages())
            .finish_non_exhaustive()
    }
}
