//! Matrix products.

use ferrokern::reference::{self, Checked};
use ferrokern::{Device, Gemm, Multiply, Number, internals};
use proptest::prelude::*;

use crate::support::Placing::{Dense, Misaligned, Padded, Scattered, Transposed};
use crate::support::*;

#[derive(Clone, Copy, Debug)]
struct Case {
    batch: usize,
    sizes: [usize; 3],
    /// Of A, of Bᵀ and of C.
    placings: [Placing; 3],
    scales: [f64; 2],
}

fn check<A, B, S>(device: &Device, case: Case)
where
    A: Checked + Multiply<B, Sum = S>,
    B: Checked,
    S: Checked + Number,
{
    let (Case { batch, sizes: [m, n, k], placings, .. }, rng) = (case, &mut rng(1));
    let [alpha, beta] = case.scales.map(S::narrow);
    let a = Placed::<A>::random(device, rng, &[batch, m, k], placings[0]);
    let b = Placed::<B>::random(device, rng, &[batch, n, k], placings[1]);
    let mut c = Placed::output(device, rng, &[batch, m, n], placings[2], beta);
    Gemm::new().alpha(alpha).beta(beta).run(a.view(), b.view().t(), c.view_mut()).unwrap();

    let (a, b, old) = (a.wide(), b.wide(), c.wide());
    let member = |i: usize| {
        reference::gemm(
            case.sizes,
            alpha,
            &a[i * m * k..],
            &b[i * n * k..],
            beta,
            &old[i * m * n..],
        )
    };
    assert_close(&c.read(), &(0..batch).flat_map(member).collect::<Vec<_>>(), case);
}

/// Runs a case in the types that a variant's name gives.
fn check_named(device: &Device, name: &str, case: Case) {
    match name.split('_').skip(1).filter(|part| *part != "join").collect::<Vec<_>>()[..] {
        ["f64", ..] => check::<f64, f64, f64>(device, case),
        ["f32", ..] => check::<f32, f32, f32>(device, case),
        ["i32", ..] => check::<i32, i32, i32>(device, case),
        ["i8", "i8"] => check::<i8, i8, i32>(device, case),
        ["i8", "u8"] => check::<i8, u8, i32>(device, case),
        ["u8", "i8"] => check::<u8, i8, i32>(device, case),
        ["u8", "u8"] => check::<u8, u8, i32>(device, case),
        _ => panic!("{name} has no test"),
    }
}

#[test]
fn every_variant_on_ragged_shapes() {
    for_each_variant(&["gemm_f", "gemm_i", "gemm_u"], |device, name| {
        let [a, b] = match name.rsplit('_').next() {
            Some("NN") => [Padded, Transposed],
            Some("TN") => [Transposed, Transposed],
            Some("TT") => [Transposed, Padded],
            Some("Strided") => [Misaligned, Transposed],
            _ => [Padded, Padded],
        };
        for case in [
            Case { batch: 1, sizes: [261, 140, 83], placings: [a, b, Padded], scales: [2.0, -3.0] },
            Case { batch: 2, sizes: [5, 67, 3], placings: [a, b, Misaligned], scales: [1.0, 0.0] },
            Case { batch: 1, sizes: [17, 9, 700], placings: [a, b, Scattered], scales: [1.0, 1.0] },
        ] {
            check_named(device, name, case);
        }
    });
}

#[test]
fn long_thin_products_are_split() {
    for_each_variant(&["gemm_join"], |device, name| {
        for (batch, c, beta) in [(1, Dense, 0.0), (2, Transposed, 3.0)] {
            check_named(
                device,
                name,
                Case {
                    batch,
                    sizes: [11, 7, 5001],
                    placings: [Padded, Padded, c],
                    scales: [2.0, beta],
                },
            );
        }
    });
}

#[test]
fn older_and_smaller_cards() {
    for architecture in [80, 86, 120] {
        let device = internals::simulator(architecture, 1).unwrap();
        check::<f64, f64, f64>(
            &device,
            Case { batch: 1, sizes: [150, 260, 40], placings: [Dense; 3], scales: [1.0, 0.0] },
        );
    }
}

proptest! {
    #![proptest_config(seeded(96))]

    #[test]
    fn any_shape_strides_and_scales(
        name in prop::sample::select(&["gemm_f64", "gemm_f32", "gemm_i32", "gemm_i8_u8"][..]),
        batch in 0..3usize,
        sizes in prop::array::uniform3(prop::sample::select(&[0, 1, 2, 3, 5, 9, 10, 33, 64, 65][..])),
        placings in prop::array::uniform3(prop::sample::select(&Placing::ALL[..])),
        scales in prop::array::uniform2(prop::sample::select(&[0.0, 1.0, 2.7][..])),
    ) {
        check_named(&device(), name, Case { batch, sizes, placings, scales });
    }
}

