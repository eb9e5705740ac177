//! Runs the eliminations and checks their residuals, on given, random or forced cases.

use ferrokern::reference::{self, Checked, Expected, SCALED_RESIDUAL, widen};
use ferrokern::{Device, Float, Inverse, Lu, Solve};
use rand::RngExt;
use rand::rngs::SmallRng;

use crate::matrices::Kind;
use crate::support::*;

/// Inverts, factors and solves a batch with a member of each of `kinds`, by every route.
pub fn check<T: Float + Checked>(
    device: &Device,
    n: usize,
    columns: usize,
    kinds: &[Kind],
    seed: u64,
) {
    let (rng, batch) = (&mut rng(seed), kinds.len());
    let (square, tall) = ([batch, n, n], [batch, n, columns]);
    let values = kinds.iter().flat_map(|kind| kind.make::<T>(rng, n)).collect();
    let a = Placed::new(device, values, &square, Placing::any(rng));
    let mut sides = Vec::new();
    for kind in kinds {
        let noise = random::<f64>(rng, n * columns);
        sides.extend(noise.into_iter().map(|noise| T::narrow(noise * kind.scale::<T>())));
    }
    let b = Placed::new(device, sides, &tall, Placing::any(rng));
    let [mut inverse, mut from_lu, mut x, mut x_from_lu] = [square, square, tall, tall]
        .map(|shape| Placed::poisoned(device, &shape, Placing::any(rng)));

    let inverted = Inverse::new().run(a.view(), inverse.view_mut()).unwrap().members().unwrap();
    let solved = Solve::new().run(a.view(), b.view(), x.view_mut()).unwrap().members().unwrap();
    let lu = Lu::new(a.view()).unwrap();
    lu.inverse_into(from_lu.view_mut()).unwrap();
    lu.solve_into(b.view(), x_from_lu.view_mut()).unwrap();
    assert_eq!(lu.report().members().unwrap(), solved);
    check_without_condition(&lu, [&a, &b]);
    assert!(a.read() == a.values && b.read() == b.values);

    let [a, b, inverse, from_lu, x, x_from_lu] =
        [a, b, inverse, from_lu, x, x_from_lu].map(|placed| widen(&placed.read()));
    let (factors, pivots) = (widen(&lu.factors().to_vec().unwrap()), lu.pivots().to_vec().unwrap());
    for (index, kind) in kinds.iter().enumerate() {
        let member = |all: &[f64]| all[index * all.len() / batch..][..all.len() / batch].to_vec();
        let (a, b, inverse, case) = (member(&a), member(&b), member(&inverse), (kind, n, columns));
        let mut residuals = vec![reference::factor_residual::<T>(
            n,
            &a,
            &member(&factors),
            &pivots[index * n..][..n],
        )];
        let reciprocal = inverted[index].reciprocal;
        // Far beyond working precision, rounding may leave a pivot of zero.
        if reciprocal != 0.0 || *kind != Kind::Hilbert {
            residuals.extend([
                reference::inverse_residual::<T>(n, &a, &inverse),
                reference::inverse_residual::<T>(n, &a, &member(&from_lu)),
                reference::solve_residual::<T>(n, &a, &b, &member(&x)),
                reference::solve_residual::<T>(n, &a, &b, &member(&x_from_lu)),
            ]);
            let value = if n == 0 { 1.0 } else { 1.0 / (row_norm(n, &a) * row_norm(n, &inverse)) };
            assert_close(&[reciprocal], &[Expected { value, allowed: 1e-4 * value }], case);
            let overestimate = solved[index].reciprocal / reciprocal;
            let is_noise = reciprocal < T::ROUNDOFF;
            assert!(is_noise || (0.9..8.0).contains(&overestimate), "{case:?}: {overestimate}");
        }
        assert_close(&residuals, &vec![SCALED_RESIDUAL; residuals.len()], case);
    }
}

/// Leaving the condition out changes no bit of the factors or of a solution, and no verdict on a pivot.
fn check_without_condition<T: Float + Checked>(lu: &Lu<T>, [a, b]: [&Placed<T>; 2]) {
    let bits = |values: Vec<T>| {
        values.into_iter().map(|value| value.widen().to_bits()).collect::<Vec<_>>()
    };
    let [mut x, mut same] = [(); 2].map(|()| b.view().to_array().unwrap());
    _ = Solve::new().run(a.view(), b.view(), x.view_mut()).unwrap();
    let solved = Solve::new().condition(false).run(a.view(), b.view(), same.view_mut()).unwrap();
    let bare = Lu::without_condition(a.view()).unwrap();
    assert_eq!(bits(bare.factors().to_vec().unwrap()), bits(lu.factors().to_vec().unwrap()));
    assert_eq!(bare.pivots().to_vec().unwrap(), lu.pivots().to_vec().unwrap());
    assert_eq!(bits(same.to_vec().unwrap()), bits(x.to_vec().unwrap()));
    let bounds = bare.report().members().unwrap();
    assert_eq!(bounds, solved.members().unwrap());
    for (bound, measured) in bounds.iter().zip(lu.report().members().unwrap()) {
        assert!(bound.reciprocal >= 0.99 * measured.reciprocal, "{bound:?}, {measured:?}");
        assert_eq!(bound.reciprocal == 0.0, measured.reciprocal == 0.0);
    }
}

