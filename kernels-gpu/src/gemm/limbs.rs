//! Splits the f32 operands of a product into *limbs*: 16-bit floats that add up to each element.
//!
//! | limbs | an element x | for |
//! |---|---|---|
//! | two f16 | (x₀ + 2⁻¹¹·x₁) / s, where a power of two s suits the whole operand | magnitudes that lie close enough |
//! | three bf16 | x₀ + x₁ + x₂ exactly, each 2⁻⁸ of the one before | any from 2⁻⁵¹ up to 2⁴⁸ |
//!
//! [`Survey`] finds the greatest and the least magnitude, [`Choose`] picks the fewest limbs that keep f32's bound on the error, and
//! [`Split`] writes them. Zeros suit either. The limbs of one group along k follow each other, the least first.

use cust_derive::DeviceCopyCore as DeviceCopy;
use half::{bf16, f16};

use crate::arch::{Global, SWIZZLE_BYTES, thread_index};
use crate::block::Team;
use crate::index::{WideDivisor, array_of};
use crate::kernel::{Kernel, Params};
use crate::operator::Max;
use crate::scalar::{Run, Scalar, Vector, Widen, inverse_power_of_two, power_of_two};

/// Limbs in a line of a stage. An operand's k is padded to a multiple of it.
pub const LINE_LIMBS: u32 = SWIZZLE_BYTES / LIMB_BYTES as u32;

/// Bytes in a limb.
pub const LIMB_BYTES: usize = size_of::<bf16>();

/// What the lesser of two limbs is multiplied by, so that it has the range of the greater.
pub(super) const LIFT: f32 = power_of_two(11) as f32;

/// The magnitudes for which no product of limbs underflows and no sum overflows.
const SAFE: core::ops::Range<f32> = power_of_two(-51) as f32..power_of_two(48) as f32;

/// Two limbs bring the greatest magnitude to between this and its double.
const TOP: f32 = power_of_two(14) as f32;

/// An element that is a subnormal f16 is off by up to 2⁻³⁴. If it is at least this over k, that is an eighth of the bound.
const LEAST_TIMES_DEPTH: f32 = power_of_two(-7) as f32;

/// Its lesser limb stands for up to 2⁻²⁵, and the product of two such is left out. If the element's square is at least this
/// over k, that is another eighth.
const LEAST_SQUARED_TIMES_DEPTH: f32 = power_of_two(-23) as f32;

const LANES: usize = bf16::LANES;
const BLOCK: Team = Team::of(256);

/// An operand, and the place of its limbs.
#[derive(Clone, Copy, Debug, DeviceCopy)]
#[repr(C)]
pub struct SplitOperand {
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
    /// Room for dense lines with three times the padded k.
    pub target: u64,
    /// The vectors of one limb in a padded line, and the padded lines of a matrix.
    pub padded: [WideDivisor; 2],
    /// The vectors of one limb in all matrices.
    pub vectors: u64,
}

impl SplitOperand {
    /// The elements that make vector `index` of a limb.
    ///
    /// # Safety
    /// That must exist.
    unsafe fn load(&self, index: u64) -> [f32; LANES] {
        let (row, vector) = self.padded[0].div_rem(index);
        let ((matrix, line), first) = (self.padded[1].div_rem(row), vector * LANES as u64);
        let [along, across, between] = self.strides;
        let source = Global::<f32>::new(self.source)
            .offset(first as i64 * along + line as i64 * across + matrix as i64 * between);
        let left = if line < self.extents[1] { self.extents[0].saturating_sub(first) } else { 0 };
        if self.is_aligned && left >= LANES as u64 {
            let halves: [Vector<f32>; 2] =
                array_of(|half| source.cast().offset(half as i64).load());
            return array_of(|lane| halves[lane / f32::LANES][lane % f32::LANES]);
        }
        array_of(
            |lane| {
                if (lane as u64) < left { source.offset(lane as i64 * along).load() } else { 0.0 }
            },
        )
    }

    /// Writes vector `index` of each of some `limbs` of `T`, in groups that go this `depth` along k. What is left for the next
    /// limb is multiplied by the `lift`.
    ///
    /// # Safety
    /// That vector must exist.
    unsafe fn store<T: Widen<Sum = f32>>(
        &self,
        index: u64,
        mut rest: [f32; LANES],
        [limbs, depth]: [u32; 2],
        lift: f32,
    ) {
        let ((row, vector), pitch) =
            (self.padded[0].div_rem(index), self.padded[0].get() * LANES as u64);
        let (limbs, depth, first) = (u64::from(limbs), u64::from(depth), vector * LANES as u64);
        let spread = |k: u64| limbs * k - (limbs - 1) * (k % depth);
        let (start, apart) = match self.is_k_major {
            true => (limbs * row * pitch + spread(first), depth),
            false => (spread(row) * pitch + first, depth * pitch),
        };
        for limb in 0..limbs {
            let leading = Vector::<T>::from_fn(|lane| T::narrow(rest[lane]));
            rest = array_of(|lane| (rest[lane] - leading[lane].widen()) * lift);
            Global::<T>::new(self.target)
                .offset((start + (limbs - 1 - limb) * apart) as i64)
                .cast()
                .store(leading);
        }
    }
}

/// How a product is computed.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Choice {
    /// The limbs of an element, which is what a [`Guard`](super::Guard) reads. One stands for the plain product.
    pub limbs: u32,
    /// What A and B are multiplied by, if they have two.
    pub scales: [f32; 2],
}

