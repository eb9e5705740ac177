//! Newton's products on the tensor cores, with 16 columns of X in each warp.
//!
//! The step is taken transposed: Rᵀ = I − Xᵀ·Aᵀ, then Xᵀ ← Xᵀ + Rᵀ·Xᵀ. A warp then needs only its own
//! strip of Rᵀ, as the left operand, and R never leaves the registers.
//!
//! The products are taken in f64 whatever the element type. On Hopper that is as many multiply-adds a
//! cycle as in f32, for far fewer loads from shared memory.
//!
//! A column or two after the last strip are not worth a warp of their own, and make a [`Rim`].

use core::marker::PhantomData;

use super::Workspace;
use super::rim::{Rim, Shares};
use crate::arch::{
    Mma, Shared, Target, WARP_SIZE, commit_copies, in_register, lane_index, opaque, wait_for_copies,
};
use crate::block::Team;
use crate::index::array_of;
use crate::matrix::Matrix;
use crate::scalar::{Number, Pair, Real, Run};
use crate::warp::{Accumulator, Major, MmaTile, Panel, Tile};

/// Orders up to 8 × `TILES`, or if `RIM` is not 0, up to that many columns of the last tile. X is corrected `CHUNK` tiles at
/// a time, which saves registers. A lies beside X as elements of type `A`. If it does not fit there, it streams through two
/// buffers in several `PARTS`.
pub struct Strips<
    T,
    A,
    M,
    const TILES: usize,
    const CHUNK: usize,
    const PARTS: u32,
    const RIM: usize,
> {
    source: Matrix<T>,
    n: u32,
    /// This lane's first elements. ptxas would find them anew in each step, while the tensor cores wait.
    own: Places<A>,
    types: PhantomData<(A, M)>,
}

#[derive(Clone, Copy)]
struct Places<A> {
    /// In the warp's strip of Xᵀ.
    in_strip: Shared<f64>,
    /// In the right operands.
    in_a: Shared<A>,
    in_x: Shared<f64>,
    /// How far the diagonal lies beyond it, in each half of the strip.
    diagonal: [u32; 2],
}

/// Rows of a matrix instruction's result.
const STRIP: u32 = 16;

/// How far an instruction goes along k.
const STEP: u32 = 4;

impl<
    T: Real,
    A: Real,
    M,
    const TILES: usize,
    const CHUNK: usize,
    const PARTS: u32,
    const RIM: usize,
