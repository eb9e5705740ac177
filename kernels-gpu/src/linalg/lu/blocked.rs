//! The factors or the inverse of a member that stays in global memory, by one block and in one launch.
//!
//! The method is right-looking, by panels of 32 columns:
//!
//! 1. With a thread for each row, the block [eliminates](super::panel) the panel. The multipliers stay in shared memory.
//! 2. With a thread for each column, it repeats the [swaps](super::swaps), and brings the pivots' rows up to date by
//!    substitution.
//! 3. Each warp [subtracts](super::update) their multiples from the other rows of its columns.
//!
//! An inverse is Gauss–Jordan's, as on chip: the rows above take part, and columns of the identity replace the panel.
//! No inverse of a diagonal block is formed, so the rounding errors are those of the unblocked method.

use core::marker::PhantomData;

use cust_core::DeviceCopy;
use cust_derive::DeviceCopyCore;

use super::measure::with_growth;
use super::panel::{Panel, load_row, store_row, substitute_forward};
use super::rows::History;
use super::swaps::{Swaps, Top};
use super::update::{Strip, Update};
use super::{Factors, InvertParams, PANEL_WIDTH, PanelSpec};
use crate::arch::{
    Global, Shared, Target, WARP_SIZE, block_size, lane_index, opaque, sync_block, sync_warp,
    thread_index, uniform_warp_index,
};
use crate::block::Team;
use crate::index::array_of;
use crate::kernel::{Kernel, Params};
use crate::linalg::status::regular;
use crate::matrix::Pitched;
use crate::operator::{Add, Max, Min};
use crate::scalar::{Raw, Real};
use crate::warp;

/// The largest order. Twice as many threads would not have the registers for a row of the panel.
const SIZE: u32 = 512;

const WIDTH: usize = PANEL_WIDTH as usize;

/// The job of `P`. Launch with a block for each member, and a thread for each row.
#[derive(Clone, Copy, Debug, DeviceCopyCore)]
#[repr(C)]
pub struct BlockedParams<P: DeviceCopy> {
    /// The operands and the results.
    pub job: P,
    /// Whether the batch is too large to stay in L2.
    pub outgrows_l2: bool,
}

impl<P: DeviceCopy + 'static> Params for BlockedParams<P> {
    type Spec = PanelSpec;
}

/// It factors the matrices in place, and writes all records but the conditions.
pub type BlockedFactorParams = BlockedParams<Factors>;

/// The rows of the inverse must be contiguous, and follow each other at less than 2³² bytes.
pub type BlockedInvertParams = BlockedParams<InvertParams>;

/// The job that `P` describes, with the updates of `U`.
pub struct Blocked<P, U>(PhantomData<(P, U)>);

impl<T: Real, U: Update<Real = T>> Kernel for Blocked<BlockedFactorParams, U> {
    type Params = BlockedFactorParams;
    const SPEC: PanelSpec = Member::<T>::SPEC;
    const THREADS: u32 = SIZE;
    const BLOCKS_PER_SM: u32 = 1;
    const TARGET: Target = U::TARGET;

    unsafe fn run(
        &BlockedParams { job: ref factors, outgrows_l2 }: &BlockedFactorParams,
        index: u64,
    ) {
        let member =
            Member { matrix: factors.matrix(index).pitched(), n: factors.n as u32, outgrows_l2 };
        member.eliminate::<U>(None, |history| {
            factors.pivot(index, history.position).store(history.swapped_from + 1);
        });
        if thread_index() < member.n {
            factors.order(index, thread_index()).store(Member::<T>::order(thread_index()).load());
        }
    }
}

impl<T: Real, U: Update<Real = T>> Kernel for Blocked<BlockedInvertParams, U> {
    type Params = BlockedInvertParams;
    const SPEC: PanelSpec = Member::<T>::SPEC;
    const THREADS: u32 = SIZE;
    const BLOCKS_PER_SM: u32 = 1;
    const TARGET: Target = U::TARGET;

