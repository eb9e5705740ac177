//! Makes large systems of equations shorter by QR, before one group takes each.

use super::blocked::is_blocked;
use crate::linalg::shapes::{joined, rectangular};
use crate::{Array, Field, Result, View};

const OPERATION: &str = "lstsq";

/// The matrices [A B] of systems with the same solutions and singular values and fewer rows, if these are too large for
/// one group to do well. If they have no more rows than columns, they are upper triangular.
///
/// This is TSQR: the rows are cut into parts, which make a batch, and their triangles R take their place.
pub fn shorten<T: Field>(a: View<'_, T>, b: View<'_, T>) -> Result<Option<Array<T>>> {
    let ((systems, [mut rows, n]), (_, [_, sides])) =
        (rectangular(OPERATION, a.shape())?, rectangular(OPERATION, b.shape())?);
    let (device, width, len) = (a.device(), n + sides, systems.iter().product::<usize>());
    let is_tall = |rows: usize| {
        rows >= 2 * width && rows * width * size_of::<T>() > device.card().shared_bytes as usize
    };
    let mut shortened: Option<Array<T>> = None;
    while is_tall(rows) || (shortened.is_none() && rows >= n && is_blocked(a)) {
        // A multiprocessor holds several parts, unless they are so wide that GEMM does the work.
        let fitting = device.card().shared_bytes as usize / 4 / (width * size_of::<T>());
        let parts =
            if fitting >= 4 * width { rows.div_ceil(fitting) } else { rows.div_ceil(16 * width) };
        let height = rows.div_ceil(parts);
        let mut padded = device.zeros(joined(systems, [parts * height, width]))?;
        let mut whole = padded.view_mut().slice(systems.len(), ..rows)?;
        if let Some(both) = &shortened {
            whole.copy_from(both)?;
        } else {
            whole.view_mut().slice(systems.len() + 1, ..n)?.copy_from(a)?;
            whole.slice(systems.len() + 1, n..)?.copy_from(b)?;
        }
        let triangles = padded.reshape([len * parts, height, width])?.qr()?.r()?;
        rows = parts * width.min(height);
        shortened = Some(triangles.reshape(joined(systems, [rows, width]))?);
    }
    Ok(shortened)
}