fn row_norm(n: usize, matrix: &[f64]) -> f64 {
    matrix.chunks(n).map(|row| row.iter().map(|value| value.abs()).sum()).fold(0.0, f64::max)
}

pub fn check_orders<T: Float + Checked>(device: &Device, orders: impl IntoIterator<Item = usize>) {
    for n in orders {
        check::<T>(device, n, [1, 3, 5, 17][n % 4], &Kind::ALL, n as u64);
    }
}

pub fn check_large(device: &Device, n: usize) {
    let rng = &mut rng(0);
    let (a, b) = (Kind::Random.make::<f64>(rng, n), random::<f64>(rng, n));
    let (matrix, side) = (device.upload(&a, [n, n]).unwrap(), device.upload(&b, [n]).unwrap());
    let x = matrix.solve(&side).unwrap();
    let residual = reference::solve_residual::<f64>(n, &a, &b, &x.to_vec().unwrap());
    assert_close(&[residual], &[SCALED_RESIDUAL], n);
    let difference = matrix.inverse().unwrap().matmul(&side).unwrap().sub(&x).unwrap();
    assert!(difference.max().unwrap().max(-difference.min().unwrap()) < 1e-8 * x.max().unwrap());
}

pub fn check_at_random(device: &Device, rng: &mut SmallRng) {
    let ([n, batch], columns) = (order_and_batch(rng, 200), extent(rng, 40));
    let kinds = Vec::from_iter((0..batch).map(|_| one_of(rng, &Kind::ALL)));
    one_of(rng, &[check::<f32>, check::<f64>])(device, n, columns, &kinds, rng.random());
}

/// On ragged orders.
pub fn check_variant(device: &Device, name: &str) {
    let size = name.split('_').find_map(|part| part.parse::<usize>().ok());
    let (n, batch) = match size {
        Some(size @ ..=32) => (size - usize::from(name.contains("f64")), 35),
        Some(size @ ..=128) => (size - 3, 2),
        Some(size) if name.contains("tiled") => (size - 3, 1),
        _ => (131, 1),
    };
    let check = if name.contains("f32") { check::<f32> } else { check::<f64> };
    check(device, n, 2, &vec![Kind::Random; batch], 1);
    if name.contains("blocked") || name.contains("tiled") {
        [1, 2, 31, 32, 33, 64, 80].into_iter().for_each(|n| check(device, n, 1, &Kind::ALL, 2));
    }
    if name.contains("look_ahead") {
        [32, 33, 64, 97].into_iter().for_each(|n| check(device, n, 1, &Kind::ALL, 2));
    }
    if name.contains("determinant") {
        check_determinants::<f32>(device);
        check_determinants::<f64>(device);
    }
}

fn check_determinants<T: Float + Checked>(device: &Device) {
    for n in [0, 1, 7, 40] {
        let kinds = [Kind::Random, Kind::Permuted, Kind::NearUnderflow, Kind::NearOverflow];
        let a: Vec<T> = kinds.iter().flat_map(|kind| kind.make(&mut rng(2), n)).collect();
        let lu = device.upload(&a, [2, 2, n, n]).unwrap().lu().unwrap();
        let (values, split) = (lu.determinant().unwrap(), lu.log_determinant().unwrap());
        assert_eq!(values.shape(), [2, 2]);
        let results = [values, split.sign, split.logarithm].map(|array| array.to_vec().unwrap());
        for member in 0..kinds.len() {
            let a = widen(&a[member * n * n..][..n * n]);
            let (_, sign, logarithm) = reference::pivots_and_determinant(n, &a);
            let allowed = 1000.0 * T::ROUNDOFF * logarithm.abs().max(1.0);
            let value = T::narrow(sign * logarithm.exp()).widen();
            let expected = [
                Expected { value, allowed: allowed * value.abs() },
                Expected::exactly(sign),
                Expected { value: logarithm, allowed },
            ];
            assert_close(&results.each_ref().map(|all| all[member]), &expected, (n, member));
        }
    }
}
