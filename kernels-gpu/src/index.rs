//! From flat indices to places in strided arrays.

use core::ops::Range;

use cust_derive::DeviceCopyCore as DeviceCopy;

use crate::arch::{Global, narrow_upper_product, upper_product};

/// The most axes that an array has.
pub const MAX_RANK: usize = 8;

/// Axes that `N` arrays walk together, fastest first. Strides count elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, DeviceCopy)]
#[repr(C)]
pub struct Axes<const N: usize> {
    /// How many of the axes are in use: at least one.
    pub rank: u64,
    /// The length of each axis.
    pub extents: [WideDivisor; MAX_RANK],
    /// For each axis, the stride of each array.
    pub strides: [[i64; N]; MAX_RANK],
}

impl<const N: usize> Axes<N> {
    /// From at most [`MAX_RANK`] pairs of an extent and strides. No axes at all hold one element.
    pub fn new(axes: impl IntoIterator<Item = (u64, [i64; N])>) -> Self {
        let mut all = Self { rank: 1, extents: [WideDivisor::ONE; _], strides: [[0; N]; _] };
        for (axis, (extent, strides)) in axes.into_iter().enumerate() {
            (all.extents[axis], all.strides[axis]) = (WideDivisor::new(extent), strides);
            all.rank = axis as u64 + 1;
        }
        all
    }

    /// The extent and the strides of each axis.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (u64, [i64; N])> + Clone {
        (0..self.rank as usize).map(|axis| (self.extents[axis].get(), self.strides[axis]))
    }

    /// How many elements there are.
    pub fn count(&self) -> u64 {
        self.iter().map(|(extent, _)| extent).product()
    }

    /// The offset in each array of the element with this flat index.
    pub fn offsets(&self, index: u64) -> [i64; N] {
        if self.rank == 1 {
            return array_of(|array| index as i64 * self.strides[0][array]);
        }
        let (mut offsets, mut rest, mut axis) = ([0; N], index, 0);
        // The second way out also keeps the loop rolled, which spares every kernel much code.
        while axis < self.rank as usize && rest != 0 {
            // Masking spares a bounds check.
            let (quotient, position) = self.extents[axis % MAX_RANK].div_rem(rest);
            for array in 0..N {
                offsets[array] += position as i64 * self.strides[axis % MAX_RANK][array];
            }
            (rest, axis) = (quotient, axis + 1);
        }
        offsets
    }
}

/// `core::array::from_fn`, in a form that stays in registers.
pub fn array_of<T: Copy, const N: usize>(element: impl Fn(usize) -> T) -> [T; N] {
    if N == 0 {
        return core::array::from_fn(element);
    }
    let mut array = [element(0); N];
    for index in 1..N {
        array[index] = element(index);
    }
    array
}

/// The quotient and the remainder. A divisor of zero counts as one, so there is nothing to trap on.
pub fn div_rem(dividend: u64, divisor: u64) -> (u64, u64) {
    let divisor = divisor.max(1);
    (dividend / divisor, dividend % divisor)
}

/// Divides by multiplying. Exact while dividend × divisor is below 2³¹.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, DeviceCopy)]
#[repr(C)]
pub struct Divisor {
    value: u32,
    reciprocal: u32,
}

impl Divisor {
    /// Prepares division by `value`, which must not be zero.
    pub const fn new(value: u32) -> Self {
        Self { value, reciprocal: (1u32 << 31).div_ceil(value) }
    }

    /// The divisor itself.
    pub const fn get(self) -> u32 {
        self.value
    }

    /// The quotient and the remainder.
    pub fn div_rem(self, dividend: u32) -> (u32, u32) {
        let quotient = narrow_upper_product(2 * dividend, self.reciprocal);
        debug_assert_eq!(quotient, dividend / self.value.max(1), "{dividend} by {self:?}");
        (quotient, dividend - quotient * self.value)
    }
}

/// Divides any number below 2⁶³ by multiplying. A true division would be some fifty instructions and a
/// call, which a short kernel spends most of its time fetching.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, DeviceCopy)]
#[repr(C)]
pub struct WideDivisor {
    value: u64,
    /// 2⁶⁴⁺ˢ / value, rounded up, less its leading bit.
    reciprocal: u64,
    shift: u32,
    /// The same reciprocal for 32 bits.
    narrow_reciprocal: u32,
}

impl WideDivisor {
    /// Division by one.
    pub const ONE: Self = Self::new(1);

    /// Prepares division by `value`, which is below 2⁶³. Zero counts as one.
    pub const fn new(value: u64) -> Self {
        let divisor = if value == 0 { 1 } else { value };
        let shift = divisor.next_power_of_two().ilog2();
        let reciprocal = (1u128 << (u64::BITS + shift)).div_ceil(divisor as u128) as u64;
        Self {
            value,
            reciprocal,
            shift,
            narrow_reciprocal: reciprocal.div_ceil(1 << u32::BITS) as u32,
        }
    }

