//! Checks the shapes of a product's operands, by the rules of NumPy's `matmul`.

use ferrokern_kernels::gemm::Matrices;
use ferrokern_kernels::index::{Items, MAX_RANK, Strides};
use ferrokern_kernels::scalar::{Dtype, Raw, VECTOR_BYTES};

use super::{Form, OPERATION, Product};
use crate::array::Untyped;
use crate::array::layout::{Shape, common_shape, merge_axes};
use crate::error::require;
use crate::{Device, Error, Result};

/// C = α·A·B + β·C, with α and β of the type `sum`. `None` if C stays as it is.
pub fn describe(
    sum: Dtype,
    [alpha, beta]: [Raw; 2],
    [mut a, mut b, mut c]: [Untyped; 3],
) -> Result<Option<Product>> {
    c.device.check_same(OPERATION, [a.device, b.device])?;
    let (shape, core_rank) = product_shape(a.shape(), b.shape())?;
    let fits = common_shape(&shape, c.shape()).is_some_and(|common| *common == *c.shape())
        && c.shape().ends_with(&shape[shape.len() - core_rank..]);
    require!(
        fits,
        OPERATION,
        "the product of {:?} and {:?} has shape {shape:?}, but C has shape {:?}",
        a.shape(),
        b.shape(),
        c.shape()
    );
    let has_no_terms = alpha.is_zero(sum) || a.is_empty();
    if c.is_empty() || (has_no_terms && beta == Raw::one(sum)) {
        return Ok(None);
    }

    require!(
        c.shape().len() - core_rank + 2 <= MAX_RANK,
        OPERATION,
        "C has shape {:?}, whose batch has more than {} axes",
        c.shape(),
        MAX_RANK - 2
    );
    if let [_] = b.shape() {
        let last = c.shape().len();
        (b.layout, c.layout) = (b.layout.with_axis(1), c.layout.with_axis(last));
    }
    if let [_] = a.shape() {
        let second_last = c.shape().len() - 1;
        (a.layout, c.layout) = (a.layout.with_axis(0), c.layout.with_axis(second_last));
    }
    let (batch, [m, n], c_strides) = c.layout.matrices();
    let (a_batch, [_, k], a_strides) = a.layout.matrices();
    let (b_batch, _, b_strides) = b.layout.transposed().matrices();
    let (k, alpha) = if has_no_terms { (0, Raw::ZERO) } else { (k, alpha) };
    let (a_batch, b_batch) = (
        a_batch.broadcast(OPERATION, batch.shape())?,
        b_batch.broadcast(OPERATION, batch.shape())?,
    );
    // The stride of a single row is never used, so it must not keep the row from moving by vectors.
    let matrices = |address, rows: usize, strides: Strides| Matrices {
        items: Items { address, ..Items::default() },
        strides: if rows == 1 { Strides { row: VECTOR_BYTES as i64, ..strides } } else { strides },
    };
    Ok(Some(Product {
        dtypes: [a.dtype, b.dtype, c.dtype],
        a: matrices(a.address, m, a_strides),
        b_transposed: matrices(b.address, n, b_strides),
        c: matrices(c.address, m, c_strides),
        sizes: [m, n, k].map(|size| size as u64),
        items: 1,
        batch: merge_axes([&a_batch, &b_batch, &batch]),
        alpha,
        beta,
        conjugates: [false; 2],
        form: Form::Plain,
        guard: Default::default(),
        may_use_scratch: true,
    }))
}

/// How a product that has been described would be computed.
pub fn explain(product: Option<Product>, device: &Device) -> Result<String> {
    match product {
        Some(product) if super::complex::is_expanded(&product, device) => {
            super::complex::explain(&product, device)
        }
        Some(product) => Ok(product.plan(device)?.to_string()),
        None => Ok("nothing to compute".into()),
    }
}

/// The shape of the product, and how many of its axes are not batch axes.
pub fn product_shape(a: &[usize], b: &[usize]) -> Result<(Shape, usize)> {
    let refuse = |cause| {
        Error::invalid(OPERATION, format_args!("cannot multiply shapes {a:?} and {b:?}: {cause}"))
    };
    let (a_batch, m, a_depth) = match *a {
        [] => return Err(refuse("A has no axes")),
        [k] => (&[][..], None, k),
        [ref batch @ .., m, k] => (batch, Some(m), k),
    };
    let (b_batch, b_depth, n) = match *b {
        [] => return Err(refuse("B has no axes")),
        [k] => (&[][..], k, None),
        [ref batch @ .., k, n] => (batch, k, Some(n)),
    };
    if a_depth != b_depth {
        return Err(refuse("the columns of A and the rows of B differ in number"));
    }
    let mut shape = common_shape(a_batch, b_batch)
        .ok_or_else(|| refuse("the batches do not broadcast together"))?;
    shape.extend(m.into_iter().chain(n));
    Ok((shape, m.iter().chain(&n).count()))
}
