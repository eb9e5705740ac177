//! The direct inverse, solutions and LU factors.

mod checks;
mod kernels;
mod reports;

use ferrokern::reference::{self, Checked, Expected, SCALED_RESIDUAL, widen};
use ferrokern::{Device, Float, Inverse, Lu, Regularity};
use proptest::prelude::*;

use self::checks::{check, check_large, check_orders};
pub use self::checks::{check_at_random, check_variant};
use crate::matrices::{Kind, identity, transposed};
use crate::support::*;

#[test]
fn residuals_for_small_orders_in_f64() {
    check_orders::<f64>(&device(), 0..=70);
}

#[test]
fn residuals_for_small_orders_in_f32() {
    check_orders::<f32>(&device(), 0..=70);
}

#[test]
fn residuals_where_the_kernel_changes() {
    let orders = [96, 97, 128, 129, 161];
    check_orders::<f64>(&device(), orders);
    check_orders::<f32>(&device(), orders);
    check::<f64>(&device(), 257, 2, &[Kind::IllConditioned], 0);
}

proptest! {
    #![proptest_config(seeded(24))]

    #[test]
    fn any_shape_and_placing(n in 0..40usize, columns in 0..70usize, batch in 1..6usize, seed: u64) {
        check::<f64>(&device(), n, columns, &vec![Kind::Random; batch], seed);
    }
}

#[test]
fn the_pivots_are_lapacks_even_where_magnitudes_tie() {
    let device = device();
    for n in [2, 4, 8, 16, 32, 64, 128, 140] {
        // Hadamard matrices tie all the way and never round. Entries that differ only in their
        // last bits need the search's second round.
        let sign = |at: usize| {
            let (row, column) = ((at / n * 5 + 1) % n, at % n);
            (-1f64).powi((row & column).count_ones() as i32)
        };
        let hadamard = n.is_power_of_two().then(|| (0..n * n).map(sign).collect());
        let mut close = Kind::Random.make::<f64>(&mut rng(0), n);
        close.iter_mut().step_by(n).for_each(|first| *first = 1.0 + 1e-12 * *first);
        for a in hadamard.into_iter().chain([close]) {
            let matrix = device.upload(&a, [n, n]).unwrap();
            let pivots = matrix.lu().unwrap().pivots().to_vec().unwrap();
            let bare = Lu::without_condition(matrix.view()).unwrap();
            assert_eq!(bare.pivots().to_vec().unwrap(), pivots, "n = {n}");
            assert_eq!(pivots, reference::pivots_and_determinant(n, &a).0, "n = {n}");
        }
    }
}

#[test]
fn a_determinant_survives_extremes_on_the_way() {
    let mut a = identity::<f64>(5);
    let diagonal = [2f64.powi(1000), 2f64.powi(1000), -2f64.powi(-900), 5e-324, 3.0];
    a.iter_mut().step_by(6).zip(diagonal).for_each(|(entry, value)| *entry = value);
    let lu = device().upload(&a, [5, 5]).unwrap().lu().unwrap();
    assert_eq!(lu.determinant().unwrap().to_vec().unwrap(), [-3.0 * 2f64.powi(26)]);
}

fn check_quotients<T: Float + Checked>(device: &Device, exponents: std::ops::RangeInclusive<i32>) {
    let rng = &mut rng(4);
    // In two halves, since a subnormal power of two has no reciprocal for `powi` to take.
    let scales = exponents.map(|power| 2f64.powi(power / 2) * 2f64.powi(power - power / 2));
    let pivots: Vec<T> = scales
        .map(|scale| T::narrow(scale * (1.25 + 0.7 * random::<f64>(rng, 1)[0].abs())))
        .collect();
    let len = pivots.len();

    let repeated: Vec<T> = pivots.iter().flat_map(|&pivot| [pivot; 4]).collect();
    let lu = device.upload(&repeated, [len, 2, 2]).unwrap().lu().unwrap();
    let members = lu.report().members().unwrap();
    assert!(members.iter().all(|member| member.regularity == Regularity::Singular));

    // Each is divided by one a little larger, a little smaller, and at the other end of the range.
    let partners = |at: usize| [(at + 3) % len, (at + len - 3) % len, len - 1 - at];
    let sides: Vec<T> = (0..len).flat_map(partners).map(|at| pivots[at]).collect();
    let (a, b) =
        (device.upload(&pivots, [len, 1, 1]).unwrap(), device.upload(&sides, [len, 1, 3]).unwrap());
    let found = widen(&a.solve(&b).unwrap().to_vec().unwrap());
    let least = pivots[0].widen();
    let expected = sides.iter().enumerate().map(|(at, side)| {
        let value = T::narrow(side.widen() / pivots[at / 3].widen()).widen();
        Expected { value, allowed: 2.0 * (T::ROUNDOFF * value + least) }
    });
    assert_close(&found, &expected.collect::<Vec<_>>(), "quotients");
}

#[test]
fn pivots_of_every_exponent_divide_well_and_cancel_a_repeated_row() {
    check_quotients::<f32>(&device(), -149..=127);
    check_quotients::<f64>(&device(), -1074..=1023);
}

#[test]
fn subnormal_solutions_are_exact() {
    fn check<T: Float + Checked>(device: &Device, least: f64) {
        for (n, columns, pivot) in
            [(2, 1, 1.0), (2, 20, 1.0), (40, 1, 3.0), (130, 1, 1.0), (3, 5, 0.5)]
        {
            let x: Vec<T> =
                (1..=n * columns).map(|at| T::narrow(2.0 * least * at as f64 - least)).collect();
            let (x, pivot) = (device.upload(&x, [n, columns]).unwrap(), T::narrow(pivot));
            let a = device.upload(&identity::<T>(n), [n, n]).unwrap().mul(pivot).unwrap();
            let b = x.mul(pivot).unwrap();
            let exact = b.div(pivot).unwrap().to_vec().unwrap();
            assert_eq!(a.solve(&b).unwrap().to_vec().unwrap(), exact, "n = {n}");
        }
    }
    check::<f64>(&device(), 5e-324);
    check::<f32>(&device(), 1e-45f32.into());
}

