//! A complex product as a real one, by the 1m method, with B expanded on its way into registers.
//!
//! A and C are rows of reals as they lie. An element of B stands for a block of the real operand:
//!
//! ```text
//!                    real part of C    imaginary part of C
//! real part of A           re                  im
//! imaginary part of A     −im                  re
//! ```
//!
//! So a stage holds half as many lines of B. A lane always has the same place in such a block, and so one offset and one sign.

use core::marker::PhantomData;

use super::consumer::{BoxShape, Consumer, InRegisters};
use super::{GemmParams, Layout};
use crate::arch::{Shared, lane_index};
use crate::index::array_of;
use crate::warp::{Major, Panel, Tile};

/// The consumer `C`, for a complex B.
pub struct Expanding<C>(PhantomData<C>);

type Fragments = ([[f64; 2]; 4], [f64; 4]);

impl<W, L, const DOWN: u32, const DEPTH: u32, const RATE: u32> Consumer
    for Expanding<InRegisters<W, L, DOWN, DEPTH, RATE>>
where
    W: Tile<Fragments = Fragments>,
    L: Layout,
{
    type A = W::A;
    type B = W::B;
    type Accumulator = W;

    const WARPS: u32 = InRegisters::<W, L, DOWN, DEPTH, RATE>::WARPS;
    const TILE: [u32; 3] = InRegisters::<W, L, DOWN, DEPTH, RATE>::TILE;
    const BOXES: [BoxShape; 2] = {
        let [a, BoxShape { major, extents: [pitch, lines], outer, .. }] =
            InRegisters::<W, L, DOWN, DEPTH, RATE>::BOXES;
        [a, BoxShape::new::<W::B>(major, [pitch, lines / 2], false, 1, outer)]
    };
    const CLUSTER: u32 = 1;
    const IS_ASYNCHRONOUS: bool = false;
    const STAGES_RESULT: bool = false;
    const RATE: u32 = RATE;
    const WIDENS_TO_F64: bool = W::WIDENS_TO_F64;
    const EXPANDS_B: bool = true;

    fn corner(warp: u32) -> (u32, u32) {
        InRegisters::<W, L, DOWN, DEPTH, RATE>::corner(warp)
    }

    unsafe fn multiply(
        accumulators: &mut W,
        warp: u32,
        [a, b]: [Shared<u8>; 2],
        product: &GemmParams,
    ) {
        let panel = InRegisters::<W, L, DOWN, DEPTH, RATE>::panel::<W::A>;
        let ((row, column), Panel { major, pitch, .. }) = (Self::corner(warp), panel(1, b));
        let [of_a, of_c] = [lane_index() % 2 == 1, lane_index() / 4 % 2 == 1];
        let [line_is_odd, place_is_odd] =
            if major == Major::K { [of_c, of_a] } else { [of_a, of_c] };
        // With half the pitch, an even line is found as it is. An odd one is the line before, with its parts swapped.
        let back = if line_is_odd { pitch / 2 - 1 + 2 * u32::from(place_is_odd) } else { 0 };
        let b = Panel { origin: b.cast::<W::B>(), major, pitch: pitch / 2 }.skip(column, 0);
        let (a, b) = (panel(0, a).skip(row, 0), Panel { origin: b.origin.back(back), ..b });

        let [conjugates_a, conjugates_b] = product.conjugates;
        let is_negated = (of_a & !of_c) ^ (of_a & conjugates_a) ^ ((of_a != of_c) & conjugates_b);
        let sign = u64::from(is_negated) << 63;
        InRegisters::<W, L, DOWN, DEPTH, RATE>::take_steps(accumulators, |depth| {
            let (a, b) = W::load(a.skip(0, depth), b.skip(0, depth));
            (a, array_of(|tile| f64::from_bits(b[tile].to_bits() ^ sign)))
        });
    }
}
