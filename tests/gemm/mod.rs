//! Matrix products.

mod checks;

use ferrokern::internals::{Datasheet, Overrides};
use ferrokern::reference::{Checked, widen};
use ferrokern::{Device, Gemm, Multiply, bf16, f16, internals};
use proptest::prelude::*;
use rand::RngExt;

use self::checks::{Case, TYPES, check, check_named, native_placings};
pub use self::checks::{check_at_random, check_variant};
use crate::support::Placing::{Dense, Misaligned, Padded, Transposed};
use crate::support::*;

#[test]
fn wide_integers_are_exact_and_wrap() {
    let (device, rng) = (device(), &mut rng(2));
    for [m, n, k] in [[2, 2, 2], [70, 1, 301], [70, 67, 33], [5, 20, 3000]] {
        let [a, b] = [m * k, k * n].map(|len| (0..len).map(|_| rng.random()).collect::<Vec<i64>>());
        let term = |at: usize, step: usize| a[at / n * k + step].wrapping_mul(b[step * n + at % n]);
        let sum = |at| (0..k).map(|step| term(at, step)).fold(0, i64::wrapping_add);
        let (left, right) =
            (device.upload(&a, [m, k]).unwrap(), device.upload(&b, [k, n]).unwrap());
        let found = left.matmul(&right).unwrap().to_vec().unwrap();
        assert_eq!(found, (0..m * n).map(sum).collect::<Vec<_>>());
    }
}

#[test]
fn sizes_around_every_tile_edge() {
    let device = device();
    let families = [
        "f64_streamed_NT",
        "f32_streamed_TN",
        "bf16_streamed_256_NN",
        "streamed_64_i8_i8",
        "large_f16_f16",
        "f64_skinny_NT",
    ];
    for name in families {
        for_each_variant(&[&format!("gemm_{name}")], |forced, name| {
            let [a, b] = native_placings(name);
            for edge in if device.info().is_simulator {
                &[16, 64, 128][..]
            } else {
                &[16, 32, 64, 128, 256]
            } {
                for sizes in [
                    [edge - 1, *edge, edge + 1],
                    [edge + 1, edge - 1, *edge],
                    [*edge, edge + 1, edge - 1],
                ] {
                    check_named(
                        forced,
                        name,
                        Case { batch: 1, sizes, placings: [a, b, Padded], scales: [1.0, 0.0] },
                    );
                }
            }
        });
    }
}

/// The grid of BLAS's level-3 tests. The types take turns.
#[test]
fn the_blas_grid() {
    const SIZES: [usize; 6] = [0, 1, 2, 3, 5, 9];
    let device = device();
    for index in 0..SIZES.len().pow(3) * 9 * 4 {
        let sizes = [1, 6, 36].map(|unit| SIZES[index / unit % 6]);
        let scales = [[0.0, 1.0, 0.7][index / 216 % 3], [0.0, 1.0, 1.3][index / 648 % 3]];
        let [a, b] = [1944, 3888].map(|unit| [Padded, Transposed][index / unit % 2]);
        let case = Case { batch: 1, sizes, placings: [a, b, Padded], scales };
        check_named(&device, TYPES[index % TYPES.len()], case);
    }
}

#[test]
fn the_plan_says_what_it_chose() {
    let device = internals::simulator(90, 0).unwrap();
    let explain = |[batch, m, n, k]: [usize; 4]| {
        let [a, b, c] = [[batch, m, k], [batch, n, k], [batch, m, n]]
            .map(|shape| device.zeros::<bf16>(shape).unwrap());
        Gemm::new().explain(a.view(), b.view().t(), c.view()).unwrap()
    };
    for (sizes, words) in [
        ([1, 512, 512, 512], "streamed_256_NT on 4 tiles of 256x256"),
        ([1, 512, 512, 511], "A repacked, B repacked"),
        ([1, 40, 40, 32_768], "k split"),
        ([999, 4, 4, 4], "tiny_4"),
        ([1, 999, 1, 256], "dots"),
    ] {
        assert!(explain(sizes).contains(words), "{sizes:?}: {}", explain(sizes));
    }
}

