//! A [`Tile`] of plain multiply-adds, for 4-byte types that the tensor cores would round.

use super::{Major, Panel, Tile};
use crate::arch::{Target, lane_index};
use crate::scalar::{Number, Vector};

const LANE_ROWS: u32 = 4;
const LANE_COLUMNS: u32 = 8;

/// The lanes stand in 4 rows and 8 columns, and each holds `DOWN` × `ACROSS` squares of 4 × 4 sums.
///
/// B's panel runs along its outer axis. So does A's if `STEP` is 1; if `STEP` is 4 it runs along k.
#[derive(Clone, Copy)]
pub struct FmaTile<T: Number, const DOWN: usize, const ACROSS: usize, const STEP: usize = 1> {
    sums: [[[Vector<T>; ACROSS]; 4]; DOWN],
}

/// The first row and column of this lane. A vector load takes half the cycles when lanes that
/// differ in bit 0, or in bit 1, read the same address; so bit 0 picks a row and bit 1 a column.
fn lane_corner() -> (u32, u32) {
    let lane = lane_index();
    (4 * (lane % 2 + lane / 16 * 2), 4 * (lane / 2 % LANE_COLUMNS))
}

impl<T: Number, const DOWN: usize, const ACROSS: usize, const STEP: usize> Tile
    for FmaTile<T, DOWN, ACROSS, STEP>
{
    type A = T;
    type B = T;
    type Sum = T;
    type Run = Vector<T>;
    type Fragments = ([[Vector<T>; DOWN]; STEP], [[Vector<T>; ACROSS]; STEP]);

    const ROWS: u32 = 4 * LANE_ROWS * DOWN as u32;
    const COLUMNS: u32 = 4 * LANE_COLUMNS * ACROSS as u32;
    const STEP: u32 = STEP as u32;
    const PANEL_MAJOR: Option<Major> = Some(Major::Outer);
    const TARGET: Target = Target::Sm80;

    fn zero() -> Self {
        const { assert!(T::LANES == 4 && (STEP == 1 || STEP == 4)) }
        Self { sums: [[[T::ZERO.splat(); ACROSS]; 4]; DOWN] }
    }

    unsafe fn load(a: Panel<T>, b: Panel<T>) -> Self::Fragments {
        let (row, column) = lane_corner();
        let (a, b) = (a.skip(row, 0), b.skip(column, 0));
        let mut vectors = ([[T::ZERO.splat(); DOWN]; STEP], [[T::ZERO.splat(); ACROSS]; STEP]);
        for line in 0..STEP {
            for i in 0..DOWN {
                vectors.0[line][i] = a.at(4 * LANE_ROWS * i as u32 + line as u32, 0).cast().load();
            }
            for j in 0..ACROSS {
                vectors.1[line][j] = b.at(4 * LANE_COLUMNS * j as u32, line as u32).cast().load();
            }
        }
        vectors
    }

    unsafe fn multiply_add(&mut self, (a, b): &Self::Fragments) {
        for k in 0..STEP {
            for i in 0..4 * DOWN {
                let a = if STEP == 1 { a[0][i / 4][i % 4] } else { a[i % 4][i / 4][k] };
                for turn in 0..4 * ACROSS {
                    // Back and forth, so that each instruction reuses an operand of the last.
                    let j = if i % 2 == 0 { turn } else { 4 * ACROSS - 1 - turn };
                    let sum = &mut self.sums[i / 4][i % 4][j / 4][j % 4];
                    *sum = a.times_plus(b[k][j / 4][j % 4], *sum);
                }
            }
        }
    }

    fn for_each_run(&mut self, mut visit: impl FnMut(u32, u32, &mut Vector<T>)) {
        let (row, column) = lane_corner();
        for i in 0..4 * DOWN {
            for j in 0..ACROSS {
                let down = 4 * LANE_ROWS * (i as u32 / 4) + i as u32 % 4;
                let across = 4 * LANE_COLUMNS * j as u32;
                visit(row + down, column + across, &mut self.sums[i / 4][i % 4][j]);
            }
        }
    }
}
