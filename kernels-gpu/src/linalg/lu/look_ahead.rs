//! A step of the right-looking elimination with look-ahead: a panel is factored while the one before it is applied.
//!
//! The columns are cut into strips of 32, and each is brought up to date with the previous panel:
//!
//! 1. One warp repeats the [swaps](super::swaps). Left of that panel, nothing more is due.
//! 2. It finds the strip's rows of U by substitution.
//! 3. All warps [subtract](super::update) their multiples from the rows below, each from 32 rows at a time.
//!
//! A strip has a block, but the next panel has a cluster, which goes on to [factor](super::panel) it. That is the longest
//! job, so those clusters come first in the grid. No block reads what one outside its cluster writes, and none waits for it.

use core::marker::PhantomData;
use core::ops::Range;

use cust_derive::DeviceCopyCore as DeviceCopy;

use super::panel::{Panel, substitute_forward};
use super::swaps::Swaps;
use super::update::{Strip, Update};
use super::{FactorPanel, Factors, PANEL_WIDTH, PanelParams, PanelSpec};
use crate::arch::{
    Target, WARP_SIZE, block_size, lane_index, sync_block, sync_cluster_memory, sync_warp,
    uniform_warp_index,
};
use crate::index::{array_of, div_rem};
use crate::kernel::{Kernel, Params};
use crate::matrix::Pitched;
use crate::scalar::Real;

/// More would not have the registers for a row of the panel.
const THREADS: u32 = 512;

const WIDTH: usize = PANEL_WIDTH as usize;

/// Launch as for the panel alone, and add [`strips`](Self::strips) blocks for each member, in whole clusters.
///
/// The 32 columns before the panel must be a factored panel, with its pivots, that no other column has seen yet. The launch
/// leaves the new panel in that state.
#[derive(Clone, Copy, Debug, DeviceCopy)]
#[repr(C)]
pub struct LookAheadParams {
    /// The panel to factor.
    pub panel: PanelParams,
    /// The length of the batch.
    pub members: u64,
}

impl Params for LookAheadParams {
    type Spec = PanelSpec;
}

impl LookAheadParams {
    /// How many strips a member has beside the two panels.
    pub fn strips(&self) -> u32 {
        self.strips_after() + self.previous().start.div_ceil(PANEL_WIDTH)
    }

    /// The columns of one of those. The ones after the panels take longer, so they come first.
    fn strip(&self, index: u32) -> Range<u32> {
        let (start, end) = match index.checked_sub(self.strips_after()) {
            None => (self.next().end + index * PANEL_WIDTH, self.panel.factors.n as u32),
            Some(index) => (index * PANEL_WIDTH, self.previous().start),
        };
        start..end.min(start + PANEL_WIDTH)
    }

    fn strips_after(&self) -> u32 {
        (self.panel.factors.n as u32 - self.next().end).div_ceil(PANEL_WIDTH)
    }

    fn previous(&self) -> Range<u32> {
        self.panel.first - PANEL_WIDTH..self.panel.first
    }

    fn next(&self) -> Range<u32> {
        self.panel.first..self.panel.first + self.panel.width
    }
}

/// A step with the updates of `U`, whose panel takes `CLUSTER` blocks.
pub struct LookAhead<U, const CLUSTER: u32>(PhantomData<U>);

impl<T: Real, U: Update<Real = T>, const CLUSTER: u32> Kernel for LookAhead<U, CLUSTER> {
    type Params = LookAheadParams;
    const SPEC: PanelSpec = FactorPanel::<T, WIDTH, THREADS, CLUSTER>::SPEC;
    const THREADS: u32 = THREADS;
    const BLOCKS_PER_SM: u32 = 1;
    const CLUSTER: u32 = CLUSTER;
    const TARGET: Target = if CLUSTER > 1 { Target::Sm90 } else { U::TARGET };

