//! The shapes that inverses and solutions take, by NumPy's rules.

use crate::array::layout::{Shape, common_shape};
use crate::error::require;
use crate::{Error, Float, Result, View, ViewMut};

/// The batch axes of square matrices, and their order.
pub fn square<'a>(operation: &str, shape: &'a [usize]) -> Result<(&'a [usize], usize)> {
    match shape {
        [batch @ .., rows, columns] if rows == columns => Ok((batch, *rows)),
        _ => Err(Error::invalid(
            operation,
            format_args!("shape {shape:?} is not a square matrix or a batch of them"),
        )),
    }
}

/// Fails unless `x` can hold the inverses of `a`.
pub fn check_inverse<T: Float>(operation: &str, a: View<'_, T>, x: &ViewMut<'_, T>) -> Result<()> {
    x.device().check_same(operation, [a.device()])?;
    square(operation, a.shape())?;
    require!(
        x.shape() == a.shape(),
        operation,
        "A has shape {:?}, but the output has shape {:?}",
        a.shape(),
        x.shape()
    );
    Ok(())
}

/// The shape of the X of A·X = B.
pub fn solution_shape(a: &[usize], b: &[usize]) -> Result<Shape> {
    let (a_batch, n) = square("solve", a)?;
    let refuse = |cause| {
        Error::invalid("solve", format_args!("A has shape {a:?} and B has shape {b:?}: {cause}"))
    };
    let (b_batch, core) = b.split_at(b.len().saturating_sub(2));
    if core.first() != Some(&n) {
        return Err(refuse(if b.len() > 1 && b.last() == Some(&n) {
            "their rows differ in number; a batch of vectors needs a last axis of length 1"
        } else {
            "their rows differ in number"
        }));
    }
    let mut shape = common_shape(a_batch, b_batch)
        .ok_or_else(|| refuse("the batches do not broadcast together"))?;
    shape.extend(core.iter().copied());
    Ok(shape)
}

/// Checks the operands of A·X = B, and returns B and X as batches of matrices of one shape.
pub fn as_systems<'b, 'x, T: Float>(
    a: View<'_, T>,
    b: View<'b, T>,
    x: ViewMut<'x, T>,
) -> Result<(View<'b, T>, ViewMut<'x, T>)> {
    x.device().check_same("solve", [a.device(), b.device()])?;
    let shape = solution_shape(a.shape(), b.shape())?;
    require!(
        *x.shape() == *shape,
        "solve",
        "the solution has shape {shape:?}, but the output has shape {:?}",
        x.shape()
    );
    let (b, x) = match b.shape() {
        [_] => (b.insert_axis(1)?, x.insert_axis(shape.len())?),
        _ => (b, x),
    };
    Ok((b.broadcast(x.shape())?, x))
}