#[test]
fn vectors_and_batches_follow_matmul() {
    let device = device();
    let matrices = device.upload(&[1, 2, 3, 4, 5, 6, 7, 8], [2, 2, 2]).unwrap();
    let vector = device.upload(&[1, 10], [2]).unwrap();
    let result = |product: ferrokern::Result<ferrokern::Array<i32>>| {
        let product = product.unwrap();
        (product.shape().to_vec(), product.to_vec().unwrap())
    };
    assert_eq!(result(matrices.matmul(&vector)), (vec![2, 2], vec![21, 43, 65, 87]));
    assert_eq!(result(vector.matmul(&matrices)), (vec![2, 2], vec![31, 42, 75, 86]));
    assert_eq!(result(vector.matmul(&vector)), (vec![], vec![101]));
    let pairs = matrices.view().insert_axis(1).unwrap().matmul(&matrices);
    assert_eq!(
        result(pairs),
        (vec![2, 2, 2, 2], vec![7, 10, 15, 22, 19, 22, 43, 50, 23, 34, 31, 46, 67, 78, 91, 106])
    );
}

#[test]
fn alpha_zero_reads_neither_operand() {
    let device = device();
    let (nan, mut c) = (device.full(f32::NAN, [3, 3]).unwrap(), device.full(2.0, [3, 3]).unwrap());
    Gemm::new().alpha(0.0).beta(0.5).run(nan.view(), nan.view(), c.view_mut()).unwrap();
    assert_eq!(c.to_vec().unwrap(), [1.0; 9]);
}

#[test]
fn f32_keeps_all_its_bits() {
    let device = device();
    let almost_one = device.full(1.0 + f32::EPSILON, [1, 1]).unwrap();
    let product = almost_one.matmul(&device.full(1f32, [1, 1]).unwrap()).unwrap();
    assert_eq!(product.to_vec().unwrap(), [1.0 + f32::EPSILON]);
}

#[test]
fn shapes_that_do_not_fit_are_named() {
    let device = device();
    let zeros = |shape: &[usize]| device.zeros::<f64>(shape).unwrap();
    assert_refused(zeros(&[2, 3]).matmul(&zeros(&[4, 5])), &["gemm", "[2, 3]", "[4, 5]"]);
    assert_refused(zeros(&[2, 3, 3]).matmul(&zeros(&[4, 3, 3])), &["batches"]);
    assert_refused(zeros(&[]).matmul(&zeros(&[1])), &["no axes"]);
    for wrong in [&[1, 2][..], &[3, 5], &[]] {
        assert_refused(
            Gemm::new().run(zeros(&[1, 3]).view(), zeros(&[3, 5]).view(), zeros(wrong).view_mut()),
            &["[1, 5]"],
        );
    }
}

#[test]
#[ignore = "needs a GPU"]
fn large_products_and_batches() {
    let device = gpu();
    check::<f64, f64, f64>(
        &device,
        Case { batch: 70_000, sizes: [3, 2, 4], placings: [Dense; 3], scales: [1.0, 0.5] },
    );
    check::<f32, f32, f32>(
        &device,
        Case { batch: 1, sizes: [2500, 1953, 40], placings: [Padded; 3], scales: [1.0, 0.0] },
    );
}

#[test]
fn an_empty_sum_leaves_c_unchanged_whatever_alpha_is() {
    let device = device();
    let (empty, mut c) = (device.zeros::<f64>([1, 0]).unwrap(), device.full(3.0, [1, 1]).unwrap());
    for (beta, expected) in [(1.0, 3.0), (2.0, 6.0)] {
        let gemm = Gemm::new().alpha(f64::INFINITY).beta(beta);
        gemm.run(empty.view(), empty.view().t(), c.view_mut()).unwrap();
        assert_eq!(c.to_vec().unwrap(), [expected]);
    }
}

#[test]
fn broadcast_bytes_are_repacked_once() {
    let device = device();
    let (a, b) = (device.full(2i8, [1, 33]).unwrap(), device.full(3i8, [33]).unwrap());
    let before = internals::allocations(&device).1;
    let c = a.view().broadcast([50, 1, 33]).unwrap().matmul(&b).unwrap();
    assert_eq!(c.to_vec().unwrap(), [198; 50]);
    assert!(internals::allocations(&device).1 - before < 50 * 33);
}
