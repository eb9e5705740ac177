//! A complex product as one real product of twice the depth and twice the width, by the 1m method of Van Zee.
//!
//! A row of A or of C is a row of reals as it lies. Each row of B is expanded to two, B and i·B, which the real and
//! the imaginary part of an element of A then multiply. That is the four real products, on the real kernels.
//! A conjugated B is expanded as such, and for a conjugated A the second row is −i·B.
//! That goes through scratch memory. Hopper has large kernels that take B as it lies, and need no expansion.

use ferrokern_kernels::elementwise::{MapOp, MapSpec};
use ferrokern_kernels::gemm::WarpSpecializedParams;
use ferrokern_kernels::index::Strides;
use ferrokern_kernels::operations::UnaryOp;
use ferrokern_kernels::scalar::Raw;
use ferrokern_kernels::warp::Major;

use super::model::H100;
use super::plan::{cycles, plan};
use super::{Form, OPERATION, Product, describe, waves};
use crate::array::Untyped;
use crate::array::layout::Layout;
use crate::device::Buffer;
use crate::elementwise::{Map, Source, axpby, convert, map};
use crate::{Device, Result};

/// Whether a product goes this way: if it is complex, and too large for the kernels that have a complex type.
pub fn is_expanded(product: &Product, device: &Device) -> bool {
    product.dtypes[2].is_complex()
        && product.may_use_scratch
        && plan(device.card(), product).is_none()
}

/// # Safety
/// As for [`Product::launch`], with a single item.
pub unsafe fn launch(product: &Product, device: &Device) -> Result<()> {
    let product = oriented(product, device);
    let ([a, b, c], dtype) = (operands(&product, device), product.dtypes[2]);
    let ((scales, are_real), mut buffers) = (real_scales(&product), Vec::new());
    let mut dense = |shape: &[usize]| {
        let layout = Layout::row_major(OPERATION, shape)?;
        let buffer = buffers.push_mut(Buffer::new(device, layout.len() * dtype.size())?);
        Result::Ok(Untyped { device, dtype, address: buffer.address(), layout })
    };
    let is_direct = are_real && has_rows(c);
    let left = if has_rows(a) { a } else { dense(a.shape())? };
    let result = if is_direct { c } else { dense(c.shape())? };
    let real_product =
        |right| describe(dtype.real(), scales, [as_reals(left), right, as_reals(result)]);

    let mut real = without_expansion(b, product.conjugates, real_product)?;

    // SAFETY: the caller's contract, and the copies are new.
    unsafe {
        if !has_rows(a) {
            convert(a, left)?;
        }
        if !is_direct && !scales[1].is_zero(dtype.real()) {
            convert(c, result)?;
        }
        if real.is_none() {
            let right = dense(expanded(b)?.shape())?;
            expand(b, right, product.conjugates)?;
            real = real_product(as_reals(right))?;
        }
        real.map_or(Ok(()), |real| waves::launch(&real, device))?;
        match (is_direct, are_real) {
            (true, _) => Ok(()),
            (false, true) => convert(result, c),
            (false, false) => axpby([product.alpha, product.beta], [result, c], c),
        }
    }
}

/// The α and β of the real product, and whether they are the product's own. If not, those are applied afterwards.
fn real_scales(product: &Product) -> ([Raw; 2], bool) {
    let (dtype, real) = (product.dtypes[2], product.dtypes[2].real());
    let [alpha, beta] = [product.alpha, product.beta].map(|scale| scale.parts(dtype));
    let are_real = alpha[1].is_zero(real) && beta[1].is_zero(real);
    (if are_real { [alpha[0], beta[0]] } else { [Raw::one(real), Raw::ZERO] }, are_real)
}

/// B's contiguous axis if it has one, and its reals in the shape that they have once they are expanded.
fn as_it_lies(b: Untyped) -> Option<(Major, Untyped)> {
    let ([reals, _], (_, [k, n], Strides { row, column })) = (b.parts(), b.layout.matrices());
    let (major, [row, column]) = match (row, column) {
        (_, 1) => (Major::Mn, [2 * row as isize, 1]),
        (1, _) => (Major::K, [1, 2 * column as isize]),
        _ => return None,
    };
    let last = b.shape().len() - 1;
    let layout = reals.layout.splice(last, [(2 * n, column)]).splice(last - 1, [(2 * k, row)]);
    Some((major, Untyped { layout, ..reals }))
}

/// A placeholder for B once it is expanded.
fn expanded(b: Untyped) -> Result<Untyped> {
    let (_, [k, _], _) = b.layout.matrices();
    placeholder(b, b.layout.splice(b.shape().len() - 2, [(2 * k, 0)]).shape())
}

/// A dense array of this `shape` to plan with, which is otherwise `like` another.
fn placeholder<'a>(like: Untyped<'a>, shape: &[usize]) -> Result<Untyped<'a>> {
    Ok(Untyped { address: 0, layout: Layout::row_major(OPERATION, shape)?, ..like })
}

