//! The direct inverse, solutions and LU factors.

mod checks;

use ferrokern::reference::{self, Checked, Expected, SCALED_RESIDUAL, widen};
use ferrokern::{Device, ErrorKind, Float, Inverse, Lu, Regularity, Solve, internals};
use proptest::prelude::*;

use self::checks::{check, check_orders};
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

#[test]
fn a_card_with_little_shared_memory() {
    let device = internals::simulator(86, 1).unwrap();
    check::<f64>(&device, 100, 1, &[Kind::Random], 0);
    assert!(internals::take_launches(&device).contains_key("lu_blocked_factor_f64_F64Sm80"));

    let (n, rng) = (370, &mut rng(0));
    let (a, b) = (Kind::Random.make::<f64>(rng, n), random::<f64>(rng, n));
    let x = device.upload(&a, [n, n]).unwrap().solve(&device.upload(&b, [n]).unwrap()).unwrap();
    assert_close(
        &[reference::solve_residual::<f64>(n, &a, &b, &x.to_vec().unwrap())],
        &[SCALED_RESIDUAL],
        n,
    );
    let launches = internals::take_launches(&device);
    assert!(
        launches.contains_key("lu_tall_panel_f64") && launches.contains_key("lu_panel_512_f64")
    );
}

/// A blocked elimination takes the same products in the same order.
#[test]
fn blocking_changes_no_bit_of_the_factors_or_the_inverse() {
    fn check<T: Float + Checked>(suffix: &str) {
        let (device, n) = (device(), 75);
        let a: Vec<T> = Kind::ALL.iter().flat_map(|kind| kind.make(&mut rng(7), n)).collect();
        let results = |job: &str| {
            let is_wanted = |name: &&str| name.starts_with(job) && name.contains(suffix);
            let variant = internals::variants(&device).into_iter().rfind(is_wanted);
            let forced = internals::with_overrides(
                &device,
                internals::Overrides { variant, ..Default::default() },
            );
            let a = forced.upload(&a, [Kind::ALL.len(), n, n]).unwrap();
            let (lu, mut inverse) = (a.lu().unwrap(), a.to_array().unwrap());
            _ = Inverse::new().run(a.view(), inverse.view_mut()).unwrap();
            assert!(internals::take_launches(&device).contains_key(variant.unwrap()));
            // Adding zero hides the sign of one.
            let bits = |values: Vec<T>| {
                Vec::from_iter(widen(&values).into_iter().map(|value| (value + 0.0).to_bits()))
            };
            (
                bits(lu.factors().to_vec().unwrap()),
                lu.pivots().to_vec().unwrap(),
                bits(inverse.to_vec().unwrap()),
            )
        };
        let (on_chip, factored) = (results("lu_factor_80"), results("lu_blocked_factor"));
        assert!((factored.0, factored.1) == (on_chip.0, on_chip.1));
        assert!(results("lu_blocked_invert").2 == results("lu_tiled_invert_128").2);
    }
    check::<f64>("f64");
    check::<f32>("f32");
}

/// The factors and pivots that a forced `variant` gives for a batch of order `n`, as bits.
fn forced_factors<T: Float + Checked>(
    device: &Device,
    variant: &str,
    n: usize,
    a: &[T],
) -> (Vec<u64>, Vec<i32>) {
    let variant = internals::variants(device).into_iter().find(|name| name.starts_with(variant));
    // A few clusters in a launch, so that the grids are split.
    let overrides =
        internals::Overrides { variant, blocks_per_launch: Some(19), ..Default::default() };
    let forced = internals::with_overrides(device, overrides);
    let a = forced.upload(a, [a.len() / n / n, n, n]).unwrap();
    let lu = Lu::without_condition(a.view()).unwrap();
    assert!(internals::take_launches(device).contains_key(variant.unwrap()));
    // Adding zero hides the sign of one.
    let factors = widen(&lu.factors().to_vec().unwrap());
    (factors.iter().map(|value| (value + 0.0).to_bits()).collect(), lu.pivots().to_vec().unwrap())
}

