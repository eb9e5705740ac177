//! Moves pieces and factors between global and shared memory.

use super::{Factor, PassParams, Pieces};
use crate::arch::{Global, Shared, copy_async, copy_async_prefix};
use crate::index::{Divisor, array_of, div_rem};
use crate::scalar::{Real, Vector};

/// Threads that work together on one transfer.
#[derive(Clone, Copy)]
pub(super) struct Crew {
    /// This thread's index among them.
    pub member: u32,
    pub size: u32,
}

/// One piece of every vector.
#[derive(Clone, Copy)]
pub(super) struct Piece {
    outer: u64,
    first_column: u64,
}

/// A piece of one vector in global memory.
#[derive(Clone, Copy)]
pub(super) struct Window<T> {
    corner: Global<T>,
    stride: i64,
    row_stride: i64,
    width: Divisor,
    /// How much of the width exists.
    columns: u32,
    /// Elements in the piece, counting the full width.
    len: u32,
}

impl Piece {
    pub fn new(pieces: &Pieces, index: u64) -> Self {
        let (outer, stretch) =
            if pieces.across == 1 { (index, 0) } else { div_rem(index, pieces.across) };
        Self { outer, first_column: stretch * u64::from(pieces.width.get()) }
    }

    /// This piece of the vector at `start`, which has `rows` rows.
    pub fn of<T: Real>(
        self,
        pieces: &Pieces,
        start: Global<T>,
        stride: i64,
        rows: u32,
    ) -> Window<T> {
        let first = self.outer * u64::from(rows) * pieces.inner + self.first_column;
        Window {
            corner: start.offset(first as i64 * stride),
            stride,
            row_stride: pieces.inner as i64 * stride,
            width: pieces.width,
            columns: (pieces.inner - self.first_column).min(pieces.width.get().into()) as u32,
            len: rows * pieces.width.get(),
        }
    }
}

impl<T: Real> Window<T> {
    /// Where element `index` of the piece lies, if its column exists.
    fn locate(&self, index: u32) -> Option<Global<T>> {
        let (row, column) = self.width.div_rem(index);
        let offset = i64::from(row) * self.row_stride + i64::from(column) * self.stride;
        (column < self.columns).then_some(self.corner.offset(offset))
    }

    /// The offset between elements that are `count` apart, a multiple of the width.
    fn leap(&self, count: u32) -> i64 {
        i64::from(self.width.div_rem(count).0) * self.row_stride
    }

    /// Starts to copy the piece into `slot`, densely.
    ///
    /// # Safety
    /// The piece must exist, and suit `as_vectors`. Nothing may be using the slot.
    pub unsafe fn fetch(&self, slot: Shared<T>, crew: Crew, as_vectors: bool) {
        if as_vectors {
            self.fetch_as::<Vector<T>>(slot, crew)
        } else {
            self.fetch_as::<T>(slot, crew)
        }
    }

    /// # Safety
    /// As for [`Self::fetch`].
    unsafe fn fetch_as<U: Copy>(&self, slot: Shared<T>, crew: Crew) {
        let unit = (size_of::<U>() / size_of::<T>()) as u32;
        let (mut index, step) = (crew.member * unit, crew.size * unit);
        let Some(mut source) = self.locate(index) else { return };
        let leap = self.leap(step);
        let mut copy_next = |index: &mut u32| {
            copy_async(slot.offset(*index).cast::<U>(), source.cast());
            source = source.offset(leap);
            *index += step;
        };
        while index + 3 * step < self.len {
            for _ in 0..4 {
                copy_next(&mut index);
            }
        }
        while index < self.len {
            copy_next(&mut index);
        }
    }

    /// Asks for every `step`th element, so that the piece is in L2 by the time it is updated.
    ///
    /// # Safety
    /// The piece must exist.
    pub unsafe fn prefetch(&self, crew: Crew, step: u32) {
        let mut index = crew.member * step;
        while index < self.len {
            if let Some(element) = self.locate(index) {
                element.prefetch();
            }
            index += crew.size * step;
        }
    }

    /// Sets the piece to α·(the sum of `count` slots from `first` on) + β·itself. Each thread loads
    /// `BATCH` elements before it stores any.
    ///
    /// # Safety
    /// The piece must exist and be the crew's alone, and the slots must be settled.
    pub unsafe fn update<const BATCH: usize>(
        &self,
        params: &PassParams,
        first: Shared<T>,
        count: u32,
        crew: Crew,
        beta: T,
    ) {
        let Some(mut target) = self.locate(crew.member) else { return };
        let (alpha, leap) = (T::from_raw(params.alpha), self.leap(crew.size));
        let mut update_next = |index: u32, is_whole: bool| {
            let indices: [u32; BATCH] = array_of(|turn| index + turn as u32 * crew.size);
            let exists = |turn: usize| is_whole || turn == 0 || indices[turn] < self.len;
            let mut olds = [T::ZERO; BATCH];
            if beta != T::ZERO {
                for turn in 0..BATCH {
                    if exists(turn) {
                        olds[turn] = target.offset(turn as i64 * leap).load();
                    }
                }
            }
            let last = if is_whole { u32::MAX } else { self.len - 1 };
            let places: [u32; BATCH] =
                array_of(|turn| params.result.place(indices[turn].min(last)));
            let mut sums: [T; BATCH] = array_of(|turn| first.offset(places[turn]).load());
            for other in 1..count {
                let slot = first.offset(other * params.teams.slot_pitch);
                for turn in 0..BATCH {
                    if exists(turn) {
                        sums[turn] = sums[turn].plus(slot.offset(places[turn]).load());
                    }
                }
            }
            for turn in 0..BATCH {
                if exists(turn) {
                    target.store(olds[turn].times_plus(beta, sums[turn].times(alpha)));
                }
                target = target.offset(leap);
            }
        };
        let mut index = crew.member;
        while index + (BATCH as u32 - 1) * crew.size < self.len {
            update_next(index, true);
            index += BATCH as u32 * crew.size;
        }
        if index < self.len {
            update_next(index, false);
        }
    }
}

/// Starts to copy a factor into an `N` × `N` square of zeros whose rows are `pitch` apart.
///
/// # Safety
/// `source` must have the factor's shape and strides, and nothing may be using `target`.
pub(super) unsafe fn fetch_factor<T: Real, const N: usize>(
    factor: &Factor,
    source: Global<T>,
    target: Shared<T>,
    pitch: u32,
    crew: Crew,
) {
    // Neighbouring threads follow whichever axis is closer in global memory.
    let down_first = factor.strides.row.abs() < factor.strides.column.abs();
    let mut index = crew.member;
    while index < (N * N) as u32 {
        let (slow, fast) = (index / N as u32, index % N as u32);
        let (row, column) = if down_first { (fast, slow) } else { (slow, fast) };
        let exists = row < factor.shape[0] && column < factor.shape[1];
        copy_async_prefix(
            target.offset(row * pitch + column),
            source.offset(factor.strides.at(row.into(), column.into())),
            if exists { size_of::<T>() as u32 } else { 0 },
        );
        index += crew.size;
    }
}