#[test]
fn lines_of_words_need_no_repacking() {
    let device = internals::simulator(90, 0).unwrap();
    let [a, b, c] = [(); 3].map(|()| device.zeros::<bf16>([50, 126, 126]).unwrap());
    let plan = Gemm::new().explain(a.view(), b.view(), c.view()).unwrap();
    assert!(plan.contains("streamed") && !plan.contains("repacked"), "{plan}");
}

#[test]
fn halves_sum_in_f32() {
    let ones = device().full(f16::ONE, [4096]).unwrap();
    assert_eq!(ones.matmul(&ones).unwrap().to_vec().unwrap(), [f16::from_f32(4096.0)]);
}

#[test]
fn older_and_smaller_cards() {
    for architecture in [80, 86, 120] {
        let device = internals::simulator(architecture, 1).unwrap();
        for name in TYPES {
            check_named(
                &device,
                name,
                Case { batch: 1, sizes: [150, 260, 40], placings: [Dense; 3], scales: [1.0, 0.0] },
            );
        }
    }
}

proptest! {
    #![proptest_config(seeded(96))]

    #[test]
    fn any_shape_strides_and_scales(
        name in prop::sample::select(&TYPES[..]),
        batch in 0..3usize,
        sizes in prop::array::uniform3(prop::sample::select(&[0, 1, 2, 3, 5, 9, 10, 33, 64, 65][..])),
        placings in prop::array::uniform3(prop::sample::select(&Placing::ALL[..])),
        scales in prop::array::uniform2(prop::sample::select(&[0.0, 1.0, 2.7][..])),
    ) {
        check_named(&device(), name, Case { batch, sizes, placings, scales });
    }
}

