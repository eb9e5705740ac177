//! A [`Tile`] on the tensor cores.

use super::{Accumulator, Major, Panel, Tile};
use crate::arch::{Mma, Target, lane_index};
use crate::index::array_of;
use crate::scalar::{Number, Pair, Run, Scalar};

/// `DOWN` × `ACROSS` matrix instructions of 16 × 8 each.
pub struct MmaTile<M: Mma, const DOWN: usize, const ACROSS: usize> {
    pub(super) accumulators: [[[[M::Sum; 2]; 2]; ACROSS]; DOWN],
}

impl<M: Mma, const DOWN: usize, const ACROSS: usize> Copy for MmaTile<M, DOWN, ACROSS> {}

impl<M: Mma, const DOWN: usize, const ACROSS: usize> Clone for MmaTile<M, DOWN, ACROSS> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<M: Mma, const DOWN: usize, const ACROSS: usize> Accumulator for MmaTile<M, DOWN, ACROSS> {
    type Sum = M::Sum;
    type Run<T: Scalar> = Pair<T>;

    fn zero() -> Self {
        Self { accumulators: [[[[M::Sum::ZERO; 2]; 2]; ACROSS]; DOWN] }
    }

    fn for_each_run(&mut self, mut visit: impl FnMut(u32, u32, &mut Pair<M::Sum>)) {
        let (row, column) = (lane_index() / 4, lane_index() % 4 * 2);
        for i in 0..DOWN {
            for half in 0..2 {
                for j in 0..ACROSS {
                    let mut run = Pair::from_fn(|lane| self.accumulators[i][j][half][lane]);
                    visit(row + (16 * i + 8 * half) as u32, column + 8 * j as u32, &mut run);
                    self.accumulators[i][j][half] = [run[0], run[1]];
                }
            }
        }
    }
}

impl<M: Mma, const DOWN: usize, const ACROSS: usize> Tile for MmaTile<M, DOWN, ACROSS> {
    type A = M::A;
    type B = M::B;
    type Fragments = ([[M::Word; 2]; DOWN], [M::Word; ACROSS]);

    const ROWS: u32 = 16 * DOWN as u32;
    const COLUMNS: u32 = 8 * ACROSS as u32;
    const STEP: u32 = 4 * (size_of::<M::Word>() / size_of::<M::A>()) as u32;
    // A word of several elements must lie along k.
    const PANEL_MAJOR: Option<Major> = if Self::STEP > 4 { Some(Major::K) } else { None };
    const TARGET: Target = M::TARGET;

    unsafe fn load(a: Panel<M::A>, b: Panel<M::B>) -> Self::Fragments {
        let (a, b) = (Self::at_lane(a), Self::load_b(b));
        (array_of(|i| array_of(|half| a.at((16 * i + 8 * half) as u32, 0).cast().load())), b)
    }

    unsafe fn multiply_add(&mut self, (a, b): &Self::Fragments) {
        for i in 0..DOWN {
            for j in 0..ACROSS {
                M::multiply_add(a[i], b[j], &mut self.accumulators[i][j]);
            }
        }
    }
}

impl<M: Mma, const DOWN: usize, const ACROSS: usize> MmaTile<M, DOWN, ACROSS> {
    /// B's half of [`Tile::load`].
    ///
    /// # Safety
    /// As for that.
    unsafe fn load_b(b: Panel<M::B>) -> [M::Word; ACROSS] {
        array_of(|j| Self::at_lane(b).at(8 * j as u32, 0).cast().load())
    }

    /// The part of a panel that starts at this lane's first word.
    fn at_lane<T: Scalar>(panel: Panel<T>) -> Panel<T> {
        let word = (size_of::<M::Word>() / size_of::<T>()) as u32;
        panel.skip(lane_index() / 4, lane_index() % 4 * word)
    }
}

impl<M: Mma, const ACROSS: usize> MmaTile<M, 1, ACROSS> {
    /// The accumulators, as a warpgroup's instruction takes them.
    pub fn registers(&mut self) -> &mut [[[M::Sum; 2]; 2]; ACROSS] {
        &mut self.accumulators[0]
    }

    /// Adds the accumulators of `other`.
    pub fn add(&mut self, other: &Self) {
        for index in 0..4 * ACROSS {
            let (tile, half, column) = (index / 4, index / 2 % 2, index % 2);
            let sum = &mut self.accumulators[0][tile][half][column];
            *sum = sum.plus(other.accumulators[0][tile][half][column]);
        }
    }
}

impl<M: Mma<Word = f64, Sum = f64>, const ACROSS: usize> MmaTile<M, 1, ACROSS> {
    /// The accumulators, with the bits of `flips` flipped, as the A of another product. That spares them a
    /// trip through shared memory. Each eight columns make two steps: the even ones, then the odd.
    ///
    /// An operand pairs its registers otherwise than accumulators do. If ptxas cannot see `flips`, it moves
    /// them once instead of for every use. Arithmetic would do too, but stalls the tensor cores.
    pub fn to_operand(&self, flips: u64) -> [[[f64; 2]; 2]; ACROSS] {
        let moved = |sum: f64| f64::from_bits(sum.to_bits() ^ flips);
        array_of(|tile| {
            array_of(|step| array_of(|half| moved(self.accumulators[0][tile][half][step])))
        })
    }
}
