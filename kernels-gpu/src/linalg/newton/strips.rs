//! Newton's products on the tensor cores, with 16 columns of X in each warp.
//!
//! The step is taken transposed: Rᵀ = I − Xᵀ·Aᵀ, then Xᵀ ← Xᵀ + Rᵀ·Xᵀ. A warp then needs only its own
//! strip of Rᵀ, as the left operand, and R never leaves the registers.
//!
//! The products are taken in f64 whatever the element type. On Hopper that is as many multiply-adds a
//! cycle as in f32, for far fewer loads from shared memory.

use core::marker::PhantomData;

use super::Workspace;
use crate::arch::{Mma, Shared, Target, WARP_SIZE, commit_copies, opaque, wait_for_copies};
use crate::block::Team;
use crate::matrix::Matrix;
use crate::scalar::{Number, Pair, Real, Run};
use crate::warp::{Accumulator, Major, MmaTile, Panel, Tile};

/// Orders up to 8 × `TILES`. X is corrected `CHUNK` tiles at a time, which saves registers. If `PARTS`
/// is more than 1, A does not fit beside X, and streams through two buffers in that many parts.
pub struct Strips<T, M, const TILES: usize, const CHUNK: usize, const PARTS: u32 = 1> {
    source: Matrix<T>,
    n: u32,
    instruction: PhantomData<M>,
}

/// Rows of a matrix instruction's result.
pub(super) const STRIP: u32 = 16;

/// How far an instruction goes along k.
const STEP: u32 = 4;

impl<T: Real, M, const TILES: usize, const CHUNK: usize, const PARTS: u32> Workspace
    for Strips<T, M, TILES, CHUNK, PARTS>
where
    M: Mma<A = f64, B = f64, Word = f64, Sum = f64>,
{
    type Element = T;
    type Work = f64;
    type Residual = MmaTile<M, 1, TILES>;

    const SIZE: u32 = 8 * TILES as u32;
    const FRAME: (u32, u32) = (Self::SIZE, Self::SIZE.next_multiple_of(STRIP));
    const TEAM: Team = Team::of(Self::FRAME.1 / STRIP * WARP_SIZE);
    const BYTES: u32 = 8 * (Self::X_LEN + if PARTS > 1 { 2 } else { 1 } * Self::PART_LEN);
    const REGISTERS: u32 = 48 + 8 * (TILES + 2 * CHUNK) as u32;
    const TARGET: Target = M::TARGET;

    unsafe fn new(source: Matrix<T>, n: u32) -> Self {
        const { assert!(TILES.is_multiple_of(CHUNK) && (PARTS == 1 || PARTS.is_multiple_of(2))) }
        let strips = Self { source, n, instruction: PhantomData };
        strips.fetch(0);
        strips
    }

    fn x(&self, row: u32, column: u32) -> Shared<f64> {
        Self::transposed_x().at(interleaved(row), column)
    }

    unsafe fn round_x(&self) {
        Self::load_strip::<TILES>(0).for_each_run(|row, column, run| {
            let rounded = Pair::<f64>::from_fn(|lane| T::nearest(run[lane]).into());
            Self::in_strip(row, column).cast().store(rounded);
        });
    }

    unsafe fn residual(&self) -> MmaTile<M, 1, TILES> {
        let mut sums = MmaTile::<M, 1, TILES>::zero();
        sums.for_each_sum(|row, column, sum| {
            let row = Self::strip_row(row);
            *sum = if interleaved(row) == column && row < self.n { 1.0 } else { 0.0 };
        });
        for part in 0..if PARTS > 1 { opaque(PARTS) } else { 1 } {
            if PARTS > 1 {
                wait_for_copies(0);
                Self::TEAM.sync();
                self.fetch((part + 1) % PARTS);
                commit_copies();
            }
            for tile in 0..Self::DEPTH / 8 {
                let strip = Self::load_strip::<1>(part * Self::DEPTH + 8 * tile)
                    .to_operand(hidden_zero(self.n) | (-0f64).to_bits());
                for half in 0..2 {
                    let k = 8 * tile + half * STEP;
                    if !self.is_padding(k) {
                        let right = Self::Residual::load_b(Self::part(part).skip(0, k));
                        sums.multiply_add(&([strip[0][half as usize]], right));
                    }
                }
            }
        }
        sums
    }

    fn squares(residual: &mut MmaTile<M, 1, TILES>) -> f64 {
        let mut total = 0.0;
        residual.for_each_sum(|_, _, sum| total = Number::mul_add(*sum, *sum, total));
        total
    }

    unsafe fn squared_norms(&self) -> [f64; 2] {
        let mut of_a = 0.0;
        Self::Residual::zero().for_each_run(|row, column, _| {
            let row = Self::strip_row(row);
            let run: Pair<f64> = if PARTS == 1 && row < Self::SIZE {
                Self::part(0).at(row, column).cast().load()
            } else {
                Pair::from_fn(|lane| {
                    let column = column + lane as u32;
                    let exists = PARTS > 1 && row.max(column) < self.n;
                    if exists { self.source.at(row, column).load().into() } else { 0.0 }
                })
            };
            of_a = Number::mul_add(run[1], run[1], Number::mul_add(run[0], run[0], of_a));
        });
        [of_a, Self::squares(&mut Self::load_strip::<TILES>(0))]
    }

    unsafe fn correct(&self, residual: &MmaTile<M, 1, TILES>, _: bool) {
        // Only now does a warp need the strips that the others wrote in the last step.
        Self::TEAM.sync();
        let residual = residual.to_operand(hidden_zero(self.n));
        let chunks = (TILES / CHUNK) as u32;
        for chunk in 0..if chunks > 1 { opaque(chunks) } else { 1 } {
            let left = chunk * 8 * CHUNK as u32;
            let (old, mut sums) = (Self::load_strip::<CHUNK>(left), MmaTile::<M, 1, CHUNK>::zero());
            for step in 0..Self::SIZE / STEP {
                if !self.is_padding(step * STEP) {
                    let right = Self::transposed_x().skip(left, step * STEP);
                    let right = MmaTile::<M, 1, CHUNK>::load_b(right);
                    sums.multiply_add(&([residual[step as usize / 2][step as usize % 2]], right));
                }
            }
            sums.add(&old);
            // No later chunk reads these columns.
            Self::TEAM.sync();
            sums.for_each_run(|row, column, run| {
                Self::in_strip(row, left + column).cast().store(*run)
            });
        }
    }
}

