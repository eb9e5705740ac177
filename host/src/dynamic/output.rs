//! How a result gets into an output that may have another type, or overlap an input.

use super::operation::arrays;
use super::{Assign, Dtype, DynArray, Input, Operation};
use crate::array::Untyped;
use crate::array::foreign::check_output;
use crate::{Error, Result};

/// An operation that is about to write `out`.
pub struct Output<'a> {
    operation: &'a str,
    out: &'a DynArray,
    /// Whether writing straight to it could spoil an input.
    is_shared: bool,
    is_read: bool,
}

impl<'a> Output<'a> {
    pub fn new(operation: &'a str, inputs: &[Input], out: &'a DynArray) -> Self {
        let is_shared = arrays(inputs).any(|input| input.may_overlap(out));
        Self { operation, out, is_shared, is_read: false }
    }

    /// For an elementwise operation, which may work in place.
    pub fn elementwise(operation: &'a str, inputs: &[Input], out: &'a DynArray) -> Self {
        let is_shared = arrays(inputs).any(|input| **input != **out && input.may_overlap(out));
        Self { operation, out, is_shared, is_read: false }
    }

    /// Says whether the operation reads the output first.
    pub fn read_if(self, is_read: bool) -> Self {
        Self { is_read, ..self }
    }

    /// Has `compute` write a result of `dtype`: straight to the output if it can, else to a new array
    /// that is then copied there. What it is given is live, and lies apart from itself and from the
    /// inputs, unless an elementwise operation works in place.
    pub fn write<R>(self, dtype: Dtype, compute: impl FnOnce(Untyped) -> Result<R>) -> Result<R> {
        let (out, held) = (self.out, self.out.dtype());
        check_output(&out.untyped().layout)?;
        if !self.is_shared && held == dtype {
            return compute(out.untyped());
        }
        let widens = held.size() < dtype.size()
            && held.real().is_float()
            && dtype.real().is_float()
            && held.is_complex() == dtype.is_complex();
        let stand_in = match self.is_read {
            false => DynArray::new(out.device(), dtype, out.shape())?,
            true if held == dtype || widens => out.cast(dtype)?,
            true => {
                let types = format_args!("adding {dtype} to an output of {held}");
                return Err(Error::unsupported(self.operation, types));
            }
        };
        let outcome = compute(stand_in.untyped())?;
        Assign.run(&[stand_in.into()], out).map(|()| outcome)
    }
}
