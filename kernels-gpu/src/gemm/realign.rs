//! Copies the lines of A and B so that each starts on a vector, both in one launch.
//!
//! A thread loads the aligned words under a vector of the copy, and shifts them into place.

use cust_derive::DeviceCopyCore as DeviceCopy;

use crate::arch::{Global, Target, funnel_shift, launch_dependents, opaque, thread_index};
use crate::index::{WideDivisor, array_of};
use crate::kernel::{Kernel, Params};
use crate::scalar::{Run, VECTOR_BYTES, Vector};

const THREADS: u32 = 256;

/// Vectors that a thread keeps in flight.
const TURNS: usize = 4;

const WORDS: usize = VECTOR_BYTES / size_of::<u32>();

/// The copy of one operand. Sizes and strides count bytes.
#[derive(Clone, Copy, Debug, Default, DeviceCopy)]
#[repr(C)]
pub struct Realignment {
    /// The first element of the operand, which has no negative stride.
    pub source: u64,
    /// The end of its last element.
    pub source_end: u64,
    /// From one line to the next, and from one matrix to the next.
    pub strides: [u64; 2],
    /// The size of a line, which is not zero.
    pub len: u64,
    /// Lines in a matrix.
    pub lines: WideDivisor,
    /// The copy, which is dense but for the padding of its lines. That gets any values.
    pub target: u64,
    /// Vectors from one line of the copy to the next.
    pub pitch: WideDivisor,
    /// Vectors in the copy: fewer than 2³¹.
    pub vectors: u32,
}

impl Realignment {
    /// The blocks that it takes.
    pub const fn blocks(&self) -> u32 {
        self.vectors.div_ceil(THREADS * TURNS as u32)
    }
}

/// Launch with full blocks for both copies.
#[derive(Clone, Copy, Debug, DeviceCopy)]
#[repr(C)]
pub struct RealignParams {
    /// One that is not wanted has no vectors.
    pub copies: [Realignment; 2],
    /// Whether the product may start beside the copy. Only one with a block to a multiprocessor should,
    /// since more would pile up where there happens to be room.
    pub launches_product: bool,
}

impl Params for RealignParams {
    type Spec = ();
}

/// The copy, for a card that `LAUNCHES_DEPENDENTS` or for one that cannot.
pub struct Realign<const LAUNCHES_DEPENDENTS: bool>;

impl<const LAUNCHES_DEPENDENTS: bool> Kernel for Realign<LAUNCHES_DEPENDENTS> {
    type Params = RealignParams;
    const SPEC: () = ();
    const THREADS: u32 = THREADS;
    const BLOCKS_PER_SM: u32 = 5;
    const TARGET: Target = if LAUNCHES_DEPENDENTS { Target::Sm90 } else { Target::Sm80 };

    unsafe fn run(params @ RealignParams { copies, .. }: &RealignParams, block: u64) {
        if LAUNCHES_DEPENDENTS && params.launches_product {
            launch_dependents();
        }
        let side = usize::from(block as u32 >= copies[0].blocks());
        let (copy, block) = (&copies[side], block as u32 - side as u32 * copies[0].blocks());
        let index = |turn: usize| (block * TURNS as u32 + turn as u32) * THREADS + thread_index();
        // Where a vector starts in the operand, and how many of its bytes exist.
        let source = |turn: usize| {
            let (line, vector) = copy.pitch.narrow_div_rem(index(turn));
            let (matrix, line) = copy.lines.narrow_div_rem(line);
            let along = u64::from(vector) * VECTOR_BYTES as u64;
            let start = u64::from(matrix) * copy.strides[1] + u64::from(line) * copy.strides[0];
            let left = if index(turn) < copy.vectors { copy.len.saturating_sub(along) } else { 0 };
            (copy.source + start + along.min(copy.len - 1), left.min(VECTOR_BYTES as u64) as u32)
        };
        let target =
            |turn: usize| Global::<Vector<i32>>::new(copy.target).offset(index(turn).into());
        let sources: [_; TURNS] = array_of(source);
        // The words under the first and the last vectors may reach outside the operand.
        let is_inside = (0..TURNS).fold(index(TURNS - 1) < copy.vectors, |is_inside, turn| {
            let first = sources[turn].0 & !3;
            is_inside & (first >= copy.source) & (first + 4 * (WORDS as u64 + 1) <= copy.source_end)
        });
        if is_inside {
            let words: [[u32; WORDS + 1]; TURNS] = array_of(|turn| {
                array_of(|word| Global::new(sources[turn].0 & !3).offset(word as i64).load())
            });
            for turn in 0..TURNS {
                let (words, before) = (words[turn], sources[turn].0 as u32 % 4);
                let shifted = |word| funnel_shift(words[word], words[word + 1], before) as i32;
                target(turn).store(Vector::from_fn(shifted));
            }
            return;
        }
        for turn in 0..opaque(TURNS as u32) as usize {
            let (address, len) = source(turn);
            let byte = |at: usize| {
                Global::<u8>::new(address).offset(len.saturating_sub(1).min(at as u32).into())
            };
            if len > 0 {
                target(turn).cast().store(Vector::from_fn(|at| byte(at).load()));
            }
        }
    }
}
