//! A [`Tile`] of 16-bit floats that loads by `ldmatrix`, and so takes panels that lie either way.

use super::{Accumulator, Major, MmaTile, Panel, Tile};
use crate::arch::{Half, Mma, Target, lane_index, ldmatrix};
use crate::index::array_of;
use crate::scalar::{Pair, Scalar, Widen};

/// `DOWN` × `ACROSS` matrix instructions of 16 × 8 each. `ACROSS` is even.
#[derive(Clone, Copy)]
pub struct HalfTile<T: Widen<Sum = f32>, const DOWN: usize, const ACROSS: usize>(
    MmaTile<Half<T>, DOWN, ACROSS>,
);

impl<T: Widen<Sum = f32>, const DOWN: usize, const ACROSS: usize> Accumulator
    for HalfTile<T, DOWN, ACROSS>
{
    type Sum = f32;
    type Run<U: Scalar> = Pair<U>;

    fn zero() -> Self {
        Self(MmaTile::zero())
    }

    fn for_each_run(&mut self, visit: impl FnMut(u32, u32, &mut Pair<f32>)) {
        self.0.for_each_run(visit);
    }
}

impl<T: Widen<Sum = f32>, const DOWN: usize, const ACROSS: usize> Tile
    for HalfTile<T, DOWN, ACROSS>
{
    type A = T;
    type B = T;
    type Fragments = ([[[i32; 2]; 2]; DOWN], [[i32; 2]; ACROSS]);

    const ROWS: u32 = 16 * DOWN as u32;
    const COLUMNS: u32 = 8 * ACROSS as u32;
    const STEP: u32 = 16;
    const PANEL_MAJOR: Option<Major> = None;
    const TARGET: Target = Target::Sm80;

    unsafe fn load(a: Panel<T>, b: Panel<T>) -> Self::Fragments {
        const { assert!(ACROSS.is_multiple_of(2)) }
        let mut of_b = [[0; 2]; ACROSS];
        for pair in 0..ACROSS / 2 {
            [of_b[2 * pair], of_b[2 * pair + 1]] = load_square(b.skip(16 * pair as u32, 0), true);
        }
        (array_of(|i| load_square(a.skip(16 * i as u32, 0), false)), of_b)
    }

    unsafe fn multiply_add(&mut self, (a, b): &Self::Fragments) {
        for i in 0..DOWN {
            for j in 0..ACROSS {
                Half::<T>::multiply_add_twice(a[i], b[j], &mut self.0.accumulators[i][j]);
            }
        }
    }
}

/// This lane's words of the first 16 × 16 of a `panel`, by the half of k and then of the outer axis. For B it is the other way
/// round, so that the registers come out as each instruction takes them.
///
/// # Safety
/// As for [`Tile::load`], and every lane of the warp must reach this same call.
unsafe fn load_square<T: Scalar>(panel: Panel<T>, is_b: bool) -> [[i32; 2]; 2] {
    let (line, fast, slow) = (lane_index() % 8, lane_index() / 8 % 2 * 8, lane_index() / 16 * 8);
    let (outer, depth) = if is_b { (slow, fast) } else { (fast, slow) };
    let words = match panel.major {
        Major::K => ldmatrix(panel.at(outer + line, depth).cast(), false),
        Major::Mn => ldmatrix(panel.at(outer, depth + line).cast(), true),
    };
    [[words[0], words[1]], [words[2], words[3]]]
}