proptest! {
    #![proptest_config(seeded(120))]

    /// The cheapest plan is only one of the geometries that a flexible kernel can be given.
    #[test]
    fn any_plan(
        name in prop::sample::select(&["f64", "f32", "bf16", "i8"][..]),
        batch in prop::sample::select(&[1, 2, 7, 40][..]),
        sizes in prop::array::uniform3(prop_oneof![1..9usize, 1..50usize]),
        is_deep: bool,
        placings in prop::array::uniform3(prop::sample::select(&Placing::ALL[..4])),
        beta in prop::sample::select(&[0.0, 2.0][..]),
        plan_rank in 0..150usize,
    ) {
        let sizes = [sizes[0], sizes[1], sizes[2] * if is_deep && batch < 7 { 11 } else { 1 }];
        let device = internals::with_overrides(&device(), Overrides { plan_rank, ..Overrides::default() });
        check_named(&device, name, Case { batch, sizes, placings, scales: [3.0, beta] });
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
    let mut many_axes = zeros(&[1, 1, 1, 1, 1, 1, 2, 3]);
    assert_refused(
        Gemm::new().run(zeros(&[3, 4]).view(), zeros(&[4]).view(), many_axes.view_mut()),
        &["gemm", "6 axes"],
    );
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

/// Long sums on a busy card, where the hardware's timing can differ from the simulator's. Small
/// integers keep every sum exact, so the `i32` kernel can judge all elements.
#[test]
#[ignore = "needs a GPU"]
fn every_pipeline_under_load() {
    fn check_exact<T: Checked + Multiply<T, Sum: Checked>>(forced: &Device, name: &str) {
        let [m, n, k] = if name.contains("skinny") { [208, 344, 4096] } else { [2048, 4096, 1024] };
        let values = [(m, 1), (n, 2)].map(|(rows, seed)| random::<i8>(&mut rng(seed), rows * k));
        let operands =
            |side: usize| values[side].iter().map(|value| i32::from(value % 8)).collect::<Vec<_>>();
        let [a, b] = [0, 1].map(|side| forced.upload(&operands(side), [[m, n][side], k]).unwrap());
        let expected = widen(&a.matmul(b.view().t()).unwrap().to_vec().unwrap());
        let [a, b] = [0, 1].map(|side| {
            let narrowed: Vec<T> =
                operands(side).into_iter().map(|value| T::narrow(value.into())).collect();
            forced.upload(&narrowed, [[m, n][side], k]).unwrap()
        });
        // Reading C keeps the memory pipeline busy while other warps are already on their next job.
        let mut c = forced.zeros::<T::Sum>([m, n]).unwrap();
        for beta in [0.0, 1.0, 1.0, 1.0].map(T::Sum::narrow) {
            Gemm::new().beta(beta).run(a.view(), b.view().t(), c.view_mut()).unwrap();
        }
        let mut sums = widen(&c.to_vec().unwrap()).into_iter().zip(expected);
        assert!(sums.all(|(sum, once)| sum == 4.0 * once), "{name}");
    }
    gpu();
    for_each_variant(
        &["gemm_f64_streamed", "gemm_f64_skinny", "gemm_f64_layered"],
        check_exact::<f64>,
    );
    for_each_variant(&["gemm_f32_streamed"], check_exact::<f32>);
    for_each_variant(&["gemm_bf16_streamed"], check_exact::<bf16>);
    for_each_variant(&["gemm_streamed_256_i8_i8"], check_exact::<i8>);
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

/// So many elements that a thread of the reduction takes several.
#[test]
fn a_large_result_is_added_up_from_its_splits() {
    let device = internals::posing_as(&crate::cards::H100);
    for (placing, beta) in [(Dense, 0.0), (Misaligned, 3.0)] {
        let case = Case {
            batch: 1,
            sizes: [363, 362, 130],
            placings: [Padded, Padded, placing],
            scales: [2.0, beta],
        };
        let overrides = |plan_rank| Overrides {
            variant: Some("gemm_f64_large_NT"),
            plan_rank,
            ..Overrides::default()
        };
        let mut ranked = (0..9).map(|rank| internals::with_overrides(&device, overrides(rank)));
        let splits = |device: &Device| {
            let [a, b, c] = [[363, 130], [362, 130], [363, 362]]
                .map(|shape| device.zeros::<f64>(shape).unwrap());
            Gemm::new().explain(a.view(), b.t(), c.view()).unwrap().contains("split")
        };
        check::<f64, f64, f64>(&ranked.find(splits).unwrap(), case);
        assert!(internals::take_launches(&device).contains_key("gemm_join_early_f64"));
    }
}

#[test]
fn a_last_wave_that_is_nearly_empty_goes_apart() {
    let device = internals::posing_as(&Datasheet { multiprocessors: 4, ..crate::cards::H100 });
    for (batch, sizes) in [(1, [520, 64, 1000]), (1, [60, 259, 1000]), (9, [60, 64, 1000])] {
        let [m, n, k] = sizes;
        let [a, b, c] = [[m, k], [n, k], [m, n]]
            .map(|[rows, columns]| device.zeros::<f64>([batch, rows, columns]).unwrap());
        let plan = Gemm::new().explain(a.view(), b.view().t(), c.view()).unwrap();
        assert!(plan.contains("; then"), "{sizes:?}: {plan}");
        for (placing, beta) in [(Dense, 0.0), (Transposed, -2.0)] {
            let case =
                Case { batch, sizes, placings: [Dense, Padded, placing], scales: [0.5, beta] };
            check::<f64, f64, f64>(&device, case);
        }
    }
}

#[test]
fn the_tiles_in_a_corner_go_apart() {
    let sizes @ [m, n, k] = [570, 190, 1000];
    let device = crate::cards::cutting_a_corner([m, n], |device| {
        let [a, b, c] = [[m, k], [n, k], [m, n]].map(|shape| device.zeros::<f64>(shape).unwrap());
        Gemm::new().explain(a.view(), b.t(), c.view()).unwrap()
    });
    check::<f64, f64, f64>(
        &device,
        Case { batch: 1, sizes, placings: [Dense; 3], scales: [0.5, -2.0] },
    );
}
