//! A [`Tile`] of f32 on the f64 tensor cores.
//!
//! Where those are fast they have the rate of f32 multiply-adds, and take a sixteenth of the
//! instructions. The products are exact, and each sum is rounded to f32 once.

use super::{Accumulator, Major, MmaTile, Panel, Tile};
use crate::arch::{F64Sm90, Target, lane_index};
use crate::index::array_of;
use crate::scalar::{Pair, Run, Scalar};

/// `DOWN` × `ACROSS` matrix instructions of 16 × 8 each.
#[derive(Clone, Copy)]
pub struct WidenedTile<const DOWN: usize, const ACROSS: usize>(MmaTile<F64Sm90, DOWN, ACROSS>);

impl<const DOWN: usize, const ACROSS: usize> Accumulator for WidenedTile<DOWN, ACROSS> {
    type Sum = f32;
    type Run<T: Scalar> = Pair<T>;

    fn zero() -> Self {
        Self(MmaTile::zero())
    }

    // The optimiser drops the conversions between one visit and the next.
    fn for_each_run(&mut self, mut visit: impl FnMut(u32, u32, &mut Pair<f32>)) {
        self.0.for_each_run(|row, column, wide| {
            let mut run = Pair::from_fn(|lane| wide[lane] as f32);
            visit(row, column, &mut run);
            *wide = Pair::from_fn(|lane| run[lane].into());
        });
    }
}

impl<const DOWN: usize, const ACROSS: usize> Tile for WidenedTile<DOWN, ACROSS> {
    type A = f32;
    type B = f32;
    type Fragments = ([[f64; 2]; DOWN], [f64; ACROSS]);

    const ROWS: u32 = 16 * DOWN as u32;
    const COLUMNS: u32 = 8 * ACROSS as u32;
    const STEP: u32 = 4;
    const PANEL_MAJOR: Option<Major> = None;
    const TARGET: Target = Target::Sm90;
    const WIDENS_TO_F64: bool = true;

    unsafe fn load(a: Panel<f32>, b: Panel<f32>) -> Self::Fragments {
        let word = |panel: Panel<f32>, outer: usize| {
            f64::from(panel.skip(lane_index() / 4, lane_index() % 4).at(outer as u32, 0).load())
        };
        (array_of(|i| array_of(|half| word(a, 16 * i + 8 * half))), array_of(|j| word(b, 8 * j)))
    }

    unsafe fn multiply_add(&mut self, fragments: &Self::Fragments) {
        self.0.multiply_add(fragments);
    }
}