    unsafe fn run(
        &BlockedParams { job: ref params, outgrows_l2 }: &BlockedInvertParams,
        index: u64,
    ) {
        let (team, n) = (Team::of(block_size()), params.matrices.rows as u32);
        let [a, x] = params.matrices.member::<T>(index);
        let x = x.pitched();
        let (member, order) = (Member { matrix: x, n, outgrows_l2 }, T::nearest(n.into()));
        // The mean of a row of subnormals may have underflowed.
        let mean = member
            .rewrite(|row, column| a.at(row, column), |_, entry| entry)
            .greatest(T::from_raw(Raw::new(1)));

        // Entries above the pivots grow with the condition. Near overflow, a row makes room for that once it has
        // been the pivot's.
        let kept = if (mean / T::EPSILON).times(order).is_finite() { T::ONE } else { T::EPSILON };
        member.eliminate::<U>(Some(T::ONE.minus(kept)), |history| {
            Member::pivot(history.position).store(history.pivot);
        });

        // A⁻¹ = (P·A)⁻¹·P, so its column j is the one that entered when row j was the pivot's.
        let row = thread_index().min(n - 1);
        let (origin, pivot) = (Member::<T>::order(row).load(), Member::<T>::pivot(row).load());
        let (least, greatest) =
            (team.reduce::<T, Min>(pivot.absolute()), team.reduce::<T, Max>(pivot.absolute()));
        let (is_finite, is_singular) = (mean.is_finite() && greatest.is_finite(), least == T::ZERO);
        sync_block();
        if thread_index() < n {
            Member::<T>::order(origin).store(row);
            Member::pivot(row).store(if is_finite && !is_singular {
                T::ONE / pivot
            } else {
                T::nan()
            });
        }
        sync_block();
        let restore = T::ONE / kept;
        let of_inverse = member.rewrite(
            |row, column| x.at(row, Member::<T>::order(column).load()),
            |row, entry| entry.times(restore).times(Member::pivot(row).load()),
        );

        let condition = match of_inverse.into() {
            _ if is_finite && is_singular => 0.0,
            _ if !of_inverse.is_finite() => f64::NAN,
            of_inverse => regular(1.0 / (mean.into() * of_inverse) / order.into() / order.into()),
        };
        if thread_index() == 0 {
            Global::new(params.conditions).offset(index as i64).store(with_growth(
                condition,
                greatest / order,
                mean,
            ));
        }
    }
}

/// The matrix that a block works on in place.
struct Member<T> {
    matrix: Pitched<T>,
    n: u32,
    outgrows_l2: bool,
}

impl<T: Real> Member<T> {
    // Shared memory before the panel's: its diagonal block, a pivot and an origin for each row, and its swaps.
    const PIVOTS: u32 = PANEL_WIDTH * Panel::<T, WIDTH>::PITCH * size_of::<T>() as u32;
    const ORDER: u32 = Self::PIVOTS + SIZE * size_of::<T>() as u32;
    const SWAPS: u32 = Self::ORDER + SIZE * size_of::<u32>() as u32;
    const BYTES: u32 = Self::SWAPS + Swaps::BYTES;
    const SPEC: PanelSpec = Panel::<T, WIDTH>::spec(Self::BYTES);

    /// Takes all steps, also `above` the pivots as in [`Panel::eliminate`]. It has the thread of each pivot's row
    /// `record` it, and leaves the [order](Self::order).
    ///
    /// # Safety
    /// The whole block must reach this same call, with a barrier since the matrix was written.
    unsafe fn eliminate<U: Update<Real = T>>(&self, above: Option<T>, record: impl Fn(History<T>)) {
        for first in (0..self.n).step_by(WIDTH) {
            let top = first..self.n.min(first + PANEL_WIDTH);
            let rows = if above.is_some() { 0 } else { first }..self.n;
            let panel = Panel::<T, WIDTH>::new(Self::BYTES, 0, top.clone(), rows);
            panel.fetch(self.matrix);
            let history = panel.eliminate(above);
            if above.is_none() {
                panel.write(self.matrix, history.position);
            }
            let swaps = Swaps { top, memory: Self::memory(Self::SWAPS) };
            if swaps.top.contains(&history.position) {
                swaps.source(history.position - first).store(thread_index());
                record(history);
            }
            if swaps.top.contains(&thread_index()) {
                swaps.target(thread_index() - first).store(history.position);
            }
            Self::sort_rows(&panel, first, history.position);
            self.apply_panel::<U>(&panel, swaps, above.is_some());
            sync_block();
        }
    }

