//! An f32 product from six of bf16.
//!
//! [`Thirds`] splits each element into three bf16 whose sum is exact: x = x₀ + x₁ + x₂, each 2⁻⁸ of the one before.
//! [`SixProducts`] leaves out a₁b₂, a₂b₁ and a₂b₂, which are below f32's rounding.
//!
//! Tensor cores truncate as they accumulate. So each stretch of 64 along k is summed by itself, from its least terms
//! up, and is then added to the total in f32.

use core::marker::PhantomData;

use cust_derive::DeviceCopyCore as DeviceCopy;
use half::bf16;

use super::consumer::{BoxShape, Consumer, Wgmma};
use super::{GemmParams, Layout};
use crate::arch::{
    Global, Half, Replacing, SWIZZLE_BYTES, Shared, WARPGROUP_ROWS, WARPGROUP_STEP_BYTES,
    computed_here, thread_index, wgmma_async, wgmma_commit, wgmma_fence, wgmma_wait,
};
use crate::index::{WideDivisor, array_of};
use crate::kernel::{Kernel, Params};
use crate::scalar::{Run, Scalar, Vector, Widen};
use crate::warp::{Accumulator, MmaTile};

/// The stretch of k whose thirds follow each other: first all x₂, then all x₁, then all x₀.
pub const THIRDS_DEPTH: u32 = SWIZZLE_BYTES / size_of::<bf16>() as u32;

/// The magnitudes, from 2⁻⁵¹ up to 2⁴⁸, for which no product of thirds underflows and no sum overflows.
const SAFE_BITS: core::ops::Range<u32> = (127 - 51) << 23..(127 + 48) << 23;

/// Launch with a thread for each vector of a third.
#[derive(Clone, Copy, Debug, DeviceCopy)]
#[repr(C)]
pub struct ThirdsParams {
    /// The first `f32`.
    pub source: u64,
    /// Its elements along a line, and its lines.
    pub extents: [u64; 2],
    /// Its strides along a line, between lines and between matrices.
    pub strides: [i64; 3],
    /// Whether its lines are contiguous, and start on vectors.
    pub is_aligned: bool,
    /// Whether they run along k.
    pub is_k_major: bool,
    /// Dense lines with three times the k.
    pub target: u64,
    /// The vectors in a third of a line, and the lines of a matrix, with k padded to whole stretches.
    pub padded: [WideDivisor; 2],
    /// The vectors in a third of all matrices.
    pub vectors: u64,
    /// A `u32` that becomes 1 if some element is neither zero nor safe to split.
    pub flag: u64,
}

impl Params for ThirdsParams {
    type Spec = ();
}

/// The kernel that splits an operand.
pub struct Thirds;

impl Kernel for Thirds {
    type Params = ThirdsParams;
    const SPEC: () = ();
    const THREADS: u32 = 256;
    const BLOCKS_PER_SM: u32 = 6;

    unsafe fn run(params: &ThirdsParams, block: u64) {
        const LANES: usize = bf16::LANES;
        let index = block * u64::from(Self::THREADS) + u64::from(thread_index());
        if index >= params.vectors {
            return;
        }
        let (row, vector) = params.padded[0].div_rem(index);
        let ((matrix, line), first) = (params.padded[1].div_rem(row), vector * LANES as u64);
        let [along, across, between] = params.strides;
        let source = Global::<f32>::new(params.source)
            .offset(first as i64 * along + line as i64 * across + matrix as i64 * between);
        let left =
            if line < params.extents[1] { params.extents[0].saturating_sub(first) } else { 0 };
        let mut rest: [f32; LANES] = if params.is_aligned && left >= LANES as u64 {
            let halves: [Vector<f32>; 2] =
                array_of(|half| source.cast().offset(half as i64).load());
            array_of(|lane| halves[lane / f32::LANES][lane % f32::LANES])
        } else {
            array_of(|lane| {
                if (lane as u64) < left { source.offset(lane as i64 * along).load() } else { 0.0 }
            })
        };
        let is_safe =
            |value: f32| value == 0.0 || SAFE_BITS.contains(&(value.to_bits() & i32::MAX as u32));
        if !(0..LANES).fold(true, |all, lane| all & is_safe(rest[lane])) {
            Global::<u32>::new(params.flag).store(1);
        }

        let (depth, pitch) = (u64::from(THIRDS_DEPTH), params.padded[0].get() * LANES as u64);
        let tripled = |k: u64| 3 * k - 2 * (k % depth);
        let (start, apart) = match params.is_k_major {
            true => (3 * row * pitch + tripled(first), depth),
            false => (tripled(row) * pitch + first, depth * pitch),
        };
        for third in 0..3 {
            let leading = Vector::<bf16>::from_fn(|lane| bf16::narrow(rest[lane]));
            rest = array_of(|lane| rest[lane] - leading[lane].widen());
            let target =
                Global::<bf16>::new(params.target).offset((start + (2 - third) * apart) as i64);
            target.cast().store(leading);
        }
    }
}

type Plain<L> = Wgmma<Half<bf16>, L, 2, 16, 2>;

/// Two warpgroups, each with 64 × 128 totals and as many sums of a stretch.
pub struct SixProducts<L>(PhantomData<L>);

impl<L: Layout> Consumer for SixProducts<L> {
    type A = bf16;
    type B = bf16;
    type Accumulator = MmaTile<Half<bf16>, 1, 16>;

    const WARPS: u32 = Plain::<L>::WARPS;
    const TILE: [u32; 3] = Plain::<L>::TILE;
    const BOXES: [BoxShape; 2] = Plain::<L>::BOXES;
    const CLUSTER: u32 = Plain::<L>::CLUSTER;
    const IS_ASYNCHRONOUS: bool = true;
    const STAGES_RESULT: bool = true;
    // Each stage serves two products.
    const RATE: u32 = Plain::<L>::RATE / 2;
    const TAKES_THIRDS: bool = true;

    fn corner(warp: u32) -> (u32, u32) {
        Plain::<L>::corner(warp)
    }

    unsafe fn multiply(_: &mut Self::Accumulator, _: u32, _: [Shared<u8>; 2], _: &GemmParams) {}

    unsafe fn multiply_thirds(
        totals: &mut Self::Accumulator,
        warp: u32,
        stages: [[Shared<u8>; 2]; 3],
        release: impl Fn(usize),
    ) {
        let mut sums = Self::Accumulator::zero();
        let mut multiply = |of_a: usize, of_b: usize| {
            for step in 0..SWIZZLE_BYTES / WARPGROUP_STEP_BYTES {
                let a =
                    Plain::<L>::descriptor(0, stages[2 - of_a][0], warp / 4 * WARPGROUP_ROWS, step);
                let b = Plain::<L>::descriptor(1, stages[2 - of_b][1], 0, step);
                if of_a == 2 && step == 0 {
                    wgmma_async::<Half<bf16>, Replacing<Plain<L>>, 16>(a, b, sums.registers());
                } else {
                    wgmma_async::<Half<bf16>, Plain<L>, 16>(a, b, sums.registers());
                }
            }
            wgmma_commit();
        };
        // A stage is given up as soon as the product after its last has been started.
        wgmma_fence();
        multiply(2, 0);
        multiply(0, 2);
        multiply(1, 1);
        wgmma_wait::<1>();
        release(0);
        multiply(1, 0);
        multiply(0, 1);
        multiply(0, 0);
        wgmma_wait::<1>();
        release(1);
        wgmma_wait::<0>();
        release(2);
        sums.for_each_sum(|_, _, sum| *sum = computed_here(*sum));
        totals.add(&sums);
    }
}
