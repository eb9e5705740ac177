//! Members so small that each lane of a warp holds one in its registers.
//!
//! A lane's own loads and stores would each meet part of a sector. So the warp moves one member after another, with its
//! lanes side by side, and shared memory turns that into a member for each lane.

use super::TeamSpec;
use crate::arch::{
    Global, Shared, WARP_SIZE, commit_copies, copy_async_or_zero, lane_index, shuffle, sync_warp,
    uniform_warp_index, wait_for_copies,
};
use crate::block::Team;
use crate::index::array_of;
use crate::matrix::Matrix;
use crate::scalar::Scalar;

pub(super) const THREAD: Team = Team::of(1);

/// A lane's place in a batch.
#[derive(Clone, Copy)]
pub(super) struct Lane {
    /// A spare lane repeats the last.
    pub member: u64,
    /// The lanes of the warp that are not spare.
    owners: u32,
    /// The warp's.
    memory: Shared<u8>,
}

impl Lane {
    /// The spec of a kernel whose matrices have at most `size` rows and columns.
    pub const fn spec<T: Scalar>(size: usize) -> TeamSpec {
        let shared_bytes = THREAD.block_threads() * pitch(size * size) * size_of::<T>() as u32;
        TeamSpec { dtype: T::DTYPE, size: size as u32, team: THREAD, shared_bytes }
    }

    /// This lane, in a launch by that `spec` for a batch of `len`. `None` if its whole warp is spare.
    ///
    /// # Safety
    /// Every lane must reach this same call.
    pub unsafe fn new(spec: TeamSpec, block: u64, len: u64) -> Option<Self> {
        let warp = uniform_warp_index();
        let first = block * u64::from(THREAD.per_block()) + u64::from(warp * WARP_SIZE);
        let owners = len.saturating_sub(first).min(WARP_SIZE.into()) as u32;
        let member = first + u64::from(lane_index().min(owners.checked_sub(1)?));
        let bytes = spec.shared_bytes / (THREAD.block_threads() / WARP_SIZE);
        Some(Self { member, owners, memory: Shared::START.offset(warp * bytes) })
    }

    /// Writes the member's [status](super::status).
    ///
    /// # Safety
    /// There must be room for it.
    pub unsafe fn report(self, statuses: u64, status: f64) {
        if lane_index() < self.owners {
            Global::new(statuses).offset(self.member as i64).store(status);
        }
    }

    /// Room for a matrix of each lane, in place of any earlier one.
    ///
    /// # Safety
    /// Every lane must reach this same call, and the spec must allow for the matrix.
    pub unsafe fn frame<T: Scalar, const ROWS: usize, const COLUMNS: usize>(
        self,
    ) -> Frame<T, ROWS, COLUMNS> {
        sync_warp();
        Frame { memory: self.memory.cast(), owners: self.owners }
    }

    /// The rows of a `matrix`, with zeros for the elements that are not `wanted`.
    ///
    /// # Safety
    /// As for [`Self::frame`]. Those elements must exist, and the lanes must agree on all but the matrix's corner.
    pub unsafe fn read<T: Scalar, const N: usize>(
        self,
        matrix: Matrix<T>,
        wanted: impl Fn(u32, u32) -> bool,
    ) -> [[T; N]; N] {
        let frame = self.frame::<T, N, N>();
        frame.deal(matrix, WARP_SIZE, |(row, column), place, source| {
            copy_async_or_zero(place, source, wanted(row, column));
        });
        commit_copies();
        wait_for_copies(0);
        sync_warp();
        frame.get()
    }

    /// Writes the first `len` of some `values` down the first column of a `matrix`.
    ///
    /// # Safety
    /// As for [`Self::frame`] and [`Frame::write`].
    pub unsafe fn write_column<T: Scalar, const N: usize>(
        self,
        (matrix, len): (Matrix<T>, u32),
        values: [T; N],
    ) {
        let frame = self.frame::<T, N, 1>();
        frame.set(|row, _| values[row]);
        frame.write(matrix, [len, 1]);
    }
}

/// An odd number of elements for each lane spreads the lanes over the banks.
const fn pitch(len: usize) -> u32 {
    len as u32 | 1
}

/// A matrix for each lane of a warp, in shared memory.
#[derive(Clone, Copy)]
pub(super) struct Frame<T, const ROWS: usize, const COLUMNS: usize> {
    memory: Shared<T>,
    owners: u32,
}

impl<T: Scalar, const ROWS: usize, const COLUMNS: usize> Frame<T, ROWS, COLUMNS> {
    const LEN: u32 = (ROWS * COLUMNS) as u32;
    const PITCH: u32 = pitch(ROWS * COLUMNS);

    /// An element of this lane's matrix.
    pub fn at(self, row: u32, column: u32) -> Shared<T> {
        self.memory.offset(lane_index() * Self::PITCH).offset(row * COLUMNS as u32).offset(column)
    }

    /// The rows of this lane's matrix.
    ///
    /// # Safety
    /// They must be settled.
    pub unsafe fn get(self) -> [[T; COLUMNS]; ROWS] {
        array_of(|row| array_of(|column| self.at(row as u32, column as u32).load()))
    }

    /// Sets each `entry` of this lane's matrix.
    ///
    /// # Safety
    /// The frame must not have been written out.
    pub unsafe fn set(self, entry: impl Fn(usize, usize) -> T) {
        for index in 0..ROWS * COLUMNS {
            let (row, column) = (index / COLUMNS, index % COLUMNS);
            self.at(row as u32, column as u32).store(entry(row, column));
        }
    }

    /// Copies the first `rows` and `columns` of each lane's matrix to that lane's `matrix`.
    ///
    /// # Safety
    /// Every lane must reach this same call, and agree on all but the matrix's corner. It must be the lane's alone.
    pub unsafe fn write(self, matrix: Matrix<T>, [rows, columns]: [u32; 2]) {
        sync_warp();
        self.deal(matrix, self.owners, |(row, column), place, target| {
            if row < rows && column < columns {
                target.store(place.load());
            }
        });
    }

    /// Deals the elements of the first `members` out to the warp. A lane has the same ones of each.
    ///
    /// # Safety
    /// Every lane must reach this same call.
    unsafe fn deal(
        self,
        matrix: Matrix<T>,
        members: u32,
        visit: impl Fn((u32, u32), Shared<T>, Global<T>),
    ) {
        let (abreast, lanes) = ((WARP_SIZE / Self::LEN).max(1), Self::LEN.min(WARP_SIZE));
        let (first, start) = (lane_index() / lanes, lane_index() % lanes);
        let memory = self.memory.offset(first * Self::PITCH + start);
        for turn in 0..WARP_SIZE.div_ceil(abreast) {
            let member = turn * abreast + first;
            let corner = Global::new(shuffle(matrix.corner.address() as i64, member) as u64);
            for pass in 0..Self::LEN.div_ceil(WARP_SIZE) {
                let element = start + pass * WARP_SIZE;
                let (row, column) = (element / COLUMNS as u32, element % COLUMNS as u32);
                if first < abreast && member < members && element < Self::LEN {
                    let place = memory.offset(turn * abreast * Self::PITCH + pass * WARP_SIZE);
                    visit((row, column), place, Matrix { corner, ..matrix }.at(row, column));
                }
            }
        }
    }
}
