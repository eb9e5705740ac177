//! Products of f32 from those of 16-bit limbs. Only a GPU's tensor cores truncate, so it is there that the errors count.

use ferrokern::internals::{self, Overrides};
use ferrokern::reference::{self, Checked};
use ferrokern::{Array, Device, Gemm, Precision};
use rand::RngExt;
use rand::rngs::SmallRng;

use crate::support::*;

fn split() -> Gemm<f32> {
    Gemm::new().precision(Precision::Split)
}

/// The device, with splitting wherever it is legal.
fn forced(overrides: Overrides) -> Device {
    let device = device();
    let variant = internals::variants(&device).into_iter().find(|&name| name == "gemm_split_Split");
    internals::with_overrides(&device, Overrides { variant, ..overrides })
}

fn check(device: &Device, [batch, m, n, k]: [usize; 4], seed: u64) {
    let (rng, beta) = (&mut rng(seed), [0.0, -3.0][seed as usize % 2]);
    let mut any = |shape: &[usize]| {
        let placing = Placing::any(rng);
        Placed::<f32>::random(device, rng, shape, placing)
    };
    let (a, mut b, mut c) = (any(&[batch, m, k]), any(&[k, n]), any(&[batch, m, n]));
    if seed / 2 % 2 == 1 {
        // This range takes three limbs.
        b.view_mut().select(0, k - 1).unwrap().fill(1e-13).unwrap();
    }
    let (left, right, old) = (a.wide(), b.view().t().to_vec().unwrap(), c.wide());
    if beta == 0.0 {
        c.view_mut().fill(f32::NAN).unwrap();
    }
    split().alpha(2.0).beta(beta).run(a.view(), b.view(), c.view_mut()).unwrap();
    let expected =
        reference::gemm([batch * m, n, k], 2.0, &left, &reference::widen(&right), beta, &old);
    assert_close(&c.read(), &expected, ([batch, m, n, k], seed));
}

pub fn check_variant(device: &Device) {
    for (seed, sizes) in [[1, 261, 136, 131], [2, 9, 67, 128], [1, 17, 9, 2000], [3, 5, 3, 190]]
        .into_iter()
        .enumerate()
    {
        check(device, sizes, seed as u64);
        check(device, sizes, seed as u64 + 2);
    }
}

pub fn check_at_random(device: &Device, rng: &mut SmallRng) {
    let [m, n, k] = [500, 500, 1500].map(|most| extent(rng, most));
    let variant = internals::variants(device).into_iter().find(|&name| name == "gemm_split_Split");
    let forced = internals::with_overrides(device, Overrides { variant, ..Overrides::default() });
    check(&forced, [extent(rng, 3), m, n, k + 127], rng.random());
}

#[test]
fn any_layout_and_a_product_in_parts() {
    let whole = forced(Overrides::default());
    (0..12).for_each(|seed| {
        check(&whole, [1 + seed % 2, 7 + seed, 70 - seed, 130 + 9 * seed], seed as u64)
    });

    let parted = forced(Overrides { scratch_bytes: Some(100_000), ..Overrides::default() });
    for sizes in [[1, 700, 8, 128], [5, 130, 8, 128]] {
        internals::take_launches(&parted);
        check(&parted, sizes, 1);
        assert!(internals::take_launches(&parted)["gemm_split_Split"] > 1);
    }
}

/// The worst error of the plain product and of the split one, in units of u·|A|·|B|.
fn errors(
    device: &Device,
    [n, k]: [usize; 2],
    draw: impl Fn(&mut SmallRng, usize) -> f64,
) -> [f64; 2] {
    let rng = &mut rng(0);
    let [a, b] = [0, n * k].map(|first| {
        let values: Vec<_> = (first..first + n * k).map(|at| draw(rng, at) as f32).collect();
        device.upload(&values, [n, k]).unwrap()
    });
    let [wide_a, wide_b] = [&a, &b].map(|operand| operand.cast::<f64>().unwrap());
    let exact = wide_a.matmul(wide_b.t()).unwrap();
    let unit = wide_a
        .abs()
        .unwrap()
        .matmul(wide_b.abs().unwrap().t())
        .unwrap()
        .mul(f32::ROUNDOFF)
        .unwrap();
    [Gemm::new(), split()].map(|gemm| {
        let mut c = device.full(f32::NAN, [n, n]).unwrap();
        gemm.run(a.view(), b.t(), c.view_mut()).unwrap();
        c.cast::<f64>()
            .unwrap()
            .sub(&exact)
            .and_then(|error| error.abs()?.div(&unit)?.max())
            .unwrap()
    })
}