/// The `real_product` with `b` as it lies, if a kernel can take that, and is the faster for it.
fn without_expansion<'a>(
    b: Untyped<'a>,
    conjugates: [bool; 2],
    real_product: impl Fn(Untyped<'a>) -> Result<Option<Product>>,
) -> Result<Option<Product>> {
    let (card, Some((major, right))) = (b.device.card(), as_it_lies(b)) else { return Ok(None) };
    let with_expansion = real_product(as_reals(expanded(b)?))?.and_then(|real| {
        let expansion = card.memory_cycles(real.operand(1).bytes()) * H100.turning;
        Some(cycles(card, &real)? + 2.0 * H100.repacking + expansion)
    });
    let pays = |own: &Product| {
        cycles(card, own).zip(with_expansion).is_some_and(|(own, other)| match card.forced {
            Some(_) => card.forces::<WarpSpecializedParams>(),
            None => own <= other,
        })
    };
    let own = real_product(right)?.map(|real| Product {
        form: Form::ComplexB(major),
        conjugates,
        ..real
    });
    Ok(own.filter(pays))
}

/// Writes each row of `b`, and ±i times it, to the rows of a dense array.
///
/// # Safety
/// Both must be live, and the array free to be written.
unsafe fn expand(b: Untyped, doubled: Untyped, [of_a, of_b]: [bool; 2]) -> Result<()> {
    let (_, [k, n], _) = b.layout.matrices();
    let even = Untyped {
        layout: doubled.layout.splice(b.shape().len() - 2, [(k, 2 * n as isize)]),
        ..doubled
    };
    let odd = Untyped { address: even.address + (n * b.dtype.size()) as u64, ..even };
    let (spec, signs) =
        (MapSpec { dtypes: [b.dtype; 2], op: MapOp::TimesI }, [Raw::new(of_a.into()); 2]);
    let turn = <Map>::with_scalars(spec, &[Source::Array(even)], signs, odd)?;
    // SAFETY: the caller's contract, and no element is in both an even and an odd row.
    unsafe {
        match of_b {
            true => map(MapOp::Unary(UnaryOp::Conj), &[Source::Array(b)], even)?,
            false => convert(b, even)?,
        }
        turn.launch(b.device)
    }
}

/// See [`crate::Gemm::explain`].
pub fn explain(product: &Product, device: &Device) -> Result<String> {
    let product = oriented(product, device);
    let ([a, b, c], [m, n, k]) = (operands(&product, device), product.sizes);
    let (scales, are_real) = real_scales(&product);
    let left = if has_rows(a) { a } else { placeholder(a, a.shape())? };
    let result = if are_real && has_rows(c) { c } else { placeholder(c, c.shape())? };
    let real_product =
        |right| describe(c.dtype.real(), scales, [as_reals(left), right, as_reals(result)]);
    match without_expansion(b, product.conjugates, real_product)? {
        Some(real) => waves::explain(Some(real), device),
        None => Ok(format!(
            "a real product of {m} × {0} and {0} × {1}, whose second operand is expanded",
            2 * k,
            2 * n
        )),
    }
}

/// The product or its transpose, whichever moves fewer elements beforehand.
fn oriented(product: &Product, device: &Device) -> Product {
    let moved = |product: &Product| {
        let [a, b, c] = operands(product, device);
        let copied = |array: Untyped| if has_rows(array) { 0 } else { array.layout.len() };
        2 * b.layout.len() + copied(a) + copied(c)
    };
    std::cmp::min_by_key(*product, product.transposed(), moved)
}

/// A, B and C. An axis that A or B is broadcast along has length 1.
fn operands<'a>(product: &Product, device: &'a Device) -> [Untyped<'a>; 3] {
    [0, 1, 2].map(|side| {
        let stack = product.operand(side);
        let batch =
            product.batch.iter().rev().map(|(extent, strides)| {
                (if strides[side] == 0 { 1 } else { extent }, strides[side])
            });
        let Strides { row, column } = stack.matrices.strides;
        let axes = batch.chain(stack.extents.into_iter().zip([row, column]));
        let layout =
            Layout::from_axes(axes.map(|(extent, stride)| (extent as usize, stride as isize)));
        let layout = if side == 1 { layout.transposed() } else { layout };
        Untyped { device, dtype: stack.dtype, address: stack.matrices.items.address, layout }
    })
}

/// Whether the elements of each row are side by side.
fn has_rows(array: Untyped) -> bool {
    let (_, [_, columns], strides) = array.layout.matrices();
    columns <= 1 || strides.column == 1
}

/// Such rows as reals, of which they have twice as many.
fn as_reals(array: Untyped) -> Untyped {
    let ([reals, _], last) = (array.parts(), array.shape().len() - 1);
    Untyped { layout: reals.layout.splice(last, [(2 * array.shape()[last], 1)]), ..reals }
}
