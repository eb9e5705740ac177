//! A matrix for each lane of a warp, in shared memory.
//!
//! A lane's own loads and stores would each meet part of a sector. So the warp moves its members together, with its lanes
//! side by side: as one run of vectors if they are dense, and else one member after another.

use crate::arch::{
    Global, Shared, WARP_SIZE, ballot, commit_copies, copy_async_or_zero, lane_index, opaque,
    shuffle, sync_warp, wait_for_copies,
};
use crate::index::{Strides, array_of};
use crate::matrix::Matrix;
use crate::scalar::{Run, Scalar, Vector};

/// The turns of [`Frame::deal`] that are unrolled. A short kernel spends much of its time on fetching its own code.
const UNROLLED: u32 = 4;

/// The elements from one lane's matrix of `len` to the next. An odd number of vectors spreads the lanes over the banks.
pub const fn pitch<T: Scalar>(len: usize) -> u32 {
    (if len.is_multiple_of(2 * T::LANES) { len + T::LANES } else { len }) as u32
}

/// Those matrices, of this size.
#[derive(Clone, Copy)]
pub struct Frame<T, const ROWS: usize, const COLUMNS: usize> {
    memory: Shared<T>,
    /// The lanes that are not spare.
    owners: u32,
}

impl<T: Scalar, const ROWS: usize, const COLUMNS: usize> Frame<T, ROWS, COLUMNS> {
    const LEN: u32 = (ROWS * COLUMNS) as u32;
    const PITCH: u32 = pitch::<T>(ROWS * COLUMNS);
    const LANES: u32 = T::LANES as u32;
    const IS_IN_VECTORS: bool = Self::LEN.is_multiple_of(Self::LANES);

    pub(super) fn new(memory: Shared<T>, owners: u32) -> Self {
        Self { memory, owners }
    }

    /// An element of this lane's matrix.
    pub fn at(self, row: u32, column: u32) -> Shared<T> {
        self.memory.offset(lane_index() * Self::PITCH).offset(row * COLUMNS as u32).offset(column)
    }

    /// The rows of this lane's matrix.
    ///
    /// # Safety
    /// They must be settled.
    pub unsafe fn get(self) -> [[T; COLUMNS]; ROWS] {
        if !Self::IS_IN_VECTORS {
            return array_of(|row| array_of(|column| self.at(row as u32, column as u32).load()));
        }
        let (mut rows, mut vector) = ([[T::ZERO; COLUMNS]; ROWS], Vector::zero());
        for index in 0..ROWS * COLUMNS {
            if index.is_multiple_of(T::LANES) {
                vector = self.at(0, index as u32).cast().load();
            }
            rows[index / COLUMNS][index % COLUMNS] = vector[index % T::LANES];
        }
        rows
    }

    /// Sets each `entry` of this lane's matrix.
    ///
    /// # Safety
    /// The frame must not have been written out.
    pub unsafe fn set(self, entry: impl Fn(usize, usize) -> T) {
        let entry = |index: usize| entry(index / COLUMNS, index % COLUMNS);
        for index in 0..ROWS * COLUMNS {
            let place = self.at(0, index as u32);
            if !Self::IS_IN_VECTORS {
                place.store(entry(index));
            } else if index.is_multiple_of(T::LANES) {
                place.cast().store(Vector::from_fn(|lane| entry(index + lane)));
            }
        }
    }

    /// Fills it from each lane's `matrix`, which is padded with zeros, and gives this lane's rows.
    ///
    /// # Safety
    /// Every lane must reach this same call, and agree on all but the matrix's corner. The matrix must have this shape.
    pub unsafe fn read(self, matrix: Matrix<T>, [rows, columns]: [u32; 2]) -> [[T; COLUMNS]; ROWS] {
        let mut rest = None;
        match self.dense_start(matrix, [rows, columns]) {
            Some(start) => {
                self.deal_vectors(start, |place, source, is_whole| {
                    copy_async_or_zero(place, source, is_whole);
                });
                rest = self.rest().map(|index| (index, start.offset(index.into()).load()));
            }
            None => self.deal(matrix, WARP_SIZE, |(row, column), place, source| {
                copy_async_or_zero(place, source, row < rows && column < columns);
            }),
        }
        commit_copies();
        wait_for_copies(0);
        sync_warp();
        if !Self::IS_IN_VECTORS {
            if let Some((index, element)) = rest {
                self.memory.offset(index).store(element);
            }
            sync_warp();
        }
        self.get()
    }

