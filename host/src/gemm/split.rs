//! An f32 product by way of its operands' [limbs](ferrokern_kernels::gemm::limbs).
//!
//! Only the device knows how many limbs the values need. So a product is queued for each number, the plain one too, and
//! their guards let one of them run.

use ferrokern_kernels::block::Team;
use ferrokern_kernels::gemm::limbs::{
    Choice, Extremes, LIMB_BYTES, LINE_LIMBS, SplitOperand, SplitParams, SplitStep,
};
use ferrokern_kernels::gemm::{Fetch, Guard, Matrices, WarpSpecializedParams};
use ferrokern_kernels::index::{Items, Strides, WideDivisor};
use ferrokern_kernels::scalar::{Dtype, VECTOR_BYTES};
use ferrokern_kernels::warp::Major;

use super::model::H100;
use super::plan::cycles;
use super::{Form, OPERATION, Product, waves};
use crate::device::{Buffer, Card, Grid};
use crate::{Device, Result};

/// A group's truncations come to about 50 roundings of f32, so a shorter sum would break f32's bound on the error.
const LEAST_DEPTH: u64 = 2 * LINE_LIMBS as u64;

/// The limbs may take this many times the usual scratch memory, since a part of a product splits an operand again.
const SCRATCH_SHARES: usize = 4;

/// A product is not cut below this many rows and columns.
const LEAST_EXTENT: u64 = 512;

/// How an operand's limbs lie.
struct Layout {
    major: Major,
    /// Elements along a line and lines, of one limb.
    padded: [u64; 2],
    matrices: u64,
}

impl Layout {
    fn of(product: &Product, side: usize) -> Self {
        let operand = product.operand(side);
        let [outer, k] =
            operand.extents.map(|extent| (extent, extent.next_multiple_of(LINE_LIMBS.into())));
        let is_k_major = operand.lines().is_none_or(|(by_rows, _)| by_rows);
        let (major, padded) =
            if is_k_major { (Major::K, [k.1, outer.0]) } else { (Major::Mn, [outer.1, k.1]) };
        let is_common = product.batch.strides[0][side] == 0;
        Self { major, padded, matrices: if is_common { 1 } else { product.matrices() } }
    }

    /// Elements in one limb of all matrices.
    fn len(&self) -> u64 {
        self.padded[0].saturating_mul(self.padded[1]).saturating_mul(self.matrices)
    }

    fn bytes(&self) -> usize {
        (self.len() as usize).saturating_mul(3 * LIMB_BYTES)
    }
}

/// # Safety
/// As for [`Product::launch`].
pub unsafe fn launch(product: &Product, device: &Device) -> Result<()> {
    // SAFETY: the caller's contract, and the parts divide C.
    unsafe {
        if !pays(device.card(), product) {
            return waves::launch(product, device);
        }
        if fits(device.card(), product) {
            return device.compiling_together(|| launch_whole(product, device));
        }
        match halves(product) {
            Some(halves) => halves.iter().try_for_each(|half| launch(half, device)),
            None => waves::launch(product, device),
        }
    }
}

/// See [`crate::Gemm::explain`]. `None` if the product would be plain.
pub fn explain(product: &Product, device: &Device) -> Option<String> {
    let (card, plan) = (device.card(), of_limbs(product, 2, [0; 2]).plan(device).ok()?);
    match (pays(card, product), fits(card, product)) {
        (false, _) => None,
        (true, true) => Some(format!("{plan}, from limbs")),
        (true, false) => {
            Some(format!("in parts, the first by {}", explain(&halves(product)?[0], device)?))
        }
    }
}

/// Whether it is faster than the plain product even with three limbs.
fn pays(card: &Card, product: &Product) -> bool {
    let is_legal = product.dtypes == [Dtype::F32; 3]
        && product.sizes[2] >= LEAST_DEPTH
        && product.is_one_stack();
    let costs = || {
        cycles(card, &Product { form: Form::Guarded, ..*product })?;
        // An element is read twice, and its limbs are written.
        let moved = (2 * size_of::<f32>() + 3 * LIMB_BYTES) as f64;
        let bytes: f64 = (0..2).map(|side| Layout::of(product, side).len() as f64 * moved).sum();
        let splitting = card.memory_cycles(bytes) / 0.85 + 5.0 * H100.realignment;
        Some((cycles(card, &of_limbs(product, 3, [0; 2]))? + splitting, cycles(card, product)?))
    };
    let is_forced = card.forces::<WarpSpecializedParams>() || card.forces::<SplitParams>();
    is_legal && costs().is_some_and(|(own, plain)| is_forced || own < plain)
}

