//! The factors of matrices that have too many rows for one block, or are too few to fill the card with a block each.
//!
//! The columns are halved until a panel is left: factor the left half, bring the right half up to
//! date with a substitution and a product, and factor that. Nearly all arithmetic is then in large
//! calls to GEMM.
//!
//! A few matrices would leave most of the card idle during each panel. So their last columns go by *look-ahead*: panel by panel, with
//! each launch applying one panel while it factors the next.

use std::ops::Range;

use ferrokern_kernels::arch::WARP_SIZE;
use ferrokern_kernels::linalg::lu::{
    Factors, LookAheadParams, PANEL_WIDTH, PanelParams, SwapRowsParams, TRIANGLES, TallPanelParams,
};

use super::panels::PanelKernel;
use crate::device::Card;
use crate::linalg::launch::{launch_blocks, launch_teams, nearest};
use crate::linalg::triangular::{halve, part, substitute, subtract_product};
use crate::{Array, Field, Result, View, ViewMut};

/// One block has the whole of a panel that fits no registers. So above this height it is narrow, and GEMM does more
/// of the work.
const TALL_ROWS: usize = 1024;
const TALL_WIDTH: usize = 8;

/// Look-ahead passes over all that is left of the matrices for each panel, which costs nothing while the panel takes longer.
/// On Hopper it pays with this many multiprocessors for each member, and up to this many elements for each multiprocessor.
const LOOK_AHEAD_MULTIPROCESSORS: usize = 4;
const LOOK_AHEAD_ELEMENTS: usize = 1 << 17;

/// Factors `matrices`, which are not empty, in place.
///
/// # Safety
/// `factors` must describe `matrices`, and records for them that nothing else is using.
pub unsafe fn factor<T: Field>(matrices: ViewMut<'_, T>, factors: Factors) -> Result<()> {
    let (batch, [n, _], _) = matrices.layout().matrices();
    Halves { matrices: matrices.view(), factors, len: batch.len() }.factor(0..n)
}

/// Whether a kernel is forced that only this module launches, other than those of look-ahead.
pub fn are_forced(card: &Card) -> bool {
    card.forces::<PanelParams>()
        || card.forces::<TallPanelParams>()
        || card.forces::<SwapRowsParams>()
}

/// Whether the last columns of so many `members`, with this many `rows`, go by look-ahead.
pub fn looks_ahead<T: Field>(card: &Card, members: usize, rows: usize) -> bool {
    let multiprocessors = card.multiprocessors as usize;
    let pays = members * LOOK_AHEAD_MULTIPROCESSORS <= multiprocessors
        && members * rows * rows <= LOOK_AHEAD_ELEMENTS * multiprocessors;
    (card.forces::<LookAheadParams>() || pays && !are_forced(card))
        && PanelKernel::<LookAheadParams>::choose::<T>(card, rows).is_some()
}

/// Only [`factor`] makes one, under its contract.
struct Halves<'a, T: Field> {
    matrices: View<'a, T>,
    factors: Factors,
    len: usize,
}

impl<T: Field> Halves<'_, T> {
    fn factor(&self, columns: Range<usize>) -> Result<()> {
        let rows = self.factors.n as usize - columns.start;
        let card = self.matrices.device().card();
        if columns.len() == rows && looks_ahead::<T>(card, self.len, rows) {
            return self.factor_with_look_ahead(columns);
        }
        let kernel = self.panel_kernel(rows);
        let width = match &kernel {
            Some(kernel) => kernel.width(),
            None if rows > TALL_ROWS => TALL_WIDTH,
            None => PANEL_WIDTH as usize,
        };
        if columns.len() <= width {
            self.factor_panel(kernel, &columns)?;
            return self.swap_rows(&columns);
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

    /// The `columns` are the last ones, and [`looks_ahead`] holds for them.
    fn factor_with_look_ahead(&self, columns: Range<usize>) -> Result<()> {
        let (device, members) = (self.matrices.device(), self.len as u64);
        let from = |first: usize| first..columns.end.min(first + PANEL_WIDTH as usize);
        let mut panel = from(columns.start);
        self.factor_panel(self.panel_kernel(columns.len()), &panel)?;
        while panel.end < columns.end {
            panel = from(panel.end);
            let kernel = PanelKernel::choose::<T>(device.card(), columns.end - panel.start)
                .expect("a variant holds a taller panel");
            let params = LookAheadParams { panel: self.panel(&panel), members };
            let strips = members * u64::from(params.strips());
            // SAFETY: the contract of `factor`, the previous panel is factored, and all before it have been applied.
            unsafe { kernel.launch_beside(device, members, strips, &params) }?;
        }
        self.swap_rows(&panel)
    }

    fn panel_kernel(&self, rows: usize) -> Option<PanelKernel<PanelParams>> {
        let card = self.matrices.device().card();
        PanelKernel::choose::<T>(card, rows).filter(|_| !card.forces::<TallPanelParams>())
    }

    /// By the `kernel` if that is wide enough, and else as a tall panel.
    fn factor_panel(
        &self,
        kernel: Option<PanelKernel<PanelParams>>,
        columns: &Range<usize>,
    ) -> Result<()> {
        let (device, n, len) = (self.matrices.device(), self.factors.n as usize, self.len as u64);
        let panel = self.panel(columns);
        // SAFETY: the contract of `factor`, and the columns before the panel have been applied to it.
        unsafe {
            if let Some(kernel) = kernel.filter(|kernel| kernel.width() >= columns.len()) {
                return kernel.launch(device, len, &panel);
            }
            let scratch =
                Array::<T>::unwritten(device, "lu", &[self.len, PANEL_WIDTH as usize, n])?;
            let params = TallPanelParams { panel, scratch: scratch.address() };
            launch_teams(device, nearest::<_, T>(device, n)?, len, &params)
        }
    }

    /// Repeats the swaps of a factored panel in the other columns.
    fn swap_rows(&self, columns: &Range<usize>) -> Result<()> {
        let blocks = self.len as u64 * self.factors.n.div_ceil(WARP_SIZE.into());
        let params = SwapRowsParams(self.panel(columns));
        // SAFETY: the contract of `factor`, and the panel's pivots are rows of the matrices.
        unsafe { launch_blocks::<_, T>(self.matrices.device(), blocks, &params) }
    }

    fn panel(&self, columns: &Range<usize>) -> PanelParams {
        let (first, width) = (columns.start as u32, columns.len() as u32);
        PanelParams { factors: self.factors, first, width }
    }
}
