//! Cholesky's factors, and what follows from them.

use ferrokern::reference::{self, Checked, Expected, SCALED_RESIDUAL, widen};
use ferrokern::{Cholesky, Device, Float, Regularity, Solve, internals};
use proptest::prelude::*;
use rand::RngExt;
use rand::rngs::SmallRng;

use crate::matrices::{Kind, identity, masked, transposed};
use crate::support::*;

/// Factors, solves and inverts a batch with a member of each of `kinds`, with NaN above each diagonal.
fn check<T: Float + Checked>(device: &Device, n: usize, columns: usize, kinds: &[Kind], seed: u64) {
    let (rng, batch) = (&mut rng(seed), kinds.len());
    let (square, tall) = ([batch, n, n], [batch, n, columns]);
    let whole: Vec<Vec<T>> = kinds.iter().map(|kind| kind.make_definite(rng, n)).collect();
    let halves =
        whole.iter().flat_map(|a| masked(n, a, T::narrow(f64::NAN), |row, column| column <= row));
    let a = Placed::new(device, halves.collect(), &square, Placing::any(rng));
    let scales = kinds.iter().flat_map(|kind| vec![kind.scale::<T>(); n * columns]);
    let sides = random::<f64>(rng, batch * n * columns).into_iter().zip(scales);
    let b = Placed::new(
        device,
        sides.map(|(noise, scale)| T::narrow(noise * scale)).collect(),
        &tall,
        Placing::any(rng),
    );
    let [mut l, mut inverse, mut x, mut from_factor] = [square, square, tall, tall]
        .map(|shape| Placed::poisoned(device, &shape, Placing::any(rng)));

    let factored = Cholesky::factor_into(a.view(), l.view_mut()).unwrap();
    let solved =
        Solve::new().positive_definite(true).run(a.view(), b.view(), x.view_mut()).unwrap();
    let cholesky = Cholesky::new(a.view()).unwrap();
    cholesky.solve_into(b.view(), from_factor.view_mut()).unwrap();
    cholesky.inverse_into(inverse.view_mut()).unwrap();
    for report in [&factored, &solved, cholesky.report()] {
        assert_eq!(report.failures().unwrap(), [0; 0], "{kinds:?}, n = {n}");
    }
    let logarithms = cholesky.log_determinant().unwrap().to_vec().unwrap();
    let (kept, bounds) = (widen(&cholesky.factor().to_vec().unwrap()), factored.members().unwrap());

    let [b, l, inverse, x, from_factor] =
        [b, l, inverse, x, from_factor].map(|placed| widen(&placed.read()));
    for (index, kind) in kinds.iter().enumerate() {
        let member = |all: &[f64]| all[index * all.len() / batch..][..all.len() / batch].to_vec();
        let (a, b, l, case) = (widen(&whole[index]), member(&b), member(&l), (kind, n, columns));
        let (inverse, kept) = (member(&inverse), member(&kept));
        assert_eq!(l, masked(n, &l, 0.0, |row, column| column <= row), "{case:?}");
        assert_eq!(inverse, transposed(n, &inverse), "{case:?}");
        let residuals = [
            reference::cholesky_residual::<T>(n, &a, &l),
            reference::cholesky_residual::<T>(n, &a, &kept),
            reference::solve_residual::<T>(n, &a, &b, &member(&x)),
            reference::solve_residual::<T>(n, &a, &b, &member(&from_factor)),
            reference::inverse_residual::<T>(n, &a, &inverse),
        ];
        assert_close(&residuals, &[SCALED_RESIDUAL; 5], case);

        let value: f64 = kept.iter().step_by(n + 1).map(|root| 2.0 * root.ln()).sum();
        let allowed = 4.0 * T::ROUNDOFF * (n * n) as f64 + 16.0 * T::ROUNDOFF * value.abs();
        assert_close(&[logarithms[index]], &[Expected { value, allowed }], case);
        let largest =
            |matrix: &[f64]| matrix.iter().step_by(n + 1).fold(0.0, |most, &entry| entry.max(most));
        assert!(
            n == 0 || bounds[index].reciprocal * largest(&a) * largest(&inverse) > 0.99,
            "{case:?}"
        );
    }
}

