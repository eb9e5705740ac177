//! The jobs of [`Eliminate`](super::Eliminate) for a member in the registers of one thread.
//!
//! The steps are unrolled, and rows change places by selection. Row i of the inverse, times its pivot, is eᵢ·V⁻¹·L⁻¹·P,
//! where V is U with each column over its pivot. V does not depend on A's scale, so nothing overflows before the condition does.

use core::marker::PhantomData;

use super::measure::{condition, shrink};
use super::pivot::Pivot;
use super::{FactorParams, InvertParams, TRANSPOSED_TRIANGLES, TRIANGLES};
use crate::index::array_of;
use crate::kernel::Kernel;
use crate::linalg::TeamSpec;
use crate::linalg::per_lane::{Lane, THREAD};
use crate::linalg::reciprocal::Reciprocal;
use crate::linalg::status::has_result;
use crate::linalg::triangular::substitute_alone;
use crate::matrix::Matrix;
use crate::operator::{Max, Min, Operator};
use crate::scalar::{Field, Number, Ordered, Real, Scalar};

/// The job that `P` describes, for orders up to `N`.
pub struct TinyLu<P, T, const N: usize>(PhantomData<(P, T)>);

const fn blocks_per_sm<T, const N: usize>() -> u32 {
    THREAD.blocks_per_sm(56 + size_of::<[[T; N]; N]>() as u32 * 3 / 8)
}

impl<T: Field, const N: usize> Kernel for TinyLu<InvertParams, T, N> {
    type Params = InvertParams;
    const SPEC: TeamSpec = Lane::spec::<T>(N);
    const THREADS: u32 = THREAD.block_threads();
    const BLOCKS_PER_SM: u32 = blocks_per_sm::<T, N>();

    unsafe fn run(InvertParams { matrices, conditions }: &InvertParams, block: u64) {
        let Some(lane) = Lane::new(Self::SPEC, block, matrices.len) else { return };
        let ([a, inverse], n) = (matrices.member::<T>(lane.member), matrices.rows as u32);
        let lu = Factored::<T, N>::new(lane, a, n);
        let (frame, mut zero_or_nan) = (lane.frame::<T, N, N>(), T::ZERO);
        let sums = lu.invert(|row, entries| {
            let scale = T::ONE / if (row as u32) < n { lu.rows[row][row] } else { T::ONE };
            for column in 0..N {
                let value = entries[column].times(scale);
                frame.at(row as u32, lu.order[column]).store(value);
                zero_or_nan = value.mul_add(T::ZERO, zero_or_nan);
            }
        });
        let condition = lu.condition(sums, zero_or_nan == T::ZERO);
        if !has_result(condition) {
            frame.set(|_, _| T::nan());
        }
        lane.report(*conditions, condition);
        frame.write(inverse, [n, n]);
    }
}

impl<T: Field, const N: usize, const MEASURES: bool> Kernel
    for TinyLu<FactorParams<MEASURES>, T, N>
{
    type Params = FactorParams<MEASURES>;
    const SPEC: TeamSpec = Lane::spec::<T>(N);
    const THREADS: u32 = THREAD.block_threads();
    const BLOCKS_PER_SM: u32 = blocks_per_sm::<T, N>();

    unsafe fn run(
        FactorParams { matrices, columns, factors }: &FactorParams<MEASURES>,
        block: u64,
    ) {
        let Some(lane) = Lane::new(Self::SPEC, block, matrices.len) else { return };
        let ([a, b, x], n) = (matrices.member::<T>(lane.member), matrices.rows as u32);
        if *columns > 0 {
            b.corner.prefetch();
        }
        let lu = Factored::<T, N>::new(lane, a, n);
        let keeps_factors = factors.matrices != 0;
        if keeps_factors {
            let record = |address: u64, rows: [u32; N]| {
                let frame = lane.frame::<i32, N, 1>();
                frame.set(|row, _| rows[row] as i32);
                frame.write_dense(address, lane.member, [n, 1]);
            };
            record(factors.pivots, array_of(|row| lu.swapped_from[row] + 1));
            record(factors.orders, lu.order);
        }
        let frame = lane.frame::<T, N, N>();
        frame.set(|row, column| lu.rows[row][column]);
        if keeps_factors {
            frame.write_dense(factors.matrices, lane.member, [n, n]);
        }
        let condition =
            if MEASURES { lu.condition(lu.invert(|_, _| ()), true) } else { lu.bound() };
        lane.report(factors.conditions, condition);
        if *columns == 0 {
            return;
        }

        // Read anew, the factors take no registers beside V.
        let rows = if MEASURES { lane.frame::<T, N, N>().get() } else { lu.rows };
        for column in 0..*columns {
            let mut values: [T; N] = array_of(|row| {
                if (row as u32) < n { b.at(lu.order[row], column).load() } else { T::ZERO }
            });
            for sweep in 0..2 {
                values = substitute_alone(n, TRIANGLES[sweep], |row, k| rows[row][k], values);
            }
            let solution = if has_result(condition) { values } else { [T::nan(); N] };
            lane.write_column((x.skip(0u32, column), n), solution);
        }
    }
}

