//! The factors of matrices that do not fit on chip.
//!
//! The columns are halved until a panel is left: factor the left half, bring the right half up to
//! date with a substitution and a product, and factor that. Nearly all arithmetic is then in large
//! calls to GEMM.

use std::ops::Range;

use ferrokern_kernels::linalg::lu::{Factors, PANEL_WIDTH, PanelParams, SwapRowsParams, TRIANGLES};

use crate::linalg::launch::{launch_teams, launch_threads, nearest};
use crate::linalg::triangular::{halve, part, substitute, subtract_product};
use crate::{Array, Float, Result, View, ViewMut};

/// One block has a whole panel, so above this height it is narrow, and GEMM does more of the work.
const TALL_ROWS: usize = 1024;
const TALL_WIDTH: usize = 8;

/// Factors `matrices`, which are not empty, in place.
///
/// # Safety
/// `factors` must describe `matrices`, and records for them that nothing else is using.
pub unsafe fn factor<T: Float>(matrices: ViewMut<'_, T>, factors: Factors) -> Result<()> {
    let (batch, [n, _], _) = matrices.layout().matrices();
    let shape = [batch.len(), PANEL_WIDTH as usize, n];
    let scratch = Array::unwritten(matrices.device(), "lu", &shape)?;
    Blocked { matrices: matrices.view(), factors, scratch }.factor(0..n)
}

/// Only [`factor`] makes one, under its contract.
struct Blocked<'a, T: Float> {
    matrices: View<'a, T>,
    factors: Factors,
    scratch: Array<T>,
}

impl<T: Float> Blocked<'_, T> {
    fn factor(&self, columns: Range<usize>) -> Result<()> {
        let is_tall = self.factors.n as usize - columns.start > TALL_ROWS;
        let width = if is_tall { TALL_WIDTH } else { PANEL_WIDTH as usize };
        if columns.len() <= width {
            return self.factor_panel(columns);
        }
        let (left, right) = halve(columns, width);
        let below = left.end..self.factors.n as usize;
        self.factor(left.clone())?;
        let [l11, l21] = [&left, &below].map(|rows| part(self.matrices, rows, &left));
        let [a12, a22] = [&left, &below].map(|rows| part(self.matrices, rows, &right));
        let (a12, a22) = (a12?, a22?);
        // SAFETY: the four parts of the writable matrices do not overlap.
        unsafe {
            substitute(l11?, &TRIANGLES[..1], a12.assume_exclusive())?;
            subtract_product(l21?, a12, a22.assume_exclusive())?;
        }
        self.factor(right)
    }

    fn factor_panel(&self, columns: Range<usize>) -> Result<()> {
        let (device, n) = (self.matrices.device(), self.factors.n as usize);
        let len = self.scratch.shape()[0] as u64;
        let panel = PanelParams {
            factors: self.factors,
            first: columns.start as u32,
            width: columns.len() as u32,
            scratch: self.scratch.address(),
        };
        let outside = len * (n - columns.len()) as u64;
        // SAFETY: the contract of `factor`, and the columns before the panel have been applied to it.
        unsafe {
            launch_teams(device, nearest::<_, T>(device, n - columns.start)?, len, &panel)?;
            launch_threads::<_, T>(device, outside, &SwapRowsParams { panel, len })
        }
    }
}
