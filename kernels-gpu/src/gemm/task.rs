//! What a warp or a thread of a [`Flexible`](super::Flexible) block multiplies at a time.

use core::marker::PhantomData;

use crate::arch::{Mma, Shared, Target, WARP_SIZE, funnel_shift, lane_index};
use crate::block::Patch;
use crate::cast::Cast;
use crate::index::array_of;
use crate::scalar::{Number, Raw, Scalar, Widen};
use crate::warp::{Accumulator, Major, MmaTile, Panel, Tile};

/// A task's part of an operand, whose lines may have any pitch and alignment.
#[derive(Clone, Copy)]
pub struct Part<T> {
    /// From the task's corner on.
    pub panel: Panel<T>,
    /// The last index of the outer axis that exists.
    pub last: u32,
}

impl<T: Scalar> Part<T> {
    /// An index past the edge only reaches accumulators that are dropped. Along a line it reads on,
    /// which keeps its offset a constant, and across lines it repeats the last.
    fn at(self, outer: u32, depth: u32) -> Shared<T> {
        let outer = if self.panel.major == Major::K { outer.min(self.last) } else { outer };
        self.panel.at(outer, depth)
    }

    /// The element at `depth`, or zero from the `end` of k on.
    ///
    /// # Safety
    /// The panel must be settled.
    unsafe fn element(self, outer: u32, depth: u32, end: Option<u32>) -> T {
        let Some(end) = end else { return self.at(outer, depth).load() };
        // Repeating the last spares a branch.
        let element = self.at(outer, depth.min(end - 1)).load();
        if depth < end { element } else { T::ZERO }
    }

    /// The narrow elements from `step + within` on that fill a word, where `step` is whole words.
    ///
    /// # Safety
    /// The panel must be settled.
    unsafe fn word(self, outer: u32, [step, within]: [u32; 2], end: Option<u32>) -> u32 {
        let (bits, len) = (8 * size_of::<T>() as u32, 4 / size_of::<T>().min(4) as u32);
        if self.panel.major == Major::Mn || end.is_some() {
            let element = |at| self.element(outer, step + within + at, end).to_raw().0[0] as u32;
            return (0..len).fold(0, |word, at| word | element(at) << (at * bits));
        }
        let (first, before) = self.at(outer, within).within::<u32>();
        let low = first.offset(step / len);
        funnel_shift(low.load(), if before > 0 { low.offset(1).load() } else { 0 }, before)
    }
}

/// A small product, whose accumulators stay in registers.
pub trait Task {
    /// An element of A or B.
    type Element: Widen;
    /// What each thread holds.
    type Accumulator: Accumulator;
    /// A thread's share of A and B for one step.
    type Fragments: Copy;

    /// Its m and n, and how far a step goes along k.
    const SHAPE: [u32; 3];
    /// The threads that share it: one, or a warp.
    const THREADS: u32;
    /// Where the instructions exist.
    const TARGET: Target;

    /// Reads the step at `k`. If that may pass the `end` of k, zeros stand for what lies beyond.
    ///
    /// # Safety
    /// The panels must be settled, with room for a task's length of lines past the last.
    unsafe fn load(
        a: Part<Self::Element>,
        b: Part<Self::Element>,
        k: u32,
        end: Option<u32>,
    ) -> Self::Fragments;

    /// Adds one step to the accumulators.
    ///
    /// # Safety
    /// All of the task's threads must reach this same call.
    unsafe fn multiply_add(accumulators: &mut Self::Accumulator, fragments: &Self::Fragments);

    /// A sum, in the type of α and β.
    fn rounded(sum: <Self::Accumulator as Accumulator>::Sum) -> <Self::Element as Widen>::Sum;
}

/// A warp's `DOWN` × `ACROSS` instructions `M`. `T` is their type, or a narrower float.
pub struct WarpTask<T, M, const DOWN: usize, const ACROSS: usize>(PhantomData<(T, M)>);

impl<T, M, const DOWN: usize, const ACROSS: usize> WarpTask<T, M, DOWN, ACROSS>
where
    T: Widen<Sum: Cast>,
    M: Mma<Word: Cast>,
{
    /// This lane's word of the eight lines from `outer` on.
    ///
    /// # Safety
    /// As for [`Task::load`].
    unsafe fn word(part: Part<T>, outer: u32, k: u32, end: Option<u32>) -> M::Word {
        let (outer, place) = (outer + lane_index() / 4, lane_index() % 4);
        match (size_of::<M::Word>() / size_of::<M::A>()) as u32 {
            1 => part.element(outer, k + place, end).widen().cast(),
            len => Scalar::from_raw(Raw::new(part.word(outer, [k, place * len], end).into())),
        }
    }
}

impl<T, M, const DOWN: usize, const ACROSS: usize> Task for WarpTask<T, M, DOWN, ACROSS>
where
    T: Widen<Sum: Cast>,
    M: Mma<Word: Cast, Sum: Cast>,
{
    type Element = T;
    type Accumulator = MmaTile<M, DOWN, ACROSS>;
    type Fragments = <Self::Accumulator as Tile>::Fragments;

    const SHAPE: [u32; 3] =
        [Self::Accumulator::ROWS, Self::Accumulator::COLUMNS, Self::Accumulator::STEP];
    const THREADS: u32 = WARP_SIZE;
    const TARGET: Target = M::TARGET;

    unsafe fn load(a: Part<T>, b: Part<T>, k: u32, end: Option<u32>) -> Self::Fragments {
        // ptxas 13.0 lets a loop's first `mma` overtake its last, if that is the only one of a step.
        const { assert!(DOWN * ACROSS > 1) }
        (
            array_of(|i| array_of(|half| Self::word(a, (16 * i + 8 * half) as u32, k, end))),
            array_of(|j| Self::word(b, 8 * j as u32, k, end)),
        )
    }

    unsafe fn multiply_add(accumulators: &mut Self::Accumulator, fragments: &Self::Fragments) {
        accumulators.multiply_add(fragments);
    }

    fn rounded(sum: M::Sum) -> T::Sum {
        sum.cast()
    }
}

/// A thread's 4 × 4 multiply-adds, for products that would leave most of a warp's task empty.
pub struct ThreadTask<T>(PhantomData<T>);

const SIDE: usize = 4;

impl<T: Widen> Task for ThreadTask<T> {
    type Element = T;
    type Accumulator = Patch<T::Sum, 1, SIDE, SIDE>;
    type Fragments = [[T; SIDE]; 2];

    const SHAPE: [u32; 3] = [SIDE as u32, SIDE as u32, 1];
    const THREADS: u32 = 1;
    const TARGET: Target = Target::Sm80;

    unsafe fn load(a: Part<T>, b: Part<T>, k: u32, _: Option<u32>) -> Self::Fragments {
        [array_of(|i| a.element(i as u32, k, None)), array_of(|j| b.element(j as u32, k, None))]
    }

    unsafe fn multiply_add(patch: &mut Self::Accumulator, [a, b]: &Self::Fragments) {
        for index in 0..SIDE * SIDE {
            let (i, j) = (index / SIDE, index % SIDE);
            patch.accumulators[i][j] = a[i].widen().mul_add(b[j].widen(), patch.accumulators[i][j]);
        }
    }

    fn rounded(sum: T::Sum) -> T::Sum {
        sum
    }
}
