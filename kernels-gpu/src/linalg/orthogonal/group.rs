//! The threads that work on one member, from a single one to the whole card, and how they divide the work.

use core::marker::PhantomData;
use core::ops::Range;

use super::home::{Home, Phase, Scope};
use super::workspace::{Address, Columns, Line, Workspace};
use crate::arch::{
    WARP_SIZE, ballot, block_size, in_register, lane_index, opaque, sync_block,
    sync_cluster_memory, sync_warp, thread_index, warp_index,
};
use crate::index::{array_of, div_rem};
use crate::operator::Monoid;
use crate::scalar::{Field, Scalar};
use crate::warp;

/// A vector of a workspace.
pub type Vector<T, H> = Line<T, <H as Home>::Address>;
/// A matrix of one.
pub type Work<T, H> = Columns<T, <H as Home>::Address>;

/// One thread's view of its group. Where a method must be reached by the whole group, that includes those that move in
/// step with it.
#[derive(Clone, Copy)]
pub struct Group<'a, H: Home> {
    workspace: &'a Workspace,
    start: H::Address,
    rank: u32,
    /// A spare group repeats the last member, to stay in step with its warp, and must write no result.
    pub(super) is_own: bool,
    home: PhantomData<H>,
}

impl<'a, H: Home> Group<'a, H> {
    /// Has this thread's group `visit` each of its members.
    ///
    /// # Safety
    /// Every thread of a launch for this `workspace` must reach this same call.
    pub(super) unsafe fn for_each_member<T: Copy>(
        workspace: &'a Workspace,
        block: u64,
        members: u64,
        visit: impl Fn(Self, u64),
    ) {
        let (mut member, place, rank) = if H::SCOPE == Scope::Warp {
            let level = workspace.threads.trailing_zeros();
            let place = u64::from(thread_index() >> level);
            let first = block * u64::from(block_size() >> level);
            (first + place, place, thread_index() & (workspace.threads - 1))
        } else {
            // The blocks take the warps in turn, so that even a few rows are spread over all.
            let blocks = if H::SCOPE == Scope::Card {
                workspace.threads / block_size().max(1)
            } else {
                H::CLUSTER
            };
            let (index, own) = div_rem(block, blocks.into());
            let rank = (warp_index() * blocks + own as u32) * WARP_SIZE + lane_index();
            (index, if H::SCOPE == Scope::Block { 0 } else { index }, rank)
        };
        let (start, rank) = (
            H::start(workspace).after::<T>(place * workspace.len).in_register(),
            in_register(rank),
        );
        let group = Self { workspace, start, rank, is_own: member < members, home: PhantomData };
        if H::SCOPE != Scope::Memory {
            return visit(group, member.min(members - 1));
        }
        while member < members {
            visit(group, member);
            group.sync();
            member += workspace.groups;
        }
    }

    pub(super) fn vector<T: Scalar>(self, index: u32) -> Vector<T, H> {
        let before = u64::from(index) * u64::from(self.workspace.vector_len);
        Line::new(self.start.after::<T>(before), 1)
    }

    /// Pairs of reals, in the place of two vectors from this one on.
    pub(super) fn pairs<T: Field>(self, index: u32) -> Vector<T::Real, H> {
        Line::new(self.vector::<T>(index).at(0), 2)
    }

    pub(super) fn matrix<T: Scalar>(self, index: usize) -> Work<T, H> {
        let Workspace { starts, pitches, .. } = self.workspace;
        Columns::new(self.start.after::<T>(starts[index]), pitches[index])
    }

    /// This thread's index in the group.
    pub(super) fn rank(self) -> u32 {
        self.rank
    }

    /// How many threads it has.
    pub(super) fn threads(self) -> u32 {
        self.workspace.threads
    }

    /// Whether this is the thread that does what cannot be divided.
    pub(super) fn is_leader(self) -> bool {
        self.rank == 0
    }

    /// Whether this launch does that `phase`.
    pub(super) fn takes(self, phase: Phase) -> bool {
        H::SCOPE != Scope::Card || self.workspace.phase == phase
    }

    /// Those of `count` steps that this launch takes half of, or more.
    pub(super) fn steps(self, count: u32) -> Range<u32> {
        match self.workspace.phase {
            _ if H::SCOPE != Scope::Card => 0..count,
            Phase::Half(half) => half / 2..half / 2 + 1,
            _ => 0..0,
        }
    }

    /// Waits for the group, and makes its earlier writes visible to it.
    ///
    /// # Safety
    /// The whole group must reach this same call.
    #[cfg_attr(not(target_os = "cuda"), track_caller)]
    pub(super) unsafe fn sync(self) {
        match H::SCOPE {
            Scope::Warp => sync_warp(),
            Scope::Card => {}
            _ if H::CLUSTER > 1 => sync_cluster_memory(),
            _ => sync_block(),
        }
    }

