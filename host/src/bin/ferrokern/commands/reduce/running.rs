//! Reduces a long file of narrow integers piece by piece, since the device would hold it in up to four times its size.
//!
//! The file is taken as `[outer, len, inner]`, and `len` is reduced. The pieces leave no trace in the result, unless the sum
//! of a mean or a norm passes 2⁵³.

use std::ops::Range;

use ferrokern::Device;
use ferrokern::dynamic::{
    Assign, BinaryOp, Dtype, DynArray, Input, Operation, Reduce, ReduceOp, Types, UnaryOp, Value,
};

use crate::Result;
use crate::npy::{self, Npy};

pub struct Running<'a> {
    device: &'a Device,
    x: &'a Npy,
    /// That of the result, which the pieces are given too.
    dtype: Dtype,
    op: ReduceOp,
    /// Those of the file that are reduced.
    axes: Range<usize>,
    extents: [usize; 3],
}

impl<'a> Running<'a> {
    /// `None` if the file is better uploaded whole.
    pub fn new(device: &'a Device, x: &'a Npy, types: &Types, of: Reduce) -> Option<Self> {
        let widens = types.work?.size() > x.dtype().bytes && !x.dtype().is_float();
        let axes = of.axis.map_or(0..x.shape.len(), |axis| axis..axis + 1);
        let extents = [0..axes.start, axes.clone(), axes.end..x.shape.len()]
            .map(|axes| x.shape[axes].iter().product());
        (widens && x.len() > npy::PIECE && !x.is_fortran).then_some(Self {
            device,
            x,
            dtype: types.written,
            op: of.op,
            axes,
            extents,
        })
    }

    pub fn compute(&self) -> Result<DynArray> {
        let [outer, len, inner] = self.extents;
        let shape = [&self.x.shape[..self.axes.start], &self.x.shape[self.axes.end..]].concat();
        let result = DynArray::new(self.device, self.dtype, &shape)?;
        for slabs in npy::pieces_of_rows(outer, len * inner) {
            let target = result.flat()?.part(slabs.start * inner..slabs.end * inner)?;
            Assign.run(&[self.of_slabs(slabs)?.flat()?.into()], &target)?;
        }
        Ok(result)
    }

    fn of_slabs(&self, slabs: Range<usize>) -> Result<DynArray> {
        use {BinaryOp as Join, ReduceOp::*};
        let [_, len, inner] = self.extents;
        let (op, join) = match self.op {
            Sum | Mean | Norm => (Sum, Join::Add),
            Product => (Product, Join::Mul),
            Min | ArgMin => (Min, Join::Min),
            Max | ArgMax => (Max, Join::Max),
        };
        let (mut total, mut indices) = (None::<DynArray>, None);
        for rows in npy::pieces_of_rows(len, inner) {
            let piece = self.upload(&slabs, &rows)?;
            let reduce = |op, terms: usize| {
                let reduce = Reduce { op, axis: Some(1), keeps_axes: false };
                self.apply(reduce, &vec![piece.clone().into(); terms])
            };
            let own = reduce(op, if self.op == Norm { 2 } else { 1 })?;
            let joined = total.as_ref().map_or(Ok(own.clone()), |old| self.map(join, old, own))?;
            if let ArgMin | ArgMax = self.op {
                let own = self.map(Join::Add, &reduce(self.op, 1)?, number(rows.start))?;
                indices = Some(match total.zip(indices) {
                    Some((old, indices)) => {
                        self.where_changed([old, joined.clone()], own, indices)?
                    }
                    None => own,
                });
            }
            total = Some(joined);
        }
        let total = indices.or(total).expect("there is at least one piece");
        match self.op {
            Mean => self.map(Join::Div, &total, number(len)),
            Norm => self.apply(UnaryOp::Sqrt, &[total.into()]),
            _ => Ok(total),
        }
    }

    /// Several `slabs` come with all their `rows`, so a piece is contiguous.
    fn upload(&self, slabs: &Range<usize>, rows: &Range<usize>) -> Result<DynArray> {
        let [_, len, inner] = self.extents;
        let shape = [slabs.len(), rows.len(), inner];
        let first = (slabs.start * len + rows.start) * inner;
        let mut piece = self.x.part(first..first + shape.iter().product::<usize>())?;
        piece.shape = shape.into();
        piece.upload_as(self.device, self.dtype)
    }

    /// The `later` indices where the extremes have changed, and else the `earlier` ones.
    fn where_changed(
        &self,
        [old, new]: [DynArray; 2],
        later: DynArray,
        earlier: DynArray,
    ) -> Result<DynArray> {
        let change = self.map(BinaryOp::Sub, &new, old)?;
        let change = self.apply(UnaryOp::Abs, &[change.into()])?;
        let has_changed = self.map(BinaryOp::Min, &change, number(1))?;
        self.map(BinaryOp::Max, &earlier, self.map(BinaryOp::Mul, &later, has_changed)?)
    }

    fn map(&self, op: BinaryOp, a: &DynArray, b: impl Into<Input>) -> Result<DynArray> {
        self.apply(op, &[a.clone().into(), b.into()])
    }

    fn apply(&self, op: impl Operation, inputs: &[Input]) -> Result<DynArray> {
        Ok(op.compute(self.device, inputs, self.dtype)?.0)
    }
}

fn number(value: usize) -> Input {
    Input::Scalar(Value::Integer(value as i128))
}