/// At this order some blocks of every cluster have rows, and a strip's block takes several turns.
#[test]
fn look_ahead_changes_no_bit_of_the_factors() {
    fn check<T: Float + Checked>(suffix: &str) {
        let (n, rng) = (299, &mut rng(8));
        let a = [Kind::Random.make::<T>(rng, n), vec![T::narrow(0.3); n * n]].concat();
        let blocked = forced_factors(&device(), &format!("lu_blocked_factor_{suffix}"), n, &a);
        for rows in [512, 1024, 2048, 4096] {
            let name = format!("lu_look_ahead_{rows}_{suffix}");
            if internals::variants(&device()).contains(&name.as_str()) {
                assert!(forced_factors(&device(), &name, n, &a) == blocked, "{name}");
            }
        }
    }
    check::<f64>("f64");
    check::<f32>("f32");
}

/// A card without clusters has room for the last panels alone. After the narrow tall panels, those start at column 776.
#[test]
fn look_ahead_takes_over_from_the_halves() {
    let device = internals::simulator(86, 1).unwrap();
    let (n, name) = (1030, "lu_look_ahead_512_f64");
    let a = Kind::Random.make::<f64>(&mut rng(9), n);
    let (factors, pivots) = forced_factors(&device, name, n, &a);
    let factors = Vec::from_iter(factors.into_iter().map(f64::from_bits));
    let residual = reference::factor_residual::<f64>(n, &a, &factors, &pivots);
    assert_close(&[residual], &[SCALED_RESIDUAL], n);
}

/// Its kernels prefetch, and the simulator holds that to the bounds of the batch.
#[test]
fn a_batch_that_outgrows_l2() {
    for_each_variant(&["lu_blocked"], |device, name| {
        let variant = internals::variants(device).into_iter().find(|&known| known == name);
        let overrides = internals::Overrides { variant, l2_bytes: Some(0), ..Default::default() };
        let check = if name.contains("f32") { check::<f32> } else { check::<f64> };
        for n in [1, 33, 50, 99] {
            check(&internals::with_overrides(device, overrides), n, 1, &[Kind::Random; 2], 3);
        }
    });
}

