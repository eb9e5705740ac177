//! The shapes that inverses, solutions and decompositions take, by NumPy's rules.

use ferrokern_kernels::linalg::orthogonal::MOST_LINES;

use crate::array::layout::{Shape, common_shape};
use crate::error::require;
use crate::{Element, Error, Field, Result, View, ViewMut};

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

/// The batch axes of any matrices that can be decomposed, and their rows and columns.
pub fn rectangular<'a>(operation: &str, shape: &'a [usize]) -> Result<(&'a [usize], [usize; 2])> {
    let Some((batch, &[rows, columns])) = shape.split_last_chunk() else {
        let cause = format_args!("shape {shape:?} is not a matrix or a batch of them");
        return Err(Error::invalid(operation, cause));
    };
    require!(
        rows.max(columns) <= MOST_LINES,
        operation,
        "shape {shape:?} has over 2³⁰ rows or columns"
    );
    Ok((batch, [rows, columns]))
}

/// Fails unless `x` can hold the inverses of `a`.
pub fn check_inverse<T: Field>(operation: &str, a: View<'_, T>, x: &ViewMut<'_, T>) -> Result<()> {
    square(operation, a.shape())?;
    check_output(operation, "A", a, x, a.shape())
}

/// Fails unless the output `x` for the result of this `name` has this `shape`, and the device of `a`.
pub fn check_output<T: Element>(
    operation: &str,
    name: &str,
    a: View<'_, T>,
    x: &ViewMut<'_, impl Element>,
    shape: &[usize],
) -> Result<()> {
    x.device().check_same(operation, [a.device()])?;
    require!(
        x.shape() == shape,
        operation,
        "{name} has shape {shape:?}, but the output has shape {:?}",
        x.shape()
    );
    Ok(())
}

/// The shape of a `batch` whose members have these extents.
pub fn joined<const N: usize>(batch: &[usize], member: [usize; N]) -> Shape {
    batch.iter().copied().chain(member).collect()
}

/// The shape of the X of A·X = B.
pub fn solution_shape(a: &[usize], b: &[usize]) -> Result<Shape> {
    image_shape("solve", a, b, square("solve", a)?.1)
}

/// The same for an A that need not be square.
pub fn least_squares_shape(a: &[usize], b: &[usize]) -> Result<Shape> {
    image_shape("lstsq", a, b, rectangular("lstsq", a)?.1[1])
}

/// The shape of a result with this many `rows` for each column of B, which has as many as the matrices A.
pub fn image_shape(operation: &str, a: &[usize], b: &[usize], rows: usize) -> Result<Shape> {
    let (a_batch, n) = (&a[..a.len() - 2], a[a.len() - 2]);
    let refuse = |cause| {
        Error::invalid(operation, format_args!("A has shape {a:?} and B has shape {b:?}: {cause}"))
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
    shape.extend([rows].into_iter().chain(core.get(1).copied()));
    Ok(shape)
}

/// Checks the operands of A·X = B, and returns B and X as batches of matrices of one shape.
pub fn as_systems<'b, 'x, T: Field>(
    a: View<'_, T>,
    b: View<'b, T>,
    x: ViewMut<'x, T>,
) -> Result<(View<'b, T>, ViewMut<'x, T>)> {
    x.device().check_same("solve", [a.device(), b.device()])?;
    check_output("solve", "the solution", a, &x, &solution_shape(a.shape(), b.shape())?)?;
    as_matrices(b, x)
}

/// B, and an X of its [`image_shape`], as matrices of one batch.
pub fn as_matrices<'b, 'x, T: Field>(
    b: View<'b, T>,
    x: ViewMut<'x, T>,
) -> Result<(View<'b, T>, ViewMut<'x, T>)> {
    let rank = x.shape().len();
    let (b, x) = match b.shape() {
        [_] => (b.insert_axis(1)?, x.insert_axis(rank)?),
        _ => (b, x),
    };
    Ok((to_batch_of(b, x.shape())?, x))
}

/// Broadcasts `matrices` to the batch of others, which have this `shape`.
pub fn to_batch_of<'a, T: Field>(matrices: View<'a, T>, shape: &[usize]) -> Result<View<'a, T>> {
    let (batch, (_, matrix, _)) = (&shape[..shape.len() - 2], matrices.layout().matrices());
    if matrices.shape()[..matrices.shape().len() - 2].iter().eq(batch) {
        return Ok(matrices);
    }
    matrices.broadcast(joined(batch, matrix))
}