#[test]
fn the_errors_are_those_of_f32_on_every_kind_of_data() {
    let device = forced(Overrides::default());
    let sizes @ [n, k] = if device.info().is_simulator { [16, 1024] } else { [1024, 4096] };
    let normal = |rng: &mut SmallRng| rng.sample::<f64, _>(rand_distr::StandardNormal);
    // The terms of each sum cancel in pairs, but for their last bits.
    let paired = |rng: &mut SmallRng, at: usize| {
        let sign = if at < n * k && at % 2 == 1 { -1.0 } else { 1.0 };
        sign * (1.0 + (at / 2 % 97) as f64) * (1.0 + 1e-5 * normal(rng))
    };
    let kinds = [
        ("normal", errors(&device, sizes, |rng, _| normal(rng))),
        ("positive", errors(&device, sizes, |rng, _| rng.random())),
        ("wide", errors(&device, sizes, |rng, _| normal(rng) * (4.0 * normal(rng)).exp())),
        ("cancelling", errors(&device, sizes, paired)),
    ];
    for (name, [plain, split]) in kinds {
        println!("{name}: plain {plain:.1}, split {split:.1}");
        // The bound is k, and plain sums in f32 come to about half its root.
        assert!(split != plain && split < 0.5 * (k as f64).sqrt(), "{name}: {split}");
    }
    let [_, longest] = errors(&device, [8, 16 * k], |rng, _| rng.random());
    assert!(longest < 2.0 * (k as f64).sqrt(), "{longest}");
}

/// Only three limbs hold all 24 bits of an element.
#[test]
fn the_range_decides_between_two_limbs_and_three() {
    let (device, k, odd) = (forced(Overrides::default()), 128, f32::from_bits(0x3f80_0801));
    let splits = internals::variants(&device).contains(&"gemm_streamed_split_f16_NT");
    for (scale, least, is_exact) in
        [(1.0, 0.0, false), (1e12, 1e-8, false), (1e-6, 1e-8, false), (1.0, 1e-9, true)]
    {
        let scale = f32::powi(2.0, f32::log2(scale) as i32);
        let mut a = vec![0.0; 2 * k];
        (a[0], a[k]) = (odd * scale, odd * least * scale);
        let (b, mut c) =
            (device.full(1.0, [k, 8]).unwrap(), device.full(f32::NAN, [2, 8]).unwrap());
        split().run(device.upload(&a, [2, k]).unwrap().view(), b.view(), c.view_mut()).unwrap();
        let c = c.to_vec().unwrap();
        assert_eq!(c[0] == a[0], is_exact || !splits, "{scale} and {least}");
        let is_close =
            |found: f32, wanted: f32| (found - wanted).abs() <= 4.0 * f32::EPSILON * wanted;
        assert!(is_close(c[0], a[0]) && is_close(c[8], a[k]), "{scale} and {least}: {c:?}");
    }
}

/// Both limbs of such an element are of a size, and their products have one sign.
#[test]
fn tiny_elements_that_meet_in_a_long_sum_keep_the_bound() {
    let (device, k) = (forced(Overrides::default()), 1 << 14);
    // Once scaled, they lie halfway between two subnormal f16: below the least for two limbs, and just above it.
    for subnormals in [8.5, 46.5] {
        let tiny = subnormals * f32::powi(2.0, -24 - 14);
        let mut x = vec![tiny; 2 * k];
        x[0] = 1.0;
        let (x, mut c) =
            (device.upload(&x, [2, k]).unwrap(), device.full(f32::NAN, [2, 2]).unwrap());
        split().run(x.view(), x.t(), c.view_mut()).unwrap();
        let error = f64::from(c.to_vec().unwrap()[3]) / (k as f64 * f64::from(tiny).powi(2)) - 1.0;
        assert!(error.abs() < k as f64 * f32::ROUNDOFF / 4.0, "{subnormals}: {error}");
    }
}

#[test]
fn what_cannot_be_split_gives_the_plain_product() {
    // Both products must take one kernel to give the same bits.
    let variant = internals::variants(&device())
        .into_iter()
        .find(|&name| name == "gemm_f32_streamed_widened_NT");
    let device =
        internals::with_overrides(&device(), Overrides { variant, ..Overrides::default() });
    let [n, k] = [128, 256];
    let product = |gemm: Gemm<f32>, a: &Array<f32>| {
        let mut c = device.full(0.25f32, [n, n]).unwrap();
        gemm.beta(1.0).run(a.view(), a.t(), c.view_mut()).unwrap();
        c.to_vec().unwrap()
    };
    for odd in [f32::INFINITY, f32::NAN, f32::MAX, 1e15, 1e-16, f32::from_bits(1)] {
        let mut values: Vec<f32> = random(&mut rng(0), n * k);
        values[n * k - 1] = odd;
        let a = device.upload(&values, [n, k]).unwrap();
        let plain = Vec::from_iter(
            product(Gemm::new(), &a)
                .into_iter()
                .map(|value| reference::Expected::exactly(value.into())),
        );
        assert_close(&product(split(), &a), &plain, odd);
    }
    let splits = internals::take_launches(&device).contains_key("gemm_split_Split");
    assert_eq!(splits, variant.is_some());
}

#[test]
fn only_a_product_that_gains_is_split() {
    let device = internals::posing_as(&crate::cards::H100);
    let explain = |[m, n, k]: [usize; 3]| {
        let mut text = String::new();
        let describe = |dry: &Device| {
            let [a, b, c] = [[m, k], [k, n], [m, n]].map(|shape| dry.zeros::<f32>(shape).unwrap());
            split().explain(a.view(), b.view(), c.view()).map(|own| text = own)
        };
        device.preload(describe).map(|()| text).unwrap()
    };
    for (sizes, is_split) in [
        ([4096; 3], true),
        ([30_000; 3], true),
        ([200; 3], false),
        ([8192, 8192, 64], false),
        ([4, 8192, 8192], false),
    ] {
        assert_eq!(explain(sizes).contains("limbs"), is_split, "{sizes:?}: {}", explain(sizes));
    }
}