#[test]
fn many_members_of_an_odd_order_get_a_thread_each() {
    let device = device();
    let many = 64 * device.info().multiprocessors as usize;
    for (members, kernel) in [(many / 8, "lu_bare_8_f32"), (many, "lu_bare_thread_7_f32")] {
        let a = device.upload(&identity::<f32>(7), [7, 7]).unwrap();
        let lu = Lu::without_condition(a.view().broadcast([members, 7, 7]).unwrap()).unwrap();
        assert!(lu.report().failures().unwrap().is_empty());
        assert!(internals::take_launches(&device).contains_key(kernel));
    }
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
fn a_norm_that_underflows_spoils_no_condition() {
    let device = device();
    for n in [2, 12, 40] {
        let a = device.upload(&identity::<f64>(n), [n, n]).unwrap().mul(5e-324).unwrap();
        for lu in [Lu::new(a.view()), Lu::without_condition(a.view())] {
            assert!(lu.unwrap().report().failures().unwrap().is_empty(), "n = {n}");
        }
    }
}

/// LAPACK's test of `gecon` allows a factor of 30 between the estimate and the condition of the inverse.
#[test]
fn the_estimate_holds_where_scales_differ_and_one_row_leads() {
    let (device, n, rng) = (device(), 131, &mut rng(5));
    let mut members = Vec::new();
    for row in [0, 17, 64, 130] {
        let mut one_row = identity::<f64>(n);
        one_row[row * n..][..n].copy_from_slice(&random(rng, n));
        let scales: Vec<f64> =
            random(rng, 2 * n).into_iter().map(|power: f64| 1e2f64.powf(power)).collect();
        let scaled = random::<f64>(rng, n * n).into_iter().enumerate();
        members.extend(one_row);
        members.extend(scaled.map(|(at, entry)| entry * scales[at / n] * scales[n + at % n]));
    }
    let a = device.upload(&members, [8, n, n]).unwrap();
    let measured = Inverse::new().run(a.view(), device.zeros([8, n, n]).unwrap().view_mut());
    let estimated = a.lu().unwrap().report().members().unwrap();
    for (estimate, exact) in estimated.iter().zip(measured.unwrap().members().unwrap()) {
        assert!((0.99..5.0).contains(&(estimate.reciprocal / exact.reciprocal)), "{estimate:?}");
    }
}

#[test]
fn a_condition_that_overflows_is_not_regular() {
    let device = device();
    for (n, scale) in [(128, 1.0), (129, 1.0), (140, 1.0), (140, 1e-30), (200, 1e30)] {
        let entry =
            |at: usize| scale * [0.0, 1.0, -1.0f32][((at % n).cmp(&(at / n)) as i32 + 1) as usize];
        let a = device.upload(&(0..n * n).map(entry).collect::<Vec<_>>(), [n, n]).unwrap();
        let member = a.lu().unwrap().report().members().unwrap()[0];
        assert!(
            member.regularity == Regularity::NearlySingular && member.reciprocal < 1e-36,
            "n = {n}: {member:?}"
        );
    }
}

#[test]
fn growth_that_spoils_a_result_is_reported() {
    fn check<T: Float + Checked>(device: &Device, n: usize, order: usize, expected: Regularity) {
        // Wilkinson's matrix of that order, then the identity.
        let entry = |at: usize| match (at / n, at % n) {
            (row, column) if row == column || (row < order && column == order - 1) => 1.0,
            (row, column) if column < row && row < order => -1.0,
            _ => 0.0,
        };
        let a: Vec<T> = (0..n * n).map(entry).map(T::narrow).collect();
        let (a, b) =
            (device.upload(&a, [n, n]).unwrap(), device.full(T::narrow(0.1), [n]).unwrap());
        let (mut inverse, mut x) = (device.zeros([n, n]).unwrap(), device.zeros([n]).unwrap());
        let inverted = Inverse::new().run(a.view(), inverse.view_mut()).unwrap();
        let solved = Solve::new().run(a.view(), b.view(), x.view_mut()).unwrap();
        let (lu, bare) = (a.lu().unwrap(), Lu::without_condition(a.view()).unwrap());
        for report in [&inverted, &solved, lu.report(), bare.report()] {
            let member = report.members().unwrap()[0];
            assert!(member.regularity == expected && member.reciprocal > 0.0, "{n}: {member:?}");
        }
        for result in [inverse, x, lu.solve(&b).unwrap(), lu.determinant().unwrap()] {
            assert!(result.sum().unwrap().widen().is_finite());
        }
    }
    let device = device();
    for (n, order) in
        [(24, 24), (32, 30), (48, 40), (56, 56), (64, 64), (96, 60), (128, 64), (140, 64)]
    {
        check::<f64>(&device, n, order, Regularity::Unstable);
        check::<f32>(&device, n, order, Regularity::Unstable);
    }
    check::<f32>(&device, 16, 16, Regularity::Unstable);
    check::<f64>(&device, 16, 16, Regularity::Regular);
    check::<f32>(&device, 140, 8, Regularity::Regular);
}

#[test]
fn a_bad_member_is_named_and_spoils_no_other() {
    use Regularity::*;
    let device = device();
    for n in [3, 20, 70, 130] {
        let with_last = |value| [&identity::<f64>(n)[..n * n - 1], &[value]].concat();
        let mut dependent = Kind::Random.make::<f64>(&mut rng(3), n);
        for column in 0..n {
            dependent[column] = 0.3 * dependent[n + column] - 1.7 * dependent[2 * n + column];
        }
        let (members, expected): (Vec<_>, Vec<_>) = [
            (with_last(0.0), Singular),
            (identity(n), Regular),
            (vec![0.8909; n * n], Singular),
            (vec![f64::NAN; n * n], NotFinite),
            (with_last(f64::INFINITY), NotFinite),
            (with_last(1e-20), NearlySingular),
            (dependent, NearlySingular),
            (vec![0.0; n * n], Singular),
        ]
        .into_iter()
        .unzip();
        let a = device.upload(&members.concat(), [8, n, n]).unwrap();
        let (b, lu) = (device.full(1.0, [n]).unwrap(), a.lu().unwrap());
        let (mut inverses, mut x) =
            (device.zeros([8, n, n]).unwrap(), device.zeros([8, n]).unwrap());
        let inverted = Inverse::new().run(a.view(), inverses.view_mut()).unwrap();
        let solved = Solve::new().run(a.view(), b.view(), x.view_mut()).unwrap();
        // The pivots alone only bound the condition, which may leave the dependent rows in doubt.
        let bare = Lu::without_condition(a.view()).unwrap().report().members().unwrap();
        assert!(bare[6].reciprocal < 1e-12, "n = {n}: {:?}", bare[6]);
        assert!(
            [0, 1, 2, 3, 4, 5, 7].iter().all(|&index| bare[index].regularity == expected[index])
        );
        for report in [&inverted, &solved, lu.report()] {
            let found: Vec<_> =
                report.members().unwrap().iter().map(|one| one.regularity).collect();
            assert_eq!(found, expected, "n = {n}");
            assert_eq!(report.failures().unwrap(), [0, 2, 3, 4, 5, 6, 7]);
        }

        let results = [inverses, lu.inverse().unwrap(), x, lu.solve(&b).unwrap()];
        for (result, of_identity) in
            results.iter().zip([identity(n), vec![1.0; n]].iter().flat_map(|one| [one; 2]))
        {
            let member = |index| result.view().select(0, index).unwrap().to_vec().unwrap();
            assert_eq!(&member(1), of_identity);
            assert_eq!(member(5).last(), Some(&1e20));
            assert!([0, 2, 3, 4, 7].into_iter().flat_map(member).all(f64::is_nan), "n = {n}");
        }
        let constant = lu.factors().select(0, 2).unwrap().to_vec().unwrap();
        assert!(constant.iter().all(|value| value.is_finite()));
        let determinants = lu.determinant().unwrap().to_vec().unwrap();
        assert!(determinants[..3] == [0.0, 1.0, 0.0] && determinants[3].is_nan());
        let split = lu.log_determinant().unwrap();
        let first = |array: &ferrokern::Array<f64>| array.to_vec().unwrap()[0];
        assert_eq!((first(&split.sign), first(&split.logarithm)), (0.0, f64::NEG_INFINITY));
    }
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
fn an_inverse_that_overflows_is_reported() {
    let device = device();
    for n in [2, 130] {
        let tiny = device.upload(&identity::<f32>(n), [n, n]).unwrap().mul(1e-40).unwrap();
        let error = tiny.inverse().unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Singular);
        assert!(error.to_string().contains("member 0 is not finite"), "{error}");
        let ones = tiny.solve(tiny.view().select(1, 0).unwrap()).unwrap();
        assert_eq!(ones.to_vec().unwrap(), identity::<f32>(n)[..n]);
    }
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
fn each_kind_of_failure_is_found_in_a_batch_that_is_screened_on_the_device() {
    let (device, len) = (device(), 3000);
    let good = [2.0, 1.0, 1.0, 2.0];
    for odd in [good, [0.0; 4], [f64::NAN; 4], [1.0, 1.0, 1.0, 1.0 + f64::EPSILON]] {
        let members = [good.repeat(len - 2), odd.to_vec(), good.to_vec()].concat();
        let (a, mut x) =
            (device.upload(&members, [len, 2, 2]).unwrap(), device.zeros([len, 2, 2]).unwrap());
        let expected = if odd == good { vec![] } else { vec![len - 2] };
        assert_eq!(
            Inverse::new().run(a.view(), x.view_mut()).unwrap().failures().unwrap(),
            expected
        );
        assert_eq!(a.cholesky().unwrap().report().failures().unwrap(), expected);
        let newton = ferrokern::Newton::new().max_steps(12).run(a.view(), x.view_mut()).unwrap();
        assert_eq!(newton.failures().unwrap(), expected);
    }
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
    check::<f32>(&device, 515, 40, &[Kind::Random, Kind::IllConditioned], 0);
    check::<f32>(&device, 3, 1, &[Kind::Permuted; 70_000], 0);

    [2049, 4096, 4100, 8200].into_iter().for_each(|n| check_large(&device, n));
}

/// The smallest variant leaves taller panels to the others.
#[test]
#[ignore = "needs a GPU"]
fn large_matrices_with_look_ahead() {
    let variant = Some("lu_look_ahead_512_f64");
    let device =
        internals::with_overrides(&gpu(), internals::Overrides { variant, ..Default::default() });
    check::<f64>(&device, 545, 1, &[Kind::Random; 9], 0);
    [2049, 4096, 4100].into_iter().for_each(|n| check_large(&device, n));
}

fn check_large(device: &Device, n: usize) {
    let rng = &mut rng(0);
    let (a, b) = (Kind::Random.make::<f64>(rng, n), random::<f64>(rng, n));
    let (matrix, side) = (device.upload(&a, [n, n]).unwrap(), device.upload(&b, [n]).unwrap());
    let x = matrix.solve(&side).unwrap();
    let residual = reference::solve_residual::<f64>(n, &a, &b, &x.to_vec().unwrap());
    assert_close(&[residual], &[SCALED_RESIDUAL], n);
    let difference = matrix.inverse().unwrap().matmul(&side).unwrap().sub(&x).unwrap();
    assert!(difference.max().unwrap().max(-difference.min().unwrap()) < 1e-8 * x.max().unwrap());
}