    /// Whether `holds` is true for this group or for one that moves in step with it.
    ///
    /// # Safety
    /// The whole group must reach this same call, and agree on `holds`.
    pub(super) unsafe fn any_in_step(self, holds: bool) -> bool {
        if H::SCOPE == Scope::Warp { ballot(holds) != 0 } else { holds }
    }

    /// Deals the indices below `count` out.
    pub(super) fn for_each(self, count: u32, visit: impl Fn(u32)) {
        let mut index = self.rank;
        while index < count {
            visit(index);
            index = opaque(index + self.workspace.threads);
        }
    }

    /// Deals out the elements of a matrix, side by side down its columns.
    pub(super) fn for_each_element(self, [rows, columns]: [u32; 2], visit: impl Fn(u32, u32)) {
        self.for_each_row(rows, |row, first, step| {
            let mut column = first;
            while column < columns {
                visit(row, column);
                column = opaque(column + step);
            }
        });
    }

    /// The same by rows: a thread takes every `step`-th column of a row, from its `first` on.
    pub(super) fn for_each_row(self, rows: u32, mut visit: impl FnMut(u32, u32, u32)) {
        let threads = self.workspace.threads;
        let level = (u32::BITS - rows.saturating_sub(1).leading_zeros())
            .min(threads.trailing_zeros())
            % u32::BITS;
        let mut row = self.rank & ((1 << level) - 1);
        while row < rows {
            visit(row, self.rank >> level, threads >> level);
            row = opaque(row + (1 << level));
        }
    }

    /// Deals `columns` out, each to this many `lanes`. All threads take equally many turns.
    pub(super) fn for_each_column(self, lanes: u32, columns: Range<u32>, visit: impl Fn(Share)) {
        let mut first = columns.start;
        while first < columns.end {
            let column = first + self.rank / lanes;
            visit(Share { column, exists: column < columns.end, lane: self.rank % lanes, lanes });
            first = opaque(first + self.workspace.threads / lanes);
        }
    }

    /// This thread's share of a vector of which every thread needs a sum.
    pub(super) fn common(self) -> Share {
        Share { lane: self.rank % H::LANES, lanes: H::LANES, ..Share::WHOLE }
    }
}

/// A thread's share of a column: every `lanes`-th element.
#[derive(Clone, Copy)]
pub struct Share {
    pub column: u32,
    pub exists: bool,
    lane: u32,
    lanes: u32,
}

impl Share {
    pub const WHOLE: Self = Self { column: 0, exists: true, lane: 0, lanes: 1 };

    /// Elements whose loads are in flight together.
    const TURNS: usize = 4;

    /// Whether this is the thread that does what is done once for the column.
    pub fn leads(self) -> bool {
        self.exists && self.lane == 0
    }

    /// The same, with nothing to do unless it `is_wanted`.
    pub fn only_if(self, is_wanted: bool) -> Self {
        Self { exists: self.exists && is_wanted, ..self }
    }

    /// Visits its own `rows` in order, with what it `load`s for each. A load may come before the visits of earlier rows.
    pub fn walk<T: Scalar, const N: usize>(
        self,
        rows: Range<u32>,
        load: impl Fn(u32) -> [T; N],
        mut visit: impl FnMut(u32, [T; N]),
    ) {
        let (mut first, end) = (rows.start + self.lane, if self.exists { rows.end } else { 0 });
        // Many lanes wait for global memory, so even their last loads go together. Few count their instructions.
        let is_masked = self.lanes > 4;
        while first + if is_masked { 0 } else { (Self::TURNS as u32 - 1) * self.lanes } < end {
            let row = |turn: usize| first + turn as u32 * self.lanes;
            let exists = |turn: usize| !is_masked || row(turn) < end;
            let loaded: [[T; N]; Self::TURNS] =
                array_of(|turn| if exists(turn) { load(row(turn)) } else { [T::ZERO; N] });
            for turn in 0..Self::TURNS {
                if exists(turn) {
                    visit(row(turn), loaded[turn]);
                }
            }
            first = opaque(row(Self::TURNS));
        }
        while !is_masked && first < end {
            visit(first, load(first));
            first = opaque(first + self.lanes);
        }
    }

    /// Combines a `value` from each thread of the column.
    ///
    /// # Safety
    /// Every lane of the warp must reach this same call.
    pub unsafe fn reduce<T: Scalar, Op: Monoid<T>>(self, value: T) -> T {
        warp::reduce::<T, Op>(value, self.lanes)
    }

    /// Combines a `term` for each of the `rows`.
    ///
    /// # Safety
    /// As for [`Self::reduce`].
    pub unsafe fn fold<T: Scalar, Op: Monoid<T>>(
        self,
        rows: Range<u32>,
        term: impl Fn(u32) -> T,
    ) -> T {
        let mut own = Op::IDENTITY;
        self.walk(rows, |row| [term(row)], |_, [term]| own = Op::apply(own, term));
        self.reduce::<T, Op>(own)
    }
}