> Workspace for Strips<T, A, M, TILES, CHUNK, PARTS, RIM>
where
    M: Mma<A = f64, B = f64, Word = f64, Sum = f64>,
{
    type Element = T;
    type Work = f64;
    type Residual = (MmaTile<M, 1, TILES>, Rim<RIM, TILES>);

    const SIZE: u32 = if RIM > 0 { Self::IN_STRIPS + RIM as u32 } else { Self::WIDTH };
    const FRAME: (u32, u32) = (Self::WIDTH, Self::IN_STRIPS + if RIM > 0 { STEP } else { 0 });
    const TEAM: Team = Team::of(Self::IN_STRIPS / STRIP * WARP_SIZE);
    const BYTES: u32 =
        8 * Self::X_LEN + if PARTS > 1 { 2 } else { 1 } * Self::PART_LEN * size_of::<A>() as u32;
    const REGISTERS: u32 = 48 + (8 * (TILES + 2 * CHUNK) + 4 * RIM * TILES) as u32;
    const TARGET: Target = M::TARGET;

    unsafe fn new(source: Matrix<T>, n: u32) -> Self {
        const { assert!(TILES.is_multiple_of(CHUNK) && (PARTS == 1 || PARTS.is_multiple_of(2))) }
        const { assert!(RIM == 0 || (RIM <= STEP as usize && TILES % 2 == 1 && CHUNK == TILES)) }
        let (g, t) = (lane_index() / 4, lane_index() % 4);
        let diagonal = |half: usize| match Self::strip_row(g + 8 * half as u32) {
            row if row < n => interleaved(row).wrapping_sub(2 * t),
            _ => u32::MAX,
        };
        let own = Places {
            in_strip: Self::transposed_x().at(2 * t, Self::strip_row(g)).in_register(),
            in_a: Self::part(0).at(g, t).in_register(),
            in_x: Self::transposed_x().at(g, t).in_register(),
            diagonal: array_of(|half| in_register(diagonal(half))),
        };
        let strips = Self { source, n, own, types: PhantomData };
        strips.fetch(0);
        strips
    }

    fn x(&self, row: u32, column: u32) -> Shared<f64> {
        Self::transposed_x().at(interleaved(row), column)
    }

    unsafe fn round_x(&self) {
        let mut strip = self.load_strip::<TILES>(0);
        strip.for_each_sum(|_, _, entry| *entry = T::nearest(*entry).into());
        self.store_strip(0, strip);
        if RIM > 0 {
            Self::for_own_rim(|row, column| {
                let place = Self::in_rim(row, column);
                place.store(T::nearest(place.load()).into());
            });
            Self::TEAM.sync();
        }
    }

    unsafe fn residual(&self) -> Self::Residual {
        let mut sums = MmaTile::<M, 1, TILES>::zero();
        let identity =
            |row, column| if interleaved(row) == column && row < self.n { 1.0 } else { 0.0 };
        for index in 0..2 * TILES {
            // The diagonal crosses even tiles in the upper half, and odd ones in the lower.
            let (tile, half, column) = (index / 2, index / 2 % 2, index % 2);
            if self.own.diagonal[half] == (8 * tile + column) as u32 {
                sums.registers()[tile][half][column] = 1.0;
            }
        }
        let mut rim = Shares::ZERO;
        for part in 0..if PARTS > 1 { opaque(PARTS) } else { 1 } {
            if PARTS > 1 {
                wait_for_copies(0);
                Self::TEAM.sync();
                self.fetch((part + 1) % PARTS);
                commit_copies();
            }
            for tile in 0..Self::DEPTH / 8 {
                let strip = self
                    .load_strip::<1>(part * Self::DEPTH + 8 * tile)
                    .to_operand(hidden_zero(self.n) | (-0f64).to_bits());
                let of_rim: [Pair<f64>; RIM] = array_of(|row| {
                    Self::in_rim(row, 8 * tile + lane_index() % 4 * 2).cast().load()
                });
                for half in 0..2 {
                    let k = 8 * tile + half * STEP;
                    if !self.is_padding(k) {
                        let own = Panel {
                            origin: self.own.in_a.offset(part % 2 * Self::PART_LEN),
                            ..Self::part(0)
                        };
                        let right = array_of(|j| own.at(8 * j as u32, k).load().into());
                        rim.multiply_add(array_of(|row| -of_rim[row][half as usize]), right);
                        sums.multiply_add(&([strip[0][half as usize]], right));
                    }
                }
            }
        }
        (sums, rim.total(|row, column| identity(Self::IN_STRIPS + row as u32, column)))
    }

    fn squares((strip, rim): &mut Self::Residual) -> f64 {
        let mut total = 0.0;
        strip.for_each_sum(|_, _, sum| total = Number::mul_add(*sum, *sum, total));
        if Self::has_rim() {
            rim.for_each(|_, _, sum| total = Number::mul_add(sum, sum, total));
        }
        total
    }

    unsafe fn squared_norms(&self) -> [f64; 2] {
        let mut of_a = 0.0;
        MmaTile::<M, 1, TILES>::zero().for_each_run(|row, column, _| {
            let row = Self::strip_row(row);
            let run: Pair<f64> = if PARTS == 1 && row < Self::WIDTH {
                let run: Pair<A> = Self::part(0).at(row, column).cast().load();
                Pair::from_fn(|lane| run[lane].into())
            } else {
                Pair::from_fn(|lane| {
                    let column = column + lane as u32;
                    let exists = PARTS > 1 && row.max(column) < self.n;
                    if exists { self.source.at(row, column).load().into() } else { 0.0 }
                })
            };
            of_a = Number::mul_add(run[1], run[1], Number::mul_add(run[0], run[0], of_a));
        });
        let mut of_x = Self::squares(&mut (self.load_strip::<TILES>(0), Rim::ZERO));
        Self::for_own_rim(|row, column| {
            let a =
                Self::part(0).at(interleaved(Self::IN_STRIPS + row as u32), column).load().into();
            let x = Self::in_rim(row, column).load();
            (of_a, of_x) = (Number::mul_add(a, a, of_a), Number::mul_add(x, x, of_x));
        });
        [of_a, of_x]
    }

    unsafe fn correct(&self, (residual, residual_rim): &Self::Residual, _: bool) {
        // Only now does a warp need the strips that the others wrote in the last step.
        Self::TEAM.sync();
        let residual = residual.to_operand(hidden_zero(self.n));
        let chunks = (TILES / CHUNK) as u32;
        for chunk in 0..if chunks > 1 { opaque(chunks) } else { 1 } {
            let left = chunk * 8 * CHUNK as u32;
            let (old, mut sums) = (self.load_strip::<CHUNK>(left), MmaTile::<M, 1, CHUNK>::zero());
            let mut rim = Shares::ZERO;
            for step in 0..Self::WIDTH / STEP {
                if !self.is_padding(step * STEP) {
                    let own = Panel { origin: self.own.in_x, ..Self::transposed_x() };
                    let right = array_of(|j| own.at(left + 8 * j as u32, step * STEP).load());
                    rim.multiply_add(residual_rim.operand(step), right);
                    sums.multiply_add(&([residual[step as usize / 2][step as usize % 2]], right));
                }
            }
            sums.add(&old);
            let rim = rim.total(|row, column| Self::in_rim(row, column).load());
            // No later chunk reads these columns.
            Self::TEAM.sync();
            self.store_strip(left, sums);
            if RIM > 0 {
                if Self::has_rim() {
                    rim.for_each(|row, column, sum| Self::in_rim(row, column).store(sum));
                }
                Self::TEAM.sync();
            }
        }
    }
}

impl<
    T: Real,
    A: Real,
    M,
    const TILES: usize,
    const CHUNK: usize,
    const PARTS: u32,
    const RIM: usize,
