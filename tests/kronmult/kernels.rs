//! The ways through a kernel or a schedule that only some shapes take.

use ferrokern::internals::{self, Datasheet, Overrides};
use ferrokern::reference::Checked;
use ferrokern::{Float, Kronmult};

use super::case::Reach::{Common, Own, Table};
use super::case::{Case, check, check_until};
use crate::cards::H100;
use crate::support::{self, device};

/// Odd lengths start anywhere in a vector, 4⁶ leaves gaps in a slot, and 5⁶ in f64 is too long to be
/// summed on chip whole. Scratch for three partial sums gives the blocks one, two or three rounds.
#[test]
fn long_vectors_summed_over_several_rounds() {
    fn check_rounds<T: Float + Checked>(n: usize, factors: usize) {
        let scratch_bytes = Some(3 * (n.pow(factors as u32) * size_of::<T>() + 128));
        let overrides = Overrides { scratch_bytes, ..Overrides::default() };
        let device = internals::with_overrides(&device(), overrides);
        for (batch, scales, seed) in [(3, [1.0, 0.0], 0), (4, [0.7, 1.3], 3), (7, [0.7, 1.3], 0)] {
            let case = Case::new(&vec![[n, n]; factors], batch, Common);
            check::<T>(&device, &Case { scales, seed, ..case });
        }
    }
    check_rounds::<f32>(5, 5);
    check_rounds::<f32>(3, 7);
    check_rounds::<f64>(4, 6);
    check_rounds::<f64>(5, 6);
}

/// Odd lengths start each vector at another place in 16 bytes, in x and in y apart.
#[test]
fn tiles_move_in_runs_that_start_anywhere() {
    let device = device();
    let batch = 4 * device.info().multiprocessors as usize + 1;
    let forcing = |variant| Overrides { variant: Some(variant), ..Overrides::default() };
    for (shapes, y, scales) in [
        (&[[9, 9], [7, 7], [11, 11]][..], Own, [1.0, 0.0]),
        (&[[9, 7], [6, 9], [11, 11]], Own, [1.0, 0.0]),
        (&[[8, 9], [7, 7], [12, 11]], Own, [0.7, 1.3]),
        (&[[6, 6], [16, 16], [16, 16]], Common, [0.7, 1.3]),
    ] {
        let case = Case { scales, ..Case::new(shapes, batch, y) };
        check_until::<f64>(&device, forcing("kronmult_mma_16_f64"), &case, "by TMA");
        check_until::<f32>(&device, forcing("kronmult_mma_16_f32"), &case, "by TMA");
    }
}

/// With little scratch memory, the items go in several chunks, and the last is short.
#[test]
fn one_product_runs_through_all_items() {
    // The second factor is too large for a sum in registers, which would be cheaper.
    let shapes = [[19, 17], [41, 33], [35, 29]];
    for (scratch_bytes, seed) in [(None, 0), (Some(3 << 20), 1)] {
        let overrides = Overrides { scratch_bytes, ..Overrides::default() };
        let case = Case { seed, ..Case::new(&shapes, 37, Common) };
        for device in [device(), internals::posing_as(&H100)] {
            check_until::<f64>(&device, overrides, &case, "GEMM through all items");
        }
    }
}

#[test]
fn small_factors_in_pairs_on_the_tensor_cores() {
    support::for_each_variant(&["kronmult_mma_8"], |device, name| {
        let check = if name.ends_with("f32") { check::<f32> } else { check::<f64> };
        for (seed, shapes) in
            [(0, &[[8, 8]; 4][..]), (1, &[[7, 5], [3, 6], [8, 7]]), (2, &[[2, 3], [5, 8], [6, 6]])]
        {
            check(device, &Case { seed, ..Case::new(shapes, 5, Own) });
        }
        let factor = device.full(f64::INFINITY, [7, 7]).unwrap();
        let (x, factors) = (device.full(1.0, [9, 2401]).unwrap(), [factor.view(); 4]);
        let plan = Kronmult::new().plan(&factors, x.view(), x.view()).unwrap();
        assert!(name.ends_with("f32") || format!("{plan:?}").contains("in pairs"), "{plan:?}");
        assert_eq!(x.kronmult(&factors).unwrap().min().unwrap(), f64::INFINITY);
    });
}

#[test]
fn larger_factors_in_pairs() {
    support::for_each_variant(&["kronmult_mma_16_paired"], |device, _| {
        let shapes: [&[_]; 5] = [
            &[[12, 12]; 2],
            &[[16, 15], [13, 16]],
            &[[11, 11]; 3],
            &[[5, 9], [16, 10]],
            &[[9, 14], [2, 11], [3, 2]],
        ];
        for (seed, shapes) in (0..).zip(shapes) {
            check::<f32>(device, &Case { seed, ..Case::new(shapes, 50, Own) });
        }
        for n in [11, 15] {
            let factor = device.full(f32::INFINITY, [n, n]).unwrap();
            let (x, factors) = (device.full(1.0, [90, n * n]).unwrap(), [factor.view(); 2]);
            let plan = Kronmult::new().plan(&factors, x.view(), x.view()).unwrap();
            assert!(internals::describe_plan(&plan).contains("in pairs"), "{plan:?}");
            assert_eq!(x.kronmult(&factors).unwrap().min().unwrap(), f32::INFINITY);
        }
    });
}

/// The simulator faults if a block waits for one that has not started.
#[test]
fn two_passes_share_a_launch() {
    let cases = [
        Case::new(&[[12, 12], [9, 10], [13, 11], [16, 16], [4, 4]], 7, Own),
        Case { x: Table(3), seed: 1, scales: [1.0, 0.0], ..Case::new(&[[33, 33]; 3], 19, Own) },
    ];
    // On so small a card, the ring between the passes is short enough to be overwritten.
    let small = Datasheet { multiprocessors: 1, ..H100 };
    let (device, scale) = match device().info().is_simulator {
        true => (internals::posing_as(&small), 1),
        false => (device(), 30),
    };
    for case in cases {
        let case = Case { batch: scale * case.batch, ..case };
        let shares_a_launch = |plan_rank: usize| {
            let device =
                internals::with_overrides(&device, Overrides { plan_rank, ..Overrides::default() });
            internals::take_launches(&device);
            check::<f64>(&device, &case);
            let launches = internals::take_launches(&device);
            launches.iter().filter(|of| of.0.starts_with("kronmult")).map(|of| of.1).sum::<u64>()
                == 1
        };
        assert!((0..20).any(shares_a_launch), "{case:?}");
    }
}
