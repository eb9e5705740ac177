//! The elimination of a panel of columns, with a row in the registers of each thread.
//!
//! - As in [`Rows`](super::rows::Rows), rows stay where they are and keep track of their positions, and each step
//!   rotates the registers by one.
//! - A step has two barriers: one for the warps' candidates, and one for the pivot's row. Multipliers go to the
//!   panel's copy in shared memory as they arise.
//! - The blocks of a cluster take the warps' worths of rows in turn. Each sends its best row to all, so a step
//!   takes one barrier of the cluster more.

use core::marker::PhantomData;
use core::ops::Range;

use cust_derive::DeviceCopyCore as DeviceCopy;

use super::Factors;
use super::pivot::{Board, Pivot};
use super::rows::History;
use crate::arch::{
    Shared, Target, WARP_SIZE, block_index, block_size, commit_copies, copy_async_or_zero,
    lane_index, opaque, shuffle, sync_block, sync_cluster_memory, sync_warp, thread_index,
    uniform_warp_index, wait_for_copies,
};
use crate::block::Team;
use crate::kernel::{Kernel, Params};
use crate::linalg::reciprocal::Reciprocal;
use crate::matrix::Pitched;
use crate::scalar::{Dtype, Field, Run, Vector};

/// Registers rest in groups of this many, since each group takes a branch.
const RESTING_TOGETHER: usize = 8;

/// The most columns in a panel: one for each lane of a warp.
pub const PANEL_WIDTH: u32 = WARP_SIZE;

/// What a planner knows of a kernel that has a thread for each row of a panel. Its blocks have whole warps, and no
/// more than it takes.
#[derive(Clone, Copy, Debug)]
pub struct PanelSpec {
    /// The element type.
    pub dtype: Dtype,
    /// Columns in a panel.
    pub width: u32,
    /// A block's shared memory, without that for its rows.
    pub shared_bytes: u32,
    /// Shared memory for each of its threads.
    pub row_bytes: u32,
}

/// Launch with a cluster for each member, and a thread for each row from `first` on.
#[derive(Clone, Copy, Debug, DeviceCopy)]
#[repr(C)]
pub struct PanelParams {
    /// The matrices, whose earlier columns are factored and have been applied to the panel.
    pub factors: Factors,
    /// The first column of the panel, and its first row.
    pub first: u32,
    /// Its columns.
    pub width: u32,
}

impl Params for PanelParams {
    type Spec = PanelSpec;
}

/// The factors of a panel of up to `WIDTH` columns, by `CLUSTER` blocks of up to `THREADS`.
pub struct FactorPanel<T, const WIDTH: usize, const THREADS: u32, const CLUSTER: u32>(
    PhantomData<T>,
);

impl<T: Field, const WIDTH: usize, const THREADS: u32, const CLUSTER: u32> Kernel
    for FactorPanel<T, WIDTH, THREADS, CLUSTER>
{
    type Params = PanelParams;
    const SPEC: PanelSpec = Panel::<T, WIDTH, CLUSTER>::spec(0);
    const THREADS: u32 = THREADS;
    const BLOCKS_PER_SM: u32 = 1;
    const CLUSTER: u32 = CLUSTER;
    const TARGET: Target = if CLUSTER > 1 { Target::Sm90 } else { Target::Sm80 };

    unsafe fn run(params: &PanelParams, block: u64) {
        let (factors, member) = (&params.factors, block / u64::from(CLUSTER));
        let (first, n) = (params.first, factors.n as u32);
        let panel =
            Panel::<T, WIDTH, CLUSTER>::new(0, first, first..first + params.width, first..n);
        let matrix = factors.matrix::<T>(member).pitched();
        let (row, exists) = (panel.row(), panel.row() < n);
        let origin = if first > 0 && exists { factors.order(member, row).load() } else { row };
        panel.fetch(matrix);
        if CLUSTER > 1 {
            // No block may be written to before it has started.
            sync_cluster_memory();
        }
        let History { position, swapped_from, .. } = panel.eliminate(None);
        panel.write(matrix, position);
        if exists {
            factors.order(member, position).store(origin);
        }
        if position < first + params.width {
            factors.pivot(member, position).store(swapped_from + 1);
        }
    }
}

/// A block's share of a panel.
pub(super) struct Panel<T, const WIDTH: usize, const CLUSTER: u32 = 1> {
    memory: Shared<T>,
    /// See [`uniform_warp_index`].
    warp: u32,
    /// The row of the cluster's first thread.
    top: u32,
    columns: Range<u32>,
    rows: Range<u32>,
}

impl<T: Field, const WIDTH: usize, const CLUSTER: u32> Panel<T, WIDTH, CLUSTER> {
    /// An odd number of vectors spreads the threads' rows over the banks.
    pub const PITCH: u32 = (WIDTH + T::LANES) as u32;