/// The three steps of a split. Each kernel takes full blocks, and [`Team::SCRATCH_BYTES`].
#[derive(Clone, Copy, Debug, DeviceCopy)]
#[repr(C)]
pub struct SplitParams {
    /// A and Bᵀ.
    pub operands: [SplitOperand; 2],
    /// The product's k.
    pub depth: u64,
    /// The blocks that survey an operand.
    pub surveyors: u32,
    /// Room for the [`Extremes`] of each, for A and then for B.
    pub extremes: u64,
    /// Room for the [`Choice`].
    pub choice: u64,
}

/// Which step of a split a kernel takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SplitStep {
    /// Launch with the surveyors of both operands.
    Survey,
    /// Launch with one block.
    Choose,
    /// Launch with a thread for each vector of one limb, of A and then of B.
    Split,
}

impl Params for SplitParams {
    type Spec = SplitStep;
}

/// The bits of the greatest magnitude, and `i32::MAX` less those of the least but zero. So the greater of two wins in both.
pub type Extremes = [i32; 2];

/// The extremes of a block, each of whose threads takes every `stride`th of `count` others.
///
/// # Safety
/// The whole block must reach this same call.
unsafe fn extremes(
    first: u64,
    [stride, count]: [u64; 2],
    of: impl Fn(u64) -> Extremes,
) -> Extremes {
    let (mut all, mut index) = ([0; 2], first + u64::from(thread_index()));
    while index < count {
        (all, index) = (either(all, of(index)), index + stride);
    }
    array_of(|which| BLOCK.reduce::<_, Max>(all[which]))
}

fn either(one: Extremes, other: Extremes) -> Extremes {
    array_of(|which| one[which].max(other[which]))
}

/// The kernel that measures the operands.
pub struct Survey;

impl Kernel for Survey {
    type Params = SplitParams;
    const SPEC: SplitStep = SplitStep::Survey;
    const THREADS: u32 = BLOCK.size();
    const BLOCKS_PER_SM: u32 = 6;

    unsafe fn run(params: &SplitParams, block: u64) {
        let (surveyors, threads) = (u64::from(params.surveyors), u64::from(Self::THREADS));
        let side = block >= surveyors;
        let (operand, own) =
            (&params.operands[usize::from(side)], block - u64::from(side) * surveyors);
        let found = extremes(own * threads, [surveyors * threads, operand.vectors], |index| {
            let values = operand.load(index);
            (0..LANES).fold([0; 2], |all, lane| {
                let bits = values[lane].to_bits() as i32 & i32::MAX;
                either(all, [bits, if bits == 0 { 0 } else { i32::MAX - bits }])
            })
        });
        if thread_index() == 0 {
            Global::new(params.extremes).offset(block as i64).store(found);
        }
    }
}

/// The kernel that makes the [`Choice`].
pub struct Choose;

impl Kernel for Choose {
    type Params = SplitParams;
    const SPEC: SplitStep = SplitStep::Choose;
    const THREADS: u32 = BLOCK.size();

    unsafe fn run(params: &SplitParams, _: u64) {
        let (mut choice, surveyors) =
            (Choice { limbs: 2, scales: [1.0; 2] }, u64::from(params.surveyors));
        let mut is_safe = true;
        for side in 0..2 {
            let surveys =
                Global::<Extremes>::new(params.extremes).offset((side as u64 * surveyors) as i64);
            let found = extremes(0, [Self::THREADS.into(), surveyors], |index| {
                surveys.offset(index as i64).load()
            });
            if found[0] > 0 {
                let (greatest, least) =
                    (f32::from_bits(found[0] as u32), f32::from_bits((i32::MAX - found[1]) as u32));
                is_safe &= SAFE.contains(&greatest) && SAFE.contains(&least);
                choice.scales[side] = inverse_power_of_two(greatest, 0) * TOP;
                let (least, k) = (least * choice.scales[side], params.depth as f32);
                if least * k < LEAST_TIMES_DEPTH || least * least * k < LEAST_SQUARED_TIMES_DEPTH {
                    choice.limbs = 3;
                }
            }
        }
        if thread_index() == 0 {
            Global::new(params.choice).store(if is_safe {
                choice
            } else {
                Choice { limbs: 1, ..choice }
            });
        }
    }
}

/// The kernel that writes the limbs.
pub struct Split;

impl Kernel for Split {
    type Params = SplitParams;
    const SPEC: SplitStep = SplitStep::Split;
    const THREADS: u32 = BLOCK.size();
    const BLOCKS_PER_SM: u32 = 5;

    unsafe fn run(params: &SplitParams, block: u64) {
        let (of_a, of_b) = (params.operands[0].vectors, params.operands[1].vectors);
        let index = block * u64::from(Self::THREADS) + u64::from(thread_index());
        if index >= of_a + of_b {
            return;
        }
        let side = index >= of_a;
        let (operand, index) =
            (&params.operands[usize::from(side)], index - u64::from(side) * of_a);
        let (values, Choice { limbs, scales }) =
            (operand.load(index), Global::new(params.choice).load());
        let scale = if side { scales[1] } else { scales[0] };
        match limbs {
            2 => operand.store::<f16>(
                index,
                array_of(|lane| values[lane] * scale),
                [2, LINE_LIMBS / 2],
                LIFT,
            ),
            3 => operand.store::<bf16>(index, values, [3, LINE_LIMBS], 1.0),
            _ => {}
        }
    }
}
