//! Which kernel takes an elimination, and that the kernels agree.

use ferrokern::internals::{self, Overrides};
use ferrokern::reference::{self, Checked, SCALED_RESIDUAL, widen};
use ferrokern::{Device, Float, Inverse, Lu, View};

use super::checks::check;
use crate::matrices::{Kind, identity};
use crate::support::*;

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

/// The newest variant of a `job` whose name has this `suffix`.
fn variant_of(device: &Device, job: &str, suffix: &str) -> &'static str {
    let is_wanted = |name: &&str| name.starts_with(job) && name.contains(suffix);
    internals::variants(device).into_iter().rfind(is_wanted).unwrap()
}

fn forcing(device: &Device, variant: &'static str, others: Overrides) -> Device {
    internals::with_overrides(device, Overrides { variant: Some(variant), ..others })
}

/// Adding zero hides the sign of one.
fn bits<T: Float + Checked>(matrices: View<T>) -> Vec<u64> {
    widen(&matrices.to_vec().unwrap()).into_iter().map(|value| (value + 0.0).to_bits()).collect()
}

/// A blocked elimination takes the same products in the same order.
#[test]
fn blocking_changes_no_bit_of_the_factors_or_the_inverse() {
    fn check<T: Float + Checked>(suffix: &str) {
        let (device, n) = (device(), 75);
        let a: Vec<T> = Kind::ALL.iter().flat_map(|kind| kind.make(&mut rng(7), n)).collect();
        let results = |job: &str| {
            let variant = variant_of(&device, job, suffix);
            let forced = forcing(&device, variant, Overrides::default());
            let a = forced.upload(&a, [Kind::ALL.len(), n, n]).unwrap();
            let (lu, mut inverse) = (a.lu().unwrap(), a.to_array().unwrap());
            _ = Inverse::new().run(a.view(), inverse.view_mut()).unwrap();
            assert!(internals::take_launches(&device).contains_key(variant));
            (bits(lu.factors()), lu.pivots().to_vec().unwrap(), bits(inverse.view()))
        };
        let (on_chip, factored) = (results("lu_factor_80"), results("lu_blocked_factor"));
        assert!((factored.0, factored.1) == (on_chip.0, on_chip.1));
        assert!(results("lu_blocked_invert").2 == results("lu_tiled_invert_128").2);
    }
    check::<f64>("f64");
    check::<f32>("f32");
}

/// The factors of a batch of order `n` by a forced `variant`, with a few clusters in a launch so that the grids are split.
fn factor_in_split_grids<T: Float>(
    device: &Device,
    variant: &'static str,
    n: usize,
    a: &[T],
) -> Lu<T> {
    let forced =
        forcing(device, variant, Overrides { blocks_per_launch: Some(19), ..Overrides::default() });
    Lu::without_condition(forced.upload(a, [a.len() / n / n, n, n]).unwrap().view()).unwrap()
}

/// At this order several blocks of a cluster have rows, and a strip's block takes several turns.
#[test]
fn look_ahead_changes_no_bit_of_the_factors() {
    fn check<T: Float + Checked>(device: &Device, name: &'static str) {
        let (n, rng) = (299, &mut rng(8));
        let a = [Kind::Random.make::<T>(rng, n), vec![T::narrow(0.3); n * n]].concat();
        let results = |variant| {
            let lu = factor_in_split_grids(device, variant, n, &a);
            (bits(lu.factors()), lu.pivots().to_vec().unwrap())
        };
        let blocked = variant_of(device, "lu_blocked_factor", name.rsplit('_').next().unwrap());
        let expected = results(blocked);
        assert!(internals::take_launches(device).contains_key(blocked));
        assert!(results(name) == expected, "{name}");
    }
    for_each_variant(&["lu_look_ahead"], |device, name| {
        let check = if name.contains("f32") { check::<f32> } else { check::<f64> };
        check(device, name);
    });
}

/// A card without clusters has room for the last panels alone. After the narrow tall panels, those start at column 776.
#[test]
fn look_ahead_takes_over_from_the_halves() {
    let device = internals::simulator(86, 1).unwrap();
    let (n, name) = (1030, "lu_look_ahead_512_f64");
    let a = Kind::Random.make::<f64>(&mut rng(9), n);
    let lu = factor_in_split_grids(&device, name, n, &a);
    assert!(internals::take_launches(&device).contains_key(name));
    let (factors, pivots) = (lu.factors().to_vec().unwrap(), lu.pivots().to_vec().unwrap());
    let residual = reference::factor_residual::<f64>(n, &a, &factors, &pivots);
    assert_close(&[residual], &[SCALED_RESIDUAL], n);
}

#[test]
fn only_a_few_large_members_go_by_look_ahead() {
    let device = device();
    let few = device.info().multiprocessors as usize / 4;
    for (members, n, looks_ahead) in [(few, 260, true), (few + 1, 260, false), (few, 256, false)] {
        let a = device.upload(&identity::<f32>(n), [n, n]).unwrap();
        let lu = Lu::without_condition(a.view().broadcast([members, n, n]).unwrap()).unwrap();
        assert!(lu.report().failures().unwrap().is_empty());
        let launches = internals::take_launches(&device);
        assert_eq!(launches.contains_key("lu_look_ahead_512_f32"), looks_ahead, "{launches:?}");
    }
}

/// Its kernels prefetch, and the simulator holds that to the bounds of the batch.
#[test]
fn a_batch_that_outgrows_l2() {
    for_each_variant(&["lu_blocked"], |device, name| {
        let device = forcing(device, name, Overrides { l2_bytes: Some(0), ..Overrides::default() });
        let check = if name.contains("f32") { check::<f32> } else { check::<f64> };
        for n in [1, 33, 50, 99] {
            check(&device, n, 1, &[Kind::Random; 2], 3);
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
