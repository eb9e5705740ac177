//! The memory in which a group works on a member: a few vectors, and then up to four column-major matrices.

use core::marker::PhantomData;

use cust_derive::DeviceCopyCore as DeviceCopy;

use super::Phase;
use crate::arch::{Global, Shared, copy_async};
use crate::scalar::Scalar;

/// What a job keeps in a workspace.
#[derive(Clone, Copy, Debug)]
pub struct Needs {
    /// How many vectors.
    pub vectors: u32,
    /// The length of each.
    pub order: u32,
    /// The rows and columns of each matrix.
    pub matrices: [[u32; 2]; 4],
    /// How many columns can be worked on at once.
    pub columns: u32,
}

/// Where the parts of each group's workspace lie, in elements.
#[derive(Clone, Copy, Debug, DeviceCopy)]
#[repr(C)]
pub struct Workspace {
    /// The first, if they are in global memory.
    pub address: u64,
    /// How many groups there are. On chip each member needs its own.
    pub groups: u64,
    /// The distance from one to the next.
    pub len: u64,
    /// Threads in a group.
    pub threads: u32,
    /// All that a launch does, if its groups are [spread](super::Scope::Card).
    pub phase: Phase,
    pub(super) vector_len: u32,
    pub(super) starts: [u64; 4],
    pub(super) pitches: [u32; 4],
}

impl Workspace {
    /// For one group of this many `threads`, of which `lanes` share a column.
    pub fn new(needs: &Needs, threads: u32, lanes: u32) -> Self {
        // Odd multiples put the columns of a warp, and its groups, in different banks.
        let odd_multiple = |len: u64, of: u32| (len.div_ceil(of.into()) | 1) * u64::from(of);
        // Vectors start on 16 bytes, if the group has four threads or more.
        let vector_len = needs.order.next_multiple_of(lanes.max(4));
        let pitches = needs.matrices.map(|[rows, _]| odd_multiple(rows.into(), lanes) as u32);
        let (mut starts, mut len) = ([0; 4], u64::from(needs.vectors) * u64::from(vector_len));
        for (index, [_, columns]) in needs.matrices.into_iter().enumerate() {
            starts[index] = len;
            len += u64::from(pitches[index]) * u64::from(columns);
        }
        let len = odd_multiple(len, threads.clamp(2, crate::arch::WARP_SIZE));
        Self {
            address: 0,
            groups: 1,
            len,
            threads,
            phase: Phase::Fetch,
            vector_len,
            starts,
            pitches,
        }
    }
}

/// A place in shared or in global memory.
pub trait Address: Copy {
    /// The place `count` elements further on.
    fn after<T: Copy>(self, count: u64) -> Self;

    /// The same place, in a form that is not worked out again at each use.
    ///
    /// # Safety
    /// Every lane of the warp must reach this same call.
    unsafe fn in_register(self) -> Self;

    /// # Safety
    /// As for [`Shared::load`].
    unsafe fn read<T: Copy>(self) -> T;

    /// # Safety
    /// As for [`Shared::store`].
    unsafe fn write<T: Copy>(self, value: T);

    /// Starts a copy to this place.
    ///
    /// # Safety
    /// As for [`copy_async`].
    unsafe fn fetch<T: Copy>(self, source: Global<T>);
}

impl Address for Shared<u8> {
    fn after<T: Copy>(self, count: u64) -> Self {
        self.cast::<T>().offset(count as u32).cast()
    }

    unsafe fn in_register(self) -> Self {
        Self::in_register(self)
    }

    unsafe fn read<T: Copy>(self) -> T {
        self.cast().load()
    }

    unsafe fn write<T: Copy>(self, value: T) {
        self.cast().store(value);
    }

    unsafe fn fetch<T: Copy>(self, source: Global<T>) {
        copy_async(self.cast(), source);
    }
}

impl Address for Global<u8> {
    fn after<T: Copy>(self, count: u64) -> Self {
        self.cast::<T>().offset(count as i64).cast()
    }

    unsafe fn in_register(self) -> Self {
        self
    }

    unsafe fn read<T: Copy>(self) -> T {
        self.cast().load()
    }

    unsafe fn write<T: Copy>(self, value: T) {
        self.cast().store(value);
    }

    unsafe fn fetch<T: Copy>(self, source: Global<T>) {
        self.write(source.load());
    }
}

/// A vector, or a row or column of a matrix.
#[derive(Clone, Copy)]
pub struct Line<T, A> {
    start: A,
    stride: u32,
    element: PhantomData<T>,
}

impl<T: Scalar, A: Address> Line<T, A> {
    pub fn new(start: A, stride: u32) -> Self {
        Self { start, stride, element: PhantomData }
    }

    /// The same places, for a type that is no wider.
    pub fn holding<U: Scalar>(self) -> Line<U, A> {
        Line::new(self.start, self.stride * (size_of::<T>() / size_of::<U>()) as u32)
    }

    /// The part from this element on.
    pub fn skip(self, index: u32) -> Self {
        Self { start: self.at(index), ..self }
    }

    pub fn at(self, index: u32) -> A {
        self.start.after::<T>(u64::from(index) * u64::from(self.stride))
    }

    /// # Safety
    /// The element must exist, with a barrier since another thread wrote it.
    pub unsafe fn get(self, index: u32) -> T {
        self.at(index).read()
    }

    /// # Safety
    /// The element must exist, with a barrier since another thread used it.
    pub unsafe fn set(self, index: u32, value: T) {
        self.at(index).write(value);
    }
}

/// A matrix, as a line of columns.
#[derive(Clone, Copy)]
pub struct Columns<T, A> {
    first: Line<T, A>,
    pitch: u32,
}

impl<T: Scalar, A: Address> Columns<T, A> {
    pub fn new(corner: A, pitch: u32) -> Self {
        Self { first: Line::new(corner, 1), pitch }
    }

    pub fn column(self, index: u32) -> Line<T, A> {
        Line::new(self.row(0).at(index), self.first.stride)
    }

    pub fn row(self, index: u32) -> Line<T, A> {
        Line::new(self.first.at(index), self.pitch)
    }

    /// The part from this element on.
    pub fn skip(self, row: u32, column: u32) -> Self {
        Self { first: self.column(column).skip(row), ..self }
    }

    pub fn transposed(self) -> Self {
        Self { first: self.row(0), pitch: self.first.stride }
    }
}