> Strips<T, A, M, TILES, CHUNK, PARTS, RIM>
where
    M: Mma<A = f64, B = f64, Word = f64, Sum = f64>,
{
    /// The rows and columns of A, with their padding.
    const WIDTH: u32 = 8 * TILES as u32;
    /// The columns of X that the warps' strips hold.
    const IN_STRIPS: u32 = (if RIM > 0 { TILES / 2 } else { TILES.div_ceil(2) }) as u32 * STRIP;
    const X_PITCH: u32 = Panel::<f64>::pitch_for(Self::WIDTH);
    const X_LEN: u32 = Self::FRAME.1 * Self::X_PITCH;
    /// Columns in a part of A.
    const DEPTH: u32 = Self::WIDTH / PARTS;
    const PART_PITCH: u32 = Panel::<A>::pitch_for(Self::DEPTH);
    const PART_LEN: u32 = Self::WIDTH * Self::PART_PITCH;

    /// The row of Xᵀ for a row of this warp's tiles. With the lowest two bits swapped, the two rows
    /// whose vectors move in one cycle fall in different banks.
    fn strip_row(row: u32) -> u32 {
        Self::TEAM.rank() / WARP_SIZE * STRIP + row / 4 * 4 + row % 2 * 2 + row / 2 % 2
    }

    /// This lane's pair in one `half` of a `tile` of the strip, from column `left` on.
    fn in_strip(&self, left: u32, tile: usize, half: usize) -> Shared<Pair<f64>> {
        self.own.in_strip.offset(8 * half as u32 * Self::X_PITCH + left + 8 * tile as u32).cast()
    }

    fn in_rim(row: usize, column: u32) -> Shared<f64> {
        Self::transposed_x().at(column, Self::IN_STRIPS + row as u32)
    }

    /// Every warp computes the rim, and the first answers for it.
    fn has_rim() -> bool {
        Self::TEAM.rank() < WARP_SIZE
    }

    fn for_own_rim(mut visit: impl FnMut(usize, u32)) {
        if Self::has_rim() {
            Rim::<RIM, TILES>::ZERO.for_each(|row, column, _| visit(row, column));
        }
    }

    /// `ACROSS` tiles of this warp's strip of Xᵀ. A lane reads what it wrote itself.
    ///
    /// # Safety
    /// They must exist, with a barrier since X arrived.
    unsafe fn load_strip<const ACROSS: usize>(&self, left: u32) -> MmaTile<M, 1, ACROSS> {
        let mut tiles = MmaTile::zero();
        for index in 0..2 * ACROSS {
            let pair = self.in_strip(left, index / 2, index % 2).load();
            tiles.registers()[index / 2][index % 2] = [pair[0], pair[1]];
        }
        tiles
    }

    /// # Safety
    /// They must exist, with a barrier since another warp read them.
    unsafe fn store_strip<const ACROSS: usize>(&self, left: u32, mut tiles: MmaTile<M, 1, ACROSS>) {
        for index in 0..2 * ACROSS {
            let entries = tiles.registers()[index / 2][index % 2];
            self.in_strip(left, index / 2, index % 2).store(Pair::from_fn(|lane| entries[lane]));
        }
    }

    /// Sizes go up by two steps or more, so the last may be all padding. After a rim it always is.
    fn is_padding(&self, k: u32) -> bool {
        PARTS == 1 && k + STEP == Self::WIDTH && (RIM > 0 || k >= self.n)
    }

    /// Xᵀ, as a right operand.
    fn transposed_x() -> Panel<f64> {
        Panel { origin: Self::TEAM.memory(Self::BYTES), major: Major::Mn, pitch: Self::X_PITCH }
    }

    fn part(part: u32) -> Panel<A> {
        let origin = Self::transposed_x()
            .origin
            .offset(Self::X_LEN)
            .cast()
            .offset(part % 2 * Self::PART_LEN);
        Panel { origin, major: Major::K, pitch: Self::PART_PITCH }
    }

    /// # Safety
    /// The whole team must call this, with a barrier since the part's buffer was read.
    unsafe fn fetch(&self, part: u32) {
        let left = part * Self::DEPTH;
        let exists = (self.n, self.n.saturating_sub(left));
        let place = |row, column| Self::part(part).at(interleaved(row), column);
        self.source.skip(0u32, left).fetch_widened(
            Self::TEAM,
            (Self::WIDTH, Self::DEPTH),
            exists,
            |entry| A::nearest(entry.into()),
            place,
        );
    }
}

/// Where a row of A or X, and so a column of Rᵀ or Xᵀ, is kept: in the order in which
/// [`MmaTile::to_operand`] puts them back.
fn interleaved(index: u32) -> u32 {
    index / 8 * 8 + index % 4 * 2 + index / 4 % 2
}

/// Zero, from an order `n`, though no compiler can tell. See [`MmaTile::to_operand`].
pub(super) fn hidden_zero(n: u32) -> u64 {
    let word = u64::from(opaque(n) >> u16::BITS);
    u64::from(opaque(word as u32)) << u32::BITS | word
}