    /// The divisor itself.
    pub const fn get(self) -> u64 {
        self.value
    }

    /// The quotient and the remainder.
    pub fn div_rem(self, dividend: u64) -> (u64, u64) {
        let quotient = (upper_product(dividend, self.reciprocal) + dividend) >> self.shift;
        (quotient, dividend - quotient * self.value)
    }

    /// The same in a third of the instructions, where both numbers are below 2³¹.
    pub fn narrow_div_rem(self, dividend: u32) -> (u32, u32) {
        self.narrow().div_rem(dividend)
    }

    const fn narrow(self) -> NarrowDivisor {
        let Self { value, shift, narrow_reciprocal: reciprocal, .. } = self;
        NarrowDivisor { value: value as u32, reciprocal, shift }
    }
}

/// A [`WideDivisor`] in half the bytes, for numbers below 2³¹.
#[derive(Clone, Copy, Debug, Default, DeviceCopy)]
#[repr(C)]
pub struct NarrowDivisor {
    value: u32,
    reciprocal: u32,
    shift: u32,
}

impl NarrowDivisor {
    /// Prepares division by `value`. Zero counts as one.
    pub const fn new(value: u32) -> Self {
        WideDivisor::new(value as u64).narrow()
    }

    /// The divisor itself.
    pub const fn get(self) -> u32 {
        self.value
    }

    /// The quotient and the remainder.
    pub fn div_rem(self, dividend: u32) -> (u32, u32) {
        let upper = (u64::from(dividend) * u64::from(self.reciprocal)) >> u32::BITS;
        let quotient = (upper as u32 + dividend) >> self.shift;
        (quotient, dividend - quotient * self.value)
    }
}

/// The tiles of a matrix. They go down a band of a few rows before they move right, so that those which
/// run together share in L2 what their rows or their columns have in common.
#[derive(Clone, Copy, Debug, DeviceCopy)]
#[repr(C)]
pub struct Tiles {
    /// How many there are.
    pub count: WideDivisor,
    per_band: WideDivisor,
    whole_bands: u64,
    last_band_rows: WideDivisor,
}

impl Tiles {
    /// A single tile.
    pub const ONE: Self = Self::new([1, 1]);

    /// Rows of tiles in a band.
    pub const BAND_ROWS: u64 = 8;

    /// This many tiles down and across.
    pub const fn new([down, across]: [u64; 2]) -> Self {
        Self {
            count: WideDivisor::new(down * across),
            per_band: WideDivisor::new(Self::BAND_ROWS * across),
            whole_bands: down / Self::BAND_ROWS,
            last_band_rows: WideDivisor::new(down % Self::BAND_ROWS),
        }
    }

    /// The rows and columns of the fewest last tiles, `count` or more, that make a rectangle in the last band.
    pub fn last([down, across]: [u64; 2], count: u64) -> Option<[Range<u64>; 2]> {
        let rows = down.checked_sub(1)? % Self::BAND_ROWS + 1;
        Some([down - rows..down, across.checked_sub(count.div_ceil(rows))?..across])
    }

    /// How far down and across a tile lies.
    pub fn place(&self, tile: u64, divide: impl Fn(u64, WideDivisor) -> (u64, u64)) -> (u64, u64) {
        if self.count.get() == 1 {
            return (0, 0);
        }
        let (band, within) = divide(tile, self.per_band);
        let (across, down) = if band < self.whole_bands {
            div_rem(within, Self::BAND_ROWS)
        } else {
            divide(within, self.last_band_rows)
        };
        (band * Self::BAND_ROWS + down, across)
    }
}

/// The tiles on and below the diagonal of a square, folded into a rectangle. Its right part is turned by half a turn, and
/// fills what the left part leaves free above the diagonal.
#[derive(Clone, Copy, Debug, Default, DeviceCopy)]
#[repr(C)]
pub struct LowerTiles {
    /// Tiles along a side.
    pub order: u32,
}

impl LowerTiles {
    /// The tiles down and across the rectangle.
    pub const fn folded(self) -> [u64; 2] {
        [self.order as u64 | 1, self.order.div_ceil(2) as u64]
    }

    /// The same as [`Tiles::last`] for the rectangle, as rows and columns of the square, unless the fold cuts them.
    pub fn last(self, count: u64) -> Option<[Range<u64>; 2]> {
        let ([rows, columns], order) = (Tiles::last(self.folded(), count)?, u64::from(self.order));
        let top = order.checked_sub(rows.end - rows.start)?;
        (columns.end <= top + 1).then_some([top..order, columns])
    }

    /// Where a tile of the rectangle lies in the square.
    pub fn unfold(self, [down, across]: [u32; 2]) -> [u32; 2] {
        let extra = 1 - self.order % 2;
        if down >= across + extra {
            [down - extra, across]
        } else {
            [self.order - 1 - down, self.order - extra - across]
        }
    }
}

