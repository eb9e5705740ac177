//! Moves a tile between global and shared memory.

use super::{Phase, Walk};
use crate::arch::{Eviction, Global, Shared, block_size, computed_here, opaque, thread_index};
use crate::index::array_of;
use crate::scalar::{Number, Run, Single, Vector};

/// Units that a thread has in flight.
const UNROLL: usize = 4;

/// The same tile of every vector.
#[derive(Clone, Copy)]
pub(super) struct Tile<'a> {
    pub phase: &'a Phase,
    /// Its first index along the outer and the inner axis.
    pub corner: [u64; 2],
    /// How much of its depth exists.
    pub depth: u32,
    /// How much of its width.
    width: u32,
}

/// What a thread moves in one turn of its walk.
struct Turn<T> {
    global: [Global<T>; UNROLL],
    shared: [Shared<T>; UNROLL],
    exists: [bool; UNROLL],
}

impl<'a> Tile<'a> {
    pub fn new(phase: &'a Phase, index: u32) -> Self {
        let (down, across) = phase.across.narrow_div_rem(index);
        let whole = [phase.depth, phase.width.get()].map(u64::from);
        let corner = [u64::from(down) * whole[0], u64::from(across) * whole[1]];
        let existing = |axis: usize| (phase.extents[axis] - corner[axis]).min(whole[axis]) as u32;
        Self { phase, corner, depth: existing(0), width: existing(1) }
    }

    /// Starts to copy it from `vector` to `buffer`.
    ///
    /// # Safety
    /// The vector must be live and suit the walk. Nothing may be using the buffer.
    pub unsafe fn fetch<T: Number>(&self, vector: Global<T>, buffer: Shared<T>) {
        if self.phase.fetch.unit == 1 {
            self.fetch_as::<T, T>(vector, buffer);
        } else {
            self.fetch_as::<T, Vector<T>>(vector, buffer);
        }
    }

    /// # Safety
    /// As for [`Self::fetch`].
    unsafe fn fetch_as<T: Number, U: Copy>(&self, vector: Global<T>, buffer: Shared<T>) {
        let eviction = Eviction::new(self.phase.is_streamed[0]);
        self.for_each_turn(&self.phase.fetch, vector, buffer, |turn| {
            for unit in 0..UNROLL {
                let (target, source) = (turn.shared[unit].cast::<U>(), turn.global[unit].cast());
                eviction.copy_async_if(turn.exists[unit], target, source);
            }
        });
    }

    /// Asks for it to be brought from the output `vector` into L2.
    ///
    /// # Safety
    /// The vector must be live.
    pub unsafe fn prefetch<T: Number>(&self, vector: Global<T>) {
        self.for_each_turn(&self.phase.prefetch, vector, Shared::START, |turn| {
            for unit in 0..UNROLL {
                if turn.exists[unit] {
                    turn.global[unit].prefetch();
                }
            }
        });
    }

    /// Sets it in `vector` to α·`buffer` + β·itself.
    ///
    /// # Safety
    /// The vector must be live and suit the walk, with this tile the block's alone. The buffer must be settled.
    pub unsafe fn update<T: Number>(
        &self,
        walk: &Walk,
        vector: Global<T>,
        buffer: Shared<T>,
        beta: T,
    ) {
        if walk.unit == 1 {
            self.update_as::<T, Single<T>>(walk, vector, buffer, beta);
        } else {
            self.update_as::<T, Vector<T>>(walk, vector, buffer, beta);
        }
    }

    /// # Safety
    /// As for [`Self::update`].
    unsafe fn update_as<T: Number, U: Run<T>>(
        &self,
        walk: &Walk,
        vector: Global<T>,
        buffer: Shared<T>,
        beta: T,
    ) {
        let (alpha, zero) = (T::from_raw(self.phase.alpha), U::from_fn(|_| T::ZERO));
        let eviction = Eviction::new(self.phase.is_streamed[1]);
        self.for_each_turn(walk, vector, buffer, |Turn { global, shared, exists }| {
            let mut results: [U; UNROLL] = array_of(|unit| {
                let new = if exists[unit] { shared[unit].cast::<U>().load() } else { zero };
                U::from_fn(|lane| new[lane].times(alpha))
            });
            if beta != T::ZERO {
                let olds: [U; UNROLL] =
                    array_of(|unit| if exists[unit] { global[unit].cast().load() } else { zero });
                results = array_of(|unit| {
                    U::from_fn(|lane| olds[unit][lane].mul_add(beta, results[unit][lane]))
                });
            }
            for unit in 0..UNROLL {
                eviction.store_if(exists[unit], global[unit].cast(), results[unit]);
            }
        });
    }

    fn for_each_turn<T: Number>(
        &self,
        walk: &Walk,
        vector: Global<T>,
        buffer: Shared<T>,
        visit: impl Fn(Turn<T>),
    ) {
        let [outer, line, row, element] = walk.strides;
        let corner = self.corner[0] as i64 * outer + self.corner[1] as i64 * element;
        let corner = vector.cast::<u8>().offset(corner).computed_here();
        let lines = if walk.lines == 0 { self.depth } else { walk.lines };
        let leaps = (computed_here(i64::from(walk.leap) * line), walk.leap * walk.pitch);
        let mut start = opaque(thread_index());
        while start < walk.starts {
            let (first, unit) = walk.units.div_rem(start);
            let index = unit * walk.unit;
            let (down, across) = self.phase.width.div_rem(index);
            let mut global = corner.offset(
                i64::from(first) * line + i64::from(down) * row + i64::from(across) * element,
            );
            let mut shared = buffer.offset(first * walk.pitch + walk.places.of(index));
            let mut left = if across < self.width { lines as i32 - first as i32 } else { 0 };
            while left > 0 {
                let mut turn = Turn {
                    global: [global.cast(); _],
                    shared: [shared; _],
                    exists: array_of(|unit| unit == 0 || ((unit as u32 * walk.leap) as i32) < left),
                };
                for unit in 0..UNROLL {
                    (turn.global[unit], turn.shared[unit]) = (global.cast(), shared);
                    global = global.offset(leaps.0).computed_here();
                    shared = shared.offset(leaps.1).computed_here();
                }
                visit(turn);
                left = opaque((left as u32).wrapping_sub(UNROLL as u32 * walk.leap)) as i32;
            }
            start = opaque(start + block_size());
        }
    }
}