/// P·A = L·U, padded with zeros.
struct Factored<T: Field, const N: usize> {
    n: u32,
    /// L below the diagonal, and U on and above it.
    rows: [[T; N]; N],
    /// The row of A that each is.
    order: [u32; N],
    /// Where each stood when it became the pivot's row.
    swapped_from: [u32; N],
    /// ‖A‖∞, times [`shrink`].
    norm: T::Real,
}

impl<T: Field, const N: usize> Factored<T, N> {
    /// # Safety
    /// As for [`Lane::read`], with a matrix of order `n`.
    unsafe fn new(lane: Lane, a: Matrix<T>, n: u32) -> Self {
        let rows: [[T; N]; N] = lane.read((a, [n, n]), |_, _| true);
        let norm = (0..N).fold(T::Real::ZERO, |norm, row| Max::apply(norm, Self::sum(rows[row])));
        let mut lu =
            Self { n, rows, order: array_of(|row| row as u32), swapped_from: [0; N], norm };
        for step in 0..N {
            lu.bring_up_pivot(step);
            lu.eliminate(step);
        }
        lu
    }

    fn bring_up_pivot(&mut self, step: usize) {
        let mut pivot = Pivot { value: self.rows[step][step], row: step as u32 };
        for row in 0..N {
            if row > step && (row as u32) < self.n {
                pivot = pivot.or(Pivot { value: self.rows[row][step], row: row as u32 });
            }
        }
        self.swapped_from[step] = pivot.row;
        for row in 0..N {
            if row > step {
                let swaps = pivot.row == row as u32;
                (self.order[step], self.order[row]) =
                    swapped(swaps, self.order[step], self.order[row]);
                for column in 0..N {
                    (self.rows[step][column], self.rows[row][column]) =
                        swapped(swaps, self.rows[step][column], self.rows[row][column]);
                }
            }
        }
    }

    fn eliminate(&mut self, step: usize) {
        let (of_pivot, divisor) = (self.rows[step], Reciprocal::of_pivot(self.rows[step][step]));
        for row in 0..N {
            if row > step {
                let (old, multiplier) = (self.rows[row], divisor.divide(self.rows[row][step]));
                self.rows[row] = array_of(|column| match column > step {
                    true => (-multiplier).mul_add(of_pivot[column], old[column]),
                    false => old[column],
                });
                self.rows[row][step] = multiplier;
            }
        }
    }

    /// Has each row of (P·A)⁻¹, times its pivot, `visit`ed, and gives their [sums](Self::sum).
    fn invert(&self, mut visit: impl FnMut(usize, [T; N])) -> [T::Real; N] {
        let mut triangles = self.rows;
        for column in 1..N {
            let divisor = Reciprocal::of_pivot(self.rows[column][column]);
            for row in 0..N {
                if row < column {
                    triangles[row][column] = divisor.divide(self.rows[row][column]);
                }
            }
        }
        let mut sums = [T::Real::ZERO; N];
        for row in 0..N {
            // The sweep with Vᵀ, less the zeros that it starts with.
            let mut entries: [T; N] = array_of(|k| if k == row { T::ONE } else { T::ZERO });
            for index in 0..N * N {
                let (k, later) = (index / N, index % N);
                if row <= k && k < later {
                    entries[later] = (-triangles[k][later]).mul_add(entries[k], entries[later]);
                }
            }
            let of_l = |earlier: usize, k: usize| triangles[k][earlier];
            let entries = substitute_alone(N as u32, TRANSPOSED_TRIANGLES[1], of_l, entries);
            visit(row, entries);
            sums[row] = Self::sum(entries);
        }
        sums
    }

    /// # Safety
    /// As for [`condition`].
    unsafe fn condition(&self, sums: [T::Real; N], is_finite: bool) -> f64 {
        let rows: [_; N] = array_of(|row| ((row as u32) < self.n, self.rows[row][row], sums[row]));
        condition(THREAD, N as u32, (self.norm, is_finite), rows)
    }

    /// The same from the pivots alone, of which only the least and the greatest count.
    ///
    /// # Safety
    /// As for [`condition`].
    unsafe fn bound(&self) -> f64 {
        let (mut least, mut greatest) = (T::Real::HIGHEST, T::Real::ZERO);
        for row in 0..N {
            let pivot = self.rows[row][row].rough_magnitude();
            if (row as u32) < self.n {
                (least, greatest) = (Min::apply(least, pivot), Max::apply(greatest, pivot));
            }
        }
        let rows = [least, greatest]
            .map(|pivot| (true, T::from_parts(pivot, T::Real::ZERO), Self::shrink()));
        condition(THREAD, N as u32, (self.norm, true), rows)
    }

    /// The sum of the magnitudes in a `row`, times [`shrink`].
    fn sum(row: [T; N]) -> T::Real {
        (0..N).fold(T::Real::ZERO, |sum, k| row[k].rough_magnitude().mul_add(Self::shrink(), sum))
    }

    fn shrink() -> T::Real {
        Real::nearest(shrink(N as u32))
    }
}

fn swapped<T: Copy>(swaps: bool, first: T, second: T) -> (T, T) {
    (if swaps { second } else { first }, if swaps { first } else { second })
}