/// Where each item of a batch lies: a fixed distance apart, in order or as a table says.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, DeviceCopy)]
#[repr(C)]
pub struct Items {
    /// The address of row 0.
    pub address: u64,
    /// Elements from one row to the next: zero if all items share one.
    pub stride: i64,
    /// The address of a `u64` row number for each item, or zero if item k has row k.
    pub table: u64,
}

impl Items {
    /// The row of `item`.
    ///
    /// # Safety
    /// The table, if there is one, must have an entry for `item`.
    pub unsafe fn row(&self, item: u64) -> u64 {
        if self.table == 0 { item } else { Global::new(self.table).offset(item as i64).load() }
    }

    /// The items from `first` on, whose elements have `element_bytes` each.
    pub fn skip(self, first: u64, element_bytes: usize) -> Self {
        if self.table == 0 {
            let bytes = (first as i64 * self.stride).wrapping_mul(element_bytes as i64);
            Self { address: self.address.wrapping_add_signed(bytes), ..self }
        } else {
            Self { table: self.table + first * size_of::<u64>() as u64, ..self }
        }
    }

    /// The start of a row.
    pub fn at_row<T: Copy>(&self, row: u64) -> Global<T> {
        Global::new(self.address).offset(row as i64 * self.stride)
    }

    /// The start of the row of `item`.
    ///
    /// # Safety
    /// As for [`Self::row`].
    pub unsafe fn locate<T: Copy>(&self, item: u64) -> Global<T> {
        self.at_row(self.row(item))
    }
}

/// The strides of a matrix, in elements.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, DeviceCopy)]
#[repr(C)]
pub struct Strides {
    /// From one row to the next.
    pub row: i64,
    /// From one column to the next.
    pub column: i64,
}

impl Strides {
    /// The offset of an element.
    pub const fn at(self, row: u64, column: u64) -> i64 {
        row as i64 * self.row + column as i64 * self.column
    }

    /// The strides of the transpose.
    pub const fn transposed(self) -> Self {
        Self { row: self.column, column: self.row }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wide_divisor_is_exact_around_every_power_of_two() {
        let near_powers = || {
            (0..63).flat_map(|bits| [(1 << bits) - 1, 1 << bits, (1 << bits) + 1, 3 << bits >> 1])
        };
        for value in near_powers().filter(|&value| value > 0).chain(1..100) {
            let last_multiple = i64::MAX as u64 / value * value;
            for dividend in near_powers().chain([last_multiple - 1, last_multiple, i64::MAX as u64])
            {
                let expected = (dividend / value, dividend % value);
                assert_eq!(WideDivisor::new(value).div_rem(dividend), expected);
                if value.max(dividend) < 1 << 31 {
                    let (quotient, rest) = WideDivisor::new(value).narrow_div_rem(dividend as u32);
                    assert_eq!((quotient.into(), rest.into()), expected);
                }
            }
        }
    }

    #[test]
    fn a_folded_triangle_has_each_tile_once() {
        for order in 1..12 {
            let (triangle, mut seen) = (LowerTiles { order }, [[0; 12]; 12]);
            let [down, across] = triangle.folded();
            for tile in 0..down * across {
                let [row, column] = triangle.unfold([tile % down, tile / down].map(|at| at as u32));
                seen[row as usize][column as usize] += 1;
            }
            let is_in = |row, column| i32::from(column <= row && row < order as usize);
            assert_eq!(seen, array_of(|row| array_of(|column| is_in(row, column))));
        }
    }

    #[test]
    fn the_last_tiles_of_a_triangle_are_its_last_jobs() {
        assert_eq!(LowerTiles { order: 12 }.last(7), Some([7..12, 4..6]));
        for (order, count) in (1..40).flat_map(|order| (1..30).map(move |count| (order, count))) {
            let triangle = LowerTiles { order };
            let Some([rows, columns]) = triangle.last(count) else { continue };
            let tiles = Tiles::new(triangle.folded());
            let len = (rows.end - rows.start) * (columns.end - columns.start);
            assert!(len >= count);
            for tile in tiles.count.get() - len..tiles.count.get() {
                let (down, across) = tiles.place(tile, |at, by| by.div_rem(at));
                let [row, column] = triangle.unfold([down as u32, across as u32]).map(u64::from);
                assert!(rows.contains(&row) && columns.contains(&column), "{order}, {count}");
            }
        }
    }

    #[test]
    fn a_divisor_is_exact_up_to_its_limit() {
        for value in (1..2000).chain([40_000]) {
            let limit = (1u32 << 31).div_ceil(value) - 1;
            for dividend in (0..2 * value.min(1000)).chain(limit - 2 * value.min(1000)..=limit) {
                let expected = (dividend / value, dividend % value);
                assert_eq!(Divisor::new(value).div_rem(dividend), expected);
            }
        }
    }
}
