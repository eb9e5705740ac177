//! The factors of matrices that have too many rows for one block.
//!
//! The columns are halved until a panel is left: factor the left half, bring the right half up to
//! date with a substitution and a product, and factor that. Nearly all arithmetic is then in large
//! calls to GEMM.

use std::ops::Range;

use ferrokern_kernels::arch::WARP_SIZE;
use ferrokern_kernels::linalg::lu::{
    Factors, PANEL_WIDTH, PanelParams, SwapRowsParams, TRIANGLES, TallPanelParams,
};

use super::panels::PanelKernel;
use crate::linalg::launch::{launch_blocks, launch_teams, nearest};
use crate::linalg::triangular::{halve, part, substitute, subtract_product};
use crate::{Array, Field, Result, View, ViewMut};

/// One block has the whole of a panel that fits no registers. So above this height it is narrow, and GEMM does more
/// of the work.
const TALL_ROWS: usize = 1024;
const TALL_WIDTH: usize = 8;

/// Factors `matrices`, which are not empty, in place.
///
/// # Safety
/// `factors` must describe `matrices`, and records for them that nothing else is using.
pub unsafe fn factor<T: Field>(matrices: ViewMut<'_, T>, factors: Factors) -> Result<()> {
    let (batch, [n, _], _) = matrices.layout().matrices();
    Halves { matrices: matrices.view(), factors, len: batch.len() }.factor(0..n)
}

/// Only [`factor`] makes one, under its contract.
struct Halves<'a, T: Field> {
    matrices: View<'a, T>,
    factors: Factors,
    len: usize,
}

impl<T: Field> Halves<'_, T> {
    fn factor(&self, columns: Range<usize>) -> Result<()> {
        let (card, rows) = (self.matrices.device().card(), self.factors.n as usize - columns.start);
        let kernel = match card.forces::<TallPanelParams>() {
            true => None,
            false => card.search(|card| PanelKernel::holding::<T>(card, rows)),
        };
        let width = match &kernel {
            Some(kernel) => kernel.width(),
            None if rows > TALL_ROWS => TALL_WIDTH,
            None => PANEL_WIDTH as usize,
        };
        if columns.len() <= width {
            return self.factor_panel(kernel, columns);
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

    fn factor_panel(
        &self,
        kernel: Option<PanelKernel<PanelParams>>,
        columns: Range<usize>,
    ) -> Result<()> {
        let (device, n, len) = (self.matrices.device(), self.factors.n as usize, self.len as u64);
        let panel = PanelParams {
            factors: self.factors,
            first: columns.start as u32,
            width: columns.len() as u32,
        };
        // SAFETY: the contract of `factor`, and the columns before the panel have been applied to it.
        unsafe {
            if let Some(kernel) = kernel {
                kernel.launch(device, len, &panel)?;
            } else {
                let scratch =
                    Array::<T>::unwritten(device, "lu", &[self.len, PANEL_WIDTH as usize, n])?;
                let params = TallPanelParams { panel, scratch: scratch.address() };
                launch_teams(device, nearest::<_, T>(device, n)?, len, &params)?;
            }
            launch_blocks::<_, T>(
                device,
                len * n.div_ceil(WARP_SIZE as usize) as u64,
                &SwapRowsParams(panel),
            )
        }
    }
}