    // Shared memory: a board and a row for the block's own search; in a cluster two boards with a row for each slot,
    // used in turn; and the threads' rows.
    const BOARD_LEN: u32 = Pivot::<T>::BOARD_BYTES / size_of::<T>() as u32;
    const INBOXES: u32 = Self::BOARD_LEN + WIDTH as u32;
    const INBOX_LEN: u32 = if CLUSTER > 1 { Self::BOARD_LEN + CLUSTER * WIDTH as u32 } else { 0 };
    const ROWS: u32 = Self::INBOXES + 2 * Self::INBOX_LEN;

    /// For a kernel that keeps the `reserved` bytes after [`Team::SCRATCH_BYTES`] for itself.
    pub const fn spec(reserved: u32) -> PanelSpec {
        PanelSpec {
            dtype: T::DTYPE,
            width: WIDTH as u32,
            shared_bytes: Team::SCRATCH_BYTES + reserved + Self::ROWS * size_of::<T>() as u32,
            row_bytes: Self::PITCH * size_of::<T>() as u32,
        }
    }

    /// These `columns` and `rows`, of which the first thread has row `top`.
    ///
    /// # Safety
    /// Every lane of the warp must reach this same call.
    pub unsafe fn new(reserved: u32, top: u32, columns: Range<u32>, rows: Range<u32>) -> Self {
        let memory = Shared::<u8>::START.offset(Team::SCRATCH_BYTES + reserved).cast();
        Self { memory, warp: uniform_warp_index(), top, columns, rows }
    }

    /// This thread's row, which may not exist.
    pub fn row(&self) -> u32 {
        self.top + (self.warp * CLUSTER + Self::rank()) * WARP_SIZE + lane_index()
    }

    /// Where the row of this `thread` of the block is kept.
    pub fn row_of(&self, thread: u32) -> Shared<T> {
        self.memory.offset(Self::ROWS + thread * Self::PITCH)
    }

    /// Copies the warp's rows to shared memory, with zeros for what does not exist.
    ///
    /// # Safety
    /// Every lane must reach this same call, with a barrier since those were read.
    pub unsafe fn fetch(&self, matrix: Pitched<T>) {
        let (first, column) = (self.row() - lane_index(), self.columns.start + lane_index());
        if lane_index() < WIDTH as u32 {
            for lane in 0..opaque(WARP_SIZE) {
                let exists = self.rows.contains(&(first + lane)) && column < self.columns.end;
                copy_async_or_zero(self.in_warp(lane), matrix.at(first + lane, column), exists);
            }
        }
        commit_copies();
        wait_for_copies(0);
        sync_warp();
    }

    /// Turns this thread's row in shared memory into its row of L and U. If the elimination also goes `above` the
    /// pivots, the row gets nothing but multipliers, and that value in its own step.
    ///
    /// # Safety
    /// Every thread of the cluster must reach this same call, after [`Self::fetch`].
    pub unsafe fn eliminate(&self, above: Option<T>) -> History<T> {
        let (own, exists) = (self.row_of(thread_index()), self.rows.contains(&self.row()));
        let mut values: [T; WIDTH] = load_row(own);
        let mut history = History { position: self.row(), swapped_from: 0, pivot: T::ONE };
        for step in self.columns.clone() {
            let unfinished = self.columns.end - step;
            let candidate = match (step..self.rows.end).contains(&history.position) {
                true => Pivot { value: values[0], row: history.position * CLUSTER + Self::rank() },
                false => Pivot::NONE,
            };
            let (pivot, pivot_row) = self.elect(step, candidate, &values);
            let (from, is_pivot) = (pivot.row / CLUSTER, pivot.row == candidate.row);
            if is_pivot {
                history = History { position: step, swapped_from: from, pivot: pivot.value };
            } else if history.position == step {
                history.position = from;
            }
            if exists && (above.is_some() || history.position > step) {
                let multiplier = Reciprocal::of_pivot(pivot.value).divide(values[0]);
                let multiplier = above.filter(|_| is_pivot).unwrap_or(multiplier);
                own.offset(step - self.columns.start).store(multiplier);
                Self::for_each_vector(unfinished, |vector, first| {
                    let of_pivot = pivot_row.offset(vector).load();
                    for lane in usize::from(first == 0)..T::LANES {
                        values[first + lane - 1] =
                            (-multiplier).mul_add(of_pivot[lane], values[first + lane]);
                    }
                });
            }
        }
        // The registers of a pivot's row have rested since its step.
        if above.is_none() && self.columns.contains(&history.position) {
            let diagonal = own.offset(history.position - self.columns.start);
            for column in 0..WIDTH {
                if history.position + (column as u32) < self.columns.end {
                    diagonal.offset(column as u32).store(values[column]);
                }
            }
        }
        history
    }

