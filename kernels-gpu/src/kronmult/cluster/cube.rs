//! Applies three factors of up to 8 × 8 to a *cube*, which stays in the registers of a warp.
//!
//! A cube is a stack of planes, and lane 4g + t holds two elements of each. For the last factor a plane is the
//! instruction's B operand. The result is laid out as the A operand for the middle factor, and comes out of
//! that transposed:
//!
//! ```text
//!  before: (g, t) and (g, t + 4)        after: (t, g) and (t + 4, g)
//! ```
//!
//! The first factor combines whole planes, by multiply-adds.

use crate::arch::{F64Sm80, F64Sm90, Mma, Shared, lane_index, opaque};
use crate::index::array_of;
use crate::scalar::{Real, Vector};

/// The most rows and columns of a factor. Its copy in shared memory is a row-major square of this side,
/// padded with zeros.
pub const SIDE: u32 = 8;

/// A lane's share of a plane.
pub(super) type Plane<T> = [T; 2];

/// A lane's place in a plane.
#[derive(Clone, Copy)]
pub(super) struct Lane {
    pub g: u32,
    pub t: u32,
}

impl Lane {
    /// Hidden, so that what follows from it is found anew, and takes no registers meanwhile.
    pub fn own() -> Self {
        Self::number(opaque(lane_index()))
    }

    pub fn number(lane: u32) -> Self {
        Self { g: lane / 4, t: lane % 4 }
    }

    /// Whether its two elements are in a plane with these extents along g and along t.
    pub fn exists(self, [along_g, along_t]: [u32; 2]) -> [bool; 2] {
        array_of(|turn| (self.g < along_g) & (self.t + 4 * (turn as u32) < along_t))
    }
}

/// Three factors that follow each other in shared memory.
#[derive(Clone, Copy)]
pub(super) struct Factors<'a, T> {
    pub copies: Shared<T>,
    /// The rows and columns of each.
    pub shapes: &'a [[u32; 2]; 3],
}

impl<T: Real> Factors<'_, T> {
    /// This lane's share of a cube, with zeros for what does not exist. `element` takes a plane and a turn.
    pub fn gather<const PLANES: usize>(
        &self,
        exists: bool,
        element: impl Fn(u32, u32) -> T,
    ) -> [Plane<T>; PLANES] {
        let [[_, planes], [_, down], [_, across]] = *self.shapes;
        // As counts, these take two registers and no predicate for each element.
        let counts =
            Lane::own().exists([down, across]).map(|is| if is & exists { planes } else { 0 });
        array_of(|plane| {
            array_of(|turn| match (plane as u32) < counts[turn] {
                true => element(plane as u32, turn as u32),
                false => T::ZERO,
            })
        })
    }

    /// Applies the last two factors to each plane.
    ///
    /// # Safety
    /// Every lane must reach this same call, with the copies settled.
    pub unsafe fn apply_to_planes<const PLANES: usize>(&self, cube: &mut [Plane<T>; PLANES]) {
        let Lane { g, t } = Lane::own();
        let entry = |factor: u32, row: u32, column: u32| -> f64 {
            self.copies.offset((factor * SIDE + row) * SIDE + column).load().into()
        };
        let last: [f64; 2] = array_of(|turn| entry(2, g, t + 4 * turn as u32));
        let middle: [f64; 2] = array_of(|turn| entry(1, g / 2 + g % 2 * 4, 2 * t + turn as u32));
        let [[_, planes], [_, down], _] = *self.shapes;
        for pair in 0..PLANES.div_ceil(2) {
            let (mut halfway, mut results) = ([[0.0; 2]; 2], [[0.0; 2]; 2]);
            for index in 0..4 {
                let (turn, half) = (index / 2, index % 2);
                if 2 * pair + half < PLANES {
                    let element = cube[2 * pair + half][turn].into();
                    F64Sm80::multiply_add_half(last[turn], element, &mut halfway[half]);
                }
            }
            // Padding is zero on both sides of each product, so it never meets an infinity.
            for turn in 0..2 {
                let exists = 2 * t + (turn as u32) < down;
                let both = array_of(|half| if exists { halfway[half][turn] } else { 0.0 });
                F64Sm90::multiply_add(both, middle[turn], &mut results);
            }
            for half in 0..2 {
                if 2 * pair + half < PLANES {
                    let exists = pair + half == 0 || ((2 * pair + half) as u32) < planes;
                    cube[2 * pair + half] =
                        array_of(
                            |turn| if exists { T::nearest(results[half][turn]) } else { T::ZERO },
                        );
                }
            }
        }
    }

    /// Adds a `row` of the first factor, times the planes of the `cube`, to `sum`.
    ///
    /// # Safety
    /// The copies must be settled.
    pub unsafe fn combine<const PLANES: usize>(
        &self,
        row: usize,
        cube: &[Plane<T>; PLANES],
        mut sum: Plane<T>,
    ) -> Plane<T> {
        let vectors = self.copies.offset(row as u32 * SIDE).cast::<Vector<T>>();
        for vector in 0..PLANES.div_ceil(T::LANES) {
            let entries = vectors.offset(vector as u32).load();
            for lane in 0..T::LANES {
                let plane = vector * T::LANES + lane;
                if plane < PLANES {
                    sum = array_of(|turn| entries[lane].mul_add(cube[plane][turn], sum[turn]));
                }
            }
        }
        sum
    }
}
