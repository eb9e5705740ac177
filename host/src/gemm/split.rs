//! An f32 product by way of its operands' [thirds](ferrokern_kernels::gemm::Thirds).
//!
//! The kernel that splits them raises a flag if an element is out of its range. Both products are queued, of the thirds
//! and of the operands themselves, and the flag lets one of them run.

use ferrokern_kernels::gemm::{
    Fetch, Guard, Matrices, THIRDS_DEPTH, ThirdsParams, WarpSpecializedParams,
};
use ferrokern_kernels::index::{Items, Strides, WideDivisor};
use ferrokern_kernels::scalar::{Dtype, VECTOR_BYTES};
use ferrokern_kernels::warp::Major;

use super::model::H100;
use super::plan::cycles;
use super::{Form, OPERATION, Product};
use crate::device::{Buffer, Card, Grid};
use crate::{Device, Result};

/// A stretch's truncations come to about 50 roundings of f32, so a shorter sum would break f32's bound on the error.
const LEAST_DEPTH: u64 = 2 * THIRDS_DEPTH as u64;

/// The thirds may take this many times the usual scratch memory, since a part of a product splits an operand again.
const SCRATCH_SHARES: usize = 4;

/// A product is not cut below this many rows and columns.
const LEAST_EXTENT: u64 = 512;

/// How an operand's thirds lie.
struct Layout {
    major: Major,
    /// Elements along a line and lines, before k is tripled.
    padded: [u64; 2],
    matrices: u64,
}

impl Layout {
    fn of(product: &Product, side: usize) -> Self {
        let operand = product.operand(side);
        let [outer, k] =
            operand.extents.map(|extent| (extent, extent.next_multiple_of(THIRDS_DEPTH.into())));
        let is_k_major = operand.lines().is_none_or(|(by_rows, _)| by_rows);
        let (major, padded) =
            if is_k_major { (Major::K, [k.1, outer.0]) } else { (Major::Mn, [outer.1, k.1]) };
        let is_common = product.batch.strides[0][side] == 0;
        Self { major, padded, matrices: if is_common { 1 } else { product.matrices() } }
    }

    /// Elements in a third of all matrices.
    fn len(&self) -> u64 {
        self.padded[0].saturating_mul(self.padded[1]).saturating_mul(self.matrices)
    }

    fn bytes(&self) -> usize {
        (self.len() as usize).saturating_mul(3 * Dtype::Bf16.size())
    }
}

/// # Safety
/// As for [`Product::launch`].
pub unsafe fn launch(product: &Product, device: &Device) -> Result<()> {
    // SAFETY: the caller's contract, and the parts divide C.
    unsafe {
        if !pays(device.card(), product) {
            return product.launch(device);
        }
        if fits(device.card(), product) {
            return device.compiling_together(|| launch_whole(product, device));
        }
        match halves(product) {
            Some(halves) => halves.iter().try_for_each(|half| launch(half, device)),
            None => product.launch(device),
        }
    }
}

/// See [`crate::Gemm::explain`]. `None` if the product would be plain.
pub fn explain(product: &Product, device: &Device) -> Option<String> {
    let (card, plan) = (device.card(), of_thirds(product, [0; 2]).plan(device).ok()?);
    match (pays(card, product), fits(card, product)) {
        (false, _) => None,
        (true, true) => Some(format!("{plan}, from thirds")),
        (true, false) => {
            Some(format!("in parts, the first by {}", explain(&halves(product)?[0], device)?))
        }
    }
}

fn pays(card: &Card, product: &Product) -> bool {
    let is_legal = product.dtypes == [Dtype::F32; 3]
        && product.sizes[2] >= LEAST_DEPTH
        && product.is_one_stack();
    let costs = || {
        cycles(card, &Product { form: Form::Guarded, ..*product })?;
        let bytes: f64 =
            (0..2).map(|side| Layout::of(product, side).bytes() as f64 * 5.0 / 3.0).sum();
        let splitting = card.memory_cycles(bytes) / 0.85 + 4.0 * H100.realignment;
        Some((cycles(card, &of_thirds(product, [0; 2]))? + splitting, cycles(card, product)?))
    };
    let is_forced = card.forces::<WarpSpecializedParams>() || card.forces::<ThirdsParams>();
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

/// The product of thirds that lie at these addresses.
fn of_thirds(product: &Product, addresses: [u64; 2]) -> Product {
    let (mut own, k) = (*product, 3 * product.sizes[2].next_multiple_of(THIRDS_DEPTH.into()));
    for (side, operand) in [&mut own.a, &mut own.b_transposed].into_iter().enumerate() {
        let Layout { major, padded: [len, lines], matrices } = Layout::of(product, side);
        let strides = match major {
            Major::K => Strides { row: k as i64, column: 1 },
            Major::Mn => Strides { row: 1, column: len as i64 },
        };
        *operand =
            Matrices { items: Items { address: addresses[side], ..Items::default() }, strides };
        own.batch.strides[0][side] = if matrices > 1 { (3 * len * lines) as i64 } else { 0 };
    }
    let [m, n, _] = product.sizes;
    Product {
        dtypes: [Dtype::Bf16, Dtype::Bf16, Dtype::F32],
        sizes: [m, n, k],
        form: Form::Thirds,
        ..own
    }
}

/// # Safety
/// As for [`Product::launch`].
unsafe fn launch_whole(product: &Product, device: &Device) -> Result<()> {
    let flag = device.zeros::<i32>([])?;
    let thirds = |side| Buffer::new(device, Layout::of(product, side).bytes());
    let (thirds, variant) =
        ([thirds(0)?, thirds(1)?], device.card().variant(OPERATION, Dtype::F32, ())?);
    for (side, target) in thirds.iter().enumerate() {
        let (operand, layout) = (product.operand(side), Layout::of(product, side));
        let ([along, across], lanes) =
            (operand.along_and_across(layout.major), (VECTOR_BYTES / Dtype::Bf16.size()) as u64);
        let params = ThirdsParams {
            source: operand.matrices.items.address,
            extents: [along.0, across.0],
            strides: [along.1, across.1, product.batch.strides[0][side]],
            is_aligned: operand.suits(Fetch::Vectors(layout.major)),
            is_k_major: layout.major == Major::K,
            target: target.address(),
            padded: [layout.padded[0] / lanes, layout.padded[1]].map(WideDivisor::new),
            vectors: layout.len() / lanes,
            flag: flag.address(),
        };
        let grid = Grid::full(variant, params.vectors.div_ceil(variant.threads.into()), 0);
        // SAFETY: the caller's contract, and the buffer was made for this layout.
        unsafe { device.launch(variant, grid, &params) }?;
    }
    let guard = |wanted| Guard { flag: flag.address(), wanted };
    // SAFETY: the caller's contract, the thirds have been queued, and only one of the two writes C.
    unsafe {
        Product { guard: guard(0), ..of_thirds(product, thirds.each_ref().map(Buffer::address)) }
            .launch(device)?;
        Product { guard: guard(1), form: Form::Guarded, ..*product }.launch(device)
    }
}