    /// Moves this thread's multipliers and its origin to its `position`. The diagonal block of L is set apart: the
    /// substitution takes it, and the update must not take it again.
    ///
    /// # Safety
    /// The whole block must reach this same call, with the panel eliminated.
    unsafe fn sort_rows(panel: &Panel<T, WIDTH>, first: u32, position: u32) {
        let mut multipliers: Top<T> = load_row(panel.row_of(thread_index()));
        let origin = if first == 0 { thread_index() } else { Self::order(thread_index()).load() };
        sync_block();
        let depth = position.wrapping_sub(first);
        if depth < PANEL_WIDTH {
            store_row(Self::diagonal_block(depth), multipliers);
            multipliers = array_of(|k| if (k as u32) < depth { T::ZERO } else { multipliers[k] });
        }
        store_row(panel.row_of(position), multipliers);
        Self::order(position).store(origin);
        sync_block();
    }

    /// Brings this warp's columns up to date with the `panel`.
    ///
    /// # Safety
    /// Every lane must reach this same call, with the rows sorted.
    unsafe fn apply_panel<U: Update<Real = T>>(
        &self,
        panel: &Panel<T, WIDTH>,
        swaps: Swaps,
        inverts: bool,
    ) {
        let (first, left) = (swaps.top.start, uniform_warp_index() * WARP_SIZE);
        if left == first && !inverts {
            return;
        }
        let (is_updated, mut column) = (inverts || left > first, [T::ZERO; WIDTH]);
        if thread_index() < self.n {
            let own = self.matrix.right_of(thread_index());
            if left == first {
                let lane = opaque(lane_index());
                column = array_of(|k| if k as u32 == lane { T::ONE } else { T::ZERO });
                (0..self.n).for_each(|row| own.at(row, 0).store(T::ZERO));
            } else {
                column = swaps.apply(own);
            }
            if is_updated {
                substitute_forward(&mut column, |row| Self::diagonal_block(row as u32));
            }
            swaps.put(self.matrix.right_of(thread_index()), &column);
        }
        if is_updated {
            let rows = if inverts { 0 } else { first + PANEL_WIDTH }..self.n;
            let strip = Strip {
                matrix: self.matrix.right_of(left),
                columns: self.n - left,
                top: swaps.top,
                rows,
                is_evicted: self.outgrows_l2,
            };
            U::subtract(&strip, &column, |row| panel.row_of(row));
        }
    }

    /// Sets each entry to what `map` makes of its row and of its `source`, which may lie in that same row. It returns
    /// the greatest mean of the magnitudes in a row, which unlike the norm cannot overflow.
    ///
    /// # Safety
    /// The whole block must reach this same call, and the sources must be readable.
    unsafe fn rewrite(
        &self,
        source: impl Fn(u32, u32) -> Global<T>,
        map: impl Fn(u32, T) -> T,
    ) -> T {
        const TURNS: usize = (SIZE / WARP_SIZE) as usize;
        let column = |turn: usize| turn as u32 * WARP_SIZE + lane_index();
        let (share, mut greatest) = (T::nearest(1.0 / f64::from(self.n)), T::ZERO);
        let mut row = uniform_warp_index();
        while row < self.n {
            let entries: [T; TURNS] = array_of(|turn| {
                if column(turn) < self.n { source(row, column(turn)).load() } else { T::ZERO }
            });
            sync_warp();
            let mut mean = T::ZERO;
            for turn in 0..TURNS {
                if column(turn) < self.n {
                    let entry = map(row, entries[turn]);
                    self.matrix.at(row, column(turn)).store(entry);
                    mean = entry.absolute().mul_add(share, mean);
                }
            }
            greatest = greatest.greatest(warp::reduce::<T, Add>(mean, WARP_SIZE));
            row += block_size() / WARP_SIZE;
        }
        sync_block();
        Team::of(block_size()).reduce::<T, Max>(greatest)
    }

    fn diagonal_block(row: u32) -> Shared<T> {
        Self::memory(0).offset(row * Panel::<T, WIDTH>::PITCH)
    }

    fn pivot(row: u32) -> Shared<T> {
        Self::memory(Self::PIVOTS).offset(row)
    }

    /// The row of A that a row of P·A is.
    fn order(row: u32) -> Shared<u32> {
        Self::memory(Self::ORDER).offset(row)
    }

    fn memory<V: Copy>(bytes: u32) -> Shared<V> {
        Shared::<u8>::START.offset(Team::SCRATCH_BYTES + bytes).cast()
    }
}
