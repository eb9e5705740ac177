//! An f32 product from the [limbs](super::limbs) of its operands.
//!
//! Tensor cores truncate as they accumulate. So the leading products of each group along k are summed by themselves, and are
//! then added to the totals in f32.

use core::marker::PhantomData;

use half::{bf16, f16};

use super::consumer::{BoxShape, Consumer, WGMMA_STEPS, Wgmma};
use super::limbs::{Choice, LIFT};
use super::{Layout, WarpSpecializedParams};
use crate::arch::{
    Descriptor, Global, Half, Replacing, Shared, WARPGROUP_ROWS, computed_here, wgmma_async,
    wgmma_commit, wgmma_fence, wgmma_wait,
};
use crate::scalar::{Pair, Scalar, inverse_power_of_two};
use crate::warp::{Accumulator, MmaTile};

/// The consumer of a plain product with the same tile.
type Plain<L> = Wgmma<Half<bf16>, L, 2, 16, 2>;

type Sums<T> = MmaTile<Half<T>, 1, 16>;

/// Step `of_a` of a warpgroup's A in one stage, and step `of_b` of B in another.
fn descriptors<L: Layout>(
    warp: u32,
    [a, b]: [Shared<u8>; 2],
    [of_a, of_b]: [u32; 2],
) -> [Descriptor; 2] {
    [
        Plain::<L>::descriptor(0, a, warp / 4 * WARPGROUP_ROWS, of_a),
        Plain::<L>::descriptor(1, b, 0, of_b),
    ]
}

/// Three limbs. It leaves out a₁b₂, a₂b₁ and a₂b₂, which are below f32's rounding. A group is three stages.
pub struct SixProducts<L>(PhantomData<L>);

impl<L: Layout> Consumer for SixProducts<L> {
    type A = bf16;
    type B = bf16;
    type Accumulator = Sums<bf16>;

    const WARPS: u32 = Plain::<L>::WARPS;
    const TILE: [u32; 3] = Plain::<L>::TILE;
    const BOXES: [BoxShape; 2] = Plain::<L>::BOXES;
    const CLUSTER: u32 = Plain::<L>::CLUSTER;
    const IS_ASYNCHRONOUS: bool = true;
    const STAGES_RESULT: bool = true;
    // Each stage serves two products.
    const RATE: u32 = Plain::<L>::RATE / 2;
    const LIMBS: u32 = 3;

    fn corner(warp: u32) -> (u32, u32) {
        Plain::<L>::corner(warp)
    }

    unsafe fn multiply(_: &mut Self::Accumulator, _: u32, _: [Shared<u8>; 2]) {}

    unsafe fn multiply_three(
        totals: &mut Self::Accumulator,
        warp: u32,
        stages: [[Shared<u8>; 2]; 3],
        release: impl Fn(usize),
    ) {
        let mut sums = Self::Accumulator::zero();
        let mut multiply = |of_a: usize, of_b: usize| {
            for step in 0..WGMMA_STEPS {
                let [a, b] =
                    descriptors::<L>(warp, [stages[2 - of_a][0], stages[2 - of_b][1]], [step; 2]);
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

/// Two limbs. It leaves out a₁b₁. A group is one stage.
pub struct ThreeProducts<L>(PhantomData<L>);

/// The totals of a₀b₀, and those of a₀b₁ + a₁b₀. The second are so much less that their truncation does not show.
#[derive(Clone, Copy)]
pub struct Totals {
    leading: Sums<f16>,
    trailing: Sums<f16>,
}

impl Accumulator for Totals {
    type Sum = f32;
    type Run<T: Scalar> = Pair<T>;

    fn zero() -> Self {
        Self { leading: Sums::zero(), trailing: Sums::zero() }
    }

    fn for_each_run(&mut self, visit: impl FnMut(u32, u32, &mut Pair<f32>)) {
        self.leading.for_each_run(visit);
    }
}

impl<L: Layout> Consumer for ThreeProducts<L> {
    type A = f16;
    type B = f16;
    type Accumulator = Totals;

    const WARPS: u32 = Plain::<L>::WARPS;
    const TILE: [u32; 3] = Plain::<L>::TILE;
    const BOXES: [BoxShape; 2] = Plain::<L>::BOXES;
    const CLUSTER: u32 = Plain::<L>::CLUSTER;
    const IS_ASYNCHRONOUS: bool = true;
    const STAGES_RESULT: bool = true;
    const RATE: u32 = Plain::<L>::RATE * 2 / 3;
    const LIMBS: u32 = 2;

    fn corner(warp: u32) -> (u32, u32) {
        Plain::<L>::corner(warp)
    }

    unsafe fn multiply(totals: &mut Totals, warp: u32, stage: [Shared<u8>; 2]) {
        let (mut sums, half) = (Sums::<f16>::zero(), WGMMA_STEPS / 2);
        wgmma_fence();
        for step in 0..half {
            let [a, b] = descriptors::<L>(warp, stage, [half + step; 2]);
            if step == 0 {
                wgmma_async::<Half<f16>, Replacing<Plain<L>>, 16>(a, b, sums.registers());
            } else {
                wgmma_async::<Half<f16>, Plain<L>, 16>(a, b, sums.registers());
            }
        }
        wgmma_commit();
        for step in 0..WGMMA_STEPS {
            let [a, b] = descriptors::<L>(warp, stage, [step, (step + half) % WGMMA_STEPS]);
            wgmma_async::<Half<f16>, Plain<L>, 16>(a, b, totals.trailing.registers());
        }
        wgmma_commit();
        // The additions overlap the trailing products.
        wgmma_wait::<1>();
        sums.for_each_sum(|_, _, sum| *sum = computed_here(*sum));
        totals.leading.add(&sums);
    }

    unsafe fn finish(totals: &mut Totals, params: &WarpSpecializedParams) {
        let Choice { scales: [of_a, of_b], .. } = Global::new(params.guard.flag).load();
        wgmma_wait::<0>();
        totals.trailing.for_each_sum(|_, _, sum| *sum = computed_here(*sum) * LIFT.recip());
        totals.leading.add(&totals.trailing);
        // The product of the two factors could underflow.
        let (of_a, of_b) = (inverse_power_of_two(of_a, 0), inverse_power_of_two(of_b, 0));
        totals.for_each_sum(|_, _, sum| *sum = *sum * of_a * of_b);
    }
}