fn fits(card: &Card, product: &Product) -> bool {
    let [a, b] = [0, 1].map(|side| Layout::of(product, side).bytes());
    a.saturating_add(b) <= SCRATCH_SHARES * card.scratch_bytes
}

/// Two parts of C, of its batch or else of its longer side.
fn halves(product: &Product) -> Option<[Product; 2]> {
    let longer = usize::from(product.sizes[1] > product.sizes[0]);
    let (axis, extent, grain) = match product.matrices() {
        1 => (longer, product.sizes[longer], LEAST_EXTENT / 2),
        matrices => (2, matrices, 1),
    };
    let cut = (extent / 2).next_multiple_of(grain);
    (extent >= 2 * grain).then(|| [0..cut, cut..extent].map(|range| product.part(axis, range)))
}

/// The product of this many `limbs`, which lie at these addresses.
fn of_limbs(product: &Product, limbs: u32, addresses: [u64; 2]) -> Product {
    let k = u64::from(limbs) * product.sizes[2].next_multiple_of(LINE_LIMBS.into());
    let mut own = *product;
    for (side, operand) in [&mut own.a, &mut own.b_transposed].into_iter().enumerate() {
        let Layout { major, padded: [len, lines], matrices } = Layout::of(product, side);
        let strides = match major {
            Major::K => Strides { row: k as i64, column: 1 },
            Major::Mn => Strides { row: 1, column: len as i64 },
        };
        *operand =
            Matrices { items: Items { address: addresses[side], ..Items::default() }, strides };
        let between = u64::from(limbs) * len * lines;
        own.batch.strides[0][side] = if matrices > 1 { between as i64 } else { 0 };
    }
    let ([m, n, _], limb) = (product.sizes, if limbs == 2 { Dtype::F16 } else { Dtype::Bf16 });
    Product { dtypes: [limb, limb, Dtype::F32], sizes: [m, n, k], form: Form::Limbs(limbs), ..own }
}

/// A or Bᵀ, whose limbs go to the `target`.
fn operand(product: &Product, side: usize, target: &Buffer) -> SplitOperand {
    let (operand, layout) = (product.operand(side), Layout::of(product, side));
    let ([along, across], lanes) =
        (operand.along_and_across(layout.major), (VECTOR_BYTES / LIMB_BYTES) as u64);
    SplitOperand {
        source: operand.matrices.items.address,
        extents: [along.0, across.0],
        strides: [along.1, across.1, product.batch.strides[0][side]],
        is_aligned: operand.suits(Fetch::Vectors(layout.major)),
        is_k_major: layout.major == Major::K,
        target: target.address(),
        padded: [layout.padded[0] / lanes, layout.padded[1]].map(WideDivisor::new),
        vectors: layout.len() / lanes,
    }
}

/// # Safety
/// As for [`Product::launch`].
unsafe fn launch_whole(product: &Product, device: &Device) -> Result<()> {
    let kernel = |step| device.card().variant::<SplitParams>(OPERATION, Dtype::F32, step);
    let room = |side| Buffer::new(device, Layout::of(product, side).bytes());
    let (limbs, survey) = ([room(0)?, room(1)?], kernel(SplitStep::Survey)?);
    let operands = [0, 1].map(|side| operand(product, side, &limbs[side]));
    let blocks = (operands[0].vectors + operands[1].vectors).div_ceil(survey.threads.into());
    let surveyors = blocks.min((device.card().multiprocessors * survey.blocks_per_sm).into());
    let extremes = Buffer::new(device, 2 * surveyors as usize * size_of::<Extremes>())?;
    let choice = Buffer::new(device, size_of::<Choice>())?;
    let params = SplitParams {
        operands,
        depth: product.sizes[2],
        surveyors: surveyors as u32,
        extremes: extremes.address(),
        choice: choice.address(),
    };
    let steps =
        [(SplitStep::Survey, 2 * surveyors), (SplitStep::Choose, 1), (SplitStep::Split, blocks)];
    let (addresses, plain) =
        (limbs.each_ref().map(Buffer::address), Product { form: Form::Guarded, ..*product });
    // SAFETY: the caller's contract, the buffers were made for these steps, and only one of the products writes C.
    unsafe {
        for (step, blocks) in steps {
            let variant = kernel(step)?;
            device.launch(variant, Grid::full(variant, blocks, Team::SCRATCH_BYTES), &params)?;
        }
        (1..=3).try_for_each(|wanted| {
            let own = if wanted == 1 { plain } else { of_limbs(product, wanted, addresses) };
            Product { guard: Guard { flag: choice.address(), wanted }, ..own }.launch(device)
        })
    }
}
