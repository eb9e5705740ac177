//! A warp's piece of a matrix product, held in registers and fed from shared memory.

use core::ops::Range;

use crate::arch::{Shared, Target};
use crate::scalar::{Number, Run, Scalar, Widen};

/// Which axis of an operand is contiguous.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Major {
    /// K-major: k, the axis that is summed over.
    K,
    /// MN-major: the *outer* axis, which is m for A and n for B.
    Mn,
}

/// An operand of a product in shared memory. A and B look alike here: each has an outer axis and k.
#[derive(Clone, Copy)]
pub struct Panel<T> {
    /// Element (0, 0).
    pub origin: Shared<T>,
    /// The contiguous axis.
    pub major: Major,
    /// The stride of the other axis.
    pub pitch: u32,
}

impl<T: Scalar> Panel<T> {
    /// The pitch for lines of `len` elements. The padding moves each line four words (a word is at
    /// least a bank) along the banks, so that the lanes of a fragment load do not collide.
    pub const fn pitch_for(len: u32) -> u32 {
        len + if T::LANES > 4 { T::LANES as u32 } else { 4 }
    }
}

impl<T: Copy> Panel<T> {
    /// How many elements lie before the one at `outer` and `depth`.
    pub(crate) const fn index(self, outer: u32, depth: u32) -> u32 {
        match self.major {
            Major::K => outer * self.pitch + depth,
            Major::Mn => depth * self.pitch + outer,
        }
    }

    /// The element at `outer` and `depth`.
    pub const fn at(self, outer: u32, depth: u32) -> Shared<T> {
        self.origin.offset(self.index(outer, depth))
    }

    /// The part that starts at `outer` and `depth`.
    pub const fn skip(self, outer: u32, depth: u32) -> Self {
        Self { origin: self.at(outer, depth), ..self }
    }
}

/// A thread's share of the result of a product.
pub trait Accumulator: Copy {
    /// An element.
    type Sum: Number + Widen<Sum = Self::Sum>;
    /// Neighbours in a row that the thread holds, as elements of `T`.
    type Run<T: Scalar>: Run<T>;

    /// All zeros.
    fn zero() -> Self;

    /// Visits the accumulators, with the row and the first column of each run.
    fn for_each_run(&mut self, visit: impl FnMut(u32, u32, &mut Self::Run<Self::Sum>));

    /// Visits the runs in a constant range of `columns`, which ends on multiples of eight.
    fn for_each_run_in(
        &mut self,
        columns: Range<u32>,
        mut visit: impl FnMut(u32, u32, &mut Self::Run<Self::Sum>),
    ) {
        self.for_each_run(|row, column, run| {
            // The optimiser knows which eight a lane's column lies in, so no test is left.
            if (columns.start / 8..columns.end / 8).contains(&(column / 8)) {
                visit(row, column, run);
            }
        });
    }

    /// Visits the accumulators one by one, with the row and the column of each.
    fn for_each_sum(&mut self, mut visit: impl FnMut(u32, u32, &mut Self::Sum)) {
        self.for_each_run(|row, column, run| {
            for index in 0..run.len() {
                visit(row, column + index as u32, &mut run[index]);
            }
        });
    }
}

/// `ROWS` × `COLUMNS` accumulators, spread over the lanes of a warp.
pub trait Tile: Accumulator {
    /// An element of A.
    type A: Widen<Sum = Self::Sum>;
    /// An element of B.
    type B: Widen<Sum = Self::Sum>;
    /// A lane's share of A and B for one step.
    type Fragments: Copy;

    /// Rows of the result.
    const ROWS: u32;
    /// Columns of the result.
    const COLUMNS: u32;
    /// How far one step goes along k.
    const STEP: u32;
    /// The layout that the panels must have, if it matters.
    const PANEL_MAJOR: Option<Major>;
    /// Where the instructions exist.
    const TARGET: Target;
    /// See [`Kernel::WIDENS_TO_F64`](crate::kernel::Kernel::WIDENS_TO_F64).
    const WIDENS_TO_F64: bool = false;

    /// Reads the first step of the panels.
    ///
    /// # Safety
    /// The panels must have room for that step of the whole tile, in the layout of `PANEL_MAJOR`, with
    /// lines that start on a vector, and be settled. What they hold past an edge reaches no sum within it.
    unsafe fn load(a: Panel<Self::A>, b: Panel<Self::B>) -> Self::Fragments;

    /// Adds one step to the accumulators.
    ///
    /// # Safety
    /// Every lane of the warp must reach this same call.
    unsafe fn multiply_add(&mut self, fragments: &Self::Fragments);
}
