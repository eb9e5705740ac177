//! Applies a pair of factors to a *strip* of 16 planes, whose results stay in the registers of a warp.
//!
//! The tensor cores apply the second factor along each line, with the planes as the rows of their A operand. The first factor
//! then combines whole lines, by multiply-adds.

use super::ClusterPassParams;
use crate::arch::{
    F64Sm90, Mma, Shared, WARP_SIZE, copy_async_or_zero, lane_index, opaque, sync_warp,
};
use crate::gemm::Matrices;
use crate::index::{Strides, array_of};
use crate::scalar::{Real, Vector};

/// Planes in a strip.
pub(super) const STRIP: u32 = 16;

/// The copy of a factor in shared memory is a square of this side, padded with zeros.
const COPY_SIDE: u32 = 8;
pub(super) const COPY_LEN: u32 = COPY_SIDE * COPY_SIDE;

/// A lane's share of one line of each plane. Lane 4g + t has two elements of the planes g and g + 8, one for each *turn*.
pub(super) type Lines<T> = [[T; 2]; 2];

/// A lane's planes in a strip.
pub(super) fn own_planes() -> [u32; 2] {
    [lane_index() / 4, lane_index() / 4 + 8]
}

/// Which elements of a line the lanes have. The choice spreads their accesses over the banks.
#[derive(Clone, Copy)]
pub(super) struct Dealing {
    /// From one lane's to the next one's.
    per_lane: u32,
    /// From the first turn's to the second's.
    pub per_turn: u32,
}

impl Dealing {
    /// For shared memory, whose pitches suit it.
    pub const IN_TURN: Self = Self { per_lane: 1, per_turn: 4 };

    /// For global memory, where the elements of a line of `N` lie a power of N² apart. Those of neighbouring lanes should be
    /// at least two banks of L1 apart.
    pub const fn global<const N: usize>() -> Self {
        if N * N % 16 == 1 { Self { per_lane: 2, per_turn: 1 } } else { Self::IN_TURN }
    }

    /// This lane's element of a `turn`.
    pub fn own(self, turn: usize) -> u32 {
        lane_index() % 4 * self.per_lane + turn as u32 * self.per_turn
    }

    /// Whether a line of `N` has that.
    pub fn has<const N: usize>(self, turn: usize) -> bool {
        3 * self.per_lane + turn as u32 * self.per_turn < N as u32 || self.own(turn) < N as u32
    }
}

/// Starts to copy the factor at `position` of an `item`.
///
/// # Safety
/// Every lane must call this. The item must exist, and nothing may be using the `copy`.
pub(super) unsafe fn fetch_factor<T: Real, const N: usize>(
    params: &ClusterPassParams,
    (item, position): (u64, u32),
    (copy, is_row_major): (Shared<T>, bool),
) {
    // The minimum spares a bounds check.
    let Matrices { items, strides } = &params.factors[position.min(5) as usize];
    // Hidden, so that the places are found anew, and take no registers meanwhile.
    let lane = opaque(lane_index());
    let strides =
        if is_row_major { Strides { row: strides.column, column: strides.row } } else { *strides };
    let (row, column) = (lane % COPY_SIDE, lane / COPY_SIDE);
    let own = items.locate::<T>(item).offset(strides.at(row.into(), column.into()));
    for turn in 0..2 {
        let exists = (row < N as u32) & (column + 4 * turn < N as u32);
        let source = own.offset(i64::from(4 * turn) * strides.column);
        copy_async_or_zero(copy.offset(lane + turn * WARP_SIZE), source, exists);
    }
}

/// Two factors, for a warp to apply. Their copies are column-major, but for the first if it is to [`Self::apply`] to whole planes.
pub(super) struct Pair<T> {
    first: Shared<T>,
    /// The B operand.
    second: [f64; 2],
}

impl<T: Real> Pair<T> {
    /// The pair that takes lines which are dealt out as `from`, and leaves them dealt out as `to`.
    ///
    /// # Safety
    /// The two `copies` must be settled, and stay as they are.
    pub unsafe fn new(copies: Shared<T>, [from, to]: [Dealing; 2]) -> Self {
        let g = lane_index() / 4;
        let own = copies.offset(COPY_LEN + g / 2 * to.per_lane + g % 2 * to.per_turn);
        Self {
            first: copies,
            second: array_of(|turn| own.offset(from.own(turn) * COPY_SIDE).load().into()),
        }
    }

    /// Multiplies its product by `alpha`. The padding beyond `N` columns, which are dealt out in turn, stays zero.
    pub fn times<const N: usize>(self, alpha: T) -> Self {
        let second = array_of(|turn| {
            if Dealing::IN_TURN.has::<N>(turn) { self.second[turn] * alpha.into() } else { 0.0 }
        });
        Self { second, ..self }
    }

    /// Adds to the `sums` of some strips what their `lines` of this `index` give.
    ///
    /// # Safety
    /// As for [`Self::along`].
    pub unsafe fn add<const N: usize, const STRIPS: usize>(
        &self,
        (index, lines): (u32, [Lines<T>; STRIPS]),
        sums: &mut [[Lines<T>; N]; STRIPS],
    ) {
        let halfway: [Lines<T>; STRIPS] = array_of(|strip| self.along(lines[strip]));
        let column: [T; N] = entries(self.first, index);
        for row in 0..N {
            for strip in 0..STRIPS {
                sums[strip][row] = add_multiple(column[row], halfway[strip], sums[strip][row]);
            }
        }
    }

    /// Hands `finish` each line of the result for these whole `planes`, after its index.
    ///
    /// # Safety
    /// As for [`Self::along`].
    pub unsafe fn apply<const N: usize>(
        &self,
        planes: [Lines<T>; N],
        finish: impl Fn(usize, Lines<T>),
    ) {
        let (halfway, mut own): ([Lines<T>; N], [T; N]) =
            (array_of(|line| self.along(planes[line])), entries(self.first, 0));
        // The results may take the place of the planes.
        sync_warp();
        for row in 0..N {
            let mut sum = [[T::ZERO; 2]; 2];
            for line in 0..N {
                sum = add_multiple(own[line], halfway[line], sum);
            }
            // ptxas would not move these loads ahead of the stores.
            own = entries(self.first, (row + 1).min(N - 1) as u32);
            finish(row, sum);
        }
    }

    /// The second factor applied along some `lines`.
    ///
    /// # Safety
    /// Every lane must reach this same call. Elements that do not exist must be zero, like the padding that they meet.
    unsafe fn along(&self, lines: Lines<T>) -> Lines<T> {
        let (a, mut results) =
            (array_of(|turn| array_of(|half| lines[half][turn].into())), [[0.0; 2]; 2]);
        F64Sm90::multiply_add_twice(a, self.second, &mut results);
        array_of(|half| array_of(|turn| T::nearest(results[half][turn])))
    }
}

/// The column of a factor that has this `index`, or the row if its `copy` is row-major.
///
/// # Safety
/// The copy must be settled.
pub(super) unsafe fn entries<T: Real, const N: usize>(copy: Shared<T>, index: u32) -> [T; N] {
    let vectors = copy.offset(index * COPY_SIDE).cast::<Vector<T>>();
    array_of(|at| vectors.offset((at / T::LANES) as u32).load()[at % T::LANES])
}

fn add_multiple<T: Real>(factor: T, lines: Lines<T>, sum: Lines<T>) -> Lines<T> {
    array_of(|half| array_of(|turn| factor.mul_add(lines[half][turn], sum[half][turn])))
}
