//! A [`Tile`] of plain multiply-adds, for types that the tensor cores lack or would round.

use super::{Accumulator, Major, Panel, Tile};
use crate::arch::{Target, lane_index};
use crate::index::array_of;
use crate::scalar::{Number, Scalar, Vector, Widen};

const LANE_ROWS: u32 = 4;
const LANE_COLUMNS: u32 = 8;

/// The lanes stand in 4 rows and 8 columns, and each holds `DOWN` × `ACROSS` squares of accumulators, whose
/// sides are a vector long.
///
/// Both panels run along their outer axes.
#[derive(Clone, Copy)]
pub struct FmaTile<T: Number, const DOWN: usize, const ACROSS: usize> {
    /// A square of 8-byte elements has only the first two of its rows.
    accumulators: [[[Vector<T>; ACROSS]; 4]; DOWN],
}

impl<T: Number, const DOWN: usize, const ACROSS: usize> FmaTile<T, DOWN, ACROSS> {
    const SIDE: u32 = T::LANES as u32;

    /// The first row and column of this lane. A vector load takes half the cycles when lanes that
    /// differ in bit 0, or in bit 1, read the same address; so bit 0 picks a row and bit 1 a column.
    fn lane_corner() -> (u32, u32) {
        let lane = lane_index();
        (Self::SIDE * (lane % 2 + lane / 16 * 2), Self::SIDE * (lane / 2 % LANE_COLUMNS))
    }
}

impl<T: Number + Widen<Sum = T>, const DOWN: usize, const ACROSS: usize> Accumulator
    for FmaTile<T, DOWN, ACROSS>
{
    type Sum = T;
    type Run<U: Scalar> = Vector<U>;

    fn zero() -> Self {
        const { assert!(T::LANES <= 4) }
        Self { accumulators: [[[T::ZERO.splat(); ACROSS]; 4]; DOWN] }
    }

    fn for_each_run(&mut self, mut visit: impl FnMut(u32, u32, &mut Vector<T>)) {
        let (row, column) = Self::lane_corner();
        for i in 0..T::LANES * DOWN {
            for j in 0..ACROSS {
                let (square, line) = (i / T::LANES, i % T::LANES);
                let down = Self::SIDE * LANE_ROWS * square as u32 + line as u32;
                let across = Self::SIDE * LANE_COLUMNS * j as u32;
                visit(row + down, column + across, &mut self.accumulators[square][line][j]);
            }
        }
    }
}

impl<T: Number + Widen<Sum = T>, const DOWN: usize, const ACROSS: usize> Tile
    for FmaTile<T, DOWN, ACROSS>
{
    type A = T;
    type B = T;
    type Fragments = ([Vector<T>; DOWN], [Vector<T>; ACROSS]);

    const ROWS: u32 = Self::SIDE * LANE_ROWS * DOWN as u32;
    const COLUMNS: u32 = Self::SIDE * LANE_COLUMNS * ACROSS as u32;
    const STEP: u32 = 1;
    const PANEL_MAJOR: Option<Major> = Some(Major::Mn);
    const TARGET: Target = Target::Sm80;

    unsafe fn load(a: Panel<T>, b: Panel<T>) -> Self::Fragments {
        let (row, column) = Self::lane_corner();
        let (a, b) = (a.skip(row, 0), b.skip(column, 0));
        (
            array_of(|i| a.at(Self::SIDE * LANE_ROWS * i as u32, 0).cast().load()),
            array_of(|j| b.at(Self::SIDE * LANE_COLUMNS * j as u32, 0).cast().load()),
        )
    }

    unsafe fn multiply_add(&mut self, (a, b): &Self::Fragments) {
        let side = T::LANES;
        for i in 0..side * DOWN {
            for turn in 0..side * ACROSS {
                // Back and forth, so that each instruction reuses an operand of the last.
                let j = if i % 2 == 0 { turn } else { side * ACROSS - 1 - turn };
                let sum = &mut self.accumulators[i / side][i % side][j / side][j % side];
                *sum = a[i / side][i % side].mul_add(b[j / side][j % side], *sum);
            }
        }
    }
}