#[test]
fn growth_above_the_pivots_does_not_overflow() {
    let a = [1.0, 1.0, 0.0, 0.0, 1e-4, 1.0, 0.0, 0.0, 1.0].map(|entry: f32| 1e35 * entry);
    let matrix = device().upload(&a, [3, 3]).unwrap();
    let inverse = widen(&matrix.inverse().unwrap().to_vec().unwrap());
    assert_close(
        &[reference::inverse_residual::<f32>(3, &widen(&a), &inverse)],
        &[SCALED_RESIDUAL],
        a,
    );
    let lu = matrix.lu().unwrap();
    assert_eq!(
        (lu.factors().to_vec().unwrap(), lu.report().failures().unwrap()),
        (a.to_vec(), vec![])
    );
}

#[test]
fn the_transposed_system() {
    let (device, rng) = (device(), &mut rng(6));
    for (n, columns) in [(1, 1), (7, 3), (33, 20), (131, 2)] {
        let a = Placed::<f64>::random(&device, rng, &[n, n], Placing::Dense);
        let b = Placed::random(&device, rng, &[2, n, columns], Placing::Scattered);
        let x = a.view().lu().unwrap().solve_transposed(b.view()).unwrap().to_vec().unwrap();
        for (b, x) in b.values.chunks(n * columns).zip(x.chunks(n * columns)) {
            assert_close(
                &[reference::solve_residual::<f64>(n, &transposed(n, &a.values), b, x)],
                &[SCALED_RESIDUAL],
                n,
            );
        }
    }
    let singular = device.zeros::<f64>([2, 2]).unwrap().lu().unwrap();
    assert!(
        singular.solve_transposed(&device.zeros([2]).unwrap()).unwrap().sum().unwrap().is_nan()
    );
}

#[test]
fn batches_broadcast_as_in_numpy() {
    let device = device();
    let a = device.upload::<f64>(&[2.0, 0.0, 0.0, 4.0, 0.0, 1.0, 1.0, 0.0], [2, 1, 2, 2]).unwrap();
    let b = device.upload(&[2.0, 4.0, 6.0, 8.0, 10.0, 12.0], [3, 2, 1]).unwrap();
    let x = a.solve(&b).unwrap();
    assert_eq!(x.shape(), [2, 3, 2, 1]);
    assert_eq!(x.to_vec().unwrap(), [1.0, 1.0, 3.0, 2.0, 5.0, 3.0, 4.0, 2.0, 8.0, 6.0, 12.0, 10.0]);
    let x = a.solve(&device.upload(&[2.0, 4.0], [2]).unwrap()).unwrap();
    assert_eq!((x.shape(), x.to_vec().unwrap()), (&[2, 1, 2][..], vec![1.0, 1.0, 4.0, 2.0]));
}

#[test]
fn empty_batches_and_bad_arguments() {
    let device = device();
    let zeros = |shape: &[usize]| device.zeros::<f64>(shape).unwrap();
    for n in [0, 4, 200] {
        assert_eq!(zeros(&[0, n, n]).inverse().unwrap().shape(), [0, n, n]);
        assert_eq!(zeros(&[0, n, n]).solve(&zeros(&[n])).unwrap().shape(), [0, n]);
        assert_eq!(zeros(&[0, n, n]).lu().unwrap().determinant().unwrap().shape(), [0]);
    }
    assert_refused(zeros(&[2, 3]).inverse(), &["inverse", "[2, 3]", "square"]);
    assert_refused(zeros(&[3]).lu(), &["lu", "square"]);
    assert_refused(zeros(&[3, 3]).solve(&zeros(&[])), &["solve", "rows"]);
    assert_refused(zeros(&[5, 3, 3]).solve(&zeros(&[5, 3])), &["[5, 3]", "batch of vectors"]);
    assert_refused(zeros(&[5, 3, 3]).solve(&zeros(&[2, 3, 1])), &["broadcast"]);
    assert_refused(Inverse::new().run(zeros(&[3, 3]).view(), zeros(&[9]).view_mut()), &["[9]"]);
    let lu = zeros(&[3, 3]).lu().unwrap();
    assert_refused(lu.solve_into(zeros(&[3]).view(), zeros(&[3, 1]).view_mut()), &["[3, 1]"]);
    assert_refused(lu.solve(&Device::simulator().zeros([3]).unwrap()), &["different devices"]);
}

#[test]
#[ignore = "needs a GPU"]
fn large_matrices_and_large_batches() {
    let device = gpu();
    check_orders::<f64>(&device, [255, 256, 257]);
    [512, 513, 1025].into_iter().for_each(|n| check::<f64>(&device, n, 1, &[Kind::Random], 0));
    check::<f64>(&device, 545, 1, &[Kind::Random; 9], 0);
    check::<f32>(&device, 515, 40, &[Kind::Random, Kind::IllConditioned], 0);
    check::<f32>(&device, 3, 1, &[Kind::Permuted; 70_000], 0);
}

#[test]
#[ignore = "needs a GPU"]
fn panels_in_clusters_and_beyond_them() {
    let device = gpu();
    [2049, 4096, 4100, 8200].into_iter().for_each(|n| check_large(&device, n));
}