fn check_orders<T: Float + Checked>(device: &Device, orders: impl IntoIterator<Item = usize>) {
    for n in orders {
        check::<T>(device, n, [1, 2, 5, 17][n % 4], &Kind::ALL, n as u64);
    }
}

pub fn check_at_random(device: &Device, rng: &mut SmallRng) {
    let ([n, batch], columns) = (order_and_batch(rng, 200), extent(rng, 40));
    let kinds = Vec::from_iter((0..batch).map(|_| one_of(rng, &Kind::ALL)));
    one_of(rng, &[check::<f32>, check::<f64>])(device, n, columns, &kinds, rng.random());
}

#[test]
fn residuals_for_small_orders() {
    check_orders::<f64>(&device(), 0..=50);
    check_orders::<f32>(&device(), 0..=50);
}

#[test]
fn residuals_where_the_kernel_changes() {
    check_orders::<f64>(&device(), [64, 65, 97, 129]);
    check_orders::<f32>(&device(), [96, 128]);
    check::<f64>(&device(), 225, 3, &[Kind::Random, Kind::IllConditioned], 0);
    check::<f32>(&device(), 257, 1, &[Kind::Random], 0);
}

/// On ragged orders.
pub fn check_variant(device: &Device, name: &str) {
    let size = name.split('_').find_map(|part| part.parse::<usize>().ok()).unwrap();
    let (n, batch) =
        if size <= 32 { (size - usize::from(name.contains("f64")), 35) } else { (size - 3, 1) };
    let check = if name.contains("f32") { check::<f32> } else { check::<f64> };
    check(device, n, 2, &vec![Kind::Random; batch], 1);
}

#[test]
fn a_card_with_little_shared_memory() {
    let device = internals::simulator(86, 1).unwrap();
    check::<f64>(&device, 150, 1, &[Kind::Random], 0);
    assert!(internals::take_launches(&device).contains_key("cholesky_128_f64"));
}

proptest! {
    #![proptest_config(seeded(24))]

    #[test]
    fn any_shape_and_placing(n in 0..40usize, columns in 0..70usize, batch in 1..6usize, seed: u64) {
        check::<f64>(&device(), n, columns, &vec![Kind::Random; batch], seed);
    }
}

#[test]
fn a_bad_member_is_named_with_its_minor_and_spoils_no_other() {
    use Regularity::*;
    let device = device();
    for n in [2, 20, 70, 230] {
        let with = |changes: &[(usize, usize, f64)]| {
            let mut matrix = identity::<f64>(n);
            changes.iter().for_each(|&(row, column, value)| matrix[row * n + column] = value);
            matrix
        };
        let cases = [
            (vec![1.0; n * n], NotPositiveDefinite, Some(2)),
            (identity(n), Regular, None),
            (vec![f64::NAN; n * n], NotPositiveDefinite, Some(1)),
            (
                with(&[(n / 2, n / 2, -1.0), (n - 1, n - 1, 0.0)]),
                NotPositiveDefinite,
                Some(n / 2 + 1),
            ),
            (with(&[(n - 1, n - 1, f64::INFINITY)]), NotPositiveDefinite, Some(n)),
            (with(&[(n - 1, 0, f64::NEG_INFINITY)]), NotPositiveDefinite, Some(n)),
            (with(&[(n - 1, 0, 1.0), (n - 1, n - 1, 1.0 + f64::EPSILON)]), NearlySingular, None),
            (with(&[(0, 0, 1e-300)]), Regular, None),
        ];
        let members: Vec<f64> = cases.iter().flat_map(|case| case.0.clone()).collect();
        let (a, b) = (device.upload(&members, [8, n, n]).unwrap(), device.zeros([n]).unwrap());
        let (cholesky, mut x) = (a.cholesky().unwrap(), device.zeros([8, n]).unwrap());
        let solved =
            Solve::new().positive_definite(true).run(a.view(), b.view(), x.view_mut()).unwrap();
        for report in [&solved, cholesky.report()] {
            let found =
                report.members().unwrap().into_iter().map(|one| (one.regularity, one.minor));
            assert_eq!(
                found.collect::<Vec<_>>(),
                cases.each_ref().map(|case| (case.1, case.2)),
                "n = {n}"
            );
        }
        let results = [
            (cholesky.factor().to_array().unwrap(), identity(n)),
            (cholesky.inverse().unwrap(), identity(n)),
            (cholesky.solve(&b).unwrap(), vec![0.0; n]),
            (x, vec![0.0; n]),
            (cholesky.log_determinant().unwrap(), vec![0.0]),
        ];
        for (result, of_identity) in results {
            let member = |index| result.view().select(0, index).unwrap().to_vec().unwrap();
            assert_eq!(member(1), of_identity);
            assert!([0, 2, 3, 4, 5].into_iter().flat_map(member).all(f64::is_nan), "n = {n}");
            assert!([6, 7].into_iter().flat_map(member).all(f64::is_finite), "n = {n}");
        }
    }
}