impl<T: Real, M, const TILES: usize, const CHUNK: usize, const PARTS: u32>
    Strips<T, M, TILES, CHUNK, PARTS>
where
    M: Mma<A = f64, B = f64, Word = f64, Sum = f64>,
{
    const X_PITCH: u32 = Panel::<f64>::pitch_for(Self::SIZE);
    const X_LEN: u32 = Self::FRAME.1 * Self::X_PITCH;
    /// Columns in a part of A.
    const DEPTH: u32 = Self::SIZE / PARTS;
    const PART_PITCH: u32 = Panel::<f64>::pitch_for(Self::DEPTH);
    const PART_LEN: u32 = Self::SIZE * Self::PART_PITCH;

    /// The row of Xᵀ for a row of this warp's tiles. With the lowest two bits swapped, the two rows
    /// whose vectors move in one cycle fall in different banks.
    fn strip_row(row: u32) -> u32 {
        Self::TEAM.rank() / WARP_SIZE * STRIP + row / 4 * 4 + row % 2 * 2 + row / 2 % 2
    }

    fn in_strip(row: u32, column: u32) -> Shared<f64> {
        Self::transposed_x().at(column, Self::strip_row(row))
    }

    /// `ACROSS` tiles of this warp's strip of Xᵀ. A lane reads what it wrote itself.
    ///
    /// # Safety
    /// They must exist, with a barrier since X arrived.
    unsafe fn load_strip<const ACROSS: usize>(left: u32) -> MmaTile<M, 1, ACROSS> {
        let mut tiles = MmaTile::zero();
        tiles.for_each_run(|row, column, run| {
            *run = Self::in_strip(row, left + column).cast().load()
        });
        tiles
    }

    /// Sizes go up by two steps or more, so the last may be all padding.
    fn is_padding(&self, k: u32) -> bool {
        PARTS == 1 && k + STEP == Self::SIZE && k >= self.n
    }

    /// Xᵀ, as a right operand.
    fn transposed_x() -> Panel<f64> {
        Panel { origin: Self::TEAM.memory(Self::BYTES), major: Major::Mn, pitch: Self::X_PITCH }
    }

    fn part(part: u32) -> Panel<f64> {
        let origin = Self::TEAM.memory(Self::BYTES).offset(Self::X_LEN + part % 2 * Self::PART_LEN);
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
            (Self::SIZE, Self::DEPTH),
            exists,
            T::into,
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
