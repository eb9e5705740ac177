//! Moves tiles and factors between global and shared memory.

use core::ops::Range;

use super::{Fetch, MAX_FACTORS, PassParams, Tiles};
use crate::arch::{Global, Shared, copy_async, copy_async_prefix};
use crate::index::{Divisor, array_of, div_rem};
use crate::scalar::{Number, Vector};

/// What one prefetch brings: a line of the cache.
const PREFETCH_BYTES: u32 = 128;

/// Threads that work together on one transfer.
#[derive(Clone, Copy)]
pub(super) struct Threads {
    /// This thread's index among them.
    pub rank: u32,
    pub size: u32,
}

/// One tile of every vector.
#[derive(Clone, Copy)]
pub(super) struct Tile {
    outer: u64,
    first_column: u64,
    /// How much of the width exists.
    columns: u32,
}

/// A tile of one vector in global memory.
#[derive(Clone, Copy)]
pub(super) struct GlobalTile<T> {
    corner: Global<T>,
    stride: i64,
    row_stride: i64,
    width: Divisor,
    /// How much of the width exists.
    columns: u32,
    /// Elements in the tile, counting the full width.
    len: u32,
}

impl Tile {
    pub fn new(tiles: &Tiles, index: u64) -> Self {
        if tiles.across == 1 {
            return Self { outer: index, first_column: 0, columns: tiles.width.get() };
        }
        let (outer, across) = div_rem(index, tiles.across);
        let first_column = across * u64::from(tiles.width.get());
        Self {
            outer,
            first_column,
            columns: (tiles.inner - first_column).min(tiles.width.get().into()) as u32,
        }
    }

    /// This tile of the vector at `start`, which has `rows` rows. See [`super::Vectors`].
    pub fn of<T: Number>(
        self,
        tiles: &Tiles,
        start: Global<T>,
        strides: [i64; 3],
        rows: u32,
    ) -> GlobalTile<T> {
        let [outer_stride, row_stride, stride] = strides;
        let first = || self.outer as i64 * outer_stride + self.first_column as i64 * stride;
        GlobalTile {
            corner: if tiles.count == 1 { start } else { start.offset(first()) },
            stride,
            row_stride,
            width: tiles.width,
            columns: self.columns,
            len: rows * tiles.width.get(),
        }
    }
}

impl<T: Number> GlobalTile<T> {
    /// Its first `len` elements.
    pub fn head(self, len: u32) -> Self {
        Self { len, ..self }
    }

    /// Where element `index` of the tile lies, if its column exists.
    fn locate(&self, index: u32) -> Option<Global<T>> {
        let (row, column) = self.width.div_rem(index);
        let offset = i64::from(row) * self.row_stride + i64::from(column) * self.stride;
        (column < self.columns).then_some(self.corner.offset(offset))
    }

    /// The offset between elements that are `count` apart, a multiple of the width.
    fn leap(&self, count: u32) -> i64 {
        i64::from(self.width.div_rem(count).0) * self.row_stride
    }

    /// Starts to copy the tile into `buffer`, densely. Returns where in the buffer it starts.
    ///
    /// # Safety
    /// The tile must exist, and suit `fetch`. Nothing may be using the buffer.
    pub unsafe fn fetch(&self, mut buffer: Shared<T>, threads: Threads, fetch: Fetch) -> u32 {
        let (mut body, mut shift) = (*self, 0);
        if fetch == Fetch::Shifted {
            let lanes = T::LANES as u32;
            shift = self.corner.address() as u32 / size_of::<T>() as u32 % lanes;
            let before = (lanes - shift) % lanes;
            body.corner = self.corner.offset(before.into());
            body.len = (self.len - before) / lanes * lanes;
            let at_end = threads.rank + if threads.rank < before { 0 } else { body.len };
            if at_end < self.len {
                copy_async(buffer.offset(shift + at_end), self.corner.offset(at_end.into()));
            }
            buffer = buffer.offset(shift + before);
        }
        match fetch {
            Fetch::Elements => body.fetch_as::<T>(buffer, threads),
            Fetch::Vectors | Fetch::Shifted => body.fetch_as::<Vector<T>>(buffer, threads),
        }
        shift
    }

