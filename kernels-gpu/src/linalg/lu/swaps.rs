//! LASWP: a panel's swaps, repeated in other columns.
//!
//! One after another they would take a trip to memory each. So they are given by what they amount to: which rows
//! rise to the top of the panel, and where those that were there end up. No other row moves.

use core::marker::PhantomData;
use core::ops::Range;

use cust_derive::DeviceCopyCore as DeviceCopy;

use super::{Factors, PANEL_WIDTH, PanelParams};
use crate::arch::{Shared, WARP_SIZE, lane_index, opaque, shuffle, sync_warp};
use crate::block::Team;
use crate::index::{array_of, div_rem};
use crate::kernel::{Kernel, Params};
use crate::matrix::Pitched;
use crate::scalar::{Dtype, Field, Scalar};

/// A column's entries in the rows at the top of a panel.
pub(super) type Top<T> = [T; PANEL_WIDTH as usize];

/// Rows that sink at once, beside those that rise.
const GROUP: usize = 8;

/// The swaps of a panel, as two tables in shared memory.
pub(super) struct Swaps {
    /// The rows of its steps.
    pub top: Range<u32>,
    pub memory: Shared<u32>,
}

impl Swaps {
    pub const BYTES: u32 = 2 * PANEL_WIDTH * size_of::<u32>() as u32;

    /// Those of the steps in the `top` rows of a `member`, from its pivots.
    ///
    /// # Safety
    /// Every lane of one warp must reach this same call. It takes the block's [scratch](Team::SCRATCH_BYTES).
    pub unsafe fn of_pivots(factors: &Factors, member: u64, top: Range<u32>) -> Self {
        const { assert!(Self::BYTES <= Team::SCRATCH_BYTES) }
        let swaps = Self { top, memory: Shared::START };
        swaps.compose(|row| factors.pivot(member, row).load() - 1);
        swaps
    }

    /// The row that rises to this `depth` below the first.
    pub fn source(&self, depth: u32) -> Shared<u32> {
        self.memory.offset(depth)
    }

    /// Where the row goes that was there.
    pub fn target(&self, depth: u32) -> Shared<u32> {
        self.memory.offset(PANEL_WIDTH + depth)
    }

    /// Moves the rows that sink in the first column of `matrix`. It returns those that rise, for the caller to put in
    /// their place, and then zeros.
    ///
    /// # Safety
    /// The tables must be settled, and the column must be this thread's own.
    pub unsafe fn apply<T: Scalar>(&self, matrix: Pitched<T>) -> Top<T> {
        let steps = self.top.end - self.top.start;
        let risen = array_of(|depth| match depth as u32 {
            depth if depth < steps => matrix.at(self.source(depth).load(), 0).load(),
            _ => T::ZERO,
        });
        for group in 0..opaque(steps.div_ceil(GROUP as u32)) {
            // A depth that does not exist repeats the last.
            let depth = |turn: usize| (group * GROUP as u32 + turn as u32).min(steps - 1);
            let sunk: [T; GROUP] =
                array_of(|turn| matrix.at(self.top.start + depth(turn), 0).load());
            for turn in 0..GROUP {
                let target = self.target(depth(turn)).load();
                if target >= self.top.end {
                    matrix.at(target, 0).store(sunk[turn]);
                }
            }
        }
        risen
    }

    /// Writes the rows at the top of the first column of `matrix`.
    ///
    /// # Safety
    /// The column must be this thread's own.
    pub unsafe fn put<T: Scalar>(&self, matrix: Pitched<T>, values: &Top<T>) {
        let steps = opaque(self.top.end - self.top.start);
        for depth in 0..PANEL_WIDTH {
            if depth < steps {
                matrix.at(self.top.start + depth, 0).store(values[depth as usize]);
            }
        }
    }

    /// Fills the tables from the `partner` that the row of each step swaps with.
    ///
    /// # Safety
    /// Every lane of the warp must reach this same call, with tables that are its own.
    unsafe fn compose(&self, partner: impl Fn(u32) -> u32) {
        let Range { start, end } = self.top;
        let own = start + lane_index();
        let partner = if own < end { partner(own) } else { own };
        let swapped = |row: u32, step: u32| match shuffle(partner as i32, step - start) as u32 {
            other if row == step => other,
            other if row == other => step,
            _ => row,
        };
        let (mut source, mut target) = (own, own);
        for step in start..end {
            (source, target) = (swapped(source, start + end - 1 - step), swapped(target, step));
        }
        self.source(lane_index()).store(source);
        self.target(lane_index()).store(target);
        sync_warp();
    }
}

/// Launch with a block for each warp's worth of the columns of each member, and
/// [`SCRATCH_BYTES`](crate::block::Team::SCRATCH_BYTES).
#[derive(Clone, Copy, Debug, DeviceCopy)]
#[repr(C)]
pub struct SwapRowsParams(pub PanelParams);

impl Params for SwapRowsParams {
    type Spec = Dtype;
}

/// Repeats a panel's swaps in the columns on either side of it.
pub struct SwapRows<T>(PhantomData<T>);

impl<T: Field> Kernel for SwapRows<T> {
    type Params = SwapRowsParams;
    const SPEC: Dtype = T::DTYPE;
    const THREADS: u32 = WARP_SIZE;
    const BLOCKS_PER_SM: u32 = if size_of::<T>() > size_of::<f64>() { 8 } else { 16 };

    unsafe fn run(params: &SwapRowsParams, block: u64) {
        let PanelParams { ref factors, first, width } = params.0;
        let (member, strip) = div_rem(block, factors.n.div_ceil(WARP_SIZE.into()));
        let swaps = Swaps::of_pivots(factors, member, first..first + width);
        let column = strip as u32 * WARP_SIZE + lane_index();
        if u64::from(column) < factors.n && !swaps.top.contains(&column) {
            let matrix = factors.matrix::<T>(member).pitched();
            let risen = swaps.apply(matrix.right_of(column));
            swaps.put(matrix.right_of(column), &risen);
        }
    }
}
