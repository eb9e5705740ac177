//! The symmetric eigenproblem of large matrices, by divide and conquer.
//!
//! The QR iteration is one long chain of rotations. Here it only sees the leaves of the tridiagonal form, which make a
//! batch. Each level then merges pairs of them, with a GEMM for their vectors, and the reflectors are applied by panels.

use ferrokern_kernels::linalg::orthogonal::{Divide, Merge};

use super::blocked::Panels;
use super::plan::launch;
use super::{as_column, report_flaws};
use crate::linalg::launch::batches;
use crate::linalg::shapes::{joined, square};
use crate::linalg::triangular::{clear, part};
use crate::{Array, Binary, ConditionReport, Eigh, Float, Result, View, ViewMut};

const OPERATION: &str = "eigh";

/// The largest order of a leaf: one that a warp takes.
const LEAF: usize = 32;

/// Up to this order the iteration takes fewer instructions than the merges.
pub const MOST_UNDIVIDED: usize = 3 * LEAF;

/// Decomposes a batch that is not empty, of an order above that of a leaf, into outputs that have been checked.
pub fn decompose<T: Float>(
    a: View<'_, T>,
    (mut values, vectors): (ViewMut<'_, T>, Option<ViewMut<'_, T>>),
    report: &mut ConditionReport,
) -> Result<()> {
    let (device, (batch, n)) = (a.device(), square(OPERATION, a.shape())?);
    let (len, leaves) = (batch.iter().product::<usize>(), n.div_ceil(LEAF).next_power_of_two());
    let (order, new) = (n.div_ceil(leaves), |shape| {
        Array::<T>::unwritten(device, OPERATION, &joined(batch, shape))
    });
    let (packed, taus, unit) = (new([n - 1; 2])?, new([n - 1, 1])?, new([1, 1])?);
    let (torn, joints) = (new([leaves * order, order])?, new([leaves, 1])?);
    let matrices =
        batches([a, packed.view().t(), taus.view(), torn.view(), joints.view(), unit.view()]);
    // SAFETY: A is live, and the results have just been made for its shape.
    unsafe {
        launch::<T, _>(
            device,
            OPERATION,
            Divide { matrices, leaves: leaves as u32, statuses: report.address() },
        )
    }?;

    let torn = torn.reshape([len * leaves, order, order])?;
    let (spectra, bases) = conquer(torn.view(), joints.view().reshape([len * leaves, 1, 1])?, len)?;
    let (spectra, bases) = (
        spectra.reshape(joined(batch, [leaves * order, 1]))?,
        bases.reshape(joined(batch, [leaves * order; 2]))?,
    );
    Binary::Mul.run(
        part(spectra.view(), &(0..n), &(0..1))?,
        &unit,
        values.view_mut().insert_axis(batch.len() + 1)?,
    )?;
    report_flaws(as_column(values.view())?, report)?;

    let Some(mut vectors) = vectors else { return Ok(()) };
    let panels =
        Panels { packed: packed.view().t(), taus: taus.view().select(batch.len() + 1, 0)? };
    vectors.view_mut().slice(batch.len(), ..1)?.copy_from(part(bases.view(), &(0..1), &(0..n))?)?;
    let rest = part(bases.view(), &(1..n), &(0..n))?;
    panels.multiply(report, Some(rest), vectors.view_mut().slice(batch.len(), 1..)?, false)?;
    clear(vectors, (report, batch), false)
}

/// The eigenvalues and eigenvectors of `len` tridiagonal matrices, from their `leaves` and the entry after each.
fn conquer<T: Float>(
    leaves: View<'_, T>,
    joints: View<'_, T>,
    len: usize,
) -> Result<(Array<T>, Array<T>)> {
    let (device, mut count, mut order) = (leaves.device(), leaves.shape()[0], leaves.shape()[1]);
    let new = |shape: &[usize]| Array::<T>::unwritten(device, OPERATION, shape);
    let (mut spectra, mut bases) = (new(&[count, order])?, new(leaves.shape())?);
    // A leaf that fails has eigenvalues of NaN, which the merges pass on.
    _ = Eigh::new().run(leaves, spectra.view_mut(), bases.view_mut())?;
    while count > len {
        let (pairs, step) = (count / 2, leaves.shape()[0] / count);
        let (merged, mixing) = (new(&[pairs, 2 * order, 1])?, new(&[pairs, 2 * order, 2 * order])?);
        let matrices = batches([
            spectra.view().reshape(merged.shape())?,
            bases.view().reshape([pairs, 2 * order, order])?,
            joints.slice(0, step - 1..)?.step_by(0, 2 * step as isize)?,
            merged.view(),
            mixing.view(),
        ]);
        // SAFETY: all are live and of these shapes, and the results are new.
        unsafe { launch::<T, _>(device, OPERATION, Merge { matrices }) }?;
        bases = bases.view().reshape([count, order, order])?.matmul(mixing.view().reshape([
            count,
            order,
            2 * order,
        ])?)?;
        (spectra, count, order) = (merged, pairs, 2 * order);
    }
    Ok((spectra, bases))
}
