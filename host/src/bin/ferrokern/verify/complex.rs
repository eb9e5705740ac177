//! Complex products, solutions and decompositions, by the scaled residuals of their real embeddings.

use ferrokern::reference::{self, CheckedComplex, Wide, embedded, widen};
use ferrokern::{Complex, Gemm, View};

use super::inverse::record_residuals;
use super::{Checker, Work};
use crate::Result;

const BATCH: usize = 8;
const N: usize = 12;
const ORDER: usize = 2 * N;

pub fn check(checker: &mut Checker) -> Result<()> {
    check_type::<Wide>(checker, "complex128")?;
    check_type::<Complex<f32>>(checker, "complex64")
}

fn check_type<T: CheckedComplex>(checker: &mut Checker, dtype: &str) -> Result<()> {
    let (device, parts) = (checker.device, checker.uniform::<f64>(2 * BATCH * N * N, -1.0..1.0));
    let values: Vec<T> = parts.chunks(2).map(|of| T::narrow(Wide::new(of[0], of[1]))).collect();
    let (a, mut gram) = (device.upload(&values, [BATCH, N, N])?, device.zeros([BATCH, N, N])?);
    let adjoint = a.view().t().conj()?;
    let mut record = |name: &str,
                      cubes: usize,
                      call: &dyn Fn() -> ferrokern::Result<()>,
                      residuals: Vec<f64>| {
        let timing = checker.time(Work::Operations(4 * cubes * BATCH * N.pow(3)), call)?;
        record_residuals(checker, &format!("{dtype} {name}"), residuals.into_iter(), timing)
    };
    let product = |[a, left, right]: [&[f64]; 3], diagonal: Option<&[f64]>| {
        let diagonal: Vec<_> = (0..ORDER).map(|k| diagonal.map_or(1.0, |of| of[k / 2])).collect();
        reference::product_residual::<T::Real>([ORDER; 2], a, left, &diagonal, right)
    };

    Gemm::new().conjugate_b(true).run(a.view(), a.view().t(), gram.view_mut())?;
    let residuals = each([gram.view(), a.view(), adjoint.view()], |_, all| product(all, None))?;
    record("GEMM", 2, &|| a.matmul(&adjoint).map(drop), residuals)?;

    // The Kronecker product of two matrices takes a matrix X to A·X·Bᵀ.
    let (flat, factors) = (adjoint.view().reshape([BATCH, N * N])?, [a.view(), a.view().t()]);
    let image = flat.kronmult(&factors)?.reshape([BATCH, N, N])?;
    let residuals = each([image.view(), gram.view(), a.view()], |_, all| product(all, None))?;
    record("kronmult", 4, &|| flat.kronmult(&factors).map(drop), residuals)?;

    let of_inverse = |_, [a, x]: [&[f64]; 2]| reference::inverse_residual::<T::Real>(ORDER, a, x);
    record(
        "inverse",
        2,
        &|| a.inverse().map(drop),
        each([a.view(), a.inverse()?.view()], of_inverse)?,
    )?;

    let of_factor = |_, [a, l]: [&[f64]; 2]| reference::cholesky_residual::<T::Real>(ORDER, a, l);
    let residuals = each([gram.view(), gram.cholesky()?.factor()], of_factor)?;
    record("Cholesky", 1, &|| gram.cholesky().map(drop), residuals)?;

    let unitary = |all: [&[f64]; 3], diagonal: Option<&[f64]>| {
        product(all, diagonal) + reference::orthogonality::<T::Real>([ORDER; 2], all[1])
    };
    let qr = a.qr()?;
    let residuals = each([a.view(), qr.q()?.view(), qr.r()?.view()], |_, all| unitary(all, None))?;
    record("QR", 2, &|| a.qr().map(drop), residuals)?;

    let (pairs, svd) = (gram.eigh()?, a.svd()?);
    let (values, z) = (widen(&pairs.values.to_vec()?), pairs.vectors.view());
    let residuals = each([gram.view(), z, z.t().conj()?.view()], |at, all| {
        unitary(all, Some(&values[at * N..]))
    })?;
    record("eigh", 9, &|| gram.eigh().map(drop), residuals)?;

    let values = widen(&svd.values.to_vec()?);
    let residuals = each([a.view(), svd.u.view(), svd.vt.view()], |at, all| {
        unitary(all, Some(&values[at * N..]))
    })?;
    record("SVD", 21, &|| a.svd().map(drop), residuals)
}

/// The `residual` of each member, from its index and its embedded matrices.
fn each<T: CheckedComplex, const COUNT: usize>(
    batches: [View<'_, T>; COUNT],
    residual: impl Fn(usize, [&[f64]; COUNT]) -> f64,
) -> Result<Vec<f64>> {
    let all = batches
        .iter()
        .map(|batch| Ok(embedded(N, &batch.to_vec()?)))
        .collect::<Result<Vec<_>>>()?;
    let member = |index: usize| {
        std::array::from_fn(|batch| &all[batch][index * ORDER * ORDER..][..ORDER * ORDER])
    };
    Ok((0..BATCH).map(|index| residual(index, member(index))).collect())
}