    unsafe fn run(params: &LookAheadParams, block: u64) {
        let (cluster, panel_blocks) = (u64::from(CLUSTER), params.members * u64::from(CLUSTER));
        let has_panel = block < panel_blocks;
        let (member, columns, rank, blocks) = if has_panel {
            (block / cluster, params.next(), (block % cluster) as u32, CLUSTER)
        } else {
            let (member, strip) = div_rem(block - panel_blocks, params.strips().into());
            (member, params.strip(strip as u32), 0, 1)
        };
        // Some blocks only fill up the last cluster. The strips beside them use no barrier of the cluster.
        if member >= params.members {
            return;
        }
        let sync_strip = || if blocks > 1 { sync_cluster_memory() } else { sync_block() };

        let factors = &params.panel.factors;
        let job =
            Job { matrix: factors.matrix(member).pitched(), panel: params.previous(), columns };
        if rank == 0 && uniform_warp_index() == 0 {
            job.swap_and_substitute(factors, member);
        }
        if job.needs_update() {
            sync_strip();
            let rows = job.panel.end + rank * block_size()..factors.n as u32;
            job.subtract::<U>(rows, blocks * block_size());
        }
        if has_panel {
            sync_strip();
            FactorPanel::<T, WIDTH, THREADS, CLUSTER>::run(&params.panel, block);
        }
    }
}

/// A factored panel, and the strip that it is applied to.
struct Job<T> {
    matrix: Pitched<T>,
    /// Its columns, and the rows of its steps.
    panel: Range<u32>,
    columns: Range<u32>,
}

impl<T: Real> Job<T> {
    fn needs_update(&self) -> bool {
        self.columns.start >= self.panel.end
    }

    /// Repeats the panel's swaps, and finishes the rows of its steps.
    ///
    /// # Safety
    /// Every lane of a block's first warp must reach this same call, with the strip to itself. It takes the block's
    /// scratch, and its own rows of shared memory.
    unsafe fn swap_and_substitute(&self, factors: &Factors, member: u64) {
        let swaps = Swaps::of_pivots(factors, member, self.panel.clone());
        let diagonal = self.multipliers(self.panel.clone());
        if self.needs_update() {
            diagonal.fetch(self.matrix);
        }
        let column = self.columns.start + lane_index();
        if column < self.columns.end {
            let mut risen = swaps.apply(self.matrix.right_of(column));
            if self.needs_update() {
                substitute_forward(&mut risen, |row| diagonal.row_of(row as u32));
            }
            swaps.put(self.matrix.right_of(column), &risen);
        }
    }

    /// Updates this block's share of the `rows`: one for each thread from their start on, and again after every `stride`.
    ///
    /// # Safety
    /// Every lane must reach this same call, with a barrier since [`Self::swap_and_substitute`].
    unsafe fn subtract<U: Update<Real = T>>(&self, rows: Range<u32>, stride: u32) {
        let (matrix, columns) =
            (self.matrix.right_of(self.columns.start), self.columns.end - self.columns.start);
        let own = matrix.right_of(lane_index().min(columns - 1));
        let of_u = array_of(|depth| own.at(self.panel.start + depth as u32, 0).load());
        let (mut top, in_block) = (rows.start, uniform_warp_index() * WARP_SIZE);
        while top + in_block < rows.end {
            let multipliers = self.multipliers(top..rows.end);
            multipliers.fetch(self.matrix);
            let strip = Strip {
                matrix,
                columns,
                top: self.panel.clone(),
                rows: top + in_block..rows.end.min(top + in_block + WARP_SIZE),
                // The warps of a block are enough to hide the wait.
                is_evicted: false,
            };
            U::subtract(&strip, &of_u, |row| multipliers.row_of(row - top));
            sync_warp();
            top += stride;
        }
    }

    /// The panel from the start of these `rows` on, with one for each thread of the block.
    ///
    /// # Safety
    /// Every lane of the warp must reach this same call.
    unsafe fn multipliers(&self, rows: Range<u32>) -> Panel<T, WIDTH> {
        Panel::new(0, rows.start, self.panel.clone(), rows)
    }
}
