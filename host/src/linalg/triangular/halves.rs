//! Triangular systems of any order: halved, with a product in between, until a kernel takes them.

use std::ops::Range;

use ferrokern_kernels::linalg::triangular::{Triangle, TrsmParams, TrsvParams};

use crate::linalg::launch::{batches, launch_teams, nearest};
use crate::{Field, Gemm, Result, View, ViewMut};

/// From this many right-hand sides on, a thread for each beats a team for each.
const MANY_COLUMNS: usize = 16;

/// Replaces `x` by T⁻¹·`x` for one or two `triangles` T of `matrices`, in turn. Both batches have
/// one shape, and are not empty.
pub fn substitute<T: Field>(
    matrices: View<'_, T>,
    triangles: &[Triangle],
    mut x: ViewMut<'_, T>,
) -> Result<()> {
    let (device, (_, [n, columns], _)) = (matrices.device(), x.layout().matrices());
    let (operands, first) = (batches([matrices, x.view()]), triangles[0]);
    let trsv = nearest::<TrsvParams, T>(device, n)?;
    let trsm = nearest::<TrsmParams, T>(device, n)?;
    let size = if columns < MANY_COLUMNS { trsv.spec.size } else { trsm.spec.size } as usize;

    if n <= size && columns < MANY_COLUMNS {
        let params = TrsvParams {
            matrices: operands,
            triangles: [first, triangles[triangles.len() - 1]],
            sweeps: triangles.len() as u32,
        };
        // SAFETY: both are live batches of these shapes, and X is borrowed exclusively.
        return unsafe { launch_teams(device, trsv, operands.len * columns as u64, &params) };
    }
    for &triangle in triangles {
        if n <= size {
            let params = TrsmParams { matrices: operands, triangle };
            let strips = (columns as u64).div_ceil(trsm.threads.into());
            // SAFETY: as above.
            unsafe { launch_teams(device, trsm, operands.len * strips, &params) }?;
        } else {
            substitute_halves(matrices, triangle, x.view_mut(), size)?;
        }
    }
    Ok(())
}

fn substitute_halves<T: Field>(
    matrices: View<'_, T>,
    triangle: Triangle,
    x: ViewMut<'_, T>,
    unit: usize,
) -> Result<()> {
    let (_, [n, columns], _) = x.layout().matrices();
    let (upper, lower) = halve(0..n, unit);
    let (first, second) = if triangle.is_lower { (&upper, &lower) } else { (&lower, &upper) };
    let (x1, x2) = (part(x.view(), first, &(0..columns))?, part(x.view(), second, &(0..columns))?);
    // SAFETY: the halves of X do not overlap, and X is borrowed exclusively.
    unsafe {
        substitute(part(matrices, first, first)?, &[triangle], x1.assume_exclusive())?;
        subtract_product(part(matrices, second, first)?, x1, x2.assume_exclusive())?;
        substitute(part(matrices, second, second)?, &[triangle], x2.assume_exclusive())
    }
}

/// Splits a range of more than one `unit` near its middle, after a whole number of them.
pub fn halve(range: Range<usize>, unit: usize) -> (Range<usize>, Range<usize>) {
    let middle = range.start + range.len().div_ceil(2 * unit) * unit;
    (range.start..middle, middle..range.end)
}

/// Some rows and columns of each matrix.
pub fn part<'a, T: Field>(
    matrices: View<'a, T>,
    rows: &Range<usize>,
    columns: &Range<usize>,
) -> Result<View<'a, T>> {
    let rank = matrices.shape().len();
    matrices.slice(rank - 2, rows.clone())?.slice(rank - 1, columns.clone())
}

/// C ← C − A·B.
pub fn subtract_product<T: Field>(a: View<'_, T>, b: View<'_, T>, c: ViewMut<'_, T>) -> Result<()> {
    Gemm::new().alpha(T::MINUS_ONE).beta(T::UNITY).run(a, b, c)
}