#[test]
fn no_singular_matrix_of_small_integers_is_called_regular() {
    let outer = |(u, v): (i32, i32), scale: i32| {
        [u * u, u * v, u * v, v * v].map(|entry| (scale * entry) as f32)
    };
    let pairs = (1..12).flat_map(|u| (1..12).map(move |v| (u, v)));
    let members: Vec<f32> =
        pairs.flat_map(|pair| (1..12).flat_map(move |scale| outer(pair, scale))).collect();
    let cholesky =
        device().upload(&members, [members.len() / 4, 2, 2]).unwrap().cholesky().unwrap();
    assert_eq!(cholesky.report().failures().unwrap().len(), members.len() / 4);
}

#[test]
fn empty_batches_broadcasting_and_bad_arguments() {
    let device = device();
    let zeros = |shape: &[usize]| device.zeros::<f64>(shape).unwrap();
    for n in [0, 4, 300] {
        let cholesky = zeros(&[0, n, n]).cholesky().unwrap();
        assert_eq!(cholesky.solve(&zeros(&[n])).unwrap().shape(), [0, n]);
        assert_eq!(cholesky.inverse().unwrap().shape(), [0, n, n]);
        assert_eq!(cholesky.log_determinant().unwrap().shape(), [0]);
    }
    let a = device.upload::<f64>(&[4.0, 16.0], [2, 1, 1, 1]).unwrap();
    let (b, mut x) = (device.upload(&[4.0, 8.0, 16.0], [3, 1, 1]).unwrap(), zeros(&[2, 3, 1, 1]));
    let report =
        Solve::new().positive_definite(true).run(a.view(), b.view(), x.view_mut()).unwrap();
    assert_eq!(
        (x.to_vec().unwrap(), report.members().unwrap().len()),
        (vec![1.0, 2.0, 4.0, 0.25, 0.5, 1.0], 2)
    );
    assert_refused(zeros(&[2, 3]).cholesky(), &["cholesky", "[2, 3]", "square"]);
    assert_refused(Cholesky::factor_into(zeros(&[3, 3]).view(), zeros(&[9]).view_mut()), &["[9]"]);
    assert_refused(zeros(&[3, 3]).cholesky().unwrap().solve(&zeros(&[2])), &["solve", "rows"]);
}

#[test]
#[ignore = "needs a GPU"]
fn large_matrices_and_large_batches() {
    let device = gpu();
    check_orders::<f64>(&device, [224, 256, 257]);
    check::<f32>(&device, 3, 1, &[Kind::Random; 70_000], 0);
    check::<f64>(&device, 1100, 40, &[Kind::Random], 0);
}