    /// Writes the warp's rows to their `position`s.
    ///
    /// # Safety
    /// Every lane must reach this same call, after [`Self::eliminate`].
    pub unsafe fn write(&self, matrix: Pitched<T>, position: u32) {
        sync_warp();
        let column = self.columns.start + lane_index();
        for lane in 0..opaque(WARP_SIZE) {
            let row = shuffle(position as i32, lane) as u32;
            if self.rows.contains(&row) && column < self.columns.end {
                matrix.at(row, column).store(self.in_warp(lane).load());
            }
        }
    }

    /// The pivot of a `step` and its row, from each thread's `candidate` and `values`.
    ///
    /// # Safety
    /// Every thread of the cluster must reach this same call, once for each step.
    unsafe fn elect(
        &self,
        step: u32,
        candidate: Pivot<T>,
        values: &[T; WIDTH],
    ) -> (Pivot<T>, Shared<Vector<T>>) {
        let (board, line) = (Board(self.memory), self.memory.offset(Self::BOARD_LEN));
        let warps = block_size() / WARP_SIZE;
        board.post(self.warp, candidate);
        sync_block();
        let best = board.winner_by_lanes(warps);
        if best.row == candidate.row && best.row != Pivot::<T>::NONE.row {
            Self::for_each_vector(self.columns.end - step, |vector, first| {
                line.cast().offset(vector).store(Vector::from_fn(|lane| values[first + lane]));
            });
        }
        sync_block();
        if CLUSTER == 1 {
            return (best, line.cast());
        }

        let inbox = self.memory.offset(Self::INBOXES + step % 2 * Self::INBOX_LEN);
        let line_of = |rank: u32| inbox.offset(Self::BOARD_LEN + rank * WIDTH as u32);
        let mut receiver = self.warp;
        while receiver < CLUSTER {
            if lane_index() < WIDTH as u32 {
                line_of(Self::rank())
                    .offset(lane_index())
                    .store_in(receiver, line.offset(lane_index()).load());
            }
            if lane_index() == 0 {
                Board(inbox).post_in(receiver, Self::rank(), best);
            }
            receiver += warps;
        }
        sync_cluster_memory();
        let pivot = Board(inbox).winner(CLUSTER);
        (pivot, line_of(pivot.row % CLUSTER).cast())
    }

    /// Visits the vectors of a row, and their first columns, as far as they hold `unfinished` ones.
    fn for_each_vector(unfinished: u32, mut visit: impl FnMut(u32, usize)) {
        for vector in 0..WIDTH / T::LANES {
            let first = vector * T::LANES;
            if first > 0 && first.is_multiple_of(RESTING_TOGETHER) && first as u32 >= unfinished {
                break;
            }
            visit(vector as u32, first);
        }
    }

    /// This lane's column of the row of another `lane`.
    fn in_warp(&self, lane: u32) -> Shared<T> {
        self.row_of(self.warp * WARP_SIZE + lane).offset(lane_index())
    }

    fn rank() -> u32 {
        block_index() % CLUSTER
    }
}

/// # Safety
/// The `row` must start on a vector, and be settled.
pub(super) unsafe fn load_row<T: Field, const WIDTH: usize>(row: Shared<T>) -> [T; WIDTH] {
    let mut values = [T::ZERO; WIDTH];
    for vector in 0..WIDTH / T::LANES {
        let loaded: Vector<T> = row.cast().offset(vector as u32).load();
        (0..T::LANES).for_each(|lane| values[vector * T::LANES + lane] = loaded[lane]);
    }
    values
}

/// # Safety
/// The `row` must start on a vector, with a barrier since another thread used it.
pub(super) unsafe fn store_row<T: Field, const WIDTH: usize>(row: Shared<T>, values: [T; WIDTH]) {
    for vector in 0..WIDTH / T::LANES {
        row.cast()
            .offset(vector as u32)
            .store(Vector::from_fn(|lane| values[vector * T::LANES + lane]));
    }
}

/// Solves for a `column` with the unit lower triangle of a panel's diagonal block, whose rows start where `row_of_l` tells.
///
/// # Safety
/// As for [`load_row`], with each row but the first.
pub(super) unsafe fn substitute_forward<T: Field, const WIDTH: usize>(
    column: &mut [T; WIDTH],
    row_of_l: impl Fn(usize) -> Shared<T>,
) {
    for row in 1..WIDTH {
        let of_l: [T; WIDTH] = load_row(row_of_l(row));
        for k in 0..WIDTH {
            if k < row {
                column[row] = (-of_l[k]).mul_add(column[k], column[row]);
            }
        }
    }
}
