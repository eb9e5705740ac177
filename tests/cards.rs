//! The plans for cards other than the H100, on the simulator posing as each.

use ferrokern::dynamic::Dtype;
use ferrokern::internals::{self, Datasheet, DenseProduct};
use ferrokern::reference::Expected;
use ferrokern::{Array, Complex, Device, Element, Gemm, Multiply, Newton, f16};

use crate::support::assert_close;
use crate::workload::{JOBS, Workload};

const fn card(name: &str, architecture: u32, figures: [u32; 4]) -> Datasheet<'_> {
    let [multiprocessors, megahertz, gigabytes_per_second, f64_slowdown] = figures;
    Datasheet { name, architecture, multiprocessors, megahertz, gigabytes_per_second, f64_slowdown }
}

const A100: Datasheet = card("NVIDIA A100-SXM4-80GB", 80, [108, 1410, 2039, 2]);
const RTX_4090: Datasheet = card("NVIDIA GeForce RTX 4090", 89, [128, 2520, 1008, 64]);
pub const H100: Datasheet = card("NVIDIA H100 80GB HBM3", 90, [132, 1980, 3352, 2]);
/// Only its name need tell that it has few f64 units.
const H20: Datasheet = card("NVIDIA H20", 90, [78, 1980, 4022, 2]);
const B200: Datasheet = card("NVIDIA B200", 100, [148, 1965, 8000, 2]);
const RTX_5090: Datasheet = card("NVIDIA GeForce RTX 5090", 120, [170, 2407, 1792, 64]);

/// The kernels that `work` launches on this card.
fn launches(card: &Datasheet, work: impl Fn(&Device)) -> Vec<&'static str> {
    let device = internals::posing_as(card);
    work(&device);
    internals::take_launches(&device).into_keys().collect()
}

/// The plan for a product of two square matrices, which are never written.
fn plan<T: Multiply<T>>(card: &Datasheet, n: usize) -> String {
    fn square<T: Element>(device: &Device, n: usize) -> Array<T> {
        device.upload(&vec![T::default(); n * n], [n, n]).unwrap()
    }
    let device = internals::posing_as(card);
    let (a, c) = (square::<T>(&device, n), square::<T::Output>(&device, n));
    Gemm::new().explain(a.view(), a.view().t(), c.view()).unwrap()
}

#[test]
fn a_long_product_of_few_rows_takes_little_scratch() {
    let product = DenseProduct {
        dtypes: [Dtype::F64; 3],
        sizes: [8, 8, 1_600_000, 1],
        transposed: [true, false],
    };
    for plan in product.plans(&H100, 227 << 10) {
        let splits =
            plan.description.split_once("split ").and_then(|(_, rest)| rest.split(' ').next());
        assert!(
            splits.is_none_or(|splits| splits.parse::<u32>().unwrap() <= 1024),
            "{}",
            plan.description
        );
    }
}

#[test]
fn every_card_computes_the_same() {
    let results = |card| {
        let work = Workload::new(&internals::posing_as(card), 1, 9, 20);
        JOBS.map(|(name, job)| (name, job(&work).unwrap().to_vec().unwrap()))
    };
    let on_h100 = results(&H100);
    for card in [&A100, &RTX_4090, &H20, &B200, &RTX_5090] {
        for ((job, found), (_, wanted)) in results(card).iter().zip(&on_h100) {
            let share = if *job == "split product" { 1e-6 } else { 1e-12 };
            let allowed = share * wanted.iter().fold(0.0, |most, value| value.abs().max(most));
            let wanted: Vec<_> = wanted.iter().map(|&value| Expected { value, allowed }).collect();
            assert_close(found, &wanted, (card.name, job));
        }
    }
}

