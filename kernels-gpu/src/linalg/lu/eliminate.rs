//! The inverse, or the factors and a solution, of a member that one team holds on chip.
//!
//! A solution comes from the factors by substitution, and never from the inverse: only so is its
//! residual small whatever the condition.

use core::marker::PhantomData;

use cust_derive::DeviceCopyCore as DeviceCopy;

use super::rows::Rows;
use super::{Factors, TRIANGLES};
use crate::arch::Global;
use crate::index::array_of;
use crate::kernel::{Kernel, Params};
use crate::linalg::status::has_result;
use crate::linalg::triangular::substitute_in_chunks;
use crate::linalg::{Batches, TeamSpec, complex_extra};
use crate::scalar::{Field, Real};

/// Launch as the [`TeamSpec`] says.
#[derive(Clone, Copy, Debug, DeviceCopy)]
#[repr(C)]
pub struct InvertParams {
    /// A and its inverse.
    pub matrices: Batches<2>,
    /// Room for each member's condition.
    pub conditions: u64,
}

impl Params for InvertParams {
    type Spec = TeamSpec;
}

/// Launch as the [`TeamSpec`] says. Unless it `MEASURES` the condition, the pivots give a bound on that.
#[derive(Clone, Copy, Debug, DeviceCopy)]
#[repr(C)]
pub struct FactorParams<const MEASURES: bool = true> {
    /// A, B and the X of A·X = B.
    pub matrices: Batches<3>,
    /// Columns in B and X: none if only the factors are wanted.
    pub columns: u32,
    /// Room for the results. If the address of the matrices is zero, only the conditions are kept.
    pub factors: Factors,
}

/// The same, with only a bound on the condition.
pub type BareFactorParams = FactorParams<false>;

impl<const MEASURES: bool> Params for FactorParams<MEASURES> {
    type Spec = TeamSpec;
}

/// The job that `P` describes, with `ROWS` × `COLUMNS` entries in a thread and `SLABS` threads to a row.
pub struct Eliminate<P, T, const ROWS: usize, const COLUMNS: usize, const SLABS: u32>(
    PhantomData<(P, T)>,
);

/// Registers that a thread needs beside its entries.
const SPARE_REGISTERS: u32 = 40;

const fn blocks_per_sm<T: Field, const ROWS: usize, const COLUMNS: usize, const SLABS: u32>() -> u32
{
    let entries = size_of::<[[T; COLUMNS]; ROWS]>() as u32 / 4;
    let spare = SPARE_REGISTERS + complex_extra::<T>();
    Rows::<T, ROWS, COLUMNS, SLABS>::TEAM.blocks_per_sm(spare + entries + entries / 8)
}

impl<T: Field, const ROWS: usize, const COLUMNS: usize, const SLABS: u32> Kernel
    for Eliminate<InvertParams, T, ROWS, COLUMNS, SLABS>
{
    type Params = InvertParams;
    const SPEC: TeamSpec = Rows::<T, ROWS, COLUMNS, SLABS>::SPEC;
    const THREADS: u32 = Self::SPEC.team.block_threads();
    const BLOCKS_PER_SM: u32 = blocks_per_sm::<T, ROWS, COLUMNS, SLABS>();

    unsafe fn run(params: &InvertParams, block: u64) {
        let (TeamSpec { team, size, .. }, n) = (Self::SPEC, params.matrices.rows as u32);
        let Some((member, is_own)) = team.member(block, params.matrices.len) else { return };
        let [a, inverse] = params.matrices.member::<T>(member);
        let mut rows = Rows::<T, ROWS, COLUMNS, SLABS>::load(a, n);
        rows.eliminate(false);
        let condition = rows.condition(rows.post_inverse());

        // A⁻¹ = (P·A)⁻¹·P, so its column j is the one that entered when row j was the pivot's.
        let places = rows.notes().cast::<u32>();
        rows.for_each_row(|index, history| {
            places
                .offset(index)
                .store(Rows::<T, ROWS, COLUMNS, SLABS>::rotated(history.position, n));
        });
        team.sync();
        if !is_own {
            return;
        }
        let one_or_nan = T::Real::nearest(if has_result(condition) { 1.0 } else { f64::NAN });
        inverse.write(team, size, n, |row, column| {
            let place = places.offset(column).load();
            rows.at(row, place).load().scaled(one_or_nan)
        });
        if team.rank() == 0 {
            Global::new(params.conditions).offset(member as i64).store(condition);
        }
    }
}

impl<T: Field, const ROWS: usize, const COLUMNS: usize, const SLABS: u32, const MEASURES: bool>
    Kernel for Eliminate<FactorParams<MEASURES>, T, ROWS, COLUMNS, SLABS>
{
    type Params = FactorParams<MEASURES>;
    const SPEC: TeamSpec = Rows::<T, ROWS, COLUMNS, SLABS>::SPEC;
    const THREADS: u32 = Self::SPEC.team.block_threads();
    const BLOCKS_PER_SM: u32 = blocks_per_sm::<T, ROWS, COLUMNS, SLABS>();

    unsafe fn run(params: &FactorParams<MEASURES>, block: u64) {
        const {
            let TeamSpec { team, size, .. } = Self::SPEC;
            assert!(
                !team.is_block() || team.size() >= size,
                "a block substitutes with a thread for each row"
            );
        }
        let (TeamSpec { team, size, .. }, n) = (Self::SPEC, params.matrices.rows as u32);
        let Some((member, is_own)) = team.member(block, params.matrices.len) else { return };
        let [a, b, _] = params.matrices.member::<T>(member);
        if params.columns > 0 {
            b.at(team.rank().min(n - 1), 0u32).prefetch();
        }
        let mut rows = Rows::<T, ROWS, COLUMNS, SLABS, MEASURES>::load(a, n);
        rows.eliminate(true);
        let condition = rows.condition(true);

        let (rank, factors) = (team.rank(), &params.factors);
        let order = rows.notes().cast::<u32>();
        rows.for_each_row(|index, history| order.offset(history.position).store(index));
        team.sync();
        let factor = |row: u32, column| rows.at(row, column).load();
        if is_own && rank == 0 {
            factors.condition(member).store(condition);
        }
        if is_own && factors.matrices != 0 {
            let entry = |row, column| factor(order.offset(row).load(), column);
            factors.matrix(member).write(team, size, n, entry);
            rows.for_each_row(|index, history| {
                factors.pivot(member, history.position).store(history.swapped_from + 1);
                factors.order(member, history.position).store(index);
            });
        }

        // Here a thread takes rows of P·A, a whole team apart.
        let [_, b, x] = params.matrices.member::<T>(member);
        let (chunks, position) =
            (size.div_ceil(team.size()) as usize, |chunk: usize| rank + chunk as u32 * team.size());
        let origins: [u32; ROWS] =
            array_of(|chunk| order.offset(position(chunk).min(n - 1)).load());
        for column in 0..params.columns {
            let mut values: [T; ROWS] = array_of(|chunk| {
                if chunk < chunks { b.at(origins[chunk], column).load() } else { T::ZERO }
            });
            for sweep in 0..2 {
                let entry = |chunk: usize, k| factor(origins[chunk], k);
                values = substitute_in_chunks(
                    (team, chunks),
                    n,
                    TRIANGLES[sweep],
                    entry,
                    values,
                    rows.lines(),
                );
            }
            for chunk in 0..chunks {
                if is_own && position(chunk) < n {
                    x.at(position(chunk), column).store(if has_result(condition) {
                        values[chunk]
                    } else {
                        T::nan()
                    });
                }
            }
        }
    }
}
