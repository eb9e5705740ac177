//! The factors of a panel that has too many rows for [registers](super::panel).
//!
//! One block has the panel, in a column-major copy that the caches hold. It goes in Crout's order:
//! a column is brought up to date only when its turn comes, so each entry is written twice however
//! wide the panel is.

use cust_derive::DeviceCopyCore as DeviceCopy;

use super::pivot::{Board, Pivot};
use super::{PANEL_WIDTH, PanelParams};
use crate::arch::{Global, Shared, WARP_SIZE, lane_index, shuffle, thread_index, warp_index};
use crate::block::Team;
use crate::index::array_of;
use crate::kernel::{Kernel, Params};
use crate::linalg::TeamSpec;
use crate::linalg::reciprocal::Reciprocal;
use crate::scalar::Field;

/// Loads that a thread keeps in flight, of up to 8 bytes.
const GROUP: usize = 8;

const THREADS: u32 = 1024;

/// Launch with a full block for each member.
#[derive(Clone, Copy, Debug, DeviceCopy)]
#[repr(C)]
pub struct TallPanelParams {
    /// What to factor.
    pub panel: PanelParams,
    /// Room for [`PANEL_WIDTH`] columns of each member.
    pub scratch: u64,
}

impl Params for TallPanelParams {
    type Spec = TeamSpec;
}

/// The factors of a panel of any height.
pub struct TallPanel<T> {
    copy: Global<T>,
    rows: u32,
    width: u32,
}

impl<T: Field> Kernel for TallPanel<T> {
    type Params = TallPanelParams;
    const SPEC: TeamSpec = TeamSpec {
        dtype: T::DTYPE,
        size: u32::MAX,
        team: Self::TEAM,
        shared_bytes: Self::TEAM.shared_bytes(Self::BYTES),
    };
    const THREADS: u32 = THREADS;
    const BLOCKS_PER_SM: u32 = Self::TEAM.blocks_per_sm(80);

    unsafe fn run(params: &TallPanelParams, member: u64) {
        let TallPanelParams { panel: PanelParams { ref factors, first, width }, scratch } = *params;
        let matrix = factors.matrix::<T>(member).skip(first, first);
        let copy =
            Global::new(scratch).offset((member * factors.n * u64::from(PANEL_WIDTH)) as i64);
        let panel = Self { copy, rows: factors.n as u32 - first, width };
        panel.transfer(|row, column| matrix.at(row, column), |row, column| panel.at(row, column));
        if first == 0 {
            panel.own_rows(0).for_each(|row| factors.order(member, row).store(row));
        }

        Self::TEAM.sync();

        let board = Board(Self::u(PANEL_WIDTH, 0));
        let mut divisor = Reciprocal::of_pivot(T::ONE);
        for column in 0..width {
            board.post(warp_index(), panel.update_column(column, divisor));
            Self::TEAM.sync();
            let pivot = board.winner(THREADS / WARP_SIZE);
            divisor = Reciprocal::of_pivot(pivot.value);
            if warp_index() == 0 {
                panel.raise_row(pivot.row, column);
            } else if thread_index() == WARP_SIZE {
                let (here, there) = (first + column, first + pivot.row);
                factors.pivot(member, here).store(there + 1);
                swap(factors.order(member, here), factors.order(member, there));
            }
            Self::TEAM.sync();
        }
        for entry in panel.own_rows(width).map(|row| panel.at(row, width - 1)) {
            entry.store(divisor.divide(entry.load()));
        }
        Self::TEAM.sync();
        panel.transfer(|row, column| panel.at(row, column), |row, column| matrix.at(row, column));
    }
}

impl<T: Field> TallPanel<T> {
    const TEAM: Team = Team::of(THREADS);
    const BYTES: u32 = PANEL_WIDTH * PANEL_WIDTH * size_of::<T>() as u32 + Pivot::<T>::BOARD_BYTES;

    fn at(&self, row: u32, column: u32) -> Global<T> {
        self.copy.offset(i64::from(column) * i64::from(self.rows) + i64::from(row))
    }