#[test]
fn f32_goes_through_f64_only_where_that_is_fast() {
    let work = |device: &Device| {
        let a = device.full(1f32, [32, 32]).unwrap();
        _ = Newton::new().steps(1).run(a.view(), a.to_array().unwrap().view_mut()).unwrap();
        assert_eq!(a.norm().unwrap(), 32.0);
    };
    for (card, newton, norm) in [
        (&A100, "newton_32_f32", "reduce_norm_f32"),
        (&H100, "newton_32_f32_F64Sm90", "reduce_norm_f32"),
        (&RTX_4090, "newton_32_f32", "reduce_norm_single_f32"),
        (&H20, "newton_32_f32", "reduce_norm_single_f32"),
        (&RTX_5090, "newton_32_f32", "reduce_norm_single_f32"),
    ] {
        let launched = launches(card, work);
        assert!(launched.contains(&newton) && launched.contains(&norm), "{card:?}: {launched:?}");
    }
}

#[test]
fn a_norm_in_f32_overflows_only_if_its_result_does() {
    let device = internals::posing_as(&RTX_4090);
    let norm = |values: &[f32]| device.upload(values, [values.len()]).unwrap().norm().unwrap();
    for exponent in (-149..=124).step_by(7) {
        let scale = 2f64.powi(exponent) as f32;
        assert_eq!(norm(&[3.0 * scale, 0.0, -4.0 * scale]), 5.0 * scale, "2^{exponent}");
    }
    assert_eq!(norm(&[1e-30, 1.0, 1e30]), 1e30);
    assert_eq!(norm(&[f32::MAX; 2]), f32::INFINITY);
    assert!(norm(&[1e30, f32::NAN]).is_nan() && norm(&[1e-30, f32::NAN]).is_nan());
}

#[test]
fn blackwell_gets_what_sm_90_has_but_not_what_sm_90a_has() {
    assert!(plan::<f16>(&H100, 2048).contains("streamed"));
    for card in [&B200, &RTX_5090] {
        assert!(!plan::<f16>(card, 2048).contains("streamed"), "{card:?}");
        let launched = launches(card, |device| {
            let long = device.full(1f32, [8, 20_000]).unwrap();
            long.matmul(long.view().t()).unwrap();
        });
        assert!(launched.contains(&"gemm_join_early_f32"), "{card:?}: {launched:?}");
    }
    assert!(plan::<f64>(&A100, 2048).contains("portable"));
    assert!(!plan::<f64>(&B200, 2048).contains("portable"));
}

#[test]
fn k_is_split_to_fill_the_card_at_hand() {
    let splits = |card| {
        let device = internals::posing_as(card);
        let (a, c) =
            (device.zeros::<f32>([256, 4096]).unwrap(), device.zeros::<f32>([256, 256]).unwrap());
        Gemm::new().explain(a.view(), a.view().t(), c.view()).unwrap().contains("split")
    };
    assert!(splits(&B200) && !splits(&Datasheet { multiprocessors: 4, ..B200 }));
}

/// A card on which a product of this many rows and columns leaves a corner of its tiles to a second launch.
pub fn cutting_a_corner(extents: [usize; 2], explain: impl Fn(&Device) -> String) -> Device {
    let cuts_a_corner = |device: &Device| {
        let plan = explain(device);
        let Some((head, _)) = plan.split_once("; then") else { return false };
        let words = head.split([' ', 'x', ',']).filter_map(|word| word.parse().ok());
        let [jobs, height, width]: [usize; 3] =
            words.take(3).collect::<Vec<_>>().try_into().unwrap();
        let tile = if head.contains("transposed") { [width, height] } else { [height, width] };
        (0..2).all(|axis| !jobs.is_multiple_of(extents[axis].div_ceil(tile[axis])))
    };
    let mut cards =
        (2..40).map(|multiprocessors| internals::posing_as(&Datasheet { multiprocessors, ..H100 }));
    cards.find(cuts_a_corner).expect("no card cuts a corner")
}

#[test]
fn a_large_complex_product_needs_no_expansion_on_hopper() {
    let plan = |card, n: usize| {
        let device = internals::posing_as(card);
        let a = device.upload(&vec![Complex::<f64>::default(); n * n], [n, n]).unwrap();
        Gemm::new().explain(a.view(), a.view(), a.view()).unwrap()
    };
    for n in [2000, 4096] {
        assert!(plan(&H100, n).starts_with("gemm_streamed_nn_c128"), "{}", plan(&H100, n));
    }
    assert!(plan(&A100, 1024).ends_with("expanded"));
}
