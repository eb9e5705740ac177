//! A complex product on the real tensor cores, with all three matrices as they lie.
//!
//! An element of A fills two rows of an instruction, so one load puts it in place. Each part of B has accumulators of its own:
//!
//! ```text
//!                        real part of B    imaginary part of B
//! real part of A             re·re                re·im
//! imaginary part of A        im·re                im·im
//! ```
//!
//! A lane holds all four sums of an element of C, and joins them at the end. So the loop has no signs, even for conjugates.

use core::marker::PhantomData;

use super::consumer::{BoxShape, Consumer};
use super::{Layout, WarpSpecializedParams};
use crate::arch::{F64Sm90, Mma, Shared, in_register, lane_index};
use crate::index::array_of;
use crate::scalar::{Dtype, Pair, Real, Run, Scalar, Widen};
use crate::warp::{Accumulator, Major, Panel};

/// A warp has this many squares of 8 × 8 complex elements down and across.
const DOWN: usize = 4;
const ACROSS: usize = 2;

/// The consumer for complex numbers with parts of `R`, and what each of its threads holds.
pub struct FourProducts<R, L> {
    /// For each square, by the part of B, by that of A, and for two elements. In the end the first part of B holds C.
    sums: [[[[[f64; 2]; 2]; 2]; ACROSS]; DOWN],
    types: PhantomData<(R, L)>,
}

impl<R, L> Copy for FourProducts<R, L> {}

impl<R, L> Clone for FourProducts<R, L> {
    fn clone(&self) -> Self {
        *self
    }
}

/// The line of a K-major operand that stands at an `index` of the instruction. Neighbours would meet in the banks.
fn line(index: u32) -> u32 {
    index % 4 * 2 + index / 4
}

impl<R: Real + Widen<Sum = R>, L: Layout> FourProducts<R, L> {
    const B_IS_K_MAJOR: bool = matches!(L::B, Some(Major::K));

    /// The column of B and C at an `index` of the instruction.
    fn column(index: u32) -> u32 {
        if Self::B_IS_K_MAJOR { line(index) } else { index }
    }

    /// A or B as complex elements, from `start` on.
    fn panel(side: usize, start: Shared<u8>) -> Panel<Pair<R>> {
        let BoxShape { major, extents: [pitch, _], .. } = Self::BOXES[side];
        Panel { origin: start.cast(), major, pitch: pitch / 2 }
    }
}

impl<R: Real + Widen<Sum = R>, L: Layout> Accumulator for FourProducts<R, L> {
    type Sum = R;
    type Run<T: Scalar> = Pair<T>;

    fn zero() -> Self {
        Self { sums: [[[[[0.0; 2]; 2]; 2]; ACROSS]; DOWN], types: PhantomData }
    }

    // The optimiser drops the conversions between one visit and the next.
    fn for_each_run(&mut self, mut visit: impl FnMut(u32, u32, &mut Pair<R>)) {
        for i in 0..DOWN {
            for j in 0..ACROSS {
                for own in 0..2 {
                    let column = 8 * j as u32 + Self::column(lane_index() % 4 * 2 + own as u32);
                    let parts = &mut self.sums[i][j][0];
                    let mut run = Pair::from_fn(|part| R::nearest(parts[part][own]));
                    visit(8 * i as u32 + line(lane_index() / 4), 2 * column, &mut run);
                    [parts[0][own], parts[1][own]] = [run[0].into(), run[1].into()];
                }
            }
        }
    }
}

impl<R: Real + Widen<Sum = R>, L: Layout> Consumer for FourProducts<R, L> {
    type A = R;
    type B = R;
    type Accumulator = Self;

    const WARPS: u32 = 8;
    const TILE: [u32; 3] = [64, 128, 64];
    const BOXES: [BoxShape; 2] = {
        let [height, width, depth] = Self::TILE;
        let along_k = Panel::<R>::pitch_for(depth);
        let b = match Self::B_IS_K_MAJOR {
            true => BoxShape::new::<R>(Major::K, [along_k, width / 2], false, 1, width),
            false => {
                let pitch = width + 2 * R::LANES as u32;
                BoxShape::new::<R>(Major::Mn, [pitch, depth / 2], false, 1, width)
            }
        };
        [BoxShape::new::<R>(Major::K, [along_k, height], false, 1, height), b]
    };
    const CLUSTER: u32 = 1;
    const IS_ASYNCHRONOUS: bool = false;
    const STAGES_RESULT: bool = false;
    const RATE: u32 = 112;
    const WIDENS_TO_F64: bool = matches!(R::DTYPE, Dtype::F32);
    const IS_COMPLEX: bool = true;

    fn corner(warp: u32) -> (u32, u32) {
        (warp % 2 * 8 * DOWN as u32, warp / 2 * 16 * ACROSS as u32)
    }

    // All warps end a stage together, so the tensor cores would be idle while they worked these out again.
    unsafe fn lane_offsets(warp: u32) -> [u32; 2] {
        let ((row, column), index) = (Self::corner(warp), lane_index() / 4);
        let outer = [row + line(index), column / 2 + Self::column(index)];
        array_of(|side| {
            let elements = Self::panel(side, Shared::START).index(outer[side], lane_index() % 4);
            in_register(elements * size_of::<Pair<R>>() as u32)
        })
    }

    unsafe fn multiply(tile: &mut Self, _: u32, stage: [Shared<u8>; 2]) {
        let [a, b] = array_of(|side| Self::panel(side, stage[side]));
        for step in 0..Self::TILE[2] / 8 {
            let load = |panel: Panel<Pair<R>>, square: usize| -> [f64; 2] {
                let parts = panel.at(8 * square as u32, 4 * step).load();
                [parts[0].into(), parts[1].into()]
            };
            let (a, b): ([_; DOWN], [_; ACROSS]) =
                (array_of(|i| load(a, i)), array_of(|j| load(b, j)));
            for i in 0..DOWN {
                for turn in 0..2 * ACROSS {
                    // Back and forth, so that each instruction keeps an operand of the last.
                    let across = if i % 2 == 0 { turn } else { 2 * ACROSS - 1 - turn };
                    let (j, part) = (across / 2, across % 2);
                    F64Sm90::multiply_add(a[i], b[j][part], &mut tile.sums[i][j][part]);
                }
            }
        }
    }

    unsafe fn finish(tile: &mut Self, params: &WarpSpecializedParams) {
        let [of_a, of_b] =
            array_of(|side| if params.product.conjugates[side] { -1.0 } else { 1.0 });
        for square in 0..DOWN * ACROSS {
            let sums = &mut tile.sums[square / ACROSS][square % ACROSS];
            let [[re_re, im_re], [re_im, im_im]] = *sums;
            sums[0] = [
                array_of(|own| re_re[own] - of_a * of_b * im_im[own]),
                array_of(|own| of_a * im_re[own] + of_b * re_im[own]),
            ];
        }
    }
}