    /// The rows of U so far, in shared memory.
    fn u(row: u32, column: u32) -> Shared<T> {
        Self::TEAM.memory(Self::BYTES).offset(row * PANEL_WIDTH + column)
    }

    /// This thread's rows, but for those above `top`, which lies within the first 33.
    fn own_rows(&self, top: u32) -> impl Iterator<Item = u32> {
        let first = thread_index() + if thread_index() < top { THREADS } else { 0 };
        (first..self.rows).step_by(THREADS as usize)
    }

    /// Copies the panel. A warp moves 4 × 8 entries at once, which fills sectors in either layout.
    ///
    /// # Safety
    /// Both must locate every entry of the panel.
    unsafe fn transfer(
        &self,
        source: impl Fn(u32, u32) -> Global<T>,
        target: impl Fn(u32, u32) -> Global<T>,
    ) {
        let (top, height) = (thread_index() / 8, THREADS / 8);
        let row = |turn| top + turn * height;
        for column in (thread_index() % 8..self.width).step_by(8) {
            let turns = self.rows.saturating_sub(top).div_ceil(height);
            let store = |turn, value| target(row(turn), column).store(value);
            in_groups(turns, |turn| source(row(turn), column), store);
        }
    }

    /// Takes the earlier columns out of this thread's part of `column`, and returns its best entry.
    /// On the way it divides the last of them by its `pivot`, which saves a trip to memory.
    ///
    /// # Safety
    /// The earlier columns must be done but for that, with a barrier since U was written.
    unsafe fn update_column(&self, column: u32, pivot: Reciprocal<T>) -> Pivot<T> {
        let (mut best, last) = (Pivot::NONE, column.saturating_sub(1));
        for row in self.own_rows(column) {
            let (mut value, undivided) = (self.at(row, column).load(), self.at(row, last).load());
            let mut take_out =
                |k, of_l: T| value = (-of_l).mul_add(Self::u(k, column).load(), value);
            in_groups(last, |k| self.at(row, k), &mut take_out);
            if column > 0 {
                let of_l = pivot.divide(undivided);
                self.at(row, last).store(of_l);
                take_out(last, of_l);
            }
            self.at(row, column).store(value);
            best = best.or(Pivot { value, row });
        }
        best
    }

    /// Swaps row `from` up to row `step`, and turns the rest of it into a row of U.
    ///
    /// # Safety
    /// Every lane of one warp must reach this same call, between two barriers.
    unsafe fn raise_row(&self, from: u32, step: u32) {
        let (column, mut value) = (lane_index(), T::ZERO);
        if column < self.width {
            value = self.at(from, column).load();
            self.at(from, column).store(self.at(step, column).load());
        }
        let before = value;
        for k in 0..PANEL_WIDTH - 1 {
            let of_l = shuffle(before, k);
            if k < step && column > step {
                value = (-of_l).mul_add(Self::u(k, column).load(), value);
            }
        }
        Self::u(step, column).store(value);
        if column < self.width {
            self.at(step, column).store(value);
        }
    }
}

/// Hands the values at `place(0..len)` to `visit`, with several loads in flight.
///
/// # Safety
/// The places must be readable.
unsafe fn in_groups<T: Field>(
    len: u32,
    place: impl Fn(u32) -> Global<T>,
    mut visit: impl FnMut(u32, T),
) {
    let turns = GROUP.min(GROUP * size_of::<f64>() / size_of::<T>());
    for group in 0..len.div_ceil(turns as u32) {
        let index = |turn: usize| group * turns as u32 + turn as u32;
        let exists = |turn: usize| turn < turns && index(turn) < len;
        let values: [T; GROUP] =
            array_of(|turn| if exists(turn) { place(index(turn)).load() } else { T::ZERO });
        for turn in 0..GROUP {
            if exists(turn) {
                visit(index(turn), values[turn]);
            }
        }
    }
}

/// # Safety
/// Both must be in bounds, and this thread's alone.
unsafe fn swap<T: Copy>(a: Global<T>, b: Global<T>) {
    let (of_a, of_b) = (a.load(), b.load());
    a.store(of_b);
    b.store(of_a);
}
