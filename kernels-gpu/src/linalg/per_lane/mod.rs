//! Members so small that each lane of a warp holds one in its registers.

mod frame;

use super::TeamSpec;
use crate::arch::{Global, Shared, WARP_SIZE, lane_index, sync_warp, uniform_warp_index};
use crate::block::Team;
use crate::index::array_of;
use crate::matrix::Matrix;
use crate::scalar::Scalar;
use frame::Frame;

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
        Self::spec_for_rows::<T>(size, size)
    }

    /// The same if they may have more `rows`.
    pub const fn spec_for_rows<T: Scalar>(rows: usize, size: usize) -> TeamSpec {
        let shared_bytes =
            THREAD.block_threads() * frame::pitch::<T>(rows * size) * size_of::<T>() as u32;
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
        Frame::new(self.memory.cast(), self.owners)
    }

    /// The rows of a `matrix` of this `shape`, with zeros around it and for the elements that are not `wanted`.
    ///
    /// # Safety
    /// As for [`Self::frame`] and [`Frame::read`].
    pub unsafe fn read<T: Scalar, const N: usize>(
        self,
        (matrix, shape): (Matrix<T>, [u32; 2]),
        wanted: impl Fn(usize, usize) -> bool,
    ) -> [[T; N]; N] {
        let rows = self.frame::<T, N, N>().read(matrix, shape);
        array_of(|row| {
            array_of(|column| if wanted(row, column) { rows[row][column] } else { T::ZERO })
        })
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
