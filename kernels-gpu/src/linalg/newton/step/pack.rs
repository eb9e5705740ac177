//! Brings A and the start into their [packed](super::packed) form, and the result back.

use core::marker::PhantomData;

use cust_derive::DeviceCopyCore as DeviceCopy;

use super::packed::{Fragment, PackedBatches, TILE_COLUMNS, TILE_ROWS};
use crate::arch::{
    Global, Target, WARP_SIZE, grid_dependency_wait, lane_index, launch_dependents, warp_index,
};
use crate::index::{NarrowDivisor, array_of};
use crate::kernel::{Kernel, Params};
use crate::linalg::Batches;
use crate::linalg::newton::Progress;
use crate::matrix::Matrix;
use crate::scalar::{Dtype, Real};

/// Launch with a warp for each tile of each member. There must be fewer than 2³⁰.
#[derive(Clone, Copy, Debug, DeviceCopy)]
#[repr(C)]
pub struct PackParams {
    /// A and X.
    pub matrices: Batches<2>,
    /// Their packed form. Packing clears the counters.
    pub packed: PackedBatches,
    /// Rows of tiles in a member.
    pub down: NarrowDivisor,
    /// Tiles in such a row.
    pub across: NarrowDivisor,
    /// Zero to pack. Or else each member's [`Progress`], to unpack the X that it is about.
    pub reports: u64,
}

impl Params for PackParams {
    type Spec = Dtype;
}

/// Packs or unpacks matrices of `T`.
pub struct Pack<T>(PhantomData<T>);

impl<T: Real> Kernel for Pack<T> {
    type Params = PackParams;
    const SPEC: Dtype = T::DTYPE;
    const THREADS: u32 = 256;
    const BLOCKS_PER_SM: u32 = 6;
    const TARGET: Target = Target::Sm90;
    const DEPENDENT_LAUNCH: bool = true;

    unsafe fn run(params: &PackParams, block: u64) {
        let (packed, warp) =
            (&params.packed, block as u32 * (Self::THREADS / WARP_SIZE) + warp_index());
        let (rows_before, column) = params.across.div_rem(warp);
        let (member, row) = params.down.div_rem(rows_before);
        grid_dependency_wait();
        launch_dependents();
        if member >= packed.members {
            return;
        }
        let [a, x] = params.matrices.member::<T>(member.into());
        let tile = |address| packed.tile::<T>(address, member, row).right(column);
        let place = |matrix: Matrix<T>, right: usize, below: usize| {
            let row = row * TILE_ROWS + lane_index() / 4 * 2 + below as u32;
            let column = column * TILE_COLUMNS + lane_index() % 4 * 2 + right as u32;
            (row.max(column) < packed.packing.n).then(|| matrix.at(row, column))
        };
        if params.reports != 0 {
            let steps = Global::<Progress>::new(params.reports).offset(member.into()).load().steps;
            let fragment = tile(packed.x(steps)).load();
            for index in 0..4 {
                if let Some(at) = place(x, index % 2, index / 2) {
                    at.store(fragment[index % 2][index / 2]);
                }
            }
            return;
        }

        let gather = |matrix| -> Fragment<T> {
            let entry = |right, below| place(matrix, right, below).map_or(T::ZERO, |at| at.load());
            array_of(|right| array_of(|below| entry(right, below)))
        };
        let (of_a, of_x) = (gather(a), gather(x));
        tile(packed.negated_a).store(array_of(|right| array_of(|below| -of_a[right][below])));
        tile(packed.x(0)).store(of_x);
        if row == 0 && column == 0 && lane_index() == 0 {
            packed.finished(member).store(0);
            if member == 0 {
                packed.tickets().store(0);
            }
        }
    }
}
