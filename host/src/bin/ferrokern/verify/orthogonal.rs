//! QR, eigh, the SVD, least squares, polar factors, inverse roots and a Kronecker solve, by their scaled residuals.

use ferrokern::reference::{self, Checked, widen};
use ferrokern::{Array, Float, Kronsolve, View};

use super::inverse::record_residuals;
use super::{Checker, Work};
use crate::Result;

const BATCH: usize = 16;
const ROWS: usize = 30;
const N: usize = 20;

pub fn check(checker: &mut Checker) -> Result<()> {
    check_type::<f64>(checker, "f64")?;
    check_type::<f32>(checker, "f32")
}

fn check_type<T: Float + Checked>(checker: &mut Checker, dtype: &str) -> Result<()> {
    let values = checker.uniform::<T>(BATCH * ROWS * (N + 1), -1.0..1.0);
    let system = checker.device.upload(&values, [BATCH, ROWS, N + 1])?;
    let (a, b) = (system.view().slice(2, ..N)?, system.view().slice(2, N..)?);
    let square = a.slice(1, ..N)?;
    let symmetric = square.add(square.t())?;
    let mut record =
        |name: &str, cubes, call: &dyn Fn() -> ferrokern::Result<()>, residuals: Vec<f64>| {
            let timing = checker.time(Work::Operations(cubes * BATCH * N.pow(3)), call)?;
            record_residuals(checker, &format!("{dtype} {name}"), residuals.into_iter(), timing)
        };
    let product = |rows: usize, [a, left, diagonal, right]: [&[f64]; 4]| {
        reference::product_residual::<T>([rows, N], a, left, diagonal, right)
            + reference::orthogonality::<T>([rows, N], left)
    };

    let (qr, ones) = (a.qr()?, a.device().full(T::narrow(1.0), [BATCH, N])?);
    let residuals =
        each([a, qr.q()?.view(), ones.view(), qr.r()?.view()], |all| product(ROWS, all))?;
    record("QR", 2, &|| a.qr().map(drop), residuals)?;

    let pairs = symmetric.eigh()?;
    let (values, z) = (pairs.values.view(), pairs.vectors.view());
    let residuals = each([symmetric.view(), z, values, z.t()], |all| product(N, all))?;
    record("eigh", 9, &|| symmetric.eigh().map(drop), residuals)?;

    let svd = a.svd()?;
    let residuals =
        each([a, svd.u.view(), svd.values.view(), svd.vt.view()], |all| product(ROWS, all))?;
    record("SVD", 29, &|| a.svd().map(drop), residuals)?;

    let of_fit =
        |[a, b, x]: [&[f64]; 3]| reference::least_squares_residual::<T>([ROWS, N, 1], a, b, x);
    record(
        "least squares",
        5,
        &|| a.lstsq(b).map(drop),
        each([a, b, a.lstsq(b)?.view()], of_fit)?,
    )?;

    // The polar factor is U·Vᵀ, and the inverse root of Aᵀ·A takes A to it.
    let (nearest, gram) = (svd.u.matmul(&svd.vt)?, a.t().gram()?);
    let identity = a.device().eye::<T>([BATCH, N, N])?;
    let of_polar = |found: Array<T>| {
        each([nearest.view(), found.view(), ones.view(), identity.view()], |all| product(ROWS, all))
    };
    record("polar factor", 80, &|| a.orthogonalize().map(drop), of_polar(a.orthogonalize()?)?)?;
    let residuals = of_polar(a.matmul(&gram.inverse_sqrt()?)?)?;
    record("inverse root of a Gram matrix", 90, &|| gram.inverse_sqrt().map(drop), residuals)?;

    // The Kronecker sum of A with itself takes a matrix Y to A·Y + Y·A.
    let (x, shift) = (square.to_array()?.reshape([BATCH, N * N])?, 4.0 * N as f64);
    let solver = Kronsolve::symmetric_sum(&[symmetric.view(); 2])?;
    let solve = || solver.solve(&x, T::narrow(shift));
    let y: Array<T> = solve()?;
    let residuals = each([symmetric.view(), x.view(), y.view()], |[a, x, y]| {
        let entry = |at: usize| {
            let [[i, j], [k, l]] = [at / (N * N), at % (N * N)].map(|index| [index / N, index % N]);
            let [is_row, is_column] = [i == k, j == l].map(f64::from);
            a[i * N + k] * is_column + a[j * N + l] * is_row + shift * is_row * is_column
        };
        // The errors of the factors' eigenvectors grow with their order.
        let matrix = Vec::from_iter((0..N.pow(4)).map(entry));
        reference::solve_residual::<T>(N * N, &matrix, x, y) / N as f64
    })?;
    record("Kronecker solve", 8, &|| solve().map(drop), residuals)
}

/// The `residual` of each member, from its part of each of the `batches`.
fn each<T: Checked, const COUNT: usize>(
    batches: [View<T>; COUNT],
    residual: impl Fn([&[f64]; COUNT]) -> f64,
) -> Result<Vec<f64>> {
    let all =
        batches.iter().map(|batch| Ok(widen(&batch.to_vec()?))).collect::<Result<Vec<_>>>()?;
    let part = |of: usize, member: usize| {
        &all[of][member * all[of].len() / BATCH..][..all[of].len() / BATCH]
    };
    Ok((0..BATCH).map(|member| residual(std::array::from_fn(|of| part(of, member)))).collect())
}