    /// Copies the first `rows` and `columns` of each lane's matrix to that lane's `matrix`.
    ///
    /// # Safety
    /// Every lane must reach this same call, and agree on all but the matrix's corner. It must be the lane's alone.
    pub unsafe fn write(self, matrix: Matrix<T>, [rows, columns]: [u32; 2]) {
        self.write_from(self.dense_start(matrix, [rows, columns]), matrix, [rows, columns]);
    }

    /// The same for a `member` of a dense batch at an `address` that is aligned for vectors, which needs no test of each lane.
    ///
    /// # Safety
    /// As for [`Self::write`], with neighbouring members from a multiple of a warp on.
    pub unsafe fn write_dense(self, address: u64, member: u64, [rows, columns]: [u32; 2]) {
        let corner =
            |member: u64, len: u32| Global::new(address).offset((member * u64::from(len)) as i64);
        let first = member / u64::from(WARP_SIZE) * u64::from(WARP_SIZE);
        let start = (rows * columns == Self::LEN).then(|| corner(first, Self::LEN));
        let strides = Strides { row: columns.into(), column: 1 };
        self.write_from(
            start,
            Matrix { corner: corner(member, rows * columns), strides },
            [rows, columns],
        );
    }

    /// # Safety
    /// As for [`Self::write`], with the matrices' [`Self::dense_start`].
    unsafe fn write_from(
        self,
        start: Option<Global<T>>,
        matrix: Matrix<T>,
        [rows, columns]: [u32; 2],
    ) {
        sync_warp();
        let Some(start) = start else {
            return self.deal(matrix, self.owners, |(row, column), place, target| {
                if row < rows && column < columns {
                    target.store(place.load());
                }
            });
        };
        self.deal_vectors(start, |place, target, is_whole| {
            if is_whole {
                target.store(place.load());
            }
        });
        if let Some(index) = self.rest() {
            start.offset(index.into()).store(self.memory.offset(index).load());
        }
    }

    /// This lane's element of the owners' dense matrices after their last whole vector, if it has one.
    fn rest(self) -> Option<u32> {
        let end = self.owners * Self::LEN;
        let index = end / Self::LANES * Self::LANES + lane_index();
        (!Self::IS_IN_VECTORS && index < end).then_some(index)
    }

    /// Where the owners' matrices start, if they fill the frame and follow each other row by row from a vector on.
    ///
    /// # Safety
    /// Every lane must reach this same call.
    unsafe fn dense_start(self, matrix: Matrix<T>, [rows, columns]: [u32; 2]) -> Option<Global<T>> {
        let start = Global::new(shuffle(matrix.corner.address() as i64, 0) as u64);
        let expected = start.offset((lane_index().min(self.owners - 1) * Self::LEN).into());
        let is_dense = (rows == ROWS as u32)
            & (columns == COLUMNS as u32)
            & (ROWS == 1 || matrix.strides.row == COLUMNS as i64)
            & (COLUMNS == 1 || matrix.strides.column == 1)
            & (matrix.corner.address() == expected.address())
            & start.is_aligned_for::<Vector<T>>();
        (ballot(!is_dense) == 0).then_some(start)
    }

    /// Deals the vectors of such matrices out to the warp, each with whether all its elements are an owner's.
    fn deal_vectors(
        self,
        start: Global<T>,
        visit: impl Fn(Shared<Vector<T>>, Global<Vector<T>>, bool),
    ) {
        let (count, start) = (WARP_SIZE * Self::LEN / Self::LANES, start.cast::<Vector<T>>());
        for turn in 0..count.div_ceil(WARP_SIZE) {
            let vector = turn * WARP_SIZE + lane_index();
            let first = vector * Self::LANES;
            if (turn + 1) * WARP_SIZE <= count || vector < count {
                let place =
                    self.memory.offset(first + first / Self::LEN * (Self::PITCH - Self::LEN));
                visit(
                    place.cast(),
                    start.offset(lane_index().into()).offset((turn * WARP_SIZE).into()),
                    vector < self.owners * Self::LEN / Self::LANES,
                );
            }
        }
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
        let mut done = 0;
        while done < WARP_SIZE {
            let memory = self.memory.offset((done + first) * Self::PITCH + start);
            for turn in 0..UNROLLED.min(WARP_SIZE.div_ceil(abreast)) {
                let member = done + turn * abreast + first;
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
            done = opaque(done + UNROLLED * abreast);
        }
    }
}