    /// # Safety
    /// As for [`Self::fetch`].
    unsafe fn fetch_as<U: Copy>(&self, buffer: Shared<T>, threads: Threads) {
        let unit = (size_of::<U>() / size_of::<T>()) as u32;
        let (mut index, step) = (threads.rank * unit, threads.size * unit);
        let Some(mut source) = self.locate(index) else { return };
        let leap = self.leap(step);
        let mut copy_next = |index: &mut u32| {
            copy_async(buffer.offset(*index).cast::<U>(), source.cast());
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

    /// Asks for the tile, so that it is in L2 by the time it is needed.
    ///
    /// # Safety
    /// The tile must exist.
    pub unsafe fn prefetch(&self, threads: Threads) {
        let step = PREFETCH_BYTES / size_of::<T>() as u32;
        let mut index = threads.rank * step;
        while index < self.len {
            if let Some(element) = self.locate(index) {
                element.prefetch();
            }
            index += threads.size * step;
        }
    }

    /// Sets the tile to α·(the sum of some terms) + β·itself, `BATCH` elements at a time.
    ///
    /// # Safety
    /// The tile must exist and be these threads' alone, and the terms must be settled.
    pub unsafe fn update<const BATCH: usize>(&self, update: &Update<T>) {
        let (mut index, step) = (update.threads.rank, update.threads.size);
        let Some(mut target) = self.locate(index) else { return };
        let leap = self.leap(step);
        while index + (BATCH as u32 - 1) * step < self.len {
            update.batch::<BATCH>(target, leap, index, None);
            (index, target) = (index + BATCH as u32 * step, target.offset(BATCH as i64 * leap));
        }
        if index + 2 * step < self.len {
            update.batch::<BATCH>(target, leap, index, Some(self.len));
        } else if index + step < self.len {
            update.batch::<2>(target, leap, index, None);
        } else if index < self.len {
            update.batch::<1>(target, leap, index, None);
        }
    }
}

/// Results in shared memory that are to be summed.
#[derive(Clone, Copy)]
pub(super) struct Terms<T> {
    pub first: Shared<T>,
    pub count: u32,
    /// Elements from one to the next.
    pub pitch: u32,
}

/// What some threads add into a tile of an output.
pub(super) struct Update<'a, T> {
    pub params: &'a PassParams,
    pub threads: Threads,
    pub terms: Terms<T>,
    pub beta: T,
}

impl<T: Number> Update<'_, T> {
    /// Updates this thread's next elements from `index` on, up to `end` if that is near. It loads
    /// them all before it stores any.
    ///
    /// # Safety
    /// As for [`GlobalTile::update`]. Element `index` must exist, at `target`.
    unsafe fn batch<const COUNT: usize>(
        &self,
        target: Global<T>,
        leap: i64,
        index: u32,
        end: Option<u32>,
    ) {
        let Self { params, threads, terms: Terms { first, count, pitch }, beta } = *self;
        let index_of = |turn: usize| index + turn as u32 * threads.size;
        let exists = |turn: usize| turn == 0 || end.is_none_or(|end| index_of(turn) < end);
        let targets: [Global<T>; COUNT] = array_of(|turn| target.offset(turn as i64 * leap));

        let mut places: [Shared<T>; COUNT] = if params.result.gap == 0 && end.is_none() {
            array_of(|turn| first.offset(index).offset(turn as u32 * threads.size))
        } else {
            // In place of an element that does not exist, the first is read again.
            array_of(|turn| {
                first.offset(params.result.place(if exists(turn) { index_of(turn) } else { index }))
            })
        };
        let mut sums: [T; COUNT] = array_of(|turn| places[turn].load());
        for _ in 1..count {
            for turn in 0..COUNT {
                places[turn] = places[turn].offset(pitch);
                sums[turn] = sums[turn].plus(places[turn].load());
            }
        }

        let (alpha, mut results) = (T::from_raw(params.alpha), sums);
        // Only a complex product costs more than the branch.
        if !T::DTYPE.is_complex() || alpha != T::ONE {
            results = array_of(|turn| sums[turn].times(alpha));
        }
        if beta != T::ZERO {
            let olds: [T; COUNT] =
                array_of(|turn| if exists(turn) { targets[turn].load() } else { T::ZERO });
            results = array_of(|turn| olds[turn].mul_add(beta, results[turn]));
        }
        for turn in 0..COUNT {
            if exists(turn) {
                targets[turn].store(results[turn]);
            }
        }
    }
}

/// Starts to copy some of the factors of `item` for `team`, a line in each thread.
///
/// # Safety
/// The item must exist, and nothing may be using the copies.
pub(super) unsafe fn fetch_factors<T: Number, const N: usize>(
    params: &PassParams,
    factors: Range<u32>,
    item: u64,
    team: u32,
    threads: Threads,
) {
    let mut unit = factors.start * N as u32 + threads.rank;
    while unit < factors.end * N as u32 {
        let (factor, line) =
            (&params.factors[(unit as usize / N).min(MAX_FACTORS - 1)], unit % N as u32);
        let mut source = factor.items.locate::<T>(item).offset(i64::from(line) * factor.strides[0]);
        let mut target = factor.copies.of::<T>(team).offset(line * factor.copy_strides[0]);
        let len = if line < factor.shape[0] { factor.shape[1] } else { 0 };
        for element in 0..N as u32 {
            copy_async_prefix(
                target,
                source,
                if element < len { size_of::<T>() as u32 } else { 0 },
            );
            (source, target) =
                (source.offset(factor.strides[1]), target.offset(factor.copy_strides[1]));
        }
        unit += threads.size;
    }
}
